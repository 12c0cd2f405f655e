//! Names, members, elements and pointers: finding the bytes that an expression means.

use super::number::{Lane, Number, bits, cells};
use super::{Expr, Types};
use crate::memory::{Cell, Missing, View};
use crate::{Result, invalid};
use clrewind_format::log::*;

/// The most bytes that one value may have.
pub const MAX_VALUE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub enum Content {
    /// In memory, and not yet read.
    At(Pointer),
    Bytes(Vec<Cell>),
}

#[derive(Debug, Clone)]
pub struct Value {
    pub ty: TypeId,
    pub content: Content,
}

impl Value {
    /// Where it lies, if it is in memory.
    pub fn place(&self) -> Option<Pointer> {
        if let Content::At(pointer) = self.content { Some(pointer) } else { None }
    }
}

pub struct Evaluator<'a> {
    pub view: View<'a>,
    /// The innermost variable that is visible.
    pub scope: Option<ObjectId>,
    pub types: &'a mut Types,
}

impl Evaluator<'_> {
    pub fn bytes(&self, value: &Value) -> Result<Vec<Cell>> {
        match (&value.content, self.types[value.ty].size) {
            (Content::Bytes(bytes), _) => Ok(bytes.clone()),
            (Content::At(pointer), size @ ..=MAX_VALUE_BYTES) => self.view.read(*pointer, size),
            _ => invalid(format!(
                "the value has more than {} MiB; print a part of it, or use `clrewind dump`",
                MAX_VALUE_BYTES >> 20
            )),
        }
    }

    pub fn variable(&self, object: ObjectId) -> Value {
        Value {
            ty: self.view.group.table[object].ty,
            content: Content::At(Pointer { object, offset: 0 }),
        }
    }

    fn unavailable(&self, ty: TypeId, why: Missing) -> Value {
        Value {
            ty,
            content: Content::Bytes(vec![
                Err(why);
                self.types[ty].size.min(MAX_VALUE_BYTES) as usize
            ]),
        }
    }

    /// The elements of a scalar or vector.
    pub fn lanes(&self, value: &Value) -> Result<Vec<Lane>> {
        let Some((element, count)) = self.types.lanes(value.ty) else {
            return invalid(format!("a `{}` is not a number", self.types[value.ty].name));
        };
        let (element, bytes) = (&self.types[element], self.bytes(value)?);
        Ok(bytes
            .chunks(element.size as usize)
            .take(count as usize)
            .map(|lane| Ok(Number::from_bits(bits(lane)?, element)))
            .collect())
    }

    /// A scalar or vector of `element`.
    pub fn of_lanes(&mut self, element: TypeId, lanes: &[Lane]) -> Value {
        let ty = self.types.vector(element, lanes.len() as u64);
        let element = &self.types[element];
        let mut bytes: Vec<_> = lanes
            .iter()
            .map(|lane| {
                lane.and_then(|own| {
                    own.fits(element).then(|| own.bits(element)).ok_or(Missing::OutOfRange)
                })
            })
            .flat_map(|bits| cells(bits, element.size))
            .collect();
        bytes.resize(self.types[ty].size as usize, Ok(0));
        Value { ty, content: Content::Bytes(bytes) }
    }

    pub fn whole_number(&self, value: &Value) -> Result<Result<i128, Missing>> {
        match self.types[value.ty].shape {
            Shape::Int { .. } => Ok(self.lanes(value)?[0].map(Number::int)),
            _ => invalid(format!("a `{}` is not a whole number", self.types[value.ty].name)),
        }
    }

    /// The target type and value of a pointer, or of an array as one. None for anything else.
    pub fn as_pointer(&self, value: &Value) -> Result<Option<(TypeId, Result<Pointer, Missing>)>> {
        Ok(match (&self.types[value.ty].shape, &value.content) {
            (Shape::Pointer { target, .. }, _) => Some((
                *target,
                bits(&self.bytes(value)?).map(|bits| self.view.group.table.pointer(bits)),
            )),
            (Shape::Array { element, .. }, Content::At(pointer)) => Some((*element, Ok(*pointer))),
            _ => None,
        })
    }

    pub fn of_pointer(&mut self, target: TypeId, pointer: Result<Pointer, Missing>) -> Value {
        let table = &self.view.group.table;
        let ty = self.types.pointer(
            target,
            pointer.map_or(Default::default(), |pointer| table[pointer.object].space),
        );
        Value {
            ty,
            content: Content::Bytes(
                cells(pointer.map(|pointer| table.pointer_bits(pointer)), self.types[ty].size)
                    .collect(),
            ),
        }
    }

    /// The part of `whole` that lies `offset` bytes in.
    pub fn part(&self, whole: &Value, offset: i128, ty: TypeId) -> Value {
        let content = match &whole.content {
            Content::At(pointer) => Content::At(moved(*pointer, offset)),
            Content::Bytes(bytes) => {
                let byte = |at: u64| {
                    usize::try_from(offset + i128::from(at))
                        .ok()
                        .and_then(|at| bytes.get(at).copied())
                };
                Content::Bytes(
                    (0..self.types[ty].size.min(MAX_VALUE_BYTES))
                        .map(|at| byte(at).unwrap_or(Err(Missing::Outside)))
                        .collect(),
                )
            }
        };
        Value { ty, content }
    }

    pub fn dereference(&self, value: &Value) -> Result<Value> {
        match self.as_pointer(value)? {
            Some((ty, Ok(pointer))) => Ok(Value { ty, content: Content::At(pointer) }),
            Some((ty, Err(why))) => Ok(self.unavailable(ty, why)),
            None => invalid(format!("a `{}` is not a pointer", self.types[value.ty].name)),
        }
    }

    fn find_member(&self, ty: TypeId, name: &str) -> Option<(u64, TypeId)> {
        let Shape::Record(members) = &self.types[ty].shape else { return None };
        members.iter().find_map(|member| match member.name.as_str() {
            "" => {
                self.find_member(member.ty, name).map(|(offset, ty)| (member.offset + offset, ty))
            }
            own => (own == name).then_some((member.offset, member.ty)),
        })
    }

    fn member(&mut self, mut whole: Value, name: &str) -> Result<Value> {
        // As in gdb, `.` also works through a pointer.
        if matches!(self.types[whole.ty].shape, Shape::Pointer { .. }) {
            whole = self.dereference(&whole)?;
        }
        if let Some((offset, ty)) = self.find_member(whole.ty, name) {
            return Ok(self.part(&whole, offset.into(), ty));
        }
        let lanes = self
            .types
            .lanes(whole.ty)
            .filter(|lanes| lanes.1 > 1)
            .and_then(|(element, count)| Some((element, swizzle_lanes(name, count)?)));
        let Some((element, lanes)) = lanes else {
            return invalid(format!("a `{}` has no member `{name}`", self.types[whole.ty].name));
        };
        if let [lane] = lanes[..] {
            return Ok(self.part(
                &whole,
                i128::from(lane) * i128::from(self.types[element].size),
                element,
            ));
        }
        let all = self.lanes(&whole)?;
        Ok(self.of_lanes(
            element,
            &lanes
                .iter()
                .map(|&lane| all.get(usize::from(lane)).copied().unwrap_or(Err(Missing::Outside)))
                .collect::<Vec<_>>(),
        ))
    }

    fn element(&mut self, whole: Value, index: Value) -> Result<Value> {
        let (whole, index) = if matches!(self.types[whole.ty].shape, Shape::Int { .. }) {
            (index, whole)
        } else {
            (whole, index)
        };
        let first = match self.types[whole.ty].shape {
            Shape::Vector { element, .. } | Shape::Array { element, .. } => (element, whole),
            Shape::Pointer { target, .. } => (target, self.dereference(&whole)?),
            _ => return invalid(format!("a `{}` has no elements", self.types[whole.ty].name)),
        };
        Ok(match (self.whole_number(&index)?, &first.1.content) {
            (Err(why), _) => self.unavailable(first.0, why),
            (_, Content::Bytes(bytes)) if first.1.ty == first.0 && !bytes.is_empty() => first.1,
            (Ok(index), _) => {
                self.part(&first.1, index * i128::from(self.types[first.0].size), first.0)
            }
        })
    }

    /// `count` values like `first`, from there on.
    pub fn repeated(&mut self, first: &Value, count: u64) -> Result<Value> {
        let ty = self.types.array(first.ty, count);
        match &first.content {
            Content::At(_) => Ok(Value { ty, content: first.content.clone() }),
            Content::Bytes(bytes) => match bytes.first() {
                Some(Err(why)) if self.types[ty].size <= MAX_VALUE_BYTES => {
                    Ok(self.unavailable(ty, *why))
                }
                _ => invalid("only a value in memory has others after it"),
            },
        }
    }

    pub fn evaluate(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Literal(number, ty) => Ok(self.of_lanes(*ty, &[Ok(*number)])),
            Expr::Name(name) => {
                let table = &self.view.group.table;
                match table.visible(self.scope).find(|&id| table[id].name == *name) {
                    Some(id) => Ok(self.variable(id)),
                    None if table.objects[2..].iter().any(|object| object.name == *name) => {
                        invalid(format!("`{name}` is not in scope here"))
                    }
                    None if self.types.is_ambiguous(name) => {
                        invalid(format!("`{name}` is defined in several ways; write its value"))
                    }
                    None => invalid(format!("there is no variable `{name}`")),
                }
            }
            Expr::Member(whole, name) => {
                let whole = self.evaluate(whole)?;
                self.member(whole, name)
            }
            Expr::Index(parts) => {
                let (whole, index) = (self.evaluate(&parts[0])?, self.evaluate(&parts[1])?);
                self.element(whole, index)
            }
            Expr::SizeOf(inner) => {
                let (ty, size_t) = (self.evaluate(inner)?.ty, self.types.size_t(false));
                Ok(self.of_lanes(size_t, &[Ok(Number::Int(self.types[ty].size.into()))]))
            }
            Expr::Unary(operator, inner) => match (operator, self.evaluate(inner)?) {
                ('*', pointer) => self.dereference(&pointer),
                ('&', Value { ty, content: Content::At(pointer) }) => {
                    Ok(self.of_pointer(ty, Ok(pointer)))
                }
                ('&', _) => invalid("that value is not in memory, so it has no address"),
                (_, value) => self.unary(*operator, &value),
            },
            Expr::Binary(operator, parts) => self.binary(operator, &parts[0], &parts[1]),
            Expr::Choice(parts) => self.choose(parts),
            Expr::Cast(ty, parts) => self.cast(*ty, parts),
            Expr::Call(name, arguments) => self.call(name, arguments),
        }
    }
}

pub fn moved(pointer: Pointer, bytes: i128) -> Pointer {
    // Far enough to be outside any object, and still what a logged pointer can hold.
    const FAR: i128 = (1 << 47) - 1;
    Pointer { offset: (i128::from(pointer.offset) + bytes).clamp(-FAR, FAR) as i64, ..pointer }
}
