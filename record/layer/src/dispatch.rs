//! Kernel arguments, launches, the snapshots around them, and their completions.

use crate::capture;
use crate::driver::Driver;
use crate::host::Ptr;
use crate::intercept::{Call, Plan};
use crate::memory::Memory;
use crate::recorder::Recorder;
use clrewind_format::api::{Class, Func};
use clrewind_format::words::little_endian;
use clrewind_format::*;
use clrewind_wire::{Message, Snapshots};
use opencl_sys as cl;

/// However small its buffers, a dispatch's snapshots cost this much of the budget, for their time.
const LEAST_COST: u64 = 128 << 10;

/// A kernel should not change a read-only buffer. Up to this size, a snapshot makes sure.
const DOUBTED_BYTES: u64 = 1 << 20;

/// Stores an argument of the call's kernel, with the handle if it is memory.
pub fn remember(call: &Call, arg: Arg, handle: u64) {
    let mut state = call.recorder.state();
    if let Some(slot) = state
        .kernels
        .get_mut(&call.args[0])
        .and_then(|kernel| kernel.args.get_mut(call.args[1] as usize))
    {
        *slot = (arg, handle);
    }
}

pub fn set_argument(call: &mut Call) {
    let [kernel, index, size, value, ..] = call.args;
    let bytes = Ptr(value).bytes(size);
    let bits = little_endian(bytes);
    // A handle is also a valid 8-byte number. The parameter's type decides where it is known.
    let (memory, sampler) = match bytes.len() {
        8 => {
            let state = call.recorder.state();
            let param =
                state.kernels.get(&kernel).and_then(|kernel| kernel.params.get(index as usize));
            let id = |class| {
                if param.is_some_and(crate::signature::is_number) {
                    0
                } else {
                    state.id(class, bits)
                }
            };
            (state.memories.get(bits).map_or(0, |_| id(Class::Memory)), id(Class::Sampler))
        }
        _ => (0, 0),
    };
    let arg;
    (arg, call.argument) = match (memory, sampler) {
        _ if value == 0 => (Arg::Local(size), [0, 0]),
        (0, 0) => (Arg::Value(bytes.into()), [0, bits]),
        (0, _) => (Arg::Sampler(SamplerId(sampler)), [1 + Class::Sampler as u64, sampler]),
        _ => (Arg::Memory(BufferId(memory)), [1 + Class::Memory as u64, memory]),
    };
    remember(call, arg, bits);
}

fn range(call: &Call) -> NdRange {
    let [_, _, count, offset, global, local, ..] = call.args;
    match call.func {
        Func::clEnqueueTask => {
            NdRange { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) }
        }
        _ if count > 3 => NdRange::default(),
        _ => NdRange {
            dimensions: count as u32,
            offset: Ptr(offset).triple(count, 0),
            global: Ptr(global).triple(count, (global != 0).into()),
            local: (local != 0).then(|| Ptr(local).triple(count, 1)),
        },
    }
}

/// Records the dispatch before the driver sees it, since it may never return.
pub fn before(call: &mut Call) {
    let mut memories = Vec::<Memory>::new();
    let (kernel, args) = {
        let state = call.recorder.state();
        let Some(kernel) = state.kernels.get(&call.args[1]) else { return };
        let arg = |(arg, handle): &(Arg, u64)| match (arg, state.memories.get(*handle)) {
            (Arg::Memory(id), Some(memory)) if memory.described.id == *id => {
                memories
                    .extend(memories.iter().all(|seen| seen.handle != *handle).then_some(memory));
                arg.clone()
            }
            // It was released after it was set.
            (Arg::Memory(_), _) => Arg::Unrecorded,
            _ => arg.clone(),
        };
        (kernel.id, kernel.args.iter().map(arg).collect())
    };
    memories.iter().for_each(|memory| notice_host_stores(call, memory));
    call.emit(Op::Dispatch(Dispatch {
        id: DispatchId(0),
        kernel,
        stack: call.stack,
        range: range(call),
        args,
    }));
    call.demand_event();
    capture::protect(call, &memories);

    let (inputs, outputs) = choose_snapshots(call, &memories);
    if let Some(waits) = (!inputs.is_empty()).then(|| call.passed_waits()).flatten() {
        let in_order = call.recorder.state().queues.is_in_order(call.args[0]);
        for memory in &inputs {
            let taken = capture::snapshot(call, memory, memory.described.whole(), true, &waits);
            taken.filter(|_| !in_order).into_iter().for_each(|taken| call.also_wait(taken));
        }
    }
    call.plan = Plan::Dispatch(outputs);
}

