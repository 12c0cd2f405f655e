//! Questions that take many replays. This crate prints nothing, and calls no driver itself.

pub mod check;
pub mod diff;
mod excerpt;
mod lab;
pub mod report;

pub use excerpt::Excerpt;
pub use lab::{Lab, Twin};

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What the user gave is wrong, in the way described.
    #[error("{0}")]
    Invalid(String),
    /// Recorded work could not be run.
    #[error(transparent)]
    Replay(#[from] clrewind_replay::Error),
    /// A value log could not be had.
    #[error(transparent)]
    Debug(#[from] clrewind_debug::Error),
    /// The trace could not be read.
    #[error(transparent)]
    Trace(#[from] clrewind_format::Error),
    /// A result could not be handed over.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The result of a question.
pub type Result<T, E = Error> = std::result::Result<T, E>;
