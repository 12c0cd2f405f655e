//! Trace to device: rebuilds a dispatch's inputs and runs it, plain or instrumented.
//!
//! Drivers run only in a worker process, which reads the trace itself. A compiler or kernel that
//! crashes or hangs is then a result to report. [`Replayer`] is the caller's side, and [`serve`]
//! the worker's.

mod check;
mod client;
mod device;
mod lockstep;
mod protocol;
mod replayer;
mod skim;
mod unix;
mod worker;

pub use check::{CheckPlan, Checked, Culprit, Fault, Footprint};
pub use client::{WORKER_ARGUMENT, list_devices};
pub use device::{DeviceChoice, DeviceListing, FoundDevice};
pub use lockstep::{Fitness, Lack, Lockstep, Trouble, Turn};
pub use protocol::{Activity, Focus, Mishap, Mismatch, Outcomes, Progress, Report, Setup, Timing};
pub use replayer::{Replayer, Settings};
pub use skim::Agreement;
pub use worker::serve;

/// Why recorded work could not be run again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The worker gave up, for the reason given.
    #[error("{0}")]
    Refused(String),
    /// The job needs a device or a program that this machine does not have.
    #[error("{0}")]
    Lacking(String),
    /// The worker died, or was stopped for making no progress.
    #[error("the driver {ending} while {}{}", .during.text, .output.lines().map(|line| format!("\n  | {line}")).collect::<String>())]
    Crashed {
        /// How it ended.
        ending: Ending,
        /// What it had last said that it was doing.
        during: Progress,
        /// The end of what it printed.
        output: String,
    },
    /// The user would wait no longer.
    #[error("interrupted")]
    Interrupted,
    /// The trace could not be read.
    #[error(transparent)]
    Trace(#[from] clrewind_format::Error),
    /// The worker could not be started or reached.
    #[error("can't run the worker process: {0}")]
    Io(#[from] std::io::Error),
}

/// How a worker ended before its time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Ending {
    /// By the signal with this name.
    #[error("crashed with {0}")]
    Signal(String),
    /// With this exit status.
    #[error("exited with status {0}")]
    Exit(i32),
    /// Its driver gave up the context, as a GPU's does when a kernel crashes.
    #[error("lost its context")]
    Lost,
    /// It was stopped after this many seconds without progress.
    #[error("made no progress for {0} s")]
    Hang(u64),
}

impl Ending {
    fn mishap(&self) -> Mishap {
        if matches!(self, Ending::Hang(_)) { Mishap::Hang } else { Mishap::Crash }
    }
}
