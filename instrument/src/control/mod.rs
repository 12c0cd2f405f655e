//! The control buffer: the one extra argument of an instrumented kernel.
//!
//! It holds 32-bit words: what every back end needs, the extent of each argument, and then the
//! back end's own part. Each file here mirrors the `.cl` file of the same name.

mod check;
mod log;
mod paths;
mod probe;
mod writers;

pub(crate) use check::macros as check_macros;
pub use check::{Access, Checking, Noted, Shadowed, Source, Tracked};
pub use log::{Logging, Window};
pub use paths::Pathfinding;
pub use probe::Probing;
pub use writers::Tracking;

use clrewind_format::log::SiteId;

const BUDGET: usize = 0;
const FIRST_FAULT: usize = 2;
const FAULTS: usize = 3;
const HALTED: usize = 4;
const DIVERGED: usize = 5;
const ZERO: usize = 6;
const OPEN: usize = 7;
const RATION: usize = 8;
const SIZES: usize = 10;

/// The loop iterations that all work-items share, once one of them has spent its budget.
const SHARED_BUDGET: u64 = 1 << 28;

/// The positions, as macros for the device's code.
pub(crate) fn positions(arguments: usize) -> String {
    let all = [
        ("BUDGET", BUDGET),
        ("FIRST_FAULT", FIRST_FAULT),
        ("FAULTS", FAULTS),
        ("HALTED", HALTED),
        ("DIVERGED", DIVERGED),
        ("ZERO", ZERO),
        ("OPEN", OPEN),
        ("RATION", RATION),
        ("SIZES", SIZES),
        ("OWN", SIZES + 4 * arguments),
    ];
    all.map(|(name, at)| format!("#define CLRW_AT_{name} {at}\n")).concat()
}

fn halves(long: u64) -> [u32; 2] {
    [long as u32, (long >> 32) as u32]
}

fn long(words: &[u32]) -> u64 {
    u64::from(words[1]) << 32 | u64::from(words[0])
}

/// What a kernel's argument points into.
#[derive(Debug, Clone, Copy)]
pub enum Extent {
    /// An object of `size` bytes, at `offset` in it.
    #[allow(missing_docs)]
    Bytes { offset: u64, size: u64 },
    /// An image of this size.
    Pixels([u64; 3]),
}

/// The start of the buffer. The host writes it before a run and reads it after.
#[derive(Debug, Clone)]
pub struct Header {
    /// The words.
    pub words: Vec<u32>,
    own_at: usize,
    /// The number of words in the whole buffer.
    pub buffer_words: usize,
    /// Later words that must start with a value, in the order in which they get it.
    pub fills: Vec<(std::ops::Range<usize>, u32)>,
}

impl Header {
    /// `budget` is the loop iterations that each of the `items` may make. `is_open` if the kernel may
    /// also use memory that no argument points to.
    pub fn new(budget: u64, items: u64, arguments: &[Extent], is_open: bool) -> Header {
        let mut words = vec![0; SIZES];
        words[BUDGET..][..2].copy_from_slice(&halves(budget.saturating_add(1)));
        let ration = budget.min((SHARED_BUDGET / items.max(1)).max(16));
        words[RATION..][..2].copy_from_slice(&halves(ration + 1));
        (words[FIRST_FAULT], words[DIVERGED]) = (u32::MAX, u32::MAX);
        words[OPEN] = is_open.into();
        let longs = arguments.iter().flat_map(|extent| match *extent {
            Extent::Bytes { offset, size } => [offset, size],
            Extent::Pixels(size) => [size[1] << 32 | size[0], clrewind_format::volume(size)],
        });
        words.extend(longs.flat_map(halves));
        Header { own_at: words.len(), buffer_words: words.len(), words, fills: Vec::new() }
    }

    fn own(&self) -> &[u32] {
        &self.words[self.own_at..]
    }

    /// How many work-items of the whole range faulted, and the number of the first.
    pub fn faults(&self) -> Option<(u32, u64)> {
        (self.words[FAULTS] > 0).then(|| (self.words[FAULTS], self.words[FIRST_FAULT].into()))
    }

    /// Whether some work-item ran out of budget.
    pub fn halted(&self) -> bool {
        self.words[HALTED] != 0
    }

    /// How many did.
    pub fn halts(&self) -> u32 {
        self.words[HALTED]
    }

    /// A barrier that only part of some work-group reached.
    pub fn diverged(&self) -> Option<SiteId> {
        (self.words[DIVERGED] != u32::MAX).then_some(SiteId(self.words[DIVERGED]))
    }
}
