//! Owned OpenCL objects and checked calls.
//!
//! opencl3's own objects panic when a release fails and type their arguments at compile time, so
//! this goes through the table of functions that it loads. Sizes come from a trace, which may lie:
//! every host slice passed here is checked against what the driver will touch.
#![allow(unsafe_code)]

use clrewind_format::api::names;
use clrewind_format::{Image, NdRange, Region, c_text};
use opencl_sys::*;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::rc::Rc;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{function} returned {}", names::status(*.status))]
pub struct Error {
    pub function: &'static str,
    pub status: i32,
}

type Result<T> = std::result::Result<T, Error>;

fn check(function: &'static str, status: Option<i32>) -> Result<()> {
    match status.unwrap_or(CL_INVALID_OPERATION) {
        0 => Ok(()),
        status => Err(Error { function, status }),
    }
}

/// Calls a function that returns its status.
macro_rules! call {
    ($function:ident($($arg:expr),*)) => {
        check(stringify!($function), cl3::load_library().as_ref().ok().and_then(|cl| cl.$function($($arg),*)))
    };
}

/// Calls a function that returns a pointer, and its status through a last parameter.
macro_rules! create {
    ($function:ident($($arg:expr),*)) => {{
        let mut status = 0;
        let pointer = cl3::load_library().as_ref().ok().and_then(|cl| cl.$function($($arg,)* &mut status));
        check(stringify!($function), pointer.map(|_| status)).map(|()| pointer.unwrap_or(null_mut()))
    }};
}

macro_rules! owned {
    ($($name:ident: $release:ident;)*) => {$(
        pub struct $name(*mut c_void);

        impl Drop for $name {
            fn drop(&mut self) {
                _ = call!($release(self.0));
            }
        }
    )*};
}
owned! {
    Context: clReleaseContext;
    Queue: clReleaseCommandQueue;
    Sampler: clReleaseSampler;
    Program: clReleaseProgram;
    Kernel: clReleaseKernel;
    Event: clReleaseEvent;
}

/// A buffer or image, with the shared virtual memory that it is a view of.
pub struct Memory(*mut c_void, Option<(Rc<Allocation>, u64)>);

impl Drop for Memory {
    fn drop(&mut self) {
        _ = call!(clReleaseMemObject(self.0));
    }
}

struct Allocation {
    context: *mut c_void,
    pointer: *mut c_void,
    size: u64,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        cl3::load_library().iter().for_each(|cl| _ = cl.clSVMFree(self.context, self.pointer));
    }
}

impl Allocation {
    fn view(self: Rc<Self>, flags: u64, offset: u64, size: u64) -> Result<Memory> {
        check(
            "clCreateBuffer",
            offset.checked_add(size).filter(|&end| end <= self.size).map(|_| 0),
        )?;
        let start = self.pointer.wrapping_byte_add(offset as usize);
        Ok(Memory(
            create!(clCreateBuffer(
                self.context,
                flags | CL_MEM_USE_HOST_PTR,
                size as usize,
                start
            ))?,
            Some((self, offset)),
        ))
    }
}

pub type Device = cl_device_id;

fn sizes(triple: [u64; 3]) -> [usize; 3] {
    triple.map(|size| size as usize)
}

