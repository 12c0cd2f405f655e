//! Everything that logging one dispatch needs, made once for all its work-groups.

use super::machine::{Machine, Seat, with_log};
use super::player::Player;
use super::{Failure, Result, cl, devices};
use crate::protocol::{Activity, LogRequest};
use clrewind_format::history::{DispatchState, History};
use clrewind_format::*;
use clrewind_instrument::control::Header;
use clrewind_instrument::{self as instrument, Answers, Instrumented, Sources};
use std::ops::Range;
use std::path::Path;

/// A root as the dispatch found it.
pub struct Input {
    pub root: Memory,
    pub bytes: Vec<u8>,
    pub unwritten: Vec<Range<u64>>,
}

pub struct Prepared {
    pub state: DispatchState,
    pub command: CommandId,
    pub dispatch: Dispatch,
    pub seat: Seat,
    /// The range with its work-group size, and the size that the user asked for.
    pub range: NdRange,
    pub asked_local: Option<[u64; 3]>,
    pub inputs: Vec<Input>,
    pub instrumented: Instrumented,
    /// A control buffer that is ready for the first run, and its words.
    pub control: Option<(cl::Memory, usize)>,
    pub kernel: cl::Kernel,
}

fn sources(history: &History, build: &Build, given: Option<&Path>) -> Result<Sources, String> {
    if let Some(path) = given {
        let text = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        return Ok(Sources::from_text(&text, &build.options));
    }
    let help = "and the trace has no source\nhelp: pass the source with `--source FILE`";
    match (history.notes.sources(build).as_deref(), &build.code) {
        (Some([(build, source)]), _) => Sources::read(history.trace, source, &build.options).map_err(|error| error.to_string()),
        (Some(_), _) => Err("its program was linked from several sources\nhelp: pass them as one file with `--source FILE`".into()),
        (_, Code::Il(_)) => Err(format!("its program was loaded as SPIR-V, {help}")),
        (_, Code::BuiltIn(_)) => Err("it is built into the device".into()),
        _ => Err(format!("its program was loaded as a binary, {help}")),
    }
}

/// Builds a program of clrewind's own making.
fn build(seat: &Seat, source: &str, options: &[u8], kernel: &str) -> Result<cl::Kernel> {
    let program = seat.place.context.source(source.as_bytes())?;
    program
        .build(&[seat.device], options, false)
        .map_err(|error| Failure::Build(with_log(&error, &program.log(seat.device))))?;
    Ok(program.kernel(kernel)?)
}

/// The work-group size that the driver picks for `range`, and its answers about `macros`.
fn ask(
    seat: &Seat,
    options: &[u8],
    macros: &[String],
    range: &NdRange,
) -> Result<([u64; 3], Answers)> {
    const TEXT_BYTES: u32 = 64 << 10;
    let kernel = build(seat, &instrument::ask_source(macros), options, instrument::ASK_KERNEL)?;
    let (sizes, text) =
        (seat.place.context.buffer(0, 12)?, seat.place.context.buffer(0, TEXT_BYTES.into())?);
    seat.queue.map(&text, opencl_sys::CL_MAP_WRITE, 0, TEXT_BYTES as usize)?.bytes.fill(0);
    kernel.set(0, cl::Argument::Memory(&sizes))?;
    kernel.set(1, cl::Argument::Memory(&text))?;
    kernel.set(2, cl::Argument::Bytes(&TEXT_BYTES.to_ne_bytes()))?;
    let one = NdRange { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) };
    seat.queue.run(&kernel, if range.local.is_none() { range } else { &one })?;
    let local: [u32; 3] =
        bytemuck::pod_read_unaligned(seat.queue.map(&sizes, opencl_sys::CL_MAP_READ, 0, 12)?.bytes);
    let text =
        c_text(seat.queue.map(&text, opencl_sys::CL_MAP_READ, 0, TEXT_BYTES as usize)?.bytes);
    Ok((local.map(u64::from), Answers::new(macros, &text)))
}

/// The probe is lighter than the real kernel, whose own limit may be lower.
fn shrink(mut local: [u64; 3], most: u64) -> [u64; 3] {
    while local.iter().product::<u64>() > most.max(1) {
        if let Some(size) = local.iter_mut().max() {
            *size /= (2..).find(|&factor| size.is_multiple_of(factor)).unwrap_or(*size);
        }
    }
    local
}

