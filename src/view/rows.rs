//! The timeline: pages of calls and dispatches, and how busy each thread and queue is.

use super::Query;
use crate::commands::{calls, dispatches};
use anyhow::Result;
use clrewind_format::file::Event;
use clrewind_format::history::{History, Survey};
use clrewind_format::{Call, Command, Op, Trace};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Events are read, and kept, this many at a time.
const PAGE: u64 = 4096;
const KEPT_PAGES: usize = 32;
pub const MOST_ROWS: u64 = 2000;
const BINS: usize = 400;
const MOST_LANES: usize = 24;

struct Pages<E>(BTreeMap<u64, BTreeMap<u64, E>>);

impl<E> Default for Pages<E> {
    fn default() -> Self {
        Pages(BTreeMap::new())
    }
}

impl<E: Event> Pages<E> {
    fn get(&mut self, trace: &Trace, number: u64) -> Option<&E> {
        let first = number - number % PAGE;
        if self.0.len() > KEPT_PAGES {
            self.0.clear();
        }
        let read = || {
            trace
                .numbered_from(first)
                .flatten()
                .skip_while(|own| own.0 < first)
                .take_while(|own| own.0 < first + PAGE)
                .collect()
        };
        self.0.entry(first).or_insert_with(read).get(&number)
    }
}

#[derive(Default)]
pub struct Rows {
    /// The kind, the lane and the text of the last search, and the events that it has found.
    found: Option<((String, String, String), Vec<u64>)>,
    calls: Pages<Call>,
    commands: Pages<Command>,
}

fn lane_of(call: &Call) -> String {
    format!("thread {}", call.thread)
}

fn search(history: &History, (kind, lane, text): &(String, String, String)) -> Vec<u64> {
    let (trace, has) =
        (history.trace, |own: &str| text.is_empty() || own.to_lowercase().contains(text));
    if kind == "calls" {
        let (mut names, is_name) =
            (BTreeMap::new(), text.starts_with("cl") && !text.contains(['_', '(', ' ']));
        let is_wanted = |(_, call): &(u64, Call)| {
            (lane.is_empty() || lane_of(call) == *lane)
                && (*names.entry(call.function).or_insert_with(|| has(call.name()))
                    || (!is_name && has(&call.to_string())))
        };
        return trace
            .numbered()
            .flatten()
            .chain((trace.count::<Call>().0..).zip(trace.in_flight().iter().cloned()))
            .filter(is_wanted)
            .map(|own| own.0)
            .collect();
    }
    let (mut names, queue) =
        (BTreeMap::new(), lane.strip_prefix("queue ").and_then(|own| own.parse::<u64>().ok()));
    let is_wanted = |(_, command): &(u64, Command)| {
        let Op::Dispatch(own) = &command.op else { return false };
        let is_named = *names
            .entry(own.kernel)
            .or_insert_with(|| has(history.kernel(own.kernel).map_or("", |own| &own.name)));
        queue.is_none_or(|id| command.queue.0 == id) && (is_named || text.parse() == Ok(own.id.0))
    };
    trace.numbered().flatten().filter(is_wanted).map(|own| own.0).collect()
}

impl Rows {
    /// Some of the calls or dispatches that have a text and lie in a lane, and how many there are.
    pub fn rows(&mut self, (history, survey): (&History, &Survey), query: &Query) -> Result<Value> {
        let key = (
            query.text("kind").to_owned(),
            query.text("lane").to_owned(),
            query.text("text").trim().to_lowercase(),
        );
        self.found.take_if(|own| own.0 != key);
        let (trace, found) = (
            history.trace,
            &self.found.get_or_insert_with(|| (key.clone(), search(history, &key))).1,
        );
        let mut row = |&number: &u64| {
            if key.0 == "calls" {
                let in_flight = number
                    .checked_sub(trace.count::<Call>().0)
                    .and_then(|at| trace.in_flight().get(at as usize));
                let call = self.calls.get(trace, number).or(in_flight)?;
                let mut row = calls::call_json(number, call, history.notes.stack(call.stack));
                (row["text"], row["lane"]) = (call.to_string().into(), lane_of(call).into());
                return Some(row);
            }
            let command = self.commands.get(trace, number)?;
            let Op::Dispatch(dispatch) = &command.op else { return None };
            let mut row = dispatches::row_json(
                history,
                command,
                dispatch,
                survey.dispatch(dispatch.id).ok()?,
            );
            row["lane"] = format!("queue {}", command.queue).into();
            Some(row)
        };
        // A place in time is given as the index of a call or dispatch there.
        let near = query.number("near").ok().map(|index| {
            found.partition_point(|own| {
                row(own).is_some_and(|own| own["index"].as_u64() < Some(index))
            })
        });
        let wanted = found
            .iter()
            .skip(query.number("from")? as usize)
            .take(query.number("count")?.min(MOST_ROWS) as usize);
        Ok(json!({ "total": found.len(), "near": near, "rows": Vec::from_iter(wanted.map(row)) }))
    }

    /// For each thread and queue, and each stretch of time: how many calls or dispatches start in it,
    /// and the index of the first.
    pub fn lanes(&self, history: &History) -> Result<Value> {
        let (trace, mut lanes) = (history.trace, BTreeMap::<(bool, u64), Vec<[u64; 2]>>::new());
        let last = trace
            .numbered_from::<Call>(trace.count::<Call>().0.saturating_sub(1))
            .flatten()
            .map(|own| own.1.start)
            .max();
        let mut launches =
            trace.events::<Command>().flatten().filter(Command::is_marked).peekable();
        let (span, mut first) = (last.unwrap_or(0).saturating_add(1), None);
        for (index, call) in trace.numbered::<Call>().flatten() {
            let first = *first.get_or_insert(call.start);
            let bin = (u128::from(call.start.saturating_sub(first)) * BINS as u128
                / u128::from(span.saturating_sub(first).max(1)))
            .min(BINS as u128 - 1);
            let mut count = |lane, index| {
                if lanes.len() < MOST_LANES || lanes.contains_key(&lane) {
                    let own =
                        &mut lanes.entry(lane).or_insert_with(|| vec![[0; 2]; BINS])[bin as usize];
                    *own = [own[0] + 1, if own[0] == 0 { index } else { own[1] }];
                }
            };
            count((false, call.thread.into()), index);
            while let Some(Command { op: Op::Dispatch(own), queue, .. }) =
                launches.next_if(|own| own.call.0 <= index)
            {
                count((true, queue.0), own.id.0);
            }
        }
        let lane = |((is_queue, id), bins)| json!({ "name": format!("{} {id}", if is_queue { "queue" } else { "thread" }), "bins": bins });
        Ok(
            json!({ "microseconds": span.saturating_sub(first.unwrap_or(0)), "lanes": Vec::from_iter(lanes.into_iter().map(lane)) }),
        )
    }
}
