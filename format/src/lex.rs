//! The tokens of C-like text: recorded source, build options and the debugger's expressions.

use std::ops::Range;

/// What a token is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// An identifier or keyword.
    Name,
    /// A preprocessing number.
    Number,
    /// A string or character literal, with its quotes.
    Quoted,
    /// An operator, or any other character.
    Mark,
}

/// One token. Comments and white space are not tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    /// What it is.
    pub class: Class,
    /// Its bytes.
    pub text: &'a [u8],
    /// Its offset.
    pub start: usize,
    /// Whether it is the first on its line, spliced lines counting as one.
    pub starts_line: bool,
}

impl Token<'_> {
    /// The offset after it.
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is spelled `text`.
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    /// Its spelling.
    pub fn string(&self) -> String {
        String::from_utf8_lossy(self.text).into_owned()
    }
}

/// The UTF-8 byte order mark.
pub const BOM: &[u8] = b"\xEF\xBB\xBF";

const PAIRS: [&[u8; 2]; 12] =
    [b"##", b"->", b"<<", b">>", b"<=", b">=", b"==", b"!=", b"&&", b"||", b"++", b"--"];

/// Cuts `text` into tokens. Any bytes are accepted.
pub fn tokens(text: &[u8]) -> Vec<Token<'_>> {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    let mut found = Vec::new();
    let mut at = if text.starts_with(BOM) { BOM.len() } else { 0 };
    let mut starts_line = true;
    while at < text.len() {
        let rest = &text[at..];
        let (class, length) = match rest {
            [b'\n', ..] => {
                starts_line = true;
                (None, 1)
            }
            [b' ' | b'\t' | b'\r' | 0 | 0x0B | 0x0C, ..] => (None, 1),
            [b'\\', ..] if splice(rest) > 0 => (None, splice(rest)),
            [b'/', b'/', ..] => (None, until(rest, 2, b'\n')),
            [b'/', b'*', body @ ..] => {
                (None, memchr::memmem::find(body, b"*/").map_or(rest.len(), |end| end + 4))
            }
            [quote @ (b'"' | b'\''), ..] => {
                let end = until(rest, 1, *quote);
                (Some(Class::Quoted), end + usize::from(rest.get(end) == Some(quote)))
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                let continues = |pair: &[u8]| {
                    is_word(pair[1])
                        || pair[1] == b'.'
                        || (b"eEpP".contains(&pair[0]) && b"+-".contains(&pair[1]))
                };
                (
                    Some(Class::Number),
                    1 + rest.windows(2).take_while(|pair| continues(pair)).count(),
                )
            }
            [first, ..] if is_word(*first) => {
                (Some(Class::Name), rest.iter().take_while(|&&byte| is_word(byte)).count())
            }
            _ => (
                Some(Class::Mark),
                1 + usize::from(PAIRS.iter().any(|pair| rest.starts_with(*pair))),
            ),
        };
        if let Some(class) = class {
            found.push(Token { class, text: &rest[..length], start: at, starts_line });
            starts_line = false;
        }
        at += length;
    }
    found
}

/// The length of the backslash and line end that `text` starts with, or 0.
fn splice(text: &[u8]) -> usize {
    let blanks = text[1..].iter().take_while(|byte| b" \t\r".contains(byte)).count();
    if text.get(1 + blanks) == Some(&b'\n') { blanks + 2 } else { 0 }
}

/// The offset of the first `stop` or line end from `at` on that no backslash escapes.
fn until(text: &[u8], mut at: usize, stop: u8) -> usize {
    while at < text.len() && text[at] != stop && text[at] != b'\n' {
        at += if text[at] == b'\\' { splice(&text[at..]).max(2) } else { 1 };
    }
    at.min(text.len())
}

