//! The file's header and each frame's header.

use crate::words::little_endian;
use crate::{Error, Result, ids, structs};

/// The version that this release writes. It reads every version up to it.
pub const FORMAT_VERSION: u32 = 1;

const SIGNATURE: &[u8; 8] = b"\x89CLTRACE";
pub(super) const FILE_HEADER_BYTES: usize = 32;
pub(super) const HEADER_BYTES: usize = 48;

ids! {
    /// What a frame holds. Kinds that this release does not know are skipped, unless essential.
    FrameKind(u16);
}

#[allow(missing_docs)]
impl FrameKind {
    pub const INDEX: Self = Self(1);
    pub const CHUNK: Self = Self(2);
    pub const SEGMENT: Self = Self(3);
    // Events. A flush writes them in this order, so that what an event names precedes it.
    pub const NOTES: Self = Self(4);
    pub const OBJECTS: Self = Self(5);
    pub const CAPTURES: Self = Self(6);
    pub const COMMANDS: Self = Self(7);
    pub const COMPLETIONS: Self = Self(8);
    pub const CALLS: Self = Self(9);
    pub const LOGS: Self = Self(10);
    pub const SEARCHES: Self = Self(11);

    /// Whether a reader that does not know this kind must refuse the trace.
    pub fn is_essential(self) -> bool {
        self.0 & 0x8000 != 0
    }

    /// What such frames hold, in a word or two.
    pub fn name(self) -> &'static str {
        const NAMES: [&str; 12] = [
            "other",
            "index",
            "data",
            "segments",
            "notes",
            "objects",
            "captures",
            "commands",
            "completions",
            "calls",
            "value logs",
            "searches",
        ];
        NAMES.get(usize::from(self.0)).unwrap_or(&NAMES[0])
    }
}

structs! {
    /// Where a frame is and what it holds.
    #[derive(Copy)]
    pub struct Frame {
        /// What it holds.
        pub kind: FrameKind,
        /// The offset of its header.
        pub offset: u64,
        /// The length of its body.
        pub length: u32,
        /// A chunk's hash, low half; the number of a block's first event.
        pub low: u64,
        /// A chunk's hash, high half; a block's count of events, and above bit 32 of marked ones.
        pub high: u64,
    }
}

fn checksum(bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(bytes)
}

/// The start of a trace whose frames begin with `marker`.
pub(super) fn file_header(marker: u64) -> Vec<u8> {
    let mut header =
        [*SIGNATURE, u64::from(FORMAT_VERSION).to_le_bytes(), marker.to_le_bytes()].concat();
    header.extend(checksum(&header).to_le_bytes());
    header
}

/// The version and the marker of the trace that starts with `file`.
pub(super) fn read_file_header(file: &[u8]) -> Result<(u32, u64)> {
    let common = file.len().min(SIGNATURE.len());
    if file.is_empty() || file[..common] != SIGNATURE[..common] {
        return Err(Error::NotATrace);
    }
    let header =
        file.get(..FILE_HEADER_BYTES).ok_or_else(|| Error::damaged("it ends inside its header"))?;
    if checksum(&header[..24]) != little_endian(&header[24..]) {
        return Err(Error::damaged("its header fails its checksum"));
    }
    match little_endian(&header[8..12]) as u32 {
        version @ ..=FORMAT_VERSION => Ok((version, little_endian(&header[16..]))),
        version => Err(Error::Newer(format!(
            "it has format {version}, and this release reads up to {FORMAT_VERSION}"
        ))),
    }
}

impl Frame {
    /// The offset after it.
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(HEADER_BYTES as u64 + u64::from(self.length))
    }

    /// The name of the chunk that it holds.
    pub(super) fn hash(&self) -> crate::ChunkHash {
        crate::ChunkHash(u128::from(self.high) << 64 | u128::from(self.low))
    }

    pub(super) fn header(&self, marker: u64, body: &[u8]) -> [u8; HEADER_BYTES] {
        let kind_and_length = u64::from(self.kind.0) | u64::from(self.length) << 32;
        let mut header = [0; HEADER_BYTES];
        let words = [marker, kind_and_length, self.low, self.high, checksum(body)];
        header[..40].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        let sum = checksum(&header[..40]);
        header[40..].copy_from_slice(&sum.to_le_bytes());
        header
    }

    /// The frame at `offset` and its body, if both are whole and intact.
    pub(super) fn read(file: &[u8], marker: u64, offset: usize) -> Option<(Frame, &[u8])> {
        let (header, rest) = file.get(offset..)?.split_first_chunk::<HEADER_BYTES>()?;
        let word = |at: usize| little_endian(&header[at * 8..]);
        if word(0) != marker || word(5) != checksum(&header[..40]) {
            return None;
        }
        let (kind, length) = (FrameKind(word(1) as u16), (word(1) >> 32) as u32);
        let body = rest.get(..length as usize).filter(|body| checksum(body) == word(4))?;
        Some((Frame { kind, offset: offset as u64, length, low: word(2), high: word(3) }, body))
    }
}
