//! A value as front ends show it: as C-like text, or as JSON.

use clrewind_format::compare::{Number, Pattern, Tolerance};
use serde::ser::{Serialize, Serializer};
use std::fmt;

/// Text shows this many elements of an array, and this many times one element in a row.
const MAX_ELEMENTS: usize = 200;
const MAX_REPEATS: usize = 10;

/// A value, with no further need of the log.
#[derive(Debug, Clone, PartialEq)]
pub enum Shown {
    /// A whole number, and the bytes of its type.
    Int(i128, u8),
    /// A floating-point number, and the bytes of its type.
    Float(f64, u8),
    /// A vector.
    Vector(Vec<Shown>),
    /// An array.
    Array(Vec<Shown>),
    /// A struct or union, or any named values.
    Record(Vec<(String, Shown)>),
    /// A pointer: as C would write it, the name of its object, and its offset in bytes.
    Pointer(String, String, i64),
    /// A name, or an object that has no value to show.
    Text(String),
    /// No value, for this reason.
    Unavailable(String),
}

impl Shown {
    pub(crate) fn of(number: crate::expr::Number, ty: &clrewind_format::log::Type) -> Shown {
        match number {
            crate::expr::Number::Int(value) => Shown::Int(value, ty.size as u8),
            crate::expr::Number::Float(value) => Shown::Float(value, ty.size as u8),
        }
    }

    /// Like `==`, but a NaN is the same as a NaN, and all that is unavailable is the same.
    pub(crate) fn is_same(&self, other: &Shown) -> bool {
        match (self, other) {
            (Shown::Int(a, _), Shown::Int(b, _)) => a == b,
            (Shown::Float(a, _), Shown::Float(b, _)) => a == b || (a.is_nan() && b.is_nan()),
            (Shown::Vector(a), Shown::Vector(b)) | (Shown::Array(a), Shown::Array(b)) => {
                a.iter().zip(b).all(|(a, b)| a.is_same(b))
            }
            (Shown::Record(a), Shown::Record(b)) => a.iter().zip(b).all(|(a, b)| a.1.is_same(&b.1)),
            (Shown::Unavailable(_), Shown::Unavailable(_)) => true,
            _ => self == other,
        }
    }

    /// None if it is the same as `other`, as far as both are known; else whether by more than rounding.
    pub(crate) fn differs(&self, other: &Shown, tolerance: Tolerance) -> Option<bool> {
        match (self, other) {
            (Shown::Float(a, size), Shown::Float(b, _)) => {
                let ([a, b], size) = (
                    [a, b].map(|own| crate::expr::float_bits(*own, (*size).into()).to_le_bytes()),
                    usize::from(*size),
                );
                let pattern =
                    Pattern { size, numbers: vec![Number { offset: 0, size, is_float: true }] };
                (a != b).then(|| pattern.compare(&a[..size], &b[..size], tolerance).count > 0)
            }
            (Shown::Vector(a), Shown::Vector(b)) | (Shown::Array(a), Shown::Array(b)) => {
                a.iter().zip(b).filter_map(|(a, b)| a.differs(b, tolerance)).max()
            }
            (Shown::Record(a), Shown::Record(b)) => {
                a.iter().zip(b).filter_map(|(a, b)| a.1.differs(&b.1, tolerance)).max()
            }
            (Shown::Unavailable(_), _) | (_, Shown::Unavailable(_)) => None,
            _ => (self != other).then_some(true),
        }
    }

    /// Whether it is this number, or a vector that has it.
    pub(crate) fn has(&self, number: &Shown) -> bool {
        match self {
            Shown::Vector(parts) => parts.iter().any(|part| part.is_same(number)),
            _ => self.is_same(number),
        }
    }

    /// Why the first part that is unavailable is so.
    pub fn unavailable(&self) -> Option<&str> {
        match self {
            Shown::Unavailable(reason) => Some(reason),
            Shown::Vector(parts) | Shown::Array(parts) => parts.iter().find_map(Shown::unavailable),
            Shown::Record(members) => members.iter().find_map(|member| member.1.unavailable()),
            _ => None,
        }
    }

