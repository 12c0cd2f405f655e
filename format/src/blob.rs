//! References to bulk data.

use crate::enums;
use crate::words::{Bytes, DecodeError, Decoder, Encoder, Words};

/// Data is cut into chunks of this many bytes, and each distinct chunk is stored once.
pub const CHUNK_BYTES: usize = 256 << 10;

/// Data of up to this many bytes stays inside the event that carries it.
pub const INLINE_BYTES: usize = 128;

/// The XXH3-128 hash that names a chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChunkHash(pub u128);

impl ChunkHash {
    /// Hashes one chunk.
    pub fn of(chunk: &[u8]) -> Self {
        ChunkHash(twox_hash::XxHash3_128::oneshot(chunk))
    }
}

impl Words for ChunkHash {
    fn encode(&self, out: &mut Encoder) {
        out.text.extend_from_slice(&self.0.to_le_bytes());
    }
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        let bytes = from.text(16)?.try_into().map_err(|_| DecodeError::Malformed)?;
        Ok(ChunkHash(u128::from_le_bytes(bytes)))
    }
}

enums! {
    /// A run of bytes.
    pub enum Blob {
        /// The bytes themselves.
        0 => Inline(bytes: Bytes),
        /// `size` bytes, in the stored `chunks`.
        1 => Stored { size: u64, chunks: Vec<ChunkHash> },
        /// `size` bytes of which only the hashes were kept.
        2 => Digest { size: u64, chunks: Vec<ChunkHash> },
    }
}

impl Blob {
    /// Refers to `bytes`. `store` keeps a chunk and returns its hash.
    pub fn cut(bytes: &[u8], store: impl FnMut(&[u8]) -> ChunkHash) -> Blob {
        if bytes.len() <= INLINE_BYTES {
            return Blob::Inline(bytes.into());
        }
        Blob::Stored {
            size: bytes.len() as u64,
            chunks: bytes.chunks(CHUNK_BYTES).map(store).collect(),
        }
    }

    /// Hashes `bytes` and keeps none, unless they are hardly longer than a hash.
    pub fn digest(bytes: &[u8]) -> Blob {
        match Blob::cut(bytes, ChunkHash::of) {
            Blob::Stored { size, chunks } => Blob::Digest { size, chunks },
            inline => inline,
        }
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        match self {
            Blob::Inline(bytes) => bytes.len() as u64,
            Blob::Stored { size, .. } | Blob::Digest { size, .. } => *size,
        }
    }

    /// Whether the bytes can be read back.
    pub fn is_kept(&self) -> bool {
        !matches!(self, Blob::Digest { .. })
    }

    /// The hashes of the chunks; none for inline bytes.
    pub fn chunks(&self) -> &[ChunkHash] {
        match self {
            Blob::Inline(_) => &[],
            Blob::Stored { chunks, .. } | Blob::Digest { chunks, .. } => chunks,
        }
    }

    /// Whether `bytes` are the ones referred to.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        match self {
            Blob::Inline(own) => **own == *bytes,
            _ => {
                self.size() == bytes.len() as u64
                    && bytes
                        .chunks(CHUNK_BYTES)
                        .map(ChunkHash::of)
                        .eq(self.chunks().iter().copied())
            }
        }
    }
}
