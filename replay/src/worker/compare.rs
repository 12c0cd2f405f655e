//! Telling results apart, and deciding how long to look for nondeterminism.

use clrewind_format::log::{Table, TypeId};
use clrewind_format::{Blob, CHUNK_BYTES, ChunkHash};
use rayon::prelude::*;
use std::time::Instant;

/// The hash of each chunk.
pub fn hashes(bytes: &[u8]) -> Vec<ChunkHash> {
    if bytes.len() <= 4 * CHUNK_BYTES {
        return bytes.chunks(CHUNK_BYTES).map(ChunkHash::of).collect();
    }
    bytes.par_chunks(CHUNK_BYTES).map(ChunkHash::of).collect()
}

pub fn matches(recorded: &Blob, bytes: &[u8]) -> bool {
    match recorded {
        Blob::Inline(_) => recorded.matches(bytes),
        _ => hashes(bytes) == recorded.chunks(),
    }
}

/// Yields once for each further plain run that is worth making, and whether it is overtime. A short racy kernel can
/// give the same result many times over, so cheap runs are repeated for a while.
pub fn reruns() -> impl Iterator<Item = bool> {
    let started = Instant::now();
    (0..2000).map_while(move |run| match started.elapsed().as_millis() {
        _ if run < 2 => Some(false),
        ..1500 => Some(false),
        1500..10_000 => Some(true),
        _ => None,
    })
}

/// For each byte of a value of type `ty`, whether it means anything. Padding, and the fourth
/// element of a three-element vector, hold whatever the compiler likes.
pub fn significant_bytes(table: &Table, ty: TypeId) -> Vec<bool> {
    let pattern = table.pattern(ty);
    let mut mask = vec![false; pattern.size];
    pattern.numbers.iter().for_each(|own| mask[own.offset..][..own.size].fill(true));
    mask
}

/// The first byte that differs, of those that the repeating `mask` marks.
pub fn first_difference(a: &[u8], b: &[u8], mask: &[bool]) -> Option<usize> {
    let counts = |at: usize| mask.is_empty() || mask[at % mask.len()];
    let blocks = a.chunks(4096).zip(b.chunks(4096)).enumerate().filter(|(_, (a, b))| a != b);
    blocks
        .flat_map(|(block, (part, _))| block * 4096..block * 4096 + part.len())
        .find(|&at| a[at] != b[at] && counts(at))
}
