//! `clrewind record`.

use crate::opened::Opened;
use crate::output::{NewFile, count, tell};
use crate::{folders, trust};
use anyhow::Result;
use clrewind_format::history::Notes;
use clrewind_format::{Call, Command, Exit};
use clrewind_record::{Recorder, Settings, Snapshots};
use indicatif::HumanBytes;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const LAYER_CACHE_BYTES: u64 = 32 << 20;

const NO_CALLS: &str = "the program made no OpenCL call that reached the recorder. It may be that
  - it did not use OpenCL in this run: many libraries fall back to the host when they find no GPU
    (OpenCV takes a CPU device with OPENCV_OPENCL_DEVICE=:CPU:0);
  - this machine has no OpenCL driver: `clrewind devices` tells;
  - its OpenCL loader ignores layers, or it is linked straight to a driver;
  - it clears its environment, runs as another user, or leaves the work to a server.";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Snapshot {
    /// All of a short run, and less and less of a long one
    Auto,
    /// Every dispatch's inputs and outputs
    All,
    /// None, and only hashes of what the host reads
    None,
}

#[derive(clap::Args)]
pub struct Options {
    /// The trace to write [default: PROGRAM.cltrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How much device memory to keep, besides all that the host writes
    #[arg(long, value_enum, default_value = "auto")]
    snapshot: Snapshot,
    /// Leave the binary caches of OpenCV and PyOpenCL on; cached kernels can't be stepped
    #[arg(long)]
    keep_caches: bool,
    /// Replace the trace if it exists
    #[arg(long)]
    force: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// The program's name, numbered if such a trace is there already.
fn default_path(program: &OsString) -> PathBuf {
    let name = Path::new(program).file_stem().unwrap_or("run".as_ref()).to_string_lossy();
    let numbered = (2..).map(|number| PathBuf::from(format!("{name}-{number}.cltrace")));
    std::iter::once(format!("{name}.cltrace").into())
        .chain(numbered)
        .find(|path: &PathBuf| !path.exists())
        .unwrap_or_default()
}

pub fn run(mut options: Options) -> Result<u8> {
    let program = options.command.remove(0);
    let path = options.output.unwrap_or_else(|| default_path(&program));
    let snapshots = [Snapshots::Auto, Snapshots::All, Snapshots::None][options.snapshot as usize];
    let cache = folders::cache("layers")?;
    let what = clrewind_record::Options {
        program,
        args: options.command,
        settings: Settings { snapshots },
        keep_caches: options.keep_caches,
        cache,
    };

    let file = NewFile::new(&path, options.force)?;
    let recorder = Recorder::start(&what, file.file.reopen()?)?;
    let kept = file.keep();
    let mut listed = Ok(());
    let recording = recorder.finish(|id, seal| listed = trust::remember(id, seal))?;
    folders::trim(&what.cache, LAYER_CACHE_BYTES);

    if let Some(failure) = recording.failure {
        tell(format_args!("clrewind: recording stopped early, and the program ran on: {failure}"));
    }
    if let Err(error) = listed {
        tell(format_args!("clrewind: the trace will count as a stranger's: {error:#}"));
    }
    if let Err(error) = kept.and_then(|()| summarise(&Opened::new(&path)?, &recording.exit)) {
        tell(format_args!("clrewind: {error:#}"));
    }
    Ok(match recording.exit {
        Exit::Code(code) => code as u8,
        Exit::Signal { number, .. } => 128 + number as u8,
    })
}

/// Says what happened, and what to run next.
fn summarise(opened: &Opened, exit: &Exit) -> Result<()> {
    let (trace, notes) = (&opened.trace, Notes::read(&opened.trace)?);
    let (calls, dispatches) = (trace.count::<Call>().0, trace.count::<Command>().1);
    tell(format_args!(
        "clrewind: {} and {} in {} ({})",
        count(calls, "call"),
        count(dispatches, "dispatch"),
        opened.path.display(),
        HumanBytes(trace.size())
    ));
    if calls == 0 {
        tell(format_args!("clrewind: {NO_CALLS}"));
    }
    notes.losses.iter().for_each(|loss| tell(format_args!("clrewind: {loss}")));
    if !notes.unrecorded.is_empty() {
        tell(format_args!(
            "clrewind: not captured, so not replayed: {}",
            Vec::from_iter(notes.unrecorded).join(", ")
        ));
    }
    let ending = match exit {
        Exit::Code(0) => return Ok(()),
        Exit::Code(code) => format!("exited with status {code}"),
        Exit::Signal { name, .. } => format!("was killed by {name}"),
    };
    let history = opened.history()?;
    let survey = history.survey()?;
    let building =
        history.notes.builds.values().find(|build| !history.notes.built.contains_key(&build.id));
    match (survey.failed.map(|id| survey.dispatch(id)).transpose()?, building) {
        (Some(failed), _) => {
            tell(format_args!(
                "clrewind: the program {ending} before dispatch {} (`{}`) finished",
                failed.id,
                history.kernel(failed.kernel)?.name
            ));
            tell(format_args!("clrewind: next: {}", opened.command("debug", "")));
            if failed.inputs() == clrewind_format::history::Inputs::Unverified {
                tell(
                    "clrewind: its inputs must be rebuilt by replay, and nothing confirms them; `record --snapshot all` stores them",
                );
            }
        }
        (None, Some(build)) => {
            tell(format_args!(
                "clrewind: the program {ending} while the driver was building program {}",
                build.program
            ));
            tell(format_args!("clrewind: next: {}", opened.command("replay", "")));
        }
        (None, None) if calls > 0 => tell(format_args!(
            "clrewind: the program {ending}, with no dispatch running\nclrewind: next: {}",
            opened.command("info", "")
        )),
        (None, None) => {}
    }
    Ok(())
}
