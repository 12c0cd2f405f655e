//! `clrewind probe`.

use crate::FOUND;
use crate::cli::{How, Which};
use crate::heat;
use crate::logs::Logs;
use crate::opened::{self, Opened};
use crate::output::{NewFile, Out, tell};
use crate::pixels::{Element, Grid};
use anyhow::{Context, Result, bail};
use clrewind_debug::{Sampled, Shown, Summary};
use clrewind_format::log::{Outcome, Query, Search, Shape, mark};
use serde_json::json;
use std::path::PathBuf;

/// A probe, as `probe` runs it and `log` stores its answer.
#[derive(clap::Args)]
pub struct Question {
    /// The line to probe. Values are those before its statement runs
    #[arg(long, value_name = "[FILE:]LINE")]
    at: String,
    /// The number or vector to probe, in OpenCL C
    #[arg(long, value_name = "E", allow_hyphen_values = true)]
    expr: String,
    /// Count only the visits at which this holds
    #[arg(long = "where", value_name = "COND", allow_hyphen_values = true, requires = "expr")]
    condition: Option<String>,
}

impl Question {
    pub fn query(&self) -> Query {
        let texts = [&self.at, &self.expr, self.condition.as_deref().unwrap_or_default()];
        let [place, expression, condition] = texts.map(|text| text.trim().to_owned());
        Query::Probe { place, expression, condition }
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    question: Question,
    /// Write each work-item's first value as .npy, or as a heat map in .png
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    how: How,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Writes the values, and says how. A work-item with none gets NaN, or 0 for whole numbers.
fn write(
    search: &Search,
    [mut values, marks]: Sampled,
    is_picture: bool,
    file: &mut NewFile,
) -> Result<String> {
    let (subject, range) =
        (search.subject.as_ref().context("the probe has no type")?, &search.range);
    let (size, lanes) = (subject.element.size as usize, subject.lanes as usize);
    let blank = match (&subject.element.shape, size) {
        (Shape::Float, 4) => f32::NAN.to_bits().into(),
        (Shape::Float, _) => f64::NAN.to_bits(),
        _ => 0,
    };
    for (value, _) in
        values.chunks_mut(subject.bytes()).zip(&marks).filter(|own| own.1 & mark::MATCHED == 0)
    {
        value.chunks_mut(size).for_each(|lane| lane.copy_from_slice(&blank.to_le_bytes()[..size]));
    }
    if lanes == 3 {
        values = values.chunks(4 * size).flat_map(|value| &value[..3 * size]).copied().collect();
    }
    let element = Element::of_scalar(&subject.element).times(lanes as u64);
    let grid = Grid {
        bytes: &values,
        element,
        shape: range.used(&range.global).iter().rev().copied().collect(),
        order: None,
    };
    if is_picture {
        return heat::write(&grid, &marks, std::io::BufWriter::new(&mut file.file));
    }
    grid.write_npy(&mut file.file)?;
    Ok(format!("{} of {element}", clrewind_format::crosses(&grid.shape)))
}

pub fn run(options: Options) -> Result<u8> {
    let (opened, mut out, query) =
        (Opened::new(&options.trace)?, Out::new(), options.question.query());
    let history = opened.history()?;
    let dispatch = opened::choose(&history, &history.survey()?, &options.which)?.id;
    let extension = options
        .output
        .as_ref()
        .map(|path| path.extension().unwrap_or_default().to_ascii_lowercase());
    if extension.as_ref().is_some_and(|own| own != "npy" && own != "png") {
        bail!("the file's name must end in .npy or .png");
    }
    let file = options.output.as_ref().map(|path| NewFile::new(path, options.force)).transpose()?;
    let mut logs = Logs::new(opened.clone(), options.how)?;
    logs.may_run = true;
    let (search, timing, sampled) = logs.probe(dispatch, &query, file.is_some())?;
    let summary = Summary::of(&search)?;
    if let (Some(mut file), Some(path)) = (file, &options.output) {
        let details =
            write(&search, sampled, extension.is_some_and(|own| own == "png"), &mut file)?;
        file.keep()?;
        tell(format_args!("{}: {details}", path.display()));
    }
    if options.json {
        let mut report = serde_json::to_value(Shown::Record(summary.fields))?;
        let more = json!({ "dispatch": dispatch.0, "outcome": search.outcome.name(), "remarks": search.remarks, "seconds": timing });
        more.as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| report[name] = value.clone());
        out.json(&report)?;
    } else {
        out.text(&summary.text)?;
        search.remarks.iter().try_for_each(|remark| out.line(format_args!("note: {remark}")))?;
    }
    out.flush()?;
    Ok(if matches!(search.outcome, Outcome::Fault | Outcome::Mismatch) { FOUND } else { 0 })
}
