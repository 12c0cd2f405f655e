//! Following a value back to what wrote it: a statement in any work-item of any dispatch, or a call.

use crate::access::{Action, Home, Mark};
use crate::group::Group;
use crate::memory::{Cell, View};
use crate::operands::{Lead, narrow, operands};
use crate::run::HostStop;
use crate::spot::Spot;
use crate::writes::{Target, Write};
use crate::{Direction, Reason, Result, Session, Shown, invalid};
use clrewind_format::log::{Query, Role};
use clrewind_format::{DispatchId, Space};
use std::rc::Rc;

/// Of several work-groups that write the same bytes, this many are logged to find the last.
pub const TRIED_GROUPS: usize = 4;

pub(crate) enum Cause {
    Write(Rc<Group>, Write),
    Return(Spot),
    Call(Box<HostStop>),
}

/// Whether a write leaves the `value` of `target`, as far as both are known.
fn leaves(write: &Write, target: &Target, value: &[Cell]) -> bool {
    let pairs = target.bytes.clone().zip(value).map(|(byte, cell)| (write.cell(byte), cell));
    pairs.into_iter().all(|pair| !matches!(pair, (Some(Ok(a)), Ok(b)) if a != *b))
}

/// Orders writes of one interval from the latest, with `own` before the other work-items.
fn lateness(write: &Write, own: Option<u32>) -> impl Ord + use<> {
    (Some(write.mark.item) != own, std::cmp::Reverse(write.mark))
}

