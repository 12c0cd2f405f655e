//! Memory that the program never wrote. It holds whatever was there before, which may be the program's
//! other data, so it is zeroed unless a dispatch reads it.

use crate::{Error, Excerpt, Result};
use clrewind_format::history::{History, Survey, Undefined, within};
use clrewind_format::{BufferId, Memory, Op};
use clrewind_replay::{CheckPlan, Footprint, Replayer};
use rangemap::RangeSet;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Of the earlier dispatches that may write such memory, this many at either end are asked what they do.
const ASKED_WRITERS: usize = 4;

type Bytes = BTreeMap<BufferId, RangeSet<u64>>;
type Footprints = BTreeMap<u64, Vec<Footprint>>;

/// The unwritten bytes of each input when the excerpt first uses it, and the dispatches before that may
/// write some. One with no footprint counts as writing all that it may, or if `is_wary` nothing.
fn unwritten(
    excerpt: &Excerpt,
    history: &History,
    known: &Footprints,
    is_wary: bool,
) -> Result<(Bytes, Vec<u64>)> {
    let chosen: BTreeSet<_> = excerpt.dispatches().map(|own| own.id).collect();
    let (mut undefined, mut found, mut writers) =
        (Undefined::default(), BTreeMap::new(), Vec::new());
    for command in history.schedule() {
        let command = command?;
        let Op::Dispatch(dispatch) = &command.op else {
            undefined.follow(history, &command.op)?;
            continue;
        };
        for (_, id) in dispatch.memories().filter(|_| chosen.contains(&dispatch.id)) {
            let root = history.root(id)?;
            found.entry(root.id).or_insert_with(|| undefined.of(root).clone());
        }
        if found.len() == excerpt.inputs.len() {
            break;
        }
        let mut is_open = |own: &(usize, &Memory)| {
            excerpt.inputs.contains_key(&own.1.root)
                && history.root(own.1.id).is_ok_and(|root| !undefined.of(root).is_empty())
        };
        writers.extend(history.outputs(dispatch).iter().any(&mut is_open).then_some(dispatch.id.0));
        match known.get(&dispatch.id.0) {
            Some(footprints) => {
                for own in footprints {
                    let left = undefined.of(history.memory(BufferId(own.root))?);
                    own.writes.iter().for_each(|run| left.remove(run.clone()));
                }
            }
            // What the excerpt has no part in is taken as written, so that copies from it are.
            None if is_wary => {
                let others = history
                    .outputs(dispatch)
                    .into_iter()
                    .filter(|own| !excerpt.inputs.contains_key(&own.1.root));
                others
                    .map(|own| history.root(own.1.id))
                    .try_for_each(|root| root.map(|root| undefined.of(root).clear()))?;
            }
            None => undefined.follow(history, &command.op)?,
        }
    }
    Ok((found, writers))
}

fn part(bytes: &mut [u8], run: Range<u64>, start: u64) -> &mut [u8] {
    bytes.get_mut((run.start - start) as usize..(run.end - start) as usize).unwrap_or_default()
}

pub fn clear(
    excerpt: &mut Excerpt,
    run @ (history, _): (&History, &Survey),
    replayer: Option<&mut Replayer>,
) -> Result<()> {
    let (open, writers) = unwritten(excerpt, history, &Footprints::new(), true)?;
    if open.values().all(RangeSet::is_empty) {
        return Ok(());
    }
    let (chosen, mut known) =
        (Vec::from_iter(excerpt.dispatches().map(|own| own.id.0)), Footprints::new());
    let ends = writers.iter().take(ASKED_WRITERS).chain(writers.iter().rev().take(ASKED_WRITERS));
    let asked: BTreeSet<_> = ends.chain(&chosen).copied().collect();
    let plan = CheckPlan { dispatches: asked.clone(), footprints: asked, ..CheckPlan::default() };
    if let Some(replayer) = replayer {
        replayer.check(run, plan, |checked| {
            let is_whole = |all: &Vec<Footprint>| {
                checked.obstacle.is_none()
                    && all
                        .iter()
                        .all(|own| own.reads.len().max(own.writes.len()) < Footprint::MOST_RUNS)
            };
            known.extend(
                checked.footprints.clone().filter(is_whole).map(|own| (checked.dispatch, own)),
            );
            Ok::<_, Error>(())
        })?;
    }
    let (surely, is_known) = (
        unwritten(excerpt, history, &known, false)?.0,
        chosen.iter().all(|id| known.contains_key(id)),
    );
    let perhaps =
        if is_known { unwritten(excerpt, history, &known, true)?.0 } else { surely.clone() };
    let is_only_kernels = chosen.len() == excerpt.steps.len();
    for (root, mut unread) in perhaps {
        let footprints = || {
            chosen.iter().filter_map(|id| known.get(id)).flatten().filter(|own| own.root == root.0)
        };
        footprints().flat_map(|own| &own.reads).for_each(|run| unread.remove(run.clone()));
        let mut untouched = unread.clone();
        footprints().flat_map(|own| &own.writes).for_each(|run| untouched.remove(run.clone()));
        let Some(input) = excerpt.inputs.get_mut(&root) else { continue };
        let results = excerpt.steps.iter_mut().flat_map(|own| &mut own.results);
        for (memory, bytes) in results
            .map(|own| (&excerpt.memories[&own.0], &mut own.1))
            .filter(|own| own.0.root == root)
        {
            for run in within(&untouched, &(memory.offset..memory.offset + bytes.len() as u64)) {
                // A word that is as it was has not been written, or at least tells of what was there.
                let words = part(bytes, run.clone(), memory.offset)
                    .chunks_mut(4)
                    .zip(part(&mut input.bytes, run, 0).chunks(4));
                words
                    .filter(|(new, old)| (is_known && is_only_kernels) || new == old)
                    .for_each(|own| own.0.fill(0));
            }
        }
        unread.iter().for_each(|run| part(&mut input.bytes, run.clone(), 0).fill(0));
        input.unwritten = surely[&root].iter().cloned().collect();
    }
    Ok(())
}
