//! The records of neighbouring work-items, stored by column.
//!
//! A column is one word of one site's records, across the tile's work-items. Its values are
//! delta-coded and regrouped by byte, so counters and addresses pack to almost nothing. So do most
//! loads: one from a stored buffer is kept XORed with what the dispatch found there.

use super::{Hook, Lengths, ObjectId, Span, Table};
use crate::file::{Field, join_planes, pack_record, split_planes, unpack_record};
use crate::{Blob, Error, Result, Space, Trace, structs};
use std::collections::BTreeMap;

const COUNTS: u64 = u64::MAX;
const FIRST_WORDS: u64 = u64::MAX - 1;

structs! {
    /// The records of consecutive work-items, or one page of a long one's.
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
        /// The barrier intervals that they may lie in.
        pub intervals: Span,
        /// The number of the page's first step.
        pub first_step: u64,
        /// How many of its first words are its recap.
        pub recap: u32,
        /// Whether it has a load that was suppressed.
        pub has_fault: bool,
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

/// What goes into one tile.
pub(super) struct Cut<'w> {
    pub first: u32,
    pub first_step: u64,
    pub recap: Vec<u32>,
    pub pieces: Vec<&'w [u32]>,
}

/// Where one work-item's records lie. Its neighbour most often took the same path, and checking
/// that is several times faster than finding its records one after another.
#[derive(Default)]
struct Path {
    words: usize,
    starts: Vec<u32>,
    first_words: Vec<u32>,
    /// The sites that have records with values, and where each site's lie.
    sites: Vec<usize>,
    starts_of: Vec<Vec<u32>>,
}

impl Path {
    fn follow(&mut self, lengths: &Lengths, piece: &[u32]) {
        let mut known = self.starts.iter().zip(&self.first_words);
        if self.words == piece.len() && known.all(|(&at, &word)| piece[at as usize] == word) {
            return;
        }
        self.starts_of.resize(lengths.0.len(), Vec::new());
        self.sites.drain(..).for_each(|site| self.starts_of[site].clear());
        self.starts.clear();
        self.first_words.clear();
        self.words = piece.len();
        for (at, record) in lengths.records(piece) {
            self.starts.push(at as u32);
            self.first_words.push(piece[at]);
            if !record.words.is_empty() {
                let starts = &mut self.starts_of[record.site.0 as usize];
                self.sites.extend(starts.is_empty().then_some(record.site.0 as usize));
                starts.push(at as u32);
            }
        }
    }
}

/// XORs the values in a load site's `rows` with the input that they were loaded from.
fn mask_loads(
    table: &Table,
    layout: &super::Layout,
    inputs: &[&[u8]],
    rows: &mut [u32],
    width: usize,
) {
    let parts: Vec<_> = table.parts(layout).collect();
    let input_of =
        |first: u32| inputs.get((first >> super::SITE_BITS) as usize).copied().unwrap_or_default();
    if parts == [(0..4, 0)] && width == 3 {
        for [first, offset, value] in rows.as_chunks_mut().0 {
            let word = input_of(*first).get(*offset as usize..).and_then(<[u8]>::first_chunk);
            *value ^= word.map_or(0, |word| u32::from_le_bytes(*word));
        }
        return;
    }
    for row in rows.chunks_exact_mut(width) {
        let input =
            input_of(row[0]).get(table.split_offset(&row[1..]).0 as usize..).unwrap_or_default();
        let value = &mut row[1 + table.offset_words as usize..];
        for (part, shift) in &parts {
            let bytes = bytemuck::cast_slice_mut::<_, u8>(value)[part.clone()].iter_mut();
            bytes.zip(input.iter().skip(*shift as usize)).for_each(|(byte, input)| *byte ^= input);
        }
    }
}

