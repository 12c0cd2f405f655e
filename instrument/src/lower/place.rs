//! Lvalues, and the guarded loads and stores that go to them.

use super::program::decayed;
use super::{Declared, Lowerer, UNKNOWN, Value, sequence};
use crate::ast::{Kind, Node};
use crate::types::{Form, Ty};
use clrewind_format::Space;
use clrewind_format::log::{Hook, swizzle_lanes};

/// What an lvalue is part of.
enum Base {
    /// A variable, at an offset that is known now.
    Variable(Declared, u64),
    /// An object that is known when it runs.
    Object(String),
    /// A literal or a temporary, which no debugger command can name.
    Nothing,
}

pub struct Place {
    /// Expressions that evaluate its operands, once.
    pub setup: Vec<String>,
    /// The lvalue. After `setup` it has no side effects, unless its base is [`Base::Nothing`].
    pub text: String,
    pub ty: Ty,
    base: Base,
    /// For some elements of a vector: the whole vector, its type, and which elements.
    swizzle: Option<(String, Ty, Vec<u8>)>,
}

/// The object and offset of one access, as names that hold them after its setup.
pub struct Access {
    object: String,
    offset: String,
    size: u64,
}

impl Access {
    /// `object` and `offset` are names.
    pub fn new(object: String, offset: String, size: u64) -> Access {
        Access { object, offset, size }
    }

    /// The arguments that say where.
    pub fn at(&self) -> String {
        format!("{}, {}", self.object, self.offset)
    }
}

