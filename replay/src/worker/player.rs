//! Runs commands on the device, and keeps track of which memory there is up to date.
//!
//! Stored bytes are uploaded only when a command needs them. So a replay can start at any command,
//! and one that can't run spoils nothing but what it would have written.

use super::machine::{Machine, Seat};
use super::{Failure, Result, cl};
use crate::protocol::{self, Activity, Reply};
use clrewind_format::history::{Contents, DispatchState};
use clrewind_format::*;
use rustc_hash::FxHashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// At most this many dispatches are queued at once.
const QUEUE_DEPTH: u64 = 128;

const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

pub struct Player<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub contents: Contents,
    /// The roots whose copy on the device is up to date.
    current: FxHashSet<BufferId>,
    /// What memory that nothing wrote is filled with.
    pub filler: u8,
    /// Whether each dispatch is announced and awaited.
    pub careful: bool,
    pub launched: u64,
    /// The number of commands that the progress is counted against.
    pub total: usize,
    reported: Instant,
}

/// How far a player has got, while it is not at work.
pub struct Progress(Contents, FxHashSet<BufferId>);

impl<'m, 'a> Player<'m, 'a> {
    pub fn resume(machine: &'m mut Machine<'a>, progress: Option<Progress>) -> Self {
        let (contents, current) = progress.map(|own| (own.0, own.1)).unwrap_or_default();
        Player { contents, current, ..Player::new(machine, 0) }
    }

    pub fn suspend(self) -> Progress {
        Progress(self.contents, self.current)
    }

    /// Runs a dispatch to its end, and returns its seconds.
    pub fn time(&mut self, command: &Command) -> Result<f64> {
        let Op::Dispatch(dispatch) = &command.op else { return Ok(0.0) };
        let (seat, kernel, range) = self.prepare(command.queue, dispatch)?;
        let (name, position) =
            (&self.machine.history.kernel(dispatch.kernel)?.name, self.machine.position);
        let running = Activity::Running { dispatch: dispatch.id.0, position };
        self.machine.caller.doing(running, format!("running dispatch {} (`{name}`)", dispatch.id));
        let seconds = seat.queue.run(&kernel, &range)?;
        self.machine.unbind(dispatch).map(|()| seconds)
    }

    /// Makes `bytes` from another device the results in `region`.
    pub fn take_over(&mut self, region: &Region, bytes: &[u8]) -> Result<()> {
        self.load_target(region)?;
        self.machine.write(region, |own| {
            own.copy_from_slice(bytes);
            Ok(())
        })
    }

    fn prepare(
        &mut self,
        queue: QueueId,
        dispatch: &Dispatch,
    ) -> Result<(Seat, Rc<cl::Kernel>, NdRange)> {
        let seat = self.machine.seat(queue)?;
        self.load_inputs(dispatch)?;
        let (kernel, range) =
            (self.machine.kernel(dispatch.kernel)?, self.machine.fitted(&seat, dispatch)?);
        self.machine.bind(&kernel, dispatch).map(|()| (seat, kernel, range))
    }

    pub fn new(machine: &'m mut Machine<'a>, total: usize) -> Self {
        let (contents, current) = Default::default();
        Player {
            machine,
            contents,
            current,
            filler: 0,
            careful: false,
            launched: 0,
            total,
            reported: Instant::now(),
        }
    }

    /// A player that has rebuilt the inputs of a dispatch, and that dispatch's command.
    pub fn at(machine: &'m mut Machine<'a>, state: &DispatchState) -> Result<(Self, Command)> {
        let mut found = None;
        let keep = |player: &mut Player, command: &Command| {
            player.careful = true;
            found = Some(command.clone());
            Ok(false)
        };
        let player = Player::visit(machine, &[state], keep)?;
        let missing = || Failure::Fatal(format!("dispatch {} is not in the trace", state.id));
        Ok((player, found.ok_or_else(missing)?))
    }

