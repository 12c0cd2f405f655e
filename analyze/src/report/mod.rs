//! Part of a run, made fit for a bug report: cut out, cleared of what is private, and made small.

mod cuts;
mod disguise;
mod export;
mod garbage;
mod names;
mod reduce;
mod symptom;

pub use export::Language;
pub use names::Identity;
pub use reduce::Size;
pub use symptom::{Sign, Symptom, Trial};

use crate::{Error, Excerpt, Result};
use clrewind_format::history::{History, Survey};
use clrewind_format::log::{Log, Query, Search};
use clrewind_format::*;
use clrewind_replay::{Focus, Replayer, Setup};
use std::collections::BTreeSet;
use std::fs::File;

/// What a report is about.
#[derive(Debug, Clone)]
pub enum Subject {
    /// These dispatches.
    Dispatches(Vec<DispatchId>),
    /// A build by itself.
    Build(BuildId),
}

/// An excerpt on its way into a report.
pub struct Bundle {
    excerpt: Excerpt,
    /// None if nothing may run.
    trial: Option<Trial>,
    /// What goes wrong in it, if anything shows.
    pub symptom: Option<Symptom>,
    /// What the user should know.
    pub notes: Vec<String>,
}

impl Excerpt {
    /// The step and the memory of each result that no later step changes.
    fn final_outputs(&self, history: &History) -> Vec<(usize, Memory)> {
        let (mut taken, mut found) = (BTreeSet::new(), Vec::new());
        for (at, step) in self.steps.iter().enumerate().rev() {
            if let (Op::Dispatch(dispatch), Some(Completion { status: 0, .. })) =
                (&step.command.op, step.completion)
            {
                found.extend(
                    history
                        .outputs(dispatch)
                        .into_iter()
                        .filter(|own| taken.insert(own.1.id))
                        .map(|own| (at, *own.1)),
                );
            }
        }
        found
    }

    fn dispatch_at(&self, step: usize) -> DispatchId {
        if let Op::Dispatch(own) = &self.steps[step].command.op { own.id } else { DispatchId(0) }
    }

    /// Gives the dispatches their results in `history`: those stored, else those of a replay. Tells
    /// whether any is of a replay.
    fn add_results(
        &mut self,
        (history, survey): (&History, &Survey),
        mut replayer: Option<&mut Replayer>,
    ) -> Result<bool> {
        let mut is_replayed = false;
        for group in self.final_outputs(history).chunk_by(|a, b| a.0 == b.0) {
            let (step, id, mut lost) = (group[0].0, self.dispatch_at(group[0].0), Vec::new());
            for (_, memory) in group {
                match history.stored_bytes(survey.dispatch(id)?.position, memory.id, false)? {
                    Some(bytes) => self.steps[step].results.push((memory.id, bytes)),
                    None => lost.push(*memory),
                }
            }
            if let Some(replayer) = replayer.as_mut().filter(|_| !lost.is_empty()) {
                match replayer.rebuild(id, &lost, false) {
                    Err(clrewind_replay::Error::Crashed { .. }) => {}
                    rebuilt => {
                        self.steps[step].results.extend(lost.iter().map(|own| own.id).zip(rebuilt?))
                    }
                }
                is_replayed = true;
            }
        }
        Ok(is_replayed)
    }

    fn add_calls(&mut self, trace: &Trace) {
        let wanted: BTreeSet<_> = self
            .steps
            .iter()
            .filter(|own| matches!(own.command.op, Op::Dispatch(_)))
            .map(|own| own.command.call.0)
            .collect();
        let (Some(&first), Some(&last)) = (wanted.first(), wanted.last()) else { return };
        let calls = trace
            .numbered_from::<Call>(first)
            .flatten()
            .take_while(|own| own.0 <= last)
            .filter(|own| wanted.contains(&own.0));
        let mut calls: std::collections::BTreeMap<_, _> = calls.collect();
        self.steps.iter_mut().for_each(|own| {
            own.call = calls.remove(&own.command.call.0).filter(|call| call.strings.is_empty())
        });
    }
}

