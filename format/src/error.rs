//! What can be wrong with a trace.

use crate::words::DecodeError;

/// Why a trace could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file does not start as a trace does.
    #[error("not a trace: the file does not start with clrewind's signature")]
    NotATrace,
    /// A later release wrote it.
    #[error("the trace was written by a newer clrewind: {0}\nhelp: upgrade clrewind to open it")]
    Newer(String),
    /// Bytes are missing or changed.
    #[error("the trace is damaged: {0}")]
    Damaged(String),
    /// It is past one of the [`crate::limits`].
    #[error("the trace has {0}")]
    TooLarge(String),
    /// The trace is intact, but does not hold what was asked for.
    #[error("{0}")]
    Absent(String),
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Malformed => Error::damaged("a record is malformed"),
            DecodeError::UnknownVariant(name) => {
                Error::Newer(format!("it has an unknown kind of `{name}`"))
            }
        }
    }
}

impl Error {
    /// Damage of the kind described.
    pub fn damaged(what: impl Into<String>) -> Error {
        Error::Damaged(what.into())
    }
}

/// The result of reading or writing a trace.
pub type Result<T, E = Error> = std::result::Result<T, E>;
