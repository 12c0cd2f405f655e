//! The environment that the program runs in, and the note that describes it.

use crate::{Caches, Options, Settings, unix};
use clrewind_format::{EnvVar, Run, affects_drivers};
use clrewind_wire::SESSION_VARIABLE;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

const LAYER: &[u8] = include_bytes!(env!("CLREWIND_LAYER"));

/// The switches of libraries that would hand the driver a cached binary in place of their source.
const SWITCHES: [(&str, &str, &str); 2] =
    [("OpenCV", "OPENCV_OPENCL_CACHE_ENABLE", "0"), ("PyOpenCL", "PYOPENCL_NO_CACHE", "1")];

/// Writes the layer to a file named by its hash. It must be a real file, since a child that
/// closes its descriptors could not load it from memory.
fn install_layer(cache: &Path) -> io::Result<PathBuf> {
    let folder = cache.join(env!("CLREWIND_LAYER_HASH"));
    let path = folder.join("libclrewind_layer.so");
    if !path.metadata().is_ok_and(|file| file.len() == LAYER.len() as u64) {
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(LAYER)?;
        file.as_file().sync_data()?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// hashcat has no switch for its cache, only a folder. The drivers' own caches stay where they are.
fn hide_hashcat_cache(options: &Options, session: &Path, command: &mut Command) -> bool {
    let mut words = std::iter::once(&options.program)
        .chain(&options.args)
        .flat_map(|word| word.as_encoded_bytes().split(|byte| b" /".contains(byte)));
    let is_hashcat = words.any(|word| word == b"hashcat" || word == b"hashcat.bin");
    let usual = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let (true, Some(usual)) = (is_hashcat, usual) else { return false };
    command.env("XDG_CACHE_HOME", session);
    let drivers = [
        ("POCL_CACHE_DIR", "pocl/kcache"),
        ("MESA_SHADER_CACHE_DIR", ""),
        ("NEO_CACHE_DIR", "neo_compiler_cache"),
    ];
    command.envs(
        drivers
            .into_iter()
            .filter(|driver| std::env::var_os(driver.0).is_none())
            .map(|(name, folder)| (name, usual.join(folder))),
    );
    true
}

fn extent(settings: &Settings) -> String {
    let window = (settings.first > 0 || settings.last.is_some()).then(|| {
        format!(
            "dispatches {} to {}",
            settings.first,
            settings.last.map_or("the end".into(), |last| last.to_string())
        )
    });
    let kernels = (!settings.kernels.is_empty())
        .then(|| format!("dispatches of {}", settings.kernels.join(", ")));
    let last = settings.keep_last.map(|size| format!("the latest work that fits in {size} bytes"));
    [window, kernels, last].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

pub fn prepare(options: &Options, session: &Path) -> io::Result<(Command, Run)> {
    let mut command = Command::new(&options.program);
    command.args(&options.args).env(SESSION_VARIABLE, session);

    let layer = install_layer(&options.cache)?;
    // The last layer is the one nearest the program. The second list is for loaders without layers.
    for name in ["OPENCL_LAYERS", "OCL_ICD_FILENAMES"] {
        let mut list: Vec<_> =
            std::env::var_os(name).iter().flat_map(std::env::split_paths).collect();
        list.retain(|entry| {
            !entry.ends_with("libclrewind_layer.so") && !entry.as_os_str().is_empty()
        });
        list.insert(if name == "OPENCL_LAYERS" { list.len() } else { 0 }, layer.clone());
        command.env(name, std::env::join_paths(list).map_err(io::Error::other)?);
    }

    let mut changes = vec!["queues have profiling on, hidden from the program".to_owned()];
    for (library, name, value) in SWITCHES.iter().filter(|_| options.caches == Caches::Off) {
        command.env(name, value);
        changes.push(format!("{library}'s binary cache is off ({name}={value})"));
    }

    if options.caches == Caches::Traced {
        let origins = Path::new(std::ffi::OsStr::from_bytes(&options.settings.origins));
        command.env("OPENCV_OPENCL_CACHE_DIR", origins);
        changes.push("OpenCV's binary cache is in another folder (OPENCV_OPENCL_CACHE_DIR)".into());
    }
    if options.caches != Caches::Kept && hide_hashcat_cache(options, session, &mut command) {
        changes.push("hashcat's kernel cache is empty (XDG_CACHE_HOME)".into());
    }
    changes
        .extend(options.settings.sync.then(|| "each dispatch waits for its queue to empty".into()));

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
        extent: extent(&options.settings),
    };
    Ok((command, run))
}
