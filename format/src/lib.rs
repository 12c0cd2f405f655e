//! What a trace holds, and how it is written and read. `docs/format.md` describes the bytes.
//!
//! This crate knows no driver and no operating system, and runs nothing from a trace.

pub mod api;
mod blob;
mod command;
mod id;
pub mod include;
pub mod lex;
mod note;
mod object;
mod region;
pub mod words;

#[cfg(feature = "file")]
pub mod compare;
#[cfg(feature = "file")]
pub mod elements;
#[cfg(feature = "file")]
mod error;
#[cfg(feature = "file")]
pub mod file;
#[cfg(feature = "file")]
pub mod history;
#[cfg(feature = "file")]
pub mod limits;
#[cfg(feature = "file")]
pub mod log;

pub use blob::*;
pub use command::*;
#[cfg(feature = "file")]
pub use error::*;
#[cfg(feature = "file")]
pub use file::{Trace, Writer};
pub use id::*;
pub use note::*;
pub use object::*;
pub use region::*;
