//! Runs that end badly, and runs too long to keep whole.

use crate::scratch::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

/// Starts recording `journal.c`. Its lines give its process id and the rounds that have returned.
fn start_journal(
    scratch: &Scratch,
    words: &[&str],
) -> (Child, impl Iterator<Item = (String, u64)> + use<>) {
    let mut command = scratch.command(&[CLREWIND, "record", "--force", "-o", TRACE]);
    let mut child =
        command.args(words).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(|line| {
        let line = line.unwrap();
        let (process, round) = line.split_once(' ').unwrap();
        (process.to_owned(), round.parse().unwrap())
    });
    (child, lines)
}

fn signal(scratch: &Scratch, name: &str, process: &str) {
    Done::of(&mut scratch.command(&["sh", "-c", &format!("kill -{name} {process}")])).exits(0);
}

/// Waits until the trace of a running program has dispatches. Nobody reads its output meanwhile,
/// so it can't get far.
fn await_dispatches(scratch: &Scratch) {
    while scratch.offline("info", &["--json"]).exits(0).json()["dispatches"].as_u64() < Some(100) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn dispatches(scratch: &Scratch) -> Vec<Value> {
    scratch.offline("dispatches", &["--json"]).exits(0).json().as_array().unwrap().clone()
}

#[test]
fn a_program_killed_at_any_moment_replays_all_that_had_returned() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(200));
    let journal = scratch.compile("tests/programs/journal.c");
    for attempt in 0..200 {
        let (mut recorder, mut lines) = start_journal(&scratch, &[&journal]);
        let (process, seen) = lines.next().unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        signal(&scratch, ["KILL", "KILL", "TERM"][attempt % 3], &process);
        let returned = lines.last().map_or(seen, |line| line.1);
        assert!(recorder.wait().unwrap().code().unwrap() > 128);

        let reads = scratch.offline("calls", &["--json", "--name", "ReadBuffer"]).exits(0).json();
        let reads = reads.as_array().unwrap().iter().filter(|call| call["result"] == 0).count();
        let outcomes = scratch.replays(&[]);
        assert!(
            reads as u64 >= returned && outcomes["identical"].as_u64().unwrap() >= returned,
            "attempt {attempt}: {returned} rounds returned, {reads} recorded, {outcomes}"
        );
    }
}

#[test]
fn the_program_runs_on_when_the_recorder_is_killed() {
    let scratch = Scratch::new();
    let journal = scratch.compile("tests/programs/journal.c");
    let (mut recorder, mut lines) = start_journal(&scratch, &[&journal, "20000"]);
    lines.nth(500).unwrap();
    await_dispatches(&scratch);
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    assert_eq!(lines.last().unwrap().1, 20000);
    assert_eq!(scratch.offline("info", &["--json"]).exits(0).json()["complete"], false);
    assert_ne!(scratch.replays(&[])["identical"], 0);
}

#[test]
fn the_program_runs_on_when_the_trace_can_grow_no_more() {
    let scratch = Scratch::new();
    let journal = scratch.compile("tests/programs/journal.c");
    let (mut recorder, mut lines) = start_journal(&scratch, &[&journal, "20000"]);
    lines.nth(500).unwrap();
    await_dispatches(&scratch);
    let most = format!("--fsize={}", scratch.path(TRACE).metadata().unwrap().len() + 1_000_000);
    let limit = ["prlimit", &most, "--pid", &recorder.id().to_string()];
    Done::of(&mut scratch.command(&limit)).exits(0);
    assert_eq!(lines.last().unwrap().1, 20000);
    recorder.wait().unwrap();
    assert_eq!(scratch.offline("info", &["--json"]).exits(0).json()["complete"], false);
    assert_ne!(scratch.replays(&[])["identical"], 0);
}

#[test]
fn a_crash_in_the_compiler_is_kept_with_its_source_and_replayed() {
    let scratch = Scratch::new();
    let done = scratch.record(&[&scratch.compile("tests/programs/features.c"), "compiler_crash"]);
    assert!(done.says("while the driver was building").status > 128);
    let unreturned = &scratch.offline("calls", &["--failed", "--json"]).json()[0];
    assert_eq!(
        (&unreturned["name"], &unreturned["result"]),
        (&json!("clBuildProgram"), &Value::Null)
    );
    scratch.run("replay", &[]).exits(1).says("SIG");
}

#[test]
fn sync_names_the_very_dispatch_that_crashed() {
    let scratch = Scratch::new();
    let trouble = scratch.compile("tests/programs/trouble.c");
    scratch.record_with(&["--sync"], &[&trouble, "segfault"]).exits(139);
    let finished = Vec::from_iter(dispatches(&scratch).iter().map(|row| row["finished"] == true));
    assert_eq!(finished[..7], [true, true, true, true, true, true, false]);
    scratch.run("replay", &[]).exits(1).says("SIGSEGV");
}

