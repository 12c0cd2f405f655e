//! Text to expression.

use super::Types;
use super::number::{Number, literal};
use crate::{Result, invalid};
use clrewind_format::Space;
use clrewind_format::lex::{self, Class};
use clrewind_format::log::TypeId;

/// Limits that keep recursion bounded, macros expanded.
const MAX_TOKENS: usize = 1000;
const MAX_DEPTH: usize = 100;

/// Binary operators from the loosest to the tightest. `@` is gdb's: `p[0]@8` is eight elements.
const LEVELS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Debug, Clone)]
pub enum Expr {
    Literal(Number, TypeId),
    Name(String),
    Unary(char, Box<Expr>),
    Binary(&'static str, Box<[Expr; 2]>),
    Choice(Box<[Expr; 3]>),
    Member(Box<Expr>, String),
    Index(Box<[Expr; 2]>),
    /// A cast, or with several operands a vector literal.
    Cast(TypeId, Vec<Expr>),
    Call(String, Vec<Expr>),
    SizeOf(Box<Expr>),
}

impl Expr {
    /// The variables that it names.
    pub fn names(&self) -> Vec<&str> {
        let parts: &[Expr] = match self {
            Expr::Name(name) => return vec![name],
            Expr::Literal(..) => &[],
            Expr::Unary(_, inner) | Expr::Member(inner, _) | Expr::SizeOf(inner) => {
                std::slice::from_ref(inner)
            }
            Expr::Binary(_, pair) | Expr::Index(pair) => &pair[..],
            Expr::Choice(parts) => &parts[..],
            Expr::Cast(_, parts) | Expr::Call(_, parts) => parts,
        };
        parts.iter().flat_map(Expr::names).collect()
    }
}

struct Parser<'a> {
    /// The next token is last.
    tokens: Vec<(Class, String)>,
    types: &'a mut Types,
    is_variable: &'a dyn Fn(&str) -> bool,
    depth: usize,
}

/// Parses `text`. A name that `is_variable` hides any macro or type of that name.
pub fn parse(text: &str, types: &mut Types, is_variable: &dyn Fn(&str) -> bool) -> Result<Expr> {
    let split = |text: &str| {
        lex::tokens(text.as_bytes())
            .iter()
            .rev()
            .map(|token| (token.class, token.string()))
            .collect::<Vec<_>>()
    };
    let (mut open, mut tokens) = (split(text), Vec::<(Class, String)>::new());
    for taken in 0.. {
        let Some(token) = open.pop() else { break };
        if taken > MAX_TOKENS {
            return invalid(format!(
                "the expression has more than {MAX_TOKENS} tokens, macros expanded"
            ));
        }
        let is_member = tokens.last().is_some_and(|last| last.1 == "." || last.1 == "->");
        match types
            .text_of(&token.1)
            .filter(|body| !is_member && !is_variable(&token.1) && *body != token.1)
        {
            Some(body) => open.extend(split(body)),
            None => tokens.push(token),
        }
    }
    tokens.reverse();
    let mut parser = Parser { tokens, types, is_variable, depth: 0 };
    let expr = parser.choice()?;
    if parser.tokens.is_empty() { Ok(expr) } else { parser.unexpected("an operator") }
}

