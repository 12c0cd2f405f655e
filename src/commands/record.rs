//! `clrewind record`.

use crate::opened::Opened;
use crate::output::{NewFile, count, tell};
use crate::{folders, trust};
use anyhow::Result;
use clrewind_format::history::Notes;
use clrewind_format::{Call, Command, Exit};
use clrewind_record::{Caches, Recorder, Recording, Settings, Snapshots};
use indicatif::HumanBytes;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const LAYER_CACHE_BYTES: u64 = 32 << 20;
const ORIGIN_CACHE_BYTES: u64 = 512 << 20;

const NO_CALLS: &str = "the program made no OpenCL call that reached the recorder. It may be that
  - it did not use OpenCL in this run: many libraries fall back to the host when they find no GPU
    (OpenCV takes a CPU device with OPENCV_OPENCL_DEVICE=:CPU:0);
  - this machine has no OpenCL driver: `clrewind devices` tells;
  - it is linked straight to a driver, or to a loader that reads neither OPENCL_LAYERS nor
    OCL_ICD_FILENAMES;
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
    /// Turn the binary caches of OpenCV and PyOpenCL off, for a kernel whose source was not found
    #[arg(long, conflicts_with = "keep_caches")]
    no_caches: bool,
    /// Let OpenCV and hashcat use their usual binary caches; those kernels may lack their source
    #[arg(long)]
    keep_caches: bool,
    /// Put each dispatch on the disk before it starts, for a kernel that takes the machine down
    #[arg(long)]
    sync: bool,
    /// Run the program up to this many times, and keep only the run that fails
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    until_fail: Option<u64>,
    /// Record only these dispatches, both ends included: 500, 500..600, 500.. or ..600
    #[arg(long, visible_alias = "window", value_name = "FIRST..LAST", value_parser = crate::cli::dispatches)]
    dispatches: Option<std::ops::RangeInclusive<u64>>,
    /// Record only dispatches of this kernel; may be given several times
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    kernel: Vec<String>,
    /// Keep only the latest work, in a trace of at most about this size, such as 500M
    #[arg(long, value_name = "SIZE", value_parser = size, conflicts_with_all = ["dispatches", "kernel"])]
    keep_last: Option<u64>,
    /// In system SVM, also capture the heap blocks that pointers lead to, though a stale one brings other data along
    #[arg(long)]
    follow_pointers: bool,
    /// Replace the trace if it exists
    #[arg(long)]
    force: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// The program's name, numbered if such a trace is there already.
pub fn default_path(program: &OsString) -> PathBuf {
    let name = Path::new(program).file_stem().unwrap_or("run".as_ref()).to_string_lossy();
    let numbered = (2..).map(|number| PathBuf::from(format!("{name}-{number}.cltrace")));
    std::iter::once(format!("{name}.cltrace").into())
        .chain(numbered)
        .find(|path: &PathBuf| !path.exists())
        .unwrap_or_default()
}

fn size(text: &str) -> Result<u64, String> {
    const LEAST: u64 = 100_000;
    let size = text.parse::<bytesize::ByteSize>()?.as_u64();
    if size < LEAST { Err("it must be at least 100K".into()) } else { Ok(size) }
}

/// Records one run to `path`.
fn record(what: &clrewind_record::Options, path: &Path, force: bool) -> Result<Recording> {
    let (file, mut has_complained) = (NewFile::new(path, force)?, false);
    let recorder = Recorder::start(what, file.file.reopen()?, move |id, seal| {
        if let (Err(error), false) = (trust::remember(id, seal), has_complained) {
            tell(format_args!("clrewind: the trace may count as a stranger's: {error:#}"));
            has_complained = true;
        }
    })?;
    let kept = file.keep();
    let recording = recorder.finish(kept.is_ok().then(|| path.to_owned()))?;
    kept.map(|()| recording)
}

