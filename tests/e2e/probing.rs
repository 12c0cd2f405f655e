//! `probe`, and trying a fix with `--source` and `--options`.

use crate::kernels::record_kernel;
use crate::questions::pipeline;
use crate::scratch::*;
use serde_json::json;

#[test]
fn a_probe_agrees_with_numpy_on_every_work_item() {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/workloads/volume.c"), "24", "16", "5"]).exits(0);
    let probe = ["--at", "20", "--expr", "gradient.xyz", "--where", "pos.x != 3", "--json", "-o"];
    let report = scratch.run("probe", &[&probe[..], &["g.npy"]].concat()).exits(0).json();
    scratch.run("probe", &[&probe[..], &["g.npy"]].concat()).exits(2).says("--force");
    scratch.run("probe", &[&probe[..], &["g.png"]].concat()).exits(0).says("24 work-items a row");
    scratch.run("dump", &["--arg", "scan", "--before", "-o", "scan.npy"]).exits(0);
    let script = "import numpy as np, json
scan, found = np.pad(np.load('scan.npy'), 1, 'edge'), np.load('g.npy')
slope = lambda axis: (np.float32(0.5) * (np.roll(scan, -1, axis) - np.roll(scan, 1, axis)))[1:-1, 1:-1, 1:-1]
wanted = np.stack([slope(2), slope(1), slope(0)], -1)
wanted[:, :, 3] = np.nan
assert np.array_equal(found, wanted, equal_nan=True)
print(json.dumps([extreme(wanted, (0, 1, 2)).tolist() for extreme in (np.nanmin, np.nanmax)]))";
    let extremes = Done::of(&mut scratch.command(&[PYTHON, "-c", script])).exits(0).json();
    assert!(is_close(&json!([report["min"], report["max"]]), &extremes), "{report} {extremes}");
    assert_eq!((&report["count"], &report["outcome"]), (&json!(23 * 16 * 5), &json!("identical")));
}

#[test]
fn a_probe_stands_wherever_a_breakpoint_does() {
    let scratch = record_kernel(&own("tests/kernels/barriers.cl"));
    // A loop's start, a lone branch, a case, a `while` at the end of a `do`, and a label.
    for (line, expression, count, most) in [
        ("10", "mine", 16, 15),
        ("13", "stride", 16, 0),
        ("34", "sum", 16, 93),
        ("42", "(long)mode", 8, 2),
        ("44", "sum", 16, 190),
    ] {
        let report =
            scratch.run("probe", &["--at", line, "--expr", expression, "--json"]).exits(0).json();
        assert_eq!(
            (&report["count"], &report["max"]),
            (&json!(count), &json!(most)),
            "line {line}"
        );
    }
    let rounds =
        scratch.run("probe", &["--at", "10", "--expr", "stride", "--json"]).exits(0).json();
    assert_eq!((&rounds["min"], &rounds["max"]), (&json!(1), &json!(4)));
    let outside =
        scratch.run("probe", &["--at", "44", "--expr", "in[i - 1]", "--json"]).exits(0).json();
    assert_eq!((&outside["count"], &outside["unavailable"]), (&json!(15), &json!(1)));
    for (expression, complaint) in [
        ("sum = 1", "can't assign"),
        ("0); out[0] + (1", "can't stand there"),
        ("atomic_inc(out)", "change nothing"),
        ("total(scratch, 1)", "change nothing"),
        ("out", "not a number"),
        ("absent", "undeclared identifier"),
        ("stride", "not in scope"),
    ] {
        scratch.run("probe", &["--at", "44", "--expr", expression]).exits(2).says(complaint);
    }
}

#[test]
fn edited_source_runs_on_the_recorded_inputs() {
    let scratch = pipeline();
    let program = std::fs::read_to_string(own("tests/programs/pipeline.c")).unwrap();
    let lines = program.lines().filter_map(|line| line.split_once("*/ \"")?.1.split_once("\\n"));
    let source: String = lines.map(|line| format!("{}\r\n", line.0)).collect();
    std::fs::write(
        scratch.path("my fix.cl"),
        format!("\u{FEFF}{}", source.replace("2 * value", "FACTOR * value")),
    )
    .unwrap();
    let [same, other] = ["-DFACTOR=2", "-D FACTOR=3"]
        .map(|options| ["--source", "my fix.cl", "--options", options]);

    scratch.run("replay", &same).exits(0).says("6 identical, 0 changed");
    let change = "`out` changes in 63 of 64 elements, first out[0] from 127 to 190";
    scratch.run("replay", &other).exits(1).says(change).says("5 identical, 1 changed");
    let replies = scratch
        .debug_on_device(&[&other[..], &["--item", "5"]].concat(), &["c", "p out[58]", "info log"]);
    assert_eq!(replies[1]["value"], 16);
    assert!(replies[2]["text"].as_str().unwrap().contains(change));
    let probe = [&other[..], &["--at", "3", "--expr", "FACTOR * value", "--json"]].concat();
    assert_eq!(scratch.run("probe", &probe).exits(0).json()["max"], 189);
    scratch.run("log", &other).exits(2).says("would pass for the program's own");
    scratch.run("replay", &["--source", "my fix.cl"]).exits(2).says("FACTOR");
}

#[test]
fn an_edited_header_replaces_the_recorded_one() {
    let scratch = Scratch::new();
    scratch.record(&[PYTHON, &own("tests/cases/macro-kernels/host.py")]).exits(0);
    std::fs::copy(own("tests/cases/macro-kernels/include/fold.h"), scratch.path("fold.h")).unwrap();
    scratch.run("replay", &["--source", "fold.h"]).exits(0).says("2 identical");
    std::fs::copy(own("tests/cases/macro-kernels/kernel.cl"), scratch.path("kernel.cl")).unwrap();
    scratch
        .run("replay", &["--source", "kernel.cl", "--options", "-DSTEPS=1"])
        .exits(1)
        .says("2 changed");
    let header = std::fs::read_to_string(scratch.path("fold.h")).unwrap();
    std::fs::write(scratch.path("fold.h"), header.replace("return acc", "return -acc")).unwrap();
    scratch.run("replay", &["--source", "fold.h", "--dispatch", "1"]).exits(1).says("1 changed");
}

#[test]
fn a_fix_for_a_crash_is_tried_on_the_crashing_inputs() {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/programs/trouble.c"), "segfault"]).exits(139);
    let fix = "__kernel void bump(__global int *data, long far, int spin) { data[get_global_id(0)] += 1; }";
    std::fs::write(scratch.path("fix.cl"), fix).unwrap();
    scratch
        .run("replay", &["--source", "fix.cl"])
        .exits(1)
        .says("did not finish, and this one runs to its end");
}
