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
}

impl Notes {
    /// Reads them. Damage among them is listed as a loss.
    pub fn read(trace: &Trace) -> Result<Notes> {
        let mut notes = Notes::default();
        for note in trace.events() {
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
                Err(error @ Error::Damaged(_)) => notes.losses.push(error.to_string()),
                Err(error) => return Err(error),
            }
        }
        Ok(notes)
    }

    /// The frames of a stack; none if it was not taken.
    pub fn stack(&self, id: StackId) -> &[HostFrame] {
        self.stacks.get(&id).map_or(&[], Vec::as_slice)
    }
}