impl Lowerer<'_> {
    pub fn place(&mut self, node: &Node) -> Place {
        let variable =
            node.referenced_decl.as_ref().and_then(|decl| self.variables.get(&decl.id)).cloned();
        match (node.kind, &*node.name, &node.inner[..], variable) {
            (.., Some(variable)) => Place {
                setup: Vec::new(),
                text: variable.name.clone(),
                ty: variable.ty.clone(),
                base: Base::Variable(variable, 0),
                swizzle: None,
            },
            (Kind::ParenExpr, _, [inner], _) | (Kind::ImplicitCastExpr, "NoOp", [inner], _) => {
                self.place(inner)
            }
            (Kind::UnaryOperator, "*", [pointer], _) => self.pointed_to(pointer),
            (Kind::ArraySubscriptExpr, _, [left, right], _) => self.element(node, left, right),
            (Kind::MemberExpr, name, [whole], _) => {
                let mut place = self.container(whole);
                let Some(field) =
                    node.link.and_then(|member| self.types.fields.get(&member)).cloned()
                else {
                    return Place {
                        text: format!("{}.{name}", place.text),
                        ty: self.types.of(node),
                        base: Base::Nothing,
                        ..place
                    };
                };
                if let Base::Variable(_, offset) = &mut place.base {
                    *offset += field.offset;
                }
                let text =
                    if name.is_empty() { place.text } else { format!("{}.{name}", place.text) };
                Place { text, ty: field.ty.qualified_like(&place.ty), ..place }
            }
            (Kind::ExtVectorElementExpr, _, [whole], _) => {
                let letters = self
                    .text(node)
                    .rsplit(|c: char| !c.is_ascii_alphanumeric())
                    .next()
                    .unwrap_or_default();
                let place = self.container(whole);
                self.swizzled(place, letters)
            }
            _ => {
                let text = if node.is_macro() {
                    self.text(node).into()
                } else {
                    self.rvalue_or_literal(node)
                };
                Place {
                    setup: Vec::new(),
                    text: format!("({text})"),
                    ty: self.types.of(node),
                    base: Base::Nothing,
                    swizzle: None,
                }
            }
        }
    }

    fn rvalue_or_literal(&mut self, node: &Node) -> String {
        // `__func__` has a literal inside it with the same extent.
        if node.inner.iter().all(|inner| inner.kind == Kind::Other && inner.inner.is_empty()) {
            self.text(node).into()
        } else {
            self.value(node).text
        }
    }

    /// The left side of `.` or `->`.
    fn container(&mut self, node: &Node) -> Place {
        if self.types.of(node).pointee().is_some() {
            self.pointed_to(node)
        } else {
            self.place(node)
        }
    }

    pub fn pointed_to(&mut self, pointer: &Node) -> Place {
        let (ty, value) = (self.types.of(pointer), self.value(pointer));
        self.at_pointer(&ty, value)
    }

    pub fn at_pointer(&mut self, ty: &Ty, value: Value) -> Place {
        let Some(pointee) = ty.pointee().cloned() else {
            return Place {
                setup: Vec::new(),
                text: format!("(*({}))", value.text),
                ty: Form::Opaque.into(),
                base: Base::Nothing,
                swizzle: None,
            };
        };
        let pointer = self.temporary(ty);
        let base = Base::Object(value.object().to_owned());
        Place {
            setup: vec![format!("{pointer} = ({})", value.text)],
            text: format!("(*{pointer})"),
            ty: pointee,
            base,
            swizzle: None,
        }
    }

    fn element(&mut self, node: &Node, left: &Node, right: &Node) -> Place {
        let left_ty = self.types.of(left);
        let Some(whole) =
            decayed(left).or(matches!(left_ty.form, Form::Vector(..)).then_some(left))
        else {
            let ty = if left_ty.pointee().is_some() { left_ty } else { self.types.of(right) };
            let (left, right) = (self.value(left), self.value(right));
            return self.at_pointer(
                &ty,
                Value {
                    text: format!("({}) + ({})", left.text, right.text),
                    object: left.object.or(right.object),
                },
            );
        };
        let mut place = self.place(whole);
        let (element, count) = match &place.ty.form {
            Form::Array(element, count) => (Ty::clone(element), *count),
            Form::Vector(scalar, count) => {
                (Ty::vector(*scalar, 1).qualified_like(&place.ty), *count)
            }
            _ => (self.types.of(node), 0),
        };
        let fixed = right
            .integer()
            .and_then(|index| u64::try_from(index).ok())
            .filter(|&index| index < count);
        if let (Form::Vector(..), Some(lane)) = (&place.ty.form, fixed) {
            return self.swizzled(place, &format!("s{lane:x}"));
        }
        let mut index = match place.base {
            Base::Nothing => self.value(right).text,
            _ => self.hoist(right, &mut place.setup).text,
        };
        // An element of a swizzle is one of the whole vector, which a table of digits names.
        if let Some((whole, ty, lanes)) = place.swizzle.take() {
            let digits =
                lanes.iter().rev().fold(0u64, |digits, &lane| digits << 4 | u64::from(lane));
            index = format!("{digits}UL >> 4 * ({index}) & 15");
            (place.text, place.ty) = (whole, ty);
        }
        match (&mut place.base, fixed) {
            (Base::Variable(_, offset), Some(index)) => {
                *offset += index * self.types.size(&element)
            }
            (Base::Variable(variable, _), None) => {
                place.base = Base::Object(self.object_of(variable))
            }
            _ => {}
        }
        let text = match (&place.ty.form, &place.base) {
            (Form::Vector(..), Base::Object(_)) => {
                format!("(({})&{})[{index}]", element.declare("*"), place.text)
            }
            _ => format!("{}[{index}]", place.text),
        };
        Place { text, ty: element, ..place }
    }

    fn swizzled(&mut self, place: Place, letters: &str) -> Place {
        let text = format!("{}.{letters}", place.text);
        let lanes = if let Form::Vector(scalar, count) = place.ty.form {
            swizzle_lanes(letters, count).map(|lanes| (scalar, lanes))
        } else {
            None
        };
        let Some((scalar, lanes)) = lanes else {
            return Place { text, ty: Form::Opaque.into(), base: Base::Nothing, ..place };
        };
        let ty = Ty::vector(scalar, lanes.len() as u64).qualified_like(&place.ty);
        let swizzle = match place.swizzle {
            Some((whole, ty, outer)) => (
                whole,
                ty,
                lanes
                    .iter()
                    .map(|&lane| outer.get(usize::from(lane)).copied().unwrap_or(3))
                    .collect(),
            ),
            None => (place.text, place.ty, lanes),
        };
        Place { text, ty, swizzle: Some(swizzle), ..place }
    }

    /// A pointer to `node`, made by putting `operator` before it.
    pub fn address(&mut self, node: &Node, operator: &str) -> Value {
        let place = self.place(node);
        let (object, text) = match &place.base {
            Base::Variable(variable, _) => (Some(self.object_of(variable)), place.text),
            Base::Object(object) => (Some(object.clone()), place.text),
            // A format string must stay a literal.
            Base::Nothing
                if place.setup.is_empty() && operator.is_empty() && node.is_constant() =>
            {
                return Value::plain(self.text(node).into());
            }
            Base::Nothing => (None, place.text),
        };
        Value {
            text: sequence(place.setup.into_iter().chain([format!("{operator}{text}")])),
            object,
        }
    }

    /// Adds to `setup` what finds the object and offset of `size` bytes at `pointer`.
    pub fn access(
        &mut self,
        object: &str,
        pointer: &str,
        space: Space,
        size: u64,
        setup: &mut Vec<String>,
    ) -> Access {
        let access = Access {
            object: self.object_temporary(),
            offset: self.temporary(&Ty::scalar("ulong")),
            size,
        };
        setup.push(format!(
            "{} = CLRW_RESOLVE({object}, CLRW_ADDRESS({pointer}), {})",
            access.object, space as u32
        ));
        setup.push(format!("{} = CLRW_ADDRESS({pointer}) - {}.x", access.offset, access.object));
        access
    }

    /// The site of an access, and the test that it is inside its object.
    pub fn guard(&mut self, access: &Access, hook: Hook) -> (usize, String) {
        let (load, check) = match hook {
            Hook::Load(_) => (true, "CLRW_INSIDE"),
            Hook::Atomic(_) => (true, "CLRW_MAY_STORE"),
            _ => (false, "CLRW_MAY_STORE"),
        };
        let site = self.site(hook);
        self.site(Hook::Fault { size: access.size, load });
        (site, format!("{check}({site}, {}, {})", access.at(), access.size))
    }

    /// Runs `code` if the guard allows, and else gives `result` the zero that stands in for it.
    pub fn guarded(&self, test: &str, code: &[String], result: Option<(&str, &Ty)>) -> String {
        let otherwise = match result {
            Some((name, ty)) if ty.is_aggregate() => {
                format!("(clrw_zero((__private uchar *)&{name}, sizeof {name}), 0)")
            }
            Some((name, _)) => format!("({name} = 0, 0)"),
            None => "0".into(),
        };
        format!("{test} ? ({}, 0) : {otherwise}", code.join(", "))
    }

    /// The access to a place in memory; none for a private variable and what has no hooks.
    fn access_to(&mut self, place: &mut Place) -> Option<Access> {
        let object = match &place.base {
            _ if !place.ty.is_data() || place.ty.is_atomic => return None,
            Base::Variable(variable, _) if variable.ty.space() != Space::Private => {
                self.object_of(variable)
            }
            Base::Object(object) => object.clone(),
            Base::Variable(..) | Base::Nothing => return None,
        };
        let (whole, ty) =
            place.swizzle.as_ref().map_or((&place.text, &place.ty), |(whole, ty, _)| (whole, ty));
        Some(self.access(
            &object,
            &format!("&{whole}"),
            ty.space(),
            self.types.size(ty),
            &mut place.setup,
        ))
    }

    fn guarded_load(&mut self, place: &Place, access: &Access, name: &str) -> String {
        let layout = self.layout(&place.ty, place.lanes());
        let (site, test) = self.guard(access, Hook::Load(layout));
        let hook = self.with_value(
            &format!("CLRW_LOAD({site}, {}", access.at()),
            name,
            &place.ty,
            UNKNOWN,
        );
        self.guarded(&test, &[format!("{name} = {}", place.text), hook], Some((name, &place.ty)))
    }

    pub fn load(&mut self, mut place: Place) -> Value {
        if let Some(access) = self.access_to(&mut place) {
            let name = self.temporary(&place.ty);
            let load = self.guarded_load(&place, &access, &name);
            return Value::plain(sequence(place.setup.into_iter().chain([load, name])));
        }
        let mut object = None;
        if let Base::Variable(variable, _) = &place.base {
            self.note_read(variable.id);
            object = variable.shadow.clone();
        }
        Value {
            text: if place.setup.is_empty() {
                place.text
            } else {
                sequence(place.setup.into_iter().chain([place.text]))
            },
            object,
        }
    }

    /// Changes a place by the expression that `change` makes of a name for it. `reads` if that
    /// uses the old value; `object` is that of a pointer being assigned.
    pub fn update(
        &mut self,
        mut place: Place,
        reads: bool,
        object: Option<&str>,
        change: impl Fn(&str) -> String,
    ) -> Value {
        let mut object = object.map(str::to_owned);
        if let Some(access) = self.access_to(&mut place) {
            let name = self.temporary(&place.ty);
            let load = reads.then(|| self.guarded_load(&place, &access, &name));
            let layout = self.layout(&place.ty, place.lanes());
            let (site, test) = self.guard(&access, Hook::Store(layout));
            let hook = self.with_value(
                &format!("CLRW_STORE({site}, {}", access.at()),
                &name,
                &place.ty,
                object.as_deref().unwrap_or(UNKNOWN),
            );
            let store = self.guarded(&test, &[format!("{} = {name}", place.text), hook], None);
            return Value {
                text: sequence(place.setup.into_iter().chain(load).chain([
                    change(&name),
                    store,
                    name,
                ])),
                object,
            };
        }
        let mut parts = std::mem::take(&mut place.setup);
        parts.push(change(&place.text));
        if let (Base::Variable(variable, offset), true) = (&place.base, place.ty.is_data()) {
            if reads {
                self.note_read(variable.id);
            }
            if let Some(shadow) = &variable.shadow {
                parts.extend(
                    (!reads)
                        .then(|| format!("{shadow} = {}", object.as_deref().unwrap_or(UNKNOWN))),
                );
                object = Some(shadow.clone());
            }
            // A copy, since a swizzle has no address and a packed member no alignment.
            let (name, layout) = (self.temporary(&place.ty), self.layout(&place.ty, place.lanes()));
            let site = self.site(Hook::Write { variable: variable.id, offset: *offset, layout });
            let hook = self.with_value(
                &format!("CLRW_WRITE({site}"),
                &name,
                &place.ty,
                object.as_deref().unwrap_or(UNKNOWN),
            );
            parts.extend([format!("{name} = {}", place.text), hook, name]);
        }
        Value { text: sequence(parts), object }
    }
}

impl Place {
    fn lanes(&self) -> &[u8] {
        self.swizzle.as_ref().map_or(&[], |swizzle| &swizzle.2)
    }
}
