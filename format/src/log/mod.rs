//! The value log of one work-group. It names no source language.
//!
//! Each work-item leaves a run of records, one for each hook that it passed. The [`Table`] says
//! what each hook means, and [`Tile`]s store the records by column.

mod finding;
mod names;
mod page;
mod place;
mod record;
mod search;
mod table;
mod tile;
mod validate;

pub use finding::*;
pub use page::Tiler;
pub use place::Place;
pub use record::*;
pub use search::*;
pub use table::*;
pub use tile::*;

use crate::history::Inputs;
use crate::*;

enums! {
    /// How the instrumented run compares with the plain one.
    #[derive(Copy, Eq)]
    pub enum Outcome {
        /// Every buffer and image ended bit for bit the same.
        0 => Identical,
        /// They differ, and so do plain runs among themselves.
        1 => Nondeterministic,
        /// A work-item went outside an object or ran out of budget, or the plain run crashed.
        2 => Fault,
        /// They differ, and plain runs agree with each other.
        3 => Mismatch,
    }
}

impl Outcome {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["identical", "nondeterministic", "fault", "mismatch"][self as usize]
    }

    /// Orders outcomes from the best to the worst.
    pub fn severity(self) -> u8 {
        [0, 1, 3, 2][self as usize]
    }
}

structs! {
    /// One work-group's value log, with all that stepping it needs.
    pub struct Log {
        /// The dispatch.
        pub dispatch: DispatchId,
        /// The range that ran, with its work-group size.
        pub range: NdRange,
        /// Whether the program left that size to the driver, and a probe kernel inferred it.
        pub local_inferred: bool,
        /// The work-group that was logged.
        pub group: [u64; 3],
        /// The device that ran it.
        pub device: String,
        /// How the inputs were known.
        pub inputs: Inputs,
        /// How the run compares with the plain one.
        pub outcome: Outcome,
        /// What the user should know about this run.
        pub remarks: Vec<String>,
        /// The first work-item of the whole dispatch that faulted.
        pub first_fault: Option<[u64; 3]>,
        /// The [`Table`].
        pub table: Blob,
        /// The memory that work-items share.
        pub storages: Vec<Storage>,
        /// Where each shared object lies in it.
        pub bindings: Vec<Binding>,
        /// The records, in order of work-item.
        pub tiles: Vec<Tile>,
        /// The work-items, by local linear id, whose records stop early for lack of room.
        pub truncated: Vec<u32>,
        /// Whether a budget that the user chose halted some work-item.
        pub is_rationed: bool,
    }

    /// Memory that one or more objects lie in: aliased arguments share one.
    pub struct Storage {
        /// Its bytes before the dispatch; none for local memory.
        pub before: Option<Blob>,
        /// Its bytes after the instrumented run; none if nothing else can change it.
        pub after: Option<Blob>,
        /// The parts of `before` that nothing had written.
        pub unwritten: Vec<Span>,
    }

    /// A run of bytes.
    #[derive(Copy)]
    pub struct Span {
        /// The first.
        pub start: u64,
        /// The one after the last.
        pub end: u64,
    }

    /// Where a shared object lies.
    #[derive(Copy)]
    pub struct Binding {
        /// The object.
        pub object: ObjectId,
        /// An index into [`Log::storages`].
        pub storage: u32,
        /// Its bytes there.
        pub span: Span,
        /// Its size in pixels, if it is an image.
        pub extent: Option<[u64; 3]>,
    }
}

impl From<std::ops::Range<u64>> for Span {
    fn from(range: std::ops::Range<u64>) -> Span {
        Span { start: range.start, end: range.end }
    }
}

impl Log {
    /// Everything that it refers to.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let storages =
            self.storages.iter().flat_map(|storage| storage.before.iter().chain(&storage.after));
        std::iter::once(&self.table).chain(storages).chain(self.tiles.iter().map(|tile| &tile.data))
    }

    /// The local linear id of a global id, if it is in the logged work-group.
    pub fn index_of(&self, item: [u64; 3]) -> Option<u32> {
        let (first, size) = (self.range.first_of(self.group), self.range.size_of(self.group));
        let [x, y, z] =
            [0, 1, 2].map(|d| item[d].checked_sub(first[d]).filter(|&local| local < size[d]));
        z?.checked_mul(size[1])?
            .checked_add(y?)?
            .checked_mul(size[0])?
            .checked_add(x?)?
            .try_into()
            .ok()
    }

    /// The global id of a local linear id.
    pub fn item_at(&self, index: u32) -> [u64; 3] {
        let first = self.range.first_of(self.group);
        let local = position_in(self.range.size_of(self.group), index.into());
        [0, 1, 2].map(|d| first[d].wrapping_add(local[d]))
    }
}
