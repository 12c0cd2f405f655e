//! gdb's commands over a [`Session`]. Every front end passes lines here.

mod breakpoints;
mod commands;
mod host;
mod inspect;
mod questions;
mod travel;

use crate::{Location, Reason, Result, Session, Shown, invalid};
use clrewind_format::log::{Line, Outcome};
use commands::{COMMANDS, Command};
use serde::ser::{Serialize, SerializeMap, Serializer};
pub(crate) use travel::provenance;

/// The answer to one command.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The command as it was given.
    pub command: String,
    /// Where the user is after it.
    pub at: Location,
    /// How the instrumented run compares with the plain one; none at one of the host's calls.
    pub outcome: Option<Outcome>,
    /// Whether a suppressed access came before this step.
    pub is_past_fault: bool,
    /// Why a command that moves stopped.
    pub reason: Option<Reason>,
    /// The value that was asked for.
    pub value: Option<Shown>,
    /// More about it, in a form that depends on the command.
    pub details: Option<Shown>,
    /// What went wrong.
    pub error: Option<String>,
    /// The answer as text, each line with its end.
    pub text: String,
    /// Whether the user wants to leave.
    pub quits: bool,
}

impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        map.serialize_entry("command", &self.command)?;
        map.serialize_entry("at", &self.at)?;
        map.serialize_entry("outcome", &self.outcome.map(Outcome::name))?;
        map.serialize_entry("reason", &self.reason.map(Reason::name))?;
        map.serialize_entry("value", &self.value)?;
        map.serialize_entry("unavailable", &self.value.as_ref().and_then(Shown::unavailable))?;
        if let Some(details) = &self.details {
            map.serialize_entry("details", details)?;
        }
        map.serialize_entry("past_fault", &self.is_past_fault)?;
        map.serialize_entry("error", &self.error)?;
        map.serialize_entry("text", &self.text)?;
        map.end()
    }
}

/// What a handler returns.
#[derive(Default)]
struct Answer {
    reason: Option<Reason>,
    value: Option<Shown>,
    details: Option<Shown>,
    text: String,
    quits: bool,
}

impl From<String> for Answer {
    fn from(text: String) -> Answer {
        Answer { text, ..Answer::default() }
    }
}

/// A session, with what only commands remember.
pub struct Console<'a> {
    /// The session.
    pub session: Session<'a>,
    /// The expressions shown at every stop, with their numbers.
    displays: Vec<(u32, String)>,
    last_display: u32,
    /// The lines that `list` showed last.
    listed: Option<(Line, u32)>,
    /// What an empty line repeats.
    repeated: Option<String>,
}

/// The command that `word` names, else those that start with it.
fn candidates(word: &str) -> Vec<&'static Command> {
    let named =
        COMMANDS.iter().find(|command| command.name == word || command.aliases.contains(&word));
    let begun = || {
        COMMANDS
            .iter()
            .filter(|command| !word.is_empty() && command.name.starts_with(word))
            .collect()
    };
    named.map_or_else(begun, |command| vec![command])
}

fn find(word: &str) -> Result<&'static Command> {
    match candidates(word)[..] {
        [only] => Ok(only),
        [] => invalid(format!("there is no command `{word}`; try `help`")),
        ref several => invalid(format!(
            "`{word}` could be {}",
            several.iter().map(|command| command.name).collect::<Vec<_>>().join(", ")
        )),
    }
}

/// A line's command word, and the rest.
fn split(line: &str) -> (&str, &str) {
    let end = line.find(|c: char| !c.is_ascii_alphabetic() && c != '-').unwrap_or(line.len());
    (&line[..end], line[end..].trim())
}

impl<'a> Console<'a> {
    /// Takes over `session`.
    pub fn new(session: Session<'a>) -> Self {
        Console { session, displays: Vec::new(), last_display: 0, listed: None, repeated: None }
    }

    /// Whether `line` starts with a command, or with the start of some.
    pub fn knows(line: &str) -> bool {
        !candidates(split(line.trim()).0).is_empty()
    }

