//! `check`, and `catch findings`.

use crate::kernels::record_kernel;
use crate::scratch::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The findings of the whole trace, all of which must have been covered.
#[track_caller]
pub fn findings(scratch: &Scratch, flags: &[&str]) -> Vec<Value> {
    let done = scratch.run("check", &[flags, &["--json"]].concat());
    let report = done.json();
    assert_eq!(report["obstacles"], json!({}));
    let found = report["findings"].as_array().unwrap().clone();
    done.exits(i32::from(!found.is_empty()));
    found
}

fn brief(finding: &Value) -> String {
    let number =
        if finding["kind"] == "data-race" { &finding["other"]["line"] } else { &finding["count"] };
    format!("{}: {} {number}", finding["line"], finding["kind"].as_str().unwrap())
}

#[test]
fn each_kernel_has_just_the_findings_in_its_comments() {
    each_in("tests/findings", ".cl", |path| {
        let source = std::fs::read_to_string(path).unwrap();
        let noted =
            |(number, line): (u32, &str)| Some(format!("{number}: {}", line.split_once("//! ")?.1));
        let expected: BTreeSet<_> = (1..).zip(source.lines()).filter_map(noted).collect();
        // A host that crashes leaves a trace too.
        let scratch = Scratch::new();
        scratch.record(&[PYTHON, &own("tests/programs/launch.py"), path.to_str().unwrap()]);
        let found: BTreeSet<_> = findings(&scratch, &["--brief"]).iter().map(brief).collect();
        assert_eq!(found, expected, "in {path:?}");
    });
}

#[test]
fn the_hosts_order_is_judged_by_what_the_commands_access() {
    let scratch = Scratch::new();
    let program = scratch.compile("tests/programs/order.c");
    for way in ["event", "wait", "barrier", "poll", "callback", "halves", "mapped-to-read"] {
        scratch.record(&[&program, way]).exits(0);
        assert_eq!(findings(&scratch, &[]), [] as [Value; 0], "{way}");
    }
    for (way, dispatch, words) in [
        ("nothing", 1, "bytes 0 to 127"),
        ("loose", 1, "in no order"),
        ("read", 0, "bytes 120 to 127"),
        ("mapped", 1, "bytes 0 to 7 of buffer 1 (`data`) while they are mapped"),
    ] {
        scratch.record(&[&program, way]).exits(0);
        let [found] = &findings(&scratch, &[])[..] else { panic!("{way}") };
        assert_eq!((&found["kind"], &found["dispatch"]), (&json!("unordered"), &json!(dispatch)));
        assert!(found["message"].as_str().unwrap().contains(words), "{found}");
        let lines =
            [found, &found["other"]].map(|side| side["host_stack"][0]["line"].as_u64().unwrap());
        assert_ne!(lines[0], lines[1]);
    }

    scratch.record(&[&program, "undefined"]).exits(0);
    for flags in [&["--brief"][..], &["--brief", "--dispatch", "1"]] {
        assert_eq!(
            Vec::from_iter(findings(&scratch, flags).iter().map(brief)),
            ["4: uninitialized 8"]
        );
    }
}