impl Parser<'_> {
    fn peek(&self) -> &str {
        self.tokens.last().map_or("", |token| &token.1)
    }

    fn take(&mut self, text: &str) -> bool {
        self.tokens.pop_if(|token| token.1 == text).is_some()
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        match self.peek() {
            "" => invalid(format!("the expression ends where {wanted} should follow")),
            "=" | "++" | "--" => invalid(
                "a recording can't be changed, so an expression can't assign; `==` compares",
            ),
            found => invalid(format!("expected {wanted}, found `{found}`")),
        }
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.take(text) { Ok(()) } else { self.unexpected(&format!("`{text}`")) }
    }

    fn name(&mut self) -> Result<String> {
        self.tokens
            .pop_if(|token| token.0 == Class::Name)
            .map_or_else(|| self.unexpected("a name"), |token| Ok(token.1))
    }

    fn choice(&mut self) -> Result<Expr> {
        let condition = self.binary(0)?;
        if !self.take("?") {
            return Ok(condition);
        }
        let then = self.choice()?;
        self.expect(":")?;
        Ok(Expr::Choice([condition, then, self.choice()?].into()))
    }

    fn binary(&mut self, loosest: usize) -> Result<Expr> {
        let mut left = self.unary()?;
        loop {
            let at_level = |level: usize| {
                Some((level, *LEVELS[level].iter().find(|operator| **operator == self.peek())?))
            };
            let Some((level, operator)) = (loosest..LEVELS.len()).find_map(at_level) else {
                return Ok(left);
            };
            self.tokens.pop();
            left = Expr::Binary(operator, [left, self.binary(level + 1)?].into());
        }
    }

    /// A type in parentheses, if that is what comes next.
    fn parenthesised_type(&mut self) -> Option<TypeId> {
        let close =
            self.tokens.iter().rposition(|token| token.1 == ")").filter(|_| self.peek() == "(")?;
        let (mut words, mut space, mut stars) = (Vec::new(), Space::Private, 0);
        for (_, word) in self.tokens[close + 1..self.tokens.len() - 1].iter().rev() {
            match word.trim_start_matches("__") {
                "global" => space = Space::Global,
                "local" => space = Space::Local,
                "constant" => space = Space::Constant,
                "const" | "volatile" | "restrict" | "private" | "generic" | "signed" => {}
                "*" => stars += 1,
                _ if stars > 0 || (words.is_empty() && (self.is_variable)(word)) => return None,
                _ => words.push(word.as_str()),
            }
        }
        let name = words
            .join(" ")
            .replace("long long", "long")
            .replace("long int", "long")
            .replace("short int", "short")
            .replace("unsigned ", "u");
        let ty = self.types.named(if name == "unsigned" { "uint" } else { &name })?;
        self.tokens.truncate(close);
        Some((0..stars).fold(ty, |ty, _| self.types.pointer(ty, space)))
    }

    fn unary(&mut self) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            return invalid(format!("the expression nests deeper than {MAX_DEPTH}"));
        }
        self.depth += 1;
        let expr = if let Some(operator) =
            ["-", "+", "!", "~", "*", "&"].into_iter().find(|operator| self.take(operator))
        {
            Expr::Unary(operator.chars().next().unwrap_or('+'), self.unary()?.into())
        } else if self.take("sizeof") {
            match self.parenthesised_type() {
                Some(ty) => {
                    Expr::Literal(Number::Int(self.types[ty].size.into()), self.types.size_t(false))
                }
                None => Expr::SizeOf(self.unary()?.into()),
            }
        } else if let Some(ty) = self.parenthesised_type() {
            match self.types.lanes(ty) {
                Some((_, 2..)) if self.take("(") => {
                    let literal = Expr::Cast(ty, self.list()?);
                    self.postfix(literal)?
                }
                _ => Expr::Cast(ty, vec![self.unary()?]),
            }
        } else {
            let primary = self.primary()?;
            self.postfix(primary)?
        };
        self.depth -= 1;
        Ok(expr)
    }

    /// Expressions up to a closing parenthesis.
    fn list(&mut self) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        while !self.take(")") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.choice()?);
        }
        Ok(items)
    }

    fn primary(&mut self) -> Result<Expr> {
        if self.take("(") {
            let inner = self.choice()?;
            return self.expect(")").map(|()| inner);
        }
        match self.tokens.pop_if(|token| token.0 != Class::Mark) {
            Some((Class::Name, name)) if self.take("(") => Ok(Expr::Call(name, self.list()?)),
            Some((Class::Name, name)) => Ok(Expr::Name(name)),
            Some((_, text)) => {
                let is_single = self.types.is_single_precision;
                let named = literal(&text).map(|(value, ty)| {
                    (value, if is_single && ty == "double" { "float" } else { ty })
                });
                match named.and_then(|(value, ty)| Some((value, self.types.named(ty)?))) {
                    Some((value, ty)) => Ok(Expr::Literal(value, ty)),
                    None => invalid(format!("`{text}` is not a number")),
                }
            }
            None => self.unexpected("a value"),
        }
    }

    fn postfix(&mut self, mut expr: Expr) -> Result<Expr> {
        loop {
            expr = if self.take("[") {
                let index = self.choice()?;
                self.expect("]")?;
                Expr::Index([expr, index].into())
            } else if self.take(".") {
                Expr::Member(expr.into(), self.name()?)
            } else if self.take("->") {
                Expr::Member(Expr::Unary('*', expr.into()).into(), self.name()?)
            } else {
                return Ok(expr);
            };
        }
    }
}
