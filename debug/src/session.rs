//! Where the user is in a recording.

use crate::breakpoint::{Breakpoint, Kind};
use crate::group::Group;
use crate::inside::Inside;
use crate::operands::Operand;
use crate::run::{self, HostStop, Run};
use crate::spot::Spot;
use crate::{Error, LogSource, Reason, Result, Shown, StepIndex, invalid};
use clrewind_format::log::{Line, Log};
use clrewind_format::{DispatchId, Trace};
use std::rc::Rc;

/// One frame at one step, or one of the host's calls.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Location {
    /// The dispatch. At a call, the last one that had been enqueued.
    pub dispatch: u64,
    /// The work-item's global id.
    pub item: [u64; 3],
    /// The function.
    pub function: String,
    /// The header, or `<source>` for the program's own text. At a call, the host's file if known.
    pub file: String,
    /// The line of the statement that runs next.
    pub line: u32,
    /// The step.
    pub step: u64,
    /// The number of the call, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
}

pub(crate) enum Position {
    Inside(Box<Inside>),
    Host(Box<HostStop>),
}

/// One user's position in one recording.
pub struct Session<'a> {
    pub(crate) source: Box<dyn LogSource + 'a>,
    pub(crate) run: Run<'a>,
    pub(crate) position: Position,
    pub(crate) breakpoints: Vec<Breakpoint>,
    last_number: u32,
    /// The work-item that was looked at last.
    pub(crate) item: Option<[u64; 3]>,
    /// What the statement that `why` went to last has read.
    pub(crate) operands: Vec<Operand>,
    /// What the user should know about the last move.
    pub(crate) notes: Vec<String>,
    /// What breakpoints with a message have printed.
    pub printed: String,
    pub(crate) caught: crate::finding::Caught,
    pub(crate) against: Option<crate::against::Against<'a>>,
}

