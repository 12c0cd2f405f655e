//! Whether a work-group that ran by itself did what it does in the whole dispatch.
//!
//! Once a whole instrumented run has given the plain results, the next work-group to be logged runs
//! alone. Its log stands if every byte that it accessed ended as in the whole run: it then stored
//! the plain kernel's values, and loaded nothing that another group changes.

use super::Result;
use super::bench::Outputs;
use super::verdict::Trial;
use clrewind_format::log::{Hook, Record};
use clrewind_instrument::Instrumented;
use clrewind_instrument::control::Logging;
use rayon::prelude::*;

/// Whether the log shows all the ways in which the work-groups of a dispatch can affect each other.
pub fn is_transparent(trial: &Trial, kernel: &Instrumented) -> bool {
    let (bench, table) = (&trial.bench, &kernel.table);
    table.gaps.is_empty()
        && bench.statics.is_none()
        && bench.dispatch.indirect.is_empty()
        && bench.inputs.iter().all(|input| input.root.packet_bytes == 0)
        && table.sites.iter().all(|site| !matches!(site.hook, Hook::Atomic(_)))
}

/// Whether each byte is the one in `a` or in `b`.
fn is_mix(own: &[u8], a: &[u8], b: &[u8]) -> bool {
    let blocks = own.par_chunks(4096).zip(a.par_chunks(4096)).zip(b.par_chunks(4096));
    blocks.all(|((own, a), b)| {
        own == a || own.iter().zip(a).zip(b).all(|((own, a), b)| own == a || own == b)
    })
}

/// Judges the `run` that has just ended against the results of the `whole` dispatch.
pub fn agrees(
    trial: &mut Trial,
    kernel: &Instrumented,
    run: &Logging,
    whole: &Outputs,
) -> Result<bool> {
    let (own, bench, table) = (trial.bench.outputs(trial.machine)?, &trial.bench, &kernel.table);
    // For each object that the two runs leave differently, its bytes after each, and whether it is an image.
    let mut apart = vec![None; table.objects.len()];
    for (index, id) in bench.dispatch.memories() {
        let memory = trial.machine.history.memory(id)?;
        let [Some(own), Some(before), Some(whole)] =
            [Some(&own), None, Some(whole)].map(|side| bench.bytes_of(memory, side))
        else {
            return Ok(false);
        };
        match kernel.argument(index) {
            _ if std::ptr::eq(own, whole) => {}
            Some(object) if is_mix(own, before, whole) => {
                apart[object.0 as usize] = Some((own, whole, memory.image.is_some()))
            }
            _ => return Ok(false),
        }
    }
    let is_same = |record: &Record| {
        let Some(&Some((own, whole, is_image))) = apart.get(record.tag as usize) else {
            return true;
        };
        match &table[record.site].hook {
            Hook::Pixel { write, .. } => *write,
            Hook::Load(layout) | Hook::Store(layout) if !is_image => {
                let start = table.split_offset(record.words).0 as usize;
                table.parts(layout).all(|(part, shift)| {
                    let bytes = start + shift as usize..start + shift as usize + part.len();
                    own.get(bytes.clone()) == whole.get(bytes)
                })
            }
            _ => true,
        }
    };
    let lengths = table.lengths();
    bench.control(&run.header, |bytes| {
        let items = (0..run.needs().count()).into_par_iter();
        Ok(items.all(|index| {
            lengths
                .records(run.words_of(bytemuck::cast_slice(bytes), index))
                .all(|own| is_same(&own.1))
        }))
    })
}
