//! Commands that move, and what is said at a stop.

use super::{Answer, Console, number};
use crate::{Direction, Error, Motion, Reason, Result, Shown, StepIndex, source};
use clrewind_format::log::{Outcome, Role};
use clrewind_format::{DispatchId, commas, parse_triple};

impl Console {
    /// The line of the selected frame, with its text.
    pub(super) fn source_line(&self) -> String {
        let line = self.session.statement(self.session.frame).line;
        let text = source::lines(&self.session.group.table, line.file)
            .nth((line.number as usize).wrapping_sub(1))
            .unwrap_or_default();
        format!("{}\t{text}\n", line.number)
    }

    /// A frame as gdb writes it: `blur (x=3, y=4) at line 12`.
    pub(super) fn describe_frame(&mut self, frame: usize) -> Result<String> {
        let brief = |(name, value): (String, Shown)| match value {
            Shown::Record(_) | Shown::Array(_) => format!("{name}=..."),
            _ if value.unavailable().is_some() => format!("{name}=<unavailable>"),
            _ => format!("{name}={value}"),
        };
        let arguments: Vec<_> =
            self.session.variables(frame, Role::Parameter)?.into_iter().map(brief).collect();
        let (statement, table) = (self.session.statement(frame), &self.session.group.table);
        Ok(format!(
            "{} ({}) at {}",
            table[statement.function].name,
            arguments.join(", "),
            table.place(statement.line)
        ))
    }

    /// How this log was taken, and what the user must know of it.
    pub fn describe_log(&self) -> String {
        let (log, range) = (self.session.log(), &self.session.log().range);
        let sizes = |triple: &[u64; 3]| commas(range.used(triple)).replace(',', "x");
        let verdict = match log.outcome {
            Outcome::Identical => "its results are identical to the plain kernel's",
            Outcome::Nondeterministic => "warning: the kernel is nondeterministic",
            Outcome::Fault => "warning: the run has a fault",
            Outcome::Mismatch => "warning: mismatch, its results are not the plain kernel's",
        };
        format!(
            "Dispatch {}, kernel `{}`: {} work-items in groups of {}{}; inputs {}.\nWork-group {} was logged on {}; {verdict}.\n{}",
            log.dispatch,
            self.session.group.table.functions[0].name,
            sizes(&range.global),
            sizes(&range.local_size()),
            if log.local_inferred { " (inferred)" } else { "" },
            log.inputs.name(),
            commas(range.used(&log.group)),
            log.device,
            log.remarks.iter().map(|remark| format!("note: {remark}\n")).collect::<String>(),
        )
    }

    /// What a user sees first.
    pub fn greeting(&mut self) -> Result<String> {
        Ok(self.describe_log() + &self.stop(Reason::Start, true)?.text)
    }

    fn stop(&mut self, reason: Reason, names_frame: bool) -> Result<Answer> {
        self.listed = None;
        let (item, step, steps) =
            (self.session.item_name(), self.session.step, self.session.steps());
        let mut text = match reason {
            Reason::Step if !names_frame => String::new(),
            Reason::Step => self.describe_frame(0)? + "\n",
            Reason::Breakpoint(number) => {
                format!("Breakpoint {number}, {}\n", self.describe_frame(0)?)
            }
            Reason::Fault => {
                self.session
                    .faults()
                    .iter()
                    .map(|fault| format!("Fault: {fault}.\n"))
                    .collect::<String>()
                    + &self.describe_frame(0)?
                    + "\n"
            }
            Reason::Start => format!(
                "Start of work-item {item}, which has {steps} steps: {}\n",
                self.describe_frame(0)?
            ),
            Reason::End if self.session.log().truncated.contains(&self.session.item.index) => {
                format!(
                    "The log of work-item {item} stops here, at step {step}, for lack of room.\n"
                )
            }
            Reason::End => format!("End of work-item {item}, at step {step}.\n"),
        };
        let line = self.source_line();
        text += &if self.session.is_past_fault() {
            format!("{}    [past a fault]\n", line.trim_end())
        } else {
            line
        };
        text += &self.show_displays();
        Ok(Answer { reason: Some(reason), text, ..Answer::default() })
    }

    pub(super) fn travel(
        &mut self,
        motion: Motion,
        direction: Direction,
        count: &str,
    ) -> Result<Answer> {
        let frame = |console: &Console| console.session.item.steps[console.session.step].frame;
        let (before, mut reason) = (frame(self), Reason::Step);
        for _ in 0..number::<u64>(count, Some(1), "a count")? {
            reason = self.session.travel(motion, direction);
            if reason != Reason::Step
                && !(motion == Motion::Continue && matches!(reason, Reason::Breakpoint(_)))
            {
                break;
            }
        }
        let mut answer = self.stop(reason, frame(self) != before)?;
        if (motion, direction) == (Motion::Finish, Direction::Forward) {
            answer.value = self.session.returned();
            answer
                .text
                .extend(answer.value.iter().map(|value| format!("Value returned: {value}\n")));
        }
        Ok(answer)
    }

    pub(super) fn goto(&mut self, step: &str) -> Result<Answer> {
        let step = match step {
            "start" | "begin" => 0,
            "end" => self.session.steps() - 1,
            _ => number(step, None, "a step number")?,
        };
        let reason = self.session.goto(StepIndex(step))?;
        self.stop(reason, true)
    }

    pub(super) fn item(&mut self, id: &str) -> Result<Answer> {
        if id.is_empty() {
            return Ok(format!(
                "Work-item {}, at step {} of {}.\n",
                self.session.item_name(),
                self.session.step,
                self.session.steps()
            )
            .into());
        }
        let group = self.session.log().group;
        let followed = self.session.switch_item(parse_triple(id, 0).map_err(Error::Invalid)?)?;
        let reason = self.session.goto(StepIndex(self.session.step as u64))?;
        let mut text =
            if self.session.log().group == group { String::new() } else { self.describe_log() };
        if !followed {
            text += "That work-item does not get to this point.\n";
        } else if reason != Reason::Start {
            text +=
                &format!("Work-item {}, step {}.\n", self.session.item_name(), self.session.step);
        }
        let answer = self.stop(reason, true)?;
        Ok(Answer { text: text + &answer.text, ..answer })
    }

    pub(super) fn dispatch(&mut self, id: &str) -> Result<Answer> {
        if id.is_empty() {
            return Ok(self.describe_log().into());
        }
        self.session.switch(DispatchId(number(id, None, "a dispatch number")?), None)?;
        let answer = self.stop(Reason::Start, true)?;
        Ok(Answer { text: self.describe_log() + &answer.text, ..answer })
    }
}
