//! Programs, their builds, and kernels.

use crate::driver::{Driver, call_back};
use crate::host::{Ptr, out};
use crate::intercept::{Call, Plan};
use crate::origin::Origin;
use crate::recorder::Recorder;
use crate::{platform, signature};
use clrewind_format::api::{Class, Func, Func::*};
use clrewind_format::include::{self, Text};
use clrewind_format::words::Bytes;
use clrewind_format::{self as format, *};
use clrewind_wire::{Counter, Message};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a program was created from.
enum Input {
    Source(Vec<u8>),
    /// The stored binaries, and the bytes of the first.
    Binary(Vec<Blob>, Vec<u8>),
    Ready(Code),
}

#[derive(Default)]
pub struct Program {
    context: u64,
    /// The program's references. The text is dropped with the last.
    references: i64,
    input: Option<Arc<Input>>,
    /// The devices that its binaries are for.
    devices: Vec<DeviceId>,
    constants: Vec<Property>,
    build: BuildId,
    /// The text and headers of the last build.
    texts: Arc<Vec<Text>>,
    /// The options, if that was a whole build from source.
    options: Option<Bytes>,
    signatures: FxHashMap<String, Arc<[Param]>>,
}

#[derive(Clone)]
pub struct Kernel {
    pub described: Arc<format::Kernel>,
    pub context: u64,
    /// Each argument, with its handle if it is memory.
    pub args: Vec<(Arg, u64)>,
    /// Whether the program has said that it follows pointers in memory.
    pub is_indirect: bool,
    /// Whether it has said that those may lead to system SVM.
    pub wants_system: bool,

    /// In the copy for one dispatch, the blocks of system SVM.
    pub lent: Vec<crate::memory::Memory>,
}

impl Kernel {
    /// Whether it uses system SVM.
    pub fn borrows(&self) -> bool {
        self.wants_system || self.args.iter().any(|arg| matches!(arg, (Arg::Unrecorded, 1..)))
    }

    /// Whether its arguments could lead to pointers: false if all are numbers, or point to some.
    pub fn may_hold_pointers(&self) -> bool {
        let params = &self.described.params;
        params.is_empty()
            || params.iter().any(|param| {
                !signature::is_arithmetic(
                    param.type_name.strip_suffix('*').unwrap_or(&param.type_name),
                )
            })
    }
}

/// A build on its way through the driver.
pub struct Building {
    id: BuildId,
    program: ProgramId,
    texts: Arc<Vec<Text>>,
}

pub fn new_program(call: &mut Call, handle: u64) {
    call.recorder.adopt(Class::Program, handle);
    let lengths = Ptr(call.arg("lengths"));
    let length = |at| lengths.get::<u64>(at).unwrap_or(0);
    let input = match call.func {
        clCreateProgramWithSource => {
            let string = |(at, text)| {
                if length(at) == 0 { Ptr(text).text() } else { Ptr(text).bytes(length(at)) }
            };
            Input::Source(
                Ptr(call.arg("strings"))
                    .words(call.arg("count"))
                    .enumerate()
                    .map(string)
                    .collect::<Vec<_>>()
                    .concat(),
            )
        }
        clCreateProgramWithBinary => {
            let binaries = Ptr(call.arg("binaries")).words(call.arg("num_devices")).enumerate();
            let binaries: Vec<_> =
                binaries.map(|(at, binary)| Ptr(binary).bytes(length(at))).collect();
            let stored = binaries.iter().map(|binary| call.recorder.store(binary)).collect();
            Input::Binary(stored, binaries.first().map_or(Vec::new(), |first| first.to_vec()))
        }
        clCreateProgramWithBuiltInKernels => {
            Input::Ready(Code::BuiltIn(Ptr(call.arg("names")).text().into()))
        }
        _ => Input::Ready(Code::Il(
            call.recorder.store(Ptr(call.arg("il")).bytes(call.arg("length"))),
        )),
    };
    let program = Program {
        context: call.args[0],
        references: 1,
        input: Some(Arc::new(input)),
        devices: listed_devices(call),
        ..Program::default()
    };
    call.recorder.state().programs.insert(handle, program);
}

