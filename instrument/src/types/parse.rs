//! Types as clang prints them: `const __global float (*__private)[4]`.

use super::{Form, Record, Scalar, Ty, Types};
use crate::ast::{Node, TypeText};
use clrewind_format::Space;
use clrewind_format::lex::{self, Class, Token};
use std::rc::Rc;

/// Adds the qualifier `word` to `ty`, or says that it is none.
fn qualify(ty: &mut Ty, word: &Token) -> bool {
    match word.text {
        b"const" => ty.is_const = true,
        b"volatile" => ty.is_volatile = true,
        b"restrict" | b"__restrict" => {}
        b"__private" => ty.space = Some(Space::Private),
        b"__global" => ty.space = Some(Space::Global),
        b"__constant" => ty.space = Some(Space::Constant),
        b"__local" => ty.space = Some(Space::Local),
        b"__generic" => ty.space = Some(Space::Generic),
        _ => return false,
    }
    true
}

fn arithmetic(words: &[String]) -> Option<Ty> {
    let is_unsigned = words.iter().any(|word| word == "unsigned");
    let rest: Vec<_> =
        words.iter().map(String::as_str).filter(|word| !word.ends_with("signed")).collect();
    let name = match rest[..] {
        ["void"] => return Some(Form::Void.into()),
        ["_Bool"] => "bool",
        ["__fp16" | "_Float16"] => "half",
        [name @ ("bool" | "char" | "short" | "int" | "long" | "half" | "float" | "double")] => name,
        _ => return None,
    };
    let ty = Ty::scalar(&format!("{}{name}", if is_unsigned { "u" } else { "" }));
    Some(Ty { name: (words[0] == "signed").then(|| "signed char".into()), ..ty })
}

/// Applies an abstract declarator to `ty`.
fn declarator(mut ty: Ty, mut tokens: &[Token]) -> Option<Ty> {
    while tokens.first().is_some_and(|token| token.is("*")) {
        ty = Form::Pointer(Rc::new(ty)).into();
        tokens = &tokens[1..];
        while tokens.first().is_some_and(|word| qualify(&mut ty, word)) {
            tokens = &tokens[1..];
        }
    }
    let mut inner = None;
    if tokens.first().is_some_and(|token| token.is("(")) {
        // clang prints the qualifiers of what is pointed to inside the parentheses.
        let (close, mut qualifiers) = (lex::closing(tokens, 0)?, Ty::from(Form::Void));
        let star =
            1 + tokens[1..close].iter().take_while(|word| qualify(&mut qualifiers, word)).count();
        ty = ty.qualified_like(&qualifiers);
        inner = Some(Some(&tokens[star..close]).filter(|_| tokens[star].is("*"))?);
        tokens = &tokens[close + 1..];
    }
    for bounds in tokens.split_inclusive(|token| token.is("]")).rev() {
        let count = match bounds {
            [open, _] if open.is("[") => 0,
            [open, count, _] if open.is("[") => count.string().parse().ok()?,
            _ => return None,
        };
        ty =
            Ty { space: ty.space, is_const: ty.is_const, ..Form::Array(Rc::new(ty), count).into() };
    }
    match inner {
        Some(inner) => declarator(ty, inner),
        None => Some(ty),
    }
}

impl Types {
    /// The type of a declaration or expression.
    pub fn of(&mut self, node: &Node) -> Ty {
        self.read(&node.ty)
    }

    pub fn read(&mut self, text: &TypeText) -> Ty {
        if let Some(known) = self.parsed.get(&text.qual_type) {
            return known.clone();
        }
        let mut spellings = std::iter::once(&text.qual_type).chain(&text.desugared_qual_type);
        let ty = spellings.find_map(|spelling| {
            let mut tokens = lex::tokens(spelling.as_bytes());
            // In a built-in function's parameter, a vector's attribute is printed after the `*`.
            if let Some(at) =
                tokens.windows(2).position(|pair| pair[0].is("*") && pair[1].is("__attribute__"))
            {
                let end = lex::closing(&tokens, at + 2)? + 1;
                tokens[..end].rotate_left(at + 1);
            }
            self.parse(&tokens)
        });
        let ty = ty.unwrap_or_else(|| Ty {
            name: Some(text.qual_type.replace("__private ", "").into()),
            ..Form::Opaque.into()
        });
        self.parsed.insert(text.qual_type.clone(), ty.clone());
        ty
    }

    /// The type that a function returns.
    pub fn returned_by(&mut self, function: &Node) -> Ty {
        let tokens = lex::tokens(function.ty.qual_type.as_bytes());
        let mut at = 0;
        while tokens.get(at).is_some_and(|token| !token.is("(")) {
            let takes_list =
                ["__attribute__", "_Atomic", "typeof"].iter().any(|word| tokens[at].is(word));
            at = if takes_list { lex::closing(&tokens, at + 1).unwrap_or(at) + 1 } else { at + 1 };
        }
        let returns_array_pointer = tokens.get(at + 1).is_some_and(|token| token.is("*"));
        self.parse(&tokens[..at]).filter(|_| !returns_array_pointer).unwrap_or(Form::Opaque.into())
    }

    pub(super) fn look_up(&self, name: &str) -> Option<&Ty> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    /// The struct or union with this keyword and tag, declared now if it is new.
    pub(super) fn tagged(&mut self, name: &str) -> Ty {
        self.look_up(name).cloned().unwrap_or_else(|| self.new_record(name))
    }

    pub(super) fn new_record(&mut self, name: &str) -> Ty {
        self.records.push(Record::default());
        let ty = Ty { name: Some(name.into()), ..Form::Record(self.records.len() - 1).into() };
        self.bind(name, ty.clone());
        ty
    }

    fn parse(&mut self, mut tokens: &[Token]) -> Option<Ty> {
        let (mut qualifiers, mut words, mut base, mut lanes) =
            (Ty::from(Form::Void), Vec::new(), None, None);
        while let Some(word) = tokens.first().filter(|word| word.class == Class::Name) {
            let mut used = 1;
            if word.is("__attribute__") || word.is("_Atomic") {
                used = lex::closing(tokens, 1)? + 1;
                match &tokens[2..used - 1] {
                    [_, attribute, _, count, ..] if attribute.is("ext_vector_type") => {
                        lanes = count.string().parse::<u64>().ok()
                    }
                    inner if word.is("_Atomic") => {
                        let value = self.parse(inner)?;
                        base = Some(Ty {
                            name: Some(format!("atomic_{}", value.declare("")).into()),
                            is_atomic: true,
                            ..value
                        });
                    }
                    _ => return None,
                }
            } else if word.is("struct") || word.is("union") || word.is("enum") {
                let tag = tokens.get(1).filter(|tag| tag.class == Class::Name)?;
                let name = format!("{} {}", word.string(), tag.string());
                base = Some(if word.is("enum") {
                    self.look_up(&name).cloned().unwrap_or(Ty::scalar("uint"))
                } else {
                    self.tagged(&name)
                });
                used = 2;
            } else if !qualify(&mut qualifiers, word) {
                words.push(word.string());
            }
            tokens = &tokens[used..];
        }
        let mut ty = base
            .or_else(|| arithmetic(&words))
            .or_else(|| self.look_up(&words.join(" ")).cloned())?;
        if let Some(count) = lanes {
            let Form::Scalar(scalar @ (Scalar::Int { .. } | Scalar::Float { .. })) = ty.form else {
                return None;
            };
            ty =
                Form::Vector(scalar, Some(count).filter(|count| [2, 3, 4, 8, 16].contains(count))?)
                    .into();
        }
        declarator(ty.qualified_like(&qualifiers), tokens)
    }
}
