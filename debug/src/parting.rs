//! Where two logs of one dispatch part, as when two drivers have run it on the same inputs.

use crate::access::{Action, Mark};
use crate::expr::Types;
use crate::group::Group;
use crate::memory::Missing;
use crate::operands::{Operand, cells, of_record, operands};
use crate::spot::Spot;
use crate::writes::Target;
use crate::{Direction, Location, LogSource, Result, Shown};
use clrewind_format::DispatchId;
use clrewind_format::compare::Tolerance;
use clrewind_format::log::*;
use std::rc::Rc;

/// A wrong value is followed through at most this many work-items.
const MOST_HOPS: usize = 256;

/// How one record differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// Only by rounding.
    Noise,
    /// A value that the statement computes.
    Value,
    /// The way that it goes.
    Path,
    /// A value that it loads from shared memory.
    Load,
    /// What an atomic function finds, which depends on the order of work-items.
    Order,
    /// It comes from memory that nothing wrote.
    Garbage,
}

/// One record that differs.
#[derive(Debug, Clone)]
pub struct Disagreement {
    /// How.
    pub nature: Nature,
    /// What it is of, and its value on each side.
    pub what: (String, [Shown; 2]),
    mark: Mark,
    target: Option<Target>,
}

/// The statement at which two runs part.
#[derive(Debug, Clone)]
pub struct Parting {
    /// The open calls there, innermost first.
    pub stack: Vec<Location>,
    /// The text of its line.
    pub text: String,
    /// What differs; none if the logs agree, so that this is only the statement that stores.
    pub disagreement: Option<Disagreement>,
    /// What the statement reads, on each side.
    pub operands: Vec<(String, [Shown; 2])>,
    /// The way that led here, and what else the user should know.
    pub notes: Vec<String>,
    /// Whether rounding had made values differ before.
    pub follows_noise: bool,
    /// How each log compares with its plain run.
    pub outcomes: [Outcome; 2],
}

fn both<T>(a: Result<T>, b: Result<T>) -> Result<[T; 2]> {
    Ok([a?, b?])
}

