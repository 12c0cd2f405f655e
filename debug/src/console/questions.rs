//! Commands that only a recording can answer: `history`, `why`, `lanes` and `find`.

use super::{Answer, Console, int, record, split, split_at_word};
use crate::lanes::{Lane, runs};
use crate::search::Pick;
use crate::{Result, Shown, invalid};
use std::collections::BTreeMap;

/// The text of a history shows this many values on each side of the current step.
const LISTED_VALUES: usize = 50;

/// A grid's rows are at most this wide.
const GRID_COLUMNS: usize = 100;

/// `cells` in rows of at most `width`, each after the name of its first. Repeated rows are left out.
fn grid(cells: &[String], width: usize, name: impl Fn(u32) -> String) -> String {
    let widest = cells.iter().map(String::len).max().unwrap_or(0) + 1;
    let fitting = (GRID_COLUMNS / widest).max(1);
    let per_row = if width <= fitting { width } else { 1 << fitting.ilog2() };
    let rows = (0..cells.len()).step_by(width).flat_map(|line| {
        (line..line + width).step_by(per_row).map(move |at| at..(at + per_row).min(line + width))
    });
    let (rows, label) = (Vec::from_iter(rows), name(cells.len() as u32 - 1).len());
    let text = |row: &std::ops::Range<usize>| {
        let values: String =
            cells[row.clone()].iter().map(|cell| format!("{cell:>widest$}")).collect();
        format!("{:>label$} |{values}\n", name(row.start as u32))
    };
    let alike = rows.chunk_by(|a, b| cells[a.clone()] == cells[b.clone()]);
    alike
        .map(|run| {
            if run.len() > 2 {
                format!("{}{:label$} | {} more rows like it\n", text(&run[0]), "", run.len() - 1)
            } else {
                run.iter().map(text).collect()
            }
        })
        .collect()
}

