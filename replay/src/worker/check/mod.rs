//! Checking a trace's dispatches in one pass.
//!
//! Each dispatch goes on from what the check of the one before left, and not from a plain run, which
//! could crash where the check only notes a fault.

mod describe;
mod dispatch;
mod layout;

use super::bench::Bench;
use super::compiler::Compiler;
use super::machine::{Machine, Place};
use super::player::Player;
use super::verdict::Trial;
use super::{Failure, Result, cl, compare};
use crate::check::kernel_key;
use crate::protocol::{Activity, Crashes, Reply, Setup};
use crate::{CheckPlan, Checked};
use clrewind_format::history::Undefined;
use clrewind_format::history::{DispatchState, History, Survey};
use clrewind_format::log::*;
use clrewind_format::*;
use clrewind_instrument::Backend;
use dispatch::{Inspector, Left, Wish};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// This many distinct dispatches are remembered, to tell repeats.
const REMEMBERED: usize = 1 << 17;

type Tools<'t, 'a> = (&'t mut Machine<'a>, &'t mut Compiler, &'t Survey);

struct Pass<'p> {
    plan: &'p CheckPlan,
    survey: &'p Survey,
    focus: Option<[u64; 3]>,
    inspector: Inspector,
    undefined: Undefined,
    seen: FxHashMap<ChunkHash, Left>,
    /// Why kernels can't be checked.
    obstacles: FxHashMap<String, String>,
    /// The last control buffer, and its context.
    control: Option<(Rc<Place>, (cl::Memory, usize))>,
}

/// The dispatches of `plan`, and the earlier ones that decide which of their bytes are undefined.
fn visited<'s>(
    history: &History,
    survey: &'s Survey,
    plan: &CheckPlan,
) -> Result<Vec<&'s DispatchState>> {
    let is_wanted = |state: &&DispatchState| plan.dispatches.contains(&state.id.0);
    let last = survey.dispatches.iter().filter(is_wanted).map(|state| state.position).max();
    let (mut undefined, mut doubtful, mut earlier) =
        (Undefined::default(), FxHashSet::default(), FxHashSet::default());
    // Of those that write memory which the host left undefined, by root.
    let mut writers = FxHashMap::<BufferId, Vec<DispatchId>>::default();
    let commands = history.schedule().take(
        last.filter(|_| plan.dispatches.len() < survey.dispatches.len()).map_or(0, |last| last + 1),
    );
    for command in commands {
        let op = command?.op;
        if let Op::Dispatch(dispatch) = &op {
            for (_, id) in dispatch.memories() {
                let root = history.root(id)?;
                doubtful.extend((!undefined.of(root).is_empty()).then_some(root.id));
                let writers = writers.entry(root.id).or_default();
                if plan.dispatches.contains(&dispatch.id.0) {
                    earlier.extend(writers.drain(..));
                } else if doubtful.contains(&root.id) && root.is_writable() {
                    writers.push(dispatch.id);
                }
            }
        }
        undefined.follow(history, &op)?;
    }
    Ok(survey
        .dispatches
        .iter()
        .filter(|state| is_wanted(state) || earlier.contains(&state.id))
        .collect())
}

