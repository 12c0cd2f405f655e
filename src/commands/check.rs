//! `clrewind check`.

use crate::cli::{self, How};
use crate::findings::Presenter;
use crate::logs::Logs;
use crate::opened::{self, Opened};
use crate::output::{Out, count, ranges};
use crate::{FAILED, FOUND};
use anyhow::{Context, Result};
use clrewind_analyze::check::{Check, Finding, Report, Suppressions, sampled};
use clrewind_debug::LogSource;
use clrewind_format::{DispatchId, Exit};
use clrewind_replay::CheckPlan;
use serde_json::json;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    trace: Option<PathBuf>,
    /// Only these dispatches, such as 3, 3,7 or 3..9 [default: all]
    #[arg(long, value_name = "N[..M]", value_delimiter = ',', value_parser = cli::dispatches)]
    dispatch: Vec<RangeInclusive<u64>>,
    /// Only the dispatches of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Only this many dispatches of each kernel, spread from its first to its last
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    sample: Option<u64>,
    /// Leave out the findings that this file lists, a line of KIND [KERNEL [FUNCTION|[FILE:]LINE]]
    /// for each; may be given several times
    #[arg(long, visible_alias = "suppress", value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Also report work-items that write the same value to one place
    #[arg(long)]
    same_value: bool,
    /// Do not log each finding's work-group for its values and stack
    #[arg(long)]
    brief: bool,
    #[command(flatten)]
    how: How,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print SARIF 2.1.0
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    /// Where the program's trace goes [default: PROGRAM.cltrace]
    #[arg(short, long, value_name = "FILE", requires = "command")]
    output: Option<PathBuf>,
    /// Replace that trace if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// A program and its arguments, to record first
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Returns the trace; none if `record` has said why there is none.
fn record(options: &Options) -> Result<Option<PathBuf>> {
    let path =
        options.output.clone().unwrap_or_else(|| super::record::default_path(&options.command[0]));
    let id = || clrewind_format::Trace::open(&path).ok().map(|trace| trace.id());
    let (before, mut command) = (id(), std::process::Command::new(std::env::current_exe()?));
    command.args(["record", "-o"]).arg(&path).args(options.force.then_some("--force")).arg("--");
    if options.json || options.sarif {
        command.stdout(std::io::stderr());
    }
    command.args(&options.command).status()?;
    Ok((id() != before).then_some(path))
}

fn summary(report: &Report, total: usize) -> String {
    let listed = |own: &BTreeSet<u64>| {
        format!(
            "{} {}",
            if own.len() == 1 { "dispatch" } else { "dispatches" },
            ranges(own.iter().copied())
        )
    };
    let mut text: String =
        report.remarks.iter().map(|remark| format!("note: {remark}\n")).collect();
    text.extend(
        report
            .obstacles
            .iter()
            .map(|(reason, own)| format!("not covered: {}: {reason}\n", listed(own))),
    );
    text.extend(report.findings.iter().filter(|own| own.dispatches > 1).map(|own| {
        format!(
            "note: the {} at line {} is in {} dispatches\n",
            own.kind,
            own.at.line.unwrap_or(0),
            own.dispatches
        )
    }));
    let covered: BTreeSet<_> = report.checked.union(&report.repeats).copied().collect();
    text += &match report.findings.len() {
        0 => "No findings".into(),
        found => count(found as u64, "finding"),
    };
    text.extend(
        (report.suppressed > 0).then(|| format!(", and {} suppressed,", report.suppressed)),
    );
    text += &match covered.len() {
        all if all == total => format!(" in {}", count(total as u64, "dispatch")),
        0 => format!(" in 0 of {}", count(total as u64, "dispatch")),
        some => format!(" in {some} of {}: {}", count(total as u64, "dispatch"), ranges(covered)),
    };
    text.extend(
        (!report.repeats.is_empty())
            .then(|| format!("; {} of them repeat an earlier one exactly", report.repeats.len())),
    );
    text + ".\n"
}

