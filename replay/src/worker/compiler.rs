//! Kernels of clrewind's own making, each built once: instrumented, edited, or asking the device.

use super::machine::{Machine, Seat, with_log};
use super::{Failure, Result, cl, devices};
use crate::protocol::{Activity, Setup};
use clrewind_format::history::{DispatchState, History, Survey};
use clrewind_format::*;
use clrewind_instrument::{self as instrument, Answers, Backend, Edit, Instrumented, Sources};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// Past this many kernels of one kind, all are forgotten.
const KEPT_KERNELS: usize = 256;

/// An instrumented kernel, built.
pub struct Variant {
    pub instrumented: Instrumented,
    pub kernel: cl::Kernel,
}

/// One kernel of one program, for one device.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Origin {
    build: BuildId,
    pub name: String,
    device: cl::Device,
    pub edit: Rc<Edit>,
}

/// What else a variant depends on; see [`instrument::Request`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub local: Option<[u64; 3]>,
    pub wide_offsets: bool,
    pub is_optimised: bool,
    pub sparing: u8,
    pub copies_structs: bool,
}

/// A queue, options and macros.
type Asker = (*const cl::Queue, Vec<u8>, Vec<String>);

#[derive(Default)]
pub struct Compiler {
    sources: FxHashMap<Origin, Rc<Sources>>,
    askers: FxHashMap<Asker, Rc<cl::Kernel>>,
    variants: FxHashMap<(Origin, Shape, Backend), Rc<Variant>>,
    edited: FxHashMap<Origin, Rc<cl::Kernel>>,
    suited: FxHashMap<(BuildId, String, Edit), Rc<bool>>,
    /// By dimensions and global size.
    locals: FxHashMap<(Origin, u32, [u64; 3]), [u64; 3]>,
}

fn cached<K: std::hash::Hash + Eq, V>(
    cache: &mut FxHashMap<K, Rc<V>>,
    key: K,
    make: impl FnOnce() -> Result<V>,
) -> Result<Rc<V>> {
    if let Some(known) = cache.get(&key) {
        return Ok(known.clone());
    }
    if cache.len() >= KEPT_KERNELS {
        cache.clear();
    }
    let made = Rc::new(make()?);
    Ok(cache.entry(key).or_insert(made).clone())
}

fn build(seat: &Seat, source: &[u8], options: &[u8]) -> Result<cl::Program> {
    let program = seat.place.context.source(source)?;
    match program.build(&[seat.device], options, false) {
        Ok(()) => Ok(program),
        Err(error) => Err(Failure::Build(with_log(&error, &program.log(seat.device)))),
    }
}

fn build_kernel(seat: &Seat, source: &[u8], options: &[u8], name: &str) -> Result<cl::Kernel> {
    Ok(build(seat, source, options)?.kernel(name)?)
}

impl Origin {
    pub fn new(kernel: &Kernel, seat: &Seat, edit: Rc<Edit>) -> Origin {
        Origin { build: kernel.build, name: kernel.name.clone(), device: seat.device, edit }
    }

    /// The kernel's own trouble, which stops no work on another.
    pub fn cannot(&self, reason: impl std::fmt::Display) -> Failure {
        let help = if self.edit.is_empty() {
            "\nhelp: its buffers are still there; `clrewind dump` writes them"
        } else {
            ""
        };
        self.needs(format_args!("{reason}{help}"))
    }

    /// The same, for a `reason` that says what would help.
    pub fn needs(&self, reason: impl std::fmt::Display) -> Failure {
        Failure::Unreplayable(format!("kernel `{}` can't be stepped: {reason}", self.name))
    }
}

impl Compiler {
    pub fn sources(&mut self, history: &History, origin: &Origin) -> Result<Rc<Sources>> {
        cached(&mut self.sources, origin.clone(), || {
            let build = history.build(origin.build)?;
            let recorded = Sources::of_build(history, build, &origin.name)?;
            let help = "and the trace has no source\nhelp: pass the source with `--source FILE`";
            origin.edit.apply(recorded, &build.options)?.ok_or_else(|| match build.code {
                Code::Il(_) => origin.needs(format!("its program was loaded as SPIR-V, {help}")),
                Code::BuiltIn(_) => origin.cannot("it is built into the device"),
                _ => origin.needs(format!("its program was loaded as a binary, {help}")),
            })
        })
    }

