//! The accesses in some records to one range of addresses, sorted for lookup.

use crate::group::Group;
use crate::memory::{Cell, Missing};
use crate::page::Records;
use clrewind_format::log::*;
use std::ops::Range;

/// A range of addresses that objects lie in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Home {
    Private(ObjectId),
    /// An index into [`Log::storages`].
    Shared(u32),
}

/// Where a record lies. The order is one in which the group could have run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    /// The number of barriers that the group has passed.
    pub interval: u32,
    /// The work-item's local linear id.
    pub item: u32,
    pub tile: u32,
    /// The offset in the page.
    pub at: u32,
}

impl Mark {
    /// Its place among its own work-item's records.
    pub fn position(self) -> (u32, u32) {
        (self.tile, self.at)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Its value is XORed with the dispatch's input, where that is stored.
    Load,
    Store,
    Atomic,
    /// The value that a constant starts with.
    Initial,
    Lose(Missing),
}

/// One access to the bytes in `mask` of one aligned word.
#[derive(Debug, Clone, Copy)]
pub struct Access {
    pub word: u64,
    pub mark: Mark,
    pub action: Action,
    pub mask: u8,
    pub old: [u8; 4],
    pub new: [u8; 4],
}

impl Access {
    pub fn cell(&self, byte: u64) -> Cell {
        if let Action::Lose(why) = self.action { Err(why) } else { Ok(self.new[byte as usize % 4]) }
    }

    pub fn writes(&self) -> bool {
        !matches!(self.action, Action::Load | Action::Initial)
    }

    pub fn covers(&self, byte: u64) -> bool {
        self.word == byte / 4 && self.mask >> (byte % 4) & 1 == 1
    }
}

/// The bits for those of `bytes` that lie in `word`.
pub fn mask_of(word: u64, bytes: &Range<u64>) -> u8 {
    (0..4).map(|at| u8::from(bytes.contains(&(4 * word + at))) << at).sum()
}

/// Accesses with values are sorted by word. Those that only end a value may be any size, and are
/// kept apart.
#[derive(Default)]
pub struct Accesses {
    pub by_word: Vec<Access>,
    pub losses: Vec<(Range<u64>, Access)>,
}

impl Accesses {
    fn add(&mut self, like: Access, start: u64, old: &[u8], new: &[u8]) {
        if let (Ok(new), [], 0) = (new.try_into(), old, start % 4) {
            return self.by_word.push(Access { word: start / 4, mask: 15, new, ..like });
        }
        for (index, &value) in new.iter().enumerate() {
            let byte = start.wrapping_add(index as u64);
            if index == 0 || byte.is_multiple_of(4) {
                self.by_word.push(Access { word: byte / 4, ..like });
            }
            if let Some(access) = self.by_word.last_mut() {
                access.mask |= 1 << (byte % 4);
                (access.old[byte as usize % 4], access.new[byte as usize % 4]) =
                    (old.get(index).copied().unwrap_or(0), value);
            }
        }
    }

