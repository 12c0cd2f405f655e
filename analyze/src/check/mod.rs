//! Finding the faults of a whole run: the kernels' on the device, and the host's in the trace.

mod choose;
mod clock;
mod suppress;
mod unordered;

pub use choose::sampled;
pub use suppress::Suppressions;
pub use unordered::may_race;

use crate::Result;
use clrewind_debug::{Evidence, Location, LogSource, Shown};
use clrewind_format::history::{History, Survey};
use clrewind_format::log::{FindingKind, StatementId};
use clrewind_format::{Call, CallIndex, DispatchId, HostFrame, Op, StackId};
use clrewind_replay::{CheckPlan, Checked, Culprit, Fault, Footprint, Replayer};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use unordered::{Clash, Suspect, Use};

/// A work-item at a statement, or a command of the host.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Side {
    /// The dispatch.
    pub dispatch: Option<u64>,
    /// Its kernel.
    pub kernel: Option<String>,
    /// The header, or `<source>` for the program's own text.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
    /// The work-item's global id.
    pub item: Option<[u64; 3]>,
    /// Its step.
    pub step: Option<u64>,
    /// The kernel's function, or the API's.
    pub function: Option<String>,
    /// The text of the line.
    pub text: Option<String>,
    /// What it does.
    pub label: String,
    /// The call that enqueued the command.
    pub call: u64,
    /// That call's stack.
    #[serde(serialize_with = "frames")]
    pub host_stack: Vec<HostFrame>,
}

fn frames<S: Serializer>(stack: &[HostFrame], out: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Frame<'a> {
        function: &'a Option<String>,
        file: &'a Option<String>,
        line: Option<u32>,
    }
    out.collect_seq(stack.iter().map(|own| Frame {
        function: &own.function,
        file: &own.file,
        line: own.line,
    }))
}

/// One kind of fault in one statement, or between two of the host's calls.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// The name of its [`FindingKind`].
    pub kind: &'static str,
    /// Where it first shows.
    #[serde(flatten)]
    pub at: Side,
    /// How many work-items of that dispatch have a part in it; of the host's, how many pairs of commands.
    pub count: u64,
    /// The other side of a race.
    pub other: Option<Side>,
    /// What goes wrong.
    pub message: String,
    /// More about it.
    pub notes: Vec<String>,
    /// The kernel's open calls, innermost first.
    pub stack: Vec<Location>,
    /// What the statement reads.
    pub values: Shown,
    /// How many dispatches have it.
    pub dispatches: u64,
}

/// What a check has found, and just what it has covered.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The findings, in the order in which they came.
    pub findings: Vec<Finding>,
    /// How many more were suppressed.
    pub suppressed: u64,
    /// The dispatches that were checked over their whole range.
    pub checked: BTreeSet<u64>,
    /// Those that repeat one of those exactly.
    pub repeats: BTreeSet<u64>,
    /// Those that could not be checked, or not to their end, by reason.
    pub obstacles: BTreeMap<String, BTreeSet<u64>>,
    /// What else the user should know.
    pub remarks: Vec<String>,
}

/// One check of one trace.
pub struct Check<'a> {
    /// The run.
    pub history: &'a History<'a>,
    /// Its dispatches.
    pub survey: &'a Survey,
    /// Where the values and stacks of findings come from; none to do without.
    pub logs: Option<&'a mut dyn LogSource>,
    /// The findings to leave out.
    pub suppressions: &'a Suppressions,
    /// Gets each finding as it comes.
    pub announce: &'a mut dyn FnMut(&Finding) -> std::io::Result<()>,
}

/// For each dispatch, the call that enqueued it, and that call's stack.
type Launches = FxHashMap<DispatchId, (CallIndex, StackId)>;

