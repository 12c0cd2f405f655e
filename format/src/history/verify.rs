//! Whether every byte of a trace is intact, and what is lost with those that are not.

use super::History;
use crate::file::Event;
use crate::log::{Log, Search};
use crate::*;
use std::collections::BTreeSet;

/// What [`verify`] has found.
#[derive(Debug, Default, serde::Serialize)]
pub struct Verdict {
    /// The parts of the file that are not intact.
    pub damage: Vec<String>,
    /// What can't be read because of them.
    pub lost: BTreeSet<String>,
    /// Whether the trace tells how the program ended.
    pub has_end: bool,
}

impl Verdict {
    /// Hands `each` the events that can be read, and lists the runs of those that can't.
    fn read<E: Event>(&mut self, trace: &Trace, mut each: impl FnMut(E)) -> Result<()> {
        let (mut next, mut is_broken) = (0, false);
        for event in trace.numbered::<E>() {
            match event {
                Ok((number, event)) => {
                    if std::mem::take(&mut is_broken) {
                        self.lost.insert(format!(
                            "{} {next} to {}",
                            E::KIND.name(),
                            number.wrapping_sub(1)
                        ));
                    }
                    next = number.wrapping_add(1);
                    each(event);
                }
                Err(Error::Damaged(_)) => is_broken = true,
                Err(error) => return Err(error),
            }
        }
        self.lost.extend(is_broken.then(|| format!("{} from number {next} on", E::KIND.name())));
        Ok(())
    }
}

/// Reads all of `trace`, and runs none of it.
pub fn verify(trace: &Trace) -> Result<Verdict> {
    let ((damage, intact), history) = (trace.inspect(), History::new(trace)?);
    let (mut verdict, mut lost) = (
        Verdict { damage, has_end: history.notes.exit.is_some(), ..Verdict::default() },
        Vec::new(),
    );
    let is_lost =
        |blob: &Blob| blob.is_kept() && !blob.chunks().iter().all(|hash| intact.contains(hash));
    verdict.read(trace, |note: Note| match &note {
        _ if !note.blobs().into_iter().any(is_lost) => {}
        Note::Build(build) => lost.push(format!("the code of program {}", build.program)),
        _ => lost.push("a build log".into()),
    })?;
    verdict.read(trace, |command: Command| {
        let place = match &command.op {
            Op::Dispatch(dispatch) => format!("dispatch {}", dispatch.id),
            _ => format!("call {}", command.call),
        };
        if let Op::Write { to, data: Some(data), .. } = &command.op
            && is_lost(data)
        {
            lost.push(
                format!("what the host writes to buffer {} in {place}", to.memory)
                    .replace(&format!(" in call {}", u64::MAX), ""),
            );
        }
        for (before, word) in [(true, "before"), (false, "after")] {
            let captures = history.captures(command.id, before).filter(|own| is_lost(own.1));
            lost.extend(captures.map(|own| format!("buffer {} {word} {place}", own.0.memory)));
        }
    })?;
    verdict.read(trace, |log: Log| {
        let group = commas(log.range.used(&log.group));
        lost.extend(
            log.blobs().any(is_lost).then(|| {
                format!("the value log of work-group {group} of dispatch {}", log.dispatch)
            }),
        );
    })?;
    verdict.read::<Object>(trace, drop)?;
    verdict.read::<Capture>(trace, drop)?;
    verdict.read::<Completion>(trace, drop)?;
    verdict.read::<Call>(trace, drop)?;
    verdict.read::<Search>(trace, drop)?;
    verdict.lost.extend(lost);
    Ok(verdict)
}