/// The preprocessing directives among `tokens`, each from its `#` to the end of its line.
pub fn directives<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    tokens.chunk_by(|_, next| !next.starts_line).filter(|line| line[0].is("#"))
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0usize;
    for (at, token) in tokens.iter().enumerate().skip(open) {
        match token.text {
            b"(" | b"[" | b"{" => depth += 1,
            b")" | b"]" | b"}" if depth <= 1 => return Some(at),
            b")" | b"]" | b"}" => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Cuts a list at the commas outside brackets, as ranges of `tokens`. An empty list has no items.
pub fn list_items(tokens: &[Token]) -> Vec<Range<usize>> {
    let (mut items, mut start, mut at) = (Vec::new(), 0, 0);
    while at < tokens.len() {
        match tokens[at].text {
            b"(" | b"[" | b"{" => at = closing(tokens, at).unwrap_or(tokens.len()),
            b"," => {
                items.push(start..at);
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    items.extend((!tokens.is_empty()).then_some(start..tokens.len()));
    items
}

/// One build option.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BuildOption {
    /// `-D`, with `NAME` or `NAME=VALUE`.
    Define(String),
    /// `-I`, with the folder.
    IncludeFolder(String),
    /// Any other word.
    Other(String),
}

/// Whether a build option, as spelled, only steers how code is compiled. Drivers differ in how they
/// quote, so each word of a value must be harmless by itself too.
pub fn is_harmless(option: &[u8]) -> bool {
    const WORDS: [&str; 14] = [
        "-w",
        "-g",
        "-x",
        "spir",
        "-create-library",
        "-enable-link-options",
        "-ffast-math",
        "-fno-fast-math",
        "-fno-builtin",
        "-fno-inline",
        "-funroll-loops",
        "-fno-unroll-loops",
        "-ffp-contract=off",
        "-ffp-contract=on",
    ];
    let is_plain =
        |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-=.+_".contains(c));
    let is_allowed = |word: &str| {
        let is_tuning =
            ["-cl-", "-O", "-W", "-spir-std=", "-nv-"].iter().any(|start| word.starts_with(start));
        word.starts_with("-D")
            || word.starts_with("-I")
            || WORDS.contains(&word)
            || (is_tuning && is_plain(word))
    };
    let is_flag = |word: &str| {
        word.starts_with('@')
            || word
                .strip_prefix('-')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-'))
    };
    let text = String::from_utf8_lossy(option).replace(['"', '\'', '\\'], "");
    text.split_whitespace()
        .enumerate()
        .all(|(at, word)| is_allowed(word) || (at > 0 && !is_flag(word)))
}

/// Reads build options as drivers do: split at white space, which double quotes protect.
/// Each option comes with the bytes that spelled it.
pub fn build_options(text: &[u8]) -> Vec<(BuildOption, &[u8])> {
    let mut words = Vec::new();
    let (mut start, mut quoted) = (0, false);
    for (at, &byte) in text.iter().chain(b" ").enumerate() {
        quoted ^= byte == b'"' && !text[..at].ends_with(b"\\");
        if byte.is_ascii_whitespace() && (!quoted || at == text.len()) {
            words.extend((start < at).then_some(start..at));
            start = at + 1;
        }
    }
    let mut options = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let flag = &text[word.clone()];
        let value = match flag {
            b"-D" | b"-I" => words.next().unwrap_or(word.end..word.end),
            [b'-', b'D' | b'I', ..] => word.start + 2..word.end,
            _ => word.clone(),
        };
        let spelled = String::from_utf8_lossy(&text[value.clone()]);
        let option = match flag {
            // Quotes around a whole value only protect its spaces; a single quoted word is a string.
            [b'-', b'D', ..] if spelled.contains(' ') => {
                BuildOption::Define(spelled.replace('"', ""))
            }
            [b'-', b'D', ..] => BuildOption::Define(spelled.replace("\\\"", "\"")),
            [b'-', b'I', ..] => BuildOption::IncludeFolder(spelled.replace('"', "")),
            _ => BuildOption::Other(spelled.into_owned()),
        };
        options.push((option, &text[word.start..value.end]));
    }
    options
}

/// A built-in scalar or vector type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Arithmetic {
    /// `i`, `u` or `f`.
    pub kind: char,
    /// The bytes in one element.
    pub bytes: u64,
    /// The number of elements.
    pub count: u64,
}

/// Reads a name such as `uint` or `float4`.
pub fn arithmetic(name: &str) -> Option<Arithmetic> {
    let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let count = match &name[scalar.len()..] {
        "" => 1,
        digits @ ("2" | "3" | "4" | "8" | "16") => digits.parse().ok()?,
        _ => return None,
    };
    let rank = |names: &[&str], name| names.iter().position(|known| *known == name);
    let (sign, signed) = scalar.strip_prefix('u').map_or(('i', scalar), |rest| ('u', rest));
    let whole = rank(&["char", "short", "int", "long"], signed).map(|at| (sign, 1 << at));
    let (kind, bytes) =
        whole.or(rank(&["half", "float", "double"], scalar).map(|at| ('f', 2 << at)))?;
    Some(Arithmetic { kind, bytes, count })
}

/// Whether a word is one of the language's keywords or types.
pub fn is_reserved(word: &str) -> bool {
    const KEYWORDS: &str = "attribute bool break case const constant continue default define do elif else endif enum extern for \
        generic global goto if ifdef ifndef include inline kernel local pipe pragma private read_only read_write restrict return \
        sampler_t signed size_t sizeof static struct switch typedef undef union unsigned void volatile while write_only";
    arithmetic(word).is_some()
        || KEYWORDS.split_whitespace().any(|own| own == word.trim_matches('_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_strings_and_splices_hide_directives() {
        let text = b"\xEF\xBB\xBF#a 1\\\r\n2\r\n/* \n#b */ \"#c\\\"\" // \\\n#d\n /**/ # e 1e+3f";
        let all = tokens(text);
        let lines: Vec<Vec<String>> =
            directives(&all).map(|line| line.iter().map(Token::string).collect()).collect();
        assert_eq!(lines, [vec!["#", "a", "1", "2"], vec!["#", "e", "1e+3f"]]);
    }

    #[test]
    fn options_come_joined_apart_and_quoted() {
        let options: Vec<_> = build_options(b" -DA=1 -D B\n-I \"my dir\" -Iinc -w")
            .into_iter()
            .map(|o| o.0)
            .collect();
        use BuildOption::*;
        let expected = [
            Define("A=1".into()),
            Define("B".into()),
            IncludeFolder("my dir".into()),
            IncludeFolder("inc".into()),
            Other("-w".into()),
        ];
        assert_eq!(options, expected);
    }
}
