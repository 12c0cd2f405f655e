//! What goes wrong in an excerpt, and whether it still does after a change.

use crate::diff::{Diff, judge};
use crate::{Error, Excerpt, Lab, Result};
use clrewind_format::compare::Tolerance;
use clrewind_format::history::{History, Survey};
use clrewind_format::log::FindingKind;
use clrewind_format::{Trace, lex};
use clrewind_replay::{
    self as replay, CheckPlan, DeviceChoice, Footprint, Lockstep, Mishap, Replayer,
};
use std::path::Path;
use std::process::{Command, Stdio};

/// How a failure shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Sign {
    /// A result differs from the recorded one.
    #[default]
    Mismatch,
    /// Two devices differ.
    Difference,
    /// The user's command says so.
    Test,
    /// The driver fails.
    #[strum(transparent)]
    Failure(Mishap),
    /// A check finds it.
    #[strum(transparent)]
    Finding(FindingKind),
}

impl serde::Serialize for Sign {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// A failure that shows when an excerpt runs.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Symptom {
    /// How it shows.
    pub kind: Sign,
    /// In words.
    pub message: String,
    /// The dispatch.
    pub dispatch: Option<u64>,
    /// A work-item that shows it.
    pub item: Option<[u64; 3]>,
    /// What tells it from others of its kind: a signal, a compiler's first error, a finding's line.
    #[serde(skip)]
    mark: String,
}

impl Symptom {
    fn new(kind: Sign, message: String, mark: &str) -> Symptom {
        Symptom { kind, message, mark: mark.into(), ..Symptom::default() }
    }

    /// Whether a check has found it.
    pub fn is_finding(&self) -> bool {
        matches!(self.kind, Sign::Finding(_))
    }

    /// Whether it is what has become of `earlier`. A finding's statement may have lost tokens.
    pub(super) fn continues(&self, earlier: &Symptom) -> bool {
        let mut had = lex::tokens(earlier.mark.as_bytes()).into_iter();
        let mut marks = lex::tokens(self.mark.as_bytes())
            .into_iter()
            .filter(|own| own.class == lex::Class::Name);
        self.kind == earlier.kind
            && (self.mark == earlier.mark
                || (self.is_finding() && marks.all(|own| had.any(|old| old.text == own.text))))
    }
}

/// What a check of an excerpt gives.
#[derive(Default)]
pub(super) struct Checkup {
    pub findings: Vec<Symptom>,
    pub footprints: Vec<Footprint>,
}

/// How excerpts are run and judged.
#[derive(Clone)]
pub struct Trial {
    /// Runs the trace that they come from.
    pub lab: Lab,
    /// One device to run on, or two to compare. None stands for the recorded one.
    pub devices: Vec<Option<DeviceChoice>>,
    /// What counts as a difference between two.
    pub tolerance: Tolerance,
    /// A shell command that exits with 0 as long as a trace shows the failure.
    pub test: Option<String>,
}

fn opened<T>(path: &Path, work: impl FnOnce((&History, &Survey)) -> Result<T>) -> Result<T> {
    let trace = Trace::open(path)?;
    let history = History::new(&trace)?;
    work((&history, &history.survey()?))
}

/// A compiler's first complaint, without its place.
fn complaint(log: &str) -> &str {
    let first = log
        .lines()
        .find(|line| line.contains("error:") || line.contains("error "))
        .unwrap_or_default();
    first
        .rsplit_once(|c: char| c.is_ascii_digit())
        .filter(|own| own.1.starts_with(':'))
        .map_or(first.rsplit(": ").next().unwrap_or(first), |own| own.1)
}

impl Trial {
    pub(super) fn replayer(&self, lab: &Lab, side: usize) -> Replayer {
        lab.replayer(self.devices.get(side).and_then(Option::as_ref))
    }

    fn run_test(test: &str, excerpt: &Excerpt, trace: &Path) -> Result<Option<Symptom>> {
        let source = tempfile::Builder::new().suffix(".cl").tempfile()?;
        std::fs::write(
            source.path(),
            excerpt
                .programs
                .values()
                .flat_map(|own| own.files.first())
                .next_back()
                .map_or(&[][..], |own| &own.bytes),
        )?;
        let is_placed = ["{}", "$1", "$@", "CLREWIND_"].iter().any(|word| test.contains(word));
        let mut command = Command::new("sh");
        command
            .arg("-c")
            .arg(test.replace("{}", "\"$1\"") + if is_placed { "" } else { " \"$1\"" })
            .arg("sh")
            .arg(trace);
        command.env("CLREWIND_TRACE", trace).env("CLREWIND_SOURCE", source.path());
        let status =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        Ok(status
            .success()
            .then(|| Symptom::new(Sign::Test, "the test command exits with status 0".into(), "")))
    }

