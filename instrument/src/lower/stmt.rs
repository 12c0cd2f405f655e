//! Statements. Those that hold a barrier go to [`super::uniform`].

use super::uniform::Jump;
use super::{Anchor, Lowerer};
use crate::ast::{Kind, Node};

/// The parts of any loop.
pub struct Loop<'n> {
    pub node: &'n Node,
    pub condition: Option<&'n Node>,
    pub increment: Option<&'n Node>,
    pub body: &'n Node,
    pub anchor: Anchor,
}

impl Lowerer<'_> {
    /// Runs `fill` with the variables and types that it declares going out of scope after it.
    pub fn scoped(&mut self, fill: impl FnOnce(&mut Self)) {
        let outer = self.scope;
        self.types.enter_scope();
        fill(self);
        self.types.leave_scope();
        self.scope = outer;
    }

    /// Copies the pragmas that lie between two statements.
    pub fn pragmas(&mut self, start: usize, end: usize) {
        let gap = self.unit.text.get(start..end).unwrap_or_default();
        gap.lines()
            .filter(|line| line.trim_start().starts_with('#'))
            .for_each(|line| self.all(format!("\n{line}\n")));
    }

    /// The statements of a compound. `is_opened` if the pragmas at its start are already out.
    pub fn statements(&mut self, compound: &Node, is_opened: bool) {
        let mut done = compound.span().filter(|_| !is_opened).map(|span| span.start);
        for statement in &compound.inner {
            if let Some((done, next)) = done.zip(statement.span()) {
                self.pragmas(done, next.start);
            }
            self.statement(statement);
            done = statement.span().map(|span| span.end);
        }
    }

    fn nested(&mut self, node: &Node) -> String {
        self.block(|lowerer| lowerer.statement(node))
    }

    pub fn statement(&mut self, node: &Node) {
        if !self.planted(node) {
            let offset = node.span().map_or(0, |span| span.start);
            self.anchored(node, Anchor { offset, takes_else: node.kind != Kind::DeclStmt });
        }
    }

    fn anchored(&mut self, node: &Node, anchor: Anchor) {
        self.anchor = anchor;
        let is_uniform = self.function.is_uniform && self.program.is_convergent(node);
        match (node.kind, &node.inner[..]) {
            (Kind::NullStmt | Kind::Absent, _) => {}
            (Kind::AttributedStmt, [.., inner]) => self.anchored(inner, anchor),
            (Kind::CompoundStmt, _) => {
                self.enclosed(is_uniform, |lowerer| lowerer.statements(node, false))
            }
            (Kind::DeclStmt, _) => self.declaration(node, true),
            (Kind::IfStmt, [condition, then, otherwise @ ..]) => {
                self.step(node, condition);
                let condition = self.condition(condition);
                if is_uniform {
                    self.uniform_if(
                        &condition,
                        |lowerer| lowerer.statement(then),
                        |lowerer| otherwise.iter().for_each(|node| lowerer.statement(node)),
                    );
                } else {
                    let then = self.nested(then);
                    let otherwise =
                        otherwise.first().map(|node| format!(" else {}", self.nested(node)));
                    self.active(format!(
                        "if ({condition}) {then}{}",
                        otherwise.unwrap_or_default()
                    ));
                }
            }
            (Kind::ForStmt, [init, _, condition, increment, body]) => {
                self.enclosed(is_uniform, |lowerer| {
                    let present =
                        |part| Some(part).filter(|part: &&Node| part.kind != Kind::Absent);
                    // As in gdb, the first test is part of this step, and each later one of the increment's.
                    lowerer.step(
                        node,
                        [increment, condition, init].into_iter().find_map(present).unwrap_or(body),
                    );
                    match init.kind {
                        Kind::DeclStmt => lowerer.declaration(init, false),
                        Kind::Absent => {}
                        _ => lowerer.expression(init),
                    }
                    lowerer.repeat(
                        &Loop {
                            node,
                            condition: present(condition),
                            increment: present(increment),
                            body,
                            anchor,
                        },
                        is_uniform,
                    );
                })
            }
            (Kind::WhileStmt, [condition, body]) | (Kind::DoStmt, [body, condition]) => {
                self.repeat(
                    &Loop { node, condition: Some(condition), increment: None, body, anchor },
                    is_uniform,
                );
            }
            (Kind::SwitchStmt, [value, body]) => {
                self.step(node, value);
                let (ty, value) = (self.types.of(value), self.value(value));
                let value = self.deciding(value, &ty);
                if is_uniform {
                    return self.uniform_switch(&value, body);
                }
                self.function.jumps.push(Jump { is_loop: false, codes: None });
                let body = self.nested(body);
                self.function.jumps.pop();
                self.active(format!("switch ({value}) {body}"));
            }
            (Kind::CaseStmt | Kind::DefaultStmt | Kind::LabelStmt, [.., inner]) => {
                match self.function.labels.get(&node.link.unwrap_or(node.id)) {
                    Some(&code) => self.wake(code),
                    None => self.active(format!("{}: ;", self.label(node))),
                }
                self.statement(inner);
            }
            (Kind::BreakStmt | Kind::ContinueStmt, _) => {
                self.step(node, node);
                let leaves = node.kind == Kind::BreakStmt;
                let codes = self
                    .function
                    .jumps
                    .iter()
                    .rfind(|jump| leaves || jump.is_loop)
                    .and_then(|jump| jump.codes);
                self.active(codes.map_or(format!("{};", self.text(node)), |(left, continued)| {
                    Self::go_inactive(if leaves { left } else { continued })
                }));
            }
            (Kind::GotoStmt, _) => {
                self.step(node, node);
                let label = node.link.unwrap_or_default();
                if self
                    .function
                    .label_offsets
                    .get(&label)
                    .is_some_and(|&offset| offset < node.start())
                {
                    let tick = self.tick();
                    self.active(format!("if (!{tick}) {}", self.exit()));
                }
                self.active(
                    self.function
                        .labels
                        .get(&label)
                        .map_or(format!("{};", self.text(node)), |&code| Self::go_inactive(code)),
                );
            }
            (Kind::ReturnStmt, _) => self.return_statement(node),
            (Kind::GCCAsmStmt, _) => {
                self.step(node, node);
                self.gap(node, "inline assembly");
                self.assembly(node);
            }
            _ => {
                self.step(node, node);
                self.expression(node);
            }
        }
    }

    pub fn expression(&mut self, node: &Node) {
        let text = self.value(node).text;
        self.active(text + ";");
    }

    /// The text of a label, `case` or `default`, without its colon.
    pub fn label(&self, node: &Node) -> String {
        match (node.kind, &node.inner[..]) {
            (Kind::CaseStmt, [values @ .., _]) => format!(
                "case {}",
                values.iter().map(|value| self.text(value)).collect::<Vec<_>>().join(" ... ")
            ),
            (Kind::DefaultStmt, _) => "default".into(),
            _ => node.name.to_string(),
        }
    }

    fn round_hook(&mut self, first: &Node, last: &Node) -> String {
        let hook = self.step_hook(first, last);
        self.table.statements[self.statement.0 as usize].is_round = true;
        hook
    }

    /// The step of a `for` after each round, as an expression.
    pub fn increment(&mut self, shape: &Loop) -> Option<String> {
        (shape.node.kind == Kind::ForStmt).then_some(())?;
        let first = shape.increment.or(shape.condition);
        // The loop's own variables are in scope at its body.
        self.anchor = Anchor { offset: shape.body.span()?.start, takes_else: true };
        let step = self.round_hook(first.unwrap_or(shape.node), first.unwrap_or(shape.body));
        self.table.statements[self.statement.0 as usize].is_continuation = true;
        // Emitted now where it could be overtaken by a barrier inside the increment.
        if self.function.is_uniform
            && shape.increment.is_some_and(|increment| self.program.is_convergent(increment))
        {
            self.active(step + ";");
            return shape.increment.map(|increment| self.value(increment).text);
        }
        Some(
            shape.increment.map_or(step.clone(), |increment| {
                format!("{step}, {}", self.value(increment).text)
            }),
        )
    }

    /// The step that a `while` or `do` takes before each test, as an expression.
    pub fn test_step(&mut self, shape: &Loop) -> Option<String> {
        let condition = shape.condition.filter(|_| shape.node.kind != Kind::ForStmt)?;
        self.anchor = shape.anchor;
        Some(self.round_hook(
            if shape.node.kind == Kind::DoStmt { condition } else { shape.node },
            condition,
        ))
    }

    /// Whether the loop goes round again, as an expression.
    pub fn test(&mut self, shape: &Loop) -> String {
        let condition = shape.condition.map_or("1".into(), |condition| self.condition(condition));
        format!("({condition}) && {}", self.tick())
    }

    fn repeat(&mut self, shape: &Loop, is_uniform: bool) {
        let number = self.number();
        self.function.loops.push(number);
        if is_uniform {
            self.uniform_loop(shape)
        } else {
            self.plain_loop(shape)
        }
        self.function.loops.pop();
    }

    fn plain_loop(&mut self, shape: &Loop) {
        // `do { … } while (0)` is a macro's wrapping, with no test to stop at.
        let is_wrapping =
            shape.node.kind == Kind::DoStmt && shape.condition.and_then(Node::integer) == Some(0);
        let header = |lowerer: &mut Self| {
            let step = lowerer.test_step(shape).map(|step| step + ", ").unwrap_or_default();
            (step + &lowerer.test(shape), lowerer.increment(shape).unwrap_or_default())
        };
        let early = (shape.node.kind != Kind::DoStmt).then(|| header(self));
        self.function.jumps.push(Jump { is_loop: true, codes: None });
        let body = self.nested(shape.body);
        self.function.jumps.pop();
        let code = match early {
            Some((test, increment)) => format!("for (; {test}; {increment}) {body}"),
            None if is_wrapping => format!("do {body} while (0);"),
            None => format!("do {body} while ({});", header(self).0),
        };
        self.active(code);
    }
}
