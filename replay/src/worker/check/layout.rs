//! Which memory of a dispatch gets a shadow, how fine, and in which run.

use crate::worker::Result;
use crate::worker::bench::Bench;
use clrewind_format::history::History;
use clrewind_format::history::{Undefined, within};
use clrewind_format::log::{Extent, ObjectId, Role};
use clrewind_format::{Arg, Memory, Space, volume};
use clrewind_instrument::Instrumented;
use clrewind_instrument::control::{Checking, Shadowed, Tracked};
use opencl_sys::{CL_ARGB, CL_BGRA, CL_RGBA};
use std::ops::Range;

/// What a kernel has turned out to need for some memory.
#[derive(Clone, Copy, PartialEq, PartialOrd, Default)]
pub enum Need {
    /// What its types say.
    #[default]
    Usual,
    /// A shadow, though it is declared `const`.
    Shadow,
    /// One for each byte.
    Bytes,
}

/// Memory that work-items share.
pub struct Shared {
    pub shadowed: Shadowed,
    /// The buffer or image that it is all or part of, if that outlives the dispatch.
    pub root: Option<Memory>,
}

impl Shared {
    /// The bytes of the root that those of its shadow stand for.
    pub fn in_root(&self, run: Range<u64>) -> Range<u64> {
        let pixel = self.root.and_then(|root| root.image).map(|image| image.pixel_bytes);
        pixel.map_or(run.clone(), |bytes| run.start / 4 * bytes..run.end / 4 * bytes)
    }
}

/// The size of an object in this dispatch.
pub fn extent(
    history: &History,
    bench: &Bench,
    kernel: &Instrumented,
    object: ObjectId,
) -> Option<Extent> {
    let own = kernel.table.objects.get(object.0 as usize).filter(|_| object > ObjectId::UNKNOWN)?;
    let Role::Argument(index) = own.role else {
        return Some(Extent::Bytes(kernel.table[own.ty].size));
    };
    Some(match bench.dispatch.args.get(index as usize)? {
        Arg::Memory(id) | Arg::Pointer { memory: id, .. } => {
            let memory = history.memory(*id).ok()?;
            memory.image.map_or(Extent::Bytes(memory.size), |image| Extent::Pixels(image.extent))
        }
        Arg::Local(size) if own.space == Space::Local => Extent::Bytes(*size),
        _ => Extent::Bytes(0),
    })
}

/// All that the work-items of a dispatch share, with the `need` of each object.
pub fn shared(
    (history, bench, kernel): (&History, &Bench, &Instrumented),
    undefined: &mut Undefined,
    need: impl Fn(ObjectId) -> Need,
) -> Result<Vec<Shared>> {
    let mut all = Vec::<(Shared, Range<u64>, bool)>::new();
    for (object, own) in (0..).map(ObjectId).zip(&kernel.table.objects) {
        let index = if let Role::Argument(index) = own.role { Some(index as usize) } else { None };
        let id = bench.dispatch.memories().find(|memory| Some(memory.0) == index);
        let memory = id.map(|id| history.memory(id.1)).transpose()?;
        let (size, element) = match extent(history, bench, kernel, object) {
            _ if own.space == Space::Private
                || (own.space == Space::Constant && memory.is_none()) =>
            {
                continue;
            }
            Some(Extent::Pixels(extent)) => (4 * volume(extent), 4),
            Some(Extent::Bytes(size @ 1..)) => (size, element_bytes(kernel, object)),
            _ => continue,
        };
        let image = memory.and_then(|memory| memory.image);
        // An image that is made from a buffer has no shadow in common with it.
        let root = memory
            .filter(|own| image.is_none() || own.root == own.id)
            .map(|own| history.root(own.id));
        let (root, offset) = (
            root.transpose()?.copied(),
            memory.filter(|_| image.is_none()).map_or(0, |own| own.offset),
        );
        let view = Tracked {
            object,
            offset,
            is_read_only: memory.is_some_and(|memory| !memory.is_writable()),
            is_narrow: image
                .is_some_and(|image| ![CL_RGBA, CL_BGRA, CL_ARGB].contains(&image.order)),
        };
        let at = all
            .iter()
            .position(|known| root.is_some() && known.0.root == root)
            .unwrap_or(all.len());
        if at == all.len() {
            let shadowed =
                Shadowed { is_local: own.space == Space::Local, shift: 2, ..Shadowed::default() };
            all.push((Shared { shadowed, root }, offset..offset, false));
        }
        let (Shared { shadowed, .. }, span, is_tracked) = &mut all[at];
        shadowed.views.push(view);
        let shift = (element | offset).trailing_zeros();
        shadowed.shift = shadowed.shift.min(if need(object) == Need::Bytes { 0 } else { shift });
        *span = span.start.min(offset)..span.end.max(offset + size);
        *is_tracked |= !(own.is_const || view.is_read_only) || need(object) > Need::Usual;
    }
    let finish = |(mut shared, span, is_tracked): (Shared, Range<u64>, bool)| {
        if let Some(root) = &shared.root {
            let (bytes, pixel) =
                (shared.in_root(span.clone()), root.image.map(|image| image.pixel_bytes.max(1)));
            let in_shadow = |run: Range<u64>| {
                pixel
                    .map_or(run.clone(), |bytes| run.start.div_ceil(bytes) * 4..run.end / bytes * 4)
            };
            shared.shadowed.undefined = within(undefined.of(root), &bytes).map(in_shadow).collect();
        }
        shared.shadowed.window =
            (is_tracked || !shared.shadowed.undefined.is_empty()).then_some(span);
        shared
    };
    Ok(all.into_iter().map(finish).collect())
}

fn element_bytes(kernel: &Instrumented, object: ObjectId) -> u64 {
    let mut ty = &kernel.table[kernel.table[object].ty];
    while let clrewind_format::log::Shape::Array { element, .. } = ty.shape {
        ty = &kernel.table[element];
    }
    ty.size
}

/// The shadows of each run, where one has room for `words` of them. There is at least one.
pub fn runs(all: &[Shared], words: u64) -> Vec<Vec<Shadowed>> {
    let room = (words / Checking::GRANULE_WORDS).max(1 << 16);
    let mut rest: Vec<_> = all.iter().map(|own| own.shadowed.clone()).collect();
    let mut runs = Vec::new();
    loop {
        let (mut run, mut left) = (rest.clone(), room);
        for (own, later) in run.iter_mut().zip(&mut rest).filter(|own| !own.0.is_local) {
            if let (Some(now), Some(later)) = (&mut own.window, &mut later.window) {
                now.end = now.end.min(now.start + (left << own.shift));
                (later.start, left) =
                    (now.end, left - (now.end - now.start).div_ceil(1 << own.shift));
            }
        }
        runs.push(run);
        if rest.iter().all(|own| own.is_local || own.window.as_ref().is_none_or(Range::is_empty)) {
            return runs;
        }
    }
}
