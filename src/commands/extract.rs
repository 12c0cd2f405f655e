//! `clrewind extract` and `clrewind reduce`.

use crate::opened::{self, Opened};
use crate::output::{Meter, NewFile, Out, quoted, tell};
use crate::{cli, logs, report, trust};
use anyhow::Result;
use clrewind_analyze::report::{Bundle, Sign, Subject};
use clrewind_format::history::History;
use clrewind_format::{Code, Op, commas};
use clrewind_replay::Progress;
use indicatif::HumanBytes;
use opencl_sys as cl;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The Markdown shows source of up to this many lines.
const SHOWN_LINES: usize = 40;

#[derive(clap::Args)]
#[group(id = "extract")]
pub struct Options {
    #[command(flatten)]
    report: report::Options,
    /// Store the value log of this work-item's group; may be given several times [default: one that
    /// shows the failure, else the first]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = cli::ids)]
    item: Vec<[u64; 3]>,
    /// The trace to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

/// A section whose text stays text, whatever it holds.
fn section(title: &str, language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    if text.is_empty() {
        String::new()
    } else {
        format!("**{title}**\n\n{fence}{language}\n{}\n{fence}\n\n", text.trim_end())
    }
}

fn markdown(
    written: &Opened,
    history: &History,
    bundle: &Bundle,
    options: &report::Options,
) -> Result<String> {
    let (run, name) = (&history.notes.run, quoted(written.path.file_name().unwrap_or_default()));
    let mut system = format!("{}\n{}\n", run.os, run.cpu);
    for device in history.notes.devices.values() {
        let [name, driver] =
            [cl::CL_DEVICE_NAME, cl::CL_DRIVER_VERSION].map(|own| device.properties.text(own));
        system += &format!(
            "{name}, driver {driver}\n{}\n",
            history.platform(device.platform)?.properties.text(cl::CL_PLATFORM_VERSION)
        );
    }
    system.extend(run.driver_variables.iter().map(|own| format!("{}={}\n", own.name, own.value)));
    let (mut holds, mut source) =
        (format!("{name}, {}: {}\n", HumanBytes(written.trace.size()), run.extent), String::new());
    for command in history
        .schedule()
        .flatten()
        .filter_map(|own| if let Op::Dispatch(own) = own.op { Some(own) } else { None })
        .take(10)
    {
        let size = |own| clrewind_format::crosses(command.range.used(own));
        let local = command
            .range
            .local
            .as_ref()
            .map(|own| format!(" in groups of {}", size(own)))
            .unwrap_or_default();
        let offset = Some(&command.range.offset)
            .filter(|own| **own != [0; 3])
            .map(|own| format!(" from {}", commas(command.range.used(own))))
            .unwrap_or_default();
        holds += &format!(
            "{}: {} over {}{offset}{local}\n",
            command.id,
            history.kernel(command.kernel)?.name,
            size(&command.range.global)
        );
    }
    for build in history.notes.builds.values() {
        holds.extend(
            (!build.options.is_empty())
                .then(|| format!("build options: {}\n", build.options.text())),
        );
        if let (Code::Source(own), 1) = (&build.code, history.notes.builds.len()) {
            source = own
                .files
                .iter()
                .map(|file| Ok(clrewind_format::c_text(&written.trace.read(&file.text)?)))
                .collect::<Result<_>>()?;
        }
    }

    let mut steps = format!("clrewind info {name}\n");
    if let Some(log) = logs::all_in(&written.trace).last() {
        let item = bundle
            .symptom
            .as_ref()
            .and_then(|own| own.item)
            .filter(|&own| log.index_of(own).is_some())
            .or(log.first_fault)
            .unwrap_or(log.item_at(0));
        steps += &format!(
            "clrewind debug {name} --dispatch {} --item {}  # needs no device, and runs nothing\n",
            log.dispatch,
            commas(log.range.used(&item))
        );
    }
    steps += &match bundle.symptom.as_ref().map(|own| own.kind) {
        Some(Sign::Difference) => format!(
            "clrewind diff {name} --device {}",
            if options.device.len() > 1 { "A --device B" } else { "B" }
        ),
        Some(Sign::Finding(_)) => {
            format!("clrewind check {name}")
        }
        _ => format!("clrewind replay {name}"),
    };
    let checked =
        if logs::all_in(&written.trace).is_empty() { "" } else { ", and a check finds no fault" };
    let outcome = match &bundle.symptom {
        Some(own) => format!("{}: {}", own.kind, own.message),
        None => format!("A replay gives the results in this part of the run{checked}."),
    };
    source.truncate(if source.lines().count() > SHOWN_LINES { 0 } else { source.len() });
    let parts = [
        ("What happens", "text", outcome),
        ("Source", "c", source),
        ("System", "text", system),
        ("Attached", "text", holds),
        ("To see it", "sh", steps),
    ];
    Ok(parts.iter().map(|(title, language, text)| section(title, language, text)).collect())
}

pub fn run(Options { report: options, item: items, output }: Options, reduces: bool) -> Result<u8> {
    let (opened, meter, mut out) = (Opened::new(&options.trace)?, Meter::default(), Out::new());
    let (history, file) = (opened.history()?, NewFile::new(&output, options.force)?);
    let survey = history.survey()?;
    let subject = options.subject(&history, &survey, reduces)?;
    if let Subject::Dispatches(ids) = &subject
        && let Some(&last) = ids.last()
    {
        items
            .iter()
            .try_for_each(|&item| opened::check_item(&opened::dispatch(&history, last)?, item))?;
    }
    opened.catch_signals()?;
    let quiet = Meter::hidden();
    let mut bundle = options.bundle(
        &opened,
        (&history, &survey),
        &subject,
        true,
        if reduces { &quiet } else { &meter },
    )?;
    let before = bundle.size();
    if reduces {
        bundle
            .symptom
            .iter()
            .for_each(|own| tell(format_args!("keeping this ({}): {}", own.kind, own.message)));
        let mut last = None::<(_, Instant)>;
        bundle.reduce(&mut |size, tries| {
            let text = format!("{} at try {tries}", report::describe(size));
            if std::io::stderr().is_terminal() {
                meter.show(&Progress { text: text + "; Ctrl-C keeps this", ..Progress::default() });
            } else if last
                .is_none_or(|own| own.0 != size && own.1.elapsed() > Duration::from_secs(2))
            {
                tell(text);
                last = Some((size, Instant::now()));
            }
        })?;
    }
    options.hide(&mut bundle, &meter)?;
    let (id, seal) = bundle.write(file.file.reopen()?, if reduces { &[] } else { &items })?;
    meter.clear();
    opened.heed_signals()?;
    file.keep()?;
    if trust::is_local(&opened.trace) {
        trust::remember(id, seal)?;
    }
    let written = Opened::new(&output)?;
    let text = markdown(&written, &written.history()?, &bundle, &options)?;
    if options.json {
        out.json(&serde_json::json!({
            "output": output.to_string_lossy(), "bytes": written.trace.size(), "failure": bundle.symptom,
            "before": before, "after": bundle.size(), "notes": bundle.notes, "markdown": text,
        }))?;
    } else {
        out.text(&text)?;
        out.flush()?;
        reduces.then(|| {
            tell(format_args!(
                "from {} to {}",
                report::describe(before),
                report::describe(bundle.size())
            ))
        });
        bundle.notes.iter().for_each(|note| tell(format_args!("note: {note}")));
        tell(format_args!(
            "wrote and replayed {}; `{}` lists what it reveals",
            output.display(),
            written.command("info", "")
        ));
    }
    Ok(out.flush().map(|()| 0)?)
}
