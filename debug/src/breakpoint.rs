//! Breakpoints and watchpoints, and what they stand for in one kernel.

use crate::expr::{self, Expr, Types};
use crate::inside::Inside;
use crate::spot::Spot;
use crate::watch::Watch;
use crate::{Error, Result};
use clrewind_format::log::*;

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
}

pub struct Bound {
    pub statements: Vec<StatementId>,
    /// Whether only the first step of a call counts.
    is_entry: bool,
    condition: Option<Expr>,
}

impl Breakpoint {
    /// Finds what it stands for in the kernel of `inside`.
    pub fn bind(&mut self, inside: &mut Inside) -> Result<()> {
        (self.bound, self.watch) = (None, None);
        let condition = self.condition.as_deref();
        match self.kind {
            Kind::Watch => self.watch = Some(Watch::new(inside, &self.place, condition)?),
            Kind::Call | Kind::Findings => {}
            Kind::Kernel if inside.table().functions[0].name != self.place => {}
            _ => {
                self.bound = Some(
                    Bound::new(
                        &inside.spot.group.table,
                        &mut inside.types,
                        &self.place,
                        condition,
                        None,
                    )?
                    .0,
                )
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
