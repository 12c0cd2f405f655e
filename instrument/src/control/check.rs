//! The part of the back end that checks: a description of each object, tallies and records of what
//! is found, and the shadow memory.

use super::{Header, halves, long};
use crate::Instrumented;
use clrewind_format::log::{FindingKind, ObjectId, SiteId, StatementId};
use std::collections::BTreeMap;
use std::ops::Range;

/// Names consecutive words, for this file and for the device's code.
macro_rules! positions {
    ($module:ident: $($name:ident)*) => {
        mod $module {
            #![allow(dead_code, non_camel_case_types, clippy::upper_case_acronyms)]
            enum Position { $($name),* }
            $(pub const $name: usize = Position::$name as usize;)*
            pub const ALL: &[&str] = &[$(stringify!($name)),*];
        }
    };
}

positions!(own: USED FOCUS IS_STRICT HAS_UNDEFINED MEMBER_BITS STATEMENTS WATCHED WATCHES TALLIES
    RECORDS POOL_LOCKS POOL_SIZE POOL LOCAL_GRANULES OBJECTS);
positions!(object: FLAGS SHIFT OWNERS VALUES GRANULES BIAS BIAS_HIGH IS_COARSE IS_CLOBBERED WORDS);
positions!(record: SLOT RANK ITEM STEP SITE OBJECT OFFSET OFFSET_HIGH DETAIL KEY GROUP MEMBER BARRIERS
    FENCED DIGEST IS_SEEN OTHER_SITE OTHER_ITEM OTHER_STEP OTHER_ACCESS WORDS);

const MOST_RECORDS: usize = 4096;
/// The kinds that a device finds, in the order of their numbers there.
const KINDS: [FindingKind; 5] = [
    FindingKind::OutOfBounds,
    FindingKind::DataRace,
    FindingKind::BarrierDivergence,
    FindingKind::Uninitialized,
    FindingKind::Nan,
];

const IS_TRACKED: u32 = 1;
const IS_PRIVATE: u32 = 2;
const IS_LOCAL: u32 = 4;
const IS_READ_ONLY: u32 = 8;
/// Not tracked, unless the kernel turns out to write it.
const IS_CONST: u32 = 16;
const IS_NARROW: u32 = 32;

const NEVER_WRITTEN: u32 = 3 << 30;
const PLAIN_READ: u32 = 1;
const ATOMIC_READ: u32 = 2;
const WRITE_ONCE: u32 = 4;
const WRITE_ANEW: u32 = 8;
const ATOMIC_WRITE: u32 = 16;
const FROM_GLOBAL: u32 = 1 << 17;
const FROM_LOCAL: u32 = 1 << 18;
const UNASSIGNED: u32 = 1 << 19;
const READ_ONLY: u32 = 1;

/// All of that as macros.
pub fn macros() -> String {
    macro_rules! named { ($($name:ident)*) => { [$((stringify!($name), $name)),*] }; }
    let groups = [("OWN", own::ALL), ("OBJECT", object::ALL), ("RECORD", record::ALL)];
    let positions = groups.into_iter().flat_map(|(group, names)| {
        names
            .iter()
            .enumerate()
            .map(move |(at, name)| format!("#define CLRW_{group}_{name} {at}\n"))
    });
    let values = named!(IS_TRACKED IS_PRIVATE IS_LOCAL IS_READ_ONLY IS_NARROW NEVER_WRITTEN PLAIN_READ
        ATOMIC_READ WRITE_ONCE WRITE_ANEW ATOMIC_WRITE FROM_GLOBAL FROM_LOCAL UNASSIGNED READ_ONLY);
    let kinds = ["OUT_OF_BOUNDS", "RACE", "DIVERGENCE", "UNINITIALIZED", "NAN", "KINDS"];
    let values = values.into_iter().chain(kinds.into_iter().zip(0..));
    let values = values.chain([("MOST_RECORDS", MOST_RECORDS as u32)]);
    positions.chain(values.map(|(name, value)| format!("#define CLRW_{name} {value}U\n"))).collect()
}

/// Memory that work-items share. An image counts as four bytes a pixel.
#[derive(Debug, Clone, Default)]
pub struct Shadowed {
    /// The objects that lie in it.
    pub views: Vec<Tracked>,
    /// Whether each work-group has its own.
    pub is_local: bool,
    /// The bytes that have a shadow in this run; none if it is taken to be only read.
    pub window: Option<Range<u64>>,
    /// A granule has `1 << shift` bytes.
    pub shift: u32,
    /// The bytes that nothing has written.
    pub undefined: Vec<Range<u64>>,
}

