//! One side of a run in lockstep, a stride at a time.

use super::machine::Machine;
use super::player::{Player, Progress};
use super::{Failure, Result};
use crate::Mishap;
use crate::lockstep::{Lockstep, Stride, Trouble, Turn};
use clrewind_format::history::{History, Survey};
use clrewind_format::*;
use clrewind_instrument::Typist;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

/// A stride ends after this many bytes of results, turns or seconds.
const STRIDE_BYTES: u64 = 8 << 20;
const STRIDE_TURNS: usize = 2048;
const STRIDE_TIME: Duration = Duration::from_millis(200);
/// Results are compared in pieces that stay in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;

pub struct Walk<'a> {
    plan: Lockstep,
    commands: Box<dyn Iterator<Item = (usize, clrewind_format::Result<Command>)> + 'a>,
    /// The positions that run.
    span: Range<usize>,
    progress: Option<Progress>,
    typist: Typist,
}

fn trouble(failure: Failure) -> Result<Trouble> {
    let (kind, code) = match &failure {
        Failure::Build(_) => (Mishap::Build, 0),
        Failure::Driver(error) => (Mishap::Error, error.status),
        Failure::Unreplayable(_) | Failure::Trace(_) => (Mishap::Skipped, 0),
        _ => return Err(failure),
    };
    Ok(Trouble { kind, code, message: failure.to_string() })
}

fn skipped(message: &str) -> Option<Trouble> {
    Some(Trouble { kind: Mishap::Skipped, code: 0, message: message.into() })
}

/// The same for all kernel objects of one function.
fn key(history: &History, command: &Command, position: usize) -> String {
    let kernel =
        if let Op::Dispatch(own) = &command.op { history.kernel(own.kernel).ok() } else { None };
    kernel.map_or(position.to_string(), |kernel| format!("{} {}", kernel.build, kernel.name))
}

fn run(player: &mut Player, command: &Command, turn: &mut Turn) -> Result<()> {
    let result = match &command.op {
        Op::Build(id) => player.machine.program(*id).map(|_| 0.0),
        _ => player.time(command),
    };
    (turn.seconds, turn.trouble) = match result {
        Ok(seconds) => (seconds, None),
        Err(failure) => (0.0, Some(trouble(failure)?)),
    };
    turn.printed = crate::unix::printed();
    Ok(())
}

