//! Checking one dispatch, in as many runs as that takes.

use super::describe::{self, describe};
use super::layout::{self, Need, Shared};
use crate::worker::compiler::{Origin, Variant};
use crate::worker::verdict::{self, Trial};
use crate::worker::{Result, devices};
use crate::{Checked, Fault, Footprint};
use clrewind_format::history::Undefined;
use clrewind_format::log::{FindingKind, ObjectId, Outcome};
use clrewind_format::{Memory, commas, volume};
use clrewind_instrument::control::{Checking, Header, Noted, Shadowed, Source};
use opencl_sys::{CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The most words of shadow in one run, and in the pool for local memory.
const RUN_WORDS: u64 = 1 << 30;
const POOL_WORDS: u64 = 1 << 26;

/// What one dispatch is checked for.
pub struct Wish {
    pub focus: Option<u64>,
    pub is_strict: bool,
    pub wants_footprints: bool,
}

/// What a dispatch leaves of a root's undefined bytes: those that it covers, and what remains there.
pub type Left = Vec<(Memory, Range<u64>, Vec<Range<u64>>)>;

/// What checks have learned of the kernels so far.
#[derive(Default)]
pub struct Inspector {
    needs: FxHashMap<(Origin, ObjectId), Need>,
    /// The races whose other access has been found, by the key of the one that was noted.
    races: FxHashMap<u64, Fault>,
    compared: FxHashSet<Origin>,
}

/// What one dispatch's runs have found.
#[derive(Default)]
struct Tally {
    faults: Vec<Fault>,
    left: Left,
    footprints: Vec<Footprint>,
}

impl Tally {
    /// Several runs find the same again, and the two sides of a race find each other.
    fn add(&mut self, fault: Fault, focus: Option<[u64; 3]>, items: u64) {
        let is_focus = |own: &Fault| {
            [Some(&own.at), own.other.as_ref()]
                .into_iter()
                .flatten()
                .any(|at| Some(at.item) == focus)
        };
        match self
            .faults
            .iter_mut()
            .find(|own| own.key == fault.key && is_focus(own) == is_focus(&fault))
        {
            Some(known) if fault.other.is_some() => {
                known.count = items.min(known.count + fault.count)
            }
            Some(known) => known.count = known.count.max(fault.count),
            None => self.faults.push(fault),
        }
    }
}

fn run(
    trial: &mut Trial,
    variant: &Variant,
    memories: &[Shadowed],
    wish: &Wish,
    watched: &[Noted],
) -> Result<Checking> {
    let (bench, device) = (&trial.bench, trial.bench.seat.device);
    let is_cpu = devices::number(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU != 0;
    let at_once =
        devices::number(device, CL_DEVICE_MAX_COMPUTE_UNITS) * if is_cpu { 2 } else { 16 };
    let locals = memories.iter().filter(|own| own.is_local).flat_map(|own| &own.window);
    let pool = POOL_WORDS / Checking::GRANULE_WORDS / locals.map(|own| own.end).sum::<u64>().max(1);
    let sizes = [
        volume(bench.range.local_size()),
        at_once.min(pool).min(volume(bench.range.groups())).max(1),
    ];
    let mut run = Checking::new(
        bench.header(trial.machine.history)?,
        &variant.instrumented,
        memories,
        sizes,
        watched,
    );
    run.tune(wish.focus, wish.is_strict);
    let doing = format!("checking dispatch {} (`{}`)", bench.state.id, bench.origin.name);
    trial.run(variant, &mut run.header, doing).map(|()| run)
}

/// Takes what a run tells of the memory that outlives it. Returns what it noted.
fn read(
    trial: &Trial,
    run: &Checking,
    all: (&[Shared], &[Shadowed]),
    wish: &Wish,
    tally: &mut Tally,
) -> Result<Vec<Noted>> {
    let may_be_undefined = |own: &Shadowed| run.has_undefined() || !own.undefined.is_empty();
    if !run.has_records() && !wish.wants_footprints && !all.1.iter().any(may_be_undefined) {
        return Ok(Vec::new());
    }
    trial.bench.control(&run.header, |bytes| {
        let words = bytemuck::cast_slice(bytes);
        for (at, (shared, own)) in all.0.iter().zip(all.1).enumerate() {
            let (Some(root), Some(window)) = (shared.root, own.window.clone()) else { continue };
            let in_root = |runs: Vec<Range<u64>>| {
                Vec::from_iter(runs.into_iter().map(|run| shared.in_root(run)))
            };
            if may_be_undefined(own) && !window.is_empty() {
                let left = if run.is_clobbered(at) { Vec::new() } else { run.undefined(words, at) };
                tally.left.push((root, shared.in_root(window.clone()), in_root(left)));
            }
            if wish.wants_footprints {
                let [mut reads, mut writes] = run.footprint(words, at).map(in_root);
                // Only the sampler knows which pixels a kernel reads.
                if root.image.is_some() && writes.is_empty() {
                    reads = vec![shared.in_root(window)];
                }
                [&mut reads, &mut writes]
                    .into_iter()
                    .for_each(|runs| runs.truncate(Footprint::MOST_RUNS));
                tally.footprints.push(Footprint { root: root.id.0, reads, writes });
            }
        }
        Ok(run.noted(words))
    })
}

impl Inspector {
    /// Finds the other access of each race, and drops what only follows from another finding.
    fn weigh(
        &mut self,
        trial: &mut Trial,
        variant: &Variant,
        (memories, wish): (&[Shadowed], &Wish),
        mut noted: Vec<Noted>,
        is_halted: bool,
    ) -> Result<Vec<Fault>> {
        let table = &variant.instrumented.table;
        noted.retain(|own| describe::is_sound(table, own));
        let key = |own: &Noted| describe::key(table, own.kind(), own.statement());
        let is_new = |own: &mut Noted| {
            own.kind() == FindingKind::DataRace
                && (wish.focus.is_some() || !self.races.contains_key(&key(own)))
        };
        let races: Vec<_> = noted.extract_if(.., is_new).collect();
        if !races.is_empty() {
            let watched = run(trial, variant, memories, wish, &races)?.watched();
            noted.extend(
                watched
                    .into_iter()
                    .filter(|own| !own.is_refuted() && describe::is_sound(table, own)),
            );
        }
        // Reading too early finds memory undefined, where it started so.
        let has_race = |is_local: bool| {
            let blank = memories
                .iter()
                .filter(|own| own.is_local == is_local && (is_local || !own.undefined.is_empty()));
            let mut races = noted.iter().filter(|own| own.kind() == FindingKind::DataRace);
            races.any(|race| {
                blank.clone().flat_map(|own| &own.views).any(|view| view.object == race.target().0)
            })
        };
        let [global, local] = [false, true].map(has_race);
        noted.retain(|own| match (own.kind(), own.source()) {
            (FindingKind::Uninitialized, Source::Local) => !local,
            (FindingKind::Uninitialized, Source::Global) => !global,
            (kind, _) => !(is_halted && kind == FindingKind::BarrierDivergence),
        });
        let fault = |own: &Noted| {
            let fault = describe((trial.machine.history, trial.bench, &variant.instrumented), own);
            match own.kind() == FindingKind::DataRace && wish.focus.is_none() {
                true => Fault {
                    count: own.count,
                    ..self.races.entry(key(own)).or_insert(fault).clone()
                },
                false => fault,
            }
        };
        Ok(noted.iter().map(fault).collect())
    }

    /// Runs the dispatch until its shadows are fine enough. Its results stay on the device.
    fn runs(
        &mut self,
        trial: &mut Trial,
        variant: &Variant,
        wish: &Wish,
        undefined: &mut Undefined,
    ) -> Result<(Tally, Option<Header>)> {
        let (history, origin, range) =
            (trial.machine.history, trial.bench.origin.clone(), trial.bench.range);
        let least = if wish.wants_footprints { Need::Shadow } else { Need::Usual };
        let words = RUN_WORDS.min(trial.bench.most_bytes() / 4);
        'anew: loop {
            let need = |object| self.needs.get(&(origin.clone(), object)).copied().unwrap_or(least);
            let all =
                layout::shared((history, trial.bench, &variant.instrumented), undefined, need)?;
            let (mut tally, mut header) = (Tally::default(), None);
            for memories in layout::runs(&all, words - (words / 4).min(POOL_WORDS)) {
                let (run, mut is_coarse) = (run(trial, variant, &memories, wish, &[])?, false);
                for (_, own) in memories.iter().enumerate().filter(|own| run.is_coarse(own.0)) {
                    let need = if own.window.is_some() { Need::Bytes } else { Need::Shadow };
                    is_coarse |=
                        self.needs.insert((origin.clone(), own.views[0].object), need) < Some(need);
                }
                if is_coarse {
                    continue 'anew;
                }
                let noted = read(trial, &run, (&all, &memories), wish, &mut tally)?;
                for fault in
                    self.weigh(trial, variant, (&memories, wish), noted, run.header.halted())?
                {
                    tally.add(
                        fault,
                        wish.focus.map(|item| range.item_at(item)),
                        volume(range.global),
                    );
                }
                header = Some(run.header);
            }
            // What it reaches by other ways has no shadow, and counts as written.
            for (index, id) in trial.bench.dispatch.memories() {
                let (memory, root) = (history.memory(id)?, history.root(id)?);
                let is_shadowed = index < trial.bench.dispatch.args.len()
                    && all.iter().any(|own| own.root == Some(*root));
                if memory.is_writable()
                    && (!is_shadowed || (memory.image.is_some() && root.id != id))
                {
                    tally.left.push((
                        *root,
                        memory.offset..memory.offset + memory.size,
                        Vec::new(),
                    ));
                }
            }
            return Ok((tally, header));
        }
    }

    pub fn inspect(
        &mut self,
        trial: &mut Trial,
        variant: &Variant,
        wish: &Wish,
        undefined: &mut Undefined,
    ) -> Result<(Checked, Left)> {
        let (mut tally, header) = self.runs(trial, variant, wish, undefined)?;
        let (range, table) = (trial.bench.range, &variant.instrumented.table);
        tally.faults.sort_by_key(|own| (own.at.statement, own.kind));
        let mut checked = Checked {
            dispatch: trial.bench.state.id.0,
            faults: tally.faults,
            footprints: wish.wants_footprints.then_some(tally.footprints),
            ..Checked::default()
        };
        let Some(header) = header else { return Ok((checked, tally.left)) };
        if let Some((_, first)) = header.faults().filter(|_| header.halted()) {
            checked.obstacle = Some(verdict::halted(
                &header,
                &commas(range.used(&range.item_at(first))),
                trial.bench.budget,
            ));
        }
        if self.compared.insert(trial.bench.origin.clone()) {
            let name = trial.bench.origin.name.clone();
            let gaps = table.gaps.iter().take(5);
            checked.remarks.extend(gaps.map(|gap| {
                format!("in `{name}`, {} at {} is not checked", gap.what, table.place(gap.line))
            }));
            let is_clean = checked.faults.is_empty()
                && header.faults().is_none()
                && tally.left.iter().all(|own| own.2.is_empty());
            if is_clean
                && trial.bench.origin.edit.is_empty()
                && trial.crashes.plain.is_none()
                && trial.judge(variant, &header, None)?.outcome == Outcome::Mismatch
            {
                checked.remarks.push(format!("checking changed the results of `{name}` in dispatch {}, as it can under fast math", checked.dispatch));
            }
        }
        Ok((checked, tally.left))
    }
}
