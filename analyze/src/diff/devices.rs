//! One trace on two devices.

use super::{Diff, Difference, Kind, Report};
use crate::Result;
use clrewind_format::compare::other_lines;
use clrewind_format::elements::Differing;
use clrewind_format::{BuildId, DispatchId};
use clrewind_replay::{Agreement, DeviceChoice, Fitness, Lockstep, Mishap, Replayer, Turn};
use std::collections::BTreeMap;

/// The differences of this many kernels are followed to their statement.
const EXAMINED_KERNELS: usize = 8;

/// Fewer dispatches than this are not worth a skim, which runs the first that differs twice.
const SKIMMED_DISPATCHES: usize = 8;

/// What one kernel's dispatches have shown.
#[derive(Default)]
struct Seen {
    /// Its first difference, and for one in its results those and the longer side's seconds.
    first: Option<(Difference, Option<(Differing, f64)>)>,
    /// Of the dispatches that differ only within the tolerance, the first, and the worst with its error.
    noisy: Option<(u64, u64, f64)>,
    seconds: [Vec<f64>; 2],
}

impl Seen {
    fn time(&mut self, seconds: [f64; 2]) {
        self.seconds.iter_mut().zip(seconds).for_each(|(all, own)| all.push(own));
    }
}

/// What differs between the two sides of a turn, or why they can't be compared.
pub(crate) fn judge(
    [a, b]: &[Turn; 2],
    devices: &[Fitness; 2],
    kernel: Option<&str>,
) -> Result<Option<Difference>, String> {
    let new = |kind, message| Difference::new(kind, (a.dispatch, kernel), message);
    for (turn, device) in [a, b].into_iter().zip(devices) {
        let lack = device
            .lacks
            .iter()
            .find(|lack| turn.dispatch.is_some_and(|id| lack.dispatches.contains(&id)));
        match (&turn.trouble, lack) {
            (Some(own), Some(lack)) if !own.kind.is_fatal() => {
                return Err(format!("{} lacks {}", device.name, lack.what));
            }
            (Some(own), _) if own.kind == Mishap::Skipped => return Err(own.message.clone()),
            _ => {}
        }
    }
    Ok(match (&a.trouble, &b.trouble) {
        (Some(x), Some(y)) if (x.kind, x.code) == (y.kind, y.code) => {
            return Err(format!("it fails on both sides: {}", x.message));
        }
        (Some(x), Some(y)) => {
            Some(new(Kind::Failure(y.kind), format!("on A, {}; on B, {}", x.message, y.message)))
        }
        (Some(own), None) => {
            Some(new(Kind::Failure(own.kind), format!("only on A, {}", own.message)))
        }
        (None, Some(own)) => {
            Some(new(Kind::Failure(own.kind), format!("only on B, {}", own.message)))
        }
        _ => b
            .differing
            .first()
            .map(|found| new(Kind::Result, found.to_string()).in_elements(found))
            .or_else(|| {
                let how = other_lines([&a.printed, &b.printed])?;
                Some(new(Kind::Printf, format!("its output {how}")))
            }),
    })
}

