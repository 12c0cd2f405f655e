//! The host's side of the recording: its calls, its dispatches, and what wrote a buffer.

use crate::{Direction, Location, Result, invalid};
use clrewind_format::api::{Func, Value};
use clrewind_format::history::History;
use clrewind_format::*;
use std::cell::OnceCell;
use std::ops::Range;

/// A dispatch, in brief.
#[derive(Debug, Clone, Copy)]
pub struct Launch {
    pub id: DispatchId,
    pub kernel: KernelId,
    pub call: CallIndex,
    /// Its place in the schedule.
    pub position: usize,
}

/// A position at one of the host's calls.
#[derive(Debug, Clone)]
pub struct HostStop {
    pub index: CallIndex,
    pub call: Call,
    /// The last dispatch that had been enqueued by then, else the first.
    pub dispatch: DispatchId,
    /// Whether it stands for that dispatch, which could not be opened.
    pub is_stand_in: bool,
    pub stack: Vec<HostFrame>,
}

/// Reads the trace only when a question reaches beyond one dispatch.
pub struct Run<'a> {
    trace: &'a Trace,
    history: OnceCell<History<'a>>,
    launches: OnceCell<Vec<Launch>>,
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

impl HostStop {
    pub fn location(&self) -> Location {
        let frame = HostFrame::foremost(&self.stack).first().copied();
        Location {
            dispatch: self.dispatch.0,
            item: [0; 3],
            function: self.call.name().to_owned(),
            file: frame.and_then(|frame| frame.file.clone()).unwrap_or_default(),
            line: frame.and_then(|frame| frame.line).unwrap_or(0),
            step: 0,
            call: Some(self.index.0),
        }
    }
}

