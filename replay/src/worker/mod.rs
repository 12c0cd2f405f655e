//! The worker process: the only code that calls a driver.

mod alone;
mod bench;
mod changes;
mod check;
mod cl;
mod compare;
mod compiler;
mod devices;
mod fitness;
mod jobs;
mod logbook;
mod logger;
mod machine;
mod pipe;
mod player;
mod relocate;
mod search;
mod skim;
mod statics;
mod stride;
mod verdict;
mod verify;

use crate::protocol::{Activity, Progress, Reply, Request};
use crate::unix;
use clrewind_format::Trace;
use clrewind_format::history::{History, Survey};
use machine::Machine;
use std::io::{BufRead, BufReader, Write};
use std::sync::{OnceLock, mpsc};

/// Why the worker can't do something.
#[derive(Debug, thiserror::Error)]
enum Failure {
    /// The driver refused a call.
    #[error(transparent)]
    Driver(#[from] cl::Error),
    /// A program that built when it was recorded does not build now.
    #[error("{0}")]
    Build(String),
    /// This command can't run, but others may.
    #[error("{0}")]
    Unreplayable(String),
    /// This machine does not have the recorded device, or clang.
    #[error("{0}")]
    Lacking(String),
    #[error("{0}")]
    Fatal(String),
    #[error(transparent)]
    Trace(#[from] clrewind_format::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

type Result<T, E = Failure> = std::result::Result<T, E>;

/// Waits for the survey.
type Surveyor<'a> = &'a dyn Fn() -> Result<&'a Survey>;

/// The way back to the caller.
#[derive(Clone, Copy)]
struct Caller<'a>(&'a unix::Channel);

impl Caller<'_> {
    fn send(mut self, reply: &Reply) {
        let sent = serde_json::to_string(reply)
            .map_err(std::io::Error::from)
            .and_then(|line| self.0.write_all((line + "\n").as_bytes()));
        if sent.is_err() {
            unix::exit_now();
        }
    }

    fn doing(self, activity: Activity, text: String) {
        self.send(&Reply::Progress(Progress { text, activity, count: None }));
    }

    fn answer(self, result: Result<Reply>) {
        self.send(&result.unwrap_or_else(|failure| match failure {
            Failure::Lacking(what) => Reply::Lacking(what),
            failure => Reply::Failed(failure.to_string()),
        }));
    }
}

/// Serves the process that started this one, until it goes away.
pub fn serve() -> std::io::Result<()> {
    let channel = unix::own_channel()?;
    let (sender, requests) = mpsc::channel();
    let reader = BufReader::new(channel.try_clone()?);
    // A thread of its own notices the caller's death also during a kernel that never ends.
    std::thread::spawn(move || {
        let requests =
            reader.lines().map_while(|line| serde_json::from_str::<Request>(&line.ok()?).ok());
        requests.for_each(|request| _ = sender.send(request));
        unix::exit_now()
    });
    let caller = Caller(&channel);
    while let Ok(request) = requests.recv() {
        caller.answer(match request {
            Request::Open { trace, device, headers, is_confined } => (|| {
                let trace = Trace::open(&trace)?;
                let mut history = History::new(&trace)?;
                if is_confined {
                    history.notes.confine();
                }
                // The survey is made while the driver loads, and while a whole replay runs.
                let made = OnceLock::new();
                let survey = || {
                    made.get_or_init(|| history.survey())
                        .as_ref()
                        .map_err(|error| Failure::Fatal(error.to_string()))
                };
                std::thread::scope(|scope| {
                    scope.spawn(|| _ = survey());
                    let machine = Machine::new(
                        &history,
                        devices::Mapping::new(devices::find(), device)?,
                        headers,
                        caller,
                    );
                    caller.send(&Reply::Done);
                    let mut jobs = jobs::Jobs::new(machine, &survey);
                    for request in &requests {
                        caller.answer(jobs.serve(request));
                        unix::printed();
                    }
                    Ok(Reply::Done)
                })
            })(),
            _ => Ok(Reply::Devices(devices::find().0)),
        });
    }
    Ok(())
}
