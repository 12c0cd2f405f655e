//! What the trace stores of device memory at one moment.

use super::History;
use crate::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Where a run of bytes comes from. The number is the offset of its first byte in the source.
#[derive(Debug, Clone)]
enum Origin {
    Data(Arc<Blob>, u64),
    Pattern(Arc<[u8]>, u64),
    /// The device computed them, and only a replay can tell what they were.
    Device,
    /// Nothing ever wrote them.
    Unwritten,
}

impl Origin {
    fn skip(&self, bytes: u64) -> Origin {
        match self {
            Origin::Data(blob, offset) => Origin::Data(blob.clone(), offset + bytes),
            Origin::Pattern(pattern, offset) => Origin::Pattern(pattern.clone(), offset + bytes),
            other => other.clone(),
        }
    }
}

/// One root, as runs that each end where the next starts.
#[derive(Debug, Clone)]
struct Root {
    runs: BTreeMap<u64, Origin>,
    /// How many bytes only the device knows.
    unknown: u64,
    /// The position from which a replay rebuilds those bytes.
    since: usize,
}

impl Root {
    fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Origin)> {
        let first = self
            .runs
            .range(..=range.start)
            .next_back()
            .map(|(start, origin)| (range.start, origin.skip(range.start - start)));
        let rest = self
            .runs
            .range(range.start + 1..range.end.max(range.start + 1))
            .map(|(&start, origin)| (start, origin.clone()));
        let mut starts = first.into_iter().chain(rest).peekable();
        std::iter::from_fn(move || {
            let (start, origin) = starts.next()?;
            Some((start..starts.peek().map_or(range.end, |next| next.0), origin))
        })
    }

    fn set(&mut self, range: Range<u64>, origin: Origin) {
        let replaced: Vec<_> = self.pieces(range.clone()).collect();
        let after = self.pieces(range.end..range.end).next();
        for (piece, old) in replaced {
            self.runs.remove(&piece.start);
            self.unknown -= if matches!(old, Origin::Device) { piece.end - piece.start } else { 0 };
        }
        self.runs.extend(after.map(|(_, origin)| (range.end, origin)));
        self.unknown += if matches!(origin, Origin::Device) { range.end - range.start } else { 0 };
        self.runs.insert(range.start, origin);
    }
}

/// For each root, which bytes are stored, which only the device knew, and which nothing wrote.
/// Feed it each command of the schedule through [`Contents::begin`] and [`Contents::finish`].
#[derive(Debug, Clone, Default)]
pub struct Contents {
    roots: FxHashMap<BufferId, Root>,
}

impl Contents {
    fn root(&mut self, id: BufferId) -> &mut Root {
        self.roots.entry(id).or_insert_with(|| Root {
            runs: BTreeMap::from([(0, Origin::Unwritten)]),
            unknown: 0,
            since: 0,
        })
    }

    fn pieces(&self, root: BufferId, rows: Rows) -> impl Iterator<Item = (Range<u64>, Origin)> {
        let root = self.roots.get(&root);
        rows.runs().flat_map(move |run| {
            let untouched = root.is_none().then(|| (run.clone(), Origin::Unwritten));
            root.map(|root| root.pieces(run)).into_iter().flatten().chain(untouched)
        })
    }

    /// The position from which a replay must run to rebuild `root`; none if all of it is stored.
    pub fn since(&self, root: BufferId) -> Option<usize> {
        self.roots.get(&root).filter(|root| root.unknown > 0).map(|root| root.since)
    }

    /// Whether these bytes can be had without a device.
    pub fn is_known(&self, root: BufferId, rows: Rows) -> bool {
        self.since(root).is_none()
            || self.pieces(root, rows).all(|piece| !matches!(piece.1, Origin::Device))
    }

    /// The parts of these bytes that nothing has written and no snapshot holds.
    pub fn unwritten(&self, root: BufferId, rows: Rows) -> Vec<Range<u64>> {
        self.pieces(root, rows)
            .filter(|piece| matches!(piece.1, Origin::Unwritten))
            .map(|piece| piece.0)
            .collect()
    }

    /// The stored bytes, as packed rows. All others are zero.
    pub fn read(&self, trace: &Trace, root: BufferId, rows: Rows) -> Result<Vec<u8>> {
        let mut bytes = limits::zeroed(rows.bytes())?;
        self.read_into(trace, root, rows, None, &mut bytes)?;
        Ok(bytes)
    }

