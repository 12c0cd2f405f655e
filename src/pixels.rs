//! Buffers and images as typed grids, and those as `.npy` and `.png`.

use anyhow::{Result, bail};
use clrewind_format::Image;
use clrewind_format::log::{Shape, Table, Type, TypeId};
use clrewind_format::words::little_endian;
use opencl_sys as cl;
use std::io::Write;

/// The type of one number, with NumPy's letter for its kind: `i`, `u` or `f`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Number(char, u64);

/// A scalar or vector.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    number: Number,
    channels: u64,
}

impl Element {
    pub const BYTE: Element = Element { number: Number('u', 1), channels: 1 };

    /// Reads `float4`, or `float4*`. A vector of three takes the room of four.
    pub fn named(name: &str) -> Option<Element> {
        let name = name.trim().strip_suffix('*').unwrap_or(name).trim();
        let own = clrewind_format::lex::arithmetic(name)?;
        Some(Element {
            number: Number(own.kind, own.bytes),
            channels: own.count.next_power_of_two(),
        })
    }

    /// Anything but a number counts as its bytes.
    pub fn of_scalar(ty: &Type) -> Element {
        let one = |kind| Element { number: Number(kind, ty.size), channels: 1 };
        match ty.shape {
            Shape::Int { signed } => one(if signed { 'i' } else { 'u' }),
            Shape::Float => one('f'),
            _ => Element { channels: ty.size.max(1), ..Element::BYTE },
        }
    }

    pub fn of_type(table: &Table, id: TypeId) -> Element {
        let size = table[id].size;
        match table[id].shape {
            Shape::Vector { element, .. } | Shape::Array { element, .. } => {
                let number = Element::of_type(table, element).number;
                Element { number, channels: (size / number.1).max(1) }
            }
            _ => Element::of_scalar(&table[id]),
        }
    }

    pub fn of_image(image: &Image) -> Element {
        let (shape, size) = image.number();
        Element::of_scalar(&Type { name: String::new(), size, shape })
            .times((image.pixel_bytes / size).max(1))
    }

    /// NumPy's name of its numbers, such as `f4`, and how many it has.
    pub fn parts(self) -> (String, u64) {
        (format!("{}{}", self.number.0, self.number.1), self.channels)
    }

    pub fn bytes(self) -> u64 {
        self.number.1 * self.channels
    }

    /// The numbers in one element, as JSON has them; none if `bytes` is not one element.
    pub fn values(self, bytes: &[u8]) -> Option<Vec<serde_json::Value>> {
        let value = |bytes: &[u8]| match (self.number, self.number.read(bytes)) {
            (Number('f', _), value) if !value.is_finite() => {
                value.to_string().to_lowercase().into()
            }
            (Number('f', 8), value) => value.into(),
            (Number('f', _), value) => (value as f32).to_string().parse().unwrap_or(value).into(),
            (Number('i', 8), _) => (little_endian(bytes) as i64).into(),
            (Number('i', _), value) => (value as i64).into(),
            _ => little_endian(bytes).into(),
        };
        (bytes.len() as u64 == self.bytes())
            .then(|| bytes.chunks(self.number.1 as usize).map(value).collect())
    }

    /// A number itself, or the length of a vector.
    pub fn magnitude(self, bytes: &[u8]) -> f64 {
        let numbers = bytes.chunks(self.number.1 as usize).map(|bytes| self.number.read(bytes));
        if self.channels == 1 {
            numbers.sum()
        } else {
            numbers.map(|own| own * own).sum::<f64>().sqrt()
        }
    }

    pub fn times(self, count: u64) -> Element {
        Element { channels: self.channels * count, ..self }
    }
}

impl Number {
    fn read(self, bytes: &[u8]) -> f64 {
        let (bits, spare) = (little_endian(bytes), 64 - 8 * self.1);
        match self {
            Number('f', 2) => half::f16::from_bits(bits as u16).to_f64(),
            Number('f', 4) => f32::from_bits(bits as u32).into(),
            Number('f', _) => f64::from_bits(bits),
            Number('i', _) => (((bits << spare) as i64) >> spare) as f64,
            _ => bits as f64,
        }
    }
}