/// An object in shared memory.
#[derive(Debug, Clone, Copy)]
pub struct Tracked {
    /// The object.
    pub object: ObjectId,
    /// Where it starts there.
    pub offset: u64,
    /// Whether the host forbade kernels to write it.
    pub is_read_only: bool,
    /// Whether it is an image with fewer than four channels.
    pub is_narrow: bool,
}

/// Where an undefined value lay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Source {
    Private,
    Local,
    Global,
}

/// One work-item at one step.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Access {
    pub item: u64,
    pub step: u64,
    pub site: SiteId,
    pub writes: bool,
    pub is_atomic: bool,
}

/// One work-item's part in a finding.
#[derive(Debug, Clone)]
pub struct Noted {
    /// How many work-items have a part in it.
    pub count: u64,
    words: [u32; record::WORDS],
}

fn access(site: u32, item: u32, step: u32, kind: u32) -> Access {
    let (writes, is_atomic) = (kind >= WRITE_ONCE, kind & (ATOMIC_READ | ATOMIC_WRITE) != 0);
    Access { item: item.into(), step: step.into(), site: SiteId(site), writes, is_atomic }
}

impl Noted {
    /// What was found.
    pub fn kind(&self) -> FindingKind {
        KINDS[self.words[record::SLOT] as usize % KINDS.len()]
    }

    /// The statement at fault.
    pub fn statement(&self) -> StatementId {
        StatementId(self.words[record::SLOT] / KINDS.len() as u32)
    }

    /// Who did what. For an undefined value or a NaN, only the work-item and the step count.
    pub fn access(&self) -> Access {
        let [site, item, step, kind] =
            [record::SITE, record::ITEM, record::STEP, record::DETAIL].map(|at| self.words[at]);
        access(site, item, step, kind)
    }

    /// The object and offset of an access.
    pub fn target(&self) -> (ObjectId, i64) {
        (ObjectId(self.words[record::OBJECT]), long(&self.words[record::OFFSET..]) as i64)
    }

    /// Whether an access that is out of bounds is a store to a read-only buffer.
    pub fn is_read_only(&self) -> bool {
        self.words[record::DETAIL] == READ_ONLY
    }

    /// The statement in which an undefined value or a NaN had its effect.
    pub fn effect(&self) -> StatementId {
        StatementId(self.words[record::SITE])
    }

    /// Where an undefined value lay.
    pub fn source(&self) -> Source {
        match self.words[record::DETAIL] {
            flags if flags & FROM_LOCAL != 0 => Source::Local,
            flags if flags & FROM_GLOBAL != 0 => Source::Global,
            _ => Source::Private,
        }
    }

    /// The other access of a race, once a run has watched it.
    pub fn other(&self) -> Option<Access> {
        let [site, item, step, kind] =
            [record::OTHER_SITE, record::OTHER_ITEM, record::OTHER_STEP, record::OTHER_ACCESS]
                .map(|at| self.words[at]);
        Some(access(site.checked_sub(1)?, item, step, kind))
    }

    /// Whether that run made the same access, and none that conflicts. The shadow keeps too little to
    /// rule every such alarm out by itself.
    pub fn is_refuted(&self) -> bool {
        self.words[record::IS_SEEN] != 0 && self.other().is_none()
    }
}

/// Where the shadow of one [`Shadowed`] lies.
#[derive(Debug, Clone, Copy, Default)]
struct Planes {
    owners: usize,
    values: usize,
    granules: usize,
}

/// A run that checks.
pub struct Checking {
    /// The header.
    pub header: Header,
    memories: Vec<(Shadowed, Planes)>,
    counts: Vec<u64>,
}

/// The granules that `has` holds for, as bytes.
fn runs(memory: &Shadowed, has: impl Iterator<Item = bool>) -> Vec<Range<u64>> {
    let (window, mut runs) = (memory.window.clone().unwrap_or_default(), Vec::<Range<u64>>::new());
    for (granule, _) in (0..).zip(has).filter(|own| own.1) {
        let start = window.start + (granule << memory.shift);
        let end = window.end.min(start + (1 << memory.shift));
        match runs.last_mut().filter(|last| last.end == start) {
            Some(last) => last.end = end,
            None => runs.push(start..end),
        }
    }
    runs
}

