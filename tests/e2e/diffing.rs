//! `diff`, and `debug --against`.

use crate::scratch::*;
use serde_json::{Value, json};

/// PoCL with this turns `v != v` into false.
pub const FLAG: (&str, &str) = ("POCL_EXTRA_BUILD_FLAGS", "-cl-finite-math-only");
pub const BAD: &str = "0,POCL_EXTRA_BUILD_FLAGS=-cl-finite-math-only";

pub fn recorded(words: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.record(&[&[&*scratch.compile("tests/programs/drivers.c")], words].concat()).exits(0);
    scratch
}

#[track_caller]
fn first(scratch: &Scratch, devices: &[&str]) -> Value {
    let flags =
        Vec::from_iter(devices.iter().flat_map(|device| ["--device", device]).chain(["--json"]));
    scratch.run("diff", &flags).exits(1).json()["first"].clone()
}

#[track_caller]
fn has(found: &Value, expected: Value) {
    assert!(is_close(found, &expected), "{found:#}");
}

#[test]
fn a_miscompile_is_traced_through_another_work_item_to_its_line() {
    let scratch = recorded(&["clean", "2000"]);
    let cause = json!({
        "dispatch": 1000, "since_dispatch": 999, "kernel": "clean", "arg": "bytes", "element": 25,
        "values": [0.0, "nan"], "item": [37, 0, 0], "line": 10, "is_certain": true,
    });
    has(&first(&scratch, &["0", BAD]), cause.clone());
    has(&first(&scratch, &[BAD]), cause);
    scratch
        .run("diff", &["--device", "0", "--device", "0"])
        .exits(0)
        .says("No difference in 2001 dispatches");
    scratch
        .run("diff", &["--device", "0", "--device", BAD, "--dispatch", "1001..1003"])
        .exits(0)
        .says("in 3 dispatches");

    let flags = ["--dispatch", "1000", "--item", "37", "--against", BAD];
    let replies = scratch.debug_on_device(&flags, &["continue", "break 13", "continue", "print v"]);
    has(&replies[0], json!({"reason": "difference", "at": {"line": 10}}));
    has(&replies[3], json!({"value": 0.0, "details": {"against": "nan"}}));
}

#[test]
fn so_is_a_struct_argument_that_a_work_group_shares() {
    let found = first(&recorded(&["shared", "200"]), &[&intel(), POCL]);
    has(
        &found,
        json!({"dispatch": 100, "arg": "o", "element": 1, "values": [1, 2], "item": [1, 0, 0], "line": 21}),
    );
}

#[test]
fn rounding_passes_and_a_changed_branch_does_not() {
    let scratch = recorded(&["rough"]);
    for device in [&intel(), RUSTICL] {
        let report =
            scratch.run("diff", &["--device", POCL, "--device", device, "--json"]).exits(0).json();
        assert!(
            report["tolerated"][0]["count"].as_u64().unwrap() > 0
                && report["properties"][0].is_array()
        );
        scratch.run("diff", &["--device", device, "--exact", "--brief"]).exits(1);
    }
    has(
        &first(&recorded(&["slight"]), &["0", BAD]),
        json!({"kind": "branch", "item": [37, 0, 0], "line": 27}),
    );
}

#[test]
fn the_order_of_atomics_is_no_drivers_fault() {
    let report = recorded(&["append"])
        .run("diff", &["--device", POCL, "--device", RUSTICL, "--json"])
        .exits(0)
        .json();
    has(&report["excused"][0], json!({"kind": "nondeterministic", "kernel": "append"}));
}

#[test]
fn a_crash_a_failed_build_and_other_output_are_differences() {
    has(&first(&recorded(&["talk"]), &["0", BAD]), json!({"kind": "printf", "dispatch": 1}));
    let scratch = recorded(&["wild"]);
    for devices in [["0", BAD], [BAD, "0"]] {
        has(&first(&scratch, &devices), json!({"kind": "crash", "dispatch": 1}));
    }
    has(
        &first(&scratch, &["0", "0,POCL_EXTRA_BUILD_FLAGS=-Dfloat=nothing"]),
        json!({"kind": "build", "dispatch": 0}),
    );
}

#[test]
fn two_recordings_differ_in_what_their_kernels_print() {
    let mut scratch = Scratch::new();
    let source = "// range: 1 / 1\n// arg: float32('nan')\nkernel void test(float v) { printf(\"%d\\n\", v != v); }";
    std::fs::write(scratch.path("k.cl"), source).unwrap();
    let launch = [PYTHON, &own("tests/programs/launch.py"), "k.cl"];
    scratch.record(&launch).exits(0);
    scratch.run("replay", &["--device", BAD]).says("first in `1` against `0`");
    scratch.variables.push((FLAG.0, FLAG.1.into()));
    scratch.clrewind(&[&["record", "-o", "b", "--"], &launch[..]].concat()).exits(0);
    has(
        &scratch.offline("diff", &["b", "--json"]).exits(1).json()["first"],
        json!({"kind": "printf"}),
    );
}

