//! Reads, writes, copies, fills and maps.
//!
//! The program's data is touched only after the driver has accepted the call, which proves the
//! sizes. An unmap is the exception: afterwards the memory is gone.

use crate::capture::{self, Place};
use crate::host::Ptr;
use crate::intercept::{Call, Plan};
use crate::memory::Memory;
use clrewind_format::api::Func::*;
use clrewind_format::{CommandId, Op, Region, Rows};
use opencl_sys as cl;

const MAP_WRITES: u64 = cl::CL_MAP_WRITE | cl::CL_MAP_WRITE_INVALIDATE_REGION;

/// A region that the host has mapped.
pub struct Mapping {
    command: CommandId,
    region: Region,
    rows: Rows,
    flags: u64,
}

impl Call {
    fn memory(&self, name: &str) -> Option<Memory> {
        self.recorder.state().memories.get(self.arg(name))
    }

    /// The region of `memory` that the parameters with these names give.
    fn region(
        &self,
        memory: &Memory,
        [origin, offset, row_pitch, slice_pitch]: [&str; 4],
    ) -> Region {
        let (id, extent) = (memory.described.id, Ptr(self.arg("region")).triple(3, 1));
        if self.position(offset).is_some() {
            // A copy between a buffer and an image gives its size in the image's pixels.
            let image = ["src", "dst"].iter().find_map(|side| self.memory(side)?.described.image);
            let size = image.map_or(self.arg("size"), |image| {
                extent.iter().fold(image.pixel_bytes, |size, &n| size.wrapping_mul(n))
            });
            return Region::linear(id, self.arg(offset), size);
        }
        let pitch = |name| if memory.described.image.is_some() { 0 } else { self.arg(name) };
        Region {
            memory: id,
            origin: Ptr(self.arg(origin)).triple(3, 0),
            extent,
            row_pitch: pitch(row_pitch),
            slice_pitch: pitch(slice_pitch),
        }
    }

    /// Where the data of a read or write lies in the program's memory.
    fn host_rows(&self, memory: &Memory, region: &Region) -> Option<Rows> {
        match self.func {
            clEnqueueReadBufferRect | clEnqueueWriteBufferRect => {
                let origin = Ptr(self.arg("host_origin")).triple(3, 0);
                memory.host_rows(
                    origin,
                    region.extent,
                    self.arg("host_row_pitch"),
                    self.arg("host_slice_pitch"),
                )
            }
            clEnqueueMapImage => {
                let pitch = |name| Ptr(self.arg(name)).get(0).unwrap_or(0);
                memory.host_rows([0; 3], region.extent, pitch("row_pitch"), pitch("slice_pitch"))
            }
            _ => memory.host_rows(
                [0; 3],
                region.extent,
                self.arg("row_pitch"),
                self.arg("slice_pitch"),
            ),
        }
    }
}

fn plan(call: &mut Call) -> Option<Op> {
    if call.position("src").is_some() {
        let from = call.region(
            &call.memory("src")?,
            ["src_origin", "src_offset", "src_row_pitch", "src_slice_pitch"],
        );
        let to = call.region(
            &call.memory("dst")?,
            ["dst_origin", "dst_offset", "dst_row_pitch", "dst_slice_pitch"],
        );
        return Some(Op::Copy { from, to });
    }
    let memory = call.memory("memory")?;
    if call.func == clEnqueueUnmapMemObject {
        return unmap(call, &memory);
    }
    let region = call.region(&memory, ["origin", "offset", "row_pitch", "slice_pitch"]);
    Some(match call.func {
        clEnqueueWriteBuffer | clEnqueueWriteBufferRect | clEnqueueWriteImage => {
            Op::Write { to: region, data: None, unmap: false }
        }
        clEnqueueFillBuffer | clEnqueueFillImage => {
            Op::Fill { to: region, pattern: Default::default() }
        }
        // Programs that map with no flags at all both read and write.
        clEnqueueMapBuffer | clEnqueueMapImage if call.arg("flags") == 0 => {
            Op::Read { from: region, map: cl::CL_MAP_READ | cl::CL_MAP_WRITE }
        }
        _ => Op::Read { from: region, map: call.arg("flags") },
    })
}

