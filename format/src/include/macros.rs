//! Enough macro expansion to tell which files `#include NAME(…)` can mean.

use crate::lex::{self, Token};
use rustc_hash::FxHashMap;

/// How many definitions of one macro are tried.
const VARIANTS: usize = 8;

/// Bounds the work on one directive, whatever the macros do.
const MAX_EXPANSIONS: u32 = 200;
const MAX_WORDS: usize = 1000;

/// A token's text, and whether white space precedes it.
#[derive(Clone, PartialEq)]
pub struct Word(String, bool);

#[derive(PartialEq)]
struct Definition {
    params: Option<Vec<String>>,
    body: Vec<Word>,
}

/// Every definition seen, under whatever condition.
#[derive(Default)]
pub struct Macros(FxHashMap<String, Vec<Definition>>);

pub fn words(tokens: &[Token]) -> Vec<Word> {
    let spaced = |at: usize| at > 0 && tokens[at - 1].end() < tokens[at].start;
    tokens.iter().enumerate().map(|(at, token)| Word(token.string(), spaced(at))).collect()
}

fn spell(words: &[Word]) -> String {
    let spaced = words.iter().flat_map(|Word(text, spaced)| [if *spaced { " " } else { "" }, text]);
    spaced.collect::<String>().trim().to_owned()
}

impl Macros {
    /// Takes the tokens after `#define`.
    pub fn define(&mut self, tokens: &[Token]) {
        let Some(name) = tokens.first() else { return };
        let close = tokens
            .get(1)
            .filter(|open| open.is("(") && open.start == name.end())
            .and_then(|_| lex::closing(tokens, 1));
        let params = close.map(|close| {
            tokens[2..close].iter().filter(|token| !token.is(",")).map(Token::string).collect()
        });
        let definition = Definition { params, body: words(&tokens[close.unwrap_or(0) + 1..]) };
        let known = self.0.entry(name.string()).or_default();
        if known.len() < VARIANTS && !known.contains(&definition) {
            known.push(definition);
        }
    }

    /// The names that the operand of an `#include` can stand for, and whether each is in quotes.
    pub fn file_names(&self, operand: &[Word]) -> Vec<(String, bool)> {
        let name = |text: String| match text.as_bytes() {
            [b'"', .., b'"'] | [b'<', .., b'>'] => {
                Some((text[1..text.len() - 1].to_owned(), text.starts_with('"')))
            }
            _ => None,
        };
        if let Some(literal) = name(spell(operand)) {
            return vec![literal];
        }
        let expand = |variant| {
            name(spell(&self.expand(
                operand,
                variant,
                &mut Vec::new(),
                &mut MAX_EXPANSIONS.clone(),
            )))
        };
        let mut names: Vec<_> = (0..VARIANTS).filter_map(expand).collect();
        names.dedup();
        names
    }

    fn expand(
        &self,
        mut rest: &[Word],
        variant: usize,
        active: &mut Vec<String>,
        fuel: &mut u32,
    ) -> Vec<Word> {
        let mut out = Vec::new();
        while let Some(word) = rest.split_off_first().filter(|_| out.len() < MAX_WORDS) {
            let definitions =
                self.0.get(&word.0).filter(|_| !active.contains(&word.0) && *fuel > 0);
            let found = definitions.and_then(|all| all.get(variant).or(all.last())).and_then(
                |definition| match definition.params {
                    Some(_) => Some((definition, arguments(&mut rest)?)),
                    None => Some((definition, Vec::new())),
                },
            );
            let Some((definition, args)) = found else {
                out.push(word.clone());
                continue;
            };
            *fuel -= 1;
            let mut body = Vec::<Word>::new();
            let is = |at: Option<usize>, text: &str| {
                at.and_then(|at| definition.body.get(at)).is_some_and(|word| word.0 == text)
            };
            for (at, part) in
                definition.body.iter().enumerate().filter(|part| !part.1.0.starts_with('#'))
            {
                let arg = definition
                    .params
                    .iter()
                    .flatten()
                    .position(|param| *param == part.0)
                    .and_then(|index| args.get(index));
                let pasted = is(at.checked_sub(1), "##");
                let mut piece = match arg {
                    Some(arg) if is(at.checked_sub(1), "#") => {
                        vec![Word(format!("\"{}\"", spell(arg)), false)]
                    }
                    Some(arg) if pasted || is(Some(at + 1), "##") => arg.to_vec(),
                    Some(arg) => self.expand(arg, variant, active, fuel),
                    None => vec![part.clone()],
                };
                match (body.last_mut(), piece.first_mut()) {
                    (Some(last), Some(_)) if pasted => last.0 += &piece.remove(0).0,
                    (_, Some(first)) => first.1 = part.1,
                    _ => {}
                }
                body.extend(piece);
            }
            active.push(word.0.clone());
            let start = out.len();
            out.extend(self.expand(&body, variant, active, fuel));
            active.pop();
            out.get_mut(start).into_iter().for_each(|first| first.1 = word.1);
        }
        out
    }
}

/// Takes a parenthesised argument list from the front of `rest`.
fn arguments<'a>(rest: &mut &'a [Word]) -> Option<Vec<&'a [Word]>> {
    let (all, mut args, mut start, mut depth) = (*rest, Vec::new(), 1, 0);
    for (at, word) in all.iter().enumerate() {
        match (word.0.as_str(), depth) {
            ("(", _) => depth += 1,
            (_, 0) => return None,
            (")" | ",", 1) => {
                args.push(&all[start..at]);
                start = at + 1;
                if word.0 == ")" {
                    *rest = &all[start..];
                    return Some(args);
                }
            }
            (")", _) => depth -= 1,
            _ => {}
        }
    }
    None
}
