//! Where two drivers, or two recordings, part.

mod devices;
mod examine;
mod recorded;
mod traces;

pub(crate) use devices::judge;
pub use traces::between_traces;

use crate::Lab;
use clrewind_debug::{Location, Shown};
use clrewind_format::DispatchId;
use clrewind_format::compare::{Noise, Tolerance};
use clrewind_format::elements::Differing;
use clrewind_format::history::{History, Survey};
use clrewind_replay::{Fitness, Mishap};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// What two sides differ in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// What a kernel leaves in memory.
    #[default]
    Result,
    /// The way that a work-item goes, though the results are within the tolerance.
    Branch,
    /// What kernels print.
    Printf,
    /// Between recordings: what the host gives a kernel.
    Input,
    /// Between recordings: a program or its options.
    Source,
    /// Between recordings: how the host ends.
    Ending,
    /// Excused: results that differ from run to run.
    Nondeterministic,
    /// Excused: results that come from memory that nothing wrote.
    Unwritten,
    /// Excused: what follows from rounding.
    Rounding,
    /// One side fails, or the two fail in different ways.
    #[serde(untagged)]
    #[strum(transparent)]
    Failure(Mishap),
}

/// How two sides differ in one kernel, where they first do. What can't be known is none.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Difference {
    /// In what.
    pub kind: Kind,
    /// The dispatch.
    pub dispatch: Option<u64>,
    /// Its kernel.
    pub kernel: Option<String>,
    /// The argument.
    pub arg: Option<String>,
    /// The index of its first element that differs.
    pub element: Option<u64>,
    /// That element on each side.
    pub values: Option<[serde_json::Value; 2]>,
    /// The work-item in which the two sides part.
    pub item: Option<[u64; 3]>,
    /// The header of the statement at which they do, or `<source>`.
    pub file: Option<String>,
    /// Its line.
    pub line: Option<u32>,
    /// The last dispatch that is known to agree.
    pub since_dispatch: Option<u64>,
    /// What differs, in words.
    pub message: String,
    /// The text of that line.
    pub text: Option<String>,
    /// The open calls there, innermost first.
    pub stack: Vec<Location>,
    /// What the statement gives, and its value on each side.
    pub result: Option<(String, [Shown; 2])>,
    /// What it reads, likewise.
    pub operands: Vec<(String, [Shown; 2])>,
    /// Whether that statement is sure to be where they part. If not, the notes say why.
    pub is_certain: bool,
    /// More about it.
    pub notes: Vec<String>,
    /// How many dispatches of the kernel differ.
    pub dispatches: u64,
}

impl Difference {
    fn new(
        kind: Kind,
        (dispatch, kernel): (Option<u64>, Option<&str>),
        message: String,
    ) -> Difference {
        let (since_dispatch, kernel) =
            (dispatch.and_then(|id| id.checked_sub(1)), kernel.map(str::to_owned));
        Difference {
            kind,
            dispatch,
            kernel,
            since_dispatch,
            message,
            dispatches: 1,
            ..Difference::default()
        }
    }

    fn in_elements(self, found: &Differing) -> Difference {
        Difference {
            arg: Some(found.arg.clone()),
            element: Some(found.element),
            values: Some(found.values.clone()),
            ..self
        }
    }

    fn is_excused(&self) -> bool {
        matches!(self.kind, Kind::Nondeterministic | Kind::Unwritten | Kind::Rounding)
    }
}

/// The differences within the tolerance in one argument of one kernel.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct Tolerated {
    pub kernel: String,
    pub arg: String,
    pub dispatches: u64,
    #[serde(flatten)]
    pub noise: Noise,
}

/// What a comparison has found.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// The first of the `differences`.
    pub first: Option<Difference>,
    /// The first difference of each kernel that has one.
    pub differences: Vec<Difference>,
    /// Those that are no driver's fault.
    pub excused: Vec<Difference>,
    /// Those within the tolerance.
    pub tolerated: Vec<Tolerated>,
    /// The names of the two sides.
    pub sides: [String; 2],
    /// The device properties that differ, with each side's value. Of extensions, those that only it has.
    pub properties: Vec<(String, [String; 2])>,
    /// The kernels whose time has moved beyond its own spread, with each side's median in seconds.
    pub times: Vec<(String, [f64; 2])>,
    /// How many dispatches were compared.
    pub compared: u64,
    /// Those that were not, by reason.
    pub skipped: BTreeMap<String, BTreeSet<u64>>,
    /// What else the user should know.
    pub remarks: Vec<String>,
}

