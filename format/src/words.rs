//! Records as runs of 64-bit words: the one encoding of every event and table in a trace.
//!
//! The format grows by two rules. A struct or variant carries its length, so a field may be added
//! at its end: an older reader skips it, and a newer one reads zero where it is missing. A variant
//! carries a number that is never reused, and an unknown number means the trace is newer.

use std::ops::Deref;

/// Why words could not be read as a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecodeError {
    /// A length or a value is impossible.
    Malformed,
    /// A variant of the named type that this release does not know.
    UnknownVariant(&'static str),
}

/// A record being written. Text is kept apart from the words, which are delta-coded.
#[derive(Debug, Default)]
pub struct Encoder {
    /// The numbers.
    pub words: Vec<u64>,
    /// The bytes of strings and hashes, in order.
    pub text: Vec<u8>,
}

impl Encoder {
    /// Replaces the contents with `record`.
    pub fn set(&mut self, record: &impl Words) {
        self.words.clear();
        self.text.clear();
        record.encode(self);
    }

    /// Writes what `fields` writes, behind its length in words and in bytes of text.
    #[inline]
    pub fn framed(&mut self, fields: impl FnOnce(&mut Self)) {
        let (at, text) = (self.words.len(), self.text.len());
        self.words.push(0);
        fields(self);
        self.words[at] =
            (self.words.len() - at - 1) as u64 | ((self.text.len() - text) as u64) << 32;
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.words.push(bytes.len() as u64);
        if bytes.len() <= 8 {
            self.words.push(little_endian(bytes));
        } else {
            self.text.extend_from_slice(bytes);
        }
    }
}

/// The number that up to the first eight of `bytes` spell.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match bytes {
        &[a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ if bytes.len() >= 8 => bytes.first_chunk().map_or(0, |own| u64::from_le_bytes(*own)),
        _ => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// A record being read.
#[derive(Debug)]
pub struct Decoder<'a> {
    /// The numbers not yet read.
    pub words: &'a [u64],
    /// The text not yet read.
    pub text: &'a [u8],
}

impl<'a> Decoder<'a> {
    /// The next word, or zero past the end.
    #[inline]
    pub fn word(&mut self) -> u64 {
        self.words.split_off_first().copied().unwrap_or(0)
    }

    /// The fields that [`Encoder::framed`] wrote.
    #[inline]
    pub fn framed(&mut self) -> Result<Decoder<'a>, DecodeError> {
        let length = self.word();
        let words = self.words.split_off(..length as u32 as usize).ok_or(DecodeError::Malformed)?;
        Ok(Decoder { words, text: self.text(length >> 32)? })
    }

    #[inline]
    pub(crate) fn text(&mut self, length: u64) -> Result<&'a [u8], DecodeError> {
        self.text.split_off(..length as usize).ok_or(DecodeError::Malformed)
    }
}

/// A value that has a form as words.
pub trait Words: Sized {
    /// Appends the value.
    fn encode(&self, out: &mut Encoder);
    /// Takes one value.
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError>;

    /// The value as a plain file: the number of words, the words, and the text.
    fn to_file(&self) -> Vec<u8> {
        let mut out = Encoder { words: vec![0], text: Vec::new() };
        self.encode(&mut out);
        out.words[0] = out.words.len() as u64;
        out.words.iter().flat_map(|word| word.to_le_bytes()).chain(out.text).collect()
    }

    /// The inverse of [`Words::to_file`].
    fn from_file(bytes: &[u8]) -> Option<Self> {
        let length = usize::try_from(little_endian(bytes)).ok()?.checked_mul(8)?;
        let (words, text) = bytes.split_at_checked(length)?;
        let words: Vec<_> = words.chunks(8).skip(1).map(little_endian).collect();
        Self::decode(&mut Decoder { words: &words, text }).ok()
    }
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Words for $int {
            #[inline]
            fn encode(&self, out: &mut Encoder) {
                out.words.push(*self as u64);
            }
            #[inline]
            fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
                Ok(from.word() as $int)
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, i32, i64);

impl Words for bool {
    #[inline]
    fn encode(&self, out: &mut Encoder) {
        out.words.push(u64::from(*self));
    }
    #[inline]
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        Ok(from.word() != 0)
    }
}

impl Words for [u64; 3] {
    #[inline]
    fn encode(&self, out: &mut Encoder) {
        out.words.extend_from_slice(self);
    }
    #[inline]
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        Ok([from.word(), from.word(), from.word()])
    }
}

impl<T: Words> Words for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Encoder) {
        self.is_some().encode(out);
        if let Some(value) = self {
            value.encode(out);
        }
    }
    #[inline]
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        bool::decode(from)?.then(|| T::decode(from)).transpose()
    }
}

impl<T: Words> Words for Vec<T> {
    #[inline]
    fn encode(&self, out: &mut Encoder) {
        out.words.push(self.len() as u64);
        self.iter().for_each(|item| item.encode(out));
    }
    #[inline]
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        let count = from.word();
        if count > (from.words.len() + from.text.len() / 16) as u64 {
            return Err(DecodeError::Malformed);
        }
        let mut items = Vec::with_capacity(count as usize);
        for _ in 0..count {
            items.push(T::decode(from)?);
        }
        Ok(items)
    }
}

