//! The part of the back end that logs: the focus, an entry for each of its work-items, and then
//! their records.

use super::{Header, halves, long};
use std::ops::Range;

const ALONE_AT: usize = 4;
const ENTRIES_AT: usize = 5;
const ENTRY_WORDS: usize = 5;

/// Words after each work-item's room that take the writes which do not fit.
const SLACK: usize = 32;

/// The part of a work-item's records that one run keeps.
#[derive(Debug, Clone, Copy, Default)]
pub struct Window {
    /// The words before it. They end with a whole record.
    pub skip: u64,
    /// The most words that it holds.
    pub room: u32,
}

/// A run that logs consecutive work-groups.
#[derive(Debug, Clone)]
pub struct Logging {
    /// The header.
    pub header: Header,
    windows: Vec<Window>,
}

impl Logging {
    /// Logs the work-groups with these numbers. Each has `items` of the `windows`.
    pub fn new(mut header: Header, groups: Range<u64>, items: u32, windows: Vec<Window>) -> Self {
        header.words.extend(halves(groups.start));
        header.words.extend([(groups.end - groups.start) as u32, items, 0]);
        let mut next = header.words.len() + ENTRY_WORDS * windows.len();
        for window in &windows {
            let [low, high] = halves(window.skip);
            header.words.extend([next as u32, window.room, low, high, 0]);
            next += window.room as usize + SLACK;
        }
        header.buffer_words = next;
        Logging { header, windows }
    }

    /// Makes the other work-groups leave at once.
    pub fn alone(mut self) -> Self {
        let own = self.header.words.len() - self.header.own().len();
        self.header.words[own + ALONE_AT] = 1;
        self
    }

    fn entries(&self) -> &[[u32; ENTRY_WORDS]] {
        self.header.own()[ENTRIES_AT..].as_chunks().0
    }

    /// For each work-item, how many words it logged, kept or not.
    pub fn needs(&self) -> impl Iterator<Item = u64> + '_ {
        self.entries().iter().map(|entry| long(&entry[2..]))
    }

    /// For each work-item, a checksum of all that it logged.
    pub fn sums(&self) -> impl Iterator<Item = u32> + '_ {
        self.entries().iter().map(|entry| entry[4])
    }

    /// The kept words of a work-item, in the `control` buffer.
    pub fn words_of<'b>(&self, control: &'b [u32], index: usize) -> &'b [u32] {
        control.get(self.kept(index).0).unwrap_or_default()
    }

    /// Where the kept words of a work-item lie in the buffer, and whether they reach its end.
    pub fn kept(&self, index: usize) -> (Range<usize>, bool) {
        let (entry, Window { skip, room }) = (&self.entries()[index], self.windows[index]);
        let (start, rest) = (entry[0] as usize, long(&entry[2..]).saturating_sub(skip));
        (start..start + rest.min(room.into()) as usize, rest <= room.into())
    }
}
