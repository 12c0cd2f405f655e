//! The functions that the loader and the program call.

use crate::driver::{DRIVERS, Driver};
use crate::host::Ptr;
use crate::intercept::intercept;
use crate::recorder::Recorder;
use clrewind_format::Note;
use clrewind_format::api::{FIRST_EXTENSION, Func};
use opencl_sys::{CL_INVALID_VALUE, CL_OUT_OF_RESOURCES, CL_SUCCESS, cl_layer};

macro_rules! thunks {
    ($($code:literal $name:ident($($param:ident: $kind:expr),*) -> $returns:expr, $captured:ident;)*) => {
        fn thunk_for<const DRIVER: usize>(func: Func) -> u64 {
            match func {$(
                Func::$name => {
                    extern "C" fn thunk<const DRIVER: usize>($($param: u64),*) -> u64 {
                        intercept(Driver(DRIVER), Func::$name, &[$($param),*])
                    }
                    thunk::<DRIVER> as *const () as u64
                }
            )*}
        }
    };
}
clrewind_format::each_function!(thunks);

/// The address of a function that records a call of `func` and passes it on to `driver`.
pub fn thunk(driver: Driver, func: Func) -> u64 {
    macro_rules! all { ($($index:literal)*) => { [$(thunk_for::<$index>),*] }; }
    const THUNKS: [fn(Func) -> u64; DRIVERS] = all!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    THUNKS[driver.0](func)
}

/// A table like the one with these `functions`, whose calls are recorded.
pub fn recording_table(functions: &[u64]) -> Option<Vec<u64>> {
    let driver = Driver::new(functions.iter().copied())?;
    let slot = |(code, &next): (usize, &u64)| match Func::from_code(code as u16) {
        Some(func) if next != 0 => thunk(driver, func),
        _ => next,
    };
    Some(functions.iter().enumerate().map(slot).collect())
}

/// A loader that reads `OCL_ICD_FILENAMES` asks this of each driver. This one has no platform.
#[unsafe(no_mangle)]
extern "C" fn clGetExtensionFunctionAddress(_name: u64) -> u64 {
    if let Some(recorder) = Recorder::get() {
        recorder.guard(|| crate::icd::stand_in_for_layers(recorder));
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(name: u32, size: usize, value: u64, size_ret: u64) -> i32 {
    if name != cl_layer::CL_LAYER_API_VERSION || (value != 0 && size < size_of::<u32>()) {
        return CL_INVALID_VALUE;
    }
    Ptr(value).set(0, cl_layer::CL_LAYER_API_VERSION_100);
    Ptr(size_ret).set(0, size_of::<u32>());
    CL_SUCCESS
}

/// Each loader in the process calls this once, with a table of its own. No slot beyond the
/// `slots` that it offers is touched.
#[unsafe(no_mangle)]
extern "C" fn clInitLayer(slots: u32, below: u64, slots_ret: u64, table_ret: u64) -> i32 {
    let slots = slots.min(FIRST_EXTENSION.into());
    let Some(table) = recording_table(&Vec::from_iter(Ptr(below).words(slots.into()))) else {
        return CL_OUT_OF_RESOURCES;
    };
    if let (Some(recorder), Some(loader)) = (Recorder::get(), crate::stack::caller()) {
        recorder.note(Note::Loader {
            path: loader.file().display().to_string(),
            method: "as a layer".into(),
        });
    }
    Ptr(slots_ret).set(0, slots);
    Ptr(table_ret).set(0, table.leak().as_ptr());
    CL_SUCCESS
}

/// The newest loaders skip a layer that lacks this.
#[unsafe(no_mangle)]
extern "C" fn clInitLayerWithProperties(
    slots: u32,
    below: u64,
    slots_ret: u64,
    table_ret: u64,
    _properties: u64,
) -> i32 {
    clInitLayer(slots, below, slots_ret, table_ret)
}

#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> i32 {
    CL_SUCCESS
}
