//! Value log to answers: time travel, expressions, data flow and gdb's commands.
//!
//! The state at a step is a function of the log and that step alone. Nothing is replayed or
//! undone to get there, so it is the same whichever way the step was reached. This crate runs
//! nothing and prints nothing; it asks for what it lacks through [`LogSource`].

mod access;
mod against;
mod breakpoint;
mod cache;
mod console;
mod explore;
mod expr;
mod finding;
mod group;
mod history;
mod inside;
mod lanes;
mod memory;
mod operands;
mod origin;
mod page;
mod parting;
mod run;
mod search;
mod session;
mod shown;
mod spot;
mod taint;
mod travel;
mod watch;
mod why;
mod writes;

pub use console::{Console, Reply};
pub use explore::Entry;
pub use finding::Evidence;
pub use memory::Missing;
pub use parting::{Disagreement, Nature, Parting, Sides};
pub use search::{Sampled, Summary, leads, search_stored};
pub use session::{Location, Session};
pub use shown::Shown;
pub use travel::{Direction, Motion, Reason};

use clrewind_format::log::{Log, Query, Search};
use clrewind_format::{DispatchId, Trace, ids};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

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
    /// The answer needs a device, and there is none to ask. The text says how to store it.
    #[error("{0}")]
    Offline(String),
    /// The driver crashed on an instrumented kernel, as described.
    #[error("{0}")]
    Crashed(String),
    /// The device could not answer, for the reason described.
    #[error("{0}")]
    Failed(String),
    /// The user would wait no longer.
    #[error("interrupted")]
    Interrupted,
    /// The value log could not be read.
    #[error(transparent)]
    Trace(#[from] clrewind_format::Error),
}

/// The result of a question.
pub type Result<T, E = Error> = std::result::Result<T, E>;

fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(problem.into()))
}

/// A value log, and the trace that holds its data.
pub type Found = (Rc<Trace>, Rc<Log>);

/// Where answers come from: the trace, a cache, or a device.
pub trait LogSource {
    /// The log of the work-group that has `item`. With no `item`, that of a work-item that faulted,
    /// else any.
    fn log(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Found>;

    /// May start on that log, without waiting for it.
    fn prepare(&mut self, _: DispatchId, _item: [u64; 3]) {}

    /// The logs of a dispatch that the trace holds.
    fn stored(&mut self, dispatch: DispatchId) -> Vec<Found>;

    /// The answer to a question about every work-item.
    fn search(&mut self, dispatch: DispatchId, query: &Query) -> Result<Search>;

    /// Adds to the trace what has been asked for so far, and says what that was.
    fn save(&mut self) -> Result<String>;

    /// Whether the logs are of edited source, run on the inputs that the recorded source gave.
    fn is_edited(&self) -> bool {
        false
    }

    /// A flag that ends any long piece of work once it is set.
    fn interrupt(&self) -> Arc<AtomicBool>;
}
