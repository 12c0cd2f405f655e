//! The user's files, and where their text lies in the trace's.

use clrewind_format::lex;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A larger file is not looked for.
const MOST_BYTES: u64 = 16 << 20;

/// Where a file's text lies.
struct Match {
    file: usize,
    /// Its lines there, without the empty ones at its ends.
    lines: std::ops::Range<i64>,
    /// What to add to a line of it.
    shift: i64,
}

#[derive(Default)]
pub struct Files {
    /// The name and the text of each file of the current kernel.
    traced: Vec<(String, String)>,
    /// The text of each of the user's files.
    known: BTreeMap<PathBuf, (String, Option<Match>)>,
    /// The names and texts that the editor has been given a number for.
    served: Vec<(String, String)>,
}

fn joined<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(lines.map(|line| line.trim_start_matches('\u{FEFF}').trim_end())).join("\n")
}

impl Files {
    fn find(&self, text: &str) -> Option<Match> {
        let (core, breaks) = (text.trim(), |text: &str| text.matches('\n').count() as i64);
        let (file, at) =
            self.traced.iter().enumerate().find_map(|(file, own)| {
                Some((file, own.1.find(core).filter(|_| !core.is_empty())?))
            })?;
        let first = breaks(&self.traced[file].1[..at]) + 1;
        Some(Match {
            file,
            lines: first..first + breaks(core) + 1,
            shift: first - 1 - breaks(&text[..text.len() - text.trim_start().len()]),
        })
    }

    pub fn set_traced(&mut self, files: Vec<(String, Vec<String>)>) {
        self.traced = files
            .into_iter()
            .map(|(name, lines)| (name, joined(lines.iter().map(String::as_str))))
            .collect();
        let found = Vec::from_iter(self.known.values().map(|own| self.find(&own.0)));
        self.known.values_mut().zip(found).for_each(|(own, found)| own.1 = found);
    }

    /// Reads one of the user's files, anew.
    pub fn learn(&mut self, path: &Path) {
        let bytes = path
            .metadata()
            .is_ok_and(|own| own.is_file() && own.len() <= MOST_BYTES)
            .then(|| std::fs::read(path).ok())
            .flatten();
        let text = joined(String::from_utf8_lossy(&bytes.unwrap_or_default()).lines());
        let found = self.find(&text);
        self.known.insert(path.to_owned(), (text, found));
    }

    /// The text of a `source` of the protocol.
    pub fn text(&self, source: &Value) -> Option<&str> {
        match source["sourceReference"].as_u64().filter(|&own| own > 0) {
            Some(number) => self.served.get(number as usize - 1).map(|own| &*own.1),
            None => self.known.get(Path::new(source["path"].as_str()?)).map(|own| &*own.0),
        }
    }

    /// The name of the traced file that has a `source`, and what to add to its lines.
    pub fn in_trace(&self, source: &Value) -> Option<(&str, i64)> {
        self.find(self.text(source)?).map(|own| (&*self.traced[own.file].0, own.shift))
    }

    /// The `source` and the line that show a line of the trace.
    pub fn in_editor(&mut self, name: &str, line: u32) -> (Value, i64) {
        let Some(file) = self.traced.iter().position(|own| own.0 == name) else {
            return (Value::Null, 0);
        };
        let holds = |own: &&Match| own.file == file && own.lines.contains(&line.into());
        if let Some((path, found)) =
            self.known.iter().find_map(|(path, own)| Some((path, own.1.as_ref().filter(holds)?)))
        {
            return (
                json!({ "name": path.file_name().map(|own| own.to_string_lossy()), "path": path.to_string_lossy() }),
                i64::from(line) - found.shift,
            );
        }
        let number =
            self.served.iter().position(|own| *own == self.traced[file]).unwrap_or_else(|| {
                self.served.push(self.traced[file].clone());
                self.served.len() - 1
            });
        let name = if name == clrewind_format::OWN_TEXT {
            "source.cl"
        } else {
            name.rsplit('/').next().unwrap_or(name)
        };
        (json!({ "name": name, "sourceReference": number + 1, "origin": "the trace" }), line.into())
    }

    /// The function that a line of a `source` lies in, as far as its own text tells.
    pub fn function_at(&self, source: &Value, line: usize) -> Option<String> {
        let head = Vec::from_iter(self.text(source)?.lines().take(line)).join("\n");
        let (tokens, mut depth, mut name) = (lex::tokens(head.as_bytes()), 0, None);
        for pair in tokens.windows(2) {
            name = (depth == 0 && pair[1].is("(") && !pair[0].text.starts_with(b"__"))
                .then(|| pair[0].string())
                .or(name);
            depth += i32::from(pair[1].is("(") || pair[1].is("{"))
                - i32::from(pair[1].is(")") || pair[1].is("}"));
        }
        name
    }
}
