//! Telling a difference from noise.
//!
//! Drivers may round differently: they fuse products with sums or not, and their built-in functions
//! are only so exact. Whole numbers, NaNs and infinities have no such excuse.

use crate::log::{Shape, Table, TypeId};
use crate::words::little_endian;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// For `half`, `float` and `double`: the default tolerance in ULP, and in absolute terms among values
/// of about 1. A `native_` function may have only 11 good bits.
const DEFAULTS: [(u64, f64); 3] = [(4, 1e-3), (4096, 1e-5), (1 << 20, 1e-13)];
/// Large values widen the absolute tolerance by at most this, since they may only be markers.
const MOST_SCALE: f64 = 1e3;
const BLOCK_BYTES: usize = 16 << 10;

/// How far apart two floats may lie. Either bound is enough.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// In units of the last place.
    pub ulp: Option<u64>,
    /// In absolute terms.
    pub absolute: Option<f64>,
    /// Whether every bit counts.
    pub is_exact: bool,
}

/// How what kernels printed on two sides differs, in words. Work-items print their lines in any order.
/// Texts that may have been cut short are not compared.
pub fn other_lines(texts: [&str; 2]) -> Option<String> {
    let [a, b] = texts.map(|text| {
        let mut lines = Vec::from_iter(text.lines());
        lines.sort_unstable();
        lines.into_iter().map(Some).chain([None])
    });
    let is_whole = texts.iter().all(|text| text.len() < crate::limits::PRINTED_BYTES);
    let (a, b) = a.zip(b).find(|(a, b)| is_whole && a != b)?;
    let [a, b] = [a, b].map(|line| line.map_or("nothing".into(), |line| format!("`{line}`")));
    Some(format!("differs, first in {a} against {b}"))
}

/// One number in an element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Number {
    pub offset: usize,
    pub size: usize,
    pub is_float: bool,
}

/// The numbers in each element of some memory. What lies between them means nothing.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// The bytes of an element.
    pub size: usize,
    /// Its numbers.
    pub numbers: Vec<Number>,
}

/// Differences that lie within the tolerance.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// How many numbers differ.
    pub count: u64,
    /// The largest difference in ULP.
    pub ulp: u64,
    /// The largest in absolute terms.
    pub absolute: f64,
}

/// How two runs of bytes compare.
#[derive(Debug, Clone, Copy, Default)]
pub struct Comparison {
    /// How many elements differ by more than the tolerance.
    pub count: u64,
    /// The first number that does, with its offset from the start.
    pub first: Option<Number>,
    /// The other differences.
    pub noise: Noise,
}

impl Noise {
    /// Takes in more.
    pub fn add(&mut self, other: Noise) {
        self.count += other.count;
        (self.ulp, self.absolute) = (self.ulp.max(other.ulp), self.absolute.max(other.absolute));
    }
}

