//! The environment that the program runs in, and the note that describes it.

use crate::{Options, unix};
use clrewind_format::{ChunkHash, EnvVar, Run, affects_drivers};
use clrewind_wire::SESSION_VARIABLE;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

const LAYER: &[u8] = include_bytes!(env!("CLREWIND_LAYER"));

/// Libraries that would hand the driver a cached binary in place of their source.
const CACHES: [(&str, &str, &str); 2] =
    [("OpenCV", "OPENCV_OPENCL_CACHE_ENABLE", "0"), ("PyOpenCL", "PYOPENCL_NO_CACHE", "1")];

/// Writes the layer to a file named by its hash. It must be a real file, since a child that
/// closes its descriptors could not load it from memory.
fn install_layer(cache: &Path) -> io::Result<PathBuf> {
    let folder = cache.join(format!("{:032x}", ChunkHash::of(LAYER).0));
    let path = folder.join("libclrewind_layer.so");
    if !std::fs::read(&path).is_ok_and(|bytes| bytes == LAYER) {
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(LAYER)?;
        file.persist(&path)?;
    }
    Ok(path)
}

pub fn prepare(options: &Options, session: &Path) -> io::Result<(Command, Run)> {
    let mut command = Command::new(&options.program);
    command.args(&options.args).env(SESSION_VARIABLE, session);

    // The last layer is the one nearest the program.
    let mut layers: Vec<_> =
        std::env::var_os("OPENCL_LAYERS").iter().flat_map(std::env::split_paths).collect();
    layers
        .retain(|layer| !layer.ends_with("libclrewind_layer.so") && !layer.as_os_str().is_empty());
    layers.push(install_layer(&options.cache)?);
    command.env("OPENCL_LAYERS", std::env::join_paths(layers).map_err(io::Error::other)?);

    let mut changes = vec!["queues have profiling on, hidden from the program".to_owned()];
    for (library, name, value) in CACHES.iter().filter(|_| !options.keep_caches) {
        command.env(name, value);
        changes.push(format!("{library}'s binary cache is off ({name}={value})"));
    }

    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let variables =
        std::env::vars_os().map(|(name, value)| EnvVar { name: text(&name), value: text(&value) });
    let run = Run {
        recorder: env!("CARGO_PKG_VERSION").to_owned(),
        command: std::iter::once(&options.program)
            .chain(&options.args)
            .map(|word| text(word))
            .collect(),
        started: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()),
        os: unix::os(),
        cpu: unix::cpu(),
        driver_variables: variables.filter(|variable| affects_drivers(&variable.name)).collect(),
        changes,
    };
    Ok((command, run))
}
