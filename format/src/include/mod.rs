//! The files that a program's source may include. The driver reads them itself and no call shows
//! them, so they are found here, at build time, before the program can change or delete them.
//!
//! Conditionals are not evaluated, since only the driver knows its macros: every branch counts.

mod macros;

use crate::lex::{self, BuildOption};
use crate::words::Bytes;
use crate::{Include, IncludeTarget, structs};
use macros::Macros;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

const MAX_FILES: usize = 4096;
const MAX_FILE_BYTES: u64 = 64 << 20;

structs! {
    /// A program's text or a header, in memory.
    #[derive(Default)]
    pub struct Text {
        /// Where the header was found; empty for the program's text.
        pub path: String,
        /// The bytes.
        pub bytes: Bytes,
        /// Its `#include` directives, in order.
        pub includes: Vec<Include>,
    }
}

/// Headers that are at hand, and count before any on the disk.
#[derive(Default)]
pub struct Given {
    /// The path and the bytes of each, by the name that includes it.
    pub headers: FxHashMap<String, (String, Vec<u8>)>,
    /// The paths of the files that may include only those, since a stranger may have written them.
    pub sealed: Vec<String>,
}

struct Search<'a> {
    texts: Vec<Text>,
    given: &'a Given,
    folders: Vec<PathBuf>,
    seen: FxHashMap<PathBuf, u32>,
}

impl Search<'_> {
    fn find(&mut self, from: usize, name: &str, quoted: bool) -> Option<u32> {
        let beside = Path::new(&self.texts[from].path)
            .parent()
            .filter(|_| quoted)
            .map(|folder| folder.join(name));
        let given = beside
            .iter()
            .filter_map(|path| path.to_str())
            .chain([name])
            .find_map(|name| self.given.headers.get(name));
        let (path, identity) = match given {
            Some((name, _)) => (PathBuf::from(name), PathBuf::from(name)),
            None if self.given.sealed.contains(&self.texts[from].path) => return None,
            None => {
                let mut candidates =
                    beside.into_iter().chain(self.folders.iter().map(|folder| folder.join(name)));
                let path = candidates.find(|path| {
                    path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
                })?;
                (path.components().collect(), path.canonicalize().ok()?)
            }
        };
        if !self.seen.contains_key(&identity) && self.texts.len() < MAX_FILES {
            let bytes =
                given.map(|header| header.1.clone()).or_else(|| std::fs::read(&path).ok())?;
            self.seen.insert(identity.clone(), self.texts.len() as u32);
            self.texts.push(Text {
                path: path.to_string_lossy().into_owned(),
                bytes: Bytes(bytes),
                includes: Vec::new(),
            });
        }
        self.seen.get(&identity).copied()
    }
}

fn include(line: &[lex::Token]) -> Option<Include> {
    let keyword = line.get(1)?;
    let is_include = ["include", "include_next", "import"].iter().any(|word| keyword.is(word));
    is_include.then_some(Include {
        start: line[0].start as u64,
        end: line.last()?.end() as u64,
        targets: Vec::new(),
    })
}

/// The `#include` directives of `text`, with no targets.
pub fn directives(text: &[u8]) -> Vec<Include> {
    match ["include", "import"]
        .iter()
        .any(|word| memchr::memmem::find(text, word.as_bytes()).is_some())
    {
        true => lex::directives(&lex::tokens(text)).filter_map(include).collect(),
        false => Vec::new(),
    }
}

/// The program's text, and then every header that it may include.
pub fn gather(source: &[u8], options: &[u8], given: &Given) -> Vec<Text> {
    let texts = vec![Text { bytes: source.into(), ..Text::default() }];
    if memchr::memmem::find(source, b"include").is_none() {
        return texts;
    }
    let mut search =
        Search { texts, given, folders: vec![PathBuf::new()], seen: FxHashMap::default() };
    let mut macros = Macros::default();
    for (option, _) in lex::build_options(options) {
        match option {
            BuildOption::IncludeFolder(folder) => search.folders.push(folder.into()),
            BuildOption::Define(text) => {
                macros.define(&lex::tokens(text.replacen('=', " ", 1).as_bytes()))
            }
            BuildOption::Other(_) => {}
        }
    }
    // A file, the index of one of its directives, and the directive's operand.
    let (mut directives, mut scanned) = (Vec::new(), 0);
    while scanned < search.texts.len() {
        for (file, text) in search.texts.iter_mut().enumerate().skip(scanned) {
            for line in lex::directives(&lex::tokens(&text.bytes)) {
                match line {
                    [_, keyword, rest @ ..] if keyword.is("define") => macros.define(rest),
                    [_, _, operand @ ..] => {
                        if let Some(found) = include(line) {
                            directives.push((file, text.includes.len(), macros::words(operand)));
                            text.includes.push(found);
                        }
                    }
                    _ => {}
                }
            }
        }
        scanned = search.texts.len();
        // New files may have defined macros that earlier directives use, so all are tried again.
        for (file, index, operand) in &directives {
            for (name, quoted) in macros.file_names(operand) {
                if search.texts[*file].includes[*index]
                    .targets
                    .iter()
                    .all(|target| target.name != name)
                    && let Some(found) = search.find(*file, &name, quoted)
                {
                    search.texts[*file].includes[*index]
                        .targets
                        .push(IncludeTarget { name, file: found });
                }
            }
        }
    }
    search.texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_found_by_option_by_neighbour_and_through_macros() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("my headers");
        std::fs::create_dir_all(root.join("sub")).unwrap();
        for (name, text) in [
            ("sub/a.h", "#include \"b.h\"\n#include \"a.h\""),
            ("sub/b.h", "#define LAST <d.h>"),
            ("c.h", ""),
            ("d.h", ""),
        ] {
            std::fs::write(root.join(name), text).unwrap();
        }
        let source = b"#include <sub/a.h>\n#include STR(DIR/c.h)\n#include LAST\n#include \"absent.h\"\n// #include \"d.h\"";
        let options =
            format!("-I \"{}\" -DDIR=sub/.. -D STR(x)=RAW(x) -D RAW(x)=#x", root.display());
        let texts = gather(source, options.as_bytes(), &Given::default());
        let names: Vec<_> = texts[1..]
            .iter()
            .map(|text| Path::new(&text.path).strip_prefix(&root).unwrap())
            .collect();
        assert_eq!(names, ["sub/a.h", "sub/../c.h", "sub/b.h", "d.h"].map(Path::new));
        assert_eq!(
            texts[0].includes.iter().map(|include| include.targets.len()).collect::<Vec<_>>(),
            [1, 1, 1, 0]
        );
    }
}
