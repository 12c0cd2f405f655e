//! The file that value logs are written to, and the memory that they bring along.

use super::Result;
use super::compiler::Variant;
use super::logger::Records;
use super::verdict::{Trial, Verdict};
use clrewind_format::log::*;
use clrewind_format::{Arg, Memory, Space, Trace, Writer, position_in, volume};
use std::path::Path;

pub struct Logbook {
    pub writer: Writer,
    /// The file before this one, which may have the same buffers packed already.
    earlier: Option<Trace>,
    /// Whether a log is not the plain run, of a kernel that has a struct parameter.
    pub may_share_structs: bool,
}

/// The buffers and images behind the arguments, each with its object.
fn views<'t>(trial: &'t Trial, variant: &Variant) -> Vec<(ObjectId, &'t Memory)> {
    let view = |(index, id)| {
        Some((variant.instrumented.argument(index)?, trial.machine.history.memory(id).ok()?))
    };
    trial.bench.dispatch.memories().filter_map(view).collect()
}

impl Logbook {
    /// Starts a trace in the file at `path`, which an earlier try may have written to.
    pub fn new(path: &Path, earlier: Option<Trace>) -> Result<Logbook> {
        Ok(Logbook {
            writer: Writer::create(std::fs::File::create(path)?)?,
            earlier,
            may_share_structs: false,
        })
    }

    /// Writes a trace that holds just one search.
    pub fn answer(path: &Path, search: &Search) -> Result<()> {
        let mut writer = Logbook::new(path, None)?.writer;
        writer.push(search)?;
        Ok(writer.flush()?)
    }

    /// For each object, the bytes that the log stores as its input.
    pub fn inputs<'t>(&self, trial: &'t Trial, variant: &Variant) -> Vec<&'t [u8]> {
        let mut inputs = vec![&[][..]; variant.instrumented.table.objects.len()];
        for (object, memory) in
            views(trial, variant).into_iter().filter(|view| view.1.image.is_none())
        {
            inputs[object.0 as usize] = trial.bench.bytes_of(memory, None).unwrap_or_default();
        }
        if let Some(kept) = &trial.bench.statics {
            kept.layout
                .variables
                .iter()
                .for_each(|(id, bytes)| inputs[id.0 as usize] = &kept.before[bytes.clone()]);
        }
        inputs
    }

    /// Adds the logs that one run gave.
    pub fn add(
        &mut self,
        trial: &Trial,
        variant: &Variant,
        verdict: &Verdict,
        records: Vec<Records>,
        is_rationed: bool,
    ) -> Result<()> {
        self.may_share_structs |=
            verdict.outcome == Outcome::Mismatch && variant.instrumented.has_structs;
        let (storages, bindings) = self.store_memory(trial, variant, verdict)?;
        let (bench, table) = (&trial.bench, self.writer.store_record(&variant.instrumented.table)?);
        for Records { group, tiles, truncated } in records {
            let cut = (!truncated.is_empty()).then(|| {
                format!("the logs of {} work-items stop early, for lack of room", truncated.len())
            });
            self.writer.push(&Log {
                dispatch: bench.state.id,
                range: bench.range,
                local_inferred: bench.is_inferred(),
                group: position_in(bench.range.groups(), group),
                device: bench.seat.name.to_string(),
                inputs: bench.state.inputs(),
                outcome: verdict.outcome,
                remarks: verdict.remarks.iter().cloned().chain(cut).collect(),
                first_fault: verdict.first_fault,
                table: table.clone(),
                storages: storages.clone(),
                bindings: bindings.clone(),
                tiles,
                truncated,
                is_rationed,
            })?;
        }
        Ok(())
    }

    /// Stores the buffers behind the arguments, and gives every shared object its place.
    fn store_memory(
        &mut self,
        trial: &Trial,
        variant: &Variant,
        verdict: &Verdict,
    ) -> Result<(Vec<Storage>, Vec<Binding>)> {
        let (mut storages, mut bindings, views) = (Vec::new(), Vec::new(), views(trial, variant));
        let known: Vec<_> = self.earlier.iter().chain([trial.machine.history.trace]).collect();
        for (input, output) in trial.bench.inputs.iter().zip(&verdict.outputs) {
            let own =
                views.iter().filter(|view| view.1.root == input.root.id && view.1.image.is_none());
            let own: Vec<_> =
                own.map(|(object, own)| (*object, own.offset..own.offset + own.size)).collect();
            let (starts, ends) =
                (own.iter().map(|view| view.1.start), own.iter().map(|view| view.1.end));
            let Some((start, end)) = starts.min().zip(ends.max()) else { continue };
            let within = |run: &std::ops::Range<u64>| Span {
                start: run.start.clamp(start, end) - start,
                end: run.end.clamp(start, end) - start,
            };
            let storage = storages.len() as u32;
            bindings.extend(own.iter().map(|(object, run)| Binding {
                object: *object,
                storage,
                span: within(run),
                extent: None,
            }));
            let mut store = |bytes: &Vec<u8>| {
                self.writer
                    .store_like(&known, bytes.get(start as usize..end as usize).unwrap_or_default())
            };
            let (before, after) =
                (Some(store(&input.bytes)?), output.as_deref().map(store).transpose()?);
            let unwritten = input.unwritten.iter().map(within).filter(|span| span.start < span.end);
            storages.push(Storage { before, after, unwritten: unwritten.collect() });
        }
        let table = &variant.instrumented.table;
        for (id, object) in
            (0..).map(ObjectId).zip(&table.objects).filter(|own| own.1.space != Space::Private)
        {
            let view = views.iter().find(|view| view.0 == id).map(|view| view.1);
            let extent = view.and_then(|memory| Some(memory.image?.extent));
            let end = match (object.role, extent) {
                (_, Some(extent)) => volume(extent),
                _ if view.is_some() => continue,
                (Role::Argument(index), _) => match trial.bench.dispatch.args[index as usize] {
                    Arg::Local(size) if object.space == Space::Local => size,
                    _ => 0,
                },
                _ => table[object.ty].size,
            };
            bindings.push(Binding {
                object: id,
                storage: storages.len() as u32,
                span: (0..end).into(),
                extent,
            });
            let kept = trial.bench.statics.as_ref();
            let kept = kept.and_then(|kept| {
                Some((kept, kept.layout.variables.iter().find(|own| own.0 == id)?.1.clone()))
            });
            let [before, after] = [false, true].map(|is_after| {
                let bytes = kept.clone().map(|(kept, bytes)| {
                    &[&kept.before, &kept.after][usize::from(is_after)][bytes]
                });
                bytes.map(|bytes| self.writer.store(bytes)).transpose()
            });
            storages.push(Storage { before: before?, after: after?, unwritten: Vec::new() });
        }
        Ok((storages, bindings))
    }
}
