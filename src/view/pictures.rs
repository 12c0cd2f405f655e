//! The bytes of buffers and images, and of heat maps, with a guess at their shapes.

use super::Query;
use crate::opened::{self, Opened};
use crate::output::Meter;
use crate::pixels::Element;
use crate::start::Start;
use anyhow::{Context, Result, bail};
use clrewind_format::history::{Contents, History, Survey};
use clrewind_format::log::{self, mark};
use clrewind_format::*;
use serde_json::{Value, json};

/// The most in one answer.
const MOST_BYTES: u64 = 256 << 20;
const KEPT: usize = 4;

/// The elements in a row of a buffer: as an argument after it says, else as the range suggests.
fn width(
    dispatch: &Dispatch,
    params: &[Param],
    index: usize,
    (count, size): (u64, u64),
) -> Option<u64> {
    let said = |words: &[&str]| {
        params.iter().zip(&dispatch.args).skip(index).find_map(|(param, arg)| match arg {
            Arg::Value(bytes)
                if bytes.len() <= 8
                    && words.iter().any(|word| param.name.to_lowercase().ends_with(word)) =>
            {
                Some(words::little_endian(bytes))
            }
            _ => None,
        })
    };
    let [across, down, _] = dispatch.range.global;
    let square = Some(count.isqrt()).filter(|side| side * side == count && down > 1);
    let all = [
        said(&["step"]).map(|bytes| bytes / size),
        said(&["stride", "pitch", "width", "cols"]),
        (down > 1).then_some(across),
        square,
    ];
    all.into_iter()
        .flatten()
        .find(|&width| width > 1 && count > width && count.is_multiple_of(width))
}

/// A dispatch's buffers and images.
pub fn arguments((history, survey): (&History, &Survey), query: &Query) -> Result<Value> {
    let dispatch = opened::dispatch(history, DispatchId(query.number("dispatch")?))?;
    let (kernel, outputs) = (history.kernel(dispatch.kernel)?, history.outputs(&dispatch));
    let describe = |(index, id): (usize, BufferId)| {
        let memory = history.memory(id)?;
        let declared = kernel
            .params
            .get(index)
            .and_then(|own| Element::named(&own.type_name))
            .filter(|own| memory.size.is_multiple_of(own.bytes()));
        let element =
            memory.image.as_ref().map(Element::of_image).or(declared).unwrap_or(Element::BYTE);
        let (bytes, (number, channels), [_, down, deep]) =
            (history.locate(&memory.whole())?.1.bytes(), element.parts(), dispatch.range.global);
        let width = memory.image.map(|own| own.extent[0]).or_else(|| {
            width(&dispatch, &kernel.params, index, (bytes / element.bytes(), element.bytes()))
        });
        let is_stacked = deep > 1
            && width.is_some_and(|own| {
                own.saturating_mul(down).saturating_mul(deep) == bytes / element.bytes()
            });
        anyhow::Ok(json!({
            "index": index, "name": history.argument_name(&dispatch, index), "bytes": bytes, "number": number, "channels": channels, "width": width,
            "height": memory.image.map(|own| own.extent[1]).or(is_stacked.then_some(down)), "order": memory.image.map(|own| api::names::constant(own.order)),
            "is_output": outputs.iter().any(|own| own.0 == index),
        }))
    };
    let [first, last] =
        [survey.dispatches.first(), survey.dispatches.last()].map(|own| own.map(|own| own.id.0));
    Ok(
        json!({ "kernel": kernel.name, "first": first, "last": last, "arguments": dispatch.memories().map(describe).collect::<Result<Vec<_>>>()? }),
    )
}

enum Held {
    /// In the trace, from an offset in a root.
    Stored(Contents, BufferId, std::ops::Range<u64>),
    Bytes(Vec<u8>),
}

#[derive(Default)]
pub struct Pictures {
    /// The latest last, each by what was asked for.
    held: Vec<(Value, Held)>,
    logs: Option<crate::logs::Logs>,
}

