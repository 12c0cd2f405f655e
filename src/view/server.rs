//! The server. It listens on the loopback address, and answers only what has its token.
//!
//! A replay can take long, so each kind of question has a thread, and a trace, of its own.

use super::pictures::Pictures;
use super::rows::Rows;
use super::steps::Stepper;
use super::{Query, differences, findings, first, page, summary, token};
use crate::opened::Opened;
use crate::start::Start;
use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use std::cell::LazyCell;
use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use tiny_http::{Header, Request, Response};

/// The most that a question may have.
const MOST_BYTES: u64 = 1 << 16;

pub struct Server {
    http: tiny_http::Server,
    token: String,
    pub url: String,
}

/// A question's name and parameters, and the way back.
type Asked = (String, Query, Request);

fn respond(request: Request, status: u16, kind: &str, body: Vec<u8>) {
    let headers = [
        ("Content-Type", kind),
        ("Cache-Control", "no-store"),
        ("X-Content-Type-Options", "nosniff"),
        ("Referrer-Policy", "no-referrer"),
        ("X-Frame-Options", "DENY"),
    ];
    let mut response =
        Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
    headers
        .iter()
        .flat_map(|(name, value)| Header::from_bytes(*name, *value))
        .for_each(|header| response.add_header(header));
    // The page may have gone.
    _ = request.respond(response);
}

fn answer(questions: Receiver<Asked>, mut work: impl FnMut(&str, &Query) -> Result<Vec<u8>>) {
    for (name, query, request) in questions {
        match work(&name, &query) {
            Ok(body) => respond(request, 200, "application/octet-stream", body),
            Err(error) => {
                respond(request, 422, "text/plain; charset=utf-8", format!("{error:#}").into())
            }
        }
    }
}

fn bytes(value: Result<Value>) -> Result<Vec<u8>> {
    Ok(value?.to_string().into())
}

fn failed<T>(made: &Result<T>) -> Result<&T> {
    made.as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// Answers the questions of one kind.
fn work(kind: usize, opened: &Opened, start: &Start, questions: Receiver<Asked>) {
    let run =
        LazyCell::new(|| opened.history().and_then(|history| Ok((history.survey()?, history))));
    let (found, compared) =
        (LazyCell::new(|| findings(opened, start)), LazyCell::new(|| differences(opened, start)));
    let (mut rows, mut pictures) = (Rows::default(), Pictures::default());
    let twin = if kind == 0 { start.run(opened).unwrap_or_default() } else { None };
    let mut stepper = Stepper::new(opened, start, &twin);
    answer(questions, |name, query| {
        let run = || failed(&run).map(|(survey, history)| (history, survey));
        match name {
            "summary" => bytes(summary(opened, start)),
            "first" => bytes(first(opened, start)),
            "findings" => bytes(failed(&found).cloned()),
            "differences" => bytes(failed(&compared).cloned()),
            "rows" => bytes(rows.rows(run()?, query)),
            "lanes" => bytes(rows.lanes(run()?.0)),
            "arguments" => bytes(super::pictures::arguments(run()?, query)),
            "bytes" => pictures.bytes(opened, start, run()?, query),
            "heat" => pictures.heat(opened, start, query),
            "source" => bytes(stepper.source(query)),
            _ => bytes(stepper.state(query)),
        }
    });
}

impl Server {
    pub fn new(port: u16) -> Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("can't listen on port {port}"))?;
        let (address, token) = (listener.local_addr()?, token()?);
        // Connections inherit this. Without it an answer of two packets waits 40 ms.
        let socket = TcpStream::from(OwnedFd::from(listener));
        socket.set_nodelay(true)?;
        let http = tiny_http::Server::from_listener(TcpListener::from(OwnedFd::from(socket)), None)
            .map_err(|error| anyhow!(error))?;
        Ok(Server { http, url: format!("http://{address}/{token}/"), token })
    }

    pub fn serve(self, trace: &Path, start: &Start) -> Result<()> {
        const KINDS: [&[&str]; 6] = [
            &["state", "source"],
            &["summary", "first", "lanes"],
            &["rows", "arguments"],
            &["bytes", "heat"],
            &["findings"],
            &["differences"],
        ];
        std::thread::scope(|scope| {
            let senders = Vec::from_iter((0..KINDS.len()).map(|kind| {
                let (sender, questions) = channel();
                scope.spawn(move || {
                    Opened::new(trace).map(|opened| work(kind, &opened, start, questions))
                });
                sender
            }));
            for mut request in self.http.incoming_requests() {
                let (given, name) =
                    request.url().trim_start_matches('/').split_once('/').unwrap_or_default();
                let differing = given
                    .bytes()
                    .zip(self.token.bytes())
                    .fold(given.len() ^ self.token.len(), |all, (a, b)| all | usize::from(a ^ b));
                let (name, kind) =
                    (name.to_owned(), KINDS.iter().position(|names| names.contains(&name)));
                match (differing, kind) {
                    (0, None) if name.is_empty() => respond(
                        request,
                        200,
                        "text/html; charset=utf-8",
                        page(&token()?, "").into(),
                    ),
                    (0, Some(kind)) => {
                        let query = serde_json::from_reader(std::io::BufReader::new(
                            request.as_reader().take(MOST_BYTES),
                        ))
                        .unwrap_or_default();
                        _ = senders[kind].send((name, Query(query), request));
                    }
                    _ => respond(
                        request,
                        403,
                        "text/plain",
                        "Open the address that `clrewind view` has printed.\n".into(),
                    ),
                }
            }
            Ok(())
        })
    }
}
