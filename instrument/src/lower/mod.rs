//! The rewriter: one walk over the syntax tree that emits C with hooks, and fills the table.
//!
//! An expression is rewritten as an expression, with commas and temporaries, and an arithmetic
//! one is never split, since that would stop its contraction to fused multiply-add. The output
//! relies on one thing that C leaves open and clang fixes: arguments are evaluated left to right.

mod builtin;
mod call;
mod copy;
mod declaration;
mod expr;
mod flow;
mod function;
mod hook;
mod image;
mod place;
mod probe;
mod program;
mod shadow;
mod stmt;
mod tag;
mod uniform;

pub use probe::Anchor;

use crate::ast::{Kind, Node, NodeId};
use crate::types::{Exporter, Scalar, Ty, Types};
use crate::unit::Unit;
use crate::{Backend, Error, Instrumented, Request, control};
use clrewind_format::log::*;
use probe::Planted;
use program::Program;
use rustc_hash::FxHashMap;
use uniform::Piece;

/// A variable that has been declared.
#[derive(Clone)]
struct Declared {
    id: ObjectId,
    /// How the rewritten code names it.
    name: String,
    ty: Ty,
    /// For an image, or a pointer whose address is never taken, the variable that holds its object.
    shadow: Option<String>,
    /// When checking, the variable that holds its tag, unless that is in shadow memory.
    tag: Option<String>,
}

/// An expression, rewritten.
#[derive(Clone)]
struct Value {
    text: String,
    /// For a pointer, its object: an expression that is valid once `text` has been evaluated.
    object: Option<String>,
    /// When checking, its tag, which is valid from then on too; none if that is 0.
    tag: Option<String>,
}

const UNKNOWN: &str = "CLRW_UNKNOWN";

impl Value {
    fn plain(text: String) -> Value {
        Value { text, object: None, tag: None }
    }

    fn object(&self) -> &str {
        self.object.as_deref().unwrap_or(UNKNOWN)
    }
}

struct Lowerer<'a> {
    request: &'a Request<'a>,
    unit: &'a Unit,
    program: &'a Program<'a>,
    types: Types,
    exporter: Exporter,
    table: Table,
    variables: FxHashMap<NodeId, Declared>,
    /// The innermost visible variable.
    scope: Option<ObjectId>,
    /// The statement that hooks belong to.
    statement: StatementId,
    function: function::Current,
    /// The code so far of the block being rewritten.
    out: Vec<Piece>,
    names: u32,
    /// The objects that a pointer of unknown origin is looked up among.
    slots: u32,
    /// The local memory of kernels that this one calls, which only it can declare.
    arena_bytes: u64,
    arguments: Vec<Option<ObjectId>>,
    /// Functions of the rewriter's own, which go before the one being rewritten.
    helpers: String,
    /// Where a probe of each statement goes, and of the one to come.
    anchors: Vec<Anchor>,
    anchor: Anchor,
    probes: Vec<Planted<'a>>,
    /// The element and the number of elements of the probes' values.
    probed: Option<(Scalar, u64)>,
    has_goto: bool,
    flows: flow::Flows,
    /// Whether the kernel has a struct parameter.
    has_structs: bool,
    checks: bool,
    /// The private variables in shadow memory, and the words of that which are taken.
    shadows: Vec<crate::PrivateShadow>,
    shadow_words: usize,
    /// The first construct that could not be rewritten.
    failure: Option<Error>,
}

/// `probes` has, for each, its offset, its statement, and whether that counts a loop's rounds.
/// Returns an anchor for each statement too.
pub fn lower(
    request: &Request,
    unit: &Unit,
    tree: &Node,
    options: Vec<u8>,
    probes: &[(usize, StatementId, bool)],
) -> Result<(Instrumented, Vec<Anchor>), Error> {
    let program = Program::new(tree, request.kernel).ok_or(Error::NoKernel)?;
    let (mut planted, mut has_goto) = (Vec::new(), false);
    for function in &program.functions {
        function.walk(&mut |node| {
            has_goto |= node.kind == Kind::GotoStmt;
            let found =
                probes.iter().filter(|own| node.kind == Kind::IfStmt && own.0 == node.start());
            planted.extend(found.map(|&(_, statement, is_round)| Planted {
                statement,
                is_round,
                node,
            }));
        });
    }
    let pointer_bytes = if request.target.address_bits == 32 { 4 } else { 8 };
    let files = request
        .sources
        .files
        .iter()
        .map(|file| File { path: file.path.clone(), text: file.bytes.clone() });
    let mut lowerer = Lowerer {
        request,
        unit,
        program: &program,
        types: Types::new(pointer_bytes.into(), &unit.text),
        exporter: Exporter::default(),
        table: Table {
            files: files.collect(),
            pointer_bytes,
            offset_words: 1 + u32::from(request.wide_offsets),
            ..Table::default()
        },
        variables: FxHashMap::default(),
        scope: None,
        statement: StatementId(0),
        function: function::Current::default(),
        out: Vec::new(),
        names: 0,
        slots: 0,
        arena_bytes: 0,
        arguments: Vec::new(),
        helpers: String::new(),
        anchors: Vec::new(),
        anchor: Anchor::default(),
        probes: planted,
        probed: None,
        has_goto,
        flows: flow::Flows::default(),
        has_structs: false,
        checks: *request.backend == Backend::Check,
        shadows: Vec::new(),
        shadow_words: 1,
        failure: None,
    };
    let code = lowerer.translation_unit(tree);
    if lowerer.table.sites.len() >> SITE_BITS > 0 || lowerer.table.objects.len() > MAX_OBJECTS {
        let limits =
            format!("it needs more than {} hooks or {MAX_OBJECTS} variables", 1 << SITE_BITS);
        lowerer.refuse(program.functions[0], &limits);
    }
    let anchors = std::mem::take(&mut lowerer.anchors);
    Ok((lowerer.finish(&code, options)?, anchors))
}

