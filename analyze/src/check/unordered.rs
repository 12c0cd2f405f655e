//! The host's own races. The order of its commands gives pairs that may clash, and what the
//! dispatches among them really accessed tells which do.

use super::clock::{Order, Tick};
use crate::Result;
use clrewind_format::history::History;
use clrewind_format::*;
use clrewind_replay::Footprint;
use opencl_sys::{CL_MAP_READ, CL_MAP_WRITE_INVALIDATE_REGION, CL_MEM_SVM_FINE_GRAIN_BUFFER};
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The most open reads, and open writes, of one buffer that are remembered.
const MOST_OPEN: usize = 4096;
/// Of the same two kernels or transfers on one buffer, this many pairs are examined.
pub const MOST_PAIRS: usize = 256;

/// What one command may do to one buffer.
#[derive(Debug, Clone, Copy)]
pub struct Use {
    pub call: CallIndex,
    pub queue: QueueId,
    pub dispatch: Option<(DispatchId, KernelId)>,
    /// For a dispatch, the position of the argument.
    pub argument: usize,
    rows: Rows,
    writes: bool,
    tick: Tick,
}

/// Two uses with no order, or a mapping and a dispatch while it lasts.
#[derive(Debug, Clone, Copy)]
pub struct Suspect {
    pub root: BufferId,
    pub uses: [Use; 2],
    pub is_mapped: bool,
}

/// Bytes that both access, and whether each writes them.
pub struct Clash {
    pub bytes: Range<u64>,
    pub writes: [bool; 2],
}

#[derive(Default)]
struct Open {
    reads: Vec<Use>,
    writes: Vec<Use>,
    mappings: Vec<(Region, Use)>,
}

fn overlap(a: Rows, b: Rows) -> bool {
    a.span().start < b.span().end && b.span().start < a.span().end
}

/// The regions that a command accesses, each with its argument and whether it may write.
fn accesses(history: &History, op: &Op) -> Result<Vec<(Region, usize, bool)>> {
    Ok(match op {
        Op::Write { to, .. } | Op::Fill { to, .. } => vec![(*to, 0, true)],
        Op::Read { from, map } if map & CL_MAP_WRITE_INVALIDATE_REGION == 0 => {
            vec![(*from, 0, false)]
        }
        Op::Copy { from, to } => vec![(*from, 0, false), (*to, 0, true)],
        Op::Dispatch(dispatch) => {
            let params = &history.kernel(dispatch.kernel)?.params;
            let access = |(index, id): (usize, BufferId)| {
                let (memory, is_const) =
                    (history.memory(id)?, params.get(index).is_some_and(|own| own.is_const));
                Ok((memory.whole(), index, memory.is_writable() && !is_const))
            };
            dispatch.memories().map(access).collect::<Result<_>>()?
        }
        _ => Vec::new(),
    })
}

