//! `watch`, `history`, `why`, `lanes` and `find`, and running through the whole trace.

use crate::kernels::record_kernel;
use crate::scratch::*;
use serde_json::{Value, json};

pub fn pipeline() -> Scratch {
    let scratch = Scratch::new();
    scratch.record(&[&scratch.compile("tests/programs/pipeline.c")]).exits(0);
    scratch
}

/// The dispatch, the work-item and the line of each reply.
fn places(replies: &[Value]) -> Vec<[u64; 3]> {
    let place =
        |at: &Value| [&at["dispatch"], &at["item"][0], &at["line"]].map(|n| n.as_u64().unwrap());
    replies.iter().map(|reply| place(&reply["at"])).collect()
}

const CHAIN: [&str; 12] = [
    "why seen[2]",
    "why root",
    "why colour",
    "why $2",
    "why $2",
    "why tile[0]",
    "why tile[1]",
    "why tile[3]",
    "why tile[7]",
    "why $2",
    "why twice()",
    "why value",
];

#[test]
fn why_follows_a_value_back_to_its_upload_and_then_does_so_offline() {
    let (scratch, flags) = (pipeline(), ["--dispatch", "4"]);
    let commands = [&CHAIN[..], &["why in[40]", "backtrace", "save"]].concat();
    let replies = scratch.debug_on_device(&flags, &commands);
    let expected = [
        [4, 2, 38],
        [4, 2, 37],
        [4, 2, 36],
        [3, 1, 31],
        [2, 8, 26],
        [2, 8, 23],
        [2, 9, 23],
        [2, 11, 23],
        [2, 15, 19],
        [0, 40, 8],
        [0, 40, 3],
        [0, 40, 8],
    ];
    assert_eq!(places(&replies[..12]), expected);
    assert_eq!(
        replies[2]["details"]["operands"][1],
        json!({"name": "pixel(picture, 1, 0)", "value": vec![704.0; 4]})
    );
    assert_eq!((&replies[9]["value"], &replies[12]["value"]), (&json!(81), &json!(40)));
    assert!(replies[9]["text"].as_str().unwrap().contains("copied it from byte 92"));
    assert_eq!(
        (&replies[12]["at"]["function"], &replies[13]["value"][0]["function"]),
        (&json!("clEnqueueWriteBuffer"), &json!("main"))
    );

    let offline = scratch.debug(&flags, &commands[..13]);
    assert!(
        offline
            .iter()
            .zip(&replies)
            .all(|(a, b)| (&a["at"], &a["value"]) == (&b["at"], &b["value"]))
    );
    let bias = scratch.debug(&["--dispatch", "0", "--item", "40"], &["step", "why bias"]);
    assert!(bias[1]["text"].as_str().unwrap().contains("clSetKernelArg(kernel=kernel 1, index=2"));
}

#[test]
fn offline_each_missing_answer_names_the_command_that_stores_it() {
    let (scratch, flags) = (pipeline(), ["--dispatch", "4"]);
    scratch.run("log", &flags).exits(0);
    for commands in [&CHAIN[..], &["find nan root at 38"]] {
        let mut rounds = 0..8;
        while let Some(error) = scratch
            .debug(&flags, commands)
            .iter()
            .find_map(|own| own["error"].as_str().map(str::to_owned))
        {
            let command =
                error.split('`').find(|part| part.starts_with("clrewind log")).expect(&error);
            let words = shlex::split(command).unwrap();
            scratch.clrewind(&Vec::from_iter(words[1..].iter().map(String::as_str))).exits(0);
            assert!(rounds.next().is_some(), "{error}");
        }
        assert_ne!(rounds.start, 0);
    }
}

#[test]
fn with_every_group_stored_nothing_needs_a_device() {
    let scratch = pipeline();
    let stored = scratch.run("log", &["--dispatch", "0..4", "--all", "--json"]).exits(0).json();
    assert_eq!(stored["dispatches"].as_array().unwrap().len(), 5);
    assert_eq!(places(&scratch.debug(&["--dispatch", "4"], &CHAIN))[9], [0, 40, 8]);
    let probe = [
        "--dispatch",
        "2",
        "--at",
        "22",
        "--expr",
        "tile[lid]",
        "--where",
        "lid < stride",
        "--json",
    ];
    let (device, logs) = (
        scratch.run("probe", &probe).exits(0).json(),
        scratch.offline("probe", &probe).exits(0).json(),
    );
    for field in ["count", "first", "min", "max", "min_item", "max_item", "reached"] {
        assert_eq!(device[field], logs[field], "{field}");
    }
    assert_eq!((&device["count"], &device["reached"]), (&json!(32), &json!(64)));
}

