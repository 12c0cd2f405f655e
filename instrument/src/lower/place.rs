//! Lvalues, and the guarded loads and stores that go to them.

use super::program::decayed;
use super::shadow::{Home, Lying};
use super::tag::{self, Operands};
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
    /// When checking: the tags of what its address is computed from, or with no base its own.
    tags: Vec<String>,
    /// What its address must be a multiple of, where a cast may have upset that.
    alignment: u64,
}

/// What an assignment gives a place.
pub enum Given<'v> {
    Copy(&'v Value),
    /// Something computed from its old value. `is_mask` if that only clears some bits.
    Change {
        operands: Operands,
        is_mask: bool,
    },
}

/// The object and offset of one access, as names that hold them after its setup.
pub struct Access {
    object: String,
    offset: String,
    size: u64,
    pub alignment: u64,
}

impl Access {
    /// `object` and `offset` are names.
    pub fn new(object: String, offset: String, size: u64) -> Access {
        Access { object, offset, size, alignment: 1 }
    }

    /// Where its shadow lies.
    pub fn home(&self, site: usize) -> Home {
        Home::Memory { site, id: format!("CLRW_ID({})", self.object), offset: self.offset.clone() }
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
            (.., Some(variable)) => {
                Place::new(variable.name.clone(), variable.ty.clone(), Base::Variable(variable, 0))
            }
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
                        tags: Vec::new(),
                        ..place
                    };
                };
                place.tags.retain(|_| !matches!(place.base, Base::Nothing));
                if let Base::Variable(_, offset) = &mut place.base {
                    *offset += field.offset;
                }
                let text =
                    if name.is_empty() { place.text } else { format!("{}.{name}", place.text) };
                Place { text, ty: field.ty.qualified_like(&place.ty), alignment: 1, ..place }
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
                // `__func__` has a literal inside it with the same extent.
                let is_leaf = |inner: &Node| inner.kind == Kind::Other && inner.inner.is_empty();
                let value = match node.is_macro() || node.inner.iter().all(is_leaf) {
                    true => Value::plain(self.text(node).into()),
                    false => self.value(node),
                };
                let place =
                    Place::new(format!("({})", value.text), self.types.of(node), Base::Nothing);
                Place { tags: Vec::from_iter(value.tag), ..place }
            }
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
            return Place::new(format!("(*({}))", value.text), Form::Opaque.into(), Base::Nothing);
        };
        let (pointer, base) = (self.temporary(ty), Base::Object(value.object().to_owned()));
        Place {
            setup: vec![format!("{pointer} = ({})", value.text)],
            tags: Vec::from_iter(value.tag),
            alignment: self.types.align(&pointee),
            ..Place::new(format!("(*{pointer})"), pointee, base)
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
                    tag: tag::join(left.tag.into_iter().chain(right.tag)),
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
        place.alignment = 1;
        let mut index = match place.base {
            Base::Nothing => {
                place.tags.clear();
                self.value(right).text
            }
            _ => {
                let index = self.hoist(right, &mut place.setup);
                place.tags.extend(index.tag);
                index.text
            }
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
                // A vector's own tag can't follow an index that is only known when it runs.
                place.setup.extend(variable.tag.iter().map(|tag| format!("{tag} = 0")));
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
        let tag = tag::join(place.tags).filter(|_| object.is_some());
        Value {
            tag,
            text: sequence(place.setup.into_iter().chain([format!("{operator}{text}")])),
            object,
        }
    }

    /// Adds to `setup` what finds the object and offset of `size` bytes at `pointer`.
    pub fn access(
        &mut self,
        pointer: &Value,
        space: Space,
        size: u64,
        setup: &mut Vec<String>,
    ) -> Access {
        let access =
            Access::new(self.object_temporary(), self.temporary(&Ty::scalar("ulong")), size);
        let (object, address) = (pointer.object(), format!("CLRW_ADDRESS({})", pointer.text));
        setup.push(format!(
            "{} = CLRW_RESOLVE({object}, {address}, {})",
            access.object, space as u32
        ));
        setup.push(format!("{} = {address} - {}.x", access.offset, access.object));
        self.addresses(pointer.tag.clone(), setup);
        access
    }

    /// Adds to `setup` that the next access has an address with this tag.
    pub fn addresses(&mut self, tag: Option<String>, setup: &mut Vec<String>) {
        let hook =
            self.pin(tag, setup).map(|tag| format!("CLRW_ADDRESSES({}, {tag})", self.statement));
        setup.extend(hook.or(self.checks.then(|| "clrw_c->is_excused = 0".into())));
    }

    /// The site of an access, and the test that it is inside its object.
    pub fn guard(&mut self, access: &Access, hook: Hook) -> (usize, String) {
        let (load, check) = match hook {
            Hook::Load(_) => (true, "CLRW_INSIDE"),
            Hook::Atomic(_) => (true, "clrw_c->fuel && CLRW_INSIDE"),
            _ => (false, "CLRW_MAY_STORE"),
        };
        let site = self.site(hook);
        self.site(Hook::Fault { size: access.size, load });
        let mut test = format!("{check}({site}, {}, {})", access.at(), access.size);
        // An access that would crash the device is suppressed like one outside its object.
        let is_fatal = !self.request.target.is_cpu || (self.checks && access.alignment >= 16);
        if access.alignment > 1 && (is_fatal || self.checks) {
            let name = if is_fatal { "CLRW_ALIGNED" } else { "CLRW_NOTE_MISALIGNED" };
            test += &format!(" && {name}({site}, {}, {})", access.at(), access.alignment);
        }
        (site, test)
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
        let tag = tag::join(place.tags.clone());
        let pointer = Value { text: format!("&{whole}"), object: Some(object), tag };
        let access = self.access(&pointer, ty.space(), self.types.size(ty), &mut place.setup);
        Some(Access { alignment: place.alignment, ..access })
    }

    /// Like [`Self::guarded`] for `code` that loads `name`, which also has its tag found.
    pub fn guarded_read(
        &mut self,
        test: &str,
        mut code: Vec<String>,
        (lying, is_atomic): (Lying, bool),
        result: Option<(&str, &Ty)>,
    ) -> Value {
        let tag = self.checks.then(|| self.read_tag(&lying, is_atomic, &mut code)).flatten();
        let poison = tag.as_ref().map(|tag| format!("{tag} = CLRW_POISON, ")).unwrap_or_default();
        Value { text: poison + &self.guarded(test, &code, result), object: None, tag }
    }

    fn guarded_load(
        &mut self,
        place: &Place,
        access: &Access,
        name: &str,
        is_guess: bool,
    ) -> Value {
        let layout = self.layout(&place.ty, place.lanes());
        let (site, test) = self.guard(access, Hook::Load(layout));
        let hook = self.with_value(
            &format!("CLRW_LOAD({site}, {}", access.at()),
            name,
            &place.ty,
            UNKNOWN,
        );
        let code = vec![format!("{name} = {}", place.text), hook];
        self.guarded_read(
            &test,
            code,
            (place.lying(access.home(site)), is_guess),
            Some((name, &place.ty)),
        )
    }

    /// Enters in the table that this statement reads a part of a variable.
    fn note_place(&mut self, place: &Place) {
        let Base::Variable(variable, offset) = &place.base else { return };
        match &place.swizzle {
            Some((_, _, lanes)) if lanes.len() == 1 => self.note_read(
                variable.id,
                offset + u64::from(lanes[0]) * self.types.size(&place.ty),
                &place.ty,
            ),
            swizzle => self.note_read(
                variable.id,
                *offset,
                swizzle.as_ref().map_or(&place.ty, |own| &own.1),
            ),
        }
    }

    /// The tag of a place that has no guard. Adds to `code` what finds it.
    fn own_tag(&mut self, place: &Place, code: &mut Vec<String>) -> Option<String> {
        match (&place.base, &place.tags[..], place.lanes()) {
            _ if !place.ty.is_data() => None,
            (Base::Variable(variable, offset), ..) => {
                let home = self.home_of(variable, *offset)?;
                self.read_tag(&place.lying(home), false, code)
            }
            (Base::Nothing, [tag], []) => Some(tag.clone()),
            (Base::Nothing, [tag], lanes) => Some(tag::moved(
                "0",
                lanes.len() as u64,
                tag,
                lanes,
                &tag::first_lanes(lanes.len()),
            )),
            _ => None,
        }
    }

    /// `is_guess` if a compare-and-exchange goes on to confirm the value.
    pub fn load(&mut self, mut place: Place, is_guess: bool) -> Value {
        if let Some(access) = self.access_to(&mut place) {
            let name = self.temporary(&place.ty);
            let load = self.guarded_load(&place, &access, &name, is_guess);
            return Value {
                text: sequence(place.setup.into_iter().chain([load.text, name])),
                ..load
            };
        }
        let (mut object, mut code) = (None, std::mem::take(&mut place.setup));
        if let Base::Variable(variable, _) = &place.base {
            self.note_place(&place);
            object = variable.shadow.clone();
        }
        let tag = self.own_tag(&place, &mut code);
        let text = if code.is_empty() {
            place.text
        } else {
            sequence(code.into_iter().chain([place.text]))
        };
        Value { text, object, tag }
    }

    /// The code that stores `value`, which has been evaluated.
    pub fn set(&mut self, place: Place, value: &Value) -> String {
        self.update(place, Given::Copy(value), |name| format!("{name} = {}", value.text)).text
    }

    /// Adds the old value `name` to what a change is computed from.
    fn add_old(
        &mut self,
        given: &mut Given,
        (name, ty): (&str, &Ty),
        tag: Option<String>,
        code: &mut Vec<String>,
    ) {
        if let (Given::Change { operands, is_mask }, true) = (given, self.checks) {
            let old = self.temporary(ty);
            code.push(format!("{old} = {name}"));
            operands.add(&old, ty, tag.filter(|_| !*is_mask));
        }
    }

    /// The tag of the new value `name`.
    fn new_tag(
        &mut self,
        given: Given,
        name: &str,
        ty: &Ty,
        code: &mut Vec<String>,
    ) -> Option<String> {
        let tag = match given {
            Given::Copy(value) => value.tag.clone(),
            Given::Change { operands, .. } => self.computed(name, ty, operands),
        };
        self.pin(tag, code)
    }

    /// Changes a place by the expression that `change` makes of a name for it.
    pub fn update(
        &mut self,
        mut place: Place,
        mut given: Given,
        change: impl Fn(&str) -> String,
    ) -> Value {
        let (reads, mut object) = match given {
            Given::Copy(value) => (false, value.object.clone()),
            Given::Change { .. } => (true, None),
        };
        let access = self.access_to(&mut place);
        let (mut code, ty) = (std::mem::take(&mut place.setup), &place.ty);
        if let Some(access) = access {
            if let Base::Object(object) = &place.base {
                self.flows.store(object, ty);
            }
            let name = self.temporary(ty);
            if reads {
                let load = self.guarded_load(&place, &access, &name, false);
                code.push(load.text);
                self.add_old(&mut given, (&name, ty), load.tag, &mut code);
            }
            code.push(change(&name));
            let (tag, layout) =
                (self.new_tag(given, &name, ty, &mut code), self.layout(ty, place.lanes()));
            let (site, test) = self.guard(&access, Hook::Store(layout));
            let opening = format!("CLRW_STORE({site}, {}", access.at());
            let hook = self.with_value(&opening, &name, ty, object.as_deref().unwrap_or(UNKNOWN));
            let mut store = vec![format!("{} = {name}", place.text), hook];
            if self.checks {
                store.extend(self.write_tag(
                    &place.lying(access.home(site)),
                    &name,
                    tag.as_deref(),
                ));
            }
            code.extend([self.guarded(&test, &store, None), name]);
            return Value { text: sequence(code), object, tag };
        }
        let (Base::Variable(variable, offset), true) = (&place.base, ty.is_data()) else {
            return Value {
                text: sequence(code.into_iter().chain([change(&place.text)])),
                object,
                tag: None,
            };
        };
        if reads {
            self.note_place(&place);
            let tag = self.own_tag(&place, &mut code);
            self.add_old(&mut given, (&place.text, ty), tag, &mut code);
        }
        code.push(change(&place.text));
        if let Some(shadow) = &variable.shadow {
            self.flows.add(shadow, object.as_deref().unwrap_or(UNKNOWN));
            code.extend(
                (!reads).then(|| format!("{shadow} = {}", object.as_deref().unwrap_or(UNKNOWN))),
            );
            object = Some(shadow.clone());
        }
        // A copy, since a swizzle has no address and a packed member no alignment.
        let (name, layout) = (self.temporary(ty), self.layout(ty, place.lanes()));
        let site = self.site(Hook::Write { variable: variable.id, offset: *offset, layout });
        let hook = self.with_value(
            &format!("CLRW_WRITE({site}"),
            &name,
            ty,
            object.as_deref().unwrap_or(UNKNOWN),
        );
        code.extend([format!("{name} = {}", place.text), hook]);
        let tag = self.new_tag(given, &name, ty, &mut code);
        if let Some(home) = self.home_of(variable, *offset) {
            code.extend(self.write_tag(&place.lying(home), &name, tag.as_deref()));
        }
        Value { text: sequence(code.into_iter().chain([name])), object, tag }
    }
}

impl Place {
    fn new(text: String, ty: Ty, base: Base) -> Place {
        Place { setup: Vec::new(), text, ty, base, swizzle: None, tags: Vec::new(), alignment: 1 }
    }

    fn lying(&self, home: Home) -> Lying<'_> {
        let swizzle =
            self.swizzle.as_ref().map(|(_, whole, lanes)| (tag::width(whole), &lanes[..]));
        Lying { home, ty: &self.ty, swizzle }
    }

    fn lanes(&self) -> &[u8] {
        self.swizzle.as_ref().map_or(&[], |swizzle| &swizzle.2)
    }
}
