//! Threads, frames, variables and memory. A thread is a work-item of the current work-group.

use super::Adapter;
use anyhow::{Context, Result};
use base64::prelude::*;
use clrewind_debug::{Entry, Session, StepIndex};
use clrewind_format::log::Role;
use clrewind_format::{commas, volume};
use serde_json::{Value, json};

/// The most elements in one answer, and the most bytes.
const MOST_ELEMENTS: u64 = 10_000;
const MOST_BYTES: u64 = 1 << 20;

/// One frame of one work-item.
#[derive(Clone, Copy)]
pub struct Frame {
    item: [u64; 3],
    step: u64,
    depth: usize,
}

/// What a number that the editor has been given stands for, until the next move.
#[derive(Clone)]
pub enum Handle {
    Frame(Frame),
    Scope(Frame, Role),
    Value(Frame, String),
}

impl Adapter<'_> {
    pub(super) fn thread(&self) -> u64 {
        let session = &self.console.session;
        session
            .log()
            .and_then(|log| log.index_of(session.location().item))
            .map_or(1, |index| u64::from(index) + 1)
    }

    pub(super) fn item_of(&self, thread: &Value) -> Option<[u64; 3]> {
        let (log, index) = (self.console.session.log()?, thread.as_u64()?.checked_sub(1)?);
        (index < volume(log.range.size_of(log.group))).then(|| log.item_at(index as u32))
    }

    pub(super) fn threads(&self) -> Value {
        let Some(log) = self.console.session.log() else {
            return json!({ "threads": [{ "id": 1, "name": "host" }] });
        };
        let thread = |index| json!({ "id": index + 1, "name": format!("work-item {}", commas(log.range.used(&log.item_at(index)))) });
        json!({ "threads": Vec::from_iter((0..volume(log.range.size_of(log.group)) as u32).map(thread)) })
    }

    fn give(&mut self, handle: Handle) -> usize {
        self.handles.push(handle);
        self.first_handle + self.handles.len()
    }

    fn handle(&self, number: &Value) -> Result<Handle> {
        let index =
            number.as_u64().and_then(|own| (own as usize).checked_sub(self.first_handle + 1));
        index.and_then(|own| self.handles.get(own)).cloned().context("that is of an earlier stop")
    }

    /// The frame with this number; with none, the selected one.
    fn frame(&self, number: &Value) -> Result<Frame> {
        let at = self.console.session.location();
        Ok(match number.is_null() || number == 0 {
            true => Frame {
                item: at.item,
                step: at.step,
                depth: self
                    .console
                    .session
                    .backtrace()
                    .iter()
                    .position(|own| *own == at)
                    .unwrap_or(0),
            },
            false => match self.handle(number)? {
                Handle::Frame(frame) | Handle::Scope(frame, _) | Handle::Value(frame, _) => frame,
            },
        })
    }

    /// Makes a frame the session's own.
    pub(super) fn enter(&mut self, number: &Value) -> Result<()> {
        let (frame, session) = (self.frame(number)?, &mut self.console.session);
        if let Some(dispatch) = session.log().map(|log| log.dispatch) {
            (frame.item != session.location().item)
                .then(|| session.jump(dispatch, Some(frame.item), StepIndex(frame.step)))
                .transpose()?;
            session.select_frame(frame.depth)?;
        }
        Ok(())
    }

    fn at<T>(
        &mut self,
        frame: Frame,
        work: impl FnOnce(&mut Session) -> clrewind_debug::Result<T>,
    ) -> Result<T> {
        Ok(self.console.session.visit(frame.item, Some(StepIndex(frame.step)), |session| {
            session.select_frame(frame.depth).and_then(|()| work(session))
        })?)
    }

    pub(super) fn stack_trace(&mut self, arguments: &Value) -> Result<Value> {
        let item =
            self.item_of(&arguments["threadId"]).unwrap_or(self.console.session.location().item);
        let stack = self.console.session.visit(item, None, |session| Ok(session.backtrace()))?;
        let [first, most] =
            ["startFrame", "levels"].map(|name| arguments[name].as_u64().unwrap_or(0) as usize);
        let frames = stack.iter().enumerate().skip(first).take(if most == 0 { usize::MAX } else { most }).map(|(depth, at)| {
            let (source, line) = self.files.in_editor(&at.file, at.line);
            let name = at.call.map_or(at.function.clone(), |call| format!("{} (call {call}, {}:{})", at.function, at.file, at.line));
            let (line, column) = if source.is_null() { (0, 0) } else { (line - self.line_shift, 1 - self.column_shift) };
            json!({ "id": self.give(Handle::Frame(Frame { item, step: at.step, depth })), "name": name, "source": source, "line": line, "column": column })
        });
        Ok(json!({ "stackFrames": Vec::from_iter(frames), "totalFrames": stack.len() }))
    }

    pub(super) fn scopes(&mut self, arguments: &Value) -> Result<Value> {
        let (frame, is_inside) =
            (self.frame(&arguments["frameId"])?, self.console.session.log().is_some());
        let all = [
            ("Locals", Some("locals"), Role::Local),
            ("Arguments", Some("arguments"), Role::Parameter),
            ("Program", None, Role::Program),
        ];
        let scope = |(name, hint, role)| json!({ "name": name, "presentationHint": hint, "variablesReference": self.give(Handle::Scope(frame, role)), "expensive": false });
        Ok(json!({ "scopes": Vec::from_iter(all.into_iter().filter(|_| is_inside).map(scope)) }))
    }

    fn variable(&mut self, frame: Frame, entry: Entry) -> Value {
        let reference = if entry.named + entry.indexed > 0 {
            self.give(Handle::Value(frame, entry.expression.clone()))
        } else {
            0
        };
        let other = self
            .is_against
            .then(|| {
                self.at(frame, |session| Ok(session.other_side(&entry.expression))).ok().flatten()
            })
            .flatten();
        let text = other
            .filter(|own| *own != entry.text)
            .map_or(entry.text.clone(), |own| format!("{}  |  {own}", entry.text));
        // Each work-item has its own view of memory.
        let is_own = frame.item == self.console.session.location().item;
        let whose = if is_own { String::new() } else { format!("@{}", commas(&frame.item)) };
        json!({
            "name": entry.name, "value": text, "type": entry.ty, "evaluateName": entry.expression, "variablesReference": reference,
            "namedVariables": (entry.named > 0).then_some(entry.named), "indexedVariables": (entry.indexed > 0).then_some(entry.indexed.min(i32::MAX as u64)),
            "memoryReference": entry.address.map(|own| format!("{own:#x}{whose}")),
        })
    }

    pub(super) fn variables(&mut self, arguments: &Value) -> Result<Value> {
        let (frame, start) = (
            self.frame(&arguments["variablesReference"])?,
            arguments["start"].as_u64().unwrap_or(0),
        );
        let count = arguments["count"]
            .as_u64()
            .filter(|&count| count > 0)
            .unwrap_or(MOST_ELEMENTS)
            .min(MOST_ELEMENTS);
        let range =
            start..start.saturating_add(if arguments["filter"] == "named" { 0 } else { count });
        let mut entries = match self.handle(&arguments["variablesReference"])? {
            Handle::Scope(_, role) => self.at(frame, |session| session.scope(role))?,
            Handle::Value(_, expression) => {
                self.at(frame, |session| session.parts(&expression, range))?
            }
            Handle::Frame(_) => Vec::new(),
        };
        entries.retain(|own| arguments["filter"] != "indexed" || own.name.starts_with('['));
        Ok(
            json!({ "variables": Vec::from_iter(entries.into_iter().map(|own| self.variable(frame, own))) }),
        )
    }

    pub(super) fn evaluate(&mut self, arguments: &Value) -> Result<Value> {
        let (frame, expression) = (
            self.frame(&arguments["frameId"])?,
            arguments["expression"].as_str().unwrap_or_default(),
        );
        let entry = self.at(frame, |session| session.describe("", expression))?;
        let mut answer = self.variable(frame, entry);
        answer["result"] = answer["value"].take();
        (answer["name"], answer["evaluateName"]) = (Value::Null, Value::Null);
        Ok(answer)
    }

    pub(super) fn data_breakpoint_info(&mut self, arguments: &Value) -> Result<Value> {
        let (name, parent) =
            (arguments["name"].as_str().unwrap_or_default(), &arguments["variablesReference"]);
        let expression = match self.handle(parent) {
            Ok(Handle::Value(_, whole)) => {
                format!("({whole}){}{name}", if name.starts_with('[') { "" } else { "." })
            }
            _ => name.into(),
        };
        let frame = self.frame(if parent.as_u64().is_some_and(|own| own > 0) {
            parent
        } else {
            &arguments["frameId"]
        })?;
        Ok(match self.at(frame, |session| session.describe("", &expression)) {
            Ok(_) => {
                json!({ "dataId": expression, "description": expression, "accessTypes": ["write"] })
            }
            Err(error) => json!({ "dataId": null, "description": error.to_string() }),
        })
    }

    pub(super) fn read_memory(&mut self, arguments: &Value) -> Result<Value> {
        let (reference, session) =
            (arguments["memoryReference"].as_str().unwrap_or_default(), &mut self.console.session);
        let (reference, whose) = reference.split_once('@').unwrap_or((reference, ""));
        let address = u64::from_str_radix(reference.trim_start_matches("0x"), 16)
            .ok()
            .context("that is no memory reference")?
            .wrapping_add_signed(arguments["offset"].as_i64().unwrap_or(0));
        let (item, count) = (
            crate::cli::ids(whose).unwrap_or(session.location().item),
            arguments["count"].as_u64().unwrap_or(0).min(MOST_BYTES),
        );
        let cells = session.visit(item, None, |session| session.read_memory(address, count))?;
        let known = Vec::from_iter(cells.iter().map_while(|own| *own));
        let unreadable = cells[known.len()..].iter().take_while(|own| own.is_none()).count();
        Ok(
            json!({ "address": format!("{address:#x}"), "data": BASE64_STANDARD.encode(known), "unreadableBytes": (unreadable > 0).then_some(unreadable) }),
        )
    }
}