impl<'a> Walk<'a> {
    pub fn new(history: &'a History<'a>, survey: &Survey, plan: Lockstep) -> Walk<'a> {
        let chosen = survey
            .dispatches
            .iter()
            .filter(|own| plan.chosen.as_ref().is_some_and(|all| all.contains(&own.position)));
        let needs = chosen.map(|own| own.since.unwrap_or(own.position)..own.position + 1);
        let mut span = needs
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or(0..survey.commands);
        // What was queued behind the dispatch that failed never ran.
        let failed =
            survey.failed.and_then(|id| survey.dispatch(id).ok()).filter(|_| plan.chosen.is_none());
        span.end = plan
            .end
            .into_iter()
            .chain(failed.map(|own| own.position))
            .fold(span.end, |end, last| end.min(last + 1));
        let commands = Box::new(history.schedule().enumerate().take(span.end));
        Walk { plan, commands, span, progress: None, typist: Typist::default() }
    }

    /// Compares the device's results with the leader's in `file`, and goes on from those.
    fn follow(
        &mut self,
        player: &mut Player,
        dispatch: &Dispatch,
        file: &mut impl Read,
        turn: &mut Turn,
    ) -> Result<()> {
        let history = player.machine.history;
        for (index, memory) in history.outputs(dispatch) {
            let (region, mut piece) = (memory.whole(), Vec::new());
            let mut theirs = Vec::new();
            let mut compare = |ours: &[u8]| -> Result<bool> {
                for (at, part) in ours.chunks(PIECE_BYTES).enumerate() {
                    piece.resize(part.len(), 0);
                    file.read_exact(&mut piece)?;
                    if piece != part {
                        theirs = [&ours[..at * PIECE_BYTES], &piece].concat();
                        file.by_ref()
                            .take((ours.len() - theirs.len()) as u64)
                            .read_to_end(&mut theirs)?;
                        let elements =
                            self.typist.elements(history, (dispatch.kernel, index), memory);
                        let (differing, noise) =
                            elements.compare((index, 0), [&theirs, ours], self.plan.tolerance);
                        turn.noise.extend(
                            (noise.count > 0)
                                .then(|| (history.argument_name(dispatch, index), noise)),
                        );
                        turn.differing.extend(differing);
                        return Ok(false);
                    }
                }
                Ok(true)
            };
            if turn.trouble.is_some() {
                file.by_ref().take(history.locate(&region)?.1.bytes()).read_to_end(&mut theirs)?;
            } else if player.machine.read(&region, &mut compare)?? {
                continue;
            }
            // Memory that this device can't have fails again where it is next used.
            _ = player.take_over(&region, &theirs);
        }
        Ok(())
    }

    pub fn stride(&mut self, machine: &mut Machine<'a>, stride: Stride) -> Result<Vec<Turn>> {
        let (history, started, file) = (
            machine.history,
            Instant::now(),
            File::options().read(true).write(true).open(&stride.file)?,
        );
        let (mut player, mut turns) = (Player::resume(machine, self.progress.take()), Vec::new());
        let (mut reader, mut writer, mut bytes) = (BufReader::new(&file), BufWriter::new(&file), 0);
        let is_over = |turns: usize, bytes| match &stride.leader {
            Some(led) => turns == led.len(),
            None => {
                turns > 0
                    && (bytes >= STRIDE_BYTES
                        || turns >= STRIDE_TURNS
                        || started.elapsed() > STRIDE_TIME)
            }
        };
        while let Some((position, command)) =
            (!is_over(turns.len(), bytes)).then(|| self.commands.next()).flatten()
        {
            let command = command?;
            (player.machine.position, player.machine.command) = (position, command.id);
            let dispatch = if let Op::Dispatch(own) = &command.op { Some(own) } else { None };
            let is_turn = dispatch.is_some()
                || matches!(&command.op, Op::Build(id) if self.plan.chosen.is_none() && history.notes.has_failed(*id));
            _ = player.adopt_captures(&command, true);
            player.contents.begin(history, &command)?;
            if is_turn && self.span.contains(&position) && position >= self.plan.agreed {
                let mut turn =
                    Turn { position, dispatch: dispatch.map(|own| own.id.0), ..Turn::default() };
                let led = stride.leader.as_ref().map(|led| &led[turns.len()]);
                let is_chosen = self.plan.chosen.as_ref().is_none_or(|all| all.contains(&position));
                turn.trouble = match led {
                    None if self.plan.end == Some(position) => skipped("it crashed"),
                    Some(_) if !is_chosen => skipped(""),
                    Some(_)
                        if !self.plan.crashed.is_empty()
                            && self.plan.crashed.contains(&key(history, &command, position)) =>
                    {
                        skipped("its kernel has crashed before")
                    }
                    _ => None,
                };
                if turn.trouble.is_none() {
                    run(&mut player, &command, &mut turn)?;
                }
                match (dispatch, led) {
                    (Some(dispatch), Some(Turn { trouble: None, .. })) => {
                        self.follow(&mut player, dispatch, &mut reader, &mut turn)?
                    }
                    (Some(dispatch), None) if turn.trouble.is_none() => {
                        for (_, memory) in history.outputs(dispatch) {
                            player.machine.read(&memory.whole(), |own| writer.write_all(own))??;
                            bytes += memory.size;
                        }
                    }
                    _ => player.skip(&command)?,
                }
                turns.push(turn);
            } else if self.span.contains(&position) {
                player.execute(&command).or_else(|failure| trouble(failure).map(drop))?;
            }
            _ = player.adopt_captures(&command, false);
            player.contents.finish(history, &command, position)?;
        }
        self.progress = Some(player.suspend());
        Ok(writer.flush().map(|()| turns)?)
    }
}
