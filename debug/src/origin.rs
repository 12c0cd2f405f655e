//! Following bytes back through the commands before a dispatch: copies, earlier dispatches and the
//! host's writes.

use crate::group::Group;
use crate::why::Cause;
use crate::writes::Target;
use crate::{Result, Session, invalid};
use clrewind_format::log::{Query, Role, Span};
use clrewind_format::{Blob, BufferId, CallIndex, DispatchId, Memory, Op, Region, Rows};
use std::ops::Range;

/// A command that may have written some bytes of a root.
enum Writer {
    Host(CallIndex),
    Copy {
        call: CallIndex,
        from: Region,
        to: Rows,
    },
    /// With the argument, and the bytes or pixels of it.
    Dispatch(DispatchId, u32, Span),
}

/// The first of `bytes` that lies in `rows`, as an offset in the packed rows, and how many follow it.
fn overlap(rows: Rows, bytes: &Range<u64>) -> Option<Range<u64>> {
    let span = Some(rows.span()).filter(|span| span.start < bytes.end && bytes.start < span.end);
    let mut packed = span.map(|_| 0)?;
    rows.runs().find_map(|run| {
        let (start, end) = (run.start.max(bytes.start), run.end.min(bytes.end));
        packed += run.end - run.start;
        (start < end).then(|| packed - (run.end - start)..packed - (run.end - end))
    })
}

/// The inverse of [`overlap`], as far as one run goes.
fn unpacked(rows: Rows, mut packed: Range<u64>) -> Option<Range<u64>> {
    rows.runs().find_map(|run| {
        let length = run.end - run.start;
        let found = (packed.start < length)
            .then(|| run.start + packed.start..run.start + packed.end.min(length));
        packed = packed.start.saturating_sub(length)..packed.end.saturating_sub(length);
        found
    })
}

impl Session<'_> {
    /// What wrote the bytes that the dispatch of `group` started with.
    pub(crate) fn before_dispatch(
        &mut self,
        group: &Group,
        target: &Target,
    ) -> Result<Option<Cause>> {
        let (Role::Argument(argument), Some((_, span))) =
            (group.table[target.object].role, group.home(target.object))
        else {
            return Ok(None);
        };
        let (dispatch, history) = (self.run.dispatch(group.log.dispatch)?, self.run.history()?);
        let Some((_, id)) = dispatch.memories().find(|own| own.0 == argument as usize) else {
            return Ok(None);
        };
        let (memory, own) =
            (history.memory(id)?, target.bytes.start - span.start..target.bytes.end - span.start);
        let mut bytes = match memory.image {
            Some(image) => {
                let pixel = own.start.saturating_mul(image.pixel_bytes);
                unpacked(
                    history.locate(&memory.whole())?.1,
                    pixel..pixel.saturating_add(image.pixel_bytes),
                )
                .unwrap_or_default()
            }
            None => memory.offset + own.start..memory.offset + own.end,
        };
        let (mut root, mut position) = (memory.root, self.run.launch(dispatch.id)?.position);
        'roots: loop {
            for (at, writer) in self.candidates(root, &bytes, position)?.into_iter().rev() {
                match writer {
                    Writer::Host(CallIndex(u64::MAX)) => {
                        return invalid("it had that value when this trace begins");
                    }
                    Writer::Host(call) => {
                        return Ok(Some(Cause::Call(self.run.call(call)?.into())));
                    }
                    Writer::Dispatch(id, argument, span) => {
                        if let Some(cause) =
                            self.last_writer(id, &Query::Writers { argument, span }, None, None)?
                        {
                            self.notes.extend(self.source.is_edited().then(|| {
                                format!("The value is what the recorded source left in dispatch {id}. The edited one, shown here, may store another.")
                            }));
                            return Ok(Some(cause));
                        }
                    }
                    Writer::Copy { call, from, to } => {
                        let (source, rows) = self.run.history()?.locate(&from)?;
                        bytes = overlap(to, &bytes)
                            .and_then(|packed| unpacked(rows, packed))
                            .unwrap_or_default();
                        (root, position) = (source.id, at);
                        let place = source.image.map_or(
                            format!("byte {} of buffer {root}", bytes.start),
                            |image| {
                                let pixel = clrewind_format::position_in(
                                    image.extent,
                                    bytes.start / image.pixel_bytes.max(1),
                                );
                                format!("pixel {} of image {root}", clrewind_format::commas(&pixel))
                            },
                        );
                        self.notes.push(format!("Call {call} copied it from {place}."));
                        continue 'roots;
                    }
                }
            }
            return Ok(None);
        }
    }

    /// The commands before `position` that may have been the last to write `bytes` of `root`.
    fn candidates(
        &self,
        root: BufferId,
        bytes: &Range<u64>,
        position: usize,
    ) -> Result<Vec<(usize, Writer)>> {
        let (history, mut found) = (self.run.history()?, Vec::new());
        let covering = |region: &Region| {
            let (_, rows) = history.locate(region).ok().filter(|own| own.0.id == root)?;
            Some((rows, overlap(rows, bytes)?))
        };
        // What a mapping held of those bytes, where the trace has it.
        let part = |region: &Region, data: Option<&Blob>| {
            let packed = covering(region)?.1;
            let mut part = vec![0; (packed.end - packed.start) as usize];
            history.trace.read_into(data?, packed.start, &mut part).ok().map(|()| part)
        };
        let mut mapped = None;
        for (at, command) in self.run.commands()?.take(position) {
            let certain = match &command.op {
                Op::Read { from, map: 1.. } if covering(from).is_some() => {
                    mapped =
                        part(from, history.captures(command.id, false).next().map(|own| own.1));
                    None
                }
                Op::Write { to, data, unmap: true }
                    if mapped.is_some() && part(to, data.as_ref()) == mapped =>
                {
                    None
                }
                Op::Write { to, .. } | Op::Fill { to, .. } => {
                    covering(to).map(|_| Writer::Host(command.call))
                }
                Op::Copy { from, to } => {
                    covering(to).map(|(to, _)| Writer::Copy { call: command.call, from: *from, to })
                }
                Op::Dispatch(dispatch) => {
                    let params =
                        history.kernel(dispatch.kernel).map_or(&[][..], |kernel| &kernel.params);
                    let may_write = |(index, id): (usize, BufferId)| {
                        let is_const = params.get(index).is_some_and(|param| param.is_const);
                        let memory: &Memory =
                            history.memory(id).ok().filter(|own| own.is_writable() && !is_const)?;
                        let (packed, unit) = (
                            covering(&memory.whole())?.1,
                            memory.image.map_or(1, |image| image.pixel_bytes.max(1)),
                        );
                        Some((
                            at,
                            Writer::Dispatch(
                                dispatch.id,
                                index as u32,
                                (packed.start / unit..packed.end.div_ceil(unit)).into(),
                            ),
                        ))
                    };
                    found.extend(
                        dispatch
                            .memories()
                            .take_while(|own| own.0 < dispatch.args.len())
                            .find_map(may_write),
                    );
                    None
                }
                _ => None,
            };
            if let Some(certain) = certain {
                found = vec![(at, certain)];
            }
        }
        Ok(found)
    }
}
