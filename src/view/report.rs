//! One page that carries its answers: the summary, findings, pictures and stored work-groups' steps.

use super::pictures::{self, Pictures};
use super::rows::{MOST_ROWS, Rows};
use super::{Query, differences, findings, first, page, steps, summary, token};
use crate::logs;
use crate::opened::Opened;
use crate::output::Meter;
use crate::start::Start;
use anyhow::Result;
use base64::prelude::*;
use clrewind_debug::{Console, LogSource, Session, StepIndex};
use clrewind_format::log::Log;
use clrewind_format::{DispatchId, commas, volume};
use serde_json::{Map, Value, json};
use std::io::Write;
use std::time::{Duration, Instant};

/// A page has about this many steps, of which one work-item may take half.
const MOST_STEPS: u64 = 20_000;
/// A step is slow where all of a large group write one variable. After this long, only work-items that are named are added.
const MOST_TIME: Duration = Duration::from_secs(10);
const MOST_LOGS: usize = 8;
/// It has this many bytes of each buffer or image, around where the stored work-group seems to work.
const WINDOW_BYTES: u64 = 4 << 20;
const MOST_BYTES: u64 = 48 << 20;
const MOTIONS: [&str; 6] =
    ["step", "next", "finish", "reverse-step", "reverse-next", "reverse-finish"];

fn or_error(answer: Result<Value>) -> Value {
    answer.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }))
}

/// What a command has said, and where it has led.
fn outcome(console: &Console, mut said: Value) -> Value {
    let at = console.session.location();
    said["to"] = json!([at.dispatch, at.item, at.step]);
    said
}

/// Each step of one work-item, with where each motion and each `why` leads from it.
fn walk(
    console: &mut Console,
    (dispatch, item): (DispatchId, [u64; 3]),
    writers: &mut Map<String, Value>,
) -> Result<Vec<Value>> {
    let back =
        |console: &mut Console, step| console.session.jump(dispatch, Some(item), StepIndex(step));
    back(console, 0)?;
    let mut states = Vec::new();
    for step in 0..console.session.steps()?.min(MOST_STEPS / 2) {
        back(console, step)?;
        let (stores, depth) = (console.session.stores()?, console.session.backtrace().len());
        let mut frames = (0..depth)
            .map(|frame| steps::state(&mut console.session, frame))
            .collect::<Result<Vec<_>>>()?;
        let whys = (1..=frames[0]["reads"].as_array().map_or(0, Vec::len))
            .map(|number| format!("why ${number}"));
        let mut leads = Map::new();
        for line in MOTIONS
            .map(String::from)
            .into_iter()
            .filter(|own| depth > 1 || !own.ends_with("finish"))
            .chain(whys)
        {
            back(console, step)?;
            let mut said = steps::command(console, &line)?;
            said["text"] = if line.starts_with("why") { said["text"].take() } else { "".into() };
            leads.insert(line, outcome(console, said));
        }
        for (argument, bytes) in stores {
            back(console, step)?;
            let key = format!("{dispatch} {argument} {}", bytes.start);
            let said = steps::writer(console, argument, bytes.clone())?;
            writers.insert(key, json!({ "end": bytes.end, "said": outcome(console, said) }));
        }
        frames.iter_mut().for_each(|own| own["log"] = Value::Null);
        states.push(json!({ "frames": frames, "leads": leads }));
    }
    Ok(states)
}