    /// Adds what a work-item does to `home` in its `records` of a tile. Unless `is_whole`, loads
    /// and the recap are left out.
    pub fn gather(
        &mut self,
        group: &Group,
        (item, tile): (u32, usize),
        records: &Records,
        home: Home,
        is_whole: bool,
    ) {
        let (table, mut interval) = (&group.table, 0);
        // A load tells nothing new of private memory, and what was never initialised stays so.
        let with_loads = is_whole && matches!(home, Home::Shared(_));
        let mut last = (ObjectId::NULL, None);
        for (at, record) in group.lengths.records(&records.words) {
            let hook = &table[record.site].hook;
            let object = match hook {
                Hook::Write { variable, .. } | Hook::Declare(variable)
                    if home == Home::Private(*variable) =>
                {
                    *variable
                }
                Hook::Initial(variable) => *variable,
                Hook::Load(_) if with_loads => ObjectId(record.tag),
                Hook::Store(_) | Hook::Atomic(_) | Hook::Clobber => ObjectId(record.tag),
                Hook::Barrier => {
                    interval = record.words[0];
                    continue;
                }
                _ => continue,
            };
            if last.0 != object {
                last = (object, group.home(object).filter(|found| found.0 == home));
            }
            let Some((_, span)) = last.1.filter(|_| is_whole || at as u32 >= records.recap) else {
                continue;
            };
            let (offset, value) = match hook {
                Hook::Write { offset, .. } => (*offset, record.words),
                Hook::Declare(_) | Hook::Initial(_) => (0, record.words),
                _ => table.split_offset(record.words),
            };
            let (start, bytes) =
                (span.start.wrapping_add(offset), bytemuck::cast_slice::<_, u8>(value));
            let is_tainted = !records.tainted.is_empty() && records.tainted.contains(&(at as u32));
            let like = |action| Access {
                word: 0,
                mark: Mark { interval, item, tile: tile as u32, at: at as u32 },
                action: if is_tainted { Action::Lose(Missing::Suppressed) } else { action },
                mask: 0,
                old: [0; 4],
                new: [0; 4],
            };
            match hook {
                Hook::Load(_) if is_tainted => {}
                Hook::Load(layout) | Hook::Store(layout) | Hook::Write { layout, .. } => {
                    let like = like(if matches!(hook, Hook::Load(_)) {
                        Action::Load
                    } else {
                        Action::Store
                    });
                    table.parts(layout).for_each(|(part, shift)| {
                        self.add(like, start.wrapping_add(shift), &[], &bytes[part])
                    });
                }
                Hook::Atomic(ty) => {
                    let ((old, new), size) =
                        (bytes.split_at(bytes.len() / 2), table[*ty].size as usize);
                    self.add(like(Action::Atomic), start, &old[..size], &new[..size]);
                }
                Hook::Initial(_) => self.add(like(Action::Initial), start, &[], bytes),
                Hook::Declare(_) => self
                    .losses
                    .push((span.start..span.end, like(Action::Lose(Missing::Uninitialised)))),
                _ => self.losses.push((
                    start..start.saturating_add(table.split_offset(value).0),
                    like(Action::Lose(Missing::Clobbered)),
                )),
            }
        }
    }

    /// Sorts them, and tells their bytes.
    pub fn finish(mut self) -> (Accesses, usize) {
        self.by_word.sort_by_key(|access| access.word);
        self.by_word.shrink_to_fit();
        let bytes = (self.by_word.len() + 2 * self.losses.len()) * size_of::<Access>();
        (self, bytes)
    }

    /// Those with values, to the words that `bytes` lie in.
    pub fn near(&self, bytes: &Range<u64>) -> &[Access] {
        let from = &self.by_word[self.by_word.partition_point(|own| own.word < bytes.start / 4)..];
        &from[..from.partition_point(|access| access.word < bytes.end.div_ceil(4))]
    }

    pub fn losses_in(&self, bytes: &Range<u64>) -> impl Iterator<Item = &(Range<u64>, Access)> {
        self.losses.iter().filter(move |loss| loss.0.start < bytes.end && bytes.start < loss.0.end)
    }

    pub fn all(&self, byte: u64) -> impl Iterator<Item = &Access> {
        let losses =
            self.losses.iter().filter(move |loss| loss.0.contains(&byte)).map(|loss| &loss.1);
        self.near(&(byte..byte + 1)).iter().filter(move |access| access.covers(byte)).chain(losses)
    }

    /// One page's last access to `byte` before the record `at`.
    pub fn last(&self, byte: u64, at: u32) -> Option<&Access> {
        let (of_word, losses) = (self.near(&(byte..byte + 1)), &self.losses);
        let loss = losses[..losses.partition_point(|loss| loss.1.mark.at < at)]
            .iter()
            .rfind(|loss| loss.0.contains(&byte))
            .map(|loss| &loss.1);
        let earlier = of_word[..of_word.partition_point(|access| access.mark.at < at)].iter().rev();
        let mut since_loss =
            earlier.take_while(|access| loss.is_none_or(|loss| loss.mark.at < access.mark.at));
        since_loss.find(|access| access.covers(byte)).or(loss)
    }
}
