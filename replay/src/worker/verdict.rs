//! How an instrumented run compares with the plain one, and an edited one with the recorded one.

use super::bench::{Bench, Outputs};
use super::compare::{self, first_difference, significant_bytes};
use super::compiler::{Compiler, Variant};
use super::machine::Machine;
use super::{Result, changes};
use crate::protocol::{Activity, Crashes, Timing};
use clrewind_format::history::History;
use clrewind_format::log::{Hook, Outcome};
use clrewind_format::{Op, commas};
use clrewind_instrument::Instrumented;
use clrewind_instrument::control::Header;
use std::rc::Rc;

/// A read of a dispatch's results is looked for among this many commands after it.
const LATER_COMMANDS: usize = 64;

/// What plain runs of one dispatch give.
#[derive(Default)]
pub struct Reference {
    /// The results of the first, and whether a later one differed.
    outputs: Option<Outputs>,
    varies: bool,
    /// An argument that came out differently in the recording.
    unlike_recording: Option<usize>,
    /// What the user's edit changes, in words.
    changes: Option<Vec<String>>,
}

pub struct Verdict {
    pub outcome: Outcome,
    pub remarks: Vec<String>,
    pub first_fault: Option<[u64; 3]>,
    pub outputs: Outputs,
}

/// A bench, with all that running it takes.
pub struct Trial<'t, 'a> {
    pub bench: &'t mut Bench,
    pub machine: &'t mut Machine<'a>,
    pub compiler: &'t mut Compiler,
    pub crashes: Crashes,
    pub timing: Timing,
}

impl Trial<'_, '_> {
    /// Runs an instrumented kernel. `header` comes back as it left it.
    pub fn run(&mut self, variant: &Variant, header: &mut Header, doing: String) -> Result<()> {
        self.machine.caller.doing(Activity::Instrumented, doing);
        self.timing.instrumented += self.bench.run_variant(self.machine, variant, header)?;
        Ok(())
    }

    /// Judges the run that has just ended. `idle` is a header for one that records nothing, which
    /// may be run, so the control buffer must have been read.
    pub fn judge(
        &mut self,
        variant: &Variant,
        header: &Header,
        idle: Option<Header>,
    ) -> Result<Verdict> {
        let (outputs, range) = (self.bench.outputs(self.machine)?, self.bench.range);
        let (mut remarks, table) = (Vec::new(), &variant.instrumented.table);
        let faults = header.faults().map(|(count, first)| (count, range.item_at(first)));
        let outcome = match (faults, &self.crashes.plain) {
            (Some((count, first)), _) => {
                let (first, budget) = (commas(range.used(&first)), self.bench.budget);
                remarks.push(match (header.halted(), count) {
                    (true, _) => halted(header, &first, budget),
                    (_, 1) => format!("work-item {first} went outside an object"),
                    _ => format!(
                        "{count} work-items went outside an object, the first being {first}"
                    ),
                });
                Outcome::Fault
            }
            (_, Some(ending)) => {
                remarks
                    .push(format!("the plain kernel {ending}, and the instrumented one did not"));
                Outcome::Fault
            }
            _ => self.compare(variant, idle, &outputs, &mut remarks)?,
        };
        if let Some(site) = header.diverged().and_then(|site| table.sites.get(site.0 as usize)) {
            let place = table.place(table[site.statement].line);
            remarks.push(format!("only part of a work-group reached the barrier at {place}, and drivers differ in what they then do"));
        }
        let pointer = variant.instrumented.statics.pointer.iter();
        remarks.extend(pointer.map(|name| format!("`{name}` holds a pointer, so it starts this run with its initial value, whatever earlier dispatches stored")));
        let unoptimised = self.crashes.instrumented.iter();
        remarks.extend(unoptimised.map(|ending| format!("the driver {ending} on the instrumented kernel, so that was built with -cl-opt-disable")));
        let gaps = table.gaps.iter().take(5);
        remarks.extend(
            gaps.map(|gap| format!("{} at {} is stepped over", gap.what, table.place(gap.line))),
        );
        Ok(Verdict { outcome, remarks, first_fault: faults.map(|faults| faults.1), outputs })
    }

    pub fn run_plain(&mut self, activity: Activity) -> Result<Outputs> {
        let kernel = self.bench.plain(self.machine, self.compiler)?;
        self.machine
            .caller
            .doing(activity, format!("running the plain `{}`", self.bench.origin.name));
        self.timing.plain = Some(self.bench.run(self.machine, &kernel)?);
        self.bench.outputs(self.machine)
    }

