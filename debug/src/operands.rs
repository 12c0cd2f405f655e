//! What one run of a statement read.

use crate::access::Mark;
use crate::expr::{Evaluator, Types};
use crate::group::Group;
use crate::memory::{Missing, View};
use crate::spot::Spot;
use crate::{Direction, Result, Shown};
use clrewind_format::log::*;
use clrewind_format::number_in;
use std::rc::Rc;

/// A statement with more operands than this has its last ones listed.
const MOST_OPERANDS: usize = 64;

pub struct Operand {
    pub name: String,
    pub value: Shown,
    pub lead: Option<Lead>,
}

/// Where to go on asking.
#[derive(Clone)]
pub enum Lead {
    /// The `size` bytes at `pointer`, as read at `now` in the group of `spot`. `is_load` if a record
    /// of that load or atomic lies there.
    Memory { spot: Spot, now: Mark, pointer: Pointer, size: u64, ty: TypeId, is_load: bool },
    /// The statement that returned it.
    Returned(Spot),
}

pub fn cells(words: &[u32]) -> Vec<Result<u8, Missing>> {
    bytemuck::cast_slice(words).iter().copied().map(Ok).collect()
}

/// The operand that a record stands for, if any.
pub fn of_record(
    spot: &Spot,
    now: Mark,
    record: &Record,
    types: &mut Types,
) -> Result<Option<Operand>> {
    let (group, object) = (&spot.group, ObjectId(record.tag));
    let evaluator =
        Evaluator { view: View { group, now: Mark { at: now.at + 1, ..now } }, scope: None, types };
    let (table, hook) = (&group.table, &group.table[record.site].hook);
    if group.home(object).is_none() {
        return Ok(None);
    }
    let at = |offset: u64| Pointer { object, offset: offset as i64 };
    let operand = |pointer, size, ty, value| {
        let lead = Lead::Memory { spot: spot.clone(), now, pointer, size, ty, is_load: true };
        Operand { name: group.spell(pointer, size), value, lead: Some(lead) }
    };
    Ok(match hook {
        Hook::Load(layout) => {
            let (offset, mut bytes) =
                (table.split_offset(record.words).0, vec![Ok(0); table[layout.ty].size as usize]);
            let (mut start, mut end) = (u64::MAX, 0);
            for (part, shift) in table.parts(layout) {
                (start, end) = (start.min(shift), end.max(shift + part.len() as u64));
                let cells =
                    evaluator.view.read(at(offset.wrapping_add(shift)), part.len() as u64)?;
                bytes[part].copy_from_slice(&cells);
            }
            Some(operand(
                at(offset.wrapping_add(start)),
                end - start,
                layout.ty,
                evaluator.show_bytes(layout.ty, &bytes),
            ))
        }
        Hook::Atomic(ty) => {
            let (offset, values) = table.split_offset(record.words);
            Some(operand(
                at(offset),
                table[*ty].size,
                *ty,
                evaluator.show_bytes(*ty, &cells(values)),
            ))
        }
        Hook::Pixel { at: place, ty, write: false } => {
            let (coordinates, value) =
                record.words.split_at(table[*place].size.div_ceil(4) as usize);
            let (value, place) = (
                evaluator.show_bytes(*ty, &cells(value)),
                evaluator.show_bytes(*place, &cells(coordinates)),
            );
            let parts = if let Shown::Vector(parts) = &place {
                &parts[..]
            } else {
                std::slice::from_ref(&place)
            };
            let extent = group.extent(object).unwrap_or_default();
            let inside = [0, 1, 2].map(|d| match parts.get(d) {
                Some(Shown::Int(at, _)) => u64::try_from(*at).ok().filter(|&at| at < extent[d]),
                other => other.is_none().then_some(0),
            });
            Some(match inside {
                [Some(x), Some(y), Some(z)] => {
                    operand(at(number_in(extent, [x, y, z])), 1, *ty, value)
                }
                // Only the sampler knows which pixels these are.
                _ => Operand {
                    name: format!("{} sampled at {place}", table[object].name),
                    value,
                    lead: None,
                },
            })
        }
        _ => None,
    })
}

