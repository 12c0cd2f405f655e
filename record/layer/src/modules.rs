//! The executable and libraries of this process.

use crate::host::{Ptr, address, out};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A loaded executable or library.
pub struct Module {
    pub path: Vec<u8>,
    pub bias: u64,
    /// Its code.
    pub span: Range<u64>,
}

pub fn modules() -> Vec<Module> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        modules: *mut c_void,
    ) -> c_int {
        // SAFETY: the C library passes a valid description, and our vector.
        let (info, modules) = unsafe { (&*info, &mut *modules.cast::<Vec<Module>>()) };
        let headers = (0..info.dlpi_phnum.into())
            .filter_map(|at| Ptr(address(info.dlpi_phdr)).get::<libc::Elf64_Phdr>(at));
        if let Some(code) = headers
            .into_iter()
            .find(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0)
        {
            let start = info.dlpi_addr + code.p_vaddr;
            modules.push(Module {
                path: Ptr(address(info.dlpi_name)).text().to_vec(),
                bias: info.dlpi_addr,
                span: start..start + code.p_memsz,
            });
        }
        0
    }
    let mut modules = Vec::<Module>::new();
    // SAFETY: `visit` gets the vector back, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), out(&mut modules) as *mut c_void) };
    if let (Some(program), Ok(path)) = (modules.first_mut(), std::env::current_exe()) {
        program.path = path.as_os_str().as_bytes().to_vec();
    }
    modules
}

/// Stores `words` in a module's memory, which may be read-only.
pub fn overwrite(at: u64, words: &[u64]) -> Option<()> {
    let end = at + size_of_val(words) as u64;
    // SAFETY: this only lets those pages be written.
    let is_writable = unsafe {
        let start = at & !(libc::sysconf(libc::_SC_PAGESIZE) as u64 - 1);
        let is_code =
            modules().iter().any(|module| module.span.start < end && start < module.span.end);
        let access = libc::PROT_READ | libc::PROT_WRITE | if is_code { libc::PROT_EXEC } else { 0 };
        libc::mprotect(start as *mut _, (end - start) as usize, access) == 0
    };
    is_writable
        .then(|| words.iter().enumerate().for_each(|(index, &word)| Ptr(at).set(index, word)))
}

impl Module {
    /// The name of its file.
    pub fn name(&self) -> &[u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether it is this library.
    pub fn is_own(&self) -> bool {
        self.span.contains(&(modules as *const () as u64))
    }

    pub fn file(&self) -> PathBuf {
        let path = Path::new(std::ffi::OsStr::from_bytes(&self.path));
        path.canonicalize().unwrap_or_else(|_| path.to_owned())
    }
}
