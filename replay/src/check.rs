//! Checking dispatches: what is asked and answered, and getting past the driver's crashes.

use crate::client::unexpected;
use crate::protocol::{Activity, Crashes, Reply, Request, Setup};
use crate::{Error, Replayer};
use clrewind_format::DispatchId;
use clrewind_format::history::{History, Survey};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The dispatches to check, and how.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CheckPlan {
    /// How each is instrumented. Its own dispatch does not count.
    pub setup: Setup,
    /// The dispatches.
    pub dispatches: BTreeSet<u64>,
    /// Those of them whose [`Footprint`]s are wanted.
    pub footprints: BTreeSet<u64>,
    /// Whether work-items that store the same value race.
    pub is_strict: bool,
    /// What the driver has crashed on, by kernel.
    #[doc(hidden)]
    pub crashes: BTreeMap<String, (Crashes, Option<String>)>,
}

/// What came of one dispatch.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checked {
    /// The dispatch.
    pub dispatch: u64,
    /// Whether it repeats an earlier one exactly, and so was not run.
    pub is_repeat: bool,
    /// Why it was not checked, or not to its end.
    pub obstacle: Option<String>,
    /// What was found.
    pub faults: Vec<Fault>,
    /// What the user should know about its kernel.
    pub remarks: Vec<String>,
    /// What it accessed, if that was wanted.
    pub footprints: Option<Vec<Footprint>>,
}

/// The bytes of one root that a dispatch accessed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Footprint {
    pub root: u64,
    pub reads: Vec<Range<u64>>,
    pub writes: Vec<Range<u64>>,
}

impl Footprint {
    /// Each list ends after this many runs of bytes.
    pub const MOST_RUNS: usize = 1 << 20;
}

/// One kind of fault in one statement of one dispatch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    /// An index into [`clrewind_format::log::FindingKind::ALL`].
    pub kind: usize,
    /// The same for that kind and statement in any dispatch.
    pub key: u64,
    /// What goes wrong.
    pub message: String,
    /// More about it.
    pub notes: Vec<String>,
    /// How many work-items have a part in it.
    pub count: u64,
    /// The first of them.
    pub at: Culprit,
    /// The other access of a race.
    pub other: Option<Culprit>,
}

/// A work-item at a statement.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Culprit {
    /// Its global id.
    pub item: [u64; 3],
    /// Its step.
    pub step: u64,
    /// The statement's index.
    pub statement: u32,
    /// Its function.
    pub function: String,
    /// Its header; empty for the program's own text.
    pub file: String,
    /// Its line.
    pub line: u32,
    /// The text of that line.
    pub text: String,
    /// What the work-item does there.
    pub label: String,
}

/// The same for all kernel objects of one function.
pub(crate) fn kernel_key(
    history: &History,
    survey: &Survey,
    dispatch: u64,
) -> clrewind_format::Result<String> {
    let kernel = history.kernel(survey.dispatch(DispatchId(dispatch))?.kernel)?;
    Ok(format!("{} {}", kernel.build, kernel.name))
}

impl Replayer {
    /// Hands each dispatch of `plan` to `each` as soon as it is done.
    pub fn check<E: From<Error>>(
        &mut self,
        (history, survey): (&History, &Survey),
        mut plan: CheckPlan,
        mut each: impl FnMut(Checked) -> Result<(), E>,
    ) -> Result<(), E> {
        let patience = survey.failed.map(|_| crate::replayer::PATIENCE);
        while !plan.dispatches.is_empty() {
            let (mut reply, mut begun) = (self.ask(&Request::Check(plan.clone()), patience), None);
            let error = loop {
                match reply {
                    Ok(Reply::Begun(dispatch)) => begun = Some(dispatch),
                    Ok(Reply::Checked(checked)) => {
                        plan.dispatches.remove(&checked.dispatch);
                        each(checked).inspect_err(|_| self.dismiss())?;
                    }
                    Ok(Reply::Done) => return Ok(()),
                    Ok(other) => return Err(unexpected(other).into()),
                    Err(error) => break error,
                }
                reply = self.listen(patience);
            };
            let (Error::Crashed { ending, during, .. }, Some(dispatch)) = (&error, begun) else {
                return Err(error.into());
            };
            let key = kernel_key(history, survey, dispatch).map_err(Error::from)?;
            match (during.activity, plan.crashes.entry(key).or_default()) {
                (Activity::Comparing, (Crashes { plain: crash @ None, .. }, _))
                | (Activity::Instrumented, (Crashes { instrumented: crash @ None, .. }, _)) => {
                    *crash = Some(ending.to_string())
                }
                (Activity::Instrumented, (_, obstacle @ None)) => {
                    *obstacle = Some(error.to_string())
                }
                _ => {
                    let obstacle = Some(format!("its inputs can't be rebuilt: {error}"));
                    let lost = |dispatch| Checked {
                        dispatch,
                        obstacle: obstacle.clone(),
                        ..Checked::default()
                    };
                    return plan.dispatches.into_iter().map(lost).try_for_each(each);
                }
            }
        }
        Ok(())
    }
}