impl Checking {
    /// Words of shadow for one granule.
    pub const GRANULE_WORDS: u64 = 3;

    /// `items` is the size of a work-group, and `groups` how many may run at once. Races that an
    /// earlier run with the same `memories` noted may be `watched`; nothing else is found then.
    pub fn new(
        mut header: Header,
        kernel: &Instrumented,
        memories: &[Shadowed],
        [items, groups]: [u64; 2],
        watched: &[Noted],
    ) -> Checking {
        let (table, base) = (&kernel.table, header.words.len());
        let mut words = vec![0; own::OBJECTS + object::WORDS * table.objects.len()];
        (words[own::FOCUS], words[own::MEMBER_BITS]) = (u32::MAX, items.max(1).ilog2() + 1);
        words[own::STATEMENTS] = (base + words.len()) as u32;
        words.extend(table.sites.iter().map(|site| site.statement.0));
        (words[own::WATCHED], words[own::WATCHES]) =
            (watched.len() as u32, (base + words.len()) as u32);
        words.extend(watched.iter().flat_map(|race| race.words));

        let mut next = base + words.len();
        let mut take = |count: usize| {
            next += count;
            next - count
        };
        let tallies = take(2 * KINDS.len() * table.statements.len());
        (words[own::TALLIES], words[own::POOL_LOCKS]) =
            (tallies as u32, take(groups as usize) as u32);
        let granules = |own: &Shadowed| {
            own.window
                .as_ref()
                .map_or(0, |at| (at.end - at.start).div_ceil(1 << own.shift) as usize)
        };
        let locals = memories.iter().filter(|own| own.is_local).map(granules).sum::<usize>().max(1);
        let (mut placed, mut local, mut marks) = (Vec::new(), 0, Vec::new());
        for memory in memories {
            let (granules, window) = (granules(memory), memory.window.clone().unwrap_or_default());
            let planes = match memory.is_local {
                true => Planes { owners: 2 * local, values: 2 * locals + local, granules },
                false => Planes { owners: take(2 * granules), values: take(granules), granules },
            };
            local += if memory.is_local { granules } else { 0 };
            for run in &memory.undefined {
                // A granule that is partly written counts as defined.
                let [start, end] =
                    [run.start, run.end].map(|at| at.clamp(window.start, window.end));
                let first = (start - window.start).div_ceil(1 << memory.shift) as usize;
                let last = if end == window.end {
                    granules
                } else {
                    ((end - window.start) >> memory.shift) as usize
                };
                marks.extend(
                    (first < last)
                        .then(|| (planes.values + first..planes.values + last, NEVER_WRITTEN)),
                );
            }
            for view in &memory.views {
                let is_aligned = view.offset.is_multiple_of(1 << memory.shift);
                let described = Self::described(&mut words, view.object);
                described[object::FLAGS] = [
                    (memory.window.is_some() && is_aligned, IS_TRACKED),
                    (true, IS_CONST),
                    (memory.is_local, IS_LOCAL),
                    (view.is_read_only, IS_READ_ONLY),
                    (view.is_narrow, IS_NARROW),
                ]
                .into_iter()
                .map(|(holds, flag)| if holds { flag } else { 0 })
                .sum();
                let bias = (view.offset >> memory.shift).wrapping_sub(window.start >> memory.shift);
                Self::place(described, memory.shift, planes, bias);
            }
            placed.push((memory.clone(), planes));
        }
        for private in &kernel.shadows {
            let described = Self::described(&mut words, private.object);
            described[object::FLAGS] = IS_TRACKED | IS_PRIVATE;
            let planes =
                Planes { owners: 0, values: private.words.start, granules: private.words.len() };
            Self::place(described, private.shift, planes, 0);
        }
        let records = take(MOST_RECORDS * record::WORDS);
        (words[own::RECORDS], words[own::POOL]) =
            (records as u32, take(3 * locals * groups as usize) as u32);
        (words[own::POOL_SIZE], words[own::LOCAL_GRANULES]) = (groups as u32, locals as u32);

        header.words.extend(words);
        header.fills = [(tallies..records, 0)].into_iter().chain(marks).collect();
        header.buffer_words = next;
        Checking {
            header,
            memories: placed,
            counts: watched.iter().map(|race| race.count).collect(),
        }
    }

