//! Running a trace on two devices at full speed, for as long as they agree to the bit.
//!
//! Each side runs a stretch of dispatches by itself and digests every result of each. Nothing here
//! explains a difference: at the first stretch that differs, or meets any trouble, [`Lockstep`] takes over.

use crate::protocol::{Reply, Request};
use crate::{Error, Replayer};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

#[cfg(doc)]
use crate::Lockstep;

/// The second side gets this long, and this many times as long as the first took. Giving up on it
/// costs only time.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);
const SLOWER: u32 = 20;

/// What one side made of a stretch of commands.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Stretch {
    /// The position after its last command.
    pub end: usize,
    /// Of all its results; none if something failed or printed, or nothing is left to run.
    pub digest: Option<u128>,
    /// The dispatches that were timed, with their seconds.
    pub seconds: Vec<(u64, f64)>,
}

/// The start of a trace on which two devices agree.
#[derive(Debug, Default)]
pub struct Agreement {
    /// The position of the first command that is not known to agree.
    pub end: usize,
    /// Some of the dispatches before it, with their seconds on each side.
    pub seconds: Vec<(u64, [f64; 2])>,
}

fn stretch(reply: Result<Reply, Error>) -> Result<Stretch, Error> {
    match reply {
        Ok(Reply::Stretch(stretch)) => Ok(stretch),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        _ => Ok(Stretch::default()),
    }
}

impl Agreement {
    /// Runs the trace on both sides until they part.
    pub fn find([a, b]: [&mut Replayer; 2]) -> Result<Agreement, Error> {
        let mut agreed = Agreement::default();
        loop {
            let (request, started) = (Request::Skim { from: agreed.end }, Instant::now());
            a.send(&request).and_then(|()| b.send(&request))?;
            let ours = stretch(a.listen(None))?;
            let theirs = stretch(b.listen(Some(LEAST_PATIENCE + SLOWER * started.elapsed())))?;
            if ours.digest.is_none() || ours.digest != theirs.digest {
                return Ok(agreed);
            }
            agreed.end = ours.end;
            let times = ours.seconds.into_iter().zip(theirs.seconds);
            agreed.seconds.extend(times.map(|((dispatch, a), (_, b))| (dispatch, [a, b])));
        }
    }
}
