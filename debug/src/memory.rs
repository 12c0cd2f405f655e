//! What memory holds at a step.
//!
//! Shared memory is the dispatch's input, plus the group's stores from earlier barrier intervals,
//! plus this work-item's own accesses. Nothing is assumed about the order of work-items within an
//! interval, or of work-groups: a byte that depends on it is missing, unless this one loaded it.

use crate::Result;
use crate::group::Group;
use crate::item::{Item, Step};
use clrewind_format::log::*;
use clrewind_format::{Space, commas};
use std::ops::Range;
use std::rc::Rc;

/// Why a byte has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// Nothing has given it a value yet.
    Uninitialised,
    /// Neither the host nor a kernel ever wrote it.
    NeverWritten,
    /// It comes from a load outside an object, which was suppressed.
    Suppressed,
    /// It lies outside its object.
    Outside,
    /// Its pointer leads to no object that has a name.
    NoObject,
    /// The work-item with this local linear id writes it between the same two barriers.
    Concurrent(u32),
    /// These two work-items both wrote it between the same two barriers.
    Raced(u32, u32),
    /// Another work-group changes it.
    OtherGroup,
    /// A built-in function wrote it.
    Clobbered,
    /// The log does not hold it.
    NotLogged,
}

impl Missing {
    /// The reason, in words.
    pub(crate) fn explain(self, log: &Log) -> String {
        let item = |index| commas(log.range.used(&log.item_at(index)));
        match self {
            Missing::Uninitialised => "not initialised".into(),
            Missing::NeverWritten => "neither the host nor a kernel wrote it".into(),
            Missing::Suppressed => "it comes from a load outside its object".into(),
            Missing::Outside => "outside its object".into(),
            Missing::NoObject => "the pointer leads to no known object".into(),
            Missing::Concurrent(other) => {
                format!("work-item {} writes it, with no barrier in between", item(other))
            }
            Missing::Raced(a, b) => format!(
                "work-items {} and {} both wrote it, with no barrier in between",
                item(a),
                item(b)
            ),
            Missing::OtherGroup => "another work-group writes it during this dispatch".into(),
            Missing::Clobbered => {
                "a built-in function wrote it, and this work-item has not loaded it since".into()
            }
            Missing::NotLogged => "the log does not hold it".into(),
        }
    }
}

/// A byte, or why there is none.
pub type Cell = std::result::Result<u8, Missing>;

/// A range of addresses that objects lie in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Home {
    Private(ObjectId),
    /// An index into [`Log::storages`].
    Shared(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Load,
    Store,
    Atomic,
    /// The value that a constant starts with.
    Initial,
    Lose(Missing),
}

/// One access to the bytes in `mask` of one aligned word.
#[derive(Debug, Clone, Copy)]
struct Access {
    word: u64,
    item: u32,
    interval: u32,
    at: u32,
    action: Action,
    mask: u8,
    old: [u8; 4],
    new: [u8; 4],
}

impl Access {
    fn cell(&self, byte: u64) -> Cell {
        if let Action::Lose(why) = self.action { Err(why) } else { Ok(self.new[byte as usize % 4]) }
    }

    fn writes(&self) -> bool {
        !matches!(self.action, Action::Load | Action::Initial)
    }
}

/// Accesses to one home. Those with values are sorted by word; those that only end a value may be
/// any size, and are kept apart.
#[derive(Default)]
pub struct Accesses {
    by_word: Vec<Access>,
    losses: Vec<(Range<u64>, Access)>,
}

