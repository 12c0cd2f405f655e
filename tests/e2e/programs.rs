//! Programs that others wrote.

use crate::scratch::*;

/// Records and replays `program`, logs `kernel`, and steps that to its end and back offline.
fn record_replay_and_step(program: &[&str], kernel: &str, item: &str) {
    let scratch = Scratch::new();
    // Each run leaves binaries in the library's cache for the next.
    scratch.record_unnoticed(&[], program);
    scratch.record(program).exits(0);
    assert_eq!(scratch.offline("info", &["--json"]).json()["unrecorded"], serde_json::json!([]));
    assert!(scratch.replays(&[])["identical"].as_u64().unwrap() > 3);

    let flags = ["--kernel", kernel, "--item", item];
    assert_eq!(
        scratch.run("log", &[&flags[..], &["--json"]].concat()).exits(0).json()["outcome"],
        "identical"
    );
    let replies = scratch.debug(
        &flags,
        &["step 1000000", "info locals", "reverse-step 1000000", "continue", "reverse-continue"],
    );
    let reasons: Vec<_> =
        replies.iter().map(|reply| reply["reason"].as_str().unwrap_or("")).collect();
    assert_eq!(reasons, ["end", "", "start", "end", "start"]);
    assert!(replies[0]["at"]["step"].as_u64().unwrap() > 3 && replies[1]["error"].is_null());
}

#[test]
fn opencv() {
    record_replay_and_step(
        &[PYTHON, &own("tests/workloads/opencv_filters.py"), "512"],
        "stage1_with_sobel",
        "100,37",
    );
}

#[test]
fn clblast() {
    record_replay_and_step(&["clblast_test_xaxpy", "-q"], "Xaxpy", "3");
}

#[test]
fn ffmpeg() {
    record_replay_and_step(
        &FFMPEG.split_whitespace().collect::<Vec<_>>(),
        "sobel_global",
        "100,37",
    );
}

#[test]
fn clfft() {
    record_replay_and_step(&[PYTHON, &own("tests/workloads/gpyfft_fft.py")], "fft_fwd", "3");
}

#[test]
fn pyopencl() {
    record_replay_and_step(
        &[PYTHON, &own("tests/workloads/pyopencl_algorithms.py"), "50000"],
        "reduce_kernel_stage1",
        "0",
    );
}

#[test]
fn clpeak() {
    let scratch = Scratch::new();
    scratch.record(&["clpeak", "--kernel-latency"]).exits(0).says("Kernel launch latency");
    assert_ne!(scratch.replays(&[])["identical"], 0);
}

#[test]
#[ignore = "takes minutes; scripts/sweep runs it"]
fn hashcat_is_stepped_on_its_second_run() {
    let scratch = Scratch::new();
    scratch.record_unnoticed(&[], &Vec::from_iter(HASHCAT.split_whitespace()));
    assert_ne!(scratch.replays(&[])["identical"], 0);
    scratch.run("log", &["--kernel", "m00000_s04"]).exits(0).says("identical");
}