    /// Copies the stored bytes to `rest`, as packed rows. All others become `filler`, if given.
    pub fn read_into(
        &self,
        trace: &Trace,
        root: BufferId,
        rows: Rows,
        filler: Option<u8>,
        mut rest: &mut [u8],
    ) -> Result<()> {
        for (piece, origin) in self.pieces(root, rows) {
            let out = rest.split_off_mut(..(piece.end - piece.start) as usize).unwrap_or_default();
            match origin {
                Origin::Data(blob, offset) => trace.read_into(&blob, offset, out)?,
                Origin::Pattern(pattern, offset) => {
                    let mut turned = pattern.to_vec();
                    turned.rotate_left(offset as usize % pattern.len());
                    out.chunks_mut(turned.len())
                        .for_each(|part| part.copy_from_slice(&turned[..part.len()]));
                }
                Origin::Device | Origin::Unwritten => {
                    filler.into_iter().for_each(|byte| out.fill(byte))
                }
            }
        }
        Ok(())
    }

    /// Lays `pieces`, each a length and an origin, into `region` one after another. `since` is
    /// where a replay of those that come from the device starts.
    fn lay(
        &mut self,
        history: &History,
        region: &Region,
        since: usize,
        pieces: &[(u64, Origin)],
    ) -> Result<()> {
        let (memory, rows) = history.locate(region)?;
        let root = self.root(memory.id);
        root.since = if root.unknown > 0 { root.since.min(since) } else { since };
        let (mut pieces, mut used) = (pieces, 0);
        for mut run in rows.runs() {
            while let (false, [(length, origin), rest @ ..]) = (run.is_empty(), pieces) {
                let part = (length - used).min(run.end - run.start);
                root.set(run.start..run.start + part, origin.skip(used));
                run.start += part;
                used += part;
                if used == *length {
                    (pieces, used) = (rest, 0);
                }
            }
        }
        Ok(())
    }

    fn store(&mut self, history: &History, region: &Region, data: &Blob) -> Result<()> {
        if history.locate(region)?.1.bytes() != data.size() {
            return Err(Error::damaged(format!(
                "data for buffer {} has the wrong size",
                region.memory
            )));
        }
        self.lay(
            history,
            region,
            usize::MAX,
            &[(data.size(), Origin::Data(Arc::new(data.clone()), 0))],
        )
    }

    fn capture(&mut self, history: &History, command: &Command, before: bool) -> Result<()> {
        let mut kept = history.captures(command.id, before).filter(|capture| capture.1.is_kept());
        kept.try_for_each(|(region, data)| self.store(history, region, data))
    }

    /// Takes in the snapshots from before `command`.
    pub fn begin(&mut self, history: &History, command: &Command) -> Result<()> {
        self.capture(history, command, true)
    }

    /// The position from which a replay must run to rebuild the inputs of `dispatch`.
    pub fn inputs_since(&self, history: &History, dispatch: &Dispatch) -> Option<usize> {
        dispatch.memories().filter_map(|(_, id)| self.since(history.memory(id).ok()?.root)).min()
    }

    /// Takes in the effect of the `command` at `position`, and what was captured after it.
    pub fn finish(&mut self, history: &History, command: &Command, position: usize) -> Result<()> {
        let computed = [(u64::MAX, Origin::Device)];
        match &command.op {
            Op::Write { to, data: Some(data), .. } => self.store(history, to, data)?,
            Op::Fill { to, pattern }
                if history.memory(to.memory)?.image.is_none() && !pattern.is_empty() =>
            {
                self.lay(
                    history,
                    to,
                    usize::MAX,
                    &[(u64::MAX, Origin::Pattern(pattern[..].into(), 0))],
                )?;
            }
            Op::Write { to, .. } | Op::Fill { to, .. } => {
                self.lay(history, to, position, &computed)?
            }
            Op::Copy { from, to } => {
                let (source, rows) = history.locate(from)?;
                let pieces: Vec<_> = self
                    .pieces(source.id, rows)
                    .map(|(run, origin)| (run.end - run.start, origin))
                    .collect();
                self.lay(history, to, self.since(source.id).unwrap_or(usize::MAX), &pieces)?;
            }
            Op::Dispatch(dispatch) => {
                let since = self.inputs_since(history, dispatch).unwrap_or(position);
                for memory in dispatch
                    .memories()
                    .filter_map(|(_, id)| history.memory(id).ok())
                    .filter(|m| m.is_writable())
                {
                    let size = history.memory(memory.root)?.size;
                    let root = self.root(memory.root);
                    if root.unknown == size {
                        root.since = since;
                    } else {
                        self.lay(history, &memory.whole(), since, &computed)?;
                    }
                }
            }
            Op::Free(root) => _ = self.roots.remove(root),
            _ => {}
        }
        self.capture(history, command, false)
    }
}
