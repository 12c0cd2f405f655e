//! The objects that a program made, each described well enough to make it again.

use crate::words::{Bytes, little_endian};
use crate::*;
use opencl_sys as cl;

/// The name that stands for a program's own text, which has no path.
pub const OWN_TEXT: &str = "<source>";

/// The name that people see for the file with this [`SourceFile::path`].
pub fn file_name(path: &str) -> String {
    if path.is_empty() { OWN_TEXT } else { path }.to_owned()
}

/// The bytes before the packets of a pipe.
pub const PIPE_HEAD_BYTES: u64 = 8;

enums! {
    /// One object's description. It is written before any command that uses the object.
    pub enum Object {
        /// A context.
        0 => Context(context: Context),
        /// A command queue.
        1 => Queue(queue: Queue),
        /// A buffer, sub-buffer or image.
        2 => Memory(memory: Memory),
        /// A sampler.
        3 => Sampler(sampler: Sampler),
        /// A kernel.
        4 => Kernel(kernel: Kernel),
    }

    /// What a build started from.
    pub enum Code {
        /// OpenCL C.
        0 => Source(source: Source),
        /// One binary for each device of the build.
        1 => Binary(binaries: Vec<Blob>),
        /// SPIR-V.
        2 => Il(il: Blob),
        /// Earlier builds, linked.
        3 => Link(inputs: Vec<BuildId>),
        /// The device's built-in kernels with these names.
        4 => BuiltIn(names: Bytes),
    }

    /// An OpenCL address space.
    #[derive(Copy, Eq, Hash, Default)]
    pub enum Space {
        /// One work-item's own memory; for a parameter, a value.
        #[default]
        0 => Private,
        /// Buffers and images.
        1 => Global,
        /// Read-only memory.
        2 => Constant,
        /// Memory that a work-group shares.
        3 => Local,
        /// A pointer's target that may be private, local or global.
        4 => Generic,
    }
}

