//! Commands that move, and what is said at a stop.

use super::{Answer, Console, number};
use crate::inside::Inside;
use crate::session::Position;
use crate::{Direction, Error, Motion, Reason, Result, Shown, StepIndex};
use clrewind_format::log::{Log, Outcome, Role};
use clrewind_format::{DispatchId, commas, parse_triple};

/// Where a command started, which tells how much must be said of where it ends.
#[derive(Clone, Copy, PartialEq, Default)]
pub(super) struct Before {
    dispatch: Option<DispatchId>,
    group: Option<[u64; 3]>,
    item: Option<[u64; 3]>,
    /// The function, and the number of open calls.
    frame: Option<(u32, u32)>,
}

impl Inside {
    /// The line of the selected frame, with its text.
    pub(super) fn source_line(&self) -> String {
        let line = self.statement(self.frame).line;
        format!("{}\t{}\n", line.number, self.table().text(line))
    }

    /// A frame as gdb writes it: `blur (x=3, y=4) at line 12`.
    pub(super) fn describe_frame(&mut self, frame: usize) -> Result<String> {
        let brief = |(name, value): (String, Shown)| match value {
            Shown::Record(_) | Shown::Array(_) => format!("{name}=..."),
            _ if value.unavailable().is_some() => format!("{name}=<unavailable>"),
            _ => format!("{name}={value}"),
        };
        let arguments: Vec<_> =
            self.variables(frame, Role::Parameter)?.into_iter().map(brief).collect();
        let (statement, table) = (self.statement(frame), self.table());
        Ok(format!(
            "{} ({}) at {}",
            table[statement.function].name,
            arguments.join(", "),
            table.place(statement.line)
        ))
    }

    /// How this log was taken, and what the user must know of it.
    pub(crate) fn describe_log(&self) -> String {
        let (log, range) = (&self.spot.group.log, &self.spot.group.log.range);
        let sizes = |triple: &[u64; 3]| clrewind_format::crosses(range.used(triple));
        format!(
            "Dispatch {}, kernel `{}`: {} work-items in groups of {}{}; inputs {}.\n{}",
            log.dispatch,
            self.table().functions[0].name,
            sizes(&range.global),
            sizes(&range.local_size()),
            if log.local_inferred { " (inferred)" } else { "" },
            log.inputs.name(),
            provenance(log),
        )
    }
}

/// Where a log was taken, and how far it can be trusted.
pub(crate) fn provenance(log: &Log) -> String {
    let verdict = match log.outcome {
        Outcome::Identical => "its results are identical to the plain kernel's",
        Outcome::Nondeterministic => "warning: the kernel is nondeterministic",
        Outcome::Fault => "warning: the run has a fault",
        Outcome::Mismatch => "warning: mismatch, its results are not the plain kernel's",
    };
    let notes: String = log.remarks.iter().map(|remark| format!("note: {remark}\n")).collect();
    format!(
        "Work-group {} was logged on {}; {verdict}.\n{notes}",
        commas(log.range.used(&log.group)),
        log.device
    )
}

