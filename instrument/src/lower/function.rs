//! The top level of the unit, and each function's header, entry and exit.

use super::program::body;
use super::uniform::{Jump, Piece};
use super::{Anchor, Lowerer, Value};
use crate::ast::{Kind, Node, NodeId};
use crate::types::{Form, Ty};
use clrewind_format::lex;
use clrewind_format::log::*;
use rustc_hash::FxHashMap;

/// The value of `clrw_skip` in a work-item that has returned.
const RETURNED: u32 = 1;

/// The function being rewritten.
#[derive(Default)]
pub struct Current {
    pub id: FunctionId,
    returns: Option<Ty>,
    /// Whether its barriers are made uniform, and so whether it has a `clrw_skip`.
    pub is_uniform: bool,
    /// The enclosing loops and switches, the innermost last.
    pub jumps: Vec<Jump>,
    /// A number for each enclosing loop, the innermost last.
    pub loops: Vec<u32>,
    /// The labels and cases that inactive work-items walk to, with the value that wakes them.
    pub labels: FxHashMap<NodeId, u32>,
    /// Each label's offset.
    pub label_offsets: FxHashMap<NodeId, usize>,
    /// When checking, the addresses that it loops on with compare-and-exchange.
    pub exchanged: Vec<super::shadow::Address>,
}

pub fn zero(ty: &Ty) -> &'static str {
    if ty.is_aggregate() { "{0}" } else { "0" }
}

