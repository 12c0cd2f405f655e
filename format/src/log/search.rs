//! Questions about every work-item of a dispatch, and their answers.

use super::{Outcome, Shape, Span, Type};
use crate::{DispatchId, NdRange, enums, structs};
use bytemuck::Pod;
use rayon::prelude::*;

/// An answer names this many work-items.
pub const LISTED_ITEMS: usize = 64;

enums! {
    /// A question about every work-item.
    pub enum Query {
        /// The value of `expression` before the statement at `place`, each time `condition` holds
        /// there. An empty condition always does.
        0 => Probe { place: String, expression: String, condition: String },
        /// Which work-items write to a `span` of the memory of the `argument` at this position. It
        /// counts bytes, or an image's pixels.
        1 => Writers { argument: u32, span: Span },
        /// What a check finds, with all that the work-item with this global id has a part in.
        2 => Findings { item: [u64; 3] },
        /// A digest of the branches that work-items take: in [`Hits::items`], one for each
        /// [`Hits::count`] of them.
        3 => Paths,
    }
}

structs! {
    /// A question with its answer.
    pub struct Search {
        /// The dispatch.
        pub dispatch: DispatchId,
        /// The question.
        pub query: Query,
        /// The range that ran, with its work-group size.
        pub range: NdRange,
        /// How the run compares with the plain one.
        pub outcome: Outcome,
        /// What the user should know about this run.
        pub remarks: Vec<String>,
        /// What was found.
        pub hits: Hits,
        /// What a probe looked at.
        pub subject: Option<Subject>,
        /// What a check found.
        pub sightings: Vec<super::Sighting>,
    }

    /// What a probe looks at.
    pub struct Subject {
        /// The line that the place stands for, as messages name it.
        pub place: String,
        /// The type of the value, or of a vector's elements.
        pub element: Type,
        /// How many of those a value has.
        pub lanes: u32,
    }

    /// The work-items that a search found, and a probe's values in them. Work-items go by their
    /// number in the range, and values by the bits of each element.
    #[derive(Default)]
    pub struct Hits {
        /// How many matched.
        pub count: u64,
        /// The first of those. For writers, some of those.
        pub items: Vec<u64>,
        /// How many got to the statement.
        pub reached: u64,
        /// How many had no value there at some visit.
        pub unavailable: u64,
        /// How many had a NaN, and the first of them.
        pub nans: u64,
        /// The first work-item that had a NaN.
        pub first_nan: Option<u64>,
        /// The first value of the first work-item.
        pub first: Vec<u64>,
        /// The least of each element, NaNs aside.
        pub least: Vec<Option<Extreme>>,
        /// The greatest of each element, NaNs aside.
        pub greatest: Vec<Option<Extreme>>,
    }

    /// A least or greatest value.
    #[derive(Copy)]
    pub struct Extreme {
        /// The value.
        pub bits: u64,
        /// The first work-item that had it.
        pub item: u64,
    }
}

/// What a probe says of each work-item, as bits of a byte.
pub mod mark {
    /// It got to the statement.
    pub const REACHED: u8 = 1;
    /// The condition held, so it has a first value.
    pub const MATCHED: u8 = 2;
    /// It held again, so it has a least and a greatest value too.
    pub const REPEATED: u8 = 4;
    /// One of those later values had a NaN.
    pub const NAN: u8 = 8;
    /// At some visit there was no value.
    pub const UNAVAILABLE: u8 = 16;
}

/// What a probe found in consecutive work-items. The values are arrays of whole vectors.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Samples<'a> {
    /// The number of the first work-item.
    pub start: u64,
    pub marks: &'a [u8],
    pub first: &'a [u8],
    pub least: &'a [u8],
    pub greatest: &'a [u8],
}

fn bits_of<T: Pod>(value: T) -> u64 {
    crate::words::little_endian(bytemuck::bytes_of(&value))
}

impl Extreme {
    fn value<T: Pod>(self) -> T {
        bytemuck::pod_read_unaligned(&self.bits.to_le_bytes()[..size_of::<T>()])
    }
}

impl Subject {
    /// The bytes of one value. Three elements take the room of four.
    pub fn bytes(&self) -> usize {
        self.element.size as usize * self.lanes.next_power_of_two() as usize
    }
}