impl Check<'_> {
    fn launch(&self, launches: &Launches, id: DispatchId) -> Result<Side> {
        let (call, stack) = launches.get(&id).copied().unwrap_or_default();
        Ok(Side {
            dispatch: Some(id.0),
            kernel: Some(self.history.kernel(self.survey.dispatch(id)?.kernel)?.name.clone()),
            call: call.0,
            host_stack: self.history.notes.stack(stack).to_vec(),
            ..Side::default()
        })
    }

    /// Returns the finding's place in the report, unless it is suppressed.
    fn add(
        &mut self,
        report: &mut Report,
        mut finding: Finding,
        detail: impl FnOnce(&mut Self, &mut Finding),
    ) -> Result<Option<usize>> {
        if self.suppressions.covers(&finding) {
            report.suppressed += 1;
            return Ok(None);
        }
        detail(self, &mut finding);
        (self.announce)(&finding)?;
        report.findings.push(finding);
        Ok(Some(report.findings.len() - 1))
    }

    fn add_fault(
        &mut self,
        report: &mut Report,
        launch: Side,
        fault: Fault,
    ) -> Result<Option<usize>> {
        let (kind, whose) = (
            FindingKind::ALL[fault.kind],
            (DispatchId(launch.dispatch.unwrap_or(0)), fault.at.item),
        );
        let near = (StatementId(fault.at.statement), fault.at.step);
        let side = |at: Culprit| Side {
            file: Some(clrewind_format::file_name(&at.file)),
            line: Some(at.line),
            item: Some(at.item),
            step: Some(at.step),
            function: Some(at.function),
            text: Some(at.text),
            label: at.label,
            ..launch.clone()
        };
        let Fault { message, notes, count, at, other, .. } = fault;
        let (at, other, values) = (side(at), other.map(side), Shown::Record(Vec::new()));
        let finding = Finding {
            kind: kind.name(),
            at,
            count,
            other,
            message,
            notes,
            stack: Vec::new(),
            values,
            dispatches: 1,
        };
        self.add(report, finding, |check, finding| {
            match check.logs.as_mut().map(|logs| Evidence::gather(*logs, whose, near, kind)) {
                Some(Ok(Some(Evidence { stack, values, notes }))) => {
                    finding.at.step = stack.first().map(|at| at.step);
                    (finding.stack, finding.values) = (stack, Shown::Record(values));
                    finding.notes.extend(notes);
                }
                Some(Ok(None)) => {
                    finding.notes.push("a logged run of that work-item went another way".into())
                }
                Some(Err(error)) => {
                    finding.notes.push(format!("its values could not be logged: {error}"))
                }
                None => {}
            }
        })
    }

    fn command(
        &self,
        launches: &Launches,
        calls: &FxHashMap<u64, Call>,
        own: &Use,
    ) -> Result<Side> {
        let call = calls.get(&own.call.0);
        let side = match own.dispatch {
            Some((id, _)) => self.launch(launches, id)?,
            None => Side {
                host_stack: call
                    .map_or(Vec::new(), |call| self.history.notes.stack(call.stack).to_vec()),
                ..Side::default()
            },
        };
        Ok(Side { call: own.call.0, function: call.map(|call| call.name().to_owned()), ..side })
    }

    fn add_clashes(
        &mut self,
        report: &mut Report,
        launches: &Launches,
        clashes: Vec<(Suspect, Clash)>,
    ) -> Result<()> {
        let wanted: BTreeSet<_> =
            clashes.iter().flat_map(|own| own.0.uses).map(|own| own.call.0).collect();
        let Some((&first, &last)) = wanted.first().zip(wanted.last()) else { return Ok(()) };
        let calls = self
            .history
            .trace
            .numbered_from::<Call>(first)
            .flatten()
            .take_while(|own| own.0 <= last);
        let calls: FxHashMap<_, _> = calls.filter(|own| wanted.contains(&own.0)).collect();
        let (mut found, mut places) = (Vec::<Finding>::new(), FxHashMap::default());
        for (suspect, clash) in clashes {
            let [first, second] = [0, 1].map(|at| {
                let (own, side) =
                    (&suspect.uses[at], self.command(launches, &calls, &suspect.uses[at])?);
                let name = match (own.dispatch, &side.kernel) {
                    (Some((id, _)), Some(kernel)) => format!("dispatch {id} (`{kernel}`)"),
                    _ => format!(
                        "call {} ({})",
                        own.call,
                        side.function.as_deref().unwrap_or("not in the trace")
                    ),
                };
                let does = match (suspect.is_mapped && at == 0, clash.writes[at]) {
                    (true, writes) => {
                        format!("maps them for {}", if writes { "writing" } else { "reading" })
                    }
                    (_, writes) => format!("{} them", if writes { "writes" } else { "reads" }),
                };
                Result::<_>::Ok(Side {
                    label: format!("{name} {does}, on queue {}", own.queue),
                    ..side
                })
            });
            let (first, second) = (first?, second?);
            let mut key = [&first, &second].map(|own| {
                (
                    own.kernel.clone(),
                    own.function.clone(),
                    calls.get(&own.call).map(|call| call.stack),
                )
            });
            key.sort();
            let place = *places.entry((key, suspect.is_mapped)).or_insert(found.len());
            if let Some(known) = found.get_mut(place) {
                known.count += u64::from(
                    known.at.call != second.call
                        || known.other.as_ref().is_some_and(|own| own.call != first.call),
                );
                continue;
            }
            let named = suspect.uses.iter().rev().find_map(|own| {
                self.history.kernel(own.dispatch?.1).ok()?.params.get(own.argument)
            });
            let bytes = format!(
                "bytes {} to {} of buffer {}{}",
                clash.bytes.start,
                clash.bytes.end - 1,
                suspect.root,
                named.map_or(String::new(), |param| format!(" (`{}`)", param.name))
            );
            let (message, note) = match suspect.is_mapped {
                true => (
                    format!("a kernel uses {bytes} while they are mapped"),
                    "unmap them before the dispatch",
                ),
                false => (
                    format!("two commands access {bytes} in no order"),
                    "no event, queue order or wait lies between them",
                ),
            };
            let (at, other) = if second.dispatch.is_none() && first.dispatch.is_some() {
                (first, second)
            } else {
                (second, first)
            };
            let notes = vec![
                format!("the buffer has {} bytes", self.history.memory(suspect.root)?.size),
                note.into(),
            ];
            let (kind, values) = (FindingKind::Unordered.name(), Shown::Record(Vec::new()));
            found.push(Finding {
                kind,
                at,
                count: 1,
                other: Some(other),
                message,
                notes,
                stack: Vec::new(),
                values,
                dispatches: 1,
            });
        }
        found.into_iter().try_for_each(|finding| self.add(report, finding, |_, _| {}).map(drop))
    }

    /// Checks the dispatches of `plan`, and the order of the commands that one of them is among.
    /// With `is_whole`, also that of the other commands.
    pub fn run(
        &mut self,
        replayer: &mut Replayer,
        mut plan: CheckPlan,
        is_whole: bool,
    ) -> Result<Report> {
        let (history, wanted, mut report) =
            (self.history, plan.dispatches.clone(), Report::default());
        let (mut suspects, left_out) = match history.notes.run.extent.as_str() {
            "" => unordered::suspects(history)?,
            _ => Default::default(),
        };
        report.remarks.extend((!history.notes.run.extent.is_empty()).then(|| "the order of the host's commands is not checked, since the trace holds only part of the run".into()));
        report.remarks.extend((left_out > 0).then(|| format!("{left_out} unordered pairs of commands are like {} others each, and were not examined", unordered::MOST_PAIRS)));
        report.remarks.extend(
            self.survey
                .damage
                .iter()
                .map(|damage| format!("the rest of the trace is not covered: {damage}")),
        );
        let refused = history
            .notes
            .builds
            .values()
            .filter(|own| wanted.is_empty() && history.notes.has_failed(own.id));
        report.remarks.extend(refused.map(|own| {
            format!("program {} failed to build; `clrewind info` has the log", own.program)
        }));
        suspects.retain(|own| is_whole || own.dispatches().any(|id| wanted.contains(&id.0)));
        plan.footprints = suspects.iter().flat_map(Suspect::dispatches).map(|id| id.0).collect();
        plan.dispatches.extend(&plan.footprints);
        let launch = |command: clrewind_format::Command| match command.op {
            Op::Dispatch(own) => Some((own.id, (command.call, own.stack))),
            _ => None,
        };
        let launches: Launches =
            history.schedule().map_while(|own| own.ok()).filter_map(launch).collect();

        let (mut known, mut footprints) = (
            FxHashMap::<u64, Option<usize>>::default(),
            FxHashMap::<u64, Vec<Footprint>>::default(),
        );
        replayer.check((history, self.survey), plan, |checked: Checked| {
            let Checked { dispatch, is_repeat, obstacle, faults, remarks, footprints: own } =
                checked;
            footprints.extend(own.map(|own| (dispatch, own)));
            match obstacle {
                _ if !wanted.contains(&dispatch) => return Ok(()),
                Some(obstacle) => report.obstacles.entry(obstacle).or_default().insert(dispatch),
                None if is_repeat => report.repeats.insert(dispatch),
                None => report.checked.insert(dispatch),
            };
            for remark in remarks {
                report.remarks.extend((!report.remarks.contains(&remark)).then_some(remark));
            }
            for fault in faults {
                match known.get(&fault.key) {
                    Some(place) => place.iter().for_each(|&at| report.findings[at].dispatches += 1),
                    None => {
                        let (key, launch) =
                            (fault.key, self.launch(&launches, DispatchId(dispatch))?);
                        known.insert(key, self.add_fault(&mut report, launch, fault)?);
                    }
                }
            }
            Result::<()>::Ok(())
        })?;

        let (mut clashes, mut unknown) = (Vec::new(), BTreeSet::new());
        for suspect in suspects {
            match suspect.clash(&footprints) {
                Ok(clash) => clashes.extend(clash.map(|clash| (suspect, clash))),
                Err(dispatch) => _ = unknown.insert(dispatch),
            }
        }
        report.remarks.extend(unknown.first().map(|first| {
            format!("{} dispatches, the first being {first}, share a buffer with a command in no order, and what they access there is not known", unknown.len())
        }));
        self.add_clashes(&mut report, &launches, clashes).map(|()| report)
    }
}
