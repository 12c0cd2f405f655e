//! Whole suites that others wrote: each program replays, and each kernel gives its plain results when instrumented.

use crate::scratch::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Their own kernels go outside an object, which PoCL lets pass.
const FAULTY: [&str; 5] =
    ["clz-optimizations", "constant-load", "pyrit-wpa-psk", "atomic_int64_cmpxchg-local", "bswap"];

/// Each of these copies eight elements from an array of seven.
fn reads_past_its_array(name: &str) -> bool {
    name.starts_with("vload") && (name.ends_with("-private") || name.ends_with("-local"))
}

/// Logs the first dispatch of each distinct kernel in the trace, and returns each one's outcome.
pub fn log_every_kernel(scratch: &Scratch) -> BTreeMap<String, String> {
    let (dispatches, mut seen) =
        (scratch.offline("dispatches", &["--json"]).json(), BTreeSet::new());
    let key = |own: &serde_json::Value| {
        format!("{} of build {}", own["kernel"].as_str().unwrap(), own["build"])
    };
    let firsts: Vec<_> =
        dispatches.as_array().unwrap().iter().filter(|own| seen.insert(key(own))).collect();
    let numbers: Vec<_> = firsts.iter().map(|own| own["index"].to_string()).collect();
    if numbers.is_empty() {
        return BTreeMap::new();
    }
    let done = scratch.run("log", &["--dispatch", &numbers.join(","), "--json"]);
    let report: serde_json::Value = serde_json::from_str(&done.out).unwrap_or_default();
    let reports = report["dispatches"].as_array().cloned().unwrap_or(vec![report]);
    let outcome = |own: &serde_json::Value| match reports
        .iter()
        .find(|report| report["dispatch"] == own["index"])
    {
        Some(report) => report["outcome"].as_str().unwrap().to_owned(),
        None => done.err.clone(),
    };
    firsts.into_iter().map(|own| (key(own), outcome(own))).collect()
}

pub fn is_sound(outcome: &str) -> bool {
    outcome == "identical" || outcome == "nondeterministic"
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The command lines of piglit's tests of the language, shuffled.
fn piglits_programs() -> Vec<[String; 2]> {
    let root = PathBuf::from(format!("/usr/lib/{}-linux-gnu/piglit", std::env::consts::ARCH));
    let mut files = ["tests/cl/program/execute", "generated_tests/cl"]
        .map(|folder| files_in(&root.join(folder)))
        .concat();
    files.retain(|path| path.extension().is_some_and(|own| own == "cl" || own == "program_test"));
    files.sort();
    fastrand::Rng::with_seed(1).shuffle(&mut files);
    let line =
        |file| [root.join("bin/cl-program-tester"), file].map(|path| path.display().to_string());
    files.into_iter().map(line).collect()
}

fn passes(done: &Done) -> bool {
    done.out.trim_end().ends_with("\"result\": \"pass\" }")
}

fn on_every_core<T: Send>(jobs: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let jobs = Mutex::new(jobs);
    let drain = || std::iter::from_fn(|| jobs.lock().unwrap().next()).for_each(&work);
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get())
            .for_each(|_| _ = scope.spawn(drain))
    });
}

fn piglit(count: usize) {
    let tally = Mutex::new(BTreeMap::<_, Vec<_>>::new());
    on_every_core(piglits_programs().into_iter().take(count), |[tester, file]| {
        let (scratch, name) =
            (Scratch::new(), Path::new(&file).file_stem().unwrap().to_str().unwrap().to_owned());
        let outcomes = if passes(&scratch.record(&[&tester, &file])) {
            log_every_kernel(&scratch)
        } else {
            BTreeMap::new()
        };
        let worst = outcomes.into_values().max_by_key(|own| (!is_sound(own), own != "identical"));
        tally.lock().unwrap().entry(worst.unwrap_or("skipped".into())).or_default().push(name);
    });
    let mut tally = tally.into_inner().unwrap();
    println!("{:?}", Vec::from_iter(tally.iter().map(|(outcome, names)| (outcome, names.len()))));
    assert!(tally["identical"].len() * 10 > count.min(639) * 8);
    tally
        .entry("fault".into())
        .or_default()
        .retain(|name| !FAULTY.contains(&name.as_str()) && !reads_past_its_array(name));
    tally.retain(|outcome, names| !is_sound(outcome) && outcome != "skipped" && !names.is_empty());
    assert!(tally.is_empty(), "{tally:#?}");
}

