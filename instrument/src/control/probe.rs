//! The part of the back end that probes: which work-items to look at, and where their marks and
//! their first, least and greatest values go.

use super::{Header, halves};
use clrewind_format::log::Samples;
use std::ops::Range;

/// What the longest vector must be aligned to.
const ALIGNMENT: usize = 128;

/// A run that probes consecutive work-items.
pub struct Probing {
    /// The header.
    pub header: Header,
    start: u64,
    arrays: [Range<usize>; 4],
}

impl Probing {
    /// Probes the work-items with these numbers, for values of `bytes` each. `repeats` if a
    /// work-item may get to the statement more than once.
    pub fn new(mut header: Header, items: Range<u64>, bytes: usize, repeats: bool) -> Probing {
        let (count, later) = ((items.end - items.start) as usize, usize::from(repeats) * bytes);
        let mut end = 4 * (header.words.len() + 12);
        let arrays = [1, bytes, later, later].map(|each| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + each * count;
            start..end
        });
        let starts = arrays.iter().map(|array| array.start as u64);
        header.words.extend([items.start, count as u64].into_iter().chain(starts).flat_map(halves));
        header.buffer_words = end.div_ceil(4);
        Probing { header, start: items.start, arrays }
    }

    /// What the run left in `buffer`.
    pub fn samples<'a>(&self, buffer: &'a [u8]) -> Samples<'a> {
        let [marks, first, least, greatest] = self.arrays.clone().map(|array| &buffer[array]);
        Samples { start: self.start, marks, first, least, greatest }
    }
}
