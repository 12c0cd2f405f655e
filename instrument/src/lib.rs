//! OpenCL C to OpenCL C with hooks, plus the table of its statements, variables and types.
//!
//! clang only preprocesses and parses, as a subprocess. The driver builds the result, so this
//! crate calls no driver: what it must know of the device, it gets as a [`Target`].

mod ask;
mod ast;
mod clang;
pub mod control;
mod edit;

pub mod flat;
mod link;
mod lower;
mod probe;
mod sources;
mod statics;
mod target;
mod types;
mod typist;
mod unit;

pub use ask::{ASK_KERNEL, Answers, ask_source};
pub use clang::find_clang;
pub use edit::Edit;

pub use probe::Probe;
pub use sources::{Change, Sources};
pub use statics::{STATICS_KERNEL, Statics};
pub use target::Target;
pub use typist::Typist;

use clrewind_format::KernelId;
use clrewind_format::history::History;
use clrewind_format::lex::{BuildOption, build_options};
use clrewind_format::log::{ObjectId, Subject, Table, TypeId};

/// Syntax trees nest as deep as an expression is long, and are walked recursively.
const STACK_BYTES: usize = 1 << 30;

/// Why a kernel could not be instrumented.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No clang was found.
    #[error(
        "stepping a kernel for the first time needs clang 14 or later, and none is on PATH\nhelp: sudo apt install clang"
    )]
    NoClang,
    /// clang refused the source.
    #[error("clang can't read its source:\n{0}")]
    Rejected(String),
    /// The source has no such kernel.
    #[error("its source, as preprocessed for this device, does not define it")]
    NoKernel,
    /// A construct that can't be logged.
    #[error("{what}\n  --> {place}")]
    Unsupported {
        /// The construct.
        what: String,
        /// Its file and line.
        place: String,
    },
    /// A probe is wrong, in the way described.
    #[error("{0}")]
    Question(String),
    /// A scratch file could not be written, or clang not run.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// What the hooks do.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Backend {
    /// They log some work-groups.
    Log,
    /// The same, for logs that take several runs.
    PagedLog,
    /// They find the work-items that write some bytes.
    Writers,
    /// They keep one expression's values in every work-item.
    Probe(Probe),
    /// They look for faults in every work-item.
    Check,
    /// They keep a digest of the branches that work-items take.
    Paths,
}

/// A private variable whose bytes a check keeps track of.
#[derive(Debug, Clone)]
struct PrivateShadow {
    object: ObjectId,
    /// Its words in the work-item's shadow, one for each `1 << shift` bytes.
    words: std::ops::Range<usize>,
    shift: u32,
}

/// What a probe looks at.
#[derive(Debug, Clone)]
pub struct Probed {
    /// Its line and its type.
    pub subject: Subject,
    /// Whether a work-item can get there more than once.
    pub repeats: bool,
}

/// One kernel to instrument.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// The program.
    pub sources: &'a Sources,
    /// The device.
    pub target: &'a Target,
    /// The kernel's name.
    pub kernel: &'a str,
    /// The work-group size to promise the compiler, so that it leaves registers for that many.
    pub local: Option<[u64; 3]>,
    /// Whether some argument has 4 GiB or more.
    pub wide_offsets: bool,
    /// What the hooks do.
    pub backend: &'a Backend,
    /// What a log leaves out, to disturb the optimiser less: at 1 the values of variables, and at 2
    /// also those of loads and conditions.
    pub sparing: u8,
    /// Whether each work-item gets its own copy of a struct parameter. PoCL lets a whole group share
    /// the argument, and often only an optimisation that the hooks prevent hides that.
    pub copies_structs: bool,
}

/// A kernel with hooks. It has the same name, and one more argument, last: the [`control`] buffer.
#[derive(Debug, Clone)]
pub struct Instrumented {
    /// The source, which needs no header and no `-D`.
    pub source: String,
    /// The options to build it with.
    pub options: Vec<u8>,
    /// What its records refer to.
    pub table: Table,
    /// For each of the original parameters, the object that it points to.
    pub arguments: Vec<Option<ObjectId>>,
    /// What it probes, if it does.
    pub probed: Option<Probed>,
    /// The program's variables in global memory.
    pub statics: Statics,
    /// Whether it has a struct parameter, so that [`Request::copies_structs`] matters.
    pub has_structs: bool,
    shadows: Vec<PrivateShadow>,
    /// For each parameter, the one type that is stored through it.
    stored: Vec<Option<TypeId>>,
}

