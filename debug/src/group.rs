//! One work-group's value log, unpacked only as far as questions need.

use crate::Result;
use crate::item::Item;
use crate::memory::{Accesses, Home};
use clrewind_format::log::*;
use clrewind_format::{Blob, CHUNK_BYTES, ChunkHash, Error, Trace};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

/// Remembers results, and forgets them all once they weigh too much.
pub struct Cache<K, V> {
    entries: RefCell<(FxHashMap<K, Rc<V>>, usize)>,
    most_bytes: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(most_bytes: usize) -> Self {
        Cache { entries: RefCell::default(), most_bytes }
    }

    /// `make` returns the value and its bytes.
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<(V, usize)>) -> Result<Rc<V>> {
        if let Some(known) = self.entries.borrow().0.get(&key) {
            return Ok(known.clone());
        }
        let (value, bytes) = make()?;
        let (entries, weight) = &mut *self.entries.borrow_mut();
        if *weight + bytes > self.most_bytes {
            (*entries, *weight) = Default::default();
        }
        *weight += bytes;
        Ok(entries.entry(key).or_insert(Rc::new(value)).clone())
    }
}

pub struct Group {
    pub trace: Rc<Trace>,
    pub log: Log,
    pub table: Table,
    pub lengths: Lengths,
    bindings: FxHashMap<ObjectId, Binding>,
    tiles: Cache<usize, Vec<Vec<u32>>>,
    chunks: Cache<ChunkHash, Vec<u8>>,
    /// One work-item's accesses to one home, and one tile's stores to it.
    pub accesses: Cache<(u32, Home), Accesses>,
    pub stores: Cache<(usize, Home), Accesses>,
}

impl Group {
    pub fn new(trace: Rc<Trace>, log: Log) -> Result<Group> {
        let table: Table = trace.read_record(&log.table)?;
        table.validate()?;
        let fits = |binding: &Binding| {
            (binding.storage as usize) < log.storages.len()
                && binding.span.start <= binding.span.end
                && binding.span.end < 1 << 48
        };
        if table.statements.is_empty() || !log.bindings.iter().all(fits) {
            return Err(Error::damaged("a value log is inconsistent").into());
        }
        Ok(Group {
            lengths: table.lengths(),
            bindings: log.bindings.iter().map(|binding| (binding.object, *binding)).collect(),
            tiles: Cache::new(16 << 20),
            chunks: Cache::new(16 << 20),
            accesses: Cache::new(256 << 20),
            stores: Cache::new(256 << 20),
            trace,
            log,
            table,
        })
    }

    /// The work-item with this local linear id.
    pub fn item(&self, index: u32) -> Result<Item> {
        let mut words = Vec::new();
        for (at, tile) in self.log.tiles.iter().enumerate().filter(|tile| tile.1.has(index)) {
            let items = self.tiles.get(at, || {
                let items = tile.read(&self.trace, &self.lengths)?;
                let bytes = items.iter().map(|words| 4 * words.len()).sum();
                Ok((items, bytes))
            })?;
            words.extend(&items[(index - tile.first) as usize]);
        }
        Ok(Item::new(index, words, &self.table, &self.lengths))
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