    /// The first build that fails on the last device, if it works on any other.
    fn build(&self, excerpt: &Excerpt, lab: &Lab) -> Result<Option<Symptom>> {
        let attempt = |side| {
            let mut replayer = self.replayer(lab, side);
            let failures =
                excerpt.final_builds().into_iter().map(|id| match replayer.build(id, None) {
                    Ok(failure) => Ok(failure.map(|log| {
                        Symptom::new(Sign::Failure(Mishap::Build), log.clone(), complaint(&log))
                    })),
                    Err(ref error @ replay::Error::Crashed { ref ending, .. }) => {
                        Ok(Some(Symptom::new(
                            Sign::Failure(Mishap::Crash),
                            error.to_string(),
                            &ending.to_string(),
                        )))
                    }
                    Err(error) => Err(Error::from(error)),
                });
            { failures }.find_map(Result::transpose).transpose()
        };
        let last = attempt(self.devices.len().saturating_sub(1))?;
        Ok(if self.devices.len() > 1 && last.is_some() && attempt(0)?.is_some() {
            None
        } else {
            last
        })
    }

    fn compare(&self, lab: &Lab) -> Result<Option<Symptom>> {
        let (mut replayers, mut found) = ([0, 1].map(|side| self.replayer(lab, side)), None);
        let [a, b] = &mut replayers;
        // With both started now, the second does not wait for the first to build.
        let devices =
            Replayer::fitnesses(&mut [a, b]).into_iter().collect::<Result<Vec<_>, _>>()?;
        let devices = devices.try_into().unwrap_or_default();
        let plan = Lockstep { tolerance: self.tolerance, ..Lockstep::default() };
        opened(&lab.settings.trace, |run| {
            Ok(plan.run(run, [a, b], |turns| {
                let sides = turns
                    .each_ref()
                    .map(|own| own.trouble.as_ref().map(|own| complaint(&own.message).to_owned()));
                found = found
                    .take()
                    .or(judge(&turns, &devices, None).ok().flatten().map(|own| (own, sides)));
            })?)
        })?;
        Ok(found.map(|(own, sides)| Symptom {
            dispatch: own.dispatch,
            ..Symptom::new(Sign::Difference, own.message, &format!("{} {sides:?}", own.kind))
        }))
    }

    fn replay(&self, lab: &Lab) -> Result<Option<Symptom>> {
        let exact = Tolerance {
            is_exact: self.tolerance.is_exact || self.devices[0].is_none(),
            ..self.tolerance
        };
        let report = opened(&lab.settings.trace, |run| {
            Ok(self.replayer(lab, 0).replay(run.0, None, exact)?)
        })?;
        if let Some(reason) = report.skipped.first() {
            return Err(Error::Invalid(format!("it can't be replayed: {reason}")));
        }
        let worst = report.mismatches.into_iter().min_by_key(|own| own.kind == Mishap::Data);
        Ok(worst.map(|own| {
            let mark = own.signal.as_deref().unwrap_or(complaint(&own.message));
            let kind =
                if own.kind == Mishap::Data { Sign::Mismatch } else { Sign::Failure(own.kind) };
            Symptom {
                dispatch: own.dispatch,
                ..Symptom::new(
                    kind,
                    own.message.replace("\n  it did not finish in the recording either", ""),
                    mark,
                )
            }
        }))
    }

    /// What a run with no hooks shows.
    pub(super) fn observe(&self, excerpt: &Excerpt, trace: &Path) -> Result<Option<Symptom>> {
        let lab = self.lab.of(trace);
        match (&self.test, excerpt.steps.is_empty(), self.devices.len()) {
            (Some(test), ..) => Trial::run_test(test, excerpt, trace),
            (_, true, _) => self.build(excerpt, &lab),
            (.., 2..) => self.compare(&lab),
            _ => self.replay(&lab),
        }
    }