impl Pass<'_> {
    /// The same for two dispatches that do exactly the same.
    fn fingerprint(&mut self, history: &History, bench: &Bench, kernel: &str) -> Result<ChunkHash> {
        let mut text = format!("{kernel} {:?}", bench.dispatch.range);
        let place = |id| {
            let own: &Memory = history.memory(id)?;
            let root = bench.inputs.iter().position(|input| input.root.id == own.root);
            Result::<_>::Ok(format!(
                " {root:?} {} {} {} {:?}",
                own.offset, own.size, own.flags, own.image
            ))
        };
        for arg in &bench.dispatch.args {
            text += &if let Arg::Memory(id) = arg { place(*id)? } else { format!(" {arg:?}") };
        }
        for input in &bench.inputs {
            text += &format!(
                " {:?} {:?}",
                compare::hashes(&input.bytes),
                self.undefined.of(&input.root)
            );
        }
        Ok(ChunkHash::of(text.as_bytes()))
    }

    fn leave(&mut self, left: &Left) {
        for (root, covered, undefined) in left.iter().filter(|own| !own.1.is_empty()) {
            self.undefined.of(root).remove(covered.clone());
            self.undefined.of(root).extend(undefined.iter().filter(|run| !run.is_empty()).cloned());
        }
    }

    /// Checks the dispatch on `bench`, which leaves its results on the device unless it is a repeat.
    /// None if its program has variables of its own that the bench lacks.
    fn check(
        &mut self,
        machine: &mut Machine,
        compiler: &mut Compiler,
        bench: &mut Bench,
    ) -> Result<Option<Checked>> {
        let (history, dispatch) = (machine.history, bench.state.id.0);
        let kernel = kernel_key(history, self.survey, dispatch)?;
        let (crashes, obstacle) = self.plan.crashes.get(&kernel).cloned().unwrap_or_default();
        if let Some(obstacle) = obstacle.or_else(|| self.obstacles.get(&kernel).cloned()) {
            return Err(Failure::Unreplayable(obstacle));
        }
        let wish = Wish {
            focus: self
                .focus
                .filter(|_| self.plan.dispatches.contains(&dispatch))
                .map(|item| bench.range.number_of(item)),
            is_strict: self.plan.is_strict,
            wants_footprints: self.plan.footprints.contains(&dispatch),
        };
        let print = self.fingerprint(history, bench, &kernel)?;
        if let Some(left) = self.seen.get(&print).filter(|_| !wish.wants_footprints).cloned() {
            // The same may have been done to other buffers.
            let renamed =
                |own: (Memory, _, _)| (bench.inputs[own.0.id.0 as usize].root, own.1, own.2);
            self.leave(&left.into_iter().map(renamed).collect());
            return Ok(Some(Checked { dispatch, is_repeat: true, ..Checked::default() }));
        }
        bench.is_optimised = crashes.instrumented.is_none();
        let variant = bench.variant(machine, compiler, &Backend::Check).inspect_err(|failure| {
            let is_lasting =
                matches!(failure, Failure::Unreplayable(_)) && !bench.range.global.contains(&0);
            self.obstacles.extend(is_lasting.then(|| (kernel, failure.to_string())));
        })?;
        if let Some(name) = &variant.instrumented.statics.pointer
            && super::statics::up_to(history, self.survey, &bench.state).nth(1).is_some()
        {
            return Err(Failure::Unreplayable(format!(
                "`{}` can't be checked: an earlier dispatch may have changed the pointer in `{name}`",
                bench.origin.name
            )));
        }
        if variant.instrumented.statics.bytes() > 0 && bench.statics.is_none() {
            return Ok(None);
        }
        bench.control = self
            .control
            .take()
            .filter(|own| Rc::ptr_eq(&own.0, &bench.seat.place))
            .map(|own| own.1);
        let mut trial = Trial { bench, machine, compiler, crashes, timing: Default::default() };
        let (checked, mut left) =
            self.inspector.inspect(&mut trial, &variant, &wish, &mut self.undefined)?;
        self.control = bench.control.take().map(|own| (bench.seat.place.clone(), own));
        self.leave(&left);
        let is_plain =
            checked.faults.is_empty() && checked.obstacle.is_none() && bench.statics.is_none();
        if is_plain
            && self.plan.dispatches.contains(&dispatch)
            && left.iter().all(|own| own.2.len() < 16)
        {
            if self.seen.len() == REMEMBERED {
                self.seen.clear();
            }
            for (root, ..) in &mut left {
                root.id.0 =
                    bench.inputs.iter().position(|input| input.root.id == root.id).unwrap_or(0)
                        as u64;
            }
            self.seen.insert(print, left);
        }
        Ok(Some(checked))
    }
}

/// What is reported of a dispatch that met a `failure` of its own.
fn obstructed(dispatch: u64, failure: Failure) -> Result<Checked> {
    let text = failure.to_string();
    match failure {
        Failure::Unreplayable(_) | Failure::Driver(_) | Failure::Build(_) => {
            let text = text.split("\nhelp: its buffers").next().unwrap_or_default();
            Ok(Checked {
                dispatch,
                obstacle: Some(text.replace("be stepped", "be checked")),
                ..Checked::default()
            })
        }
        failure => Err(failure),
    }
}

