//! The page that every process of one recording shares.

use crate::Settings;
use clrewind_format::api::Class;
use clrewind_format::words::Words;
use memmap2::MmapRaw;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The environment variable that names the session's folder.
pub const SESSION_VARIABLE: &str = "CLREWIND_SESSION";

/// A sequence of ids that all processes draw from.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Counter {
    Object(Class),
    Build,
    Stack,
    Ring,
    /// Rings that are ready to be opened.
    ReadyRing,
    /// Processes that could not be recorded, or not to their end.
    Loss,
    /// Dispatches so far, counted only when part of the run is recorded.
    Dispatch,
    /// Segments that the recorder has asked for.
    Segment,
}

#[repr(C)]
struct Page {
    started: u64,
    counters: [AtomicU64; Class::COUNT + 7],
}

/// One process's view of the session.
pub struct Session {
    folder: PathBuf,
    settings: Settings,
    map: MmapRaw,
    /// The recorder holds a lock for as long as it reads the rings.
    _lock: Option<File>,
}

fn clock_microseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000 + now.tv_nsec as u64 / 1000
}

impl Session {
    /// Starts a session in the empty, private `folder`.
    pub fn create(folder: &Path, settings: &Settings) -> io::Result<Session> {
        std::fs::write(folder.join("settings"), settings.to_file())?;
        let path = folder.join("session");
        std::fs::write(&path, [0; size_of::<Page>()])?;
        // The lock has a descriptor of its own, since a mapping would keep it past its closing.
        let lock = File::open(&path)?;
        lock.lock()?;
        let session = Session { _lock: Some(lock), ..Session::open(folder)? };
        let page = Page { started: clock_microseconds(), counters: Default::default() };
        // SAFETY: the mapping is large enough and aligned, and no other process has it yet.
        unsafe { session.map.as_mut_ptr().cast::<Page>().write(page) };
        Ok(session)
    }

    /// Joins the session in `folder`. No descriptor stays open.
    pub fn open(folder: &Path) -> io::Result<Session> {
        let map = MmapRaw::map_raw(
            &File::options().read(true).write(true).open(folder.join("session"))?,
        )?;
        if map.len() != size_of::<Page>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Session {
            folder: folder.to_owned(),
            settings: Settings::from_file(&std::fs::read(folder.join("settings"))?)
                .ok_or(io::ErrorKind::InvalidData)?,
            map,
            _lock: None,
        })
    }

    fn page(&self) -> &Page {
        // SAFETY: `create` wrote a `Page` there, of which only the atomics change.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// What the user asked of the layer.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Microseconds since the session started.
    pub fn now(&self) -> u64 {
        clock_microseconds().saturating_sub(self.page().started)
    }

    fn counter(&self, counter: Counter) -> &AtomicU64 {
        &self.page().counters[match counter {
            Counter::Build => 0,
            Counter::Stack => 1,
            Counter::Ring => 2,
            Counter::ReadyRing => 3,
            Counter::Loss => 4,
            Counter::Dispatch => 5,
            Counter::Segment => 6,
            Counter::Object(class) => 7 + class as usize,
        }]
    }

    /// The next id, from 1.
    pub fn next(&self, counter: Counter) -> u64 {
        self.counter(counter).fetch_add(1, SeqCst) + 1
    }

    /// Draws more ids, or gives some back.
    pub fn advance(&self, counter: Counter, by: i64) {
        self.counter(counter).fetch_add(by as u64, SeqCst);
    }

    /// The last id drawn.
    pub fn last(&self, counter: Counter) -> u64 {
        self.counter(counter).load(SeqCst)
    }

    /// Whether the recorder still reads the rings.
    pub(crate) fn has_recorder(&self) -> bool {
        match File::open(self.folder.join("session")) {
            Ok(file) => matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}