    /// None if it can't be checked to its end.
    pub(super) fn check(
        &self,
        excerpt: &Excerpt,
        trace: &Path,
        wants_footprints: bool,
    ) -> Result<Option<Checkup>> {
        let dispatches: std::collections::BTreeSet<_> =
            excerpt.dispatches().map(|own| own.id.0).collect();
        let mut checkup = (!dispatches.is_empty()).then(Checkup::default);
        let footprints = if wants_footprints { dispatches.clone() } else { Default::default() };
        let plan = CheckPlan { dispatches, footprints, ..CheckPlan::default() };
        opened(trace, |run| {
            self.replayer(&self.lab.of(trace), 0).check(run, plan, |checked| {
                checkup.take_if(|_| checked.obstacle.is_some() && checked.faults.is_empty());
                let Some(checkup) = &mut checkup else { return Ok(()) };
                checkup.footprints.extend(checked.footprints.into_iter().flatten());
                checkup.findings.extend(checked.faults.into_iter().map(|own| {
                    let message =
                        format!("{}\n{:>5} | {}", own.message, own.at.line, own.at.text.trim());
                    let kind = Sign::Finding(FindingKind::ALL[own.kind]);
                    Symptom {
                        dispatch: Some(checked.dispatch),
                        item: Some(own.at.item),
                        ..Symptom::new(kind, message, &own.at.text)
                    }
                }));
                Ok(())
            })
        })?;
        Ok(checkup)
    }

    /// The excerpt's own failure. If one chosen device differs from the recording and from the recorded
    /// device, the trial compares those two from now on.
    pub(super) fn diagnose(&mut self, excerpt: &Excerpt) -> Result<Option<Symptom>> {
        let file = excerpt.to_scratch()?;
        let mut found = self.observe(excerpt, file.path())?;
        if self.test.is_some() {
            let error = || {
                Error::Invalid(
                    "the test command does not exit with status 0 on the trace as it is".into(),
                )
            };
            return found.ok_or_else(error).map(Some);
        }
        if let ([Some(device)], Some(Sign::Mismatch)) =
            (&self.devices[..], found.as_ref().map(|own| own.kind))
        {
            let both = Trial { devices: vec![None, Some(device.clone())], ..self.clone() };
            if let Ok(Some(difference)) = both.observe(excerpt, file.path()) {
                (*self, found) = (both, Some(difference));
            }
        }
        match &mut found {
            Some(own) if own.kind == Sign::Difference => {
                let first = opened(file.path(), |(history, survey)| {
                    let diff = Diff {
                        history,
                        survey,
                        lab: self.lab.of(file.path()),
                        tolerance: self.tolerance,
                        chosen: None,
                        is_brief: false,
                        announce: &|_| {},
                    };
                    Ok(diff.between([0, 1].map(|side| self.devices[side].as_ref()))?.first)
                })?;
                let Some(first) = first else { return Ok(None) };
                own.message.extend(
                    first
                        .line
                        .zip(first.text)
                        .map(|(line, text)| format!("\n{line:>5} | {}", text.trim())),
                );
                own.item = first.item;
            }
            // The kernel's own fault must not pass for the driver's.
            Some(own) if own.kind == Sign::Failure(Mishap::Crash) && own.dispatch.is_some() => {
                let findings =
                    self.check(excerpt, file.path(), false).ok().flatten().map(|own| own.findings);
                let is_cause = |other: &Symptom| {
                    other.kind == Sign::Finding(FindingKind::OutOfBounds)
                        && other.dispatch == own.dispatch
                };
                if let Some(cause) = findings.into_iter().flatten().find(is_cause) {
                    own.message +=
                        &format!("\nthe kernel has a fault of its own: {}", cause.message);
                    own.item = cause.item;
                }
            }
            Some(own) if own.kind != Sign::Mismatch => {}
            _ => {
                return Ok(self
                    .check(excerpt, file.path(), false)?
                    .and_then(|own| own.findings.into_iter().next())
                    .or(found));
            }
        }
        Ok(found)
    }

    /// The symptom of a changed excerpt, if that is of the same kind as `earlier`. With none before,
    /// it must have none now.
    pub(super) fn keeps(
        &mut self,
        excerpt: &Excerpt,
        earlier: &Option<Symptom>,
    ) -> Result<Option<Option<Symptom>>> {
        let now = match self.diagnose(excerpt) {
            Err(Error::Invalid(_)) => return Ok(None),
            now => now?,
        };
        Ok((now.as_ref().map(|own| &own.kind) == earlier.as_ref().map(|own| &own.kind))
            .then_some(now))
    }
}
