//! `clrewind replay`.

use crate::cli::{Edited, Where};
use crate::opened::{self, Opened};
use crate::output::{Meter, Out, count, tell};
use crate::{FAILED, FOUND};
use anyhow::Result;
use clrewind_analyze::check::may_race;
use clrewind_format::Exit;
use clrewind_format::compare::{Tolerance, other_lines};
use clrewind_format::limits::PRINTED_BYTES;
use clrewind_replay::{Mishap, Outcomes, Replayer};
use std::path::PathBuf;

/// The text lists this many mismatches.
const LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    /// Only this dispatch, with what rebuilds its inputs and confirms its results
    #[arg(long, value_name = "N")]
    dispatch: Option<u64>,
    /// Only the first dispatch of this kernel, or the one that failed
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    #[command(flatten)]
    edited: Edited,
    #[command(flatten)]
    place: Where,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, meter, mut out) = (Opened::new(&options.trace)?, Meter::default(), Out::new());
    let (history, which) = (
        opened.history()?,
        crate::cli::Which { dispatch: options.dispatch, kernel: options.kernel },
    );
    let is_whole = which.dispatch.is_none() && which.kernel.is_none();
    let dispatch = if is_whole {
        None
    } else {
        Some(opened::choose(&history, &history.survey()?, &which)?.id)
    };
    let (edit, mut replayer) = (options.edited.read()?, opened.replayer(&options.place, &meter)?);
    let report = if edit.is_empty() {
        if options.place.device.is_some() {
            let fitness = Replayer::fitnesses(&mut [&mut replayer]).remove(0);
            meter.clear();
            crate::output::tell_lacks(&fitness?);
        }
        replayer.replay(&history, dispatch, Tolerance { is_exact: true, ..Tolerance::default() })
    } else {
        replayer.try_edit(&history, &edit, dispatch)
    };
    meter.clear();
    let report = report?;
    let recorded = history.notes.printed_text(&opened.trace, PRINTED_BYTES)?;
    let is_comparable = is_whole
        && edit.is_empty()
        && history.notes.run.extent.is_empty()
        && history.notes.exit == Some(Exit::Code(0))
        && report.skipped.is_empty()
        && !recorded.is_empty();
    if let Some(how) = other_lines([&recorded, &report.printf]).filter(|_| is_comparable) {
        tell(format_args!(
            "clrewind: between the recording and this replay, what the kernels print {how}"
        ));
    }
    if report.mismatches.iter().any(|own| own.kind == Mishap::Data) && may_race(&history)? {
        tell(format_args!(
            "clrewind: the program leaves commands on the same memory unordered, and the recording may have run them \
             in another order; `clrewind check` names any that clash"
        ));
    }
    if options.json {
        out.json(&report)?;
    } else {
        out.text(&report.printf)?;
        for mismatch in report.mismatches.iter().take(LISTED) {
            let word = if mismatch.kind == Mishap::Changed { "changed" } else { "mismatch" };
            out.line(format_args!("{word}: {}", mismatch.message))?;
        }
        if report.mismatches.len() > LISTED {
            out.line(format_args!(
                "and {} more, which --json lists",
                report.mismatches.len() - LISTED
            ))?;
        }
        report
            .skipped
            .iter()
            .try_for_each(|reason| out.line(format_args!("not replayed: {reason}")))?;
        let on = if report.devices.is_empty() {
            String::new()
        } else {
            format!(" on {}", report.devices.join(" and "))
        };
        out.line(format_args!("Replayed {}{on}.", count(report.dispatches, "dispatch")))?;
        let (Outcomes { identical, nondeterministic, unwritten, unchecked }, mismatches) =
            (report.outcomes, count(report.mismatches.len() as u64, "mismatch"));
        out.line(match edit.is_empty() {
            true => format!("{identical} identical, {nondeterministic} nondeterministic, {unwritten} unwritten, {unchecked} unchecked, {mismatches}"),
            false => format!("{identical} identical, {} changed", report.dispatches - identical),
        })?;
    }
    out.flush()?;
    Ok(match (report.mismatches.is_empty(), report.is_void()) {
        (false, _) => FOUND,
        (_, true) => FAILED,
        _ => 0,
    })
}
