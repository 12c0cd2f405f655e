//! `clrewind debug`: the terminal front end.

use crate::opened::Opened;
use crate::output::{Meter, Out, tell};
use crate::start::Start;
use crate::{FOUND, folders};
use anyhow::Result;
use clrewind_debug::Console;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use std::cell::RefCell;
use std::io::{BufRead, IsTerminal};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    #[command(flatten)]
    start: Start,
    /// Run this debugger command first; may be given several times, and spelled -ex
    #[arg(long = "ex", value_name = "COMMAND", allow_hyphen_values = true)]
    commands: Vec<String>,
    /// Leave after those commands; the exit status is 1 if one of them failed
    #[arg(long)]
    batch: bool,
    /// Print one line of JSON for each command
    #[arg(long)]
    json: bool,
}

struct Terminal<'a> {
    console: RefCell<Console<'a>>,
    json: bool,
}

impl rustyline::completion::Completer for &Terminal<'_> {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, words) = self.console.borrow().complete(&line[..cursor]);
        Ok((start, words.iter().map(|word| crate::output::harmless(word).into_owned()).collect()))
    }
}

impl rustyline::hint::Hinter for &Terminal<'_> {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for &Terminal<'_> {}
impl rustyline::validate::Validator for &Terminal<'_> {}
impl rustyline::Helper for &Terminal<'_> {}

impl Terminal<'_> {
    /// Runs a command and prints its answer. Tells whether it failed, and whether it was `quit`.
    fn execute(&self, line: &str) -> Result<(bool, bool)> {
        let (reply, mut out) = (self.console.borrow_mut().execute(line), Out::new());
        if self.json { out.json(&reply) } else { out.text(&reply.text) }?;
        out.flush()?;
        reply
            .error
            .iter()
            .filter(|_| !self.json)
            .for_each(|error| tell(format_args!("error: {error}")));
        Ok((reply.error.is_some(), reply.quits))
    }

    fn converse(&self) -> Result<()> {
        let config = rustyline::Config::builder()
            .completion_type(rustyline::CompletionType::List)
            .auto_add_history(true)
            .max_history_size(1000)?;
        let mut editor = rustyline::Editor::<&Terminal, FileHistory>::with_config(config.build())?;
        editor.set_helper(Some(self));
        // A history is a convenience, so debugging goes on without one.
        let history =
            folders::state("debug").map(|folder| folder.join("history")).unwrap_or_default();
        _ = editor.load_history(&history);
        loop {
            match editor.readline("(clrewind) ") {
                Ok(line) => {
                    _ = editor.append_history(&history);
                    if self.execute(&line)?.1 {
                        return Ok(());
                    }
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

pub fn run(options: Options) -> Result<u8> {
    let opened = Opened::new(&options.trace)?;
    let start = options.start;
    let run = start.run(&opened)?;
    let mut console = start.open(&opened, &run, Meter::default())?;
    // Only a crash of the driver leaves it outside the dispatch.
    let mut any_failed = console.session.log().is_none();
    console.session.take_notes().iter().for_each(|note| tell(format_args!("error: {note}")));
    if !options.json {
        let mut out = Out::new();
        out.text(&console.greeting()?)?;
        out.flush()?;
    }
    let terminal = Terminal { console: console.into(), json: options.json };
    let is_piped = !options.batch && !std::io::stdin().is_terminal();
    if !options.batch {
        signal_hook::flag::register(signal_hook::consts::SIGINT, opened.interrupt.clone())?;
    }
    let piped = is_piped
        .then(|| std::io::stdin().lock().split(b'\n').map_while(Result::ok))
        .into_iter()
        .flatten();
    // In a script, an empty line does not repeat.
    let piped = piped
        .map(|line| String::from_utf8_lossy(&line).into_owned())
        .filter(|line| !line.trim().is_empty());
    let mut has_quit = false;
    for line in options.commands.into_iter().chain(piped) {
        let failed;
        (failed, has_quit) = terminal.execute(&line)?;
        any_failed |= failed;
        if has_quit {
            break;
        }
    }
    if options.batch || is_piped {
        return Ok(if any_failed { FOUND } else { 0 });
    }
    if !has_quit {
        terminal.converse()?;
    }
    Ok(0)
}
