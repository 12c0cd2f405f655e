//! A step has one state, however it is reached.

use crate::hostile::stored_session;
use crate::kernels::record_kernel;
use crate::scratch::*;
use clrewind_debug::Console;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use std::collections::BTreeMap;

/// The step, and all that can be seen at it.
fn state(console: &mut Console, memory: &[&str]) -> (u64, String) {
    let outermost = format!("frame {}", console.session.backtrace().len() - 1);
    let looks = ["backtrace", "info locals", &outermost, "info locals"]
        .into_iter()
        .chain(memory.iter().copied())
        .chain(["frame 0"]);
    let replies: Vec<_> = looks.map(|look| console.execute(look)).collect();
    assert!(replies.iter().all(|reply| reply.error.is_none()), "{replies:?}");
    (replies[0].at.step, replies.into_iter().map(|reply| reply.text).collect())
}

fn check(kernel: &str, items: u64, memory: &[&str]) {
    let scratch = record_kernel(&own(&format!("tests/kernels/{kernel}.cl")));
    scratch.run("log", &["--all"]).says("Stored");
    let trace = scratch.trace();
    let open = |item| Console::new(stored_session(&trace, [item, 0, 0]));
    let motions = [
        "step",
        "next",
        "finish",
        "step 7",
        "continue",
        "reverse-step",
        "reverse-next",
        "reverse-finish",
        "reverse-step 5",
        "reverse-continue",
        "goto",
    ];
    let walks = (
        0..items,
        prop::collection::vec((prop::sample::select(motions.to_vec()), any::<u16>()), 40),
    );
    let config = ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };

    let result = TestRunner::new(config).run(&walks, |(item, walk)| {
        // Each step's state is taken in a session that has seen nothing else.
        let steps = open(item).session.steps().unwrap();
        let fresh = |step| {
            let mut console = open(item);
            console.execute(&format!("goto {step}"));
            state(&mut console, memory)
        };
        let expected: BTreeMap<_, _> = (0..steps).map(fresh).collect();
        let mut console = open(item);
        let mut sweep = |motion, last| {
            let mut visited = vec![console.session.location().step];
            while visited.last() != Some(&last) {
                console.execute(motion);
                let (step, seen) = state(&mut console, memory);
                assert_eq!(seen, expected[&step], "at step {step}, by {motion}");
                visited.push(step);
            }
            visited
        };
        let (forward, backward) = (sweep("step", steps - 1), sweep("reverse-step", 0));
        prop_assert!(forward.iter().eq(backward.iter().rev()));
        for (motion, number) in walk {
            console.execute(&if motion == "goto" {
                format!("goto {}", u64::from(number) % steps)
            } else {
                motion.into()
            });
            let (step, seen) = state(&mut console, memory);
            prop_assert_eq!(&seen, &expected[&step]);
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn with_barriers_and_local_memory() {
    check("barriers", 16, &["print scratch[0]@8", "print out[0]@16"]);
}

#[test]
fn with_calls_and_pointers() {
    check("pointers", 4, &["print data[0]@16", "print out[0]@4"]);
}

#[test]
fn past_a_fault() {
    check("faults", 4, &["print out[0]@4"]);
}
