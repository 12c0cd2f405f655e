//! Operators and casts, by OpenCL C's rules. What is missing in an operand is missing in the result.

use super::Expr;
use super::eval::{Content, Evaluator, Value, moved};
use super::number::{Lane, Number};
use crate::memory::Missing;
use crate::{Result, invalid};
use clrewind_format::log::{ObjectId, Pointer, Shape, TypeId};
use std::cmp::Ordering;

/// The outcome of a comparison; none if `operator` is not one.
fn compare(operator: &str, order: Option<Ordering>) -> Option<bool> {
    Some(match operator {
        "==" => order == Some(Ordering::Equal),
        "!=" => order != Some(Ordering::Equal),
        "<" => order.is_some_and(Ordering::is_lt),
        ">" => order.is_some_and(Ordering::is_gt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    })
}

pub fn order(a: Number, b: Number) -> Option<Ordering> {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => Some(a.cmp(&b)),
        _ => a.float().partial_cmp(&b.float()),
    }
}

fn arithmetic(operator: &str, a: Number, b: Number, bits: u64) -> Result<Number> {
    if let (Number::Int(a), Number::Int(b)) = (a, b) {
        let shift = (b as u64 % bits) as u32;
        return Ok(Number::Int(match operator {
            "/" | "%" if b == 0 => return invalid("division by zero"),
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            "/" => a / b,
            "%" => a % b,
            "&" => a & b,
            "|" => a | b,
            "^" => a ^ b,
            "<<" => a << shift,
            _ => a >> shift,
        }));
    }
    // A double is wide enough that rounding twice gives what rounding once to a float would.
    let (a, b) = (a.float(), b.float());
    Ok(Number::Float(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        _ => return invalid(format!("`{operator}` needs whole numbers")),
    }))
}

