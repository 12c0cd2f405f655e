//! Findings as text, JSON and SARIF.

use crate::cli::How;
use crate::opened::Opened;
use crate::output::count;
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clrewind_analyze::check::{Finding, Report, Side};
use clrewind_debug::Shown;
use clrewind_format::log::FindingKind;
use clrewind_format::{HostFrame, commas};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// The text shows this many values, and this many characters of each.
const LISTED_VALUES: usize = 8;
const VALUE_CHARACTERS: usize = 120;
const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

pub struct Presenter<'a> {
    pub opened: &'a Opened,
    pub how: &'a How,
}

fn host_lines(stack: &[HostFrame]) -> String {
    HostFrame::foremost(stack).iter().map(|frame| format!("\nfrom {frame}")).collect()
}

/// A line of source with a label under it.
pub fn excerpt<'a>(
    file: &'a str,
    line: u32,
    text: &'a str,
    label: &'a str,
    kind: AnnotationKind,
) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
    let span = text.len() - text.trim_start().len()..text.len();
    Snippet::source(text)
        .line_start(line as usize)
        .path(file)
        .annotation(kind.span(span).label(label))
}

impl Presenter<'_> {
    /// The command that opens the debugger there.
    fn command(&self, side: &Side) -> Option<String> {
        let item = side.item?;
        let used = item.iter().rposition(|&id| id != 0).unwrap_or(0);
        let place = format!("--dispatch {} --item {}", side.dispatch?, commas(&item[..=used]));
        Some(
            self.opened.command(
                "debug",
                &format!("{place}{} -ex 'goto {}'", self.how.flags(), side.step?),
            ),
        )
    }

    fn notes(&self, finding: &Finding) -> Vec<String> {
        let (at, mut notes) = (&finding.at, Vec::new());
        let (Some(dispatch), Some(kernel), Some(_)) = (at.dispatch, &at.kernel, at.line) else {
            let mut sides: Vec<_> = finding.other.iter().chain([at]).collect();
            sides.sort_by_key(|side| side.call);
            notes.extend(
                sides.iter().map(|side| format!("{}{}", side.label, host_lines(&side.host_stack))),
            );
            notes.extend(
                (finding.count > 1).then(|| format!("{} pairs of commands do so", finding.count)),
            );
            return [notes, finding.notes.clone()].concat();
        };
        if let Shown::Record(values) = &finding.values {
            let value = |(name, value): &(String, Shown)| {
                let text = format!("{name} = {value}");
                text.char_indices()
                    .nth(VALUE_CHARACTERS)
                    .map_or(text.clone(), |(end, _)| format!("{} ...", &text[..end]))
            };
            notes.extend(
                Some(Vec::from_iter(values.iter().take(LISTED_VALUES).map(value)).join(", "))
                    .filter(|text| !text.is_empty()),
            );
        }
        notes.extend(finding.notes.iter().cloned());
        if let [inner, outer @ ..] = &finding.stack[..]
            && !outer.is_empty()
        {
            let callers: String = outer
                .iter()
                .map(|own| format!("\ncalled from `{}` at {}:{}", own.function, own.file, own.line))
                .collect();
            notes.push(format!("in `{}`{callers}", inner.function));
        }
        let items = count(finding.count, "work-item");
        notes.push(format!(
            "in {items} of dispatch {dispatch} (`{kernel}`), enqueued by call {}{}",
            at.call,
            host_lines(&at.host_stack)
        ));
        notes
    }

    pub fn text(&self, finding: &Finding) -> String {
        let sides = [
            (Some(&finding.at), AnnotationKind::Primary),
            (finding.other.as_ref(), AnnotationKind::Context),
        ];
        let excerpts = sides.into_iter().filter_map(|(side, kind)| {
            let side = side?;
            Some(excerpt(side.file.as_ref()?, side.line?, side.text.as_ref()?, &side.label, kind))
        });
        let group =
            Level::ERROR.primary_title(&finding.message).id(finding.kind).elements(excerpts);
        let group =
            group.elements(self.notes(finding).into_iter().map(|note| Level::NOTE.message(note)));
        let group =
            group.elements(self.command(&finding.at).map(|command| Level::HELP.message(command)));
        Renderer::plain().render(&[group]) + "\n"
    }

    pub fn json(&self, finding: &Finding) -> Value {
        let mut value = json!(finding);
        value["command"] = self.command(&finding.at).into();
        if let Some(other) = &finding.other {
            value["other"]["command"] = self.command(other).into();
        }
        value
    }

    /// A line of a kernel, or else the host's.
    fn location(&self, side: &Side) -> Value {
        let host = HostFrame::foremost(&side.host_stack)
            .into_iter()
            .find_map(|frame| frame.file.as_deref().zip(frame.line));
        let mut location = json!({ "message": { "text": plain(&side.label) } });
        if let Some((file, line)) = side.file.as_deref().zip(side.line).or(host) {
            let own =
                self.how.edited.source.first().map(|path| path.to_string_lossy().into_owned());
            let file = if file == clrewind_format::OWN_TEXT {
                own.unwrap_or(format!("{}.cl", side.kernel.as_deref().unwrap_or("source")))
            } else {
                file.into()
            };
            let uri = format!(
                "{}{}",
                if file.starts_with('/') { "file://" } else { "" },
                utf8_percent_encode(&file, IN_PATHS)
            );
            location["physicalLocation"] = json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line.max(1) } });
            if let Some(text) = &side.text {
                location["physicalLocation"]["region"]["snippet"] = json!({ "text": text });
            }
        }
        if let Some(name) = &side.function {
            location["logicalLocations"] = json!([{ "name": name, "kind": "function" }]);
        }
        location
    }

    pub fn sarif(&self, report: &Report, summary: &str) -> Value {
        let result = |finding: &Finding| {
            let lines = [finding.message.clone()]
                .into_iter()
                .chain(self.notes(finding))
                .chain(self.command(&finding.at));
            json!({
                "ruleId": finding.kind,
                "level": "error",
                "message": { "text": plain(&Vec::from_iter(lines).join("\n")) },
                "locations": [self.location(&finding.at)],
                "relatedLocations": Vec::from_iter(finding.other.iter().map(|side| self.location(side))),
                "occurrenceCount": finding.count.max(1),
            })
        };
        let rules = FindingKind::ALL.map(|kind| json!({ "id": kind.name() }));
        json!({
            "version": "2.1.0",
            "runs": [{
                "tool": { "driver": { "name": "clrewind", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
                "invocations": [{
                    "executionSuccessful": report.obstacles.is_empty(),
                    "toolExecutionNotifications": [{ "level": "note", "message": { "text": plain(summary) } }],
                }],
                "results": Vec::from_iter(report.findings.iter().map(result)),
            }],
        })
    }
}

/// In SARIF's messages, braces stand for arguments and brackets for links.
fn plain(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}
