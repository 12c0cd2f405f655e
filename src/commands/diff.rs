//! `clrewind diff`.

use crate::cli::{self, Bounds};
use crate::opened::{self, Opened};
use crate::output::{Meter, Out, quoted, tell_lacks};
use crate::{FAILED, FOUND, differences, suite};
use anyhow::{Result, bail};
use clrewind_analyze::diff::{Diff, Difference, Report, between_traces};
use clrewind_format::commas;
use clrewind_replay::{DeviceChoice, Fitness};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// A trace; two, to compare them with no device; or with --device, any traces and folders of them
    #[arg(required = true, value_name = "TRACE")]
    pub traces: Vec<PathBuf>,
    /// A driver, named as for `replay`. One is compared with the recorded results, and several with
    /// the first of them [default: the recorded device]
    #[arg(long, value_name = "WHERE[,NAME=VALUE...]")]
    pub device: Vec<DeviceChoice>,
    /// Only these dispatches, such as 3, 3,7 or 3..9 [default: all]
    #[arg(long, value_name = "N[..M]", value_delimiter = ',', value_parser = cli::dispatches)]
    dispatch: Vec<RangeInclusive<u64>>,
    /// Only the dispatches of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    #[command(flatten)]
    bounds: Bounds,
    /// Stop at the elements that differ, and look for no work-item, line or changed branch
    #[arg(long)]
    brief: bool,
    /// Count a kernel as hung once it makes no progress for this long, and a build after ten times that
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    #[command(flatten)]
    pub suite: suite::Options,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The exit status for one report.
pub fn status(report: &Report) -> u8 {
    match (&report.first, report.compared == 0 && !report.skipped.is_empty()) {
        (Some(_), _) => FOUND,
        (_, true) => FAILED,
        _ => 0,
    }
}

impl Options {
    /// Compares `device` with `base`, or with none with the recording.
    pub fn compare(
        &self,
        trace: &Path,
        [base, device]: [Option<&DeviceChoice>; 2],
        meter: &Meter,
        announce: &dyn Fn(&Fitness),
    ) -> Result<Report> {
        let opened = Opened::new(trace)?;
        let history = opened.history()?;
        let survey = history.survey()?;
        let is_whole = self.dispatch.is_empty() && self.kernel.is_none();
        let chosen = Vec::from_iter(
            opened::among(&history, &survey, &self.dispatch, &self.kernel)?
                .iter()
                .map(|own| own.id),
        );
        let (lab, tolerance, chosen) =
            (opened.lab(self.timeout, meter)?, self.bounds.into(), (!is_whole).then_some(chosen));
        let diff = Diff {
            history: &history,
            survey: &survey,
            lab,
            tolerance,
            chosen,
            is_brief: self.brief,
            announce,
        };
        let report = if base.is_some() {
            diff.between([base, device])
        } else {
            diff.against_recording(device)
        };
        meter.clear();
        let mut report = report?;
        report.remarks.extend(
            survey
                .damage
                .iter()
                .map(|damage| format!("the rest of the trace is not compared: {damage}")),
        );
        Ok(report)
    }
}

/// The command that opens the debugger at a difference, with both sides.
pub fn command(
    trace: &Path,
    [base, device]: [Option<&DeviceChoice>; 2],
    difference: &Difference,
) -> Option<String> {
    let (at, flag) = (difference.stack.first()?, |name: &str, own: &DeviceChoice| {
        format!(" --{name} {}", quoted(&own.to_string()))
    });
    let devices =
        base.map(|own| flag("device", own)).unwrap_or_default() + &flag("against", device?);
    Some(format!(
        "clrewind debug {} --dispatch {} --item {}{devices} -ex 'goto {}'",
        quoted(trace),
        at.dispatch,
        commas(&at.item),
        at.step
    ))
}

pub fn run(options: Options) -> Result<u8> {
    let (meter, mut out) = (Meter::default(), Out::new());
    let are_files =
        options.traces.iter().all(|path| !path.is_dir()) && !options.suite.is_asked_for();
    let devices = match (&options.traces[..], &options.device[..]) {
        ([_] | [_, _], []) if are_files => [None, None],
        ([_], [device]) if are_files => [None, Some(device)],
        ([_], [base, device]) if are_files => [Some(base), Some(device)],
        _ => return suite::run(&options),
    };
    let report = if let [a, b] = &options.traces[..] {
        if !options.dispatch.is_empty() || options.kernel.is_some() {
            bail!(
                "two recordings are compared whole; `--dispatch` and `--kernel` go with `--device`"
            );
        }
        let [a, b] = [Opened::new(a)?, Opened::new(b)?];
        let mut report = between_traces([&a.history()?, &b.history()?], options.bounds.into())?;
        for (side, own) in report.sides.iter_mut().zip([a, b]) {
            *side = side.replace("the recording", &own.path.to_string_lossy());
        }
        report
    } else {
        options.compare(&options.traces[0], devices, &meter, &|device| {
            meter.clear();
            tell_lacks(device);
        })?
    };
    if options.json {
        out.json(&report)?;
    } else {
        out.text(&differences::text(&report, |difference| {
            command(&options.traces[0], devices, difference)
        }))?;
    }
    Ok(out.flush().map(|()| status(&report))?)
}
