//! What is particular to the operating system.

use clrewind_format::Exit;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus};

/// A private folder whose files are memory.
pub fn shared_memory_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("clrewind-").permissions(PermissionsExt::from_mode(0o700));
    builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir())
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(bytes))
}

pub fn exit(status: ExitStatus) -> Exit {
    match status.signal() {
        Some(number) => {
            let name = signal_hook::low_level::signal_name(number)
                .map_or_else(|| format!("signal {number}"), str::to_owned);
            Exit::Signal { number, name }
        }
        None => Exit::Code(status.code().unwrap_or(0)),
    }
}

/// Whether the process exists and is no zombie.
pub fn is_running(process: u32) -> bool {
    let stat = std::fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit(|&byte| byte == b')')
        .next()
        .is_some_and(|fields| !fields.is_empty() && !fields.starts_with(b" Z"))
}

/// The value of the first line of a system file that starts with `key`.
fn look_up(file: &str, key: &str) -> String {
    let lines = std::fs::File::open(file)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut values = lines.filter_map(|line| {
        Some(line.strip_prefix(key)?.trim_matches([' ', '\t', ':', '=', '"']).to_owned())
    });
    values.next().unwrap_or_default()
}

pub fn os() -> String {
    let (name, release) =
        (look_up("/etc/os-release", "PRETTY_NAME"), look_up("/proc/sys/kernel/osrelease", ""));
    format!("{name}, Linux {release}, {}", std::env::consts::ARCH)
}

pub fn cpu() -> String {
    look_up("/proc/cpuinfo", "model name")
}

/// The recorder outlives the signals that end the program, so that it can finish the trace.
pub struct Signals {
    caught: SignalsInfo<WithOrigin>,
    pub was_interrupted: bool,
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        // A signal that is ignored, as under nohup, must stay ignored for the program too.
        let ignored = u64::from_str_radix(&look_up("/proc/self/status", "SigIgn"), 16).unwrap_or(0);
        let caught = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ]
            .into_iter()
            .filter(|signal| ignored >> (signal - 1) & 1 == 0);
        Ok(Signals { caught: SignalsInfo::new(caught)?, was_interrupted: false })
    }

    /// Passes on what another process sent. The terminal's signals reach the program anyway.
    pub fn forward(&mut self, child: &Child) {
        for origin in self.caught.pending().filter(|origin| origin.signal != SIGXFSZ) {
            self.was_interrupted = true;
            if origin.process.is_none() {
                continue;
            }
            #[allow(unsafe_code)]
            // SAFETY: the child has not been waited for, so its id is still its own.
            unsafe {
                libc::kill(child.id() as i32, origin.signal)
            };
        }
    }
}
