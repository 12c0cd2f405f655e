//! `clrewind dap`: the editor's front end. It turns the protocol's requests into the session's.

mod breakpoints;
mod files;
mod launch;
mod values;
mod wire;

use crate::cli::Which;
use crate::opened::Opened;
use crate::output::Meter;
use crate::start::Start;
use anyhow::{Context, Result, anyhow, bail};
use clrewind_debug::{Console, Location, Reason, Reply};
use clrewind_format::DispatchId;
use launch::Launch;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wire::Client;

/// The requests that move, and the commands that they are.
const MOTIONS: [(&str, &str); 6] = [
    ("continue", "continue"),
    ("next", "next"),
    ("stepIn", "step"),
    ("stepOut", "finish"),
    ("stepBack", "reverse-next"),
    ("reverseContinue", "reverse-continue"),
];

fn capabilities() -> Value {
    let supported = "ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints HitConditionalBreakpoints EvaluateForHovers StepBack \
        CompletionsRequest ExceptionInfoRequest LogPoints DataBreakpoints ReadMemoryRequest CancelRequest ClipboardContext";
    let mut all: Value =
        supported.split(' ').map(|name| (format!("supports{name}"), true)).collect();
    all["exceptionBreakpointFilters"] = json!([{
        "filter": "findings", "label": "Findings", "description": "Stop where `clrewind check` finds a fault of this work-item", "default": false,
    }]);
    all
}

/// Tells the editor of a worker's progress.
fn meter(client: &Client) -> Meter {
    let (client, is_open) = (client.clone(), std::cell::Cell::new(false));
    Meter::to(move |progress| {
        let (event, mut body) = match (is_open.replace(progress.is_some()), progress) {
            (false, None) => return,
            (false, Some(_)) => (
                "progressStart",
                json!({ "title": "clrewind", "cancellable": true, "requestId": client.state().serving }),
            ),
            (true, Some(_)) => ("progressUpdate", json!({})),
            (true, None) => ("progressEnd", json!({})),
        };
        (body["progressId"], body["message"]) =
            ("replay".into(), json!(progress.map(|own| &own.text)));
        body["percentage"] =
            json!(progress.and_then(|own| own.count).map(|(done, all)| 100 * done / all.max(1)));
        client.event(event, body);
    })
}

pub struct Adapter<'a> {
    client: Client,
    opened: &'a Opened,
    launch: Launch,
    console: Console<'a>,
    files: files::Files,
    wanted: Vec<breakpoints::Wanted>,
    last_id: u64,
    handles: Vec<values::Handle>,
    /// The number of those that are gone.
    first_handle: usize,
    /// 1 where the editor counts from 0.
    line_shift: i64,
    column_shift: i64,
    is_against: bool,
    /// The dispatch that the breakpoints are bound to.
    bound: Option<DispatchId>,
    /// The kind of the last stop, and what was said of it.
    exception: (&'static str, String),
}

