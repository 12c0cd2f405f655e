//! `clrewind log`.

use super::probe::Question;
use crate::FOUND;
use crate::cli::{self, How, Which};
use crate::logs::Logs;
use crate::opened::{self, Opened};
use crate::output::{Out, count};
use anyhow::{Context, Result};
use clrewind_debug::LogSource;
use clrewind_format::history::{DispatchState, History, Survey};
use clrewind_format::log::{Log, Outcome, Query};
use clrewind_format::{DispatchId, commas, volume};
use clrewind_replay::{Focus, Timing};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::rc::Rc;

#[derive(clap::Args)]
#[command(mut_arg("at", |at| at.required(false).requires("expr")), mut_arg("expr", |expr| expr.required(false).requires("at")))]
pub struct Options {
    /// The trace; the log is appended to it
    trace: PathBuf,
    /// The dispatches, such as 3, 3,7 or 3..9 [default: the one that failed, else the first]
    #[arg(long, value_name = "N[..M]", value_delimiter = ',', value_parser = cli::dispatches)]
    dispatch: Vec<RangeInclusive<u64>>,
    /// A dispatch of this kernel; with --dispatch, only those of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// The work-group of this global id; may be given several times [default: one that faulted,
    /// else the first]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = cli::ids)]
    item: Vec<[u64; 3]>,
    /// The work-group with this group id; may be given several times
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = cli::ids)]
    group: Vec<[u64; 3]>,
    /// Every work-group
    #[arg(long, conflicts_with_all = ["item", "group"])]
    all: bool,
    /// Also who writes these bytes or pixels of the argument with that index, as `why` asks
    #[arg(long, value_name = "INDEX:START..END", value_parser = writers)]
    writers: Vec<Query>,
    /// Also what a check finds in each --item, as `catch findings` asks
    #[arg(long, requires = "item")]
    findings: bool,
    #[command(flatten)]
    question: Option<Question>,
    #[command(flatten)]
    how: How,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn writers(text: &str) -> Result<Query, &'static str> {
    let read = || {
        let (argument, (start, end)) =
            text.split_once(':').and_then(|(own, rest)| Some((own, rest.split_once("..")?)))?;
        Some(Query::Writers {
            argument: argument.parse().ok()?,
            span: (start.parse().ok()?..end.parse().ok()?).into(),
        })
    };
    read().ok_or("it is an argument's index and a range, such as 1:148..152")
}

fn chosen(history: &History, survey: &Survey, options: &Options) -> Result<Vec<DispatchState>> {
    let which = |dispatch| Which { dispatch, kernel: options.kernel.clone() };
    match &options.dispatch[..] {
        [] => Ok(vec![opened::choose(history, survey, &which(None))?]),
        [only] if only.start() == only.end() => {
            Ok(vec![opened::choose(history, survey, &which(Some(*only.start())))?])
        }
        ranges => Ok(opened::among(history, survey, ranges, &options.kernel)?
            .into_iter()
            .copied()
            .collect()),
    }
}

/// The logs of one dispatch, each with the times of taking it if it is new.
type Taken = Vec<(Rc<Log>, Option<Timing>)>;

fn take(logs: &mut Logs, options: &Options, dispatch: DispatchId) -> Result<Taken> {
    let items = options.item.iter().copied().map(Focus::Item);
    let mut wanted: Vec<_> = items.chain(options.group.iter().copied().map(Focus::Group)).collect();
    let findings =
        options.item.iter().filter(|_| options.findings).map(|&item| Query::Findings { item });
    for query in options
        .writers
        .iter()
        .cloned()
        .chain(findings)
        .chain(options.question.iter().map(Question::query))
    {
        let search = logs
            .find_search(dispatch, &query)
            .map_or_else(|| logs.ask(dispatch, &query, None).map(|own| own.0), Ok)?;
        wanted.extend(clrewind_debug::leads(&search).into_iter().map(Focus::Item));
    }
    if options.all {
        let mut stored = logs.stored(dispatch);
        stored.retain(|own| !own.1.is_rationed);
        stored.sort_by_key(|own| own.1.group);
        stored.dedup_by_key(|own| own.1.group);
        if stored.first().is_some_and(|own| volume(own.1.range.groups()) == stored.len() as u64) {
            return Ok(stored.into_iter().map(|own| (own.1, None)).collect());
        }
        wanted = vec![Focus::All];
    }
    wanted.extend(wanted.is_empty().then_some(Focus::Default));
    let mut done = Taken::new();
    for focus in wanted {
        match logs.find_stored(dispatch, focus).filter(|found| !found.1.is_rationed && !options.all)
        {
            _ if matches!(focus, Focus::Item(item) if done.iter().any(|own| own.0.index_of(item).is_some())) =>
                {}
            Some((_, log)) => done.push((log, None)),
            None => {
                let (found, timing) = logs.take(dispatch, focus)?;
                done.extend(found.into_iter().map(|own| (own.1, Some(timing))));
            }
        }
    }
    Ok(done)
}

