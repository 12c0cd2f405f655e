//! The command line.

use crate::commands;
use crate::output::quoted;
use clap::{Args, Parser, Subcommand};
use clrewind_format::compare::Tolerance;
use clrewind_format::parse_triple;
use clrewind_replay::DeviceChoice;
use std::ffi::OsString;

const EXAMPLES: &str =
    "Record an OpenCL program, then step backward and forward through its kernels.

  clrewind record -o run.cltrace -- ./my_program
  clrewind check run.cltrace
  clrewind debug run.cltrace --kernel sobel --item 100,37
  clrewind log run.cltrace --kernel sobel --item 100,37    # now it steps on any machine";

#[derive(Parser)]
#[command(name = "clrewind", version, about = EXAMPLES)]
#[command(after_help = "Exit status: 0 nothing wrong, 1 something found, 2 could not do the job.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program and write its trace
    Record(commands::record::Options),
    /// List the devices that --device can name, and what is missing on this machine
    Devices(commands::devices::Options),
    /// Show the run, how it ended, its system, devices and programs, and what takes the space
    Info(commands::info::Options),
    /// List the API calls with their arguments, results and host stacks
    Calls(commands::calls::Options),
    /// List the kernel launches with their sizes, arguments and times
    Dispatches(commands::dispatches::Options),
    /// Write a buffer or image as .npy, .png or raw bytes
    Dump(commands::dump::Options),
    /// Run the recorded work again and compare it with the recording
    Replay(commands::replay::Options),
    /// Step through a kernel, forward and backward
    Debug(commands::debug::Options),
    /// Store a value log in the trace, so that it steps with no device
    Log(commands::log::Options),
    /// Evaluate one expression at a line in every work-item
    Probe(commands::probe::Options),
    /// Find memory, race, barrier, initialisation and NaN faults, on the real device
    Check(commands::check::Options),
    /// Find where two drivers, or two recordings, part
    Diff(commands::diff::Options),
    /// Write a small trace of one dispatch, a range or a failing build, for a bug report
    Extract(commands::extract::Options),
    /// Write a C program that reproduces a dispatch or a failing build without clrewind
    Export(commands::export::Options),
    /// Shrink a dispatch's source, range, data and options while its failure stays
    Reduce(commands::extract::Options),
    /// Check that every byte of a trace is intact
    Verify(commands::verify::Options),
    /// Open a trace in the browser, or write one self-contained page
    View(commands::view::Options),
    /// Serve the Debug Adapter Protocol on standard input and output, for an editor
    Dap,
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual { folder: std::path::PathBuf },
}

/// Which dispatch a command is about.
#[derive(Args, Clone, Default)]
pub struct Which {
    /// The dispatch, counted from 0 [default: the one that failed, else the first]
    #[arg(long, value_name = "N")]
    pub dispatch: Option<u64>,
    /// A dispatch of this kernel, in place of --dispatch
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<String>,
}

/// Where recorded work runs.
#[derive(Args, Clone, Default)]
pub struct Where {
    /// An index or part of a name from `devices`, or the path of an .icd file, a folder of them or
    /// a driver library; then variables for that driver [default: the recorded device]
    #[arg(long, value_name = "WHERE[,NAME=VALUE...]")]
    pub device: Option<DeviceChoice>,
    /// Stop a kernel that makes no progress for this long [default: 30 if the recording did not
    /// see it finish]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    pub timeout: Option<u64>,
}

/// The user's own source and options, in place of the recorded ones.
#[derive(Args, Clone, Default)]
pub struct Edited {
    /// Edited source to run on the recorded inputs, or the source of a binary. A file named like one
    /// of the program's headers replaces that header. May be given several times
    #[arg(long, value_name = "FILE")]
    pub source: Vec<std::path::PathBuf>,
    /// Build options in place of the recorded ones; recorded -D, -I and -cl-std stay unless redefined
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    pub options: Option<String>,
}

impl Edited {
    pub fn read(&self) -> std::io::Result<clrewind_instrument::Edit> {
        clrewind_instrument::Edit::new(&self.source, self.options.clone())
    }
}

/// What counts as a difference between two floats.
#[derive(Args, Clone, Copy, Default)]
pub struct Bounds {
    /// Floats may differ by this many units in the last place [default: 4096 for float]
    #[arg(long, value_name = "N")]
    ulp: Option<u64>,
    /// Or by this much [default: 1e-5 for float, and more among large values]
    #[arg(long = "abs", visible_alias = "absolute", value_name = "X")]
    absolute: Option<f64>,
    /// Every bit counts
    #[arg(long, conflicts_with_all = ["ulp", "absolute"])]
    exact: bool,
}

impl From<Bounds> for Tolerance {
    fn from(Bounds { ulp, absolute, exact }: Bounds) -> Tolerance {
        Tolerance { ulp, absolute, is_exact: exact }
    }
}

/// How a dispatch is instrumented.
#[derive(Args, Clone, Default)]
pub struct How {
    /// The work-group size, where the program left it to the driver [default: inferred]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    pub local: Option<[u64; 3]>,
    /// Halt a work-item after this many loop iterations [default: 100000 if the dispatch hung]
    #[arg(long, value_name = "N")]
    pub budget: Option<u64>,
    #[command(flatten)]
    pub edited: Edited,
    #[command(flatten)]
    pub place: Where,
}

/// One dispatch, or a range of them.
pub fn dispatches(text: &str) -> Result<std::ops::RangeInclusive<u64>, &'static str> {
    let marks = ["..=", "..", "-", ":"];
    let (first, last) = marks.iter().find_map(|mark| text.split_once(mark)).unwrap_or((text, text));
    let end = |own: &str, open| {
        if own.trim().is_empty() && own != text { Some(open) } else { own.trim().parse().ok() }
    };
    let range = end(first, 0).zip(end(last, u64::MAX)).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("it is a number, or the first and the last, such as 3..9")
}

impl How {
    /// The same as flags, each after a space.
    pub fn flags(&self) -> String {
        let Edited { source, options } = &self.edited;
        let local = self.local.map(|local| format!(" --local {}", clrewind_format::commas(&local)));
        let others = [
            self.budget.map(|budget| format!(" --budget {budget}")),
            options.as_ref().map(|options| format!(" --options={}", quoted(options))),
            self.place
                .device
                .as_ref()
                .map(|device| format!(" --device {}", quoted(&device.to_string()))),
        ];
        let sources = source.iter().map(|path| format!(" --source {}", quoted(path)));
        local.into_iter().chain(others.into_iter().flatten()).chain(sources).collect()
    }
}

pub fn ids(text: &str) -> Result<[u64; 3], String> {
    parse_triple(text, 0)
}

fn sizes(text: &str) -> Result<[u64; 3], String> {
    Some(parse_triple(text, 1)?)
        .filter(|sizes| !sizes.contains(&0))
        .ok_or_else(|| "a size can't be 0".into())
}

/// gdb's long options have one dash, which clap would read as several short ones.
pub fn with_gdb_flags(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<_> = words.collect();
    if words.get(1).is_some_and(|command| command == "debug") {
        for word in words.iter_mut().filter(|word| *word == "-ex" || *word == "-batch") {
            *word = format!("-{}", word.display()).into();
        }
    }
    words
}