fn pass(
    (machine, compiler, survey): Tools,
    plan: &CheckPlan,
    focus: Option<[u64; 3]>,
    mut report: impl FnMut(Checked, NdRange),
) -> Result<()> {
    let (history, caller, mut deferred) = (machine.history, machine.caller, Vec::new());
    let (inspector, undefined, seen, obstacles, control) = Default::default();
    let mut pass = Pass { plan, survey, focus, inspector, undefined, seen, obstacles, control };
    let mut commands = history.schedule();
    let begin = |dispatch: DispatchId| {
        // A search has only one reply.
        focus.is_none().then(|| caller.send(&Reply::Begun(dispatch.0)));
        Setup { dispatch: dispatch.0, ..plan.setup.clone() }
    };
    Player::visit(machine, &visited(history, survey, plan)?, |player, command| {
        let Op::Dispatch(dispatch) = &command.op else { return Ok(false) };
        for earlier in
            commands.by_ref().map_while(|own| own.ok().filter(|own| own.id != command.id))
        {
            pass.undefined.follow(history, &earlier.op)?;
        }
        let is_wanted = plan.dispatches.contains(&dispatch.id.0);
        let mut roots = dispatch.memories().filter_map(|own| history.root(own.1).ok());
        if !is_wanted && roots.all(|root| pass.undefined.of(root).is_empty()) {
            return Ok(false);
        }
        if dispatch.range.global.contains(&0) {
            is_wanted.then(|| {
                report(Checked { dispatch: dispatch.id.0, ..Checked::default() }, dispatch.range)
            });
            return Ok(false);
        }
        let setup = compiler.narrow(history, survey, &begin(dispatch.id))?;
        let mut bench = Bench::here(player, command, survey, setup)?;
        let result = pass.check(player.machine, compiler, &mut bench);
        let has_run = matches!(&result, Ok(Some(checked)) if !checked.is_repeat);
        if !matches!(result, Ok(Some(_))) {
            bench.restore(player.machine)?;
            pass.undefined.follow(history, &command.op)?;
        }
        match result.or_else(|failure| obstructed(dispatch.id.0, failure).map(Some))? {
            Some(checked) if is_wanted => report(checked, bench.range),
            None if is_wanted => deferred.push(dispatch.id),
            _ => {}
        }
        if !has_run {
            caller.doing(Activity::Queued, "replaying".into());
        }
        Ok(has_run)
    })?;
    // Each of these needs a replay of its own, in which all memory counts as written.
    for id in deferred {
        let mut bench = Bench::new(machine, compiler, survey, begin(id))?;
        bench.inputs.iter().for_each(|input| pass.undefined.of(&input.root).clear());
        let checked = pass
            .check(machine, compiler, &mut bench)
            .or_else(|failure| obstructed(id.0, failure).map(Some));
        checked?.into_iter().for_each(|checked| report(checked, bench.range));
    }
    Ok(())
}

/// Hands each dispatch of `plan` to `report`, with the range that it ran with.
pub fn run(tools: Tools, plan: &CheckPlan, report: impl FnMut(Checked, NdRange)) -> Result<()> {
    pass(tools, plan, None, report)
}

/// Answers [`Query::Findings`].
pub fn search(tools: Tools, setup: Setup, item: [u64; 3], crashes: Crashes) -> Result<Search> {
    let (dispatch, mut found) = (setup.dispatch, None);
    let crashes = [(kernel_key(tools.0.history, tools.2, dispatch)?, (crashes, None))].into();
    let plan = CheckPlan { setup, dispatches: [dispatch].into(), crashes, ..CheckPlan::default() };
    pass(tools, &plan, Some(item), |checked, range| found = Some((checked, range)))?;
    let (Checked { faults, obstacle, remarks, .. }, range) = found.unwrap_or_default();
    if let Some(obstacle) = obstacle.as_ref().filter(|_| faults.is_empty()) {
        return Err(Failure::Fatal(obstacle.clone()));
    }
    let sightings = faults.iter().flat_map(|fault| {
        std::iter::once(&fault.at).chain(&fault.other).map(|at| Sighting {
            kind: FindingKind::ALL[fault.kind],
            item: range.number_of(at.item),
            step: at.step,
            statement: StatementId(at.statement),
            message: fault.message.clone(),
        })
    });
    Ok(Search {
        dispatch: DispatchId(dispatch),
        query: Query::Findings { item },
        range,
        outcome: Outcome::Identical,
        remarks: remarks.into_iter().chain(obstacle).collect(),
        hits: Hits::default(),
        subject: None,
        sightings: sightings.collect(),
    })
}
