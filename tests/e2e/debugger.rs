//! The debugger's commands, on the sample trace and with no driver.

use crate::scratch::*;
use serde_json::{Value, json};

fn session(commands: &[&str]) -> Vec<Value> {
    Scratch::with_sample().debug(&["--item", "100,37"], commands)
}

/// Where each command ends up: `function:line reason`.
fn stops(commands: &[&str]) -> Vec<String> {
    let stop = |reply: &Value| {
        format!(
            "{}:{} {}",
            reply["at"]["function"].as_str().unwrap(),
            reply["at"]["line"],
            reply["reason"].as_str().unwrap_or("-")
        )
    };
    session(commands).iter().map(stop).collect()
}

#[test]
fn a_wrong_pixel_leads_back_to_its_cause() {
    let replies = session(&[
        "c",
        "p out[y * width + x]",
        "rs 3",
        "p sum",
        "p first + 2 * middle + last",
        "whatis sum",
    ]);
    let values: Vec<_> = [1, 3, 4, 5].iter().map(|&at| replies[at]["value"].clone()).collect();
    assert_eq!(values, [json!(112), json!(24), json!(280), json!("uchar")]);
}

#[test]
fn each_motion_has_its_mirror() {
    let expected = [
        "sobel:10 -",
        "sobel:21 breakpoint",
        "weigh:6 step",
        "weigh:7 step",
        "sobel:22 step",
        "weigh:7 step",
        "sobel:21 breakpoint",
    ];
    assert_eq!(stops(&["b 21", "c", "s", "n", "n", "rs", "reverse-finish"]), expected);
    let expected = [
        "sobel:12 step",
        "sobel:23 step",
        "sobel:22 step",
        "weigh:6 step",
        "sobel:22 step",
        "sobel:27 end",
        "sobel:27 end",
        "sobel:10 start",
    ];
    assert_eq!(stops(&["s", "n 8", "rn", "s", "fin", "fin", "s", "rc"]), expected);
}

#[test]
fn finish_shows_the_value_returned() {
    assert_eq!(session(&["b weigh", "c", "finish"])[2]["value"], 80);
}

#[test]
fn breakpoints_have_conditions_and_can_be_changed() {
    let replies = session(&[
        "break weigh if last > 200",
        "c",
        "bt",
        "tbreak 25",
        "disable 1",
        "c",
        "rc",
        "enable",
        "c",
        "info b",
        "delete 1",
        "c",
    ]);
    assert_eq!(replies[2]["value"][1]["line"], 23);
    assert_eq!([5, 6, 8, 11].map(|at| replies[at]["at"]["line"].clone()), [25, 10, 6, 27]);
    assert_eq!(replies[9]["value"], json!([{"number": 1, "line": 6, "condition": "last > 200"}]));
    assert_eq!(stops(&["break 17", "c"])[1], "sobel:18 breakpoint");
}

#[test]
fn frames_have_their_own_variables() {
    let replies = session(&[
        "b 7",
        "c 2",
        "info args",
        "info locals",
        "up",
        "p left",
        "p sum",
        "down",
        "p sum",
    ]);
    assert_eq!(
        (&replies[2]["value"], &replies[3]["value"]),
        (&json!({"first": 20, "middle": 20, "last": 20}), &json!({"sum": 80}))
    );
    assert_eq!(
        (&replies[5]["at"]["line"], &replies[5]["value"], &replies[8]["value"]),
        (&json!(22), &json!(80), &json!(80))
    );
    assert_eq!(replies[6]["error"], "`sum` is not in scope here");
}

#[test]
fn another_work_item_continues_at_the_same_statement() {
    let replies = session(&["b 26", "c", "item 97,33", "p edge", "item 0,0", "p x"]);
    assert_eq!(
        (&replies[3]["at"]["item"], &replies[3]["at"]["line"], &replies[3]["value"]),
        (&json!([97, 33, 0]), &json!(26), &json!(0))
    );
    assert!(replies[4]["error"].as_str().unwrap().contains("clrewind log"));
    assert_eq!(replies[5]["value"], 97);
}