/// The pairs that may clash, and how many more were left out.
pub fn suspects(history: &History) -> Result<(Vec<Suspect>, u64)> {
    let commands = || history.schedule().map_while(|command| command.ok());
    // A write that comes with another command is the recorder's own.
    let (mut awaited, mut shared_calls, mut last) =
        (FxHashSet::default(), FxHashSet::default(), None);
    for command in commands() {
        awaited.extend(&command.waits);
        if command.queue != QueueId(0) {
            shared_calls.extend(last.replace(command.call).filter(|&call| call == command.call));
        }
    }
    let (mut order, mut roots) = (Order::new(awaited), FxHashMap::<BufferId, Open>::default());
    let (mut found, mut counts, mut left_out) = (Vec::new(), FxHashMap::<_, usize>::default(), 0);
    for command in commands() {
        let clock = order.begin(history, &command);
        let is_own = command.queue == QueueId(0)
            || (matches!(command.op, Op::Write { .. }) && shared_calls.contains(&command.call));
        let dispatch =
            if let Op::Dispatch(own) = &command.op { Some((own.id, own.kernel)) } else { None };
        let using = |rows, argument, writes| Use {
            call: command.call,
            queue: command.queue,
            dispatch,
            argument,
            rows,
            writes,
            tick: clock.tick,
        };
        for (region, argument, writes) in
            accesses(history, &command.op)?.into_iter().filter(|_| !is_own)
        {
            let (root, rows) = history.locate(&region)?;
            let (open, new) = (roots.entry(root.id).or_default(), using(rows, argument, writes));
            let mut suspect = |old: &Use, is_mapped| {
                if old.call != new.call && (old.writes || writes) && overlap(old.rows, rows) {
                    let kernels = [old, &new].map(|own| own.dispatch.map(|own| own.1));
                    let count = counts.entry((root.id, kernels, is_mapped)).or_default();
                    *count += 1;
                    left_out += u64::from(*count > MOST_PAIRS);
                    found.extend((*count <= MOST_PAIRS).then_some(Suspect {
                        root: root.id,
                        uses: [*old, new],
                        is_mapped,
                    }));
                }
            };
            open.mappings
                .iter()
                .filter(|_| dispatch.is_some())
                .for_each(|own| suspect(&own.1, true));
            let unordered = open.writes.iter().chain(open.reads.iter().filter(|_| writes));
            unordered
                .filter(|old| !order.follows(&clock, old.tick))
                .for_each(|old| suspect(old, false));
            let list = if writes { &mut open.writes } else { &mut open.reads };
            // What is sure to do the same before this one need not be kept. A kernel may do anything.
            let is_repeated = |old: &Use| {
                old.tick.chain == new.tick.chain
                    && old.rows == rows
                    && old.dispatch.or(dispatch).is_none()
            };
            if list.len() == list.capacity() {
                list.retain(|old| !order.is_past(old.tick) && !is_repeated(old));
                list.drain(..list.len().saturating_sub(MOST_OPEN / 2));
                list.reserve(list.len() + 4);
            }
            list.push(new);
        }
        match &command.op {
            Op::Read { from, map: map @ 1.. } => {
                let (root, rows) = history.locate(from)?;
                let mapping = (root.address == 0 || root.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0)
                    .then_some(*from);
                roots
                    .entry(root.id)
                    .or_default()
                    .mappings
                    .extend(mapping.map(|from| (from, using(rows, 0, *map != CL_MAP_READ))));
            }
            Op::Unmap(region) | Op::Write { to: region, unmap: true, .. } => {
                let mappings =
                    &mut roots.entry(history.root(region.memory)?.id).or_default().mappings;
                let writes = matches!(command.op, Op::Write { .. });
                mappings
                    .iter()
                    .rposition(|own| own.0 == *region && own.1.writes == writes)
                    .map(|at| mappings.remove(at));
            }
            Op::Free(root) => _ = roots.remove(root),
            _ => {}
        }
        order.end(&command, &clock);
    }
    Ok((found, left_out))
}

/// Whether the host leaves any two commands unordered that may clash. Only `check` can tell if they do.
pub fn may_race(history: &History) -> Result<bool> {
    Ok(history.notes.run.extent.is_empty() && !suspects(history)?.0.is_empty())
}

impl Suspect {
    /// The dispatches among the two.
    pub fn dispatches(&self) -> impl DoubleEndedIterator<Item = DispatchId> + use<> {
        self.uses.map(|own| own.dispatch).into_iter().flatten().map(|own| own.0)
    }

    /// Where they clash, if they do. Fails for want of a dispatch's `footprints`.
    pub fn clash(
        &self,
        footprints: &FxHashMap<u64, Vec<Footprint>>,
    ) -> Result<Option<Clash>, DispatchId> {
        let sets = |own: &Use| {
            let Some((id, _)) = own.dispatch else {
                let (bytes, none) = (RangeSet::from_iter(own.rows.runs()), RangeSet::new());
                return Ok(if own.writes { [none, bytes] } else { [bytes, none] });
            };
            let parts = || {
                footprints.get(&id.0).into_iter().flatten().filter(|own| own.root == self.root.0)
            };
            parts().next().ok_or(id)?;
            let set = |runs: fn(&Footprint) -> &Vec<Range<u64>>| {
                parts().flat_map(runs).filter(|run| !run.is_empty()).cloned().collect()
            };
            Ok([set(|own| &own.reads), set(|own| &own.writes)])
        };
        let [first, second]: [[RangeSet<u64>; 2]; 2] = [sets(&self.uses[0])?, sets(&self.uses[1])?];
        Ok([[true, false], [false, true], [true, true]].into_iter().find_map(|writes| {
            let bytes = first[usize::from(writes[0])]
                .intersection(&second[usize::from(writes[1])])
                .next()?;
            Some(Clash { bytes, writes })
        }))
    }
}
