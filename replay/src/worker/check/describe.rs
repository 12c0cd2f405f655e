//! What the device noted, in words.

use super::layout::extent;
use crate::worker::bench::Bench;
use crate::{Culprit, Fault};
use clrewind_format::history::History;
use clrewind_format::log::{Extent, FindingKind, Hook, Pointer, StatementId, Table};
use clrewind_format::{Space, commas};
use clrewind_instrument::Instrumented;
use clrewind_instrument::control::{Access, Noted, Source};
use std::hash::BuildHasher;

/// The same for one kind of finding at one statement, in any kernel that has it.
pub fn key(table: &Table, kind: FindingKind, id: StatementId) -> u64 {
    let own = &table[id];
    let before = table.statements[..id.0 as usize].iter().rev();
    let ordinal =
        before.take_while(|other| (other.line, other.function) == (own.line, own.function)).count();
    let place =
        (&table[own.line.file].text[..], own.line.number, &table[own.function].name, ordinal);
    rustc_hash::FxBuildHasher.hash_one((kind, place))
}

/// Whether all that `noted` names is in the table. A kernel can overwrite its own records.
pub fn is_sound(table: &Table, noted: &Noted) -> bool {
    let is_site = |access: Access| (access.site.0 as usize) < table.sites.len();
    (noted.statement().0 as usize) < table.statements.len()
        && (noted.target().0.0 as usize) < table.objects.len()
        && noted.other().is_none_or(is_site)
        && match noted.kind() {
            FindingKind::Uninitialized | FindingKind::Nan => {
                (noted.effect().0 as usize) < table.statements.len()
            }
            _ => is_site(noted.access()),
        }
}

fn verb(access: Access) -> String {
    let atomically = if access.is_atomic { " atomically" } else { "" };
    format!("{} it{atomically}", if access.writes { "writes" } else { "reads" })
}

pub fn describe(
    (history, bench, kernel): (&History, &Bench, &Instrumented),
    noted: &Noted,
) -> Fault {
    let (table, range, kind, access) = (&kernel.table, &bench.range, noted.kind(), noted.access());
    let culprit = |id: StatementId, access: Access, does: &str| {
        let (own, item) = (&table[id], range.item_at(access.item));
        Culprit {
            item,
            step: access.step,
            statement: id.0,
            function: table[own.function].name.clone(),
            file: table[own.line.file].path.clone(),
            line: own.line.number,
            text: table.text(own.line),
            label: format!("work-item {} {does}", commas(range.used(&item))),
        }
    };
    let ((object, offset), statement) = (noted.target(), noted.statement());
    let (pointer, extent) = (Pointer { object, offset }, extent(history, bench, kernel, object));
    let size = || match &table[access.site].hook {
        Hook::Fault { size, .. } => *size,
        Hook::Load(layout) | Hook::Store(layout) => table[layout.ty].size,
        Hook::Atomic(ty) => table[*ty].size,
        _ => 1,
    };
    let place = || match extent {
        Some(Extent::Pixels(pixels)) => {
            table.spell_in(Pointer { object, offset: offset / 4 }, 1, Some(pixels))
        }
        _ => table.spell(pointer, size()),
    };
    let effect = |text: &str| {
        let is_elsewhere = table[noted.effect()].line != table[statement].line;
        Vec::from_iter(
            is_elsewhere.then(|| format!("{text} at {}", table.place(table[noted.effect()].line))),
        )
    };
    let (mut notes, mut other) = (Vec::new(), None);
    let (message, does) = match kind {
        FindingKind::OutOfBounds if noted.is_read_only() => (
            format!(
                "a store to {}, and the host made `{}` with CL_MEM_READ_ONLY",
                place(),
                table[object].name
            ),
            "makes it".into(),
        ),
        FindingKind::OutOfBounds => {
            let load = matches!(table[access.site].hook, Hook::Fault { load: true, .. });
            (table.describe_outside(pointer, size(), load, extent), "makes it".into())
        }
        FindingKind::DataRace => {
            if let Some(Extent::Bytes(bytes)) = extent {
                let space = if table[object].space == Space::Local { "local" } else { "global" };
                notes.push(format!("`{}` has {bytes} bytes of {space} memory", table[object].name));
            }
            other = noted.other().map(|own| culprit(table[own.site].statement, own, &verb(own)));
            let group = |item| range.group_of(range.item_at(item));
            notes.push(match noted.other() {
                None => "a second run went another way, so the other access is not known".into(),
                Some(own) if group(own.item) != group(access.item) => {
                    "they are in different work-groups, which no barrier orders".into()
                }
                _ if table[object].space == Space::Local => {
                    "no barrier with CLK_LOCAL_MEM_FENCE lies between them".into()
                }
                _ => "no barrier with CLK_GLOBAL_MEM_FENCE lies between them".into(),
            });
            (format!("two work-items race on {}", place()), verb(access))
        }
        FindingKind::BarrierDivergence => {
            ("only part of a work-group reaches this barrier".into(), "reaches it".into())
        }
        FindingKind::Uninitialized => {
            notes = effect("the result has an effect");
            let value = match noted.source() {
                Source::Private => "a private value that was never initialised",
                Source::Local => "local memory that nothing has written",
                Source::Global => "global memory that neither the host nor a kernel has written",
            };
            (format!("this uses {value}"), "uses it".into())
        }
        _ => {
            notes = effect("it reaches memory");
            ("this makes a NaN from operands that hold none".into(), "makes it".into())
        }
    };
    let mut at = culprit(statement, access, &does);
    // Which access comes second is chance, so the later statement stands for a race.
    if let Some(other) = other.as_mut().filter(|other| other.statement > at.statement) {
        std::mem::swap(&mut at, other);
    }
    let key = key(table, kind, StatementId(at.statement));
    Fault { kind: kind as usize, key, message, notes, count: noted.count, at, other }
}
