//! The run that a trace describes: its objects, the order of its commands, and what device memory
//! held between them.

mod contents;
mod notes;
mod schedule;
mod survey;
mod undefined;
mod verify;

pub use contents::Contents;
pub use notes::Notes;
pub use survey::{DispatchState, Inputs, Survey};
pub use undefined::{Undefined, within};
pub use verify::{Verdict, verify};

use crate::*;
use rustc_hash::FxHashMap;

/// A trace with its objects and captures looked up.
pub struct History<'t> {
    /// The trace.
    pub trace: &'t Trace,
    /// Its notes.
    pub notes: Notes,
    contexts: FxHashMap<ContextId, Context>,
    queues: FxHashMap<QueueId, Queue>,
    memories: FxHashMap<BufferId, Memory>,
    samplers: FxHashMap<SamplerId, Sampler>,
    kernels: FxHashMap<KernelId, Kernel>,
    captures: FxHashMap<CommandId, Vec<Capture>>,
}

/// The events that are intact. What depends on the others fails when it is asked for.
fn intact<E>(events: impl Iterator<Item = Result<E>>) -> impl Iterator<Item = Result<E>> {
    events.filter(|event| !matches!(event, Err(Error::Damaged(_))))
}

fn missing(what: &str, id: impl std::fmt::Display) -> Error {
    Error::Absent(format!(
        "the trace does not describe {what} {id}: it is damaged, or a call that is not captured made it"
    ))
}

macro_rules! lookups {
    ($($name:ident($id:ty) -> $ty:ty: $($table:ident).+, $what:literal;)*) => {$(
        #[doc = concat!("The description of a ", $what, ".")]
        pub fn $name(&self, id: $id) -> Result<&$ty> {
            self.$($table).+.get(&id).ok_or_else(|| missing($what, id))
        }
    )*};
}

impl<'t> History<'t> {
    /// Reads the notes, objects and captures of `trace`.
    pub fn new(trace: &'t Trace) -> Result<Self> {
        let mut history = History {
            trace,
            notes: Notes::read(trace)?,
            contexts: FxHashMap::default(),
            queues: FxHashMap::default(),
            memories: FxHashMap::default(),
            samplers: FxHashMap::default(),
            kernels: FxHashMap::default(),
            captures: FxHashMap::default(),
        };
        for object in intact(trace.events()) {
            match object? {
                Object::Context(context) => _ = history.contexts.insert(context.id, context),
                Object::Queue(queue) => _ = history.queues.insert(queue.id, queue),
                Object::Memory(memory) => {
                    limits::hold(memory.size, limits::BUFFER_BYTES, "bytes in one buffer")?;
                    history.memories.insert(memory.id, memory);
                }
                Object::Sampler(sampler) => _ = history.samplers.insert(sampler.id, sampler),
                Object::Kernel(kernel) => _ = history.kernels.insert(kernel.id, kernel),
            }
        }
        for capture in intact(trace.events::<Capture>()) {
            let capture = capture?;
            history.captures.entry(capture.command).or_default().push(capture);
        }
        for captures in history.captures.values_mut() {
            let withdrawn: Vec<_> = captures
                .iter()
                .filter(|c| c.data.is_none())
                .map(|c| (c.before, c.region))
                .collect();
            captures.retain(|capture| !withdrawn.contains(&(capture.before, capture.region)));
        }
        Ok(history)
    }

    lookups! {
        context(ContextId) -> Context: contexts, "context";
        queue(QueueId) -> Queue: queues, "queue";
        memory(BufferId) -> Memory: memories, "buffer";
        sampler(SamplerId) -> Sampler: samplers, "sampler";
        kernel(KernelId) -> Kernel: kernels, "kernel";
        build(BuildId) -> Build: notes.builds, "build";
        device(DeviceId) -> Device: notes.devices, "device";
        platform(PlatformId) -> Platform: notes.platforms, "platform";
    }

