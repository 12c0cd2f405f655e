//! Running a trace on two devices, with each dispatch on the same inputs.
//!
//! The leader runs a stride of dispatches and leaves their results in a file. The follower runs the
//! same, compares, and goes on from the leader's results, while the leader runs the next stride.

use crate::client::unexpected;
use crate::protocol::{Activity, Mishap, Reply, Request};
use crate::{Error, Replayer, unix};
use clrewind_format::compare::{Noise, Tolerance};
use clrewind_format::elements::Differing;
use clrewind_format::history::{History, Survey};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

/// The follower may take this many times as long as the leader, besides the usual patience.
const SLOWER: f64 = 100.0;

/// Something that the trace uses and a device does not have.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lack {
    /// What that is.
    pub what: String,
    /// The dispatches that may fail for it.
    pub dispatches: BTreeSet<u64>,
}

/// A device, and how it suits a trace.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Fitness {
    /// Its name, platform and driver.
    pub name: String,
    /// Its [`clrewind_format::Properties::summary`].
    pub properties: Vec<(String, String)>,
    /// What it lacks.
    pub lacks: Vec<Lack>,
}

/// Why a dispatch has no results on one side.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// What went wrong.
    pub kind: Mishap,
    /// The driver's error code, or 0.
    pub code: i32,
    /// In words.
    pub message: String,
}

/// What came of one dispatch on one side, or of a build that failed in the recording.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    /// Its position in the schedule.
    pub position: usize,
    /// The dispatch.
    pub dispatch: Option<u64>,
    /// Why it has no results.
    pub trouble: Option<Trouble>,
    /// What it printed.
    pub printed: String,
    /// Its time on the device's clock.
    pub seconds: f64,
    /// On the follower, the arguments that differ from the leader's.
    pub differing: Vec<Differing>,
    /// And those that do so within the tolerance.
    pub noise: Vec<(String, Noise)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stride {
    pub file: PathBuf,
    /// None for the leader.
    pub leader: Option<Vec<Turn>>,
    /// With the first stride.
    pub plan: Option<Lockstep>,
}

/// One run on two devices.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lockstep {
    /// What counts as a difference.
    pub tolerance: Tolerance,
    /// The positions of the dispatches to compare; none for everything.
    pub chosen: Option<BTreeSet<usize>>,
    /// The commands before this position are known to agree, and only run.
    pub agreed: usize,
    /// The kernels that the follower does not run, since it has crashed in them.
    #[doc(hidden)]
    pub crashed: BTreeSet<String>,
    /// The position at which the leader has crashed.
    #[doc(hidden)]
    pub end: Option<usize>,
}

/// The position at which a worker died, and how.
fn crash(error: Error) -> Result<(usize, Trouble), Error> {
    let Error::Crashed { ending, during, .. } = &error else { return Err(error) };
    let (Activity::Running { position, .. } | Activity::Building { position, .. }) =
        during.activity
    else {
        return Err(error);
    };
    Ok((position, Trouble { kind: ending.mishap(), code: 0, message: error.to_string() }))
}

fn turns(reply: Result<Reply, Error>) -> Result<Vec<Turn>, Error> {
    match reply? {
        Reply::Turns(turns) => Ok(turns),
        other => Err(unexpected(other)),
    }
}

impl Replayer {
    /// The devices of several replayers, which all start at once.
    pub fn fitnesses(all: &mut [&mut Replayer]) -> Vec<Result<Fitness, Error>> {
        let sent: Vec<_> = all.iter_mut().map(|own| own.send(&Request::Fitness)).collect();
        let answer = |(own, sent): (&mut &mut Replayer, Result<(), Error>)| match sent
            .and_then(|()| own.listen(None))?
        {
            Reply::Fitness(fitness) => Ok(fitness),
            other => Err(unexpected(other)),
        };
        all.iter_mut().zip(sent).map(answer).collect()
    }
}

impl Lockstep {
    /// Hands `each` the two sides of each turn, once. After a crash it starts over without what
    /// crashed, since the follower's memory is lost.
    pub fn run(
        mut self,
        (history, survey): (&History, &Survey),
        [leader, follower]: [&mut Replayer; 2],
        mut each: impl FnMut([Turn; 2]),
    ) -> Result<(), Error> {
        if self.agreed > 0 && self.agreed >= survey.commands {
            return Ok(());
        }
        let (files, patience) =
            ([unix::shared_file()?, unix::shared_file()?], crate::replayer::PATIENCE);
        let (mut done, mut crashes) = (None, [BTreeMap::new(), BTreeMap::new()]);
        'anew: loop {
            let mut led = None::<Vec<Turn>>;
            for round in 0.. {
                let stride = |at: usize, leader| {
                    Request::Stride(Stride {
                        file: files[at % 2].1.clone(),
                        leader,
                        plan: (at == 0).then(|| self.clone()),
                    })
                };
                let seconds: f64 = led.iter().flatten().map(|own| own.seconds).sum();
                led.is_some()
                    .then(|| follower.send(&stride(round - 1, led.clone())))
                    .transpose()?;
                let next = turns(leader.ask(&stride(round, None), survey.failed.map(|_| patience)));
                let wait = patience + Duration::from_secs_f64(seconds * SLOWER);
                match led.take().map(|led| (led, turns(follower.listen(Some(wait))))) {
                    Some((led, Ok(followed))) => {
                        for mut pair in led.into_iter().zip(followed).map(<[Turn; 2]>::from) {
                            for (turn, crashes) in pair.iter_mut().zip(&crashes) {
                                turn.trouble =
                                    crashes.get(&turn.position).cloned().or(turn.trouble.take());
                            }
                            if done < Some(pair[0].position) {
                                done = Some(pair[0].position);
                                each(pair);
                            }
                        }
                    }
                    Some((led, Err(error))) => {
                        let (position, trouble) = crash(error)?;
                        let dispatch = led
                            .iter()
                            .find(|own| own.position == position)
                            .and_then(|own| own.dispatch);
                        let key = dispatch
                            .map(|id| crate::check::kernel_key(history, survey, id))
                            .transpose()?;
                        if !self.crashed.insert(key.unwrap_or(position.to_string())) {
                            return Err(Error::Refused(trouble.message));
                        }
                        crashes[1].insert(position, trouble);
                        continue 'anew;
                    }
                    None => {}
                }
                match next {
                    Ok(next) if next.is_empty() => return Ok(()),
                    Ok(next) => led = Some(next),
                    Err(error) => {
                        let (position, trouble) = crash(error)?;
                        if self.end.replace(position).is_some_and(|end| end <= position) {
                            return Err(Error::Refused(trouble.message));
                        }
                        crashes[0].insert(position, trouble);
                        continue 'anew;
                    }
                }
            }
        }
    }
}
