//! What `extract`, `export` and `reduce` share: choosing a subject, and hiding what is private.

use crate::cli::{self, Bounds, Which};
use crate::opened::{self, Opened};
use crate::output::{Meter, count};
use anyhow::{Context, Result, bail};
use clrewind_analyze::report::{Bundle, Identity, Size, Subject, Trial};
use clrewind_format::history::{History, Survey};
use clrewind_replay::{DeviceChoice, Progress};
use indicatif::HumanBytes;
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    pub trace: PathBuf,
    /// The dispatch; for `extract` also several, such as 3..9 [default: what failed, else the first]
    #[arg(long, value_name = "N[..M]", value_delimiter = ',', value_parser = cli::dispatches)]
    dispatch: Vec<RangeInclusive<u64>>,
    /// A dispatch of this kernel; with --dispatch, only those of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Only the last build of this program, numbered as by `info`
    #[arg(long, value_name = "N", conflicts_with_all = ["dispatch", "kernel"])]
    program: Option<u64>,
    /// The driver to run on; given twice, the failure is that the two differ [default: the recorded one]
    #[arg(long, value_name = "WHERE[,NAME=VALUE...]")]
    pub device: Vec<DeviceChoice>,
    /// The failure is that this shell command exits with 0. It gets a trace as $1, and that trace's
    /// source as $CLREWIND_SOURCE
    #[arg(long, value_name = "COMMAND")]
    test: Option<String>,
    /// Rename every identifier, and drop comments, macros and dead code
    #[arg(long)]
    obfuscate: bool,
    /// Ship the device's binary and no source
    #[arg(long)]
    binary_only: bool,
    /// Replace the contents of buffers and images
    #[arg(long)]
    scrub_data: bool,
    #[command(flatten)]
    bounds: Bounds,
    /// Count a kernel as hung once it makes no progress for this long
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn describe(size: Size) -> String {
    format!(
        "{}, {}, {} of data",
        count(size.lines, "line"),
        count(size.items, "work-item"),
        HumanBytes(size.bytes)
    )
}

fn identity() -> Identity {
    let host = whoami::fallible::hostname().ok();
    let short = host.iter().filter_map(|own| own.split('.').next().map(str::to_owned));
    let names = [
        whoami::fallible::username().ok(),
        whoami::fallible::realname().ok(),
        std::env::var("USER").ok(),
    ];
    let home = dirs::home_dir().map(|own| own.to_string_lossy().trim_end_matches('/').to_owned());
    Identity {
        words: short.chain(host.clone()).chain(names.into_iter().flatten()).chain(home).collect(),
    }
}

impl Options {
    /// `is_single` if it may be only one dispatch.
    pub fn subject(&self, history: &History, survey: &Survey, is_single: bool) -> Result<Subject> {
        let (notes, mut builds) = (&history.notes, history.notes.builds.values());
        if let Some(program) = self.program {
            let last = builds
                .rfind(|own| own.program.0 == program)
                .with_context(|| format!("the trace has no program {program}"))?;
            return Ok(Subject::Build(last.id));
        }
        // A program that went on to end well has only tried what its compiler takes.
        let has_failed =
            survey.dispatches.is_empty() || notes.exit != Some(clrewind_format::Exit::Code(0));
        let failed = builds.rfind(|own| notes.built.get(&own.id).is_none_or(|built| built.0 != 0));
        let which = |dispatch| Which { dispatch, kernel: self.kernel.clone() };
        let is_open = self.kernel.is_none() && survey.failed.is_none() && has_failed;
        Ok(Subject::Dispatches(match (&self.dispatch[..], failed) {
            ([], Some(build)) if is_open => return Ok(Subject::Build(build.id)),
            ([], _) => vec![opened::choose(history, survey, &which(None))?.id],
            ([only], _) if only.start() == only.end() => {
                vec![opened::choose(history, survey, &which(Some(*only.start())))?.id]
            }
            _ if is_single => {
                bail!("this command takes one dispatch\nhelp: `clrewind extract` takes a range")
            }
            (ranges, _) => opened::among(history, survey, ranges, &self.kernel)?
                .iter()
                .map(|own| own.id)
                .collect(),
        }))
    }

    /// Cuts `subject` out, and runs it if it `may_run`.
    pub fn bundle(
        &self,
        opened: &Opened,
        run: (&History, &Survey),
        subject: &Subject,
        may_run: bool,
        meter: &Meter,
    ) -> Result<Bundle> {
        if self.device.len() > 2 {
            bail!("`--device` is given once, or twice to compare");
        }
        let mut devices = Vec::from_iter(self.device.iter().cloned().map(Some));
        devices.extend(devices.is_empty().then_some(None));
        let trial =
            |lab| Trial { lab, devices, tolerance: self.bounds.into(), test: self.test.clone() };
        let trial = may_run.then(|| opened.lab(self.timeout, meter).map(trial)).transpose()?;
        Ok(Bundle::new(run, subject, trial, &identity())?)
    }

    /// Hides what the flags ask for.
    pub fn hide(&self, bundle: &mut Bundle, meter: &Meter) -> Result<()> {
        meter.show(&Progress { text: "making it private".into(), ..Progress::default() });
        self.scrub_data.then(|| bundle.scrub_data()).transpose()?;
        self.obfuscate.then(|| bundle.obfuscate()).transpose()?;
        Ok(self.binary_only.then(|| bundle.strip_source(&identity())).transpose().map(drop)?)
    }
}