    fn described(words: &mut [u32], id: ObjectId) -> &mut [u32] {
        &mut words[own::OBJECTS + object::WORDS * id.0 as usize..][..object::WORDS]
    }

    fn place(described: &mut [u32], shift: u32, planes: Planes, bias: u64) {
        (described[object::SHIFT], described[object::GRANULES]) = (shift, planes.granules as u32);
        (described[object::OWNERS], described[object::VALUES]) =
            (planes.owners as u32, planes.values as u32);
        described[object::BIAS..][..2].copy_from_slice(&halves(bias));
    }

    /// Has all that one work-item finds recorded. With `is_strict`, stores of the same value race too.
    pub fn tune(&mut self, focus: Option<u64>, is_strict: bool) {
        let words = &mut self.header.words[self.header.own_at..];
        words[own::FOCUS] = focus.and_then(|item| item.try_into().ok()).unwrap_or(u32::MAX);
        words[own::IS_STRICT] = is_strict.into();
    }

    fn has(&self, memory: usize, flag: usize) -> bool {
        let word = |view: &Tracked| own::OBJECTS + object::WORDS * view.object.0 as usize + flag;
        self.memories[memory].0.views.iter().any(|view| self.header.own()[word(view)] != 0)
    }

    /// Whether some access to the memory at this index needed a shadow, or a finer one.
    pub fn is_coarse(&self, memory: usize) -> bool {
        self.has(memory, object::IS_COARSE)
    }

    /// Whether something with no hooks may have written any of it.
    pub fn is_clobbered(&self, memory: usize) -> bool {
        self.has(memory, object::IS_CLOBBERED)
    }

    /// Whether anything was found.
    pub fn has_records(&self) -> bool {
        self.header.own()[own::USED] > 0
    }

    /// Whether an undefined value was copied to global memory.
    pub fn has_undefined(&self) -> bool {
        self.header.own()[own::HAS_UNDEFINED] != 0
    }

    /// The least work-item's record of each finding in `buffer`, and those of the focus.
    pub fn noted(&self, buffer: &[u32]) -> Vec<Noted> {
        let (own, mut least) = (self.header.own(), BTreeMap::<_, &[u32; record::WORDS]>::new());
        let records = buffer[own[own::RECORDS] as usize..].as_chunks::<{ record::WORDS }>().0;
        for words in &records[..MOST_RECORDS.min(own[own::USED] as usize)] {
            let key = (words[record::SLOT], words[record::ITEM] == own[own::FOCUS]);
            let known = least.entry(key).or_insert(words);
            *known = std::cmp::max_by_key(*known, words, |own| own[record::RANK]);
        }
        let count = |slot: u32| buffer.get((own[own::TALLIES] + 2 * slot) as usize).copied();
        let noted = |words: &[u32; record::WORDS]| {
            Some(Noted { count: count(words[record::SLOT])?.into(), words: *words })
        };
        least.into_values().filter_map(noted).collect()
    }

    /// The races that were watched, with what the run has added.
    pub fn watched(&self) -> Vec<Noted> {
        let records = self.header.words[self.header.own()[own::WATCHES] as usize..].as_chunks().0;
        records.iter().zip(&self.counts).map(|(&words, &count)| Noted { count, words }).collect()
    }

    /// The bytes in the window of a global memory that are undefined after the run.
    pub fn undefined(&self, buffer: &[u32], memory: usize) -> Vec<Range<u64>> {
        let (memory, planes) = &self.memories[memory];
        let values = &buffer[planes.values..][..planes.granules];
        runs(memory, values.iter().map(|word| word & NEVER_WRITTEN == NEVER_WRITTEN))
    }

    /// Those that it read, and those that it wrote.
    pub fn footprint(&self, buffer: &[u32], memory: usize) -> [Vec<Range<u64>>; 2] {
        let (memory, planes) = &self.memories[memory];
        let owners = || buffer[planes.owners..][..2 * planes.granules].iter().step_by(2);
        [PLAIN_READ | ATOMIC_READ, WRITE_ONCE | WRITE_ANEW | ATOMIC_WRITE]
            .map(|kinds| runs(memory, owners().map(|word| word & kinds != 0)))
    }
}
