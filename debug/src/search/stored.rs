//! Answering from stored logs, where no device can be asked.

use crate::breakpoint::Bound;
use crate::expr::{Number, Types};
use crate::group::Group;
use crate::spot::Spot;
use crate::{Direction, Error, LogSource, Result, invalid};
use clrewind_format::log::*;
use clrewind_format::{DispatchId, volume};
use rustc_hash::FxHashSet;

/// A probe's first value in each work-item, and each one's marks.
pub type Sampled = [Vec<u8>; 2];

/// Answers `query` from the logs that the trace holds; none if they do not tell.
pub fn search_stored(
    source: &mut dyn LogSource,
    dispatch: DispatchId,
    query: &Query,
) -> Result<Option<(Search, Sampled)>> {
    let (mut logs, mut seen) = (source.stored(dispatch), FxHashSet::default());
    let Some(range) = logs.first().map(|first| first.1.range) else { return Ok(None) };
    logs.retain(|(_, log)| {
        log.range == range && log.truncated.is_empty() && seen.insert(log.group)
    });
    let is_whole = logs.len() as u64 == volume(range.groups());
    let Some((_, worst)) = logs.iter().max_by_key(|own| own.1.outcome.severity()).cloned() else {
        return Ok(None);
    };
    let (outcome, remarks) = (worst.outcome, worst.remarks.clone());
    let mut search = Search {
        dispatch,
        query: query.clone(),
        range,
        outcome,
        remarks,
        hits: Hits::default(),
        subject: None,
        sightings: Vec::new(),
    };
    let mut groups = logs.into_iter().map(|found| Group::new(found, source.interrupt()));
    match query {
        &Query::Writers { argument, span } => {
            for group in groups {
                let group = group?;
                let Some(target) = group.argument_target(argument, span) else { continue };
                for tile in 0..group.log.tiles.len() {
                    let writes = group.writes(tile, None, &target)?;
                    search.hits.items.extend(
                        writes
                            .iter()
                            .map(|write| range.number_of(group.log.item_at(write.mark.item))),
                    );
                    search.hits.items.dedup();
                }
            }
            search.hits.count = search.hits.items.len() as u64;
            search.hits.unavailable = u64::from(!is_whole);
            Ok((is_whole || search.hits.count > 0).then(|| (search, Sampled::default())))
        }
        Query::Findings { .. } | Query::Paths => Ok(None),
        Query::Probe { .. } if !is_whole => Ok(None),
        Query::Probe { place, expression, condition } => {
            let mut probe =
                Probe { marks: vec![0; volume(range.global) as usize], ..Probe::default() };
            let condition = Some(condition.trim()).filter(|condition| !condition.is_empty());
            groups.try_for_each(|group| probe.add(&group?, place, expression, condition))?;
            let Probe { subject: Some(subject), marks, values: [first, least, greatest], .. } =
                probe
            else {
                return invalid("no work-item gets to that statement");
            };
            search.hits.add(
                &subject,
                Samples {
                    start: 0,
                    marks: &marks,
                    first: &first,
                    least: &least,
                    greatest: &greatest,
                },
            );
            Ok(Some((Search { subject: Some(subject), ..search }, [first, marks])))
        }
    }
}

/// What a probe on the device would leave.
#[derive(Default)]
struct Probe {
    subject: Option<Subject>,
    marks: Vec<u8>,
    values: [Vec<u8>; 3],
}

impl Probe {
    fn add(
        &mut self,
        group: &std::rc::Rc<Group>,
        place: &str,
        expression: &str,
        condition: Option<&str>,
    ) -> Result<()> {
        let mut types = Types::new(&group.table);
        let (bound, Some(expr)) =
            Bound::new(&group.table, &mut types, place, condition, Some(expression))?
        else {
            return Ok(());
        };
        for item in 0..group.items() {
            let (mut spot, at) = (
                Spot::start(group, item)?,
                group.log.range.number_of(group.log.item_at(item)) as usize,
            );
            while spot.advance(Direction::Forward)? {
                if !bound.is_at(&spot) {
                    continue;
                }
                let mut evaluator = spot.evaluator(&mut types);
                let holds = bound
                    .condition()
                    .map(|own| evaluator.evaluate(own).and_then(|own| evaluator.truth(&own)))
                    .transpose()?;
                self.marks[at] |= mark::REACHED;
                // The condition may be what keeps it from dividing by zero.
                let value = match evaluator.evaluate(&expr) {
                    Err(Error::Invalid(_)) if holds == Some(Ok(false)) => continue,
                    value => value?,
                };
                let lanes = evaluator.lanes(&value)?;
                let subject = self.subject.get_or_insert_with(|| {
                    let own = &evaluator.types
                        [evaluator.types.lanes(value.ty).map_or(value.ty, |lanes| lanes.0)];
                    let size = if own.shape == Shape::Float { own.size.max(4) } else { own.size };
                    let place = group.table.place(spot.statement().line);
                    let subject = Subject {
                        place,
                        element: Type { size, ..own.clone() },
                        lanes: lanes.len() as u32,
                    };
                    self.values = [(); 3].map(|()| vec![0; self.marks.len() * subject.bytes()]);
                    subject
                });
                let lanes: Result<Vec<_>, _> =
                    lanes.into_iter().take(subject.lanes as usize).collect();
                let (marks, element) = (&mut self.marks[at], &subject.element);
                let lanes = match (holds.unwrap_or(Ok(true)), lanes) {
                    (Ok(false), _) => continue,
                    (Ok(true), Ok(lanes)) if !spot.page.is_past_fault(spot.index) => lanes,
                    _ => {
                        *marks |= mark::UNAVAILABLE;
                        continue;
                    }
                };
                for (lane, number) in lanes.into_iter().enumerate() {
                    *marks |= if number.float().is_nan() { mark::NAN } else { 0 };
                    for (values, wanted) in self.values.iter_mut().zip([
                        None,
                        Some(std::cmp::Ordering::Less),
                        Some(std::cmp::Ordering::Greater),
                    ]) {
                        let bytes = &mut values
                            [at * subject.bytes() + lane * element.size as usize..]
                            [..element.size as usize];
                        let known = Number::from_bits(
                            clrewind_format::words::little_endian(bytes),
                            element,
                        );
                        let beats = wanted.is_some()
                            && (known.float().is_nan()
                                || crate::expr::order(number, known) == wanted);
                        if *marks & mark::MATCHED == 0 || beats {
                            bytes.copy_from_slice(
                                &number.bits(element).to_le_bytes()[..bytes.len()],
                            );
                        }
                    }
                }
                *marks |= mark::MATCHED | mark::REPEATED;
            }
        }
        Ok(())
    }
}
