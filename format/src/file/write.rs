//! The writer. It only appends, and whatever it has flushed opens.

use super::block::Block;
use super::frame::{Frame, FrameKind, file_header};
use super::index::Index;
use super::{Event, Trace, chunk};
use crate::words::{Encoder, Words};
use crate::{Blob, CHUNK_BYTES, Call, ChunkHash, Result};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};

/// Events are packed once this many bytes of them wait.
const BLOCK_BYTES: usize = 4 << 20;

/// How many chunks are remembered for sharing. It bounds the writer's memory.
const REMEMBERED_CHUNKS: usize = 200_000;

/// The length and the BLAKE3 hash of what a writer has flushed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Seal {
    pub length: u64,
    pub hash: [u8; 32],
}

/// Writes one trace, and holds the lock on it.
pub struct Writer {
    file: BufWriter<File>,
    marker: u64,
    length: u64,
    hasher: blake3::Hasher,
    /// For each type of event, the number of the first that waits, and those that wait.
    pub(super) blocks: BTreeMap<FrameKind, (u64, Block)>,
    encoder: Encoder,
    stored: FxHashSet<ChunkHash>,
    index: Index,
}

impl Writer {
    fn new(file: File, marker: u64, length: u64) -> Writer {
        Writer {
            file: BufWriter::with_capacity(64 << 10, file),
            marker,
            length,
            hasher: blake3::Hasher::new(),
            blocks: BTreeMap::new(),
            encoder: Encoder::default(),
            stored: FxHashSet::default(),
            index: Index { previous: 0, frames: Vec::new(), in_flight: Vec::new() },
        }
    }

    /// Starts a trace in the empty `file`.
    pub fn create(file: File) -> Result<Writer> {
        Writer::with_id(file, getrandom::u64().map_err(std::io::Error::other)?)
    }

    pub(super) fn with_id(file: File, marker: u64) -> Result<Writer> {
        file.lock()?;
        let mut writer = Writer::new(file, marker, 0);
        writer.write(&file_header(marker))?;
        writer.file.flush()?;
        Ok(writer)
    }

    /// Opens the trace in `file` to add value logs and searches. Waits for any other writer to finish.
    pub fn append(mut file: File) -> Result<Writer> {
        file.lock()?;
        let trace = Trace::from_file(&file)?;
        let length = file.seek(SeekFrom::End(0))?;
        let mut writer = Writer::new(file, trace.id(), length);
        let directory = &trace.directory;
        writer.index = Index {
            previous: directory.last_index,
            frames: directory
                .frames
                .iter()
                .filter(|frame| frame.offset > directory.last_index)
                .copied()
                .collect(),
            in_flight: directory.in_flight.clone(),
        };
        for kind in [FrameKind::LOGS, FrameKind::SEARCHES] {
            let last = directory.frames.iter().rfind(|frame| frame.kind == kind);
            let count = last.map_or(0, |frame| frame.low.wrapping_add(frame.high & 0xFFFF_FFFF));
            writer.blocks.insert(kind, (count, Block::default()));
        }
        writer.stored.extend(trace.chunk_frames().keys());
        Ok(writer)
    }

    /// The trace's [`Trace::id`].
    pub fn id(&self) -> u64 {
        self.marker
    }

