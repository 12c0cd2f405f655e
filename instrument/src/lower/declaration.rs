//! Declarations inside functions.

use super::Lowerer;
use crate::ast::{Kind, Node};
use clrewind_format::Space;
use clrewind_format::lex;
use clrewind_format::log::Role;
use std::ops::Range;

/// Whether a variable's initialiser runs when its declaration is reached.
fn is_computed(variable: &Node) -> bool {
    variable.init.is_some()
        && variable.storage_class.is_empty()
        && !variable.ty.qual_type.contains("sampler_t")
}

impl Lowerer<'_> {
    /// `is_statement` unless it starts a `for`, whose step it then shares.
    pub fn declaration(&mut self, node: &Node, is_statement: bool) {
        if is_statement && node.children(Kind::VarDecl).any(is_computed) {
            self.step(node, node);
        }
        let span = node.span().unwrap_or_default();
        match self.declarators(node, span.clone()) {
            // One at a time, since an initialiser may use or change the variables before it.
            Some((specifiers, parts)) => {
                for (variable, part) in node.inner.chunks(1).zip(parts) {
                    self.declare_all(
                        variable,
                        &format!("{} ", &self.unit.text[specifiers.clone()]),
                        part,
                    );
                }
            }
            None => self.declare_all(&node.inner, "", span),
        }
    }

    /// The specifiers and each declarator of `int a, *b`. None unless it declares several
    /// variables and nothing else.
    fn declarators(
        &self,
        node: &Node,
        span: Range<usize>,
    ) -> Option<(Range<usize>, Vec<Range<usize>>)> {
        (node.inner.len() > 1 && node.inner.iter().all(|child| child.kind == Kind::VarDecl))
            .then_some(())?;
        let tokens = lex::tokens(self.unit.text[span.clone()].trim_end_matches(';').as_bytes());
        let mut first = 0;
        while !tokens.get(first)?.is("*")
            && !tokens[first].is("(")
            && span.start + tokens[first].start < node.inner[0].start()
        {
            let takes_list = ["attribute", "typeof", "Atomic"]
                .contains(&tokens[first].string().trim_matches('_'));
            first = if takes_list { lex::closing(&tokens, first + 1)? + 1 } else { first + 1 };
        }
        let declarators = &tokens[first..];
        let bytes = |item: Range<usize>| {
            Some(
                span.start + declarators.get(item.start)?.start
                    ..span.start + declarators[item.end - 1].end(),
            )
        };
        let parts: Vec<_> =
            lex::list_items(declarators).into_iter().map(bytes).collect::<Option<_>>()?;
        (parts.len() == node.inner.len()).then(|| (span.start..parts[0].start, parts))
    }

    /// Emits the text in `span`, which declares `children`, and then their hooks.
    fn declare_all(&mut self, children: &[Node], specifiers: &str, span: Range<usize>) {
        let (mut edits, mut assertions, mut is_in_arena) = (Vec::new(), String::new(), false);
        let mut tags = rustc_hash::FxHashMap::default();
        for child in children {
            assertions += &self.types.declare(child);
            if child.kind != Kind::VarDecl {
                continue;
            }
            let variable = self.declare(child, Role::Local);
            is_in_arena |= variable.ty.space() == Space::Local && self.function.id.0 != 0;
            if let Some(shadow) = &variable.shadow {
                self.active(format!("clrw_object {shadow} = CLRW_NULL;"));
            }
            if let Some(tag) = &variable.tag {
                self.active(format!("clrw_tag {tag} = 0;"));
            }
            let Some(mut init) = child
                .inner
                .first()
                .filter(|_| is_computed(child) && variable.ty.space() == Space::Private)
            else {
                continue;
            };
            if let (Kind::InitListExpr, [only], Some(_)) =
                (init.kind, &init.inner[..], &variable.shadow)
            {
                init = only;
            }
            let mut value = self.value(init);
            if let Some(shadow) = &variable.shadow {
                self.flows.add(shadow, value.object());
                let pointer = self.temporary(&variable.ty);
                value.text = format!(
                    "({pointer} = ({}), {shadow} = {}, {pointer})",
                    value.text,
                    value.object()
                );
            }
            tags.extend(value.tag.map(|tag| (child.id, tag)));
            edits.extend(init.span().map(|span| (span, value.text)));
        }
        if !is_in_arena {
            self.active(format!(
                "{specifiers}{};\n{assertions}",
                self.spliced_span(span, edits).trim_end_matches(';')
            ));
        }
        for variable in children.iter().filter(|child| child.kind == Kind::VarDecl) {
            self.announce(variable);
            self.give_birth(variable, tags.get(&variable.id).map(String::as_str));
        }
    }
}
