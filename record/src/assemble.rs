//! From the layer's messages to the events of a trace.

use crate::symbols::Symbols;
use clrewind_format::file::Seal;
use clrewind_format::*;
use clrewind_wire::{Consumer, Message, Packet};
use std::collections::BTreeMap;

/// Room in the ring is given back after about this many bytes.
const BATCH_BYTES: u64 = 4 << 20;

/// A call that has not returned, and the effects that it will have.
type Open = (Call, Vec<Command>);

pub struct Assembler {
    writer: Writer,
    symbols: Symbols,
    /// By process and thread, the innermost last: a callback can call from inside a call.
    open: BTreeMap<(u32, u32), Vec<Open>>,
    calls: u64,
    dispatches: u64,
}

impl Assembler {
    pub fn new(writer: Writer) -> Assembler {
        Assembler {
            writer,
            symbols: Symbols::default(),
            open: BTreeMap::new(),
            calls: 0,
            dispatches: 0,
        }
    }

    pub fn note(&mut self, note: Note) -> Result<()> {
        self.writer.push(&note)
    }

    /// Takes what waits in `ring` now, and returns the number of bytes.
    pub fn drain(&mut self, ring: &mut Consumer) -> Result<u64> {
        let (process, backlog) = (ring.process(), ring.backlog());
        for _ in 0..backlog.div_ceil(BATCH_BYTES) {
            ring.consume(BATCH_BYTES, |packets| {
                // Chunks are packed together, but reach the file before any event that names them.
                let (mut chunks, mut held) = (Vec::new(), Vec::new());
                for packet in packets {
                    match packet {
                        Ok(Packet::Chunk(hash, bytes)) => chunks.push((hash, bytes)),
                        Ok(Packet::Message(thread, message)) if chunks.is_empty() => {
                            self.take((process, thread), message)?
                        }
                        Ok(Packet::Message(thread, message)) => held.push((thread, message)),
                        Err(_) => self.note(Note::Loss(format!(
                            "process {process} overwrote the recorder's memory"
                        )))?,
                    }
                }
                self.writer.store_chunks(chunks)?;
                held.into_iter()
                    .try_for_each(|(thread, message)| self.take((process, thread), message))
            })?;
        }
        Ok(backlog)
    }

    fn take(&mut self, thread: (u32, u32), message: Message) -> Result<()> {
        match message {
            Message::Enter(call) => self.open.entry(thread).or_default().push((call, Vec::new())),
            // What a signal sets off can be seen by other threads before its call returns.
            Message::Command(command @ Command { op: Op::Signal { .. }, .. }) => {
                self.command(command)?
            }
            Message::Command(command) => {
                if let Some((_, commands)) =
                    self.open.get_mut(&thread).and_then(|calls| calls.last_mut())
                {
                    commands.push(command);
                }
            }
            Message::Return { returned, stack } => {
                if let Some((call, commands)) = self.open.get_mut(&thread).and_then(Vec::pop) {
                    self.close(
                        Call { returned: Some(returned), stack: call.stack.max(stack), ..call },
                        commands,
                    )?;
                }
            }
            Message::Object(object) => self.writer.push(&object)?,
            Message::Capture(capture) => self.writer.push(&capture)?,
            Message::Completion(completion) => self.writer.push(&completion)?,
            Message::Note(note) => self.note(note)?,
            Message::Stack { id, frames } => {
                let frames = frames.iter().flat_map(|frame| self.symbols.resolve(frame)).collect();
                self.note(Note::Stack(Stack { id, frames }))?;
            }
        }
        Ok(())
    }

    fn command(&mut self, mut command: Command) -> Result<()> {
        command.call = CallIndex(self.calls);
        if let Op::Dispatch(dispatch) = &mut command.op {
            dispatch.id = DispatchId(self.dispatches);
            self.dispatches += 1;
        }
        self.writer.push(&command)
    }

    fn close(&mut self, call: Call, commands: Vec<Command>) -> Result<()> {
        let failed = call.returned.as_ref().is_some_and(|returned| returned.status != 0);
        for command in commands {
            // A failed build is worth replaying, and what the host did stays done.
            if !failed
                || matches!(command.op, Op::Build(_))
                || (command.queue.0 == 0 && matches!(command.op, Op::Write { .. }))
            {
                self.command(Command {
                    blocking: command.blocking && call.returned.is_some(),
                    ..command
                })?;
            }
        }
        self.calls += 1;
        self.writer.push(&call)
    }

    /// Writes the calls of an ended process that will now never return.
    pub fn retire(&mut self, process: u32) -> Result<()> {
        let threads: Vec<_> =
            self.open.extract_if((process, 0)..=(process, u32::MAX), |_, _| true).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.1)
            .try_for_each(|(call, commands)| self.close(call, commands))
    }

    pub fn flush(&mut self, sealed: &mut dyn FnMut(u64, Seal)) -> Result<()> {
        self.open.retain(|_, calls| !calls.is_empty());
        self.writer
            .set_in_flight(self.open.values().flatten().map(|open| open.0.clone()).collect());
        self.writer.flush()?;
        sealed(self.writer.id(), self.writer.seal());
        Ok(())
    }
}
