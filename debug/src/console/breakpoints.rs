//! Commands that set and change breakpoints.

use super::{Answer, Console, int, number, record, split_at_word};
use crate::breakpoint::Kind;
use crate::{Result, Shown, invalid};

/// The numbers in `list`, all of which must be `known`; all that are known if it is empty.
pub fn chosen(list: &str, known: Vec<u32>, what: &str) -> Result<Vec<u32>> {
    let some = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let range = number(first, None, "a number")?..=number(last, None, "a number")?;
        let found: Vec<_> = known.iter().copied().filter(|number| range.contains(number)).collect();
        if found.is_empty() { invalid(format!("there is no {what} {word}")) } else { Ok(found) }
    };
    let numbers = list
        .split([' ', ','])
        .filter(|word| !word.is_empty())
        .map(some)
        .collect::<Result<Vec<_>>>()?
        .concat();
    Ok(if numbers.is_empty() { known } else { numbers })
}

impl Console<'_> {
    /// The line of the selected frame, as a place.
    pub(super) fn here(&self) -> Result<String> {
        let inside = self.session.inside()?;
        let (line, table) = (inside.statement(inside.frame).line, inside.table());
        Ok(if line.file.0 == 0 { line.number.to_string() } else { table.place(line) })
    }

    pub(super) fn add_breakpoint(&mut self, text: &str, is_temporary: bool) -> Result<Answer> {
        let (place, condition) = split_at_word(text, "if");
        let place = if place.is_empty() { self.here()? } else { place.to_owned() };
        let (number, line) = self.session.add_breakpoint(&place, condition, is_temporary)?;
        let text = match (self.session.breakpoints.last().map(|own| &own.kind), line) {
            (Some(Kind::Call), _) => format!("on each call of {place}"),
            (Some(Kind::Statement(_)), Some(line)) => {
                format!("at {}", self.session.inside()?.table().place(line))
            }
            _ => format!("on each dispatch of `{place}`"),
        };
        let line = line
            .map_or(Shown::Unavailable("it is not in this kernel".into()), |line| int(line.number));
        let value = record([("number", int(number)), ("line", line)]);
        Ok(Answer { value: Some(value), ..format!("Breakpoint {number} {text}.\n").into() })
    }

    pub(super) fn watch(&mut self, text: &str) -> Result<Answer> {
        let text =
            ["-l ", "-location "].iter().find_map(|flag| text.strip_prefix(flag)).unwrap_or(text);
        let (expression, condition) = split_at_word(text.trim(), "if");
        let number = self.session.add_watchpoint(expression, condition)?;
        Ok(Answer {
            value: Some(record([("number", int(number))])),
            ..format!("Watchpoint {number}: {expression}\n").into()
        })
    }

    pub(super) fn catch(&mut self, word: &str) -> Result<Answer> {
        if word.is_empty() || !"findings".starts_with(word) {
            return invalid("`catch` takes `findings`");
        }
        let number = self.session.add_catchpoint()?;
        Ok(Answer {
            value: Some(record([("number", int(number))])),
            ..format!("Catchpoint {number}: findings\n").into()
        })
    }

    fn chosen_breakpoints(&self, list: &str) -> Result<Vec<u32>> {
        chosen(
            list,
            self.session.breakpoints.iter().map(|breakpoint| breakpoint.number).collect(),
            "breakpoint",
        )
    }

    pub(super) fn delete(&mut self, list: &str) -> Result<Answer> {
        let numbers = self.chosen_breakpoints(list.trim_start_matches("breakpoints"))?;
        self.session.breakpoints.retain(|breakpoint| !numbers.contains(&breakpoint.number));
        Ok(Answer::default())
    }

    pub(super) fn enable(&mut self, list: &str, is_enabled: bool) -> Result<Answer> {
        let numbers = self.chosen_breakpoints(list)?;
        self.session
            .breakpoints
            .iter_mut()
            .filter(|breakpoint| numbers.contains(&breakpoint.number))
            .for_each(|breakpoint| breakpoint.is_enabled = is_enabled);
        Ok(Answer::default())
    }

    pub(super) fn list_breakpoints(&self) -> Answer {
        let table = self.session.inside().ok().map(|inside| inside.table());
        let (mut text, mut values) = (String::new(), Vec::new());
        for breakpoint in &self.session.breakpoints {
            let bound = table.zip(breakpoint.bound.as_ref());
            let line = bound.map(|(table, bound)| table[bound.statements[0]].line);
            let place = match (&breakpoint.kind, table.zip(line)) {
                (Kind::Kernel, _) => format!("kernel {}", breakpoint.place),
                (Kind::Call, _) => format!("call {}", breakpoint.place),
                (Kind::Findings, _) => "catch findings".into(),
                (Kind::Watch, _) if breakpoint.watch.is_some() => {
                    format!("watch {}", breakpoint.place)
                }
                (_, Some((table, line))) => table.place(line),
                _ => format!("{} (not in this kernel)", breakpoint.place),
            };
            let condition = breakpoint
                .condition
                .as_ref()
                .map(|condition| format!(" if {condition}"))
                .unwrap_or_default();
            text += &format!(
                "{:<3} {place}{condition}{}\n",
                breakpoint.number,
                if breakpoint.is_enabled { "" } else { " (disabled)" }
            );
            let fields = [
                ("number", Some(Shown::Int(breakpoint.number.into(), 4))),
                ("line", line.map(|line| Shown::Int(line.number.into(), 4))),
                ("condition", breakpoint.condition.clone().map(Shown::Text)),
            ];
            values.push(Shown::Record(
                fields
                    .into_iter()
                    .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                    .collect(),
            ));
        }
        Answer {
            value: Some(Shown::Array(values)),
            ..if text.is_empty() { "No breakpoints.\n".to_owned() } else { text }.into()
        }
    }
}
