//! The devices of this machine, and which of them stands for each recorded one.

use super::{Failure, Result, cl};
use crate::{DeviceChoice, DeviceListing, FoundDevice};
use clrewind_format::history::History;
use clrewind_format::words::{Bytes, little_endian};
use clrewind_format::{DeviceId, Properties, Property, c_text};
use clrewind_instrument::Target;
use opencl_sys::*;
use opencl3::device::get_device_data;

pub fn text(device: cl::Device, name: u32) -> String {
    c_text(&get_device_data(device, name).unwrap_or_default())
}

pub fn number(device: cl::Device, name: u32) -> u64 {
    little_endian(&get_device_data(device, name).unwrap_or_default())
}

pub fn find() -> (DeviceListing, Vec<cl::Device>) {
    let (mut listing, mut handles) = (DeviceListing::default(), Vec::new());
    for platform in opencl3::platform::get_platforms().unwrap_or_default() {
        let name = c_text(platform.name().unwrap_or_default().as_bytes());
        let devices = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        listing.empty_platforms.extend(devices.is_empty().then(|| name.clone()));
        for device in devices {
            let kind = number(device, CL_DEVICE_TYPE);
            listing.devices.push(FoundDevice {
                index: handles.len(),
                name: text(device, CL_DEVICE_NAME),
                platform: name.clone(),
                driver_version: text(device, CL_DRIVER_VERSION),
                version: text(device, CL_DEVICE_VERSION),
                kind: if kind & CL_DEVICE_TYPE_CPU != 0 {
                    "CPU"
                } else if kind & CL_DEVICE_TYPE_GPU != 0 {
                    "GPU"
                } else {
                    "other"
                }
                .into(),
            });
            handles.push(device);
        }
    }
    if !cl3::is_opencl_runtime_available() {
        listing
            .missing
            .push("an OpenCL loader, libOpenCL.so.1: sudo apt install ocl-icd-libopencl1".into());
    }
    if handles.is_empty() {
        listing.missing.push(
            "an OpenCL driver; one that needs no GPU: sudo apt install pocl-opencl-icd".into(),
        );
    }
    if clrewind_instrument::find_clang().is_none() {
        listing
            .missing
            .push("clang, to step a kernel that has no stored log: sudo apt install clang".into());
    }
    (listing, handles)
}

/// Those of a device's properties that clrewind looks at.
pub fn properties(device: cl::Device) -> Properties {
    let property =
        |name| Property { name, value: Bytes(get_device_data(device, name).unwrap_or_default()) };
    let (texts, numbers) = Properties::SUMMARY;
    let names = Target::PROPERTIES
        .into_iter()
        .chain(texts)
        .chain(numbers)
        .chain([CL_DEVICE_LINKER_AVAILABLE, CL_DEVICE_MAX_PIPE_ARGS]);
    Properties { all: names.map(property).collect() }
}

/// What the compiler of `device` assumes, but for its macros.
pub fn target(device: cl::Device) -> Target {
    Target::new(&properties(device))
}

pub struct Mapping {
    listing: DeviceListing,
    handles: Vec<cl::Device>,
    chosen: Option<usize>,
}

impl Mapping {
    pub fn new(
        (listing, handles): (DeviceListing, Vec<cl::Device>),
        choice: Option<DeviceChoice>,
    ) -> Result<Mapping> {
        let mut mapping = Mapping { listing, handles, chosen: None };
        let Some(choice) = choice else { return Ok(mapping) };
        let (index, part) = (choice.place.parse::<usize>().ok(), choice.place.to_lowercase());
        let fits = |device: &&FoundDevice| match index {
            Some(index) => device.index == index,
            None => {
                choice.path().is_some()
                    || format!("{device} {}", device.version).to_lowercase().contains(&part)
            }
        };
        mapping.chosen = match &mapping.listing.devices.iter().filter(fits).collect::<Vec<_>>()[..]
        {
            [] => {
                return Err(Failure::Fatal(mapping.refusal(&format!(
                    "`{}` is neither a device of this machine nor a driver that has one",
                    choice.place
                ))));
            }
            [first, rest @ ..]
                if choice.path().is_some()
                    || rest.iter().all(|other| other.to_string() == first.to_string()) =>
            {
                Some(first.index)
            }
            _ => {
                return Err(Failure::Fatal(
                    mapping.refusal(&format!("`{}` fits several devices", choice.place)),
                ));
            }
        };
        Ok(mapping)
    }

    fn refusal(&self, problem: &str) -> String {
        let offers = self
            .listing
            .devices
            .iter()
            .map(|device| format!("\nhelp: `--device {}` runs it on {device}", device.index));
        let installs = self
            .listing
            .missing
            .iter()
            .filter(|_| self.handles.is_empty())
            .map(|what| format!("\nhelp: this machine lacks {what}"));
        problem.to_owned() + &offers.chain(installs).collect::<String>()
    }

    /// Only the very same device and driver stand in without the user's word.
    pub fn device(&self, history: &History, id: DeviceId) -> Result<(cl::Device, &FoundDevice)> {
        let index = match self.chosen {
            Some(index) => index,
            None => {
                let recorded = history.device(id)?;
                let (name, driver) = (
                    recorded.properties.text(CL_DEVICE_NAME),
                    recorded.properties.text(CL_DRIVER_VERSION),
                );
                let platform =
                    history.platform(recorded.platform)?.properties.text(CL_PLATFORM_NAME);
                let same = |device: &FoundDevice| {
                    (&device.name, &device.driver_version, &device.platform)
                        == (&name, &driver, &platform)
                };
                let missing = || {
                    Failure::Lacking(self.refusal(&format!("the recorded device is not on this machine: {name} ({platform}, driver {driver})")))
                };
                self.listing.devices.iter().position(same).ok_or_else(missing)?
            }
        };
        Ok((self.handles[index], &self.listing.devices[index]))
    }

    /// Whether the user chose the device, so that it may not be the recorded one.
    pub fn is_chosen(&self) -> bool {
        self.chosen.is_some()
    }
}
