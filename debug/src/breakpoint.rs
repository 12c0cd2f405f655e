//! Breakpoints, and the statements that they stand for in one kernel.

use crate::expr::{self, Expr, Types};
use crate::source::{self, Place};
use crate::{Result, invalid};
use clrewind_format::log::*;

/// A breakpoint as the user gave it. It is bound anew to each kernel that is opened.
pub struct Breakpoint {
    pub number: u32,
    pub place: String,
    pub condition: Option<String>,
    pub is_enabled: bool,
    /// Whether it is deleted once it has stopped.
    pub is_temporary: bool,
    /// None if the current kernel has no such place.
    pub bound: Option<Bound>,
}

pub struct Bound {
    pub statements: Vec<StatementId>,
    /// Whether only the first step of a call counts.
    pub is_entry: bool,
    pub condition: Option<Expr>,
}

/// The statements that have a step, with their ids. The kernel's entry is not among them.
fn steppable(table: &Table) -> Vec<(StatementId, &Statement)> {
    let mut has_step = vec![false; table.statements.len()];
    table
        .sites
        .iter()
        .filter(|site| site.hook == Hook::Step)
        .for_each(|site| has_step[site.statement.0 as usize] = true);
    table
        .sites
        .iter()
        .filter(|site| site.hook == Hook::Enter)
        .for_each(|site| has_step[site.statement.0 as usize] = false);
    (0..)
        .map(StatementId)
        .zip(&table.statements)
        .filter(|(id, _)| has_step[id.0 as usize])
        .collect()
}

/// The line that a breakpoint on `line` ends up on: that of the statement that it is part of, else
/// of the next in the same function.
fn settle(table: &Table, statements: &[(StatementId, &Statement)], line: Line) -> Result<Line> {
    let in_file = || {
        statements.iter().map(|entry| entry.1).filter(|statement| statement.line.file == line.file)
    };
    let surrounds = |statement: &&Statement| {
        let Function { first, last, .. } = &table[statement.function];
        first.file != line.file || (first.number..=last.number).contains(&line.number)
    };
    let part_of = in_file()
        .filter(|statement| (statement.line.number..=statement.last_line).contains(&line.number))
        .map(|statement| statement.line.number)
        .max();
    let next = || {
        in_file()
            .filter(surrounds)
            .map(|statement| statement.line.number)
            .filter(|&number| number > line.number)
            .min()
    };
    match part_of.or_else(next) {
        Some(number) => Ok(Line { number, ..line }),
        None => invalid(format!(
            "{} has no statement of kernel `{}` or of a function that it calls",
            table.place(line),
            table.functions[0].name
        )),
    }
}

impl Bound {
    pub fn new(
        table: &Table,
        types: &mut Types,
        place: &str,
        condition: Option<&str>,
    ) -> Result<Bound> {
        let (all, place) = (steppable(table), source::place(table, place)?);
        let mut candidates = all.clone();
        match place {
            Place::Line(line) => {
                let line = settle(table, &all, line)?;
                candidates.retain(|(_, statement)| statement.line == line);
            }
            Place::Function(id) => {
                candidates.retain(|(_, statement)| table[statement.function].name == table[id].name)
            }
        }
        let sees = |statement: &Statement, name: &str| {
            table.visible(statement.scope).any(|id| table[id].name == name)
        };
        let is_variable =
            |name: &str| candidates.iter().any(|(_, statement)| sees(statement, name));
        let condition = condition.map(|text| expr::parse(text, types, &is_variable)).transpose()?;
        let names = condition.as_ref().map(Expr::names).unwrap_or_default();
        let is_entry = matches!(place, Place::Function(_));
        if is_entry {
            candidates.dedup_by_key(|(_, statement)| statement.function);
        }
        if let Some(name) =
            names.iter().find(|name| !candidates.iter().any(|(_, statement)| sees(statement, name)))
        {
            return invalid(format!("`{name}` is not in scope there"));
        }
        candidates.retain(|(_, statement)| names.iter().all(|name| sees(statement, name)));
        if candidates.iter().any(|(_, statement)| !statement.is_continuation) {
            candidates.retain(|(_, statement)| !statement.is_continuation);
        }
        // Of several statements in a row on one line, as from a macro, the first stands for all.
        let follows = |a: &(StatementId, &Statement), b: &(StatementId, &Statement)| {
            (a.0.0..=b.0.0).all(|id| {
                table.statements[id as usize].line == a.1.line
                    && table.statements[id as usize].function == a.1.function
            })
        };
        let statements: Vec<_> = candidates.chunk_by(follows).map(|run| run[0].0).collect();
        if statements.is_empty() {
            invalid("no statement is there")
        } else {
            Ok(Bound { statements, is_entry, condition })
        }
    }
}