    /// Whether the user's files are meant for this kernel's program.
    pub fn suits(&mut self, history: &History, kernel: &Kernel, edit: &Edit) -> Result<bool> {
        let suits =
            cached(&mut self.suited, (kernel.build, kernel.name.clone(), edit.clone()), || {
                let likeness = |build| {
                    let recorded = Sources::of_build(history, history.build(build)?, &kernel.name)?;
                    Result::<_>::Ok((
                        recorded.is_some(),
                        edit.likeness(recorded.as_ref(), &kernel.name),
                    ))
                };
                // Generated programs often give different kernels one name.
                let (has_source, own) = likeness(kernel.build)?;
                let namesakes =
                    history.kernels().filter(|other| has_source && other.name == kernel.name);
                let mut builds =
                    FxHashSet::from_iter(namesakes.map(|other| other.build)).into_iter();
                Ok(own.is_some()
                    && builds.all(|build| likeness(build).map_or(true, |other| other.1 <= own)))
            });
        Ok(*suits?)
    }

    /// `setup`, without its edit if that is meant for another program of the trace.
    pub fn narrow(&mut self, history: &History, survey: &Survey, setup: &Setup) -> Result<Setup> {
        let mut suits =
            |state: &DispatchState| self.suits(history, history.kernel(state.kernel)?, &setup.edit);
        let mut seen = FxHashSet::default();
        let is_for_another = !setup.edit.is_empty()
            && !suits(survey.dispatch(DispatchId(setup.dispatch))?)?
            && survey
                .dispatches
                .iter()
                .any(|own| seen.insert(own.kernel) && suits(own).unwrap_or(false));
        Ok(Setup {
            edit: if is_for_another { Edit::default() } else { setup.edit.clone() },
            ..setup.clone()
        })
    }

    /// What [`Self::infer_local`] has found for this range.
    pub fn inferred(&self, origin: &Origin, range: &NdRange) -> Option<[u64; 3]> {
        self.locals.get(&(origin.clone(), range.dimensions, range.global)).copied()
    }

    /// The work-group size that the driver picks for `range`, and its answers about `macros`.
    fn ask(
        &mut self,
        machine: &Machine,
        seat: &Seat,
        sources: &Sources,
        range: Option<&NdRange>,
    ) -> Result<([u64; 3], Answers)> {
        const TEXT_BYTES: u32 = 64 << 10;
        let (macros, options) =
            (sources.macros_to_ask(), instrument::compiler_options(sources.options()));
        if macros.is_empty() && range.is_none() {
            return Ok(Default::default());
        }
        let key = (Rc::as_ptr(&seat.queue), options.clone(), macros.clone());
        let kernel = cached(&mut self.askers, key, || {
            machine.caller.doing(Activity::Other, "asking the device about its compiler".into());
            build_kernel(
                seat,
                instrument::ask_source(&macros).as_bytes(),
                &options,
                instrument::ASK_KERNEL,
            )
        })?;
        let (sizes, text) =
            (seat.place.context.buffer(0, 12)?, seat.place.context.buffer(0, TEXT_BYTES.into())?);
        seat.queue.map(&text, opencl_sys::CL_MAP_WRITE, 0, TEXT_BYTES as usize)?.bytes.fill(0);
        kernel.set(0, cl::Argument::Memory(&sizes))?;
        kernel.set(1, cl::Argument::Memory(&text))?;
        kernel.set(2, cl::Argument::Bytes(&TEXT_BYTES.to_ne_bytes()))?;

        seat.queue.run(&kernel, range.unwrap_or(&NdRange::SINGLE))?;
        let local: [u32; 3] = bytemuck::pod_read_unaligned(
            seat.queue.map(&sizes, opencl_sys::CL_MAP_READ, 0, 12)?.bytes,
        );
        let text =
            c_text(seat.queue.map(&text, opencl_sys::CL_MAP_READ, 0, TEXT_BYTES as usize)?.bytes);
        Ok((local.map(u64::from), Answers::new(&macros, &text)))
    }

    /// The work-group size that the driver picks for `range`, within the `most` that the kernel has
    /// room for. The kernel that asks is lighter than the real one.
    pub fn infer_local(
        &mut self,
        machine: &Machine,
        seat: &Seat,
        origin: &Origin,
        range: &NdRange,
        most: u64,
    ) -> Result<[u64; 3]> {
        let sources = self.sources(machine.history, origin)?;
        let mut local = self.ask(machine, seat, &sources, Some(range))?.0;
        while volume(local) > most.max(1) {
            if let Some(size) = local.iter_mut().max() {
                *size /= (2..).find(|&factor| size.is_multiple_of(factor)).unwrap_or(*size);
            }
        }
        self.locals.insert((origin.clone(), range.dimensions, range.global), local);
        Ok(local)
    }

