//! The user's source: its lines, and the places that commands name in it.

use crate::{Result, invalid};
use clrewind_format::lex::BOM;
use clrewind_format::log::{FileId, FunctionId, Line, Table};
use std::path::Path;

/// What `break` and `list` take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Line(Line),
    /// The first function of that name.
    Function(FunctionId),
}

/// The lines of a file, without their ends.
pub fn lines(table: &Table, file: FileId) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let text = table[file].text.strip_prefix(BOM).unwrap_or(&table[file].text);
    text.split_inclusive(|&byte| byte == b'\n')
        .map(|line| String::from_utf8_lossy(line.trim_ascii_end()))
}

fn file(table: &Table, tail: &str) -> Result<FileId> {
    let tail = tail.trim().trim_matches(['"', '\'']);
    let headers = || (0..).map(FileId).zip(&table.files).skip(1);
    let fitting: Vec<_> = headers()
        .filter(|(_, file)| Path::new(&file.path).ends_with(tail.trim_start_matches("./")))
        .collect();
    let list = |files: &[(FileId, &clrewind_format::log::File)]| {
        files.iter().take(8).map(|file| file.1.path.as_str()).collect::<Vec<_>>().join(", ")
    };
    match fitting[..] {
        [(id, _)] => Ok(id),
        [] if table.files.len() < 2 => invalid(format!(
            "`{tail}` is not a header of this program, which has none; a bare number is a line of its own source"
        )),
        [] => invalid(format!(
            "`{tail}` is not among this program's headers ({}); a bare number is a line of its own source",
            list(&headers().collect::<Vec<_>>())
        )),
        _ => invalid(format!("`{tail}` fits several headers: {}", list(&fitting))),
    }
}

/// Reads `LINE`, `FILE:LINE` or `FUNCTION`.
pub fn place(table: &Table, text: &str) -> Result<Place> {
    let (path, number) =
        text.rsplit_once(':').map_or((None, text), |(path, number)| (Some(path), number));
    if let Ok(number) = number.trim().parse() {
        return Ok(Place::Line(Line {
            file: path.map_or(Ok(FileId(0)), |path| file(table, path))?,
            number,
        }));
    }
    match table.functions.iter().position(|function| function.name == number.trim()) {
        Some(index) => Ok(Place::Function(FunctionId(index as u32))),
        None => invalid(format!(
            "`{text}` is not a line, nor kernel `{}` or a function that it calls",
            table.functions[0].name
        )),
    }
}
