//! Watchpoints.
//!
//! Work-items have no order between two barriers. So there, in either direction, running visits
//! the writes of the work-item that the watchpoint was set in, and then the others' by their ids.
//! Work-groups follow each other in the same way. Turning round retraces that way.

use crate::access::{Home, Mark};
use crate::breakpoint::is_met;
use crate::expr::{Expr, Types};
use crate::group::Group;
use crate::inside::{Inside, Subject};
use crate::memory::View;
use crate::spot::Spot;
use crate::writes::Write;
use crate::{Direction, Error, Reason, Result, Session, Shown};
use clrewind_format::log::{Pointer, Shape, TypeId};
use clrewind_format::number_in;
use std::rc::Rc;

pub struct Watch {
    subject: Subject,
    condition: Option<Expr>,
    /// The work-item that it was set in.
    home: [u64; 3],
    /// The direction in which that work-item was left.
    side: Direction,
    /// An expression's value at the last step where it had one.
    last: Option<Shown>,
    /// A work-item and a tile, and its writes there to each place.
    writes: Option<(Page, Vec<Vec<Write>>)>,
}

type Page = ([u64; 3], usize);

/// A write of another work-item to what is watched.
pub struct Foreign {
    number: u32,
    group: Rc<Group>,
    write: Write,
    place: (Pointer, TypeId),
    direction: Direction,
    /// Whether it comes before the current work-item's own writes in its interval.
    is_first: bool,
}

impl Foreign {
    /// Whether it comes before the current work-item gets to `spot`.
    pub fn precedes(&self, spot: &Spot) -> bool {
        let past = self.direction.sign()
            * (i64::from(spot.step().interval) - i64::from(self.write.mark.interval));
        past > 0 || (past == 0 && self.is_first)
    }
}

/// Whether a write changes the value at a place, and the two values in words.
fn change(
    group: &Group,
    types: &mut Types,
    (pointer, ty): (Pointer, TypeId),
    write: &Write,
) -> Result<(bool, String)> {
    let (view, size) = (View { group, now: write.mark }, types[ty].size);
    let old = view.read(pointer, size)?;
    let mut new = old.clone();
    group.target(pointer, size).iter().for_each(|target| write.apply(target, &mut new));
    let evaluator = crate::expr::Evaluator { view, scope: None, types };
    let is_opaque = evaluator.types[ty].shape == Shape::Opaque;
    let text = match is_opaque {
        true => "It is written.".to_owned(),
        false => format!(
            "Old value = {}\nNew value = {}",
            evaluator.show_bytes(ty, &old),
            evaluator.show_bytes(ty, &new)
        ),
    };
    Ok((is_opaque || old != new, text))
}

impl Watch {
    pub fn new(inside: &mut Inside, text: &str, condition: Option<&str>) -> Result<Watch> {
        let (subject, condition) =
            (inside.subject(text)?, condition.map(|text| inside.parse(text)).transpose()?);
        if let Some(unknown) = condition.as_ref().filter(|condition| !inside.knows(condition)) {
            inside.evaluator(0).evaluate(unknown)?;
        }
        Ok(Watch {
            subject,
            condition,
            home: inside.spot.id(),
            side: Direction::Forward,
            last: None,
            writes: None,
        })
    }

    fn places(&self) -> &[(Pointer, TypeId)] {
        if let Subject::Places(places) = &self.subject { places } else { &[] }
    }

    fn value(&self, inside: &mut Inside) -> Result<Option<Shown>> {
        let Subject::Expression(expr) = &self.subject else { return Ok(None) };
        inside.spot.value_of(expr, &mut inside.types)
    }

    /// Where the work-item or group that it was set in comes, for one who runs in `direction`.
    fn home_rank(&self, direction: Direction) -> i64 {
        if direction == self.side { i64::MIN } else { i64::MAX }
    }

    /// Call before a motion.
    pub fn begin(&mut self, inside: &mut Inside, direction: Direction) -> Result<()> {
        if inside.spot.id() == self.home {
            self.side = direction;
        }
        self.last = self.value(inside)?;
        Ok(())
    }

