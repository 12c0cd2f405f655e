//! A recorded program with the user's own files and options in it.

use crate::Sources;
use clrewind_format::include::{Given, Text, gather};
use clrewind_format::lex::{self, BuildOption};
use rustc_hash::FxHashSet;
use std::io;
use std::path::{Path, PathBuf};

/// What the user wants changed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Edit {
    /// Each stands for the header of the same name, or else for the program's own text.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// These replace the compiler's options. Recorded `-D` and `-I` stay, unless redefined.
    options: Option<String>,
}

fn macro_name(definition: &str) -> Option<&str> {
    definition.split(['=', '(']).next()
}

/// The index of the header whose path has the longest tail in common with `path`.
fn header_for(sources: &Sources, path: &Path) -> Option<usize> {
    let shared = |at: &usize| {
        let own = Path::new(&sources.files[*at].path).components().rev();
        own.zip(path.components().rev()).take_while(|(a, b)| a == b).count()
    };
    (1..sources.files.len()).filter(|at| shared(at) > 0).max_by_key(shared)
}

impl Edit {
    /// Reads the files now, so that later changes to them do not matter.
    pub fn new(paths: &[PathBuf], options: Option<String>) -> io::Result<Edit> {
        let read = |path: &PathBuf| match std::fs::read(path) {
            Ok(text) => Ok((std::path::absolute(path)?, text)),
            Err(error) => Err(io::Error::other(format!("{}: {error}", path.display()))),
        };
        Ok(Edit { files: paths.iter().map(read).collect::<io::Result<_>>()?, options })
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.options.is_none()
    }

    fn options(&self, recorded: &[u8]) -> Vec<u8> {
        let Some(given) = &self.options else { return recorded.to_vec() };
        let (options, undefined) = (lex::build_options(given.as_bytes()), |word: &str| {
            word.strip_prefix("-U").map(str::to_owned)
        });
        let is_replaced = |name: Option<&str>| {
            options.iter().any(|(option, _)| match option {
                BuildOption::Define(text) => macro_name(text) == name,
                BuildOption::Other(word) => undefined(word).as_deref() == name,
                BuildOption::IncludeFolder(_) => false,
            })
        };
        let kept = lex::build_options(recorded).into_iter().filter(|(option, _)| match option {
            BuildOption::Define(text) => !is_replaced(macro_name(text)),
            BuildOption::IncludeFolder(_) => true,
            BuildOption::Other(word) => word.starts_with("-cl-std=") && !given.contains("-cl-std="),
        });
        let added =
            options.iter().filter(|option| !option.1.starts_with(b"-U")).map(|option| option.1);
        kept.map(|option| option.1).chain(added).collect::<Vec<_>>().join(&b' ')
    }

    /// Whether the files could be meant for the `recorded` program of `kernel`, and if so how many of its
    /// lines in a thousand they have.
    pub fn likeness(&self, recorded: Option<&Sources>, kernel: &str) -> Option<usize> {
        fn lines(text: &[u8]) -> FxHashSet<&[u8]> {
            text.split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii)
                .filter(|line| line.len() > 2)
                .collect()
        }
        let likeness = |(path, text): &(PathBuf, Vec<u8>)| {
            let defines = Sources::from_text(text, &[]).defines(kernel);
            let Some(recorded) = recorded else { return defines.then_some(0) };
            if header_for(recorded, path).is_some() {
                return Some(1000);
            }
            let (own, new) = (&recorded.files[0].bytes, lines(text));
            let share = 1000 * lines(own).intersection(&new).count() / lines(own).len().max(1);
            // A macro or a header may define the kernel in both.
            (defines || (share > 500 && !Sources::from_text(own, &[]).defines(kernel)))
                .then_some(share)
        };
        self.files.iter().map(likeness).max().unwrap_or(recorded.map(|_| 1000))
    }

    /// The `recorded` program, changed; none if there is then no source. `options` are those of a
    /// build that has no source. An `#include` finds a recorded header before one on the disk.
    pub fn apply(&self, recorded: Option<Sources>, options: &[u8]) -> io::Result<Option<Sources>> {
        let mut has_text = recorded.is_some();
        let mut sources = recorded.unwrap_or_else(|| Sources::from_text(&[], options));
        sources.options = self.options(&sources.options);
        if self.files.is_empty() {
            return Ok(has_text.then_some(sources));
        }
        let mut given = Given {
            sealed: sources.files.iter().map(|file| file.path.clone()).collect(),
            ..Given::default()
        };
        let (mut search, mut own_text) = (sources.options.clone(), None);
        for (path, text) in &self.files {
            let at = header_for(&sources, path).unwrap_or(0);
            if let Some(other) = (at == 0).then(|| own_text.replace(path)).flatten() {
                let [a, b] = [other, path].map(|path| path.display());
                return Err(io::Error::other(format!(
                    "neither {a} nor {b} is named like a header of the program, and only one can be its own text"
                )));
            }
            sources.files[at].bytes.0 = text.clone();
            has_text |= at == 0;
            given.sealed.retain(|sealed| *sealed != sources.files[at].path);
            let folder = path.parent().unwrap_or(path);
            search.extend(format!(" -I \"{}\"", folder.display()).bytes());
        }
        let named =
            sources.files.iter().flat_map(|file| &file.includes).flat_map(|own| &own.targets);
        let named = named
            .filter_map(|target| Some((&target.name, sources.files.get(target.file as usize)?)));
        let header = |(name, file): (&String, &Text)| {
            (name.clone(), (file.path.clone(), file.bytes.to_vec()))
        };
        given.headers = named
            .chain(sources.files[1..].iter().map(|file| (&file.path, file)))
            .map(header)
            .collect();
        // The user's text stands for all the parts of a linked program.
        (sources.files, sources.linked) =
            (gather(&sources.files[0].bytes, &search, &given), Vec::new());
        Ok(has_text.then_some(sources))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_replace_the_compilers_and_keep_the_preprocessors() {
        let edit = super::Edit { options: Some("-DB=3 -UC -w".into()), ..Default::default() };
        let options = edit.options(b"-D A=1 -DB=2 -DC -I x -cl-fast-relaxed-math -cl-std=CL2.0");
        assert_eq!(String::from_utf8_lossy(&options), "-D A=1 -I x -cl-std=CL2.0 -DB=3 -w");
    }
}
