//! Checking a table that came from a file.

use super::*;
use crate::{Error, Result};

/// The deepest that types may nest.
const MAX_TYPE_DEPTH: usize = 64;

impl Table {
    /// Checks that every index is in range and nothing is circular, so that lookups can't fail.
    pub fn validate(&self) -> Result<()> {
        let ty = |id: &TypeId| (id.0 as usize) < self.types.len();
        let object = |id: &ObjectId| (id.0 as usize) < self.objects.len();
        let line = |line: &Line| (line.file.0 as usize) < self.files.len();
        let layout = |layout: &Layout| {
            ty(&layout.ty)
                && match self[layout.ty].shape {
                    Shape::Vector { count, .. } => layout.lanes.len() as u64 <= count,
                    _ => layout.lanes.len() <= 1,
                }
        };
        let hook = |hook: &Hook| match hook {
            Hook::Return(id) | Hook::Atomic(id) => ty(id),
            Hook::Pixel { at, ty: value, .. } => ty(at) && ty(value),
            Hook::Declare(variable) | Hook::Initial(variable) => object(variable),
            Hook::Write { variable, layout: written, .. } => object(variable) && layout(written),
            Hook::Load(accessed) | Hook::Store(accessed) => layout(accessed),
            _ => true,
        };
        let mut depths = vec![None; self.types.len()];
        let valid =
            matches!((self.pointer_bytes, self.offset_words), (4 | 8, 1 | 2))
                && self.objects.len() >= 2
                && !self.functions.is_empty()
                && (0..self.types.len())
                    .all(|id| self.depth(TypeId(id as u32), MAX_TYPE_DEPTH, &mut depths).is_some())
                && self.objects.iter().enumerate().all(|(at, v)| {
                    ty(&v.ty) && v.outer.is_none_or(|outer| (outer.0 as usize) < at)
                })
                && self.functions.iter().all(|f| ty(&f.returns) && line(&f.first) && line(&f.last))
                && self.gaps.iter().all(|gap| line(&gap.line))
                && self.statements.iter().all(|s| {
                    (s.function.0 as usize) < self.functions.len()
                        && line(&s.line)
                        && s.scope.iter().chain(s.reads.iter().map(|own| &own.variable)).all(object)
                        && s.reads.iter().all(|own| {
                            (own.ty.0 as usize) < self.types.len() && own.offset < 1 << 48
                        })
                })
                && self.sites.iter().all(|site| {
                    (site.statement.0 as usize) < self.statements.len() && hook(&site.hook)
                })
                && self
                    .symbols
                    .iter()
                    .all(|symbol| !matches!(&symbol.meaning, Meaning::Type(id) if !ty(id)));
        valid
            .then_some(())
            .ok_or_else(|| Error::damaged("the table of a value log is inconsistent"))
    }

    /// How deep a type nests; none if deeper than `room`, or if its parts do not fit in it.
    fn depth(&self, id: TypeId, room: usize, depths: &mut [Option<usize>]) -> Option<usize> {
        let ty = self.types.get(id.0 as usize).filter(|ty| ty.size < 1 << 40)?;
        if let Some(depth) = depths[id.0 as usize] {
            return (depth <= room).then_some(depth);
        }
        let mut part = |part: TypeId, count: u64, offset: u64| {
            let depth = self.depth(part, room.checked_sub(1)?, depths)?;
            (self[part].size.checked_mul(count)?.checked_add(offset)? <= ty.size)
                .then_some(depth + 1)
        };
        let depth = match &ty.shape {
            Shape::Opaque => Some(0),
            Shape::Int { .. } => matches!(ty.size, 1 | 2 | 4 | 8).then_some(0),
            Shape::Float => matches!(ty.size, 2 | 4 | 8).then_some(0),
            Shape::Pointer { target, .. } => (ty.size == u64::from(self.pointer_bytes)
                && (target.0 as usize) < self.types.len())
            .then_some(0),
            Shape::Vector { element, count } => part(*element, *count, 0).filter(|_| {
                (2..=16).contains(count)
                    && matches!(self[*element].shape, Shape::Int { .. } | Shape::Float)
            }),
            Shape::Array { element, count } => part(*element, *count, 0),
            Shape::Record(members) => {
                members.iter().try_fold(0, |deepest, m| Some(part(m.ty, 1, m.offset)?.max(deepest)))
            }
        }?;
        depths[id.0 as usize] = Some(depth);
        Some(depth)
    }
}
