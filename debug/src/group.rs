//! One work-group's value log, unpacked only as far as questions need.

use crate::access::{Accesses, Home};
use crate::cache::Cache;
use crate::page::{Page, Records, Step};
use crate::taint::{Spoiled, Taint};
use crate::{Found, Result};
use clrewind_format::log::*;
use clrewind_format::{Blob, CHUNK_BYTES, ChunkHash, Error, Trace, commas, volume};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The size of each cache. A question may have a few groups open at once.
const CACHE_BYTES: usize = 12 << 20;

/// At most this many bytes are followed from a suppressed load into other work-items.
const MOST_SPOILED: usize = 1 << 20;

pub struct Group {
    pub trace: Rc<Trace>,
    pub log: Rc<Log>,
    pub table: Table,
    pub lengths: Lengths,
    bindings: FxHashMap<ObjectId, Binding>,
    interrupt: Arc<AtomicBool>,
    tiles: Cache<usize, Vec<Rc<Records>>>,
    pages: Cache<(u32, usize), Page>,
    /// The state at the end of a tile.
    taints: Cache<usize, Taint>,
    spoiled: OnceCell<Rc<Spoiled>>,
    chunks: Cache<ChunkHash, Vec<u8>>,
    /// By tile and home: one work-item's accesses, or with none the stores of all.
    accesses: Cache<(usize, Home, Option<u32>), Accesses>,
}

impl Group {
    pub fn new((trace, log): Found, interrupt: Arc<AtomicBool>) -> Result<Rc<Group>> {
        let table: Table = trace.read_record(&log.table)?;
        table.validate()?;
        let fits = |binding: &Binding| {
            (binding.storage as usize) < log.storages.len()
                && binding.span.start <= binding.span.end
                && binding.span.end < 1 << 48
        };
        let follows = |[a, b]: [&Tile; 2]| {
            let is_page =
                (a.first, a.items, b.items) == (b.first, 1, 1) && a.first_step < b.first_step;
            is_page || (a.first.checked_add(a.items) == Some(b.first) && b.first_step == 0)
        };
        let ends = log.tiles.first().zip(log.tiles.last());
        let covers = ends.is_some_and(|(first, last)| {
            (first.first, first.first_step) == (0, 0)
                && u64::from(last.first) + u64::from(last.items)
                    == volume(log.range.size_of(log.group))
        });
        let is_whole = covers
            && log.tiles.iter().all(|tile| {
                (1..=1 << 20).contains(&tile.items)
                    && tile.first < 1 << 20
                    && tile.first_step < 1 << 60
            })
            && log.tiles.windows(2).all(|pair| follows([&pair[0], &pair[1]]));
        if table.statements.is_empty() || !log.bindings.iter().all(fits) || !is_whole {
            return Err(Error::damaged("a value log is inconsistent").into());
        }
        Ok(Rc::new(Group {
            lengths: table.lengths(),
            bindings: log.bindings.iter().map(|binding| (binding.object, *binding)).collect(),
            tiles: Cache::new(CACHE_BYTES),
            pages: Cache::new(CACHE_BYTES),
            taints: Cache::new(CACHE_BYTES),
            chunks: Cache::new(CACHE_BYTES),
            spoiled: OnceCell::new(),
            accesses: Cache::new(3 * CACHE_BYTES),
            interrupt,
            trace,
            log,
            table,
        }))
    }

    /// The number of work-items.
    pub fn items(&self) -> u32 {
        volume(self.log.range.size_of(self.log.group)) as u32
    }

    /// A work-item's global id, as people type it.
    pub fn name_of(&self, item: u32) -> String {
        commas(self.log.range.used(&self.log.item_at(item)))
    }

    /// The tiles that hold a work-item's pages.
    pub fn tiles_of(&self, item: u32) -> Range<usize> {
        let tiles = &self.log.tiles;
        tiles.partition_point(|tile| tile.first + tile.items <= item)
            ..tiles.partition_point(|tile| tile.first <= item)
    }

    fn unpack(&self, tile: usize) -> Result<Vec<Vec<u32>>> {
        if self.interrupt.load(Relaxed) {
            return Err(crate::Error::Interrupted);
        }
        Ok(self.log.tiles[tile].read(&self.trace, &self.lengths)?)
    }

    /// The shared bytes that suppressed loads spoil for the other work-items. Each round follows them
    /// across one more barrier.
    fn spoiled(&self) -> Result<&Rc<Spoiled>> {
        if let Some(known) = self.spoiled.get() {
            return Ok(known);
        }
        let (tiles, mut all) = (&self.log.tiles, Rc::<Spoiled>::default());
        let mut is_open =
            tiles.iter().any(|own| own.has_fault) && tiles.iter().any(|own| own.intervals.end > 1);
        while is_open && all.len() < MOST_SPOILED {
            let (mut taint, mut found) = (Taint::default(), Vec::new());
            for (at, tile) in tiles.iter().enumerate() {
                for words in self.unpack(at)? {
                    taint = if tile.first_step == 0 { Taint::new(all.clone()) } else { taint };
                    taint.follow_page(&self.table, &self.lengths, &words, tile.recap as usize);
                    found.extend(taint.spoils.drain().take(MOST_SPOILED - found.len()));
                }
            }
            found.sort_by_key(|own| std::cmp::Reverse(own.1));
            is_open = !found.is_empty();
            Rc::make_mut(&mut all).extend(found);
        }
        Ok(self.spoiled.get_or_init(|| all))
    }

