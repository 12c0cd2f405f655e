//! Shared virtual memory, and Intel's unified shared memory. A pointer is recorded as an
//! allocation and an offset.

use crate::capture;
use crate::host::Ptr;
use crate::intercept::Call;
use crate::memory::{self, Memory};
use clrewind_format::api::{Class, Func};
use clrewind_format::{self as format, Arg, BufferId, CommandId, ContextId, Op};
use clrewind_wire::Counter;
use opencl_sys as cl;
use std::ops::Range;

/// Takes in the allocation at `span`, which the function `copier` reads.
pub fn adopt(call: &Call, context: u64, span: Range<u64>, flags: u64, copier: Func) -> Memory {
    let session = &call.recorder.session;
    let id = BufferId(session.next(Counter::Object(Class::Memory)));
    let last = CommandId(session.last(Counter::Object(Class::Event)));
    let described = format::Memory {
        id,
        context: ContextId(call.recorder.state().id(Class::Context, context)),
        flags,
        size: span.end - span.start,
        parent: BufferId(0),
        root: id,
        offset: 0,
        image: None,
        packet_bytes: 0,
        address: span.start,
        born: if call.command.0 == 0 { last } else { call.command },
    };
    let is_shared = flags & cl::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0
        || matches!(call.func, Func::clHostMemAllocINTEL | Func::clSharedMemAllocINTEL);
    let memory =
        Memory { handle: span.start, context, described, copier: Some((call.driver, copier)) };
    memory::register(call, memory, |root| root.is_shared = is_shared);
    memory
}

pub fn allocate(call: &mut Call, address: u64) {
    if address == 0 {
        return;
    }
    let copier = match call.func {
        Func::clSVMAlloc => Func::clEnqueueSVMMemcpy,
        _ => crate::platform::look_up_too(call, call.args[0], Func::clEnqueueMemcpyINTEL),
    };
    adopt(call, call.args[0], address..address + call.arg("size"), call.arg("flags"), copier);
}

fn forget(call: &Call, address: u64) -> Option<(BufferId, bool)> {
    let memories = &mut call.recorder.state().memories;
    let memory = memories.allocations.remove(&address)?;
    Some((memory.described.id, memories.release(&memory)))
}

/// The memory goes at once, so snapshots that still read it are waited for.
pub fn free(call: &mut Call, address: u64) {
    if let Some((id, is_gone)) = forget(call, address) {
        capture::finish_snapshots_of(call.recorder, id);
        if is_gone {
            call.emit_on_host(Op::Free(id));
        }
    }
}

pub fn enqueue_free(call: &mut Call) {
    // With a callback, the program itself frees them, or does not.
    let addresses = Ptr(call.arg("pointers")).words(if call.arg("notify") == 0 {
        call.arg("count")
    } else {
        0
    });
    addresses
        .filter_map(|address| forget(call, address))
        .filter(|gone| gone.1)
        .for_each(|gone| _ = call.emit_besides(Op::Free(gone.0)));
    call.emit(Op::Marker);
}

/// A pointer as an argument, with the handle of its allocation. One to system SVM is only looked up at a dispatch.
pub fn argument(call: &Call, address: u64) -> (Arg, u64) {
    let found = call.recorder.state().memories.allocation(address);
    match found {
        Some((memory, offset)) => {
            (Arg::Pointer { memory: memory.described.id, offset }, memory.handle)
        }
        None if address == 0 => (Arg::Local(8), 0),
        None => (Arg::Unrecorded, address),
    }
}

pub fn set_argument(call: &Call) {
    let arg = argument(call, call.args[2]);
    crate::argument::remember(&mut call.recorder.state(), [call.args[0], call.args[1]], arg);
}

pub fn set_exec_info(call: &Call) {
    let [kernel, name, size, value, ..] = call.args;
    if let Some(kernel) = call.recorder.state().kernels.get_mut(&kernel) {
        if name == u64::from(cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM) {
            kernel.wants_system = Ptr(value).get::<u32>(0) != Some(0);
        }
        kernel.is_indirect |= Ptr(value).bytes(size).iter().any(|&byte| byte != 0);
    }
}
