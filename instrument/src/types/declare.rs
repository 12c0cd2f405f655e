//! Typedefs, structs, unions and enums: their scopes and their layouts.

use super::{Field, Form, Record, Ty, Types};
use crate::ast::{Kind, Node};
use clrewind_format::lex::{self, Class};

/// The alignment of a bare `aligned` attribute.
const DEFAULT_ALIGNMENT: u64 = 16;

/// The alignment that a declaration's attributes ask for.
fn asked_alignment(node: &Node) -> Option<u64> {
    let value = |attribute: &Node| {
        attribute
            .inner
            .first()
            .and_then(Node::integer)
            .map_or(DEFAULT_ALIGNMENT, |bytes| bytes as u64)
    };
    node.children(Kind::AlignedAttr).map(value).max()
}

fn is_packed(node: &Node) -> bool {
    node.children(Kind::PackedAttr).next().is_some()
}

/// Follows `#pragma pack` through the unit, since the syntax tree does not give its value.
fn packings(text: &str) -> Vec<(usize, Option<u64>)> {
    let (mut changes, mut saved, mut current) = (Vec::new(), Vec::new(), None);
    let tokens = if text.contains("pack") { lex::tokens(text.as_bytes()) } else { Vec::new() };
    for line in
        lex::directives(&tokens).filter(|line| line.get(2).is_some_and(|word| word.is("pack")))
    {
        let has = |word| line.iter().any(|token| token.is(word));
        let number = line
            .iter()
            .find(|token| token.class == Class::Number)
            .and_then(|token| token.string().parse().ok());
        saved.extend(has("push").then_some(current));
        current = if has("pop") {
            number.or(saved.pop().flatten())
        } else {
            number.or(current.filter(|_| has("push")))
        };
        changes.push((line[0].start, current));
    }
    changes
}

impl Types {
    pub fn new(pointer_bytes: u64, text: &str) -> Types {
        let (records, parsed, fields, named, enumerators) = Default::default();
        Types {
            pointer_bytes,
            records,
            scopes: vec![Default::default()],
            parsed,
            fields,
            named,
            enumerators,
            packings: packings(text),
        }
    }

    pub fn enter_scope(&mut self) {
        self.scopes.push(Default::default());
    }

    pub fn leave_scope(&mut self) {
        if self.scopes.pop().is_some_and(|scope| !scope.is_empty()) {
            self.parsed.clear();
        }
    }

    pub(super) fn bind(&mut self, name: &str, ty: Ty) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name.to_owned(), ty);
        }
        self.parsed.clear();
    }

    /// Takes in a declaration, if it is one of a type. Returns an assertion, in C, that makes the
    /// device's compiler refuse the source if it lays the type out differently.
    pub fn declare(&mut self, node: &Node) -> String {
        let name = match node.kind {
            Kind::TypedefDecl => {
                let mut ty = self.of(node);
                ty.align = asked_alignment(node).or(ty.align);
                if ty == ty.unqualified() {
                    ty.name = Some((*node.name).into());
                }
                self.bind(&node.name, ty);
                node.name.to_string()
            }
            Kind::EnumDecl => self.enumeration(node),
            Kind::RecordDecl => {
                self.record(node).name.map(|name| name.to_string()).unwrap_or_default()
            }
            _ => return String::new(),
        };
        let Some(ty) = self.look_up(&name).filter(|_| node.loc.bytes.is_some()).cloned() else {
            return String::new();
        };
        let size = self.size(&ty);
        self.named.push((name.clone(), ty));
        if !node.complete_definition || node.name.is_empty() {
            return String::new();
        }
        format!("typedef char clrw_layout{}[sizeof({name}) == {size} ? 1 : -1];\n", node.start())
    }

    fn enumeration(&mut self, node: &Node) -> String {
        let (mut next, mut low, mut high) = (0, 0, 0);
        for constant in node.children(Kind::EnumConstantDecl) {
            let value = constant.inner.first().and_then(Node::integer).unwrap_or(next);
            (next, low, high) = (value + 1, value.min(low), value.max(high));
            self.enumerators
                .extend(constant.loc.bytes.as_ref().map(|_| (constant.name.to_string(), value)));
        }
        let fits = |bits: u32| {
            if low < 0 {
                low >= -(1 << (bits - 1)) && high < 1 << (bits - 1)
            } else {
                high < 1 << bits
            }
        };
        let sizes = [("char", 8), ("short", 16), ("int", 32), ("long", 64)]
            .into_iter()
            .skip(if is_packed(node) { 0 } else { 2 });
        let base = sizes.into_iter().find(|size| fits(size.1)).map_or("long", |size| size.0);
        let name = format!("enum {}", node.name);
        let spelled = (!node.name.is_empty()).then(|| name.as_str().into());
        self.bind(
            &name,
            Ty {
                name: spelled,
                ..Ty::scalar(&format!("{}{base}", if low < 0 { "" } else { "u" }))
            },
        );
        name
    }

    fn record(&mut self, node: &Node) -> Ty {
        let name = format!("{} {}", node.storage_class, node.name);
        let is_redeclared = !node.name.is_empty()
            && self.scopes.last().is_some_and(|scope| scope.contains_key(&name));
        let ty = if is_redeclared || !node.complete_definition {
            self.tagged(&name)
        } else {
            self.new_record(&name)
        };
        let (Form::Record(index), true) = (&ty.form, node.complete_definition) else { return ty };

        let pragma = self
            .packings
            .iter()
            .rfind(|change| change.0 < node.start())
            .and_then(|change| change.1);
        let (mut record, mut last_nested) =
            (Record { align: asked_alignment(node).unwrap_or(1), ..Record::default() }, None);
        for child in &node.inner {
            match child.kind {
                Kind::RecordDecl => last_nested = Some(self.record(child)),
                Kind::EnumDecl => _ = self.enumeration(child),
                Kind::FieldDecl => {
                    let ty = last_nested
                        .take()
                        .filter(|_| child.name.is_empty())
                        .unwrap_or_else(|| self.of(child));
                    let natural =
                        if is_packed(node) || is_packed(child) { 1 } else { self.align(&ty) };
                    let align = natural
                        .max(asked_alignment(child).unwrap_or(1))
                        .min(pragma.unwrap_or(u64::MAX))
                        .max(1);
                    let offset = if &*node.storage_class == "union" {
                        0
                    } else {
                        record.size.next_multiple_of(align)
                    };
                    record.size = record.size.max(offset + self.size(&ty));
                    record.align = record.align.max(align);
                    record.fields.push(Field { name: child.name.to_string(), offset, ty });
                    self.fields.extend(record.fields.last().map(|field| (child.id, field.clone())));
                }
                _ => {}
            }
        }
        record.size = record.size.next_multiple_of(record.align.max(1));
        self.records[*index] = record;
        ty
    }
}
