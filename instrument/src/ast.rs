//! clang's syntax tree, as `-ast-dump=json` prints it.

use clrewind_format::lex;
use serde::{Deserialize, Deserializer};
use std::ops::Range;

/// The address that names a node within one dump.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

impl<'de> Deserialize<'de> for NodeId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(from)?;
        u64::from_str_radix(text.trim_start_matches("0x"), 16)
            .map(NodeId)
            .map_err(serde::de::Error::custom)
    }
}

/// The kinds of node that are told apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Kind {
    AlignedAttr,
    ArraySubscriptExpr,
    AttributedStmt,
    BinaryOperator,
    BlockExpr,
    BreakStmt,
    CallExpr,
    CaseStmt,
    CharacterLiteral,
    CompoundAssignOperator,
    CompoundStmt,
    ConditionalOperator,
    ConstantExpr,
    ContinueStmt,
    CStyleCastExpr,
    DeclRefExpr,
    DeclStmt,
    DefaultStmt,
    DoStmt,
    EnumConstantDecl,
    EnumDecl,
    ExtVectorElementExpr,
    FieldDecl,
    ForStmt,
    FunctionDecl,
    GCCAsmStmt,
    GotoStmt,
    IfStmt,
    ImplicitCastExpr,
    InitListExpr,
    IntegerLiteral,
    LabelStmt,
    MemberExpr,
    NullStmt,
    PackedAttr,
    ParenExpr,
    ParmVarDecl,
    RecordDecl,
    ReqdWorkGroupSizeAttr,
    ReturnStmt,
    StmtExpr,
    SwitchStmt,
    TypedefDecl,
    UnaryExprOrTypeTraitExpr,
    UnaryOperator,
    VarDecl,
    WhileStmt,
    /// A part of a `for` that is left out.
    #[default]
    Absent,
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawPosition {
    offset: Option<u32>,
    tok_len: u32,
    included_from: Option<serde::de::IgnoredAny>,
    expansion_loc: Option<Box<RawPosition>>,
}

/// A token of the unit. For one that comes from a macro, it is the macro's name.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "RawPosition")]
pub struct Position {
    /// None outside the unit.
    pub bytes: Option<Range<u32>>,
    from_macro: bool,
}

impl From<RawPosition> for Position {
    fn from(raw: RawPosition) -> Position {
        let at = raw.expansion_loc.as_deref().unwrap_or(&raw);
        let bytes = at
            .offset
            .filter(|_| at.included_from.is_none())
            .map(|offset| offset..offset + at.tok_len);
        Position { bytes, from_macro: raw.expansion_loc.is_some() }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Extent {
    begin: Position,
    end: Position,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeText {
    pub qual_type: Box<str>,
    pub desugared_qual_type: Option<Box<str>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub id: NodeId,
    pub kind: Kind,
    pub name: Box<str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub id: NodeId,
    pub kind: Kind,
    pub loc: Position,
    range: Extent,
    #[serde(rename = "type")]
    pub ty: TypeText,
    /// A declaration's or member's name, an operator, or the kind of a cast.
    #[serde(alias = "opcode", alias = "castKind")]
    pub name: Box<str>,
    pub value: Option<Box<serde_json::Value>>,
    pub referenced_decl: Option<Box<Reference>>,
    /// The member, the label or the earlier declaration that the node refers to.
    #[serde(
        alias = "referencedMemberDecl",
        alias = "targetLabelDeclId",
        alias = "declId",
        alias = "previousDecl"
    )]
    pub link: Option<NodeId>,
    #[serde(alias = "tagUsed")]
    pub storage_class: Box<str>,
    pub init: Option<serde::de::IgnoredAny>,
    pub is_postfix: bool,
    pub is_implicit: bool,
    pub complete_definition: bool,
    /// clang lists the elements of a partly filled array under the other name.
    #[serde(alias = "array_filler")]
    pub inner: Vec<Node>,
}

impl Node {
    /// Its bytes in the unit; none if it stands for no text there.
    pub fn span(&self) -> Option<Range<usize>> {
        Some(
            self.range.begin.bytes.as_ref()?.start as usize
                ..self.range.end.bytes.as_ref()?.end as usize,
        )
    }

    /// clang ends `(float4)(x)` at the `x`, and so everything that ends with it.
    pub fn mend_ends(&mut self, text: &str) {
        for child in &mut self.inner {
            let starts_it = child.range.begin.bytes == self.range.begin.bytes;
            child.mend_ends(text);
            if starts_it {
                self.range.begin.bytes.clone_from(&child.range.begin.bytes);
            }
        }
        self.mend_space_conversion(text);
        let Some(span) = self.span().filter(|span| !span.is_empty()) else { return };
        if self.kind == Kind::CallExpr && !self.is_macro() {
            self.mend_samplers(text, span.clone());
        }
        let mut end = self
            .inner
            .iter()
            .filter(|child| child.kind != Kind::Other || !child.ty.qual_type.is_empty())
            .filter_map(Node::span)
            .fold(span.end, |end, inner| end.max(inner.end));
        if self.kind == Kind::CStyleCastExpr && !self.is_macro() {
            let depth = |token: &lex::Token| i32::from(token.is("(")) - i32::from(token.is(")"));
            for _ in 0..lex::tokens(&text.as_bytes()[span.start..end]).iter().map(depth).sum() {
                end += text[end..].find(')').map_or(0, |at| at + 1);
            }
        }
        if end > span.end {
            self.range.end =
                Position { bytes: Some(end as u32 - 1..end as u32), from_macro: false };
        }
    }

