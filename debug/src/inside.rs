//! What can be seen at a step: frames, variables, expressions and faults.

use crate::expr::{self, Evaluator, Expr, Types};
use crate::memory::Missing;
use crate::page::Fault;
use crate::spot::Spot;
use crate::{Direction, Location, Result, Shown, invalid};
use clrewind_format::log::*;

/// A position inside a dispatch.
pub struct Inside {
    pub spot: Spot,
    pub types: Types,
    /// The selected frame; 0 is the innermost.
    pub frame: usize,
}

/// What `watch` and `history` follow.
pub enum Subject {
    /// Fixed bytes. A name that is not in scope may stand for several variables.
    Places(Vec<(Pointer, TypeId)>),
    /// Whatever this gives at each step.
    Expression(Expr),
}

impl Spot {
    /// Evaluates in the innermost frame.
    pub fn evaluator<'e>(&'e self, types: &'e mut Types) -> Evaluator<'e> {
        Evaluator { view: self.view(), scope: self.statement().scope, types }
    }

    pub fn locate(&self, statement: &Statement) -> Location {
        let table = &self.group.table;
        let path = &table[statement.line.file].path;
        Location {
            dispatch: self.group.log.dispatch.0,
            item: self.id(),
            function: table[statement.function].name.clone(),
            file: clrewind_format::file_name(path),
            line: statement.line.number,
            step: self.number(),
            call: None,
        }
    }

    /// What the function returns, if it does so before the next step.
    pub fn result(&self, types: &mut Types) -> Option<Shown> {
        let (at, record) = self.records().last()?;
        let Hook::Return(ty) = self.group.table[record.site].hook else { return None };
        let is_tainted = self.page.records.tainted.contains(&at);
        let cell = |&byte: &u8| if is_tainted { Err(Missing::Suppressed) } else { Ok(byte) };
        let cells: Vec<_> = bytemuck::cast_slice(record.words).iter().map(cell).collect();
        Some(self.evaluator(types).show_bytes(ty, &cells))
    }
}

impl Inside {
    pub fn new(spot: Spot) -> Inside {
        Inside { types: Types::new(&spot.group.table), spot, frame: 0 }
    }

    pub fn table(&self) -> &Table {
        &self.spot.group.table
    }

    /// The statement that frame number `frame` is in.
    pub fn statement(&self, frame: usize) -> &Statement {
        &self.table()[self.spot.stack().nth(frame).unwrap_or(self.spot.step()).statement]
    }

    /// The open calls, innermost first.
    pub fn backtrace(&self) -> Vec<Location> {
        self.spot.stack().map(|step| self.spot.locate(&self.table()[step.statement])).collect()
    }

    /// Selects the frame that expressions and `finish` refer to.
    pub fn select_frame(&mut self, frame: usize) -> Result<()> {
        match self.spot.stack().count() {
            depth if frame < depth => self.frame = frame,
            depth => {
                return invalid(format!(
                    "there is no frame {frame}; the outermost is {}",
                    depth - 1
                ));
            }
        }
        Ok(())
    }

