//! One dispatch with its inputs at hand, to be run again and again, plain or instrumented.

use super::compiler::{Compiler, Origin, Shape, Variant};
use super::machine::{Machine, Seat};
use super::player::Player;
use super::{Failure, Result, cl, devices};
use crate::protocol::Setup;
use clrewind_format::history::{DispatchState, History, Survey};
use clrewind_format::*;
use clrewind_instrument::control::{Extent, Header};
use clrewind_instrument::{self as instrument, Backend};
use rayon::prelude::*;
use std::ops::Range;
use std::rc::Rc;

/// The loop iterations of a work-item whose dispatch seems to have hung, and of any other.
const HUNG_BUDGET: u64 = 100_000;
const BUDGET: u64 = 1 << 32;

/// A root as the dispatch found it.
pub struct Input {
    pub root: Memory,
    pub bytes: Vec<u8>,
    pub unwritten: Vec<Range<u64>>,
    /// Whether the device's copy may have other bytes now.
    is_spoiled: bool,
}

/// For each input, its bytes after a run; none where they have not changed.
pub type Outputs = Vec<Option<Rc<Vec<u8>>>>;

pub struct Bench {
    pub setup: Setup,
    pub state: DispatchState,
    pub command: CommandId,
    pub dispatch: Dispatch,
    pub seat: Seat,
    pub origin: Origin,
    /// The range. Once there is a variant, it has its work-group size.
    pub range: NdRange,
    pub inputs: Vec<Input>,
    pub budget: u64,
    /// The program's own variables, if it has any, and where a replay that rebuilds them starts.
    pub statics: Option<super::statics::Kept>,
    /// None in the middle of another replay, where they are not rebuilt.
    pub statics_since: Option<usize>,
    /// False once the driver has crashed on an instrumented kernel.
    pub is_optimised: bool,
    /// False once a log has shown that the plain kernel has no copies of its struct parameters.
    pub copies_structs: bool,
    /// The control buffer, and its words.
    pub control: Option<(cl::Memory, usize)>,
    /// The last outputs, which those of the next run share if they are the same.
    last: Outputs,
    pub reference: super::verdict::Reference,
    /// A logged run of the whole dispatch that work-groups which run alone can be held against.
    pub settled: Option<(Rc<Variant>, super::verdict::Verdict)>,
}

impl Bench {
    /// Rebuilds the inputs of a dispatch that is to be instrumented.
    pub fn new(
        machine: &mut Machine,
        compiler: &mut Compiler,
        survey: &Survey,
        setup: Setup,
    ) -> Result<Bench> {
        let state = survey.dispatch(DispatchId(setup.dispatch))?;
        let text = format!("rebuilding the inputs of dispatch {}", state.id);
        machine.caller.doing(crate::Activity::Queued, text);
        let (mut player, command) = Player::at(machine, state)?;
        let narrowed = compiler.narrow(player.machine.history, survey, &setup)?;
        let mut bench = Bench { setup, ..Bench::here(&mut player, &command, survey, narrowed)? };
        bench.statics_since = Some(super::statics::since(machine, survey, state));
        compiler.sources(machine.history, &bench.origin)?;
        instrument::find_clang().ok_or_else(|| {
            Failure::Lacking(bench.origin.needs(instrument::Error::NoClang).to_string())
        })?;
        Ok(bench)
    }

