//! `clrewind dump`.

use crate::cli::{Where, Which};
use crate::logs;
use crate::opened::{self, Opened};
use crate::output::{Meter, NewFile, tell};
use crate::pixels::{Element, Grid};
use anyhow::{Context, Result, bail};
use clrewind_format::history::History;
use clrewind_format::log::{Role, Table};
use clrewind_format::{Blob, Dispatch, Kernel, Memory};
use indicatif::HumanBytes;
use std::cell::LazyCell;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The trace
    trace: PathBuf,
    #[command(flatten)]
    which: Which,
    /// The kernel's argument, by name or counted from 0
    #[arg(long, value_name = "NAME|INDEX", required_unless_present_any = ["program_text", "printed"])]
    arg: Option<String>,
    /// The text of the kernel's program in place of an argument, to edit for --source
    #[arg(long, conflicts_with_all = ["arg", "before", "element", "width", "json"])]
    program_text: bool,
    /// What all kernels printed in the recording, in place of an argument
    #[arg(long, conflicts_with_all = ["arg", "program_text", "dispatch", "kernel", "before", "element", "width", "json"])]
    printed: bool,
    /// As it was before the dispatch, not after
    #[arg(long)]
    before: bool,
    /// The file: .npy, .png, or else raw bytes; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A buffer's element, such as float or uchar4 [default: what the kernel declares]
    #[arg(long = "type", value_name = "TYPE", value_parser = |name: &str| Element::named(name).ok_or("it is a scalar or vector, such as float or uchar4"))]
    element: Option<Element>,
    /// A buffer's elements in a row [default for .png: the dispatch's width, if that fits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    width: Option<u64>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Print what was written, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Where,
}

/// The kernel's table, from a stored log or else through clang, for what the recording could not
/// tell of its parameters.
fn table_of(history: &History, dispatch: &Dispatch) -> Option<Table> {
    if let Some(log) = logs::all_in(history.trace).iter().find(|log| log.dispatch == dispatch.id) {
        return history
            .trace
            .read_record(&log.table)
            .ok()
            .filter(|table: &Table| table.validate().is_ok());
    }
    let found = clrewind_instrument::describe(history, dispatch.kernel);
    found.filter(|found| found.arguments.len() == dispatch.args.len()).map(|found| found.table)
}

fn grid<'a>(
    options: &Options,
    dispatch: &Dispatch,
    memory: &Memory,
    mut element: Element,
    bytes: &'a [u8],
    is_picture: bool,
) -> Result<Grid<'a>> {
    if let Some(image) = &memory.image {
        let shape =
            image.extent[..if image.extent[2] > 1 { 3 } else { 2 }].iter().rev().copied().collect();
        return Ok(Grid {
            bytes,
            element: Element::of_image(image),
            shape,
            order: Some(image.order),
        });
    }
    if !(bytes.len() as u64).is_multiple_of(element.bytes()) {
        bail!(
            "its {} bytes are not a whole number of elements of {} bytes\nhelp: give another `--type`",
            bytes.len(),
            element.bytes()
        );
    }
    let (count, [width, height, depth]) =
        (bytes.len() as u64 / element.bytes(), dispatch.range.global);
    let items = width.saturating_mul(height).saturating_mul(depth);
    let shape = match options.width {
        Some(width) if count.is_multiple_of(width) => vec![count / width, width],
        Some(width) => bail!("its {count} elements do not make whole rows of {width}"),
        None if is_picture && height > 1 && items > 0 && count.is_multiple_of(items) => {
            element = element.times(count / items);
            vec![height * depth, width]
        }
        None => vec![count],
    };
    Ok(Grid { bytes, element, shape, order: None })
}

fn program_text(history: &History, kernel: &Kernel) -> Result<Blob> {
    let sources = history.notes.sources(history.build(kernel.build)?).unwrap_or_default();
    match &sources[..] {
        [(_, only)] => Ok(only.files.first().context("the program has no text")?.text.clone()),
        [] => bail!("the trace has no source of kernel `{}`", kernel.name),
        _ => bail!(
            "its program is linked from several\nhelp: `clrewind export` joins them in kernel.cl"
        ),
    }
}

fn write_text(history: &History, pieces: &[Blob], mut file: Option<NewFile>) -> Result<u8> {
    let mut out = crate::output::Out::listing();
    for piece in pieces {
        let text = history.trace.read(piece)?;
        match &mut file {
            Some(file) => file.file.write_all(&text)?,
            None => out.text(&String::from_utf8_lossy(&text))?,
        }
    }
    out.flush()?;
    file.map_or(Ok(()), NewFile::keep).map(|()| 0)
}