    pub fn evaluator(&mut self, frame: usize) -> Evaluator<'_> {
        let scope = self.statement(frame).scope;
        Evaluator { scope, ..self.spot.evaluator(&mut self.types) }
    }

    pub fn parse(&mut self, text: &str) -> Result<Expr> {
        let (scope, table) = (self.statement(self.frame).scope, &self.spot.group.table);
        expr::parse(text, &mut self.types, &|name| {
            table.visible(scope).any(|id| table[id].name == name)
        })
    }

    /// The value of a C expression in the selected frame, and its type.
    pub fn evaluate(&mut self, text: &str) -> Result<(Shown, String)> {
        let expr = self.parse(text)?;
        let mut evaluator = self.evaluator(self.frame);
        let value = evaluator.evaluate(&expr)?;
        Ok((evaluator.show(&value)?, evaluator.types[value.ty].name.clone()))
    }

    /// Whether `expr` names only variables of this kernel, in scope or not.
    pub fn knows(&self, expr: &Expr) -> bool {
        expr.names()
            .iter()
            .all(|name| self.table().objects[2..].iter().any(|own| own.name == *name))
    }

    /// What `text` means here. Variables that are not in scope may be named ahead of time.
    pub fn subject(&mut self, text: &str) -> Result<Subject> {
        let expr = self.parse(text)?;
        let (value, table) = (self.evaluator(self.frame).evaluate(&expr), self.table());
        let in_scope = |name: &&str| {
            table.visible(self.statement(self.frame).scope).any(|id| table[id].name == *name)
        };
        Ok(match (value, &expr) {
            (Ok(value), _) => match value.place() {
                Some(pointer) if self.types[value.ty].size > expr::MAX_VALUE_BYTES => {
                    return invalid(format!(
                        "`{}` is too large; name a part of it",
                        table[pointer.object].name
                    ));
                }
                Some(pointer) => Subject::Places(vec![(pointer, value.ty)]),
                None => Subject::Expression(expr),
            },
            (Err(error), _) if !self.knows(&expr) || expr.names().iter().all(in_scope) => {
                return Err(error);
            }
            (_, Expr::Name(name)) => {
                let named = (0..).map(ObjectId).zip(&table.objects);
                let named = named
                    .filter(|(_, own)| own.name == *name && !matches!(own.role, Role::Argument(_)));
                let named = named.filter(|(_, own)| table[own.ty].size <= expr::MAX_VALUE_BYTES);
                Subject::Places(
                    named.map(|(object, own)| (Pointer { object, offset: 0 }, own.ty)).collect(),
                )
            }
            _ => self
                .ahead(&expr)
                .map_or(Subject::Expression(expr), |place| Subject::Places(vec![place])),
        })
    }

    /// Where a part of an array, vector or struct lies, though that is not in scope.
    fn ahead(&mut self, expr: &Expr) -> Option<(Pointer, TypeId)> {
        let (table, names, here) =
            (&self.spot.group.table, expr.names(), self.statement(self.frame).scope);
        let find = |scope, name: &str| table.visible(scope).find(|&id| table[id].name == name);
        let is_fixed = |id: ObjectId| {
            matches!(
                table[table[id].ty].shape,
                Shape::Array { .. } | Shape::Vector { .. } | Shape::Record(_)
            )
        };
        let suits = |scope: &Option<ObjectId>| {
            names.iter().all(|name| {
                find(*scope, name).is_some_and(|id| is_fixed(id) || find(here, name) == Some(id))
            })
        };
        let scope = table.statements.iter().map(|statement| statement.scope).find(suits)?;
        let value =
            Evaluator { scope, ..self.spot.evaluator(&mut self.types) }.evaluate(expr).ok()?;
        Some((value.place()?, value.ty))
            .filter(|place| self.types[place.1].size <= expr::MAX_VALUE_BYTES)
    }

    /// The visible variables of a frame that have this role, in order of declaration.
    pub fn variables(&mut self, frame: usize, role: Role) -> Result<Vec<(String, Shown)>> {
        let evaluator = self.evaluator(frame);
        let (table, mut variables) = (&evaluator.view.group.table, Vec::<(String, Shown)>::new());
        for id in table.visible(evaluator.scope).filter(|&id| table[id].role == role) {
            if variables.iter().all(|inner| inner.0 != table[id].name) {
                variables.push((table[id].name.clone(), evaluator.show(&evaluator.variable(id))?));
            }
        }
        variables.reverse();
        Ok(variables)
    }

    /// What the call that has just ended returned.
    pub fn returned(&mut self) -> Option<Shown> {
        let mut previous = Some(self.spot.clone()).filter(|spot| spot.step().is_resumption)?;
        previous.advance(Direction::Backward).ok()?;
        previous.result(&mut self.types).filter(|_| previous.step().depth > self.spot.step().depth)
    }

    /// What goes wrong in the statement that runs next, in words.
    pub fn faults(&self) -> Vec<String> {
        let (group, table) = (&self.spot.group, self.table());
        let describe = |fault| {
            let Fault::Outside { object, offset, size, load } = fault else {
                return "the work-item runs out of budget here, in a loop that may be endless"
                    .to_owned();
            };
            let bytes = || group.home(object).map(|(_, span)| Extent::Bytes(span.end - span.start));
            table.describe_outside(
                Pointer { object, offset },
                size,
                load,
                group.extent(object).map(Extent::Pixels).or_else(bytes),
            )
        };
        self.spot.page.faults_at(self.spot.index).take(8).map(describe).collect()
    }
}
