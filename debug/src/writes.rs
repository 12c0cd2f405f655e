//! Finding the writes to some bytes.

use crate::access::{Access, Action, Home, Mark, mask_of};
use crate::group::Group;
use crate::memory::{Cell, Missing};
use crate::{Direction, Result};
use clrewind_format::Space;
use clrewind_format::log::{Change, ObjectId, Pointer, Query, Role, Span};
use std::ops::Range;

/// Some bytes of an object.
#[derive(Debug, Clone)]
pub struct Target {
    pub object: ObjectId,
    pub home: Home,
    /// Where the first would lie in its home, and those that are inside the object.
    pub start: i64,
    pub bytes: Range<u64>,
}

/// What one record does to a target.
#[derive(Clone)]
pub struct Write {
    pub mark: Mark,
    pub action: Action,
    words: Vec<Access>,
    lost: Range<u64>,
}

impl Write {
    /// What it leaves in `byte`, if it writes that.
    pub fn cell(&self, byte: u64) -> Option<Cell> {
        match self.action {
            Action::Lose(why) if self.lost.contains(&byte) => Some(Err(why)),
            _ => {
                let word =
                    self.words.get(self.words.partition_point(|word| word.word < byte / 4)..)?;
                word.iter().take(4).find(|word| word.covers(byte)).map(|word| word.cell(byte))
            }
        }
    }

    /// Changes the `cells` of `target` as it does.
    pub fn apply(&self, target: &Target, cells: &mut [Cell]) {
        for byte in target.bytes.clone() {
            let cell = &mut cells[(byte as i64 - target.start) as usize];
            *cell = self.cell(byte).unwrap_or(*cell);
        }
    }

    /// Whether it only brings a variable into being.
    pub fn is_declaration(&self) -> bool {
        self.action == Action::Lose(Missing::Uninitialised)
    }
}

impl Group {
    /// The `size` bytes at `pointer`; none if it leads to no object.
    pub fn target(&self, pointer: Pointer, size: u64) -> Option<Target> {
        let (home, span) = self.home(pointer.object)?;
        let start = (span.start as i64).saturating_add(pointer.offset);
        let clamp = |byte: i64| byte.clamp(span.start as i64, span.end as i64) as u64;
        Some(Target {
            object: pointer.object,
            home,
            start,
            bytes: clamp(start)..clamp(start.saturating_add(size as i64)),
        })
    }

