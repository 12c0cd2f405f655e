//! The arguments of `launch`, and recording a program first.

use super::wire::Client;
use crate::cli::{How, Where, Which};
use crate::folders;
use crate::start::Start;
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const CACHE_BYTES: u64 = 4 << 30;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Launch {
    trace: Option<PathBuf>,
    program: Option<PathBuf>,
    args: Vec<String>,
    cwd: Option<PathBuf>,
    env: BTreeMap<String, String>,
    #[serde(flatten)]
    pub place: Place,
    device: Option<String>,
    against: Option<String>,
    pub stop_on_entry: Option<bool>,
    /// The user's files, to be shown in place of the same text in the trace.
    pub sources: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    pub dispatch: Option<u64>,
    pub kernel: Option<String>,
    /// A number, an array of them, or text as for `--item`.
    item: Value,
}

impl Launch {
    pub fn start(&self) -> Result<Start> {
        let Place { dispatch, kernel, item } = &self.place;
        let item = (!item.is_null())
            .then(|| crate::cli::ids(&item.as_str().map_or(item.to_string(), str::to_owned)));
        let [device, against] = [&self.device, &self.against].map(|own| {
            own.as_deref().map(str::parse).transpose().map_err(|error: String| anyhow!(error))
        });
        let (which, how) = (
            Which { dispatch: *dispatch, kernel: kernel.clone() },
            How { place: Where { device: device?, timeout: None }, ..How::default() },
        );
        Ok(Start {
            which,
            item: item.transpose().map_err(|error| anyhow!(error))?,
            how,
            against: against?,
            ..Start::default()
        })
    }

    /// The trace, which is recorded first if there is a program.
    pub fn trace(&self, client: &Client, interrupt: &AtomicBool) -> Result<PathBuf> {
        let folder = self.cwd.clone().unwrap_or_default();
        let Some(program) =
            self.program.as_ref().filter(|own| own.extension().is_none_or(|own| own != "cltrace"))
        else {
            return Ok(folder.join(
                self.trace
                    .as_ref()
                    .or(self.program.as_ref())
                    .context("`launch` needs a `trace`, or a `program` to record")?,
            ));
        };
        let cache = folders::cache("recordings")?;
        folders::trim(&cache, CACHE_BYTES);
        let path = std::path::absolute(
            self.trace
                .as_ref()
                .map_or(cache.join(format!("{:016x}.cltrace", getrandom::u64()?)), |own| {
                    folder.join(own)
                }),
        )?;
        let ((reader, writer), mut command) =
            (std::io::pipe()?, Command::new(std::env::current_exe()?));
        self.cwd.iter().for_each(|own| _ = command.current_dir(own));
        command
            .args(["record", "-o"])
            .arg(&path)
            .arg("--")
            .arg(program)
            .args(&self.args)
            .envs(&self.env);
        let existed = path.exists();
        let mut child =
            { command }.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        let client = client.clone();
        let relay = std::thread::spawn(move || {
            BufReader::new(reader)
                .split(b'\n')
                .map_while(Result::ok)
                .for_each(|line| client.output("stdout", &(String::from_utf8_lossy(&line) + "\n")));
        });
        while child.try_wait()?.is_none() {
            if interrupt.swap(false, Relaxed) {
                // The recorder passes this on, and keeps what it has.
                Command::new("sh").args(["-c", "kill $0", &child.id().to_string()]).status()?;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        // What the program has left running may keep the pipe open.
        (0..20)
            .take_while(|_| !relay.is_finished())
            .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(5)));
        Some(path)
            .filter(|own| !existed && own.exists())
            .context("nothing was recorded; the debug console says why")
    }
}
