//! Scalars: their bytes, their conversions and their literals.

use crate::memory::{Cell, Missing};
use clrewind_format::log::{Shape, Type};
use half::f16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

/// One element of a scalar or vector.
pub type Lane = Result<Number, Missing>;

/// The bits of `value` as a float of `size` bytes.
pub fn float_bits(value: f64, size: u64) -> u64 {
    match size {
        2 => f16::from_f64(value).to_bits().into(),
        4 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

pub fn bits(cells: &[Cell]) -> Result<u64, Missing> {
    cells.iter().rev().try_fold(0, |bits, cell| Ok(bits << 8 | u64::from((*cell)?)))
}

pub fn cells(bits: Result<u64, Missing>, size: u64) -> impl Iterator<Item = Cell> {
    (0..size).map(move |at| bits.map(|bits| (bits >> (8 * at)) as u8))
}

impl Number {
    pub fn from_bits(bits: u64, ty: &Type) -> Number {
        let spare = 64 - 8 * ty.size.clamp(1, 8);
        match (&ty.shape, ty.size) {
            (Shape::Float, 2) => Number::Float(f16::from_bits(bits as u16).to_f64()),
            (Shape::Float, 4) => Number::Float(f32::from_bits(bits as u32).into()),
            (Shape::Float, _) => Number::Float(f64::from_bits(bits)),
            (Shape::Int { signed: true }, _) => {
                Number::Int((((bits << spare) as i64) >> spare).into())
            }
            _ => Number::Int((bits << spare >> spare).into()),
        }
    }

    /// Its bits once converted to `ty`, as C converts.
    pub fn bits(self, ty: &Type) -> u64 {
        match (self, &ty.shape) {
            (Number::Int(value), Shape::Float) if ty.size == 4 => (value as f32).to_bits().into(),
            (_, Shape::Float) => float_bits(self.float(), ty.size),
            _ if ty.name == "bool" => self.is_true().into(),
            _ => self.int() as u64,
        }
    }

    /// Whether C says what it becomes as `ty`. A float that is too large for an integer has no such rule.
    pub fn fits(self, ty: &Type) -> bool {
        let is_cut =
            matches!((self, &ty.shape), (Number::Float(_), Shape::Int { .. })) && ty.name != "bool";
        !is_cut || (self.float().is_finite() && self.converted(ty).int() == self.int())
    }

    pub fn converted(self, ty: &Type) -> Number {
        Number::from_bits(self.bits(ty), ty)
    }

    pub fn float(self) -> f64 {
        match self {
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    pub fn int(self) -> i128 {
        match self {
            Number::Int(value) => value,
            Number::Float(value) => value as i128,
        }
    }

    pub fn is_true(self) -> bool {
        self.float() != 0.0
    }
}

/// The value of a literal, and the name of its type.
pub fn literal(text: &str) -> Option<(Number, &'static str)> {
    if let Some(inner) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        let value = match inner.as_bytes() {
            [plain] | [b'\\', plain @ (b'\\' | b'\'' | b'"')] => *plain,
            [b'\\', b'x', ..] => u8::from_str_radix(&inner[2..], 16).ok()?,
            [b'\\', b'0'..=b'7', ..] => u8::from_str_radix(&inner[1..], 8).ok()?,
            [b'\\', escape] => *b"\t\n\r".get(b"tnr".iter().position(|known| known == escape)?)?,
            _ => return None,
        };
        return Some((Number::Int((value as i8).into()), "int"));
    }
    let text = text.to_ascii_lowercase();
    if text.starts_with("0x") && text.contains('p') {
        let (digits, ty) = text.strip_suffix('f').map_or((&*text, "double"), |own| (own, "float"));
        return Some((Number::Float(hexf_parse::parse_hexf64(digits, false).ok()?), ty));
    }
    if !text.starts_with("0x") && text.contains(['.', 'e', 'f']) {
        return Some(match text.strip_suffix('f') {
            Some(digits) => (Number::Float(digits.parse::<f32>().ok()?.into()), "float"),
            None if text.ends_with('h') => {
                (Number::Float(text[..text.len() - 1].parse().ok()?), "half")
            }
            None => (Number::Float(text.parse().ok()?), "double"),
        });
    }
    let digits = text.trim_end_matches(['u', 'l']);
    let (is_unsigned, is_long) =
        (text[digits.len()..].contains('u'), text[digits.len()..].contains('l'));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let candidates = [
        ("int", 31, !is_long && !is_unsigned),
        ("uint", 32, !is_long && (is_unsigned || radix != 10)),
        ("long", 63, !is_unsigned),
    ];
    let name = candidates
        .iter()
        .find(|(_, bits, allowed)| *allowed && value >> bits == 0)
        .map_or("ulong", |candidate| candidate.0);
    Some((Number::Int(value.into()), name))
}