    /// The change, in words, that the step from `before` to the current one has passed.
    pub fn passed(
        &mut self,
        before: &Spot,
        inside: &mut Inside,
        direction: Direction,
    ) -> Result<Option<String>> {
        let mut text = None;
        if let Some(now) = self.value(inside)?
            && let Some(last) = self.last.replace(now.clone()).filter(|last| !last.is_same(&now))
        {
            let (old, new) =
                if direction == Direction::Forward { (last, now) } else { (now, last) };
            text = Some(format!("Old value = {old}\nNew value = {new}"));
        }
        let earlier = if direction == Direction::Forward { before } else { &inside.spot };
        let (group, span, page) = (&earlier.group, earlier.span(), &earlier.page);
        if self
            .writes
            .as_ref()
            .is_none_or(|known| known.0.1 != page.tile || known.0.0 != earlier.id())
        {
            let of_place = |&(pointer, ty): &(Pointer, TypeId)| match group
                .target(pointer, inside.types[ty].size)
            {
                Some(target) => group.writes(page.tile, Some(page.item), &target),
                None => Ok(Vec::new()),
            };
            self.writes = Some((
                (earlier.id(), page.tile),
                self.places().iter().map(of_place).collect::<Result<_>>()?,
            ));
        }
        for (&place, writes) in
            self.places().iter().zip(self.writes.iter().flat_map(|known| &known.1))
        {
            let writes =
                writes[writes.partition_point(|write| write.mark.at < span.start)..].iter();
            for write in writes
                .take_while(|write| write.mark.at < span.end)
                .filter(|own| !own.is_declaration())
            {
                let (changes, described) = change(group, &mut inside.types, place, write)?;
                text = changes.then_some(described).or(text);
            }
        }
        let stops =
            text.is_some() && is_met(self.condition.as_ref(), &inside.spot, &mut inside.types)?;
        Ok(text.filter(|_| stops))
    }

    /// The first write to a place in `group` by another work-item than that of `now`, and after that
    /// one in the order of running. With no `now`, the very first.
    fn next_in(
        &self,
        group: &Rc<Group>,
        types: &Types,
        now: Option<Mark>,
        direction: Direction,
    ) -> Result<Option<Foreign>> {
        let (home, sign) = (group.log.index_of(self.home), direction.sign());
        let rank = |item: u32| {
            if Some(item) == home { self.home_rank(direction) } else { sign * i64::from(item) }
        };
        let key = |mark: Mark| {
            (
                sign * i64::from(mark.interval),
                rank(mark.item),
                sign * i64::from(mark.tile),
                sign * i64::from(mark.at),
            )
        };
        let from = now.map_or(if sign > 0 { 0 } else { u32::MAX }, |now| now.interval);
        let mut found = Vec::new();
        for &place in self.places() {
            let target = group.target(place.0, types[place.1].size);
            let Some(target) = target.filter(|target| matches!(target.home, Home::Shared(_)))
            else {
                continue;
            };
            let is_ahead =
                |own: &Mark| now.is_none_or(|now| own.item != now.item && key(*own) > key(now));
            let write = group.nearest_write(&target, (from, direction), |own| {
                Some(own.mark).filter(is_ahead).map(key)
            })?;
            found.extend(write.map(|write| {
                let is_first = now.is_some_and(|now| rank(write.mark.item) < rank(now.item));
                Foreign { number: 0, group: group.clone(), write, place, direction, is_first }
            }));
        }
        Ok(found.into_iter().min_by_key(|own| key(own.write.mark)))
    }
}

impl Spot {
    /// The value of `expr` here; none if it names a variable that is not in scope.
    pub fn value_of(&self, expr: &Expr, types: &mut Types) -> Result<Option<Shown>> {
        let mut evaluator = self.evaluator(types);
        match evaluator.evaluate(expr).and_then(|value| evaluator.show(&value)) {
            Err(Error::Invalid(_)) => Ok(None),
            value => value.map(Some),
        }
    }
}

