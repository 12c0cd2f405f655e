//! OpenCL C to OpenCL C that logs, plus the table of its statements, variables and types.
//!
//! clang only preprocesses and parses, as a subprocess. The driver builds the result, so this
//! crate calls no driver: what it must know of the device, it gets as a [`Target`].

mod ask;
mod ast;
mod clang;
pub mod control;
mod lower;
mod sources;
mod target;
mod types;
mod unit;

pub use ask::{ASK_KERNEL, Answers, ask_source};
pub use clang::find_clang;
pub use sources::Sources;
pub use target::Target;

use clrewind_format::KernelId;
use clrewind_format::history::History;
use clrewind_format::lex::{BuildOption, build_options};
use clrewind_format::log::{ObjectId, Table};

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
    /// A scratch file could not be written, or clang not run.
    #[error(transparent)]
    Io(#[from] std::io::Error),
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
}

/// A kernel that logs. It has the same name, and one more argument, last: the [`control`] buffer.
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
    let work = || {
        let clang = clang::Clang::new(request.sources, request.target)?;
        let unit = unit::Unit::new(&clang.preprocess()?, request.sources, request.kernel);
        let (mut tree, standard) = clang.parse(&unit)?;
        tree.mend_ends(&unit.text);
        // A driver's default may be another standard, in which a plain pointer is generic.
        let mut options = compiler_options(request.sources.options());
        options.extend(
            standard.iter().flat_map(|standard| format!(" -cl-std={standard}").into_bytes()),
        );
        lower::lower(&request, &unit, &tree, options)
    };
    std::thread::scope(|scope| {
        let worker =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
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
    let [(build, source)] = history.notes.sources(history.build(kernel.build).ok()?)?[..] else {
        return None;
    };
    let sources = Sources::read(history.trace, source, &build.options).ok()?;
    let target = Target::new(&history.device(*build.devices.first()?).ok()?.properties);
    instrument(Request {
        sources: &sources,
        target: &target,
        kernel: &kernel.name,
        local: None,
        wide_offsets: false,
    })
    .ok()
}