/// Bytes with a meaning.
pub struct Grid<'a> {
    pub bytes: &'a [u8],
    pub element: Element,
    /// The slowest dimension first.
    pub shape: Vec<u64>,
    /// An image's channel order.
    pub order: Option<u32>,
}

impl Grid<'_> {
    pub fn write_npy(&self, mut out: impl Write) -> Result<()> {
        let Element { number: Number(kind, size), channels } = self.element;
        let shape: String = self
            .shape
            .iter()
            .chain((channels > 1).then_some(&channels))
            .map(|size| format!("{size},"))
            .collect();
        let header =
            format!("{{'descr': '<{kind}{size}', 'fortran_order': False, 'shape': ({shape})}}");
        let header =
            format!("{header:width$}\n", width = (header.len() + 11).next_multiple_of(64) - 11);
        out.write_all(
            &[b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()]
                .concat(),
        )?;
        Ok(out.write_all(self.bytes)?)
    }

    /// Slices lie one below the other. Returns the values that became black and white.
    pub fn write_png(&self, out: impl Write) -> Result<(f64, f64)> {
        let Element { number, channels } = self.element;
        let ([.., _, width], 1..=4) = (&self.shape[..], channels) else {
            bail!(
                "a picture needs rows, and one to four channels\nhelp: give `--width`, and `--type` such as uchar4"
            )
        };
        let values = || self.bytes.chunks_exact(number.1 as usize).map(|bytes| number.read(bytes));
        let (low, high) = values()
            .filter(|value| value.is_finite())
            .fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = match number {
            Number('u', 1) => (0.0, 255.0),
            Number('f', _) if low >= 0.0 && high <= 1.0 => (0.0, 1.0),
            _ => (low, high),
        };
        let levels: Vec<u8> =
            values().map(|value| ((value - low) / (high - low) * 255.0).round() as u8).collect();
        let (color, picks): (_, &[usize]) = match (channels, self.order) {
            (1, _) => (png::ColorType::Grayscale, &[0]),
            (2, _) => (png::ColorType::Rgb, &[0, 1, 2]),
            (4, Some(cl::CL_BGRA | cl::CL_sBGRA)) => (png::ColorType::Rgba, &[2, 1, 0, 3]),
            (4, Some(cl::CL_ARGB)) => (png::ColorType::Rgba, &[1, 2, 3, 0]),
            (4, Some(cl::CL_ABGR)) => (png::ColorType::Rgba, &[3, 2, 1, 0]),
            // A fourth channel that is all zero is padding, and would make the picture invisible.
            (4, _) if levels.chunks(4).any(|pixel| pixel[3] != 0) => {
                (png::ColorType::Rgba, &[0, 1, 2, 3])
            }
            _ => (png::ColorType::Rgb, &[0, 1, 2]),
        };
        let pixels: Vec<u8> = levels
            .chunks(channels as usize)
            .flat_map(|pixel| picks.iter().map(|&at| pixel.get(at).copied().unwrap_or(0)))
            .collect();
        write_png(out, *width, color, &pixels)?;
        Ok((low, high))
    }
}

pub fn write_png(out: impl Write, width: u64, color: png::ColorType, pixels: &[u8]) -> Result<()> {
    let height = (pixels.len() / color.samples()) as u64 / width;
    let mut encoder = png::Encoder::new(out, width.try_into()?, height.try_into()?);
    encoder.set_color(color);
    encoder.set_compression(png::Compression::Fast);
    Ok(encoder.write_header()?.write_image_data(pixels)?)
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Number(kind, size) = self.number;
        write!(
            f,
            "{}{}",
            [('i', "int"), ('u', "uint")]
                .iter()
                .find(|known| known.0 == kind)
                .map_or("float", |known| known.1),
            8 * size
        )?;
        if self.channels > 1 { write!(f, " x{}", self.channels) } else { Ok(()) }
    }
}