impl Console<'_> {
    pub(super) fn history(&mut self, expression: &str) -> Result<Answer> {
        let inside = self.session.inside_mut()?;
        let (history, range) = (inside.history(expression)?, inside.spot.group.log.range);
        let is_shared = history.values.iter().any(|own| own.0.item != inside.spot.id());
        let listed = history.past.saturating_sub(LISTED_VALUES)
            ..history.values.len().min(history.past + LISTED_VALUES);
        let mut text = String::new();
        text.extend((listed.start > 0 || history.is_cut[0]).then_some("   ... earlier values\n"));
        for (number, (at, value)) in
            history.values.iter().enumerate().take(listed.end).skip(listed.start)
        {
            let item = if is_shared {
                format!("work-item {}, ", clrewind_format::commas(range.used(&at.item)))
            } else {
                String::new()
            };
            let line = if at.file == clrewind_format::OWN_TEXT {
                format!("line {}", at.line)
            } else {
                format!("{}:{}", at.file, at.line)
            };
            text += &format!(
                "{} {item}step {}, {line}: {value}\n",
                if number + 1 == history.past { "=>" } else { "  " },
                at.step
            );
        }
        text.extend(
            (listed.end < history.values.len() || history.is_cut[1])
                .then_some("   ... later values\n"),
        );
        text.extend(
            history
                .values
                .is_empty()
                .then(|| format!("Nothing in this work-group writes `{expression}`.\n")),
        );
        text.extend(
            history
                .is_contested
                .then(|| format!("Another work-group writes it; `why {expression}` goes there.\n")),
        );
        let entry = |(at, value): (crate::Location, Shown)| {
            let item = Shown::Array(at.item.map(int).into());
            record([
                ("step", int(at.step)),
                ("file", Shown::Text(at.file)),
                ("line", int(at.line)),
                ("item", item),
                ("value", value),
            ])
        };
        let details = record([
            ("is_cut_before", int(history.is_cut[0])),
            ("is_cut_after", int(history.is_cut[1])),
        ]);
        Ok(Answer {
            value: Some(Shown::Array(history.values.into_iter().map(entry).collect())),
            details: Some(details),
            ..text.into()
        })
    }

    pub(super) fn why(&mut self, expression: &str) -> Result<Answer> {
        let before = self.before();
        let (name, value) = self.session.why(expression)?;
        let shown = if matches!(value, Shown::Unavailable(_) | Shown::Text(_)) {
            String::new()
        } else {
            format!(" = {value}")
        };
        self.session.notes.push(format!("{name}{shown} was written here:"));
        let (mut answer, operands) = (self.arrive(before)?, &self.session.operands);
        answer.text.extend((!operands.is_empty()).then_some("It read:\n"));
        answer.text.extend(
            (1..)
                .zip(operands)
                .map(|(number, own)| format!("  ${number}  {} = {}\n", own.name, own.value)),
        );
        let operands = operands.iter().map(|own| {
            record([("name", Shown::Text(own.name.clone())), ("value", own.value.clone())])
        });
        Ok(Answer {
            value: Some(value),
            details: Some(record([("operands", Shown::Array(operands.collect()))])),
            ..answer
        })
    }

    pub(super) fn lanes(&mut self, expression: &str) -> Result<Answer> {
        let inside = self.session.inside_mut()?;
        let (lanes, group, table) = (inside.lanes(expression)?, &inside.spot.group, inside.table());
        let (mut parted, mut unavailable, mut cells, mut values) =
            (BTreeMap::<_, Vec<_>>::new(), None, Vec::new(), Vec::new());
        for (item, lane) in (0..).zip(lanes) {
            let (cell, value) = match lane {
                Lane::Value(Shown::Unavailable(reason)) => {
                    ("?".to_owned(), Shown::Unavailable(unavailable.insert(reason).clone()))
                }
                Lane::Value(value) => (value.to_string(), value),
                Lane::Elsewhere(parting) => {
                    parted.entry(parting).or_default().push(item);
                    (".".to_owned(), Shown::Unavailable("that work-item does not get here".into()))
                }
            };
            cells.push(if item == inside.spot.item() { format!("[{cell}]") } else { cell });
            values.push(value);
        }
        let name = |item| group.name_of(item);
        let mut text = grid(&cells, group.log.range.size_of(group.log.group)[0] as usize, name);
        text.extend(unavailable.map(|reason| format!("?  unavailable, as where {reason}\n")));
        let mut details = Vec::new();
        for (parting, items) in parted {
            let line = parting.map(|statement| table[statement].line);
            let place = line.map_or("earlier".into(), |line| {
                format!("at {}: {}", table.place(line), table.text(line).trim())
            });
            text +=
                &format!(".  {} went another way ({}) {place}\n", items.len(), runs(&items, name));
            let ids =
                items.iter().map(|&item| Shown::Array(group.log.item_at(item).map(int).into()));
            details.push(record([
                (
                    "line",
                    line.map_or(Shown::Unavailable("too far back".into()), |line| int(line.number)),
                ),
                ("items", Shown::Array(ids.collect())),
            ]));
        }
        Ok(Answer {
            value: Some(Shown::Array(values)),
            details: Some(record([("parted", Shown::Array(details))])),
            ..text.into()
        })
    }

    pub(super) fn find(&mut self, text: &str) -> Result<Answer> {
        let (text, condition) = Some(split_at_word(text, "if"))
            .filter(|own| own.1.is_some())
            .unwrap_or(split_at_word(text, "where"));
        let (text, place) = split_place(text);
        let (condition, later_place) = condition.map(split_place).unzip();
        let here = self.here()?;
        let is_line = |text: &str| {
            text.rsplit(':').next().is_some_and(|line| line.parse::<u32>().is_ok())
                && !text.contains('?')
        };
        let (text, place) = match place.or(later_place.flatten()) {
            None if is_line(text) => ("", text),
            place => (text, place.unwrap_or(&here)),
        };
        let is_operand = |rest: &str| {
            text.contains(' ')
                && rest.starts_with(|c: char| c.is_alphanumeric() || "_(*-".contains(c))
                && !rest.starts_with("- ")
        };
        let (pick, expression, condition) = match (split(text), condition) {
            (("min", rest), _) if is_operand(rest) && !text.starts_with("min(") => {
                (Pick::Least, rest, condition)
            }
            (("max", rest), _) if is_operand(rest) && !text.starts_with("max(") => {
                (Pick::Greatest, rest, condition)
            }
            (("nan", rest), _) if is_operand(rest) => (Pick::Nan, rest, condition),
            (_, None) if text.is_empty() && place == here => {
                return invalid("a condition is missing; try `help find`");
            }
            _ if text.is_empty() => (Pick::First, "1", condition),
            (_, None) => (Pick::First, "1", Some(text)),
            _ => (Pick::First, text, condition),
        };
        let before = self.before();
        let (summary, is_found) =
            self.session.find([place, expression, condition.unwrap_or_default()], pick)?;
        let mut answer = match is_found {
            true => self.arrive(before)?,
            false => self
                .session
                .take_notes()
                .into_iter()
                .map(|note| note + "\n")
                .collect::<String>()
                .into(),
        };
        answer.text.insert_str(0, &summary.text);
        answer.text.extend(
            (pick == Pick::Nan && !is_found && !summary.has_nan).then_some("None has a NaN.\n"),
        );
        Ok(Answer { value: Some(Shown::Record(summary.fields)), ..answer })
    }
}

/// Splits off a closing `at PLACE`. Followed by an operator or by nothing, `at` is a variable.
fn split_place(text: &str) -> (&str, Option<&str>) {
    let is_place = |after: &str| {
        after.trim_start_matches(['.', '/']).starts_with(|c: char| c.is_alphanumeric() || c == '_')
    };
    text.rmatch_indices("at ")
        .map(|(at, word)| (&text[..at], text[at + word.len()..].trim()))
        .find(|(before, after)| {
            (before.is_empty() || before.ends_with([' ', '\t'])) && is_place(after)
        })
        .map_or((text, None), |(before, after)| (before.trim(), Some(after)))
}