impl Number {
    fn float(self, bits: u64) -> f64 {
        match self.size {
            2 => half::f16::from_bits(bits as u16).to_f64(),
            4 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// Its place among all floats of its size.
    fn rank(self, bits: u64) -> i64 {
        let sign = 1 << (8 * self.size - 1);
        if bits & sign == 0 { bits as i64 } else { -((bits & !sign) as i64) }
    }
}

impl Table {
    /// The numbers in a value of type `ty`. Pointers count as whole numbers.
    pub fn pattern(&self, ty: TypeId) -> Pattern {
        fn add(table: &Table, ty: TypeId, offset: usize, all: &mut Vec<Number>) {
            match &table[ty].shape {
                Shape::Vector { element, count } | Shape::Array { element, count } => {
                    (0..*count as usize).for_each(|at| {
                        add(table, *element, offset + at * table[*element].size as usize, all)
                    })
                }
                Shape::Record(members) => members
                    .iter()
                    .for_each(|own| add(table, own.ty, offset + own.offset as usize, all)),
                shape => all.push(Number {
                    offset,
                    size: table[ty].size.clamp(1, 8) as usize,
                    is_float: *shape == Shape::Float,
                }),
            }
        }
        let mut numbers = Vec::new();
        add(self, ty, 0, &mut numbers);
        Pattern { size: (self[ty].size as usize).max(1), numbers }
    }
}

/// The bounds for `number`, among values of this `scale`.
fn bounds(tolerance: Tolerance, number: Number, scale: f64) -> (u64, f64) {
    let (ulp, absolute) = DEFAULTS[(number.size / 4).min(2)];
    (tolerance.ulp.unwrap_or(ulp), tolerance.absolute.unwrap_or(absolute * scale))
}

/// The noise in two runs of finite floats, if that is all that they differ by.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn only_noise(a: &[u8], b: &[u8], (most_ulp, most_absolute): (u64, f64)) -> Option<Noise> {
    let (most_ulp, most_absolute) = (most_ulp.min(u32::MAX.into()) as u32, most_absolute as f32);
    let rank = |bits: i32| if bits < 0 { i32::MIN.wrapping_sub(bits) } else { bits };
    let (mut count, mut ulp, mut absolute, mut is_apart) = (0u32, 0, 0, false);
    for (a, b) in a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0) {
        let (x, y) = (f32::from_le_bytes(*a), f32::from_le_bytes(*b));
        let (steps, distance) =
            (rank(x.to_bits() as i32).abs_diff(rank(y.to_bits() as i32)), (x - y).abs());
        let differs = x.to_bits() != y.to_bits();
        is_apart |= differs
            & !((distance < f32::INFINITY) & ((steps <= most_ulp) | (distance <= most_absolute)));
        count += u32::from(differs);
        (ulp, absolute) =
            (ulp.max(steps), absolute.max(if differs { distance.to_bits() } else { 0 }));
    }
    (!is_apart).then(|| Noise {
        count: count.into(),
        ulp: ulp.into(),
        absolute: f32::from_bits(absolute).into(),
    })
}