impl Bundle {
    /// Cuts `subject` out of a run, leaves out what tells of `identity`, and with a `trial` runs it.
    pub fn new(
        run @ (history, _): (&History, &Survey),
        subject: &Subject,
        trial: Option<Trial>,
        identity: &Identity,
    ) -> Result<Bundle> {
        let (mut excerpt, mut notes) = (Excerpt::of_run(history), Vec::new());
        match subject {
            Subject::Build(id) => {
                excerpt.add_program(history, *id)?;
                excerpt.run.extent =
                    format!("the build of program {}", history.build(*id)?.program);
            }
            Subject::Dispatches(ids) => {
                let mut replayer = trial.as_ref().map(|own| own.replayer(&own.lab, 0));
                excerpt = Excerpt::cut(run, ids, replayer.as_mut())?;
                let is_replayed = excerpt.add_results(run, replayer.as_mut())?;
                notes.extend(is_replayed.then(|| "the recording does not store all of the results, so some are those of a replay".into()));
                garbage::clear(&mut excerpt, run, replayer.as_mut())?;
                excerpt.add_calls(history.trace);
                excerpt.run.extent = match &ids[..] {
                    [first, .., last] => {
                        format!("{} dispatches from {first} to {last}, extracted", ids.len())
                    }
                    ids => {
                        format!("dispatch {}, extracted", ids.first().copied().unwrap_or_default())
                    }
                };
            }
        }
        identity.learn(&history.notes).hide(&mut excerpt);
        let mut bundle = Bundle { excerpt, trial, symptom: None, notes };
        if let Some(trial) = &mut bundle.trial {
            bundle.symptom = trial.diagnose(&bundle.excerpt)?;
        }
        Ok(bundle)
    }

    fn trial(&self) -> Result<&Trial> {
        self.trial.as_ref().ok_or_else(|| Error::Invalid("that takes running the trace, which was not recorded here\nhelp: if you trust it, give `--device`".into()))
    }

    /// `excerpt` with the results that the first device gives it now.
    fn with_fresh_results(&self, mut excerpt: Excerpt) -> Result<Excerpt> {
        excerpt.steps.iter_mut().for_each(|own| own.results.clear());
        let (file, trial) = (excerpt.to_scratch()?, self.trial()?);
        let trace = Trace::open(file.path())?;
        let history = History::new(&trace)?;
        excerpt.add_results(
            (&history, &history.survey()?),
            Some(&mut trial.replayer(&trial.lab.of(file.path()), 0)),
        )?;
        Ok(excerpt)
    }

    /// Writes it as a trace, with the value logs of the work-groups of `items` in the last dispatch, and of
    /// the one that shows the symptom. Returns what describes the part that can run.
    pub fn write(&mut self, file: File, items: &[[u64; 3]]) -> Result<(u64, file::Seal)> {
        let mut writer = self.excerpt.write(file)?;
        let sealed = (writer.id(), writer.seal());
        let Some(last) = self.excerpt.dispatches().next_back().map(|own| own.id) else {
            return Ok(sealed);
        };
        let (scratch, trial) = (self.excerpt.to_scratch()?, self.trial()?);
        let mut replayer = trial.replayer(&trial.lab.of(scratch.path()), 0);
        let symptom = self.symptom.clone().unwrap_or_default();
        let (failed, culprit) = (symptom.dispatch.unwrap_or(last.0), symptom.item);
        let mut foci = Vec::from_iter(items.iter().map(|&item| (last.0, Focus::Item(item))));
        foci.extend(culprit.map(|item| (failed, Focus::Item(item))));
        for dispatch in [last.0, failed] {
            foci.extend(
                foci.iter().all(|own| own.0 != dispatch).then_some((dispatch, Focus::Default)),
            );
        }
        let (setup, mut stored) =
            (|dispatch| Setup { dispatch, ..Setup::default() }, Vec::<Log>::new());
        for (dispatch, focus) in foci {
            let answer = tempfile::NamedTempFile::new()?;
            if matches!(focus, Focus::Item(item) if stored.iter().any(|own| own.dispatch.0 == dispatch && own.index_of(item).is_some()))
            {
                continue;
            } else if let Err(error) = replayer.log(&setup(dispatch), focus, answer.path()) {
                let reason = error.to_string();
                self.notes.push(format!(
                    "it has no value log: {}",
                    reason.lines().next().unwrap_or_default()
                ));
                return Ok(writer.flush().map(|()| sealed)?);
            }
            let trace = Trace::open(answer.path())?;
            for log in trace.events::<Log>() {
                let log = log?;
                log.blobs().try_for_each(|blob| writer.copy(&trace, blob))?;
                writer.push(&log)?;
                stored.push(log);
            }
        }
        if let Some(item) = culprit.filter(|_| symptom.is_finding()) {
            let answer = tempfile::NamedTempFile::new()?;
            replayer.search(&setup(failed), &Query::Findings { item }, None, answer.path())?;
            Trace::open(answer.path())?
                .events::<Search>()
                .try_for_each(|own| writer.push(&own?))?;
        }
        Ok(writer.flush().map(|()| sealed)?)
    }
}