    /// Whether plain runs differ from each other. Those that follow the first take only a moment.
    pub fn varies(&mut self) -> Result<bool> {
        let (first, started) = (self.run_plain(Activity::Comparing)?, std::time::Instant::now());
        for _ in (0..500).take_while(|&round| round == 0 || started.elapsed().as_millis() < 250) {
            if self.run_plain(Activity::Comparing)? != first {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The results of the kernel as it was recorded, or why there are none.
    pub fn run_original(&mut self) -> Result<Result<Outputs, String>> {
        if let Some(ending) = &self.crashes.original {
            return Ok(Err(format!("the recorded kernel {ending}")));
        }
        if self.bench.statics.is_some() {
            return Ok(Err(
                "the recorded kernel was not run, since its program keeps variables of its own"
                    .into(),
            ));
        }
        if !self.bench.state.finished {
            return Ok(Err("the recorded kernel did not finish".into()));
        }
        let kernel = self.machine.kernel(self.bench.dispatch.kernel)?;
        self.machine
            .caller
            .doing(Activity::Original, "running the recorded kernel, to compare".into());
        self.bench.run(self.machine, &kernel)?;
        self.bench.outputs(self.machine).map(Ok)
    }

    /// The first argument, and byte in it, in which two runs differ.
    fn difference(
        &self,
        kernel: &Instrumented,
        a: &Outputs,
        b: &Outputs,
    ) -> Option<(usize, usize)> {
        self.bench.dispatch.memories().find_map(|(index, id)| {
            let memory = self.machine.history.memory(id).ok()?;
            let [a, b] = [a, b].map(|outputs| self.bench.bytes_of(memory, Some(outputs)));
            let (a, b) = a.zip(b).filter(|(a, b)| !std::ptr::eq(*a, *b))?;
            let mask = kernel
                .argument(index)
                .map(|object| significant_bytes(&kernel.table, kernel.table[object].ty));
            Some((index, first_difference(a, b, &mask.unwrap_or_default())?))
        })
    }

    fn compare(
        &mut self,
        variant: &Variant,
        idle: Option<Header>,
        outputs: &Outputs,
        remarks: &mut Vec<String>,
    ) -> Result<Outcome> {
        let (kernel, history) = (&variant.instrumented, self.machine.history);
        // On the recorded device, the recording is a plain run too.
        let is_as_recorded = self.bench.origin.edit.is_empty() && !self.machine.mapping.is_chosen();
        let plain = match self.bench.reference.outputs.take() {
            Some(plain) => plain,
            None if is_as_recorded && was_recorded(history, self.bench, outputs)? => {
                outputs.clone()
            }
            None => {
                let plain = self.run_plain(Activity::Comparing)?;
                if self.bench.origin.edit.is_empty() {
                    let recorded = snapshots(history, self.bench, &plain)?;
                    self.bench.reference.unlike_recording =
                        self.difference(kernel, &recorded, &plain).map(|at| at.0);
                }
                plain
            }
        };
        let (unlike_recording, mut outcome) =
            (self.bench.reference.unlike_recording, Outcome::Identical);
        let name = |index| match kernel.argument(index) {
            Some(object) => kernel.table[object].name.clone(),
            None => format!("arg{index}"),
        };
        if let Some((index, byte)) = self.difference(kernel, outputs, &plain) {
            let mut varies = self.bench.reference.varies
                || (unlike_recording.is_some()
                    && is_as_recorded
                    && self.bench.state.since.is_none())
                || self.depends_on_timing(variant, idle, outputs)?;
            for is_overtime in compare::reruns() {
                if varies || is_overtime {
                    break;
                }
                let again = self.run_plain(Activity::Comparing)?;
                varies = self.difference(kernel, &again, &plain).is_some();
            }
            remarks.push(match varies {
                true => format!("runs differ from each other in `{}`, so this is one of several possible runs", name(index)),
                false => format!("logging changed the result: `{}` differs from the plain run's, first at byte {byte}, so values may differ from the program's", name(index)),
            });
            self.bench.reference.varies = varies;
            outcome = if varies { Outcome::Nondeterministic } else { Outcome::Mismatch };
        }
        if let (Some(index), false) = (unlike_recording, outcome == Outcome::Nondeterministic) {
            remarks.push(format!("`{}` came out differently in the recording, so this run may not show what happened then", name(index)));
        }
        if !self.bench.origin.edit.is_empty() && self.bench.reference.changes.is_none() {
            let changes = match self.run_original()? {
                Ok(original) => {
                    changes::between(history, self.bench, Some(kernel), &original, &plain)
                        .iter()
                        .map(|change| format!("against the recorded kernel, {change}"))
                        .collect()
                }
                Err(ending) => vec![format!("{ending}, and this one runs to its end")],
            };
            let none = changes.is_empty().then(|| "its results are the recorded kernel's".into());
            self.bench.reference.changes = Some(changes.into_iter().chain(none).collect());
        }
        remarks.extend(self.bench.reference.changes.iter().flatten().cloned());
        self.bench.reference.outputs = Some(plain);
        Ok(outcome)
    }

    /// A driver may run a short dispatch's groups in the same order every time, and only the slow
    /// one that logs upsets it. So a kernel with atomics is run once more, with no group logging.
    fn depends_on_timing(
        &mut self,
        variant: &Variant,
        idle: Option<Header>,
        outputs: &Outputs,
    ) -> Result<bool> {
        let sites = &variant.instrumented.table.sites;
        let has_atomics = sites.iter().any(|site| matches!(site.hook, Hook::Atomic(_)));
        let Some(mut idle) = idle.filter(|_| has_atomics) else { return Ok(false) };
        self.bench.run_variant(self.machine, variant, &mut idle)?;
        let unlogged = self.bench.outputs(self.machine)?;
        Ok(self.difference(&variant.instrumented, outputs, &unlogged).is_some())
    }
}

/// Whether the trace shows that the dispatch left just these `outputs`, in snapshots or in what the
/// host read soon after. That saves building and running the plain kernel.
fn was_recorded(history: &History, bench: &Bench, outputs: &Outputs) -> Result<bool> {
    let roots = bench.inputs.iter().zip(outputs);
    let roots = roots.filter(|(input, output)| input.root.is_writable() || output.is_some());
    let mut open: Vec<_> = roots
        .map(|(input, output)| (&input.root, output.as_deref().unwrap_or(&input.bytes)))
        .collect();
    for command in history.schedule().skip(bench.state.position).take(LATER_COMMANDS) {
        let Ok(command) = command else { break };
        let written = history.writes(&command.op);
        if command.id != bench.command && open.iter().any(|own| written.contains(&own.0.id)) {
            break;
        }
        let captures = history
            .captures(command.id, false)
            .filter(|_| matches!(command.op, Op::Dispatch(_) | Op::Read { .. }));
        for (region, data) in captures {
            let (root, rows) = history.locate(region)?;
            open.retain(|own| {
                own.0.id != root.id || rows.bytes() != root.size || !compare::matches(data, own.1)
            });
        }
        if open.is_empty() {
            return Ok(bench.state.finished);
        }
    }
    Ok(false)
}

/// The `plain` results, with the recording's snapshots laid over them.
fn snapshots(history: &History, bench: &Bench, plain: &Outputs) -> Result<Outputs> {
    let (mut recorded, inputs) = (plain.clone(), &bench.inputs);
    for (region, data) in history.captures(bench.command, false).filter(|own| own.1.is_kept()) {
        let (root, rows) = history.locate(region)?;
        let at = inputs.iter().position(|input| input.root.id == root.id);
        let Some(at) = at.filter(|_| rows.is_contiguous()) else { continue };
        let span = rows.span().start as usize..rows.span().end as usize;
        let replayed = plain[at].as_deref().unwrap_or(&inputs[at].bytes);
        if compare::matches(data, &replayed[span.clone()]) {
            continue;
        }
        let bytes = Rc::make_mut(recorded[at].get_or_insert_with(|| replayed.clone().into()));
        history.trace.read_into(data, 0, &mut bytes[span])?;
        // Where the kernel left never-written memory alone, the recording has garbage.
        let unwritten =
            inputs[at].unwritten.iter().flat_map(|run| run.start as usize..run.end as usize);
        unwritten.filter(|&byte| replayed[byte] == 0).for_each(|byte| bytes[byte] = 0);
    }
    Ok(recorded)
}

/// What is said of a run in which the work-item `first`, and perhaps others, ran out of `budget`.
pub fn halted(header: &Header, first: &str, budget: u64) -> String {
    let others = match header.halts() - 1 {
        0 => String::new(),
        count => format!(", and so were {count} others, which then share one budget"),
    };
    format!(
        "work-item {first} was halted in a loop that may be endless{others}; `--budget` gives it more than {budget} iterations"
    )
}