pub fn count(call: &Call, change: i64) {
    if let Some(program) = call.recorder.state().programs.get_mut(&call.args[0]) {
        program.references += change;
        if program.references == 0 {
            (program.input, program.texts) = Default::default();
        }
    }
}

fn listed_devices(call: &Call) -> Vec<DeviceId> {
    let state = call.recorder.state();
    Ptr(call.arg("devices"))
        .words(call.arg("num_devices"))
        .map(|handle| DeviceId(state.id(Class::Device, handle)))
        .collect()
}

/// Describes the build of the program `handle`, or with 0 of the one that `clLinkProgram` is to make.
fn describe(call: &Call, handle: u64) -> Option<(Build, Arc<Vec<Text>>)> {
    let (recorder, is_linked_in) = (call.recorder, call.func == clLinkProgram && handle != 0);
    let options = Ptr(if is_linked_in { 0 } else { call.arg("options") }).text();
    let input_of = |handle| recorder.state().programs.get(&handle)?.input.clone();
    let (context, mut devices, mut texts, code);
    let mut origin = None;
    if call.func == clLinkProgram && !is_linked_in {
        let inputs = || Ptr(call.arg("programs")).words(call.arg("num_programs"));
        inputs()
            .filter(|&input| matches!(input_of(input).as_deref(), Some(Input::Binary(..))))
            .for_each(|input| _ = build_of(call, input));
        let state = recorder.state();
        let inputs: Vec<_> = inputs().map(|h| state.programs.get(&h)).collect::<Option<_>>()?;
        texts = inputs.iter().flat_map(|input| input.texts.iter().cloned()).collect();
        (context, devices, code) = (
            call.args[0],
            Vec::new(),
            Code::Link(inputs.iter().map(|input| input.build).collect()),
        );
    } else {
        (context, devices) = recorder
            .state()
            .programs
            .get(&handle)
            .map(|program| (program.context, program.devices.clone()))?;
        texts = Vec::new();
        code = match &*input_of(handle)? {
            Input::Ready(code) => code.clone(),
            Input::Binary(binaries, first) => {
                origin = Origin::recall(&recorder.session.settings().origins, first, options);
                Code::Binary(binaries.clone())
            }
            Input::Source(text) => {
                let headers = Ptr(call.arg("headers")).words(call.arg("num_headers"));
                let header = |(header, name): (u64, u64)| match &*input_of(header)? {
                    Input::Source(text) => {
                        let name = String::from_utf8_lossy(Ptr(name).text()).into_owned();
                        Some((name.clone(), (name, text.clone())))
                    }
                    _ => None,
                };
                let headers = headers
                    .zip(Ptr(call.arg("header_names")).words(call.arg("num_headers")))
                    .filter_map(header)
                    .collect();
                texts =
                    include::gather(text, options, &include::Given { headers, sealed: Vec::new() });
                store_source(recorder, &texts)
            }
        };
    }
    if devices.is_empty() {
        devices = listed_devices(call);
    }
    let context_id = Some(recorder.state().id(Class::Context, context)).filter(|&id| id != 0)?;
    if devices.is_empty() {
        devices = platform::context_devices(call, context);
    }
    let known = recorder.state().id(Class::Program, handle);
    let program = ProgramId(if known == 0 {
        recorder.session.next(Counter::Object(Class::Program))
    } else {
        known
    });
    let constants = recorder
        .state()
        .programs
        .get(&handle)
        .map(|program| program.constants.clone())
        .unwrap_or_default();
    let next_id = || BuildId(recorder.session.next(Counter::Build));
    let mut build = Build {
        id: next_id(),
        program,
        context: ContextId(context_id),
        devices,
        code,
        options: options.into(),
        compile_only: call.func == clCompileProgram || is_linked_in,
        constants,
    };
    // The earlier run's build is described as if it had come just before this one.
    if let (Some(origin), Code::Binary(binaries)) = (origin, &build.code) {
        let (code, options) = (store_source(recorder, &origin.texts), origin.options);
        recorder.note(Note::Build(Build { code, options, ..build.clone() }));
        recorder.note(Note::Built { build: build.id, status: 0, log: Blob::digest(&[]) });
        recorder.note(Note::Exported { build: build.id, binaries: binaries.clone() });
        (build.id, texts) = (next_id(), origin.texts);
    }
    Some((build, Arc::new(texts)))
}

