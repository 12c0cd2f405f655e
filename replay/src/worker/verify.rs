//! Replaying a trace and comparing it with what was recorded.
//!
//! One pass is enough when everything matches. A difference is explained by more passes: the same
//! again shows whether it varies by itself, and one with another filler in the memory that nothing
//! wrote shows whether it comes from there.

use super::compare::{self, hashes};
use super::machine::Machine;
use super::player::Player;
use super::{Failure, Result, Surveyor};
use crate::Mishap;
use crate::protocol::{Activity, Mismatch, Plan, Report};
use clrewind_format::*;
use clrewind_instrument::Typist;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Differing bytes are kept for a closer look, up to this many. Beyond it, hashes have to do.
const KEPT_BYTES: usize = 256 << 20;

/// One comparison: a position, whether it is before that command, and an index among its captures.
type Check = (usize, bool, usize);

/// A comparison that failed in the first pass.
struct Difference<'a> {
    recorded: &'a Blob,
    hashes: Vec<ChunkHash>,
    bytes: Option<Vec<u8>>,
    mismatch: Mismatch,
    varies: bool,
    is_unwritten: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    First,
    Again,
    OtherFiller,
}

struct Verifier<'a> {
    plan: Plan,
    /// The commands that run, and the first whose results count.
    span: Range<usize>,
    counted_from: usize,
    report: Report,
    differences: BTreeMap<Check, Difference<'a>>,
    kept_bytes: usize,
    typist: Typist,
    /// The last dispatch whose results are known to agree.
    agreed: Option<u64>,
    /// For each root, the last dispatch that could write it, its kernel, and which argument it was.
    writers: FxHashMap<BufferId, (DispatchId, KernelId, usize)>,
}

pub fn replay(machine: &mut Machine, survey: Surveyor, plan: Plan) -> Result<Report> {
    let (mut span, mut counted_from) = (0..machine.history.trace.count::<Command>().0 as usize, 0);
    if let Some(id) = plan.dispatch {
        let survey = survey()?;
        let state = survey.dispatch(DispatchId(id))?;
        (span, counted_from) = (
            state.since.unwrap_or(state.position)..state.confirmed_at.unwrap_or(state.position) + 1,
            state.position,
        );
        // The result that confirms it may need other inputs too.
        let later = survey
            .dispatches
            .iter()
            .filter(|other| (state.position..span.end).contains(&other.position));
        span.start = later.filter_map(|other| other.since).fold(span.start, usize::min);
    }
    span.end = span.end.min(plan.stop_at);
    let (report, differences, writers, typist) = Default::default();
    let mut verifier = Verifier {
        plan,
        span,
        counted_from,
        report,
        differences,
        kept_bytes: 0,
        typist,
        agreed: None,
        writers,
    };
    crate::unix::printed();
    verifier.pass(machine, Pass::First)?;
    verifier.report.printf = crate::unix::printed();

    if let Some((&(last, ..), _)) = verifier.differences.last_key_value() {
        verifier.span.end = last + 1;
        verifier.pass(machine, Pass::OtherFiller)?;
        for (run, is_overtime) in compare::reruns().enumerate() {
            let is_open = |own: &Difference| !(own.varies || (own.is_unwritten && run > 0));
            let last = verifier.differences.iter().rfind(|own| is_open(own.1));
            // Where some results vary, the others may well, though on a busy machine seldom.
            let is_racy = verifier.differences.values().any(|own| own.varies);
            let Some((&(last, ..), _)) = last.filter(|_| is_racy || !is_overtime) else { break };
            verifier.span.end = last + 1;
            verifier.pass(machine, Pass::Again)?;
        }
    }
    let (mut report, survey) = (verifier.report, survey()?);
    let chosen = |state: &&history::DispatchState| {
        plan.dispatch.is_none_or(|id| id == state.id.0) && state.position < plan.stop_at
    };
    report.outcomes.unchecked += survey
        .dispatches
        .iter()
        .filter(chosen)
        .filter(|state| state.confirmed_at.is_none())
        .count() as u64;
    for difference in verifier.differences.into_values() {
        match difference {
            Difference { varies: true, mismatch, .. } => {
                report.outcomes.nondeterministic += 1;
                report
                    .varying
                    .extend(mismatch.dispatch.filter(|id| report.varying.last() != Some(id)));
            }
            Difference { is_unwritten: true, .. } => report.outcomes.unwritten += 1,
            _ => report.mismatches.push(difference.mismatch),
        }
    }
    if let (Some(damage), None) = (&survey.damage, plan.dispatch) {
        report.mismatches.push(Mismatch {
            kind: Mishap::Damage,
            message: format!("{damage}; nothing after it was replayed"),
            ..Mismatch::default()
        });
    }
    report.devices = machine.devices_used.iter().cloned().collect();
    Ok(report)
}

