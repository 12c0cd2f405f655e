//! One chunk of data, packed.
//!
//! The body is a byte that gives the element size, and then zstd frames. With a size above 1, the
//! bytes are first regrouped by their position in the element: a float's exponent packs well and
//! its low mantissa not at all, and zstd is both faster and better when it sees them apart.

use crate::{CHUNK_BYTES, ChunkHash, Error, Result};
use std::cell::{Cell, RefCell};
use std::io::Cursor;
use zstd::bulk::{Compressor, Decompressor};

const SAMPLE_BYTES: usize = 4096;
/// A shorter chunk gains less than the trial and its four sets of tables cost.
const LEAST_REGROUPED: usize = 32 << 10;

thread_local! {
    static PACKER: RefCell<(Compressor<'static>, Vec<u8>)> = RefCell::default();
    /// The packed size of the last whole chunk, if it was regrouped.
    static REGROUPED_TO: Cell<Option<usize>> = const { Cell::new(None) };
    static UNPACKER: RefCell<(Decompressor<'static>, Vec<u8>)> = RefCell::default();
}

/// Regroups four-byte elements into four planes. Both lengths are the same multiple of four.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(crate) fn split_planes(elements: &[u8], planes: &mut [u8]) {
    let elements = elements.as_chunks::<4>().0;
    let (low, high) = planes.split_at_mut(planes.len() / 2);
    let ((a, b), (c, d)) = (low.split_at_mut(low.len() / 2), high.split_at_mut(high.len() / 2));
    for ((((element, a), b), c), d) in elements.iter().zip(a).zip(b).zip(c).zip(d) {
        [*a, *b, *c, *d] = *element;
    }
}

/// The inverse of [`split_planes`].
pub(crate) fn join_planes(planes: &[u8], elements: &mut [u8]) {
    let elements = elements.as_chunks_mut::<4>().0;
    let (low, high) = planes.split_at(planes.len() / 2);
    let ((a, b), (c, d)) = (low.split_at(low.len() / 2), high.split_at(high.len() / 2));
    for ((((element, &a), &b), &c), &d) in elements.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *element = (u32::from(a) | u32::from(b) << 8 | u32::from(c) << 16 | u32::from(d) << 24)
            .to_le_bytes();
    }
}

/// The body of the frame that stores `chunk`.
pub(super) fn pack(chunk: &[u8]) -> std::io::Result<Vec<u8>> {
    PACKER.with_borrow_mut(|(zstd, planes)| {
        zstd.set_compression_level(1)?;
        let mut pack = |bytes: &[u8], regroup: bool| -> std::io::Result<Vec<u8>> {
            let mut body = Vec::with_capacity(zstd::zstd_safe::compress_bound(bytes.len()) + 512);
            body.push(if regroup { 4 } else { 1 });
            if regroup {
                planes.resize(bytes.len(), 0);
                split_planes(bytes, planes);
            }
            let (source, parts) = if regroup { (&planes[..], 4) } else { (bytes, 1) };
            for part in source.chunks((bytes.len() / parts).max(1)) {
                let mut end = Cursor::new(&mut body);
                end.set_position(end.get_ref().len() as u64);
                zstd.compress_to_buffer(part, &mut end)?;
            }
            Ok(body)
        };
        // A chunk that packs like the one before holds the same kind of data, and needs no trial.
        let is_whole = chunk.len() == CHUNK_BYTES;
        let last = REGROUPED_TO.take().filter(|_| is_whole);
        let guess = last.map(|_| pack(chunk, true)).transpose()?;
        let is_alike = guess
            .as_ref()
            .zip(last)
            .is_some_and(|(body, last)| body.len().abs_diff(last) < last / 20);
        let regroup = is_alike
            || chunk.len().is_multiple_of(4) && chunk.len() >= LEAST_REGROUPED && {
                let sample = &chunk[(chunk.len() - SAMPLE_BYTES) / 8 * 4..][..SAMPLE_BYTES];
                pack(sample, true)?.len() < pack(sample, false)?.len()
            };
        let body = guess.filter(|_| regroup).map_or_else(|| pack(chunk, regroup), Ok)?;
        REGROUPED_TO.set((regroup && is_whole).then_some(body.len()));
        Ok(body)
    })
}

/// Whether `body` unpacks to the chunk named `hash`, whatever its length.
pub(super) fn is_intact(body: &[u8], hash: ChunkHash) -> bool {
    let mut chunk = vec![0; CHUNK_BYTES];
    let length = || {
        UNPACKER
            .with_borrow_mut(|own| own.0.decompress(body.get(1..)?, CHUNK_BYTES).ok())
            .map(|own| own.len())
    };
    unpack(body, hash, &mut chunk).is_ok()
        || length().is_some_and(|length| unpack(body, hash, &mut chunk[..length]).is_ok())
}

/// Unpacks `body` into `chunk`, and checks that it is the chunk named `hash`.
pub(super) fn unpack(body: &[u8], hash: ChunkHash, chunk: &mut [u8]) -> Result<()> {
    debug_assert!(chunk.len() <= CHUNK_BYTES);
    let unpacked = UNPACKER.with_borrow_mut(|(zstd, planes)| match body {
        [1, frames @ ..] => Ok(zstd.decompress_to_buffer(frames, chunk).ok()),
        [4, frames @ ..] => {
            planes.resize(chunk.len(), 0);
            let size = zstd.decompress_to_buffer(frames, &mut planes[..]).ok();
            join_planes(planes, chunk);
            Ok(size)
        }
        _ => Err(Error::Newer("its data is packed in an unknown way".into())),
    })?;
    if unpacked != Some(chunk.len()) || ChunkHash::of(chunk) != hash {
        return Err(Error::damaged("a chunk of data does not match its hash"));
    }
    Ok(())
}