    /// The part of a shared `target` that a tile may change.
    pub fn changed(&self, tile: usize, target: &Target) -> Option<Range<u64>> {
        let part = |change: &Change| {
            let (_, Span { start, .. }) =
                self.home(change.object).filter(|own| own.0 == target.home)?;
            let [from, to] =
                [change.span.start, change.span.end].map(|at| start.saturating_add(at));
            Some(from.max(target.bytes.start)..to.min(target.bytes.end))
                .filter(|part| !part.is_empty())
        };
        self.log.tiles[tile]
            .changes
            .iter()
            .filter_map(part)
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// The writes to `target` in one tile, in each work-item's order: those of `item`, or of all.
    pub fn writes(&self, tile: usize, item: Option<u32>, target: &Target) -> Result<Vec<Write>> {
        let is_private = matches!(target.home, Home::Private(_));
        if !is_private && self.changed(tile, target).is_none() {
            return Ok(Vec::new());
        }
        let (accesses, recap) = (
            self.accesses(tile, target.home, item.filter(|_| is_private))?,
            self.log.tiles[tile].recap,
        );
        let counts = |own: &Access| {
            own.writes() && own.mark.at >= recap && item.is_none_or(|item| item == own.mark.item)
        };
        let near = accesses.near(&target.bytes).iter();
        let mut words: Vec<_> = near
            .filter(|own| counts(own) && own.mask & mask_of(own.word, &target.bytes) != 0)
            .copied()
            .collect();
        words.sort_by_key(|word| (word.mark.item, word.mark.at));
        let write = |like: &Access, words: &[Access], lost| Write {
            mark: like.mark,
            action: like.action,
            words: words.to_vec(),
            lost,
        };
        let losses = accesses.losses_in(&target.bytes).filter(|loss| counts(&loss.1));
        let mut writes: Vec<_> = (words.chunk_by(|a, b| a.mark == b.mark))
            // Such as a compare-and-exchange that fails.
            .filter(|words| {
                !words.iter().all(|own| own.action == Action::Atomic && own.old == own.new)
            })
            .map(|words| write(&words[0], words, 0..0))
            .chain(losses.map(|(bytes, like)| write(like, &[], bytes.clone())))
            .collect();
        writes.sort_by_key(|write| (write.mark.item, write.mark.at));
        Ok(writes)
    }

    /// The last write to `target` that the work-item makes before `now`.
    pub fn own_write(&self, now: Mark, target: &Target) -> Result<Option<Write>> {
        for tile in (self.tiles_of(now.item).start..=now.tile as usize).rev() {
            let writes = self.writes(tile, Some(now.item), target)?;
            if let Some(write) =
                writes.into_iter().rfind(|write| write.mark.position() < now.position())
            {
                return Ok(Some(write));
            }
        }
        Ok(None)
    }

    /// Of the writes to a shared `target` in the barrier intervals from `from` on in `direction`,
    /// one in the nearest interval: the one with the least `rank`. Those with none are left out.
    pub fn nearest_write<R: Ord>(
        &self,
        target: &Target,
        (from, direction): (u32, Direction),
        rank: impl Fn(&Write) -> Option<R>,
    ) -> Result<Option<Write>> {
        let distance =
            |interval: u64| direction.sign() * (interval.min(1 << 32) as i64 - i64::from(from));
        let reach = |at: usize| {
            let Span { start, end } = self.log.tiles[at].intervals;
            let [a, b] = [start, end.saturating_sub(1)].map(distance);
            (a.max(b) >= 0 && self.changed(at, target).is_some()).then_some((a.min(b), at))
        };
        let mut tiles: Vec<_> = (0..self.log.tiles.len()).filter_map(reach).collect();
        tiles.sort_unstable();
        let mut best: Option<((i64, R), Write)> = None;
        for (nearest, tile) in tiles {
            if best.as_ref().is_some_and(|best| best.0.0 < nearest) {
                break;
            }
            for write in self.writes(tile, None, target)? {
                let distance = distance(write.mark.interval.into());
                let key = rank(&write).filter(|_| distance >= 0).map(|rank| (distance, rank));
                if let Some(key) = key.filter(|key| best.as_ref().is_none_or(|best| *key < best.0))
                {
                    best = Some((key, write));
                }
            }
        }
        Ok(best.map(|best| best.1))
    }

    /// The question of who writes `target` in the whole dispatch; none if no other group can.
    pub fn writers_query(&self, target: &Target) -> Option<Query> {
        let (variable, (_, span)) = (&self.table[target.object], self.home(target.object)?);
        let Role::Argument(argument) = variable.role else { return None };
        let Home::Shared(storage) = target.home else { return None };
        let aliases = self.log.bindings.iter().filter(|binding| binding.storage == storage);
        let is_const = aliases
            .filter_map(|alias| self.table.objects.get(alias.object.0 as usize))
            .all(|own| own.is_const);
        let may_change = !is_const || self.log.storages[storage as usize].after.is_some();
        let bytes = target.bytes.start - span.start..target.bytes.end - span.start;
        (variable.space == Space::Global
            && may_change
            && self.log.range.groups() != [1; 3]
            && !bytes.is_empty())
        .then(|| Query::Writers { argument, span: bytes.into() })
    }

    /// The bytes of a kernel's argument, as [`Query::Writers`] names them.
    pub fn argument_target(&self, argument: u32, span: Span) -> Option<Target> {
        let object =
            self.table.objects.iter().position(|own| own.role == Role::Argument(argument))?;
        self.target(
            Pointer { object: ObjectId(object as u32), offset: span.start as i64 },
            span.end.checked_sub(span.start)?,
        )
    }
}