    /// Every kernel object.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.kernels.values()
    }

    /// The queues that kernels enqueue to.
    pub fn device_queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.values().filter(|queue| queue.is_on_device())
    }

    /// The SVM and USM allocations.
    pub fn allocations(&self) -> impl Iterator<Item = &Memory> {
        self.memories.values().filter(|memory| memory.address != 0)
    }

    /// The object that owns the bytes of `memory`.
    pub fn root(&self, memory: BufferId) -> Result<&Memory> {
        self.memory(self.memory(memory)?.root)
    }

    /// The root that a region lies in, and where.
    pub fn locate(&self, region: &Region) -> Result<(&Memory, Rows)> {
        let (memory, root) = (self.memory(region.memory)?, self.root(region.memory)?);
        let rows = region.rows(memory).filter(|rows| rows.span().end <= root.size);
        if rows.is_some_and(|rows| !rows.is_contiguous()) {
            limits::hold(
                region.extent[1].saturating_mul(region.extent[2]),
                limits::ROWS,
                "rows in one transfer",
            )?;
        }
        Ok((
            root,
            rows.ok_or_else(|| {
                Error::damaged(format!("a transfer lies outside buffer {}", memory.id))
            })?,
        ))
    }

    /// The memory captured before or after a command.
    pub fn captures(
        &self,
        command: CommandId,
        before: bool,
    ) -> impl Iterator<Item = (&Region, &Blob)> {
        let captures = self
            .captures
            .get(&command)
            .into_iter()
            .flatten()
            .filter(move |capture| capture.before == before);
        captures.filter_map(|capture| Some((&capture.region, capture.data.as_ref()?)))
    }

    /// The commands in an order in which they can run one at a time. A command's place in this
    /// order is its *position*.
    pub fn schedule(&self) -> impl Iterator<Item = Result<Command>> {
        schedule::Schedule::new(self, self.trace.events())
    }

    /// The command at `position`, and what is stored of memory as it starts.
    pub fn advance_to(
        &self,
        position: usize,
    ) -> Result<(Command, Contents, impl Iterator<Item = Result<Command>>)> {
        let (mut contents, mut commands) = (Contents::default(), self.schedule());
        for (at, command) in commands.by_ref().enumerate() {
            let command = command?;
            contents.begin(self, &command)?;
            if at == position {
                return Ok((command, contents, commands));
            }
            contents.finish(self, &command, at)?;
        }
        Err(Error::Absent(format!("the trace has no command {position}")))
    }

    /// The bytes of `memory` before or after the dispatch at `position`, if they are stored. Bytes that
    /// nothing ever wrote are zero.
    pub fn stored_bytes(
        &self,
        position: usize,
        memory: BufferId,
        before: bool,
    ) -> Result<Option<Vec<u8>>> {
        let (root, rows) = self.locate(&self.memory(memory)?.whole())?;
        self.stored_contents(position, memory, before)?
            .map(|own| own.read(self.trace, root.id, rows))
            .transpose()
    }

    /// What holds those bytes. What the host read later counts, as long as nothing wrote in between.
    pub fn stored_contents(
        &self,
        position: usize,
        memory: BufferId,
        before: bool,
    ) -> Result<Option<Contents>> {
        let (root, rows) = self.locate(&self.memory(memory)?.whole())?;
        let (dispatch, mut contents, later) = self.advance_to(position)?;
        if !before {
            contents.finish(self, &dispatch, position)?;
        }
        if !before || !self.writes(&dispatch.op).contains(&root.id) {
            for command in later {
                if contents.is_known(root.id, rows) {
                    break;
                }
                let command = command?;
                contents.begin(self, &command)?;
                if self.writes(&command.op).contains(&root.id) || command.op == Op::Free(root.id) {
                    break;
                }
                contents.finish(self, &command, position)?;
            }
        }
        Ok(contents.is_known(root.id, rows).then_some(contents))
    }

    /// The roots that an operation may change.
    pub fn writes(&self, op: &Op) -> Vec<BufferId> {
        let memory = |id| self.memories.get(&id);
        match op {
            Op::Write { to, .. } | Op::Copy { to, .. } | Op::Fill { to, .. } => {
                memory(to.memory).map(|m| m.root).into_iter().collect()
            }
            Op::Dispatch(dispatch) => dispatch
                .memories()
                .filter_map(|(_, id)| memory(id))
                .filter(|m| m.is_writable())
                .map(|m| m.root)
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The buffers and images that a dispatch may change, each with its position among the arguments.
    pub fn outputs(&self, dispatch: &Dispatch) -> Vec<(usize, &Memory)> {
        let params = self.kernels.get(&dispatch.kernel).map_or(&[][..], |kernel| &kernel.params);
        let memories =
            dispatch.memories().filter_map(|(index, id)| Some((index, self.memories.get(&id)?)));
        memories
            .filter(|(index, own)| {
                own.is_writable() && !params.get(*index).is_some_and(|param| param.is_const)
            })
            .collect()
    }

    /// A kernel's parameter by name where the name is known, else by position.
    pub fn argument_name(&self, dispatch: &Dispatch, index: usize) -> String {
        let param = self.kernels.get(&dispatch.kernel).and_then(|kernel| kernel.params.get(index));
        param.map_or_else(|| format!("arg{index}"), |param| param.name.clone())
    }
}
