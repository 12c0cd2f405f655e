//! What memory holds at a step.
//!
//! Shared memory is the dispatch's input, plus the group's stores from earlier barrier intervals,
//! plus this work-item's own accesses. Nothing is assumed about the order of work-items within an
//! interval, or of work-groups: a byte that depends on it is missing, unless this one loaded it.

use crate::Result;
use crate::access::{Access, Accesses, Action, Home, Mark, mask_of};
use crate::group::Group;
use crate::writes::Target;
use clrewind_format::log::*;
use clrewind_format::{Space, commas};
use rustc_hash::FxHashMap;

/// One read looks at this many stores at most, besides one for each word.
const MOST_STORES: usize = 1 << 20;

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
    /// Too many stores went to it.
    Crowded,
    /// It is a float that was converted to an integer too small for it.
    OutOfRange,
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
            Missing::Crowded => format!("working it out takes more than {MOST_STORES} stores"),
            Missing::OutOfRange => "devices differ in what a float out of range converts to".into(),
            Missing::NotLogged => "the log does not hold it".into(),
        }
    }
}

/// A byte, or why there is none.
pub type Cell = std::result::Result<u8, Missing>;

/// What one interval's `stores` to `byte` leave, given what it held `before`. They are in each
/// work-item's own order.
fn settle(stores: &[Access], byte: u64, before: Cell) -> Cell {
    let finals =
        || stores.chunk_by(|a, b| a.mark.item == b.mark.item).map(|own| &own[own.len() - 1]);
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
        Some(other) => first
            .and(other.cell(byte))
            .and(Err(Missing::Raced(stores[0].mark.item, other.mark.item))),
        None => first,
    }
}

/// When a store comes, for one work-item at one step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Phase {
    Before,
    /// Another work-item makes it between the same two barriers.
    Meanwhile,
    Later,
}

/// Memory as one work-item has it before one of its records.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub group: &'a Group,
    pub now: Mark,
}