impl<'a> Verifier<'a> {
    fn pass(&mut self, machine: &mut Machine<'a>, pass: Pass) -> Result<()> {
        let history = machine.history;
        machine.caller.doing(
            Activity::Queued,
            if pass == Pass::First {
                "replaying"
            } else {
                "replaying again, to explain a difference"
            }
            .into(),
        );
        let mut player = Player::new(machine, self.span.end);
        player.filler = if pass == Pass::OtherFiller { 0x4B } else { 0 };
        for (position, command) in history.schedule().enumerate().take(self.span.end) {
            match command
                .map_err(Failure::from)
                .and_then(|command| self.take(&mut player, &command, position, pass))
            {
                // The survey ends here too, and tells of it.
                Err(Failure::Trace(Error::Damaged(_))) => break,
                taken => taken?,
            }
        }
        if pass == Pass::First {
            self.report.dispatches = player.launched;
        }
        player.machine.finish()
    }

    fn take(
        &mut self,
        player: &mut Player<'_, 'a>,
        command: &Command,
        position: usize,
        pass: Pass,
    ) -> Result<()> {
        let (history, runs) = (player.machine.history, position >= self.span.start);
        player.machine.command = command.id;
        (player.machine.position, player.careful) = (position, position >= self.plan.careful_from);
        if runs {
            self.check_captures(player, command, true, pass)?;
        }
        player.contents.begin(history, command)?;
        if runs {
            let result = self.run(player, command, pass);
            self.tolerate(result, history, command, pass)?;
            self.check_captures(player, command, false, pass)?;
        }
        Ok(player.contents.finish(history, command, position)?)
    }

    fn run(&mut self, player: &mut Player<'_, 'a>, command: &Command, pass: Pass) -> Result<()> {
        let history = player.machine.history;
        match &command.op {
            // A program that built is built when a dispatch needs it.
            Op::Build(id)
                if pass == Pass::First
                    && self.plan.dispatch.is_none()
                    && history.notes.has_failed(*id) =>
            {
                match player.machine.program(*id) {
                    Ok(_) if history.notes.built.contains_key(id) => {
                        Err(Failure::Build("it builds now, and failed in the recording".into()))
                    }
                    Ok(_) | Err(Failure::Build(_)) => Ok(()),
                    Err(failure) => Err(failure),
                }
            }
            Op::Dispatch(dispatch) => {
                for (index, memory) in dispatch
                    .memories()
                    .filter_map(|(index, id)| Some((index, history.memory(id).ok()?)))
                {
                    if memory.is_writable() {
                        self.writers.insert(memory.root, (dispatch.id, dispatch.kernel, index));
                    }
                }
                player.execute(command)
            }
            Op::Copy { from, to } => {
                let writer = self.writers.get(&history.root(from.memory)?.id).copied();
                self.writers.extend(
                    writer
                        .zip(history.root(to.memory).ok())
                        .map(|(writer, root)| (root.id, writer)),
                );
                player.execute(command)
            }
            Op::Read { map, .. }
                if map & opencl_sys::CL_MAP_WRITE_INVALIDATE_REGION == 0
                    && history.captures(command.id, false).next().is_none() =>
            {
                self.report.outcomes.unchecked +=
                    u64::from(pass == Pass::First && self.plan.dispatch.is_none());
                Ok(())
            }
            _ => player.execute(command),
        }
    }