fn add_steps(
    all: &mut Value,
    opened: &Opened,
    start: &Start,
    wanted: &[(DispatchId, Option<[u64; 3]>)],
) -> Result<Vec<Log>> {
    let (mut source, mut logs) = (start.logs(opened, Meter::default())?, Vec::<Log>::new());
    for &(dispatch, item) in wanted {
        match source.log(dispatch, item) {
            Ok((_, log)) => logs.extend(
                logs.iter()
                    .all(|own| (own.dispatch, own.group) != (dispatch, log.group))
                    .then(|| Log::clone(&log)),
            ),
            Err(error) => all["no_steps"] = error.to_string().into(),
        }
    }
    let Some(log) = logs.first() else { return Ok(logs) };
    source.is_offline = true;
    let mut console = Console::new(Session::open(
        &opened.trace,
        Box::new(source),
        log.dispatch,
        Some(log.item_at(0)),
    )?);
    let others = logs.iter().flat_map(|log| {
        (0..volume(log.range.size_of(log.group)) as u32)
            .map(|index| (log.dispatch, log.item_at(index)))
    });
    let named = wanted.iter().filter_map(|own| Some((own.0, own.1?))).filter(|own| {
        logs.iter().any(|log| log.dispatch == own.0 && log.index_of(own.1).is_some())
    });
    let (mut writers, mut taken, started) = (Map::new(), 0, Instant::now());
    let is_early = |own: &(usize, _)| own.0 == 0 || started.elapsed() < MOST_TIME;
    for (dispatch, item) in named.chain(others.enumerate().take_while(is_early).map(|own| own.1)) {
        let key = format!("{dispatch} {}", commas(&item));
        if taken < MOST_STEPS && all["states"][&key].is_null() {
            let states = walk(&mut console, (dispatch, item), &mut writers)?;
            console.session.jump(dispatch, Some(item), StepIndex(0))?;
            taken += states.len() as u64;
            all["states"][key] = json!({ "log": console.session.describe_log(), "steps": states });
            if all["sources"][dispatch.to_string()].is_null() {
                all["sources"][dispatch.to_string()] = steps::source(&console.session);
            }
        }
    }
    all["writers"] = writers.into();
    Ok(logs)
}

pub fn report(opened: &Opened, start: &Start) -> Result<String> {
    let history = opened.history()?;
    let (run, mut rows, mut pictures) =
        ((&history, &history.survey()?), Rows::default(), Pictures::default());
    let mut all = json!({
        "summary": summary(opened, start)?, "findings": or_error(findings(opened, start)), "differences": or_error(differences(opened, start)),
        "first": or_error(first(opened, start)), "lanes": rows.lanes(&history)?, "states": {}, "sources": {}, "arguments": {}, "bytes": {}, "writers": {},
    });
    for kind in ["calls", "dispatches"] {
        all["rows"][kind] =
            rows.rows(run, &Query(json!({ "kind": kind, "from": 0, "count": MOST_ROWS })))?;
    }
    let place = |own: &Value| {
        Some((
            DispatchId(own["dispatch"].as_u64()?),
            serde_json::from_value(own["item"].clone()).ok()?,
        ))
    };
    let found = all["findings"]["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&all["differences"]["first"]]);
    let stored =
        logs::all_in(&opened.trace).into_iter().map(|log| (log.dispatch, Some(log.item_at(0))));
    let wanted = Vec::from_iter(
        [&all["first"]].into_iter().chain(found).filter_map(place).chain(stored).take(MOST_LOGS),
    );
    let logs = add_steps(&mut all, opened, start, &wanted)?;
    let mut taken = 0;
    for dispatch in wanted.iter().map(|own| own.0) {
        if all["arguments"][dispatch.to_string()].is_null() {
            let listed = pictures::arguments(run, &Query(json!({ "dispatch": dispatch.0 })))?;
            let share = logs.iter().find(|log| log.dispatch == dispatch).map_or(0.0, |log| {
                log.range.number_of(log.item_at(0)) as f64 / volume(log.range.global) as f64
            });
            for own in listed["arguments"].as_array().into_iter().flatten() {
                let size = own["bytes"].as_u64().unwrap_or(0);
                let offset = ((size as f64 * share) as u64 / WINDOW_BYTES * WINDOW_BYTES)
                    .min(size.saturating_sub(1) / WINDOW_BYTES * WINDOW_BYTES);
                let sides =
                    ["after", "before", "second"].into_iter().take(if own["is_output"] == true {
                        2 + usize::from(start.against.is_some())
                    } else {
                        1
                    });
                for side in sides.filter(|_| {
                    taken += size.min(WINDOW_BYTES);
                    taken <= MOST_BYTES
                }) {
                    let query = Query(
                        json!({ "dispatch": dispatch.0, "argument": own["index"], "side": side, "offset": offset, "length": WINDOW_BYTES }),
                    );
                    let part = pictures.bytes(opened, start, run, &query).map(|bytes| json!({ "offset": offset, "size": size, "data": BASE64_STANDARD.encode(bytes) }));
                    all["bytes"][format!("{dispatch} {} {side}", own["index"])] = or_error(part);
                }
            }
            all["arguments"][dispatch.to_string()] = listed;
        }
    }
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(&serde_json::to_vec(&all)?)?;
    Ok(page(&token()?, &BASE64_STANDARD.encode(packer.finish()?)))
}