#[test]
fn until_fail_keeps_only_the_run_that_failed() {
    let scratch = Scratch::new();
    let storm = scratch.compile("tests/workloads/storm.c");
    let flaky = ["sh", "-c", "echo >>runs; n=$(wc -l <runs); \"$0\" $n; [ $n != 3 ]", &storm];
    scratch.record_with(&["--until-fail", "9"], &flaky).exits(1);
    assert_eq!(dispatches(&scratch).len(), 3);
    scratch.record_with(&["--until-fail", "2"], &flaky).exits(0);
    let runs = std::fs::read(scratch.path("runs")).unwrap().len();
    assert_eq!((runs, dispatches(&scratch).len()), (5, 3));
}

#[test]
fn a_window_of_dispatches_replays_and_steps_by_itself() {
    let scratch = Scratch::new();
    let journal = scratch.compile("tests/programs/journal.c");
    for snapshots in ["auto", "none"] {
        let flags = ["--dispatches", "500..509", "--snapshot", snapshots];
        scratch.record_with(&flags, &[&journal, "1000"]).exits(0);
        assert_eq!(dispatches(&scratch).len(), 10);
        assert!(scratch.path(TRACE).metadata().unwrap().len() < 1_000_000);
        assert!(scratch.replays(&[])["identical"].as_u64().unwrap() >= 9);
        scratch.run("log", &["--item", "3"]).exits(0).says("identical");
    }
}

#[test]
fn named_kernels_replay_without_the_others() {
    let scratch = Scratch::new();
    let program = scratch.compile("tests/programs/features.c");
    scratch.record_unnoticed(&["--kernel", "walk"], &[&program, "svm"]);
    let kernels = Vec::from_iter(dispatches(&scratch).iter().map(|row| row["kernel"].clone()));
    assert_eq!(kernels, ["walk", "walk"]);
    assert_ne!(scratch.replays(&[])["identical"], 0);
}

#[test]
fn the_flight_recorder_stays_bounded_and_replays_the_end() {
    let scratch = Scratch::new();
    let journal = scratch.compile("tests/programs/journal.c");
    let (mut recorder, lines) = start_journal(&scratch, &["--keep-last", "16M", &journal, "8000"]);
    let sizes = lines.step_by(50).map(|_| scratch.path(TRACE).metadata().unwrap().len());
    let largest = sizes.max().unwrap();
    assert!(recorder.wait().unwrap().success());
    assert!(largest < 20 << 20, "{largest}");
    let kept = dispatches(&scratch).len();
    assert!((50..2000).contains(&kept), "{kept}");
    assert!(scratch.replays(&[])["identical"].as_u64().unwrap() >= kept as u64);
}

#[test]
fn a_part_of_a_run_is_right_where_a_user_event_reorders_work() {
    let scratch = Scratch::new();
    let program = [&scratch.compile("tests/programs/features.c"), "overtaking"];
    // Element 7 starts at 7, and dispatch 1 makes it 31.
    for (flag, part, dispatch, input) in [
        ("--dispatches", "0", "0", 31),
        ("--dispatches", "1", "1", 7),
        ("--kernel", "add", "0", 31),
        ("--kernel", "add", "1", 7),
    ] {
        scratch.record_unnoticed(&[flag, part], &program);
        scratch.replays(&[]);
        let place = ["--dispatch", dispatch, "--item", "7"];
        scratch.run("log", &place).exits(0);
        assert_eq!(scratch.debug(&place, &["print data[7]"])[0]["value"], input, "{flag} {part}");
    }
    scratch.record_unnoticed(&["--keep-last", "300K"], &program);
    assert!(dispatches(&scratch).len() < 600);
    scratch.replays(&[]);
}

#[test]
fn a_window_has_its_numbers_when_threads_launch_at_once() {
    let scratch = Scratch::new();
    let program = scratch.compile("tests/programs/features.c");
    for _ in 0..5 {
        scratch.record_with(&["--dispatches", "431..440"], &[&program, "threads"]).exits(0);
        let numbers = Vec::from_iter(dispatches(&scratch).iter().map(|row| row["index"].clone()));
        assert_eq!(numbers, Vec::from_iter(431..=440));
        scratch.replays(&[]);
    }
}

#[test]
fn a_crash_outside_the_window_is_told() {
    let scratch = Scratch::new();
    let trouble = scratch.compile("tests/programs/trouble.c");
    let done = scratch.record_with(&["--dispatches", "99"], &[&trouble, "segfault"]);
    done.exits(139).says("SIGSEGV, outside the dispatches that were recorded");
}
