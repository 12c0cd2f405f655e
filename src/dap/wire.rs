//! The protocol's messages on standard input and output.

use serde_json::{Value, json};
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

/// The most that one request may have.
const MOST_BYTES: u64 = 16 << 20;

fn read(input: &mut impl BufRead) -> io::Result<Option<Value>> {
    let mut length = None::<u64>;
    loop {
        let mut line = String::new();
        if input.take(1024).read_line(&mut line)? == 0 {
            return Ok(None);
        }
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                length = value.trim().parse().ok()
            }
            None if line.trim().is_empty() => break,
            _ => {}
        }
    }
    let length = length
        .filter(|&length| length <= MOST_BYTES)
        .ok_or(io::Error::other("a message has no Content-Length, or one above 16 MiB"))?;
    let mut body = vec![0; length as usize];
    input.read_exact(&mut body)?;
    Ok(Some(serde_json::from_slice(&body)?))
}

/// The requests as they come. One that asks to stop sets `interrupt` at once.
pub fn requests(interrupt: Arc<AtomicBool>, client: Client) -> Receiver<io::Result<Value>> {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        while let Some(request) = read(&mut input).transpose() {
            let stops = request.as_ref().map_or(true, |own| match own["command"].as_str() {
                Some("cancel") => own["arguments"]["requestId"]
                    .as_u64()
                    .is_none_or(|id| id == client.state().serving),
                command => matches!(command, Some("pause" | "disconnect" | "terminate")),
            });
            interrupt.fetch_or(stops, Relaxed);
            _ = sender.send(request);
        }
        interrupt.store(true, Relaxed);
    });
    receiver
}

#[derive(Default)]
pub struct State {
    sent: u64,
    /// The request that is being worked on.
    pub serving: u64,
}

/// The way to the editor, from any thread.
#[derive(Clone, Default)]
pub struct Client(Arc<Mutex<State>>);

impl Client {
    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn send(&self, mut message: Value) {
        let mut state = self.state();
        state.sent += 1;
        message["seq"] = state.sent.into();
        without_nulls(&mut message);
        let (body, mut out) = (message.to_string(), io::stdout().lock());
        // An editor that has gone shows as the end of its requests.
        _ = out
            .write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .and_then(|()| out.flush());
    }

    pub fn event(&self, event: &str, body: Value) {
        self.send(json!({ "type": "event", "event": event, "body": body }));
    }

    pub fn output(&self, category: &str, text: &str) {
        if !text.is_empty() {
            self.event(
                "output",
                json!({ "category": category, "output": crate::output::harmless(text) }),
            );
        }
    }

    pub fn respond(&self, request: &Value, result: anyhow::Result<Value>) {
        let mut response = json!({ "type": "response", "request_seq": request["seq"], "command": request["command"], "success": result.is_ok() });
        match result.map_err(|error| format!("{error:#}")) {
            Ok(body) => response["body"] = body,
            Err(text) => {
                response["message"] =
                    if text == "interrupted" { "cancelled" } else { &text }.into();
                response["body"] = json!({ "error": { "id": 1, "format": "{_text}", "variables": { "_text": text } } });
            }
        }
        self.send(response);
    }
}

/// What is optional in the protocol is left out. Only `dataId` may be null.
fn without_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, own| !own.is_null() || name == "dataId");
            fields.values_mut().for_each(without_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}