impl Evaluator<'_> {
    fn promoted(&mut self, ty: TypeId) -> TypeId {
        if matches!(self.types[ty].shape, Shape::Int { .. }) && self.types[ty].size < 4 {
            self.types.int(4, true)
        } else {
            ty
        }
    }

    /// The element type that two operands meet in, and their elements as that.
    pub fn balanced(&mut self, a: &Value, b: &Value) -> Result<(TypeId, Vec<(Lane, Lane)>)> {
        let (left, right) = (self.lanes(a)?, self.lanes(b)?);
        let element = match (self.types.lanes(a.ty), self.types.lanes(b.ty)) {
            (Some((_, m @ 2..)), Some((_, n @ 2..))) if m != n => {
                return invalid(format!("vectors of {m} and {n} elements don't go together"));
            }
            (Some((a, 2..)), Some((b, 2..)))
                if (self.types[a].shape == Shape::Float)
                    != (self.types[b].shape == Shape::Float) =>
            {
                return invalid(
                    "vectors of floats and of integers don't go together; use `convert_`",
                );
            }
            (Some((element, 2..)), _) | (_, Some((element, 2..))) => element,
            _ => {
                let (a, b) = (self.promoted(a.ty), self.promoted(b.ty));
                let rank = |ty: &TypeId| {
                    (
                        self.types[*ty].shape == Shape::Float,
                        self.types[*ty].size,
                        self.types[*ty].shape == Shape::Int { signed: false },
                    )
                };
                std::cmp::max_by_key(a, b, rank)
            }
        };
        let lane = |lanes: &[Lane], at: usize| {
            lanes[at % lanes.len()].map(|number| number.converted(&self.types[element]))
        };
        Ok((
            element,
            (0..left.len().max(right.len()))
                .map(|at| (lane(&left, at), lane(&right, at)))
                .collect(),
        ))
    }

    /// Truth values as OpenCL C gives them: 1 for a scalar, all bits for a vector.
    pub fn truths(&mut self, element: TypeId, truths: Vec<Result<bool, Missing>>) -> Value {
        let (size, yes) = if truths.len() == 1 { (4, 1) } else { (self.types[element].size, -1) };
        let ty = self.types.int(size, true);
        self.of_lanes(
            ty,
            &truths
                .into_iter()
                .map(|truth| Ok(Number::Int(if truth? { yes } else { 0 })))
                .collect::<Vec<_>>(),
        )
    }

    /// Whether a scalar or pointer counts as true.
    pub fn truth(&self, value: &Value) -> Result<Result<bool, Missing>> {
        if let Some((_, pointer)) = self.as_pointer(value)? {
            return Ok(pointer.map(|pointer| pointer.object != ObjectId::NULL));
        }
        match self.lanes(value)?[..] {
            [lane] => Ok(lane.map(Number::is_true)),
            _ => invalid("a vector is neither true nor false; use `any` or `all`"),
        }
    }

    pub fn unary(&mut self, operator: char, value: &Value) -> Result<Value> {
        if operator == '!' && self.as_pointer(value)?.is_some() {
            return Ok(self.truths(value.ty, vec![self.truth(value)?.map(|truth| !truth)]));
        }
        let (lanes, ty) = (self.lanes(value)?, self.promoted(value.ty));
        let element = self.types.lanes(ty).map_or(ty, |lanes| lanes.0);
        let apply = |number| match (operator, number) {
            ('-', Number::Int(value)) => Number::Int(-value),
            ('-', Number::Float(value)) => Number::Float(-value),
            ('~', _) => Number::Int(!number.int()),
            _ => number,
        };
        match operator {
            '!' => Ok(self.truths(
                element,
                lanes.iter().map(|lane| lane.map(|number| !number.is_true())).collect(),
            )),
            '~' if self.types[element].shape == Shape::Float => invalid("`~` needs a whole number"),
            _ => Ok(self
                .of_lanes(element, &lanes.iter().map(|lane| lane.map(apply)).collect::<Vec<_>>())),
        }
    }

    pub fn binary(&mut self, operator: &str, left: &Expr, right: &Expr) -> Result<Value> {
        let mut a = self.evaluate(left)?;
        let is_logical = matches!(operator, "&&" | "||");
        if is_logical && !matches!(self.types[a.ty].shape, Shape::Vector { .. }) {
            let truth = match self.truth(&a)? {
                Ok(truth) if truth == (operator == "&&") => {
                    let b = self.evaluate(right)?;
                    self.truth(&b)?
                }
                decided => decided,
            };
            return Ok(self.truths(a.ty, vec![truth]));
        }
        let mut b = self.evaluate(right)?;
        if operator == "@" {
            let count = self
                .whole_number(&b)?
                .ok()
                .and_then(|count| u64::try_from(count).ok())
                .filter(|&count| count > 0);
            return count.map_or_else(
                || invalid("`@` needs a count above zero"),
                |count| self.repeated(&a, count),
            );
        }
        if self.as_pointer(&b)?.is_some()
            && self.as_pointer(&a)?.is_none()
            && matches!(operator, "+" | "==" | "!=")
        {
            std::mem::swap(&mut a, &mut b);
        }
        if let Some((target, pointer)) = self.as_pointer(&a)? {
            return self.pointer_operation(operator, target, pointer, &b);
        }
        if matches!(operator, "<<" | ">>")
            && self.types.lanes(b.ty).is_some_and(|lanes| lanes.1 == 1)
        {
            // A shift has the type of its left side alone.
            let (count, int) = (self.whole_number(&b)?.map(Number::Int), self.types.int(4, true));
            b = self.of_lanes(int, &[count]);
        }
        let (element, pairs) = self.balanced(&a, &b)?;
        if is_logical || compare(operator, None).is_some() {
            let decide = |a: Number, b: Number| {
                compare(operator, order(a, b)).unwrap_or(if operator == "&&" {
                    a.is_true() && b.is_true()
                } else {
                    a.is_true() || b.is_true()
                })
            };
            return Ok(
                self.truths(element, pairs.into_iter().map(|(a, b)| Ok(decide(a?, b?))).collect())
            );
        }
        let lane = |pair| match pair {
            (Ok(a), Ok(b)) => arithmetic(operator, a, b, 8 * self.types[element].size).map(Ok),
            (Err(why), _) | (_, Err(why)) => Ok(Err(why)),
        };
        let lanes: Vec<_> = pairs.into_iter().map(lane).collect::<Result<_>>()?;
        Ok(self.of_lanes(element, &lanes))
    }

    fn pointer_operation(
        &mut self,
        operator: &str,
        target: TypeId,
        pointer: Result<Pointer, Missing>,
        other: &Value,
    ) -> Result<Value> {
        let size = i128::from(self.types[target].size.max(1));
        let other = match (self.as_pointer(other)?, operator) {
            (Some((_, other)), _) => other,
            (None, "+" | "-") => {
                let (count, step) =
                    (self.whole_number(other)?, if operator == "+" { size } else { -size });
                return Ok(self.of_pointer(
                    target,
                    pointer.and_then(|pointer| Ok(moved(pointer, count? * step))),
                ));
            }
            (None, _) if self.whole_number(other)? == Ok(0) => {
                Ok(Pointer { object: ObjectId::NULL, offset: 0 })
            }
            _ => {
                return invalid(
                    "a pointer is an object and an offset here, so it compares only with a pointer or 0",
                );
            }
        };
        // Aliased arguments are different objects in one home.
        let locate = |pointer: Pointer| match self.view.group.home(pointer.object) {
            Some((home, span)) => {
                Ok((Some(home), i128::from(span.start) + i128::from(pointer.offset)))
            }
            None if pointer.object == ObjectId::NULL => Ok((None, 0)),
            None => Err(Missing::NoObject),
        };
        let distance = pointer
            .and_then(locate)
            .and_then(|a| other.and_then(locate).map(|b| (a.0 == b.0).then_some(a.1 - b.1)));
        match (operator, distance) {
            ("<" | ">" | "<=" | ">=" | "-", Ok(None)) => {
                invalid("those pointers lead to different objects")
            }
            ("-", _) => {
                let ty = self.types.size_t(true);
                Ok(self
                    .of_lanes(ty, &[distance.map(|bytes| Number::Int(bytes.unwrap_or(0) / size))]))
            }
            _ if compare(operator, None).is_none() => {
                invalid(format!("`{operator}` does not work on pointers"))
            }
            _ => Ok(self.truths(
                target,
                vec![distance.map(|bytes| {
                    compare(operator, bytes.map(|bytes| bytes.cmp(&0))) == Some(true)
                })],
            )),
        }
    }

    pub fn choose(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Result<Value> {
        let condition = self.evaluate(condition)?;
        if let Shape::Vector { .. } = self.types[condition.ty].shape {
            let (tests, a, b) =
                (self.lanes(&condition)?, self.evaluate(then)?, self.evaluate(otherwise)?);
            let (element, pairs) = self.balanced(&a, &b)?;
            let pick =
                |(test, (a, b)): (&Lane, &(Lane, Lane))| if (*test)?.int() < 0 { *a } else { *b };
            return Ok(self.of_lanes(
                element,
                &tests.iter().zip(pairs.iter().cycle()).map(pick).collect::<Vec<_>>(),
            ));
        }
        let truth = self.truth(&condition)?;
        let (chosen, other) =
            if truth == Ok(false) { (otherwise, then) } else { (then, otherwise) };
        let chosen = self.evaluate(chosen)?;
        if let Err(why) = truth {
            return Ok(Value {
                ty: chosen.ty,
                content: Content::Bytes(vec![Err(why); self.bytes(&chosen)?.len()]),
            });
        }
        // The other side only lends its type, so its errors do not count.
        match self.evaluate(other).and_then(|other| self.balanced(&chosen, &other)) {
            Ok((element, pairs)) => {
                Ok(self
                    .of_lanes(element, &pairs.into_iter().map(|pair| pair.0).collect::<Vec<_>>()))
            }
            Err(_) => Ok(chosen),
        }
    }

    pub fn cast(&mut self, ty: TypeId, parts: &[Expr]) -> Result<Value> {
        let values: Vec<_> = parts.iter().map(|part| self.evaluate(part)).collect::<Result<_>>()?;
        if let (&Shape::Pointer { target, .. }, [value]) = (&self.types[ty].shape, &values[..]) {
            return match self.as_pointer(value)? {
                Some((_, pointer)) => Ok(Value { ty, ..self.of_pointer(target, pointer) }),
                None if self.whole_number(value)? == Ok(0) => {
                    Ok(self.of_pointer(target, Ok(Pointer { object: ObjectId::NULL, offset: 0 })))
                }
                None => invalid(
                    "a pointer is an object and an offset here, so a number can't become one",
                ),
            };
        }
        let Some((element, count)) = self.types.lanes(ty) else {
            return invalid(format!("nothing can be cast to `{}`", self.types[ty].name));
        };
        let mut lanes =
            values.iter().map(|value| self.lanes(value)).collect::<Result<Vec<_>>>()?.concat();
        if let [only] = lanes[..] {
            // A vector of integers takes `true` as all bits.
            let is_truth = count > 1
                && self.types[values[0].ty].name == "bool"
                && self.types[element].shape != Shape::Float;
            lanes = vec![
                only.map(|own| if is_truth { Number::Int(-own.int()) } else { own });
                count as usize
            ];
        }
        if lanes.len() as u64 != count {
            return invalid(format!(
                "a `{}` has {count} elements, not {}",
                self.types[ty].name,
                lanes.len()
            ));
        }
        Ok(Value { ty, ..self.of_lanes(element, &lanes) })
    }
}
