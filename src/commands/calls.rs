//! `clrewind calls`.

use crate::FOUND;
use crate::opened::Opened;
use crate::output::{NewFile, Out, tell};
use anyhow::Result;
use clrewind_format::api::{Value, names};
use clrewind_format::file::Event;
use clrewind_format::history::Notes;
use clrewind_format::{Call, Error, HostFrame};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    /// Only functions whose name holds this text; may be given several times
    #[arg(long, value_name = "TEXT")]
    name: Vec<String>,
    /// Only calls that failed or never returned
    #[arg(long)]
    failed: bool,
    /// Only calls of this thread or process
    #[arg(long, value_name = "ID")]
    thread: Option<u32>,
    /// Show whole host stacks, not just the caller
    #[arg(long)]
    stacks: bool,
    /// Write these calls and the dispatches as a timeline that Perfetto opens
    #[arg(long, visible_alias = "perfetto", value_name = "FILE.json", conflicts_with_all = ["json", "stacks"])]
    timeline: Option<PathBuf>,
    /// Replace the timeline if it exists
    #[arg(long, requires = "timeline")]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn value_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Number(number) => json!(number),
        Value::Name(text) | Value::Text(text) => json!(text),
        Value::List(items) => items.iter().map(value_json).collect(),
        Value::Null => json!(null),
    }
}

pub fn stack_json(frames: &[HostFrame]) -> serde_json::Value {
    frames.iter().map(|frame| json!({ "function": frame.function, "file": frame.file, "line": frame.line, "module": frame.module, "address": frame.address })).collect()
}

pub fn call_json(index: u64, call: &Call, stack: &[HostFrame]) -> serde_json::Value {
    let returned = call.returned.as_ref();
    json!({
        "index": index, "name": call.name(), "result": returned.map(|returned| returned.status),
        "status": returned.map(|returned| names::status(returned.status)), "created": call.created().as_ref().map(value_json),
        "args": call.arguments().iter().map(|(name, value)| (name.to_string(), value_json(value))).collect::<serde_json::Map<_, _>>(),
        "process": call.process, "thread": call.thread, "start_us": call.start, "duration_us": returned.map(|returned| returned.duration),
        "stack": stack_json(stack),
    })
}

fn call_text(index: u64, call: &Call, stack: &[HostFrame]) -> String {
    let frames: String = stack.iter().map(|frame| format!("\n         from {frame}")).collect();
    format!("{index:>6} {call}{frames}")
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, mut out) = (Opened::new(&options.trace)?, Out::listing());
    let (trace, notes) = (&opened.trace, Notes::read(&opened.trace)?);
    let parts: Vec<_> = options.name.iter().map(|part| part.to_lowercase()).collect();
    let is_wanted = |call: &Call| {
        (!options.failed || call.is_marked() || call.returned.is_none())
            && options.thread.is_none_or(|id| id == call.thread || id == call.process)
            && (parts.is_empty()
                || parts.iter().any(|part| call.name().to_lowercase().contains(part)))
    };
    let in_flight = (trace.count::<Call>().0..).zip(trace.in_flight().iter().cloned()).map(Ok);
    if let Some(path) = &options.timeline {
        let mut file = NewFile::new(path, options.force)?;
        crate::timeline::write(
            &opened.history()?,
            &is_wanted,
            std::io::BufWriter::new(&mut file.file),
        )?;
        return file.keep().map(|()| 0);
    }
    let (mut listed, mut status) = (0, 0);
    for found in trace.numbered::<Call>().chain(in_flight) {
        match found {
            Ok((index, call)) if is_wanted(&call) => {
                let stack = notes.stack(call.stack);
                match options.json {
                    true => out.element(listed, &call_json(index, &call, stack))?,
                    false => out.line(call_text(
                        index,
                        &call,
                        if options.stacks { stack } else { &stack[..stack.len().min(1)] },
                    ))?,
                }
                listed += 1;
            }
            Ok(_) => {}
            Err(error @ Error::Damaged(_)) => {
                tell(format_args!("warning: {error}"));
                status = FOUND;
            }
            Err(error) => return Err(error.into()),
        }
    }
    if options.json {
        out.end_array(listed)?;
    }
    out.flush()?;
    Ok(status)
}
