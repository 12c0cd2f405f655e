//! `diff` over many traces and drivers: a matrix, JUnit, and bisecting.

use crate::commands::diff;
use crate::output::{Meter, NewFile, Out, harmless, tell};
use crate::{FAILED, FOUND, differences};
use anyhow::{Context, Result, bail};
use clrewind_analyze::diff::Report;
use clrewind_replay::DeviceChoice;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde_json::json;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

#[derive(clap::Args)]
#[group(id = "suite")]
pub struct Options {
    /// Compare this many traces at once
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1024))]
    jobs: Option<u64>,
    /// Only the I-th of every N traces, counted from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
    /// Take the drivers as good up to some point, and find the first that differs from the first
    #[arg(long)]
    bisect: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "junit")]
    force: bool,
}

impl Options {
    pub fn is_asked_for(&self) -> bool {
        self.jobs.is_some() || self.shard.is_some() || self.bisect || self.junit.is_some()
    }
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let read = text
        .split_once('/')
        .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
    read.filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("it is a part and the number of parts, from 1/4 to 4/4")
}

/// One trace on one driver.
struct Cell {
    result: Result<Report, String>,
    seconds: f64,
}

impl Cell {
    fn status(&self) -> u8 {
        self.result.as_ref().map_or(FAILED, diff::status)
    }

    fn word(&self) -> String {
        match &self.result {
            Err(_) => "error".into(),
            Ok(Report { first: Some(first), .. }) => {
                first.kind.to_string()
                    + &first.dispatch.map_or(String::new(), |id| format!(" @{id}"))
            }
            Ok(report) if diff::status(report) == FAILED => "not run".into(),
            Ok(report) if !report.skipped.is_empty() => "same, in part".into(),
            Ok(report) if report.tolerated.is_empty() && report.excused.is_empty() => "same".into(),
            Ok(_) => "close".into(),
        }
    }
}

struct Row {
    trace: PathBuf,
    /// None for a driver that bisecting has passed over.
    cells: Vec<Option<Cell>>,
}

fn gather(path: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in path.read_dir().with_context(|| path.display().to_string())? {
        let (entry, is_trace) =
            (entry?, |path: &Path| path.extension().is_some_and(|own| own == "cltrace"));
        if entry.file_type()?.is_dir() {
            gather(&entry.path(), found)?;
        } else if is_trace(&entry.path()) {
            found.push(entry.path());
        }
    }
    Ok(())
}

struct Suite<'a> {
    options: &'a diff::Options,
    base: Option<&'a DeviceChoice>,
    columns: Vec<Option<&'a DeviceChoice>>,
}

fn name(device: Option<&DeviceChoice>) -> String {
    device.map_or("recorded device".into(), DeviceChoice::to_string)
}