impl Session<'_> {
    fn watches(&self) -> impl Iterator<Item = (u32, &Watch)> {
        self.breakpoints
            .iter()
            .filter(|own| own.is_enabled)
            .filter_map(|own| Some((own.number, own.watch.as_ref()?)))
    }

    /// The next write to what is watched by another work-item of this group.
    pub(crate) fn foreign_write(&self, direction: Direction) -> Result<Option<Foreign>> {
        let (Inside { spot, types, .. }, mut found) = (self.inside()?, Vec::new());
        for (number, watch) in self.watches() {
            let next = watch.next_in(&spot.group, types, Some(spot.mark()), direction)?;
            found.extend(next.map(|next| Foreign { number, ..next }));
        }
        let key = |own: &Foreign| {
            let [interval, item] = [own.write.mark.interval, own.write.mark.item]
                .map(|at| direction.sign() * i64::from(at));
            (interval, !own.is_first, item)
        };
        Ok(found.into_iter().min_by_key(key))
    }

    /// The first write to what is watched in the next work-group that has any.
    pub(crate) fn write_in_another_group(
        &mut self,
        direction: Direction,
    ) -> Result<Option<Foreign>> {
        let (inside, mut wanted) = (self.inside()?, Vec::new());
        let (spot, log) = (inside.spot.clone(), inside.spot.group.log.clone());
        for (number, watch) in self.watches() {
            for target in watch
                .places()
                .iter()
                .filter_map(|own| spot.group.target(own.0, inside.types[own.1].size))
            {
                let Some(query) = spot.group.writers_query(&target) else { continue };
                // Bytes that end as this group left them need no further search.
                let is_written = spot
                    .group
                    .nearest_write(&target, (0, Direction::Forward), |_| Some(()))?
                    .is_some();
                let is_image = spot.group.extent(target.object).is_some();
                if !is_written || (!is_image && spot.view().is_contested(&target)?) {
                    wanted.push((number, (watch.home, watch.home_rank(direction)), query));
                }
            }
        }
        for (number, (home, home_rank), query) in wanted {
            let rank = |group: [u64; 3]| match group == log.range.group_of(home) {
                true => home_rank,
                false => direction.sign() * number_in(log.range.groups(), group) as i64,
            };
            let (mut items, search) = self.writers(log.dispatch, &query)?;
            self.notes.extend(search.remarks.into_iter().filter(|_| search.hits.unavailable > 0));
            items.retain(|&item| rank(log.range.group_of(item)) > rank(log.group));
            items.sort_by_key(|&item| rank(log.range.group_of(item)));
            items.dedup_by_key(|item| log.range.group_of(*item));
            for item in items {
                let group = self.entry(log.dispatch, Some(item))?.group;
                let (types, watch) =
                    (&self.inside()?.types, self.watches().find(|own| own.0 == number));
                if let Some(next) = watch
                    .map(|own| own.1.next_in(&group, types, None, direction))
                    .transpose()?
                    .flatten()
                {
                    return Ok(Some(Foreign { number, ..next }));
                }
            }
        }
        Ok(None)
    }

    /// Goes just past a write: to the step after it, or backward to the one before it. Returns none
    /// if the watchpoint's condition is not met there.
    pub(crate) fn stop_after(&mut self, foreign: Foreign) -> Result<Option<Reason>> {
        let mut spot = Spot::before(&foreign.group, foreign.write.mark)?;
        if foreign.direction == Direction::Forward {
            spot.advance(Direction::Forward)?;
        }
        self.go(spot.clone());
        let condition = self
            .watches()
            .find(|own| own.0 == foreign.number)
            .and_then(|own| own.1.condition.clone());
        let types = &mut self.inside_mut()?.types;
        let text = change(&foreign.group, types, foreign.place, &foreign.write)?.1;
        let stops = is_met(condition.as_ref(), &spot, types)?;
        self.notes.extend(stops.then_some(text));
        Ok(stops.then_some(Reason::Watchpoint(foreign.number)))
    }
}
