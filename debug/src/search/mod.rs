//! Questions about every work-item: asking them, and going where the answer leads.

mod stored;
mod summary;

pub use stored::{Sampled, search_stored};
pub use summary::Summary;

use crate::breakpoint::Bound;
use crate::{Direction, Error, Result, Session, Shown};
use clrewind_format::DispatchId;
use clrewind_format::log::*;

/// A work-item of each work-group that `find` or `why` may go to, given this answer.
pub fn leads(search: &Search) -> Vec<[u64; 3]> {
    let Search { hits, range, .. } = search;
    let extremes = hits.least.iter().chain(&hits.greatest).flatten().map(|own| own.item);
    let (mut items, most): (Vec<_>, _) = match search.query {
        Query::Probe { .. } => (
            hits.items.first().copied().into_iter().chain(hits.first_nan).chain(extremes).collect(),
            usize::MAX,
        ),
        _ => (hits.items.iter().rev().copied().collect(), crate::why::TRIED_GROUPS),
    };
    items.dedup_by_key(|&mut item| range.group_of(range.item_at(item)));
    items.into_iter().take(most).map(|item| range.item_at(item)).collect()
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
                let holds = bound.condition().map_or(condition.is_none(), |own| {
                    let mut evaluator = spot.evaluator(types);
                    matches!(
                        evaluator.evaluate(own).and_then(|own| evaluator.truth(&own)),
                        Ok(Ok(true))
                    )
                });
                let has = match (&wanted, &expr) {
                    (Some(wanted), Some(expr)) => {
                        spot.value_of(expr, types)?.is_some_and(|own| own.has(wanted))
                    }
                    (wanted, _) => wanted.is_none(),
                };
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
