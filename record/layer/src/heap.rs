//! The blocks of the C library's `malloc`, as glibc lays them out.
//!
//! Each block follows a word with its size and three flags, so a heap can be walked from its start. Other
//! threads change it meanwhile, so it is read through a file, where a lost page is an error and no signal.

use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

const PREVIOUS_IN_USE: u64 = 1;
const MAPPED: u64 = 2;
const OF_A_THREAD: u64 = 4;
const FLAGS: u64 = 7;

/// A block's memory starts this far into it, and ends with the first word of the next.
const HEADER: u64 = 16;
const PAGE: u64 = 4096;
const WALKS: usize = 32;
/// The heap of a thread starts at a multiple of this, with less than a page of bookkeeping.
const THREAD_HEAP: u64 = 64 << 20;

pub struct Heap {
    memory: BufReader<File>,
    position: u64,
    /// The mappings that can be written, with their names.
    mappings: Vec<(Range<u64>, String)>,
    /// For each heap, where its blocks start, as far as it has been walked.
    walked: FxHashMap<u64, Vec<u64>>,
}

impl Heap {
    pub fn open() -> Option<Heap> {
        let mapping = |line: &str| {
            let fields = Vec::from_iter(line.split_whitespace());
            let (start, end) = fields.first()?.split_once('-')?;
            let span = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            fields
                .get(1)?
                .starts_with("rw")
                .then(|| (span, fields.get(5).unwrap_or(&"").to_string()))
        };
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let mappings = String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect();
        Some(Heap {
            memory: BufReader::new(File::open("/proc/self/mem").ok()?),
            position: 0,
            walked: FxHashMap::default(),
            mappings,
        })
    }

    fn mapping(&self, address: u64) -> Option<&(Range<u64>, String)> {
        let at = self.mappings.partition_point(|mapping| mapping.0.end <= address);
        self.mappings.get(at).filter(|mapping| mapping.0.contains(&address))
    }

    /// Whether a word could be a pointer to the program's data.
    pub fn is_address(&self, word: u64) -> bool {
        self.mapping(word).is_some()
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        let read = self.memory.seek_relative(address.wrapping_sub(self.position) as i64);
        let read = read.and_then(|()| self.memory.read_exact(&mut word));
        self.position =
            if read.is_ok() { address + 8 } else { self.memory.seek(SeekFrom::Start(0)).ok()? };
        read.ok().map(|()| u64::from_ne_bytes(word))
    }

    /// The size and the flags of the block at `start`.
    fn header(&mut self, start: u64) -> Option<(u64, u64)> {
        self.word(start.checked_add(8)?).map(|word| (word & !FLAGS, word & FLAGS))
    }

    /// Goes on from the last of `starts` to the block at `address`, and returns its start and that of the next.
    fn step_to(&mut self, starts: &mut Vec<u64>, address: u64) -> Option<[u64; 2]> {
        self.position = self.memory.seek(SeekFrom::Start(0)).ok()?;
        while let Some(&last) = starts.last().filter(|&&last| last + 8 <= address) {
            let (size, flags) = self.header(last)?;
            let is_sound = size >= HEADER && size % HEADER == 0 && flags & MAPPED == 0;
            starts.push(last.checked_add(size).filter(|&next| is_sound && self.is_address(next))?);
        }
        let after = starts.partition_point(|&start| start + 8 <= address);
        Some([starts[after.saturating_sub(1)], starts[after]])
    }

    /// The block in use at `address`, in the heap whose first block is at `first`. Another thread's change can
    /// lead a walk astray, so several in a row must agree.
    fn walk(&mut self, first: u64, address: u64) -> Option<Range<u64>> {
        let mut starts = self.walked.remove(&first).unwrap_or(vec![first]);
        let (known, mut last) = (starts.len(), [None; 3]);
        let found = (0..WALKS).find_map(|turn| {
            starts.truncate(known);
            last[turn % 3] = self.step_to(&mut starts, address);
            last[0].filter(|_| last == [last[0]; 3])
        });
        let found = found
            .filter(|&[_, next]| self.header(next).is_some_and(|own| own.1 & PREVIOUS_IN_USE != 0));
        // A later walk goes on from this block, which stays where it is.
        starts.truncate(if found.is_some() { known.max(starts.len() - 1) } else { known });
        self.walked.insert(first, starts);
        found.map(|[start, next]| start + HEADER..next + 8)
    }

