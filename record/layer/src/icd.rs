//! Recording under a loader that ignores layers, as NVIDIA's does.
//!
//! Such a loader still loads what `OCL_ICD_FILENAMES` names, and before the real drivers. Every
//! OpenCL object starts with a pointer to its driver's table of functions, which is all that a
//! loader goes by. So this library opens the drivers first, and puts its thunks in their tables.
//! Unlike a preloaded library, that works however the program came by its loader, and touches no
//! process that has none.

use crate::driver::Driver;
use crate::entry::recording_table;
use crate::host::{Ptr, address, out};

use crate::recorder::Recorder;
use clrewind_format::Note;
use clrewind_format::api::Func;
use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Mutex;

/// The tables that are patched.
static PATCHED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

fn driver_names() -> Vec<String> {
    let folder =
        std::env::var_os("OCL_ICD_VENDORS").map_or("/etc/OpenCL/vendors".into(), PathBuf::from);
    let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let listed = files
        .filter(|path| path.extension().is_some_and(|extension| extension == "icd"))
        .flat_map(std::fs::read_to_string);
    let named = std::env::var("OCL_ICD_FILENAMES").unwrap_or_default();
    let named =
        named.split(':').filter(|name| !name.ends_with("libclrewind_layer.so")).map(str::to_owned);
    named.chain(listed).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

fn platforms(library: &str) -> Option<Vec<u64>> {
    let name = CString::new(library).ok()?;
    // SAFETY: the loader is about to open the same library, and these are the types that the ICD
    // extension gives the two functions.
    unsafe {
        let library = Some(libc::dlopen(name.as_ptr(), libc::RTLD_NOW))
            .filter(|library| !library.is_null())?;
        let find = libc::dlsym(library, c"clGetExtensionFunctionAddress".as_ptr());
        let find = std::mem::transmute::<
            *mut libc::c_void,
            Option<extern "C" fn(u64) -> Option<extern "C" fn(u32, u64, u64) -> i32>>,
        >(find)?;
        let (list, mut platforms, mut count) =
            (find(address(c"clIcdGetPlatformIDsKHR"))?, vec![0u64; 64], 0u32);
        (list(64, out(&mut platforms[..]), out(&mut count)) == 0)
            .then(|| platforms.into_iter().take(count as usize).collect())
    }
}

/// How many slots a driver's table has, going by its platform's version.
fn slots(table: Ptr, platform: u64) -> u64 {
    let function = table.get(Func::clGetPlatformInfo as usize).unwrap_or(0);
    let version = Driver::ask_once(function, platform, opencl_sys::CL_PLATFORM_VERSION);
    let last = match version.get(7..10).unwrap_or_default() {
        b"1.0" => Func::clGetGLContextInfoKHR,
        b"1.1" => Func::clEnqueueCopyBufferRect,
        b"1.2" => Func::clCreateFromGLTexture,
        b"2.0" => Func::clSetKernelExecInfo,
        b"2.1" => Func::clSetDefaultDeviceCommandQueue,
        b"2.2" => Func::clSetProgramSpecializationConstant,
        _ => Func::clSetContextDestructorCallback,
    };
    last as u64 + 1
}

fn patch(table: Ptr, slots: u64) -> Option<()> {
    let mut patched = PATCHED.lock().ok().filter(|patched| !patched.contains(&table.0))?;
    patched.push(table.0);
    crate::modules::overwrite(table.0, &recording_table(&Vec::from_iter(table.words(slots)))?)
}

/// Patches the drivers, unless the loader that is calling will load the layer.
pub fn stand_in_for_layers(recorder: &Recorder) {
    let Some(loader) = crate::stack::caller().map(|module| module.file()) else { return };
    if std::fs::read(&loader)
        .is_ok_and(|bytes| memchr::memmem::find(&bytes, b"clInitLayer").is_some())
    {
        return;
    }
    recorder.note(Note::Loader {
        path: loader.display().to_string(),
        method: "in the drivers' tables".into(),
    });
    for platform in driver_names().iter().filter_map(|name| platforms(name)).flatten() {
        if let Some(table) = Ptr(platform).get(0).map(Ptr) {
            patch(table, slots(table, platform));
        }
    }
}
