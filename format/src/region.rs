//! Parts of buffers and images, and where their bytes lie.

use crate::{BufferId, Memory, structs};
use std::ops::Range;

structs! {
    /// A box within a buffer or image. Its data is always stored as packed rows.
    #[derive(Copy, Default)]
    pub struct Region {
        /// The buffer or image.
        pub memory: BufferId,
        /// The first corner: bytes, rows and slices of a buffer, or an image's coordinates.
        pub origin: [u64; 3],
        /// The size, in the same units.
        pub extent: [u64; 3],
        /// A buffer's bytes from row to row; 0 where rows are packed, and for an image.
        pub row_pitch: u64,
        /// A buffer's bytes from slice to slice; 0 where slices are packed, and for an image.
        pub slice_pitch: u64,
    }
}

impl Region {
    /// `size` bytes of a buffer, from `offset`.
    pub fn linear(memory: BufferId, offset: u64, size: u64) -> Region {
        Region { memory, origin: [offset, 0, 0], extent: [size, 1, 1], ..Region::default() }
    }

    /// Where the region lies in the root of `memory`. None if it does not fit in `memory`.
    pub fn rows(&self, memory: &Memory) -> Option<Rows> {
        let (unit, row_pitch, slice_pitch) = match &memory.image {
            Some(image) => {
                (image.pixel_bytes, image.row_pitch, image.row_pitch.checked_mul(image.extent[1])?)
            }
            None => (1, self.row_pitch, self.slice_pitch),
        };
        let mut rows = Rows::new(self.origin, self.extent, unit, row_pitch, slice_pitch)?;
        if rows.span().end > memory.size {
            return None;
        }
        memory.offset.checked_add(memory.size)?;
        rows.start += memory.offset;
        Some(rows)
    }
}

/// Evenly spaced runs of bytes, in device or host memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rows {
    start: u64,
    /// Bytes in a row, rows in a slice, slices.
    extent: [u64; 3],
    row_pitch: u64,
    slice_pitch: u64,
}

impl Rows {
    /// A box whose first dimension counts units of `unit` bytes. A pitch of 0 means packed.
    /// None if the box is empty, overlaps itself or overflows.
    pub fn new(
        origin: [u64; 3],
        extent: [u64; 3],
        unit: u64,
        row_pitch: u64,
        slice_pitch: u64,
    ) -> Option<Rows> {
        let width = extent[0].checked_mul(unit)?;
        let row_pitch = if row_pitch == 0 { width } else { row_pitch };
        let slice = row_pitch.checked_mul(extent[1])?;
        let slice_pitch = if slice_pitch == 0 { slice } else { slice_pitch };
        if width == 0
            || extent.contains(&0)
            || row_pitch < width
            || (extent[2] > 1 && slice_pitch < slice)
        {
            return None;
        }
        let at = |[x, y, z]: [u64; 3]| {
            x.checked_mul(unit)?
                .checked_add(y.checked_mul(row_pitch)?)?
                .checked_add(z.checked_mul(slice_pitch)?)
        };
        let start = at(origin)?;
        start.checked_add(at([extent[0], extent[1] - 1, extent[2] - 1])?)?;
        Some(Rows { start, extent: [width, extent[1], extent[2]], row_pitch, slice_pitch })
    }

    /// The number of bytes in the rows.
    pub fn bytes(&self) -> u64 {
        self.extent.iter().product()
    }

    /// From the first byte to the last, gaps included.
    pub fn span(&self) -> Range<u64> {
        let [width, rows, slices] = self.extent;
        self.start
            ..self.start + (slices - 1) * self.slice_pitch + (rows - 1) * self.row_pitch + width
    }

    /// Whether there are no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.span().end - self.start == self.bytes()
    }

    /// The runs in order; a single one if there are no gaps.
    pub fn runs(self) -> impl Iterator<Item = Range<u64>> {
        let [width, rows, slices] =
            if self.is_contiguous() { [self.bytes(), 1, 1] } else { self.extent };
        (0..rows * slices).map(move |row| {
            let start = self.start + row / rows * self.slice_pitch + row % rows * self.row_pitch;
            start..start + width
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_ends_at_its_last_byte_and_not_at_its_last_pitch() {
        let rows = Rows::new([1, 1, 0], [2, 2, 2], 4, 16, 64).unwrap();
        assert_eq!(rows.runs().collect::<Vec<_>>(), [20..28, 36..44, 84..92, 100..108]);
        assert_eq!((rows.span(), rows.bytes()), (20..108, 32));
    }

    #[test]
    fn impossible_boxes_are_refused() {
        assert_eq!(Rows::new([0; 3], [0, 1, 1], 1, 0, 0), None);
        assert_eq!(Rows::new([0; 3], [8, 2, 1], 1, 4, 0), None);
        assert_eq!(Rows::new([u64::MAX, 0, 0], [8, 1, 1], 1, 0, 0), None);
    }
}
