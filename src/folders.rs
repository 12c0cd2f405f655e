//! The user's own folders.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

fn own(base: Option<PathBuf>, variable: &str, name: &str) -> Result<PathBuf> {
    let folder = base
        .with_context(|| format!("there is no home folder; set {variable}"))?
        .join("clrewind")
        .join(name);
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder).with_context(|| {
        format!("can't create {}; set {variable} to a folder of yours", folder.display())
    })?;
    Ok(folder)
}

/// A folder for what can be made again.
pub fn cache(name: &str) -> Result<PathBuf> {
    own(dirs::cache_dir(), "XDG_CACHE_HOME", name)
}

/// A folder for what must be remembered.
pub fn state(name: &str) -> Result<PathBuf> {
    own(dirs::state_dir().or_else(dirs::data_local_dir), "XDG_STATE_HOME", name)
}

/// A cache folder whose entries depend on each other, so that past `most` bytes all of them go.
pub fn cache_of_a_piece(name: &str, most: u64) -> Result<PathBuf> {
    let folder = cache(name)?;
    if weigh(&folder) > most {
        _ = std::fs::remove_dir_all(folder);
    }
    cache(name)
}

fn weigh(path: &Path) -> u64 {
    let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| weigh(&entry.path()));
    path.symlink_metadata()
        .map_or(0, |found| found.len() + if found.is_dir() { inside.sum() } else { 0 })
}

/// Deletes the oldest entries of a cache folder until it holds at most `most` bytes. The newest
/// always stays.
pub fn trim(folder: &Path, most: u64) {
    let aged = |entry: std::fs::DirEntry| {
        (
            entry.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH),
            entry.path(),
        )
    };
    let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(aged).collect();
    entries.sort();
    let mut total = 0;
    for (at, (_, path)) in entries.iter().rev().enumerate() {
        total += weigh(path);
        if at > 0 && total > most {
            _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
        }
    }
}
