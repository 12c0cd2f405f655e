//! The editor's breakpoints. They are bound anew to each dispatch, whose program may be another.

use super::Adapter;
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

/// One breakpoint as the editor gave it.
pub struct Wanted {
    pub id: u64,
    /// The request that set it, and for one on a line its source.
    set: (String, Value),
    given: Value,
    /// Its number in the session, if it is bound.
    pub number: Option<u32>,
    pub reason: &'static str,
}

/// A hit count that no dispatch can make good.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadCount(String);

impl Adapter<'_> {
    /// Returns its number, and its line as the editor counts.
    fn bind(
        &mut self,
        (request, source): &(String, Value),
        given: &Value,
    ) -> Result<(u32, Option<i64>)> {
        let text = |name: &str| given[name].as_str().filter(|own| !own.trim().is_empty());
        let (session, condition) = (&mut self.console.session, text("condition"));
        let (number, line) = match request.as_str() {
            "setExceptionBreakpoints" => (session.add_catchpoint()?, None),
            "setDataBreakpoints" if text("hitCondition").is_some() => {
                bail!(BadCount("a data breakpoint takes a condition, but no hit count".into()))
            }
            "setDataBreakpoints" => {
                (session.add_watchpoint(text("dataId").unwrap_or_default(), condition)?, None)
            }
            "setFunctionBreakpoints" => (
                session
                    .add_breakpoint(text("name").unwrap_or_default().trim(), condition, false)?
                    .0,
                None,
            ),
            _ => {
                let (file, shift) = self
                    .files
                    .in_trace(source)
                    .context("the program of this dispatch does not have the text of this file")?;
                let line = given["line"].as_i64().unwrap_or(0) + self.line_shift + shift;
                let (number, line) =
                    session.add_breakpoint(&format!("{file}:{}", line.max(0)), condition, false)?;
                (number, line.map(|own| i64::from(own.number) - shift - self.line_shift))
            }
        };
        Ok(self
            .console
            .session
            .qualify(number, text("hitCondition"), text("logMessage"))
            .map(|()| (number, line))
            .map_err(|error| BadCount(error.to_string()))?)
    }

    fn rebind(&mut self, wanted: &mut Wanted) -> Value {
        wanted
            .number
            .take()
            .into_iter()
            .for_each(|number| self.console.session.remove_breakpoint(number));
        let bound = self.bind(&wanted.set, &wanted.given);
        wanted.number = bound.as_ref().ok().map(|own| own.0);
        match bound {
            Ok((_, line)) => {
                json!({ "id": wanted.id, "verified": true, "line": line, "source": wanted.set.1 })
            }
            Err(error) => {
                let reason = if error.is::<BadCount>() { "failed" } else { "pending" };
                json!({ "id": wanted.id, "verified": false, "message": error.to_string(), "reason": reason })
            }
        }
    }

    /// Any of the four requests that set breakpoints.
    pub(super) fn set_breakpoints(&mut self, request: &str, arguments: &Value) -> Value {
        let source = &arguments["source"];
        source["path"].as_str().into_iter().for_each(|path| self.files.learn(path.as_ref()));
        let is_replaced = |own: &mut Wanted| {
            own.set.0 == request
                && ["path", "sourceReference"].iter().all(|key| {
                    own.set.1[key].as_u64().unwrap_or(0) == source[key].as_u64().unwrap_or(0)
                        && own.set.1[key].as_str() == source[key].as_str()
                })
        };
        self.wanted
            .extract_if(.., is_replaced)
            .flat_map(|own| own.number)
            .for_each(|number| self.console.session.remove_breakpoint(number));
        let lines = arguments["lines"]
            .as_array()
            .map(|all| all.iter().map(|line| json!({ "line": line })).collect());
        let all: Vec<Value> = arguments["breakpoints"]
            .as_array()
            .or(arguments["filters"].as_array())
            .cloned()
            .or(lines)
            .unwrap_or_default();
        let reason = match request {
            "setDataBreakpoints" => "data breakpoint",
            "setFunctionBreakpoints" => "function breakpoint",
            "setExceptionBreakpoints" => "exception",
            _ => "breakpoint",
        };
        let add = |given| {
            self.last_id += 1;
            let mut wanted = Wanted {
                id: self.last_id,
                set: (request.into(), source.clone()),
                given,
                number: None,
                reason,
            };
            let answer = self.rebind(&mut wanted);
            self.wanted.push(wanted);
            answer
        };
        json!({ "breakpoints": Vec::from_iter(all.into_iter().map(add)) })
    }

    /// Call when the dispatch has changed.
    pub(super) fn rebind_lines(&mut self) {
        self.files.set_traced(self.console.session.files());
        let mut all = std::mem::take(&mut self.wanted);
        for wanted in
            all.iter_mut().filter(|own| own.reason == "breakpoint" || own.number.is_none())
        {
            let (was_bound, breakpoint) = (wanted.number.is_some(), self.rebind(wanted));
            if was_bound != wanted.number.is_some() {
                self.client
                    .event("breakpoint", json!({ "reason": "changed", "breakpoint": breakpoint }));
            }
        }
        self.wanted = all;
    }

    /// The functions that the breakpoints on lines lie in, if none of those is bound.
    pub(super) fn functions_elsewhere(&self) -> Vec<String> {
        let lines = self.wanted.iter().filter(|own| own.reason == "breakpoint");
        let function = |own: &Wanted| {
            self.files
                .function_at(&own.set.1, (own.given["line"].as_i64()? + self.line_shift) as usize)
        };
        if lines.clone().any(|own| own.number.is_some()) {
            Vec::new()
        } else {
            lines.filter_map(function).collect()
        }
    }
}