impl Console<'_> {
    pub(super) fn before(&self) -> Before {
        self.session.inside().map_or(Before::default(), |Inside { spot, .. }| Before {
            dispatch: Some(spot.group.log.dispatch),
            group: Some(spot.group.log.group),
            item: Some(spot.id()),
            frame: Some((spot.statement().function.0, spot.step().depth)),
        })
    }

    /// What a user sees first.
    pub fn greeting(&mut self) -> Result<String> {
        let before = Before { dispatch: self.before().dispatch, ..Before::default() };
        Ok(self.stop(Reason::Start, before)?.text)
    }

    pub(super) fn stop(&mut self, reason: Reason, before: Before) -> Result<Answer> {
        self.listed = None;
        let (now, notes) = (self.before(), self.session.take_notes());
        let watched =
            self.session.breakpoints.iter().find(|own| reason == Reason::Watchpoint(own.number));
        let mut text = watched
            .map_or(String::new(), |own| format!("Watchpoint {}: {}\n", own.number, own.place));
        text.extend(notes.into_iter().map(|note| note + "\n"));
        if let Position::Host(stop) = &self.session.position {
            text.extend(if let Reason::Breakpoint(number) = reason {
                Some(format!("Breakpoint {number}, "))
            } else {
                None
            });
            text += &self.describe_call(stop, true)?;
            return Ok(Answer { reason: Some(reason), text, ..Answer::default() });
        }
        let inside = self.session.inside()?;
        let is_notable =
            before.item.is_none() || inside.spot.group.log.outcome != Outcome::Identical;
        if now.dispatch != before.dispatch || (now.group != before.group && is_notable) {
            text += &self.session.describe_log();
        }
        if now.dispatch != before.dispatch {
            text += &self.describe_launch()?;
        }
        let (is_past_fault, inside) = (self.session.is_past_fault(), self.session.inside_mut()?);
        let (spot, item) = (inside.spot.clone(), inside.spot.group.name_of(inside.spot.item()));
        if (now.dispatch, now.item) != (before.dispatch, before.item)
            && !matches!(reason, Reason::Start | Reason::End)
        {
            text += &format!("Work-item {item}, step {}.\n", spot.number());
        }
        text += &match reason {
            Reason::Step if now == before => String::new(),
            Reason::Step | Reason::Watchpoint(_) | Reason::Finding | Reason::Difference => {
                inside.describe_frame(0)? + "\n"
            }
            Reason::Breakpoint(number) => {
                format!("Breakpoint {number}, {}\n", inside.describe_frame(0)?)
            }
            Reason::Fault => {
                let faults: String =
                    inside.faults().iter().map(|fault| format!("Fault: {fault}.\n")).collect();
                faults + &inside.describe_frame(0)? + "\n"
            }
            Reason::Start => {
                let steps = spot.end()?.number() + 1;
                format!(
                    "Start of work-item {item}, which has {steps} steps: {}\n",
                    inside.describe_frame(0)?
                )
            }
            Reason::End if spot.group.log.truncated.contains(&spot.item()) => {
                format!(
                    "The log of work-item {item} stops here, at step {}, for lack of room.\n",
                    spot.number()
                )
            }
            Reason::End => format!("End of work-item {item}, at step {}.\n", spot.number()),
        };
        let line = inside.source_line();
        text +=
            &if is_past_fault { format!("{}    [past a fault]\n", line.trim_end()) } else { line };
        self.session.compare()?;
        let difference =
            self.session.against.as_ref().and_then(|own| own.steps.get(&spot.number()));
        text.extend(
            difference
                .iter()
                .flat_map(|own| own.0.lines())
                .map(|line| format!("Differs: {line}.\n")),
        );
        text += &self.show_displays();
        Ok(Answer { reason: Some(reason), text, ..Answer::default() })
    }

    pub(super) fn travel(
        &mut self,
        motion: Motion,
        direction: Direction,
        count: &str,
    ) -> Result<Answer> {
        let (before, mut reason) = (self.before(), Reason::Step);
        for _ in 0..number::<u64>(count, Some(1), "a count")? {
            self.session.notes.clear();
            reason = self.session.travel(motion, direction)?;
            let is_counted = motion == Motion::Continue
                && matches!(reason, Reason::Breakpoint(_) | Reason::Watchpoint(_));
            if reason != Reason::Step && !is_counted {
                break;
            }
        }
        let mut answer = self.stop(reason, before)?;
        if (motion, direction) == (Motion::Finish, Direction::Forward) {
            answer.value = self.session.inside_mut()?.returned();
            answer
                .text
                .extend(answer.value.iter().map(|value| format!("Value returned: {value}\n")));
        }
        Ok(answer)
    }

    /// A stop that names its frame, wherever it came from.
    pub(super) fn arrive(&mut self, before: Before) -> Result<Answer> {
        let reason = self.session.inside().map_or(Reason::Step, |inside| inside.spot.standing());
        self.stop(reason, Before { frame: None, ..before })
    }

    pub(super) fn goto(&mut self, step: &str) -> Result<Answer> {
        let step = match step {
            "start" | "begin" => 0,
            "end" => self.session.steps()? - 1,
            _ => number(step, None, "a step number")?,
        };
        self.session.goto(StepIndex(step))?;
        self.arrive(self.before())
    }

    pub(super) fn item(&mut self, id: &str) -> Result<Answer> {
        let (before, spot) = (self.before(), &self.session.inside()?.spot);
        if id.is_empty() {
            let (item, step) = (spot.group.name_of(spot.item()), spot.number());
            return Ok(
                format!("Work-item {item}, at step {step} of {}.\n", self.session.steps()?).into()
            );
        }
        if !self.session.switch_item(parse_triple(id, 0).map_err(Error::Invalid)?)? {
            self.session.notes.push("That work-item does not get to this point.".into());
        }
        self.arrive(before)
    }

    pub(super) fn dispatch(&mut self, id: &str) -> Result<Answer> {
        if id.is_empty() {
            return self.session.inside().map(|_| self.session.describe_log().into());
        }
        self.session.switch(DispatchId(number(id, None, "a dispatch number")?), None)?;
        self.arrive(Before::default())
    }
}