impl<'a> Lowerer<'a> {
    fn finish(mut self, code: &str, options: Vec<u8>) -> Result<Instrumented, Error> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let stored = self.stored_types();
        let (probed, probe_macros) = self.describe_probe().unzip();
        let types = self
            .types
            .named
            .iter()
            .map(|(name, ty)| (name.clone(), Meaning::Type(self.exporter.id(ty))));
        let enumerators = self
            .types
            .enumerators
            .iter()
            .map(|(name, value)| (name.clone(), Meaning::Text(value.to_string())));
        let macros = self.unit.macros.iter().map(|(name, body)| {
            (name.clone(), body.clone().map_or(Meaning::Several, Meaning::Text))
        });
        // The table has no scopes for these names.
        let mut symbols = std::collections::BTreeMap::new();
        for (name, meaning) in types.chain(enumerators) {
            let known = symbols.entry(name).or_insert(meaning.clone());
            *known = if *known == meaning { meaning } else { Meaning::Several };
        }
        symbols.extend(macros);
        self.table.symbols =
            symbols.into_iter().map(|(name, meaning)| Symbol { name, meaning }).collect();
        let mut words = clrewind_format::lex::build_options(&options).into_iter();
        self.table.is_single_precision = words.any(|own| own.1 == b"-cl-single-precision-constant");
        self.table.types = self.exporter.finish(&self.types);

        let looks_up = code.contains(UNKNOWN) || code.contains("CLRW_POINTER_IN_BYTES");
        let quiet = include_str!("../device/quiet.cl");
        let check = concat!(
            include_str!("../device/check.cl"),
            include_str!("../device/tags.cl"),
            include_str!("../device/shadow.cl"),
        );
        // Within a sub-group that has barriers of its own, nothing is known of the order.
        let check_macros = self.checks.then(|| {
            format!(
                "{}#define CLRW_WORDS {}\n#define CLRW_LOCALS {}\n#define CLRW_MEMBER {}\n",
                control::check_macros(),
                self.shadow_words,
                u8::from(
                    self.table.objects.iter().any(|own| own.space == clrewind_format::Space::Local)
                ),
                if code.contains("sub_group_barrier") {
                    "get_sub_group_id()"
                } else {
                    "clrw_local_index()"
                },
            )
        });
        let (backend, shared) = match (self.request.backend, &probed) {
            (Backend::Check, _) => (check, quiet),
            (Backend::Paths, _) => (include_str!("../device/paths.cl"), quiet),
            (Backend::Writers, _) => (include_str!("../device/writers.cl"), quiet),
            (_, Some(_)) => (include_str!("../device/probe.cl"), quiet),
            _ => (include_str!("../device/log.cl"), ""),
        };
        let source = format!(
            "{}#define CLRW_SLOTS {}\n#define CLRW_ARENA {}\n#define CLRW_OFFSET_WORDS {}\n\
             #define CLRW_SITE_BITS {SITE_BITS}\n#define CLRW_LISTED {LISTED_ITEMS}\n#define CLRW_PAGED {}\n#define CLRW_SPARING {}\n{}{}\n{code}",
            control::positions(self.arguments.len()),
            if looks_up { self.slots.max(1) } else { 0 },
            self.arena_bytes,
            self.table.offset_words,
            u8::from(*self.request.backend == Backend::PagedLog),
            self.request.sparing,
            probe_macros.or(check_macros).unwrap_or_default(),
            backend.replace("/* HOOKS */", &[include_str!("../device/hooks.cl"), shared].concat()),
        );
        let (statics, table, arguments) =
            (crate::Statics::of(&self.table), self.table, self.arguments);
        Ok(Instrumented {
            source: source + &statics.source,
            options,
            table,
            arguments,
            probed,
            statics,
            shadows: self.shadows,
            stored,
            has_structs: self.has_structs,
        })
    }

    /// Notes that the insides of `node` are not logged.
    fn gap(&mut self, node: &Node, what: &str) {
        let gap = Gap { line: self.unit.line_at(node.start()), what: what.to_owned() };
        self.table.gaps.extend((!self.table.gaps.contains(&gap)).then_some(gap));
    }

    fn refuse(&mut self, node: &Node, what: &str) {
        let place = self.request.sources.place_of(self.unit.line_at(node.start()));
        self.failure.get_or_insert(Error::Unsupported { what: what.to_owned(), place });
    }

    fn text(&self, node: &Node) -> &'a str {
        node.span().and_then(|span| self.unit.text.get(span)).unwrap_or_default()
    }

    fn number(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    /// Declares a temporary before the statement being rewritten.
    fn temporary(&mut self, ty: &Ty) -> String {
        let name = format!("clrw_t{}", self.number());
        self.active(format!("{};", ty.unqualified().declare(&name)));
        name
    }

    fn object_temporary(&mut self) -> String {
        let name = format!("clrw_o{}", self.number());
        self.active(format!("clrw_object {name};"));
        name
    }
}

/// Joins expressions with the comma operator.
fn sequence(parts: impl IntoIterator<Item = String>) -> String {
    format!("({})", parts.into_iter().collect::<Vec<_>>().join(", "))
}
