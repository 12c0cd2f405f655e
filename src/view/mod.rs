//! The browser's front end: one page, which asks questions of a server or carries their answers.

mod pictures;
mod report;
mod rows;
mod server;
mod steps;

pub use report::report;
pub use server::Server;

use crate::commands::{check, info};
use crate::logs;
use crate::opened::Opened;
use crate::output::Meter;
use crate::start::Start;
use anyhow::{Context, Result};
use clrewind_analyze::diff::Diff;
use clrewind_format::log::Search;
use serde_json::{Value, json};

/// The summary checks this many dispatches of each kernel.
const CHECKED_DISPATCHES: u64 = 4;

macro_rules! web {
    ($($name:literal),*) => { concat!($(include_str!(concat!("web/", $name))),*) };
}

/// The page. Only what has the `nonce` runs in it. `data` is in base 64, and empty if a server answers.
fn page(nonce: &str, data: &str) -> String {
    // The modules become one script, in the order of their imports.
    let modules = web!(
        "dom.js",
        "api.js",
        "list.js",
        "picture.js",
        "summary.js",
        "timeline.js",
        "buffers.js",
        "source.js",
        "drivers.js",
        "main.js"
    );
    let script: String = modules
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("import "))
        .map(|line| line.trim_start_matches("export "))
        .collect();
    let parts = [
        ("{nonce}", nonce),
        ("{reach}", if data.is_empty() { "'self'" } else { "'none'" }),
        ("{style}", web!("style.css")),
        ("{script}", &script),
        ("{data}", data),
    ];
    parts
        .iter()
        .fold(web!("page.html").into(), |page: String, (name, text)| page.replace(name, text))
}

fn token() -> Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

/// The parameters of a question.
struct Query(Value);

impl Query {
    fn text(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_default()
    }

    fn number(&self, name: &str) -> Result<u64> {
        self.0[name].as_u64().with_context(|| format!("`{name}` must be a whole number"))
    }
}

fn summary(opened: &Opened, start: &Start) -> Result<Value> {
    let mut all = info::describe(&opened.trace)?;
    all["name"] = opened.path.file_name().unwrap_or_default().to_string_lossy().into();
    all["may_run"] = (opened.may_run(&start.how.place) || start.against.is_some()).into();
    all["against"] = start.against.is_some().into();
    Ok(all)
}

/// Where the debugger starts.
fn first(opened: &Opened, start: &Start) -> Result<Value> {
    let dispatch = start.dispatch(opened)?;
    let stored = logs::all_in(&opened.trace).into_iter().find(|log| log.dispatch == dispatch);
    Ok(
        json!({ "dispatch": dispatch.0, "item": start.item.or(stored.map(|log| log.first_fault.unwrap_or(log.item_at(0)))) }),
    )
}

fn findings(opened: &Opened, start: &Start) -> Result<Value> {
    if opened.may_run(&start.how.place) {
        return check::sample(opened, &start.how, CHECKED_DISPATCHES);
    }
    let stored = opened.trace.events::<Search>().flatten().flat_map(|Search { sightings, dispatch, range, .. }| {
        sightings.into_iter().map(move |own| json!({ "kind": own.kind.name(), "message": own.message, "dispatch": dispatch.0, "item": range.item_at(own.item), "step": own.step }))
    });
    Ok(
        json!({ "findings": Vec::from_iter(stored), "summary": "The trace was not recorded here, so it is not run to check it. `--device` allows that." }),
    )
}

fn differences(opened: &Opened, start: &Start) -> Result<Value> {
    let (history, place) = (opened.history()?, &start.how.place);
    let (lab, against) = (
        opened.lab(place.timeout, &Meter::hidden())?,
        start.against.as_ref().context("there is no second device")?,
    );
    let diff = Diff {
        history: &history,
        survey: &history.survey()?,
        lab,
        tolerance: start.bounds.into(),
        chosen: None,
        is_brief: false,
        announce: &|_| {},
    };
    Ok(json!(diff.between([place.device.as_ref(), Some(against)])?))
}
