//! Some dispatches of a trace with just what they need, in memory, to be changed and written as a
//! trace of their own. Ids stay as they were, so that both ends of a report speak of the same.

use crate::{Error, Result};
use clrewind_format::history::{Contents, DispatchState, History, Survey};
use clrewind_format::include::Text;
use clrewind_format::words::Bytes;
use clrewind_format::*;
use clrewind_replay::Replayer;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;

/// The call of a write that stands for all that came before the trace.
const NO_CALL: CallIndex = CallIndex(u64::MAX);

/// One build, with what it was made from.
#[derive(Clone)]
pub(crate) struct Program {
    /// Only the kind of its code counts, and what it links.
    pub build: Build,
    pub files: Vec<Text>,
    /// Its binaries, or its SPIR-V.
    pub binaries: Vec<Vec<u8>>,
    /// Its status and log, if it ended.
    pub built: Option<(i32, Vec<u8>)>,
}

/// A root's bytes.
#[derive(Clone, Default)]
pub(crate) struct Data {
    pub bytes: Vec<u8>,
    /// Those that nothing has written. They are stored, as a snapshot, only if some are not zero.
    pub unwritten: Vec<Range<u64>>,
}

/// A command, with what goes with it.
#[derive(Clone)]
pub(crate) struct Step {
    pub command: Command,
    /// What it writes from the host.
    pub data: Vec<u8>,
    /// What a dispatch leaves in each of its outputs.
    pub results: Vec<(BufferId, Vec<u8>)>,
    pub completion: Option<Completion>,
    pub call: Option<Call>,
}

/// Part of a trace.
#[derive(Clone, Default)]
pub struct Excerpt {
    pub(crate) run: Run,
    pub(crate) exit: Option<Exit>,
    pub(crate) platforms: BTreeMap<PlatformId, Platform>,
    pub(crate) devices: BTreeMap<DeviceId, Device>,
    pub(crate) contexts: BTreeMap<ContextId, Context>,
    pub(crate) queues: BTreeMap<QueueId, Queue>,
    pub(crate) memories: BTreeMap<BufferId, Memory>,
    pub(crate) samplers: BTreeMap<SamplerId, Sampler>,
    pub(crate) kernels: BTreeMap<KernelId, Kernel>,
    pub(crate) programs: BTreeMap<BuildId, Program>,
    pub(crate) inputs: BTreeMap<BufferId, Data>,
    pub(crate) steps: Vec<Step>,
}

fn no_device(what: &str, id: DispatchId) -> Error {
    Error::Invalid(format!(
        "the trace does not store the {what} of dispatch {id}, and only a device can rebuild them"
    ))
}

impl Excerpt {
    fn add_context(&mut self, history: &History, id: ContextId) -> Result<()> {
        let context = history.context(id)?;
        for &id in &context.devices {
            let device = history.device(id)?;
            self.platforms.insert(device.platform, history.platform(device.platform)?.clone());
            self.devices.insert(id, device.clone());
        }
        self.contexts.insert(id, Context { properties: Vec::new(), ..context.clone() });
        Ok(())
    }

    /// A binary comes as its source, where the trace has that.
    pub(crate) fn add_program(&mut self, history: &History, id: BuildId) -> Result<()> {
        let (mut open, trace) = (vec![id], history.trace);
        while let Some(id) = open.pop() {
            let own = history.build(id)?;
            let origin = history.notes.origin(own).unwrap_or(own);
            let build =
                Build { code: origin.code.clone(), options: origin.options.clone(), ..own.clone() };
            let built = history
                .notes
                .built
                .get(&id)
                .map(|own| trace.read(&own.1).map(|log| (own.0, log)))
                .transpose()?;
            let mut program = Program { build, files: Vec::new(), binaries: Vec::new(), built };
            match &origin.code {
                Code::Source(source) => {
                    for file in &source.files {
                        program.files.push(Text {
                            path: file.path.clone(),
                            bytes: Bytes(trace.read(&file.text)?),
                            includes: file.includes.clone(),
                        });
                    }
                }
                Code::Binary(blobs) => {
                    program.binaries =
                        blobs.iter().map(|blob| trace.read(blob)).collect::<Result<_, _>>()?
                }
                Code::Il(blob) => program.binaries.push(trace.read(blob)?),
                Code::Link(inputs) => open.extend(
                    inputs.iter().filter(|own| **own != id && !self.programs.contains_key(own)),
                ),
                Code::BuiltIn(_) => {}
            }
            self.add_context(history, own.context)?;
            self.programs.insert(id, program);
        }
        Ok(())
    }