impl Report {
    fn add(&mut self, difference: Difference) {
        if difference.is_excused() { &mut self.excused } else { &mut self.differences }
            .push(difference);
        self.differences.sort_by_key(|own| own.dispatch);
        self.first = self.differences.first().cloned();
    }

    fn tolerate(&mut self, kernel: &str, arg: &str, noise: Noise) {
        match self.tolerated.iter_mut().find(|own| own.kernel == kernel && own.arg == arg) {
            Some(known) => {
                known.dispatches += 1;
                known.noise.add(noise);
            }
            None => self.tolerated.push(Tolerated {
                kernel: kernel.into(),
                arg: arg.into(),
                dispatches: 1,
                noise,
            }),
        }
    }

    fn new([a, b]: [&Fitness; 2]) -> Report {
        let only = |own: &str, other: &str| {
            Vec::from_iter(
                own.split_whitespace()
                    .filter(|word| !other.split_whitespace().any(|known| known == *word)),
            )
            .join(" ")
        };
        let pairs = a.properties.iter().zip(&b.properties).map(|((name, a), (_, b))| {
            match name.ends_with("EXTENSIONS") {
                true => (name.clone(), [only(a, b), only(b, a)]),
                false => (name.clone(), [a.clone(), b.clone()]),
            }
        });
        Report {
            sides: [a.name.clone(), b.name.clone()],
            properties: pairs.filter(|own| own.1[0] != own.1[1]).collect(),
            ..Report::default()
        }
    }

    /// Adds the time of a kernel, from the seconds of each of its dispatches on each side.
    fn time(&mut self, kernel: &str, mut seconds: [Vec<f64>; 2]) {
        seconds.iter_mut().for_each(|own| own.sort_by(f64::total_cmp));
        let [Some(a), Some(b)] = seconds.map(|own| {
            Some(
                [own.get(own.len() / 4)?, own.get(own.len() / 2)?, own.get(own.len() * 3 / 4)?]
                    .map(|at| *at),
            )
            .zip(Some(own.len()))
        }) else {
            return;
        };
        let (fast, slow) = if a.0[1] < b.0[1] { (a.0, b.0) } else { (b.0, a.0) };
        // Some drivers do not time their kernels.
        if fast[1] == 0.0 {
            return;
        }
        // One run has no spread to go by.
        let (ratio, least) = if a.1 < 4 { (3.0, 20e-3) } else { (1.5, 1e-3) };
        self.times.extend(
            (slow[0] > ratio * fast[2] && slow[1] - fast[1] > least)
                .then(|| (kernel.into(), [a.0[1], b.0[1]])),
        );
    }
}

/// The device that ran a recording, as a live one would be described.
fn recorded_device(history: &History) -> Fitness {
    let used = history
        .notes
        .builds
        .values()
        .find_map(|build| history.device(*build.devices.first()?).ok());
    let properties = used.map(|own| own.properties.clone()).unwrap_or_default();
    let [name, driver] = [opencl_sys::CL_DEVICE_NAME, opencl_sys::CL_DRIVER_VERSION]
        .map(|name| properties.text(name));
    Fitness {
        name: format!("the recording, on {name} (driver {driver})"),
        properties: properties.summary(),
        lacks: Vec::new(),
    }
}

/// One trace, to be compared on devices.
pub struct Diff<'a> {
    /// The run.
    pub history: &'a History<'a>,
    /// Its dispatches.
    pub survey: &'a Survey,
    /// Runs it.
    pub lab: Lab,
    /// What counts as a difference.
    pub tolerance: Tolerance,
    /// The dispatches to compare; none for everything.
    pub chosen: Option<Vec<DispatchId>>,
    /// Whether to stop at the elements, and look for no work-item or line.
    pub is_brief: bool,
    /// Gets each device before anything runs on it.
    pub announce: &'a dyn Fn(&Fitness),
}

impl Diff<'_> {
    fn kernel(&self, dispatch: u64) -> Option<&clrewind_format::Kernel> {
        self.history.kernel(self.survey.dispatch(DispatchId(dispatch)).ok()?.kernel).ok()
    }
}
