//! The tags that follow values through expressions when checking; `device/tags.cl` has their meaning.
//! With another back end no value has one, and nothing here emits anything.

use super::{Lowerer, Value, sequence};
use crate::ast::{Kind, Node};
use crate::types::{Form, Scalar, Ty};

/// Built-in functions whose result is another element's, or another work-item's.
const FOREIGN: [&str; 6] =
    ["shuffle", "nan", "work_group_", "sub_group_", "intel_sub_group_", "get_"];

/// What an arithmetic expression is computed from.
#[derive(Default)]
pub struct Operands {
    tags: Vec<String>,
    /// Tests of whether one was a NaN already.
    nans: Vec<String>,
}

/// How many elements a value has; 0 for a struct or array.
pub fn width(ty: &Ty) -> u64 {
    match ty.form {
        Form::Vector(_, count) => count,
        _ => u64::from(!ty.is_aggregate()),
    }
}

/// Whether `name` holds a NaN. It goes by the bits, since fast math assumes that there are none.
pub fn has_nan(name: &str, ty: &Ty) -> Option<String> {
    let (Form::Scalar(Scalar::Float { size }) | Form::Vector(Scalar::Float { size }, _)) = ty.form
    else {
        return None;
    };
    let (all, infinity) = match size {
        2 => ("(short)0x7fff", "(short)0x7c00"),
        4 => ("INT_MAX", "0x7f800000"),
        _ => ("LONG_MAX", "0x7ff0000000000000L"),
    };
    let bits = Ty::vector(Scalar::Int { size, signed: true }, width(ty)).declare("");
    let own = Ty::from(ty.form.clone()).declare("");
    let test = format!("((as_{bits}(({own})({name})) & {all}) > {infinity})");
    Some(if width(ty) > 1 { format!("any{test}") } else { test })
}

pub fn join(tags: impl IntoIterator<Item = String>) -> Option<String> {
    tags.into_iter().reduce(|a, b| format!("clrw_join({a}, {b})"))
}

/// `whole`, of `width` elements, after its elements `to` take those of `part` `from`.
pub fn moved(whole: &str, width: u64, part: &str, from: &[u8], to: &[u8]) -> String {
    let [from_digits, to_digits] = [from, to]
        .map(|lanes| lanes.iter().rev().fold(0u64, |digits, &lane| digits << 4 | u64::from(lane)));
    format!(
        "CLRW_MOVE({whole}, {width}, {part}, {}, {from_digits:#x}UL, {to_digits:#x}UL)",
        to.len()
    )
}

/// The numbers of the first `count` elements.
pub fn first_lanes(count: usize) -> Vec<u8> {
    (0..count as u8).collect()
}

/// The operator of an arithmetic expression, inside any parentheses.
fn operator(node: &Node) -> Option<&str> {
    match (node.kind, &*node.name, &node.inner[..]) {
        _ if node.is_constant() => None,
        (Kind::ParenExpr, _, [inner]) => operator(inner),
        (Kind::BinaryOperator, "=" | "," | "&&" | "||", _) => None,
        (Kind::BinaryOperator, name, _)
        | (Kind::UnaryOperator, name @ ("+" | "-" | "~" | "!"), _) => Some(name),
        _ => None,
    }
}

impl Operands {
    pub fn add(&mut self, name: &str, ty: &Ty, tag: Option<String>) {
        self.tags.extend(tag);
        self.nans.extend(has_nan(name, ty));
    }
}