impl Accesses {
    fn add(&mut self, like: Access, start: u64, old: &[u8], new: &[u8]) {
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

    /// Adds what `item` does to `home`.
    fn gather(&mut self, group: &Group, item: &Item, home: Home, with_loads: bool) {
        let (table, mut interval) = (&group.table, 0);
        for (at, record) in group.lengths.records(&item.words) {
            let hook = &table[record.site].hook;
            let object = match hook {
                Hook::Write { variable, .. }
                | Hook::Declare(variable)
                | Hook::Initial(variable) => *variable,
                Hook::Load(_) if with_loads => ObjectId(record.tag),
                Hook::Store(_) | Hook::Atomic(_) | Hook::Clobber => ObjectId(record.tag),
                Hook::Barrier => {
                    interval = record.words[0];
                    continue;
                }
                _ => continue,
            };
            let Some((_, span)) = group.home(object).filter(|found| found.0 == home) else {
                continue;
            };
            let (offset, value) = match hook {
                Hook::Write { offset, .. } => (*offset, record.words),
                Hook::Declare(_) | Hook::Initial(_) => (0, record.words),
                _ => table.split_offset(record.words),
            };
            let (start, bytes) =
                (span.start.wrapping_add(offset), bytemuck::cast_slice::<_, u8>(value));
            let like = |action| {
                let action = if item.tainted.contains(&(at as u32)) {
                    Action::Lose(Missing::Suppressed)
                } else {
                    action
                };
                Access {
                    word: 0,
                    item: item.index,
                    interval,
                    at: at as u32,
                    action,
                    mask: 0,
                    old: [0; 4],
                    new: [0; 4],
                }
            };
            match hook {
                // A load tells nothing new of private memory, and what was never initialised stays so.
                Hook::Load(_)
                    if matches!(home, Home::Private(_)) || item.tainted.contains(&(at as u32)) => {}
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

    fn finish(mut self) -> Result<(Accesses, usize)> {
        self.by_word.sort_by_key(|access| access.word);
        let bytes = (self.by_word.len() + 2 * self.losses.len()) * size_of::<Access>();
        Ok((self, bytes))
    }

    fn of_word(&self, byte: u64) -> &[Access] {
        let from = &self.by_word[self.by_word.partition_point(|access| access.word < byte / 4)..];
        &from[..from.partition_point(|access| access.word == byte / 4)]
    }

    fn all(&self, byte: u64) -> impl Iterator<Item = &Access> {
        let losses =
            self.losses.iter().filter(move |loss| loss.0.contains(&byte)).map(|loss| &loss.1);
        self.of_word(byte)
            .iter()
            .filter(move |access| access.mask >> (byte % 4) & 1 == 1)
            .chain(losses)
    }

    /// One work-item's last access to `byte` before the record `at`.
    fn last(&self, byte: u64, at: u32) -> Option<&Access> {
        let (of_word, losses) = (self.of_word(byte), &self.losses);
        let loss = losses[..losses.partition_point(|loss| loss.1.at < at)]
            .iter()
            .rfind(|loss| loss.0.contains(&byte))
            .map(|loss| &loss.1);
        let earlier = of_word[..of_word.partition_point(|access| access.at < at)].iter().rev();
        let mut since_loss =
            earlier.take_while(|access| loss.is_none_or(|loss| loss.at < access.at));
        since_loss.find(|access| access.mask >> (byte % 4) & 1 == 1).or(loss)
    }
}

/// What one interval's `stores` to `byte` leave, given what it held `before`. They are in each
/// work-item's own order.
fn settle(stores: &[Access], byte: u64, before: Cell) -> Cell {
    let finals = || stores.chunk_by(|a, b| a.item == b.item).map(|own| &own[own.len() - 1]);
    if stores.iter().all(|store| store.action == Action::Atomic) {
        // Each atomic takes one value and leaves one, so in whatever order, one is left over.
        let mut balance = [0i64; 256];
        before.into_iter().for_each(|value| balance[usize::from(value)] += 1);
        for store in stores {
            balance[usize::from(store.old[byte as usize % 4])] -= 1;
            balance[usize::from(store.new[byte as usize % 4])] += 1;
        }
        let imbalance: i64 = balance.iter().map(|count| count.abs()).sum();
        match (balance.iter().position(|&count| count == 1), before) {
            (Some(value), Ok(_)) if imbalance == 1 => return Ok(value as u8),
            (_, Ok(_)) => return Err(Missing::OtherGroup),
            (Some(value), Err(_)) if imbalance == 2 => return Ok(value as u8),
            _ => {}
        }
    }
    let first = finals().next().map_or(before, |store| store.cell(byte));
    match finals().find(|store| store.cell(byte) != first) {
        Some(other) => {
            first.and(other.cell(byte)).and(Err(Missing::Raced(stores[0].item, other.item)))
        }
        None => first,
    }
}

/// Memory as one work-item has it at one step.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub group: &'a Group,
    pub item: &'a Item,
    pub step: Step,
}

impl View<'_> {
    fn accesses(&self, index: u32, home: Home) -> Result<Rc<Accesses>> {
        self.group.accesses.get((index, home), || {
            let mut accesses = Accesses::default();
            match index == self.item.index {
                true => accesses.gather(self.group, self.item, home, true),
                false => accesses.gather(self.group, &self.group.item(index)?, home, true),
            }
            accesses.finish()
        })
    }

    /// The stores of every work-item, from the tiles that may touch `bytes`.
    fn stores(&self, home: Home, bytes: &Range<u64>) -> Result<Vec<Rc<Accesses>>> {
        let (group, tiles) = (self.group, &self.group.log.tiles);
        let touches = |change: &Change| {
            group.home(change.object).is_some_and(|(own, span)| {
                own == home
                    && span.start.saturating_add(change.span.start) < bytes.end
                    && bytes.start < span.start.saturating_add(change.span.end)
            })
        };
        // A work-item that spans several tiles is gathered whole, with the first of them.
        let first_with =
            |index| tiles.partition_point(|tile| tile.first.saturating_add(tile.items) <= index);
        let touching = tiles.iter().enumerate().filter(|tile| tile.1.changes.iter().any(touches));
        let mut wanted: Vec<_> =
            touching.flat_map(|(at, tile)| [first_with(tile.first).min(at), at]).collect();
        let gather = |at: usize| {
            let mut stores = Accesses::default();
            for index in (tiles[at].first..)
                .take(tiles[at].items as usize)
                .filter(|&index| first_with(index) == at)
            {
                stores.gather(group, &group.item(index)?, home, false);
            }
            stores.finish()
        };
        wanted.sort_unstable();
        wanted.dedup();
        wanted.into_iter().map(|at| group.stores.get((at, home), || gather(at))).collect()
    }

    /// The `size` bytes at `pointer`.
    pub fn read(&self, pointer: Pointer, size: u64) -> Result<Vec<Cell>> {
        let Some((home, span)) = self.group.home(pointer.object) else {
            return Ok(vec![Err(Missing::NoObject); size as usize]);
        };
        let start = (span.start as i64).saturating_add(pointer.offset);
        let clamp = |byte: i64| byte.clamp(span.start as i64, span.end as i64) as u64;
        let inside = clamp(start)..clamp(start.saturating_add(size as i64));
        let own = self.accesses(self.item.index, home)?;
        let stores =
            if let Home::Shared(_) = home { self.stores(home, &inside)? } else { Vec::new() };
        let cell =
            |byte: i64| match (u64::try_from(byte).ok().filter(|byte| inside.contains(byte)), home)
            {
                (None, _) => Ok(Err(Missing::Outside)),
                (Some(byte), Home::Private(_)) => Ok(own
                    .last(byte, self.step.at)
                    .map_or(Err(Missing::Uninitialised), |access| access.cell(byte))),
                (Some(byte), Home::Shared(storage)) => self.shared(
                    pointer.object,
                    storage,
                    byte,
                    own.last(byte, self.step.at),
                    &stores,
                ),
            };
        (0..size as i64).map(|index| cell(start.saturating_add(index))).collect()
    }

    /// What `byte` held before the dispatch, and its value there even if that means nothing.
    fn initial(&self, object: ObjectId, storage: u32, byte: u64) -> Result<(Cell, Option<u8>)> {
        let stored = &self.group.log.storages[storage as usize];
        let Some(before) = &stored.before else {
            let cell = match self.group.table[object].space {
                Space::Local => Err(Missing::Uninitialised),
                _ => {
                    let first_items = self.accesses(0, Home::Shared(storage))?;
                    first_items
                        .all(byte)
                        .find(|access| access.action == Action::Initial)
                        .map_or(Err(Missing::NotLogged), |access| access.cell(byte))
                }
            };
            return Ok((cell, None));
        };
        let (value, spans) = (self.group.byte(before, byte)?, &stored.unwritten);
        let is_unwritten = spans
            .get(spans.partition_point(|span| span.end <= byte))
            .is_some_and(|span| span.start <= byte);
        Ok((
            if is_unwritten { Err(Missing::NeverWritten) } else { value.ok_or(Missing::NotLogged) },
            value,
        ))
    }

    fn shared(
        &self,
        object: ObjectId,
        storage: u32,
        byte: u64,
        own: Option<&Access>,
        stores: &[Rc<Accesses>],
    ) -> Result<Cell> {
        let (log, now) = (&self.group.log, self.step.interval);
        let seen = own.filter(|own| matches!(own.action, Action::Load | Action::Atomic));
        if let Some(seen) = seen.filter(|seen| seen.interval == now) {
            return Ok(seen.cell(byte));
        }
        let mut stores: Vec<Access> = stores
            .iter()
            .flat_map(|tile| tile.all(byte))
            .filter(|store| store.writes())
            .copied()
            .collect();
        stores.sort_by_key(|store| (store.interval, store.item, store.at));
        let own_store = own.filter(|own| own.interval == now && own.writes());
        let disturbs = |store: &&Access| {
            store.interval == now
                && store.item != self.item.index
                && own_store.is_none_or(|own| own.cell(byte) != store.cell(byte))
        };
        if let Some(store) = stores.iter().find(disturbs) {
            return Ok(if let Action::Lose(Missing::Clobbered) = store.action {
                Err(Missing::Clobbered)
            } else {
                Err(Missing::Concurrent(store.item))
            });
        }

        let (initial, raw) = self.initial(object, storage, byte)?;
        let (mut so_far, mut last, mut is_contested) =
            (initial, raw.ok_or(Missing::NotLogged).or(initial), false);
        for interval in stores.chunk_by(|a, b| a.interval == b.interval) {
            last = settle(interval, byte, last);
            is_contested |= last == Err(Missing::OtherGroup);
            so_far = if interval[0].interval < now { last } else { so_far };
        }
        // Another group wrote it if it did not end as this group left it.
        let stored = &log.storages[storage as usize];
        let after = match &stored.after {
            Some(after) => self.group.byte(after, byte)?,
            None => raw,
        };
        let is_global = self.group.table[object].space == Space::Global;
        is_contested |= last.ok().zip(after).is_some_and(|(left, after)| left != after)
            || (is_global && stored.before.is_none());
        let is_contested = is_contested && is_global && log.range.groups() != [1; 3];
        let is_unsure = !log.truncated.is_empty()
            && (stored.after.is_some() || self.group.table[object].space == Space::Local);

        let is_stale = |seen: &&Access| {
            stores.iter().any(|store| {
                store.item != self.item.index && (seen.interval..now).contains(&store.interval)
            })
        };
        Ok(match (seen.filter(|seen| !is_stale(seen)), own_store) {
            (Some(seen), _) if !is_unsure => seen.cell(byte),
            _ if is_unsure => own_store.map_or(Err(Missing::NotLogged), |own| own.cell(byte)),
            _ if is_contested => Err(Missing::OtherGroup),
            (_, Some(own)) => own.cell(byte),
            _ => so_far,
        })
    }
}
