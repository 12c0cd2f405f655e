//! Calls of the program's own functions, and barriers.

use super::program::BARRIERS;
use super::uniform::Piece;
use super::{Lowerer, Value, sequence};
use crate::ast::{Kind, Node};
use crate::types::{Form, Ty};
use clrewind_format::log::Hook;

const BOTH_FENCES: &str = "(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)";

impl Lowerer<'_> {
    pub fn call(&mut self, node: &Node) -> Value {
        let Some(callee) = node.callee() else { return self.block_call(node) };
        match self.program.index_of(callee.id) {
            Some(index) => self.own_call(node, index),
            None if BARRIERS.contains(&&*callee.name) => self.barrier(node, &callee.name),
            None => self.builtin(node, &callee.name),
        }
    }

    /// A block may have written through any pointer that it is given or names.
    fn block_call(&mut self, node: &Node) -> Value {
        let (ty, call) = (self.types.of(node), self.through(node).text);
        let result = ty.is_data().then(|| self.temporary(&ty));
        let visible: Vec<_> = self.table.visible(self.scope).collect();
        let mut named = Vec::from_iter(self.program.captured.iter().copied());
        node.walk(&mut |inner| named.extend(inner.referenced_decl.as_ref().map(|decl| decl.id)));
        let variables = named
            .iter()
            .filter_map(|id| self.variables.get(id))
            .filter(|own| visible.contains(&own.id));
        let object = |own: &super::Declared| match own.ty.pointee() {
            Some(target) => own.shadow.clone().filter(|_| !target.is_const),
            None => None,
        };
        let mut shadows: Vec<_> = variables.filter_map(object).collect();
        node.walk(&mut |inner| {
            let variable = inner
                .referenced_decl
                .as_ref()
                .filter(|decl| self.program.exposed.contains(&decl.id));
            shadows.extend(
                variable
                    .and_then(|decl| self.variables.get(&decl.id))
                    .map(|own| self.object_of(own)),
            );
        });
        shadows.sort();
        let clobbers = shadows
            .iter()
            .map(|shadow| format!("CLRW_CLOBBER({}, {shadow}, 0, ~0UL)", self.site(Hook::Clobber)));
        let call = result.as_ref().map_or(call.clone(), |result| format!("{result} = {call}"));
        Value::plain(sequence([call].into_iter().chain(clobbers).chain(result)))
    }

    fn barrier(&mut self, node: &Node, name: &str) -> Value {
        let mut before = Vec::new();
        // A barrier whose flags vary gets both fences, and a check goes by those that were asked for.
        let (flags, asked) = match &node.inner[1..] {
            [flags, scope @ ..] if name != "wait_group_events" => {
                let own = flags.is_constant().then(|| self.text(flags).to_owned());
                let asked = own.clone().unwrap_or_else(|| {
                    let ty = Ty::scalar("uint");
                    let kept = if self.function.is_uniform {
                        self.shared_temporary(&ty)
                    } else {
                        self.temporary(&ty)
                    };
                    before.push(format!("{kept} = ({})", self.value(flags).text));
                    format!("({} ? {kept} : {BOTH_FENCES})", self.is_active())
                });
                before.extend(
                    scope.iter().filter(|own| !own.is_constant()).map(|own| self.value(own).text),
                );
                (own.unwrap_or(BOTH_FENCES.into()), asked)
            }
            _ => {
                before.push(self.through(node).text);
                (BOTH_FENCES.into(), BOTH_FENCES.into())
            }
        };
        let mut barrier =
            format!("CLRW_BARRIER({}, {}, {flags})", self.site(Hook::Barrier), self.is_active());
        barrier.extend(self.checks.then(|| format!(", CLRW_FENCED({asked})")));
        if !self.function.is_uniform {
            return Value::plain(sequence(before.into_iter().chain([barrier])));
        }
        before.into_iter().for_each(|code| self.active(code + ";"));
        self.all(barrier + ";");
        Value::plain("(void)0".into())
    }

    fn own_call(&mut self, node: &Node, index: usize) -> Value {
        let callee = self.program.functions[index];
        // Then inactive work-items make the call too, as a statement of its own.
        let is_uniform = self.function.is_uniform && self.program.is_convergent(callee);
        let (mut list, mut objects, mut tags) = (vec!["clrw_c".to_owned()], Vec::new(), Vec::new());
        list.extend(
            self.program
                .is_convergent(callee)
                .then(|| if is_uniform { "clrw_skip != 0" } else { "0" }.to_owned()),
        );
        let first = list.len();
        for (argument, param) in node.inner[1..].iter().zip(callee.children(Kind::ParmVarDecl)) {
            let (ty, mut value) = (self.types.of(argument), self.value(argument));
            let mut object = match self.types.of(param) {
                ty if ty.is_image() => value.object.clone().or(Some("CLRW_ANYWHERE".into())),
                ty => ty.pointee().map(|_| value.object().to_owned()),
            };
            object.iter().for_each(|object| {
                self.flows.add(&super::flow::parameter(index, list.len() - first), object)
            });
            if is_uniform && ty.is_data() {
                let name = self.shared_temporary(&ty);
                self.active(format!(
                    "{name} = ({});",
                    std::mem::replace(&mut value.text, name.clone())
                ));
                if let Some(object) = &mut object {
                    let name = format!("clrw_o{}", self.number());
                    self.out.push(Piece::Ahead(format!("clrw_object {name} = CLRW_NULL;")));
                    self.active(format!("{name} = {};", std::mem::replace(object, name.clone())));
                }
                if let Some(tag) = &mut value.tag {
                    let name = format!("clrw_g{}", self.number());
                    self.out.push(Piece::Ahead(format!("clrw_tag {name} = 0;")));
                    self.active(format!("{name} = {};", std::mem::replace(tag, name.clone())));
                }
            }
            tags.extend(self.checks.then(|| value.tag.unwrap_or("0".into())));
            list.push(value.text);
            objects.extend(object);
        }
        let ty = self.types.of(node);
        let result = (ty.form != Form::Void).then(|| self.temporary(&ty));
        let assignment = result.as_ref().map(|result| format!("{result} = ")).unwrap_or_default();
        let call = format!(
            "{assignment}clrw_f{index}_{}({})",
            callee.name,
            [list, objects, tags].concat().join(", ")
        );
        let object = ty.pointee().map(|_| self.object_temporary());
        object.iter().for_each(|object| self.flows.add(object, &format!("result {index}")));
        let mut after =
            Vec::from_iter(object.iter().map(|object| format!("{object} = clrw_c->returned")));
        let tag =
            self.pin((self.checks && ty.is_data()).then(|| "clrw_c->result".into()), &mut after);
        after.push(self.resume());
        if !is_uniform {
            return Value {
                text: sequence([call].into_iter().chain(after).chain(result)),
                object,
                tag,
            };
        }
        self.all(call + ";");
        self.active(sequence(after) + ";");
        Value { text: result.unwrap_or("(void)0".into()), object, tag }
    }
}
