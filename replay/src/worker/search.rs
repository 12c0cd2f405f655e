//! Questions about every work-item: probes, and the search for writers.

use super::verdict::{Trial, Verdict};
use super::{Failure, Result};
use clrewind_format::log::*;
use clrewind_format::volume;
use clrewind_instrument::control::{Pathfinding, Probing, Tracking};
use clrewind_instrument::{Backend, Probe, Probed};
use std::fs::File;
use std::io::Write;
use std::time::Instant;

/// The most bytes of values that one run of a probe keeps.
const RUN_BYTES: u64 = 1 << 30;

/// Answers `query`. For a probe, each work-item's first value and its marks go to the two `files`.
pub fn search(trial: &mut Trial, query: Query, files: Option<[File; 2]>) -> Result<Search> {
    let (hits, subject, verdict) = match query.clone() {
        Query::Writers { argument, span } => writers(trial, argument as usize, span)?,
        Query::Paths => paths(trial)?,
        Query::Findings { .. } => {
            return Err(Failure::Fatal("a check needs the earlier dispatches".into()));
        }
        Query::Probe { place, expression, condition } => {
            probe(trial, Probe { place, expression, condition }, files)?
        }
    };
    let (bench, Verdict { outcome, remarks, .. }) = (&trial.bench, verdict);
    Ok(Search {
        dispatch: bench.state.id,
        query,
        range: bench.range,
        outcome,
        remarks,
        hits,
        subject,
        sightings: Vec::new(),
    })
}

type Found = (Hits, Option<Subject>, Verdict);

fn paths(trial: &mut Trial) -> Result<Found> {
    let variant = trial.bench.variant(trial.machine, trial.compiler, &Backend::Paths)?;
    let mut run = Pathfinding::new(
        trial.bench.header(trial.machine.history)?,
        volume(trial.bench.range.global),
    );
    trial.run(
        &variant,
        &mut run.header,
        format!("following the branches of dispatch {}", trial.bench.state.id),
    )?;
    let (count, items) = run.digests();
    // No value of this run is shown, so it is not worth a plain one.
    let verdict = Verdict {
        outcome: Outcome::Identical,
        remarks: Vec::new(),
        first_fault: None,
        outputs: Vec::new(),
    };
    Ok((Hits { count, items, ..Hits::default() }, None, verdict))
}

fn writers(trial: &mut Trial, argument: usize, span: Span) -> Result<Found> {
    let variant = trial.bench.variant(trial.machine, trial.compiler, &Backend::Writers)?;
    let (history, dispatch) = (trial.machine.history, &trial.bench.dispatch);
    let Some((_, wanted)) = dispatch.memories().find(|memory| memory.0 == argument) else {
        return Err(Failure::Fatal(format!(
            "argument {argument} of dispatch {} is not a buffer or image",
            dispatch.id
        )));
    };
    let (wanted, mut spans) =
        (history.memory(wanted)?, vec![Span::from(0..0); variant.instrumented.table.objects.len()]);
    for (index, id) in dispatch.memories() {
        let (memory, object) = (history.memory(id)?, variant.instrumented.argument(index));
        let is_alias = id == wanted.id
            || (memory.root == wanted.root && memory.image.or(wanted.image).is_none());
        let moved = |at: u64| at.saturating_add(wanted.offset).saturating_sub(memory.offset);
        if let Some(object) = object.filter(|_| is_alias) {
            spans[object.0 as usize] = (moved(span.start)..moved(span.end)).into();
        }
    }
    let doing = format!("looking for writers in dispatch {}", dispatch.id);
    let mut run = Tracking::new(trial.bench.header(history)?, &spans);
    trial.run(&variant, &mut run.header, doing)?;
    Ok((run.hits(), None, trial.judge(&variant, &run.header, None)?))
}

fn probe(trial: &mut Trial, probe: Probe, mut files: Option<[File; 2]>) -> Result<Found> {
    let (started, items) = (Instant::now(), volume(trial.bench.range.global));
    trial.bench.warm((items.saturating_mul(5).min(RUN_BYTES / 8) + 1024).next_multiple_of(16));
    let variant = trial.bench.variant(trial.machine, trial.compiler, &Backend::Probe(probe))?;
    trial.timing.prepare += started.elapsed().as_secs_f64();
    let Some(Probed { subject, repeats }) = &variant.instrumented.probed else {
        return Err(Failure::Fatal("that statement can't be probed".into()));
    };
    let each = 1 + subject.bytes() as u64 * if *repeats { 3 } else { 1 };
    let (batch, mut hits) =
        ((RUN_BYTES.min(trial.bench.most_bytes()) / each).max(1), Hits::default());
    let mut verdicts = Vec::new();
    for first in (0..items).step_by(batch as usize) {
        let header = trial.bench.header(trial.machine.history)?;
        let mut run =
            Probing::new(header, first..items.min(first + batch), subject.bytes(), *repeats);
        trial.run(
            &variant,
            &mut run.header,
            format!("probing dispatch {}", trial.bench.state.id),
        )?;
        let started = Instant::now();
        trial.bench.control(&run.header, |bytes| {
            let samples = run.samples(bytes);
            hits.add(subject, samples);
            let mut outputs = files.iter_mut().flatten().zip([samples.first, samples.marks]);
            Ok(outputs.try_for_each(|(file, bytes)| file.write_all(bytes))?)
        })?;
        trial.timing.store += started.elapsed().as_secs_f64();
        verdicts.push(Verdict { outputs: Vec::new(), ..trial.judge(&variant, &run.header, None)? });
    }
    let runs = verdicts.len();
    let worst = verdicts.into_iter().max_by_key(|verdict| verdict.outcome.severity());
    let worst = worst.ok_or_else(|| trial.bench.origin.cannot("the dispatch has no work-items"))?;
    if runs > 1 && worst.outcome == Outcome::Nondeterministic {
        return Err(Failure::Fatal(format!(
            "the values of all work-items need {runs} runs, and runs of this kernel differ\nhelp: probe a smaller value, such as one element of a vector"
        )));
    }
    Ok((hits, Some(subject.clone()), worst))
}
