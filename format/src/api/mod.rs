//! The one description of each OpenCL function. It drives the layer's entry points, what the
//! layer copies from a call, and the listing of calls.

mod decode;
pub mod names;
mod table;

pub use decode::Value;
use names::Flags;

/// A kind of OpenCL object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Class {
    Platform,
    Device,
    Context,
    Queue,
    Memory,
    Sampler,
    Program,
    Kernel,
    Event,
    CommandBuffer,
}

impl Class {
    /// How many classes there are.
    pub const COUNT: usize = Class::CommandBuffer as usize + 1;

    /// The word that listings use.
    pub fn name(self) -> &'static str {
        [
            "platform",
            "device",
            "context",
            "queue",
            "buffer",
            "sampler",
            "program",
            "kernel",
            "event",
            "command buffer",
        ][self as usize]
    }
}

/// A parameter's type, and so what it adds to [`crate::Call::inputs`] or
/// [`crate::Returned::outputs`]. A list is its length and then its items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A `cl_uint` or `cl_bool`: one input.
    Uint,
    /// A `cl_int`: one input.
    Int,
    /// A `size_t`: one input.
    Size,
    /// A `CL_…` constant: one input.
    Enum,
    /// A bit field: one input.
    Bits(Flags),
    /// A pointer that is not followed: one input, 1 unless it is null.
    Pointer,
    /// An object: its id as one input.
    Handle(Class),
    /// As many objects as the parameter before says: an input list.
    Handles(Class),
    /// Three sizes: an input list, empty for null.
    Triple,
    /// As many sizes as the last [`Kind::Uint`] before says: an input list, empty for null.
    Dims,
    /// Names and values that end in 0: an input list.
    PropertyList,
    /// A `cl_image_format`: an input list of its order and type.
    ImageFormat,
    /// A string: one input, 1 unless it is null, and then the text in [`crate::Call::strings`].
    Text,
    /// Objects returned through an array, between its capacity and its count: an output list.
    Found(Class),
    /// An event returned through a pointer: its id, or 0, as one output.
    NewEvent,
    /// A kernel argument: two outputs, a class (0 for bytes, else 1 + [`Class`]) and then the
    /// first eight bytes or the id.
    Argument,
    /// Where the status is returned: nothing.
    Errcode,
}

/// What a function returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Returns {
    /// Its status.
    Status,
    /// A new object: its id is the last output.
    New(Class),
    /// A pointer, or nothing.
    Other,
}

/// One OpenCL function.
#[derive(Debug)]
pub struct Function {
    /// Its name.
    pub name: &'static str,
    /// Its slot in the loader's dispatch table. Extension functions, which have none, count from
    /// [`FIRST_EXTENSION`].
    pub code: u16,
    /// Its parameters.
    pub params: &'static [(&'static str, Kind)],
    /// What it returns.
    pub returns: Returns,
    /// Whether a trace holds its effect. Other calls are listed, and named as unrecorded.
    pub captured: bool,
}

/// The first code that is not a slot of the dispatch table.
pub const FIRST_EXTENSION: u16 = 256;

macro_rules! describe {
    ($($code:literal $name:ident($($param:ident: $kind:expr),*) -> $returns:expr, $captured:ident;)*) => {
        /// Every function that is described.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[allow(non_camel_case_types, missing_docs)]
        #[repr(u16)]
        pub enum Func { $($name = $code,)* }

        impl Func {
            /// All of them.
            pub const ALL: &[Func] = &[$(Func::$name),*];

            /// The function with this code.
            pub fn from_code(code: u16) -> Option<Func> {
                match code { $($code => Some(Func::$name),)* _ => None }
            }

            /// Its description.
            pub fn describe(self) -> &'static Function {
                use {Class::*, Flags::*, Kind::*, Returns::*};
                const CAPTURED: bool = true;
                const LISTED: bool = false;
                match self {$(
                    Func::$name => &Function {
                        name: stringify!($name),
                        code: $code,
                        params: &[$((stringify!($param), $kind)),*],
                        returns: $returns,
                        captured: $captured,
                    },
                )*}
            }
        }
    };
}
crate::each_function!(describe);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_the_slots_of_the_dispatch_table() {
        macro_rules! check {
            ($($name:ident),*) => {$(
                let slot = std::mem::offset_of!(opencl_sys::cl_icd::cl_icd_dispatch, $name) / size_of::<usize>();
                assert_eq!(Func::$name as usize, slot, stringify!($name));
            )*};
        }
        check!(
            clGetPlatformInfo,
            clBuildProgram,
            clEnqueueNDRangeKernel,
            clSetEventCallback,
            clCreateImage
        );
        check!(
            clCreateFromGLTexture,
            clCreateCommandQueueWithProperties,
            clCloneKernel,
            clSetContextDestructorCallback
        );
    }
}
