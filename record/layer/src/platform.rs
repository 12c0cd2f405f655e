//! Platforms, devices, contexts and extension functions.

use crate::entry::thunk;
use crate::host::Ptr;
use crate::intercept::Call;
use crate::recorder::State;
use clrewind_format::api::{Class, Func, names};
use clrewind_format::words::Bytes;
use clrewind_format::*;
use clrewind_wire::Message;
use opencl_sys as cl;

/// Asks for every property in `names`, but for handles and counts, which differ between runs.
fn query_all(call: &Call, func: Func, handle: u64, names: impl Iterator<Item = u32>) -> Properties {
    let passing =
        [cl::CL_DEVICE_PLATFORM, cl::CL_DEVICE_PARENT_DEVICE, cl::CL_DEVICE_REFERENCE_COUNT];
    let ask =
        |name| Some(Property { name, value: Bytes(call.driver.bytes(func, &[handle], name)?) });
    Properties { all: names.filter(|name| !passing.contains(name)).filter_map(ask).collect() }
}

/// The id of a platform, which is described when first seen.
pub fn platform(call: &Call, handle: u64) -> PlatformId {
    let known = call.recorder.state().id(Class::Platform, handle);
    if known != 0 {
        return PlatformId(known);
    }
    let id = PlatformId(call.recorder.adopt(Class::Platform, handle));
    let properties =
        query_all(call, Func::clGetPlatformInfo, handle, names::starting_with("CL_PLATFORM_"));
    call.recorder.note(Note::Platform(Platform { id, properties }));
    id
}

/// The id of a device, which is described when first seen.
pub fn device(call: &Call, handle: u64) -> DeviceId {
    let known = call.recorder.state().id(Class::Device, handle);
    if known != 0 { DeviceId(known) } else { new_device(call, handle) }
}

pub fn new_device(call: &Call, handle: u64) -> DeviceId {
    let id = DeviceId(call.recorder.adopt(Class::Device, handle));
    let platform = call
        .driver
        .number(Func::clGetDeviceInfo, &[handle], cl::CL_DEVICE_PLATFORM)
        .map(|handle| platform(call, handle));
    let names =
        names::starting_with("CL_DEVICE_").filter(|&name| name < cl::CL_CONTEXT_REFERENCE_COUNT);
    let properties =
        query_all(call, Func::clGetDeviceInfo, handle, names.chain([cl::CL_DRIVER_VERSION]));
    call.recorder.note(Note::Device(Device {
        id,
        platform: platform.unwrap_or_default(),
        properties,
    }));
    id
}

/// A property list, with a platform's id in place of its handle.
pub fn properties(state: &State, list: Ptr) -> Vec<u64> {
    let mut words = list.properties();
    for pair in words.chunks_exact_mut(2).filter(|pair| pair[0] == cl::CL_CONTEXT_PLATFORM as u64) {
        pair[1] = state.id(Class::Platform, pair[1]);
    }
    words
}

pub fn context_devices(call: &Call, context: u64) -> Vec<DeviceId> {
    let handles = call.driver.words(Func::clGetContextInfo, &[context], cl::CL_CONTEXT_DEVICES);
    handles.into_iter().map(|handle| device(call, handle)).collect()
}

pub fn new_context(call: &Call, handle: u64) {
    let (id, devices) =
        (ContextId(call.recorder.adopt(Class::Context, handle)), context_devices(call, handle));
    let properties = properties(&call.recorder.state(), Ptr(call.arg("properties")));
    call.recorder.send(&Message::Object(Object::Context(Context { id, devices, properties })));
}

/// The `function` that the driver returned would bypass the layer, so the program gets a thunk.
pub fn wrap_extension(call: &mut Call, function: u64) {
    let name = String::from_utf8_lossy(Ptr(call.arg("name")).text());
    if function == 0 {
        return;
    }
    let wrapped = crate::command_buffer::function_named(call, &name).and_then(|func| {
        if is_loaders_own(function) {
            return Some(function);
        }
        let (mut state, key) = (call.recorder.state(), (call.driver, call.arg("platform")));
        let driver = state.extensions.get(&key).copied().or_else(|| call.driver.duplicate())?;
        state.extensions.insert(key, driver);
        driver.set(func, function);
        Some(thunk(driver, func))
    });
    match wrapped {
        Some(thunk) => call.value = Some(thunk),
        None if name.starts_with("clGet") || name.starts_with("clIcd") => {}
        None => call.recorder.unrecorded(&name),
    }
}

/// Calls of a loader's own functions reach the layer anyway.
fn is_loaders_own(function: u64) -> bool {
    let is_loader = |module: &crate::modules::Module| {
        module
            .file()
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libOpenCL"))
    };
    crate::modules::modules()
        .iter()
        .any(|module| module.span.contains(&function) && (module.is_own() || is_loader(module)))
}

/// Puts an extension function that the layer needs into the call's table, and returns it.
pub fn look_up_too(call: &Call, context: u64, func: Func) -> Func {
    let device = call
        .driver
        .words(Func::clGetContextInfo, &[context], cl::CL_CONTEXT_DEVICES)
        .first()
        .copied()
        .unwrap_or(0);
    let platform =
        call.driver.number(Func::clGetDeviceInfo, &[device], cl::CL_DEVICE_PLATFORM).unwrap_or(0);
    let name = format!("{}\0", func.describe().name);
    call.driver.set(
        func,
        call.driver.call(
            Func::clGetExtensionFunctionAddressForPlatform,
            &[platform, crate::host::address(name.as_str())],
        ),
    );
    func
}