fn load(source: &mut dyn LogSource, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Spot> {
    let group = Group::new(source.log(dispatch, item)?, source.interrupt())?;
    Spot::start(
        &group,
        item.or(group.log.first_fault).and_then(|item| group.log.index_of(item)).unwrap_or(0),
    )
}

fn at_host<T>(stop: &HostStop) -> Result<T> {
    invalid(format!(
        "this is call {} of the host, not a step of a kernel; `dispatch {}` goes into one",
        stop.index, stop.dispatch
    ))
}

impl<'a> Session<'a> {
    /// Starts at the kernel's entry, in `item`, else in one that faulted, else in the first. If the
    /// driver crashes on the instrumented kernel, it starts at the call that enqueued it.
    pub fn open(
        trace: &'a Trace,
        mut source: Box<dyn LogSource + 'a>,
        dispatch: DispatchId,
        item: Option<[u64; 3]>,
    ) -> Result<Self> {
        let (run, mut notes) = (Run::new(trace), Vec::new());
        let position = match load(&mut *source, dispatch, item) {
            Err(Error::Crashed(crash)) => {
                notes.push(crash);
                let stop = run.call(run.launch(dispatch)?.call)?;
                Position::Host(HostStop { dispatch, is_stand_in: true, ..stop }.into())
            }
            spot => Position::Inside(Inside::new(spot?).into()),
        };
        let (breakpoints, last_number, operands, caught) = Default::default();
        Ok(Session {
            source,
            run,
            position,
            breakpoints,
            last_number,
            item,
            operands,
            notes,
            printed: String::new(),
            caught,
            against: None,
        })
    }

    /// What the user should know about the last move. It is told only once.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    pub(crate) fn inside(&self) -> Result<&Inside> {
        match &self.position {
            Position::Inside(inside) => Ok(inside),
            Position::Host(stop) => at_host(stop),
        }
    }

    pub(crate) fn inside_mut(&mut self) -> Result<&mut Inside> {
        match &mut self.position {
            Position::Inside(inside) => Ok(inside),
            Position::Host(stop) => at_host(stop),
        }
    }

    /// The value log being stepped; none at one of the host's calls.
    pub fn log(&self) -> Option<&Log> {
        Some(&self.inside().ok()?.spot.group.log)
    }

    /// The number of steps of this work-item.
    pub fn steps(&self) -> Result<u64> {
        Ok(self.inside()?.spot.end()?.number() + 1)
    }

    /// Whether a suppressed access came before this step.
    pub fn is_past_fault(&self) -> bool {
        self.inside().is_ok_and(|inside| inside.spot.page.is_past_fault(inside.spot.index))
    }

    /// The open calls, innermost first.
    pub fn backtrace(&self) -> Vec<Location> {
        match &self.position {
            Position::Inside(inside) => inside.backtrace(),
            Position::Host(stop) => vec![stop.location()],
        }
    }

    /// The selected frame.
    pub fn location(&self) -> Location {
        self.backtrace().swap_remove(self.inside().map_or(0, |inside| inside.frame))
    }

    /// The value of a C expression in the selected frame, and its type.
    pub fn evaluate(&mut self, text: &str) -> Result<(Shown, String)> {
        self.inside_mut()?.evaluate(text)
    }

    /// The entry of a work-item, without going there.
    pub(crate) fn entry(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<Spot> {
        let here = self
            .inside()
            .ok()
            .map(|inside| &inside.spot.group)
            .filter(|own| own.log.dispatch == dispatch);
        match here.and_then(|group| Some((group, group.log.index_of(item?)?))) {
            Some((group, index)) => Spot::start(group, index),
            None => load(&mut *self.source, dispatch, item),
        }
    }

    pub(crate) fn go(&mut self, spot: Spot) {
        self.item = Some(spot.id());
        let is_alike = |own: &Rc<Group>| {
            Rc::ptr_eq(own, &spot.group)
                || (own.log.dispatch, &own.log.table)
                    == (spot.group.log.dispatch, &spot.group.log.table)
        };
        match &mut self.position {
            Position::Inside(inside) if is_alike(&inside.spot.group) => {
                (inside.spot, inside.frame) = (spot, 0)
            }
            position => {
                let mut inside = Inside::new(spot);
                self.operands.clear();
                self.breakpoints.iter_mut().for_each(|breakpoint| _ = breakpoint.bind(&mut inside));
                *position = Position::Inside(inside.into());
            }
        }
    }

    /// Moves to the entry of another dispatch, or of a work-item of this one.
    pub fn switch(&mut self, dispatch: DispatchId, item: Option<[u64; 3]>) -> Result<()> {
        let spot = self.entry(dispatch, item)?;
        self.go(spot);
        Ok(())
    }

    /// Moves to the same point in another work-item, else to the same visit to this statement.
    /// Where it made no such visit, moves to its entry and returns false.
    pub fn switch_item(&mut self, item: [u64; 3]) -> Result<bool> {
        let here = self.inside()?.spot.clone();
        let entry = self.entry(here.group.log.dispatch, Some(item))?;
        let found = crate::lanes::counterpart(&here, entry.clone())?;
        let is_found = found.is_some();
        self.go(found.unwrap_or(entry));
        Ok(is_found)
    }

    /// Moves to any step of this work-item.
    pub fn goto(&mut self, step: StepIndex) -> Result<Reason> {
        let spot = self.inside()?.spot.at(step)?;
        if spot.number() != step.0 {
            return invalid(format!("this work-item has steps 0 to {}", spot.number()));
        }
        let reason = spot.standing();
        self.go(spot);
        Ok(reason)
    }

    fn add(
        &mut self,
        kind: Kind,
        place: &str,
        condition: Option<&str>,
        is_temporary: bool,
    ) -> Result<&Breakpoint> {
        let (number, place, condition) =
            (self.last_number + 1, place.to_owned(), condition.map(str::to_owned));
        let mut breakpoint = Breakpoint {
            number,
            kind,
            place,
            condition,
            is_enabled: true,
            is_temporary,
            bound: None,
            watch: None,
            file: None,
            hits: None,
            message: None,
        };
        match (self.inside_mut(), &breakpoint.kind) {
            (Err(_), Kind::Kernel | Kind::Call) => {}
            (inside, _) => breakpoint.bind(inside?)?,
        }
        self.last_number = number;
        self.breakpoints.push(breakpoint);
        Ok(&self.breakpoints[self.breakpoints.len() - 1])
    }

    /// Sets a breakpoint on `LINE`, `FILE:LINE`, a function, a kernel or a function of the API.
    /// Returns its number, and its line if it has one in this kernel.
    pub fn add_breakpoint(
        &mut self,
        place: &str,
        condition: Option<&str>,
        is_temporary: bool,
    ) -> Result<(u32, Option<Line>)> {
        let is_name = !place.contains(':') && !place.starts_with(|c: char| c.is_ascii_digit());
        let functions = self.inside().map_or(&[][..], |inside| &inside.table().functions);
        let kind = match functions.iter().position(|function| function.name == place) {
            Some(0) => Kind::Kernel,
            None if is_name
                && self.run.launches()?.iter().any(|own| self.run.kernel_name(own) == place) =>
            {
                Kind::Kernel
            }
            None if run::is_function(place) && condition.is_some() => {
                return invalid("a breakpoint on a call of the API can't have a condition");
            }
            None if run::is_function(place) => Kind::Call,
            None if is_name => {
                return invalid(format!(
                    "`{place}` is not a line, a function that this kernel calls, a kernel of the trace or a function of the API"
                ));
            }
            _ => Kind::Statement(self.inside()?.table().functions[0].name.clone()),
        };
        let breakpoint = self.add(kind, place, condition, is_temporary)?;
        let (number, statement) =
            (breakpoint.number, breakpoint.bound.as_ref().map(|bound| bound.statements[0]));
        Ok((number, self.inside().ok().zip(statement).map(|(inside, id)| inside.table()[id].line)))
    }

    /// Lets only some `hits` of a breakpoint count, or has it print `message` and go on.
    pub fn qualify(
        &mut self,
        number: u32,
        hits: Option<&str>,
        message: Option<&str>,
    ) -> Result<()> {
        let hits =
            hits.map(str::parse).transpose().inspect_err(|_| self.remove_breakpoint(number))?;
        if let Some(own) = self.breakpoints.iter_mut().find(|own| own.number == number) {
            (own.hits, own.message) = (hits, message.map(str::to_owned));
        }
        Ok(())
    }

    /// Deletes a breakpoint, a watchpoint or a catchpoint.
    pub fn remove_breakpoint(&mut self, number: u32) {
        self.breakpoints.retain(|own| own.number != number);
    }

    /// Stops at whatever a check finds in the current work-item. Returns the catchpoint's number.
    pub fn add_catchpoint(&mut self) -> Result<u32> {
        let number = self.add(Kind::Findings, "findings", None, false)?.number;
        self.catch_findings().inspect_err(|_| _ = self.breakpoints.pop())?;
        Ok(number)
    }

    /// Stops wherever `expression` changes. Returns the watchpoint's number.
    pub fn add_watchpoint(&mut self, expression: &str, condition: Option<&str>) -> Result<u32> {
        Ok(self.add(Kind::Watch, expression, condition, false)?.number)
    }
}