impl Hits {
    /// Takes in work-items that follow those so far. A float has four or eight bytes.
    pub fn add(&mut self, subject: &Subject, samples: Samples) {
        let add = match (&subject.element.shape, subject.element.size) {
            (Shape::Float, 4) => Self::add_as::<f32>,
            (Shape::Float, _) => Self::add_as::<f64>,
            (Shape::Int { signed: true }, 1) => Self::add_as::<i8>,
            (Shape::Int { signed: true }, 2) => Self::add_as::<i16>,
            (Shape::Int { signed: true }, 4) => Self::add_as::<i32>,
            (Shape::Int { signed: true }, _) => Self::add_as::<i64>,
            (_, 1) => Self::add_as::<u8>,
            (_, 2) => Self::add_as::<u16>,
            (_, 4) => Self::add_as::<u32>,
            _ => Self::add_as::<u64>,
        };
        add(self, subject.lanes as usize, samples);
    }

    fn add_as<T: Pod + PartialOrd>(&mut self, lanes: usize, samples: Samples) {
        const BLOCK: usize = 1 << 16;
        let count = samples.marks.len();
        let block = |from: usize| Self::of::<T>(lanes, samples, from..count.min(from + BLOCK));
        let blocks: Vec<_> = match count {
            ..=BLOCK => vec![block(0)],
            _ => (0..count).into_par_iter().step_by(BLOCK).map(block).collect(),
        };
        blocks.into_iter().for_each(|later| self.merge::<T>(later));
    }

    fn of<T: Pod + PartialOrd>(
        lanes: usize,
        samples: Samples,
        part: std::ops::Range<usize>,
    ) -> Hits {
        let stride = lanes.next_power_of_two() * size_of::<T>();
        let read = |values: &[u8], at: usize, lane: usize| -> T {
            bytemuck::pod_read_unaligned(
                &values[at * stride + lane * size_of::<T>()..][..size_of::<T>()],
            )
        };
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        let (mut hits, mut extremes) = (Hits::default(), [None::<[(T, u64); 2]>; 16]);
        for at in part {
            let (marks, item) = (samples.marks[at], samples.start + at as u64);
            hits.reached += u64::from(marks & mark::REACHED != 0);
            hits.unavailable += u64::from(marks & mark::UNAVAILABLE != 0);
            if marks & mark::MATCHED == 0 {
                continue;
            }
            hits.count += 1;
            if hits.items.len() < LISTED_ITEMS {
                hits.items.push(item);
                let lanes = hits.first.len()..lanes;
                hits.first.extend(lanes.map(|lane| bits_of(read(samples.first, at, lane))));
            }
            let mut has_nan = marks & mark::NAN != 0;
            for (lane, known) in extremes[..lanes].iter_mut().enumerate() {
                let first = read(samples.first, at, lane);
                let (low, high) = match marks & mark::REPEATED {
                    0 => (first, first),
                    _ => (read(samples.least, at, lane), read(samples.greatest, at, lane)),
                };
                has_nan |= is_nan(first);
                match known {
                    Some([least, greatest]) => {
                        if low < least.0 {
                            *least = (low, item);
                        }
                        if high > greatest.0 {
                            *greatest = (high, item);
                        }
                    }
                    None if !is_nan(low) => *known = Some([(low, item), (high, item)]),
                    None => {}
                }
            }
            if has_nan {
                hits.nans += 1;
                hits.first_nan.get_or_insert(item);
            }
        }
        [hits.least, hits.greatest] = [0, 1].map(|end| {
            let extreme =
                |pair: [(T, u64); 2]| Extreme { bits: bits_of(pair[end].0), item: pair[end].1 };
            extremes[..lanes].iter().map(|pair| pair.map(extreme)).collect()
        });
        hits
    }

    fn merge<T: Pod + PartialOrd>(&mut self, later: Hits) {
        if self.count == 0 {
            self.first = later.first;
        }
        self.count += later.count;
        self.reached += later.reached;
        self.unavailable += later.unavailable;
        self.nans += later.nans;
        self.first_nan = self.first_nan.or(later.first_nan);
        self.items.extend(later.items.iter().take(LISTED_ITEMS - self.items.len()));
        let ends = [
            (&mut self.least, later.least, T::lt as fn(&T, &T) -> bool),
            (&mut self.greatest, later.greatest, T::gt),
        ];
        for (known, later, beats) in ends {
            known.resize(later.len(), None);
            for (known, later) in known.iter_mut().zip(later) {
                let wins = |later: &Extreme| {
                    known.is_none_or(|known| beats(&later.value(), &known.value()))
                };
                *known = later.filter(wins).or(*known);
            }
        }
    }
}