    fn add_memory(&mut self, history: &History, id: BufferId) -> Result<()> {
        let mut next = Some(history.memory(id)?);
        while let Some(memory) = next.filter(|own| !self.memories.contains_key(&own.id)) {
            self.add_context(history, memory.context)?;
            self.memories.insert(memory.id, *memory);
            next = history.memory(memory.parent).ok().or(Some(history.memory(memory.root)?));
        }
        Ok(())
    }

    fn add_dispatch(&mut self, history: &History, dispatch: &Dispatch) -> Result<()> {
        let kernel = history.kernel(dispatch.kernel)?;
        if self.kernels.insert(kernel.id, kernel.clone()).is_none() {
            self.add_program(history, kernel.build)?;
        }
        for arg in &dispatch.args {
            if let Arg::Sampler(id) = arg {
                self.samplers.insert(*id, *history.sampler(*id)?);
            }
        }
        let context = history.build(kernel.build)?.context;
        self.queues.extend(
            history.device_queues().filter(|own| own.context == context).map(|own| (own.id, *own)),
        );
        dispatch.memories().try_for_each(|(_, id)| self.add_memory(history, id))
    }

    /// Takes the bytes that `roots` have before `state`, from `contents` or else from a replay.
    fn add_inputs(
        &mut self,
        history: &History,
        (roots, contents): (Vec<Memory>, &Contents),
        state: &DispatchState,
        replayer: &mut Option<&mut Replayer>,
    ) -> Result<()> {
        let lost =
            Vec::from_iter(roots.iter().filter(|root| contents.since(root.id).is_some()).copied());
        let mut rebuilt = match (replayer, &lost[..]) {
            (_, []) => Vec::new(),
            (Some(replayer), lost) => replayer.rebuild(state.id, lost, true)?,
            (None, _) => return Err(no_device("inputs", state.id)),
        };
        for root in roots.iter().rev() {
            let rows = history.locate(&root.whole())?.1;
            let bytes = if lost.contains(root) {
                rebuilt.pop().unwrap_or_default()
            } else {
                contents.read(history.trace, root.id, rows)?
            };
            self.inputs
                .insert(root.id, Data { bytes, unwritten: contents.unwritten(root.id, rows) });
        }
        Ok(())
    }

    /// An excerpt with no commands yet.
    pub(crate) fn of_run(history: &History) -> Excerpt {
        Excerpt { run: history.notes.run.clone(), exit: Some(Exit::Code(0)), ..Excerpt::default() }
    }

    /// Takes the dispatches with these `ids`, their inputs, and what the host does to their memory in
    /// between. `replayer` rebuilds the inputs that the trace does not store.
    pub fn cut(
        (history, survey): (&History, &Survey),
        ids: &[DispatchId],
        mut replayer: Option<&mut Replayer>,
    ) -> Result<Excerpt> {
        let states = ids
            .iter()
            .map(|&id| survey.dispatch(id).map(|own| (own.position, own)))
            .collect::<Result<BTreeMap<_, _>, _>>()?;
        let (mut excerpt, mut contents) = (Excerpt::of_run(history), Contents::default());
        // The roots that are as the excerpt's own commands have left them.
        let mut current = BTreeSet::new();
        for (position, command) in
            history.schedule().enumerate().take(states.keys().last().map_or(0, |last| last + 1))
        {
            let command = command?;
            contents.begin(history, &command)?;
            let has = |region: &Region| {
                history.root(region.memory).is_ok_and(|root| current.contains(&root.id))
            };
            let mut step = Step {
                command: Command { waits: Vec::new(), blocking: false, ..command.clone() },
                data: Vec::new(),
                results: Vec::new(),
                completion: None,
                call: None,
            };
            let regions = match (&command.op, states.get(&position)) {
                (Op::Dispatch(dispatch), Some(state)) => {
                    excerpt.add_dispatch(history, dispatch)?;
                    let roots = dispatch
                        .memories()
                        .map(|own| history.root(own.1).copied())
                        .collect::<Result<Vec<_>, _>>()?;
                    let (again, new): (Vec<_>, Vec<_>) = roots
                        .into_iter()
                        .filter(|root| current.insert(root.id))
                        .partition(|root| excerpt.inputs.contains_key(&root.id));
                    // What a command that is left out has changed comes as a write.
                    let earlier = Vec::from_iter(
                        again.iter().filter_map(|root| excerpt.inputs.remove_entry(&root.id)),
                    );
                    excerpt.add_inputs(
                        history,
                        ([new, again].concat(), &contents),
                        state,
                        &mut replayer,
                    )?;
                    for (root, first) in earlier {
                        let (data, to) = (
                            excerpt.inputs.insert(root, first).unwrap_or_default().bytes,
                            history.memory(root)?.whole(),
                        );
                        let command = Command {
                            id: CommandId(0),
                            op: Op::Write { to, data: None, unmap: false },
                            ..step.command.clone()
                        };
                        excerpt.steps.push(Step { command, data, ..step.clone() });
                    }
                    let done =
                        Completion { command: command.id, status: 0, start: 0, duration: None };
                    step.completion = state.completion.or(state.finished.then_some(done));
                    excerpt.exit = if step.completion.is_none() {
                        history.notes.exit.clone()
                    } else {
                        excerpt.exit
                    };
                    Some(Vec::new())
                }
                (Op::Write { to, data, .. }, _) if has(to) => {
                    let data = data
                        .as_ref()
                        .or(history.captures(command.id, false).next().map(|own| own.1));
                    data.map(|data| history.trace.read(data)).transpose()?.map(|data| {
                        step.data = data;
                        vec![to]
                    })
                }
                (Op::Fill { to, .. }, _) if has(to) => Some(vec![to]),
                (Op::Copy { from, to }, _) if has(from) && has(to) => Some(vec![from, to]),
                _ => None,
            };
            match regions {
                Some(regions) => {
                    regions
                        .iter()
                        .try_for_each(|region| excerpt.add_memory(history, region.memory))?;
                    if let Ok(queue) = history.queue(command.queue) {
                        excerpt.add_context(history, queue.context)?;
                        excerpt.queues.insert(queue.id, *queue);
                    }
                    excerpt.steps.push(step);
                }
                None => {
                    history.writes(&command.op).iter().for_each(|root| _ = current.remove(root))
                }
            }
            contents.finish(history, &command, position)?;
        }
        // With no events left, only a wait for each keeps commands of several queues in order.
        let is_ordered =
            excerpt.queues.len() == 1 && excerpt.queues.values().all(Queue::is_in_order);
        excerpt.steps.iter_mut().for_each(|own| {
            own.command.blocking = !is_ordered
                && (own.completion.is_some() || !matches!(own.command.op, Op::Dispatch(_)))
        });
        Ok(excerpt)
    }

