//! Running edited source on the recorded inputs, and saying what it changes.

use super::bench::{Bench, Outputs};
use super::compare::{first_difference, significant_bytes};
use super::compiler::Compiler;
use super::machine::Machine;
use super::player::Player;
use super::verdict::Trial;
use super::{Failure, Result};
use crate::protocol::{Activity, Crashes, Mismatch, Report, Setup};
use clrewind_format::history::{History, Survey};
use clrewind_format::log::Pointer;
use clrewind_format::{Op, commas, position_in};
use clrewind_instrument::{Edit, Instrumented};
use rustc_hash::FxHashMap;

/// How one argument differs between two runs.
pub struct Change {
    argument: String,
    offset: u64,
    /// How many elements differ, and how many there are.
    counts: (usize, usize),
    /// The first that differs, and its two values.
    first: [String; 3],
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Change { argument, counts: (count, all), .. }, [name, old, new]) = (self, &self.first);
        write!(
            f,
            "`{argument}` changes in {count} of {all} elements, first {name} from {old} to {new}"
        )
    }
}

/// What differs between the `old` and `new` results. With no `kernel`, elements are bytes.
pub fn between(
    history: &History,
    bench: &Bench,
    kernel: Option<&Instrumented>,
    old: &Outputs,
    new: &Outputs,
) -> Vec<Change> {
    let describe = |(index, id)| {
        let memory = history.memory(id).ok()?;
        let (old, new) = (bench.bytes_of(memory, Some(old))?, bench.bytes_of(memory, Some(new))?);
        let typed = kernel.and_then(|kernel| Some((&kernel.table, kernel.argument(index)?)));
        let argument = typed.map_or_else(
            || history.argument_name(&bench.dispatch, index),
            |(table, object)| table[object].name.clone(),
        );
        let typed = typed.filter(|_| memory.image.is_none());
        let mask = typed
            .map(|(table, object)| significant_bytes(table, table[object].ty))
            .unwrap_or_default();
        let (first, size) = (
            first_difference(old, new, &mask)?,
            memory.image.map_or(mask.len(), |image| image.pixel_bytes as usize).max(1),
        );
        let differs = |(a, b): &(&[u8], &[u8])| a != b && first_difference(a, b, &mask).is_some();
        let counts =
            (old.chunks(size).zip(new.chunks(size)).filter(differs).count(), old.len() / size);
        let first_values = match (typed, memory.image) {
            (Some((table, object)), _) => {
                let (name, ty, within) = table.part_at(Pointer { object, offset: first as i64 }, 1);
                let [old, new] =
                    [old, new].map(|bytes| table[ty].show(&bytes[first - within as usize..]));
                [name, old, new]
            }
            (_, image) => {
                let name = image.map_or(format!("byte {first}"), |image| {
                    format!("pixel {}", commas(&position_in(image.extent, (first / size) as u64)))
                });
                let [old, new] = [old, new]
                    .map(|bytes| format!("{:02x?}", &bytes[first / size * size..][..size]));
                [name, old, new]
            }
        };
        Some(Change { argument, offset: first as u64, counts, first: first_values })
    };
    bench.dispatch.memories().filter_map(describe).collect()
}

/// Runs each dispatch that the `edit` is meant for, or only the `chosen` one, both ways.
pub fn try_edit(
    machine: &mut Machine,
    compiler: &mut Compiler,
    survey: &Survey,
    (edit, chosen): (&Edit, Option<u64>),
    crashes: &Crashes,
) -> Result<Report> {
    let (history, mut report) = (machine.history, Report::default());
    let (mut kernels, mut wanted) = (FxHashMap::default(), Vec::new());
    for state in survey.dispatches.iter().filter(|state| chosen.is_none_or(|id| id == state.id.0)) {
        let kernel = history.kernel(state.kernel)?;
        let key = (kernel.build, &kernel.name);
        if let std::collections::hash_map::Entry::Vacant(entry) = kernels.entry(key) {
            let suits = chosen.is_some() || compiler.suits(history, kernel, edit)?;
            entry.insert(suits.then(|| clrewind_instrument::describe(history, state.kernel)));
        }
        let ran = chosen.is_some() || survey.has_run(state);
        wanted.extend((ran && kernels[&key].is_some()).then_some(state));
    }
    if wanted.is_empty() {
        return Err(Failure::Fatal("that source defines none of the kernels that the trace runs\nhelp: `--kernel NAME` says which it is for".into()));
    }
    Player::visit(machine, &wanted, |player, command| {
        let Op::Dispatch(dispatch) = &command.op else { return Ok(false) };
        let setup = Setup { dispatch: dispatch.id.0, edit: edit.clone(), ..Setup::default() };
        let (mut bench, kernel) =
            (Bench::here(player, command, survey, setup)?, history.kernel(dispatch.kernel)?);
        let running = Activity::Running { dispatch: dispatch.id.0, position: bench.state.position };
        let (machine, crashes) = (&mut *player.machine, crashes.clone());
        let mut trial =
            Trial { bench: &mut bench, machine, compiler, crashes, timing: Default::default() };
        let (new, old) = (trial.run_plain(running)?, trial.run_original()?);
        let subject = format!("dispatch {} (`{}`)", dispatch.id, kernel.name);
        let found = |message: String| Mismatch {
            kind: crate::Mishap::Changed,
            dispatch: Some(dispatch.id.0),
            kernel: Some(kernel.name.clone()),
            message: format!("{subject}: {message}"),
            ..Mismatch::default()
        };
        match old {
            Err(ending) => {
                report.mismatches.push(found(format!("{ending}, and this one runs to its end")))
            }
            Ok(old) => {
                let described =
                    kernels[&(kernel.build, &kernel.name)].as_ref().and_then(Option::as_ref);
                let changes = between(history, trial.bench, described, &old, &new);
                let varies =
                    !changes.is_empty() && trial.run_original()?.is_ok_and(|again| again != old);
                let note =
                    if varies { "; the recorded kernel differs from itself too" } else { "" };
                report.outcomes.identical += u64::from(changes.is_empty());
                report.mismatches.extend(changes.into_iter().map(|change| Mismatch {
                    offset: Some(change.offset),
                    arg: Some(change.argument.clone()),
                    ..found(format!("{change}{note}"))
                }));
            }
        }
        report.dispatches += 1;
        bench.restore(player.machine).map(|()| false)
    })?;
    report.devices = machine.devices_used.iter().cloned().collect();
    Ok(report)
}
