//! A work-item's records, as the device writes them: 32-bit words.
//!
//! A record's first word holds its site, and above it a tag whose meaning the [`Hook`] gives.

use super::{Hook, Layout, ObjectId, Shape, SiteId, Table};
use std::ops::Range;

/// The bits of a record's first word that hold its site.
pub const SITE_BITS: u32 = 18;

/// The most objects that a tag can name.
pub const MAX_OBJECTS: usize = 1 << (32 - SITE_BITS);

/// One record.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// The hook that wrote it.
    pub site: SiteId,
    /// An object or a flag.
    pub tag: u32,
    /// The words after the first.
    pub words: &'a [u32],
}

/// The length of each site's records, not counting the first word.
#[derive(Debug, Clone)]
pub struct Lengths(pub Vec<usize>);

impl Lengths {
    /// The record that `words` start with; none if it is cut short or names no site.
    #[inline]
    pub fn record<'a>(&self, words: &'a [u32]) -> Option<Record<'a>> {
        let (&first, rest) = words.split_first()?;
        let site = first & ((1 << SITE_BITS) - 1);
        Some(Record {
            site: SiteId(site),
            tag: first >> SITE_BITS,
            words: rest.get(..*self.0.get(site as usize)?)?,
        })
    }

    /// The whole records in `words`, each with its offset.
    pub fn records<'a>(
        &'a self,
        words: &'a [u32],
    ) -> impl Iterator<Item = (usize, Record<'a>)> + 'a {
        let mut next = 0;
        std::iter::from_fn(move || {
            let record = self.record(&words[next..])?;
            let at = next;
            next += 1 + record.words.len();
            Some((at, record))
        })
    }
}

/// A logged pointer. Raw addresses differ between runs, and can't show a jump into a neighbour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    /// The object that it came from.
    pub object: ObjectId,
    /// Bytes from the start of that object.
    pub offset: i64,
}

impl Table {
    /// The length of each site's records.
    pub fn lengths(&self) -> Lengths {
        let value = |ty| self.types[ty as usize].size.div_ceil(4) as usize;
        let offset = self.offset_words as usize;
        let length = |hook: &Hook| match hook {
            Hook::Step
            | Hook::Enter
            | Hook::Resume
            | Hook::Branch
            | Hook::Declare(_)
            | Hook::Halt => 0,
            Hook::Return(ty) => value(ty.0),
            Hook::Write { layout, .. } => value(layout.ty.0),
            Hook::Load(layout) | Hook::Store(layout) => offset + value(layout.ty.0),
            Hook::Atomic(ty) => offset + 2 * value(ty.0),
            Hook::Fault { .. } => 2,
            Hook::Barrier => 1,
            Hook::Clobber => 2 * offset,
            Hook::Initial(variable) => value(self[*variable].ty.0),
            Hook::Pixel { at, ty, .. } => value(at.0) + value(ty.0),
        };
        Lengths(self.sites.iter().map(|site| length(&site.hook)).collect())
    }

    /// Takes an offset from the front of a record's words.
    #[inline]
    pub fn split_offset<'a>(&self, words: &'a [u32]) -> (u64, &'a [u32]) {
        let (offset, rest) = words.split_at(self.offset_words as usize);
        (offset.iter().rev().fold(0, |offset, &word| offset << 32 | u64::from(word)), rest)
    }

    /// For each part of a logged value, its bytes in the value and its offset in memory.
    pub fn parts<'a>(&self, layout: &'a Layout) -> impl Iterator<Item = (Range<usize>, u64)> + 'a {
        let (ty, lanes) =
            (&self[layout.ty], if layout.lanes.is_empty() { &[0][..] } else { &layout.lanes });
        let size = match ty.shape {
            Shape::Vector { element, .. } if !layout.lanes.is_empty() => self[element].size,
            _ => ty.size,
        } as usize;
        lanes
            .iter()
            .enumerate()
            .map(move |(at, &lane)| (at * size..(at + 1) * size, u64::from(lane) * size as u64))
    }

    /// The bytes of the tagged object that a record may have changed.
    pub fn changed(&self, record: &Record) -> Option<Range<u64>> {
        let length = match &self[record.site].hook {
            Hook::Store(layout) => {
                self.parts(layout).map(|(part, offset)| offset + part.len() as u64).max()?
            }
            Hook::Atomic(ty) => self[*ty].size,
            Hook::Clobber => self.split_offset(self.split_offset(record.words).1).0,
            _ => return None,
        };
        let offset = self.split_offset(record.words).0;
        Some(offset..offset.saturating_add(length))
    }

    /// The bits of a logged pointer that hold its offset; the object is above them.
    fn offset_bits(&self) -> u32 {
        self.pointer_bytes * 6
    }

    /// The pointer that `bits` stand for.
    pub fn pointer(&self, bits: u64) -> Pointer {
        let (object, spare) = ((bits >> self.offset_bits()) as u32, 64 - self.offset_bits());
        let object = if (object as usize) < self.objects.len() {
            ObjectId(object)
        } else {
            ObjectId::UNKNOWN
        };
        Pointer { object, offset: (bits << spare) as i64 >> spare }
    }

    /// The inverse of [`Table::pointer`].
    pub fn pointer_bits(&self, pointer: Pointer) -> u64 {
        u64::from(pointer.object.0) << self.offset_bits()
            | pointer.offset as u64 & ((1 << self.offset_bits()) - 1)
    }
}
