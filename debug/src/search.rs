//! Questions about every work-item: asking them, answering them from stored logs, and showing the
//! answers.

use crate::breakpoint::Bound;
use crate::expr::{Number, Types};
use crate::group::Group;
use crate::spot::Spot;
use crate::{Direction, Error, LogSource, Result, Session, Shown, invalid};
use clrewind_format::log::*;
use clrewind_format::{DispatchId, commas, volume};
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
            let mut probe = Probe { items: volume(range.global) as usize, ..Probe::default() };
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
    items: usize,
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
                let value = evaluator.evaluate(&expr)?;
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
                    (self.marks, self.values) = (
                        vec![0; self.items],
                        [(); 3].map(|()| vec![0; self.items * subject.bytes()]),
                    );
                    subject
                });
                let holds = bound
                    .condition()
                    .map(|own| evaluator.evaluate(own).and_then(|own| evaluator.truth(&own)))
                    .transpose()?;
                let lanes: Result<Vec<_>, _> =
                    lanes.into_iter().take(subject.lanes as usize).collect();
                let (marks, element) = (&mut self.marks[at], &subject.element);
                *marks |= mark::REACHED;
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

/// A probe's answer, as front ends show it.
pub struct Summary {
    /// The counts, the first match and the extremes, by name.
    pub fields: Vec<(String, Shown)>,
    /// The same in lines of text.
    pub text: String,
    /// The work-items with the least and the greatest element.
    pub(crate) extremes: [Option<([u64; 3], Shown)>; 2],
}

impl Summary {
    /// Describes the answer to a [`Query::Probe`].
    pub fn of(search: &Search) -> Result<Summary> {
        let (Search { hits, range, .. }, Query::Probe { expression, condition, .. }) =
            (search, &search.query)
        else {
            return invalid("that search is not a probe");
        };
        let is_number = |own: &&Subject| {
            matches!(
                (&own.element.shape, own.element.size),
                (Shape::Float, 4 | 8) | (Shape::Int { .. }, 1 | 2 | 4 | 8)
            )
        };
        let Some(Subject { place, element, .. }) = search.subject.as_ref().filter(is_number) else {
            return Err(clrewind_format::Error::damaged("a probe has no type").into());
        };
        let none = || Shown::Unavailable("no work-item has one".into());
        let number = |bits: u64| Number::from_bits(bits, element);
        let value = |lanes: Vec<Option<u64>>| {
            let mut lanes: Vec<_> = lanes
                .into_iter()
                .map(|bits| bits.map_or_else(none, |bits| Shown::of(number(bits), element)))
                .collect();
            if lanes.len() > 1 && hits.count > 0 {
                Shown::Vector(lanes)
            } else {
                lanes.pop().unwrap_or_else(none)
            }
        };
        let name = |item: u64| commas(range.used(&range.item_at(item)));
        let id =
            |item: u64| Shown::Array(range.item_at(item).map(|id| Shown::Int(id.into(), 8)).into());
        let ends = [(&hits.least, 1), (&hits.greatest, -1)];
        let [least, greatest] =
            ends.map(|(lanes, _)| value(lanes.iter().map(|own| own.map(|own| own.bits)).collect()));
        let extremes = ends.map(|(lanes, sign)| {
            let order = |a: &&Extreme, b: &&Extreme| {
                (sign
                    * crate::expr::order(number(a.bits), number(b.bits))
                        .map_or(0, |order| order as i32))
                .cmp(&0)
            };
            lanes.iter().flatten().min_by(order).copied()
        });
        let first = value(hits.first.iter().copied().map(Some).collect());

        let condition = if condition.trim().is_empty() {
            String::new()
        } else {
            format!(" with `{}`", condition.trim())
        };
        // `find` with only a condition probes a constant.
        let is_shown = expression != "1";
        let (count, all) = (hits.count, volume(range.global));
        let shown = if condition.is_empty() { hits.reached } else { count };
        let mut text = format!("{shown} of {all} work-items get to {place}{condition}");
        text += &if condition.is_empty() || hits.reached == all {
            ".\n".into()
        } else {
            format!("; {} get there at all.\n", hits.reached)
        };
        if let Some(&item) = hits.items.first() {
            let value =
                if is_shown { format!(", where {expression} = {first}") } else { String::new() };
            text += &format!("First: work-item {}{value}\n", name(item));
            let listed: Vec<_> =
                hits.items.iter().skip(1).take(8).map(|&item| name(item)).collect();
            let more = if count > listed.len() as u64 + 1 { " ..." } else { "" };
            text.extend(
                (!listed.is_empty() && !condition.is_empty())
                    .then(|| format!("Next: {}{more}\n", listed.join("  "))),
            );
        }
        for (word, value, extreme) in
            [("Minimum", &least, extremes[0]), ("Maximum", &greatest, extremes[1])]
        {
            text.extend(extreme.filter(|_| is_shown).map(|extreme| {
                let own = Shown::of(number(extreme.bits), element);
                match value {
                    Shown::Vector(_) => format!(
                        "{word} of each element: {value}; work-item {} has the {own}\n",
                        name(extreme.item)
                    ),
                    _ => format!("{word}: {value}, in work-item {}\n", name(extreme.item)),
                }
            }));
        }
        text.extend(
            hits.first_nan
                .map(|item| format!("NaN: in {} work-items, first in {}\n", hits.nans, name(item))),
        );
        text.extend((hits.unavailable > 0).then(|| {
            format!(
                "Left out: visits with no value, past a fault or for reading outside an object, in {} of the work-items\n",
                hits.unavailable
            )
        }));

        let record = |fields: Vec<(&str, Shown)>| {
            fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
        };
        let total = |count: u64| Shown::Int(count.into(), 8);
        let fields = record(vec![
            ("count", total(count)),
            (
                "first",
                hits.items.first().map_or_else(none, |&item| {
                    Shown::Record(record(vec![("item", id(item)), ("value", first)]))
                }),
            ),
            ("min", least),
            ("max", greatest),
            ("min_item", extremes[0].map_or_else(none, |own| id(own.item))),
            ("max_item", extremes[1].map_or_else(none, |own| id(own.item))),
            ("nans", total(hits.nans)),
            ("first_nan", hits.first_nan.map_or_else(none, id)),
            ("items", Shown::Array(hits.items.iter().copied().map(id).collect())),
            ("reached", total(hits.reached)),
            ("unavailable", total(hits.unavailable)),
        ]);
        let extremes = extremes.map(|own| {
            own.map(|own| (range.item_at(own.item), Shown::of(number(own.bits), element)))
        });
        Ok(Summary { fields, text, extremes })
    }
}