    /// Calls `look` before each of the `wanted` dispatches, with its inputs on the device, where it
    /// must leave them, or else its results and say so. Only what rebuilds those inputs runs. Stops
    /// before the last.
    pub fn visit(
        machine: &'m mut Machine<'a>,
        wanted: &[&DispatchState],
        mut look: impl FnMut(&mut Player, &Command) -> Result<bool>,
    ) -> Result<Self> {
        let (history, mut wanted) = (machine.history, wanted.to_vec());
        wanted.sort_by_key(|state| std::cmp::Reverse(state.position));
        // For each, the first command that it or a later one needs run.
        let mut since = usize::MAX;
        let needs = wanted.iter().map(|state| {
            since = since.min(state.since.unwrap_or(usize::MAX));
            (state, since)
        });
        let mut ahead: Vec<_> = needs.collect();
        let (mut player, mut obstacle) =
            (Player::new(machine, wanted.first().map_or(0, |last| last.position)), None);
        for (position, command) in history.schedule().enumerate() {
            let command = command?;
            (player.machine.position, player.machine.command) = (position, command.id);
            player.adopt_captures(&command, true)?;
            player.contents.begin(history, &command)?;
            let mut has_run = false;
            if let (Some(_), Op::Dispatch(dispatch)) =
                (ahead.pop_if(|next| next.0.position == position), &command.op)
            {
                match (player.load_inputs(dispatch), &obstacle) {
                    (Err(Failure::Unreplayable(_)), Some(cause)) => {
                        let id = dispatch.id;
                        return Err(Failure::Fatal(format!(
                            "the inputs of dispatch {id} can't be rebuilt: {cause}"
                        )));
                    }
                    (loaded, _) => loaded?,
                }
                has_run = look(&mut player, &command)?;
            }
            match ahead.last() {
                None => break,
                Some(&(_, since)) if since <= position => {
                    match if has_run { Ok(()) } else { player.execute(&command) } {
                        Err(
                            failure @ (Failure::Fatal(_) | Failure::Lacking(_) | Failure::Io(_)),
                        ) => return Err(failure),
                        Err(failure) => _ = obstacle.get_or_insert(failure),
                        Ok(()) => {}
                    }
                    player.adopt_captures(&command, false)?;
                }
                Some(_) => player.skip(&command)?,
            }
            player.contents.finish(history, &command, position)?;
        }
        Ok(player)
    }

    /// Notes that the device lacks what `command` writes.
    pub fn skip(&mut self, command: &Command) -> Result<()> {
        if !self.current.is_empty() {
            self.machine
                .history
                .writes(&command.op)
                .iter()
                .for_each(|root| _ = self.current.remove(root));
        }
        if let Op::Free(_) = command.op { self.execute(command) } else { Ok(()) }
    }

    pub fn is_current(&self, root: BufferId) -> bool {
        self.current.contains(&root)
    }

    /// Writes recorded bytes over the device's, if it has that memory yet.
    pub fn overwrite(&mut self, region: &Region, data: &Blob) -> Result<()> {
        let history = self.machine.history;
        let (root, rows) = history.locate(region)?;
        if rows.bytes() == root.size {
            self.current.remove(&root.id);
        } else if self.is_current(root.id) {
            self.machine.write(region, |bytes| history.trace.read_into(data, 0, bytes))?;
        }
        Ok(())
    }

    /// What the device really held counts for more than what a replay gives.
    pub fn adopt_captures(&mut self, command: &Command, before: bool) -> Result<()> {
        let mut kept =
            self.machine.history.captures(command.id, before).filter(|capture| capture.1.is_kept());
        kept.try_for_each(|(region, data)| self.overwrite(region, data))
    }

