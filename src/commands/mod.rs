//! One file for each command: its options, and what it prints. Each returns the exit status.

pub mod calls;
pub mod check;
pub mod debug;
pub mod devices;
pub mod diff;
pub mod dispatches;
pub mod dump;
pub mod export;
pub mod extract;
pub mod info;
pub mod log;
pub mod probe;
pub mod record;
pub mod replay;
pub mod verify;
pub mod view;
