//! Which traces were recorded here. On a CPU driver a kernel is native code, so any other trace
//! runs only when the user asks for just that.

use crate::folders;
use anyhow::Result;
use clrewind_format::Trace;
use clrewind_format::file::Seal;
use std::io::Write;
use std::path::PathBuf;

fn entry(id: u64) -> Result<PathBuf> {
    Ok(folders::state("recorded")?.join(format!("{id:016x}")))
}

/// Lists what `record` has written so far.
pub fn remember(id: u64, seal: Seal) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folders::state("recorded")?)?;
    writeln!(file, "{} {}", seal.length, hex::encode(seal.hash))?;
    Ok(file.persist(entry(id)?).map(drop)?)
}

/// Whether all that could run in `trace` is what `record` wrote on this machine, for this user.
pub fn is_local(trace: &Trace) -> bool {
    let seal = || {
        let text = std::fs::read_to_string(entry(trace.id()).ok()?).ok()?;
        let (length, hash) = text.trim().split_once(' ')?;
        Some(Seal { length: length.parse().ok()?, hash: hex::FromHex::from_hex(hash).ok()? })
    };
    seal().is_some_and(|seal| trace.has_seal(&seal))
}

/// Takes a trace that is about to be deleted off the list.
pub fn forget(path: &std::path::Path) {
    if let Some(entry) = Trace::open(path).ok().and_then(|trace| entry(trace.id()).ok()) {
        _ = std::fs::remove_file(entry);
    }
}