/// The findings in a few dispatches of each kernel, as JSON, and what they cover.
pub fn sample(opened: &Opened, how: &How, most: u64) -> Result<serde_json::Value> {
    let (history, mut logs) = (opened.history()?, Logs::new(opened.clone(), how.clone())?);
    let survey = history.survey()?;
    let all = survey.dispatches.iter().filter(|state| survey.has_run(state)).collect();
    let plan = CheckPlan {
        setup: logs.setup(DispatchId(0)),
        dispatches: sampled(&history, all, Some(most))?,
        ..CheckPlan::default()
    };
    (logs.may_run, logs.meter) = (true, crate::output::Meter::hidden());
    let mut replayer = opened.replayer(&how.place, &logs.meter)?;
    let mut check = Check {
        history: &history,
        survey: &survey,
        logs: Some(&mut logs),
        suppressions: &Suppressions::default(),
        announce: &mut |_| Ok(()),
    };
    let report = check.run(&mut replayer, plan, true)?;
    Ok(json!({ "findings": report.findings, "summary": summary(&report, survey.dispatches.len()) }))
}

pub fn run(options: Options) -> Result<u8> {
    let mut suppressions = Suppressions::default();
    for path in &options.suppressions {
        let mut read =
            || anyhow::Ok(suppressions.add(&String::from_utf8_lossy(&std::fs::read(path)?))?);
        read().with_context(|| path.display().to_string())?;
    }
    let Some(path) =
        options.trace.clone().map_or_else(|| record(&options), |path| Ok(Some(path)))?
    else {
        return Ok(FAILED);
    };
    let (opened, mut out) = (Opened::new(&path)?, Out::new());
    let (history, mut logs) = (opened.history()?, Logs::new(opened.clone(), options.how.clone())?);
    let (survey, meter) = (history.survey()?, logs.meter.clone());
    let mut all = opened::among(&history, &survey, &options.dispatch, &options.kernel)?;
    all.retain(|state| !options.dispatch.is_empty() || survey.has_run(state));
    let plan = CheckPlan {
        setup: logs.setup(DispatchId(0)),
        dispatches: sampled(&history, all, options.sample)?,
        is_strict: options.same_value,
        ..CheckPlan::default()
    };
    let (presenter, is_text) =
        (Presenter { opened: &opened, how: &options.how }, !options.json && !options.sarif);
    let mut announce = |finding: &Finding| {
        meter.clear();
        is_text.then(|| out.line(presenter.text(finding))).transpose()?;
        out.flush()
    };
    logs.may_run = true;
    let logs = (!options.brief).then_some(&mut logs as &mut dyn LogSource);
    let mut check = Check {
        history: &history,
        survey: &survey,
        logs,
        suppressions: &suppressions,
        announce: &mut announce,
    };
    let is_whole = options.dispatch.is_empty() && options.kernel.is_none();
    let report = check.run(&mut opened.replayer(&options.how.place, &meter)?, plan, is_whole);
    meter.clear();
    let report = report?;
    let summary = summary(&report, survey.dispatches.len());
    if options.json {
        let mut value = json!(report);
        value["findings"] = report.findings.iter().map(|own| presenter.json(own)).collect();
        value["dispatches"] = survey.dispatches.len().into();
        out.json(&value)?;
    } else if options.sarif {
        out.json(&presenter.sarif(&report, &summary))?;
    } else {
        out.text(&summary)?;
    }
    out.flush()?;
    let has_failed = options.trace.is_none() && history.notes.exit != Some(Exit::Code(0));
    Ok(
        match (
            report.findings.is_empty() && !has_failed,
            report.obstacles.is_empty() && survey.damage.is_none(),
        ) {
            (false, _) => FOUND,
            (_, false) => FAILED,
            _ => 0,
        },
    )
}
