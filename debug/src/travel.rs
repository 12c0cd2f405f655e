//! Running forward and backward: through a work-item, to others that write what is watched, and
//! on through the whole trace.

use crate::breakpoint::Kind;
use crate::run::{HostStop, Launch};
use crate::session::Position;
use crate::spot::Spot;
use crate::{Error, Result, Session};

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
    /// Just past a change to what the watchpoint with this number watches.
    Watchpoint(u32),
    /// Before an access outside its object, or where the budget ran out.
    Fault,
    /// At a statement in which a check finds a fault.
    Finding,
    /// At a statement that has another result on a second device.
    Difference,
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
            Reason::Watchpoint(_) => "watchpoint",
            Reason::Fault => "fault",
            Reason::Finding => "finding",
            Reason::Difference => "difference",
            Reason::Start => "start",
            Reason::End => "end",
        }
    }
}

impl Direction {
    pub(crate) fn sign(self) -> i64 {
        if self == Direction::Forward { 1 } else { -1 }
    }

    fn limit(self) -> Reason {
        if self == Direction::Forward { Reason::End } else { Reason::Start }
    }
}

impl Spot {
    /// Why one would stop here with no breakpoint set.
    #[inline]
    pub(crate) fn standing(&self) -> Reason {
        match self.number() {
            0 => Reason::Start,
            _ if self.page.faults_at(self.index).next().is_some() => Reason::Fault,
            _ if self.is_end() => Reason::End,
            _ => Reason::Step,
        }
    }
}

