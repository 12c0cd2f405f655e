//! A run as a timeline, in the Trace Event JSON that Perfetto opens.

use crate::commands::calls::call_json;
use anyhow::Result;
use clrewind_format::history::History;
use clrewind_format::{Call, Command, Completion, Op};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;

/// The process that stands for the devices. No real one has this id.
const DEVICES: u32 = 0;

pub fn write(
    history: &History,
    is_wanted: &dyn Fn(&Call) -> bool,
    mut out: impl Write,
) -> Result<()> {
    let name = |what: &str, thread: u64, name: String| json!({ "ph": "M", "name": what, "pid": DEVICES, "tid": thread, "args": { "name": name } });
    write!(out, "{{\"traceEvents\":[\n{}", name("process_name", 0, "devices".into()))?;
    let mut event = |event: Value| write!(out, ",\n{event}");

    let completions: HashMap<_, _> =
        history.trace.events::<Completion>().flatten().map(|done| (done.command, done)).collect();
    let timed = |command: Command| {
        let (Op::Dispatch(dispatch), Completion { start, duration: Some(duration), .. }) =
            (&command.op, completions.get(&command.id)?)
        else {
            return None;
        };
        Some((command.call.0, (command.queue, dispatch.id, dispatch.kernel, *start, *duration)))
    };
    let dispatches: BTreeMap<_, _> = history.trace.events().flatten().filter_map(timed).collect();
    // A device's clock has a zero of its own. It is moved just so far that nothing starts before
    // the call that enqueued it.
    let mut shifts = BTreeMap::new();
    for (index, call) in history.trace.numbered::<Call>().flatten() {
        if let Some(&(queue, _, _, start, _)) = dispatches.get(&index) {
            let shift = shifts.entry(queue).or_insert(i128::MIN);
            *shift = (i128::from(call.start) - i128::from(start)).max(*shift);
        }
        if is_wanted(&call) {
            let details = call_json(index, &call, &[]);
            let args = json!({ "index": index, "status": details["status"], "args": details["args"], "from": history.notes.stack(call.stack).first().map(ToString::to_string) });
            let phase = if call.returned.is_some() { "X" } else { "B" };
            event(
                json!({ "ph": phase, "name": call.name(), "pid": call.process, "tid": call.thread, "ts": call.start, "dur": details["duration_us"].as_u64().unwrap_or(0), "args": args }),
            )?;
        }
    }
    shifts
        .keys()
        .try_for_each(|queue| event(name("thread_name", queue.0, format!("queue {queue}"))))?;
    for (call, (queue, id, kernel, start, duration)) in dispatches {
        let (kernel, start) = (
            history.kernel(kernel).map_or("?", |kernel| &kernel.name),
            i128::from(start) + shifts.get(&queue).unwrap_or(&0),
        );
        event(
            json!({ "ph": "X", "name": kernel, "pid": DEVICES, "tid": queue.0, "ts": start as i64, "dur": duration, "args": { "dispatch": id.0, "call": call } }),
        )?;
    }
    writeln!(out, "\n]}}")?;
    Ok(out.flush()?)
}
