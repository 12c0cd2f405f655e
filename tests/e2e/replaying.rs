//! `replay`: its outcomes, its devices, and which traces may run.

use crate::scratch::*;
use serde_json::json;

fn recorded(outcome: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.record(&[PYTHON, &own("tests/programs/outcomes.py"), outcome]).exits(0);
    scratch
}

#[test]
fn garbage_that_nothing_wrote_is_no_mismatch() {
    assert!(recorded("unwritten").replays(&[])["unwritten"].as_u64().unwrap() > 0);
}

#[test]
fn an_order_that_varies_is_no_mismatch() {
    let scratch = recorded("nondeterministic");
    assert!(scratch.replays(&[])["nondeterministic"].as_u64().unwrap() > 0);
    assert_eq!(scratch.run("log", &["--json"]).exits(0).json()["outcome"], "nondeterministic");
}

#[test]
fn a_driver_that_miscompiles_is_a_mismatch() {
    let scratch = recorded("mismatch");
    scratch.replays(&[]);
    let device = format!("{POCL},POCL_EXTRA_BUILD_FLAGS=-cl-finite-math-only");
    let report = scratch.run("replay", &["--json", "--device", &device]).exits(1).json();
    assert_eq!(
        (&report["mismatches"][0]["dispatch"], &report["mismatches"][0]["arg"]),
        (&json!(0), &json!("out")),
        "{report}"
    );
}

#[test]
fn one_dispatch_is_rebuilt_from_the_last_stored_state() {
    let scratch = Scratch::new();
    let stencil = scratch.compile("tests/workloads/stencil.c");
    let dumped = |snapshots| {
        scratch.record_with(&["--snapshot", snapshots], &[&stencil, "64", "9"]).exits(0);
        let outcomes = scratch.replays(&["--dispatch", "5"]);
        assert!(
            outcomes["identical"].as_u64().unwrap() > 0 && outcomes["unchecked"] == 0,
            "{outcomes}"
        );
        let done = scratch
            .run(
                "dump",
                &["--dispatch", "5", "--arg", "src", "--before", "--force", "-o", "src.bin"],
            )
            .exits(0);
        (done, std::fs::read(scratch.path("src.bin")).unwrap())
    };
    let (stored, rebuilt) = (dumped("all"), dumped("none"));
    assert!(stored.1 == rebuilt.1);
    stored.0.says("as recorded");
    rebuilt.0.says("rebuilt by replay");
    let logged =
        scratch.run("log", &["--dispatch", "8", "--item", "63,63", "--json"]).exits(0).json();
    assert_eq!((&logged["outcome"], &logged["inputs"]), (&json!("identical"), &json!("derived")));
    scratch
        .offline("dump", &["--dispatch", "5", "--arg", "src", "-o", "x"])
        .exits(2)
        .says("not recorded here");
    scratch
        .offline("dump", &["--dispatch", "8", "--arg", "dst", "-o", "x"])
        .exits(2)
        .says("does not store");
}

#[test]
fn another_device_is_never_used_unasked() {
    let mut scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/workloads/matmul.c"), "16"]).exits(0);
    scratch.driver = OCLGRIND.into();
    scratch.run("replay", &[]).exits(2).says("not on this machine").says("`--device 0`");
    scratch.replays(&["--device", "0"]);
    scratch.replays(&["--device", "oclgrind"]);
    scratch.replays(&["--device", POCL]);
    scratch.run("replay", &["--device", "abacus"]).exits(2).says("`abacus` is neither");
    scratch.run("log", &["--device", "0"]).exits(0).says("identical");
}

#[test]
fn a_strangers_trace_runs_only_when_asked() {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/workloads/matmul.c"), "16"]).exits(0);
    let before = std::fs::read(scratch.path(TRACE)).unwrap();
    scratch.run("debug", &["--batch"]).exits(0);
    assert!(before == std::fs::read(scratch.path(TRACE)).unwrap(), "debugging changed the trace");

    ["state", "cache"]
        .iter()
        .for_each(|folder| std::fs::remove_dir_all(scratch.path(folder)).unwrap());
    scratch.run("debug", &["--batch"]).exits(2).says("not recorded here").says("clrewind log");
    scratch.run("debug", &["--batch", "--device", "0"]).exits(0);
    scratch.replays(&[]);
    scratch.run("log", &[]).exits(0);
    assert!(std::fs::read(scratch.path(TRACE)).unwrap().starts_with(&before));
}

#[test]
fn recorded_variables_apply_only_to_a_local_trace() {
    let scratch = Scratch::new();
    let words = [
        CLREWIND,
        "record",
        "-o",
        TRACE,
        "--",
        PYTHON,
        &own("tests/programs/outcomes.py"),
        "mismatch",
    ];
    Done::of(
        scratch
            .command(&words)
            .env("POCL_EXTRA_BUILD_FLAGS", "-cl-finite-math-only")
            .env("SECRET", "hunter2"),
    )
    .exits(0);
    assert!(
        !scratch
            .offline("info", &["--json"])
            .says("POCL_EXTRA_BUILD_FLAGS")
            .out
            .contains("hunter2")
    );
    scratch.replays(&[]);
    std::fs::remove_dir_all(scratch.path("state")).unwrap();
    scratch.run("replay", &[]).exits(1);
}

#[test]
fn a_mismatch_that_the_hosts_own_race_may_explain_says_so() {
    // rusticl starts nothing before a flush, so there the later command runs first.
    let scratch = Scratch::on(RUSTICL);
    let program = [&scratch.compile("tests/programs/order.c"), "unflushed"];
    scratch.record_with(&["--snapshot", "none"], &program).exits(0);
    scratch.run("replay", &[]).exits(1).says("mismatch: dispatch 1").says("`clrewind check` names");
}
