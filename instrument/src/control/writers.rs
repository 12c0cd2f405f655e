//! The part of the back end that finds writers: how many there are, a list of some, and for each
//! object the bytes of interest.

use super::{Header, halves, long};
use clrewind_format::log::{Hits, LISTED_ITEMS, Span};

/// A run that finds the work-items which write some bytes.
pub struct Tracking {
    /// The header.
    pub header: Header,
}

impl Tracking {
    /// `spans` has an entry for each object of the table.
    pub fn new(mut header: Header, spans: &[Span]) -> Tracking {
        header.words.extend([0; 1 + 2 * LISTED_ITEMS]);
        header.words.extend(spans.iter().flat_map(|span| [span.start, span.end]).flat_map(halves));
        header.buffer_words = header.words.len();
        Tracking { header }
    }

    /// What the run found.
    pub fn hits(&self) -> Hits {
        let (count, listed) = (self.header.own()[0], &self.header.own()[1..][..2 * LISTED_ITEMS]);
        let mut items: Vec<_> = listed.chunks(2).take(count as usize).map(long).collect();
        items.sort_unstable();
        Hits { count: count.into(), items, ..Hits::default() }
    }
}