    /// The bytes written so far.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The bytes of the events that wait for a flush, before packing.
    pub fn waiting_bytes(&self) -> u64 {
        self.blocks.values().map(|entry| entry.1.column_bytes()).sum::<usize>() as u64
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn frame(
        &mut self,
        kind: FrameKind,
        low: u64,
        high: u64,
        body: &[u8],
    ) -> Result<()> {
        let length = body.len().try_into().map_err(std::io::Error::other)?;
        let frame = Frame { kind, offset: self.length, length, low, high };
        self.write(&frame.header(self.marker, body))?;
        self.write(body)?;
        self.index.frames.push(frame);
        Ok(())
    }

    /// Adds an event.
    pub fn push<E: Event>(&mut self, event: &E) -> Result<()> {
        self.encoder.set(event);
        let (_, block) = self.blocks.entry(E::KIND).or_default();
        block.push(event.lane(), &self.encoder);
        block.marked += u32::from(event.is_marked());
        if block.raw_bytes >= BLOCK_BYTES {
            self.write_blocks()?;
        }
        Ok(())
    }

    pub(super) fn write_blocks(&mut self) -> Result<()> {
        let mut blocks = std::mem::take(&mut self.blocks);
        for (&kind, (first, block)) in blocks.iter_mut().filter(|entry| entry.1.1.events > 0) {
            let (events, marked) = (u64::from(block.events), u64::from(block.marked));
            self.frame(kind, *first, marked << 32 | events, &std::mem::take(block).pack()?)?;
            *first += events;
        }
        self.blocks = blocks;
        Ok(())
    }

    /// Stores those of `chunks` that the segment lacks, packing them on every core.
    pub fn store_chunks<'a>(
        &mut self,
        chunks: impl IntoIterator<Item = (ChunkHash, &'a [u8])>,
    ) -> Result<()> {
        if self.stored.len() > REMEMBERED_CHUNKS {
            self.stored.clear();
        }
        let new: Vec<_> = chunks.into_iter().filter(|chunk| self.stored.insert(chunk.0)).collect();
        if new.iter().map(|chunk| chunk.1.len()).sum::<usize>() <= CHUNK_BYTES {
            return new
                .iter()
                .try_for_each(|chunk| self.chunk_frame(chunk.0, &chunk::pack(chunk.1)?));
        }
        // This thread writes each chunk while the pool packs the next ones.
        new.chunks(64).try_for_each(|batch| {
            rayon::in_place_scope_fifo(|scope| {
                let start = |&(hash, bytes): &(ChunkHash, &'a [u8])| {
                    let (sender, receiver) = std::sync::mpsc::sync_channel(1);
                    scope.spawn_fifo(move |_| _ = sender.send(chunk::pack(bytes)));
                    (hash, receiver)
                };
                Vec::from_iter(batch.iter().map(start)).into_iter().try_for_each(
                    |(hash, packed)| {
                        self.chunk_frame(hash, &packed.recv().map_err(std::io::Error::other)??)
                    },
                )
            })
        })
    }

    fn chunk_frame(&mut self, hash: ChunkHash, body: &[u8]) -> Result<()> {
        self.frame(FrameKind::CHUNK, hash.0 as u64, (hash.0 >> 64) as u64, body)
    }

    /// Stores `bytes`.
    pub fn store(&mut self, bytes: &[u8]) -> Result<Blob> {
        Ok(self.store_all([bytes])?.swap_remove(0))
    }

    /// Stores several runs of bytes, packing them together.
    pub fn store_all<'a>(&mut self, all: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<Blob>> {
        let blobs: Vec<_> =
            all.into_iter().map(|bytes| (Blob::cut(bytes, ChunkHash::of), bytes)).collect();
        self.store_chunks(blobs.iter().flat_map(|(blob, bytes)| {
            blob.chunks().iter().copied().zip(bytes.chunks(CHUNK_BYTES))
        }))?;
        Ok(blobs.into_iter().map(|own| own.0).collect())
    }

    /// Like [`Self::store`], but a chunk that one of the `known` traces has is not packed again.
    pub fn store_like(&mut self, known: &[&Trace], bytes: &[u8]) -> Result<Blob> {
        let blob = Blob::cut(bytes, ChunkHash::of);
        for &hash in blob.chunks() {
            if !self.stored.contains(&hash)
                && let Some(packed) = known.iter().find_map(|trace| trace.packed_chunk(hash).ok())
            {
                self.stored.insert(hash);
                self.chunk_frame(hash, packed)?;
            }
        }
        self.store_chunks(blob.chunks().iter().copied().zip(bytes.chunks(CHUNK_BYTES)))?;
        Ok(blob)
    }

    /// Stores a record that is too large to read whenever the trace opens.
    pub fn store_record(&mut self, record: &impl Words) -> Result<Blob> {
        self.store(&Block::pack_one(record)?)
    }

    /// Copies the chunks of `blob` from another trace, without unpacking them.
    pub fn copy(&mut self, from: &Trace, blob: &Blob) -> Result<()> {
        for &hash in blob.chunks().iter().filter(|_| blob.is_kept()) {
            if self.stored.insert(hash) {
                self.chunk_frame(hash, from.packed_chunk(hash)?)?;
            }
        }
        Ok(())
    }

    /// Starts a segment, which shares no chunk with earlier ones. Its commands must not depend on
    /// what earlier ones left in memory: each root is written whole before its first use.
    pub fn begin_segment(&mut self) -> Result<()> {
        self.write_blocks()?;
        self.stored.clear();
        self.frame(FrameKind::SEGMENT, 0, 0, &[])
    }

    /// The keys of the chunks written since the last flush.
    pub(super) fn chunks_written(&self) -> impl Iterator<Item = (u64, u64)> {
        self.index
            .frames
            .iter()
            .filter(|frame| frame.kind == FrameKind::CHUNK)
            .map(|frame| (frame.low, frame.high))
    }

    /// Replaces the list of calls that are under way.
    pub fn set_in_flight(&mut self, calls: Vec<Call>) {
        self.index.in_flight = calls;
    }

    /// Hands everything so far to the operating system, followed by an index.
    pub fn flush(&mut self) -> Result<()> {
        self.write_blocks()?;
        let (offset, body) = (self.length, Block::pack_one(&self.index)?);
        self.frame(FrameKind::INDEX, 0, 0, &body)?;
        self.index.previous = offset;
        self.index.frames.clear();
        Ok(self.file.flush()?)
    }

    /// Waits until what has been flushed is on the disk.
    pub fn sync(&self) -> Result<()> {
        Ok(self.file.get_ref().sync_data()?)
    }

    /// Describes all that a writer from [`Writer::create`] has written.
    pub fn seal(&self) -> Seal {
        Seal { length: self.length, hash: self.hasher.finalize().into() }
    }
}
