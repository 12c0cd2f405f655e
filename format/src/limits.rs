//! Bounds on what a trace may claim, far above real use. They keep a small file from taking all memory.

use crate::{Error, Result};

/// The bytes of one buffer or image.
pub const BUFFER_BYTES: u64 = 256 << 30;
/// The bytes of one program with its headers, or of its build log.
pub const PROGRAM_BYTES: u64 = 1 << 30;
/// What kernels print is compared only if it is shorter than this.
pub const PRINTED_BYTES: usize = 1 << 20;
/// The files of one program.
pub const FILES: u64 = 4096;
/// The separate rows of one transfer.
pub const ROWS: u64 = 1 << 24;
/// The bytes that one block of events, or one record, unpacks to.
pub const RECORD_BYTES: u64 = 256 << 20;
/// The events in one block.
pub const BLOCK_EVENTS: u64 = 1 << 20;
/// The numbers in one event.
pub const EVENT_WORDS: u64 = 1 << 25;

/// Refuses a `count` of `what` above `most`.
pub fn hold(count: u64, most: u64, what: &str) -> Result<()> {
    if count > most {
        Err(Error::TooLarge(format!("{count} {what}, and the limit is {most}")))
    } else {
        Ok(())
    }
}

/// Room for data whose size a trace gives.
pub fn zeroed(size: u64) -> Result<Vec<u8>> {
    hold(size, BUFFER_BYTES, "bytes in one piece")?;
    bytemuck::try_zeroed_vec(size as usize).map_err(|()| {
        Error::TooLarge(format!("{size} bytes in one piece, more than fits in memory"))
    })
}
