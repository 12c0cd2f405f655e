//! The global memory that neither the host nor a kernel has written, from command to command.
//!
//! A snapshot does not count, since it holds whatever garbage the device had.

use super::History;
use crate::{BufferId, Memory, Op, Region, Result};
use opencl_sys::CL_MAP_READ;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// For each root, the bytes that nothing has written.
#[derive(Default, Clone)]
pub struct Undefined(FxHashMap<BufferId, RangeSet<u64>>);

impl Undefined {
    /// The undefined bytes of `root`.
    pub fn of(&mut self, root: &Memory) -> &mut RangeSet<u64> {
        let whole = || RangeSet::from_iter(Some(0..root.size).filter(|all| !all.is_empty()));
        self.0.entry(root.id).or_insert_with(whole)
    }

    fn define(&mut self, history: &History, region: &Region) -> Result<()> {
        let (root, rows) = history.locate(region)?;
        let own = self.of(root);
        if !own.is_empty() {
            rows.runs().for_each(|run| own.remove(run));
        }
        Ok(())
    }

    fn copy(&mut self, history: &History, from: &Region, to: &Region) -> Result<()> {
        let ((source, rows), (target, places)) = (history.locate(from)?, history.locate(to)?);
        let (own, mut packed, mut done) = (self.of(source), RangeSet::new(), 0);
        for run in rows.runs().take(if own.is_empty() { 0 } else { usize::MAX }) {
            packed.extend(
                within(own, &run)
                    .map(|part| part.start - run.start + done..part.end - run.start + done),
            );
            done += run.end - run.start;
        }
        self.define(history, to)?;
        done = 0;
        for run in places.runs().take(if packed.is_empty() { 0 } else { usize::MAX }) {
            let own = done..done + run.end - run.start;
            self.of(target).extend(
                within(&packed, &own)
                    .map(|part| part.start - done + run.start..part.end - done + run.start),
            );
            done = own.end;
        }
        Ok(())
    }

    /// Takes in a command. A dispatch counts as writing all that it may.
    pub fn follow(&mut self, history: &History, op: &Op) -> Result<()> {
        match op {
            Op::Write { to, .. } | Op::Fill { to, .. } => self.define(history, to)?,
            Op::Read { from, map } if map & !CL_MAP_READ != 0 => self.define(history, from)?,
            Op::Copy { from, to } => self.copy(history, from, to)?,
            Op::Dispatch(dispatch) => {
                for (_, id) in dispatch.memories() {
                    let memory = history.memory(id)?;
                    if memory.is_writable() {
                        self.define(history, &memory.whole())?;
                    }
                }
            }
            Op::Free(root) => _ = self.0.remove(root),
            _ => {}
        }
        Ok(())
    }
}

/// The parts of `set` that lie in `range`.
pub fn within<'s>(
    set: &'s RangeSet<u64>,
    range: &'s Range<u64>,
) -> impl Iterator<Item = Range<u64>> + 's {
    set.overlapping(range).map(|run| run.start.max(range.start)..run.end.min(range.end))
}