/// How two records at the same point differ.
fn disagree(
    [a, b]: [&Spot; 2],
    [(at, x), (other_at, y)]: [(u32, Record); 2],
    tolerance: Tolerance,
    types: &mut Types,
) -> Result<Option<Disagreement>> {
    let (group, table, mark) = (&a.group, &a.group.table, Mark { at, ..a.mark() });
    let found = |nature, name: String, values| {
        Ok(Some(Disagreement { nature, what: (name, values), mark, target: None }))
    };
    let (hook, text) = (&table[x.site].hook, |text: &str| Shown::Text(text.into()));
    if x.site != y.site {
        let goes = |own: Record| {
            Shown::Text(format!("to {}", table.place(table[table[own.site].statement].line)))
        };
        return found(Nature::Path, "the way on".into(), [x, y].map(goes));
    }
    if (x.tag, x.words) == (y.tag, y.words) {
        return Ok(None);
    }
    let address = |own: Record| Pointer {
        object: ObjectId(own.tag),
        offset: table.split_offset(own.words).0 as i64,
    };
    let (name, ty, words) = match hook {
        Hook::Branch => {
            return found(
                Nature::Path,
                "the condition".into(),
                [x, y].map(|own| text(["false", "true"][own.tag as usize & 1])),
            );
        }
        Hook::Load(_) | Hook::Store(_) | Hook::Atomic(_)
            if [x, y].iter().any(|own| group.home(ObjectId(own.tag)).is_none()) =>
        {
            return Ok(None);
        }
        Hook::Load(Layout { ty, .. }) | Hook::Store(Layout { ty, .. }) | Hook::Atomic(ty)
            if address(x) != address(y) =>
        {
            return found(
                Nature::Value,
                "the address".into(),
                [x, y].map(|own| text(&group.spell(address(own), table[*ty].size))),
            );
        }
        Hook::Load(Layout { ty, .. }) | Hook::Atomic(ty) => {
            let [Some(mine), Some(theirs)] = both(
                of_record(a, mark, &x, types),
                of_record(b, Mark { at: other_at, ..b.mark() }, &y, types),
            )?
            else {
                return Ok(None);
            };
            let (target, is_load) =
                (group.target(address(x), table[*ty].size), matches!(hook, Hook::Load(_)));
            let nature = match mine.value.differs(&theirs.value, tolerance) {
                None => return Ok(None),
                Some(_) if !is_load => Nature::Order,
                Some(is_apart) => {
                    if is_apart {
                        Nature::Load
                    } else {
                        Nature::Noise
                    }
                }
            };
            return Ok(Some(Disagreement {
                nature,
                what: (mine.name, [mine.value, theirs.value]),
                mark,
                target,
            }));
        }
        Hook::Store(layout) => (
            group.spell(address(x), table[layout.ty].size),
            layout.ty,
            [x, y].map(|own| table.split_offset(own.words).1),
        ),
        Hook::Write { variable, offset, layout } => (
            table.spell(
                Pointer { object: *variable, offset: *offset as i64 },
                table[layout.ty].size,
            ),
            layout.ty,
            [x.words, y.words],
        ),
        Hook::Return(ty) => ("the result".into(), *ty, [x.words, y.words]),
        Hook::Pixel { at, ty, .. } => (
            format!(
                "the pixel of `{}`",
                table.objects.get(x.tag as usize).map_or("", |own| &own.name)
            ),
            *ty,
            [x, y].map(|own| &own.words[table[*at].size.div_ceil(4) as usize..]),
        ),
        _ => return Ok(None),
    };
    let values = words.map(|words| a.evaluator(types).show_bytes(ty, &cells(words)));
    let is_garbage = |own: &Operand| {
        [Missing::Uninitialised, Missing::NeverWritten]
            .iter()
            .any(|why| own.value.unavailable() == Some(&why.explain(&group.log)))
    };
    match values[0].differs(&values[1], tolerance) {
        None => Ok(None),
        Some(false) => found(Nature::Noise, name, values),
        Some(true)
            if operands(&a.clone().rewound()?, Some(mark), types)?.iter().any(is_garbage) =>
        {
            found(Nature::Garbage, name, values)
        }
        Some(true) => found(Nature::Value, name, values),
    }
}

/// Two work-items, walked side by side.
pub(crate) struct Pair {
    pub spots: [Spot; 2],
    pub tolerance: Tolerance,
}

impl Pair {
    /// Whether two logs have the same statements and hooks, as they do unless the source tests macros
    /// that differ between the devices.
    pub fn suits(a: &Group, b: &Group) -> bool {
        (&a.table.sites, &a.table.statements, &a.table.types)
            == (&b.table.sites, &b.table.statements, &b.table.types)
    }

    /// What differs in the current step.
    pub fn disagreements(&self, types: &mut Types) -> Result<Vec<Disagreement>> {
        let [a, b] = &self.spots;
        let mut next = self.spots.clone();
        let goes_on =
            next[0].advance(Direction::Forward)? && next[1].advance(Direction::Forward)?;
        let mut found = Vec::new();
        for records in a.records().zip(b.records()) {
            found.extend(disagree([a, b], records.into(), self.tolerance, types)?);
            if found.last().is_some_and(|own: &Disagreement| own.nature == Nature::Path) {
                return Ok(found);
            }
        }
        if goes_on && next[0].step().statement != next[1].step().statement {
            let goes = next.map(|own| {
                Shown::Text(format!("to {}", a.group.table.place(own.statement().line)))
            });
            found.push(Disagreement {
                nature: Nature::Path,
                what: ("the way on".into(), goes),
                mark: a.mark(),
                target: None,
            });
        }
        Ok(found)
    }

    pub fn advance(&mut self) -> Result<bool> {
        Ok(self.spots[0].advance(Direction::Forward)?
            && self.spots[1].advance(Direction::Forward)?)
    }
}