#[test]
fn a_sample_of_piglits_programs() {
    piglit(6);
}

#[test]
#[ignore = "takes hours; scripts/sweep runs it"]
fn all_of_piglits_programs() {
    piglit(usize::MAX);
}

#[test]
#[ignore = "takes minutes; scripts/sweep runs it"]
fn every_kernel_of_real_programs() {
    let scripts = ["opencv_filters", "pyopencl_algorithms", "gpyfft_fft"]
        .map(|name| format!("{PYTHON} workloads/{name}.py"));
    let routines = "xaxpy xdot xnrm2 xscal xamax xgemv xger xtrmv xomatcopy xgemm"
        .split(' ')
        .map(|name| format!("clblast_test_{name} -q"));
    let mut unsound = BTreeMap::new();
    for line in scripts.into_iter().chain([FFMPEG.into(), HASHCAT.into()]).chain(routines) {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(own("tests/workloads"), scratch.path("workloads")).unwrap();
        scratch.record(&Vec::from_iter(line.split_whitespace()));
        let outcomes = log_every_kernel(&scratch);
        println!(
            "{line}: {} kernels, {} identical",
            outcomes.len(),
            outcomes.values().filter(|own| *own == "identical").count()
        );
        assert!(!outcomes.is_empty());
        unsound.extend(
            outcomes
                .into_iter()
                .filter(|own| !is_sound(&own.1))
                .map(|(kernel, outcome)| (format!("{line}: {kernel}"), outcome)),
        );
    }
    assert!(unsound.is_empty(), "{unsound:#?}");
}

/// Records and replays each program that `is_run`, prints the sum of the outcomes, and returns how many there were.
fn replay_each(lines: Vec<Vec<String>>, is_run: fn(&Done) -> bool) -> usize {
    let (sums, failed) = (Mutex::new(BTreeMap::<String, u64>::new()), Mutex::new(Vec::new()));
    on_every_core(lines.iter(), |line| {
        let outcomes = std::panic::catch_unwind(|| {
            let scratch = Scratch::new();
            let words = Vec::from_iter(line.iter().map(String::as_str));
            let recorded = scratch.record(&words);
            if is_run(&recorded) {
                return Some(scratch.replays(&[]));
            }
            assert!(!is_run(&Done::of(&mut scratch.command(&words))), "{recorded:?}");
            None
        });
        let Ok(outcomes) = outcomes else { return failed.lock().unwrap().push(line) };
        println!("{line:?}: {}", outcomes.clone().unwrap_or("fails alone too".into()));
        let Some(outcomes) = outcomes else { return };
        let mut sums = sums.lock().unwrap();
        *sums.entry("programs".into()).or_default() += 1;
        for (outcome, count) in outcomes.as_object().unwrap() {
            *sums.entry(outcome.clone()).or_default() += count.as_u64().unwrap();
        }
    });
    let (sums, failed) = (sums.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("{sums:?}");
    assert!(failed.is_empty(), "{failed:#?}");
    sums["programs"] as usize
}

#[test]
#[ignore = "takes minutes; scripts/sweep runs it"]
fn all_of_piglits_programs_replay() {
    assert!(replay_each(piglits_programs().into_iter().map(Vec::from).collect(), passes) > 600);
}

#[test]
#[ignore = "takes minutes; scripts/sweep runs it"]
fn all_of_clblasts_tests_replay() {
    let paths = std::fs::read_dir("/usr/bin").unwrap().map(|entry| entry.unwrap().path());
    let mut programs = Vec::from_iter(paths.map(|path| path.display().to_string()));
    programs.retain(|path| path.contains("/clblast_test_"));
    programs.sort();
    let lines = programs.into_iter().map(|program| vec![program, "-q".into()]).collect();
    assert!(replay_each(lines, |done| done.status == 0) > 40);
}
