//! Breakpoints and watchpoints, and what they stand for in one kernel.

use crate::expr::{self, Expr, Types};
use crate::inside::Inside;
use crate::spot::Spot;
use crate::watch::Watch;
use crate::{Error, Result};
use clrewind_format::log::*;
use clrewind_format::words::Bytes;

/// One run prints at most about this many bytes of messages.
const MOST_PRINTED: usize = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// On a line or function, set in the kernel with this name.
    Statement(String),
    /// On each dispatch of a kernel. Running goes on through the whole trace.
    Kernel,
    /// On each call of an API function, and likewise.
    Call,
    /// On changes to an expression.
    Watch,
    /// On what a check finds.
    Findings,
}

/// A breakpoint as the user gave it. It is bound anew to each kernel that is opened.
pub struct Breakpoint {
    pub number: u32,
    pub kind: Kind,
    /// The place, the name or the expression.
    pub place: String,
    pub condition: Option<String>,
    pub is_enabled: bool,
    /// Whether it is deleted once it has stopped.
    pub is_temporary: bool,
    /// None if it means nothing in the current kernel.
    pub bound: Option<Bound>,
    pub watch: Option<Watch>,
    /// For one on a line, the text of the file that it was set in.
    pub file: Option<Bytes>,
    /// Which of its hits count.
    pub hits: Option<Hits>,
    /// If it has one, it does not stop, and prints that with the values of what stands in braces.
    pub message: Option<String>,
}

/// A rule on the number of a hit. Hits count from the start of the work-item, whichever way one runs.
pub struct Hits {
    rule: (&'static str, u64),
    /// The work-item that was counted last, and the steps of its hits.
    counted: Option<(Whose, Vec<u64>)>,
}

type Whose = (clrewind_format::DispatchId, [u64; 3]);

impl std::str::FromStr for Hits {
    type Err = Error;

    fn from_str(text: &str) -> Result<Hits> {
        let mark = ["==", ">=", "<=", ">", "<", "=", "%"]
            .into_iter()
            .find(|mark| text.trim().starts_with(mark))
            .unwrap_or("");
        let number = text.trim()[mark.len()..]
            .trim()
            .parse()
            .ok()
            .filter(|&number| number > 0 || mark != "%");
        let wrong =
            || Error::Invalid(format!("`{text}` is not a hit count, such as 3, >= 3 or % 3"));
        Ok(Hits { rule: (mark, number.ok_or_else(wrong)?), counted: None })
    }
}

impl Hits {
    fn admits(&mut self, bound: &Bound, inside: &mut Inside) -> Result<bool> {
        let whose = (inside.spot.group.log.dispatch, inside.spot.id());
        if self.counted.as_ref().is_none_or(|own| own.0 != whose) {
            let (mut spot, mut steps) = (inside.spot.at(crate::StepIndex(0))?, Vec::new());
            while spot.advance(crate::Direction::Forward)? {
                if bound.is_at(&spot) && is_met(bound.condition(), &spot, &mut inside.types)? {
                    steps.push(spot.number());
                }
            }
            self.counted = Some((whose, steps));
        }
        let hit = self
            .counted
            .as_ref()
            .map_or(0, |own| own.1.partition_point(|&step| step <= inside.spot.number()))
            as u64;
        Ok(match self.rule {
            (">=", least) => hit >= least,
            ("<=", most) => hit <= most,
            (">", below) => hit > below,
            ("<", above) => hit < above,
            ("%", period) => hit.is_multiple_of(period),
            (_, only) => hit == only,
        })
    }
}

pub struct Bound {
    pub statements: Vec<StatementId>,
    /// Whether only the first step of a call counts.
    is_entry: bool,
    condition: Option<Expr>,
}

impl Breakpoint {
    /// Whether it stops at this step. One with a message adds that to `printed` instead.
    #[inline]
    pub fn stops(&mut self, inside: &mut Inside, printed: &mut String) -> Result<bool> {
        let Some(bound) = self.bound.as_ref().filter(|bound| bound.is_at(&inside.spot)) else {
            return Ok(false);
        };
        if !is_met(bound.condition(), &inside.spot, &mut inside.types)?
            || !self.hits.as_mut().map_or(Ok(true), |own| own.admits(bound, inside))?
        {
            return Ok(false);
        }
        let Some(message) = &self.message else { return Ok(true) };
        for part in message.split_inclusive('}').take(if printed.len() < MOST_PRINTED {
            usize::MAX
        } else {
            0
        }) {
            *printed += &match part.strip_suffix('}').and_then(|own| own.split_once('{')) {
                Some((text, expression)) => {
                    text.to_owned()
                        + &inside
                            .evaluate(expression)
                            .map_or_else(|error| format!("<{error}>"), |own| own.0.to_string())
                }
                None => part.into(),
            };
        }
        printed.extend((printed.len() < MOST_PRINTED).then_some('\n'));
        Ok(false)
    }

    /// Finds what it stands for in the kernel of `inside`.
    pub fn bind(&mut self, inside: &mut Inside) -> Result<()> {
        (self.bound, self.watch) = (None, None);
        let condition = self.condition.as_deref();
        match self.kind {
            Kind::Watch => self.watch = Some(Watch::new(inside, &self.place, condition)?),
            Kind::Call | Kind::Findings => {}
            Kind::Kernel if inside.table().functions[0].name != self.place => {}
            _ => {
                let table = &inside.spot.group.table;
                let bound = Bound::new(table, &mut inside.types, &self.place, condition, None)?.0;
                let text = &table[table[bound.statements[0]].line.file].text;
                let is_meant =
                    bound.is_entry || self.file.get_or_insert_with(|| text.clone()) == text;
                self.bound = is_meant.then_some(bound);
            }
        }
        Ok(())
    }
}

/// Whether a condition is met. One with no value is, as in gdb.
pub fn is_met(condition: Option<&Expr>, spot: &Spot, types: &mut Types) -> Result<bool> {
    let Some(condition) = condition else { return Ok(true) };
    let mut evaluator = spot.evaluator(types);
    match evaluator.evaluate(condition).and_then(|value| evaluator.truth(&value)) {
        Err(error @ Error::Interrupted) => Err(error),
        truth => Ok(!matches!(truth, Ok(Ok(false)))),
    }
}

impl Bound {
    /// `also` is an expression that must have its meaning there too. It is returned, parsed.
    pub fn new(
        table: &Table,
        types: &mut Types,
        place: &str,
        condition: Option<&str>,
        also: Option<&str>,
    ) -> Result<(Bound, Option<Expr>)> {
        let place = table.find_place(place).map_err(Error::Invalid)?;
        let near = table.statements_near(place).map_err(Error::Invalid)?;
        let is_variable = |name: &str| near.iter().any(|&id| table.sees(id, name));
        let [condition, also] = [condition, also]
            .map(|text| text.map(|text| expr::parse(text, types, &is_variable)).transpose());
        let (condition, also) = (condition?, also?);
        let names: Vec<_> = condition.iter().chain(&also).flat_map(Expr::names).collect();
        let statements = table.narrow(near, &names).map_err(Error::Invalid)?;
        Ok((Bound { statements, is_entry: matches!(place, Place::Function(_)), condition }, also))
    }

    pub fn condition(&self) -> Option<&Expr> {
        self.condition.as_ref()
    }

    /// Whether `spot` is at its place, whatever the condition.
    #[inline]
    pub fn is_at(&self, spot: &Spot) -> bool {
        self.statements.contains(&spot.step().statement)
            && (!self.is_entry || spot.step().is_entry)
            && spot.is_visit()
    }
}