/// Two sources of logs of one dispatch.
pub struct Sides<'s> {
    /// The sources.
    pub sources: [&'s mut dyn LogSource; 2],
    /// The dispatch.
    pub dispatch: DispatchId,
    /// What counts as a difference.
    pub tolerance: Tolerance,
}

impl Sides<'_> {
    fn group(&mut self, side: usize, item: [u64; 3]) -> Result<Rc<Group>> {
        Group::new(
            self.sources[side].log(self.dispatch, Some(item))?,
            self.sources[side].interrupt(),
        )
    }

    /// The entries of a work-item on both sides, which log at the same time.
    fn entries(&mut self, item: [u64; 3]) -> Result<[Spot; 2]> {
        self.sources[1].prepare(self.dispatch, item);
        let groups = both(self.group(0, item), self.group(1, item))?;
        let [a, b] = groups.map(|group| Spot::start(&group, group.log.index_of(item).unwrap_or(0)));
        both(a, b)
    }

    /// The last write to some bytes of an argument, on either side. `guess` is tried first.
    fn writer(
        &mut self,
        (argument, span): (u32, Span),
        guess: Option<[u64; 3]>,
    ) -> Result<Option<Spot>> {
        let last = |entry: &Spot| {
            let Some(target) = entry.group.argument_target(argument, span) else { return Ok(None) };
            let write =
                entry.group.nearest_write(&target, (u32::MAX, Direction::Backward), |own| {
                    Some(std::cmp::Reverse(own.mark))
                })?;
            write.map(|write| Spot::before(&entry.group, write.mark)).transpose()
        };
        for entry in guess.map(|item| self.entries(item)).transpose()?.iter().flatten() {
            if let Some(spot) = last(entry)? {
                return Ok(Some(spot));
            }
        }
        for side in [0, 1] {
            let search =
                self.sources[side].search(self.dispatch, &Query::Writers { argument, span })?;
            if let Some(&item) = search.hits.items.last() {
                return last(&self.entries(search.range.item_at(item))?[side]);
            }
        }
        Ok(None)
    }

    /// The work-item that wrote what a `load` of `spot` found.
    fn origin(&mut self, spot: &Spot, load: &Disagreement) -> Result<Option<[u64; 3]>> {
        let (group, now, Some(target)) = (&spot.group, load.mark, &load.target) else {
            return Ok(None);
        };
        let rank = |own: &crate::writes::Write| {
            (own.mark.item != now.item && own.action != Action::Lose(Missing::Clobbered))
                .then_some(std::cmp::Reverse(own.mark))
        };
        if let Some(write) =
            group.nearest_write(target, (now.interval, Direction::Backward), rank)?
        {
            return Ok(Some(group.log.item_at(write.mark.item)));
        }
        let Some(Query::Writers { argument, span }) = group.writers_query(target) else {
            return Ok(None);
        };
        Ok(self
            .writer((argument, span), None)?
            .map(|spot| spot.id())
            .filter(|&item| item != spot.id()))
    }

    fn describe(
        spots: &[Spot; 2],
        disagreement: Option<Disagreement>,
        types: &mut Types,
    ) -> Result<Parting> {
        let starts = both(spots[0].clone().rewound(), spots[1].clone().rewound())?;
        let [mine, theirs] =
            both(operands(&starts[0], None, types), operands(&starts[1], None, types))?;
        let mut read = Vec::<(String, [Shown; 2])>::new();
        for (a, b) in mine
            .into_iter()
            .zip(theirs)
            .filter(|_| disagreement.is_some())
            .take_while(|(a, b)| a.name == b.name)
        {
            read.extend(
                read.iter().all(|known| known.0 != a.name).then_some((a.name, [a.value, b.value])),
            );
        }
        let (spot, table) = (&starts[0], &starts[0].group.table);
        Ok(Parting {
            stack: spot.stack().map(|step| spot.locate(&table[step.statement])).collect(),
            text: table.text(spot.statement().line),
            disagreement,
            operands: read,
            notes: Vec::new(),
            follows_noise: false,
            outcomes: [0, 1].map(|side| spots[side].group.log.outcome),
        })
    }

    /// The first statement at which `item` parts by more than rounding, or the work-item that it has
    /// a wrong value from does. With `only_path`, the first at which it goes another way.
    pub fn follow(&mut self, mut item: [u64; 3], only_path: bool) -> Result<Option<Parting>> {
        let (mut notes, mut visited, mut fallback, mut noise) =
            (Vec::new(), Vec::new(), None, None);
        'items: while visited.len() < MOST_HOPS && !visited.contains(&item) {
            visited.push(item);
            let mut pair = Pair { spots: self.entries(item)?, tolerance: self.tolerance };
            let (group, mut garbage) = (pair.spots[0].group.clone(), None);
            if !Pair::suits(&group, &pair.spots[1].group) {
                return crate::invalid(
                    "the two devices preprocess its source differently, so its statements can't be paired",
                );
            }
            let (mut types, name) = (Types::new(&group.table), group.name_of(pair.spots[0].item()));
            loop {
                for own in pair.disagreements(&mut types)? {
                    let place = group.table.place(pair.spots[0].statement().line);
                    let origin = if own.nature == Nature::Load && !only_path {
                        self.origin(&pair.spots[0], &own)?
                    } else {
                        None
                    };
                    match own.nature {
                        Nature::Value if only_path && noise.is_some() => {}
                        Nature::Load | Nature::Garbage | Nature::Order if only_path => {
                            _ = noise.get_or_insert((own, place))
                        }
                        Nature::Noise => _ = noise.get_or_insert((own, place)),
                        Nature::Load if origin.is_some() => {
                            notes.push(format!(
                                "work-item {name} has {} from another, at {place}",
                                own.what.0
                            ));
                            (fallback, item) =
                                (Some((pair.spots.clone(), own)), origin.unwrap_or(item));
                            continue 'items;
                        }
                        // Garbage that is only copied does no harm.
                        Nature::Load | Nature::Garbage => {
                            _ = garbage.get_or_insert((
                                pair.spots.clone(),
                                Disagreement { nature: Nature::Garbage, ..own },
                            ))
                        }
                        _ => {
                            let is_heir = garbage
                                .as_ref()
                                .is_some_and(|first| first.1.what.1[0].is_same(&own.what.1[0]));
                            fallback = if is_heir { garbage } else { Some((pair.spots, own)) };
                            break 'items;
                        }
                    }
                }
                if !pair.advance()? {
                    fallback = garbage.filter(|_| !only_path).or(fallback);
                    break 'items;
                }
            }
        }
        let Some((spots, disagreement)) = fallback else { return Ok(None) };
        notes.drain(1.min(notes.len())..notes.len().saturating_sub(3).max(1.min(notes.len())));
        notes.extend(noise.iter().map(|(own, place)| {
            format!(
                "rounding comes first, at {place}: {} is {} against {}",
                own.what.0, own.what.1[0], own.what.1[1]
            )
        }));
        let parting =
            Self::describe(&spots, Some(disagreement), &mut Types::new(&spots[0].group.table))?;
        Ok(Some(Parting { notes, follows_noise: noise.is_some(), ..parting }))
    }

    /// The statement that stores some bytes of an argument last, as if the two sides parted there.
    pub fn store(
        &mut self,
        bytes: (u32, Span),
        guess: Option<[u64; 3]>,
    ) -> Result<Option<Parting>> {
        let Some(spot) = self.writer(bytes, guess)? else { return Ok(None) };
        let outcomes = self.entries(spot.id())?.map(|own| own.group.log.outcome);
        let parting = Self::describe(
            &[spot.clone(), spot.clone()],
            None,
            &mut Types::new(&spot.group.table),
        )?;
        Ok(Some(Parting { outcomes, ..parting }))
    }
}
