//! Emitting hooks, and entering them in the table.

use super::{Declared, Lowerer, UNKNOWN, sequence};
use crate::ast::{Kind, Node};
use crate::types::{Form, Scalar, Ty};
use clrewind_format::Space;
use clrewind_format::log::*;

/// Constants up to this size are logged whole, so that any element can be printed.
const MAX_CONSTANT_BYTES: u64 = 256 << 10;

/// The longest value that a hook takes as an argument.
const MAX_VALUE_BYTES: u64 = 64;

impl Lowerer<'_> {
    pub fn site(&mut self, hook: Hook) -> usize {
        self.table.sites.push(Site { statement: self.statement, hook });
        self.table.sites.len() - 1
    }

    /// Starts a statement whose own text runs from `start` to `end`.
    pub fn begin_statement(&mut self, start: usize, end: usize) {
        let (line, last) = (self.unit.line_at(start), self.unit.line_at(end));
        let last_line =
            if last.file == line.file { last.number.max(line.number) } else { line.number };
        self.statement = StatementId(self.table.statements.len() as u32);
        self.table.statements.push(Statement {
            function: self.function.id,
            line,
            last_line,
            scope: self.scope,
            reads: Vec::new(),
            is_continuation: false,
            loops: self.function.loops.clone(),
            is_round: false,
        });
        self.anchors.push(self.anchor);
    }

    /// Starts a statement that reaches from the start of `first` to the end of `last`, and returns
    /// the hook that stops before it.
    pub fn step_hook(&mut self, first: &Node, last: &Node) -> String {
        let start = first.span().map_or(0, |span| span.start);
        self.begin_statement(start, last.span().map_or(start, |span| span.end - 1));
        format!("CLRW_STEP({}){}", self.site(Hook::Step), self.round_probe())
    }

    pub fn step(&mut self, first: &Node, last: &Node) {
        let hook = self.step_hook(first, last);
        self.active(hook + ";");
    }

    pub fn note_read(&mut self, variable: ObjectId, offset: u64, ty: &Ty) {
        let part = Part { variable, offset, ty: self.exporter.id(ty) };
        let reads = &mut self.table.statements[self.statement.0 as usize].reads;
        reads.extend((!reads.contains(&part)).then_some(part));
    }

    /// A condition, with the hook that records its outcome.
    pub fn condition(&mut self, node: &Node) -> String {
        let mut value = self.value(node);
        if value.tag.is_some() {
            value.text = format!("!!({})", value.text);
        }
        let text = self.deciding(value, &Ty::scalar("int"));
        if node.is_constant() {
            text
        } else {
            format!("CLRW_BRANCH({}, ({text}))", self.site(Hook::Branch))
        }
    }

    pub fn tick(&mut self) -> String {
        format!("CLRW_TICK({})", self.site(Hook::Halt))
    }

    /// The number of words in the value `name`, and the value as that many `uint`. None if it is
    /// not a number, a short vector or a pointer.
    pub fn words(&self, name: &str, ty: &Ty, object: &str) -> Option<(u64, String)> {
        let size = self.types.size(ty);
        let value = match &ty.form {
            _ if ty.is_atomic || size > MAX_VALUE_BYTES => return None,
            Form::Scalar(Scalar::Bool) => return Some((1, format!("(uint){name}"))),
            Form::Pointer(to) => format!(
                "({})clrw_pointer(clrw_c, {object}, CLRW_ADDRESS({name}), {})",
                if size == 8 { "ulong" } else { "uint" },
                to.space() as u32
            ),
            Form::Vector(_, 3) => format!("({name}).xyzz"),
            Form::Scalar(_) | Form::Vector(..) => name.to_owned(),
            _ => return None,
        };
        Some(match size {
            1 => (1, format!("as_uchar({value})")),
            2 => (1, format!("as_ushort({value})")),
            4 => (1, format!("as_uint({value})")),
            _ => (size / 4, format!("as_uint{}({value})", size / 4)),
        })
    }

    /// Completes the hook that starts with `opening` with the private value `name`.
    pub fn with_value(&self, opening: &str, name: &str, ty: &Ty, object: &str) -> String {
        if let Some((count, words)) = self.words(name, ty, object) {
            return format!("{opening}, {count}, {words})");
        }
        let end = self.types.size(ty).next_multiple_of(4);
        let pointers =
            self.types.pointers_in(ty).into_iter().map(|(at, space)| {
                format!("CLRW_POINTER_IN_BYTES({}, {})", end - at, space as u32)
            });
        sequence(
            [format!("{opening}, 0, 0)"), format!("CLRW_BYTES({name})")]
                .into_iter()
                .chain(pointers),
        )
    }

    pub fn layout(&mut self, ty: &Ty, lanes: &[u8]) -> Layout {
        Layout { ty: self.exporter.id(ty), lanes: lanes.to_vec() }
    }

    pub fn new_object(
        &mut self,
        name: &str,
        ty: &Ty,
        role: Role,
        outer: Option<ObjectId>,
    ) -> ObjectId {
        let variable = Variable {
            name: crate::link::as_written(name).to_owned(),
            ty: self.exporter.id(ty),
            is_const: ty.is_const || ty.space() == Space::Constant,
            space: ty.space(),
            role,
            outer,
        };
        self.table.objects.push(variable);
        ObjectId(self.table.objects.len() as u32 - 1)
    }

    /// Brings a variable into scope. Its shadow, if it has one, is still to be declared.
    pub fn declare(&mut self, node: &Node, role: Role) -> Declared {
        if let Some(earlier) = node.link.and_then(|earlier| self.variables.get(&earlier)).cloned() {
            let ty = self.types.of(node);
            self.table.objects[earlier.id.0 as usize].ty = self.exporter.id(&ty);
            return self
                .variables
                .entry(node.id)
                .insert_entry(Declared { ty, ..earlier })
                .get()
                .clone();
        }
        let ty = self.types.of(node);
        let id = self.new_object(&node.name, &ty, role, self.scope);
        self.scope = Some(id);
        let has_shadow = ty.is_image()
            || (ty.pointee().is_some()
                && ty.space() == Space::Private
                && !self.program.exposed.contains(&node.id));
        let declared = Declared {
            id,
            name: node.name.to_string(),
            tag: self.house(node, id, &ty),
            ty,
            shadow: has_shadow.then(|| format!("clrw_s{id}")),
        };
        self.variables.insert(node.id, declared.clone());
        declared
    }

    pub fn object_of(&self, variable: &Declared) -> String {
        // An array that is declared here and sized later has no known end.
        let size = Some(self.types.size(&variable.ty)).filter(|&size| size > 0).unwrap_or(1 << 40);
        format!("CLRW_OBJECT({}, &{}, {size}UL)", variable.id, variable.name)
    }

    pub fn register(&mut self, object: &str, space: Space) {
        self.active(format!("CLRW_REGISTER({}, {object}, {});", self.slots, space as u32));
        self.slots += 1;
    }

    /// The hooks that follow a variable's declaration.
    pub fn announce(&mut self, node: &Node) {
        let Some(mut variable) = self
            .variables
            .get(&node.id)
            .filter(|variable| variable.ty.is_data() && !variable.name.is_empty())
            .cloned()
        else {
            return;
        };
        if variable.ty.space() == Space::Local {
            let pointer = Ty::from(Form::Pointer(variable.ty.clone().into()));
            let name = format!("clrw_l{}", variable.id);
            let memory = if self.function.id.0 == 0 {
                format!("CLRW_HIDDEN({})", variable.name)
            } else {
                let offset = self.arena_bytes;
                self.arena_bytes += self.types.size(&variable.ty).next_multiple_of(128);
                format!("(clrw_c->arena + {offset})")
            };
            self.all(format!("{} = ({}){memory};", pointer.declare(&name), pointer.declare("")));
            variable.name = format!("(*{name})");
            self.variables.insert(node.id, variable.clone());
        }
        let Declared { id, name, ty, shadow, .. } = &variable;
        if self.program.exposed.contains(&node.id) {
            self.register(&self.object_of(&variable), ty.space());
        }
        let has_value = node.init.is_some() || node.kind == Kind::ParmVarDecl;
        let hook = match ty.space() {
            Space::Private if has_value => {
                let layout = self.layout(ty, &[]);
                let site = self.site(Hook::Write { variable: *id, offset: 0, layout });

                self.with_value(
                    &format!("CLRW_WRITE({site}"),
                    name,
                    ty,
                    shadow.as_deref().unwrap_or(UNKNOWN),
                )
            }
            Space::Private => format!("CLRW_DECLARE({})", self.site(Hook::Declare(*id))),
            Space::Constant
                if has_value
                    && self.types.size(ty) <= MAX_CONSTANT_BYTES
                    && self.types.pointers_in(ty).is_empty() =>
            {
                format!("CLRW_INITIAL({}, {name})", self.site(Hook::Initial(*id)))
            }
            _ => return,
        };
        self.active(hook + ";");
    }
}
