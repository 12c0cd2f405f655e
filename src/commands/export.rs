//! `clrewind export`.

use crate::opened::Opened;
use crate::output::{Meter, Out, quoted, tell};
use crate::{report, trust};
use anyhow::{Context, Result, bail};
use clrewind_analyze::report::Language;
use std::path::{Path, PathBuf};

/// All that an export puts into its folder, or that `make` adds.
const OWN: [&str; 9] = [
    "Makefile",
    "repro",
    "repro.c",
    "repro.py",
    "kernel.cl",
    "kernel.bin",
    "kernel.spv",
    "data",
    "include",
];

#[derive(clap::Args)]
#[group(id = "export")]
pub struct Options {
    #[command(flatten)]
    report: report::Options,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Write a pyopencl script in place of the C program
    #[arg(long, visible_alias = "pyopencl")]
    python: bool,
}

pub fn run(Options { report: options, output, python }: Options) -> Result<u8> {
    let entries = output
        .exists()
        .then(|| output.read_dir())
        .transpose()
        .with_context(|| output.display().to_string())?;
    let present =
        Vec::from_iter(entries.into_iter().flatten().flatten().map(|own| own.file_name()));
    let is_export = present.iter().any(|own| own == "repro.c" || own == "repro.py")
        && present.iter().all(|own| OWN.iter().any(|name| own == name));
    match (present.is_empty(), is_export, options.force) {
        (true, ..) | (_, true, true) => {}
        (_, true, _) => bail!("{} exists\nhelp: `--force` replaces it", output.display()),
        _ => {
            bail!("{} holds files that are no export's\nhelp: name a new folder", output.display())
        }
    }
    let (opened, meter, mut out) = (Opened::new(&options.trace)?, Meter::default(), Out::new());
    let mut history = opened.history()?;
    let (survey, may_run) =
        (history.survey()?, !options.device.is_empty() || trust::is_local(&opened.trace));
    let dropped =
        if trust::is_local(&opened.trace) { Default::default() } else { history.notes.confine() };
    let subject = options.subject(&history, &survey, true)?;
    let mut bundle = options.bundle(&opened, (&history, &survey), &subject, may_run, &meter)?;
    options.hide(&mut bundle, &meter)?;
    let parent =
        output.parent().filter(|own| !own.as_os_str().is_empty()).unwrap_or(Path::new("."));
    opened.catch_signals()?;
    let folder = tempfile::Builder::new()
        .prefix(".clrewind")
        .tempdir_in(parent)
        .with_context(|| format!("can't create a folder in {}", parent.display()))?;
    bundle.export(folder.path(), if python { Language::Python } else { Language::C })?;
    meter.clear();
    opened.heed_signals()?;
    std::fs::create_dir_all(&output)?;
    for path in present.iter().map(|own| output.join(own)) {
        std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path))?;
    }
    folder.path().read_dir()?.try_for_each(|entry| {
        entry.and_then(|own| std::fs::rename(own.path(), output.join(own.file_name())))
    })?;
    let variables =
        history.notes.run.driver_variables.iter().filter(|own| !own.value.contains('/'));
    bundle.notes.extend(variables.map(|own| {
        format!(
            "the recording had {}={}, which the program does not set",
            own.name,
            quoted(&own.value)
        )
    }));
    bundle.notes.extend(dropped.iter().filter(|_| !may_run).map(|own| {
        format!("the trace was not recorded here, so the build option {own} is left out")
    }));
    if options.json {
        out.json(&serde_json::json!({ "output": output.to_string_lossy(), "failure": bundle.symptom, "notes": bundle.notes }))?;
    } else {
        bundle.notes.iter().for_each(|note| tell(format_args!("note: {note}")));
        bundle.symptom.iter().try_for_each(|own| {
            out.line(format_args!("It shows this ({}): {}", own.kind, own.message))
        })?;
        out.line(format_args!("To run it: make -C {} run", quoted(&output)))?;
    }
    Ok(out.flush().map(|()| 0)?)
}