    /// Takes the inputs of the dispatch that `player` is about to run.
    pub fn here(
        player: &mut Player,
        command: &Command,
        survey: &Survey,
        setup: Setup,
    ) -> Result<Bench> {
        let (history, state) =
            (player.machine.history, survey.dispatch(DispatchId(setup.dispatch))?);
        let Op::Dispatch(dispatch) = &command.op else {
            return Err(Failure::Fatal(format!("dispatch {} is not in the trace", state.id)));
        };
        let seat = player.machine.seat(command.queue)?;
        let crashed = matches!(&history.notes.exit, Some(Exit::Signal { name, .. })
            if ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"].contains(&name.as_str()));
        let hung = survey.failed == Some(state.id) && !crashed;
        let mut bench = Bench {
            statics: None,
            statics_since: None,
            is_optimised: true,
            copies_structs: true,
            budget: setup.budget.unwrap_or(if hung { HUNG_BUDGET } else { BUDGET }),
            origin: Origin::new(history.kernel(state.kernel)?, &seat, Rc::new(setup.edit.clone())),
            state: *state,
            command: command.id,
            range: player.machine.fitted(&seat, dispatch)?,
            dispatch: dispatch.clone(),
            last: Vec::new(),
            control: None,
            reference: Default::default(),
            settled: None,
            setup,
            seat,
            inputs: Vec::new(),
        };
        bench.read_inputs(player).map(|()| bench)
    }

    pub fn read_inputs(&mut self, player: &mut Player) -> Result<()> {
        let history = player.machine.history;
        self.inputs.clear();
        for (_, memory) in self.dispatch.memories() {
            let (root, rows) = history.locate(&history.root(memory)?.whole())?;
            if self.inputs.iter().all(|input| input.root.id != root.id) {
                let (bytes, unwritten) =
                    (player.read(root.id)?, player.contents.unwritten(root.id, rows));
                self.inputs.push(Input { root: *root, bytes, unwritten, is_spoiled: false });
            }
        }
        self.last = vec![None; self.inputs.len()];
        Ok(())
    }

    /// The kernel with no hooks, and with the user's changes if there are any.
    pub fn plain(&self, machine: &mut Machine, compiler: &mut Compiler) -> Result<Rc<cl::Kernel>> {
        match self.origin.edit.is_empty() || self.statics.is_some() {
            true => machine.kernel(self.dispatch.kernel),
            false => compiler.edited(machine, &self.seat, &self.origin),
        }
    }

    /// Whether the work-group size is one that nobody gave.
    pub fn is_inferred(&self) -> bool {
        self.dispatch.range.local != self.range.local && self.setup.local.is_none()
    }

    pub fn variant(
        &mut self,
        machine: &mut Machine,
        compiler: &mut Compiler,
        backend: &Backend,
    ) -> Result<Rc<Variant>> {
        if self.range.global.contains(&0) {
            return Err(self.origin.cannot("the dispatch has no work-items"));
        }
        self.range.local = self
            .range
            .local
            .or(self.setup.local)
            .or_else(|| compiler.inferred(&self.origin, &self.range));
        if self.range.local.is_none() {
            let (most, required) = self.plain(machine, compiler)?.group_limits(self.seat.device)?;
            self.range.local = Some(match required {
                Some(required) => required,
                None => {
                    compiler.infer_local(machine, &self.seat, &self.origin, &self.range, most)?
                }
            });
        }
        let range = &self.range;
        let is_uniform = (0..3).all(|d| range.global[d].is_multiple_of(range.local_size()[d]));
        if !is_uniform && self.dispatch.range.local.is_none() && self.setup.local.is_some() {
            let global = commas(range.used(&range.global));
            return Err(Failure::Fatal(format!("`--local` must divide the global size, {global}")));
        }
        let wide_offsets = self.inputs.iter().any(|input| input.root.size >> 32 > 0);
        let shape = Shape {
            local: range.local.filter(|_| is_uniform),
            wide_offsets,
            is_optimised: self.is_optimised,
            sparing: self.setup.sparing,
            copies_structs: self.copies_structs,
        };
        let variant = compiler.variant(machine, &self.seat, &self.origin, shape, backend)?;
        if self.statics.is_none()
            && self.statics_since.is_some()
            && variant.instrumented.statics.bytes() > 0
        {
            self.statics =
                Some(self.rebuild_statics(machine, compiler, &variant.instrumented.statics)?);
        }
        match (variant.instrumented.arguments.len(), self.dispatch.args.len()) {
            (parameters, arguments) if parameters != arguments => Err(self.origin.cannot(format!(
                "its source has {parameters} parameters, and the dispatch {arguments}"
            ))),
            _ => Ok(variant),
        }
    }

    /// What every back end's control buffer starts with.
    pub fn header(&self, history: &History) -> Result<Header> {
        let bytes = |offset, size| Extent::Bytes { offset, size };
        let extent = |arg: &Arg| {
            Ok(match arg {
                Arg::Memory(id) => {
                    let memory = history.memory(*id)?;
                    memory.image.map_or(bytes(0, memory.size), |image| Extent::Pixels(image.extent))
                }
                Arg::Pointer { memory, offset } => bytes(*offset, history.memory(*memory)?.size),
                Arg::Local(size) => bytes(0, *size),
                _ => bytes(0, 0),
            })
        };
        let extents = self.dispatch.args.iter().map(extent).collect::<Result<Vec<_>>>()?;
        Ok(Header::new(
            self.budget,
            volume(self.range.global),
            &extents,
            !self.dispatch.indirect.is_empty(),
        ))
    }

    /// The most bytes that a control buffer can have.
    pub fn most_bytes(&self) -> u64 {
        devices::number(self.seat.device, opencl_sys::CL_DEVICE_MAX_MEM_ALLOC_SIZE) / 5 * 4
    }

    /// A long dispatch may fill many words, and a CPU device takes a fault for each fresh page. So
    /// it is set to touch them now, while the compilers run.
    pub fn warm(&mut self, words: u64) {
        const LONG_MICROSECONDS: u64 = 20_000;
        let kind = devices::number(self.seat.device, opencl_sys::CL_DEVICE_TYPE);
        let duration = self.state.completion.and_then(|completion| completion.duration);
        if kind & opencl_sys::CL_DEVICE_TYPE_CPU == 0
            || duration < Some(LONG_MICROSECONDS)
            || self.control.is_some()
        {
            return;
        }
        let Ok(memory) = self.seat.place.context.buffer(0, 4 * words) else { return };
        let region = Region::linear(BufferId(0), 0, 4 * words);
        let filled =
            self.seat.queue.fill(cl::Part { memory: &memory, region, pixel_bytes: None }, &[0; 64]);
        self.control =
            filled.and_then(|()| self.seat.queue.flush()).ok().map(|()| (memory, words as usize));
    }

    /// Puts the inputs back on the device.
    pub fn restore(&mut self, machine: &mut Machine) -> Result<()> {
        for input in self.inputs.iter_mut().filter(|input| input.is_spoiled) {
            machine.write(&input.root.whole(), |bytes| {
                bytes.copy_from_slice(&input.bytes);
                Ok(())
            })?;
            input.is_spoiled = false;
        }
        Ok(())
    }

    /// Runs `kernel` on the inputs, and returns its seconds.
    pub fn run(&mut self, machine: &mut Machine, kernel: &cl::Kernel) -> Result<f64> {
        self.restore(machine)?;
        if let Some(mut before) = self.statics.as_ref().map(|kept| kept.before.clone()) {
            self.copy_statics(kernel, &mut before, false)?;
        }
        machine.bind(kernel, &self.dispatch)?;
        // A kernel can write to a buffer whatever its flags say, but not to such an image.
        self.inputs
            .iter_mut()
            .for_each(|own| own.is_spoiled = own.root.is_writable() || own.root.image.is_none());
        let ran = self.seat.queue.run(kernel, &self.range);
        machine.unbind(&self.dispatch)?;
        ran.map_err(|error| {
            let most = kernel.group_limits(self.seat.device).map_or(u64::MAX, |limits| limits.0);
            match volume(self.range.local_size()) {
                items if items > most && error.function == "clEnqueueNDRangeKernel" => self.origin.cannot(format!(
                    "{error}: as built here, it has room for {most} work-items in a group, and the dispatch has {items}"
                )),
                _ => error.into(),
            }
        })
    }

    /// Runs an instrumented kernel, and returns its seconds. `header` comes back as it left it.
    pub fn run_variant(
        &mut self,
        machine: &mut Machine,
        variant: &Variant,
        header: &mut Header,
    ) -> Result<f64> {
        self.control.take_if(|control| control.1 < header.buffer_words);
        let control = match self.control.take() {
            Some(control) => control,
            None => (
                self.seat.place.context.buffer(0, 4 * header.buffer_words as u64)?,
                header.buffer_words,
            ),
        };
        let (queue, length) = (self.seat.queue.clone(), header.words.len());
        let end = header.fills.iter().map(|fill| fill.0.end).fold(length, usize::max);
        let mapped =
            queue.map(&control.0, opencl_sys::CL_MAP_WRITE_INVALIDATE_REGION, 0, 4 * end)?;
        let words: &mut [u32] = bytemuck::cast_slice_mut(mapped.bytes);
        words[..length].copy_from_slice(&header.words);
        for (part, word) in &header.fills {
            match &mut words[part.clone()] {
                short @ [_, ..] if short.len() < 1 << 20 => short.fill(*word),
                long => long.par_chunks_mut(1 << 18).for_each(|part| part.fill(*word)),
            }
        }
        drop(mapped);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut header.words);
        variant.kernel.set(self.dispatch.args.len(), cl::Argument::Memory(&control.0))?;
        let seconds = self.run(machine, &variant.kernel)?;
        bytes
            .copy_from_slice(queue.map(&control.0, opencl_sys::CL_MAP_READ, 0, bytes.len())?.bytes);
        self.control = Some(control);
        if let Some(mut kept) = self.statics.take() {
            let copied = self.copy_statics(&variant.kernel, &mut kept.after, true);
            self.statics = Some(kept);
            copied?;
        }
        Ok(seconds)
    }

