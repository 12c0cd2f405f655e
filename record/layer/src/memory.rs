//! Buffers, images and samplers.

use crate::host::Ptr;
use crate::intercept::Call;
use clrewind_format::api::{Class, Func};
use clrewind_format::{
    self as format, Blob, BufferId, ContextId, Image, Object, Op, Rows, Sampler, SamplerId,
};
use clrewind_wire::Message;
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

/// A live buffer or image.
#[derive(Clone, Copy)]
pub struct Memory {
    pub handle: u64,
    pub context: u64,
    pub described: format::Memory,
}

/// What an object that owns its bytes shares with those made from it.
pub struct Root {
    /// The program's references to the whole family.
    references: u64,
    handles: FxHashSet<u64>,
    pub size: u64,
    /// Whether some of its bytes are not in the trace.
    pub stale: bool,
    pub uses_host_memory: bool,
    /// With `CL_MEM_USE_HOST_PTR`, the program's memory and its last recorded contents, for as
    /// long as no command has written it.
    pub host: Option<(Ptr, Rows, format::Region, Blob)>,
}

#[derive(Default)]
pub struct Memories {
    by_handle: FxHashMap<u64, Memory>,
    roots: FxHashMap<BufferId, Root>,
    /// What is mapped, by handle and address, oldest first.
    pub mappings: FxHashMap<(u64, u64), Vec<crate::transfer::Mapping>>,
}

impl Memories {
    pub fn get(&self, handle: u64) -> Option<Memory> {
        self.by_handle.get(&handle).copied()
    }

    pub fn root(&mut self, memory: &Memory) -> Option<&mut Root> {
        self.roots.get_mut(&memory.described.root)
    }
}

impl Memory {
    /// Where an `extent` of this object lies in host memory that has these pitches.
    pub fn host_rows(
        &self,
        origin: [u64; 3],
        extent: [u64; 3],
        row_pitch: u64,
        slice_pitch: u64,
    ) -> Option<Rows> {
        match self.described.image {
            // Its layers count as rows, but lie a slice pitch apart.
            Some(image) if image.kind == cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => Rows::new(
                origin,
                extent,
                image.pixel_bytes,
                if slice_pitch == 0 { row_pitch } else { slice_pitch },
                0,
            ),
            image => Rows::new(
                origin,
                extent,
                image.map_or(1, |image| image.pixel_bytes),
                row_pitch,
                slice_pitch,
            ),
        }
    }
}

fn describe_image(call: &Call, handle: u64, kind: u32, in_buffer: bool) -> Option<Image> {
    let ask = |name| call.driver.number(Func::clGetImageInfo, &[handle], name);
    let (width, height, layers) =
        (ask(cl::CL_IMAGE_WIDTH)?, ask(cl::CL_IMAGE_HEIGHT)?, ask(cl::CL_IMAGE_ARRAY_SIZE));
    let extent = match kind {
        cl::CL_MEM_OBJECT_IMAGE1D | cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => [width, 1, 1],
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, layers?, 1],
        cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, layers?],
        cl::CL_MEM_OBJECT_IMAGE3D => [width, height, ask(cl::CL_IMAGE_DEPTH)?],
        _ => return None,
    };
    let (format, pixel_bytes) = (ask(cl::CL_IMAGE_FORMAT)?, ask(cl::CL_IMAGE_ELEMENT_SIZE)?);
    let row_pitch =
        if in_buffer && extent[1] > 1 { ask(cl::CL_IMAGE_ROW_PITCH)? } else { width * pixel_bytes };
    Some(Image {
        kind,
        order: format as u32,
        channel_type: (format >> 32) as u32,
        pixel_bytes,
        extent,
        row_pitch,
    })
}

