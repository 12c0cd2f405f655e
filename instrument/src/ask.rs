//! The kernel that asks a device what no query tells: its macros and its choice of group size.

use std::collections::BTreeMap;

/// The kernel in [`ask_source`]. Its arguments are a buffer for three `uint`, a zeroed buffer for
/// text, and that buffer's size as a `uint`.
pub const ASK_KERNEL: &str = "clrw_ask";

/// The source of [`ASK_KERNEL`].
pub fn ask_source(macros: &[String]) -> String {
    let answer = |name| format!("#ifdef {name}\n\"{name} \" CLRW_SPELL({name}) \"\\n\"\n#endif\n");
    include_str!("device/ask.cl")
        .replace("/* ANSWERS */\n", &macros.iter().map(answer).collect::<String>())
}

/// For each macro asked about, its expansion on the device, or none if it is not defined.
#[derive(Debug, Clone, Default)]
pub struct Answers(BTreeMap<String, Option<String>>);

impl Answers {
    /// Reads the text that the kernel wrote.
    pub fn new(asked: &[String], text: &str) -> Answers {
        let defined = text
            .lines()
            .map(|line| line.split_once(' ').unwrap_or((line, "")))
            .map(|(name, body)| (name.to_owned(), Some(body.to_owned())));
        Answers(asked.iter().map(|name| (name.clone(), None)).chain(defined).collect())
    }

    /// Directives that make a preprocessor agree with the device.
    pub(crate) fn directives(&self) -> String {
        use clrewind_format::lex::{Class, tokens};
        let directive = |(name, body): (&String, &Option<String>)| match body {
            // Names in an expansion are the vendor's own business, so such a macro stays as it is.
            Some(body)
                if tokens(body.as_bytes()).iter().any(|token| token.class == Class::Name) =>
            {
                format!("#undef {name}\n#define {name} {name}\n")
            }
            Some(body) => format!("#undef {name}\n#define {name} {body}\n"),
            None => format!("#undef {name}\n"),
        };
        self.0.iter().map(directive).collect()
    }
}
