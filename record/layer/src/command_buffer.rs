//! Command buffers. Each time one is enqueued, its commands are recorded as ordinary ones.

use crate::dispatch::{self, Work};
use crate::host::{Ptr, out};
use crate::intercept::Call;
use crate::{svm, transfer};
use clrewind_format::api::{Class, Func};
use clrewind_format::{Op, QueueId};
use opencl_sys as cl;

pub struct CommandBuffer {
    queue: u64,
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Transfer(Box<transfer::Transfer>),
    /// With the handle that the program can change it by.
    Launch(dispatch::Bound, u64),
}

/// The version of an extension on the platform's first device: major, minor and patch, packed.
fn version(call: &Call, extension: &str) -> Option<u32> {
    let mut device = 0u64;
    call.driver
        .succeeds(
            Func::clGetDeviceIDs,
            &[call.arg("platform"), cl::CL_DEVICE_TYPE_ALL, 1, out(&mut device), 0],
        )
        .then_some(())?;
    let all = call.driver.bytes(
        Func::clGetDeviceInfo,
        &[device],
        cl::CL_DEVICE_EXTENSIONS_WITH_VERSION,
    )?;
    let entry = all
        .chunks_exact(68)
        .find(|entry| entry[4..].split(|&byte| byte == 0).next() == Some(extension.as_bytes()))?;
    Some(u32::from_ne_bytes(*entry.first_chunk()?))
}

/// The function of this name, with the parameters that the platform's version gives it.
pub fn function_named(call: &Call, name: &str) -> Option<Func> {
    const VERSION_0_9: u32 = 9 << 12;
    let named = |name: &str| Func::ALL.iter().copied().find(|func| func.describe().name == name);
    match named(&format!("{name}_early")) {
        Some(early) if version(call, "cl_khr_command_buffer")? < VERSION_0_9 + 5 => Some(early),
        _ if name == "clUpdateMutableCommandsKHR"
            && version(call, "cl_khr_command_buffer_mutable_dispatch")? < VERSION_0_9 + 2 =>
        {
            None
        }
        _ => named(name),
    }
}

pub fn create(call: &Call, handle: u64) {
    call.recorder.adopt(Class::CommandBuffer, handle);
    let queue = Ptr(call.arg("queues")).get(0).unwrap_or(0);
    call.recorder
        .state()
        .command_buffers
        .insert(handle, CommandBuffer { queue, steps: Vec::new() });
}

pub fn add(call: &mut Call) {
    let step = match call.position("kernel") {
        Some(at) => dispatch::Bound::new(call, at)
            .map(|bound| Step::Launch(bound, Ptr(call.arg("handle")).get(0).unwrap_or(0))),
        None => {
            transfer::plan(call).map(|transfer| Step::Transfer(transfer.with_pattern(call).into()))
        }
    };
    if matches!(&step, Some(Step::Transfer(transfer)) if matches!(transfer.op, Op::Read { .. } | Op::Write { .. }))
    {
        return call.recorder.unrecorded("clCommandSVMMemcpyKHR with the host's memory");
    }
    if let Some(buffer) = call.recorder.state().command_buffers.get_mut(&call.args[0]) {
        buffer.steps.extend(step);
    }
}

/// `cl_mutable_dispatch_config_khr`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Change {
    command: u64,
    counts: [u32; 3],
    dimensions: u32,
    lists: [u64; 3],
    sizes: [u64; 3],
}

pub fn update(call: &Call) {
    for change in Ptr(call.arg("configs"))
        .words(call.arg("count"))
        .filter_map(|config| Ptr(config).get::<Change>(0))
    {
        let launch = |steps: &[Step]| {
            steps.iter().position(
                |step| matches!(step, Step::Launch(_, handle) if *handle == change.command),
            )
        };
        let listed = |list: usize| {
            (0..change.counts[list] as usize)
                .filter_map(move |at| Ptr(change.lists[list]).get::<[u64; 3]>(at))
        };
        let plain = listed(0).map(|[index, size, value]| {
            (index, crate::argument::read(&call.recorder.state(), None, size, value))
        });
        let args: Vec<_> = plain
            .chain(listed(1).map(|[index, _, address]| (index, svm::argument(call, address))))
            .collect();
        let mut state = call.recorder.state();
        let Some(steps) =
            state.command_buffers.get_mut(&call.args[0]).map(|buffer| &mut buffer.steps)
        else {
            continue;
        };
        let Some(Step::Launch(bound, _)) = launch(steps).map(|at| &mut steps[at]) else { continue };
        for (index, arg) in args {
            bound
                .kernel
                .args
                .get_mut(index as u32 as usize)
                .into_iter()
                .for_each(|slot| *slot = arg.clone());
        }
        bound.kernel.is_indirect |= change.counts[2] > 0;
        let (count, range) = (bound.range.dimensions.into(), &mut bound.range);
        let given = |at: usize, rest| {
            (change.sizes[at] != 0).then(|| Ptr(change.sizes[at]).triple(count, rest))
        };
        (range.offset, range.global, range.local) = (
            given(0, 0).unwrap_or(range.offset),
            given(1, 1).unwrap_or(range.global),
            given(2, 1).or(range.local),
        );
    }
}

pub fn enqueue(call: &mut Call) {
    let steps = {
        let state = call.recorder.state();
        let Some(buffer) = state.command_buffers.get(&call.arg("commands")) else { return };
        call.queue_handle =
            Ptr(call.arg("queues")).words(call.arg("num_queues")).next().unwrap_or(buffer.queue);
        call.queue = QueueId(state.id(Class::Queue, call.queue_handle));
        buffer.steps.clone()
    };
    let mut work = Work::default();
    for step in steps {
        match step {
            Step::Launch(bound, _) => work.add_bound(call, bound),
            Step::Transfer(transfer) => work.add_transfer(&transfer),
        }
    }
    work.ops.push(Op::Marker);
    dispatch::submit(call, work);
}