#[test]
fn a_finding_leads_to_its_step_and_can_be_suppressed_or_fixed() {
    let (scratch, case) = (Scratch::new(), own("tests/cases/gamma-undershoot-nan"));
    let text = scratch
        .clrewind(&["check", "-o", TRACE, "--", PYTHON, &format!("{case}/host.py")])
        .exits(1);
    let text =
        text.says("error[nan]").says("exposed = -0.1875").says("called from `to_display`").out;
    let command = text.lines().find_map(|line| line.split_once("help: clrewind ")).unwrap().1;
    let script = format!("\"$0\" {command} -ex 'print exposed' --batch");
    Done::of(&mut scratch.command(&["sh", "-c", &script, CLREWIND]))
        .exits(0)
        .says("exposed = -0.1875");

    let (flags, commands) =
        (["--dispatch", "1", "--item", "3"], ["catch findings", "continue", "continue", "rc"]);
    scratch.run("log", &flags).exits(0);
    assert!(scratch.debug(&flags, &commands)[0]["error"].as_str().unwrap().contains("--findings"));
    scratch.run("log", &[&flags[..], &["--findings"]].concat()).exits(0);
    let replies = scratch.debug(&flags, &commands);
    let stops = replies[1..]
        .iter()
        .map(|reply| format!("{} {}", reply["reason"].as_str().unwrap(), reply["at"]["line"]));
    assert_eq!(Vec::from_iter(stops), ["finding 12", "end 21", "finding 12"]);
    let elsewhere = scratch.debug_on_device(&["--dispatch", "1"], &commands[..2]);
    assert!(elsewhere[1]["text"].as_str().unwrap().contains("Work-item 3 has a finding"));

    let result = &scratch.run("check", &["--sarif"]).exits(1).json()["runs"][0]["results"][0];
    assert_eq!(
        (&result["ruleId"], &result["locations"][0]["physicalLocation"]["region"]["startLine"]),
        (&json!("nan"), &json!(12))
    );
    for (lines, status) in [
        ("\u{FEFF}nan to_display 12 # known\r\n", 0),
        ("* * encode", 0),
        ("nan * 13", 1),
        ("nans", 2),
    ] {
        std::fs::write(scratch.path("known"), lines).unwrap();
        scratch.run("check", &["--brief", "--suppressions", "known"]).exits(status);
    }
    let source = std::fs::read_to_string(format!("{case}/kernel.cl")).unwrap();
    std::fs::write(
        scratch.path("fix.cl"),
        source.replace("pow(exposed,", "pow(fmax(exposed, 0.0f),"),
    )
    .unwrap();
    scratch.run("check", &["--source", "fix.cl"]).exits(0).says("No findings in 2 dispatches");
}

#[test]
fn the_report_says_just_what_was_covered() {
    let scratch = Scratch::new();
    let source = "// range: 8 / 4\n// launches: 6\n// arg: zeros(8, int32)\n\
        __kernel void test(__global int *a) { int g = get_global_id(0); a[g] = min(a[g] + 1, 2); if (g < 2) a[7] += 0; }\n";
    std::fs::write(scratch.path("k.cl"), source.replace(" if (g < 2) a[7] += 0;", "")).unwrap();
    let scratch_path = scratch.path("k.cl");
    let clean = record_kernel(scratch_path.to_str().unwrap());
    let report = clean.run("check", &["--json"]).exits(0).json();
    assert_eq!((&report["checked"], &report["repeats"]), (&json!([0, 1, 2]), &json!([3, 4, 5])));
    clean.run("check", &["--sample", "2"]).exits(0).says("No findings in 2 of 6 dispatches: 0,5.");
    clean.run("check", &["--dispatch", "9"]).exits(2).says("no dispatch 9");

    std::fs::write(&scratch_path, source).unwrap();
    let [race] = &findings(&record_kernel(scratch_path.to_str().unwrap()), &["--brief"])[..] else {
        panic!()
    };
    assert_eq!((&race["dispatch"], &race["dispatches"]), (&json!(0), &json!(6)));
}

#[test]
fn stores_of_the_same_value_race_only_when_asked() {
    let scratch = record_kernel(&own("tests/findings/no-races.cl"));
    let found = findings(&scratch, &["--brief", "--same-value"]);
    assert_eq!(Vec::from_iter(found.iter().map(brief)), ["29: data-race 29", "31: data-race 31"]);
}

#[test]
fn a_pointer_that_a_program_keeps_between_dispatches_is_no_finding() {
    let scratch = Scratch::on(&intel());
    let source = "// range: 1 / 1\n// options: -cl-std=CL2.0\n// launches: 2\n// arg: zeros(1, int32)\n\
        __global int count, *__global kept;\n\
        __kernel void test(__global int *out) { if (*out) ++*kept; kept = &count; *out = 1 + count; }\n";
    crate::reporting::launch(&scratch, source).exits(0);
    let report = scratch.run("check", &["--json"]).json();
    assert_eq!((&report["findings"], &report["checked"]), (&json!([]), &json!([0])));
    scratch.run("check", &[]).says("an earlier dispatch may have changed the pointer in `kept`");
    scratch.run("log", &["--dispatch", "1"]).says("`kept` holds a pointer");
}
