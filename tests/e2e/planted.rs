//! Faults planted in correct kernels: `check` finds all that Oclgrind finds.

use crate::checking::findings;
use crate::scratch::*;
use std::collections::BTreeSet;

/// Drop a barrier, shift a bound, drop an initialiser.
const FAULTS: [(&str, &str); 4] = [
    ("barrier(CLK_LOCAL_MEM_FENCE)", ""),
    (" < ", " <= "),
    ("t sum = 0;", "t sum;"),
    ("best = 0;", "best;"),
];

/// What Oclgrind prints, and the kinds that may stand for it. Garbage may only follow from another fault.
const KINDS: [(&str, &[&str]); 5] = [
    ("Invalid read", &["out-of-bounds"]),
    ("Invalid write", &["out-of-bounds"]),
    ("data race", &["data-race"]),
    ("divergence", &["barrier-divergence"]),
    ("ninitialized", &["uninitialized", "data-race", "out-of-bounds"]),
];

fn plant(count: usize) {
    let mut mutants = Vec::new();
    for path in
        ["tests/findings/sound-reduce.cl", "tests/findings/sound-histogram.cl", "benches/tiled.cl"]
    {
        let source = std::fs::read_to_string(own(path)).unwrap().replace("512", "32");
        for (old, new) in FAULTS {
            let places = source.match_indices(old).map(|found| found.0);
            mutants.extend(
                places.map(|at| format!("{}{new}{}", &source[..at], &source[at + old.len()..])),
            );
        }
    }
    fastrand::Rng::with_seed(5).shuffle(&mut mutants);
    let (scratch, launch, mut tally) = (Scratch::new(), own("tests/programs/launch.py"), [0; 2]);
    for source in mutants.iter().take(count) {
        std::fs::write(scratch.path("k.cl"), source).unwrap();
        let flags = ["--data-races", "--uninitialized", "--build-options", "-cl-opt-disable"];
        let theirs =
            Done::of(scratch.command(&["oclgrind"]).args(flags).args([PYTHON, &launch, "k.cl"]))
                .err;
        scratch.record(&[PYTHON, &launch, "k.cl"]);
        let found = findings(&scratch, &["--brief"]);
        let ours: BTreeSet<_> = found.iter().map(|own| own["kind"].as_str().unwrap()).collect();
        let reported: Vec<_> = KINDS.iter().filter(|own| theirs.contains(own.0)).collect();
        for (words, kinds) in &reported {
            assert!(
                kinds.iter().any(|kind| ours.contains(kind)),
                "`{words}` is not among {ours:?} in\n{source}"
            );
        }
        tally = [
            tally[0] + usize::from(!reported.is_empty()),
            tally[1] + usize::from(!ours.is_empty()),
        ];
    }
    println!(
        "of {}, Oclgrind finds {} and clrewind {}",
        count.min(mutants.len()),
        tally[0],
        tally[1]
    );
    assert!(2 * tally[0] > count.min(mutants.len()));
}

#[test]
fn a_sample_of_planted_faults() {
    plant(6);
}

#[test]
#[ignore = "takes minutes; scripts/sweep runs it"]
fn all_planted_faults() {
    plant(usize::MAX);
}