#[test]
fn a_watchpoint_stops_in_the_work_item_that_wrote() {
    let scratch = pipeline();
    let commands = [
        "watch tile[1]",
        "continue",
        "print tile[1]",
        "continue",
        "continue",
        "continue",
        "rc",
        "rc",
        "rc",
        "rc",
    ];
    let replies = scratch.debug_on_device(&["--dispatch", "2", "--item", "11"], &commands);
    let expected = [
        [2, 9, 20],
        [2, 9, 20],
        [2, 9, 20],
        [2, 9, 20],
        [2, 9, 27],
        [2, 9, 23],
        [2, 9, 23],
        [2, 9, 19],
        [2, 9, 15],
    ];
    assert_eq!(places(&replies[1..]), expected);
    assert_eq!((&replies[1]["reason"], &replies[2]["value"]), (&json!("watchpoint"), &json!(93)));

    let other_group = scratch.debug_on_device(
        &["--dispatch", "2"],
        &["watch sums[5]", "continue", "delete", "item 0", "goto end", "watch sums[6]", "rc"],
    );
    assert_eq!((places(&other_group)[1], places(&other_group)[6]), ([2, 40, 27], [2, 48, 26]));

    let commands = [
        "watch stride if stride < 4",
        "c",
        "p stride",
        "delete",
        "watch lid * stride",
        "c",
        "p stride",
    ];
    let private = scratch.debug_on_device(&["--dispatch", "2", "--item", "3"], &commands);
    assert_eq!((&private[2]["value"], &private[6]["value"]), (&json!(2), &json!(1)));
}

#[test]
fn history_lists_each_value_with_its_step_and_line() {
    let commands = ["history stride", "history tile[2]", "history stride * lid"];
    let replies = pipeline().debug_on_device(&["--dispatch", "2", "--item", "11"], &commands);
    let column = |reply: usize, name: &str| {
        Value::from_iter(
            replies[reply]["value"].as_array().unwrap().iter().map(|own| own[name].clone()),
        )
    };
    assert_eq!(
        (column(0, "value"), column(0, "step")),
        (json!([4, 2, 1, 0]), json!([3, 7, 10, 13]))
    );
    assert_eq!((column(1, "value"), column(1, "line")), (json!([91, 174]), json!([19, 23])));
    assert_eq!(
        (&column(1, "item")[0], column(2, "value")),
        (&json!([10, 0, 0]), json!([12, 6, 3]))
    );
}

#[test]
fn lanes_pairs_the_same_round_and_shows_who_went_another_way() {
    let replies = pipeline().debug_on_device(
        &["--dispatch", "2", "--item", "9"],
        &["break 23", "c", "c", "lanes stride * 10 + lid"],
    );
    assert_eq!(replies[3]["value"], json!([20, 21, null, null, null, null, null, null]));
    assert!(
        replies[3]["text"]
            .as_str()
            .unwrap()
            .contains("6 went another way (10 to 15) at line 22: if (lid < stride)")
    );
}

#[test]
fn find_goes_to_the_visit_that_matched() {
    let scratch = pipeline();
    let commands = [
        "find tile[lid] > 400 at 22",
        "p stride",
        "find max tile[lid]",
        "p tile[lid]",
        "find lid > 8",
    ];
    let replies = scratch.debug_on_device(&["--dispatch", "2"], &commands);
    assert_eq!((places(&replies)[0], &replies[1]["value"]), ([2, 1, 22], &json!(1)));
    assert_eq!((&replies[2]["value"]["max"], &replies[3]["value"]), (&json!(484), &json!(484)));
    assert_eq!((&replies[4]["value"]["count"], &replies[4]["at"]), (&json!(0), &replies[3]["at"]));
    let nan = scratch.debug_on_device(&["--dispatch", "4"], &["find nan root at 38", "p root"]);
    assert_eq!(
        (&nan[0]["value"]["nans"], places(&nan)[0], &nan[1]["value"]),
        (&json!(2), [4, 3, 38], &json!("nan"))
    );
}