impl Adapter<'_> {
    fn follow_dispatch(&mut self) {
        let now = self.console.session.log().map(|log| log.dispatch);
        if now.is_some() && std::mem::replace(&mut self.bound, now) != now {
            self.rebind_lines();
        }
    }

    /// Tells the editor where a command has led.
    fn stopped(&mut self, reply: &Reply) {
        self.first_handle += std::mem::take(&mut self.handles).len();
        self.client.output("console", &std::mem::take(&mut self.console.session.printed));
        let number =
            if let Some(Reason::Breakpoint(number) | Reason::Watchpoint(number)) = reply.reason {
                Some(number)
            } else {
                None
            };
        let hit = self
            .wanted
            .iter()
            .find(|own| own.number.is_some() && own.number == number)
            .map(|own| (own.id, own.reason));
        self.follow_dispatch();
        let (reason, description) = match reply.reason {
            None => ("pause", None),
            Some(Reason::Start) => ("entry", Some("Start of the work-item")),
            Some(Reason::End) => ("end", Some("End of the work-item")),
            Some(Reason::Step) => ("step", None),
            Some(Reason::Breakpoint(_)) => (hit.map_or("breakpoint", |own| own.1), None),
            Some(Reason::Watchpoint(_)) => ("data breakpoint", None),
            Some(Reason::Fault | Reason::Finding | Reason::Difference) => ("exception", None),
        };
        let said = reply.text.lines().filter(|line| {
            ["Fault", "Finding", "Differs"].iter().any(|word| line.starts_with(word))
        });
        self.exception = (reply.reason.map_or("", Reason::name), Vec::from_iter(said).join("\n"));
        self.client.event("stopped", json!({
            "reason": reason, "description": description, "threadId": self.thread(), "allThreadsStopped": true,
            "text": Some(&self.exception.1).filter(|own| !own.is_empty()), "hitBreakpointIds": hit.map(|own| [own.0]),
        }));
    }

    fn travel(&mut self, command: &str) {
        let (before, reply) =
            (self.console.session.location().dispatch, self.console.execute(command));
        let is_notable = before != reply.at.dispatch
            || reply.at.call.is_some()
            || matches!(reply.reason, Some(Reason::Watchpoint(_) | Reason::End));
        self.client.output("console", if is_notable { &reply.text } else { "" });
        reply
            .error
            .iter()
            .filter(|own| *own != "interrupted")
            .for_each(|error| self.client.output("stderr", &format!("{error}\n")));
        self.stopped(&reply);
    }

    /// With no dispatch asked for, a breakpoint in another kernel leads to that.
    fn begin(&mut self) {
        let is_open = self.launch.place.dispatch.is_none() && self.launch.place.kernel.is_none();
        let first = |kernel| {
            Start { which: Which { dispatch: None, kernel: Some(kernel) }, ..Start::default() }
                .dispatch(self.opened)
                .ok()
        };
        if let Some(dispatch) =
            self.functions_elsewhere().into_iter().filter(|_| is_open).find_map(first)
        {
            let item = self.launch.start().ok().and_then(|own| own.item);
            let switched = self.console.session.switch(dispatch, item);
            switched
                .err()
                .iter()
                .for_each(|error| self.client.output("stderr", &format!("{error}\n")));
            self.follow_dispatch();
        }
        self.client.output("console", &self.console.session.describe_log());
        let stays =
            self.launch.stop_on_entry.unwrap_or(self.wanted.iter().all(|own| own.number.is_none()));
        self.travel(if stays && self.console.session.log().is_some() {
            "goto 0"
        } else if stays {
            ""
        } else {
            "continue"
        });
    }

    /// A command of the terminal, or else an expression. Returns the reply too if it has moved.
    fn command(&mut self, arguments: &Value) -> Result<(Value, Option<Reply>)> {
        let line = arguments["expression"].as_str().unwrap_or_default();
        let line = line.strip_prefix("-exec ").unwrap_or(line);
        // A variable's name counts before a command's abbreviation, such as `n` or `i`.
        if let Ok(value) =
            self.evaluate(&json!({ "expression": line, "frameId": arguments["frameId"] }))
        {
            return Ok((value, None));
        }
        self.enter(&arguments["frameId"])?;
        let (before, reply): (Location, _) =
            (self.console.session.location(), self.console.execute(line));
        match &reply.error {
            Some(error) if !Console::knows(line) => {
                return self
                    .evaluate(&json!({ "expression": line }))
                    .map(|own| (own, None))
                    .context(error.clone());
            }
            Some(error) if reply.at == before => bail!("{error}"),
            _ => {}
        }
        reply.quits.then(|| self.client.event("terminated", Value::Null));
        let text = crate::output::harmless(reply.error.as_ref().unwrap_or(&reply.text).trim_end())
            .into_owned();
        Ok((
            json!({ "result": text, "variablesReference": 0 }),
            Some(reply).filter(|own| own.reason.is_some() || own.error.is_some()),
        ))
    }

    fn answer(&mut self, command: &str, arguments: &Value) -> Result<Value> {
        Ok(match command {
            "setBreakpoints"
            | "setFunctionBreakpoints"
            | "setDataBreakpoints"
            | "setExceptionBreakpoints" => self.set_breakpoints(command, arguments),
            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(arguments)?,
            "scopes" => self.scopes(arguments)?,
            "variables" => self.variables(arguments)?,
            "evaluate" => self.evaluate(arguments)?,
            "dataBreakpointInfo" => self.data_breakpoint_info(arguments)?,
            "readMemory" => self.read_memory(arguments)?,
            "source" => {
                json!({ "content": self.files.text(arguments).or(self.files.text(&arguments["source"])).context("there is no such source")?, "mimeType": "text/x-c" })
            }
            "exceptionInfo" => {
                json!({ "exceptionId": self.exception.0, "description": self.exception.1, "breakMode": "always" })
            }
            "completions" => {
                let typed = arguments["column"].as_i64().unwrap_or(1) + self.column_shift - 1;
                let line: String = arguments["text"]
                    .as_str()
                    .unwrap_or_default()
                    .chars()
                    .take(typed as usize)
                    .collect();
                let (start, words) = self.console.complete(&line);
                let start = line[..start].chars().count() as i64;
                let target = |word| json!({ "label": word, "start": start + 1 - self.column_shift, "length": line.chars().count() as i64 - start });
                json!({ "targets": Vec::from_iter(words.into_iter().map(target)) })
            }
            "cancel" | "pause" => Value::Null,
            _ => bail!("clrewind does not have the request `{command}`"),
        })
    }

    fn serve(&mut self, request: &Value) {
        let (command, arguments) =
            (request["command"].as_str().unwrap_or_default(), &request["arguments"]);
        if let Some((_, motion)) = MOTIONS.iter().find(|own| own.0 == command) {
            self.client.respond(
                request,
                Ok(json!({ "allThreadsContinued": (command == "continue").then_some(true) })),
            );
            let item = self
                .item_of(&arguments["threadId"])
                .filter(|&own| own != self.console.session.location().item);
            item.into_iter().for_each(|item| _ = self.console.session.switch_item(item));
            _ = self.console.session.select_frame(0);
            self.travel(motion);
        } else if command == "configurationDone" {
            self.client.respond(request, Ok(Value::Null));
            self.begin();
        } else if command == "evaluate" && arguments["context"] == "repl" {
            let (body, moved) = self
                .command(arguments)
                .map_or_else(|error| (Err(error), None), |own| (Ok(own.0), own.1));
            self.client.respond(request, body);
            moved.iter().for_each(|reply| self.stopped(reply));
        } else {
            let body = self.answer(command, arguments);
            self.client.respond(request, body);
        }
    }
}

