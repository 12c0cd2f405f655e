//! A trace's notes, sorted by subject.

use crate::*;
use std::collections::{BTreeMap, BTreeSet};

/// What is known of the run as a whole.
#[derive(Debug, Default)]
pub struct Notes {
    /// How it started.
    pub run: Run,
    /// How it ended; none if the recording did not see the end.
    pub exit: Option<Exit>,
    /// The platforms that the program saw.
    pub platforms: BTreeMap<PlatformId, Platform>,
    /// The devices that the program saw.
    pub devices: BTreeMap<DeviceId, Device>,
    /// The builds that began.
    pub builds: BTreeMap<BuildId, Build>,
    /// The status and the log of each build that ended.
    pub built: BTreeMap<BuildId, (i32, Blob)>,
    /// The host stacks.
    pub stacks: BTreeMap<StackId, Vec<HostFrame>>,
    /// Functions whose effect the trace does not hold.
    pub unrecorded: BTreeSet<String>,
    /// Why parts of the run are missing.
    pub losses: Vec<String>,
    /// Each loader's path, and how its calls were caught.
    pub loaders: BTreeSet<(String, String)>,
    /// The binaries that the program took of its builds.
    pub exported: Vec<(BuildId, Blob)>,
    /// What the program never released.
    pub leaks: Vec<Leak>,
    /// Commands that never reached a queue.
    pub rejected: BTreeSet<CommandId>,
    /// What kernels printed, in pieces.
    pub printed: Vec<Blob>,
}

impl Notes {
    /// Reads them. Damage among them is listed as a loss.
    pub fn read(trace: &Trace) -> Result<Notes> {
        let mut notes = Notes::default();
        for note in trace.events::<Note>() {
            let blobs = note.iter().flat_map(Note::blobs).map(Blob::size);
            limits::hold(
                blobs.clone().fold(0, u64::saturating_add),
                limits::PROGRAM_BYTES,
                "bytes in one program",
            )?;
            limits::hold(blobs.count() as u64, limits::FILES, "files in one program")?;
            match note {
                Ok(Note::Run(run)) => notes.run = run,
                Ok(Note::Exit(exit)) => notes.exit = Some(exit),
                Ok(Note::Platform(platform)) => _ = notes.platforms.insert(platform.id, platform),
                Ok(Note::Device(device)) => _ = notes.devices.insert(device.id, device),
                Ok(Note::Build(build)) => _ = notes.builds.insert(build.id, build),
                Ok(Note::Built { build, status, log }) => {
                    _ = notes.built.insert(build, (status, log))
                }
                Ok(Note::Stack(stack)) => _ = notes.stacks.insert(stack.id, stack.frames),
                Ok(Note::Unrecorded(function)) => _ = notes.unrecorded.insert(function),
                Ok(Note::Loss(reason)) => notes.losses.push(reason),
                Ok(Note::Loader { path, method }) => _ = notes.loaders.insert((path, method)),
                Ok(Note::Exported { build, binaries }) => {
                    notes.exported.extend(binaries.into_iter().map(|binary| (build, binary)))
                }
                Ok(Note::Leak(leak)) => notes.leaks.push(leak),
                Ok(Note::Rejected(command)) => _ = notes.rejected.insert(command),
                Ok(Note::Printed(text)) => notes.printed.push(text),
                Err(error @ Error::Damaged(_)) => notes.losses.push(error.to_string()),
                Err(error) => return Err(error),
            }
        }
        Ok(notes)
    }

    /// The number of bytes that kernels printed.
    pub fn printed_bytes(&self) -> u64 {
        self.printed.iter().map(Blob::size).fold(0, u64::saturating_add)
    }

    /// What kernels printed, or its first `most` bytes.
    pub fn printed_text(&self, trace: &Trace, most: usize) -> Result<String> {
        let mut text = Vec::new();
        for piece in &self.printed {
            if text.len() >= most {
                break;
            }
            text.extend_from_slice(&trace.read(piece)?);
        }
        Ok(String::from_utf8_lossy(&text[..most.min(text.len())]).into_owned())
    }

    /// Whether the compiler refused a build, or never came back from it.
    pub fn has_failed(&self, build: BuildId) -> bool {
        self.built.get(&build).is_none_or(|built| built.0 == opencl_sys::CL_BUILD_PROGRAM_FAILURE)
    }

    /// The earlier build that `build`'s binary was taken from, if the trace saw that.
    pub fn origin(&self, build: &Build) -> Option<&Build> {
        let Code::Binary(binaries) = &build.code else { return None };
        let is_same = |a: &Blob, b: &Blob| {
            a.size() == b.size() && !a.chunks().is_empty() && a.chunks() == b.chunks()
        };
        let found = self.exported.iter().find(|(id, exported)| {
            *id < build.id && binaries.iter().any(|binary| is_same(binary, exported))
        });
        self.builds.get(&found?.0)
    }

    /// The builds from source that `build` is made of, through links and binaries. None if some
    /// part of it has no source.
    pub fn sources<'a>(&'a self, build: &'a Build) -> Option<Vec<(&'a Build, &'a Source)>> {
        let (mut open, mut seen, mut found) = (vec![build], BTreeSet::new(), Vec::new());
        while let Some(build) = open.pop() {
            match &build.code {
                _ if !seen.insert(build.id) => {}
                Code::Source(source) => found.push((build, source)),
                Code::Link(inputs) => open.extend(
                    inputs
                        .iter()
                        .rev()
                        .map(|id| self.builds.get(id))
                        .collect::<Option<Vec<_>>>()?,
                ),
                _ => open.push(self.origin(build)?),
            }
        }
        Some(found)
    }

    /// Drops the build options that could make a compiler load code or write files, and returns them.
    pub fn confine(&mut self) -> BTreeSet<String> {
        let mut dropped = BTreeSet::new();
        for build in self.builds.values_mut() {
            let (kept, others): (Vec<_>, Vec<_>) = lex::build_options(&build.options)
                .into_iter()
                .map(|own| own.1)
                .partition(|own| lex::is_harmless(own));
            if !others.is_empty() {
                dropped.extend(others.into_iter().map(c_text));
                build.options = kept.join(&b' ')[..].into();
            }
        }
        dropped
    }

    /// The frames of a stack; none if it was not taken.
    pub fn stack(&self, id: StackId) -> &[HostFrame] {
        self.stacks.get(&id).map_or(&[], Vec::as_slice)
    }
}
