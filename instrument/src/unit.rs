//! The preprocessed program, cut down to what one kernel needs, with each line's origin.

use crate::sources::file_name;
use crate::{Sources, Target};
use clrewind_format::lex::{self, Class, Token};
use clrewind_format::log::{FileId, Line};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The start of the tags given to structs, unions and enums that have none, so that every type
/// can be spelled.
pub const TAG_PREFIX: &str = "clrw_tag";

pub struct Unit {
    pub text: String,
    line_starts: Vec<usize>,
    origins: Vec<Line>,
    /// The top-level declarations and definitions.
    pub items: Vec<Range<usize>>,
    /// Where functions use `as_TYPE`.
    reinterpretations: Vec<Range<usize>>,
    /// The user's macros without parameters; none for one that had several bodies.
    pub macros: BTreeMap<String, Option<String>>,
    directives: Vec<Directive>,
}

/// A `#define` or `#undef` of the user's.
#[derive(Clone)]
struct Directive {
    /// The index of the line that follows it.
    line: usize,
    name: String,
    text: String,
}

/// A top-level declaration, as a range of tokens. A function's definition has a name.
pub struct Item<'a> {
    pub tokens: Range<usize>,
    pub function: Option<&'a [u8]>,
}

fn is_attribute(token: &Token) -> bool {
    token.is("__attribute__")
        || token.is("__attribute")
        || token.is("kernel_exec")
        || token.is("__kernel_exec")
}

/// The index after the attributes that start at `at`.
pub fn skip_attributes(tokens: &[Token], mut at: usize) -> usize {
    while tokens.get(at).is_some_and(is_attribute) {
        at = lex::closing(tokens, at + 1).map_or(tokens.len(), |close| close + 1);
    }
    at
}

/// Whether a line of preprocessed text is a directive other than a pragma that only steers compiling.
pub fn is_foreign_directive(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let is_pragma =
        line.starts_with(b"#pragma") && !line.windows(10).any(|word| word == b"dependency");
    ["#", "%:", "??="].iter().any(|start| line.starts_with(start.as_bytes())) && !is_pragma
}

/// The tokens outside directives.
pub fn code_tokens(text: &[u8]) -> Vec<Token<'_>> {
    let tokens = lex::tokens(text);
    tokens
        .chunk_by(|_, next| !next.starts_line)
        .filter(|line| !line[0].is("#"))
        .flatten()
        .copied()
        .collect()
}

pub fn items<'a>(tokens: &[Token<'a>]) -> Vec<Item<'a>> {
    let (mut items, mut start, mut at) = (Vec::new(), 0, 0);
    let (mut called, mut after_list, mut initialised) = (None, false, false);
    while let Some(token) = tokens.get(at) {
        if is_attribute(token) {
            at = skip_attributes(tokens, at);
            continue;
        }
        let last = if token.is("(") || token.is("{") {
            lex::closing(tokens, at).unwrap_or(tokens.len() - 1)
        } else {
            at
        };
        if token.is("(") && at > start && tokens[at - 1].class == Class::Name {
            called = Some(tokens[at - 1].text);
        }
        initialised |= token.is("=");
        let is_body = token.is("{") && after_list && !initialised;
        if is_body || token.is(";") {
            items.push(Item { tokens: start..last + 1, function: called.filter(|_| is_body) });
            (start, called, initialised) = (last + 1, None, false);
        }
        (after_list, at) = (token.is("("), last + 1);
    }
    items
}

/// The changes that drop the functions that `kernel` can't reach and give every type a name.
fn edits(text: &[u8], kernel: &str) -> Vec<(Range<usize>, String)> {
    let tokens = code_tokens(text);
    let items = items(&tokens);
    let mut by_name = FxHashMap::<&[u8], Vec<&Item>>::default();
    items.iter().for_each(|item| {
        item.function.into_iter().for_each(|name| by_name.entry(name).or_default().push(item))
    });
    let (mut reached, mut open) = (FxHashSet::default(), vec![kernel.as_bytes()]);
    while let Some(name) = open.pop() {
        if let Some(definitions) = by_name.get(name).filter(|_| reached.insert(name)) {
            open.extend(
                definitions
                    .iter()
                    .flat_map(|item| &tokens[item.tokens.clone()])
                    .map(|token| token.text),
            );
        }
    }
    let mut edits = Vec::new();
    for item in &items {
        let own = &tokens[item.tokens.clone()];
        if item.function.is_some_and(|name| !reached.contains(name)) {
            // Token by token, since the directives among them still count.
            edits.extend(own.iter().map(|token| (token.start..token.end(), String::new())));
            continue;
        }
        let mut inserted = FxHashMap::default();
        for (at, token) in own.iter().enumerate() {
            let span = token.start..token.end();
            if let Some(tag) = inserted.remove(&at) {
                edits.push((token.start..token.start, tag));
            } else if token.is("struct") || token.is("union") || token.is("enum") {
                let open = skip_attributes(own, at + 1);
                let next = lex::closing(own, open)
                    .and_then(|close| own.get(skip_attributes(own, close + 1)));
                // With no declarator, it is an anonymous member, or is never used.
                if own.get(open).is_some_and(|open| open.is("{"))
                    && next.is_some_and(|next| !next.is(";"))
                {
                    inserted.insert(open, format!(" {TAG_PREFIX}{} ", token.start));
                }
            } else if token.is("ATOMIC_VAR_INIT") && item.function.is_some() {
                edits.push((span, String::new()));
            } else if token.class == Class::Quoted && str::from_utf8(token.text).is_err() {
                let escape = |&byte: &u8| {
                    if byte < 0x80 { char::from(byte).to_string() } else { format!("\\{byte:o}") }
                };
                edits.push((span, token.text.iter().map(escape).collect()));
            }
        }
    }
    edits
}