structs! {
    /// The driver's answer to one `clGet…Info` query.
    pub struct Property {
        /// The `CL_…` name asked for.
        pub name: u32,
        /// The bytes returned.
        pub value: Bytes,
    }

    /// Everything that a platform or device said of itself.
    #[derive(Default)]
    pub struct Properties {
        /// The queries that succeeded.
        pub all: Vec<Property>,
    }

    /// A platform.
    pub struct Platform {
        /// Its id.
        pub id: PlatformId,
        /// Its `CL_PLATFORM_…` properties.
        pub properties: Properties,
    }

    /// A device.
    pub struct Device {
        /// Its id.
        pub id: DeviceId,
        /// The platform that has it.
        pub platform: PlatformId,
        /// Its `CL_DEVICE_…` properties.
        pub properties: Properties,
    }

    /// A context.
    pub struct Context {
        /// Its id.
        pub id: ContextId,
        /// Its devices.
        pub devices: Vec<DeviceId>,
        /// The names and values that it was created with, in turn.
        pub properties: Vec<u64>,
    }

    /// A command queue.
    #[derive(Copy)]
    pub struct Queue {
        /// Its id.
        pub id: QueueId,
        /// Its context.
        pub context: ContextId,
        /// Its device.
        pub device: DeviceId,
        /// The `CL_QUEUE_…` bits that the program asked for.
        pub properties: u64,
    }

    /// A buffer, sub-buffer or image.
    #[derive(Copy)]
    pub struct Memory {
        /// Its id.
        pub id: BufferId,
        /// Its context.
        pub context: ContextId,
        /// Its `CL_MEM_…` flags, inherited ones included.
        pub flags: u64,
        /// Its bytes. An image counts whole rows.
        pub size: u64,
        /// The object that it was made from; 0 if it owns its bytes.
        pub parent: BufferId,
        /// The object that owns its bytes, which may be itself.
        pub root: BufferId,
        /// Where its bytes start in the root.
        pub offset: u64,
        /// Its shape, if it is an image.
        pub image: Option<Image>,
        /// Its address in the program, if it is an SVM or USM allocation; else 0.
        pub address: u64,
        /// The last command before it was made. Of allocations at one address, the latest counts.
        pub born: CommandId,
        /// The bytes in a packet, if it is a pipe; else 0. A pipe's bytes are the number of packets
        /// in it, in [`PIPE_HEAD_BYTES`], and then those packets, the oldest first.
        pub packet_bytes: u64,
    }

    /// An image's shape and format.
    #[derive(Copy)]
    pub struct Image {
        /// `CL_MEM_OBJECT_IMAGE…`.
        pub kind: u32,
        /// The channel order, such as `CL_RGBA`.
        pub order: u32,
        /// The channel type, such as `CL_UNORM_INT8`.
        pub channel_type: u32,
        /// Bytes in a pixel.
        pub pixel_bytes: u64,
        /// Its size as transfers count it: layers follow the last real dimension.
        pub extent: [u64; 3],
        /// Bytes from row to row in the root. Rows are packed unless the root is a buffer.
        pub row_pitch: u64,
    }

    /// A sampler.
    #[derive(Copy)]
    pub struct Sampler {
        /// Its id.
        pub id: SamplerId,
        /// Its context.
        pub context: ContextId,
        /// Whether coordinates run from 0 to 1.
        pub normalized: bool,
        /// `CL_ADDRESS_…`.
        pub addressing: u32,
        /// `CL_FILTER_…`.
        pub filter: u32,
    }

    /// One build, compilation or link of a program.
    pub struct Build {
        /// Its id.
        pub id: BuildId,
        /// The program.
        pub program: ProgramId,
        /// The program's context.
        pub context: ContextId,
        /// The devices built for.
        pub devices: Vec<DeviceId>,
        /// What was built.
        pub code: Code,
        /// The options, as passed.
        pub options: Bytes,
        /// Whether its result is only linked: that of `clCompileProgram`, or a binary given to `clLinkProgram`.
        pub compile_only: bool,
        /// SPIR-V's specialisation constants, by id.
        pub constants: Vec<Property>,
    }

    /// A program's text with every file that it may include, as they were at build time.
    pub struct Source {
        /// The program's strings, joined, and then the headers.
        pub files: Vec<SourceFile>,
    }

    /// The program's text, or a header.
    pub struct SourceFile {
        /// Where the header was found; empty for the program's text.
        pub path: String,
        /// The bytes.
        pub text: Blob,
        /// Its `#include` directives, in order.
        pub includes: Vec<Include>,
    }

    /// One `#include` directive.
    pub struct Include {
        /// The offset of its `#`.
        pub start: u64,
        /// The offset after its last token.
        pub end: u64,
        /// The files that it can name: several if a macro decides, none if none was found.
        pub targets: Vec<IncludeTarget>,
    }

    /// A file that an `#include` can name.
    pub struct IncludeTarget {
        /// The name between the quotes.
        pub name: String,
        /// An index into [`Source::files`].
        pub file: u32,
    }

    /// A kernel object.
    pub struct Kernel {
        /// Its id.
        pub id: KernelId,
        /// The build that it came from.
        pub build: BuildId,
        /// The function's name.
        pub name: String,
        /// Its parameters; empty if neither the driver nor the plain text of the source tells.
        pub params: Vec<Param>,
    }

    /// A kernel's parameter.
    pub struct Param {
        /// Its name.
        pub name: String,
        /// Its type without qualifiers, such as `float4*`.
        pub type_name: String,
        /// What it points to; private for a value.
        pub space: Space,
        /// Whether it is declared so that the kernel can't write through it.
        pub is_const: bool,
    }
}

impl Properties {
    /// The bytes of a property; none if the driver does not have it.
    pub fn bytes(&self, name: u32) -> &[u8] {
        self.all
            .iter()
            .find(|property| property.name == name)
            .map_or(&[], |property| &property.value)
    }

    /// A string property.
    pub fn text(&self, name: u32) -> String {
        c_text(self.bytes(name))
    }