fn store_source(recorder: &Recorder, texts: &[Text]) -> Code {
    let file = |text: &Text| SourceFile {
        path: text.path.clone(),
        text: recorder.store(&text.bytes),
        includes: text.includes.clone(),
    };
    Code::Source(Source { files: texts.iter().map(file).collect() })
}

/// Records the build before the driver sees it, since a compiler may crash.
pub fn before_build(call: &mut Call) {
    extern "C" fn built(program: u64, wrapped: *mut [u64; 4]) {
        // SAFETY: `before_build` leaked the array, and nothing frees it.
        let [function, user_data, driver, build] = unsafe { *wrapped };
        if let Some(recorder) = Recorder::get() {
            recorder.guard(|| report(recorder, Driver(driver as usize), program, BuildId(build)));
        }
        call_back(function, &[program, user_data]);
    }
    let Some((build, texts)) = describe(call, call.arg("program")) else { return };
    let (id, program) = (build.id, build.program);
    call.recorder.note(Note::Build(build));
    call.emit(Op::Build(id));
    call.plan = Plan::Build(Building { id, program, texts });
    // With a callback, the call may return before the build ends.
    if let Some(at) = call.position("notify").filter(|&at| call.args[at] != 0) {
        call.passed[at] = built as *const () as u64;
        call.passed[at + 1] = out(Box::into_raw(Box::new([
            call.args[at],
            call.args[at + 1],
            call.driver.0 as u64,
            id.0,
        ])));
    }
    // The callback may already make kernels.
    if let Some(program) = call
        .recorder
        .state()
        .programs
        .get_mut(&call.arg("program"))
        .filter(|program| program.build.0 == 0)
    {
        program.build = id;
    }
}

fn report(recorder: &Recorder, driver: Driver, program: u64, build: BuildId) {
    let (mut status, mut log) = (cl::CL_BUILD_PROGRAM_FAILURE, Vec::new());
    for device in driver.words(clGetProgramInfo, &[program], cl::CL_PROGRAM_DEVICES) {
        let subject = [program, device];
        if driver.number(clGetProgramBuildInfo, &subject, cl::CL_PROGRAM_BUILD_STATUS)
            == Some(cl::CL_BUILD_SUCCESS as u64)
        {
            status = 0;
        }
        log.extend(
            driver
                .text(clGetProgramBuildInfo, &subject, cl::CL_PROGRAM_BUILD_LOG)
                .filter(|text| !text.is_empty()),
        );
    }
    recorder.note(Note::Built { build, status, log: recorder.store(log.join("\n").as_bytes()) });
}

pub fn after_build(call: &mut Call, status: i32) {
    let Plan::Build(Building { id, program, texts }) = std::mem::take(&mut call.plan) else {
        return;
    };
    let handle = if call.func == clLinkProgram { call.value.unwrap_or(0) } else { call.args[0] };
    let compiler_ran = [
        0,
        cl::CL_BUILD_PROGRAM_FAILURE,
        cl::CL_COMPILE_PROGRAM_FAILURE,
        cl::CL_LINK_PROGRAM_FAILURE,
    ]
    .contains(&status);
    if handle == 0 || !compiler_ran {
        return call.recorder.note(Note::Built { build: id, status, log: Blob::digest(&[]) });
    }
    {
        let mut state = call.recorder.state();
        if call.func == clLinkProgram {
            state.bind(Class::Program, handle, program.0);
            state.programs.insert(
                handle,
                Program { context: call.args[0], references: 1, ..Program::default() },
            );
        }
        let program = state.programs.entry(handle).or_default();
        (program.build, program.texts, program.signatures) = (id, texts, FxHashMap::default());
        let is_source = matches!(program.input.as_deref(), Some(Input::Source(_)));
        program.options = (is_source && call.func == clBuildProgram)
            .then(|| Ptr(call.arg("options")).text().into());
    }
    if call.arg("notify") == 0 {
        report(call.recorder, call.driver, handle, id);
    }
}

