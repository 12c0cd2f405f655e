//! System SVM: memory that the program has from `malloc`, and lends to a kernel.
//!
//! The block that a pointer lies in counts as a shared allocation for as long as a dispatch uses it. Pointers
//! inside a block are followed only if the user asks: a stale one brings the program's other data into the trace.

use crate::heap::Heap;
use crate::host::Ptr;
use crate::intercept::Call;
use crate::memory::Memory;
use crate::program::Kernel;
use clrewind_format::api::Func;
use clrewind_format::{Arg, Op};
use opencl_sys as cl;
use std::collections::BTreeMap;
use std::ops::Range;

/// The same allocation for the same block, and none for those that lay there before.
fn borrow(call: &Call, context: u64, block: Range<u64>) -> Memory {
    let mut gone = Vec::new();
    {
        let memories = &mut call.recorder.state().memories;
        let earlier = memories.lent.range(..block.end).rev().map(|own| *own.1);
        for memory in Vec::from_iter(earlier.take_while(|own| own.span().end > block.start)) {
            if (memory.span(), memory.context) == (block.clone(), context) {
                return memory;
            }
            memories.lent.remove(&memory.handle);
            gone.extend(memories.release(&memory).then_some(memory.described.id));
        }
    }
    gone.into_iter().for_each(|id| call.emit_on_host(Op::Free(id)));
    let flags = cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_SVM_FINE_GRAIN_BUFFER;
    crate::svm::adopt(call, context, block, flags, Func::clEnqueueSVMMemcpy)
}

fn find(
    call: &Call,
    kernel: &Kernel,
    addresses: impl Iterator<Item = u64>,
) -> Result<Vec<Memory>, &'static str> {
    const ELSEWHERE: &str = "system SVM that is not from glibc's malloc";
    let mut heap = Heap::open().ok_or(ELSEWHERE)?;
    let passed = addresses.map(|address| heap.block_at(address));
    let mut open: Vec<_> = passed.collect::<Option<_>>().ok_or(ELSEWHERE)?;
    let mut blocks = BTreeMap::from_iter(open.iter().map(|block| (block.start, block.end)));
    if blocks.is_empty() && kernel.may_hold_pointers() {
        return Err("system SVM that no pointer argument leads to");
    }
    while let Some(block) = open.pop().filter(|_| kernel.may_hold_pointers()) {
        for word in Ptr(block.start).words((block.end - block.start) / 8) {
            if !heap.is_address(word)
                || blocks.range(..=word).next_back().is_some_and(|known| word <= *known.1)
                || call.recorder.state().memories.allocation(word).is_some()
            {
                continue;
            }
            if !call.recorder.session.settings().follows_pointers {
                return Err(
                    "system SVM that holds pointers, which `record --follow-pointers` follows",
                );
            }
            if let Some(next) = heap.block_at(word) {
                blocks.insert(next.start, next.end);
                open.push(next);
            }
        }
    }
    Ok(blocks.into_iter().map(|(start, end)| borrow(call, kernel.context, start..end)).collect())
}

/// Turns the pointers of a kernel that [`Kernel::borrows`] into allocations, for one dispatch.
pub fn resolve(call: &Call, mut kernel: Kernel) -> Kernel {
    let is_lent = |arg: &(Arg, u64)| arg.0 == Arg::Unrecorded && arg.1 != 0;
    let passed = kernel.args.iter().filter(|arg| is_lent(arg)).map(|arg| arg.1);
    match find(call, &kernel, passed) {
        Ok(blocks) => kernel.lent = blocks,
        Err(what) => call.recorder.unrecorded(what),
    }
    for arg in kernel.args.iter_mut().filter(|arg| is_lent(arg)) {
        if let Some(memory) = kernel.lent.iter().find(|own| own.span().contains(&arg.1)) {
            *arg = (
                Arg::Pointer { memory: memory.described.id, offset: arg.1 - memory.handle },
                memory.handle,
            );
        }
    }
    kernel
}
