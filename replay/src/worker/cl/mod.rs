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

const NVIDIA_FAULT: i32 = -9999;

fn check(function: &'static str, status: Option<i32>) -> Result<()> {
    match status.unwrap_or(CL_INVALID_OPERATION) {
        0 => Ok(()),
        // A GPU reports a kernel's crash at the next wait, and then refuses everything.
        status @ (NVIDIA_FAULT
        | CL_OUT_OF_RESOURCES
        | CL_INVALID_COMMAND_QUEUE
        | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
            if ["clFinish", "clWaitForEvents"].contains(&function)
                || [NVIDIA_FAULT, CL_INVALID_COMMAND_QUEUE].contains(&status) =>
        {
            eprintln!("{}", Error { function, status });
            crate::unix::exit_lost()
        }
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
    Event: clReleaseEvent;
}

/// A kernel, with its program. Some drivers make no more kernels of one that has been released.
pub struct Kernel(*mut c_void, Program);

impl Drop for Kernel {
    fn drop(&mut self) {
        _ = call!(clReleaseKernel(self.0));
    }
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

    /// The device's default queue, for kernels that enqueue kernels.
    pub fn device_queue(&self, device: Device, bytes: u64) -> Result<Queue> {
        let modes = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
            | CL_QUEUE_ON_DEVICE
            | CL_QUEUE_ON_DEVICE_DEFAULT;
        let properties = [CL_QUEUE_PROPERTIES.into(), modes, CL_QUEUE_SIZE.into(), bytes, 0];
        create!(clCreateCommandQueueWithProperties(self.0, device, properties.as_ptr())).map(Queue)
    }

    pub fn pipe(&self, packet_bytes: u64, packets: u64) -> Result<Memory> {
        let [packet_bytes, packets] =
            [packet_bytes, packets].map(|own| own.try_into().unwrap_or(0));
        create!(clCreatePipe(self.0, 0, packet_bytes, packets, null()))
            .map(|handle| Memory(handle, None))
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

    /// What the first device that has built it made of it.
    pub fn binary(&self) -> Result<Vec<u8>> {
        let all = opencl3::program::get_program_info(self.0, CL_PROGRAM_BINARIES);
        let all: Vec<Vec<u8>> =
            all.map_err(|status| Error { function: "clGetProgramInfo", status })?.into();
        Ok(all.into_iter().find(|own| !own.is_empty()).unwrap_or_default())
    }

    pub fn log(&self, device: Device) -> String {
        c_text(
            &opencl3::program::get_program_build_data(self.0, device, CL_PROGRAM_BUILD_LOG)
                .unwrap_or_default(),
        )
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let program = call!(clRetainProgram(self.0)).map(|()| Program(self.0))?;
        create!(clCreateKernel(self.0, c_string(name.as_bytes()).as_ptr()))
            .map(|handle| Kernel(handle, program))
    }
}

/// A kernel's argument.
pub enum Argument<'a> {
    Bytes(&'a [u8]),
    Memory(&'a Memory),
    Sampler(&'a Sampler),
    Queue(&'a Queue),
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
            Argument::Memory(Memory(handle, _))
            | Argument::Sampler(Sampler(handle))
            | Argument::Queue(Queue(handle)) => {
                (size_of_val(handle), std::ptr::from_ref(handle).cast())
            }
            Argument::Local(size) => (size as usize, null()),
        };
        call!(clSetKernelArg(self.0, index as u32, size, value))
    }

    /// Another kernel of the same program.
    pub fn sibling(&self, name: &str) -> Result<Kernel> {
        self.1.kernel(name)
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

mod queue;

pub use queue::{Part, Tray};