fn c_string(text: &[u8]) -> CString {
    CString::new(text.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

impl Context {
    pub fn new(devices: &[Device]) -> Result<Context> {
        create!(clCreateContext(null(), devices.len() as u32, devices.as_ptr(), None, null_mut()))
            .map(Context)
    }

    pub fn queue(&self, device: Device) -> Result<Queue> {
        create!(clCreateCommandQueue(self.0, device, CL_QUEUE_PROFILING_ENABLE)).map(Queue)
    }

    pub fn buffer(&self, flags: u64, size: u64) -> Result<Memory> {
        create!(clCreateBuffer(self.0, flags, size as usize, null_mut()))
            .map(|handle| Memory(handle, None))
    }

    /// Shared virtual memory, seen as a buffer. Its work must be finished before it is dropped.
    pub fn allocation(&self, size: u64) -> Result<Memory> {
        let pointer = cl3::load_library()
            .as_ref()
            .ok()
            .and_then(|cl| cl.clSVMAlloc(self.0, CL_MEM_READ_WRITE, size as usize, 0));
        let pointer = pointer
            .filter(|pointer| !pointer.is_null())
            .ok_or(Error { function: "clSVMAlloc", status: CL_OUT_OF_RESOURCES })?;
        Rc::new(Allocation { context: self.0, pointer, size }).view(0, 0, size)
    }

    pub fn image(&self, flags: u64, image: &Image, parent: Option<&Memory>) -> Result<Memory> {
        let [width, height, depth] = sizes(image.extent);
        let format = cl_image_format {
            image_channel_order: image.order,
            image_channel_data_type: image.channel_type,
        };
        let is_padded = parent.is_some()
            && image.kind == CL_MEM_OBJECT_IMAGE2D
            && image.row_pitch != image.extent[0].wrapping_mul(image.pixel_bytes);
        let description = cl_image_desc {
            image_type: image.kind,
            image_width: width,
            image_height: if image.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { 1 } else { height },
            image_depth: if image.kind == CL_MEM_OBJECT_IMAGE3D { depth } else { 1 },
            image_array_size: match image.kind {
                CL_MEM_OBJECT_IMAGE1D_ARRAY => height,
                CL_MEM_OBJECT_IMAGE2D_ARRAY => depth,
                _ => 0,
            },
            image_row_pitch: if is_padded { image.row_pitch as usize } else { 0 },
            image_slice_pitch: 0,
            num_mip_levels: 0,
            num_samples: 0,
            buffer: parent.map_or(null_mut(), |parent| parent.0),
        };
        let made =
            Memory(create!(clCreateImage(self.0, flags, &format, &description, null_mut()))?, None);
        let mut pixel_bytes = 0usize;
        call!(clGetImageInfo(
            made.0,
            CL_IMAGE_ELEMENT_SIZE,
            size_of::<usize>(),
            (&raw mut pixel_bytes).cast(),
            null_mut()
        ))?;
        check(
            "clCreateImage",
            Some(if pixel_bytes as u64 == image.pixel_bytes {
                0
            } else {
                CL_INVALID_IMAGE_FORMAT_DESCRIPTOR
            }),
        )?;
        Ok(made)
    }

    pub fn sampler(&self, sampler: &clrewind_format::Sampler) -> Result<Sampler> {
        create!(clCreateSampler(
            self.0,
            sampler.normalized.into(),
            sampler.addressing,
            sampler.filter
        ))
        .map(Sampler)
    }

    pub fn source(&self, text: &[u8]) -> Result<Program> {
        // A length of 0 would mean a terminated string.
        let text = if text.is_empty() { b" " } else { text };
        create!(clCreateProgramWithSource(self.0, 1, &text.as_ptr().cast(), &text.len()))
            .map(Program)
    }

    pub fn binaries(&self, binaries: &[(Device, Vec<u8>)]) -> Result<Program> {
        let devices: Vec<_> = binaries.iter().map(|binary| binary.0).collect();
        let (lengths, starts): (Vec<_>, Vec<_>) =
            binaries.iter().map(|binary| (binary.1.len(), binary.1.as_ptr())).unzip();
        create!(clCreateProgramWithBinary(
            self.0,
            devices.len() as u32,
            devices.as_ptr(),
            lengths.as_ptr(),
            starts.as_ptr(),
            null_mut()
        ))
        .map(Program)
    }

    pub fn il(&self, il: &[u8]) -> Result<Program> {
        create!(clCreateProgramWithIL(self.0, il.as_ptr().cast(), il.len())).map(Program)
    }

    pub fn built_in(&self, devices: &[Device], names: &[u8]) -> Result<Program> {
        create!(clCreateProgramWithBuiltInKernels(
            self.0,
            devices.len() as u32,
            devices.as_ptr(),
            c_string(names).as_ptr()
        ))
        .map(Program)
    }

    pub fn link(
        &self,
        devices: &[Device],
        options: &[u8],
        inputs: &[Rc<Program>],
    ) -> Result<Program> {
        let (options, inputs) =
            (c_string(options), inputs.iter().map(|input| input.0).collect::<Vec<_>>());
        let (count, linked) = (devices.len() as u32, inputs.len() as u32);
        create!(clLinkProgram(
            self.0,
            count,
            devices.as_ptr(),
            options.as_ptr(),
            linked,
            inputs.as_ptr(),
            None,
            null_mut()
        ))
        .map(Program)
    }
}

impl Memory {
    /// Its address, if it is shared virtual memory; else 0.
    pub fn address(&self) -> u64 {
        self.1.as_ref().map_or(0, |(allocation, offset)| allocation.pointer as u64 + offset)
    }

    pub fn sub_buffer(&self, flags: u64, origin: u64, size: u64) -> Result<Memory> {
        if let Some((allocation, _)) = &self.1 {
            return allocation.clone().view(flags, origin, size);
        }
        let region = cl_buffer_region { origin: origin as usize, size: size as usize };
        create!(clCreateSubBuffer(
            self.0,
            flags,
            CL_BUFFER_CREATE_TYPE_REGION,
            (&raw const region).cast()
        ))
        .map(|handle| Memory(handle, None))
    }
}

impl Program {
    pub fn build(&self, devices: &[Device], options: &[u8], compile_only: bool) -> Result<()> {
        let (count, options) = (devices.len() as u32, c_string(options));
        if compile_only {
            return call!(clCompileProgram(
                self.0,
                count,
                devices.as_ptr(),
                options.as_ptr(),
                0,
                null(),
                null(),
                None,
                null_mut()
            ));
        }
        call!(clBuildProgram(self.0, count, devices.as_ptr(), options.as_ptr(), None, null_mut()))
    }

    pub fn specialise(&self, id: u32, value: &[u8]) -> Result<()> {
        call!(clSetProgramSpecializationConstant(self.0, id, value.len(), value.as_ptr().cast()))
    }

    pub fn log(&self, device: Device) -> String {
        c_text(
            &opencl3::program::get_program_build_data(self.0, device, CL_PROGRAM_BUILD_LOG)
                .unwrap_or_default(),
        )
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        create!(clCreateKernel(self.0, c_string(name.as_bytes()).as_ptr())).map(Kernel)
    }
}

/// A kernel's argument.
pub enum Argument<'a> {
    Bytes(&'a [u8]),
    Memory(&'a Memory),
    Sampler(&'a Sampler),
    Local(u64),
    Pointer(u64),
}

impl Kernel {
    pub fn set(&self, index: usize, argument: Argument) -> Result<()> {
        let (size, value): (usize, *const c_void) = match argument {
            Argument::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
            Argument::Pointer(address) => {
                return call!(clSetKernelArgSVMPointer(
                    self.0,
                    index as u32,
                    address as *const c_void
                ));
            }
            Argument::Memory(Memory(handle, _)) | Argument::Sampler(Sampler(handle)) => {
                (size_of_val(handle), std::ptr::from_ref(handle).cast())
            }
            Argument::Local(size) => (size as usize, null()),
        };
        call!(clSetKernelArg(self.0, index as u32, size, value))
    }

    /// Declares the allocations that it reaches through pointers in memory.
    pub fn set_indirect(&self, addresses: &[u64]) -> Result<()> {
        call!(clSetKernelExecInfo(
            self.0,
            CL_KERNEL_EXEC_INFO_SVM_PTRS,
            size_of_val(addresses),
            addresses.as_ptr().cast()
        ))
    }

    /// The most work-items that a group can have, and the size that the source demands.
    pub fn group_limits(&self, device: Device) -> Result<(u64, Option<[u64; 3]>)> {
        let (mut most, mut required) = (0usize, [0usize; 3]);
        call!(clGetKernelWorkGroupInfo(
            self.0,
            device,
            CL_KERNEL_WORK_GROUP_SIZE,
            size_of_val(&most),
            (&raw mut most).cast(),
            null_mut()
        ))?;
        call!(clGetKernelWorkGroupInfo(
            self.0,
            device,
            CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
            size_of_val(&required),
            required.as_mut_ptr().cast(),
            null_mut()
        ))?;
        Ok((most as u64, (required[0] != 0).then(|| required.map(|size| size as u64))))
    }
}

/// Part of a buffer or image, with the bytes in one of an image's pixels.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub memory: &'a Memory,
    pub region: Region,
    pub pixel_bytes: Option<u64>,
}

impl Part<'_> {
    fn bytes(&self) -> usize {
        self.region
            .extent
            .iter()
            .fold(self.pixel_bytes.unwrap_or(1), |bytes, &size| bytes.saturating_mul(size))
            as usize
    }

    fn is_linear(&self) -> bool {
        self.pixel_bytes.is_none()
            && self.region.extent[1..] == [1, 1]
            && self.region.origin[1..] == [0, 0]
    }

    /// Its origin, its extent and a buffer's two pitches.
    fn shape(&self) -> ([usize; 3], [usize; 3], usize, usize) {
        (
            sizes(self.region.origin),
            sizes(self.region.extent),
            self.region.row_pitch as usize,
            self.region.slice_pitch as usize,
        )
    }
}

/// Part of a buffer, mapped.
pub struct Mapped<'a> {
    queue: &'a Queue,
    memory: &'a Memory,
    pub bytes: &'a mut [u8],
}

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        _ = call!(clEnqueueUnmapMemObject(
            self.queue.0,
            self.memory.0,
            self.bytes.as_mut_ptr().cast(),
            0,
            null(),
            null_mut()
        ));
    }
}