    /// The device's properties that [`Properties::summary`] shows: texts, and then numbers.
    pub const SUMMARY: ([u32; 6], [u32; 13]) = (
        [
            cl::CL_DEVICE_NAME,
            cl::CL_DEVICE_VENDOR,
            cl::CL_DEVICE_VERSION,
            cl::CL_DRIVER_VERSION,
            cl::CL_DEVICE_IL_VERSION,
            cl::CL_DEVICE_EXTENSIONS,
        ],
        [
            cl::CL_DEVICE_TYPE,
            cl::CL_DEVICE_ADDRESS_BITS,
            cl::CL_DEVICE_MAX_COMPUTE_UNITS,
            cl::CL_DEVICE_MAX_WORK_GROUP_SIZE,
            cl::CL_DEVICE_LOCAL_MEM_SIZE,
            cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE,
            cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
            cl::CL_DEVICE_MAX_PARAMETER_SIZE,
            cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN,
            cl::CL_DEVICE_IMAGE_SUPPORT,
            cl::CL_DEVICE_SVM_CAPABILITIES,
            cl::CL_DEVICE_SINGLE_FP_CONFIG,
            cl::CL_DEVICE_DOUBLE_FP_CONFIG,
        ],
    );

    /// What of a device bears on a kernel's results, each by name.
    pub fn summary(&self) -> Vec<(String, String)> {
        let texts = Self::SUMMARY.0.map(|name| (name, self.text(name)));
        let numbers = Self::SUMMARY.1.map(|name| (name, self.number(name).to_string()));
        texts
            .into_iter()
            .chain(numbers)
            .map(|(name, value)| (api::names::constant(name), value))
            .collect()
    }

    /// A numeric property; 0 if the driver does not have it.
    pub fn number(&self, name: u32) -> u64 {
        little_endian(self.bytes(name))
    }
}

/// A driver's string, without its terminator and padding.
pub fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').trim().to_owned()
}

impl Queue {
    /// Whether each command waits for the one before.
    pub fn is_in_order(&self) -> bool {
        self.properties & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    /// Whether kernels enqueue to it, and not the host.
    pub fn is_on_device(&self) -> bool {
        self.properties & cl::CL_QUEUE_ON_DEVICE != 0
    }
}

impl Image {
    /// The shape and size of each number in a pixel. A packed format, such as 5-6-5, has just one.
    #[cfg(feature = "file")]
    pub fn number(&self) -> (log::Shape, u64) {
        let int = |signed, size| (log::Shape::Int { signed }, size);
        match self.channel_type {
            cl::CL_SNORM_INT8 | cl::CL_SIGNED_INT8 => int(true, 1),
            cl::CL_SNORM_INT16 | cl::CL_SIGNED_INT16 => int(true, 2),
            cl::CL_SIGNED_INT32 => int(true, 4),
            cl::CL_UNORM_INT16
            | cl::CL_UNSIGNED_INT16
            | cl::CL_UNORM_SHORT_565
            | cl::CL_UNORM_SHORT_555 => int(false, 2),
            cl::CL_UNSIGNED_INT32 | cl::CL_UNORM_INT_101010 | cl::CL_UNORM_INT_101010_2 => {
                int(false, 4)
            }
            cl::CL_HALF_FLOAT => (log::Shape::Float, 2),
            cl::CL_FLOAT => (log::Shape::Float, 4),
            _ => int(false, 1),
        }
    }
}

impl Memory {
    /// Whether it is a block of system SVM, which the program neither makes nor frees through OpenCL.
    pub fn is_lent(&self) -> bool {
        self.address != 0 && self.flags & opencl_sys::CL_MEM_USE_HOST_PTR != 0
    }

    /// All of it.
    pub fn whole(&self) -> Region {
        match &self.image {
            Some(image) => Region { memory: self.id, extent: image.extent, ..Region::default() },
            None => Region::linear(self.id, 0, self.size),
        }
    }

    /// Whether its flags let a kernel change it.
    pub fn is_writable(&self) -> bool {
        self.flags & cl::CL_MEM_READ_ONLY == 0
    }
}
