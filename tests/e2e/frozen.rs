//! The traces in `traces/`, which every later release must open whole.

use crate::scratch::*;
use clrewind_format::file::Event;
use clrewind_format::log::{Log, Search};
use clrewind_format::*;
use std::collections::BTreeSet;
use std::sync::Mutex;

/// The names of the types and variants in the events of one kind.
fn names<E: Event + std::fmt::Debug>(trace: &Trace) -> Vec<String> {
    let text: String = trace.events::<E>().map(|event| format!("{:?} ", event.unwrap())).collect();
    text.split(|c: char| !c.is_alphanumeric()).map(str::to_owned).collect()
}

#[test]
fn they_open_replay_and_step_and_use_every_kind_of_record() {
    let used = Mutex::new(BTreeSet::new());
    each_in("traces", ".cltrace", |path| {
        let scratch = Scratch::new();
        std::fs::copy(path, scratch.path(TRACE)).unwrap();
        let (trace, info) = (scratch.trace(), scratch.offline("info", &["--json"]).exits(0).json());
        ["verify", "calls", "dispatches"]
            .iter()
            .for_each(|name| _ = scratch.offline(name, &[]).exits(0));
        for log in info["logs"].as_array().unwrap() {
            let flags = [
                "--dispatch",
                &log["dispatch"].to_string(),
                "--item",
                &log["first_item"].to_string(),
            ];
            let replies = scratch.debug(&flags, &["goto end", "info locals", "reverse-continue"]);
            assert!(
                replies.iter().all(|reply| reply["error"].is_null())
                    && replies[0]["at"]["step"] != 0,
                "{replies:?}"
            );
        }
        let device =
            if info["devices"][0]["platform"] == "Intel(R) OpenCL" { intel() } else { "0".into() };
        let report = scratch.run("diff", &["--device", &device, "--brief", "--json"]).json();
        assert_eq!(
            report["first"]["kind"].as_str(),
            info["exit"]["signal"].as_str().map(|_| "crash"),
            "{report}"
        );
        let all = [
            names::<Note>,
            names::<Object>,
            names::<Command>,
            names::<Capture>,
            names::<Completion>,
            names::<Call>,
            names::<Log>,
            names::<Search>,
        ];
        used.lock().unwrap().extend(
            all.iter()
                .flat_map(|own| own(&trace))
                .chain(trace.usage().into_keys().map(String::from)),
        );
    });
    let kinds = "Run Exit Signal Platform Device Build Built Stack Unrecorded Loader Exported Leak Loss Rejected Printed Il BuiltIn Source Binary Link Include \
        Context Queue Memory Image Sampler Kernel Write Read Copy Fill Dispatch Unmap Marker Barrier UserEvent Free Value Local Pointer \
        Capture Completion Call Inline Stored Digest Log Search Writers Probe Findings Sighting segments";
    let used = used.into_inner().unwrap();
    assert_eq!(Vec::from_iter(kinds.split(' ').filter(|kind| !used.contains(*kind))), [""; 0]);
}
