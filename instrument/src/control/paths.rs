//! The part of the back end that keeps digests of paths: how many work-items share one, and those.

use super::Header;

/// There are at most about `1 << this` digests.
const DIGEST_BITS: u32 = 18;

/// A run that keeps a digest of the branches that work-items take.
pub struct Pathfinding {
    /// The header.
    pub header: Header,
}

impl Pathfinding {
    /// For a range of this many `items`.
    pub fn new(mut header: Header, items: u64) -> Pathfinding {
        let shift = items.max(1).ilog2().saturating_sub(DIGEST_BITS);
        header.words.push(shift);
        header.words.extend(std::iter::repeat_n(0, (items >> shift) as usize + 1));
        header.buffer_words = header.words.len();
        Pathfinding { header }
    }

    /// How many work-items share a digest, and the digests.
    pub fn digests(&self) -> (u64, Vec<u64>) {
        (
            1 << self.header.own()[0],
            self.header.own()[1..].iter().map(|&word| word.into()).collect(),
        )
    }
}
