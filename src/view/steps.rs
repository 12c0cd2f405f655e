//! The debugger, for a page that names its place in every question.

use super::Query;
use crate::cli::Which;
use crate::opened::Opened;
use crate::output::Meter;
use crate::start::{Run, Start};
use anyhow::{Result, bail};
use clrewind_debug::{Console, Entry, Session, StepIndex};
use clrewind_format::DispatchId;
use clrewind_format::log::Role;
use serde_json::{Value, json};

/// A state has the parts of values that have at most this many.
const MOST_PARTS: u64 = 64;

pub struct Stepper<'a> {
    opened: &'a Opened,
    start: &'a Start,
    run: &'a Run<'a>,
    console: Option<Console<'a>>,
}

pub fn source(session: &Session) -> Value {
    let range = session.log().map(|log| log.range).unwrap_or_default();
    let [global, local, offset] = [range.global, range.local_size(), range.offset];
    json!({ "files": session.files(), "dimensions": range.dimensions, "global": global, "local": local, "offset": offset })
}

/// All that the page shows of the current step, in the frame with this number.
pub fn state(session: &mut Session, frame: usize) -> Result<Value> {
    let (stack, reads) = (session.backtrace(), session.reads()?);
    session.select_frame(frame.min(stack.len() - 1))?;
    let mut variables = Vec::new();
    for own in [Role::Parameter, Role::Local]
        .map(|role| session.scope(role))
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?
        .concat()
    {
        let other = session.other_side(&own.expression).filter(|other| *other != own.text);
        let has_parts = own.named > 0
            || (own.indexed <= MOST_PARTS && !own.ty.contains('*') && !own.text.ends_with("..."));
        let parts = has_parts
            .then(|| session.parts(&own.expression, 0..MOST_PARTS))
            .transpose()?
            .unwrap_or_default();
        let part = |own: Entry| json!([own.name, own.text]);
        variables.push(json!({ "name": own.name, "type": own.ty, "value": own.text, "other": other, "parts": Vec::from_iter(parts.into_iter().map(part)) }));
    }
    let read = |(name, value): (String, clrewind_debug::Shown)| json!({ "other": session.other_side(&name).filter(|own| *own != value.to_string()), "name": name, "value": value.to_string() });
    let reads = Vec::from_iter(reads.into_iter().map(read));
    Ok(json!({
        "at": session.location(), "steps": session.steps()?, "stack": stack, "first_line": session.first_line()?, "variables": variables, "reads": reads,
        "faults": session.faults(), "is_past_fault": session.is_past_fault(), "log": session.describe_log(), "outcome": session.log().map(|log| log.outcome.name()),
    }))
}

/// Runs a command, in which `$1` is the first thing that the current statement reads.
pub fn command(console: &mut Console, line: &str) -> Result<Value> {
    console.session.reads()?;
    follow(console, line)
}

/// Where a command leads to a call of the host, the session stays where it was.
fn follow(console: &mut Console, line: &str) -> Result<Value> {
    let (before, reply) = (console.session.location(), console.execute(line));
    if reply.at.call.is_some() {
        console.session.jump(
            DispatchId(before.dispatch),
            Some(before.item),
            StepIndex(before.step),
        )?;
    }
    Ok(
        json!({ "text": reply.text, "error": reply.error, "moves": reply.reason.is_some() && reply.at.call.is_none() }),
    )
}

/// Goes to the statement that has written some bytes, or a pixel, of an argument by the dispatch's end.
pub fn writer(console: &mut Console, argument: u32, bytes: std::ops::Range<u64>) -> Result<Value> {
    let at = console.session.location();
    console.session.jump(DispatchId(at.dispatch), Some(at.item), StepIndex(u64::MAX))?;
    console.session.point_at(argument, bytes)?;
    follow(console, "why $1")
}

impl<'a> Stepper<'a> {
    pub fn new(opened: &'a Opened, start: &'a Start, run: &'a Run<'a>) -> Self {
        Stepper { opened, start, run, console: None }
    }

    /// The console, at the place that `query` names.
    fn at(&mut self, query: &Query) -> Result<&mut Console<'a>> {
        let (dispatch, item) = (
            query.number("dispatch")?,
            serde_json::from_value::<Option<[u64; 3]>>(query.0["item"].clone())?,
        );
        let console = match &mut self.console {
            Some(console) => console,
            empty => {
                let start = Start {
                    which: Which { dispatch: Some(dispatch), kernel: None },
                    item,
                    ..self.start.clone()
                };
                let mut console = start.open(self.opened, self.run, Meter::hidden())?;
                if console.session.log().is_none() {
                    bail!(console.session.take_notes().join("\n"));
                }
                empty.insert(console)
            }
        };
        let here = console
            .session
            .log()
            .filter(|log| log.dispatch.0 == dispatch)
            .map(|_| console.session.location().item);
        console.session.jump(
            DispatchId(dispatch),
            item.or(here),
            StepIndex(query.number("step").unwrap_or(0)),
        )?;
        Ok(console)
    }

    pub fn source(&mut self, query: &Query) -> Result<Value> {
        Ok(source(&self.at(query)?.session))
    }

    /// The state after the query's `command`, or at the writer of its `element`.
    pub fn state(&mut self, query: &Query) -> Result<Value> {
        let (console, frame) = (self.at(query)?, query.number("frame").unwrap_or(0) as usize);
        console.session.select_frame(frame).unwrap_or_default();
        let said = match (query.text("command"), serde_json::from_value(query.0["element"].clone()))
        {
            (_, Ok((argument, start, end))) => writer(console, argument, start..end)?,
            ("", _) => Value::Null,
            (line, _) => command(console, line)?,
        };
        let mut state = state(&mut console.session, if said["moves"] == true { 0 } else { frame })?;
        state["said"] = said;
        Ok(state)
    }
}
