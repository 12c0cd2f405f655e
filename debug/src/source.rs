//! The lines of the user's source.

use clrewind_format::lex::BOM;
use clrewind_format::log::{FileId, Table};

/// The lines of a file, without their ends.
pub fn lines(table: &Table, file: FileId) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let text = table[file].text.strip_prefix(BOM).unwrap_or(&table[file].text);
    text.split_inclusive(|&byte| byte == b'\n')
        .map(|line| String::from_utf8_lossy(line.trim_ascii_end()))
}
