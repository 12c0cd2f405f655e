//! Debugging beside a second device that runs the same dispatch on the same inputs.

use crate::expr::Types;
use crate::group::Group;
use crate::inside::Inside;
use crate::parting::{Nature, Pair};
use crate::spot::Spot;
use crate::{LogSource, Result, Session, StepIndex, invalid};
use clrewind_format::DispatchId;
use clrewind_format::compare::Tolerance;
use std::collections::BTreeMap;

/// The differences of at most this many steps of one work-item are kept.
const MOST_STEPS: usize = 100_000;

/// The second device, and how the current work-item differs there.
pub struct Against<'a> {
    source: Box<dyn LogSource + 'a>,
    tolerance: Tolerance,
    /// Its entry there.
    entry: Option<(DispatchId, Spot)>,
    /// By step: what differs, in words, and whether by more than rounding.
    pub steps: BTreeMap<u64, (String, bool)>,
    /// The step after which it goes another way.
    parted: Option<u64>,
}

impl Against<'_> {
    /// The log that it last gave.
    pub fn log(&self) -> Option<&clrewind_format::log::Log> {
        Some(&self.entry.as_ref()?.1.group.log)
    }
}

impl<'a> Session<'a> {
    /// Compares each work-item from now on with its log from `source`.
    pub fn compare_with(
        &mut self,
        source: Box<dyn LogSource + 'a>,
        tolerance: Tolerance,
    ) -> Result<()> {
        self.against =
            Some(Against { source, tolerance, entry: None, steps: BTreeMap::new(), parted: None });
        self.compare()
    }

    /// Brings [`Session::against`] up to date for the current work-item.
    pub(crate) fn compare(&mut self) -> Result<()> {
        let (Ok(spot), Some(against)) =
            (self.inside().map(|own| own.spot.clone()), &mut self.against)
        else {
            return Ok(());
        };
        let (dispatch, item) = (spot.group.log.dispatch, spot.id());
        if against.entry.as_ref().is_some_and(|own| (own.0, own.1.id()) == (dispatch, item)) {
            return Ok(());
        }
        (against.entry, against.parted, against.steps) = Default::default();
        let group =
            Group::new(against.source.log(dispatch, Some(item))?, against.source.interrupt())?;
        if !Pair::suits(&spot.group, &group) {
            return invalid(
                "the two devices preprocess this kernel differently, so its statements can't be paired",
            );
        }
        let entry = Spot::start(&group, group.log.index_of(item).unwrap_or(0))?;
        let mut pair = Pair {
            spots: [Spot::start(&spot.group, spot.item())?, entry.clone()],
            tolerance: against.tolerance,
        };
        let mut types = Types::new(&group.table);
        while against.parted.is_none() {
            for own in pair
                .disagreements(&mut types)?
                .into_iter()
                .take(MOST_STEPS.saturating_sub(against.steps.len()))
            {
                let ((name, [a, b]), is_noise) = (&own.what, own.nature == Nature::Noise);
                let step =
                    against.steps.entry(pair.spots[0].clone().rewound()?.number()).or_default();
                step.0 += &format!(
                    "{name} is {a} here, and {b} there{}\n",
                    if is_noise { ", within the tolerance" } else { "" }
                );
                step.1 |= !is_noise;
                against.parted = (own.nature == Nature::Path).then(|| pair.spots[0].number());
            }
            if !pair.advance()? {
                break;
            }
        }
        against.entry = Some((dispatch, entry));
        Ok(())
    }

    /// The same point on the second device; none if there is none, or it does not get there.
    pub(crate) fn there(&mut self) -> Result<Option<Inside>> {
        self.compare()?;
        let (Ok(here), Some(Against { entry: Some((_, entry)), parted, .. })) =
            (self.inside(), &self.against)
        else {
            return Ok(None);
        };
        let spot = match parted.is_some_and(|step| step < here.spot.number()) {
            true => crate::lanes::counterpart(&here.spot, entry.clone())?,
            false => Some(entry.at(StepIndex(here.spot.number()))?),
        };
        Ok(spot.map(|spot| Inside { frame: here.frame, ..Inside::new(spot) }))
    }
}
