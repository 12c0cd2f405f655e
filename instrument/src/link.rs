//! Programs that were compiled apart and linked, as one text.
//!
//! What a later part repeats, as from a shared header, is dropped. What it defines anew under a
//! name that is taken, such as a `static` function, is renamed.

use crate::unit::{Item, code_tokens, items, skip_attributes};
use clrewind_format::lex::{self, Class, Token};
use rustc_hash::FxHashSet;

const SUFFIX: &str = "__clrw";

/// A name as the user wrote it.
pub fn as_written(name: &str) -> &str {
    name.split_once(SUFFIX).map_or(name, |split| split.0)
}

/// The functions, variables, types and enumerators that a top-level item defines.
pub fn defined<'a>(item: &Item<'a>, tokens: &[Token<'a>]) -> Vec<&'a [u8]> {
    if let Some(function) = item.function {
        return vec![function];
    }
    let (mut names, mut at, mut is_value) = (Vec::new(), 0, false);
    let is_extern = tokens.iter().any(|token| token.is("extern"));
    let mut in_enum = false;
    while let Some(token) = tokens.get(at) {
        let next = tokens.get(skip_attributes(tokens, at + 1));
        let is_next =
            |marks: &[&str]| next.is_some_and(|next| marks.iter().any(|mark| next.is(mark)));
        let is_tag =
            at > 0 && ["struct", "union", "enum"].iter().any(|word| tokens[at - 1].is(word));
        let defines = if is_tag {
            is_next(&["{"])
        } else {
            !is_extern && is_next(&[";", ",", "=", "[", "}"])
        };
        names.extend((token.class == Class::Name && !is_value && defines).then_some(token.text));
        in_enum = (in_enum || token.is("enum")) && !token.is("}");
        is_value = (is_value || token.is("=")) && !token.is(",") && !token.is("}");
        let is_skipped =
            token.is("(") || token.is("[") || (token.is("{") && (is_value || !in_enum));
        at = 1 + if is_skipped { lex::closing(tokens, at).unwrap_or(at) } else { at };
    }
    names
}

/// Joins the preprocessed `parts`. Every line stays where it is.
pub fn join(parts: &[Vec<u8>]) -> Vec<u8> {
    if let [only] = parts {
        return only.clone();
    }
    let (mut joined, mut seen, mut taken) =
        (Vec::new(), FxHashSet::default(), FxHashSet::default());
    for (number, part) in parts.iter().enumerate() {
        let (tokens, mut renamed, mut is_dropped) =
            (code_tokens(part), FxHashSet::default(), Vec::new());
        let (mut own_items, mut own_names) = (Vec::new(), Vec::new());
        for item in items(&tokens) {
            let own = &tokens[item.tokens.clone()];
            let (spelled, names) =
                (Vec::from_iter(own.iter().map(|token| token.text)), defined(&item, own));
            let repeats =
                seen.contains(&spelled) && !spelled.iter().any(|word| renamed.contains(word));
            is_dropped.resize(item.tokens.end, repeats);
            renamed.extend(names.iter().copied().filter(|name| !repeats && taken.contains(name)));
            own_items.push(spelled);
            own_names.extend(names);
        }
        seen.extend(own_items);
        taken.extend(own_names);
        let mut done = 0;
        for (at, token) in tokens.iter().enumerate() {
            let is_member = at > 0 && (tokens[at - 1].is(".") || tokens[at - 1].is("->"));
            let is_kept = is_dropped.get(at) != Some(&true);
            joined.extend(&part[done..if is_kept { token.end() } else { token.start }]);
            if is_kept && !is_member && renamed.contains(token.text) {
                joined.extend(format!("{SUFFIX}{number}").bytes());
            }
            done = token.end();
        }
        joined.extend(&part[done..]);
    }
    joined
}

#[cfg(test)]
mod tests {
    #[test]
    fn repeats_are_dropped_and_clashes_renamed() {
        let shared = "typedef struct s { int a; } t; enum { A = 1, B }; int f(t x);\n";
        let first =
            format!("{shared}static int g() {{ return 1; }} static constant int n[] = {{1}};\n");
        let second = format!(
            "{shared}static int g() {{ return 2; }} static constant int n[] = {{2}};\nint f(t x) {{ return g() + n[0] + x.a; }}\n"
        );
        let joined =
            String::from_utf8(super::join(&[first.clone().into(), second.into()])).unwrap();
        let expected = "static int g__clrw1() { return 2; } static constant int n__clrw1[] = {2};\n\
            int f(t x) { return g__clrw1() + n__clrw1[0] + x.a; }";
        assert_eq!(joined.strip_prefix(&first).unwrap().trim(), expected);
        assert_eq!(joined.lines().count(), 5);
    }
}