    /// Its dispatches.
    pub fn dispatches(&self) -> impl DoubleEndedIterator<Item = &Dispatch> {
        self.steps.iter().filter_map(|own| {
            if let Op::Dispatch(dispatch) = &own.command.op { Some(dispatch) } else { None }
        })
    }

    pub(crate) fn dispatches_mut(&mut self) -> impl Iterator<Item = &mut Dispatch> {
        self.steps.iter_mut().filter_map(|own| {
            if let Op::Dispatch(dispatch) = &mut own.command.op { Some(dispatch) } else { None }
        })
    }

    /// The names of the kernels that come from one build.
    pub(crate) fn kernels_of(&self, build: BuildId) -> Vec<String> {
        self.kernels.values().filter(|own| own.build == build).map(|own| own.name.clone()).collect()
    }

    /// The builds that no other is linked from.
    pub(crate) fn final_builds(&self) -> Vec<BuildId> {
        let is_part = |id: &BuildId| {
            self.programs
                .values()
                .any(|own| matches!(&own.build.code, Code::Link(inputs) if inputs.contains(id)))
        };
        self.programs.keys().copied().filter(|id| !is_part(id)).collect()
    }

    /// The device that a build is for, as a compiler sees it.
    pub(crate) fn target(&self, build: BuildId) -> clrewind_instrument::Target {
        let device =
            self.programs[&build].build.devices.first().and_then(|id| self.devices.get(id));
        clrewind_instrument::Target::new(
            &device.map(|own| own.properties.clone()).unwrap_or_default(),
        )
    }

    /// Gives a build one text that includes nothing, in place of what it had.
    pub(crate) fn set_source(&mut self, build: BuildId, text: &str) {
        self.programs.entry(build).and_modify(|own| {
            own.files = vec![Text { bytes: text.as_bytes().into(), ..Text::default() }];
            own.build.code = Code::Source(Source { files: Vec::new() });
            own.built.iter_mut().for_each(|built| built.1.clear());
        });
    }

    /// Writes it to a file that goes when it is dropped.
    pub(crate) fn to_scratch(&self) -> Result<tempfile::NamedTempFile> {
        let file = tempfile::Builder::new().suffix(".cltrace").tempfile()?;
        self.write(file.reopen()?)?;
        Ok(file)
    }