impl Suite<'_> {
    fn row(&self, trace: PathBuf) -> Row {
        let cell = |at: usize| {
            let started = Instant::now();
            let result = self.options.compare(
                &trace,
                [self.base, self.columns[at]],
                &Meter::hidden(),
                &|_| {},
            );
            let cell = Cell {
                result: result.map_err(|error| format!("{error:#}")),
                seconds: started.elapsed().as_secs_f64(),
            };
            tell(format_args!(
                "{} on {}: {}",
                trace.display(),
                name(self.columns[at]),
                cell.word()
            ));
            cell
        };
        let (mut cells, mut open) = (
            Vec::from_iter(self.columns.iter().map(|_| None)),
            Vec::from_iter(0..self.columns.len()),
        );
        while !open.is_empty() {
            let middle = if self.options.suite.bisect { open.len() / 2 } else { 0 };
            match cells[open[middle]].insert(cell(open[middle])).status() {
                0 if self.options.suite.bisect => _ = open.drain(..=middle),
                FOUND if self.options.suite.bisect => open.truncate(middle),
                _ => _ = open.remove(middle),
            }
        }
        Row { trace, cells }
    }

    fn cells<'r>(&self, row: &'r Row) -> impl Iterator<Item = (Option<&DeviceChoice>, &'r Cell)> {
        self.columns
            .iter()
            .zip(&row.cells)
            .filter_map(|(device, cell)| Some((*device, cell.as_ref()?)))
    }

    fn first_bad(&self, row: &Row) -> Option<String> {
        self.cells(row).find(|own| own.1.status() == FOUND).map(|own| name(own.0))
    }

    fn details(&self, row: &Row, (device, cell): (Option<&DeviceChoice>, &Cell)) -> String {
        match &cell.result {
            Ok(report) => {
                differences::text(report, |own| diff::command(&row.trace, [self.base, device], own))
            }
            Err(error) => format!("error: {error}\n"),
        }
    }

    fn text(&self, rows: &[Row]) -> String {
        let mut text = String::new();
        for row in rows {
            for own in self
                .cells(row)
                .filter(|own| own.1.status() != 0)
                .take(if self.options.suite.bisect { 1 } else { usize::MAX })
            {
                text += &format!(
                    "== {} on {}\n{}\n",
                    row.trace.display(),
                    name(own.0),
                    self.details(row, own)
                );
            }
        }
        let head = [format!(
            "against {}",
            self.base.map_or("the recording".into(), DeviceChoice::to_string)
        )]
        .into_iter()
        .chain(self.columns.iter().map(|own| name(*own)));
        let words = |row: &Row| {
            [row.trace.display().to_string()]
                .into_iter()
                .chain(row.cells.iter().map(|own| own.as_ref().map_or("-".into(), Cell::word)))
                .collect()
        };
        let table: Vec<Vec<String>> =
            [head.collect()].into_iter().chain(rows.iter().map(words)).collect();
        let widths = Vec::from_iter(
            (0..table[0].len())
                .map(|at| table.iter().map(|row| row[at].chars().count()).max().unwrap_or(0)),
        );
        for row in &table {
            text += String::from_iter(
                row.iter().zip(&widths).map(|(word, width)| format!("{word:width$}  ")),
            )
            .trim_end();
            text += "\n";
        }
        for row in rows.iter().filter(|_| self.options.suite.bisect) {
            let verdict = self
                .first_bad(row)
                .map_or("no driver differs".into(), |own| format!("the first bad driver is {own}"));
            text += &format!("{}: {verdict}\n", row.trace.display());
        }
        text
    }

    fn json(&self, rows: &[Row]) -> serde_json::Value {
        let result = |row: &Row, (device, cell): (_, &Cell)| {
            let mut value = cell.result.as_ref().map_or_else(
                |error| json!({ "first": null, "error": error }),
                |report| json!(report),
            );
            let status = ["same", "differs", "error"][usize::from(cell.status())];
            let more = [
                ("trace", json!(row.trace.to_string_lossy())),
                ("device", json!(name(device))),
                ("status", json!(status)),
                ("seconds", json!(cell.seconds)),
            ];
            more.into_iter().for_each(|(name, own)| value[name] = own);
            value
        };
        let results =
            Vec::from_iter(rows.iter().flat_map(|row| self.cells(row).map(|own| result(row, own))));
        let first = results.iter().map(|own| &own["first"]).find(|own| !own.is_null());
        let bad = rows
            .iter()
            .map(|row| (row.trace.to_string_lossy().into_owned(), json!(self.first_bad(row))));
        json!({ "first": first, "first_bad": serde_json::Map::from_iter(bad), "results": results })
    }

    fn junit(&self, rows: &[Row]) -> std::io::Result<Vec<u8>> {
        let mut xml = Writer::new_with_indent(Vec::new(), b' ', 1);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        let all = xml.create_element("testsuites").with_attribute(("name", "clrewind diff"));
        all.write_inner_content(|xml| {
            (0..self.columns.len()).try_for_each(|at| self.test_suite(xml, rows, at))
        })?;
        Ok(xml.into_inner())
    }

    fn test_suite(
        &self,
        xml: &mut Writer<Vec<u8>>,
        rows: &[Row],
        at: usize,
    ) -> std::io::Result<()> {
        let (device, name) = (self.columns[at], harmless(&name(self.columns[at])).into_owned());
        let cells =
            Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.cells[at].as_ref()?))));
        let [failures, errors] = [FOUND, FAILED]
            .map(|status| cells.iter().filter(|own| own.1.status() == status).count().to_string());
        let case = |xml: &mut Writer<Vec<u8>>, (row, cell): &(&Row, &Cell)| {
            let (path, time) = (row.trace.to_string_lossy(), format!("{:.3}", cell.seconds));
            let first = cell.result.as_ref().ok().and_then(|report| report.first.as_ref());
            let title = first.map(|own| harmless(&differences::title(own)).into_owned());
            let element = xml.create_element("testcase").with_attributes([
                ("classname", &*name),
                ("name", &harmless(&path)),
                ("time", &time),
            ]);
            element
                .write_inner_content(|xml| {
                    xml.create_element(
                        ["system-out", "failure", "error"][usize::from(cell.status())],
                    )
                    .with_attributes(title.as_deref().map(|own| ("message", own)))
                    .write_text_content(BytesText::new(&harmless(
                        &self.details(row, (device, cell)),
                    )))
                    .map(drop)
                })
                .map(drop)
        };
        xml.create_element("testsuite")
            .with_attributes([
                ("name", &*name),
                ("tests", &cells.len().to_string()),
                ("failures", &failures),
                ("errors", &errors),
            ])
            .write_inner_content(|xml| cells.iter().try_for_each(|own| case(xml, own)))
            .map(drop)
    }
}

pub fn run(options: &diff::Options) -> Result<u8> {
    let (mut traces, own) = (Vec::new(), &options.suite);
    for path in &options.traces {
        if path.is_dir() { gather(path, &mut traces)? } else { traces.push(path.clone()) }
    }
    traces.sort();
    if traces.is_empty() {
        bail!("there is no .cltrace file in {}", options.traces[0].display());
    }
    let suite = match &options.device[..] {
        [base, rest @ ..] if !rest.is_empty() => {
            Suite { options, base: Some(base), columns: rest.iter().map(Some).collect() }
        }
        _ if own.bisect => bail!("`--bisect` needs several `--device`s, from a good one on"),
        devices => Suite { options, base: None, columns: vec![devices.first()] },
    };
    let file = own.junit.as_ref().map(|path| NewFile::new(path, own.force)).transpose()?;
    let (index, count) = own.shard.unwrap_or((1, 1));
    let open = Mutex::new(traces.into_iter().skip(index - 1).step_by(count));
    let work = || {
        Vec::from_iter(
            std::iter::from_fn(|| open.lock().ok()?.next()).map(|trace| suite.row(trace)),
        )
    };
    let mut rows: Vec<_> = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..own.jobs.unwrap_or(1)).map(|_| scope.spawn(work)));
        threads
            .into_iter()
            .flat_map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    rows.sort_by(|a, b| a.trace.cmp(&b.trace));
    if let Some(mut file) = file {
        file.file.write_all(&suite.junit(&rows)?)?;
        file.keep()?;
    }
    let mut out = Out::new();
    if options.json { out.json(&suite.json(&rows)) } else { out.text(&suite.text(&rows)) }?;
    out.flush()?;
    let statuses =
        Vec::from_iter(rows.iter().flat_map(|row| row.cells.iter().flatten()).map(Cell::status));
    Ok([FOUND, FAILED].into_iter().find(|status| statuses.contains(status)).unwrap_or(0))
}