/// A short run of bytes. Up to eight travel as a word, so a counter argument delta-codes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    /// The bytes as text, for people to read.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Bytes(bytes.to_vec())
    }
}

impl Words for Bytes {
    #[inline]
    fn encode(&self, out: &mut Encoder) {
        out.bytes(self);
    }
    #[inline]
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        Ok(match from.word() {
            length @ 0..=8 => from.word().to_le_bytes()[..length as usize].into(),
            length => from.text(length)?.into(),
        })
    }
}

impl Words for String {
    fn encode(&self, out: &mut Encoder) {
        out.bytes(self.as_bytes());
    }
    fn decode(from: &mut Decoder) -> Result<Self, DecodeError> {
        String::from_utf8(Bytes::decode(from)?.0).map_err(|_| DecodeError::Malformed)
    }
}

/// Defines structs that implement [`Words`]. New fields go last.
#[macro_export]
macro_rules! structs {
    ($($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$field_meta:meta])* pub $field:ident: $ty:ty,)*
    })*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name { $($(#[$field_meta])* pub $field: $ty,)* }

        impl $crate::words::Words for $name {
            #[inline]
            fn encode(&self, out: &mut $crate::words::Encoder) {
                out.framed(|out| { $($crate::words::Words::encode(&self.$field, out);)* });
            }
            #[inline]
            fn decode(from: &mut $crate::words::Decoder) -> Result<Self, $crate::words::DecodeError> {
                let fields = &mut from.framed()?;
                Ok($name { $($field: $crate::words::Words::decode(fields)?,)* })
            }
        }
    )*};
}

/// Defines enums that implement [`Words`]. A variant's doc comment describes its fields.
#[macro_export]
macro_rules! enums {
    ($($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $tag:literal => $variant:ident
            $({ $($field:ident: $ty:ty),* $(,)? })? $(($inner:ident: $inner_ty:ty))?,)*
    })*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        #[allow(missing_docs)]
        pub enum $name { $($(#[$variant_meta])* $variant $({ $($field: $ty),* })? $(($inner_ty))?,)* }

        impl $crate::words::Words for $name {
            #[inline]
            fn encode(&self, out: &mut $crate::words::Encoder) {
                match self {$(
                    $name::$variant $({ $($field),* })? $(($inner))? => {
                        out.words.push($tag);
                        out.framed(|_out| {
                            $($($crate::words::Words::encode($field, _out);)*)?
                            $($crate::words::Words::encode($inner, _out);)?
                        });
                    }
                )*}
            }
            #[inline]
            fn decode(from: &mut $crate::words::Decoder) -> Result<Self, $crate::words::DecodeError> {
                let tag = from.word();
                let _fields = &mut from.framed()?;
                match tag {
                    $($tag => Ok($name::$variant
                        $({ $($field: $crate::words::Words::decode(_fields)?),* })?
                        $((<$inner_ty as $crate::words::Words>::decode(_fields)?))?),)*
                    _ => Err($crate::words::DecodeError::UnknownVariant(stringify!($name))),
                }
            }
        }
    )*};
}

#[cfg(test)]
#[allow(missing_docs)]
mod tests {
    use super::*;

    structs! {
        pub struct Old { pub size: u64, pub name: String, }
        pub struct New { pub size: u64, pub name: String, pub note: String, pub more: Option<Old>, }
    }
    enums! {
        pub enum OldKind { 0 => Plain, }
        pub enum NewKind { 0 => Plain { size: u64 }, 1 => Added, }
    }

    fn reread<T: Words>(record: &impl Words) -> Result<T, DecodeError> {
        let mut out = Encoder::default();
        out.set(record);
        T::decode(&mut Decoder { words: &out.words, text: &out.text })
    }

    #[test]
    fn a_field_added_later_is_skipped_by_old_readers_and_zero_for_new_ones() {
        let old = Old { size: 7, name: "a name of some length".into() };
        let bare = New { size: 7, name: old.name.clone(), note: String::new(), more: None };
        let full =
            New { note: "a note of some length".into(), more: Some(old.clone()), ..bare.clone() };
        assert_eq!(reread(&vec![full.clone(), full]), Ok(vec![old.clone(), old.clone()]));
        assert_eq!(reread(&vec![old.clone(), old]), Ok(vec![bare.clone(), bare]));
    }

    #[test]
    fn a_variant_added_later_is_recognised_as_newer() {
        assert_eq!(reread(&OldKind::Plain), Ok(NewKind::Plain { size: 0 }));
        assert_eq!(reread::<OldKind>(&NewKind::Added), Err(DecodeError::UnknownVariant("OldKind")));
    }

    #[test]
    fn an_impossible_count_allocates_nothing() {
        assert_eq!(reread::<Vec<u64>>(&u64::MAX), Err(DecodeError::Malformed));
    }
}
