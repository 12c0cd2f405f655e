//! `tests/kernels`: each file is a kernel whose comments say what is right.

use crate::scratch::*;

fn record_on(driver: &str, path: &str) -> Scratch {
    let scratch = Scratch::on(driver);
    scratch.record(&[PYTHON, &own("tests/programs/launch.py"), path]).exits(0);
    scratch
}

pub fn record_kernel(path: &str) -> Scratch {
    record_on(POCL, path)
}

#[test]
fn every_kernel_has_its_outcome_and_its_values() {
    each_in("tests/kernels", ".cl", |path| check(POCL, path));
}

#[test]
fn so_has_every_kernel_of_opencl_2() {
    each_in("tests/kernels/opencl-2", ".cl", |path| check(&intel(), path));
}

fn check(driver: &str, path: &std::path::Path) {
    let (scratch, source) =
        (record_on(driver, path.to_str().unwrap()), std::fs::read(path).unwrap());
    let last = (scratch.offline("info", &["--json"]).json()["dispatches"].as_u64().unwrap() - 1)
        .to_string();
    let source = String::from_utf8_lossy(&source);
    let outcome =
        source.lines().find_map(|line| line.strip_prefix("// outcome: ")).unwrap_or("identical");
    for (number, note) in (1..)
        .zip(source.lines())
        .flat_map(|(number, line)| line.split("//? ").skip(1).map(move |note| (number, note)))
    {
        let ((item, rest), place) = (note.split_once(' ').unwrap(), format!("{number}"));
        let (hit, rest) =
            rest.strip_prefix('#').and_then(|rest| rest.split_once(' ')).unwrap_or(("1", rest));
        let (expression, expected) = rest.split_once(" => ").unwrap();
        let logged = scratch
            .run("log", &["--dispatch", &last, "--item", item, "--json"])
            .exits(i32::from(!outcome.contains("identical")))
            .json();
        assert!(outcome.contains(logged["outcome"].as_str().unwrap()), "{logged}");
        scratch.expect_value(
            &["--dispatch", &last, "--item", item],
            &place,
            hit.parse().unwrap(),
            expression,
            &serde_json::from_str(expected).unwrap(),
        );
    }
}

#[test]
fn a_log_that_differs_from_the_plain_run_says_so_everywhere() {
    let scratch = record_kernel(&own("tests/kernels/fast-math-sum.cl"));
    scratch.run("log", &[]).exits(1).says("mismatch").says("logging changed the result: `out`");
    scratch
        .offline("debug", &["--batch"])
        .says("warning: mismatch")
        .says("logging changed the result");
    scratch.offline("info", &[]).says("mismatch");
    assert_eq!(scratch.debug(&[], &["step"])[0]["outcome"], "mismatch");
}

#[test]
fn a_null_local_size_is_inferred_and_can_be_overridden() {
    let scratch = record_kernel(&own("tests/kernels/preprocessor.cl"));
    scratch.run("log", &[]).exits(0).says("inferred");
    let logged = scratch.run("log", &["--local", "32", "--group", "3", "--json"]).exits(0).json();
    assert_eq!((&logged["local"][0], &logged["local_inferred"]), (&32.into(), &false.into()));
    assert_eq!(scratch.debug(&["--item", "100"], &["print get_local_id(0)"])[0]["value"], 4);
    scratch.run("log", &["--local", "7"]).exits(2).says("must divide");
}

#[test]
fn all_work_groups_can_be_stored() {
    let scratch = record_kernel(&own("tests/kernels/control-flow.cl"));
    scratch.run("log", &["--all"]).exits(0).says("2 work-groups");
    let replies = scratch.debug(&[], &["break 24", "continue", "item 7", "print i"]);
    assert_eq!((&replies[3]["at"]["line"], &replies[3]["value"]), (&24.into(), &7.into()));
}

#[test]
fn a_log_that_a_budget_cut_short_does_not_stand_in_for_a_whole_one() {
    let scratch = record_kernel(&own("tests/kernels/control-flow.cl"));
    scratch.run("log", &["--item", "1", "--budget", "1"]).exits(1).says("halted");
    scratch.run("log", &["--item", "1"]).exits(0).says("Stored");
    scratch.run("log", &["--item", "1", "--budget", "1"]).exits(1);
    assert_eq!(scratch.debug(&["--item", "1"], &["continue"])[0]["outcome"], "identical");
}

#[test]
fn a_work_group_that_reads_anothers_result_is_not_logged_alone() {
    // With one thread, PoCL runs the groups in order.
    let mut scratch = Scratch::new();
    scratch.variables.push(("POCL_MAX_PTHREAD_COUNT", "1".into()));
    let source = "// range: 8 / 1\n// arg: zeros(9, int32)\n__kernel void test(__global int *out)\n{\n\
        int i = get_global_id(0), seen = i < 4 ? out[i + 1] : out[i];\nout[i + 1] = 7;\n}\n";
    crate::reporting::launch(&scratch, source).exits(0);
    let commands =
        ["item 2", "goto end", "print seen", "print out[3]", "item 5", "goto end", "print seen"];
    let replies = scratch.debug_on_device(&[], &commands);
    assert_eq!([2, 3, 6].map(|at| replies[at]["value"].as_i64().unwrap()), [0, 7, 7]);
    assert!(replies.iter().all(|reply| reply["outcome"] == "identical"));
}