impl Prepared {
    pub fn new(
        machine: &mut Machine,
        state: &DispatchState,
        request: &LogRequest,
    ) -> Result<Prepared> {
        let asked_local = request.local;
        let (history, caller) = (machine.history, machine.caller);
        let recorded = history.kernel(state.kernel)?;
        let (name, program) = (&recorded.name, history.build(recorded.build)?);
        let cannot = |reason: String| {
            let help = format!(
                "its buffers are still there: `clrewind dump TRACE --dispatch {} --arg 0 -o FILE`",
                state.id
            );
            Failure::Fatal(format!(
                "kernel `{name}` can't be stepped: {reason}{}",
                if reason.contains("help:") { String::new() } else { format!("\nhelp: {help}") }
            ))
        };
        let sources = sources(history, program, request.source.as_deref()).map_err(cannot)?;
        instrument::find_clang().ok_or_else(|| cannot(instrument::Error::NoClang.to_string()))?;

        caller.doing(Activity::Queued, format!("rebuilding the inputs of dispatch {}", state.id));
        let (mut player, command) = Player::at(machine, state)?;
        let Op::Dispatch(dispatch) = command.op else {
            return Err(Failure::Fatal(format!("dispatch {} is not in the trace", state.id)));
        };
        let mut inputs = Vec::<Input>::new();
        for (_, memory) in dispatch.memories() {
            let (root, rows) = history.locate(&history.root(memory)?.whole())?;
            if inputs.iter().all(|input| input.root.id != root.id) {
                inputs.push(Input {
                    root: *root,
                    bytes: player.read(root.id)?,
                    unwritten: player.contents.unwritten(root.id, rows),
                });
            }
        }
        if dispatch.range.global.contains(&0) {
            return Err(cannot("the dispatch has no work-items".into()));
        }

        let seat = machine.seat(command.queue)?;
        let (mut target, mut range) = (devices::target(seat.device), dispatch.range);
        let (macros, options) =
            (sources.macros_to_ask(), instrument::compiler_options(sources.options()));
        range.local = range.local.or(asked_local);
        let (most, required) = machine.kernel(dispatch.kernel)?.group_limits(seat.device)?;
        range.local = range.local.or(required);
        if range.local.is_none() || !macros.is_empty() {
            caller.doing(Activity::Other, "asking the device about its compiler".into());
            let local;
            (local, target.macros) = ask(&seat, &options, &macros, &range)?;
            range.local = range.local.or(Some(shrink(local, most)));
        }
        let is_uniform = (0..3).all(|d| range.global[d].is_multiple_of(range.local_size()[d]));
        if !is_uniform && dispatch.range.local.is_none() && asked_local.is_some() {
            return Err(Failure::Fatal(format!(
                "`--local` must divide the global size, {}",
                commas(range.used(&range.global))
            )));
        }

        let control = warm_control_buffer(&seat, state);
        caller.doing(Activity::Other, format!("instrumenting `{name}`"));
        let wide_offsets = inputs.iter().any(|input| input.root.size >> 32 > 0);
        let request = instrument::Request {
            sources: &sources,
            target: &target,
            kernel: name,
            local: range.local.filter(|_| is_uniform),
            wide_offsets,
        };
        let instrumented =
            instrument::instrument(request).map_err(|error| cannot(error.to_string()))?;
        if let Some(path) = std::env::var_os("CLREWIND_KEEP_SOURCE") {
            std::fs::write(path, &instrumented.source)?;
        }
        if instrumented.arguments.len() != dispatch.args.len() {
            return Err(cannot(format!(
                "its source has {} parameters, and the dispatch {}",
                instrumented.arguments.len(),
                dispatch.args.len()
            )));
        }
        caller.doing(Activity::Other, format!("building the instrumented `{name}`"));
        let kernel =
            build(&seat, &instrumented.source, &instrumented.options, name).map_err(|failure| {
                cannot(format!("the driver refused the instrumented source: {failure}"))
            })?;
        Ok(Prepared {
            state: *state,
            command: command.id,
            dispatch,
            seat,
            range,
            asked_local,
            inputs,
            instrumented,
            control,
            kernel,
        })
    }

    /// Puts the inputs back on the device.
    pub fn restore(&self, machine: &mut Machine) -> Result<()> {
        for input in &self.inputs {
            machine.write(&input.root.whole(), |bytes| {
                bytes.copy_from_slice(&input.bytes);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Runs the instrumented kernel, and returns its seconds. `header` comes back as it left it.
    pub fn run(
        &self,
        machine: &mut Machine,
        control: &cl::Memory,
        header: &mut Header,
    ) -> Result<f64> {
        let (queue, bytes): (_, &mut [u8]) =
            (&self.seat.queue, bytemuck::cast_slice_mut(&mut header.words));
        queue.map(control, opencl_sys::CL_MAP_WRITE, 0, bytes.len())?.bytes.copy_from_slice(bytes);
        self.restore(machine)?;
        machine.bind(&self.kernel, &self.dispatch)?;
        self.kernel.set(self.dispatch.args.len(), cl::Argument::Memory(control))?;
        machine.finish()?;
        let seconds = queue.run(&self.kernel, &self.range)?;
        bytes.copy_from_slice(queue.map(control, opencl_sys::CL_MAP_READ, 0, bytes.len())?.bytes);
        Ok(seconds)
    }

    /// For each input, its bytes now; none where they have not changed.
    pub fn outputs(&self, machine: &mut Machine) -> Result<Vec<Option<Vec<u8>>>> {
        let read = |input: &Input| {
            machine
                .read(&input.root.whole(), |bytes| (bytes != input.bytes).then(|| bytes.to_vec()))
        };
        self.inputs.iter().map(read).collect()
    }
}

/// A long dispatch may log a lot, and a CPU device takes a fault for each fresh page of the log.
/// So it is set to touch them now, while the compilers run.
fn warm_control_buffer(seat: &Seat, state: &DispatchState) -> Option<(cl::Memory, usize)> {
    const LONG_MICROSECONDS: u64 = 20_000;
    let is_cpu = devices::number(seat.device, opencl_sys::CL_DEVICE_TYPE)
        & opencl_sys::CL_DEVICE_TYPE_CPU
        != 0;
    state.completion?.duration.filter(|&duration| is_cpu && duration >= LONG_MICROSECONDS)?;
    // The header and each work-item's slack come on top of the records.
    let words = super::logger::FIRST_WORDS + (1 << 19);
    let memory = seat.place.context.buffer(0, 4 * words).ok()?;
    let region = Region::linear(BufferId(0), 0, 4 * words);
    seat.queue.fill(cl::Part { memory: &memory, region, pixel_bytes: None }, &[0; 64]).ok()?;
    seat.queue.flush().ok()?;
    Some((memory, words as usize))
}