    /// Runs one line. An empty one repeats the last motion or listing.
    pub fn execute(&mut self, line: &str) -> Reply {
        let given = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
        let line = if given.is_empty() {
            self.repeated.clone().unwrap_or_default()
        } else {
            given.to_owned()
        };
        self.session.source.interrupt().store(false, std::sync::atomic::Ordering::Relaxed);
        self.session.notes.clear();
        let result = match split(&line) {
            _ if line.is_empty() || line.starts_with('#') => Ok(Answer::default()),
            ("", _) => invalid(format!("there is no command `{line}`; try `help`")),
            (word, rest) => find(word).and_then(|command| {
                self.repeated = command.repeats.then(|| {
                    if command.name == "list" && rest != "-" { "list".into() } else { line.clone() }
                });
                (command.run)(self, rest)
            }),
        };
        let (answer, error) = result.map_or_else(
            |error| (Answer::default(), Some(error.to_string())),
            |answer| (answer, None),
        );
        let Answer { reason, value, details, text, quits } = answer;
        let (at, outcome, is_past_fault) = (
            self.session.location(),
            self.session.log().map(|log| log.outcome),
            self.session.is_past_fault(),
        );
        Reply {
            command: given.to_owned(),
            at,
            outcome,
            is_past_fault,
            reason,
            value,
            details,
            error,
            text,
            quits,
        }
    }

    /// The words that could finish `line`, and the offset at which they start.
    pub fn complete(&self, line: &str) -> (usize, Vec<String>) {
        let (word, inside) = (split(line.trim_start()).0, self.session.inside().ok());
        let table = inside.map(|inside| inside.table());
        let is_first = line.trim_start() == word;
        let start = if is_first {
            line.len() - word.len()
        } else {
            line.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()
        };
        let mut words: Vec<&str> = match find(word).map_or("", |command| command.name) {
            name if is_first || name == "help" => {
                COMMANDS.iter().map(|command| command.name).collect()
            }
            "info" => inspect::SUBJECTS.to_vec(),
            "break" | "tbreak" | "list" if !line.contains(" if ") => table
                .iter()
                .flat_map(|table| &table.functions)
                .map(|function| function.name.as_str())
                .collect(),
            _ if line[..start].ends_with(['.', '>']) => {
                let records = table.iter().flat_map(|table| &table.types).filter_map(|ty| {
                    if let clrewind_format::log::Shape::Record(members) = &ty.shape {
                        Some(members)
                    } else {
                        None
                    }
                });
                records.flatten().map(|member| member.name.as_str()).collect()
            }
            _ => (inside
                .iter()
                .map(|inside| (inside.table(), inside.statement(inside.frame).scope)))
            .flat_map(|(table, scope)| table.visible(scope).map(|id| table[id].name.as_str()))
            .collect(),
        };
        words.retain(|word| !word.is_empty() && word.starts_with(&line[start..]));
        words.sort_unstable();
        words.dedup();
        (start, words.into_iter().map(str::to_owned).collect())
    }
}

/// Reads a number, or takes `default` where none is given.
fn number<T: std::str::FromStr>(text: &str, default: Option<T>, what: &str) -> Result<T> {
    match (text, default) {
        ("", Some(default)) => Ok(default),
        ("", None) => invalid(format!("{what} is missing")),
        _ => text.parse().or_else(|_| invalid(format!("`{text}` is not {what}"))),
    }
}

/// Splits `text` at the first `word` that stands by itself.
fn split_at_word<'t>(text: &'t str, word: &str) -> (&'t str, Option<&'t str>) {
    let stands = |at: &usize| {
        (*at == 0 || text[..*at].ends_with([' ', '\t']))
            && !text[at + word.len()..]
                .starts_with(|c: char| c.is_alphanumeric() || "_.:/[".contains(c))
    };
    let found = text.match_indices(word).map(|found| found.0).find(stands);
    found.map_or((text, None), |at| (text[..at].trim(), Some(text[at + word.len()..].trim())))
}

fn record<const N: usize>(fields: [(&str, Shown); N]) -> Shown {
    Shown::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
}

fn int(number: impl Into<i128>) -> Shown {
    Shown::Int(number.into(), 8)
}
