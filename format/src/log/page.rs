//! Cutting records into tiles.
//!
//! A long work-item is cut into pages, one to a tile. Each page starts with a *recap*: those of
//! the earlier records that still matter. So any step is reached by unpacking one tile.

use super::tile::{Cut, pack};
use super::{Hook, Lengths, Table, Tile};
use crate::{Result, Space, Writer};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::mem::take;

/// A page holds about this many words, and a tile of short work-items twice as many, which bounds the time to reach any step.
const TILE_WORDS: usize = 1 << 16;

/// A recap has the accesses to shared memory among this many of the last records.
const RECENT_RECORDS: usize = 256;

/// Stores one work-group's records, which may come in several parts.
pub struct Tiler<'a> {
    table: &'a Table,
    lengths: Lengths,
    inputs: &'a [&'a [u8]],
    /// The recap and the number of steps so far, of a work-item that goes on.
    carried: (Vec<u32>, u64),
    /// The tiles so far.
    pub tiles: Vec<Tile>,
}

impl<'a> Tiler<'a> {
    /// `inputs` has, for each object, its bytes before the dispatch if the log stores them.
    pub fn new(table: &'a Table, inputs: &'a [&'a [u8]]) -> Self {
        let (carried, tiles) = Default::default();
        Tiler { table, lengths: table.lengths(), inputs, carried, tiles }
    }

    /// Stores the records of consecutive work-items, from the local linear id `first` on. If the
    /// last one `goes_on`, returns how many of its words are left for the next call to start with.
    pub fn store(
        &mut self,
        writer: &mut Writer,
        first: u32,
        items: &[&[u32]],
        goes_on: bool,
    ) -> Result<usize> {
        let (mut cuts, mut room, mut left) = (Vec::<Cut>::new(), 0, 0);
        for (at, mut rest) in items.iter().copied().enumerate() {
            let (first, (mut recap, mut first_step)) = (first + at as u32, take(&mut self.carried));
            while let Some((page, steps)) = self.split_page(&mut rest, &recap) {
                let next = self.recap(&recap, page);
                cuts.push(Cut { first, first_step, recap, pieces: vec![page] });
                (recap, first_step) = (next, first_step + steps);
            }
            match cuts.last_mut() {
                _ if goes_on && at + 1 == items.len() => {
                    (self.carried, left) = ((recap, first_step), rest.len());
                }
                Some(cut) if first_step == 0 && rest.len() < room => {
                    room -= rest.len() + 1;
                    cut.pieces.push(rest);
                }
                _ => {
                    room = if first_step == 0 {
                        (2 * TILE_WORDS).saturating_sub(rest.len())
                    } else {
                        0
                    };
                    cuts.push(Cut { first, first_step, recap, pieces: vec![rest] });
                }
            }
        }
        for batch in cuts.chunks(256) {
            let packed =
                batch.par_iter().map(|cut| pack(self.table, &self.lengths, self.inputs, cut));
            let packed = packed.collect::<Result<Vec<_>>>()?;
            let blobs = writer.store_all(packed.iter().map(|own| &own.1[..]))?;
            self.tiles.extend(
                packed.into_iter().zip(blobs).map(|((tile, _), data)| Tile { data, ..tile }),
            );
        }
        Ok(left)
    }

    /// Takes a page and its number of steps off `rest`, unless that is short enough to be the last.
    fn split_page<'w>(&self, rest: &mut &'w [u32], recap: &[u32]) -> Option<(&'w [u32], u64)> {
        // Large private arrays make long recaps, which must not outweigh the pages.
        let (least, mut steps) = (TILE_WORDS.max(2 * recap.len()), 0);
        (rest.len() > least + least / 2).then_some(())?;
        let (end, _) = self.lengths.records(rest).find(|(at, record)| {
            let hook = &self.table[record.site].hook;
            let is_end = *at >= least && matches!(hook, Hook::Step);
            steps += u64::from(!is_end && matches!(hook, Hook::Step | Hook::Resume));
            is_end
        })?;
        Some((rest.split_off(..end)?, steps))
    }

    /// The records that give the open calls, the interval, private memory, the last fault and the
    /// recent accesses. In a recap, a resumption is only its frame's last step, and ends no call.
    fn recap(&self, earlier: &[u32], page: &[u32]) -> Vec<u32> {
        let (table, words) = (self.table, [earlier, page].concat());
        let records: Vec<_> = self.lengths.records(&words).collect();
        let (mut depth, mut wants_step, mut wants_barrier, mut wants_fault) = (0, true, true, true);
        let (mut written, mut stored) = (vec![false; table.sites.len()], FxHashSet::default());
        let mut kept = Vec::new();
        for (age, (at, record)) in records.into_iter().rev().enumerate() {
            let hook = &table[record.site].hook;
            let is_private = || {
                table
                    .objects
                    .get(record.tag as usize)
                    .is_some_and(|own| own.space == Space::Private)
            };
            let keeps = match hook {
                Hook::Step | Hook::Resume => {
                    let keeps = depth == 0 && take(&mut wants_step);
                    depth += u32::from(matches!(hook, Hook::Resume) && at >= earlier.len());
                    keeps
                }
                Hook::Enter if depth > 0 => {
                    depth -= 1;
                    false
                }
                Hook::Enter => {
                    wants_step = true;
                    true
                }
                Hook::Write { .. } | Hook::Declare(_) => {
                    !std::mem::replace(&mut written[record.site.0 as usize], true)
                }
                Hook::Store(_) | Hook::Atomic(_) | Hook::Clobber if is_private() => {
                    stored.insert((words[at], table.changed(&record)))
                }
                Hook::Load(_) | Hook::Store(_) | Hook::Atomic(_) | Hook::Clobber => {
                    age < RECENT_RECORDS
                }
                Hook::Barrier => age < RECENT_RECORDS || take(&mut wants_barrier),
                Hook::Fault { .. } | Hook::Halt => take(&mut wants_fault),
                Hook::Return(_) | Hook::Branch | Hook::Initial(_) | Hook::Pixel { .. } => false,
            };
            kept.extend(keeps.then(|| &words[at..=at + record.words.len()]));
        }
        kept.reverse();
        kept.concat()
    }
}