impl Lowerer<'_> {
    pub fn tag_temporary(&mut self) -> String {
        let name = format!("clrw_g{}", self.number());
        self.active(format!("clrw_tag {name} = 0;"));
        name
    }

    /// A name for `tag`, which `code` gives it.
    pub fn pin(&mut self, tag: Option<String>, code: &mut Vec<String>) -> Option<String> {
        let (tag, name) = (tag?, self.tag_temporary());
        code.push(format!("{name} = {tag}"));
        Some(name)
    }

    /// The tag of the value `name`, which this statement has computed.
    pub fn computed(&self, name: &str, ty: &Ty, operands: Operands) -> Option<String> {
        let is_nan = has_nan(name, ty).filter(|_| self.checks);
        (is_nan.is_some() || !operands.tags.is_empty()).then_some(())?;
        let or = |parts: &[String]| if parts.is_empty() { "0".into() } else { parts.join(" | ") };
        Some(format!(
            "CLRW_COMPUTED({}, {}, {}, {}, {}, {})",
            self.statement,
            width(ty),
            or(&operands.tags),
            join(operands.tags.clone()).unwrap_or("0".into()),
            is_nan.as_deref().unwrap_or("0"),
            or(if is_nan.is_some() { &operands.nans } else { &[] }),
        ))
    }

    /// The code for a value with this tag deciding something.
    pub fn decides(&self, tag: Option<&str>) -> Option<String> {
        tag.map(|tag| format!("CLRW_DECIDES({}, {tag})", self.statement))
    }

    /// The text of `value`, which decides something.
    pub fn deciding(&mut self, value: Value, ty: &Ty) -> String {
        let Some(hook) = self.decides(value.tag.as_deref()) else { return value.text };
        let name = self.temporary(ty);
        format!("({name} = ({}), {hook}, {name})", value.text)
    }

    /// One operand, as it stands in its expression.
    fn operand(&mut self, node: &Node, is_float: bool, operands: &mut Operands) -> Value {
        let (ty, mut value) = (self.types.of(node), self.value(node));
        let may_be_nan = !node.is_constant() || value.text.contains(['N', '/']);
        if is_float && may_be_nan && has_nan("", &ty).is_some() {
            let name = self.temporary(&ty);
            value.text = format!("({name} = ({}))", value.text);
            operands.add(&name, &ty, None);
        }
        operands.tags.extend(value.tag.take());
        value
    }

    /// The operators of an expression stay as they are, so that products can still fuse with sums.
    fn arithmetic(&mut self, node: &Node, is_float: bool, operands: &mut Operands) -> Value {
        self.rewritten(node, |lowerer, child| match operator(child) {
            // Bits that are moved out of the way, to make room for others, may have been undefined.
            Some("&" | "<<") if &*node.name == "|" => {
                lowerer.arithmetic(child, is_float, &mut Operands::default())
            }
            Some(_) => lowerer.arithmetic(child, is_float, operands),
            None => lowerer.operand(child, is_float, operands),
        })
    }

    /// Like [`Self::through`], with the tag that follows from the kind of expression.
    pub fn tagged(&mut self, node: &Node) -> Value {
        let (ty, callee) = (self.types.of(node), node.callee().map_or("", |callee| &callee.name));
        let (is_float, mut operands) = (has_nan("", &ty).is_some(), Operands::default());
        let is_choice = node.kind == Kind::ConditionalOperator || callee.ends_with("select");
        let is_copy = ["convert_", "AS_"].iter().any(|name| callee.starts_with(name))
            || (callee.is_empty() && node.kind != Kind::BinaryOperator && operator(node).is_none());
        let value = if callee == "printf" {
            return self.rewritten(node, |lowerer, child| {
                let (ty, value) = (lowerer.types.of(child), lowerer.value(child));
                Value::plain(lowerer.deciding(value, &ty))
            });
        } else if !ty.is_data() || FOREIGN.iter().any(|name| callee.starts_with(name)) {
            return self.rewritten(node, Self::value);
        } else if is_copy || is_choice {
            return self.copied(node, &ty, is_choice);
        } else if callee.is_empty() {
            self.arithmetic(node, is_float, &mut operands)
        } else {
            self.rewritten(node, |lowerer, child| lowerer.operand(child, is_float, &mut operands))
        };
        if !is_float && operands.tags.is_empty() {
            return value;
        }
        let name = self.temporary(&ty);
        let mut code = vec![format!("{name} = ({})", value.text)];
        let tag = self.pin(self.computed(&name, &ty, operands), &mut code);
        Value { text: sequence(code.into_iter().chain([name])), object: value.object, tag }
    }

    /// Conversions, literals and choices only move values.
    fn copied(&mut self, node: &Node, ty: &Ty, is_choice: bool) -> Value {
        let mut parts = Vec::new();
        let value = self.rewritten(node, |lowerer, child| {
            let (own, value) = (lowerer.types.of(child), lowerer.value(child));
            parts.extend(own.is_data().then(|| (value.tag.clone(), width(&own))));
            value
        });
        let tags = || parts.iter().filter_map(|part| part.0.clone());
        let tag = match &parts[..] {
            _ if tags().next().is_none() => None,
            [a, b, c] if is_choice => {
                let [condition, a, b] =
                    if node.kind == Kind::CallExpr { [c, a, b] } else { [a, b, c] };
                let either = [a, b].map(|part| part.0.as_deref().unwrap_or("0"));
                let operands =
                    Operands { tags: Vec::from_iter(condition.0.clone()), nans: Vec::new() };
                let bits = Ty::vector(Scalar::Bool, width(ty));
                join(
                    self.computed("", &bits, operands)
                        .into_iter()
                        .chain([format!("clrw_either({})", either.join(", "))]),
                )
            }
            [(Some(tag), own)] if node.kind == Kind::CallExpr && *own != width(ty) => {
                Some(format!("clrw_recast({tag}, {own})"))
            }
            [(tag, own)] if (*own == 0) == ty.is_aggregate() => tag.clone(),
            _ if ty.is_aggregate() => join(tags().map(|tag| format!("CLRW_MEMBER_TAG({tag})"))),
            _ => {
                let (lanes, mut next) = (first_lanes(16), 0);
                let placed = |(tag, own): &(Option<String>, u64)| {
                    next += *own as usize;
                    let to = lanes.get(next - *own as usize..next)?;
                    Some(moved("0", width(ty), tag.as_ref()?, &lanes[..to.len()], to))
                };
                join(parts.iter().filter_map(placed))
            }
        };
        // A long one would be repeated by each macro that takes it.
        match tag {
            Some(tag)
                if tag.contains('(') && !ty.is_aggregate() && node.kind != Kind::InitListExpr =>
            {
                let (name, mut code) = (self.temporary(ty), Vec::new());
                let tag = self.pin(Some(tag), &mut code);
                Value {
                    text: format!("({name} = ({}), {}, {name})", value.text, code[0]),
                    tag,
                    ..value
                }
            }
            tag => Value { tag, ..value },
        }
    }
}
