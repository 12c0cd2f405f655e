//! Taking a value log: the instrumented run, its comparison with the plain one, and the file.

use super::compare::{self, first_difference, significant_bytes};
use super::machine::Machine;
use super::prepare::Prepared;
use super::{Failure, Result, cl, devices};
use crate::protocol::{Activity, Focus, LogRequest, Logged, Timing};
use clrewind_format::history::Survey;
use clrewind_format::log::*;
use clrewind_format::{Arg, DispatchId, Exit, Space, Writer, commas};
use clrewind_instrument::control::Header;
use std::path::Path;
use std::time::Instant;

/// The words of the first try, shared by the work-group, and the most that any run gets.
pub const FIRST_WORDS: u64 = 32 << 20;
const MOST_WORDS: u64 = 256 << 20;

/// The loop iterations of a work-item whose dispatch seems to have hung, and of any other.
const HUNG_BUDGET: u64 = 100_000;
const BUDGET: u64 = 1 << 32;

type Outputs = Vec<Option<Vec<u8>>>;

/// What stays from one log of a dispatch to the next.
pub struct Logger {
    prepared: Prepared,
    control: Option<(cl::Memory, usize)>,
    /// The results of the first plain run, and whether a later one differed.
    plain: Option<Outputs>,
    plain_varies: bool,
}