    /// What the earlier pages of its work-item leave a tile with; none if nothing in it can be tainted.
    fn taint_before(&self, tile: usize) -> Result<Option<Taint>> {
        let spoiled = self.spoiled()?;
        let (fresh, is_clean) = (
            || Taint::new(spoiled.clone()),
            |at: usize| spoiled.is_empty() && !self.log.tiles[at].has_fault,
        );
        let tiles = &self.log.tiles;
        let earlier = self.tiles_of(tiles[tile].first).start..tile;
        let mut state: Option<Rc<Taint>> = None;
        for at in earlier.skip_while(|&at| is_clean(at)) {
            state = Some(self.taints.get(at, || {
                let mut taint = state.as_deref().cloned().unwrap_or_else(fresh);
                taint.follow_page(
                    &self.table,
                    &self.lengths,
                    &self.unpack(at)?[0],
                    tiles[at].recap as usize,
                );
                Ok((taint, 1024))
            })?);
        }
        Ok(state.as_deref().cloned().or((!is_clean(tile)).then(fresh)))
    }

    /// The records of each work-item of a tile.
    fn records(&self, at: usize) -> Result<Rc<Vec<Rc<Records>>>> {
        self.tiles.get(at, || {
            let (tile, items) = (&self.log.tiles[at], self.unpack(at)?);
            let before = self.taint_before(at)?;
            let (bytes, recap) =
                (items.iter().map(|words| 4 * words.capacity() + 96).sum(), tile.recap);
            let wrap = |words: Vec<u32>| {
                let follow = |mut taint: Taint| {
                    taint.follow_page(&self.table, &self.lengths, &words, recap as usize)
                };
                Rc::new(Records {
                    tainted: before.clone().map(follow).unwrap_or_default(),
                    words,
                    recap,
                })
            };
            Ok((items.into_iter().map(wrap).collect(), bytes))
        })
    }

    /// `tile` is one of [`Group::tiles_of`].
    pub fn page(&self, item: u32, tile: usize) -> Result<Rc<Page>> {
        self.pages.get((item, tile), || {
            let Tile { first, first_step, .. } = self.log.tiles[tile];
            let (records, is_last) = (
                self.records(tile)?[(item - first) as usize].clone(),
                tile + 1 == self.tiles_of(item).end,
            );
            let page =
                Page::new((item, tile, first_step), records, is_last, &self.table, &self.lengths);
            let bytes = page.steps.capacity() * size_of::<Step>() + 4 * page.records.words.len();
            Ok((page, bytes))
        })
    }

    /// What one work-item does to `home` in a tile, recap and loads included. With no `item`, what
    /// all of them store there.
    pub fn accesses(&self, tile: usize, home: Home, item: Option<u32>) -> Result<Rc<Accesses>> {
        self.accesses.get((tile, home, item), || {
            let (mut accesses, all) = (Accesses::default(), self.records(tile)?);
            let own = (self.log.tiles[tile].first..)
                .zip(&*all)
                .filter(|own| item.is_none_or(|item| item == own.0));
            own.for_each(|(index, records)| {
                accesses.gather(self, (index, tile), records, home, item.is_some())
            });
            Ok(accesses.finish())
        })
    }

    /// Where an object's bytes lie; none for what is not an object.
    pub fn home(&self, object: ObjectId) -> Option<(Home, Span)> {
        let variable =
            self.table.objects.get(object.0 as usize).filter(|_| object > ObjectId::UNKNOWN)?;
        Some(match self.bindings.get(&object) {
            Some(binding) => (Home::Shared(binding.storage), binding.span),
            None => (Home::Private(object), Span { start: 0, end: self.table[variable.ty].size }),
        })
    }

    /// An object's size in pixels, if it is an image.
    pub fn extent(&self, object: ObjectId) -> Option<[u64; 3]> {
        self.bindings.get(&object)?.extent
    }

    /// The `size` bytes at `pointer`, as an expression would name them.
    pub fn spell(&self, pointer: Pointer, size: u64) -> String {
        self.table.spell_in(pointer, size, self.extent(pointer.object))
    }

    /// One byte of a stored buffer.
    pub fn byte(&self, blob: &Blob, offset: u64) -> Result<Option<u8>> {
        if let Blob::Inline(bytes) = blob {
            return Ok(bytes.get(offset as usize).copied());
        }
        let (index, within) = (offset as usize / CHUNK_BYTES, offset as usize % CHUNK_BYTES);
        let Some(&hash) = blob.chunks().get(index).filter(|_| offset < blob.size()) else {
            return Ok(None);
        };
        let chunk = self.chunks.get(hash, || {
            let mut chunk = vec![0; CHUNK_BYTES.min(blob.size() as usize - index * CHUNK_BYTES)];
            self.trace.read_into(blob, (index * CHUNK_BYTES) as u64, &mut chunk)?;
            Ok((chunk, CHUNK_BYTES))
        })?;
        Ok(chunk.get(within).copied())
    }
}