    /// clang starts `to_global(p)` and its like at the `p`, and shows no load of that.
    fn mend_space_conversion(&mut self, text: &str) -> Option<()> {
        let name = &self.callee().filter(|_| self.inner[0].span().is_none())?.name;
        let start = text[..self.span()?.start].rfind(&**name)?;
        self.range.begin =
            Position { bytes: Some(start as u32..(start + name.len()) as u32), from_macro: false };
        let argument = self.inner.get_mut(1)?;
        let mut inside = &*argument;
        while inside.kind == Kind::ParenExpr {
            inside = inside.inner.first()?;
        }
        if matches!(
            (inside.kind, &*inside.name),
            (Kind::DeclRefExpr | Kind::MemberExpr | Kind::ArraySubscriptExpr, _)
                | (Kind::UnaryOperator, "*")
        ) {
            let (range, ty) = (argument.range.clone(), argument.ty.clone());
            let (kind, name, inner) =
                (Kind::ImplicitCastExpr, "LValueToRValue".into(), vec![std::mem::take(argument)]);
            *argument = Node { kind, name, range, ty, inner, ..Node::default() };
        }
        Some(())
    }

    /// clang puts a sampler's initialiser in the place of its name. NVIDIA's compiler needs the name.
    fn mend_samplers(&mut self, text: &str, call: Range<usize>) {
        let is_elsewhere = |own: &Node| own.span().is_some_and(|span| span.start < call.start);
        if !self.inner.iter().any(is_elsewhere) {
            return;
        }
        let tokens = lex::tokens(text[call.clone()].as_bytes());
        let open = tokens.iter().position(|token| token.is("(")).map_or(0, |at| at + 1);
        let listed = tokens.get(open..tokens.len() - 1).unwrap_or_default();
        for (own, item) in self.inner[1..]
            .iter_mut()
            .zip(lex::list_items(listed))
            .filter(|own| is_elsewhere(own.0))
        {
            let [begin, end] = [&listed[item.start], &listed[item.end - 1]].map(|token| Position {
                bytes: Some((call.start + token.start) as u32..(call.start + token.end()) as u32),
                from_macro: false,
            });
            (own.range, own.inner) = (Extent { begin, end }, Vec::new());
        }
    }

    /// The offset of its name, else of its start.
    pub fn start(&self) -> usize {
        self.loc
            .bytes
            .as_ref()
            .or(self.range.begin.bytes.as_ref())
            .map_or(0, |bytes| bytes.start as usize)
    }

    /// Whether all of it is one use of a macro from the standard header.
    pub fn is_macro(&self) -> bool {
        self.range.begin.from_macro && self.range.begin.bytes == self.range.end.bytes
    }

    /// The expression inside any parentheses and implicit conversions.
    pub fn bare(&self) -> &Node {
        match (self.kind, &self.inner[..]) {
            (Kind::ParenExpr | Kind::ImplicitCastExpr, [inner]) => inner.bare(),
            _ => self,
        }
    }

    /// The function that a call names.
    pub fn callee(&self) -> Option<&Reference> {
        let callee = self.inner.first().filter(|_| self.kind == Kind::CallExpr)?;
        callee.bare().referenced_decl.as_deref().filter(|decl| decl.kind == Kind::FunctionDecl)
    }

    pub fn children(&self, kind: Kind) -> impl Iterator<Item = &Node> {
        self.inner.iter().filter(move |child| child.kind == kind)
    }

    /// Visits it and everything inside it that can be evaluated.
    pub fn walk<'n>(&'n self, visit: &mut impl FnMut(&'n Node)) {
        visit(self);
        if self.kind != Kind::UnaryExprOrTypeTraitExpr {
            self.inner.iter().for_each(|child| child.walk(visit));
        }
    }

    /// Whether it names no variable and calls no function.
    pub fn is_constant(&self) -> bool {
        self.is_macro()
            || self.kind == Kind::UnaryExprOrTypeTraitExpr
            || (self
                .referenced_decl
                .as_ref()
                .is_none_or(|decl| decl.kind == Kind::EnumConstantDecl)
                && self.inner.iter().all(Node::is_constant))
    }

    /// Its value, if clang gives it or it is simple arithmetic on small literals.
    pub fn integer(&self) -> Option<i128> {
        if let (Kind::IntegerLiteral | Kind::CharacterLiteral | Kind::ConstantExpr, Some(value)) =
            (self.kind, &self.value)
        {
            return value.as_i64().map(i128::from).or_else(|| value.as_str()?.parse().ok());
        }
        match (self.kind, &*self.name, &self.inner[..]) {
            (Kind::ParenExpr | Kind::ConstantExpr | Kind::ImplicitCastExpr, _, [inner]) => {
                inner.integer()
            }
            (Kind::BinaryOperator, "+" | "-" | "*", [left, right]) => {
                let (left, right) = (left.integer()?, right.integer()?);
                let value = match &*self.name {
                    "+" => left.checked_add(right),
                    "-" => left.checked_sub(right),
                    _ => left.checked_mul(right),
                };
                value.filter(|value| (0..1 << 31).contains(value))
            }
            _ => None,
        }
    }
}
