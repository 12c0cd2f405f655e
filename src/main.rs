//! The `clrewind` command. It reads arguments, calls the libraries and prints; it holds no
//! debugging logic.

mod cli;
mod commands;
mod dap;
mod differences;
mod findings;
mod folders;
mod heat;
mod logs;
mod opened;
mod output;
mod pixels;
mod report;
mod start;
mod suite;
mod timeline;
mod trust;
mod view;

use clap::{CommandFactory, Parser};
use cli::{Cli, Command};
use std::process::ExitCode;

/// The job is done, and something was found.
const FOUND: u8 = 1;

/// The job could not be done.
const FAILED: u8 = 2;

fn run() -> anyhow::Result<u8> {
    if std::env::args_os().nth(1).is_some_and(|word| word == clrewind_replay::WORKER_ARGUMENT) {
        clrewind_replay::serve()?;
        return Ok(0);
    }
    match Cli::parse_from(cli::with_gdb_flags(std::env::args_os())).command {
        Command::Record(args) => commands::record::run(args),
        Command::Devices(args) => commands::devices::run(args),
        Command::Info(args) => commands::info::run(args),
        Command::Calls(args) => commands::calls::run(args),
        Command::Dispatches(args) => commands::dispatches::run(args),
        Command::Dump(args) => commands::dump::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Debug(args) => commands::debug::run(args),
        Command::Log(args) => commands::log::run(args),
        Command::Probe(args) => commands::probe::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::Diff(args) => commands::diff::run(args),
        Command::Extract(args) => commands::extract::run(args, false),
        Command::Export(args) => commands::export::run(args),
        Command::Reduce(args) => commands::extract::run(args, true),
        Command::Verify(args) => commands::verify::run(args),
        Command::View(args) => commands::view::run(args),
        Command::Dap => dap::serve(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "clrewind", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script).map(|()| 0)?)
        }
        Command::Manual { folder } => {
            Ok(clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), folder)
                .map(|()| 0)?)
        }
    }
}

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        // The reader has seen enough, as `head` has.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return 0;
        }
        output::tell(format_args!("error: {error:#}"));
        FAILED
    }))
}