fn describe(call: &Call, handle: u64, id: BufferId) -> Option<Memory> {
    let ask = |name| call.driver.number(Func::clGetMemObjectInfo, &[handle], name);
    let (kind, context) = (ask(cl::CL_MEM_TYPE)? as u32, ask(cl::CL_MEM_CONTEXT)?);
    let desc = Ptr(call.arg("desc")).get::<cl::cl_image_desc>(0);
    let parent_handle = desc.map_or(call.arg("memory"), |desc| desc.buffer as u64);
    let parent = match parent_handle {
        0 => None,
        _ => Some(call.recorder.state().memories.get(parent_handle)?.described),
    };
    let image = match kind {
        cl::CL_MEM_OBJECT_BUFFER => None,
        _ => Some(describe_image(
            call,
            handle,
            kind,
            parent.is_some_and(|parent| parent.root != parent.id || parent.image.is_none()),
        )?),
    };
    let described = format::Memory {
        id,
        context: ContextId(call.recorder.state().id(Class::Context, context)),
        flags: ask(cl::CL_MEM_FLAGS)?,
        size: image.map_or(ask(cl::CL_MEM_SIZE)?, |image| {
            image.row_pitch * image.extent[1] * image.extent[2]
        }),
        parent: parent.map_or(BufferId(0), |parent| parent.id),
        root: parent.map_or(id, |parent| parent.root),
        offset: parent.map_or(0, |parent| parent.offset)
            + Ptr(call.arg("region")).get::<u64>(0).unwrap_or(0),
        image,
    };
    Some(Memory { handle, context, described })
}

pub fn new_memory(call: &mut Call, handle: u64) {
    let id = BufferId(call.recorder.adopt(Class::Memory, handle));
    call.recorder.state().memories.by_handle.remove(&handle);
    let Some(memory) = describe(call, handle, id) else { return };
    let described = memory.described;
    call.recorder.send(&Message::Object(Object::Memory(described)));

    let desc = Ptr(call.arg("desc")).get::<cl::cl_image_desc>(0);
    let (row_pitch, slice_pitch) = desc
        .map_or((call.arg("row_pitch"), call.arg("slice_pitch")), |desc| {
            (desc.image_row_pitch as u64, desc.image_slice_pitch as u64)
        });
    let (pointer, to) = (Ptr(call.arg("host_ptr")), described.whole());
    let rows =
        memory.host_rows([0; 3], to.extent, row_pitch, slice_pitch).filter(|_| !pointer.is_null());
    let given = rows.map(|rows| (pointer, rows, to, call.recorder.store(&pointer.rows(rows))));
    if let Some((.., data)) = &given {
        call.emit(Op::Write { to, data: Some(data.clone()), unmap: false });
    }

    let memories = &mut call.recorder.state().memories;
    let uses_host_memory = described.flags & cl::CL_MEM_USE_HOST_PTR != 0;
    let root = memories.roots.entry(described.root).or_insert_with(|| Root {
        references: 0,
        handles: FxHashSet::default(),
        size: described.size,
        // What a fresh buffer happens to hold matters only if a kernel can read it.
        stale: given.is_none() && described.flags & cl::CL_MEM_WRITE_ONLY == 0,
        uses_host_memory,
        host: given.filter(|_| uses_host_memory),
    });
    root.references += 1;
    root.handles.insert(handle);
    memories.by_handle.insert(handle, memory);
}

pub fn retain(call: &Call) {
    let memories = &mut call.recorder.state().memories;
    if let Some(root) = memories.get(call.args[0]).and_then(|memory| memories.root(&memory)) {
        root.references += 1;
    }
}

/// Runs before the driver frees the handle, since another thread may get it back at once.
pub fn release(call: &mut Call) {
    let memories = &mut call.recorder.state().memories;
    let Some(memory) = memories.get(call.args[0]) else { return };
    let Some(root) = memories.root(&memory) else { return };
    root.references -= 1;
    if root.references == 0 {
        let id = memory.described.root;
        for handle in memories.roots.remove(&id).into_iter().flat_map(|root| root.handles) {
            if memories.get(handle).is_some_and(|memory| memory.described.root == id) {
                memories.by_handle.remove(&handle);
            }
        }
        call.emit(Op::Free(id));
    }
}

pub fn new_sampler(call: &Call, handle: u64) {
    let ask =
        |name| call.driver.number(Func::clGetSamplerInfo, &[handle], name).unwrap_or(0) as u32;
    let context = ContextId(call.recorder.state().id(Class::Context, call.args[0]));
    call.recorder.send(&Message::Object(Object::Sampler(Sampler {
        id: SamplerId(call.recorder.adopt(Class::Sampler, handle)),
        context,
        normalized: ask(cl::CL_SAMPLER_NORMALIZED_COORDS) != 0,
        addressing: ask(cl::CL_SAMPLER_ADDRESSING_MODE),
        filter: ask(cl::CL_SAMPLER_FILTER_MODE),
    })));
}