#[test]
fn two_recordings_tell_what_differs_first_with_no_driver() {
    let mut scratch = recorded(&["clean"]);
    let program = scratch.path("drivers").to_str().unwrap().to_owned();
    let mut compare = |variables: &[(&'static str, &str)], rounds: &str| {
        scratch.variables = variables.iter().map(|own| (own.0, own.1.into())).collect();
        scratch
            .clrewind(&["record", "--force", "-o", "b", "--", &program, "clean", rounds])
            .exits(0);
        scratch.offline("diff", &["b", "--json"]).json()["first"].clone()
    };
    assert_eq!(compare(&[], "2"), Value::Null);
    has(
        &compare(&[FLAG], "2"),
        json!({"kind": "result", "dispatch": 1, "since_dispatch": 0, "arg": "bytes", "line": null}),
    );
    has(&compare(&[FLAG], "3"), json!({"kind": "result", "dispatch": 1}));
    has(
        &compare(&[("NO_NAN", "1")], "2"),
        json!({"kind": "input", "arg": "data", "element": 37, "values": ["nan", 37.0]}),
    );

    let source = std::fs::read_to_string(own("tests/findings/sound-reduce.cl")).unwrap();
    for (trace, source) in
        [(TRACE, source.clone()), ("b", source.replace("sum += in[i]", "sum -= in[i]"))]
    {
        std::fs::write(scratch.path("k.cl"), source).unwrap();
        scratch
            .clrewind(&[
                "record",
                "--force",
                "-o",
                trace,
                "--",
                PYTHON,
                &own("tests/programs/launch.py"),
                "k.cl",
            ])
            .exits(0);
    }
    has(
        &scratch.offline("diff", &["b", "--json"]).exits(1).json()["first"],
        json!({"kind": "source", "line": 11}),
    );
}

#[test]
fn a_suite_gives_a_matrix_and_junit_and_bisects() {
    let scratch = recorded(&["clean"]);
    std::fs::create_dir(scratch.path("all")).unwrap();
    std::fs::rename(scratch.path(TRACE), scratch.path("all/<bad>.cltrace")).unwrap();
    scratch.clrewind(&["record", "-o", "all/good.cltrace", "--", "./drivers", "stir"]).exits(0);
    let suite = |flags: &[&str]| {
        scratch.clrewind(
            &[&["diff", "all", "--brief", "--device", "0", "--device", "0,A=1"], flags].concat(),
        )
    };
    suite(&["--device", BAD, "--jobs", "2", "--junit", "r.xml"])
        .exits(1)
        .says("all/<bad>.cltrace  same   result @1");
    let script = "import xml.etree.ElementTree as x; print([len(s.findall('*/failure')) for s in x.parse('r.xml').getroot()])";
    Done::of(&mut scratch.command(&[PYTHON, "-c", script])).says("[0, 1]");
    suite(&["--device", BAD, "--shard", "2/2"]).exits(0);
    let later = format!("{BAD},A=2");
    let report =
        suite(&["--device", BAD, "--device", &later, "--bisect", "--json", "--shard", "1/2"])
            .exits(1)
            .json();
    assert_eq!(
        (&report["first_bad"]["all/<bad>.cltrace"], report["results"].as_array().unwrap().len()),
        (&json!(BAD), 2)
    );
}

#[test]
fn another_devices_limits_are_coped_with_or_named_beforehand() {
    let scratch = Scratch::new();
    let run = |source: &str| {
        std::fs::write(scratch.path("k.cl"), source).unwrap();
        scratch.record(&[PYTHON, &own("tests/programs/launch.py"), "k.cl"]).exits(0);
        scratch.run("diff", &["--device", POCL, "--device", RUSTICL])
    };
    let head = "// range: 4096 / 4096\n// arg: arange(8192, dtype=int32)\n// arg: buffers[0].get_sub_region(128, 16384)\n";
    let kernel = "__kernel void test(__global const int *all, __global int *part) { part[get_global_id(0)] += 1; }\n";
    run(&format!("{head}{kernel}")).exits(0).says("No difference in 1 dispatch");
    assert_eq!(scratch.replays(&["--device", RUSTICL])["unchecked"], 0);
    run(&format!("{head}{}", kernel.replace("+= 1", "+= get_local_id(0)")))
        .exits(2)
        .says("lacks work-groups of 4096");
}

#[test]
fn a_difference_that_is_overwritten_unread_in_a_long_run_is_found() {
    let scratch = Scratch::new();
    let script = "import numpy as np, pyopencl as cl\n\
        context = cl.create_some_context(interactive=False); queue = cl.CommandQueue(context)\n\
        kernel = cl.Program(context, 'kernel void k(global int *out, float v) { *out = v != v; }').build().k\n\
        out = cl.Buffer(context, 1, 4)\n\
        for n in range(9000): kernel(queue, (1,), None, out, np.float32('nan' if n == 7001 else n))\n\
        queue.finish()";
    scratch.record(&[PYTHON, "-c", script]).exits(0);
    let report = scratch.run("diff", &["--device", "0", "--device", BAD, "--json"]).exits(1).json();
    has(
        &report,
        json!({"compared": 9000, "first": {"dispatch": 7001, "since_dispatch": 7000, "dispatches": 1}}),
    );
}
