//! What the caller and the worker say to each other, as lines of JSON.

use crate::check::{CheckPlan, Checked};
use crate::device::{DeviceChoice, DeviceListing};
use crate::lockstep::{Fitness, Stride, Turn};
use crate::skim::Stretch;
use clrewind_format::compare::{Noise, Tolerance};
use clrewind_format::elements::Differing;
use clrewind_instrument::Edit;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Devices,
    /// Comes before any request that needs a trace.
    Open {
        trace: PathBuf,
        device: Option<DeviceChoice>,
        headers: PathBuf,
        is_confined: bool,
    },
    Replay(Plan),
    /// Runs edited source in place of the recorded, for one dispatch or all that it suits.
    Try {
        edit: Edit,
        dispatch: Option<u64>,
        crashes: Crashes,
    },
    /// Writes its result to the empty file `output`, as a trace of its own.
    Instrument {
        setup: Setup,
        job: Job,
        output: PathBuf,
        crashes: Crashes,
    },
    /// Is answered with [`Reply::Begun`] and [`Reply::Checked`] for each dispatch, before it is done.
    Check(CheckPlan),
    /// Writes the bytes of some buffers or images to `output`, one after another.
    Rebuild {
        dispatch: u64,
        memories: Vec<u64>,
        before: bool,
        output: PathBuf,
    },
    /// Builds one program, and writes its binary to a file. The answer is why that fails, if it does.
    Build {
        build: u64,
        binary: Option<PathBuf>,
    },
    /// The answer is the program of this build, preprocessed.
    Flatten(u64),
    Fitness,
    Stride(Stride),
    /// The next stretch, which is the first if it starts `from` 0.
    Skim {
        from: usize,
    },
}

/// Which commands a replay runs, by position.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    /// Just this dispatch and what confirms it, or else everything.
    pub dispatch: Option<u64>,
    /// From here on each dispatch is announced and awaited, so that a crash can be placed.
    pub careful_from: usize,
    /// The first command that is not run.
    pub stop_at: usize,
    pub tolerance: Tolerance,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Progress(Progress),
    Failed(String),
    Lacking(String),
    Done,
    Devices(DeviceListing),
    Report(Report),
    Timing(Timing),
    Fitness(Fitness),
    Turns(Vec<Turn>),
    Stretch(Stretch),
    Text(String),
    Begun(u64),
    Checked(Checked),
}

/// What the worker is doing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// In words that can follow "while".
    pub text: String,
    /// The kind of work.
    pub activity: Activity,
    /// How many commands are done, and how many there are.
    pub count: Option<(u64, u64)>,
}

/// A kind of work that a driver can crash in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Activity {
    /// Work of clrewind's own, or setting up.
    #[default]
    Other,
    /// Building a recorded program for the command at `position`.
    Building { build: u64, position: usize },
    /// Running several commands at once.
    Queued,
    /// Running this one dispatch.
    Running { dispatch: u64, position: usize },
    /// Running the plain kernel that an instrumented one is compared with.
    Comparing,
    /// Running the recorded kernel that an edited one is compared with.
    Original,
    /// Building or running an instrumented kernel.
    Instrumented,
}

/// How many comparisons had each harmless outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcomes {
    /// The replay gave the recorded bytes.
    pub identical: u64,
    /// It did not, and replays differ among themselves.
    pub nondeterministic: u64,
    /// They differ only where the result comes from memory that nothing wrote, or in padding.
    pub unwritten: u64,
    /// Dispatches and reads that no recorded result could be compared with.
    pub unchecked: u64,
}

/// What goes wrong when recorded work runs again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mishap {
    /// A result differs from the recorded one.
    #[default]
    Data,
    /// Edited source gives another result.
    Changed,
    /// The driver refuses a program.
    Build,
    /// It refuses a command.
    Error,
    /// It ends the worker.
    Crash,
    /// It makes no progress.
    Hang,
    /// That part of the trace is damaged.
    Damage,
    /// It is not run, which is no fault of the driver's.
    Skipped,
}

impl Mishap {
    /// Whether the worker is gone after it.
    pub fn is_fatal(self) -> bool {
        matches!(self, Mishap::Crash | Mishap::Hang)
    }
}

/// A replay that did not do what the recording did, or that crashed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Mismatch {
    /// What went wrong.
    pub kind: Mishap,
    /// The dispatch: for data, the last that could have written it.
    pub dispatch: Option<u64>,
    /// That dispatch's kernel.
    pub kernel: Option<String>,
    /// That kernel's argument.
    pub arg: Option<String>,
    /// The call whose result differs.
    pub call: Option<u64>,
    /// The first byte that differs; where only hashes were kept, the start of its chunk.
    pub offset: Option<u64>,
    /// The signal of a crash.
    pub signal: Option<String>,
    /// All of that in words.
    pub message: String,
    /// For data that the trace has, the elements that differ.
    pub differing: Option<Differing>,
    /// For data, the last dispatch whose results are known to agree.
    pub since_dispatch: Option<u64>,
    /// Whether only hashes were kept, of floats, so that it may be no more than rounding.
    pub may_be_noise: bool,
}

/// The result of a replay.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// The devices that it ran on.
    pub devices: Vec<String>,
    /// The number of dispatches run.
    pub dispatches: u64,
    /// The comparisons that found nothing wrong.
    pub outcomes: Outcomes,
    /// Those that did.
    pub mismatches: Vec<Mismatch>,
    /// What the kernels printed, up to 1 MiB.
    pub printf: String,
    /// Why some work was not run.
    pub skipped: Vec<String>,
    /// Differences within the tolerance, by dispatch and argument.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noise: Vec<(u64, String, Noise)>,
    /// The dispatches whose results differ from run to run.
    pub varying: Vec<u64>,
}

impl Report {
    /// Whether work could not be run, and no result was compared.
    pub fn is_void(&self) -> bool {
        !self.skipped.is_empty()
            && self.outcomes.identical + self.outcomes.nondeterministic == 0
            && self.noise.is_empty()
    }
}

/// The work-group to log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Focus {
    /// That of the first work-item that faults, else the first.
    Default,
    /// That of the work-item with this global id.
    Item([u64; 3]),
    /// The one with this group id.
    Group([u64; 3]),
    /// Every one.
    All,
}

/// A dispatch to instrument, and how.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setup {
    /// The dispatch.
    pub dispatch: u64,
    /// The work-group size, where the program gave none.
    pub local: Option<[u64; 3]>,
    /// The loop iterations that a work-item may make.
    pub budget: Option<u64>,
    /// The user's own source and options.
    pub edit: Edit,
    /// What its logs leave out; see [`clrewind_instrument::Request::sparing`].
    pub sparing: u8,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Job {
    Log(Focus),
    /// Runs the plain kernel again and again for a moment.
    Repeat,
    /// An encoded query, and the files for a probe's values and marks.
    Search {
        query: Vec<u8>,
        samples: Option<[PathBuf; 2]>,
    },
}

/// How each kind of kernel ended an earlier try at the same dispatch.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Crashes {
    pub plain: Option<String>,
    pub original: Option<String>,
    pub instrumented: Option<String>,
}

/// Seconds spent on each part of an instrumented job.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Timing {
    /// Rebuilding the inputs, instrumenting, and the driver's builds.
    pub prepare: f64,
    /// The instrumented dispatch, on the device's clock.
    pub instrumented: f64,
    /// The plain dispatch, on the device's clock.
    pub plain: Option<f64>,
    /// Packing and writing the log, or going through a probe's values.
    pub store: f64,
    /// Whether repeated plain runs differed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub varies: bool,
}