    /// The same with every number as its bits in base 16 (`x`), 8 (`o`) or 2 (`t`), as a signed
    /// (`d`) or unsigned (`u`) number, or as a character (`c`).
    pub(crate) fn formatted(self, letter: char) -> Shown {
        let all =
            |parts: Vec<Shown>| parts.into_iter().map(|part| part.formatted(letter)).collect();
        let (bits, size) = match self {
            Shown::Vector(parts) => return Shown::Vector(all(parts)),
            Shown::Array(parts) => return Shown::Array(all(parts)),
            Shown::Record(members) => {
                return Shown::Record(
                    members
                        .into_iter()
                        .map(|(name, value)| (name, value.formatted(letter)))
                        .collect(),
                );
            }
            Shown::Int(value, size) => (value as u64 & u64::MAX >> (64 - 8 * size), size),
            Shown::Float(value, size) if "xot".contains(letter) => {
                (crate::expr::float_bits(value, size.into()), size)
            }
            other => return other,
        };
        Shown::Text(match letter {
            'x' => format!("{bits:#x}"),
            'o' => format!("0{bits:o}"),
            't' => format!("{bits:b}"),
            'd' => (((bits << (64 - 8 * size)) as i64) >> (64 - 8 * size)).to_string(),
            'c' => format!("{} '{}'", bits as u8, (bits as u8).escape_ascii()),
            _ => bits.to_string(),
        })
    }

    fn write(&self, f: &mut fmt::Formatter, is_part: bool) -> fmt::Result {
        match self {
            Shown::Int(value, _) => write!(f, "{value}"),
            Shown::Float(value, _) if !value.is_finite() => f.write_str(non_finite(*value)),
            Shown::Float(value, 8) => write!(f, "{value:?}"),
            Shown::Float(value, _) => write!(f, "{:?}", *value as f32),
            Shown::Pointer(text, ..) | Shown::Text(text) => f.write_str(text),
            Shown::Unavailable(_) if is_part => f.write_str("<unavailable>"),
            Shown::Unavailable(reason) => write!(f, "<unavailable: {reason}>"),
            Shown::Vector(parts) | Shown::Array(parts) => {
                let (open, close) =
                    if matches!(self, Shown::Vector(_)) { ("(", ")") } else { ("{", "}") };
                f.write_str(open)?;
                let runs = parts.chunk_by(|a, b| a == b).flat_map(|run| {
                    run.chunks(if run.len() > MAX_REPEATS { run.len() } else { 1 })
                });
                for (at, run) in runs.enumerate() {
                    f.write_str(if at > 0 { ", " } else { "" })?;
                    if at == MAX_ELEMENTS {
                        f.write_str("...")?;
                        break;
                    }
                    run[0].write(f, true)?;
                    if run.len() > 1 {
                        write!(f, " <repeats {} times>", run.len())?;
                    }
                }
                f.write_str(close)
            }
            Shown::Record(members) => {
                f.write_str("{")?;
                for (at, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{name} = ", if at > 0 { ", " } else { "" })?;
                    value.write(f, true)?;
                }
                f.write_str("}")
            }
        }
    }
}

fn non_finite(value: f64) -> &'static str {
    if value.is_nan() {
        "nan"
    } else if value > 0.0 {
        "inf"
    } else {
        "-inf"
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, false)?;
        match self.unavailable().filter(|_| !matches!(self, Shown::Unavailable(_))) {
            Some(reason) => write!(f, "  (unavailable: {reason})"),
            None => Ok(()),
        }
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Shown::Int(value, _) => out.serialize_i128(*value),
            Shown::Float(value, _) if !value.is_finite() => out.serialize_str(non_finite(*value)),
            // A reader of JSON has doubles, so a float is written as the double that it equals.
            Shown::Float(value, _) => out.serialize_f64(*value),
            Shown::Vector(parts) | Shown::Array(parts) => out.collect_seq(parts),
            Shown::Record(members) => {
                out.collect_map(members.iter().map(|(name, value)| (name, value)))
            }
            Shown::Pointer(_, object, _) if object.is_empty() => out.serialize_u8(0),
            Shown::Pointer(_, object, offset) => out.collect_map([
                ("object", Shown::Text(object.clone())),
                ("offset", Shown::Int((*offset).into(), 8)),
            ]),
            Shown::Text(text) => out.serialize_str(text),
            Shown::Unavailable(_) => out.serialize_none(),
        }
    }
}
