//! Expressions whose value is used.

use super::function::zero;
use super::place::Given;
use super::tag::Operands;
use super::uniform::Piece;
use super::{Lowerer, Value, sequence};
use crate::ast::{Kind, Node};
use crate::types::{Form, Scalar, Ty};
use clrewind_format::log::Hook;
use std::ops::Range;

/// The expressions inside `node`. clang's tree of an initialiser list is not as it was written,
/// so only its leaves count.
fn operands<'n>(node: &'n Node, found: &mut Vec<&'n Node>) {
    for child in &node.inner {
        match child.kind {
            Kind::InitListExpr => operands(child, found),
            _ => found.extend(child.span().map(|_| child)),
        }
    }
}

impl Lowerer<'_> {
    /// The text of `node` with some parts replaced.
    pub fn spliced(&self, node: &Node, edits: Vec<(Range<usize>, String)>) -> String {
        self.spliced_span(node.span().unwrap_or_default(), edits)
    }

    pub fn spliced_span(
        &self,
        span: Range<usize>,
        mut edits: Vec<(Range<usize>, String)>,
    ) -> String {
        edits.sort_by_key(|edit| edit.0.start);
        let (mut text, mut done) = (String::new(), span.start);
        for (part, replacement) in edits {
            if done <= part.start && part.end <= span.end {
                text += &self.unit.text[done..part.start];
                text += &replacement;
                done = part.end;
            }
        }
        text + &self.unit.text[done..span.end]
    }

    /// Rewrites the operands of `node` and keeps the rest. It points where its first pointer does.
    pub fn through(&mut self, node: &Node) -> Value {
        if self.checks && !node.is_constant() {
            self.tagged(node)
        } else {
            self.rewritten(node, Self::value)
        }
    }

    /// The same with no tag, and with `each` to rewrite an operand.
    pub fn rewritten(
        &mut self,
        node: &Node,
        mut each: impl FnMut(&mut Self, &Node) -> Value,
    ) -> Value {
        let (mut children, mut edits, mut object) = (Vec::new(), Vec::new(), None);
        operands(node, &mut children);
        children.dedup_by_key(|child| child.span());
        // A call with a barrier becomes a statement of its own, so what is to its left goes before that.
        let is_split = self.function.is_uniform && !self.checks && self.program.is_convergent(node);
        let early = children.iter().rposition(|own| is_split && self.program.is_convergent(own));
        for (at, child) in children.into_iter().enumerate() {
            let mut setup = Vec::new();
            let value = match early.is_some_and(|last| at < last) {
                true if self.types.of(child).has_object() => self.hoist(child, &mut setup),
                true if self.types.of(child).is_data() => {
                    Value::plain(self.hoist_addend(child, &mut setup, &mut Operands::default()))
                }
                _ => each(self, child),
            };
            setup.into_iter().for_each(|code| self.active(code + ";"));
            object = object.or(value.object);
            edits.extend(child.span().map(|span| (span, value.text)));
        }
        Value {
            text: self.spliced(node, edits),
            object: object.filter(|_| self.types.of(node).has_object()),
            tag: None,
        }
    }

    pub fn value(&mut self, node: &Node) -> Value {
        let is_uniform = self.function.is_uniform && self.program.is_convergent(node);
        match (node.kind, &*node.name, &node.inner[..]) {
            (_, "NullToPointer", _) => {
                Value { object: Some("CLRW_NULL".into()), ..Value::plain(self.text(node).into()) }
            }
            _ if node.is_macro() => {
                Value { object: Some("CLRW_NULL".into()), ..Value::plain(self.text(node).into()) }
            }
            (Kind::UnaryExprOrTypeTraitExpr, ..) => self.unevaluated(node),
            (Kind::ConstantExpr, ..) => Value::plain(self.text(node).into()),
            (Kind::ImplicitCastExpr, "LValueToRValue", [place]) => {
                let (is_guess, place) = (self.is_guess(place), self.place(place));
                self.load(place, is_guess)
            }
            (Kind::ImplicitCastExpr, "ArrayToPointerDecay", [place]) => self.address(place, ""),
            (Kind::UnaryOperator, "&", [place]) => self.address(place, "&"),
            (
                Kind::ImplicitCastExpr | Kind::CStyleCastExpr,
                "AddressSpaceConversion",
                [pointer],
            ) => self.convert_space(node, pointer),
            (Kind::UnaryOperator, "++" | "--", [place]) => self.count(node, place),
            (Kind::BinaryOperator, "=", [place, value])
            | (Kind::CompoundAssignOperator, _, [place, value]) => {
                self.assign(&node.name, place, value)
            }
            (Kind::BinaryOperator, ",", [first, second]) if is_uniform => {
                self.expression(first);
                self.value(second)
            }
            (Kind::BinaryOperator, ",", [first, second]) => {
                let (first, second) = (self.value(first), self.value(second));
                Value { text: format!("{}, {}", first.text, second.text), ..second }
            }
            (Kind::BinaryOperator, operator @ ("&&" | "||"), [left, right])
                if !self.is_vector(node) =>
            {
                let left = self.condition(left);
                if !(is_uniform && self.program.is_convergent(right)) {
                    let (right, mut code) = (self.value(right), Vec::new());
                    let Some(tag) = self.pin(right.tag, &mut code) else {
                        return Value::plain(format!("{left} {operator} {}", right.text));
                    };
                    let (name, pin) = (self.temporary(&Ty::scalar("int")), &code[0]);
                    let text = format!(
                        "({tag} = 0, {left} {operator} ({name} = !!({}), {pin}, {name}))",
                        right.text
                    );
                    return Value { text, object: None, tag: Some(tag) };
                }
                let result = self.temporary(&Ty::scalar("int"));
                let rest = |lowerer: &mut Self| {
                    let right = lowerer.value(right).text;
                    lowerer.active(format!("{result} = !!({right});"));
                };
                self.uniform_if(
                    &format!("({result} = !!({left})) == {}", u8::from(operator == "&&")),
                    rest,
                    |_| {},
                );
                Value::plain(result)
            }
            (Kind::ConditionalOperator, _, [condition, then, otherwise])
                if !self.is_vector(condition) =>
            {
                self.choose(node, [condition, then, otherwise])
            }
            (Kind::CallExpr, ..) => self.call(node),
            (Kind::StmtExpr, _, [compound]) => {
                let statement = self.statement;
                let code = self.block(|lowerer| lowerer.statements(compound, false));
                self.statement = statement;
                Value::plain(format!("({code})"))
            }
            (Kind::BlockExpr, ..) => {
                self.gap(node, "a block");
                Value::plain(self.text(node).into())
            }
            _ => self.through(node),
        }
    }

    fn is_vector(&mut self, node: &Node) -> bool {
        matches!(self.types.of(node).form, Form::Vector(..))
    }

    /// `sizeof` and its like. What its operand names may no longer be there.
    fn unevaluated(&mut self, node: &Node) -> Value {
        let mut is_gone = false;
        let is_local = |inner: &Node| {
            inner.kind == Kind::DeclRefExpr && inner.ty.qual_type.contains("__local")
        };
        node.inner.iter().for_each(|operand| {
            operand.walk(&mut |inner| is_gone |= inner.kind == Kind::CallExpr || is_local(inner))
        });
        Value::plain(match &node.inner[..] {
            [operand] if is_gone => {
                format!("{}({})", node.name, self.types.of(operand).unqualified().declare(""))
            }
            _ => self.text(node).into(),
        })
    }

    /// Some devices number the same byte differently in a generic pointer.
    fn convert_space(&mut self, node: &Node, pointer: &Node) -> Value {
        let value = self.value(pointer);
        let Some(object) = &value.object else {
            let edits = Vec::from_iter(pointer.span().map(|span| (span, value.text)));
            return Value { text: self.spliced(node, edits), ..value };
        };
        let (from, to) = (self.types.of(pointer), self.types.of(node));
        if to.pointee().is_none_or(|target| target.space.is_none()) {
            return value;
        }
        let (before, after) = (self.temporary(&from), self.temporary(&to));
        let text = format!(
            "({before} = ({}), {after} = ({}){before})",
            value.text,
            to.unqualified().declare("")
        );
        Value {
            text,
            object: Some(format!("CLRW_MOVED({object}, {before}, {after})")),
            tag: value.tag,
        }
    }

    fn choose(&mut self, node: &Node, [condition, then, otherwise]: [&Node; 3]) -> Value {
        let (ty, test) = (self.types.of(node), self.condition(condition));
        let is_uniform = self.function.is_uniform
            && (self.program.is_convergent(then) || self.program.is_convergent(otherwise));
        let tag =
            (self.checks && ty.is_data() && !node.is_constant()).then(|| self.tag_temporary());
        let result =
            (ty.pointee().is_some() || tag.is_some() || (is_uniform && ty.form != Form::Void))
                .then(|| self.temporary(&ty));
        let object = ty.pointee().map(|_| self.object_temporary());
        let arm = |lowerer: &mut Self, node| {
            let value = lowerer.value(node);
            let Some(result) = &result else { return value.text };
            object.iter().for_each(|object| lowerer.flows.add(object, value.object()));
            let kept = object.as_ref().map(|object| format!("{object} = {}", value.object()));
            let tagged =
                tag.as_ref().map(|tag| format!("{tag} = {}", value.tag.as_deref().unwrap_or("0")));
            sequence(
                [format!("{result} = ({})", value.text)]
                    .into_iter()
                    .chain(kept)
                    .chain(tagged)
                    .chain([result.clone()]),
            )
        };
        if !is_uniform {
            return Value {
                text: format!("{test} ? {} : {}", arm(self, then), arm(self, otherwise)),
                object,
                tag,
            };
        }
        let run = |node| {
            move |lowerer: &mut Self| {
                let code = arm(lowerer, node);
                lowerer.active(code + ";");
            }
        };
        self.uniform_if(&test, run(then), run(otherwise));
        Value { text: result.unwrap_or("(void)0".into()), object, tag }
    }

    /// Evaluates `node` into a temporary, by adding to `setup`.
    pub fn hoist(&mut self, node: &Node, setup: &mut Vec<String>) -> Value {
        let (ty, value) = (self.types.of(node), self.value(node));
        if !ty.is_data() || node.is_constant() {
            return Value { text: format!("({})", value.text), ..value };
        }
        let name = self.temporary(&ty);
        setup.push(format!("{name} = ({})", value.text));
        Value { text: name, ..value }
    }

    /// Like [`Self::hoist`], but a product stays a product, so that it can still fuse with the sum
    /// that it is added to.
    fn hoist_addend(
        &mut self,
        node: &Node,
        setup: &mut Vec<String>,
        operands: &mut Operands,
    ) -> String {
        let is_float = matches!(
            self.types.of(node).form,
            Form::Scalar(Scalar::Float { .. }) | Form::Vector(Scalar::Float { .. }, _)
        );
        let mut hoist = |lowerer: &mut Self, node| {
            let value = lowerer.hoist(node, setup);
            operands.add(&value.text, &lowerer.types.of(node), value.tag);
            value.text
        };
        match (node.kind, &*node.name, &node.inner[..]) {
            _ if !is_float || node.is_macro() => hoist(self, node),
            (Kind::ParenExpr, _, [inner]) => self.hoist_addend(inner, setup, operands),
            (Kind::UnaryOperator, "-", [inner]) => {
                format!("-({})", self.hoist_addend(inner, setup, operands))
            }
            (Kind::BinaryOperator, "*", [left, right]) => {
                format!("{} * {}", hoist(self, left), hoist(self, right))
            }
            _ => hoist(self, node),
        }
    }

    /// As clang does, the right side is evaluated first.
    fn assign(&mut self, operator: &str, target: &Node, source: &Node) -> Value {
        let (mut setup, mut operands) = (Vec::new(), Operands::default());
        let value = if operator == "=" {
            self.hoist(source, &mut setup)
        } else {
            Value::plain(self.hoist_addend(source, &mut setup, &mut operands))
        };
        let mut place = self.place(target);
        place.setup.splice(..0, setup);
        let is_mask = operator == "&=" && &*source.bare().name == "~";
        let given =
            if operator == "=" { Given::Copy(&value) } else { Given::Change { operands, is_mask } };
        self.update(place, given, |name| format!("{name} {operator} {}", value.text))
    }

    fn count(&mut self, node: &Node, target: &Node) -> Value {
        let (place, given) =
            (self.place(target), Given::Change { operands: Operands::default(), is_mask: false });
        if !node.is_postfix {
            return self.update(place, given, |name| format!("{}{name}", node.name));
        }
        let old = self.temporary(&place.ty);
        let value = self.update(place, given, |name| format!("{old} = {name}{}", node.name));
        Value { text: format!("({}, {old})", value.text), ..value }
    }

    /// Inline assembly is stepped over, and what it may have written is logged after it.
    pub fn assembly(&mut self, node: &Node) {
        let (mut edits, mut after) = (Vec::new(), Vec::new());
        for operand in node.inner.iter().filter(|operand| !operand.is_constant()) {
            let is_output = matches!(
                operand.kind,
                Kind::DeclRefExpr
                    | Kind::MemberExpr
                    | Kind::ArraySubscriptExpr
                    | Kind::ExtVectorElementExpr
            ) || (operand.kind == Kind::UnaryOperator && &*operand.name == "*");
            let text = if is_output {
                let mut place = self.place(operand);
                let setup = std::mem::take(&mut place.setup);
                setup.into_iter().for_each(|code| self.active(code + ";"));
                let text = place.text.clone();
                after.push(self.set(place, &Value::plain(text.clone())));
                text
            } else {
                self.value(operand).text
            };
            edits.extend(operand.span().map(|span| (span, text)));
        }
        self.active(self.spliced(node, edits) + ";");
        after.into_iter().for_each(|code| self.active(code + ";"));
    }

    /// Declares a temporary that inactive work-items may read too, and so starts as zero.
    pub fn shared_temporary(&mut self, ty: &Ty) -> String {
        let name = format!("clrw_t{}", self.number());
        self.out.push(Piece::Ahead(format!("{} = {};", ty.unqualified().declare(&name), zero(ty))));
        name
    }

    pub fn resume(&mut self) -> String {
        format!("CLRW_RESUME({})", self.site(Hook::Resume))
    }
}