fn fetch(
    opened: &Opened,
    start: &Start,
    run @ (history, survey): (&History, &Survey),
    query: &Query,
) -> Result<Held> {
    let (state, index, place) = (
        survey.dispatch(DispatchId(query.number("dispatch")?))?,
        query.number("argument")?,
        &start.how.place,
    );
    let id = opened::dispatch(history, state.id)?
        .memories()
        .find(|own| own.0 as u64 == index)
        .context("that argument is no buffer or image")?
        .1;
    let (memory, is_before) = (*history.memory(id)?, query.text("side") == "before");
    let (root, rows) = history.locate(&memory.whole())?;
    if let (Some(against), "second") = (&start.against, query.text("side")) {
        return Ok(Held::Bytes(opened.lab(place.timeout, &Meter::hidden())?.twin_result(
            run,
            state.id,
            memory,
            [place.device.as_ref(), Some(against)],
        )?));
    }
    let is_recorded = start.against.is_none() || place.device.is_none();
    Ok(match history.stored_contents(state.position, id, is_before)?.filter(|_| is_recorded) {
        Some(contents) if rows.is_contiguous() => Held::Stored(contents, root.id, rows.span()),
        Some(contents) => Held::Bytes(contents.read(history.trace, root.id, rows)?),
        None if opened.may_run(place) => Held::Bytes(
            opened
                .replayer(place, &Meter::hidden())?
                .rebuild(state.id, &[memory], is_before)?
                .concat(),
        ),
        None => bail!(
            "the trace does not store those bytes, and it was not recorded here, so its kernels do not run unasked; `--device` allows that"
        ),
    })
}

impl Pictures {
    /// The bytes that `query` names of what `make` gives, which is kept under the rest of the query.
    fn part(
        &mut self,
        trace: &Trace,
        query: &Query,
        make: impl FnOnce(&mut Self) -> Result<Held>,
    ) -> Result<Vec<u8>> {
        let (offset, length, mut key) =
            (query.number("offset")?, query.number("length")?, query.0.clone());
        limits::hold(length, MOST_BYTES, "bytes in one picture")?;
        (key["offset"], key["length"]) = (Value::Null, Value::Null);
        let known = self.held.iter().position(|own| own.0 == key).map(|at| self.held.remove(at).1);
        let held = known.map_or_else(|| make(self), Ok)?;
        let bytes = match &held {
            Held::Bytes(all) => Vec::from(
                all.get(offset as usize..)
                    .map_or(&[][..], |rest| &rest[..rest.len().min(length as usize)]),
            ),
            Held::Stored(contents, root, span) => {
                let start = span.start.saturating_add(offset);
                let rows = Rows::new(
                    [start, 0, 0],
                    [length.min(span.end.saturating_sub(start)), 1, 1],
                    1,
                    0,
                    0,
                );
                rows.map(|rows| contents.read(trace, *root, rows)).transpose()?.unwrap_or_default()
            }
        };
        self.held.drain(..self.held.len().saturating_sub(KEPT - 1));
        self.held.push((key, held));
        Ok(bytes)
    }

    pub fn bytes(
        &mut self,
        opened: &Opened,
        start: &Start,
        run: (&History, &Survey),
        query: &Query,
    ) -> Result<Vec<u8>> {
        self.part(&opened.trace, query, |_| fetch(opened, start, run, query))
    }

    /// An expression's first value in each work-item, as a float; a vector counts as its length. Where
    /// there is none, every bit is set.
    pub fn heat(&mut self, opened: &Opened, start: &Start, query: &Query) -> Result<Vec<u8>> {
        self.part(&opened.trace, query, |own| {
            let logs = match &mut own.logs {
                Some(logs) => logs,
                empty => empty.insert(start.logs(opened, Meter::hidden())?),
            };
            let probe = log::Query::Probe {
                place: query.text("at").into(),
                expression: query.text("expression").trim().into(),
                condition: String::new(),
            };
            let (search, _, [values, marks]) =
                logs.probe(DispatchId(query.number("dispatch")?), &probe, true)?;
            let subject = search.subject.context("the probe has no type")?;
            let element = Element::of_scalar(&subject.element).times(subject.lanes.into());
            let word = |(value, marks): (&[u8], &u8)| match element
                .magnitude(&value[..element.bytes() as usize])
                as f32
            {
                _ if marks & mark::MATCHED == 0 => u32::MAX,
                number => if number.is_nan() { f32::NAN } else { number }.to_bits(),
            };
            Ok(Held::Bytes(
                values
                    .chunks_exact(subject.bytes())
                    .zip(&marks)
                    .flat_map(|own| word(own).to_le_bytes())
                    .collect(),
            ))
        })
    }
}
