//! Value log to answers: time travel, expressions and gdb's commands.
//!
//! The state at a step is a function of the log and that step alone. Nothing is replayed or
//! undone to get there, so it is the same whichever way the step was reached. This crate runs
//! nothing and prints nothing; it asks for logs through [`LogSource`].

mod breakpoint;
mod console;
mod expr;
mod group;
mod item;
mod memory;
mod session;
mod shown;
mod source;

pub use console::{Console, Reply};
pub use memory::Missing;
pub use session::{Direction, Location, Motion, Reason, Session};
pub use shown::Shown;

use clrewind_format::log::Log;
use clrewind_format::{DispatchId, Trace, ids};
use std::rc::Rc;

ids! {
    /// A step of one work-item. Step 0 is the kernel's entry.
    StepIndex(u64);
}

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command or expression is wrong, in the way described.
    #[error("{0}")]
    Invalid(String),
    /// The value log could not be had, for the reason described.
    #[error("{0}")]
    NoLog(String),
    /// The value log could not be read.
    #[error(transparent)]
    Trace(#[from] clrewind_format::Error),
}

/// The result of a question.
pub type Result<T, E = Error> = std::result::Result<T, E>;

fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(problem.into()))
}

/// Where value logs come from: the trace, a cache, or a device.
pub trait LogSource {
    /// The log of the work-group that has `item`, with the trace that holds its data. With no
    /// `item`, that of a work-item that faulted, else any.
    fn log(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<(Rc<Trace>, Log)>;
}