    /// Hands the control buffer of the last instrumented run to `look`.
    pub fn control<T>(&self, header: &Header, look: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let Some((control, _)) = &self.control else { return look(&[]) };
        look(
            self.seat
                .queue
                .map(control, opencl_sys::CL_MAP_READ, 0, 4 * header.buffer_words)?
                .bytes,
        )
    }

    /// What the last run left.
    pub fn outputs(&mut self, machine: &mut Machine) -> Result<Outputs> {
        for (input, last) in self.inputs.iter_mut().zip(&mut self.last) {
            let take = |bytes: &[u8]| {
                let same = last.take().filter(|last| **last == bytes);
                same.or_else(|| (bytes != input.bytes).then(|| Rc::new(bytes.to_vec())))
            };
            *last = if input.is_spoiled { machine.read(&input.root.whole(), take)? } else { None };
            input.is_spoiled = last.is_some();
        }
        Ok(self.last.clone())
    }

    /// The bytes of a buffer or image in `outputs`, or with none in the inputs.
    pub fn bytes_of<'b>(
        &'b self,
        memory: &Memory,
        outputs: Option<&'b Outputs>,
    ) -> Option<&'b [u8]> {
        let at = self.inputs.iter().position(|input| input.root.id == memory.root)?;
        let root =
            outputs.and_then(|outputs| outputs[at].as_deref()).unwrap_or(&self.inputs[at].bytes);
        root.get(memory.offset as usize..memory.offset.checked_add(memory.size)? as usize)
    }
}
