//! A program as one text with no macros, headers or comments, to be cut down or disguised.

use crate::ast::{Kind, Node};
use crate::clang::Clang;
use crate::unit::{self, Unit};
use crate::{Error, Sources, Target, link};
use clrewind_format::lex::{self, Class, Token};
use rustc_hash::{FxHashMap, FxHashSet};

/// All the parts of a program, preprocessed as for `target`.
pub fn flatten(sources: &Sources, target: &Target) -> Result<String, Error> {
    let code = |part: Vec<u8>| {
        let lines = part.split_inclusive(|&byte| byte == b'\n');
        lines.filter(|line| !unit::is_foreign_directive(line)).flatten().copied().collect()
    };
    let parts = Vec::from_iter(Clang::new(sources, target)?.preprocess("")?.into_iter().map(code));
    Ok(String::from_utf8_lossy(&link::join(&parts)).into_owned())
}

/// The tokens of such a text. A pragma is one, and so is an operator like `+=`.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut all = Vec::<Token>::new();
    for token in lex::tokens(text.as_bytes()) {
        let continues = |last: &&mut Token| {
            let is_operator = last.class == Class::Mark && !b"()[]{},;".contains(&last.text[0]);
            let touches = last.end() == token.start
                && (token.is("=") || (token.is(".") && last.text[0] == b'.'));
            (last.text[0] == b'#' && !token.starts_line) || (is_operator && touches)
        };
        match all.last_mut().filter(continues) {
            Some(last) => last.text = &text.as_bytes()[last.start..token.end()],
            None => all.push(token),
        }
    }
    all
}

/// Whether `token` is spelled as one of the `words`, which spaces separate.
pub fn is_any(token: &Token, words: &str) -> bool {
    words.split(' ').any(|word| token.is(word))
}

/// Whether an operator after `token` has it as its left operand.
pub fn ends_operand(token: &Token) -> bool {
    is_any(token, ") ] ++ --")
        || (token.class != Class::Mark && !is_any(token, "return if for while switch case else do"))
}

/// One statement on each line, indented.
fn print(tokens: &[Token]) -> String {
    let (mut text, mut open) = (String::new(), Vec::<bool>::new());
    let (mut depth, mut is_glued, mut is_fresh) = (0usize, false, true);
    for (at, token) in tokens.iter().enumerate() {
        let (before, next) = (at.checked_sub(1).map(|at| &tokens[at]), tokens.get(at + 1));
        let follows_operand = before.is_some_and(ends_operand);
        let is_block =
            token.is("{") && open.last() != Some(&false) && !before.is_some_and(|own| own.is("="));
        let closes_block = is_any(token, ") ] }") && open.pop() == Some(true);
        depth -= usize::from(closes_block);
        let is_pragma = token.text[0] == b'#';
        if (closes_block || is_pragma) && !is_fresh {
            text.push('\n');
            is_fresh = true;
        }
        let clings = is_any(token, ", ; ) ] ->")
            || (token.is(".") && before.is_some_and(|own| own.class != Class::Number))
            || (follows_operand && is_any(token, "( [ ++ --"));
        text += &if is_fresh {
            "    ".repeat(depth)
        } else {
            " ".repeat(usize::from(!is_glued && !clings))
        };
        text += &token.string();
        open.extend(is_any(token, "( [ {").then_some(is_block));
        depth += usize::from(is_block);
        let is_pointer = token.is("*") && depth == 0;
        let is_prefix = (!follows_operand || is_pointer)
            && is_any(token, "! ~ * & - + ++ --")
            && next.is_some_and(|own| own.class != Class::Mark || own.is("("));
        is_glued = is_prefix || is_any(token, "( [ . ->");
        let goes_on = next.is_some_and(|own| is_any(own, "else ; , )"));
        is_fresh = is_pragma
            || is_block
            || (closes_block && !goes_on)
            || (token.is(";") && open.last() != Some(&false));
        text.extend(is_fresh.then_some('\n'));
    }
    text
}

/// Drops what the `kernels` do not need, and lays out the rest. With no kernels, everything stays.
pub fn tidy(text: &str, kernels: &[String]) -> String {
    let code = unit::code_tokens(text.as_bytes());
    let (items, mut by_name) = (unit::items(&code), FxHashMap::<&[u8], Vec<usize>>::default());
    for (index, item) in items.iter().enumerate() {
        let own = &code[item.tokens.clone()];
        // A prototype or a forward declaration defines nothing, and goes with the name that it declares.
        let declared = own.windows(2).filter(|pair| {
            pair[0].class == Class::Name
                && is_any(&pair[1], "( ;")
                && !pair[0].text.starts_with(b"__")
        });
        let names = Some(link::defined(item, own)).filter(|names| !names.is_empty());
        names
            .unwrap_or_else(|| declared.map(|pair| pair[0].text).collect())
            .into_iter()
            .for_each(|name| by_name.entry(name).or_default().push(index));
    }
    let (mut is_needed, mut open) = (
        vec![kernels.is_empty(); items.len()],
        Vec::from_iter(kernels.iter().map(String::as_bytes)),
    );
    while let Some(name) = open.pop() {
        for index in by_name.remove(name).unwrap_or_default() {
            if !std::mem::replace(&mut is_needed[index], true) {
                open.extend(code[items[index].tokens.clone()].iter().map(|token| token.text));
            }
        }
    }
    let is_kept = |token: &Token| {
        let index = items.partition_point(|item| code[item.tokens.end - 1].end() <= token.start);
        items
            .get(index)
            .is_none_or(|item| is_needed[index] || token.start < code[item.tokens.start].start)
    };
    print(&Vec::from_iter(tokens(text).into_iter().filter(is_kept)))
}