/// The build of a program. One of built-in kernels, a binary that is linked, and on some drivers any binary,
/// needs no call to build it, so it is described here.
fn build_of(call: &Call, handle: u64) -> BuildId {
    let known =
        call.recorder.state().programs.get(&handle).map_or(BuildId(0), |program| program.build);
    let Some((build, _)) = (known.0 == 0).then(|| describe(call, handle)).flatten() else {
        return known;
    };
    let id = build.id;
    call.recorder.note(Note::Build(build));
    call.recorder.note(Note::Built { build: id, status: 0, log: Blob::digest(&[]) });
    call.recorder.state().programs.entry(handle).or_default().build = id;
    id
}

pub fn new_kernel(call: &Call, handle: u64) {
    let (recorder, program) = (call.recorder, call.args[0]);
    let name = call
        .driver
        .text(Func::clGetKernelInfo, &[handle], cl::CL_KERNEL_FUNCTION_NAME)
        .unwrap_or_default();
    let count =
        call.driver.number(Func::clGetKernelInfo, &[handle], cl::CL_KERNEL_NUM_ARGS).unwrap_or(0)
            as usize;
    let build = build_of(call, program);
    let known = recorder
        .state()
        .programs
        .get(&program)
        .map(|program| (program.signatures.get(&name).cloned(), program.texts.clone()));
    let (params, texts) = known.unwrap_or_default();
    let params = params.unwrap_or_else(|| {
        if texts.is_empty()
            || texts.iter().any(|text| memchr::memmem::find(&text.bytes, b"printf").is_some())
        {
            crate::printed::listen(call.driver, handle);
        }
        signature::from_driver(call.driver, handle, count)
            .or_else(|| signature::from_source(&texts, &name, count))
            .unwrap_or_default()
            .into()
    });
    recorder
        .state()
        .programs
        .entry(program)
        .or_default()
        .signatures
        .insert(name.clone(), params.clone());
    let described =
        Arc::new(format::Kernel { id: KernelId(0), build, name, params: params.to_vec() });
    let context = recorder.state().programs.get(&program).map_or(0, |program| program.context);
    let (args, (is_indirect, wants_system, lent)) =
        (vec![(Arg::Unrecorded, 0); count], Default::default());
    announce(call, handle, Kernel { described, context, args, is_indirect, wants_system, lent });
}

pub fn clone_kernel(call: &Call, handle: u64) {
    let original = call.recorder.state().kernels.get(&call.args[0]).cloned();
    original.into_iter().for_each(|kernel| announce(call, handle, kernel));
}

fn announce(call: &Call, handle: u64, mut kernel: Kernel) {
    Arc::make_mut(&mut kernel.described).id = KernelId(call.recorder.adopt(Class::Kernel, handle));
    // Where dispatches are left out, a kernel is described with each that is not.
    if !call.recorder.session.settings().is_selective() {
        call.recorder
            .send(&Message::Object(Object::Kernel(format::Kernel::clone(&kernel.described))));
    }
    call.recorder.state().kernels.insert(handle, kernel);
}

/// Remembers the binaries that the program takes, so that one it loads later finds its source.
pub fn note_binaries(call: &Call) {
    let [program, name, size, value, ..] = call.args;
    if name != u64::from(cl::CL_PROGRAM_BINARIES) || value == 0 {
        return;
    }
    let describe = |program: &Program| {
        let origin = |options| Origin { texts: program.texts.to_vec(), options };
        (program.build, program.options.clone().map(origin))
    };
    let Some((build, origin)) = call.recorder.state().programs.get(&program).map(describe) else {
        return;
    };
    let sizes = call.driver.words(clGetProgramInfo, &[program], cl::CL_PROGRAM_BINARY_SIZES);
    let take = |(binary, size)| {
        let bytes = Ptr(binary).bytes(size);
        if let (Some(origin), false) = (&origin, bytes.is_empty()) {
            origin.remember(&call.recorder.session.settings().origins, bytes);
        }
        Blob::digest(bytes)
    };
    let binaries = Ptr(value).words(size / 8).zip(sizes).map(take).collect();
    call.recorder.note(Note::Exported { build, binaries });
}

pub fn set_constant(call: &Call) {
    let [program, id, size, value, ..] = call.args;
    if let Some(program) = call.recorder.state().programs.get_mut(&program) {
        program.constants.push(Property { name: id as u32, value: Ptr(value).bytes(size).into() });
    }
}