impl Instrumented {
    /// The object that the parameter at `index` points to.
    pub fn argument(&self, index: usize) -> Option<ObjectId> {
        self.arguments.get(index).copied().flatten()
    }
}

/// Rewrites one kernel and the functions that it calls. The rest of the program is dropped
/// unparsed, so trouble in another kernel does not matter.
pub fn instrument(request: Request) -> Result<Instrumented, Error> {
    with_deep_stack(|| rewrite(&request))
}

fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let worker =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn rewrite(request: &Request) -> Result<Instrumented, Error> {
    let clang = clang::Clang::new(request.sources, request.target)?;
    let probe = if let Backend::Probe(probe) = request.backend { Some(probe) } else { None };
    let mut parts = clang.preprocess(&probe.map(Probe::tail).transpose()?.unwrap_or_default())?;
    let texts = probe.map(|_| probe::take_tail(&mut parts[0])).transpose()?;
    let unit = unit::Unit::new(&parts, request.sources, request.kernel);
    let lower = |unit: &unit::Unit, probes: &[_]| {
        let (mut tree, standard) = clang.parse(unit)?;
        tree.mend_ends(&unit.text);
        // A driver's default may be another standard, in which a plain pointer is generic.
        let mut options = compiler_options(request.sources.options());
        options.extend(standard.iter().flat_map(|own| format!(" -cl-std={own}").into_bytes()));
        lower::lower(request, unit, &tree, options, probes)
    };
    let (instrumented, anchors) = lower(&unit, &[])?;
    let Some((probe, mut texts)) = probe.zip(texts) else { return Ok(instrumented) };
    let first = probe::bind(&instrumented.table, &probe.place, &Default::default())?[0];
    let macros = unit.macros_at(anchors[first.0 as usize].offset);
    if !macros.is_empty() {
        texts = probe::take_tail(&mut clang.preprocess(&(macros + &probe.tail()?))?[0])?;
    }
    let statements = probe::bind(&instrumented.table, &probe.place, &texts)?;
    let anchors: Vec<_> = statements.iter().map(|id| anchors[id.0 as usize]).collect();
    let (unit, offsets) = probe::insert(&unit, &anchors, &texts);
    let planted = offsets.into_iter().zip(statements);
    let planted: Vec<_> =
        planted.map(|(at, id)| (at, id, instrumented.table[id].is_round)).collect();
    match lower(&unit, &planted) {
        Err(Error::Rejected(errors)) => {
            Err(Error::Question(format!("the expression is wrong there:\n{errors}")))
        }
        lowered => Ok(lowered?.0),
    }
}

/// The recorded options less the preprocessor's, which would do harm to any other source.
pub fn compiler_options(recorded: &[u8]) -> Vec<u8> {
    let kept = build_options(recorded)
        .into_iter()
        .filter(|(option, _)| matches!(option, BuildOption::Other(word) if word != "-Werror"));
    kept.map(|(_, spelled)| spelled).chain([&b"-w"[..]]).collect::<Vec<_>>().join(&b' ')
}

/// The types and names of a recorded kernel, read with no device. Its macros are not asked, so
/// the result is for describing arguments, and not for running.
pub fn describe(history: &History, kernel: KernelId) -> Option<Instrumented> {
    let kernel = history.kernel(kernel).ok()?;
    let build = history.build(kernel.build).ok()?;
    let sources = Sources::of_build(history, build, &kernel.name).ok()??;
    let target = Target::new(&history.device(*build.devices.first()?).ok()?.properties);
    instrument(Request {
        sources: &sources,
        target: &target,
        kernel: &kernel.name,
        local: None,
        wide_offsets: false,
        backend: &Backend::Log,
        sparing: 0,
        copies_structs: true,
    })
    .ok()
}
