//! Commands that set and change breakpoints.

use super::{Answer, Console, number};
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

impl Console {
    pub(super) fn add_breakpoint(&mut self, text: &str, is_temporary: bool) -> Result<Answer> {
        let is_keyword = |at: &usize| {
            (*at == 0 || text[..*at].ends_with([' ', '\t']))
                && !text[at + 2..].starts_with(|c: char| c.is_alphanumeric() || "_.:/".contains(c))
        };
        let keyword = text.match_indices("if").map(|found| found.0).find(is_keyword);
        let (place, condition) =
            keyword.map_or((text, None), |at| (text[..at].trim(), Some(text[at + 2..].trim())));
        let here = self.session.statement(self.session.frame).line;
        let here = self.session.group.table.place(here).replace("line ", "");
        let (number, line) = self.session.add_breakpoint(
            if place.is_empty() { &here } else { place },
            condition,
            is_temporary,
        )?;
        let value = Shown::Record(vec![
            ("number".into(), Shown::Int(number.into(), 4)),
            ("line".into(), Shown::Int(line.number.into(), 4)),
        ]);
        Ok(Answer {
            value: Some(value),
            ..format!("Breakpoint {number} at {}.\n", self.session.group.table.place(line)).into()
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
        let (table, mut text, mut values) = (&self.session.group.table, String::new(), Vec::new());
        for breakpoint in &self.session.breakpoints {
            let line = breakpoint.bound.as_ref().map(|bound| table[bound.statements[0]].line);
            let place = line.map_or_else(
                || format!("{} (not in this kernel)", breakpoint.place),
                |line| table.place(line),
            );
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
