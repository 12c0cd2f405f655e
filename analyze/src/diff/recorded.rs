//! One device against the results that a trace holds.

use super::{Diff, Difference, Kind, Report, recorded_device};
use crate::Result;
use crate::lab::Live;
use clrewind_format::DispatchId;
use clrewind_format::compare::Tolerance;
use clrewind_format::elements::Differing;
use clrewind_replay::{DeviceChoice, Fitness, Mishap, Mismatch, Replayer};

impl Diff<'_> {
    /// What only one device can tell: who stores the element, and where the trace has a log, more.
    fn locate(
        &self,
        device: Option<&DeviceChoice>,
        difference: &mut Difference,
        found: &Differing,
    ) -> Result<()> {
        let dispatch = DispatchId(difference.dispatch.unwrap_or(0));
        let mut lives = [(); 2].map(|()| Live::new(&self.lab, device, dispatch));
        let Some(store) = self.store(&mut lives, dispatch, found)? else { return Ok(()) };
        lives[0] = Live::stored(&self.lab, dispatch)?;
        let item = store.stack.first().map(|at| at.item).unwrap_or_default();
        let parting = self.sides(&mut lives, dispatch).follow(item, false).ok().flatten();
        difference.is_certain = parting.is_some();
        difference.notes.extend(parting.is_none().then(|| {
            "this is the statement that stores it; to find where the two sides part, the recorded device must run it, or have stored its log with `clrewind log`".into()
        }));
        difference.place(parting.unwrap_or(store));
        Ok(())
    }

    fn take(
        &self,
        report: &mut Report,
        (device, fitness): (Option<&DeviceChoice>, &Fitness),
        mismatch: Mismatch,
    ) {
        let Mismatch { kind, dispatch, kernel, message, differing, since_dispatch, .. } = &mismatch;
        let lack = fitness
            .lacks
            .iter()
            .find(|lack| dispatch.is_some_and(|id| lack.dispatches.contains(&id)));
        if let Some(lack) = lack.filter(|_| matches!(kind, Mishap::Build | Mishap::Error)) {
            report
                .skipped
                .entry(format!("{} lacks {}", fitness.name, lack.what))
                .or_default()
                .extend(&lack.dispatches);
            return;
        }
        if let Some(known) = report
            .differences
            .iter_mut()
            .chain(&mut report.excused)
            .find(|own| own.kernel == *kernel && kernel.is_some())
        {
            known.dispatches += u64::from(known.dispatch != *dispatch);
            return;
        }
        let is_noise = mismatch.may_be_noise && !report.tolerated.is_empty();
        let kind = match kind {
            _ if is_noise => Kind::Rounding,
            Mishap::Data => Kind::Result,
            other => Kind::Failure(*other),
        };
        let mut difference = Difference::new(
            kind,
            (*dispatch, kernel.as_deref()),
            differing.as_ref().map_or(message.clone(), Differing::to_string),
        );
        (difference.arg, difference.since_dispatch) = (mismatch.arg.clone(), *since_dispatch);
        difference.notes.extend(mismatch.may_be_noise.then(|| "the trace has only hashes of these floats, so no tolerance can be applied; `record --snapshot all` keeps them".into()));
        if let Some(found) = differing {
            difference = difference.in_elements(found);
            let is_sure = *since_dispatch == dispatch.and_then(|id| id.checked_sub(1));
            let located = (is_sure && !self.is_brief && report.differences.is_empty())
                .then(|| self.locate(device, &mut difference, found));
            difference.notes.extend(
                located
                    .and_then(Result::err)
                    .map(|error| format!("it can't be followed further: {error}")),
            );
            difference.notes.extend((!is_sure).then(|| "the trace has no results of the dispatches just before, so one of those may be at fault".into()));
        }
        report.add(difference);
    }

    /// Compares `device`, or the recorded one, with the recording. Where they differ and the recorded
    /// device is here, it fills in what the trace does not hold.
    pub fn against_recording(&self, device: Option<&DeviceChoice>) -> Result<Report> {
        let mut target = self.lab.replayer(device);
        let fitness = Replayer::fitnesses(&mut [&mut target]).remove(0)?;
        (self.announce)(&fitness);
        let mut report = Report::new([&recorded_device(self.history), &fitness]);
        let chosen =
            self.chosen.as_ref().map_or(vec![None], |all| all.iter().copied().map(Some).collect());
        let replays = chosen
            .iter()
            .map(|&id| target.replay(self.history, id, self.tolerance))
            .collect::<Result<Vec<_>, _>>()?;

        let mut original = self.lab.replayer(None);
        let differs = replays.iter().any(|own| !own.mismatches.is_empty() || !own.noise.is_empty());
        if let Some(Ok(recorded)) = (differs && device.is_some())
            .then(|| Replayer::fitnesses(&mut [&mut original]).remove(0))
        {
            let closer =
                self.in_lockstep([None, device], [original, target], &[recorded, fitness.clone()])?;
            let exact = Tolerance { is_exact: true, ..self.tolerance };
            let mut again = self.lab.replayer(None);
            // If no dispatch differs by itself, rounding has added up, unless that device has changed too.
            if closer.first.is_some()
                || chosen.iter().all(|&id| {
                    again.replay(self.history, id, exact).is_ok_and(|own| own.mismatches.is_empty())
                })
            {
                return Ok(Report { sides: report.sides, properties: report.properties, ..closer });
            }
        }
        for replay in replays {
            if replay.is_void() {
                let all = self
                    .survey
                    .dispatches
                    .iter()
                    .map(|own| own.id)
                    .filter(|id| self.chosen.as_ref().is_none_or(|all| all.contains(id)));
                report
                    .skipped
                    .insert("they can't be replayed".into(), all.map(|id| id.0).collect());
            } else {
                report.compared += self.chosen.as_ref().map_or(replay.dispatches, |_| 1);
            }
            for (dispatch, arg, noise) in &replay.noise {
                report.tolerate(self.kernel(*dispatch).map_or("", |own| &own.name), arg, *noise);
            }
            replay
                .mismatches
                .into_iter()
                .for_each(|own| self.take(&mut report, (device, &fitness), own));
            for dispatch in replay.varying {
                let kernel = self.kernel(dispatch).map(|own| own.name.as_str());
                if report.excused.iter().all(|own| own.kernel.as_deref() != kernel) {
                    report.add(Difference::new(
                        Kind::Nondeterministic,
                        (Some(dispatch), kernel),
                        "its runs on B differ from each other".into(),
                    ));
                }
            }
            report.remarks.extend(replay.skipped);
            let unchecked = replay.outcomes.unchecked;
            report.remarks.extend((unchecked > 0).then(|| {
                format!(
                    "the trace has no result that confirms {unchecked} of its dispatches and reads"
                )
            }));
        }
        Ok(report)
    }
}
