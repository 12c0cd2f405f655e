//! The device that a kernel is instrumented for.

use crate::Answers;
use clrewind_format::{Properties, c_text};
use opencl_sys::{
    CL_DEVICE_ADDRESS_BITS, CL_DEVICE_EXTENSIONS, CL_DEVICE_OPENCL_C_FEATURES, CL_DEVICE_TYPE,
    CL_DEVICE_TYPE_CPU, CL_DEVICE_VERSION,
};

/// The size of a `cl_name_version`: four bytes of version, and then the name.
const NAMED_VERSION_BYTES: usize = 68;

/// What the device's compiler assumes.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// 32 or 64.
    pub address_bits: u32,
    /// The device's OpenCL version, as `__OPENCL_VERSION__` counts it.
    pub version: u32,
    /// Whether it is a CPU, where most misaligned accesses do no harm.
    pub is_cpu: bool,
    /// Its extensions and OpenCL C features.
    pub features: Vec<String>,
    /// What it said of the macros in [`crate::Sources::macros_to_ask`].
    pub macros: Answers,
}

impl Target {
    /// The properties that [`Target::new`] reads.
    pub const PROPERTIES: [u32; 5] = [
        CL_DEVICE_TYPE,
        CL_DEVICE_ADDRESS_BITS,
        CL_DEVICE_VERSION,
        CL_DEVICE_EXTENSIONS,
        CL_DEVICE_OPENCL_C_FEATURES,
    ];

    /// A device with these properties, that has not been asked about its macros.
    pub fn new(device: &Properties) -> Target {
        let features = device.bytes(CL_DEVICE_OPENCL_C_FEATURES).chunks_exact(NAMED_VERSION_BYTES);
        let features =
            features.filter_map(|entry| entry[4..].split(|&byte| byte == 0).next()).map(c_text);
        Target {
            address_bits: device.number(CL_DEVICE_ADDRESS_BITS) as u32,
            version: device
                .text(CL_DEVICE_VERSION)
                .chars()
                .filter_map(|digit| digit.to_digit(10))
                .zip([100, 10])
                .map(|(digit, weight)| digit * weight)
                .sum(),
            features: device
                .text(CL_DEVICE_EXTENSIONS)
                .split_whitespace()
                .map(str::to_owned)
                .chain(features)
                .collect(),
            macros: Answers::default(),
            is_cpu: device.number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU != 0,
        }
    }
}
