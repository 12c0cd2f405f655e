//! `clrewind info`. It reads the notes and the frames' keys, so its time does not grow with the run.

use crate::logs;
use crate::opened::Opened;
use crate::output::{Out, count, quoted};
use anyhow::Result;
use clrewind_format::api::names;
use clrewind_format::history::Notes;
use clrewind_format::*;
use indicatif::HumanBytes;
use opencl_sys as cl;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

/// The text lists this many leaks and builds, and every build that failed.
const LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn describe_build(trace: &Trace, notes: &Notes, build: &Build) -> Value {
    let (kind, bytes, headers) = match &build.code {
        Code::Source(source) => (
            "source",
            source.files.iter().map(|file| file.text.size()).sum(),
            source.files.iter().skip(1).map(|file| &file.path).collect(),
        ),
        Code::Binary(binaries) => ("binary", binaries.iter().map(Blob::size).sum(), Vec::new()),
        Code::Il(il) => ("SPIR-V", il.size(), Vec::new()),
        Code::Link(_) => ("link", 0, Vec::new()),
        Code::BuiltIn(_) => ("built-in", 0, Vec::new()),
    };
    let built = notes.built.get(&build.id);
    let log = built.and_then(|built| trace.read(&built.1).ok()).map(|log| c_text(&log));
    json!({
        "program": build.program.0, "kind": kind, "bytes": bytes, "options": build.options.text().trim(), "headers": headers,
        "binary_of_program": notes.origin(build).map(|origin| origin.program.0),
        "status": built.map(|built| names::status(built.0)), "log": log,
    })
}

/// What whoever gets the trace can learn from it, by kind.
fn reveals(trace: &Trace, notes: &Notes) -> Value {
    let codes = || notes.builds.values().map(|own| &own.code);
    let files = Vec::from_iter(
        codes().flat_map(|own| if let Code::Source(own) = own { &own.files[..] } else { &[] }),
    );
    let binaries =
        codes().filter(|own| matches!(own, Code::Binary(_) | Code::Il(_))).count() as u64;
    let frames = notes.stacks.values().flatten().filter_map(|own| own.file.as_ref());
    let paths = files
        .iter()
        .map(|own| &own.path)
        .chain(frames)
        .chain(notes.loaders.iter().map(|own| &own.0));
    let paths: std::collections::BTreeSet<_> = paths.filter(|own| own.contains('/')).collect();
    let some = |number: usize, text: String| (number > 0).then_some(text);
    let variables = Vec::from_iter(notes.run.driver_variables.iter().map(|own| own.name.as_str()));
    json!({
        "source": some(files.len(), format!("{} with build options and logs, {}", count(files.len() as u64, "file"), HumanBytes(files.iter().map(|own| own.text.size()).sum()))),
        "binaries": some(binaries as usize, format!("the compiled code and names of {}", count(binaries, "program"))),
        "data": some(trace.count::<Command>().1 as usize + trace.count::<Capture>().0 as usize, "kernels' arguments, and the contents of buffers and images".into()),
        "output": some(notes.printed.len(), "what kernels printed".into()),
        "paths": paths.first().map(|first| format!("{}, such as {first}", paths.len())),
        "command_line": some(notes.run.command.len(), "the program and its arguments".into()),
        "stacks": some(notes.stacks.len(), format!("{} with the host's functions, files and lines", notes.stacks.len())),
        "environment": some(variables.len(), variables.join(", ")),
        "system": "the operating system, the processor, the drivers and the devices",
    })
}

