//! A probe's values as a picture, a pixel for each work-item.

use crate::pixels::Grid;
use anyhow::Result;
use clrewind_format::log::mark;
use std::io::Write;

/// From the least value to the greatest. It grows lighter all the way, so it reads in grey too.
const RAMP: [[f64; 3]; 4] =
    [[20.0, 30.0, 110.0], [20.0, 130.0, 150.0], [110.0, 200.0, 90.0], [255.0, 240.0, 60.0]];
const NAN: [u8; 3] = [255, 0, 255];
const NO_VALUE: [u8; 3] = [0, 0, 0];

/// Slices lie one below the other, and a range of one dimension is folded into a square. A vector
/// counts as its length. Returns the key, in words.
pub fn write(grid: &Grid, marks: &[u8], out: impl Write) -> Result<String> {
    let values = || {
        grid.bytes.chunks(grid.element.bytes() as usize).map(|value| grid.element.magnitude(value))
    };
    let has_value = |marks: &u8| marks & mark::MATCHED != 0;
    let finite = values().zip(marks).filter(|own| own.0.is_finite() && has_value(own.1));
    let (low, high) =
        finite.fold((f64::MAX, f64::MIN), |(low, high), own| (low.min(own.0), high.max(own.0)));
    let colour = |(value, marks): (f64, &u8)| match ((value - low)
        / (high - low).max(f64::MIN_POSITIVE))
    .clamp(0.0, 1.0)
        * 3.0
    {
        _ if !has_value(marks) => NO_VALUE,
        _ if value.is_nan() => NAN,
        level => {
            let stop = (level as usize).min(2);
            [0, 1, 2].map(|part| {
                (RAMP[stop][part]
                    + (RAMP[stop + 1][part] - RAMP[stop][part]) * (level - stop as f64))
                    as u8
            })
        }
    };
    let mut pixels: Vec<u8> = values().zip(marks).flat_map(colour).collect();
    let width = match grid.shape[..] {
        [_, .., width] => width as usize,
        _ => marks.len().isqrt().next_power_of_two(),
    };
    pixels.resize(pixels.len().next_multiple_of(3 * width), 0);
    crate::pixels::write_png(out, width as u64, png::ColorType::Rgb, &pixels)?;
    let scale = if low <= high {
        format!("from {} as dark blue to {} as yellow; ", low as f32, high as f32)
    } else {
        String::new()
    };
    Ok(format!("{width} work-items a row, {scale}NaN is magenta, and no value is black"))
}
