//! A recorded program's files, made ready for a compiler that must see nothing else.

use clrewind_format::history::History;
use clrewind_format::include::Text;
use clrewind_format::lex::{self, BuildOption, Class};
use clrewind_format::words::Bytes;
use clrewind_format::{Build, ChunkHash, Include, Source, Trace};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Component, Path};

/// A program's text, its headers and its build options.
#[derive(Debug, Clone, PartialEq)]
pub struct Sources {
    pub(crate) files: Vec<Text>,
    pub(crate) options: Vec<u8>,
    /// The file and the options of each other program that it was linked with.
    pub(crate) linked: Vec<(usize, Vec<u8>)>,
}

/// Where two programs first differ.
#[derive(Debug, Clone)]
pub struct Change {
    /// The header; empty for the program's own text.
    pub path: String,
    /// The line; 0 for the options.
    pub line: u32,
    /// What each has there.
    pub texts: [String; 2],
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
            let bytes = trace.read(&file.text)?;
            // Every directive is redirected, also one that a stranger has left off the list.
            let listed = |found: Include| {
                file.includes.binary_search_by_key(&found.start, |own| own.start).map_or(
                    found.clone(),
                    |at| Include { targets: file.includes[at].targets.clone(), ..found },
                )
            };
            let includes =
                clrewind_format::include::directives(&bytes).into_iter().map(listed).collect();
            Ok(Text { path: file.path.clone(), bytes: Bytes(bytes), includes })
        };
        let files: Vec<_> =
            source.files.iter().map(read).collect::<clrewind_format::Result<_>>()?;
        if files.is_empty() {
            return Err(clrewind_format::Error::damaged("a program has no text"));
        }
        Ok(Sources { files, options: options.to_vec(), linked: Vec::new() })
    }

    /// All the source behind a `build`, through links and binaries; none if some part has none. The
    /// part that defines `kernel` comes first, and the others are named `program N`.
    pub fn of_build(
        history: &History,
        build: &Build,
        kernel: &str,
    ) -> clrewind_format::Result<Option<Sources>> {
        let mut parts = Vec::new();
        for (build, source) in history.notes.sources(build).unwrap_or_default() {
            parts.push((build.program, Sources::read(history.trace, source, &build.options)?));
        }
        if parts.len() > 1 {
            parts.sort_by_cached_key(|part| !part.1.defines(kernel));
        }
        let mut parts = parts.into_iter();
        let Some((_, mut all)) = parts.next() else { return Ok(None) };
        for (program, mut part) in parts {
            part.files[0].path = format!("program {program}");
            // A header that both include is one file, so that its name stays unambiguous.
            let mut fresh = all.files.len()..;
            let is_known = |file: &Text| {
                all.files
                    .iter()
                    .position(|own| (&own.path, &own.bytes) == (&file.path, &file.bytes))
            };
            let places: Vec<_> = part
                .files
                .iter()
                .map(|file| is_known(file).or_else(|| fresh.next()).unwrap_or(0))
                .collect();
            let moved = part
                .files
                .iter_mut()
                .flat_map(|file| &mut file.includes)
                .flat_map(|own| &mut own.targets);
            moved.for_each(|target| {
                target.file = places.get(target.file as usize).map_or(u32::MAX, |&at| at as u32)
            });
            let known = all.files.len();
            all.linked.push((places[0], part.options));
            all.files.extend(
                part.files
                    .into_iter()
                    .zip(places)
                    .filter(|file| file.1 >= known)
                    .map(|file| file.0),
            );
        }
        Ok(Some(all))
    }

    /// A program that includes nothing.
    pub fn from_text(text: &[u8], options: &[u8]) -> Sources {
        let files = vec![Text { bytes: text.into(), ..Text::default() }];
        Sources { files, options: options.to_vec(), linked: Vec::new() }
    }

    /// Whether its own text, with no macro expanded, defines a function of that name.
    pub fn defines(&self, function: &str) -> bool {
        let tokens = lex::tokens(&self.files[0].bytes);
        let has_body =
            |at: usize| tokens.get(lex::closing(&tokens, at + 1)? + 1).map(|next| next.is("{"));
        (1..tokens.len()).any(|at| {
            tokens[at - 1].is(function) && tokens[at].is("(") && has_body(at - 1) == Some(true)
        })
    }

    /// The file and the options of each part that is compiled by itself.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let linked = self.linked.iter().map(|(file, options)| (*file, &options[..]));
        std::iter::once((0, &self.options[..])).chain(linked)
    }

    /// Whether it has parts that were compiled apart.
    pub fn is_linked(&self) -> bool {
        !self.linked.is_empty()
    }

    /// Where it first differs from `other`. Line ends and the folders of headers do not count.
    pub fn first_change(&self, other: &Sources) -> Option<Change> {
        fn lines(file: &Text) -> impl Iterator<Item = &[u8]> {
            file.bytes
                .trim_ascii_end()
                .split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii_end)
                .chain([&b"(the end)"[..]])
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let in_file = |(a, b): (&Text, &Text)| {
            let (line, (old, new)) =
                (1..).zip(lines(a).zip(lines(b))).find(|own| own.1.0 != own.1.1)?;
            Some(Change { path: a.path.clone(), line, texts: [old, new].map(text) })
        };
        let options = [self, other].map(|own| {
            let kept = lex::build_options(&own.options)
                .into_iter()
                .filter(|own| !matches!(own.0, BuildOption::IncludeFolder(_)));
            text(&Vec::from_iter(kept.map(|own| own.1)).join(&b' '))
        });
        let in_options = (options[0] != options[1]).then(|| Change {
            path: String::new(),
            line: 0,
            texts: options,
        });
        self.files.iter().zip(&other.files).find_map(in_file).or(in_options)
    }

    /// Every name in its files and options, whether or not the preprocessor keeps it.
    pub fn names(&self) -> BTreeSet<String> {
        let texts = self.files.iter().map(|file| &file.bytes[..]).chain([&self.options[..]]);
        texts
            .flat_map(lex::tokens)
            .filter(|token| token.class == Class::Name)
            .map(|token| token.string())
            .collect()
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
            if name.file_name().is_some_and(|own| !own.to_string_lossy().starts_with("clrw_"))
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

    /// Writes the headers into `folder`, and returns the program's own text, which finds them with `-I`.
    pub fn unpack(&self, folder: &Path) -> io::Result<Vec<u8>> {
        self.write_headers(folder, "", |_, text| text)
    }

    /// The text and options that make a driver build the program as it was recorded. Headers go
    /// below `cache`, in a folder named by their contents, so that the driver's own cache works.
    pub fn for_driver(&self, cache: &Path) -> io::Result<(Vec<u8>, Vec<u8>)> {
        if self.files[0].includes.is_empty() {
            return Ok((self.files[0].bytes.to_vec(), self.options.clone()));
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