pub fn describe(trace: &Trace) -> Result<Value> {
    let (notes, (calls, failed_calls)) = (Notes::read(trace)?, trace.count::<Call>());
    let run = &notes.run;
    let platform = |platform: &Platform| {
        let text = |name| platform.properties.text(name);
        json!({ "name": text(cl::CL_PLATFORM_NAME), "vendor": text(cl::CL_PLATFORM_VENDOR), "version": text(cl::CL_PLATFORM_VERSION) })
    };
    let device = |device: &Device| {
        let (text, number) =
            (|name| device.properties.text(name), |name| device.properties.number(name));
        json!({
            "name": text(cl::CL_DEVICE_NAME), "driver_version": text(cl::CL_DRIVER_VERSION), "version": text(cl::CL_DEVICE_VERSION),
            "platform": notes.platforms.get(&device.platform).map(|platform| platform.properties.text(cl::CL_PLATFORM_NAME)),
            "vendor": text(cl::CL_DEVICE_VENDOR), "compute_units": number(cl::CL_DEVICE_MAX_COMPUTE_UNITS),
            "global_memory": number(cl::CL_DEVICE_GLOBAL_MEM_SIZE), "max_work_group_size": number(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE),
            "extensions": text(cl::CL_DEVICE_EXTENSIONS).split_whitespace().collect::<Vec<_>>(),
        })
    };
    let log = |log: &log::Log| {
        let (first, size) = (log.item_at(0), log.range.size_of(log.group));
        json!({
            "dispatch": log.dispatch.0, "group": log.range.used(&log.group), "first_item": log.range.used(&first),
            "items": log.range.used(&size), "outcome": log.outcome.name(),
        })
    };
    // A compiler may make several calls of one line.
    let mut leaks = std::collections::BTreeMap::<_, u64>::new();
    for leak in &notes.leaks {
        let place = notes.stack(leak.stack).first().map(HostFrame::to_string);
        let count = leaks.entry((&leak.class, place)).or_default();
        *count = count.saturating_add(leak.count);
    }
    let leak = |((kind, place), count)| json!({ "kind": kind, "count": count, "made_at": place });
    let gaps = trace.gaps().iter().map(|gap| match gap.end == trace.size() {
        true => format!("the last {} bytes are a torn frame", gap.end - gap.start),
        false => format!("bytes {} to {} are damaged", gap.start, gap.end),
    });
    const LAST_YEAR_9999: u64 = 253_402_300_799;
    Ok(json!({
        "format_version": trace.version(),
        "complete": notes.exit.is_some() && notes.losses.is_empty() && trace.gaps().iter().all(|gap| gap.end == trace.size()),
        "exit": notes.exit.as_ref().map(|exit| match exit {
            Exit::Code(code) => json!({ "code": code }),
            Exit::Signal { name, .. } => json!({ "signal": name }),
        }),
        "calls": calls,
        "failed_calls": failed_calls,
        "in_flight": trace.in_flight().iter().map(Call::name).collect::<Vec<_>>(),
        "dispatches": trace.count::<Command>().1,
        "command": run.command,
        "started": humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(run.started.min(LAST_YEAR_9999))).to_string(),
        "recorder": run.recorder,
        "os": run.os,
        "cpu": run.cpu,
        "platforms": notes.platforms.values().map(platform).collect::<Vec<_>>(),
        "devices": notes.devices.values().map(device).collect::<Vec<_>>(),
        "driver_variables": run.driver_variables.iter().map(|variable| (variable.name.clone(), json!(variable.value))).collect::<serde_json::Map<_, _>>(),
        "changes": run.changes,
        "extent": Some(&run.extent).filter(|extent| !extent.is_empty()),
        "loaders": notes.loaders.iter().map(|(path, method)| json!({ "path": path, "method": method })).collect::<Vec<_>>(),
        "leaks": leaks.into_iter().map(leak).collect::<Vec<_>>(),
        "programs": notes.builds.values().map(|build| describe_build(trace, &notes, build)).collect::<Vec<_>>(),
        "logs": logs::all_in(trace).iter().rev().map(log).collect::<Vec<_>>(),
        "reveals": reveals(trace, &notes),
    "printed_bytes": notes.printed_bytes(),
        "unrecorded": notes.unrecorded,
        "problems": notes.losses.iter().cloned().chain(gaps).collect::<Vec<_>>(),
        "bytes": trace.size(),
        "space": trace.usage(),
    }))
}

/// A string, a number, or a list of them, as text.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items
            .iter()
            .map(plain)
            .collect::<Vec<_>>()
            .join(if items.iter().all(Value::is_number) { "," } else { ", " }),
        other => other.to_string(),
    }
}

fn program_rows(program: &Value) -> Vec<String> {
    let number = |name: &str| program[name].as_u64().unwrap_or(0);
    let mut line = format!(
        "{}: {}, {}",
        program["program"],
        plain(&program["kind"]),
        HumanBytes(number("bytes"))
    );
    line.extend(
        program["headers"]
            .as_array()
            .filter(|all| !all.is_empty())
            .map(|all| format!(" with {}", count(all.len() as u64, "header"))),
    );
    let options: String =
        plain(&program["options"]).split_whitespace().collect::<Vec<_>>().join(" ");
    line += &match options.char_indices().nth(60) {
        Some((cut, _)) => format!(", options {}...", &options[..cut]),
        None if options.is_empty() => String::new(),
        None => format!(", options {options}"),
    };
    match program["status"].as_str() {
        Some("CL_SUCCESS") => vec![line],
        None => vec![line + "; its build never ended"],
        Some(status) => [format!("{line}; {status}")]
            .into_iter()
            .chain(plain(&program["log"]).lines().take(20).map(|line| format!("  | {line}")))
            .collect(),
    }
}

