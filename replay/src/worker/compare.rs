//! Telling results apart, and deciding how long to look for nondeterminism.

use clrewind_format::history::History;
use clrewind_format::log::{Shape, Table, TypeId};
use clrewind_format::{Blob, CHUNK_BYTES, ChunkHash, KernelId};
use rayon::prelude::*;
use std::time::{Duration, Instant};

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

/// Yields once for each further plain run that is worth making. A short racy kernel can give the
/// same result many times over, so cheap runs are repeated for a while.
pub fn reruns() -> impl Iterator<Item = ()> {
    let started = Instant::now();
    (0..2000)
        .take_while(move |&run| run < 2 || started.elapsed() < Duration::from_millis(1500))
        .map(drop)
}

/// For each byte of a value of type `ty`, whether it means anything. Padding, and the fourth
/// element of a three-element vector, hold whatever the compiler likes.
pub fn significant_bytes(table: &Table, ty: TypeId) -> Vec<bool> {
    let mut mask = vec![false; table[ty].size as usize];
    let mut add = |part: TypeId, offsets: &mut dyn Iterator<Item = u64>| {
        let inner = significant_bytes(table, part);
        offsets.for_each(|offset| {
            mask[offset as usize..].iter_mut().zip(&inner).for_each(|(own, inner)| *own |= inner)
        });
    };
    match &table[ty].shape {
        Shape::Vector { element, count } | Shape::Array { element, count } => {
            add(*element, &mut (0..*count).map(|at| at * table[*element].size))
        }
        Shape::Record(members) => {
            members.iter().for_each(|member| add(member.ty, &mut std::iter::once(member.offset)))
        }
        _ => mask.fill(true),
    }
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

/// [`significant_bytes`] for the elements of a recorded kernel's argument; empty if all bytes count.
pub fn argument_mask(history: &History, kernel: KernelId, index: usize) -> Vec<bool> {
    let declared = history
        .kernel(kernel)
        .ok()
        .and_then(|kernel| kernel.params.get(index)?.type_name.strip_suffix('*'));
    let scalar = |name: &str| {
        [
            ("char", 1),
            ("short", 2),
            ("half", 2),
            ("int", 4),
            ("float", 4),
            ("long", 8),
            ("double", 8),
        ]
        .into_iter()
        .find(|known| known.0 == name)
    };
    match declared.and_then(|name| {
        Some((
            scalar(name.trim_start_matches('u').trim_end_matches(char::is_numeric))?.1,
            name.ends_with('3'),
        ))
    }) {
        Some((size, true)) => (0..4 * size).map(|byte| byte < 3 * size).collect(),
        Some(_) => Vec::new(),
        None => {
            let parsed = clrewind_instrument::describe(history, kernel);
            parsed
                .and_then(|found| {
                    Some(significant_bytes(&found.table, found.table[found.argument(index)?].ty))
                })
                .unwrap_or_default()
        }
    }
}
