//! The records of neighbouring work-items, stored by column.
//!
//! A column is one word of one site's records, across the tile's work-items. Its values are
//! delta-coded and regrouped by byte, so counters and addresses pack to almost nothing.

use super::{Lengths, ObjectId, Span, Table};
use crate::file::{Field, join_planes, pack_record, split_planes, unpack_record};
use crate::{Blob, Error, Result, Space, Trace, Writer, structs};
use rayon::prelude::*;
use std::collections::BTreeMap;

/// A tile holds about this many words, which bounds the time to reach any work-item.
const TILE_WORDS: usize = 1 << 19;

const COUNTS: u64 = u64::MAX;
const FIRST_WORDS: u64 = u64::MAX - 1;

structs! {
    /// Records of consecutive work-items. A long work-item goes on in the next tile.
    pub struct Tile {
        /// The local linear id of the first work-item.
        pub first: u32,
        /// The number of work-items.
        pub items: u32,
        /// The number of values and offsets logged.
        pub values: u64,
        /// The columns.
        pub data: Blob,
        /// The shared objects that these records change, so that a reader can skip the tile.
        pub changes: Vec<Change>,
    }

    /// The extent of a tile's changes to one object.
    pub struct Change {
        /// The object.
        pub object: ObjectId,
        /// From the first byte changed to the last.
        pub span: Span,
    }
}

fn planes(words: &[u32]) -> Vec<u8> {
    let mut planes = vec![0; words.len() * 4];
    split_planes(bytemuck::cast_slice(words), &mut planes);
    planes
}

fn words(planes: &[u8]) -> Vec<u32> {
    let mut words = vec![0; planes.len() / 4];
    join_planes(&planes[..words.len() * 4], bytemuck::cast_slice_mut(&mut words));
    words
}

/// Packs one tile. The data is returned apart, since it is not yet stored.
fn pack(
    table: &Table,
    lengths: &Lengths,
    first: u32,
    pieces: &[&[u32]],
) -> Result<(Tile, Vec<u8>)> {
    let (mut counts, mut first_words) = (Vec::new(), Vec::new());
    let mut rows = vec![Vec::new(); lengths.0.len()];
    let mut changes = BTreeMap::<ObjectId, Span>::new();
    for piece in pieces {
        let before = first_words.len();
        for (at, record) in lengths.records(piece) {
            first_words.push(piece[at]);
            rows[record.site.0 as usize].extend(record.words.iter().copied());
            let shared = || {
                table
                    .objects
                    .get(record.tag as usize)
                    .is_some_and(|object| object.space != Space::Private)
            };
            if let Some(bytes) = table.changed(&record).filter(|_| shared()) {
                let span = changes
                    .entry(ObjectId(record.tag))
                    .or_insert(Span { start: bytes.start, end: bytes.end });
                *span = Span { start: span.start.min(bytes.start), end: span.end.max(bytes.end) };
            }
        }
        counts.push((first_words.len() - before) as u32);
    }
    let mut fields = vec![
        Field { tag: COUNTS, bytes: planes(&counts) },
        Field { tag: FIRST_WORDS, bytes: planes(&first_words) },
    ];
    let mut values = 0;
    for (site, rows) in rows.iter().enumerate().filter(|site| !site.1.is_empty()) {
        let width = lengths.0[site];
        let mut bytes = Vec::with_capacity(rows.len() * 4);
        for at in 0..width {
            let mut previous = 0u32;
            let deltas = rows
                .chunks_exact(width)
                .map(|row| row[at].wrapping_sub(std::mem::replace(&mut previous, row[at])));
            bytes.extend(planes(&deltas.collect::<Vec<_>>()));
        }
        values += rows.len() as u64;
        fields.push(Field { tag: site as u64, bytes });
    }
    let changes = changes.into_iter().map(|(object, span)| Change { object, span }).collect();
    let tile = Tile { first, items: pieces.len() as u32, values, data: Blob::digest(&[]), changes };
    Ok((tile, pack_record(fields, 1)?))
}

/// Stores each work-item's records, in order of local linear id.
pub fn store_tiles(writer: &mut Writer, table: &Table, items: &[&[u32]]) -> Result<Vec<Tile>> {
    let lengths = table.lengths();
    let mut cuts: Vec<(u32, Vec<&[u32]>)> = Vec::new();
    let mut room = 0;
    for (index, mut rest) in items.iter().copied().enumerate() {
        loop {
            let long = if rest.len() > TILE_WORDS {
                lengths.records(rest).find(|record| record.0 >= TILE_WORDS)
            } else {
                None
            };
            let piece =
                rest.split_off(..long.map_or(rest.len(), |record| record.0)).unwrap_or_default();
            match cuts.last_mut() {
                Some((_, pieces)) if piece.len() < room => pieces.push(piece),
                _ => {
                    cuts.push((index as u32, vec![piece]));
                    room = TILE_WORDS;
                }
            }
            room = room.saturating_sub(piece.len());
            if rest.is_empty() {
                break;
            }
        }
    }
    let packed: Result<Vec<_>> =
        cuts.par_iter().map(|(first, pieces)| pack(table, &lengths, *first, pieces)).collect();
    packed?
        .into_iter()
        .map(|(tile, data)| Ok(Tile { data: writer.store(&data)?, ..tile }))
        .collect()
}

impl Tile {
    /// Whether it has records of the work-item with this local linear id.
    pub fn has(&self, index: u32) -> bool {
        index.checked_sub(self.first).is_some_and(|at| at < self.items)
    }

    /// The records of each of its work-items.
    pub fn read(&self, trace: &Trace, lengths: &Lengths) -> Result<Vec<Vec<u32>>> {
        unpack_record(&trace.read(&self.data)?, |fields| {
            let unpack = || {
                // For each site: its columns one after another, and the next row.
                let mut sites = vec![(Vec::new(), 0); lengths.0.len()];
                for (&site, bytes) in
                    fields.iter().filter(|field| *field.0 < lengths.0.len() as u64)
                {
                    let column_bytes = bytes
                        .len()
                        .checked_div(lengths.0[site as usize])
                        .filter(|&size| size > 0)?;
                    for column in bytes.chunks_exact(column_bytes) {
                        let mut value = 0u32;
                        sites[site as usize].0.extend(words(column).iter().map(|&delta| {
                            value = value.wrapping_add(delta);
                            value
                        }));
                    }
                }
                let first_words = words(fields.get(&FIRST_WORDS)?);
                let mut rest = &first_words[..];
                let item = |count: u32| {
                    let mut records = Vec::new();
                    for &first in rest.split_off(..count as usize)? {
                        let site = (first & ((1 << super::SITE_BITS) - 1)) as usize;
                        let ((columns, row), width) = (sites.get_mut(site)?, lengths.0[site]);
                        records.push(first);
                        if let Some(rows) = columns.len().checked_div(width) {
                            (*row < rows).then_some(())?;
                            records.extend((0..width).map(|at| columns[at * rows + *row]));
                            *row += 1;
                        }
                    }
                    Some(records)
                };
                let items: Vec<_> =
                    words(fields.get(&COUNTS)?).into_iter().map(item).collect::<Option<_>>()?;
                (items.len() == self.items as usize).then_some(items)
            };
            unpack()
                .ok_or_else(|| Error::damaged("the records of a value log do not fit its table"))
        })
    }
}