#[test]
fn a_breakpoint_on_a_kernel_or_a_call_runs_through_the_trace() {
    let scratch = pipeline();
    let commands = [
        "break mend",
        "break clEnqueueCopyBuffer",
        "c",
        "c",
        "c",
        "info host",
        "c",
        "c",
        "rc",
        "rc",
        "rc",
        "print i",
    ];
    let replies = scratch.debug_on_device(&[], &commands[..11]);
    let stop = |at: usize| {
        (
            replies[at]["at"]["function"].as_str().unwrap(),
            replies[at]["at"]["dispatch"].as_u64().unwrap(),
            replies[at]["reason"].as_str().unwrap(),
        )
    };
    let (copy, first, last) = (
        ("clEnqueueCopyBuffer", 0, "breakpoint"),
        ("mend", 1, "breakpoint"),
        ("mend", 5, "breakpoint"),
    );
    assert_eq!(
        [2, 3, 4, 6, 7, 8, 9, 10].map(stop),
        [copy, copy, first, last, ("mend", 5, "end"), last, first, copy]
    );
    assert!(replies[2]["at"]["file"].as_str().unwrap().ends_with("pipeline.c"));
    assert_eq!(replies[5]["value"]["buffers"], json!(["data = buffer 4 (512 bytes)"]));

    // With no log of it and no device, the call that enqueued a dispatch stands for it.
    scratch.run("log", &[]).exits(0);
    let offline = scratch.debug(&[], &["break mend", "c", "c", "print 1"]);
    assert_eq!(
        (&offline[2]["at"]["function"], &offline[2]["at"]["dispatch"]),
        (&json!("clEnqueueNDRangeKernel"), &json!(5))
    );
    assert!(
        offline[1]["text"].as_str().unwrap().contains("clrewind log")
            && offline[3]["error"].is_string()
    );
}

#[test]
fn questions_cross_the_pages_of_a_long_work_item() {
    let scratch = record_kernel(&own("tests/kernels/long-item.cl"));
    let commands = [
        "break 32",
        "c",
        "why early",
        "c",
        "why last",
        "why spin()",
        "why last",
        "up",
        "history early",
        "down",
        "why shared[0]",
        "lanes round",
    ];
    let replies = scratch.debug_on_device(&["--item", "1"], &commands);
    let lines = Vec::from_iter(places(&replies).into_iter().map(|place| (place[1], place[2])));
    assert_eq!(
        [2, 4, 5, 6, 7, 10].map(|at| lines[at]),
        [(1, 30), (1, 31), (1, 24), (1, 20), (1, 31), (0, 18)]
    );
    assert_eq!(
        (&replies[8]["value"][0]["value"], &replies[11]["value"]),
        (&json!(42), &json!([29999, 29999]))
    );
    let commands = [
        "break 14",
        "c",
        "finish",
        "reverse-finish",
        "watch table[0] if round > 29000",
        "c",
        "p round",
    ];
    let replies = scratch.debug_on_device(&["--item", "1"], &commands);
    assert_eq!((&replies[2]["value"], &replies[2]["at"]["line"]), (&json!(64322189), &json!(31)));
}

#[test]
fn ctrl_c_ends_a_wait_and_the_debugger_carries_on() {
    use std::io::{BufRead, BufReader, Write};
    let scratch = Scratch::new();
    let trouble = scratch.compile("tests/programs/trouble.c");
    scratch.record(&["timeout", "3", &trouble, "hang"]).exits(124);
    let mut command = scratch.command(&[
        CLREWIND,
        "debug",
        TRACE,
        "--dispatch",
        "0",
        "--budget",
        "9000000000000",
        "--json",
    ]);
    let mut child = command
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut reply = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    writeln!(input, "step\ndispatch 6\ndispatch 1").unwrap();
    assert_eq!(reply()["reason"], "step");
    std::thread::sleep(std::time::Duration::from_millis(500));
    Done::of(&mut scratch.command(&["sh", "-c", &format!("kill -INT {}", child.id())])).exits(0);
    assert_eq!((&reply()["error"], &reply()["at"]["dispatch"]), (&json!("interrupted"), &json!(1)));
    drop(input);
    child.wait().unwrap();
}

#[test]
fn a_compiler_that_crashes_on_the_instrumented_source_leaves_the_debugger_running() {
    let scratch = pipeline();
    let crashing = format!(
        "{POCL},POCL_EXTRA_BUILD_FLAGS=-Dclrw_zero=_Pragma(SPELL(clang/**/__debug/**/crash)) -DSPELL(x)=#x"
    );
    let done = scratch.run("debug", &["--device", &crashing, "--batch", "-ex", "reverse-step"]);
    done.exits(1).says("while building the instrumented `scale`").says("clSetKernelArg");
}