    pub fn variant(
        &mut self,
        machine: &Machine,
        seat: &Seat,
        origin: &Origin,
        shape: Shape,
        backend: &Backend,
    ) -> Result<Rc<Variant>> {
        let key = (origin.clone(), shape, backend.clone());
        if let Some(known) = self.variants.get(&key) {
            return Ok(known.clone());
        }
        let (sources, mut target) =
            (self.sources(machine.history, origin)?, devices::target(seat.device));
        target.macros = self.ask(machine, seat, &sources, None)?.1;
        cached(&mut self.variants, key, || {
            let (kernel, Shape { local, wide_offsets, is_optimised, sparing, copies_structs }) =
                (&origin.name, shape);
            machine.caller.doing(Activity::Other, format!("instrumenting `{kernel}`"));
            let request = instrument::Request {
                sources: &sources,
                target: &target,
                kernel,
                local,
                wide_offsets,
                backend,
                sparing,
                copies_structs,
            };
            let instrumented = instrument::instrument(request).map_err(|error| match error {
                instrument::Error::Question(problem) => Failure::Fatal(problem),
                error => origin.cannot(error),
            })?;
            if let Some(path) = std::env::var_os("CLREWIND_KEEP_SOURCE") {
                std::fs::write(path, &instrumented.source)?;
            }
            machine
                .caller
                .doing(Activity::Instrumented, format!("building the instrumented `{kernel}`"));
            let options =
                [&instrumented.options[..], if is_optimised { b"" } else { b" -cl-opt-disable" }]
                    .concat();
            match build_kernel(seat, instrumented.source.as_bytes(), &options, kernel) {
                Ok(kernel) => Ok(Variant { instrumented, kernel }),
                Err(failure) => {
                    Err(origin
                        .cannot(format!("the driver refused the instrumented source: {failure}")))
                }
            }
        })
    }

    pub fn flatten(&mut self, machine: &mut Machine, id: BuildId) -> Result<String> {
        let build = machine.history.build(id)?;
        let sources = Sources::of_build(machine.history, build, "")?;
        let sources = sources.ok_or_else(|| {
            Failure::Fatal(format!("the trace has no source of program {}", build.program))
        })?;
        let seat =
            machine.seat_of(build.context, build.devices.first().copied().unwrap_or_default())?;
        self.flat(machine, &seat, &sources)
    }

    fn flat(&mut self, machine: &Machine, seat: &Seat, sources: &Sources) -> Result<String> {
        let mut target = devices::target(seat.device);
        target.macros = self.ask(machine, seat, sources, None)?.1;
        instrument::flat::flatten(sources, &target)
            .map_err(|error| Failure::Fatal(error.to_string()))
    }

    /// A fresh build of the program with no hooks, and with the kernel that copies its `statics`.
    pub fn with_statics(
        &mut self,
        machine: &Machine,
        seat: &Seat,
        origin: &Origin,
        statics: &instrument::Statics,
    ) -> Result<cl::Program> {
        let sources = self.sources(machine.history, origin)?;
        let (mut text, options) = sources.for_driver(&machine.headers)?;
        if sources.is_linked() {
            text = self.flat(machine, seat, &sources)?.into();
        }
        build(seat, &[&text, statics.source.as_bytes()].concat(), &options).map_err(|failure| {
            origin.cannot(format!("its program's variables can't be reached: {failure}"))
        })
    }

    /// The kernel with the user's changes and no hooks.
    pub fn edited(
        &mut self,
        machine: &Machine,
        seat: &Seat,
        origin: &Origin,
    ) -> Result<Rc<cl::Kernel>> {
        let sources = self.sources(machine.history, origin)?;
        cached(&mut self.edited, origin.clone(), || {
            machine.caller.doing(Activity::Other, format!("building the edited `{}`", origin.name));
            let (text, options) = sources.for_driver(&machine.headers)?;
            build_kernel(seat, &text, &options, &origin.name).map_err(|failure| {
                Failure::Fatal(format!(
                    "the edited source gives no kernel `{}`: {failure}",
                    origin.name
                ))
            })
        })
    }
}
