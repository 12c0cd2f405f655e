//! `clrewind dispatches`.

use crate::FOUND;
use crate::cli::Which;
use crate::opened::{self, Opened};
use crate::output::{Out, tell};
use anyhow::Result;
use clrewind_format::api::names;
use clrewind_format::history::{DispatchState, History};
use clrewind_format::*;
use indicatif::HumanBytes;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    /// Only this dispatch
    #[arg(long, value_name = "N")]
    dispatch: Option<u64>,
    /// Only dispatches of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn sizes(sizes: &[u64]) -> String {
    clrewind_format::crosses(sizes)
}

/// A value passed by its bytes: as numbers where the parameter's type is known, else in hex.
fn by_value(bytes: &[u8], param: Option<&Param>) -> Value {
    let numbers = param
        .filter(|param| !param.type_name.ends_with('*'))
        .and_then(|param| crate::pixels::Element::named(&param.type_name)?.values(bytes));
    match numbers {
        Some(mut numbers) if numbers.len() == 1 => numbers.remove(0),
        Some(numbers) => numbers.into(),
        None if param.is_some_and(|param| param.space != Space::Private) => "NULL".into(),
        None if bytes.len() <= 8 => format!("{:#x}", words::little_endian(bytes)).into(),
        None => format!("bytes {}", hex::encode(bytes)).into(),
    }
}

/// Each argument's name, and its value or what it is.
fn arguments(history: &History, dispatch: &Dispatch) -> Vec<(String, Value)> {
    let params = history.kernel(dispatch.kernel).map_or(&[][..], |kernel| &kernel.params);
    let describe = |(index, arg): (usize, &Arg)| {
        let value = match arg {
            Arg::Value(bytes) => by_value(bytes, params.get(index)),
            Arg::Local(_)
                if params.get(index).is_some_and(|param| {
                    matches!(param.space, Space::Global | Space::Constant)
                }) =>
            {
                "NULL".into()
            }
            Arg::Local(size) => format!("local ({})", HumanBytes(*size)).into(),
            Arg::Pointer { memory, offset } => format!("allocation {memory} + {offset}").into(),
            Arg::Sampler(id) => format!("sampler {id}").into(),
            Arg::Queue(id) => format!("queue {id}").into(),
            Arg::Unrecorded => Value::Null,
            Arg::Memory(id) => match history.memory(*id) {
                Ok(Memory { packet_bytes: 1.., .. }) => format!("pipe {id}"),
                Ok(Memory { image: Some(image), .. }) => {
                    let used = &image.extent
                        [..image.extent.iter().rposition(|&size| size > 1).unwrap_or(0) + 1];
                    format!(
                        "image {id} ({} {} {})",
                        sizes(used),
                        names::constant(image.order),
                        names::constant(image.channel_type)
                    )
                }
                Ok(memory) if memory.root != *id => format!(
                    "buffer {id} ({} at {} of buffer {})",
                    HumanBytes(memory.size),
                    memory.offset,
                    memory.root
                ),
                Ok(memory) => format!("buffer {id} ({})", HumanBytes(memory.size)),
                Err(_) => format!("buffer {id}"),
            }
            .into(),
        };
        (history.argument_name(dispatch, index), value)
    };
    dispatch.args.iter().enumerate().map(describe).collect()
}

pub fn row_json(
    history: &History,
    command: &Command,
    dispatch: &Dispatch,
    state: &DispatchState,
) -> Value {
    let range = &dispatch.range;
    let args: Vec<_> = arguments(history, dispatch)
        .into_iter()
        .map(|(name, value)| json!({ "name": name, "value": value }))
        .collect();
    json!({
        "index": dispatch.id.0, "kernel": history.kernel(dispatch.kernel).ok().map(|kernel| &kernel.name), "global": range.used(&range.global),
        "local": range.local.as_ref().map(|local| range.used(local)), "offset": range.used(&range.offset), "inputs": state.inputs().name(),
        "finished": state.finished, "duration_us": state.completion.and_then(|completion| completion.duration), "call": command.call.0,
        "build": history.kernel(dispatch.kernel).ok().map(|kernel| kernel.build.0), "queue": command.queue.0, "args": args, "stack": super::calls::stack_json(history.notes.stack(dispatch.stack)),
    })
}

fn row_text(history: &History, dispatch: &Dispatch, state: &DispatchState) -> String {
    let (range, kernel) =
        (&dispatch.range, history.kernel(dispatch.kernel).map_or("?", |kernel| &kernel.name));
    let local = range.local.as_ref().map_or("auto".into(), |local| sizes(range.used(local)));
    let time = match state.completion {
        Some(completion) if completion.status != 0 => names::status(completion.status),
        _ if !state.finished => "unfinished".into(),
        Some(Completion { duration: Some(microseconds), .. }) => {
            format!("{:.1?}", Duration::from_micros(microseconds))
        }
        _ => "-".into(),
    };
    let argument = |(name, value): (String, Value)| {
        format!(
            "{name}={}",
            value.as_str().map_or_else(|| value.to_string().replace("null", "?"), str::to_owned)
        )
    };
    let arguments: Vec<_> = arguments(history, dispatch).into_iter().map(argument).collect();
    let offset = if range.offset == [0; 3] {
        String::new()
    } else {
        format!(" from {}", commas(range.used(&range.offset)))
    };
    format!(
        "{:>5}  {:>13}  {local:>7}  {time:>10}  {:10}  {kernel}({}){offset}",
        dispatch.id,
        sizes(range.used(&range.global)),
        state.inputs().name(),
        arguments.join(", ")
    )
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, mut out) = (Opened::new(&options.trace)?, Out::listing());
    let history = opened.history()?;
    let survey = history.survey()?;
    let wanted = opened::matching(
        &history,
        &survey,
        &Which { dispatch: options.dispatch, kernel: options.kernel },
    )?;
    if !options.json {
        out.line(format_args!(
            "{:>5}  {:>13}  {:>7}  {:>10}  {:10}  kernel",
            "#", "global", "local", "time", "inputs"
        ))?;
    }
    let mut listed = 0;
    for command in opened.trace.events::<Command>().map_while(Result::ok) {
        let Op::Dispatch(dispatch) = &command.op else { continue };
        let Ok(at) = wanted.binary_search_by_key(&dispatch.id, |state| state.id) else { continue };
        match options.json {
            true => out.element(listed, &row_json(&history, &command, dispatch, wanted[at]))?,
            false => out.line(row_text(&history, dispatch, wanted[at]))?,
        }
        listed += 1;
    }
    if options.json {
        out.end_array(listed)?;
    }
    out.flush()?;
    survey.damage.iter().for_each(|damage| {
        tell(format_args!("warning: {damage}; later dispatches can't be listed"))
    });
    Ok(if survey.damage.is_some() { FOUND } else { 0 })
}
