//! Every command on FFmpeg's filters: a small video, a large one, and one ten times as long.
//!
//! `RECORDER` may hold the start of a command that records with another tool.

use crate::scratch::*;

const COMMANDS: [&str; 17] = [
    "info",
    "calls",
    "dispatches",
    "verify",
    "dump --arg 0 --force -o out.npy",
    "replay",
    "debug --batch -ex continue",
    "log",
    "probe --at sobel_global --expr get_global_id(0)",
    "check --sample 3",
    "check",
    "diff --device 0 --device 0",
    "extract --force -o one",
    "export --force -o folder",
    "reduce --force -o least --test test",
    "view --force -o page.html",
    "devices",
];

/// The seconds and the peak MiB of a command, in its second run if it is `warm`.
fn measure(scratch: &Scratch, words: &[&str], is_warm: bool) -> [f64; 2] {
    let run = || {
        let started = std::time::Instant::now();
        let done = Done::of(scratch.command(&["time", "-o", "peak", "-f", "%M"]).args(words));
        assert!(done.status < 2, "{words:?}: {}", done.err);
        let peak = std::fs::read_to_string(scratch.path("peak")).unwrap();
        [
            started.elapsed().as_secs_f64(),
            peak.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
        ]
    };
    is_warm.then(run);
    run()
}

pub fn table(scratch: &Scratch) {
    let (mut rows, other) =
        (Vec::<(String, Vec<String>)>::new(), std::env::var("RECORDER").unwrap_or_default());
    for (column, video) in ["320x240:d=0.2", "960x540:d=0.4", "960x540:d=4"].into_iter().enumerate()
    {
        let mut add = |name: &str, cell: String| match rows.iter_mut().find(|own| own.0 == name) {
            Some(row) => row.1.push(cell),
            None => rows.push((name.into(), vec![cell])),
        };
        let line = FFMPEG
            .replace("320x240:d=0.2", video)
            .replace("sobel_opencl", "sobel_opencl,transpose_opencl");
        let program = Vec::from_iter(line.split_whitespace());
        let native = measure(scratch, &program, true);
        let cell = |[seconds, peak]: [f64; 2]| {
            format!(
                "{seconds:.2} s, {:.2}x; {peak:.0} MiB, {:.1}x",
                seconds / native[0],
                peak / native[1]
            )
        };
        add("Native", cell(native));
        for (name, start) in [
            ("Oclgrind", if column == 0 { "oclgrind" } else { "" }),
            ("The other recorder", &other),
        ]
        .into_iter()
        .filter(|own| !own.1.is_empty())
        {
            add(
                name,
                cell(measure(
                    scratch,
                    &Vec::from_iter(start.split_whitespace().chain(program.clone())),
                    false,
                )),
            );
        }
        add(
            "`record`",
            cell(measure(
                scratch,
                &[&[CLREWIND, "record", "--force", "-o", TRACE, "--"], &program[..]].concat(),
                true,
            )),
        );
        add("The trace", format!("{:.1} MB", scratch.trace().size() as f64 / 1e6));
        for command in COMMANDS {
            let (name, flags) = command.split_once(' ').unwrap_or((command, ""));
            let kernel = ["--kernel", "sobel_global"].into_iter().filter(|_| {
                ["dump", "debug", "log", "probe", "extract", "export", "reduce", "view"]
                    .contains(&name)
            });
            let words = [CLREWIND, name]
                .into_iter()
                .chain((name != "devices").then_some(TRACE))
                .chain(kernel)
                .chain(flags.split_whitespace());
            add(
                &format!("`{}`", if flags.starts_with("--sample") { command } else { name }),
                cell(measure(scratch, &Vec::from_iter(words), false)),
            );
        }
        for (what, figure) in scratch
            .node(&[&own("benches/front.js"), "steps"])
            .exits(0)
            .out
            .lines()
            .filter_map(|line| line.split_once('\t'))
        {
            add(what, format!("{:.1} ms", figure.parse::<f64>().unwrap()));
        }
    }
    println!(
        "\n| Time and peak memory, with their ratios to native | Small | Large | Ten times that |\n|---|---|---|---|"
    );
    rows.iter().for_each(|(name, cells)| println!("| {name} | {} |", cells.join(" | ")));
}