    /// One command's trouble is reported, and the replay goes on.
    fn tolerate(
        &mut self,
        result: Result<()>,
        history: &history::History,
        command: &Command,
        pass: Pass,
    ) -> Result<()> {
        let (kind, failure) = match result {
            Ok(()) => return Ok(()),
            Err(failure @ (Failure::Unreplayable(_) | Failure::Trace(Error::Absent(_)))) => {
                (Mishap::Skipped, failure)
            }
            Err(failure @ Failure::Build(_)) => (Mishap::Build, failure),
            Err(failure @ Failure::Driver(_)) => (Mishap::Error, failure),
            Err(failure @ Failure::Trace(Error::Damaged(_))) => (Mishap::Damage, failure),
            Err(failure) => return Err(failure),
        };
        if pass != Pass::First {
            return Ok(());
        }
        let (report, reason) = (&mut self.report, failure.to_string());
        if kind == Mishap::Skipped
            || report.mismatches.iter().any(|known| known.message.ends_with(&reason))
        {
            report.outcomes.unchecked += 1;
            report.skipped.extend(
                (kind == Mishap::Skipped
                    && report.skipped.len() < 20
                    && !report.skipped.contains(&reason))
                .then_some(reason),
            );
            return Ok(());
        }
        let dispatch = if let Op::Dispatch(dispatch) = &command.op { Some(dispatch) } else { None };
        let kernel = dispatch
            .and_then(|dispatch| history.kernel(dispatch.kernel).ok())
            .map(|kernel| kernel.name.clone());
        let subject = dispatch
            .zip(kernel.as_ref())
            .map_or(format!("call {}", command.call), |(dispatch, name)| {
                format!("dispatch {} (`{name}`)", dispatch.id)
            });
        let (dispatch, message) =
            (dispatch.map(|dispatch| dispatch.id.0), format!("{subject}: {reason}"));
        report.mismatches.push(Mismatch {
            kind,
            dispatch,
            kernel,
            call: Some(command.call.0),
            message,
            ..Mismatch::default()
        });
        Ok(())
    }

    fn check_captures(
        &mut self,
        player: &mut Player<'_, 'a>,
        command: &Command,
        before: bool,
        pass: Pass,
    ) -> Result<()> {
        let history = player.machine.history;
        for (index, (region, recorded)) in history.captures(command.id, before).enumerate() {
            let result = self.check(
                player,
                command,
                (player.machine.position, before, index),
                region,
                recorded,
                pass,
            );
            self.tolerate(result, history, command, pass)?;
        }
        Ok(())
    }

    fn check(
        &mut self,
        player: &mut Player<'_, 'a>,
        command: &Command,
        check: Check,
        region: &Region,
        recorded: &'a Blob,
        pass: Pass,
    ) -> Result<()> {
        let (history, (position, before, _)) = (player.machine.history, check);
        let (root, rows) = history.locate(region)?;
        let adopt = |player: &mut Player| {
            if recorded.is_kept() { player.overwrite(region, recorded) } else { Ok(()) }
        };
        // These show what the device was given, not what it computed.
        let is_input = matches!(command.op, Op::Write { .. })
            || (before
                && (player.contents.since(root.id).is_none()
                    || !player.is_current(root.id)
                    || root.flags & opencl_sys::CL_MEM_USE_HOST_PTR != 0));
        if is_input
            || position < self.counted_from
            || (before && position == self.counted_from && self.plan.dispatch.is_some())
        {
            return adopt(player);
        }
        if let Op::Dispatch(_) = command.op
            && !player.is_current(root.id)
        {
            return Ok(());
        }
        let unwritten: u64 =
            player.contents.unwritten(root.id, rows).iter().map(|run| run.end - run.start).sum();
        if matches!(command.op, Op::Read { .. }) && unwritten == rows.bytes() {
            self.report.outcomes.unwritten += u64::from(pass == Pass::First);
            return adopt(player);
        }
        player.load(root.id)?;
        let is_same = player.machine.read(region, |bytes| -> Result<bool> {
            let is_same = compare::matches(recorded, bytes);
            match (pass, self.differences.get_mut(&check)) {
                (Pass::First, _) if is_same => {
                    self.report.outcomes.identical += 1;
                    self.agree(root.id);
                }
                (Pass::First, _) => {
                    self.note_difference(history, command, check, region, recorded, bytes)?
                }
                (Pass::Again, Some(difference)) => {
                    difference.varies |= hashes(bytes) != difference.hashes
                }
                (Pass::OtherFiller, Some(difference)) => {
                    difference.is_unwritten = difference.follows_filler(history.trace, bytes)?
                }
                (_, None) => {}
            }
            Ok(is_same)
        })??;
        // From here on the replay has the recorded bytes, so that one difference has no echoes.
        if is_same { Ok(()) } else { adopt(player) }
    }

