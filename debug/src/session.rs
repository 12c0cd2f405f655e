//! Where the user is in a recording, and moving from there.

use crate::breakpoint::{Bound, Breakpoint};
use crate::expr::{self, Evaluator, Expr, Types};
use crate::group::Group;
use crate::item::{Fault, Item};
use crate::memory::{Missing, View};
use crate::{LogSource, Result, Shown, StepIndex, invalid};
use clrewind_format::log::*;
use clrewind_format::{DispatchId, commas};

/// Which way time runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    Forward,
    Backward,
}

/// How far to go, unless a breakpoint or a fault comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    /// To the next statement, into calls.
    Step,
    /// To the next statement, over calls.
    Next,
    /// Out of the selected function.
    Finish,
    /// To the end.
    Continue,
}

/// Why a motion stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// It went as far as was asked.
    Step,
    /// At the breakpoint with this number.
    Breakpoint(u32),
    /// Before an access outside its object, or where the budget ran out.
    Fault,
    /// At the kernel's entry.
    Start,
    /// At the work-item's end.
    End,
}

impl Reason {
    /// The word for it.
    pub fn name(self) -> &'static str {
        match self {
            Reason::Step => "step",
            Reason::Breakpoint(_) => "breakpoint",
            Reason::Fault => "fault",
            Reason::Start => "start",
            Reason::End => "end",
        }
    }
}

/// One frame at one step.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Location {
    /// The dispatch.
    pub dispatch: u64,
    /// The work-item's global id.
    pub item: [u64; 3],
    /// The function.
    pub function: String,
    /// The header, or `<source>` for the program's own text.
    pub file: String,
    /// The line of the statement that runs next.
    pub line: u32,
    /// The step.
    pub step: u64,
}

/// One user's position in one recording.
pub struct Session {
    source: Box<dyn LogSource>,
    pub(crate) group: Group,
    pub(crate) types: Types,
    pub(crate) item: Item,
    pub(crate) step: usize,
    /// The selected frame; 0 is the innermost.
    pub(crate) frame: usize,
    pub(crate) breakpoints: Vec<Breakpoint>,
    last_number: u32,
}

fn load(
    source: &mut dyn LogSource,
    dispatch: DispatchId,
    item: Option<[u64; 3]>,
) -> Result<(Group, Item)> {
    let (trace, log) = source.log(dispatch, item)?;
    let group = Group::new(trace, log)?;
    let item = group.item(
        item.or(group.log.first_fault).and_then(|item| group.log.index_of(item)).unwrap_or(0),
    )?;
    Ok((group, item))
}

impl Session {
    /// Starts at the kernel's entry, in `item`, else in one that faulted, else in the first.
    pub fn open(
        mut source: Box<dyn LogSource>,
        dispatch: DispatchId,
        item: Option<[u64; 3]>,
    ) -> Result<Session> {
        let (group, item) = load(&mut *source, dispatch, item)?;
        Ok(Session {
            source,
            types: Types::new(&group.table),
            group,
            item,
            step: 0,
            frame: 0,
            breakpoints: Vec::new(),
            last_number: 0,
        })
    }

    /// The value log being stepped.
    pub fn log(&self) -> &Log {
        &self.group.log
    }

    /// The number of steps of this work-item.
    pub fn steps(&self) -> u64 {
        self.item.steps.len() as u64
    }

    /// Whether a suppressed access came before this step.
    pub fn is_past_fault(&self) -> bool {
        self.item.is_past_fault(self.step)
    }

