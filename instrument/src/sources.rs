//! A recorded program's files, made ready for a compiler that must see nothing else.

use clrewind_format::lex::{self, BuildOption, Class};
use clrewind_format::{ChunkHash, Include, Source, Trace};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Component, Path};

#[derive(Debug, Clone)]
pub(crate) struct SourceText {
    pub path: String,
    pub bytes: Vec<u8>,
    includes: Vec<Include>,
}

/// A program's text, its headers and its build options.
#[derive(Debug, Clone)]
pub struct Sources {
    pub(crate) files: Vec<SourceText>,
    pub(crate) options: Vec<u8>,
}

/// The name that a file has in a folder of headers.
pub(crate) fn file_name(index: usize) -> String {
    format!("clrw_{index}.h")
}

impl Sources {
    /// Reads a recorded program.
    pub fn read(
        trace: &Trace,
        source: &Source,
        options: &[u8],
    ) -> clrewind_format::Result<Sources> {
        let read = |file: &clrewind_format::SourceFile| {
            Ok(SourceText {
                path: file.path.clone(),
                bytes: trace.read(&file.text)?,
                includes: file.includes.clone(),
            })
        };
        let files: Vec<_> =
            source.files.iter().map(read).collect::<clrewind_format::Result<_>>()?;
        if files.is_empty() {
            return Err(clrewind_format::Error::damaged("a program has no text"));
        }
        Ok(Sources { files, options: options.to_vec() })
    }

    /// A program that includes nothing.
    pub fn from_text(text: &[u8], options: &[u8]) -> Sources {
        Sources {
            files: vec![SourceText {
                path: String::new(),
                bytes: text.to_vec(),
                includes: Vec::new(),
            }],
            options: options.to_vec(),
        }
    }

    /// The build options.
    pub fn options(&self) -> &[u8] {
        &self.options
    }

    /// The macros that the preprocessor's conditions depend on, and that the options leave open.
    pub fn macros_to_ask(&self) -> Vec<String> {
        let names = |tokens: &[lex::Token]| {
            tokens
                .iter()
                .filter(|token| token.class == Class::Name)
                .map(lex::Token::string)
                .collect::<Vec<_>>()
        };
        let (mut bodies, mut open, mut given) =
            (FxHashMap::<String, Vec<String>>::default(), Vec::new(), BTreeSet::new());
        for (option, _) in lex::build_options(&self.options) {
            if let BuildOption::Define(text) = option
                && let [name, body @ ..] = &names(&lex::tokens(text.as_bytes()))[..]
            {
                bodies.entry(name.clone()).or_default().extend_from_slice(body);
                given.insert(name.clone());
            }
        }
        for file in &self.files {
            for line in lex::directives(&lex::tokens(&file.bytes)) {
                match &names(line)[..] {
                    [keyword, name, body @ ..] if keyword == "define" => {
                        bodies.entry(name.clone()).or_default().extend_from_slice(body)
                    }
                    [keyword, tested @ ..]
                        if keyword.starts_with("if") || keyword.starts_with("elif") =>
                    {
                        open.extend_from_slice(tested)
                    }
                    _ => {}
                }
            }
        }
        let mut tested = BTreeSet::new();
        while let Some(name) = open.pop() {
            open.extend(bodies.remove(&name).unwrap_or_default());
            tested.insert(name);
        }
        let built_in = [
            "defined",
            "_Pragma",
            "__VA_ARGS__",
            "__VA_OPT__",
            "__LINE__",
            "__FILE__",
            "__COUNTER__",
            "__INCLUDE_LEVEL__",
        ];
        let is_macro = |name: &String| {
            name.is_ascii()
                && !built_in.contains(&name.as_str())
                && !name.starts_with("__has_")
                && !name.starts_with("__is_")
        };
        tested.into_iter().filter(|name| is_macro(name) && !given.contains(name)).collect()
    }

    /// One file, with each `#include` naming a stored header in `folder`. Its lines stay put.
    fn redirected(&self, index: usize, folder: &str) -> Vec<u8> {
        let file = &self.files[index];
        let (mut text, mut done) = (Vec::new(), 0);
        for include in &file.includes {
            let (start, end) = (include.start as usize, include.end as usize);
            let (Some(before), Some(directive)) =
                (file.bytes.get(done..start), file.bytes.get(start..end))
            else {
                continue;
            };
            text.extend(before);
            text.extend(match &include.targets[..] {
                [] => {
                    b"#error \"this header was not found when the program was recorded\"".to_vec()
                }
                [first, rest @ ..] if rest.iter().all(|other| other.file == first.file) => {
                    format!("#include \"{folder}{}\"", file_name(first.file as usize)).into_bytes()
                }
                // A macro decides, among names that `write_headers` provides.
                _ => directive
                    .iter()
                    .copied()
                    .filter(|&byte| byte != b'\n' && byte != b'\\')
                    .collect(),
            });
            text.extend(directive.iter().filter(|&&byte| byte == b'\n'));
            done = end;
        }
        text.extend(&file.bytes[done..]);
        text
    }

    /// Writes the headers into `folder`, each through `edit`, and returns the program's own text.
    /// `prefix` is how a directive reaches that folder.
    pub(crate) fn write_headers(
        &self,
        folder: &Path,
        prefix: &str,
        edit: fn(usize, Vec<u8>) -> Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        let write = |name: &Path, bytes: &[u8]| {
            let path = folder.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        for index in 1..self.files.len() {
            write(file_name(index).as_ref(), &edit(index, self.redirected(index, prefix)))?;
        }
        let undecided = self
            .files
            .iter()
            .flat_map(|file| &file.includes)
            .filter(|include| include.targets.len() > 1);
        for target in undecided.flat_map(|include| &include.targets) {
            let name = Path::new(&target.name);
            if name.file_name().is_some()
                && name
                    .components()
                    .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                write(
                    name,
                    format!("#include \"{prefix}{}\"\n", file_name(target.file as usize))
                        .as_bytes(),
                )?;
            }
        }
        Ok(edit(0, self.redirected(0, prefix)))
    }

    /// The text and options that make a driver build the program as it was recorded. Headers go
    /// below `cache`, in a folder named by their contents, so that the driver's own cache works.
    pub fn for_driver(&self, cache: &Path) -> io::Result<(Vec<u8>, Vec<u8>)> {
        if self.files[0].includes.is_empty() {
            return Ok((self.files[0].bytes.clone(), self.options.clone()));
        }
        let hashes: Vec<_> = (0..self.files.len())
            .flat_map(|index| ChunkHash::of(&self.redirected(index, "")).0.to_le_bytes())
            .collect();
        let folder = std::path::absolute(cache)?.join(format!("{:032x}", ChunkHash::of(&hashes).0));
        let text =
            self.write_headers(&folder, &format!("{}/", folder.display()), |_, text| text)?;
        let options = lex::build_options(&self.options);
        let mut options: Vec<_> = options
            .iter()
            .filter(|option| !matches!(option.0, BuildOption::IncludeFolder(_)))
            .map(|option| option.1)
            .collect();
        let search = format!("-I {}", folder.display());
        // Drivers disagree on quoting, so a path with a space can't be an option.
        options.extend(
            (self.files.len() > 1 && search.split_whitespace().count() == 2)
                .then_some(search.as_bytes()),
        );
        Ok((text, options.join(&b' ')))
    }
}
