//! What `diff` has found, as text.

use crate::findings::excerpt;
use crate::output::{count, ranges};
use annotate_snippets::{AnnotationKind, Level, Renderer};
use clrewind_analyze::diff::{Difference, Report};
use clrewind_format::commas;

/// The text shows this many operands, and this many characters of a property.
const LISTED_OPERANDS: usize = 12;
const PROPERTY_CHARACTERS: usize = 100;

/// One line that names a difference.
pub fn title(difference: &Difference) -> String {
    let kernel = difference.kernel.as_ref().map_or(String::new(), |name| format!(" (`{name}`)"));
    let subject = difference
        .dispatch
        .map(|id| format!("dispatch {id}{kernel}: "))
        .filter(|own| !difference.message.starts_with(own.trim_end_matches(": ")));
    subject.unwrap_or_default() + &difference.message
}

fn describe(difference: &Difference, level: Level, command: Option<String>) -> String {
    let who = difference.item.map(|item| {
        format!("work-item {}", commas(&item[..=item.iter().rposition(|&id| id != 0).unwrap_or(0)]))
    });
    let label = match (who, &difference.result) {
        (Some(who), Some((name, [a, b]))) => format!("in {who}, {name} is {a} on A, and {b} on B"),
        (who, _) => who.unwrap_or("A has this".into()),
    };
    let source = difference.file.as_deref().zip(difference.line).zip(difference.text.as_deref());
    let operands = difference.operands.iter().take(LISTED_OPERANDS).map(|(name, [a, b])| {
        match [a, b].map(ToString::to_string) {
            [a, b] if a == b => format!("{name} = {a} on both"),
            [a, b] => format!("{name} = {a} on A, and {b} on B"),
        }
    });
    let callers = difference
        .stack
        .iter()
        .skip(1)
        .map(|own| format!("called from `{}` at {}:{}", own.function, own.file, own.line));
    let since = difference.since_dispatch.filter(|&since| difference.dispatch != Some(since + 1));
    let notes = operands
        .chain(callers)
        .chain(difference.notes.iter().cloned())
        .chain(since.map(|id| format!("dispatch {id} is the last that is known to agree")))
        .chain(
            (difference.dispatches > 1)
                .then(|| format!("{} dispatches of this kernel differ", difference.dispatches)),
        );
    let group =
        level
            .primary_title(title(difference))
            .id(difference.kind.to_string())
            .elements(source.map(|((file, line), text)| {
                excerpt(file, line, text, &label, AnnotationKind::Primary)
            }))
            .elements(notes.map(|note| Level::NOTE.message(note)))
            .elements(command.map(|command| Level::HELP.message(command)));
    Renderer::plain().render(&[group]) + "\n\n"
}

/// The last line of a report.
pub fn verdict(report: &Report) -> String {
    let compared = count(report.compared, "dispatch");
    match (&report.first, report.differences.len() as u64) {
        (None, _) if report.compared == 0 && !report.skipped.is_empty() => {
            "Nothing could be compared.".into()
        }
        (None, _) => format!("No difference in {compared}."),
        (Some(first), found) => {
            let place =
                first.dispatch.map_or(String::new(), |id| format!(", first in dispatch {id}"));
            format!("{} in {compared}{place}.", count(found, "difference"))
        }
    }
}

pub fn text(report: &Report, command: impl Fn(&Difference) -> Option<String>) -> String {
    let mut text = format!("A: {}\nB: {}\n", report.sides[0], report.sides[1]);
    for (name, values) in &report.properties {
        let [a, b] =
            values.each_ref().map(|own| match own.char_indices().nth(PROPERTY_CHARACTERS) {
                Some((end, _)) => format!("{} ...", &own[..end]),
                None if own.is_empty() => "-".into(),
                None => own.clone(),
            });
        text += &format!("   {name}: {a}  |  {b}\n");
    }
    text += "\n";
    text.extend(report.differences.iter().map(|own| describe(own, Level::ERROR, command(own))));
    text.extend(report.excused.iter().map(|own| describe(own, Level::WARNING, command(own))));
    text.extend(report.tolerated.iter().map(|own| {
        let (numbers, dispatches) = (count(own.noise.count, "number"), count(own.dispatches, "dispatch"));
        format!("within tolerance: `{}` of `{}`, {numbers} in {dispatches}, by up to {} ULP or {:.1e}\n", own.arg, own.kernel, own.noise.ulp, own.noise.absolute)
    }));
    text.extend(report.times.iter().map(|(kernel, [a, b])| {
        format!("time: `{kernel}` takes {:.2} ms on A, and {:.2} ms on B\n", 1e3 * a, 1e3 * b)
    }));
    text.extend(report.skipped.iter().map(|(reason, own)| {
        format!("not compared: dispatches {}: {reason}\n", ranges(own.iter().copied()))
    }));
    text.extend(report.remarks.iter().map(|remark| format!("note: {remark}\n")));
    text + &verdict(report) + "\n"
}