impl Lowerer<'_> {
    pub(super) fn translation_unit(&mut self, tree: &Node) -> String {
        for name in ["null", "unknown"] {
            self.new_object(name, &Form::Void.into(), Role::Program, None);
        }
        let blank = Function {
            name: String::new(),
            returns: TypeId(0),
            first: Line::default(),
            last: Line::default(),
        };
        self.table.functions = vec![blank; self.program.functions.len()];

        let mut code = "CLRW_STATIC void clrw_program(CLRW_C);\n".to_owned();
        let (text, mut done, mut globals) = (&self.unit.text, 0, Vec::new());
        for node in &tree.inner {
            let item = node
                .loc
                .bytes
                .as_ref()
                .filter(|_| !node.is_implicit)
                .and_then(|_| self.unit.item_at(node.start()));
            let assertion = self.types.declare(node);
            let Some(item) = item else { continue };
            let index = self.program.index_of(node.id);
            // A definition is replaced, and so is any declaration of the kernel.
            let is_replaced = body(node).is_some() && !self.program.is_called_as_written(node);
            let kept_to = if is_replaced || index == Some(0) { item.start } else { item.end };
            code += &text[done..kept_to.max(done)];
            done = item.end.max(done);
            code += "\n";
            code += &assertion;
            match (node.kind, index) {
                (Kind::VarDecl, _) => {
                    self.declare(node, Role::Program);
                    globals.push(node);
                }
                (_, Some(index)) if body(node).is_some() => {
                    let definition = self.definition(node, index, item.start);
                    code += &(std::mem::take(&mut self.helpers) + &definition);
                }
                (_, Some(index @ 1..)) => code += &(self.header(node, index) + ";\n"),
                _ => {}
            }
        }
        // Last, so that it sees every program-scope variable.
        (self.function, self.statement) = Default::default();
        let announcements = self.block(|lowerer| {
            let (used, variables) = (&lowerer.program.used, &lowerer.variables);
            let used: Vec<_> = globals
                .iter()
                .filter(|node| used.contains(&node.id))
                .map(|node| variables[&node.id].id)
                .collect();
            globals.retain(|node| {
                used.contains(&variables[&node.id].id) && &*node.storage_class != "extern"
            });
            globals.iter().for_each(|node| lowerer.announce(node));
        });
        code + &format!(
            "{}\nCLRW_STATIC void clrw_program(CLRW_C)\n{announcements}\n",
            &text[done..]
        )
    }

    /// The offset of the parenthesis after a function's name, and the text of its parameters.
    fn parameters(&self, function: &Node) -> (usize, Option<String>) {
        let end = body(function)
            .unwrap_or(function)
            .span()
            .map_or(0, |span| if body(function).is_some() { span.start } else { span.end });
        let text = self.unit.text.get(function.start()..end).unwrap_or_default();
        let tokens = lex::tokens(text.as_bytes());
        let open = tokens.iter().position(|token| token.is("("));
        let Some((open, close)) = open.and_then(|open| Some((open, lex::closing(&tokens, open)?)))
        else {
            return (end, None);
        };
        let has_any = function.children(Kind::ParmVarDecl).next().is_some();
        (
            function.start() + tokens[open].start,
            has_any.then(|| text[tokens[open].end()..tokens[close].start].to_owned()),
        )
    }

    /// A function other than the kernel takes the context, and the object of each pointer last.
    fn header(&mut self, function: &Node, index: usize) -> String {
        let mut list = vec!["CLRW_C".to_owned()];
        list.extend(
            self.program
                .is_convergent(self.program.functions[index])
                .then(|| "uint clrw_skip".to_owned()),
        );
        list.extend(self.parameters(function).1);
        for (at, param) in function.children(Kind::ParmVarDecl).enumerate() {
            list.extend(
                self.types.of(param).has_object().then(|| format!("clrw_object clrw_p{at}")),
            );
        }
        let tagged = function.children(Kind::ParmVarDecl).filter(|_| self.checks);
        list.extend((0..tagged.count()).map(|at| format!("clrw_tag clrw_q{at}")));
        let returns = self.types.returned_by(function);
        if returns.form == Form::Opaque && returns.name.is_none() {
            self.refuse(
                function,
                &format!("the return type of `{}` can't be logged", function.name),
            );
        }
        format!(
            "CLRW_STATIC {}",
            returns.unqualified().declare(&format!(
                "clrw_f{index}_{}({})",
                function.name,
                list.join(", ")
            ))
        )
    }

    /// Those that each work-item makes its own copy of.
    fn struct_parameters(&mut self, kernel: &Node) -> Vec<String> {
        let named = kernel.children(Kind::ParmVarDecl).filter(|param| !param.name.is_empty());
        let structs = named.filter(|param| self.types.of(param).is_aggregate());
        let names = Vec::from_iter(structs.map(|param| param.name.to_string()));
        self.has_structs = !names.is_empty();
        if self.request.copies_structs { names } else { Vec::new() }
    }

    fn kernel_header(&mut self, kernel: &Node, start: usize) -> String {
        let (open, mut parameters) = self.parameters(kernel);
        for (at, name) in self.struct_parameters(kernel).iter().enumerate() {
            let Some(text) = &mut parameters else { break };
            let tokens = lex::tokens(text.as_bytes());
            let ends_item = |at: usize| {
                tokens.get(at).is_none_or(|next| next.is(",") || next.is("__attribute__"))
            };
            if let Some(found) =
                (0..tokens.len()).rfind(|&at| tokens[at].is(name) && ends_item(at + 1))
            {
                let span = tokens[found].start..tokens[found].end();
                text.replace_range(span, &format!("clrw_given{at}"));
            }
        }
        let list: Vec<_> =
            parameters.into_iter().chain(["__global uint *clrw_control".to_owned()]).collect();
        let local = self
            .request
            .local
            .filter(|_| kernel.children(Kind::ReqdWorkGroupSizeAttr).next().is_none());
        let pin =
            local.map(|[x, y, z]| format!("__attribute__((reqd_work_group_size({x}, {y}, {z}))) "));
        // The word `kernel` may stand on an earlier declaration only.
        let head = &self.unit.text[start..open];
        let keyword = if lex::tokens(head.as_bytes())
            .iter()
            .any(|token| token.string().trim_matches('_').starts_with("kernel"))
        {
            ""
        } else {
            "__kernel "
        };
        format!("{keyword}{}{head}({})", pin.unwrap_or_default(), list.join(", "))
    }

    fn definition(&mut self, function: &Node, index: usize, start: usize) -> String {
        let Some((body, span)) = body(function).and_then(|body| Some((body, body.span()?))) else {
            return String::new();
        };
        let header = if index == 0 {
            self.kernel_header(function, start)
        } else {
            self.header(function, index)
        };
        let returns = self.types.returned_by(function).unqualified();
        self.table.functions[index] = Function {
            name: crate::link::as_written(&function.name).to_owned(),
            returns: self.exporter.id(&returns),
            first: self.unit.line_at(function.start()),
            last: self.unit.line_at(span.end - 1),
        };
        self.function = Current {
            id: FunctionId(index as u32),
            returns: (returns.form != Form::Void).then_some(returns),
            exchanged: if self.checks { super::shadow::exchanged(function) } else { Vec::new() },
            ..Current::default()
        };
        self.choose_mode(function);

        let outer = self.scope;
        let code = self.block(|lowerer| {
            lowerer.pragmas(
                span.start,
                body.inner.first().and_then(Node::span).map_or(span.end, |first| first.start),
            );
            lowerer.enter(function);
            lowerer.statements(body, true);
            lowerer.leave(span.end - 1);
        });
        self.scope = outer;
        // The function has another name now.
        match code.contains("__func__") && index > 0 {
            true => format!(
                "#define __func__ {:?}\n{header}\n{code}\n#undef __func__\n",
                self.table.functions[index].name
            ),
            false => format!("{header}\n{code}\n"),
        }
    }

    /// Inactive work-items can only walk forward, so a function that jumps back keeps its own
    /// control flow, barriers included.
    fn choose_mode(&mut self, function: &Node) {
        let mut jumps_back = false;
        function.walk(&mut |node| match (node.kind, node.link) {
            (Kind::LabelStmt, Some(label)) => {
                _ = self.function.label_offsets.insert(label, node.start())
            }
            (Kind::GotoStmt, Some(label)) => {
                jumps_back |= self.function.label_offsets.contains_key(&label)
            }
            (Kind::StmtExpr, _) => jumps_back |= self.program.is_convergent(node),
            _ => {}
        });
        self.function.is_uniform = self.program.is_convergent(function) && !jumps_back;
        if self.function.is_uniform {
            self.number_labels(function);
        }
    }

    fn enter(&mut self, function: &Node) {
        let is_kernel = self.function.id.0 == 0;
        if let Some(returns) = self.function.returns.as_ref().filter(|ty| ty.is_data()) {
            self.out.push(Piece::All(format!(
                "{} = {};",
                returns.declare("clrw_result"),
                zero(returns)
            )));
        } else if let Some(returns) = &self.function.returns {
            self.out.push(Piece::All(format!("{};", returns.declare("clrw_result"))));
        }
        if is_kernel {
            self.all("clrw_context clrw_state; CLRW_C = &clrw_state; clrw_slot clrw_slots[CLRW_SLOTS + 1];".into());
            self.all("clrw_begin(clrw_c, clrw_control, clrw_slots); CLRW_DECLARE_ARENA".into());
            if self.checks {
                self.all("CLRW_OPEN".into());
            }
            for (at, name) in self.struct_parameters(function).iter().enumerate() {
                self.all(format!("__typeof__(clrw_given{at}) {name} = clrw_given{at};"));
            }
            if self.program.is_convergent(function) {
                self.all("__local uint clrw_ballots[4]; uint clrw_skip = 0; clrw_open_polls(clrw_c, CLRW_HIDDEN(clrw_ballots));".into());
            }
        } else if self.program.is_convergent(function) && !self.function.is_uniform {
            self.all("if (clrw_skip) goto clrw_exit;".into());
        }

        let params: Vec<_> = function.children(Kind::ParmVarDecl).collect();
        let declared: Vec<_> =
            params.iter().map(|param| self.declare(param, Role::Parameter)).collect();
        self.begin_statement(function.start(), function.start());
        let site = self.site(Hook::Enter);
        self.active(format!("CLRW_ENTER({site});"));
        for (at, variable) in declared.iter().enumerate() {
            let mut object = format!("clrw_p{at}");
            if is_kernel && variable.ty.is_image() {
                let id = self.image_object(variable, at);
                self.arguments.push(Some(id));
                object = format!("CLRW_IMAGE({id}, {at})");
            } else if is_kernel {
                let pointee = variable.ty.pointee().filter(|_| !variable.name.is_empty());
                let id = pointee.map(|pointee| {
                    self.new_object(&variable.name, pointee, Role::Argument(at as u32), None)
                });
                self.arguments.push(id);
                let Some((id, pointee)) = id.zip(pointee) else { continue };
                object = format!("CLRW_ARGUMENT({id}, {}, {at})", variable.name);
                self.register(&object, pointee.space());
            }
            if let Some(shadow) = &variable.shadow {
                self.flows.add(shadow, &super::flow::parameter(self.function.id.0 as usize, at));
                self.active(format!("clrw_object {shadow} = {object};"));
            }
        }
        for (at, (param, variable)) in params.iter().zip(&declared).enumerate() {
            self.announce(param);
            if let Some(tag) = &variable.tag {
                self.active(format!("clrw_tag {tag};"));
            }
            self.give_birth(param, (!is_kernel).then(|| format!("clrw_q{at}")).as_deref());
        }
        if is_kernel {
            let site = self.site(Hook::Step);
            self.active(format!("clrw_program(clrw_c); CLRW_STEP({site});"));
            let may_leave = self.function.is_uniform || !self.program.is_convergent(function);
            if *self.request.backend == crate::Backend::Log && may_leave {
                self.active(format!("if (CLRW_IS_SPARED) {}", self.exit()));
            }
        }
    }

    fn leave(&mut self, closing_brace: usize) {
        self.all("clrw_exit: ;".into());
        if self.function.id.0 == 0 {
            self.anchor = Anchor { offset: closing_brace, takes_else: false };
            self.begin_statement(closing_brace, closing_brace);
            let site = self.site(Hook::Step);
            self.all(format!("CLRW_STEP({site}); clrw_end(clrw_c);"));
        } else if self.function.returns.is_some() {
            self.all("return clrw_result;".into());
        }
    }

    /// The code that leaves the function.
    pub(super) fn exit(&self) -> String {
        if self.function.is_uniform {
            Self::go_inactive(RETURNED)
        } else {
            "goto clrw_exit;".into()
        }
    }

    pub(super) fn return_statement(&mut self, node: &Node) {
        self.step(node, node);
        let value: Option<Value> = node.inner.first().map(|value| self.value(value));
        match (value, self.function.returns.clone()) {
            (Some(value), Some(ty)) => {
                self.active(format!("clrw_result = ({});", value.text));
                if self.checks {
                    self.active(format!(
                        "clrw_c->result = {};",
                        value.tag.as_deref().unwrap_or("0")
                    ));
                }
                if ty.pointee().is_some() {
                    self.flows.add(&format!("result {}", self.function.id), value.object());
                    self.active(format!("clrw_c->returned = {};", value.object()));
                }
                if ty.is_data() {
                    let id = self.exporter.id(&ty);
                    let site = self.site(Hook::Return(id));
                    self.active(
                        self.with_value(
                            &format!("CLRW_RETURN({site}"),
                            "clrw_result",
                            &ty,
                            "clrw_c->returned",
                        ) + ";",
                    );
                }
            }
            (Some(value), None) => self.active(value.text + ";"),
            (None, _) => {}
        }
        self.active(self.exit());
    }
}
