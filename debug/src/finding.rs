//! What a check has found, as the value log shows it, and stopping there.

use crate::breakpoint::Kind;
use crate::group::Group;
use crate::inside::Inside;
use crate::lanes::{Lane, runs};
use crate::spot::Spot;
use crate::{Direction, Location, LogSource, Result, Session, Shown, StepIndex};
use clrewind_format::log::{FindingKind, Query, StatementId};
use clrewind_format::{DispatchId, commas};
use std::collections::BTreeMap;

/// A statement is looked for this many steps before and after the one that a check gave.
const NEARBY_STEPS: usize = 1 << 20;

/// One work-item at the statement of a finding.
#[derive(Debug, Clone)]
pub struct Evidence {
    /// The open calls, innermost first.
    pub stack: Vec<Location>,
    /// What the statement reads.
    pub values: Vec<(String, Shown)>,
    /// At a barrier, who gets there and who does not, in words.
    pub notes: Vec<String>,
}

impl Spot {
    /// The start of this work-item's visit to `statement` that is nearest to `step`. A run that
    /// depends on a race or on garbage may not be there at just that step.
    fn seek(&self, statement: StatementId, step: u64) -> Result<Option<Spot>> {
        for direction in [Direction::Backward, Direction::Forward] {
            let mut spot = self.at(StepIndex(step))?;
            for _ in 0..NEARBY_STEPS {
                if spot.step().statement == statement {
                    return spot.rewound().map(Some);
                }
                if !spot.advance(direction)? {
                    break;
                }
            }
        }
        Ok(None)
    }
}

impl Inside {
    fn attendance(&mut self) -> Result<Vec<String>> {
        let (mut present, mut parted) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (item, lane) in (0..).zip(self.lanes("1")?) {
            match lane {
                Lane::Value(_) => present.push(item),
                Lane::Elsewhere(parting) => parted.entry(parting).or_default().push(item),
            }
        }
        let (group, table) = (&self.spot.group, self.table());
        let list = |items: &[u32]| {
            format!(
                "{} of {} ({})",
                items.len(),
                group.items(),
                runs(items, |item| group.name_of(item))
            )
        };
        let absent = parted.into_iter().map(|(parting, items)| {
            let line = parting.map(|statement| table[statement].line);
            let place = line.map_or("earlier".into(), |line| {
                format!("at {}: {}", table.place(line), table.text(line).trim())
            });
            format!("{} go another way {place}", list(&items))
        });
        Ok([format!("in its work-group, {} get here", list(&present))]
            .into_iter()
            .chain(absent)
            .collect())
    }
}

impl Evidence {
    /// Looks at `item` near `step`. None if its log does not get to `statement`.
    pub fn gather(
        source: &mut dyn LogSource,
        (dispatch, item): (DispatchId, [u64; 3]),
        (statement, step): (StatementId, u64),
        kind: FindingKind,
    ) -> Result<Option<Evidence>> {
        let group = Group::new(source.log(dispatch, Some(item))?, source.interrupt())?;
        let entry = Spot::start(&group, group.log.index_of(item).unwrap_or(0))?;
        let Some(spot) = entry.seek(statement, step)? else { return Ok(None) };
        let (mut inside, mut values) = (Inside::new(spot.clone()), Vec::<(String, Shown)>::new());
        for own in crate::operands::operands(&spot, None, &mut inside.types)? {
            values.extend(
                values.iter().all(|known| known.0 != own.name).then_some((own.name, own.value)),
            );
        }
        let notes =
            if kind == FindingKind::BarrierDivergence { inside.attendance()? } else { Vec::new() };
        Ok(Some(Evidence { stack: inside.backtrace(), values, notes }))
    }
}

/// The findings of one dispatch, for one work-item.
#[derive(Default)]
pub struct Caught {
    whose: Option<(DispatchId, [u64; 3])>,
    /// Its own, by step.
    pub stops: Vec<(u64, String)>,
    /// Where the others are, in words.
    pub elsewhere: Vec<String>,
}

impl Session<'_> {
    /// Brings [`Session::caught`] up to date for the current work-item.
    pub(crate) fn catch_findings(&mut self) -> Result<()> {
        let spot = self.inside()?.spot.clone();
        let is_wanted =
            self.breakpoints.iter().any(|own| own.is_enabled && own.kind == Kind::Findings);
        let whose = is_wanted.then(|| (spot.group.log.dispatch, spot.id()));
        if self.caught.whose == whose {
            return Ok(());
        }
        let mut caught = Caught { whose, ..Caught::default() };
        if let Some((dispatch, item)) = whose {
            let search = self.search(dispatch, &Query::Findings { item })?;
            for own in search.sightings {
                let (text, other) = (
                    format!("{}: {}", own.kind.name(), own.message),
                    search.range.item_at(own.item),
                );
                if other != item {
                    caught.elsewhere.push(format!(
                        "Work-item {} has a finding, {text}.",
                        commas(search.range.used(&other))
                    ));
                } else if let Some(found) = spot.seek(own.statement, own.step)? {
                    caught.stops.push((found.number(), format!("Finding, {text}.")));
                }
            }
            caught.stops.dedup();
            caught.elsewhere.truncate(5);
        }
        self.caught = caught;
        Ok(())
    }
}
