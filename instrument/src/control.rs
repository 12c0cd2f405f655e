//! The control buffer: the one extra argument of an instrumented kernel.
//!
//! It holds 32-bit words: a header, the extent of each argument, an entry for each work-item of the
//! focus (where its records start, its room, how many words it logged), and then the records.

use clrewind_format::log::SiteId;
use std::ops::Range;

const FOCUS: usize = 0;
const BUDGET: usize = 3;
const FIRST_FAULT: usize = 5;
const FAULTS: usize = 6;
const HALTED: usize = 7;
const DIVERGED: usize = 8;
const ZERO: usize = 9;
const OPEN: usize = 10;
const SIZES: usize = 11;

/// Words after each work-item's room that take the writes which no longer fit.
const SLACK: usize = 32;

/// The positions, as macros for the device's code.
pub(crate) fn positions(arguments: usize) -> String {
    let all = [
        ("FOCUS", FOCUS),
        ("BUDGET", BUDGET),
        ("FIRST_FAULT", FIRST_FAULT),
        ("FAULTS", FAULTS),
        ("HALTED", HALTED),
        ("DIVERGED", DIVERGED),
        ("ZERO", ZERO),
        ("OPEN", OPEN),
        ("SIZES", SIZES),
        ("ITEMS", SIZES + 4 * arguments),
    ];
    all.map(|(name, at)| format!("#define CLRW_AT_{name} {at}\n")).concat()
}

/// The part of the buffer before the records. The host writes it before a run and reads it after.
#[derive(Debug, Clone)]
pub struct Header {
    /// The words.
    pub words: Vec<u32>,
    items_at: usize,
    /// The number of words in the whole buffer.
    pub buffer_words: usize,
}

impl Header {
    /// Sets up a run that logs the work-group `focus`. `budget` is the loop iterations that each
    /// work-item may make, and `rooms` the words for each. For each argument, `sizes` has its
    /// offset in its object and that object's size. `is_open` if the kernel may also use memory
    /// that no argument points to.
    pub fn new(
        focus: [u64; 3],
        budget: u64,
        sizes: &[(u64, u64)],
        is_open: bool,
        rooms: &[u32],
    ) -> Header {
        let halves = |long: u64| [long as u32, (long >> 32) as u32];
        let mut words = vec![0; SIZES];
        words[FOCUS..][..3].copy_from_slice(&focus.map(|id| id as u32));
        words[BUDGET..][..2].copy_from_slice(&halves(budget.saturating_add(1)));
        (words[FIRST_FAULT], words[DIVERGED]) = (u32::MAX, u32::MAX);
        words[OPEN] = is_open.into();
        words.extend(sizes.iter().flat_map(|&(offset, size)| [offset, size]).flat_map(halves));
        let items_at = words.len();
        let mut next = items_at + 3 * rooms.len();
        for &room in rooms {
            words.extend([next as u32, room, 0]);
            next += room as usize + SLACK;
        }
        Header { words, items_at, buffer_words: next }
    }

    /// The same run with no work-group logging, so that the records stay as they are.
    pub fn without_focus(&self) -> Header {
        let mut header = self.clone();
        header.words[FOCUS] = u32::MAX;
        header
    }

    /// For each work-item, where its records lie and how many words it tried to log.
    pub fn items(&self) -> impl Iterator<Item = (Range<usize>, u32)> + '_ {
        self.words[self.items_at..].as_chunks().0.iter().map(|&[start, room, logged]| {
            (start as usize..start as usize + logged.min(room) as usize, logged)
        })
    }

    /// How many work-items of the whole range faulted, and the linear id of the first.
    pub fn faults(&self) -> Option<(u32, u64)> {
        (self.words[FAULTS] > 0).then(|| (self.words[FAULTS], self.words[FIRST_FAULT].into()))
    }

    /// Whether some work-item ran out of budget.
    pub fn halted(&self) -> bool {
        self.words[HALTED] != 0
    }

    /// A barrier that only part of some work-group reached.
    pub fn diverged(&self) -> Option<SiteId> {
        (self.words[DIVERGED] != u32::MAX).then_some(SiteId(self.words[DIVERGED]))
    }
}