impl<'a> Run<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Run { trace, history: OnceCell::new(), launches: OnceCell::new() }
    }

    pub fn history(&self) -> Result<&History<'a>> {
        once(&self.history, || Ok(History::new(self.trace)?))
    }

    /// The commands up to any damage, with their positions.
    pub fn commands(&self) -> Result<impl Iterator<Item = (usize, Command)>> {
        Ok(self.history()?.schedule().map_while(std::result::Result::ok).enumerate())
    }

    /// Every dispatch, by number.
    pub fn launches(&self) -> Result<&[Launch]> {
        let launch = |(position, command): (usize, Command)| match command.op {
            Op::Dispatch(Dispatch { id, kernel, .. }) => {
                Some(Launch { id, kernel, call: command.call, position })
            }
            _ => None,
        };
        let all = || {
            let mut all: Vec<_> = self.commands()?.filter_map(launch).collect();
            all.sort_by_key(|launch| launch.id);
            Ok(all)
        };
        Ok(once(&self.launches, all)?)
    }

    pub fn launch(&self, id: DispatchId) -> Result<Launch> {
        let all = self.launches()?;
        all.binary_search_by_key(&id, |launch| launch.id)
            .map(|at| all[at])
            .or_else(|_| invalid(format!("the trace has no dispatch {id}")))
    }

    pub fn dispatch(&self, id: DispatchId) -> Result<Dispatch> {
        match self.commands()?.nth(self.launch(id)?.position) {
            Some((_, Command { op: Op::Dispatch(dispatch), .. })) => Ok(dispatch),
            _ => invalid(format!("the trace has no dispatch {id}")),
        }
    }

    pub fn kernel_name(&self, launch: &Launch) -> &str {
        let kernel = self.history.get().and_then(|history| history.kernel(launch.kernel).ok());
        kernel.map_or("", |kernel| &kernel.name)
    }

    /// The nearest of the calls with a number in `range` that is `wanted`, from its end in `direction`.
    pub fn find_call(
        &self,
        range: Range<u64>,
        direction: Direction,
        wanted: impl Fn(&Call) -> bool,
    ) -> Result<Option<HostStop>> {
        let in_flight =
            (self.trace.count::<Call>().0..).zip(self.trace.in_flight().iter().cloned());
        let calls = self
            .trace
            .numbered_from::<Call>(range.start)
            .flatten()
            .chain(in_flight)
            .take_while(|own| own.0 < range.end);
        let mut calls = calls.filter(|(index, call)| range.contains(index) && wanted(call));
        let Some((index, call)) =
            (if direction == Direction::Forward { calls.next() } else { calls.last() })
        else {
            return Ok(None);
        };
        let launches = self.launches()?;
        let launch = launches.iter().rfind(|launch| launch.call.0 <= index).or(launches.first());
        let (dispatch, stack) = (
            launch.map(|own| own.id).unwrap_or_default(),
            self.history()?.notes.stack(call.stack).to_vec(),
        );
        Ok(Some(HostStop { index: CallIndex(index), call, dispatch, is_stand_in: false, stack }))
    }

    pub fn call(&self, index: CallIndex) -> Result<HostStop> {
        let found =
            self.find_call(index.0..index.0.saturating_add(1), Direction::Forward, |_| true)?;
        found.map_or_else(|| invalid(format!("the trace has no call {index}")), Ok)
    }

    /// The call that gave a dispatch its argument at `index`, else the one that enqueued it.
    pub fn setter(&self, dispatch: DispatchId, index: usize) -> Result<HostStop> {
        let launch = self.launch(dispatch)?;
        let kernel = Value::Name(format!("kernel {}", launch.kernel));
        let sets = |call: &Call| {
            call.name().starts_with("clSetKernelArg")
                && call.returned.as_ref().is_some_and(|returned| returned.status == 0)
                && matches!(&call.arguments()[..], [(_, own), (_, at), ..] if *own == kernel && *at == Value::Number(index as i128))
        };
        self.find_call(0..launch.call.0, Direction::Backward, sets)?
            .map_or_else(|| self.call(launch.call), Ok)
    }

    /// What a call does to buffers and images, a line for each.
    pub fn buffers(&self, call: CallIndex) -> Result<Vec<String>> {
        let (history, mut lines) = (self.history()?, Vec::new());
        let name = |id: BufferId| match history.memory(id) {
            Ok(Memory { image: Some(image), .. }) => {
                format!("image {id} ({})", clrewind_format::crosses(&image.extent))
            }
            Ok(memory) => format!("buffer {id} ({} bytes)", memory.size),
            Err(_) => format!("buffer {id}"),
        };
        let part = |verb: &str, region: &Region, data: Option<&Blob>| {
            let mut first = vec![0; data.map_or(0, |data| data.size().min(16)) as usize];
            let is_known =
                data.is_some_and(|data| self.trace.read_into(data, 0, &mut first).is_ok());
            let bytes: String =
                first.iter().filter(|_| is_known).map(|byte| format!(" {byte:02x}")).collect();
            let used =
                if region.extent[1..] == [1, 1] && region.origin[1..] == [0, 0] { 1 } else { 3 };
            let [size, origin] =
                [&region.extent, &region.origin].map(|triple| commas(&triple[..used]));
            let starts = if is_known { ", starting with" } else { "" };
            format!(
                "{verb} {}: {} from {origin}{starts}{bytes}",
                name(region.memory),
                size.replace(',', "x")
            )
        };
        for (_, command) in self.commands()?.filter(|own| own.1.call == call) {
            let captured = history.captures(command.id, false).next().map(|capture| capture.1);
            match &command.op {
                Op::Write { to, data, .. } => {
                    lines.push(part("writes", to, data.as_ref().or(captured)))
                }
                Op::Read { from, .. } => lines.push(part("reads", from, captured)),
                Op::Fill { to, pattern } => {
                    lines.push(part("fills", to, Some(&Blob::Inline(pattern.clone()))))
                }
                Op::Copy { from, to } => {
                    lines.extend([part("reads", from, None), part("writes", to, None)])
                }
                Op::Dispatch(dispatch) => lines.extend(dispatch.memories().map(|(index, id)| {
                    format!("{} = {}", history.argument_name(dispatch, index), name(id))
                })),
                _ => {}
            }
        }
        Ok(lines)
    }
}

/// Whether `name` is a function of the API.
pub fn is_function(name: &str) -> bool {
    (0..1024).filter_map(Func::from_code).any(|func| func.describe().name == name)
}
