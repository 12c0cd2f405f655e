//! Memory whose contents no recorded call explains, and the part of the run that is recorded.
//!
//! The host changes shared memory with no call, OpenGL changes what it shares, a native kernel is
//! the host's code, and a window or a flight recorder leaves calls out. All get one remedy: before
//! its next use the memory is read from the device, and recorded as a write.

use crate::capture::{self, Purpose};
use crate::host::Ptr;
use crate::intercept::Call;
use crate::memory::Memory;
use crate::recorder::Recorder;
use clrewind_format::api::Func;
use clrewind_format::{Blob, Object, Op, Region};
use clrewind_wire::{Counter, Message, Settings};

fn is_launch(call: &Call) -> bool {
    matches!(
        call.func,
        Func::clEnqueueNDRangeKernel | Func::clEnqueueTask | Func::clEnqueueCommandBufferKHR
    )
}

/// A launch has drawn one number for its dispatches, and turns out to have made `count`.
pub fn count_dispatches(call: &Call, count: usize) {
    if call.recorder.session.settings().is_selective() && is_launch(call) {
        call.recorder.session.advance(Counter::Dispatch, count as i64 - 1);
    }
}

/// Whether the dispatch that drew this number, from 1, lies in the window; with 0, what precedes all.
fn is_in_window(settings: &Settings, drawn: u64) -> bool {
    let window = settings.first..=settings.last.unwrap_or(u64::MAX);
    drawn.checked_sub(1).map_or(settings.first == 0, |number| window.contains(&number))
}

/// Whether a call that is no launch is recorded now. It goes with the dispatch before it.
pub fn is_between_selected(recorder: &Recorder) -> bool {
    let (session, settings) = (&recorder.session, recorder.session.settings());
    !settings.is_selective()
        || (settings.kernels.is_empty() && is_in_window(settings, session.last(Counter::Dispatch)))
}

/// Whether the call lies in the part of the run that is recorded.
pub fn is_selected(call: &mut Call) -> bool {
    let (session, settings) = (&call.recorder.session, call.recorder.session.settings());
    if !settings.is_selective() || !is_launch(call) {
        return is_between_selected(call.recorder);
    }
    // A launch draws its number now, since other threads launch too. The recorder numbers a window's
    // dispatches in the order in which they reach it.
    let drawn = session.next(Counter::Dispatch);
    call.least_dispatch = if settings.kernels.is_empty() { settings.first } else { drawn - 1 };
    let is_named = || {
        call.recorder
            .state()
            .kernels
            .get(&call.args[1])
            .is_some_and(|kernel| settings.kernels.contains(&kernel.described.name))
    };
    is_in_window(settings, drawn) && (settings.kernels.is_empty() || is_named())
}

fn record_as_write(call: &Call, memory: &Memory, waits: &[u64]) -> Option<capture::Retained> {
    let to = memory.described.whole();
    let command = call.emit_besides(Op::Write { to, data: None, unmap: false });
    capture::snapshot(call, memory, to, Purpose::Data(command), waits)
}

/// Call before enqueueing a command that uses `memories`, and that overwrites `replaced`.
pub fn before_use(call: &mut Call, memories: &[Memory], replaced: Option<Region>) {
    let (recorder, mut missing) = (call.recorder, Vec::new());
    {
        let (mut state, segment) = (recorder.state(), recorder.session.last(Counter::Segment));
        let is_new = std::mem::replace(&mut state.segment, segment) != segment;
        if is_new {
            recorder.send(&Message::Segment);
        }
        // Work that is left out may run after later work if a user event holds it, or before
        // earlier work that one holds. While that can be, every use reads the memory anew.
        state.is_reordered = state.queues.awaits_user()
            && (is_new || state.is_reordered || recorder.session.settings().is_selective());
        let is_reordered = state.is_reordered;
        for memory in memories {
            let Some(root) = state.memories.root(memory) else { continue };
            let after = (call.is_recorded && !is_reordered).then_some(segment);
            let before = std::mem::replace(&mut root.segment, after);
            if !call.is_recorded || (before == Some(segment) && !root.is_shared && !is_reordered) {
                continue;
            }
            if before.is_none() {
                let mut family: Vec<_> =
                    root.family.values().chain([&root.memory.described]).collect();
                family.sort_by_key(|memory| memory.id);
                family.dedup();
                family
                    .into_iter()
                    .for_each(|memory| recorder.send(&Message::Object(Object::Memory(*memory))));
            }
            let overwritten = replaced
                .filter(|region| region.memory == memory.described.id)
                .and_then(|region| region.rows(&memory.described));
            if overwritten.is_none_or(|rows| rows.bytes() < root.memory.described.size)
                && missing.iter().all(|other: &Memory| other.handle != root.memory.handle)
            {
                (root.stale, root.host) = (false, None);
                missing.push(root.memory);
            }
        }
    }
    read_anew(call, &missing);
}

/// Records what `roots` hold before the call's command.
fn read_anew(call: &mut Call, roots: &[Memory]) {
    if let Some(waits) = (!roots.is_empty()).then(|| call.passed_waits()).flatten() {
        for root in roots {
            record_as_write(call, root, &waits)
                .into_iter()
                .for_each(|taken| call.wait_if_unordered(taken));
        }
    }
}

/// Call before a launch. What the program stores, unmapped, in `CL_MEM_USE_HOST_PTR` memory reaches a kernel
/// on some drivers and not on others, so only the device can say what such a buffer now holds.
pub fn notice_host_stores(call: &mut Call, memories: &[Memory]) {
    let recorder = call.recorder;
    let changed = |memory: &Memory| {
        let (pointer, rows, known) = recorder.state().memories.root(memory)?.host.clone()?;
        let now = Some(pointer.rows(rows))
            .filter(|bytes| !known.matches(bytes))
            .map(|bytes| Blob::digest(&bytes))?;
        let mut state = recorder.state();
        let root = state.memories.root(memory)?;
        root.host = Some((pointer, rows, now));
        Some(root.memory)
    };
    let roots = Vec::from_iter(memories.iter().filter(|_| call.is_recorded).filter_map(changed));
    read_anew(call, &roots);
}

fn listed(call: &Call) -> Vec<Memory> {
    let (state, handles) =
        (call.recorder.state(), Ptr(call.arg("memories")).words(call.arg("count")));
    handles.filter_map(|handle| state.memories.get(handle)).collect()
}

/// Call before a command that takes objects over from OpenGL, or hands them to a native kernel.
pub fn before_outside_write(call: &mut Call) {
    capture::protect(call, &listed(call));
    call.demand_event();
}

/// A replay makes ordinary objects of those, and writes what the command left in them.
pub fn after_outside_write(call: &mut Call) {
    call.emit(Op::Marker);
    // On an out-of-order queue, only their first use can be made to wait for the read.
    let reads_now = call.is_recorded && call.recorder.state().queues.is_in_order(call.queue_handle);
    for memory in listed(call) {
        if let Some(root) = call.recorder.state().memories.root(&memory) {
            root.stale &= memory.described.size < root.memory.described.size;
            (root.segment, root.host) = (root.segment.filter(|_| reads_now), None);
        }
        if reads_now {
            record_as_write(call, &memory, call.event().as_slice());
        }
    }
}