#[test]
fn trails_keep_to_the_part_the_macro_and_the_write_in_question() {
    let scratch = record_kernel(&own("tests/programs/trails.cl"));
    let lines = |commands: &[&str]| {
        Vec::from_iter(
            places(&scratch.debug_on_device(&["--item", "5"], commands)).iter().map(|at| at[2]),
        )
    };
    assert_eq!(lines(&["c", "why out[5].z", "why $1", "why $1", "why $1"])[1..], [18, 16, 14, 13]);
    assert_eq!(lines(&["c", "why f.w", "why $1"])[1..], [17, 12]);

    let winner = &scratch.debug_on_device(&["--item", "5"], &["c", "why flags[0]", "print g + 1"]);
    assert_eq!(winner[1]["value"], winner[2]["value"]);

    for (line, value) in [("12", 3), ("27", 10)] {
        assert_eq!(
            scratch.run("probe", &["--at", line, "--expr", "K", "--json"]).json()["max"],
            value
        );
    }
    scratch.run("debug", &["--batch", "-ex", "print K"]).exits(1).says("several ways");

    let tour = ["watch flags[1]", "c", "c", "c", "rc", "rc"];
    let items = places(&scratch.debug_on_device(&["--item", "4"], &tour));
    assert_eq!(Vec::from_iter(items[1..].iter().map(|at| at[1])), [4, 0, 8, 8, 0]);
    let back = scratch.debug_on_device(&["--item", "4"], &["watch flags[1]", "c", "c", "rc", "rc"]);
    assert_eq!((&back[4]["reason"], &back[4]["at"]["item"][0]), (&json!("watchpoint"), &json!(4)));
    scratch.run("log", &["--item", "4"]);
    let offline = scratch.debug(&["--item", "4"], &["watch flags[1]", "c", "c"]);
    assert!(offline[2]["text"].as_str().unwrap().contains("--writers 1:4..8"), "{}", offline[2]);

    // One work-item that never ends takes nothing from the others.
    let source = std::fs::read_to_string(own("tests/programs/trails.cl")).unwrap();
    std::fs::write(scratch.path("endless.cl"), source.replace("&& flags[3]", "&& !flags[3]"))
        .unwrap();
    let flags =
        ["--at", "27", "--expr", "n", "--source", "endless.cl", "--budget", "1000", "--json"];
    let report = scratch.run("probe", &flags).exits(1).json();
    assert_eq!((&report["count"], &report["unavailable"]), (&json!(15), &json!(1)));
}

#[test]
fn why_shows_the_value_of_a_write_that_is_yet_to_come_and_find_takes_a_float_as_truth() {
    let source = "// range: 4 / 4\n// arg: blank(16)\n__kernel void test(__global float *out)\n{\n\
        for (float f = 0; f < 3; f++)\nout[get_global_id(0)] = f + 5;\n}\n";
    let scratch = crate::reporting::launched(source);
    let replies = scratch.debug_on_device(&[], &["why out[0]", "find f at 6", "print f"]);
    assert_eq!((&replies[0]["value"], &replies[2]["value"]), (&json!(7.0), &json!(1.0)));

    scratch.run("log", &["--all"]).exits(0);
    let guarded = ["--at", "6", "--expr", "6 / (int)f", "--where", "f != 0", "--json"];
    assert_eq!(scratch.offline("probe", &guarded).exits(0).json()["max"], 6);
}

#[test]
fn breakpoints_and_edits_keep_to_their_own_program() {
    let scratch = Scratch::new();
    let text = |sign| {
        format!(
            "// range: 4 / 4\n// arg: arange(4, dtype=int32)\n__kernel void test(__global int *data)\n{{\ndata[get_global_id(0)] {sign}= 2;\ndata[get_global_id(0)] {sign}= 3;\n}}\n"
        )
    };
    for (name, sign) in [("a.cl", '+'), ("b.cl", '*')] {
        std::fs::write(scratch.path(name), text(sign)).unwrap();
    }
    let both = r#""$0" "$1" a.cl; "$0" "$1" b.cl"#;
    scratch.record(&["sh", "-c", both, PYTHON, &own("tests/programs/launch.py")]).exits(0);
    let replies = scratch
        .debug_on_device(&[], &["break 6", "dispatch 1", "continue", "dispatch 0", "continue"]);
    assert_eq!(
        (&replies[2]["reason"], &replies[4]["reason"]),
        (&json!("end"), &json!("breakpoint"))
    );

    scratch.offline("dump", &["--dispatch", "1", "--program-text", "-o", "fix.cl"]).exits(0);
    assert_eq!(std::fs::read_to_string(scratch.path("fix.cl")).unwrap(), text('*'));
    std::fs::write(scratch.path("fix.cl"), text('*').replace("= 3", "= 4")).unwrap();
    let report = scratch.run("replay", &["--source", "fix.cl", "--json"]).exits(1).json();
    assert_eq!(
        (&report["dispatches"], &report["mismatches"][0]["dispatch"]),
        (&json!(1), &json!(1))
    );
}

#[test]
fn find_tells_a_variable_named_at_from_a_place() {
    let source = "// range: 4 / 4\n// arg: blank(16)\n__kernel void test(__global int *out)\n{\n\
        int at = get_global_id(0);\nout[at] = 1;\n}\n";
    let commands = ["find at > 2 at 6", "print at", "find 1 == at", "print at", "find max at at 6"];
    let replies = crate::reporting::launched(source).debug_on_device(&[], &commands);
    assert_eq!(
        [&replies[1]["value"], &replies[3]["value"], &replies[4]["value"]["max"]],
        [&json!(3), &json!(1), &json!(3)]
    );
}
