//! What is particular to the operating system: the channel to the worker, and how it ended.

use crate::Ending;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

pub use std::os::unix::net::UnixStream as Channel;

/// The caller's end, and the worker's standard input. Replies go back the same way, which leaves
/// standard output to the kernels that print.
pub fn channel() -> io::Result<(Channel, Stdio)> {
    let (ours, theirs) = Channel::pair()?;
    Ok((ours, OwnedFd::from(theirs).into()))
}

/// Keeps the terminal's Ctrl-C from the worker. The caller decides what that ends, and a worker
/// leaves when its caller does.
pub fn shield(command: &mut std::process::Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

/// A CPU driver keeps a whole work-group's private memory on one thread's stack, and hooks add to
/// that. Threads get the size that the process started with.
pub fn widen_stacks(command: &mut std::process::Command) {
    const STACK_BYTES: libc::rlim_t = 256 << 20;
    let widen = || {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        #[allow(unsafe_code)]
        // SAFETY: both take a pointer to a whole `rlimit`.
        unsafe {
            if libc::getrlimit(libc::RLIMIT_STACK, &mut limit) == 0 {
                limit.rlim_cur = STACK_BYTES.min(limit.rlim_max);
                libc::setrlimit(libc::RLIMIT_STACK, &limit);
            }
        }
        Ok(())
    };
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec it makes only those two system calls.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, widen)
    };
}

/// The worker's end.
pub fn own_channel() -> io::Result<Channel> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

pub fn ending(status: ExitStatus) -> Ending {
    match status.signal() {
        Some(number) => Ending::Signal(
            signal_hook::low_level::signal_name(number)
                .map_or_else(|| format!("signal {number}"), str::to_owned),
        ),
        None if status.code() == Some(LOST) => Ending::Lost,
        None => Ending::Exit(status.code().unwrap_or(0)),
    }
}

/// The exit status of a worker whose driver has given up its context.
const LOST: i32 = 86;

pub fn exit_lost() -> ! {
    signal_hook::low_level::exit(LOST)
}

/// Ends the worker at once. A driver's exit handlers may wait for a kernel that never ends.
pub fn exit_now() -> ! {
    signal_hook::low_level::exit(0)
}

/// What the worker's kernels have printed since the last call. Its standard output is a file that
/// is open for reading and appending.
pub fn printed() -> String {
    const MOST_BYTES: u64 = clrewind_format::limits::PRINTED_BYTES as u64;
    #[allow(unsafe_code)]
    // SAFETY: a null stream means all of them.
    unsafe {
        libc::fflush(std::ptr::null_mut())
    };
    let take = || -> io::Result<Vec<u8>> {
        let file = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut bytes = vec![0; file.metadata()?.len().min(MOST_BYTES) as usize];
        std::os::unix::fs::FileExt::read_exact_at(&file, &mut bytes, 0)?;
        file.set_len(0).map(|()| bytes)
    };
    String::from_utf8_lossy(&take().unwrap_or_default()).into_owned()
}

/// A file in memory, and a path by which the workers can open it.
pub fn shared_file() -> io::Result<(std::fs::File, std::path::PathBuf)> {
    #[allow(unsafe_code)]
    // SAFETY: the name is terminated, and nothing else owns the descriptor that comes back.
    let (file, number) = unsafe {
        match libc::memfd_create(c"clrewind".as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => return Err(io::Error::last_os_error()),
            number => (std::os::fd::FromRawFd::from_raw_fd(number), number),
        }
    };
    Ok((file, format!("/proc/{}/fd/{number}", std::process::id()).into()))
}