pub fn log(
    machine: &mut Machine,
    survey: &Survey,
    slot: &mut Option<Logger>,
    request: LogRequest,
    plain_crash: Option<String>,
    output: &Path,
) -> Result<Logged> {
    let (state, started) = (survey.dispatch(DispatchId(request.dispatch))?, Instant::now());
    slot.take_if(|logger| {
        (logger.prepared.state.id, logger.prepared.asked_local) != (state.id, request.local)
    });
    let logger = match slot {
        Some(logger) => logger,
        None => {
            let mut prepared = Prepared::new(machine, state, &request)?;
            slot.insert(Logger {
                control: prepared.control.take(),
                prepared,
                plain: None,
                plain_varies: false,
            })
        }
    };
    let mut timing = Timing { prepare: started.elapsed().as_secs_f64(), ..Timing::default() };

    let range = logger.prepared.range;
    let crashed = matches!(&machine.history.notes.exit, Some(Exit::Signal { name, .. }) if ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"].contains(&name.as_str()));
    let budget = request.budget.unwrap_or(if survey.failed == Some(state.id) && !crashed {
        HUNG_BUDGET
    } else {
        BUDGET
    });
    let mut item = match request.focus {
        Focus::Default => range.offset,
        Focus::Item(item) => item,
        Focus::Group(group) if (0..3).all(|d| group[d] < range.groups()[d]) => {
            range.first_of(group)
        }
        Focus::Group(group) => {
            return Err(Failure::Fatal(format!(
                "dispatch {} has no work-group {}; it has {} of them",
                state.id,
                commas(&group),
                commas(range.used(&range.groups()))
            )));
        }
    };
    let mut header = logger.run(machine, item, budget, &mut timing)?;
    let faults = header.faults();
    let first_fault = faults.map(|(_, linear)| {
        let [width, height, _] = range.global;
        let at = [linear % width, linear / width % height, linear / width / height];
        [0, 1, 2].map(|d| range.offset[d] + at[d])
    });
    if let Some(faulted) = first_fault.filter(|&faulted| {
        request.focus == Focus::Default && range.group_of(faulted) != range.group_of(item)
    }) {
        item = faulted;
        header = logger.run(machine, item, budget, &mut timing)?;
    }
    let outputs = logger.prepared.outputs(machine)?;

    let mut remarks = Vec::new();
    let outcome = match (faults.zip(first_fault), plain_crash) {
        (Some(((count, _), first)), _) => {
            let first = commas(range.used(&first));
            remarks.push(match (header.halted(), count) {
                (true, _) => format!("work-item {first} was halted in a loop that may be endless; `--budget` gives it more than {budget} iterations"),
                (_, 1) => format!("work-item {first} went outside an object"),
                _ => format!("{count} work-items went outside an object, the first being {first}"),
            });
            Outcome::Fault
        }
        (_, Some(ending)) => {
            remarks.push(format!("the plain kernel {ending}, and the instrumented one did not"));
            Outcome::Fault
        }
        _ => logger.compare(machine, &header, &outputs, &mut remarks, &mut timing)?,
    };
    let table = &logger.prepared.instrumented.table;
    if let Some(site) = header.diverged().and_then(|site| table.sites.get(site.0 as usize)) {
        let line = table[site.statement].line;
        remarks.push(format!("only part of a work-group reached the barrier at {}, and drivers differ in what they then do", table.place(line)));
    }

    machine.caller.doing(Activity::Other, "packing the value log".into());
    let (started, group) = (Instant::now(), range.group_of(item));
    let mut writer = Writer::create(std::fs::File::options().write(true).open(output)?)?;
    let (storages, bindings) = logger.store_memory(machine, &mut writer, &outputs)?;
    let truncated: Vec<u32> = (0..)
        .zip(header.items())
        .filter(|(_, (words, logged))| words.len() < *logged as usize)
        .map(|item| item.0)
        .collect();
    if !truncated.is_empty() {
        remarks.push(format!("the logs of {} work-items stop early: one work-group's log holds at most {} MiB before packing", truncated.len(), MOST_WORDS >> 18));
    }
    let log = Log {
        dispatch: state.id,
        range,
        local_inferred: logger.prepared.dispatch.range.local.is_none() && request.local.is_none(),
        group,
        device: logger.prepared.seat.name.to_string(),
        inputs: state.inputs(),
        outcome,
        remarks,
        first_fault,
        table: writer.store_record(table)?,
        storages,
        bindings,
        tiles: logger.store_records(&mut writer, &header)?,
        truncated,
        is_rationed: header.halted() && request.budget.is_some(),
    };
    writer.push(&log)?;
    writer.flush()?;
    timing.store = started.elapsed().as_secs_f64();
    Ok(Logged { group, timing })
}

impl Logger {
    /// Runs the instrumented kernel, again with more room if the first try had too little.
    fn run(
        &mut self,
        machine: &mut Machine,
        item: [u64; 3],
        budget: u64,
        timing: &mut Timing,
    ) -> Result<Header> {
        let Prepared { range, dispatch, seat, state, .. } = &self.prepared;
        let (group, history) = (range.group_of(item), machine.history);
        let size = |arg: &Arg| match arg {
            Arg::Memory(id) => Ok((0, history.memory(*id)?.size)),
            Arg::Pointer { memory, offset } => Ok((*offset, history.memory(*memory)?.size)),
            Arg::Local(size) => Ok((0, *size)),
            _ => Ok((0, 0)),
        };
        let (sizes, items) = (
            dispatch.args.iter().map(size).collect::<Result<Vec<_>>>()?,
            range.size_of(group).iter().product::<u64>(),
        );
        if !range.contains(item) || items > 1 << 20 {
            return Err(Failure::Fatal(format!(
                "dispatch {} has no work-item {}",
                state.id,
                commas(&item)
            )));
        }
        let most = MOST_WORDS
            .min(devices::number(seat.device, opencl_sys::CL_DEVICE_MAX_MEM_ALLOC_SIZE) / 5);
        let mut rooms = vec![(FIRST_WORDS.min(most) / items) as u32; items as usize];
        for is_last in [false, false, true] {
            machine.caller.doing(
                Activity::Other,
                format!(
                    "logging work-group {} of dispatch {}",
                    commas(range.used(&group)),
                    state.id
                ),
            );
            let mut header =
                Header::new(group, budget, &sizes, !dispatch.indirect.is_empty(), &rooms);
            self.control.take_if(|control| control.1 < header.buffer_words);
            let control = match &mut self.control {
                Some(control) => &control.0,
                empty => {
                    let buffer = seat.place.context.buffer(0, 4 * header.buffer_words as u64)?;
                    &empty.insert((buffer, header.buffer_words)).0
                }
            };
            timing.instrumented += self.prepared.run(machine, control, &mut header)?;

            let needs: Vec<u64> = header.items().map(|item| item.1.into()).collect();
            let first = range.first_of(group);
            let [width, height, _] = range.size_of(group);
            let wanted =
                ((item[2] - first[2]) * height + item[1] - first[1]) * width + item[0] - first[0];
            let shared = share_out(&needs, wanted as usize, most);
            if is_last
                || shared
                    .iter()
                    .zip(&needs)
                    .zip(&rooms)
                    .all(|((&shared, &need), &room)| need.min(shared.into()) <= room.into())
            {
                return Ok(header);
            }
            rooms = shared;
        }
        unreachable!("the last try returns")
    }

    fn run_plain(&self, machine: &mut Machine, timing: &mut Timing) -> Result<Outputs> {
        let Prepared { range, dispatch, seat, .. } = &self.prepared;
        let kernel = machine.kernel(dispatch.kernel)?;
        machine.caller.doing(Activity::Comparing, "running the plain kernel, to compare".into());
        self.prepared.restore(machine)?;
        machine.bind(&kernel, dispatch)?;
        machine.finish()?;
        timing.plain = Some(seat.queue.run(&kernel, range)?);
        self.prepared.outputs(machine)
    }

    /// The first argument, and byte in it, in which two runs differ.
    fn difference(&self, machine: &Machine, a: &Outputs, b: &Outputs) -> Option<(usize, usize)> {
        let Prepared { dispatch, inputs, instrumented, .. } = &self.prepared;
        dispatch.memories().find_map(|(index, id)| {
            let memory = machine.history.memory(id).ok()?;
            let at = inputs.iter().position(|input| input.root.id == memory.root)?;
            let span = memory.offset as usize..(memory.offset + memory.size) as usize;
            let [a, b] = [a, b]
                .map(|outputs| outputs[at].as_ref().unwrap_or(&inputs[at].bytes).get(span.clone()));
            let table = &instrumented.table;
            let mask = instrumented
                .argument(index)
                .filter(|_| a != b)
                .map(|object| significant_bytes(table, table[object].ty));
            Some((index, first_difference(a?, b?, &mask.unwrap_or_default())?))
        })
    }

    fn compare(
        &mut self,
        machine: &mut Machine,
        header: &Header,
        outputs: &Outputs,
        remarks: &mut Vec<String>,
        timing: &mut Timing,
    ) -> Result<Outcome> {
        let plain = match self.plain.take() {
            Some(plain) => plain,
            None => self.run_plain(machine, timing)?,
        };
        let unlike_recording = self.unlike_recording(machine, &plain)?;
        let mut outcome = Outcome::Identical;
        if let Some((index, byte)) = self.difference(machine, outputs, &plain) {
            // With the recorded inputs on the recorded device, the recording is a plain run too.
            self.plain_varies |= unlike_recording.is_some()
                && !machine.mapping.is_chosen()
                && self.prepared.state.since.is_none();
            self.plain_varies =
                self.plain_varies || self.depends_on_timing(machine, header, outputs)?;
            for () in compare::reruns() {
                if self.plain_varies {
                    break;
                }
                let again = self.run_plain(machine, timing)?;
                self.plain_varies = self.difference(machine, &again, &plain).is_some();
            }
            let name = self.argument_name(machine, index);
            remarks.push(match self.plain_varies {
                true => format!("runs differ from each other in `{name}`, so this log shows one of several possible runs"),
                false => format!("logging changed the result: `{name}` differs from the plain run's, first at byte {byte}, so values may differ from the program's"),
            });
            outcome = if self.plain_varies { Outcome::Nondeterministic } else { Outcome::Mismatch };
        }
        if let (Some(index), false) = (unlike_recording, outcome == Outcome::Nondeterministic) {
            remarks.push(format!("`{}` came out differently in the recording, so this log may not show what happened then", self.argument_name(machine, index)));
        }
        self.plain = Some(plain);
        Ok(outcome)
    }

    /// A driver may run a short dispatch's groups in the same order every time, and only the slow
    /// one that logs upsets it. So a kernel with atomics is run once more, with no group logging.
    fn depends_on_timing(
        &self,
        machine: &mut Machine,
        header: &Header,
        outputs: &Outputs,
    ) -> Result<bool> {
        let has_atomics = self
            .prepared
            .instrumented
            .table
            .sites
            .iter()
            .any(|site| matches!(site.hook, Hook::Atomic(_)));
        let (true, Some((control, _))) = (has_atomics, &self.control) else { return Ok(false) };
        self.prepared.run(machine, control, &mut header.without_focus())?;
        let unlogged = self.prepared.outputs(machine)?;
        Ok(self.difference(machine, outputs, &unlogged).is_some())
    }

    fn argument_name(&self, machine: &Machine, index: usize) -> String {
        let Prepared { instrumented, dispatch, .. } = &self.prepared;
        instrumented.argument(index).map_or_else(
            || machine.history.argument_name(dispatch, index),
            |object| instrumented.table[object].name.clone(),
        )
    }

    /// An argument whose snapshot after the dispatch is not what the `plain` run gave.
    fn unlike_recording(&self, machine: &Machine, plain: &Outputs) -> Result<Option<usize>> {
        let (history, inputs) = (machine.history, &self.prepared.inputs);
        let mut recorded: Outputs = plain.clone();
        for (region, data) in
            history.captures(self.prepared.command, false).filter(|capture| capture.1.is_kept())
        {
            let (root, rows) = history.locate(region)?;
            let Some(at) = inputs
                .iter()
                .position(|input| input.root.id == root.id)
                .filter(|_| rows.is_contiguous())
            else {
                continue;
            };
            let (span, replayed) = (
                rows.span().start as usize..rows.span().end as usize,
                plain[at].as_ref().unwrap_or(&inputs[at].bytes),
            );
            if compare::matches(data, &replayed[span.clone()]) {
                continue;
            }
            let bytes = recorded[at].get_or_insert_with(|| replayed.clone());
            history.trace.read_into(data, 0, &mut bytes[span])?;
            // Where the kernel left never-written memory alone, the recording has garbage.
            let untouched = inputs[at]
                .unwritten
                .iter()
                .flat_map(|run| run.start as usize..run.end as usize)
                .filter(|&byte| replayed[byte] == 0);
            untouched.for_each(|byte| bytes[byte] = 0);
        }
        Ok(self.difference(machine, &recorded, plain).map(|difference| difference.0))
    }

    /// Stores the buffers behind the arguments, and gives every shared object its place.
    fn store_memory(
        &self,
        machine: &Machine,
        writer: &mut Writer,
        outputs: &Outputs,
    ) -> Result<(Vec<Storage>, Vec<Binding>)> {
        let Prepared { dispatch, inputs, instrumented, .. } = &self.prepared;
        let (mut storages, mut bindings) = (Vec::new(), Vec::new());
        for (input, output) in inputs.iter().zip(outputs) {
            let views = dispatch.memories().filter_map(|(index, id)| {
                Some((instrumented.argument(index)?, machine.history.memory(id).ok()?))
            });
            let views: Vec<_> = views
                .filter(|view| view.1.root == input.root.id)
                .map(|(object, memory)| (object, memory.offset..memory.offset + memory.size))
                .collect();
            let Some((start, end)) = views
                .iter()
                .map(|view| view.1.start)
                .min()
                .zip(views.iter().map(|view| view.1.end).max())
            else {
                continue;
            };
            let within = |run: &std::ops::Range<u64>| Span {
                start: run.start.clamp(start, end) - start,
                end: run.end.clamp(start, end) - start,
            };
            bindings.extend(views.iter().map(|(object, run)| Binding {
                object: *object,
                storage: storages.len() as u32,
                span: within(run),
            }));
            let mut store = |bytes: &Vec<u8>| {
                writer.store(bytes.get(start as usize..end as usize).unwrap_or_default())
            };
            let (before, after) =
                (Some(store(&input.bytes)?), output.as_ref().map(store).transpose()?);
            storages.push(Storage {
                before,
                after,
                unwritten: input
                    .unwritten
                    .iter()
                    .map(within)
                    .filter(|span| span.start < span.end)
                    .collect(),
            });
        }
        let table = &instrumented.table;
        for (id, object) in (0..)
            .map(ObjectId)
            .zip(&table.objects)
            .filter(|object| object.1.space != Space::Private)
        {
            let end = match object.role {
                Role::Argument(index) => match dispatch.args[index as usize] {
                    Arg::Memory(_) | Arg::Pointer { .. } => continue,
                    Arg::Local(size) if object.space == Space::Local => size,
                    _ => 0,
                },
                _ => table[object.ty].size,
            };
            bindings.push(Binding {
                object: id,
                storage: storages.len() as u32,
                span: Span { start: 0, end },
            });
            storages.push(Storage { before: None, after: None, unwritten: Vec::new() });
        }
        Ok((storages, bindings))
    }

    fn store_records(&self, writer: &mut Writer, header: &Header) -> Result<Vec<Tile>> {
        let Some((control, _)) = &self.control else { return Ok(Vec::new()) };
        let mapped = self.prepared.seat.queue.map(
            control,
            opencl_sys::CL_MAP_READ,
            0,
            4 * header.buffer_words,
        )?;
        let words: &[u32] = bytemuck::cast_slice(mapped.bytes);
        let items: Vec<_> =
            header.items().map(|item| words.get(item.0).unwrap_or_default()).collect();
        Ok(store_tiles(writer, &self.prepared.instrumented.table, &items)?)
    }
}

/// Room for what each work-item `needs`, within `most` words. Where that is too little, the
/// `wanted` one gets up to half, and the longest of the others are cut to the same length.
fn share_out(needs: &[u64], wanted: usize, most: u64) -> Vec<u32> {
    // A racy kernel may log more the next time.
    let needs: Vec<_> = needs.iter().map(|need| need + need / 16 + 256).collect();
    let others = |cap: u64| {
        needs
            .iter()
            .enumerate()
            .filter(|need| need.0 != wanted)
            .map(|need| *need.1.min(&cap))
            .sum::<u64>()
    };
    let own = needs[wanted].min(most.saturating_sub(others(u64::MAX)).max(most / 2));
    let cap = (0..32).rev().fold(0, |cap, bit| {
        if others(cap | 1 << bit) <= most - own { cap | 1 << bit } else { cap }
    });
    needs
        .iter()
        .enumerate()
        .map(|(at, &need)| if at == wanted { own } else { need.min(cap) } as u32)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_wanted_work_item_is_cut_last() {
        assert_eq!(super::share_out(&[0, 1600], 0, 1 << 20), [256, 1956]);
        assert_eq!(
            super::share_out(&[0, 1 << 20, 1 << 20, 1 << 20], 3, 10_000),
            [256, 2372, 2372, 5000]
        );
    }
}