fn print(out: &mut Out, opened: &Opened, info: &Value) -> std::io::Result<()> {
    let list = |name: &str| info[name].as_array().into_iter().flatten();
    let number = |name: &str| info[name].as_u64().unwrap_or(0);
    let mut section = |title: &str, mut rows: Vec<String>| {
        // Each process has platforms and devices of its own.
        rows.dedup();
        rows.iter().enumerate().try_for_each(|(at, row)| {
            out.line(format_args!("{:12}{row}", if at == 0 { title } else { "" }))
        })
    };
    section(
        "Program",
        Vec::from_iter(
            Some(list("command").map(|word| quoted(&plain(word))).collect::<Vec<_>>().join(" "))
                .filter(|own| !own.is_empty()),
        ),
    )?;
    section(
        "Recorded",
        vec![format!(
            "{} by clrewind {}, format {}",
            plain(&info["started"]),
            plain(&info["recorder"]),
            info["format_version"]
        )],
    )?;
    section("Ended", vec![match (&info["exit"]["code"], &info["exit"]["signal"]) {
        (Value::Number(code), _) if code.as_i64() == Some(0) && info["command"].as_array().is_some_and(Vec::is_empty) => "after this part".into(),
        (Value::Number(code), _) => format!("exited with status {code}"),
        (_, Value::String(signal)) => format!("killed by {signal}"),
        _ => "not in the trace: the recording is still going on, was stopped, or the file is cut short".into(),
    }])?;
    let failed = (number("failed_calls") > 0).then(|| {
        format!("{} failed: {}", number("failed_calls"), opened.command("calls", "--failed"))
    });
    section(
        "Calls",
        [format!("{}, with {}", number("calls"), count(number("dispatches"), "dispatch"))]
            .into_iter()
            .chain(failed)
            .collect(),
    )?;
    let printed = Some(number("printed_bytes")).filter(|&bytes| bytes > 0).map(|bytes| {
        format!("{} by kernels: {}", HumanBytes(bytes), opened.command("dump", "--printed -o -"))
    });
    section("Printed", Vec::from_iter(printed))?;
    section("Holds only", info["extent"].as_str().map(str::to_owned).into_iter().collect())?;
    let leak = |leak: &Value| {
        let place =
            leak["made_at"].as_str().map(|place| format!(", made in {place}")).unwrap_or_default();
        count(leak["count"].as_u64().unwrap_or(0), &plain(&leak["kind"])) + &place
    };
    section("Leaked", list("leaks").take(LISTED).map(leak).collect())?;
    section("In flight", list("in_flight").map(plain).collect())?;
    section("Unrecorded", list("unrecorded").map(plain).collect())?;
    section("Problems", list("problems").map(plain).collect())?;
    section("System", vec![plain(&info["os"]), plain(&info["cpu"])])?;
    section(
        "Loaders",
        list("loaders")
            .map(|loader| {
                format!("{}; recorded {}", plain(&loader["path"]), plain(&loader["method"]))
            })
            .collect(),
    )?;
    section(
        "Platforms",
        list("platforms")
            .map(|p| format!("{}: {}", plain(&p["name"]), plain(&p["version"])))
            .collect(),
    )?;
    section(
        "Devices",
        list("devices")
            .map(|d| {
                format!(
                    "{} ({}, driver {})",
                    plain(&d["name"]),
                    plain(&d["platform"]),
                    plain(&d["driver_version"])
                )
            })
            .collect(),
    )?;
    section(
        "Variables",
        info["driver_variables"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("{name}={}", plain(value)))
            .collect(),
    )?;
    section("Changes", list("changes").map(plain).collect())?;
    let shown: Vec<_> = list("programs")
        .enumerate()
        .filter(|(at, program)| *at < LISTED || program["status"] != "CL_SUCCESS")
        .collect();
    let more = Some(list("programs").count() - shown.len())
        .filter(|&more| more > 0)
        .map(|more| format!("and {more} more, which --json lists"));
    section(
        "Programs",
        shown.iter().flat_map(|program| program_rows(program.1)).chain(more).collect(),
    )?;
    let log = |log: &Value| {
        let (size, first) = (plain(&log["items"]).replace(',', "x"), plain(&log["first_item"]));
        format!(
            "dispatch {}, the group of {size} from work-item {first}: {}",
            log["dispatch"],
            plain(&log["outcome"])
        )
    };
    section("Value logs", list("logs").map(log).collect())?;
    let revealed = info["reveals"].as_object().into_iter().flatten();
    section(
        "Reveals",
        revealed
            .map(|(kind, own)| {
                format!("{}: {}", kind.replace('_', " "), own.as_str().unwrap_or("none"))
            })
            .collect(),
    )?;
    let mut parts: Vec<_> = info["space"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, bytes)| (bytes.as_u64().unwrap_or(0), name))
        .collect();
    parts.sort_by(|a, b| b.cmp(a));
    let parts: Vec<_> = parts
        .iter()
        .take(5)
        .map(|(bytes, name)| format!("{name} {}", HumanBytes(*bytes)))
        .collect();
    section("Space", vec![format!("{}: {}", HumanBytes(number("bytes")), parts.join(", "))])
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, mut out) = (Opened::new(&options.trace)?, Out::new());
    let info = describe(&opened.trace)?;
    if options.json { out.json(&info) } else { print(&mut out, &opened, &info) }?;
    out.flush()?;
    Ok(0)
}