impl Session<'_> {
    /// Moves, and tells why it stopped. After an interruption it stays where it had got to.
    pub fn travel(&mut self, motion: Motion, direction: Direction) -> Result<Reason> {
        let reason = match (&self.position, motion) {
            (Position::Host(stop), Motion::Step | Motion::Next) => {
                let (at, forward) = (stop.index.0, direction == Direction::Forward);
                let next = self.run.find_call(
                    if forward { at + 1..u64::MAX } else { at.saturating_sub(1)..at },
                    direction,
                    |_| true,
                )?;
                next.map_or(direction.limit(), |next| self.stop_at(next, Reason::Step))
            }
            (_, Motion::Continue) => self.run_on(direction)?,
            _ => self.within(motion, direction)?,
        };
        self.breakpoints
            .retain(|own| !own.is_temporary || reason != Reason::Breakpoint(own.number));
        Ok(reason)
    }

    pub(crate) fn stop_at(&mut self, stop: HostStop, reason: Reason) -> Reason {
        self.position = Position::Host(stop.into());
        reason
    }

    /// Moves inside one dispatch.
    fn within(&mut self, motion: Motion, direction: Direction) -> Result<Reason> {
        loop {
            if let Some(reason) = self.leg(motion, direction)? {
                return Ok(reason);
            }
        }
    }

    /// Moves inside one work-item, and from there to another's write. None if that does not stop it.
    fn leg(&mut self, motion: Motion, direction: Direction) -> Result<Option<Reason>> {
        self.catch_findings()?;
        self.compare()?;
        if let Position::Inside(inside) = &mut self.position {
            let mut watches = self
                .breakpoints
                .iter_mut()
                .filter(|own| own.is_enabled)
                .flat_map(|own| &mut own.watch);
            watches.try_for_each(|watch| watch.begin(inside, direction))?;
        }
        let inside = self.inside_mut()?;
        let skipped =
            std::mem::take(&mut inside.frame) as i64 + i64::from(motion == Motion::Finish);
        let mut depth = i64::from(inside.spot.step().depth) - skipped;
        let foreign =
            if motion == Motion::Continue { self.foreign_write(direction)? } else { None };
        let Session {
            position: Position::Inside(inside),
            breakpoints,
            notes,
            printed,
            caught,
            against,
            ..
        } = self
        else {
            return Ok(None);
        };
        let mut active: Vec<_> = breakpoints.iter_mut().filter(|own| own.is_enabled).collect();
        let is_watching = active.iter().any(|own| own.watch.is_some());
        loop {
            let before = is_watching.then(|| inside.spot.clone());
            if !inside.spot.advance(direction)? {
                break;
            }
            let (standing, step) = (inside.spot.standing(), *inside.spot.step());
            for breakpoint in &mut active {
                if let (Some(watch), Some(before)) = (&mut breakpoint.watch, &before)
                    && let Some(change) = watch.passed(before, inside, direction)?
                {
                    notes.push(change);
                    return Ok(Some(Reason::Watchpoint(breakpoint.number)));
                }
            }
            if foreign.as_ref().is_some_and(|foreign| foreign.precedes(&inside.spot)) {
                break;
            }
            if standing == Reason::Fault {
                return Ok(Some(standing));
            }
            let difference = against.as_ref().and_then(|own| own.steps.get(&inside.spot.number()));
            if motion == Motion::Continue && difference.is_some_and(|own| own.1) {
                return Ok(Some(Reason::Difference));
            }
            if caught.stops.iter().any(|own| own.0 == inside.spot.number()) {
                notes.extend(
                    caught
                        .stops
                        .iter()
                        .filter(|own| own.0 == inside.spot.number())
                        .map(|own| own.1.clone()),
                );
                return Ok(Some(Reason::Finding));
            }
            for breakpoint in active.iter_mut().filter(|_| standing != Reason::Start) {
                if breakpoint.stops(inside, printed)? {
                    return Ok(Some(Reason::Breakpoint(breakpoint.number)));
                }
            }
            let is_level = i64::from(step.depth) <= depth;
            depth = depth.min(step.depth.into());
            let has_arrived = match motion {
                Motion::Step => !step.is_resumption,
                Motion::Next => !step.is_resumption && is_level,
                Motion::Finish => is_level,
                Motion::Continue => false,
            };
            if has_arrived {
                return Ok(Some(standing));
            }
        }
        let foreign = match (foreign, motion) {
            (None, Motion::Continue) => self.write_in_another_group(direction)?,
            (foreign, _) => foreign,
        };
        self.notes.extend(
            self.caught
                .elsewhere
                .iter()
                .filter(|_| foreign.is_none() && self.caught.stops.is_empty())
                .cloned(),
        );
        foreign.map_or(Ok(Some(direction.limit())), |foreign| self.stop_after(foreign))
    }

    /// `continue`: on through the trace, if a breakpoint on a kernel or a call is set.
    fn run_on(&mut self, direction: Direction) -> Result<Reason> {
        loop {
            let reason = if self.inside().is_ok() {
                self.within(Motion::Continue, direction)?
            } else {
                direction.limit()
            };
            let crosses = self
                .breakpoints
                .iter()
                .any(|own| own.is_enabled && matches!(own.kind, Kind::Kernel | Kind::Call));
            if reason != direction.limit() || !crosses {
                return Ok(reason);
            }
            let (launch, call) = self.next_stop(direction)?;
            if let Some((call, number)) = call {
                return Ok(self.stop_at(call, Reason::Breakpoint(number)));
            }
            let Some((launch, number)) = launch else {
                let way = if direction == Direction::Forward { "later" } else { "earlier" };
                self.notes.push(format!("No breakpoint stops anywhere {way} in the trace."));
                return Ok(reason);
            };
            let range = self.run.dispatch(launch.id)?.range;
            match self.entry(launch.id, self.item.filter(|&item| range.contains(item))) {
                Ok(spot) => {
                    self.go(if direction == Direction::Forward { spot } else { spot.end()? })
                }
                Err(error @ Error::Interrupted) => return Err(error),
                // The call that enqueued it stands for a dispatch that can't be stepped.
                Err(error) => {
                    self.notes.push(error.to_string());
                    let stop = HostStop {
                        dispatch: launch.id,
                        is_stand_in: true,
                        ..self.run.call(launch.call)?
                    };
                    return Ok(self.stop_at(stop, Reason::Breakpoint(number)));
                }
            }
        }
    }

    /// The next dispatch that has a breakpoint, and the next such call if one comes before that.
    /// A dispatch counts as coming just after the call that enqueued it.
    #[allow(clippy::type_complexity)]
    fn next_stop(
        &self,
        direction: Direction,
    ) -> Result<(Option<(Launch, u32)>, Option<(HostStop, u32)>)> {
        let here = match &self.position {
            Position::Host(stop) => (stop.index, stop.is_stand_in.then_some(stop.dispatch)),
            Position::Inside(inside) => (
                self.run.launch(inside.spot.group.log.dispatch)?.call,
                Some(inside.spot.group.log.dispatch),
            ),
        };
        let enabled = || self.breakpoints.iter().filter(|own| own.is_enabled);
        let with_breakpoint = |launch: &Launch| {
            let name = self.run.kernel_name(launch);
            let found = enabled().find(|own| match &own.kind {
                Kind::Kernel => own.place == name,
                Kind::Statement(kernel) => kernel == name,
                _ => false,
            });
            Some((*launch, found?.number))
        };
        let (launches, key) =
            (self.run.launches()?.iter(), |launch: &Launch| (launch.call, Some(launch.id)));
        let (launch, calls);
        if direction == Direction::Forward {
            launch = launches.filter(|own| key(own) > here).find_map(with_breakpoint);
            calls = here.0.0 + 1..launch.map_or(u64::MAX, |next| next.0.call.0 + 1);
        } else {
            launch = launches.rev().filter(|own| key(own) < here).find_map(with_breakpoint);
            calls =
                launch.map_or(0, |next| next.0.call.0 + 1)..here.0.0 + u64::from(here.1.is_some());
        }
        let number = |name: &str| {
            enabled().find(|own| own.kind == Kind::Call && own.place == name).map(|own| own.number)
        };
        let call = match enabled().any(|own| own.kind == Kind::Call) {
            true => self.run.find_call(calls, direction, |call| number(call.name()).is_some())?,
            false => None,
        };
        Ok((launch, call.and_then(|call| number(call.call.name()).map(|number| (call, number)))))
    }
}
