//! What is said of the host: a call, its stack and its buffers.

use super::{Answer, Console, int, record};
use crate::run::HostStop;
use crate::session::Position;
use crate::{Result, Shown};
use clrewind_format::HostFrame;

impl Console<'_> {
    fn frames_and_buffers(&self, stop: &HostStop, is_brief: bool) -> Result<String> {
        let frames =
            if is_brief { HostFrame::foremost(&stop.stack) } else { stop.stack.iter().collect() }
                .into_iter();
        let buffers =
            self.session.run.buffers(stop.index)?.into_iter().map(|line| format!("  {line}\n"));
        Ok(frames.map(|frame| format!("  from {frame}\n")).chain(buffers).collect())
    }

    pub(super) fn describe_call(&self, stop: &HostStop, is_brief: bool) -> Result<String> {
        Ok(format!(
            "Call {}: {}\n{}",
            stop.index,
            stop.call,
            self.frames_and_buffers(stop, is_brief)?
        ))
    }

    /// The current call, or the one that enqueued the current dispatch.
    fn call(&self) -> Result<HostStop> {
        match &self.session.position {
            Position::Host(stop) => Ok(HostStop::clone(stop)),
            Position::Inside(inside) => {
                self.session.run.call(self.session.run.launch(inside.spot.group.log.dispatch)?.call)
            }
        }
    }

    /// Nothing, if the trace lacks the call.
    pub(super) fn describe_launch(&self) -> Result<String> {
        let Ok(stop) = self.call() else { return Ok(String::new()) };
        Ok(format!("Enqueued by call {}\n{}", stop.index, self.frames_and_buffers(&stop, true)?))
    }

    pub(super) fn host(&self) -> Result<Answer> {
        let stop = self.call()?;
        let text = |text: &Option<String>| {
            text.clone().map_or(Shown::Unavailable("not known".into()), Shown::Text)
        };
        let frames = stop.stack.iter().map(|frame| {
            let line = frame.line.map_or(text(&None), int);
            record([
                ("function", text(&frame.function)),
                ("file", text(&frame.file)),
                ("line", line),
            ])
        });
        let value = record([
            ("call", int(stop.index.0)),
            ("name", Shown::Text(stop.call.name().into())),
            ("stack", Shown::Array(frames.collect())),
            (
                "buffers",
                Shown::Array(
                    self.session.run.buffers(stop.index)?.into_iter().map(Shown::Text).collect(),
                ),
            ),
        ]);
        Ok(Answer { value: Some(value), ..self.describe_call(&stop, false)?.into() })
    }
}