/// Whether clang finds no fault in the text.
pub fn is_accepted(text: &str, options: &[u8], target: &Target) -> bool {
    let sources = Sources::from_text(text.as_bytes(), options);
    crate::with_deep_stack(|| Clang::new(&sources, target)?.parse(&Unit::of_text(text)).map(drop))
        .is_ok()
}

/// What a syntax tree tells of the names in its text.
#[derive(Default)]
struct Names {
    declared: FxHashSet<String>,
    /// The offsets of tokens that are the language's own, however they are spelled.
    built_in: FxHashSet<usize>,
    /// The offsets of the statements in constant conditions' dead branches.
    dead: Vec<std::ops::Range<usize>>,
    own: FxHashSet<crate::ast::NodeId>,
}

impl Names {
    fn gather(&mut self, node: &Node, text: &str, defined: &FxHashSet<&str>) {
        use Kind::*;
        match (node.kind, node.span()) {
            _ if node.is_implicit => return,
            (FunctionDecl, _) if !defined.contains(&*node.name) => {}
            (
                VarDecl | ParmVarDecl | FunctionDecl | FieldDecl | TypedefDecl | RecordDecl
                | EnumDecl | EnumConstantDecl | LabelStmt,
                Some(_),
            ) => {
                self.declared.insert(node.name.to_string());
                self.own.insert(node.id);
            }
            (ExtVectorElementExpr, Some(span)) => {
                self.built_in.extend(
                    text[..span.end].rfind(|c: char| !c.is_ascii_alphanumeric()).map(|at| at + 1),
                );
            }
            (DeclRefExpr, Some(span))
                if node.referenced_decl.as_ref().is_some_and(|own| !self.own.contains(&own.id)) =>
            {
                self.built_in.insert(span.start);
            }
            (IfStmt, Some(_)) => {
                let branch = node
                    .inner
                    .first()
                    .and_then(Node::integer)
                    .and_then(|value| node.inner.get(1 + usize::from(value != 0)));
                self.dead.extend(
                    branch
                        .filter(|own| own.kind == CompoundStmt)
                        .and_then(Node::span)
                        .map(|span| span.start + 1..span.end - 1),
                );
            }
            _ => {}
        }
        node.inner.iter().for_each(|child| self.gather(child, text, defined));
    }
}

/// Renames all that the text declares, and leaves only the conversions of `printf`'s formats. Returns
/// the new text, and each old name's new one.
pub fn disguise(
    text: &str,
    options: &[u8],
    target: &Target,
) -> Result<(String, FxHashMap<String, String>), Error> {
    let (sources, mut names) = (Sources::from_text(text.as_bytes(), options), Names::default());
    crate::with_deep_stack(|| {
        let tree = Clang::new(&sources, target)?.parse(&Unit::of_text(text))?.0;
        let has_body =
            |own: &&Node| own.span().is_some() && own.children(Kind::CompoundStmt).next().is_some();
        names.gather(
            &tree,
            text,
            &tree.children(Kind::FunctionDecl).filter(has_body).map(|own| &*own.name).collect(),
        );
        Ok(())
    })?;
    let (all, mut renamed, mut result) =
        (tokens(text), FxHashMap::<String, String>::default(), String::new());
    for (at, token) in all
        .iter()
        .enumerate()
        .filter(|own| !names.dead.iter().any(|dead| dead.contains(&own.1.start)))
    {
        let after = |distance: usize, word: &str| {
            at.checked_sub(distance).is_some_and(|at| all[at].text.starts_with(word.as_bytes()))
        };
        let (word, count) = (token.string(), renamed.len());
        if names.declared.contains(&word)
            && !names.built_in.contains(&token.start)
            && !after(3, "__attribute")
        {
            result += renamed.entry(word).or_insert(format!("v{count}"));
        } else if token.text[0] == b'"'
            && !(1..4).any(|distance| after(distance, "asm") || after(distance, "__asm"))
        {
            let conversion = |part: &str| {
                part.find(|c| "diouxXfFeEgGaAcsp".contains(c))
                    .map(|end| format!("%{} ", &part[..=end]))
            };
            let kept: String =
                word.replace("%%", "").split('%').skip(1).filter_map(conversion).collect();
            result += &format!("\"{kept}{}\"", if word.contains("\\n") { "\\n" } else { "" });
        } else if token.text[0] != b'#'
            || ["OPENCL", "unroll", "clang", "STDC", "pack"]
                .iter()
                .any(|known| word.contains(known))
        {
            result += &word;
        }
        result.push('\n');
    }
    Ok((result, renamed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tidying_keeps_what_the_kernel_needs_and_every_token_of_it() {
        let needed = "typedef struct { int a; } S; enum { A, B }; int f(int); \n#pragma OPENCL X\n int f(int x) { return x - -B; }
            kernel void k(global S *s) { for (int i = 0; i < 2; ++i) s[i].a <<= f(i++ + +1); int t[2] = { 1, 2 }; }";
        let tidied = tidy(
            &format!(
                "constant int gone[] = {{1}}; void g(void); void g(void) {{ f(1); }} {needed}"
            ),
            &["k".into()],
        );
        let words = |text| Vec::from_iter(tokens(text).iter().map(Token::string));
        assert_eq!(words(&tidied), words(needed));
        assert!(
            tidied.contains("\n    for (int i = 0; i < 2; ++i) s[i].a <<= f(i++ + +1);\n"),
            "{tidied}"
        );
    }
}