impl Queue {
    pub fn finish(&self) -> Result<()> {
        call!(clFinish(self.0))
    }

    pub fn map<'a>(
        &'a self,
        memory: &'a Memory,
        flags: u64,
        offset: usize,
        size: usize,
    ) -> Result<Mapped<'a>> {
        let pointer = create!(clEnqueueMapBuffer(
            self.0,
            memory.0,
            CL_TRUE,
            flags,
            offset,
            size,
            0,
            null(),
            null_mut()
        ))?;
        // SAFETY: the driver has mapped these bytes, and they stay until the `Mapped` is dropped.
        let bytes = unsafe { std::slice::from_raw_parts_mut(pointer.cast(), size) };
        Ok(Mapped { queue: self, memory, bytes })
    }

    /// Hands the packed bytes of `part` to `look`, without a copy where the driver allows.
    pub fn read<T>(&self, part: Part, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let (memory, (origin, extent, row_pitch, slice_pitch)) = (part.memory.0, part.shape());
        if part.is_linear() {
            return Ok(look(self.map(part.memory, CL_MAP_READ, origin[0], extent[0])?.bytes));
        }
        let mut bytes = vec![0u8; part.bytes()];
        let (origin, extent, to) = (origin.as_ptr(), extent.as_ptr(), bytes.as_mut_ptr().cast());
        match part.pixel_bytes {
            Some(_) => call!(clEnqueueReadImage(
                self.0,
                memory,
                CL_TRUE,
                origin,
                extent,
                0,
                0,
                to,
                0,
                null(),
                null_mut()
            )),
            None => call!(clEnqueueReadBufferRect(
                self.0,
                memory,
                CL_TRUE,
                origin,
                [0; 3].as_ptr(),
                extent,
                row_pitch,
                slice_pitch,
                0,
                0,
                to,
                0,
                null(),
                null_mut()
            )),
        }?;
        Ok(look(&bytes))
    }

    /// Replaces `part` with the packed bytes that `fill` writes.
    pub fn write<T>(&self, part: Part, fill: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let (memory, (origin, extent, row_pitch, slice_pitch)) = (part.memory.0, part.shape());
        if part.is_linear() {
            return Ok(fill(
                self.map(part.memory, CL_MAP_WRITE_INVALIDATE_REGION, origin[0], extent[0])?.bytes,
            ));
        }
        let mut bytes = vec![0u8; part.bytes()];
        let result = fill(&mut bytes);
        let (origin, extent, from) = (origin.as_ptr(), extent.as_ptr(), bytes.as_mut_ptr().cast());
        match part.pixel_bytes {
            Some(_) => call!(clEnqueueWriteImage(
                self.0,
                memory,
                CL_TRUE,
                origin,
                extent,
                0,
                0,
                from,
                0,
                null(),
                null_mut()
            )),
            None => call!(clEnqueueWriteBufferRect(
                self.0,
                memory,
                CL_TRUE,
                origin,
                [0; 3].as_ptr(),
                extent,
                row_pitch,
                slice_pitch,
                0,
                0,
                from,
                0,
                null(),
                null_mut()
            )),
        }?;
        Ok(result)
    }

    pub fn fill(&self, part: Part, pattern: &[u8]) -> Result<()> {
        let (memory, (origin, extent, ..)) = (part.memory.0, part.shape());
        if part.pixel_bytes.is_none() {
            return call!(clEnqueueFillBuffer(
                self.0,
                memory,
                pattern.as_ptr().cast(),
                pattern.len(),
                origin[0],
                extent[0],
                0,
                null(),
                null_mut()
            ));
        }
        let mut color = [0u32; 4];
        bytemuck::bytes_of_mut(&mut color)
            .iter_mut()
            .zip(pattern)
            .for_each(|(to, &from)| *to = from);
        call!(clEnqueueFillImage(
            self.0,
            memory,
            color.as_ptr().cast(),
            origin.as_ptr(),
            extent.as_ptr(),
            0,
            null(),
            null_mut()
        ))
    }

    pub fn copy(&self, from: Part, to: Part) -> Result<()> {
        let ((source, extent, from_row, from_slice), (target, to_extent, to_row, to_slice)) =
            (from.shape(), to.shape());
        let (queue, a, b, at_a, at_b) =
            (self.0, from.memory.0, to.memory.0, source.as_ptr(), target.as_ptr());
        match (from.pixel_bytes, to.pixel_bytes) {
            _ if from.is_linear() && to.is_linear() => call!(clEnqueueCopyBuffer(
                queue,
                a,
                b,
                source[0],
                target[0],
                extent[0],
                0,
                null(),
                null_mut()
            )),
            (None, None) => call!(clEnqueueCopyBufferRect(
                queue,
                a,
                b,
                at_a,
                at_b,
                extent.as_ptr(),
                from_row,
                from_slice,
                to_row,
                to_slice,
                0,
                null(),
                null_mut()
            )),
            (Some(_), Some(_)) => call!(clEnqueueCopyImage(
                queue,
                a,
                b,
                at_a,
                at_b,
                extent.as_ptr(),
                0,
                null(),
                null_mut()
            )),
            (Some(_), None) => call!(clEnqueueCopyImageToBuffer(
                queue,
                a,
                b,
                at_a,
                extent.as_ptr(),
                target[0],
                0,
                null(),
                null_mut()
            )),
            (None, Some(_)) => call!(clEnqueueCopyBufferToImage(
                queue,
                a,
                b,
                source[0],
                at_b,
                to_extent.as_ptr(),
                0,
                null(),
                null_mut()
            )),
        }
    }

    fn enqueue(&self, kernel: &Kernel, range: &NdRange, event: *mut cl_event) -> Result<()> {
        let (offset, global, local) =
            (sizes(range.offset), sizes(range.global), range.local.map(sizes));
        let offset = if offset == [0; 3] { null() } else { offset.as_ptr() };
        let local = local.as_ref().map_or(null(), |local| local.as_ptr());
        call!(clEnqueueNDRangeKernel(
            self.0,
            kernel.0,
            range.dimensions.min(3),
            offset,
            global.as_ptr(),
            local,
            0,
            null(),
            event
        ))
    }

    pub fn launch(&self, kernel: &Kernel, range: &NdRange) -> Result<()> {
        self.enqueue(kernel, range, null_mut())
    }

    /// Runs a kernel to its end, and returns its seconds on the device's clock.
    pub fn run(&self, kernel: &Kernel, range: &NdRange) -> Result<f64> {
        let mut event = null_mut();
        self.enqueue(kernel, range, &mut event)?;
        let event = Event(event);
        call!(clWaitForEvents(1, &event.0))?;
        let time = |name| {
            let mut nanoseconds = 0u64;
            call!(clGetEventProfilingInfo(
                event.0,
                name,
                8,
                (&raw mut nanoseconds).cast(),
                null_mut()
            ))
            .map_or(0, |()| nanoseconds)
        };
        Ok(time(CL_PROFILING_COMMAND_END).saturating_sub(time(CL_PROFILING_COMMAND_START)) as f64
            / 1e9)
    }
}
