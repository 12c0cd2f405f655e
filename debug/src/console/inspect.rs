//! Commands that look: at values, frames and source.

use super::breakpoints::chosen;
use super::{Answer, Console, number};
use crate::{Result, Shown, invalid};
use clrewind_format::log::{Line, Place, Pointer, Role, Shape};

/// What `info` shows.
pub const SUBJECTS: [&str; 8] =
    ["locals", "args", "breakpoints", "watchpoints", "display", "log", "host", "buffers"];

const LISTED_LINES: u32 = 10;

/// Splits `/4xw p` into the letters after the slash and the expression.
fn split_format(text: &str) -> (&str, &str) {
    let Some(rest) = text.strip_prefix('/') else { return ("", text) };
    let (format, expression) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
    (format, expression.trim())
}

fn formatted(value: &Shown, format: &str) -> Result<String> {
    match format.as_bytes() {
        [] | [b'f'] => Ok(value.to_string()),
        [letter] if b"xotduc".contains(letter) => {
            Ok(value.clone().formatted(char::from(*letter)).to_string())
        }
        _ => invalid(format!("`/{format}` is not a format; there are x, o, t, d, u and c")),
    }
}

impl Console<'_> {
    pub(super) fn print(&mut self, text: &str) -> Result<Answer> {
        let (format, expression) = split_format(text);
        let value = self.session.evaluate(expression)?.0;
        let missing = Shown::Unavailable("it does not get here".into());
        let there = self.session.there()?.map(|mut own| own.evaluate(expression)).transpose()?;
        let there = self.session.against.as_ref().map(|_| there.map_or(missing, |own| own.0));
        let beside = there.as_ref().map(|own| formatted(own, format)).transpose()?;
        let text = format!(
            "{expression} = {}{}\n",
            formatted(&value, format)?,
            beside.map_or(String::new(), |own| format!("  |  {own}"))
        );
        Ok(Answer {
            value: Some(value),
            details: there.map(|own| super::record([("against", own)])),
            ..text.into()
        })
    }

    pub(super) fn whatis(&mut self, text: &str) -> Result<Answer> {
        let inside = self.session.inside_mut()?;
        let name = match inside.types.named(text).map(|ty| &inside.types[ty].shape).cloned() {
            Some(Shape::Record(members)) => {
                format!(
                    "{text} {{ {}}}",
                    members
                        .iter()
                        .map(|member| format!("{} {}; ", inside.types[member.ty].name, member.name))
                        .collect::<String>()
                )
            }
            Some(_) => text.to_owned(),
            None => inside.evaluate(text)?.1,
        };
        Ok(Answer { value: Some(Shown::Text(name.clone())), ..format!("type = {name}\n").into() })
    }

    /// As in gdb, an expression that means nothing here is left out.
    pub(super) fn show_displays(&mut self) -> String {
        self.displays
            .clone()
            .iter()
            .filter_map(|(number, text)| Some(format!("{number}: {}", self.print(text).ok()?.text)))
            .collect()
    }

    pub(super) fn display(&mut self, text: &str) -> Result<Answer> {
        if text.is_empty() {
            return Ok(self.show_displays().into());
        }
        let inside = self.session.inside_mut()?;
        // A variable that is not in scope yet may be displayed ahead of time.
        let expr = inside.parse(split_format(text).1)?;
        let is_ahead = inside.knows(&expr);
        let answer = self.print(text).or_else(|error| {
            if is_ahead { Ok(format!("{text}: {error}\n").into()) } else { Err(error) }
        })?;
        self.last_display += 1;
        self.displays.push((self.last_display, text.to_owned()));
        Ok(Answer { text: format!("{}: {}", self.last_display, answer.text), ..answer })
    }

    pub(super) fn undisplay(&mut self, list: &str) -> Result<Answer> {
        let numbers =
            chosen(list, self.displays.iter().map(|display| display.0).collect(), "display")?;
        self.displays.retain(|display| !numbers.contains(&display.0));
        Ok(Answer::default())
    }

    pub(super) fn examine(&mut self, text: &str) -> Result<Answer> {
        let (flags, expression) = split_format(text);
        let letters = flags.trim_start_matches(|c: char| c.is_ascii_digit());
        let count = number::<u64>(&flags[..flags.len() - letters.len()], Some(1), "a count")?;
        let (sizes, format): (String, String) =
            letters.chars().partition(|&letter| "bhwg".contains(letter));
        let inside = self.session.inside_mut()?;
        let expr = inside.parse(expression)?;
        let mut evaluator = inside.evaluator(inside.frame);
        let pointer = evaluator.evaluate(&expr)?;
        let (start, mut first) =
            (evaluator.as_pointer(&pointer)?, evaluator.dereference(&pointer)?);
        let size = "bhwg".find(sizes.as_str()).filter(|_| !sizes.is_empty()).map(|log| 1 << log);
        let own = &evaluator.types[first.ty];
        let size = size
            .or((own.size == 0).then_some(1))
            .or((format == "f" && own.shape != Shape::Float).then_some(4));
        if let Some(size) = size {
            let is_float =
                size > 1 && (format == "f" || (format.is_empty() && own.shape == Shape::Float));
            let ty = evaluator.types.scalar(
                size,
                if is_float { Shape::Float } else { Shape::Int { signed: format == "d" } },
            );
            first = evaluator.part(&first, 0, ty);
        }
        let all = evaluator.repeated(&first, count)?;
        let (value, stride) = (evaluator.show(&all)?, evaluator.types[first.ty].size);
        let (Shown::Array(elements), Some((_, Ok(start)))) = (&value, start) else {
            return Ok(Answer {
                text: format!("{value}\n"),
                value: Some(value),
                ..Answer::default()
            });
        };
        let per_row = (16 / stride.max(1)).clamp(1, 8);
        let row = |(at, row): (usize, &[Shown])| {
            let place = evaluator.view.group.spell(
                Pointer { offset: start.offset + (at as u64 * per_row * stride) as i64, ..start },
                stride,
            );
            Ok(format!(
                "{place}:\t{}\n",
                row.iter()
                    .map(|element| formatted(element, &format))
                    .collect::<Result<Vec<_>>>()?
                    .join("\t")
            ))
        };
        let text =
            elements.chunks(per_row as usize).enumerate().map(row).collect::<Result<String>>()?;
        Ok(Answer { value: Some(value), ..text.into() })
    }

    pub(super) fn info(&mut self, word: &str) -> Result<Answer> {
        let (role, none) = match SUBJECTS
            .iter()
            .find(|subject| !word.is_empty() && subject.starts_with(word))
        {
            Some(&"locals") => (Role::Local, "No locals.\n"),
            Some(&"args") => (Role::Parameter, "No arguments.\n"),
            Some(&"host" | &"buffers") => return self.host(),
            Some(&"breakpoints" | &"watchpoints") => return Ok(self.list_breakpoints()),
            Some(&"display") => {
                return Ok(self
                    .displays
                    .iter()
                    .map(|(number, text)| format!("{number}: {text}\n"))
                    .collect::<String>()
                    .into());
            }
            Some(_) => return self.session.inside().map(|_| self.session.describe_log().into()),
            None => return invalid(format!("`info` takes one of {}", SUBJECTS.join(", "))),
        };
        let there = self
            .session
            .there()?
            .map(|mut own| own.variables(own.frame, role))
            .transpose()?
            .unwrap_or_default();
        let inside = self.session.inside_mut()?;
        let variables = inside.variables(inside.frame, role)?;
        let beside =
            |at: usize| there.get(at).map_or(String::new(), |own| format!("  |  {}", own.1));
        let text = if variables.is_empty() {
            none.to_owned()
        } else {
            variables
                .iter()
                .enumerate()
                .map(|(at, (name, value))| format!("{name} = {value}{}\n", beside(at)))
                .collect()
        };
        let details =
            (!there.is_empty()).then(|| super::record([("against", Shown::Record(there))]));
        Ok(Answer { value: Some(Shown::Record(variables)), details, ..text.into() })
    }

    pub(super) fn backtrace(&mut self, _: &str) -> Result<Answer> {
        let Ok(inside) = self.session.inside_mut() else {
            let Answer { value: Some(Shown::Record(fields)), text, .. } = self.host()? else {
                return self.host();
            };
            return Ok(Answer {
                value: fields.into_iter().find(|own| own.0 == "stack").map(|own| own.1),
                ..text.into()
            });
        };
        let frames = inside.backtrace();
        let text = (0..frames.len())
            .map(|frame| Ok(format!("#{frame}  {}\n", inside.describe_frame(frame)?)))
            .collect::<Result<String>>()?;
        let value = frames.into_iter().map(|frame| {
            let fields = [
                ("function", Shown::Text(frame.function)),
                ("file", Shown::Text(frame.file)),
                ("line", Shown::Int(frame.line.into(), 4)),
            ];
            Shown::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
        });
        Ok(Answer { value: Some(Shown::Array(value.collect())), ..text.into() })
    }

    pub(super) fn frame(&mut self, text: &str) -> Result<Answer> {
        let inside = self.session.inside_mut()?;
        let frame = number(text, Some(inside.frame), "a frame number")?;
        inside.select_frame(frame)?;
        self.listed = None;
        Ok(format!("#{frame}  {}\n{}", inside.describe_frame(frame)?, inside.source_line()).into())
    }

    pub(super) fn shift_frame(&mut self, count: &str, sign: isize) -> Result<Answer> {
        let selected = self.session.inside()?.frame;
        let wanted = selected
            .saturating_add_signed(sign * number::<i32>(count, Some(1), "a count")? as isize);
        match wanted.min(self.session.backtrace().len() - 1) {
            frame if frame == selected => invalid(format!(
                "this is the {} frame",
                if sign > 0 { "outermost" } else { "innermost" }
            )),
            frame => self.frame(&frame.to_string()),
        }
    }

    pub(super) fn list(&mut self, text: &str) -> Result<Answer> {
        let inside = self.session.inside()?;
        let (table, here) = (inside.table(), inside.statement(inside.frame).line);
        let locate = |text| {
            table.find_place(text).map_err(crate::Error::Invalid).map(|place| match place {
                Place::Line(line) => line,
                Place::Function(id) => table[id].first,
            })
        };
        let around = |line: Line| {
            (
                Line { number: line.number.saturating_sub(LISTED_LINES / 2).max(1), ..line },
                LISTED_LINES,
            )
        };
        let (first, count) = match (text, self.listed, text.split_once(',')) {
            ("", Some((first, count)), _) => {
                (Line { number: first.number.saturating_add(count), ..first }, LISTED_LINES)
            }
            ("-", Some((first, _)), _) if first.number > 1 => (
                Line { number: first.number.saturating_sub(LISTED_LINES).max(1), ..first },
                LISTED_LINES.min(first.number - 1),
            ),
            ("" | "-" | ".", ..) => around(here),
            (.., Some((first, last))) => {
                let first =
                    locate(first).map(|line| Line { number: line.number.max(1), ..line })?;
                (
                    first,
                    number(
                        last.trim(),
                        Some(first.number.saturating_add(LISTED_LINES - 1)),
                        "a line number",
                    )?
                    .saturating_sub(first.number - 1),
                )
            }
            _ => around(locate(text)?),
        };
        let row = |(number, text)| {
            format!(
                "{}{number}\t{text}\n",
                if (Line { number, ..first }) == here { "=> " } else { "   " }
            )
        };
        let text: String = (1..)
            .zip(table.lines(first.file))
            .skip(first.number as usize - 1)
            .take(count as usize)
            .map(row)
            .collect();
        if text.is_empty() {
            return invalid(format!(
                "that is past the end: the file has {} lines",
                table.lines(first.file).count()
            ));
        }
        self.listed = Some((first, count));
        Ok(text.into())
    }
}
