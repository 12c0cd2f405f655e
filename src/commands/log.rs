//! `clrewind log`.

use crate::FOUND;
use crate::cli::{self, How, Which};
use crate::logs::Logs;
use crate::opened::{self, Opened};
use crate::output::{Out, tell};
use anyhow::{Context, Result};
use clrewind_format::log::{Log, Outcome};
use clrewind_format::{Writer, commas};
use clrewind_replay::{Focus, Timing};
use serde_json::json;
use std::fs::File;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The trace; the log is appended to it
    trace: PathBuf,
    #[command(flatten)]
    which: Which,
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
    #[command(flatten)]
    how: How,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn severity(log: &Log) -> usize {
    [Outcome::Identical, Outcome::Nondeterministic, Outcome::Mismatch, Outcome::Fault]
        .iter()
        .position(|&outcome| outcome == log.outcome)
        .unwrap_or(0)
}

fn group_json(log: &Log, timing: Option<Timing>) -> serde_json::Value {
    json!({
        "group": log.range.used(&log.group), "outcome": log.outcome.name(), "values": log.tiles.iter().map(|tile| tile.values).sum::<u64>(),
        "bytes": log.tiles.iter().map(|tile| tile.data.size()).sum::<u64>(), "seconds": timing,
    })
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, mut out) = (Opened::new(&options.trace)?, Out::new());
    let history = opened.history()?;
    let state = opened::choose(&history, &history.survey()?, &options.which)?;
    let dispatch = opened::dispatch(&history, &state)?;
    options.item.iter().try_for_each(|&item| opened::check_item(&dispatch, item))?;
    let mut wanted: Vec<_> = options
        .item
        .iter()
        .copied()
        .map(Focus::Item)
        .chain(options.group.iter().copied().map(Focus::Group))
        .collect();
    wanted.extend(wanted.is_empty().then_some(Focus::Default));

    let (mut logs, mut done, mut writer) =
        (Logs::new(opened.clone(), options.how), Vec::<(Log, Option<Timing>)>::new(), None);
    let mut next = 0;
    while let Some(&focus) = wanted.get(next) {
        next += 1;
        if matches!(focus, Focus::Item(item) if done.iter().any(|done| done.0.index_of(item).is_some()))
        {
            continue;
        }
        done.push(match logs.find_stored(state.id, focus).filter(|found| !found.1.is_rationed) {
            Some((_, log)) => (log, None),
            None => {
                let writer = match &mut writer {
                    Some(writer) => writer,
                    None => writer.insert(append_to(&opened)?),
                };
                let ((source, log), timing) = logs.take(state.id, focus)?;
                log.blobs().try_for_each(|blob| writer.copy(&source, blob))?;
                writer.push(&log)?;
                writer.flush()?;
                (log, Some(timing))
            }
        });
        // The first log tells how the range falls into work-groups.
        if let (true, [(first, _)]) = (options.all, &done[..]) {
            let [width, height, depth] = first.range.groups();
            let groups = (0..depth)
                .flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
            wanted.extend(groups.filter(|&group| group != first.group).map(Focus::Group));
        }
    }

    let worst = done
        .iter()
        .rev()
        .map(|done| &done.0)
        .max_by_key(|log| severity(log))
        .context("nothing was logged")?;
    let (range, kernel) = (&worst.range, &history.kernel(state.kernel)?.name);
    if options.json {
        let groups: Vec<_> = done.iter().map(|(log, timing)| group_json(log, *timing)).collect();
        out.json(&json!({
            "outcome": worst.outcome.name(), "dispatch": state.id.0, "kernel": kernel, "inputs": worst.inputs.name(), "device": worst.device,
            "local": range.used(&range.local_size()), "local_inferred": worst.local_inferred, "first_fault": worst.first_fault,
            "remarks": worst.remarks, "groups": groups,
        }))?;
    } else {
        let size = commas(range.used(&range.local_size())).replace(',', "x")
            + if worst.local_inferred { ", inferred" } else { "" };
        let what = if let [(log, _)] = &done[..] {
            format!("work-group {}", commas(range.used(&log.group)))
        } else {
            format!("{} work-groups", done.len())
        };
        let verb = if writer.is_some() { "Stored" } else { "The trace already has" };
        out.line(format_args!(
            "{verb} {what} ({size}) of dispatch {} (`{kernel}`): {}",
            state.id,
            worst.outcome.name()
        ))?;
        worst.remarks.iter().try_for_each(|remark| out.line(format_args!("note: {remark}")))?;
    }
    out.flush()?;
    Ok(if matches!(worst.outcome, Outcome::Fault | Outcome::Mismatch) { FOUND } else { 0 })
}

fn append_to(opened: &Opened) -> Result<Writer> {
    let file = File::options().read(true).write(true).open(&opened.path);
    let file = file.with_context(|| format!("can't add a log to {}", opened.path.display()))?;
    if file.try_lock().is_err() {
        tell("waiting for another clrewind to finish writing the trace");
    }
    Ok(Writer::append(file)?)
}
