//! What kernels print.
//!
//! A driver writes that to the program's standard output. The host's own output must stay out of the trace,
//! so only the driver's libraries get the output functions of `printed.c`.

use crate::driver::Driver;
use crate::host::Ptr;
use crate::modules::{self, Module};
use crate::recorder::Recorder;
use clrewind_format::CHUNK_BYTES;
use clrewind_format::api::Func;
use clrewind_wire::Message;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, read::elf::ElfFile64};
use std::ffi::{CString, c_char};
use std::sync::Mutex;

unsafe extern "C" {
    fn clrewind_stand_in(name: *const c_char) -> u64;
}

#[unsafe(no_mangle)]
extern "C" fn clrewind_printed(bytes: u64, length: u64) {
    let Some(recorder) = Recorder::get() else { return };
    for part in Ptr(bytes).bytes(length).chunks(CHUNK_BYTES) {
        recorder.guard(|| recorder.send(&Message::Printed(part.into())));
    }
}

/// Replaces the addresses that the dynamic linker has given `module` for the output functions.
fn redirect(module: &Module) -> Option<()> {
    // SAFETY: the file is mapped as a library already, and nothing writes it.
    let bytes = unsafe { memmap2::Mmap::map(&std::fs::File::open(module.file()).ok()?) }.ok()?;
    let file = ElfFile64::<object::Endianness>::parse(&*bytes).ok()?;
    let symbols = file.dynamic_symbol_table()?;
    for (offset, relocation) in file.dynamic_relocations()? {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let symbol = symbols.symbol_by_index(index).ok()?;
        let name = CString::new(symbol.name_bytes().ok()?).ok()?;
        // SAFETY: the name is terminated.
        let stand_in = unsafe { clrewind_stand_in(name.as_ptr()) };
        if stand_in != 0 && symbol.is_undefined() {
            modules::overwrite(module.bias + offset, &[stand_in])?;
        }
    }
    Some(())
}

/// Listens to the driver of `kernel`: its library, and those that are named after it, as PoCL's devices are.
pub fn listen(driver: Driver, kernel: u64) -> Option<()> {
    static HEARD: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    const LAUNCH: Func = Func::clEnqueueNDRangeKernel;
    let all = modules::modules();
    // The kernel's own table leads to the driver, unless the layer has patched it.
    let functions = [Ptr(Ptr(kernel).get(0)?).get(LAUNCH as usize)?, driver.get(LAUNCH)];
    let library = functions
        .iter()
        .find_map(|function| all.iter().find(|own| own.span.contains(function) && !own.is_own()))?;
    let (stem, mut heard) =
        (library.name().split(|&byte| byte == b'.').next()?, HEARD.lock().ok()?);
    for module in
        all.iter().filter(|own| own.name().starts_with(stem) && library.name().starts_with(b"lib"))
    {
        if !heard.contains(&module.bias) {
            heard.push(module.bias);
            redirect(module);
        }
    }
    Some(())
}