/// On some drivers a kernel sees what the program stored, unmapped, in `CL_MEM_USE_HOST_PTR` memory.
fn notice_host_stores(call: &Call, memory: &Memory) {
    let host = call.recorder.state().memories.root(memory).and_then(|root| root.host.clone());
    let Some((pointer, rows, to, recorded)) = host else { return };
    let bytes = pointer.rows(rows);
    if !recorded.matches(&bytes) {
        let data = call.recorder.store(&bytes);
        call.emit_on_host(Op::Write { to, data: Some(data.clone()), unmap: false });
        if let Some(root) = call.recorder.state().memories.root(memory) {
            root.host = Some((pointer, rows, to, data));
        }
    }
}

/// What to read before the dispatch and after it.
fn choose_snapshots(call: &Call, memories: &[Memory]) -> (Vec<Memory>, Vec<Memory>) {
    let (mode, mut state) = (call.recorder.session.settings().snapshots, call.recorder.state());
    let is_output = |memory: &&Memory| {
        let described = &memory.described;
        // Once its event is done, the program may free host memory that a snapshot still reads.
        let may_vanish = described.flags & cl::CL_MEM_USE_HOST_PTR != 0 && call.program_has_event();
        !may_vanish
            && (described.is_writable()
                || described.size <= DOUBTED_BYTES
                || mode == Snapshots::All)
    };
    let cost = |memories: &mut dyn Iterator<Item = &Memory>| {
        memories.map(|memory| memory.described.size).sum::<u64>()
    };
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    if state
        .snapshot_budget
        .allows(mode, cost(&mut memories.iter().filter(is_output)).max(LEAST_COST))
    {
        outputs.extend(memories.iter().filter(is_output));
        inputs.extend(memories.iter().filter(|memory| {
            state
                .memories
                .root(memory)
                .is_some_and(|root| root.stale || (root.uses_host_memory && root.host.is_none()))
        }));
        if !state.snapshot_budget.allows(mode, cost(&mut inputs.iter())) {
            inputs.clear();
        }
    }
    for memory in memories {
        let Some(root) = state.memories.root(memory) else { continue };
        let among = |chosen: &[Memory]| chosen.iter().any(|other| other.handle == memory.handle);
        let is_whole = memory.described.size == root.size;
        if memory.described.is_writable() {
            root.stale = !among(&outputs) || (root.stale && !is_whole);
            root.host = None;
        } else if is_whole && (among(&inputs) || among(&outputs)) {
            root.stale = false;
        }
    }
    (inputs, outputs)
}

pub fn after(call: &mut Call) {
    /// `ticket` is the command's id and, in its low byte, the driver.
    extern "C" fn completed(event: u64, status: i32, ticket: u64) {
        let Some(recorder) = Recorder::get() else { return };
        recorder.guard(|| {
            let time = |name| {
                Driver(ticket as u8 as usize).number(Func::clGetEventProfilingInfo, &[event], name)
            };
            let times =
                time(cl::CL_PROFILING_COMMAND_START).zip(time(cl::CL_PROFILING_COMMAND_END));
            recorder.send(&Message::Completion(Completion {
                command: CommandId(ticket >> 8),
                status,
                start: times.map_or(0, |(start, _)| start / 1000),
                duration: times.map(|(start, end)| end.saturating_sub(start) / 1000),
            }));
        });
    }
    let (Plan::Dispatch(outputs), Some(event)) = (std::mem::take(&mut call.plan), call.event())
    else {
        return;
    };
    let ticket = call.command.0 << 8 | call.driver.0 as u64;
    call.driver.call(
        Func::clSetEventCallback,
        &[event, cl::CL_COMPLETE as u64, completed as *const () as u64, ticket],
    );
    for memory in &outputs {
        capture::snapshot(call, memory, memory.described.whole(), false, &[event]);
    }
}
