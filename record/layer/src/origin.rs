//! The source of a binary that an earlier run built, so that libraries can keep their caches on.

use clrewind_format::include::{Text, gather};
use clrewind_format::words::{Bytes, Words};
use clrewind_format::{ChunkHash, structs};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

structs! {
    /// What a binary was built from.
    pub struct Origin {
        pub texts: Vec<Text>,
        pub options: Bytes,
    }
}

/// The size and folder of each binary that PyOpenCL has cached. It keeps the source beside it.
static PYOPENCL: LazyLock<Vec<(u64, PathBuf)>> = LazyLock::new(|| {
    let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let caches = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let caches = caches.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let versions = caches.into_iter().flat_map(|caches| inside(caches.join("pyopencl")));
    let entries = versions.flat_map(|version| inside(version.path())).map(|entry| entry.path());
    entries.filter_map(|entry| Some((entry.join("binary").metadata().ok()?.len(), entry))).collect()
});

fn entry(folder: &[u8], binary: &[u8]) -> PathBuf {
    Path::new(OsStr::from_bytes(folder)).join(format!("{:032x}", ChunkHash::of(binary).0))
}

impl Origin {
    /// A failure costs a later recording only the source, so it is not reported.
    pub fn remember(&self, folder: &[u8], binary: &[u8]) {
        let path = entry(folder, binary);
        let new = path.with_extension(std::process::id().to_string());
        if !path.exists() && std::fs::write(&new, self.to_file()).is_ok() {
            _ = std::fs::rename(new, path);
        }
    }

    /// `options` are those that the binary is being built with.
    pub fn recall(folder: &[u8], binary: &[u8], options: &[u8]) -> Option<Origin> {
        if let Ok(bytes) = std::fs::read(entry(folder, binary)) {
            return Origin::from_file(&bytes);
        }
        let (_, found) = PYOPENCL.iter().find(|(size, folder)| {
            *size == binary.len() as u64
                && std::fs::read(folder.join("binary")).is_ok_and(|bytes| bytes == binary)
        })?;
        let source = std::fs::read(found.join("source.cl")).ok()?;
        let texts = gather(&source, options, &Default::default());
        Some(Origin { texts, options: options.into() })
    }
}