impl Unit {
    /// Takes the output of `clang -E -dD` for each part of the program.
    pub fn new(preprocessed: &[Vec<u8>], sources: &Sources, kernel: &str) -> Unit {
        let (mut origins, mut macros, mut directives) = (Vec::new(), BTreeMap::new(), Vec::new());
        let strip = |part: &Vec<u8>| {
            Unit::strip(part, sources, &mut origins, (&mut macros, &mut directives))
        };
        let text = crate::link::join(&Vec::from_iter(preprocessed.iter().map(strip)));
        let (mut edited, mut done) = (String::new(), 0);
        for (span, replacement) in edits(&text, kernel) {
            edited += &String::from_utf8_lossy(&text[done..span.start]);
            edited += &replacement;
            done = span.end;
        }
        edited += &String::from_utf8_lossy(&text[done..]);
        Unit { directives, ..Unit::index(edited, origins, macros) }
    }

    /// Text that is preprocessed already, whole.
    pub fn of_text(text: &str) -> Unit {
        let origins =
            (1..=text.lines().count() as u32).map(|number| Line { file: FileId(0), number });
        Unit::index(text.into(), origins.collect(), BTreeMap::new())
    }

    /// The same unit with other text on the same lines.
    pub fn with_text(&self, text: String) -> Unit {
        Unit::index(text, self.origins.clone(), self.macros.clone())
    }

    /// The lines that hold code. Adds to `origins` where each came from, and to `macros`.
    fn strip(
        preprocessed: &[u8],
        sources: &Sources,
        origins: &mut Vec<Line>,
        (macros, directives): (&mut BTreeMap<String, Option<String>>, &mut Vec<Directive>),
    ) -> Vec<u8> {
        let files: FxHashMap<_, _> = (0..sources.files.len())
            .map(|index| (file_name(index), FileId(index as u32)))
            .collect();
        let mut text = Vec::new();
        let (mut file, mut number, mut is_users) = (None, 0, false);
        for line in preprocessed.split_inclusive(|&byte| byte == b'\n') {
            let directive = if line.trim_ascii_start().starts_with(b"#") {
                lex::tokens(line)
            } else {
                Vec::new()
            };
            if let [_, keyword, name, ..] = &directive[..]
                && is_users
                && (keyword.is("define") || keyword.is("undef"))
            {
                let text = String::from_utf8_lossy(line).into_owned();
                directives.push(Directive { line: origins.len(), name: name.string(), text });
            }
            match &directive[..] {
                [_, count, name, ..] if count.class == Class::Number => {
                    let name = name.string();
                    let mut parts =
                        name.trim_matches('"').rsplit('/').next().unwrap_or_default().split('@');
                    file = parts.next().and_then(|name| files.get(name)).copied();
                    let [line, claimed] = [(); 2].map(|()| {
                        parts.next().and_then(|part| part.parse::<u32>().ok()).unwrap_or(0)
                    });
                    number = count
                        .string()
                        .parse::<u32>()
                        .unwrap_or(0)
                        .wrapping_add(line)
                        .wrapping_sub(claimed);
                    is_users = file.is_some() || name.contains("<command line>");
                    continue;
                }
                [_, keyword, name, body @ ..] if keyword.is("define") => {
                    if is_users && body.first().is_some_and(|first| first.start > name.end()) {
                        let body = Some(
                            String::from_utf8_lossy(line[name.end()..].trim_ascii()).into_owned(),
                        );
                        macros
                            .entry(name.string())
                            .and_modify(|known: &mut Option<_>| {
                                _ = known.take_if(|known| Some(&*known) != body.as_ref())
                            })
                            .or_insert(body);
                    }
                }
                // Hints would land on the hooks in front of their loops.
                [_, keyword, hint, ..]
                    if keyword.is("undef")
                        || hint.text.ends_with(b"unroll")
                        || line.windows(10).any(|w| w == b"clang loop") => {}
                // A macro can expand to a directive, which the next reader would obey.
                _ if is_foreign_directive(line) => {}
                _ => {
                    if let Some(file) = file.filter(|_| !line.trim_ascii().is_empty()) {
                        text.extend(line);
                        origins.push(Line { file, number });
                    }
                }
            }
            number = number.wrapping_add(1);
        }
        text
    }

