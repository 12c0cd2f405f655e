//! For each dispatch: whether it finished, and how sure its inputs are.

use super::{Contents, History, intact};
use crate::*;
use rustc_hash::FxHashMap;

enums! {
    /// How a dispatch's inputs are known.
    #[derive(Copy, Eq)]
    pub enum Inputs {
        /// They are stored.
        0 => Exact,
        /// A replay rebuilds them, and a later stored result can confirm it.
        1 => Derived,
        /// A replay rebuilds them, and nothing later can confirm it.
        2 => Unverified,
    }
}

impl Inputs {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["exact", "derived", "unverified"][self as usize]
    }
}

/// What the whole trace tells of one dispatch.
#[derive(Debug, Clone, Copy)]
pub struct DispatchState {
    /// Its number.
    pub id: DispatchId,
    /// Its kernel.
    pub kernel: KernelId,
    /// Its position in the schedule.
    pub position: usize,
    /// The position from which a replay rebuilds its inputs; none if they are stored.
    pub since: Option<usize>,
    /// The position of the first stored result that depends on what it wrote.
    pub confirmed_at: Option<usize>,
    /// Whether it is known to have run to its end.
    pub finished: bool,
    /// What the driver reported at its end.
    pub completion: Option<Completion>,
}

impl DispatchState {
    /// How its inputs are known.
    pub fn inputs(&self) -> Inputs {
        match (self.since, self.confirmed_at) {
            (None, _) => Inputs::Exact,
            (_, Some(_)) => Inputs::Derived,
            (_, None) => Inputs::Unverified,
        }
    }
}

/// How data moved, in the order of the schedule.
enum Flow {
    /// A result for this root is stored at this position.
    Checked(BufferId, usize),
    /// All of this root is replaced.
    Replaced(BufferId),
    Copied {
        from: BufferId,
        to: BufferId,
    },
    /// A root that the dispatch at this index may read, or may write.
    Input(BufferId, usize),
    Output(BufferId, usize),
}

/// Every dispatch of a trace.
#[derive(Debug)]
pub struct Survey {
    /// The dispatches by number.
    pub dispatches: Vec<DispatchState>,
    /// The number of commands.
    pub commands: usize,
    /// The damage that ended the survey early.
    pub damage: Option<Error>,
    /// The dispatch that was running when the program died, or that the driver failed.
    pub failed: Option<DispatchId>,
}

impl Survey {
    /// Whether a dispatch got to run. What was queued behind the one that failed did not.
    pub fn has_run(&self, state: &DispatchState) -> bool {
        let failed = self.failed.and_then(|id| self.dispatch(id).ok());
        state.finished || failed.is_none_or(|failed| state.position <= failed.position)
    }

    /// One dispatch.
    pub fn dispatch(&self, id: DispatchId) -> Result<&DispatchState> {
        let found = self.dispatches.binary_search_by_key(&id, |state| state.id);
        found.map(|at| &self.dispatches[at]).map_err(|_| {
            match (&self.damage, &self.dispatches[..]) {
                (Some(Error::Damaged(what)), _) => Error::damaged(what),
                (_, [first, .., last]) => Error::Absent(format!(
                    "the trace has no dispatch {id}; it has {} to {}",
                    first.id, last.id
                )),
                (_, [only]) => Error::Absent(format!(
                    "the trace has no dispatch {id}; it has only dispatch {}",
                    only.id
                )),
                (_, []) => Error::Absent("the trace has no dispatches".into()),
            }
        })
    }
}

struct Surveyor<'h> {
    history: &'h History<'h>,
    /// By command, and the index after the one that was found last.
    completions: (Vec<Completion>, usize),
    contents: Contents,
    dispatches: Vec<DispatchState>,
    flows: Vec<Flow>,
    /// For each queue, the dispatches that had no completion.
    open: FxHashMap<QueueId, Vec<(CommandId, usize)>>,
}

