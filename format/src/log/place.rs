//! The places that people name in the source, and the statements that they stand for.

use super::{File, FileId, Function, FunctionId, Hook, Line, Statement, StatementId, Table};
use std::path::Path;

/// What `break`, `list` and `probe` take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A line.
    Line(Line),
    /// The first function of that name.
    Function(FunctionId),
}

impl Table {
    fn file_named(&self, tail: &str) -> Result<FileId, String> {
        let tail = tail.trim().trim_matches(['"', '\'']);
        let headers = || (0..).map(FileId).zip(&self.files).skip(1);
        let fitting: Vec<_> = headers()
            .filter(|(_, file)| Path::new(&file.path).ends_with(tail.trim_start_matches("./")))
            .collect();
        let list = |files: &[(FileId, &File)]| {
            files.iter().take(8).map(|file| file.1.path.as_str()).collect::<Vec<_>>().join(", ")
        };
        match fitting[..] {
            [(id, _)] => Ok(id),
            [] if tail == crate::OWN_TEXT => Ok(FileId(0)),
            [] if self.files.len() < 2 => Err(format!(
                "`{tail}` is not a header of this program, which has none; a bare number is a line of its own source"
            )),
            [] => Err(format!(
                "`{tail}` is not among this program's headers ({}); a bare number is a line of its own source",
                list(&headers().collect::<Vec<_>>())
            )),
            _ => Err(format!("`{tail}` fits several headers: {}", list(&fitting))),
        }
    }

    /// Reads `LINE`, `FILE:LINE` or `FUNCTION`.
    pub fn find_place(&self, text: &str) -> Result<Place, String> {
        let (path, number) =
            text.rsplit_once(':').map_or((None, text), |(path, number)| (Some(path), number));
        if let Ok(number) = number.trim().parse() {
            let file = path.map_or(Ok(FileId(0)), |path| self.file_named(path))?;
            return Ok(Place::Line(Line { file, number }));
        }
        match self.functions.iter().position(|function| function.name == number.trim()) {
            Some(index) => Ok(Place::Function(FunctionId(index as u32))),
            None => Err(format!(
                "`{text}` is not a line, nor kernel `{}` or a function that it calls",
                self.functions[0].name
            )),
        }
    }

    /// The statements that have a step. The kernel's entry is not among them.
    fn steppable(&self) -> Vec<StatementId> {
        let mut has_step = vec![false; self.statements.len()];
        for (hook, has) in [(Hook::Step, true), (Hook::Enter, false)] {
            let sites = self.sites.iter().filter(|site| site.hook == hook);
            sites.for_each(|site| has_step[site.statement.0 as usize] = has);
        }
        (0..).map(StatementId).zip(has_step).filter_map(|(id, has)| has.then_some(id)).collect()
    }

    /// The line that `line` stands for: that of the statement that it is part of, else of the next
    /// in the same function.
    fn settle(&self, statements: &[StatementId], line: Line) -> Result<Line, String> {
        let in_file =
            || statements.iter().map(|&id| &self[id]).filter(|own| own.line.file == line.file);
        let surrounds = |statement: &&Statement| {
            let Function { first, last, .. } = &self[statement.function];
            first.file != line.file || (first.number..=last.number).contains(&line.number)
        };
        let part_of = in_file()
            .filter(|statement| {
                (statement.line.number..=statement.last_line).contains(&line.number)
            })
            .map(|statement| statement.line.number)
            .max();
        let later = in_file().filter(surrounds).map(|statement| statement.line.number);
        match part_of.or_else(|| later.filter(|&number| number > line.number).min()) {
            Some(number) => Ok(Line { number, ..line }),
            None => Err(format!(
                "{} has no statement of kernel `{}` or of a function that it calls",
                self.place(line),
                self.functions[0].name
            )),
        }
    }

    /// Every statement that `place` could mean.
    pub fn statements_near(&self, place: Place) -> Result<Vec<StatementId>, String> {
        let mut all = self.steppable();
        match place {
            Place::Line(line) => {
                let line = self.settle(&all, line)?;
                all.retain(|&id| self[id].line == line);
            }
            Place::Function(function) => {
                all.retain(|&id| self[self[id].function].name == self[function].name);
                all.dedup_by_key(|id| self[*id].function);
            }
        }
        Ok(all)
    }

    /// Whether a variable of that name is in scope at a statement.
    pub fn sees(&self, statement: StatementId, name: &str) -> bool {
        self.visible(self[statement].scope).any(|id| self[id].name == name)
    }

    /// Those of [`Table::statements_near`] that stand for the place, in a question that uses the
    /// variables in `names`. There is at least one.
    pub fn narrow(
        &self,
        mut near: Vec<StatementId>,
        names: &[&str],
    ) -> Result<Vec<StatementId>, String> {
        if let Some(name) = names.iter().find(|name| !near.iter().any(|&id| self.sees(id, name))) {
            let next = near.last().map(|last| StatementId(last.0 + 1));
            let next = next.filter(|next| (next.0 as usize) < self.statements.len());
            let hint = next.filter(|&next| self.sees(next, name)).map(|next| {
                let line = self.place(self[next].line);
                format!(", since that statement has not yet run; it is at {line}")
            });
            return Err(format!("`{name}` is not in scope there{}", hint.unwrap_or_default()));
        }
        near.retain(|&id| names.iter().all(|name| self.sees(id, name)));
        if near.iter().any(|&id| !self[id].is_continuation) {
            near.retain(|&id| !self[id].is_continuation);
        }
        // Of several statements in a row on one line, as from a macro, the first stands for all.
        let follows = |a: &StatementId, b: &StatementId| {
            let place = |id| (self[StatementId(id)].line, self[StatementId(id)].function);
            (a.0..=b.0).all(|id| place(id) == place(a.0))
        };
        let statements: Vec<_> = near.chunk_by(follows).map(|run| run[0]).collect();
        if statements.is_empty() { Err("no statement is there".into()) } else { Ok(statements) }
    }
}