#[test]
fn text_has_source_displays_and_formats() {
    let commands = [
        "b 25",
        "display right",
        "c",
        "list",
        "x/3xb below - 1",
        "p/t 5",
        "p below",
        "p out[0]",
        "help rc",
        "q",
        "p 99",
    ];
    let flags: Vec<_> = commands
        .iter()
        .flat_map(|command| ["-ex", command])
        .chain(["--batch", "--item", "100,37"])
        .collect();
    let done = Scratch::with_sample().offline("debug", &flags).exits(0);
    let expected = [
        "1: right = 24",
        "=> 25\t    int edge",
        "in[6179]:\t0x14\t0x14\t0xdc",
        "5 = 101",
        "below = &in[6180]",
        "neither the host nor a kernel wrote it",
        "Run back",
    ];
    assert!(!expected.iter().fold(done, |done, text| done.says(text)).out.contains("99 = 99"));
}

#[test]
fn a_wrong_command_is_an_error_and_moves_nothing() {
    let deep = format!("p {}1{}", "(".repeat(400), ")".repeat(400));
    let long = format!("p 1{}", "+1".repeat(5000));
    let wrong = [
        "frobnicate",
        "re",
        "p",
        "p 1 +",
        "p x = 2",
        "p 1 / 0",
        "p width.x",
        "p *width",
        "p sin(1.0)",
        "p (float4)(1, 2)",
        "p in[0]@99999999999",
        "p 09",
        "b 900",
        "b absent.h:3",
        "b nothing",
        "b 25 if nothing",
        "delete 4",
        "goto 999",
        "up",
        "frame 3",
        "item 1,2,3,4",
        "list 500",
        "x/2q in",
        "п",
        &deep,
        &long,
    ];
    for reply in session(&wrong) {
        assert!(reply["error"].is_string() && reply["at"]["step"] == 0, "{reply}");
    }
    Scratch::with_sample().offline("debug", &["--batch", "-ex", "frobnicate"]).exits(1);
}

#[test]
fn commands_can_be_piped_with_any_line_ends() {
    let scratch = Scratch::with_sample();
    std::fs::write(
        scratch.path("script"),
        "\u{FEFF}break 26\r\n\r\n# a comment\r\ncontinue\r\nprint edge\r\n",
    )
    .unwrap();
    let mut command = scratch.command(&[CLREWIND, "debug", TRACE, "--item", "100, 37"]);
    Done::of(command.stdin(std::fs::File::open(scratch.path("script")).unwrap()))
        .exits(0)
        .says("edge = 112");
}

#[test]
fn a_terminal_has_completion_and_a_history_that_lasts() {
    let script = "import os, pty, sys
for typed in (['reverse-c\\t\\r', 'c\\r', 'p edg\\t\\r', 'rs\\r', '\\r', '\\x04'], ['\\x1b[A\\x1b[A\\x1b[A\\r', 'quit\\r']):
    child, terminal = pty.fork()
    if not child:
        os.execve(sys.argv[1], sys.argv[1:], {**os.environ, 'TERM': 'xterm'})
    for keys in typed:
        seen = b''
        while b'(clrewind) ' not in seen.rpartition(b'\\x1b[?2004h')[2] or b'\\x1b[?2004h' not in seen:
            seen += os.read(terminal, 4096)
        sys.stdout.buffer.write(seen)
        os.write(terminal, keys.encode())
    assert os.waitpid(child, 0)[1] == 0";
    let scratch = Scratch::with_sample();
    let done = Done::of(&mut scratch.command(&[
        "timeout", "60", PYTHON, "-c", script, CLREWIND, "debug", TRACE, "--item", "100,37",
    ]))
    .exits(0);
    assert_eq!(
        done.says("edge = 112").says("25\t    int edge").out.matches("End of work-item").count(),
        2
    );
}