    fn index(edited: String, origins: Vec<Line>, macros: BTreeMap<String, Option<String>>) -> Unit {
        let tokens = code_tokens(edited.as_bytes());
        let all = items(&tokens);
        let bodies = all
            .iter()
            .filter(|item| item.function.is_some())
            .flat_map(|item| tokens[item.tokens.clone()].windows(2));
        let reinterprets = |pair: &&[Token]| {
            pair[1].is("(")
                && pair[0].text.starts_with(b"as_")
                && reinterpreted(&pair[0].string()[3..], 8).is_some()
        };
        Unit {
            reinterpretations: bodies
                .filter(reinterprets)
                .map(|pair| pair[0].start..pair[0].end())
                .collect(),
            items: all
                .iter()
                .map(|item| tokens[item.tokens.start].start..tokens[item.tokens.end - 1].end())
                .collect(),
            line_starts: std::iter::once(0)
                .chain(edited.match_indices('\n').map(|(at, _)| at + 1))
                .collect(),
            text: edited,
            origins,
            macros,
            directives: Vec::new(),
        }
    }

    /// Directives for the end of the program that make its macros what they are at `offset`.
    pub fn macros_at(&self, offset: usize) -> String {
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let (earlier, later) =
            self.directives.split_at(self.directives.partition_point(|own| own.line <= line));
        let then: FxHashMap<_, _> = earlier.iter().map(|own| (&own.name, &own.text)).collect();
        let changed: BTreeSet<_> = later.iter().map(|own| &own.name).collect();
        let restore = |name| format!("\n#undef {name}\n{}", then.get(name).map_or("", |text| text));
        changed.into_iter().map(restore).collect()
    }

    /// Where the unit's line with this index came from.
    pub fn origin(&self, index: usize) -> Line {
        self.origins.get(index).or(self.origins.last()).copied().unwrap_or_default()
    }

    /// Where the byte at `offset` came from.
    pub fn line_at(&self, offset: usize) -> Line {
        self.origin(self.line_starts.partition_point(|&start| start <= offset) - 1)
    }

    /// The top-level item that holds `offset`.
    pub fn item_at(&self, offset: usize) -> Option<Range<usize>> {
        self.items.get(self.items.partition_point(|item| item.end <= offset)).cloned()
    }

    /// The text with `as_TYPE` spelled `AS_TYPE`, and so with the same offsets. In clang's header
    /// those are macros, and a syntax tree does not tell where a macro's arguments end.
    pub fn text_for_clang(&self) -> String {
        let mut text = self.text.clone();
        self.reinterpretations
            .iter()
            .for_each(|name| text[name.start..name.start + 2].make_ascii_uppercase());
        text
    }

    /// Declares what [`Unit::text_for_clang`] needs and clang's header lacks.
    pub fn prelude(&self, target: &Target) -> String {
        let mut prelude = format!("#define __OPENCL_VERSION__ {}\n", target.version);
        // clang 14 declares some functions only where it sees their feature as a macro.
        let is_feature = |name: &&String| {
            name.strip_prefix("__opencl_c_").is_some_and(|rest| {
                rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            })
        };
        for name in target.features.iter().filter(is_feature) {
            prelude += &format!("#if __OPENCL_C_VERSION__ >= 300\n#define {name} 1\n#endif\n");
        }
        let mut scalars =
            vec!["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float"];
        for (extension, scalar) in [("cl_khr_fp16", "half"), ("cl_khr_fp64", "double")] {
            if target.features.iter().any(|feature| feature == extension) {
                prelude += &format!("#pragma OPENCL EXTENSION {extension} : enable\n");
                scalars.push(scalar);
            }
        }
        let size = |name: &str| reinterpreted(name, u64::from(target.address_bits / 8));
        for to in self
            .reinterpretations
            .iter()
            .map(|name| &self.text[name.start + 3..name.end])
            .collect::<BTreeSet<_>>()
        {
            for from in scalars.iter().flat_map(|scalar| {
                ["", "2", "3", "4", "8", "16"].map(|count| format!("{scalar}{count}"))
            }) {
                if size(&from) == size(to) {
                    prelude += &format!("{to} __attribute__((overloadable)) AS_{to}({from});\n");
                }
            }
        }
        prelude
    }
}

/// The size of a type that `as_TYPE` can name.
fn reinterpreted(name: &str, pointer_bytes: u64) -> Option<u64> {
    if ["size_t", "ptrdiff_t", "intptr_t", "uintptr_t"].contains(&name) {
        return Some(pointer_bytes);
    }
    lex::arithmetic(name).map(|own| own.bytes * own.count.next_power_of_two())
}
