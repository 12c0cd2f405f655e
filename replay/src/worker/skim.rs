//! One side of a skim, a stretch at a time. Where a stretch ends follows from the trace alone, so
//! both sides cut it alike.

use super::machine::Machine;
use super::player::{Player, Progress};
use super::{Failure, Result, cl};
use crate::skim::Stretch;
use clrewind_format::history::{History, Survey};
use clrewind_format::*;
use rustc_hash::FxHashMap;

/// A stretch ends after this many dispatches, bytes of results or recorded microseconds.
const MOST: [u64; 3] = [4096, 2 << 30, 250_000];
/// A result of up to this size is read without waiting for it, onto a tray of the second size.
const SMALL_BYTES: u64 = 64 << 10;
const TRAY_BYTES: usize = 1 << 20;
/// This many dispatches of each kernel are timed, and every long one.
const TIMED: u32 = 16;
const LONG_MICROSECONDS: u64 = 1000;

pub struct Skim<'a> {
    commands: Box<dyn Iterator<Item = (usize, clrewind_format::Result<Command>)> + 'a>,
    progress: Option<Progress>,
    runs: FxHashMap<(BuildId, &'a str), u32>,
    tray: cl::Tray,
    hashes: Vec<u128>,
}

impl<'a> Skim<'a> {
    pub fn new(history: &'a History<'a>, survey: &Survey) -> Self {
        let failed = survey.failed.and_then(|id| survey.dispatch(id).ok());
        let end = failed.map_or(survey.commands, |own| own.position);
        Skim {
            commands: Box::new(history.schedule().enumerate().take(end)),
            progress: None,
            runs: FxHashMap::default(),
            tray: cl::Tray::new(TRAY_BYTES),
            hashes: Vec::new(),
        }
    }

    fn clear_tray(&mut self) -> Result<()> {
        self.hashes.push(self.tray.clear(ChunkHash::of)?.0);
        Ok(())
    }

    /// Takes in what a dispatch leaves in `memory`.
    fn digest(&mut self, machine: &mut Machine, memory: &Memory) -> Result<()> {
        let region = memory.whole();
        if memory.size > SMALL_BYTES || machine.may_hold_pointers(&region) {
            // On one core, since the other side's kernel has the rest.
            self.hashes.push(machine.read(&region, ChunkHash::of)?.0);
            return Ok(());
        }
        if self.tray.room() < memory.size as usize {
            self.clear_tray()?;
        }
        machine.with_part(&region, |queue, part| self.tray.add(queue, part))
    }

    /// Returns the bytes of the dispatch's results, and its recorded microseconds.
    fn dispatch(
        &mut self,
        player: &mut Player<'_, 'a>,
        (command, dispatch): (&Command, &Dispatch),
        survey: &Survey,
        stretch: &mut Stretch,
    ) -> Result<[u64; 2]> {
        let (history, completion) =
            (player.machine.history, survey.dispatch(dispatch.id)?.completion);
        let (kernel, recorded) = (
            history.kernel(dispatch.kernel)?,
            completion.and_then(|own| own.duration).unwrap_or(0),
        );
        let runs = self.runs.entry((kernel.build, &kernel.name)).or_default();
        *runs = runs.saturating_add(1);
        if *runs <= TIMED || recorded >= LONG_MICROSECONDS {
            stretch.seconds.push((dispatch.id.0, player.time(command)?));
        } else {
            player.execute(command)?;
        }
        let outputs = history.outputs(dispatch);
        outputs.iter().try_for_each(|own| self.digest(player.machine, own.1))?;
        Ok([outputs.iter().map(|own| own.1.size).sum(), recorded])
    }

    pub fn stretch(&mut self, machine: &mut Machine<'a>, survey: &Survey) -> Result<Stretch> {
        let (history, mut player) =
            (machine.history, Player::resume(machine, self.progress.take()));
        let (mut stretch, mut spent) = (Stretch::default(), [0u64; 3]);
        while let Some((position, command)) = spent
            .iter()
            .zip(MOST)
            .all(|(own, most)| *own < most)
            .then(|| self.commands.next())
            .flatten()
        {
            let command = command?;
            (player.machine.position, player.machine.command) = (position, command.id);
            player.adopt_captures(&command, true)?;
            player.contents.begin(history, &command)?;
            match &command.op {
                Op::Dispatch(dispatch) => {
                    let [bytes, time] =
                        self.dispatch(&mut player, (&command, dispatch), survey, &mut stretch)?;
                    spent = [
                        spent[0] + 1,
                        spent[1].saturating_add(bytes),
                        spent[2].saturating_add(time),
                    ];
                }
                Op::Build(id) if history.notes.has_failed(*id) => match player.machine.program(*id)
                {
                    built @ (Ok(_) | Err(Failure::Build(_))) => {
                        self.hashes.push(built.is_ok().into())
                    }
                    Err(failure) => return Err(failure),
                },
                _ => player.execute(&command)?,
            }
            player.adopt_captures(&command, false)?;
            player.contents.finish(history, &command, position)?;
            stretch.end = position + 1;
        }
        self.clear_tray().and_then(|()| player.machine.finish())?;
        let digest = ChunkHash::of(bytemuck::cast_slice(&std::mem::take(&mut self.hashes))).0;
        stretch.digest = (stretch.end > 0 && crate::unix::printed().is_empty()).then_some(digest);
        self.progress = Some(player.suspend());
        Ok(stretch)
    }
}
