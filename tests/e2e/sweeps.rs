//! Every kernel of programs that others wrote is instrumented, and gives its plain results.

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

fn piglit(count: usize) {
    let root = PathBuf::from(format!("/usr/lib/{}-linux-gnu/piglit", std::env::consts::ARCH));
    let mut files = ["tests/cl/program/execute", "generated_tests/cl"]
        .map(|folder| files_in(&root.join(folder)))
        .concat();
    files.retain(|path| path.extension().is_some_and(|own| own == "cl" || own == "program_test"));
    files.sort();
    fastrand::Rng::with_seed(1).shuffle(&mut files);
    files.truncate(count);
    let (tester, files, tally) = (
        root.join("bin/cl-program-tester"),
        Mutex::new(files),
        Mutex::new(BTreeMap::<_, Vec<_>>::new()),
    );
    let work = || {
        for file in std::iter::from_fn(|| files.lock().unwrap().pop()) {
            let (scratch, name) =
                (Scratch::new(), file.file_stem().unwrap().to_str().unwrap().to_owned());
            let passes = scratch
                .record(&[tester.to_str().unwrap(), file.to_str().unwrap()])
                .out
                .trim_end()
                .ends_with("\"result\": \"pass\" }");
            let outcomes = if passes {
                log_every_kernel(&scratch)
            } else {
                BTreeMap::from([(String::new(), "skipped".into())])
            };
            let worst =
                outcomes.into_values().max_by_key(|own| (!is_sound(own), own != "identical"));
            tally.lock().unwrap().entry(worst.unwrap_or("skipped".into())).or_default().push(name);
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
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
