//! The program's memory, reached through the arguments of its calls.

use clrewind_format::Rows;
use std::borrow::Cow;

/// An address that the program passed to OpenCL. Use it only for the bytes that the call itself
/// reads or writes, and only for as long as the call may.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ptr(pub u64);

impl Ptr {
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Item `index` of an array of plain numbers; none behind a null pointer.
    pub fn get<T: Copy>(self, index: usize) -> Option<T> {
        // SAFETY: the program promises the driver this memory.
        (!self.is_null()).then(|| unsafe { (self.0 as *const T).add(index).read_unaligned() })
    }

    /// Overwrites an answer of the driver's.
    pub fn set<T: Copy>(self, index: usize, value: T) {
        if !self.is_null() {
            // SAFETY: the program lets the driver write this memory.
            unsafe { (self.0 as *mut T).add(index).write_unaligned(value) }
        }
    }

    /// The first `count` words; none behind a null pointer.
    pub fn words(self, count: u64) -> impl ExactSizeIterator<Item = u64> {
        (0..if self.is_null() { 0 } else { count as usize })
            .map(move |index| self.get(index).unwrap_or(0))
    }

    /// Up to three sizes, with `rest` for those not given.
    pub fn triple(self, count: u64, rest: u64) -> [u64; 3] {
        let mut words = self.words(count);
        [(); 3].map(|()| words.next().unwrap_or(rest))
    }

    /// The names and values of a property list, without its end.
    pub fn properties(self) -> Vec<u64> {
        let pair = |index: usize| {
            Some([self.get::<u64>(2 * index).filter(|&name| name != 0)?, self.get(2 * index + 1)?])
        };
        (0..).map_while(pair).flatten().collect()
    }

    pub fn bytes<'a>(self, length: u64) -> &'a [u8] {
        if self.is_null() {
            return &[];
        }
        // SAFETY: the program promises the driver this memory.
        unsafe { std::slice::from_raw_parts(self.0 as *const u8, length as usize) }
    }

    /// A C string, without its terminator.
    pub fn text<'a>(self) -> &'a [u8] {
        if self.is_null() {
            return &[];
        }
        // SAFETY: the program promises the driver a terminated string.
        unsafe { std::ffi::CStr::from_ptr(self.0 as *const _) }.to_bytes()
    }

    /// The bytes of `rows`, packed. The gaps between them are not touched.
    pub fn rows<'a>(self, rows: Rows) -> Cow<'a, [u8]> {
        let run = |run: std::ops::Range<u64>| Ptr(self.0 + run.start).bytes(run.end - run.start);
        if rows.is_contiguous() {
            run(rows.span()).into()
        } else {
            rows.runs().map(run).collect::<Vec<_>>().concat().into()
        }
    }
}

/// A pointer to the layer's own memory, as an argument for the driver.
pub fn address<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.cast::<u8>() as u64
}

/// Like [`address`], for memory that the driver writes.
pub fn out<T: ?Sized>(pointer: *mut T) -> u64 {
    pointer.cast::<u8>() as u64
}