fn worst(taken: &Taken) -> Result<&Log> {
    taken
        .iter()
        .rev()
        .map(|own| &*own.0)
        .max_by_key(|log| log.outcome.severity())
        .context("nothing was logged")
}

fn describe_json(taken: &Taken, kernel: &str) -> Result<Value> {
    let group = |(log, timing): &(Rc<Log>, Option<Timing>)| {
        json!({
            "group": log.range.used(&log.group), "outcome": log.outcome.name(), "values": log.tiles.iter().map(|tile| tile.values).sum::<u64>(),
            "bytes": log.tiles.iter().map(|tile| tile.data.size()).sum::<u64>(), "seconds": timing,
        })
    };
    let (log, groups) = (worst(taken)?, Vec::from_iter(taken.iter().map(group)));
    Ok(json!({
        "outcome": log.outcome.name(), "dispatch": log.dispatch.0, "kernel": kernel, "inputs": log.inputs.name(), "device": log.device,
        "local": log.range.used(&log.range.local_size()), "local_inferred": log.local_inferred, "first_fault": log.first_fault,
        "remarks": log.remarks, "groups": groups,
    }))
}

fn describe(taken: &Taken, kernel: &str) -> Result<String> {
    let log = worst(taken)?;
    let size = commas(log.range.used(&log.range.local_size())).replace(',', "x")
        + if log.local_inferred { ", inferred" } else { "" };
    let what = match taken.len() {
        1 => format!("work-group {}", commas(log.range.used(&log.group))),
        groups => count(groups as u64, "work-group"),
    };
    let verb =
        if taken.iter().any(|own| own.1.is_some()) { "Stored" } else { "The trace already has" };
    let notes: String = log.remarks.iter().map(|remark| format!("note: {remark}\n")).collect();
    Ok(format!(
        "{verb} {what} ({size}) of dispatch {} (`{kernel}`): {}\n{notes}",
        log.dispatch,
        log.outcome.name()
    ))
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, mut out) = (Opened::new(&options.trace)?, Out::new());
    let history = opened.history()?;
    let states = chosen(&history, &history.survey()?, &options)?;
    for state in states.iter().filter(|_| !options.item.is_empty()) {
        let dispatch = opened::dispatch(&history, state.id)?;
        options.item.iter().try_for_each(|&item| opened::check_item(&dispatch, item))?;
    }
    let mut logs = Logs::new(opened.clone(), options.how.clone())?;
    let (mut writer, mut reports, mut outcome, mut failure) =
        (None, Vec::new(), Outcome::Identical, None);
    for state in &states {
        // One kernel's trouble does not stop the others.
        let taken = match take(&mut logs, &options, state.id) {
            Err(error) if states.len() > 1 => {
                crate::output::tell(format_args!("error: dispatch {}: {error:#}", state.id));
                failure = Some(crate::FAILED);
                continue;
            }
            taken => taken?,
        };
        if logs.has_unsaved() {
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer
                    .insert(logs.writer(&Vec::from_iter(states.iter().map(|state| state.id)))?),
            };
            logs.save_to(writer)?;
        }
        let kernel = &history.kernel(state.kernel)?.name;
        outcome = std::cmp::max_by_key(outcome, worst(&taken)?.outcome, |own| own.severity());
        if options.json {
            reports.push(describe_json(&taken, kernel)?)
        } else {
            out.text(&describe(&taken, kernel)?)?
        }
        out.flush()?;
    }
    if let Some(worst) = reports.iter().find(|report| report["outcome"] == outcome.name()) {
        let mut report = worst.clone();
        if states.len() > 1 {
            report["dispatches"] = reports.into();
        }
        out.json(&report)?;
    }
    out.flush()?;
    Ok(failure.unwrap_or(if matches!(outcome, Outcome::Fault | Outcome::Mismatch) {
        FOUND
    } else {
        0
    }))
}
