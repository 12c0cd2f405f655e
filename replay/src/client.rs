//! One worker process, from the caller's side.

use crate::protocol::{Activity, Progress, Reply, Request};
use crate::{DeviceChoice, DeviceListing, Ending, Error, unix};
use clrewind_format::EnvVar;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The only argument of a worker. The program that gets it calls [`crate::serve`].
pub const WORKER_ARGUMENT: &str = "--serve-as-worker";

/// A build may take this many times as long as a kernel.
const BUILD_PATIENCE: u32 = 10;
const OUTPUT_LINES: usize = 6;

/// How often a wait looks whether it should end.
const POLL_PERIOD: Duration = Duration::from_millis(50);

pub struct Worker {
    child: Child,
    channel: BufReader<unix::Channel>,
    scratch: tempfile::TempDir,
    interrupt: Arc<AtomicBool>,
    /// What it last said that it was doing.
    during: Progress,
}

impl Worker {
    /// Starts `program`. The `recorded` variables fill in for those that are not set now.
    /// `has_hooks` if it is to run instrumented kernels.
    pub fn start(
        program: &Path,
        device: Option<&DeviceChoice>,
        (recorded, folders): (&[EnvVar], Vec<(&str, &Path)>),
        interrupt: Arc<AtomicBool>,
        has_hooks: bool,
    ) -> io::Result<Worker> {
        let (scratch, (channel, theirs)) = (tempfile::tempdir()?, unix::channel()?);
        let mut command = Command::new(program);
        command
            .arg(WORKER_ARGUMENT)
            .stdin(theirs)
            .stdout(
                std::fs::File::options()
                    .read(true)
                    .append(true)
                    .create(true)
                    .open(scratch.path().join("printf"))?,
            )
            .stderr(std::fs::File::create(scratch.path().join("output"))?);
        let applies = |variable: &&EnvVar| {
            clrewind_format::affects_drivers(&variable.name)
                && std::env::var_os(&variable.name).is_none()
        };
        command.envs(
            recorded.iter().filter(applies).map(|variable| (&variable.name, &variable.value)),
        );
        if let Some(device) = device {
            if let Some(vendors) = device.vendors(scratch.path())? {
                command.env("OCL_ICD_VENDORS", vendors).env_remove("OCL_ICD_FILENAMES");
            }
            command.envs(device.variables.iter().cloned());
        }
        unix::shield(command.envs(folders));
        if has_hooks {
            unix::widen_stacks(&mut command);
        }
        channel.set_read_timeout(Some(POLL_PERIOD))?;
        Ok(Worker {
            child: command.spawn()?,
            channel: BufReader::new(channel),
            scratch,
            interrupt,
            during: Progress::default(),
        })
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.during = Progress { text: "starting up".into(), ..Progress::default() };
        let line = serde_json::to_string(request)? + "\n";
        // A worker that is already dead shows later, as the end of its replies.
        _ = self.channel.get_mut().write_all(line.as_bytes());
        Ok(())
    }

    /// Waits for the next reply. `patience` bounds the silence while kernels run.
    pub fn listen(
        &mut self,
        patience: Option<Duration>,
        progress: &mut dyn FnMut(&Progress),
    ) -> Result<Reply, Error> {
        let (mut line, mut heard) = (Vec::new(), Instant::now());
        let hang = loop {
            if self.interrupt.load(Relaxed) {
                return Err(Error::Interrupted);
            }
            match self.channel.read_until(b'\n', &mut line) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
                    ) =>
                {
                    let share = match self.during.activity {
                        Activity::Other | Activity::Instrumented => None,
                        Activity::Building { .. } => Some(BUILD_PATIENCE),
                        _ => Some(1),
                    };
                    let patience =
                        patience.zip(share).map(|(patience, share)| patience.saturating_mul(share));
                    if patience.is_some_and(|patience| heard.elapsed() > patience) {
                        break patience;
                    }
                }
                Ok(1..) if line.ends_with(b"\n") => {
                    match serde_json::from_slice(&std::mem::take(&mut line))
                        .map_err(io::Error::from)?
                    {
                        Reply::Progress(now) => {
                            progress(&now);
                            (self.during, heard) = (now, Instant::now());
                        }
                        Reply::Failed(reason) => return Err(Error::Refused(reason)),
                        Reply::Lacking(what) => return Err(Error::Lacking(what)),
                        reply => return Ok(reply),
                    }
                }
                _ => break None,
            }
        };
        if hang.is_some() {
            self.child.kill()?;
        }
        let status = self.child.wait()?;
        let output = std::fs::read(self.scratch.path().join("output"))?;
        let output = String::from_utf8_lossy(&output);
        let mut last: Vec<_> = output
            .lines()
            .rev()
            .filter(|line| !line.ends_with(" generated."))
            .take(OUTPUT_LINES)
            .collect();
        last.reverse();
        Err(Error::Crashed {
            ending: hang.map_or(unix::ending(status), |time| Ending::Hang(time.as_secs())),
            during: self.during.clone(),
            output: last.join("\n"),
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn unexpected(reply: Reply) -> Error {
    Error::Io(io::Error::other(format!("it answered {reply:?}")))
}

/// The devices of this machine, or of one driver. `program` serves as the worker.
pub fn list_devices(program: &Path, device: Option<&DeviceChoice>) -> Result<DeviceListing, Error> {
    let mut worker = Worker::start(program, device, (&[], Vec::new()), Arc::default(), false)?;
    worker.send(&Request::Devices)?;
    match worker.listen(None, &mut |_| {})? {
        Reply::Devices(listing) => Ok(listing),
        other => Err(unexpected(other)),
    }
}