/// Serves a `launch` and all that follows it. `editor` is what `initialize` said.
fn debug(
    launch: &Value,
    editor: &Value,
    client: &Client,
    interrupt: &Arc<AtomicBool>,
    next: &mut dyn FnMut() -> Option<Value>,
) -> Result<()> {
    let given: Launch = serde_json::from_value(launch["arguments"].clone())?;
    let start = given.start()?;
    let opened =
        Opened { interrupt: interrupt.clone(), ..Opened::new(&given.trace(client, interrupt)?)? };
    let (run, meter) = (
        start.run(&opened)?,
        if editor["supportsProgressReporting"] == true { meter(client) } else { Meter::hidden() },
    );
    let mut console = start.open(&opened, &run, meter)?;
    console
        .session
        .take_notes()
        .iter()
        .for_each(|note| client.output("stderr", &format!("{note}\n")));
    let [line_shift, column_shift] =
        ["linesStartAt1", "columnsStartAt1"].map(|name| i64::from(editor[name] == false));
    let (mut files, wanted, handles, exception) = <(files::Files, _, _, _)>::default();
    given.sources.iter().for_each(|path| files.learn(path));
    let mut adapter = Adapter {
        client: client.clone(),
        opened: &opened,
        launch: given,
        console,
        files,
        wanted,
        last_id: 0,
        handles,
        first_handle: 0,
        line_shift,
        column_shift,
        is_against: start.against.is_some(),
        bound: None,
        exception,
    };
    adapter.follow_dispatch();
    client.respond(launch, Ok(Value::Null));
    client.event("initialized", Value::Null);
    std::iter::from_fn(next).for_each(|request| adapter.serve(&request));
    Ok(())
}

pub fn serve() -> Result<u8> {
    let (client, interrupt, mut editor) =
        (Client::default(), Arc::<AtomicBool>::default(), Value::Null);
    let (requests, mut failure, mut has_ended) =
        (wire::requests(interrupt.clone(), client.clone()), None, false);
    let mut next = || {
        let request = (!has_ended)
            .then(|| requests.recv().ok())
            .flatten()?
            .map_err(|error| failure = Some(error))
            .ok();
        has_ended = request.as_ref().is_none_or(|own| own["command"] == "disconnect");
        request.iter().filter(|_| has_ended).for_each(|own| client.respond(own, Ok(Value::Null)));
        let request = request.filter(|_| !has_ended)?;
        client.state().serving = request["seq"].as_u64().unwrap_or(0);
        interrupt
            .fetch_and(request["command"] != "cancel" && request["command"] != "pause", Relaxed);
        Some(request)
    };
    while let Some(request) = next() {
        match request["command"].as_str() {
            Some("initialize") => {
                editor = request["arguments"].clone();
                client.respond(&request, Ok(capabilities()));
            }
            Some("launch" | "attach") => debug(&request, &editor, &client, &interrupt, &mut next)
                .unwrap_or_else(|error| client.respond(&request, Err(error))),
            Some("cancel") => client.respond(&request, Ok(Value::Null)),
            _ => client.respond(&request, Err(anyhow!("`launch` comes first"))),
        }
    }
    failure.map_or(Ok(0), |error| Err(error.into()))
}