    fn agree(&mut self, root: BufferId) {
        self.agreed = self.agreed.max(self.writers.get(&root).map(|writer| writer.0.0));
    }

    fn note_difference(
        &mut self,
        history: &history::History,
        command: &Command,
        check: Check,
        region: &Region,
        recorded: &'a Blob,
        bytes: &[u8],
    ) -> Result<()> {
        let (hashes, writer) =
            (hashes(bytes), self.writers.get(&history.root(region.memory)?.id).copied());
        let memory = history.memory(region.memory)?;
        let (kernel, index) = writer.map_or((KernelId(0), 0), |own| (own.1, own.2));
        let (elements, mut differing) =
            (self.typist.elements(history, (kernel, index), memory), None);
        let offset = match recorded.is_kept() {
            true => {
                let (theirs, start) = (
                    history.trace.read(recorded)?,
                    history.locate(region)?.1.span().start - memory.offset,
                );
                let (found, noise) =
                    elements.compare((index, start), [&theirs, bytes], self.plan.tolerance);
                let named = writer
                    .filter(|_| noise.count > 0)
                    .map(|own| (own.0.0, elements.name().to_owned(), noise));
                self.report.noise.extend(named);
                let Some(found) = found else {
                    self.report.outcomes.unwritten += u64::from(noise.count == 0);
                    self.agree(memory.root);
                    return Ok(());
                };
                let first = found.span.start * memory.image.map_or(1, |image| image.pixel_bytes);
                let first = first.saturating_sub(start) as usize;
                differing = Some(found);
                theirs.iter().zip(bytes).skip(first).position(|(a, b)| a != b).map(|at| first + at)
            }
            false => hashes
                .iter()
                .zip(recorded.chunks())
                .position(|(a, b)| a != b)
                .map(|chunk| chunk * CHUNK_BYTES),
        };
        let mut mismatch = Mismatch {
            kind: Mishap::Data,
            call: Some(command.call.0),
            offset: offset.map(|at| at as u64),
            since_dispatch: self
                .agreed
                .and_then(|agreed| Some(agreed.min(writer?.0.0.checked_sub(1)?))),
            may_be_noise: !recorded.is_kept()
                && !self.plan.tolerance.is_exact
                && elements.has_floats(),
            differing,
            ..Mismatch::default()
        };
        let mut subject = format!("buffer {}", region.memory);
        if let Some((dispatch, kernel, index)) = writer {
            let kernel = history.kernel(kernel)?;
            let arg =
                kernel.params.get(index).map_or(index.to_string(), |param| param.name.clone());
            subject = format!("dispatch {dispatch} (`{}`), argument `{arg}`", kernel.name);
            (mismatch.dispatch, mismatch.kernel, mismatch.arg) =
                (Some(dispatch.0), Some(kernel.name.clone()), Some(arg));
        }
        let seen = if matches!(command.op, Op::Read { .. }) {
            format!("what call {} read", command.call)
        } else {
            "the snapshot".into()
        };
        let from = if recorded.is_kept() { "first at byte" } else { "first in the chunk at byte" };
        mismatch.message = format!(
            "{subject}: differs from {seen}, {from} {} of {}",
            offset.unwrap_or(0),
            bytes.len()
        );
        self.kept_bytes += bytes.len();
        let bytes = (recorded.is_kept() && self.kept_bytes <= KEPT_BYTES).then(|| bytes.to_vec());
        self.differences.insert(
            check,
            Difference { recorded, hashes, bytes, mismatch, varies: false, is_unwritten: false },
        );
        Ok(())
    }
}

impl Difference<'_> {
    /// Whether every part that differs from the recording changed with the filler.
    fn follows_filler(&self, trace: &Trace, now: &[u8]) -> Result<bool> {
        let Some(first) = &self.bytes else {
            let chunks = self.hashes.iter().zip(self.recorded.chunks()).zip(hashes(now));
            return Ok(self.hashes != hashes(now)
                && chunks
                    .into_iter()
                    .all(|((first, recorded), now)| first == recorded || *first != now));
        };
        // By word, since a sum of garbage may keep some of its bytes.
        let recorded = trace.read(self.recorded)?;
        Ok(first
            .chunks(4)
            .zip(recorded.chunks(4))
            .zip(now.chunks(4))
            .all(|((first, recorded), now)| first == recorded || first != now))
    }
}