impl Surveyor<'_> {
    /// Most often it is the next, which spares a search through memory that no cache holds.
    fn completion(&mut self, command: CommandId) -> Option<Completion> {
        let (all, next) = &mut self.completions;
        if all.get(*next).is_none_or(|own| own.command != command) {
            *next = all.binary_search_by_key(&command, |own| own.command).ok()?;
        }
        *next += 1;
        Some(all[*next - 1])
    }

    fn checks(&mut self, command: &Command, position: usize, before: bool) -> Result<()> {
        for (region, _) in self.history.captures(command.id, before) {
            self.flows.push(Flow::Checked(self.history.memory(region.memory)?.root, position));
        }
        Ok(())
    }

    fn take(&mut self, command: &Command, position: usize) -> Result<()> {
        let history = self.history;
        self.contents.begin(history, command)?;
        self.checks(command, position, true)?;
        match &command.op {
            Op::Dispatch(dispatch) => {
                let (index, completion) = (self.dispatches.len(), self.completion(command.id));
                let memories = || dispatch.memories().filter_map(|(_, id)| history.memory(id).ok());
                self.flows.extend(memories().map(|memory| Flow::Input(memory.root, index)));
                self.flows.extend(
                    memories()
                        .filter(|memory| memory.is_writable())
                        .map(|memory| Flow::Output(memory.root, index)),
                );
                if completion.is_none() {
                    self.open.entry(command.queue).or_default().push((command.id, index));
                }
                self.dispatches.push(DispatchState {
                    id: dispatch.id,
                    kernel: dispatch.kernel,
                    position,
                    since: self.contents.inputs_since(history, dispatch),
                    confirmed_at: None,
                    finished: completion.is_some_and(|completion| completion.status == 0),
                    completion,
                });
            }
            Op::Write { to, .. } | Op::Fill { to, .. } | Op::Copy { to, .. } => {
                let (root, rows) = history.locate(to)?;
                self.flows.extend((rows.bytes() == root.size).then_some(Flow::Replaced(root.id)));
                if let Op::Copy { from, .. } = &command.op {
                    self.flows.push(Flow::Copied {
                        from: history.memory(from.memory)?.root,
                        to: root.id,
                    });
                }
            }
            _ => {}
        }
        self.checks(command, position, false)?;
        // A driver may report a completion late. The return of a blocking call is proof too.
        if command.blocking {
            for (&queue, open) in &mut self.open {
                let in_order = history.queue(queue).is_ok_and(Queue::is_in_order);
                let all = queue == command.queue && (in_order || command.op == Op::Barrier);
                let awaited = open.iter().rposition(|(id, _)| all || command.waits.contains(id));
                for (id, index) in open.drain(..awaited.map_or(0, |last| last + 1)) {
                    self.dispatches[index].finished =
                        all || in_order || command.waits.contains(&id);
                }
            }
        }
        self.contents.finish(history, command, position)
    }

    /// Walks back from each stored result to the dispatches that it depends on.
    fn confirm(&mut self) {
        let mut checked = FxHashMap::<BufferId, usize>::default();
        let earliest = |checked: &mut FxHashMap<_, usize>, root, position: Option<usize>| {
            if let Some(position) = position {
                checked
                    .entry(root)
                    .and_modify(|first| *first = position.min(*first))
                    .or_insert(position);
            }
        };
        for flow in self.flows.iter().rev() {
            match *flow {
                Flow::Checked(root, position) => earliest(&mut checked, root, Some(position)),
                Flow::Replaced(root) => _ = checked.remove(&root),
                Flow::Copied { from, to } => {
                    let position = checked.get(&to).copied();
                    earliest(&mut checked, from, position);
                }
                Flow::Output(root, index) => {
                    let confirmed_at = &mut self.dispatches[index].confirmed_at;
                    *confirmed_at = confirmed_at.iter().chain(checked.get(&root)).min().copied();
                }
                Flow::Input(root, index) => {
                    earliest(&mut checked, root, self.dispatches[index].confirmed_at)
                }
            }
        }
    }
}

impl History<'_> {
    /// Goes through every command once.
    pub fn survey(&self) -> Result<Survey> {
        let exited = matches!(self.notes.exit, Some(Exit::Code(0)));
        // NVIDIA's driver reports what a crash has ended as complete, with no times, and fails the next wait.
        let is_suspect = !exited && self.trace.count::<Call>().1 > 0;
        let completions = intact(self.trace.events::<Completion>()).filter(|done| {
            !(is_suspect && matches!(done, Ok(Completion { status: 0, duration: None, .. })))
        });
        let mut completions = completions.collect::<Result<Vec<_>>>()?;
        completions.sort_by_key(|own| own.command);
        let mut surveyor = Surveyor {
            history: self,
            contents: Contents::default(),
            dispatches: Vec::with_capacity(completions.len()),
            flows: Vec::new(),
            open: FxHashMap::default(),
            completions: (completions, 0),
        };
        let (mut commands, mut damage) = (0, None);
        for command in self.schedule() {
            match command.and_then(|command| surveyor.take(&command, commands)) {
                Ok(()) => commands += 1,
                Err(error @ Error::Damaged(_)) => {
                    damage = Some(error);
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        surveyor.confirm();
        let mut dispatches = surveyor.dispatches;
        let failed = dispatches
            .iter()
            .find(|state| !state.finished && (!exited || state.completion.is_some()));
        let failed = failed.map(|state| state.id);
        dispatches.sort_by_key(|state| state.id);
        Ok(Survey { dispatches, commands, damage, failed })
    }
}