    /// The memory of the block in use that `address` lies in.
    pub fn block_at(&mut self, address: u64) -> Option<Range<u64>> {
        let (span, name) = self.mapping(address)?.clone();
        let found = match name.as_str() {
            "[heap]" => self.walk(self.mappings.iter().find(|own| own.1 == name)?.0.start, address),
            "" => self.in_thread_heap(&span, address).or_else(|| self.mapped_alone(&span, address)),
            _ => None,
        };
        found.filter(|block| block.contains(&address))
    }

    fn in_thread_heap(&mut self, span: &Range<u64>, address: u64) -> Option<Range<u64>> {
        let base = Some(address & !(THREAD_HEAP - 1)).filter(|base| span.contains(base))?;
        // It starts with a pointer to its arena, which lies near the start of such a heap.
        let arena = self.word(base).filter(|&arena| {
            (1..PAGE).contains(&(arena % THREAD_HEAP)) && self.is_address(arena)
        })?;
        // An arena's bits for its bins can pass for a header. It ends with two sizes in whole pages.
        let mut is_size = |at| {
            self.word(at).is_some_and(|word| word % PAGE == 0 && (PAGE..1 << 40).contains(&word))
        };
        let from = match (base..base + PAGE).contains(&arena) {
            true => (arena..base + PAGE)
                .step_by(8)
                .find(|&at| is_size(at) && is_size(at + 8))?
                .next_multiple_of(HEADER),
            false => base,
        };
        (from..base + PAGE).step_by(HEADER as usize).find_map(|start| {
            let (size, flags) = self.header(start)?;
            let may_be_first = flags & !OF_A_THREAD == PREVIOUS_IN_USE
                && (2 * HEADER..THREAD_HEAP).contains(&size);
            may_be_first.then(|| self.walk(start, address))?
        })
    }

    /// A large block has pages of its own. The system joins those of neighbours into one mapping.
    fn mapped_alone(&mut self, span: &Range<u64>, address: u64) -> Option<Range<u64>> {
        let mut start = span.start;
        while start <= address {
            let (before, (size, flags)) = (self.word(start)?, self.header(start)?);
            let is_block = (before, flags, size % PAGE) == (0, MAPPED, 0)
                && (1..=span.end - start).contains(&size);
            if is_block && address < start + size {
                return Some(start + HEADER..start + size);
            }
            start += if is_block { size } else { PAGE };
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_leads_to_its_own_block_and_no_further() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut blocks =
            Vec::from_iter((0..200).map(|at| vec![0u64; random.usize(1..2 << (at % 18))]));
        // Their contents look like the headers of blocks.
        blocks.iter_mut().flatten().for_each(|word| {
            *word = [0, PAGE | MAPPED, 32 | OF_A_THREAD | PREVIOUS_IN_USE][random.usize(..3)]
        });
        let mut heap = Heap::open().unwrap();
        for block in &blocks {
            let (start, size) = (block.as_ptr() as u64, 8 * block.len() as u64);
            let found = heap.block_at(start + random.u64(..size)).unwrap();
            assert_eq!(found.start, start);
            assert!(
                (size..size + PAGE + HEADER).contains(&(found.end - start)),
                "{size} bytes in {found:x?}"
            );
        }
        assert_eq!(heap.block_at(&raw const random as u64), None);
    }

    #[test]
    fn a_block_is_found_while_another_thread_frees_its_neighbours() {
        let (sender, receiver) = std::sync::mpsc::sync_channel::<Vec<u8>>(200);
        let mut random = fastrand::Rng::with_seed(2);
        std::thread::spawn(move || receiver.iter().for_each(|mut block| block.fill(0xEE)));
        for _ in 0..500 {
            (0..200).for_each(|_| sender.send(vec![0xEE; random.usize(1..20_000)]).unwrap());
            let block = vec![1u8; random.usize(1..20_000)];
            let found = Heap::open().unwrap().block_at(block.as_ptr() as u64);
            assert_eq!(found.map(|own| own.start), Some(block.as_ptr() as u64));
        }
    }
}