    /// Brings the device's copy of the root of `memory` up to date.
    pub fn load(&mut self, memory: BufferId) -> Result<()> {
        let history = self.machine.history;
        let root = history.root(memory)?;
        if self.is_current(root.id) {
            return Ok(());
        }
        if self.contents.since(root.id).is_some() {
            return Err(Failure::Unreplayable(
                "some work depends on results that could not be replayed".into(),
            ));
        }
        let (whole, contents, filler) = (root.whole(), &self.contents, Some(self.filler));
        let rows = history.locate(&whole)?.1;
        self.machine.write(&whole, |bytes| {
            contents.read_into(history.trace, root.id, rows, filler, bytes)
        })?;
        self.current.insert(root.id);
        Ok(())
    }

    fn load_inputs(&mut self, dispatch: &Dispatch) -> Result<()> {
        dispatch.memories().try_for_each(|(_, memory)| self.load(memory))
    }

    /// The bytes of a buffer or image now.
    pub fn read(&mut self, memory: BufferId) -> Result<Vec<u8>> {
        self.load(memory)?;
        self.machine.read(&self.machine.history.memory(memory)?.whole(), <[u8]>::to_vec)
    }

    /// Runs one command. Call it between [`Contents::begin`] and [`Contents::finish`].
    pub fn execute(&mut self, command: &Command) -> Result<()> {
        let result = self.try_execute(command);
        if result.is_err() && !matches!(command.op, Op::Free(_)) {
            self.skip(command)?;
        }
        result
    }

    fn try_execute(&mut self, command: &Command) -> Result<()> {
        let history = self.machine.history;
        match &command.op {
            Op::Write { to, data: Some(data), .. } => self.overwrite(to, data),
            Op::Write { to, .. } => match history.captures(command.id, false).next() {
                Some((_, data)) => self.overwrite(to, data),
                None => Err(Failure::Unreplayable(format!(
                    "the data of call {} is not in the trace",
                    command.call
                ))),
            },
            Op::Fill { to, pattern } => {
                self.load_target(to)?;
                self.machine.with_part(to, |queue, part| queue.fill(part, pattern))
            }
            Op::Copy { from, to } => {
                self.load(from.memory)?;
                self.load_target(to)?;
                let (memory, region) = self.machine.reachable(from)?;
                let pixel_bytes = history.memory(from.memory)?.image.map(|image| image.pixel_bytes);
                self.machine.with_part(to, |queue, to| {
                    queue.copy(cl::Part { memory: &memory, region, pixel_bytes }, to)
                })
            }
            Op::Dispatch(dispatch) => self.dispatch(command.queue, dispatch),
            Op::Free(root) => {
                self.current.remove(root);
                self.machine.free(*root)
            }
            _ => Ok(()),
        }
    }

    /// Like [`Self::load`], for memory that is about to be overwritten.
    fn load_target(&mut self, region: &Region) -> Result<()> {
        let (root, rows) = self.machine.history.locate(region)?;
        self.current.extend((rows.bytes() == root.size).then_some(root.id));
        self.load(root.id)
    }

    fn dispatch(&mut self, queue: QueueId, dispatch: &Dispatch) -> Result<()> {
        let (seat, kernel, range) = self.prepare(queue, dispatch)?;
        let (position, careful) = (self.machine.position, self.careful);
        if careful
            || (self.launched < QUEUE_DEPTH || self.launched.is_multiple_of(QUEUE_DEPTH / 8))
                && self.reported.elapsed() > PROGRESS_PERIOD
        {
            self.machine.finish()?;
            let name = &self.machine.history.kernel(dispatch.kernel)?.name;
            self.machine.caller.send(&Reply::Progress(protocol::Progress {
                text: if careful {
                    format!("running dispatch {} (`{name}`)", dispatch.id)
                } else {
                    "replaying".into()
                },
                activity: if careful {
                    Activity::Running { dispatch: dispatch.id.0, position }
                } else {
                    Activity::Queued
                },
                count: Some((position as u64, self.total as u64)),
            }));
            self.reported = Instant::now();
        }
        seat.queue.launch(&kernel, &range)?;
        self.machine.unbind(dispatch)?;
        self.launched += 1;
        if careful || self.launched.is_multiple_of(QUEUE_DEPTH) {
            self.machine.finish()?;
        }
        Ok(())
    }
}
