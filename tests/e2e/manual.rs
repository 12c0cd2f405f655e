//! The manual's transcripts, and its list of commands.

use crate::scratch::*;
use std::path::Path;

/// Runs each command of a page's `console` blocks. The lines below it must be among what it prints, in order.
fn follow(page: &Path) {
    let (text, scratch) = (std::fs::read_to_string(page).unwrap(), Scratch::new());
    Done::of(&mut scratch.command(&["cp", "-r", &own("traces"), &own("examples"), "."])).exits(0);
    let path = format!(
        "{}:{}",
        Path::new(CLREWIND).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let blocks = text.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    for step in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, rest) = step.split_once('\n').unwrap_or((step, ""));
        let typed: String = rest
            .lines()
            .filter_map(|line| Some(line.strip_prefix("(clrewind) ")?.to_owned() + "\n"))
            .collect();
        let script = format!("printf %s \"$0\" | {command} 2>&1");
        let printed =
            Done::of(scratch.command(&["sh", "-c", &script, &typed]).env("PATH", &path)).out;
        let mut lines = printed.lines();
        for shown in rest.lines().filter(|line| !line.starts_with("(clrewind) ") && *line != "...")
        {
            assert!(
                lines.any(|line| line.trim_end() == shown),
                "`{command}` does not print `{shown}`:\n{printed}"
            );
        }
    }
}

#[test]
fn every_transcript_is_true() {
    follow(own("README.md").as_ref());
    each_in("docs", ".md", follow);
}

#[test]
fn the_reference_has_every_command_and_flag() {
    let (scratch, reference) =
        (Scratch::new(), std::fs::read_to_string(own("docs/commands.md")).unwrap());
    let help = scratch.clrewind(&["--help"]).out;
    let listed = help.split("Commands:").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    for name in listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
    {
        let help = scratch.clrewind(&[name, "-h"]).out;
        let flags =
            help.lines().filter(|line| line.trim_start().starts_with('-')).filter_map(|line| {
                line.split(' ').find(|word| word.starts_with("--") && !word.ends_with(']'))
            });
        for word in flags.filter(|flag| *flag != "--help").chain([&*format!("`{name}")]) {
            assert!(reference.contains(word), "docs/commands.md lacks {word} of {name}");
        }
    }
    scratch.clrewind(&["completions", "bash"]).exits(0).says("--scrub-data");
    scratch.clrewind(&["manual", "."]).exits(0);
    assert!(scratch.path("clrewind-reduce.1").exists());
}
