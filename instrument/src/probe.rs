//! Putting a probe's expression into the kernel's text, so that clang gives it its meaning there.
//!
//! It goes in as `if (CONDITION) (EXPRESSION); else`, which the rewriter knows by its offset.

use crate::Error;
use crate::lower::Anchor;
use crate::unit::Unit;
use clrewind_format::lex::{self, Class, Token};
use clrewind_format::log::{StatementId, Table};

/// Separates the program from the texts that are preprocessed after it.
const MARK: &str = "clrw_probe_text";

/// A question about every work-item.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Probe {
    /// `LINE`, `FILE:LINE` or `FUNCTION`.
    pub place: String,
    /// A number or a vector.
    pub expression: String,
    /// When it counts; empty for always.
    pub condition: String,
}

fn refusal<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Question(problem.into()))
}

/// The tokens of `text` on one line, if they can be nothing but an expression that changes nothing.
fn expression(text: &[u8]) -> Result<String, Error> {
    let (tokens, mut open) = (lex::tokens(text), Vec::new());
    let mut spelled = String::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_wrong = match token.text {
            b"=" | b"++" | b"--" => {
                return refusal(
                    "a recording can't be changed, so an expression can't assign; `==` compares",
                );
            }
            b"(" | b"[" => {
                open.push(if token.is("(") { ")" } else { "]" });
                false
            }
            b")" | b"]" => open.pop().is_none_or(|wanted| !token.is(wanted)),
            b";" | b"{" | b"}" | b"#" | b"##" | b"\\" | b"_Pragma" => true,
            quoted => token.class == Class::Quoted && !(quoted.len() > 2 && quoted.ends_with(b"'")),
        };
        if is_wrong {
            return refusal(format!("`{}` can't stand there in an expression", token.string()));
        }
        // Two marks that touch may be a digraph.
        spelled += if at > 0 { " " } else { "" };
        spelled += &token.string();
    }
    match (open.pop(), spelled.is_empty()) {
        (Some(wanted), _) => refusal(format!("the expression ends where `{wanted}` should follow")),
        (_, true) => refusal("the expression is empty"),
        _ => Ok(spelled),
    }
}

impl Probe {
    /// What goes after the program's text, so that its macros are expanded.
    pub(crate) fn tail(&self) -> Result<String, Error> {
        let condition = if self.condition.trim().is_empty() { "1" } else { &self.condition };
        let [condition, value] =
            [condition, &self.expression].map(|text| expression(text.as_bytes()));
        Ok(format!("\n\n{MARK} {} {MARK} {}\n", condition?, value?))
    }
}

/// Takes the [`Probe::tail`] off the preprocessor's output. Returns the condition and expression.
pub fn take_tail(preprocessed: &mut Vec<u8>) -> Result<[String; 2], Error> {
    let mut take = || {
        let found = memchr::memmem::rfind(preprocessed, MARK.as_bytes());
        let tail = preprocessed.split_off(found.unwrap_or(preprocessed.len()));
        expression(tail.get(MARK.len()..).unwrap_or_default())
    };
    let value = take()?;
    Ok([take()?, value])
}

/// The statements that the probe stands before.
pub fn bind(table: &Table, place: &str, texts: &[String; 2]) -> Result<Vec<StatementId>, Error> {
    let tokens: Vec<_> = texts.iter().flat_map(|text| lex::tokens(text.as_bytes())).collect();
    let is_member = |at: usize| at > 0 && (tokens[at - 1].is(".") || tokens[at - 1].is("->"));
    let is_call = |at: usize| tokens.get(at + 1).is_some_and(|next| next.is("("));
    let mut names: Vec<_> = (0..tokens.len())
        .filter(|&at| tokens[at].class == Class::Name && !is_member(at) && !is_call(at))
        .map(|at| Token::string(&tokens[at]))
        .collect();
    names.retain(|name| table.objects[2..].iter().any(|object| object.name == *name));
    let near = table.find_place(place).and_then(|place| table.statements_near(place));
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    near.and_then(|near| table.narrow(near, &names)).map_err(Error::Question)
}

/// The unit with the probe before each of the `anchors`, and the offset of each in it.
pub fn insert(
    unit: &Unit,
    anchors: &[Anchor],
    [condition, value]: &[String; 2],
) -> (Unit, Vec<usize>) {
    let mut order: Vec<_> = (0..anchors.len()).collect();
    order.sort_by_key(|&at| anchors[at].offset);
    let (mut text, mut done, mut offsets) = (String::new(), 0, vec![0; anchors.len()]);
    for at in order {
        text += &unit.text[done..anchors[at].offset];
        (done, offsets[at]) = (anchors[at].offset, text.len() + 1);
        let rest = if anchors[at].takes_else { "else " } else { "" };
        text += &format!(" if ({condition}) ({value}); {rest}");
    }
    (unit.with_text(text + &unit.text[done..]), offsets)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_expression_gets_into_the_source() {
        let spelled = super::expression(b"a[i]/* ) */ >=\n'}' // ;").unwrap();
        assert_eq!(spelled, "a [ i ] >= '}'");
        for text in
            ["a); b = (1", "x++", "x += 1", "({ 1; })", "a[(1])", "\"", "'", "1\n#include <a>", ""]
        {
            assert!(super::expression(text.as_bytes()).is_err(), "{text}");
        }
    }
}