    /// Moves to the entry of another dispatch, or of a work-item of this one.
    pub fn switch(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<()> {
        match item
            .and_then(|item| self.log().index_of(item))
            .filter(|_| dispatch == self.log().dispatch)
        {
            Some(index) => self.item = self.group.item(index)?,
            None => {
                (self.group, self.item) = load(&mut *self.source, dispatch, item)?;
                self.types = Types::new(&self.group.table);
                for breakpoint in &mut self.breakpoints {
                    breakpoint.bound = Bound::new(
                        &self.group.table,
                        &mut self.types,
                        &breakpoint.place,
                        breakpoint.condition.as_deref(),
                    )
                    .ok();
                }
            }
        }
        (self.step, self.frame) = (0, 0);
        Ok(())
    }

    /// Moves to another work-item, at the same visit to the same statement. Where it made no such
    /// visit, moves to its entry and returns false.
    pub fn switch_item(&mut self, item: [u64; 3]) -> Result<bool> {
        let here = self.item.steps[self.step];
        let alike = move |step: &crate::item::Step| {
            (step.statement, step.is_resumption) == (here.statement, here.is_resumption)
        };
        let visit = self.item.steps[..self.step].iter().filter(|step| alike(step)).count();
        self.switch(self.log().dispatch, Some(item))?;
        let found = self.item.steps.iter().enumerate().filter(|step| alike(step.1)).nth(visit);
        self.step = found.map_or(0, |step| step.0);
        Ok(found.is_some())
    }

    /// The statement that frame number `frame` is in.
    pub(crate) fn statement(&self, frame: usize) -> &Statement {
        &self.group.table
            [self.item.steps[self.item.stack(self.step).nth(frame).unwrap_or(self.step)].statement]
    }

    /// The open calls, innermost first.
    pub fn backtrace(&self) -> Vec<Location> {
        let (log, table) = (self.log(), &self.group.table);
        let locate = |step: usize| {
            let statement = &table[self.item.steps[step].statement];
            let path = &table[statement.line.file].path;
            Location {
                dispatch: log.dispatch.0,
                item: log.item_at(self.item.index),
                function: table[statement.function].name.clone(),
                file: if path.is_empty() { "<source>".into() } else { path.clone() },
                line: statement.line.number,
                step: self.step as u64,
            }
        };
        self.item.stack(self.step).map(locate).collect()
    }

    /// The selected frame.
    pub fn location(&self) -> Location {
        self.backtrace().swap_remove(self.frame)
    }

    /// Selects the frame that expressions and `finish` refer to.
    pub fn select_frame(&mut self, frame: usize) -> Result<()> {
        match self.item.stack(self.step).count() {
            depth if frame < depth => self.frame = frame,
            depth => {
                return invalid(format!(
                    "there is no frame {frame}; the outermost is {}",
                    depth - 1
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn evaluator(&mut self, frame: usize) -> Evaluator<'_> {
        let scope = self.statement(frame).scope;
        Evaluator {
            view: View { group: &self.group, item: &self.item, step: self.item.steps[self.step] },
            scope,
            types: &mut self.types,
        }
    }

    pub(crate) fn parse(&mut self, text: &str) -> Result<Expr> {
        let (scope, table) = (self.statement(self.frame).scope, &self.group.table);
        expr::parse(text, &mut self.types, &|name| {
            table.visible(scope).any(|id| table[id].name == name)
        })
    }

    /// The value of a C expression in the selected frame, and its type.
    pub fn evaluate(&mut self, text: &str) -> Result<(Shown, String)> {
        let expr = self.parse(text)?;
        let mut evaluator = self.evaluator(self.frame);
        let value = evaluator.evaluate(&expr)?;
        Ok((evaluator.show(&value)?, evaluator.types[value.ty].name.clone()))
    }

    /// The visible variables of a frame that have this role, in order of declaration.
    pub fn variables(&mut self, frame: usize, role: Role) -> Result<Vec<(String, Shown)>> {
        let evaluator = self.evaluator(frame);
        let (table, mut variables) = (&evaluator.view.group.table, Vec::<(String, Shown)>::new());
        for id in table.visible(evaluator.scope).filter(|&id| table[id].role == role) {
            if variables.iter().all(|inner| inner.0 != table[id].name) {
                variables.push((table[id].name.clone(), evaluator.show(&evaluator.variable(id))?));
            }
        }
        variables.reverse();
        Ok(variables)
    }

    /// Sets a breakpoint on `LINE`, `FILE:LINE` or `FUNCTION`. Returns its number and its line.
    pub fn add_breakpoint(
        &mut self,
        place: &str,
        condition: Option<&str>,
        is_temporary: bool,
    ) -> Result<(u32, Line)> {
        let bound = Bound::new(&self.group.table, &mut self.types, place, condition)?;
        let line = self.group.table[bound.statements[0]].line;
        self.last_number += 1;
        let (number, place, condition) =
            (self.last_number, place.to_owned(), condition.map(str::to_owned));
        self.breakpoints.push(Breakpoint {
            number,
            place,
            condition,
            is_enabled: true,
            is_temporary,
            bound: Some(bound),
        });
        Ok((number, line))
    }

    /// The breakpoint that stops at `step`. A condition with no value stops too, as in gdb.
    fn breakpoint_at(&mut self, step: usize) -> Option<u32> {
        let here = self.item.steps[step];
        let first = self.item.frames[here.frame as usize].first_step.max(1);
        let stops = |breakpoint: &&Breakpoint| {
            breakpoint.bound.as_ref().is_some_and(|bound| {
                let scope = self.group.table[here.statement].scope;
                let holds = |condition: &Expr| {
                    let mut evaluator = Evaluator {
                        view: View { group: &self.group, item: &self.item, step: here },
                        scope,
                        types: &mut self.types,
                    };
                    !matches!(
                        evaluator.evaluate(condition).and_then(|value| evaluator.truth(&value)),
                        Ok(Ok(false))
                    )
                };
                bound.statements.contains(&here.statement)
                    && (!bound.is_entry || step == first)
                    && bound.condition.as_ref().is_none_or(holds)
            })
        };
        let is_own_end = step + 1 == self.item.steps.len()
            && self.item.steps[step - 1].statement == here.statement;
        self.breakpoints
            .iter()
            .filter(|breakpoint| breakpoint.is_enabled && !here.is_resumption && !is_own_end)
            .find(stops)
            .map(|breakpoint| breakpoint.number)
    }

    /// Why one would stop at `step` whatever the motion.
    fn obstacle(&mut self, step: usize) -> Option<Reason> {
        match step {
            0 => Some(Reason::Start),
            _ if self.item.faults_at(step).next().is_some() => Some(Reason::Fault),
            _ => self
                .breakpoint_at(step)
                .map(Reason::Breakpoint)
                .or((step + 1 == self.item.steps.len()).then_some(Reason::End)),
        }
    }

    /// Moves, and tells why it stopped.
    pub fn travel(&mut self, motion: Motion, direction: Direction) -> Reason {
        let skipped = self.frame + usize::from(motion == Motion::Finish);
        let frames: Vec<_> = self
            .item
            .stack(self.step)
            .skip(skipped)
            .map(|step| self.item.steps[step].frame)
            .collect();
        self.frame = 0;
        loop {
            match direction {
                Direction::Forward if self.step + 1 == self.item.steps.len() => return Reason::End,
                Direction::Forward => self.step += 1,
                Direction::Backward => self.step = self.step.saturating_sub(1),
            }
            if let Some(reason) = self.obstacle(self.step) {
                self.breakpoints.retain(|breakpoint| {
                    !breakpoint.is_temporary || reason != Reason::Breakpoint(breakpoint.number)
                });
                return reason;
            }
            let here = self.item.steps[self.step];
            let arrived = match motion {
                Motion::Step => !here.is_resumption,
                Motion::Next => !here.is_resumption && frames.contains(&here.frame),
                Motion::Finish => frames.contains(&here.frame),
                Motion::Continue => false,
            };
            if arrived {
                return Reason::Step;
            }
        }
    }

    /// Moves to any step of this work-item.
    pub fn goto(&mut self, step: StepIndex) -> Result<Reason> {
        if step.0 >= self.steps() {
            return invalid(format!("this work-item has steps 0 to {}", self.steps() - 1));
        }
        (self.step, self.frame) = (step.0 as usize, 0);
        Ok(match self.obstacle(self.step) {
            Some(Reason::Breakpoint(_)) | None => Reason::Step,
            Some(reason) => reason,
        })
    }

    /// What the call that has just ended returned.
    pub fn returned(&mut self) -> Option<Shown> {
        let previous =
            self.step.checked_sub(1).filter(|_| self.item.steps[self.step].is_resumption)?;
        let at = self.item.frames[self.item.steps[previous].frame as usize]
            .returned
            .filter(|&at| at > self.item.steps[previous].at)?;
        let evaluator = self.evaluator(0);
        let View { group, item, .. } = evaluator.view;
        let record = group.lengths.record(&item.words[at as usize..])?;
        let Hook::Return(ty) = group.table[record.site].hook else { return None };
        let cell = |&byte: &u8| {
            if item.tainted.contains(&at) { Err(Missing::Suppressed) } else { Ok(byte) }
        };
        Some(evaluator.show_bytes(
            ty,
            &bytemuck::cast_slice(record.words).iter().map(cell).collect::<Vec<_>>(),
        ))
    }

    /// What goes wrong in the statement that runs next, in words.
    pub fn faults(&mut self) -> Vec<String> {
        let (step, evaluator) = (self.step, self.evaluator(0));
        let View { group, item, .. } = evaluator.view;
        let describe = |fault| match fault {
            Fault::Budget => {
                "the work-item runs out of budget here, in a loop that may be endless".to_owned()
            }
            Fault::Outside { object, offset, size, load } => {
                let access = format!("{} of {size} bytes", if load { "a load" } else { "a store" });
                let Some((_, span)) = group.home(object) else {
                    return format!(
                        "{access} through {}",
                        if object == ObjectId::NULL {
                            "a null pointer"
                        } else {
                            "a pointer to no object"
                        }
                    );
                };
                let (variable, bytes) = (&group.table[object], span.end - span.start);
                let element = match (variable.role, &group.table[variable.ty].shape) {
                    (Role::Argument(_), _) => group.table[variable.ty].size,
                    (_, Shape::Array { element, .. }) => group.table[*element].size,
                    _ => 0,
                };
                let count = bytes
                    .checked_div(element)
                    .map(|count| format!("{count} elements, "))
                    .unwrap_or_default();
                format!(
                    "{access} at {} is outside `{}`, which has {count}{bytes} bytes",
                    evaluator.spell(Pointer { object, offset }, size),
                    variable.name
                )
            }
        };
        item.faults_at(step).take(8).map(describe).collect()
    }

    /// The work-item's global id, as people type it.
    pub fn item_name(&self) -> String {
        commas(self.log().range.used(&self.log().item_at(self.item.index)))
    }
}