/// What the statement that starts at `start` read, up to the record at `end` or else in all.
pub fn operands(start: &Spot, end: Option<Mark>, types: &mut Types) -> Result<Vec<Operand>> {
    let (group, table, statement) = (&start.group, &start.group.table, start.statement());
    let (mut spot, mut read, mut now) = (start.clone(), Vec::new(), start.mark());
    'steps: loop {
        now = Mark { interval: now.interval, ..spot.mark() };
        for (at, record) in spot.records() {
            now.at = at;
            let site = &table[record.site];
            match site.hook {
                Hook::Barrier => now.interval = record.words[0],
                _ if table[site.statement].function == statement.function => {
                    read.extend(of_record(&spot, now, &record, types)?)
                }
                _ => {}
            }
            if end.is_some_and(|end| end.position() <= now.position()) {
                break 'steps;
            }
        }
        let previous = (spot.step().depth == start.step().depth + 1).then(|| spot.clone());
        if !spot.advance(Direction::Forward)? {
            break;
        }
        match spot.step() {
            step if step.depth > start.step().depth => {}
            step if step.depth == start.step().depth && step.is_resumption => {
                if let Some((value, last)) =
                    previous.and_then(|last| Some((last.result(types)?, last)))
                {
                    let name = format!("{}()", table[last.statement().function].name);
                    read.push(Operand { name, value, lead: Some(Lead::Returned(last)) });
                }
            }
            _ => break,
        }
        read.drain(..read.len().saturating_sub(MOST_OPERANDS));
    }
    let mut all = Vec::new();
    for &Part { variable: object, offset, ty } in
        statement.reads.iter().filter(|own| table[own.ty].shape != Shape::Opaque)
    {
        // A variable that the statement itself declares has its value only later.
        let now =
            if table.visible(statement.scope).any(|id| id == object) { start.mark() } else { now };
        let evaluator = Evaluator { view: View { group, now }, scope: None, types };
        let (pointer, size) = (Pointer { object, offset: offset as i64 }, table[ty].size);
        let name = if ty == table[object].ty {
            table[object].name.clone()
        } else {
            table.spell(pointer, size)
        };
        let value =
            evaluator.show(&evaluator.part(&evaluator.variable(object), offset.into(), ty))?;
        if !matches!(&value, Shown::Pointer(_, target, 0) if *target == name) {
            let lead = Lead::Memory { spot: start.clone(), now, pointer, size, ty, is_load: false };
            all.push(Operand { name, value, lead: Some(lead) });
        }
    }
    all.extend(read.drain(read.len().saturating_sub(MOST_OPERANDS)..));
    Ok(all)
}

/// If the write at `mark` copies a whole operand, and only the `wanted` part of it was asked about,
/// narrows that operand to the same part.
pub fn narrow(
    all: &mut [Operand],
    (group, mark): (&Rc<Group>, Mark),
    wanted: (Pointer, TypeId),
    types: &mut Types,
) -> Result<()> {
    let (spot, table) = (Spot::before(group, mark)?, &group.table);
    let Some((_, record)) = spot.records().find(|own| own.0 == mark.at) else { return Ok(()) };
    let (object, (offset, words), layout) = match &table[record.site].hook {
        Hook::Write { variable, offset, layout } => (*variable, (*offset, record.words), layout),
        Hook::Store(layout) => (ObjectId(record.tag), table.split_offset(record.words), layout),
        _ => return Ok(()),
    };
    let start = |object, offset: u64| {
        group.home(object).map_or(0, |home| home.1.start).wrapping_add(offset)
    };
    let (at, bytes) = (
        start(wanted.0.object, wanted.0.offset as u64).wrapping_sub(start(object, offset)),
        types[wanted.1].size,
    );
    let inside = table.parts(layout).find_map(|(part, shift)| {
        at.checked_sub(shift)
            .filter(|at| at.saturating_add(bytes) <= part.len() as u64)
            .map(|at| part.start as u64 + at)
    });
    let Some(inside) = inside.filter(|_| bytes < table[layout.ty].size) else { return Ok(()) };
    let (evaluator, written) = (spot.evaluator(types), cells(words));
    for own in all {
        if let Some(Lead::Memory { pointer, size, ty, .. }) = &mut own.lead
            && *size == table[layout.ty].size
            && agrees(&own.value, &evaluator.show_bytes(layout.ty, &written))
        {
            (pointer.offset, *size, *ty) = (pointer.offset + inside as i64, bytes, wanted.1);
            (own.name, own.value) = (
                group.spell(*pointer, bytes),
                evaluator.show_bytes(wanted.1, &written[inside as usize..]),
            );
        }
    }
    Ok(())
}

/// Whether two values are the same, as far as the first is known.
fn agrees(a: &Shown, b: &Shown) -> bool {
    match (a, b) {
        (Shown::Unavailable(_), _) => true,
        (Shown::Vector(a), Shown::Vector(b)) | (Shown::Array(a), Shown::Array(b)) => {
            a.iter().zip(b).all(|(a, b)| agrees(a, b))
        }
        (Shown::Record(a), Shown::Record(b)) => a.iter().zip(b).all(|(a, b)| agrees(&a.1, &b.1)),
        _ => a.is_same(b),
    }
}
