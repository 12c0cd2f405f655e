//! Pointers in shared virtual memory. An allocation lies elsewhere in a replay, so any aligned
//! word that points into one is moved with it on the way to the device, and back on the way out.

use clrewind_format::history::History;
use clrewind_format::{BufferId, CommandId, Memory};
use std::collections::BTreeMap;

pub struct Relocator {
    /// The recorded allocations, by address.
    recorded: Vec<Memory>,
    longest: u64,
    /// Those that exist now, by their address in the replay.
    pub placed: BTreeMap<u64, Memory>,
}

/// The aligned words of `bytes`, which lie `start` bytes into their buffer.
pub fn words(bytes: &mut [u8], start: u64) -> &mut [[u8; 8]] {
    bytes
        .get_mut((start.next_multiple_of(8) - start) as usize..)
        .unwrap_or_default()
        .as_chunks_mut()
        .0
}

impl Relocator {
    pub fn new(history: &History) -> Relocator {
        let mut recorded: Vec<_> = history.allocations().copied().collect();
        recorded.sort_by_key(|memory| memory.address);
        Relocator {
            longest: recorded.iter().map(|memory| memory.size).max().unwrap_or(0),
            recorded,
            placed: BTreeMap::new(),
        }
    }

    pub fn is_needed(&self) -> bool {
        !self.recorded.is_empty()
    }

    /// The allocation that a recorded address meant at the command `now`, and the offset in it.
    pub fn find(&self, address: u64, now: CommandId) -> Option<(BufferId, u64)> {
        let below = self.recorded
            [..self.recorded.partition_point(|memory| memory.address <= address)]
            .iter()
            .rev();
        let holding = below
            .take_while(|memory| address - memory.address <= self.longest)
            .filter(|memory| address - memory.address <= memory.size);
        let latest = holding
            .filter(|memory| memory.born <= now)
            .max_by_key(|memory| (address - memory.address < memory.size, memory.id));
        latest.map(|memory| (memory.id, address - memory.address))
    }

    /// Turns the replay's pointers into the recorded ones.
    pub fn restore(&self, bytes: &mut [u8], start: u64) {
        for word in words(bytes, start) {
            let address = u64::from_ne_bytes(*word);
            if let Some((base, memory)) = self
                .placed
                .range(..=address)
                .next_back()
                .filter(|(base, memory)| address - **base <= memory.size)
            {
                *word = memory.address.wrapping_add(address - base).to_ne_bytes();
            }
        }
    }
}