impl Pattern {
    /// The root mean square of a sample of the floats. A sum that cancels is wrong by a part of that.
    fn scale(&self, bytes: &[u8]) -> f64 {
        let elements =
            bytes.chunks_exact(self.size).step_by((bytes.len() / self.size / (1 << 16)) | 1);
        let floats = self.numbers.iter().filter(|own| own.is_float);
        let values = elements.flat_map(|element| {
            floats.clone().map(|own| own.float(little_endian(&element[own.offset..][..own.size])))
        });
        let (count, sum) = values
            .filter(|value| value.is_finite())
            .fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value * value));
        (sum / f64::max(count, 1.0)).sqrt().clamp(1.0, MOST_SCALE)
    }

    /// Compares whole elements, the first of which lies at `start`.
    fn compare_block(
        &self,
        (a, b): (&[u8], &[u8]),
        start: usize,
        tolerance: Tolerance,
        scale: f64,
    ) -> Comparison {
        let mut found = Comparison::default();
        let is_floats = self.numbers.len() * 4 == self.size
            && self.numbers.iter().all(|own| own.is_float && own.size == 4);
        if let Some(noise) = (is_floats && !tolerance.is_exact)
            .then(|| only_noise(a, b, bounds(tolerance, self.numbers[0], scale)))
            .flatten()
        {
            return Comparison { noise, ..found };
        }
        for (at, (a, b)) in a
            .chunks(self.size)
            .zip(b.chunks(self.size))
            .enumerate()
            .filter(|own| own.1.0 != own.1.1)
        {
            let mut is_apart = false;
            for &number in self.numbers.iter().filter(|own| own.offset < a.len().min(b.len())) {
                let [x, y] = [a, b].map(|own| {
                    little_endian(&own[number.offset..own.len().min(number.offset + number.size)])
                });
                if x == y {
                    continue;
                }
                let (ulp, absolute) = bounds(tolerance, number, scale);
                let noise = (number.is_float && !tolerance.is_exact).then(|| {
                    match [x, y].map(|bits| number.float(bits)) {
                        [p, q] if p.is_nan() && q.is_nan() => {
                            Some(Noise { count: 1, ..Noise::default() })
                        }
                        [p, q] => Some(Noise {
                            count: 1,
                            ulp: number.rank(x).abs_diff(number.rank(y)),
                            absolute: (p - q).abs(),
                        })
                        .filter(|own| {
                            own.absolute.is_finite() && (own.ulp <= ulp || own.absolute <= absolute)
                        }),
                    }
                });
                match noise.flatten() {
                    Some(noise) => found.noise.add(noise),
                    None => {
                        found.first.get_or_insert(Number {
                            offset: start + at * self.size + number.offset,
                            ..number
                        });
                        is_apart = true;
                    }
                }
            }
            found.count += u64::from(is_apart);
        }
        found
    }

    /// Compares two runs of elements.
    pub fn compare(&self, a: &[u8], b: &[u8], tolerance: Tolerance) -> Comparison {
        let (length, scale) = (BLOCK_BYTES.next_multiple_of(self.size), std::sync::OnceLock::new());
        let block = |(at, (x, y)): (usize, (&[u8], &[u8]))| match x == y {
            true => Comparison::default(),
            false => self.compare_block(
                (x, y),
                at * length,
                tolerance,
                *scale.get_or_init(|| self.scale(a)),
            ),
        };
        let join = |mut earlier: Comparison, later: Comparison| {
            earlier.noise.add(later.noise);
            Comparison {
                count: earlier.count + later.count,
                first: earlier.first.or(later.first),
                ..earlier
            }
        };
        if a.len() < 64 * length {
            return a
                .chunks(length)
                .zip(b.chunks(length))
                .enumerate()
                .map(block)
                .fold(Comparison::default(), join);
        }
        a.par_chunks(length)
            .zip(b.par_chunks(length))
            .enumerate()
            .map(block)
            .reduce(Comparison::default, join)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn floats(lanes: usize, size: usize) -> Pattern {
        Pattern {
            size,
            numbers: (0..lanes)
                .map(|at| Number { offset: 4 * at, size: 4, is_float: true })
                .collect(),
        }
    }

    fn compare(pattern: &Pattern, a: &[f32], b: &[f32]) -> Comparison {
        pattern.compare(bytemuck::cast_slice(a), bytemuck::cast_slice(b), Tolerance::default())
    }

    #[test]
    fn rounding_passes_and_what_is_not_finite_does_not() {
        let step = |value: f32, ulp: u32| f32::from_bits(value.to_bits() + ulp);
        for (a, b, is_apart) in [
            (0.5, step(0.5, 2523), false),
            (0.0, 1.2e-6, false),
            (0.0, -0.0, false),
            (f32::NAN, -f32::NAN, false),
            (1.0, 1.001, true),
            (0.0, f32::NAN, true),
            (f32::MAX, f32::INFINITY, true),
            (f32::INFINITY, f32::NEG_INFINITY, true),
        ] {
            let found = compare(&floats(1, 4), &[1.0, a], &[1.0, b]);
            assert_eq!(
                (found.first.map(|own| own.offset), found.noise.count),
                (is_apart.then_some(4), u64::from(!is_apart)),
                "{a} {b}"
            );
        }
        assert_eq!(
            compare(&floats(3, 16), &[1.0, 2.0, 3.0, 4.0], &[1.0, 2.0, 3.0, 5.0]).first,
            None
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn the_fast_path_agrees_with_the_general_one(a: u32, by in -5000i32..5000) {
            let [a, b] = [a, a.wrapping_add_signed(by)].map(f32::from_bits);
            let (fast, general) = (compare(&floats(1, 4), &[a], &[b]), compare(&floats(1, 8), &[a, 0.0], &[b, 0.0]));
            prop_assert_eq!((fast.first, fast.noise.count, fast.noise.ulp), (general.first, general.noise.count, general.noise.ulp));
        }
    }
}