impl Diff<'_> {
    /// Runs each dispatch on both devices from the same inputs. None stands for the recorded device.
    pub fn between(&self, choices: [Option<&DeviceChoice>; 2]) -> Result<Report> {
        let [mut leader, mut follower] = choices.map(|device| self.lab.replayer(device));
        let mut found = Replayer::fitnesses(&mut [&mut leader, &mut follower]);
        let devices = [found.remove(0)?, found.remove(0)?];
        devices.iter().for_each(self.announce);
        self.in_lockstep(choices, [leader, follower], &devices)
    }

    pub(super) fn in_lockstep(
        &self,
        choices: [Option<&DeviceChoice>; 2],
        [mut leader, mut follower]: [Replayer; 2],
        devices: &[Fitness; 2],
    ) -> Result<Report> {
        let (mut report, mut kernels) =
            (Report::new(devices.each_ref()), BTreeMap::<(BuildId, &str), Seen>::new());
        let position = |id: &DispatchId| self.survey.dispatch(*id).map(|own| own.position);
        let chosen =
            self.chosen.as_ref().map(|all| all.iter().map(position).collect()).transpose()?;
        let is_long = self.chosen.is_none() && self.survey.dispatches.len() >= SKIMMED_DISPATCHES;
        let agreed = is_long
            .then(|| Agreement::find([&mut leader, &mut follower]))
            .transpose()?
            .unwrap_or_default();
        let skimmed = self.survey.dispatches.iter().filter(|own| own.position < agreed.end);
        report.compared = skimmed.clone().count() as u64;
        let mut last = skimmed.max_by_key(|own| own.position).map(|own| own.id.0);
        for (dispatch, seconds) in agreed.seconds {
            if let Some(kernel) = self.kernel(dispatch) {
                kernels.entry((kernel.build, &kernel.name)).or_default().time(seconds);
            }
        }
        let plan = Lockstep {
            tolerance: self.tolerance,
            chosen,
            agreed: agreed.end,
            ..Lockstep::default()
        };
        plan.run((self.history, self.survey), [&mut leader, &mut follower], |turns| {
            let (dispatch, kernel) =
                (turns[0].dispatch, turns[0].dispatch.and_then(|id| self.kernel(id)));
            let verdict = judge(&turns, devices, kernel.map(|own| own.name.as_str()));
            let Some((dispatch, kernel)) = dispatch.zip(kernel) else {
                return verdict.into_iter().flatten().for_each(|own| report.add(own));
            };
            let (seen, difference) = match verdict {
                Ok(difference) => {
                    (kernels.entry((kernel.build, &kernel.name)).or_default(), difference)
                }
                Err(reason) if reason.is_empty() => return,
                Err(reason) => {
                    report.skipped.entry(reason).or_default().insert(dispatch);
                    return;
                }
            };
            report.compared += 1;
            if turns[0].trouble.as_ref().is_some_and(|own| own.kind.is_fatal()) {
                report.remarks.push(format!(
                    "nothing after dispatch {dispatch} is compared, since A gives it no results"
                ));
            }
            turns[1]
                .noise
                .iter()
                .for_each(|(arg, noise)| report.tolerate(&kernel.name, arg, *noise));
            match (
                difference,
                &mut seen.first,
                turns[1].noise.iter().map(|own| own.1.absolute).reduce(f64::max),
            ) {
                (Some(_), Some(first), _) => first.0.dispatches += 1,
                (Some(own), first, _) => {
                    let elements =
                        turns[1].differing.first().filter(|_| own.kind == Kind::Result).cloned();
                    *first = Some((
                        Difference { since_dispatch: last, ..own },
                        elements.zip(Some(turns[0].seconds.max(turns[1].seconds))),
                    ));
                }
                (None, _, error) => {
                    last = Some(dispatch);
                    seen.time(turns.each_ref().map(|turn| turn.seconds));
                    if let Some(error) = error {
                        let noisy = seen.noisy.get_or_insert((dispatch, dispatch, error));
                        *noisy =
                            if error > 4.0 * noisy.2 { (noisy.0, dispatch, error) } else { *noisy };
                    }
                }
            }
        })?;
        drop(follower);
        let mut kernels = Vec::from_iter(kernels);
        kernels.sort_by_key(|own| own.1.first.as_ref().map(|first| first.0.dispatch));
        for ((_, name), Seen { first, noisy, seconds }) in kernels {
            report.time(name, seconds);
            let is_deep = !self.is_brief && report.differences.len() < EXAMINED_KERNELS;
            let before = first.as_ref().and_then(|own| own.0.dispatch).unwrap_or(u64::MAX);
            let mut noisy = Vec::from_iter(
                noisy.into_iter().flat_map(|own| [own.0, own.1]).filter(|&id| id < before),
            );
            noisy.dedup();
            for dispatch in noisy.into_iter().filter(|_| !self.is_brief) {
                match self.changed_branch(choices, &mut leader, DispatchId(dispatch)) {
                    Ok(found) => found.into_iter().for_each(|own| report.add(own)),
                    Err(error) => report.remarks.push(format!(
                        "the branches of dispatch {dispatch} are not compared: {error}"
                    )),
                }
            }
            if let Some((mut difference, elements)) = first {
                let examined = elements
                    .map(|own| self.examine(choices, &mut leader, &mut difference, own, is_deep));
                difference.notes.extend(
                    examined
                        .and_then(Result::err)
                        .map(|error| format!("it can't be followed further: {error}")),
                );
                report.add(difference);
            }
        }
        Ok(report)
    }
}