impl Session<'_> {
    /// Goes to what wrote the value of `text`, which is a place in memory, or `$N` or `NAME()` for
    /// an operand of the last answer. Returns its name and value.
    pub(crate) fn why(&mut self, text: &str) -> Result<(String, Shown)> {
        let (name, mut value, lead) = self.lead(text)?;
        let asked = match &lead {
            Lead::Memory { spot, pointer, ty, .. } => {
                Some((spot.group.log.table.clone(), (*pointer, *ty)))
            }
            Lead::Returned(_) => None,
        };
        let cause = match lead {
            Lead::Returned(spot) => Cause::Return(spot),
            Lead::Memory { spot, now, pointer, size, ty, is_load } => {
                let target =
                    spot.group.target(pointer, size).filter(|target| !target.bytes.is_empty());
                let Some(target) = target else {
                    return invalid(format!("{name} lies outside any object, so nothing wrote it"));
                };
                match self.cause(&spot.group, now, &target, is_load)? {
                    Some(Cause::Write(group, write))
                        if group.log.dispatch == spot.group.log.dispatch =>
                    {
                        // The write may come later, or be certain only in the work-item that made it.
                        let mut cells = View { group: &spot.group, now }.read(pointer, size)?;
                        if value.unavailable().is_some()
                            || !(is_load || leaves(&write, &target, &cells))
                        {
                            write.apply(&target, &mut cells);
                            value = spot
                                .evaluator(&mut self.inside_mut()?.types)
                                .show_bytes(ty, &cells);
                        }
                        Cause::Write(group, write)
                    }
                    Some(cause) => cause,
                    None => {
                        return invalid(format!(
                            "{name} = {value}, and nothing wrote it before this point"
                        ));
                    }
                }
            }
        };
        let (start, end) = match cause {
            Cause::Call(stop) => {
                self.operands.clear();
                self.stop_at(*stop, Reason::Step);
                return Ok((name, value));
            }
            Cause::Return(spot) => (spot.rewound()?, None),
            Cause::Write(group, write) => {
                (Spot::before(&group, write.mark)?.rewound()?, Some(write.mark))
            }
        };
        self.go(start.clone());
        let types = &mut self.inside_mut()?.types;
        let mut read = operands(&start, end, types)?;
        if let Some((mark, (_, wanted))) =
            end.zip(asked).filter(|own| own.1.0 == start.group.log.table)
        {
            narrow(&mut read, (&start.group, mark), wanted, types)?;
        }
        self.operands = read;
        Ok((name, value))
    }

    fn lead(&mut self, text: &str) -> Result<(String, Shown, Lead)> {
        let listed = match text.strip_prefix('$') {
            Some(number) => Some(
                number
                    .parse()
                    .ok()
                    .and_then(|number: usize| self.operands.get(number.checked_sub(1)?)),
            ),
            // By its name too, while the user has not moved.
            None => {
                let here = self.inside()?.spot.clone();
                let is_here = |lead: &Lead| match lead {
                    Lead::Memory { spot, .. } => spot.clone().rewound().is_ok_and(|own| {
                        Rc::ptr_eq(&own.group, &here.group) && own.mark() == here.mark()
                    }),
                    Lead::Returned(_) => true,
                };
                self.operands
                    .iter()
                    .rfind(|own| own.name == text && own.lead.as_ref().is_some_and(is_here))
                    .map(Some)
            }
        };
        match listed {
            Some(None) => return invalid(format!("the last `why` listed no operand {text}")),
            Some(Some(operand)) => {
                let lead = operand
                    .lead
                    .clone()
                    .map(|lead| (operand.name.clone(), operand.value.clone(), lead));
                return lead.map_or_else(|| invalid("only the sampler knows which pixels that was; `why pixel(IMAGE, X, Y)` follows one"), Ok);
            }
            None => {}
        }
        let inside = self.inside_mut()?;
        let (expr, spot) = (inside.parse(text)?, inside.spot.clone());
        let mut evaluator = inside.evaluator(inside.frame);
        let value = evaluator.evaluate(&expr)?;
        let Some(pointer) = value.place() else {
            return invalid(format!(
                "`{text}` is worked out here, so nothing wrote it; ask about a variable or an element in it"
            ));
        };
        let (shown, size, ty) = (evaluator.show(&value)?, evaluator.types[value.ty].size, value.ty);
        // If the statement about to run loads it, that load is what the user means.
        let loads = operands(&spot, None, &mut inside.types)?.into_iter();
        let mut loads = loads.filter(|own| matches!(own.lead, Some(Lead::Memory { pointer: at, size: bytes, is_load: true, .. }) if (at, bytes) == (pointer, size)));
        Ok(
            match loads.next().filter(|_| spot.group.table[pointer.object].space != Space::Private)
            {
                Some(crate::operands::Operand { value, lead: Some(lead), .. }) => {
                    (text.to_owned(), value, lead)
                }
                _ => (
                    text.to_owned(),
                    shown,
                    Lead::Memory { now: spot.mark(), spot, pointer, size, ty, is_load: false },
                ),
            },
        )
    }

    /// What wrote `target` as it is at `now`. `is_load` if it is read there.
    fn cause(
        &mut self,
        group: &Rc<Group>,
        now: Mark,
        target: &Target,
        is_load: bool,
    ) -> Result<Option<Cause>> {
        let (found, own) =
            (|write| Some(Cause::Write(group.clone(), write)), group.own_write(now, target)?);
        let (variable, dispatch) = (&group.table[target.object], group.log.dispatch);
        if let Home::Private(_) = target.home {
            let entry = Spot::start(group, now.item)?.mark();
            return Ok(match own.filter(|own| !own.is_declaration()) {
                Some(write) if write.mark.position() < entry.position() => {
                    let outer = group
                        .table
                        .visible(variable.outer)
                        .filter(|&id| group.table[id].role == Role::Parameter);
                    Some(Cause::Call(self.run.setter(dispatch, outer.count())?.into()))
                }
                write => write.and_then(found),
            });
        }
        if variable.role == Role::Program
            || (variable.space == Space::Constant && variable.role == Role::Local)
        {
            return own.map_or_else(
                || {
                    invalid(format!(
                        "`{}` has that value from its definition, or from an earlier dispatch",
                        variable.name
                    ))
                },
                |own| Ok(found(own)),
            );
        }
        let value = self.value_read(group, now, target, is_load)?;
        let is_known = value.iter().all(Result::is_ok);
        let fits = |write: &Write| leaves(write, target, &value);
        let is_before = |own: &Write| {
            own.mark.interval < now.interval
                || (own.mark.item == now.item && own.mark.position() < now.position())
        };
        let earlier = match own.filter(|own| own.mark.interval == now.interval) {
            Some(own) => Some(own),
            None => group.nearest_write(target, (now.interval, Direction::Backward), |own| {
                is_before(own).then(|| (!fits(own), lateness(own, Some(now.item))))
            })?,
        };
        let meanwhile = |own: &Write| {
            (own.mark.interval == now.interval && own.mark.item != now.item && fits(own))
                .then(|| lateness(own, None))
        };
        let meanwhile =
            group.nearest_write(target, (now.interval, Direction::Backward), meanwhile)?;
        let view = View { group, now };
        let input = target
            .bytes
            .clone()
            .map(|byte| view.stored(target.home, byte, false))
            .collect::<Result<Vec<_>>>()?;
        let is_input = earlier.is_none()
            && (group.extent(target.object).is_some()
                || input.iter().zip(&value).all(|(a, b)| *a == b.ok()));
        match (earlier, meanwhile) {
            (Some(earlier), _) if is_known && fits(&earlier) => return Ok(found(earlier)),
            _ if is_load && is_input => return self.before_dispatch(group, target),
            (Some(earlier), _) if earlier.mark.interval == now.interval && !is_load => {
                return Ok(found(earlier));
            }
            (_, Some(write)) | (Some(write), _) if fits(&write) => return Ok(found(write)),
            _ => {}
        }
        let later = group.nearest_write(target, (u32::MAX, Direction::Backward), |own| {
            Some(lateness(own, None))
        })?;
        if let Some(query) = group.writers_query(target).filter(|_| later.is_none() || is_load)
            && let Some(cause) = self.last_writer(
                dispatch,
                &query,
                is_load.then_some(&value[..]),
                Some(group.log.group),
            )?
        {
            return Ok(Some(cause));
        }
        let before = if variable.space == Space::Local {
            None
        } else {
            self.before_dispatch(group, target)?
        };
        if let Some(later) = &later {
            let (spot, name) = (Spot::before(group, later.mark)?, group.name_of(later.mark.item));
            self.notes.push(match before {
                Some(_) => format!(
                    "Later in dispatch {dispatch}, work-item {name} writes it too, at step {}.",
                    spot.number()
                ),
                None => {
                    "Nothing had written it by then, so this is the last write that comes later."
                        .into()
                }
            });
        }
        Ok(before.or(later.and_then(found)))
    }

    /// The bytes of `target` as the work-item has them at `now`, or as the record there found them.
    fn value_read(
        &self,
        group: &Group,
        now: Mark,
        target: &Target,
        is_load: bool,
    ) -> Result<Vec<Cell>> {
        let accesses = group.accesses(now.tile as usize, target.home, Some(now.item))?;
        let old = |byte| {
            accesses
                .all(byte)
                .find(|own| own.mark == now && own.action == Action::Atomic)
                .map(|own| Ok(own.old[byte as usize % 4]))
        };
        if let Some(old) = target.bytes.clone().map(old).collect::<Option<_>>().filter(|_| is_load)
        {
            return Ok(old);
        }
        let start = group.home(target.object).map_or(0, |home| home.1.start);
        let pointer = clrewind_format::log::Pointer {
            object: target.object,
            offset: (target.bytes.start - start) as i64,
        };
        View { group, now: Mark { at: now.at + u32::from(is_load), ..now } }
            .read(pointer, target.bytes.end - target.bytes.start)
    }

    /// The write in a whole dispatch that left `value`, or else what the bytes ended with.
    pub(crate) fn last_writer(
        &mut self,
        dispatch: DispatchId,
        query: &Query,
        value: Option<&[Cell]>,
        skipped: Option<[u64; 3]>,
    ) -> Result<Option<Cause>> {
        let &Query::Writers { argument, span } = query else { return Ok(None) };
        let (mut items, search) = self.writers(dispatch, query)?;
        items.retain(|&item| Some(search.range.group_of(item)) != skipped);
        items.sort_by_key(|&item| {
            std::cmp::Reverse(clrewind_format::number_in(
                search.range.groups(),
                search.range.group_of(item),
            ))
        });
        items.dedup_by_key(|item| search.range.group_of(*item));
        let (mut fallback, count) = (None, search.hits.count);
        self.notes.extend(
            (count > 1).then(|| format!("{count} work-items of dispatch {dispatch} write it.")),
        );
        for item in items.into_iter().take(TRIED_GROUPS) {
            let entry = self.entry(dispatch, Some(item))?;
            let (group, view) = (&entry.group, entry.view());
            let Some(target) = group.argument_target(argument, span) else { continue };
            let last = target.bytes.clone().map(|byte| {
                Ok(view.stored(target.home, byte, true)?.ok_or(crate::Missing::NotLogged))
            });
            let value =
                value.map_or_else(|| last.collect::<Result<_>>(), |value| Ok(value.to_vec()))?;
            let from = (u32::MAX, Direction::Backward);
            if let Some(write) = group.nearest_write(&target, from, |own| {
                leaves(own, &target, &value).then(|| lateness(own, None))
            })? {
                return Ok(Some(Cause::Write(group.clone(), write)));
            }
            if fallback.is_none() {
                fallback = group
                    .nearest_write(&target, from, |own| Some(lateness(own, None)))?
                    .map(|write| (entry.id(), write));
            }
        }
        let Some((item, write)) = fallback else { return Ok(None) };
        self.notes.push(
            "This one stored another value: the writes have no order, and the last was not found."
                .into(),
        );
        Ok(Some(Cause::Write(self.entry(dispatch, Some(item))?.group, write)))
    }
}