impl View<'_> {
    fn phase(&self, mark: Mark) -> Phase {
        match mark.item == self.now.item {
            true if mark.position() < self.now.position() => Phase::Before,
            false if mark.interval < self.now.interval => Phase::Before,
            false if mark.interval == self.now.interval => Phase::Meanwhile,
            _ => Phase::Later,
        }
    }

    /// Those of the group's stores to `target` that matter now: of each work-item in each phase, the
    /// last plain one and the atomics after it. None if they are too many.
    fn stores(&self, target: &Target) -> Result<Option<Accesses>> {
        let (group, now, mut kept) = (self.group, self.now, Accesses::default());
        // The bytes that a later store hides, that store's value, and whether another was seen.
        let mut hidden = FxHashMap::<(u32, u64, Phase), (u8, [u8; 4], bool)>::default();
        for (at, bytes) in
            (0..group.log.tiles.len()).rev().filter_map(|at| Some((at, group.changed(at, target)?)))
        {
            let tile = &group.log.tiles[at];
            let (is_own, Span { start, end }, interval) =
                (tile.first == now.item, tile.intervals, u64::from(now.interval));
            let phases = [
                (Phase::Before, if is_own { at as u32 <= now.tile } else { start < interval }),
                (Phase::Later, if is_own { at as u32 >= now.tile } else { end > interval + 1 }),
            ];
            let is_hidden = |word| {
                let mask = |phase| hidden.get(&(tile.first, word, phase)).map_or(0, |own| own.0);
                phases
                    .iter()
                    .all(|&(phase, occurs)| !occurs || mask_of(word, &bytes) & !mask(phase) == 0)
            };
            let is_concurrent = !is_own && (start..end).contains(&interval);
            if tile.items == 1
                && !is_concurrent
                && (bytes.start / 4..bytes.end.div_ceil(4)).all(is_hidden)
            {
                continue;
            }
            let stores = group.accesses(at, target.home, None)?;
            kept.losses.extend(stores.losses_in(&bytes).cloned());
            for store in stores.near(&bytes).iter().rev().filter(|store| store.writes()) {
                let phase = self.phase(store.mark);
                let (mask, value, has_other) = hidden
                    .entry((store.mark.item, store.word, phase))
                    .or_insert((0, store.new, false));
                let is_other = phase == Phase::Meanwhile
                    && *value != store.new
                    && !std::mem::replace(has_other, true);
                kept.by_word.extend((store.mask & !*mask != 0 || is_other).then_some(*store));
                *mask |= if store.action == Action::Atomic { 0 } else { store.mask };
            }
            if kept.by_word.len() + kept.losses.len()
                > MOST_STORES + (target.bytes.end - target.bytes.start) as usize / 4
            {
                return Ok(None);
            }
        }
        Ok(Some(kept.finish().0))
    }

    /// The `size` bytes at `pointer`.
    pub fn read(&self, pointer: Pointer, size: u64) -> Result<Vec<Cell>> {
        let Some(target) = self.group.target(pointer, size) else {
            return Ok(vec![Err(Missing::NoObject); size as usize]);
        };
        let own = self.group.accesses(self.now.tile as usize, target.home, Some(self.now.item))?;
        let (mut cells, mut stores) = (vec![Err(Missing::Outside); size as usize], None);
        for byte in target.bytes.clone() {
            let own = own.last(byte, self.now.at);
            cells[(byte as i64 - target.start) as usize] = match (target.home, own) {
                (Home::Private(_), _) => {
                    own.map_or(Err(Missing::Uninitialised), |own| own.cell(byte))
                }
                (_, Some(own))
                    if own.mark.interval == self.now.interval
                        && matches!(own.action, Action::Load | Action::Atomic) =>
                {
                    self.seen(&target, own, byte)?
                }
                _ => {
                    if stores.is_none() {
                        stores = Some(self.stores(&target)?);
                    }
                    match stores.iter().flatten().next() {
                        Some(stores) => self.shared(&target, byte, own, stores)?,
                        None => Err(Missing::Crowded),
                    }
                }
            };
        }
        Ok(cells)
    }

    /// Whether the bytes of `target` did not end as this work-group left them.
    pub fn is_contested(&self, target: &Target) -> Result<bool> {
        let Some(stores) = self.stores(target)? else { return Ok(true) };
        for byte in target.bytes.clone() {
            if self.settled(target, byte, &sorted(&stores, byte))?.1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The value of `byte` before or after the dispatch, even if that means nothing.
    pub fn stored(&self, home: Home, byte: u64, after: bool) -> Result<Option<u8>> {
        let Home::Shared(storage) = home else { return Ok(None) };
        let stored = &self.group.log.storages[storage as usize];
        let blob = stored.after.as_ref().filter(|_| after).or(stored.before.as_ref());
        blob.map_or(Ok(None), |blob| self.group.byte(blob, byte))
    }

    /// What a load or an atomic found or left.
    fn seen(&self, target: &Target, access: &Access, byte: u64) -> Result<Cell> {
        let input = if access.action == Action::Load {
            self.stored(target.home, byte, false)?
        } else {
            None
        };
        Ok(access.cell(byte).map(|value| value ^ input.unwrap_or(0)))
    }

    fn storage(&self, target: &Target) -> Option<&Storage> {
        if let Home::Shared(storage) = target.home {
            self.group.log.storages.get(storage as usize)
        } else {
            None
        }
    }

    /// What `byte` held before the dispatch.
    fn initial(&self, target: &Target, byte: u64) -> Result<Cell> {
        let spans = self.storage(target).map_or(&[][..], |stored| &stored.unwritten);
        let is_unwritten = spans
            .get(spans.partition_point(|span| span.end <= byte))
            .is_some_and(|span| span.start <= byte);
        Ok(match (self.stored(target.home, byte, false)?, self.group.table[target.object].space) {
            (Some(_), _) if is_unwritten => Err(Missing::NeverWritten),
            (Some(value), _) => Ok(value),
            (_, Space::Local) => Err(Missing::Uninitialised),
            _ => {
                let first_items = self.group.accesses(0, target.home, Some(0))?;
                let initial = first_items.all(byte).find(|access| access.action == Action::Initial);
                initial.map_or(Err(Missing::NotLogged), |access| access.cell(byte))
            }
        })
    }

    /// What the group's `stores` leave in `byte` by the last barrier, and whether another group
    /// writes it: it does if the byte did not end as this group left it.
    fn settled(&self, target: &Target, byte: u64, stores: &[Access]) -> Result<(Cell, bool)> {
        let (initial, raw) = (self.initial(target, byte)?, self.stored(target.home, byte, false)?);
        let (mut so_far, mut last, mut is_contested) =
            (initial, raw.ok_or(Missing::NotLogged).or(initial), false);
        for interval in stores.chunk_by(|a, b| a.mark.interval == b.mark.interval) {
            last = settle(interval, byte, last);
            is_contested |= last == Err(Missing::OtherGroup);
            so_far = if interval[0].mark.interval < self.now.interval { last } else { so_far };
        }
        let after = self.stored(target.home, byte, true)?;
        is_contested |=
            last.ok().zip(after).is_some_and(|(left, after)| left != after) || raw.is_none();
        let is_global = self.group.table[target.object].space == Space::Global;
        Ok((so_far, is_contested && is_global && self.group.log.range.groups() != [1; 3]))
    }

    fn shared(
        &self,
        target: &Target,
        byte: u64,
        own: Option<&Access>,
        stores: &Accesses,
    ) -> Result<Cell> {
        let (now, stores) = (self.now, sorted(stores, byte));
        // The page tells only of recent accesses.
        let own = own.or_else(|| {
            stores.iter().rfind(|own| own.mark.item == now.item && own.mark.tile < now.tile)
        });
        let seen = own.filter(|own| matches!(own.action, Action::Load | Action::Atomic));
        if let Some(seen) = seen.filter(|seen| seen.mark.interval == now.interval) {
            return self.seen(target, seen, byte);
        }
        let own_store = own.filter(|own| own.mark.interval == now.interval && own.writes());
        let disturbs = |store: &&Access| {
            self.phase(store.mark) == Phase::Meanwhile
                && own_store.is_none_or(|own| own.cell(byte) != store.cell(byte))
        };
        if let Some(store) = stores.iter().find(disturbs) {
            let is_clobbered = store.action == Action::Lose(Missing::Clobbered);
            return Ok(Err(if is_clobbered {
                Missing::Clobbered
            } else {
                Missing::Concurrent(store.mark.item)
            }));
        }
        let (so_far, is_contested) = self.settled(target, byte, &stores)?;
        let may_change = self.storage(target).is_some_and(|stored| stored.after.is_some())
            || self.group.table[target.object].space == Space::Local;
        let is_unsure = may_change && !self.group.log.truncated.is_empty();
        let is_stale = |seen: &&Access| {
            let since = seen.mark.interval..now.interval;
            stores
                .iter()
                .any(|store| store.mark.item != now.item && since.contains(&store.mark.interval))
        };
        Ok(match (seen.filter(|seen| !is_stale(seen)), own_store) {
            (Some(seen), _) if !is_unsure => self.seen(target, seen, byte)?,
            _ if is_unsure => own_store.map_or(Err(Missing::NotLogged), |own| own.cell(byte)),
            _ if is_contested => Err(Missing::OtherGroup),
            (_, Some(own)) => own.cell(byte),
            _ => so_far,
        })
    }
}

fn sorted(stores: &Accesses, byte: u64) -> Vec<Access> {
    let mut stores: Vec<Access> = stores.all(byte).copied().collect();
    stores.sort_by_key(|store| store.mark);
    stores
}
