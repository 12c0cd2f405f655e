//! What must be known of the whole program before any of it is rewritten.

use crate::ast::{Kind, Node, NodeId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Built-in functions that every work-item of a group must reach.
pub const BARRIERS: [&str; 3] = ["barrier", "work_group_barrier", "wait_group_events"];

pub struct Program<'a> {
    /// The definitions that the kernel can reach, the kernel first.
    pub functions: Vec<&'a Node>,
    /// For every declaration of those, the index of the definition.
    indexes: FxHashMap<NodeId, usize>,
    /// The functions, statements and expressions that hold a barrier, at any depth of calls.
    convergent: FxHashSet<NodeId>,
    /// The variables that a pointer can point into.
    pub exposed: FxHashSet<NodeId>,
    /// The variables that those functions name.
    pub used: FxHashSet<NodeId>,
    /// The variables that a block names.
    pub captured: FxHashSet<NodeId>,
    /// The definitions that a block can reach. Blocks are not rewritten.
    as_written: FxHashSet<NodeId>,
}

pub fn body(function: &Node) -> Option<&Node> {
    function.children(Kind::CompoundStmt).next()
}

/// The array, if `node` is one that has decayed to a pointer.
pub fn decayed(node: &Node) -> Option<&Node> {
    match (node.kind, &*node.name, &node.inner[..]) {
        (Kind::ImplicitCastExpr, "ArrayToPointerDecay", [array]) => Some(array),
        (Kind::ParenExpr, _, [inner]) => decayed(inner),
        _ => None,
    }
}

/// The variable that an lvalue is part of.
fn root(node: &Node) -> Option<NodeId> {
    match node.kind {
        Kind::DeclRefExpr => node.referenced_decl.as_ref().map(|decl| decl.id),
        Kind::ParenExpr
        | Kind::MemberExpr
        | Kind::ExtVectorElementExpr
        | Kind::ArraySubscriptExpr => {
            node.inner.iter().find_map(|part| root(decayed(part).unwrap_or(part)))
        }
        _ => None,
    }
}

impl<'a> Program<'a> {
    pub fn new(tree: &'a Node, kernel: &str) -> Option<Self> {
        let declarations: Vec<_> = tree.children(Kind::FunctionDecl).collect();
        let (mut first, mut definitions) = (FxHashMap::default(), FxHashMap::default());
        for &declaration in &declarations {
            let family = declaration
                .link
                .and_then(|earlier| first.get(&earlier).copied())
                .unwrap_or(declaration.id);
            first.insert(declaration.id, family);
            definitions.extend(body(declaration).map(|_| (family, declaration)));
        }
        let entry = declarations
            .iter()
            .find(|function| &*function.name == kernel && body(function).is_some())?;
        let (mut functions, mut by_family, mut next) = (vec![*entry], FxHashMap::default(), 0);
        by_family.insert(first[&entry.id], 0);
        while let Some(&function) = functions.get(next) {
            function.walk(&mut |node| {
                if let Some(family) = node.callee().and_then(|callee| first.get(&callee.id))
                    && let Some(definition) = definitions.get(family)
                {
                    by_family.entry(*family).or_insert_with(|| {
                        functions.push(definition);
                        functions.len() - 1
                    });
                }
            });
            next += 1;
        }
        let indexes =
            first.iter().filter_map(|(id, family)| Some((*id, *by_family.get(family)?))).collect();
        let (convergent, exposed, used, captured, as_written) = Default::default();
        let mut program = Program {
            functions: functions.clone(),
            indexes,
            convergent,
            exposed,
            used,
            captured,
            as_written,
        };
        let mut visited = vec![false; functions.len()];
        program.mark_function(0, &mut visited);
        for function in &functions {
            program.find_uses(function, false);
            function.walk(&mut |node| {
                if node.kind == Kind::BlockExpr {
                    program.keep_callees(node);
                }
            });
        }
        for global in tree.inner.iter().rev().filter(|node| node.kind == Kind::VarDecl) {
            if program.used.contains(&global.id) {
                program.find_uses(global, false);
            }
        }
        Some(program)
    }

    /// The index of the function that a declaration stands for, if the program defines it.
    pub fn index_of(&self, declaration: NodeId) -> Option<usize> {
        self.indexes.get(&declaration).copied()
    }

    pub fn is_convergent(&self, node: &Node) -> bool {
        self.convergent.contains(&node.id)
    }

    pub fn is_called_as_written(&self, definition: &Node) -> bool {
        self.as_written.contains(&definition.id)
    }

    fn keep_callees(&mut self, caller: &Node) {
        caller.walk(&mut |node| {
            self.captured.extend(node.referenced_decl.as_ref().map(|decl| decl.id));
            let index = node.callee().and_then(|callee| self.index_of(callee.id));
            if let Some(callee) = index.map(|index| self.functions[index])
                && self.as_written.insert(callee.id)
            {
                self.keep_callees(callee);
            }
        });
    }

    fn mark_function(&mut self, index: usize, visited: &mut [bool]) -> bool {
        if !std::mem::replace(&mut visited[index], true) {
            self.mark(self.functions[index], visited);
        }
        self.is_convergent(self.functions[index])
    }

    fn mark(&mut self, node: &Node, visited: &mut [bool]) -> bool {
        let mut holds_barrier =
            node.callee().is_some_and(|callee| match self.index_of(callee.id) {
                Some(index) => self.mark_function(index, visited),
                None => BARRIERS.contains(&&*callee.name),
            });
        if node.kind != Kind::UnaryExprOrTypeTraitExpr {
            node.inner.iter().for_each(|child| holds_barrier |= self.mark(child, visited));
        }
        self.convergent.extend(holds_barrier.then_some(node.id));
        holds_barrier
    }

    fn find_uses(&mut self, node: &Node, is_subscripted: bool) {
        self.used.extend(node.referenced_decl.as_ref().map(|decl| decl.id));
        let takes_address = (node.kind == Kind::UnaryOperator && &*node.name == "&")
            || (&*node.name == "ArrayToPointerDecay" && !is_subscripted);
        self.exposed.extend(node.inner.first().filter(|_| takes_address).and_then(root));
        let subscripts = node.kind == Kind::ArraySubscriptExpr
            || (node.kind == Kind::ParenExpr && is_subscripted);
        node.inner.iter().for_each(|child| self.find_uses(child, subscripts));
    }
}