/// Packs one tile. The data is returned apart, since it is not yet stored.
pub(super) fn pack(
    table: &Table,
    lengths: &Lengths,
    inputs: &[&[u8]],
    cut: &Cut,
) -> Result<(Tile, Vec<u8>)> {
    let words = cut.recap.len() + cut.pieces.iter().map(|piece| piece.len()).sum::<usize>();
    let (mut counts, mut first_words) = (vec![0; cut.pieces.len()], Vec::with_capacity(words));
    // For each site, its whole records.
    let mut sites = vec![Vec::new(); lengths.0.len()];
    let (mut recapped, mut path) = (0, Path::default());
    for (at, piece) in std::iter::once(&cut.recap[..]).chain(cut.pieces.iter().copied()).enumerate()
    {
        path.follow(lengths, piece);
        first_words.extend(&path.first_words);
        for (site, starts) in path.sites.iter().map(|&site| (site, &path.starts_of[site])) {
            let (rows, width): (&mut Vec<u32>, _) = (&mut sites[site], 1 + lengths.0[site]);
            rows.reserve(
                width * starts.len() * if rows.is_empty() { words / piece.len() } else { 1 },
            );
            let starts = starts.iter().map(|&start| start as usize);
            match width {
                2 => rows.extend(starts.flat_map(|at| [piece[at], piece[at + 1]])),
                3 => rows.extend(starts.flat_map(|at| [piece[at], piece[at + 1], piece[at + 2]])),
                _ => starts.for_each(|at| rows.extend(&piece[at..at + width])),
            }
        }
        counts[at.saturating_sub(1)] += path.starts.len() as u32;
        recapped += if at == 0 { piece.len() - path.starts.len() } else { 0 };
    }
    let mut fields = vec![
        Field { tag: COUNTS, bytes: planes(&counts) },
        Field { tag: FIRST_WORDS, bytes: planes(&first_words) },
    ];
    let (mut changes, mut barriers) = (BTreeMap::<ObjectId, Span>::new(), Vec::new());
    let (mut values, mut has_fault, mut deltas) = (0, false, Vec::new());
    for (site, rows) in sites.iter_mut().enumerate().filter(|site| !site.1.is_empty()) {
        let width = 1 + lengths.0[site];
        match &table.sites[site].hook {
            Hook::Load(layout) => mask_loads(table, layout, inputs, rows, width),
            Hook::Barrier => barriers.extend(rows.chunks_exact(width).map(|row| u64::from(row[1]))),
            Hook::Fault { load, .. } => has_fault |= load,
            Hook::Store(_) | Hook::Atomic(_) | Hook::Clobber => {
                for (_, record) in lengths.records(rows) {
                    let object = table.objects.get(record.tag as usize);
                    let is_shared = object.is_some_and(|object| object.space != Space::Private);
                    if let Some(bytes) = table.changed(&record).filter(|_| is_shared) {
                        let span =
                            changes.entry(ObjectId(record.tag)).or_insert(bytes.clone().into());
                        *span = (span.start.min(bytes.start)..span.end.max(bytes.end)).into();
                    }
                }
            }
            _ => {}
        }
        let count = rows.len() / width;
        let mut bytes = vec![0; 4 * count * (width - 1)];
        for (column, planes) in (1..).zip(bytes.chunks_exact_mut(4 * count)) {
            deltas.clear();
            deltas.push(rows[column]);
            let pairs = rows.chunks_exact(width).zip(rows[width..].chunks_exact(width));
            deltas.extend(pairs.map(|(before, row)| row[column].wrapping_sub(before[column])));
            split_planes(bytemuck::cast_slice(&deltas), planes);
        }
        values += bytes.len() / 4;
        fields.push(Field { tag: site as u64, bytes });
    }
    let recapped_interval =
        lengths.records(&cut.recap).find(|own| table[own.1.site].hook == Hook::Barrier);
    let tile = Tile {
        first: cut.first,
        items: cut.pieces.len() as u32,
        values: (values - recapped) as u64,
        data: Blob::digest(&[]),
        changes: changes.into_iter().map(|(object, span)| Change { object, span }).collect(),
        intervals: Span {
            start: recapped_interval.map_or(0, |barrier| barrier.1.words[0].into()),
            end: barriers.into_iter().max().unwrap_or(0) + 1,
        },
        first_step: cut.first_step,
        recap: cut.recap.len() as u32,
        has_fault,
    };
    Ok((tile, pack_record(fields)?))
}

impl Tile {
    /// Whether it has records of the work-item with this local linear id.
    pub fn has(&self, index: u32) -> bool {
        index.checked_sub(self.first).is_some_and(|at| at < self.items)
    }

    /// The records of each of its work-items. Loads stay XORed.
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
                    let mut records = Vec::with_capacity(2 * rest.len().min(count as usize));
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