fn unmap(call: &Call, memory: &Memory) -> Option<Op> {
    let (pointer, key) = (Ptr(call.arg("mapped_ptr")), (memory.handle, call.arg("mapped_ptr")));
    let (command, to, rows, flags) = {
        let state = call.recorder.state();
        let mapping = state.memories.mappings.get(&key)?.last()?;
        (mapping.command, mapping.region, mapping.rows, mapping.flags)
    };
    let never_seen = capture::forget(call.recorder, command);
    if flags & MAP_WRITES == 0 {
        return Some(Op::Unmap(to));
    }
    let is_ready = !never_seen && !capture::is_filling(call.recorder, pointer, rows);
    Some(Op::Write {
        to,
        data: is_ready.then(|| call.recorder.store(&pointer.rows(rows))),
        unmap: true,
    })
}

pub fn before(call: &mut Call) {
    let Some(op) = plan(call) else { return };
    if !matches!(op, Op::Unmap(_)) && !matches!(op, Op::Read { map, .. } if map & MAP_WRITES == 0) {
        let target = call.memory("dst").or_else(|| call.memory("memory"));
        capture::protect(call, target.as_slice());
    }
    if !call.is_blocking() && matches!(op, Op::Read { .. } | Op::Write { data: None, .. }) {
        call.demand_event();
    }
    call.plan = Plan::Transfer(op);
}

pub fn after(call: &mut Call, returned: u64) {
    let Plan::Transfer(mut op) = std::mem::take(&mut call.plan) else {
        return call.emit(Op::Marker);
    };
    let Some(memory) = call.memory("dst").or_else(|| call.memory("memory")) else {
        return call.emit(Op::Marker);
    };
    if call.func == clEnqueueUnmapMemObject {
        let (mappings, key) =
            (&mut call.recorder.state().memories.mappings, (memory.handle, call.arg("mapped_ptr")));
        if mappings.get_mut(&key).is_some_and(|stack| stack.pop().is_some() && stack.is_empty()) {
            mappings.remove(&key);
        }
    }
    let mut source_is_stale = false;
    match &mut op {
        Op::Read { from, map } => read(call, &memory, *from, *map, returned),
        Op::Write { to, data: data @ None, unmap } => {
            let pointer = Ptr(call.arg("host_ptr"));
            // Behind a user event or a read, the source may not hold its data yet.
            let is_ready = |rows: &Rows| {
                let awaits_user = call.recorder.state().queues.awaits_user();
                call.is_blocking()
                    || !(awaits_user || capture::is_filling(call.recorder, pointer, *rows))
            };
            *data = call
                .host_rows(&memory, to)
                .filter(|rows| !*unmap && is_ready(rows))
                .map(|rows| call.recorder.store(&pointer.rows(rows)));
            if data.is_none() {
                capture::snapshot(call, &memory, *to, false, call.event().as_slice());
            }
        }
        Op::Fill { pattern, .. } => {
            let depth = memory.described.image.is_some_and(|image| image.order == cl::CL_DEPTH);
            let size = if memory.described.image.is_none() {
                call.arg("pattern_size")
            } else if depth {
                4
            } else {
                16
            };
            *pattern = Ptr(call.args[2]).bytes(size).into();
            source_is_stale = memory.described.image.is_some();
        }
        Op::Copy { .. } => {
            let source = call.memory("src");
            source_is_stale = source.is_none_or(|source| {
                call.recorder.state().memories.root(&source).is_none_or(|root| root.stale)
            });
        }
        _ => {}
    }
    if let Op::Write { to, .. } | Op::Fill { to, .. } | Op::Copy { to, .. } = &op
        && let Some(root) = call.recorder.state().memories.root(&memory)
    {
        let is_whole = to.rows(&memory.described).is_some_and(|rows| rows.bytes() == root.size);
        root.stale = source_is_stale || (root.stale && !is_whole);
        root.host = None;
    }
    call.emit(op);
}

fn read(call: &Call, memory: &Memory, region: Region, map: u64, mapped: u64) {
    let Some(rows) = call.host_rows(memory, &region) else { return };
    let pointer = Ptr(if map == 0 { call.arg("host_ptr") } else { mapped });
    if map != 0 {
        let mapping = Mapping { command: call.command, region, rows, flags: map };
        call.recorder
            .state()
            .memories
            .mappings
            .entry((memory.handle, mapped))
            .or_default()
            .push(mapping);
    }
    let wanted = map & cl::CL_MAP_WRITE_INVALIDATE_REGION == 0;
    let keep = wanted
        && call
            .recorder
            .state()
            .read_budget
            .allows(call.recorder.session.settings().snapshots, rows.bytes());
    capture::read_back(
        call,
        memory,
        region,
        Place::Host { pointer, rows, wanted, keep, mapped: map != 0 },
    );
}
