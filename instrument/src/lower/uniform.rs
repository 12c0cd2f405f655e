//! Uniform barriers: every work-item of a group reaches each barrier, whatever path it took.
//!
//! Drivers disagree on what happens otherwise, and PoCL runs the code after a `return` anyway,
//! so the log would lie. In a function with a barrier, a work-item that returns, breaks or takes
//! the other branch only becomes *inactive*: `clrw_skip` holds a number that says where it wakes.
//! It jumps over each run of ordinary statements, and walks through the barriers between them.

use super::Lowerer;
use super::stmt::Loop;
use crate::ast::{Kind, Node};

/// Stands for a jump to the end of the current run of [`Piece::Active`], which has no label yet.
const LEAVE_RUN: &str = "CLRW_LEAVE_RUN;";

pub enum Piece {
    /// Code that only active work-items run.
    Active(String),
    /// Code that all run.
    All(String),
    /// A declaration that all run. It goes before the current run, which it does not end.
    Ahead(String),
}

/// A loop or switch.
pub struct Jump {
    pub is_loop: bool,
    /// If it holds a barrier, the numbers for having left it and for waiting for its next round.
    pub codes: Option<(u32, u32)>,
}

impl Lowerer<'_> {
    pub fn active(&mut self, code: String) {
        self.out.push(Piece::Active(code));
    }

    pub fn all(&mut self, code: String) {
        self.out.push(Piece::All(code));
    }

    /// A number for `clrw_skip`, distinct from those that mean active and returned.
    fn code(&mut self) -> u32 {
        self.number() + 1
    }

    pub fn go_inactive(code: u32) -> String {
        format!("{{ clrw_skip = {code}; {LEAVE_RUN} }}")
    }

    pub fn wake(&mut self, code: u32) {
        self.all(format!("if (clrw_skip == {code}) clrw_skip = 0;"));
    }

    /// Whether the calling work-item is active, as an expression.
    pub fn is_active(&self) -> &'static str {
        if self.function.is_uniform { "!clrw_skip" } else { "1" }
    }

    /// What `fill` emits, in braces and in a scope of its own.
    pub fn block(&mut self, fill: impl FnOnce(&mut Self)) -> String {
        let outer = std::mem::take(&mut self.out);
        self.scoped(fill);
        let pieces = std::mem::replace(&mut self.out, outer);
        let is_pragma = |code: &str| code.trim_start().starts_with('#');
        let has_runs = self.function.is_uniform
            && pieces.iter().any(|piece| matches!(piece, Piece::All(code) if !is_pragma(code)));
        let (mut code, mut run) = ("{\n".to_owned(), String::new());
        for piece in pieces.into_iter().chain([Piece::All("}".into())]) {
            match piece {
                Piece::Active(active) => run += &(active + "\n"),
                Piece::Ahead(declaration) => code += &(declaration + "\n"),
                Piece::All(all) => {
                    let run = std::mem::take(&mut run);
                    if has_runs && !run.is_empty() {
                        // C lets a jump pass declarations, so their scope is kept.
                        let label = format!("clrw_run{}", self.number());
                        code += &format!(
                            "if (clrw_skip) goto {label};\n{}{label}: ;\n",
                            run.replace(LEAVE_RUN, &format!("goto {label};"))
                        );
                    } else {
                        code += &run;
                    }
                    code += &(all + "\n");
                }
            }
        }
        code
    }

    /// Emits what `fill` emits as a block, which all work-items enter if it `is_uniform`.
    pub fn enclosed(&mut self, is_uniform: bool, fill: impl FnOnce(&mut Self)) {
        if is_uniform {
            self.all("{".into());
            self.scoped(fill);
            self.all("}".into());
        } else {
            let code = self.block(fill);
            self.active(code);
        }
    }

    /// Numbers the labels that stand among the statements that all work-items walk through.
    pub fn number_labels(&mut self, node: &Node) {
        for mut child in &node.inner {
            while let (
                Kind::LabelStmt | Kind::CaseStmt | Kind::DefaultStmt | Kind::AttributedStmt,
                [.., inner],
            ) = (child.kind, &child.inner[..])
            {
                if let (Kind::LabelStmt, Some(label)) = (child.kind, child.link) {
                    let code = self.code();
                    self.function.labels.insert(label, code);
                }
                child = inner;
            }
            if self.program.is_convergent(child) {
                self.number_labels(child);
            }
        }
    }

    /// All work-items walk through both branches, so no poll is needed.
    pub fn uniform_if(
        &mut self,
        condition: &str,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let (waiting, done) = (self.code(), self.code());
        self.active(format!("if (!({condition})) clrw_skip = {waiting};"));
        self.enclosed(true, then);
        self.all(format!(
            "clrw_skip = clrw_skip == 0 ? {done} : clrw_skip == {waiting} ? 0 : clrw_skip;"
        ));
        self.enclosed(true, otherwise);
        self.wake(done);
    }

    /// The loop goes round for as long as any work-item of the group is in it, so all walk
    /// through its last round inactive. The poll comes last, since PoCL 3.1 miscompiles a loop that
    /// can go round by more than one path from its last barrier.
    pub fn uniform_loop(&mut self, shape: &Loop) {
        let (left, continued) = (self.code(), self.code());
        let is_wrapping =
            shape.node.kind == Kind::DoStmt && shape.condition.and_then(Node::integer) == Some(0);
        let test = |lowerer: &mut Self| {
            if let Some(step) = lowerer.test_step(shape) {
                lowerer.active(step + ";");
            }
            let test = lowerer.test(shape);
            lowerer.active(format!("if (!({test})) clrw_skip = {left};"));
        };
        self.all(if is_wrapping { "{" } else { "do {" }.into());
        if shape.node.kind != Kind::DoStmt {
            test(self);
        }
        self.function.jumps.push(Jump { is_loop: true, codes: Some((left, continued)) });
        self.enclosed(true, |lowerer| lowerer.statement(shape.body));
        self.function.jumps.pop();
        self.wake(continued);
        if let Some(increment) = self.increment(shape) {
            self.active(increment + ";");
        }
        if shape.node.kind == Kind::DoStmt && !is_wrapping {
            test(self);
        }
        self.all(if is_wrapping { "}" } else { "} while (CLRW_ANY(!clrw_skip));" }.into());
        self.wake(left);
    }

    /// Each work-item sleeps until its own case.
    pub fn uniform_switch(&mut self, value: &str, body: &Node) {
        fn cases<'n>(node: &'n Node, found: &mut Vec<&'n Node>) {
            found.extend(matches!(node.kind, Kind::CaseStmt | Kind::DefaultStmt).then_some(node));
            node.inner
                .iter()
                .filter(|child| child.kind != Kind::SwitchStmt)
                .for_each(|child| cases(child, found));
        }
        let (mut found, left) = (Vec::new(), self.code());
        cases(body, &mut found);
        let mut table = String::new();
        for case in found {
            let code = self.code();
            self.function.labels.insert(case.id, code);
            table += &format!("{}: clrw_skip = {code}; break; ", self.label(case));
        }
        self.active(format!("clrw_skip = {left}; switch ({value}) {{ {table}}}"));
        self.function.jumps.push(Jump { is_loop: false, codes: Some((left, left)) });
        self.enclosed(true, |lowerer| lowerer.statement(body));
        self.function.jumps.pop();
        self.wake(left);
    }
}