pub fn run(mut options: Options) -> Result<u8> {
    let program = options.command.remove(0);
    let path = options.output.unwrap_or_else(|| default_path(&program));
    let snapshots = [Snapshots::Auto, Snapshots::All, Snapshots::None][options.snapshot as usize];
    let (first, last) = options
        .dispatches
        .map_or((0, None), |own| (*own.start(), Some(*own.end()).filter(|&last| last < u64::MAX)));
    let origins = std::path::absolute(folders::cache_of_a_piece("origins", ORIGIN_CACHE_BYTES)?)?;
    let settings = Settings {
        snapshots,
        sync: options.sync,
        follows_pointers: options.follow_pointers,
        first,
        last,
        kernels: options.kernel,
        keep_last: options.keep_last,
        origins: origins.as_os_str().as_encoded_bytes().into(),
    };
    let cache = folders::cache("layers")?;
    folders::trim(&cache, LAYER_CACHE_BYTES);
    let what = clrewind_record::Options {
        program,
        args: options.command,
        settings,
        caches: match (options.keep_caches, options.no_caches) {
            (true, _) => Caches::Kept,
            (_, true) => Caches::Off,
            _ => Caches::Traced,
        },
        cache,
    };

    // A trace that is there already gives way only to a run that fails.
    let is_held_back = options.until_fail.is_some() && options.force && path.exists();
    let attempt = if is_held_back {
        path.with_added_extension(std::process::id().to_string())
    } else {
        path.clone()
    };
    let (mut recording, mut runs) = (record(&what, &attempt, options.force)?, 1);
    while let (Some(most), Exit::Code(0)) = (options.until_fail, &recording.exit) {
        trust::forget(&attempt);
        std::fs::remove_file(&attempt)?;
        if runs == most || recording.was_interrupted {
            tell(format_args!(
                "clrewind: none of {} failed, so no trace is kept",
                count(runs, "run")
            ));
            return Ok(0);
        }
        (recording, runs) = (record(&what, &attempt, false)?, runs + 1);
    }
    if let Some(most) = options.until_fail {
        std::fs::rename(&attempt, &path)?;
        tell(format_args!("clrewind: run {runs} of {most} failed"));
    }
    if let Some(failure) = recording.failure {
        tell(format_args!("clrewind: recording stopped early, and the program ran on: {failure}"));
    }
    if let Err(error) =
        Opened::new(&path).and_then(|opened| summarise(&opened, &recording.exit, &what.settings))
    {
        tell(format_args!("clrewind: {error:#}"));
    }
    Ok(match recording.exit {
        Exit::Code(code) => code as u8,
        Exit::Signal { number, .. } => 128 + number as u8,
    })
}

/// Says what happened, and what to run next.
fn summarise(opened: &Opened, exit: &Exit, settings: &Settings) -> Result<()> {
    let (trace, notes) = (&opened.trace, Notes::read(&opened.trace)?);
    let (calls, dispatches) = (trace.count::<Call>().0, trace.count::<Command>().1);
    tell(format_args!(
        "clrewind: {} and {} in {} ({})",
        count(calls, "call"),
        count(dispatches, "dispatch"),
        opened.path.display(),
        HumanBytes(trace.size())
    ));
    if settings.keep_last.is_some_and(|size| trace.size() > size) {
        tell(
            "clrewind: that is more than `--keep-last` asked for, since the trace needs the buffers in use to replay",
        );
    }
    if dispatches == 0 && settings.is_selective() && !notes.devices.is_empty() {
        tell(format_args!(
            "clrewind: the run had none of what was asked for: {}",
            notes.run.extent
        ));
    } else if calls == 0 {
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
    let refused = history
        .notes
        .builds
        .values()
        .next_back()
        .filter(|own| history.notes.has_failed(own.id))
        .map(|own| own.program);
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
        (None, None) if refused.is_some() => tell(format_args!(
            "clrewind: the program {ending}, and its program {} had failed to build\nclrewind: next: {}",
            refused.unwrap_or_default(),
            opened.command("info", "")
        )),
        (None, None) if settings.is_selective() => tell(format_args!(
            "clrewind: the program {ending}, outside the dispatches that were recorded"
        )),
        (None, None) if calls > 0 => tell(format_args!(
            "clrewind: the program {ending}, with no dispatch running\nclrewind: next: {}",
            opened.command("info", "")
        )),
        (None, None) => {}
    }
    Ok(())
}