    fn write_notes(&self, writer: &mut Writer) -> Result<()> {
        let systems = self
            .platforms
            .values()
            .cloned()
            .map(Note::Platform)
            .chain(self.devices.values().cloned().map(Note::Device));
        [Note::Run(self.run.clone())]
            .into_iter()
            .chain(systems)
            .try_for_each(|note| writer.push(&note))?;
        for Program { build, files, binaries, built } in self.programs.values() {
            let blobs = writer.store_all(
                binaries.iter().chain(files.iter().map(|own| &own.bytes.0)).map(Vec::as_slice),
            )?;
            let file = |(own, text): (&Text, Blob)| SourceFile {
                path: own.path.clone(),
                text,
                includes: own.includes.clone(),
            };
            let code = match &build.code {
                Code::Source(_) => {
                    Code::Source(Source { files: files.iter().zip(blobs).map(file).collect() })
                }
                Code::Binary(_) => Code::Binary(blobs),
                Code::Il(_) => {
                    Code::Il(blobs.into_iter().next().unwrap_or(Blob::Inline(Bytes::default())))
                }
                other => other.clone(),
            };
            writer.push(&Note::Build(Build { code, ..build.clone() }))?;
            if let Some((status, log)) = built {
                let log = writer.store(log)?;
                writer.push(&Note::Built { build: build.id, status: *status, log })?;
            }
        }
        Ok(self.exit.iter().try_for_each(|exit| writer.push(&Note::Exit(exit.clone())))?)
    }

    /// Writes it to the empty `file`, and returns the writer, which has flushed.
    pub fn write(&self, file: File) -> Result<Writer> {
        let mut writer = Writer::create(file)?;
        self.write_notes(&mut writer)?;
        let objects = (self.contexts.values().cloned().map(Object::Context))
            .chain(self.queues.values().copied().map(Object::Queue))
            .chain(
                self.memories
                    .values()
                    .map(|own| Object::Memory(Memory { born: CommandId(0), ..*own })),
            )
            .chain(self.samplers.values().copied().map(Object::Sampler))
            .chain(self.kernels.values().cloned().map(Object::Kernel));
        { objects }.try_for_each(|object| writer.push(&object))?;

        let mut ids = (1..).map(CommandId);
        let mut at_once = |op| Command {
            id: ids.next().unwrap_or_default(),
            call: NO_CALL,
            queue: QueueId(0),
            waits: Vec::new(),
            blocking: false,
            op,
        };
        self.programs.keys().try_for_each(|&id| writer.push(&at_once(Op::Build(id))))?;
        for (id, Data { bytes, unwritten }) in &self.inputs {
            let (root, mut start) = (&self.memories[id], 0);
            let is_whole = root.image.is_some()
                && unwritten.iter().map(|run| run.end - run.start).sum::<u64>() < root.size;
            for gap in unwritten.iter().filter(|_| !is_whole).chain([&(root.size..root.size)]) {
                if start < gap.start {
                    let to = if is_whole {
                        root.whole()
                    } else {
                        Region::linear(*id, start, gap.start - start)
                    };
                    let data = Some(writer.store(&bytes[start as usize..gap.start as usize])?);
                    writer.push(&at_once(Op::Write { to, data, unmap: false }))?;
                }
                start = gap.end;
            }
        }
        let (mut calls, mut met) = (0.., BTreeSet::new());
        for step in &self.steps {
            step.call.iter().try_for_each(|call| {
                writer.push(&Call { stack: StackId(0), process: 0, thread: 0, ..call.clone() })
            })?;
            let call = step.call.as_ref().and_then(|_| calls.next()).map_or(NO_CALL, CallIndex);
            let mut command = Command { id: at_once(Op::Marker).id, call, ..step.command.clone() };
            match &mut command.op {
                Op::Write { data, unmap, .. } => {
                    (*data, *unmap) = (Some(writer.store(&step.data)?), false)
                }
                Op::Dispatch(dispatch) => dispatch.stack = StackId(0),
                _ => {}
            }
            writer.push(&command)?;
            let used = if let Op::Dispatch(own) = &command.op {
                Vec::from_iter(own.memories())
            } else {
                Vec::new()
            };
            for root in used
                .iter()
                .map(|own| &self.memories[&self.memories[&own.1].root])
                .filter(|root| met.insert(root.id))
            {
                let Data { bytes, unwritten } = &self.inputs[&root.id];
                if unwritten.iter().any(|run| {
                    bytes[run.start as usize..run.end as usize].iter().any(|&byte| byte != 0)
                }) {
                    let data = Some(writer.store(bytes)?);
                    writer.push(&Capture {
                        command: command.id,
                        before: true,
                        region: root.whole(),
                        data,
                    })?;
                }
            }
            for (memory, bytes) in &step.results {
                let (region, data) = (self.memories[memory].whole(), Some(writer.store(bytes)?));
                writer.push(&Capture { command: command.id, before: false, region, data })?;
            }
            step.completion
                .iter()
                .try_for_each(|own| writer.push(&Completion { command: command.id, ..*own }))?;
        }
        Ok(writer.flush().map(|()| writer)?)
    }
}