/// The work-item that `find` goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    First,
    Least,
    Greatest,
    Nan,
}

impl Session<'_> {
    pub(crate) fn search(&mut self, dispatch: DispatchId, query: &Query) -> Result<Search> {
        match self.source.search(dispatch, query) {
            Err(Error::Offline(offline)) => {
                match search_stored(&mut *self.source, dispatch, query)? {
                    Some((search, _))
                        if search.subject.is_none() && search.hits.unavailable > 0 =>
                    {
                        let help = offline.lines().last().unwrap_or_default();
                        Ok(Search {
                            remarks: vec![format!(
                                "note: work-groups with no stored log may write it too\n{help}"
                            )],
                            ..search
                        })
                    }
                    found => found.map(|own| own.0).ok_or(Error::Offline(offline)),
                }
            }
            found => found,
        }
    }

    /// The global ids of work-items that write some bytes.
    pub(crate) fn writers(
        &mut self,
        dispatch: DispatchId,
        query: &Query,
    ) -> Result<(Vec<[u64; 3]>, Search)> {
        let search = self.search(dispatch, query)?;
        Ok((search.hits.items.iter().map(|&item| search.range.item_at(item)).collect(), search))
    }

    /// Probes every work-item of this dispatch, and goes to the one that `pick` asks for, at the
    /// visit where it has that value. Tells whether there was one.
    pub(crate) fn find(
        &mut self,
        [place, expression, condition]: [&str; 3],
        pick: Pick,
    ) -> Result<(Summary, bool)> {
        let dispatch = self.inside()?.spot.group.log.dispatch;
        let query = Query::Probe {
            place: place.into(),
            expression: expression.into(),
            condition: condition.into(),
        };
        let search = self.search(dispatch, &query)?;
        let summary = Summary::of(&search)?;
        self.notes.extend(
            search
                .remarks
                .iter()
                .filter(|_| search.outcome != Outcome::Identical)
                .map(|remark| format!("note: {remark}")),
        );
        let found = match pick {
            Pick::First => {
                search.hits.items.first().map(|&item| (search.range.item_at(item), None))
            }
            Pick::Nan => search
                .hits
                .first_nan
                .map(|item| (search.range.item_at(item), Some(Shown::Float(f64::NAN, 4)))),
            _ => summary.extremes[usize::from(pick == Pick::Greatest)]
                .clone()
                .map(|(item, value)| (item, Some(value))),
        };
        let Some((item, wanted)) = found else { return Ok((summary, false)) };
        let mut spot = match self.entry(dispatch, Some(item)) {
            Err(Error::Offline(problem)) => {
                self.notes.push(problem);
                return Ok((summary, false));
            }
            entry => entry?,
        };
        self.go(spot.clone());
        let (types, condition) =
            (&mut self.inside_mut()?.types, Some(condition).filter(|own| !own.is_empty()));
        // The device knows functions and macros that expressions here do not.
        let (bound, expr) =
            match Bound::new(&spot.group.table, types, place, condition, Some(expression)) {
                Ok(found) => found,
                Err(_) => Bound::new(&spot.group.table, types, place, None, None)?,
            };
        let (mut visits, mut first, mut exact) = (0, None, None);
        while exact.is_none() && spot.advance(Direction::Forward)? {
            if bound.is_at(&spot) {
                visits += 1;
                first.get_or_insert_with(|| spot.clone());
                let mut value_of =
                    |expr: Option<_>| expr.map_or(Ok(None), |expr| spot.value_of(expr, types));
                let holds = condition.is_none()
                    || value_of(bound.condition())?.is_some_and(|own| {
                        own.unavailable().is_none() && !own.has(&Shown::Int(0, 4))
                    });
                let has = wanted.as_ref().map_or(Ok(true), |wanted| {
                    value_of(expr.as_ref()).map(|own| own.is_some_and(|own| own.has(wanted)))
                })?;
                exact = (holds && has).then(|| spot.clone());
            }
        }
        self.notes.extend((exact.is_none() && visits > 1).then(|| {
            "This is its first visit here; the one that matched may be a later one.".into()
        }));
        exact.or(first).into_iter().for_each(|spot| self.go(spot));
        Ok((summary, true))
    }
}