pub fn run(options: Options) -> Result<u8> {
    let opened = Opened::new(&options.trace)?;
    let history = opened.history()?;
    let file = (options.output.as_os_str() != "-")
        .then(|| NewFile::new(&options.output, options.force))
        .transpose()?;
    if options.printed {
        return write_text(&history, &history.notes.printed, file);
    }
    let state = opened::choose(&history, &history.survey()?, &options.which)?;
    let (dispatch, kernel) = (opened::dispatch(&history, state.id)?, history.kernel(state.kernel)?);
    let Some(arg) = &options.arg else {
        return write_text(&history, &[program_text(&history, kernel)?], file);
    };
    let table = LazyCell::new(|| table_of(&history, &dispatch));
    let names: Vec<String> = match (arg.parse::<usize>(), &kernel.params[..]) {
        (Err(_), []) if table.is_some() => {
            let parameters = table.iter().flat_map(|table| {
                table
                    .visible(
                        table.statements.iter().find(|s| s.function.0 == 0).and_then(|s| s.scope),
                    )
                    .map(move |id| &table[id])
            });
            parameters
                .filter(|variable| variable.role == Role::Parameter)
                .map(|variable| variable.name.clone())
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect()
        }
        _ => {
            (0..dispatch.args.len()).map(|index| history.argument_name(&dispatch, index)).collect()
        }
    };
    let index = arg.parse().ok().or_else(|| names.iter().position(|name| name == arg));
    let Some((index, id)) = dispatch.memories().find(|memory| Some(memory.0) == index) else {
        let memories: Vec<_> = dispatch
            .memories()
            .map(|(index, _)| format!("{index} `{}`", names.get(index).map_or("", String::as_str)))
            .collect();
        bail!(
            "`{arg}` is not a buffer or image of kernel `{}`; it has: {}",
            kernel.name,
            if memories.is_empty() { "none".into() } else { memories.join(", ") }
        );
    };
    let (bytes, origin) = match history.stored_bytes(state.position, id, options.before)? {
        Some(bytes) => (bytes, "as recorded"),
        None if opened.may_run(&options.place) => {
            let meter = Meter::default();
            let rebuilt = opened
                .replayer(&options.place, &meter)?
                .rebuild(state.id, &[*history.memory(id)?], options.before)
                .map(|all| all.concat());
            meter.clear();
            (
                rebuilt.context(
                    "the trace does not store those bytes, and a replay could not rebuild them",
                )?,
                "rebuilt by replay",
            )
        }
        None => bail!(
            "the trace does not store those bytes, and it was not recorded here, so its kernels do not run unasked\nhelp: if you trust it, `--device` rebuilds them by replay"
        ),
    };
    let Some(mut file) = file else { return Ok(std::io::stdout().write_all(&bytes).map(|()| 0)?) };

    let (memory, extension) =
        (history.memory(id)?, options.output.extension().unwrap_or_default().to_ascii_lowercase());
    let mut details = HumanBytes(bytes.len() as u64).to_string();
    if extension == "npy" || extension == "png" {
        let declared =
            || kernel.params.get(index).and_then(|param| Element::named(&param.type_name));
        let parsed = || {
            let table = table.as_ref().filter(|_| memory.image.is_none())?;
            Some(Element::of_type(
                table,
                table.objects.iter().find(|object| object.role == Role::Argument(index as u32))?.ty,
            ))
        };
        let fits = |element: &Element| (bytes.len() as u64).is_multiple_of(element.bytes());
        let element = options
            .element
            .or_else(|| declared().or_else(parsed).filter(fits))
            .unwrap_or(Element::BYTE);
        let grid = grid(&options, &dispatch, memory, element, &bytes, extension == "png")?;
        details = format!("{} of {}", clrewind_format::crosses(&grid.shape), grid.element);
        if extension == "png" {
            let (low, high) = grid.write_png(std::io::BufWriter::new(&mut file.file))?;
            details += &format!(", from {} as black to {} as white", low as f32, high as f32);
        } else {
            grid.write_npy(&mut file.file)?;
        }
    } else {
        file.file.write_all(&bytes)?;
    }
    file.keep()?;
    if options.json {
        let mut out = crate::output::Out::new();
        out.json(&serde_json::json!({ "dispatch": state.id.0, "arg": index, "bytes": bytes.len(), "details": details, "stored": origin == "as recorded" }))?;
        return Ok(out.flush().map(|()| 0)?);
    }
    tell(format_args!(
        "{}: {details}, {} dispatch {}, {origin}",
        options.output.display(),
        if options.before { "before" } else { "after" },
        state.id
    ));
    Ok(0)
}
