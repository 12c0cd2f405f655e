//! Leaving out who recorded a run, and where.

use crate::Excerpt;
use clrewind_format::history::Notes;
use clrewind_format::lex::{self, BuildOption};
use clrewind_format::{Run, c_text};
use std::path::Path;

/// `CL_DEVICE_UUID_KHR`, `CL_DEVICE_LUID_KHR`, and the places on the bus by Khronos, NVIDIA and AMD.
const TELLING_PROPERTIES: [u32; 7] = [0x106A, 0x106D, 0x410F, 0x4008, 0x4009, 0x400A, 0x4037];

/// What tells of a user and a machine.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    /// The home folder, the user's names and the host's.
    pub words: Vec<String>,
}

/// A compiler's log, with each path from the root cut down to its file's name.
fn without_folders(log: &[u8]) -> Vec<u8> {
    let cut = |word: &[u8]| match (word, word.iter().rposition(|&byte| byte == b'/')) {
        ([b'/', b'a'..=b'z' | b'A'..=b'Z', ..], Some(last @ 1..)) => word[last + 1..].to_vec(),
        _ => word.to_vec(),
    };
    log.split_inclusive(|byte| b" \n\t\"'(<=".contains(byte)).flat_map(cut).collect()
}

impl Identity {
    /// The same with the owners of the home folders that a trace's paths lie in.
    pub(super) fn learn(&self, notes: &Notes) -> Identity {
        let (run, builds) = (&notes.run, notes.builds.values());
        let headers = builds
            .clone()
            .flat_map(|own| notes.sources(own).unwrap_or_default())
            .flat_map(|own| &own.1.files)
            .map(|own| own.path.clone());
        let frames = notes.stacks.values().flatten().filter_map(|own| own.file.clone());
        let texts = (run
            .command
            .iter()
            .cloned()
            .chain(run.driver_variables.iter().map(|own| own.value.clone())))
        .chain(builds.map(|own| c_text(&own.options)))
        .chain(headers)
        .chain(frames);
        let mut words = self.words.clone();
        for text in texts {
            let parts = Vec::from_iter(text.split(['/', '\\']));
            words.extend(
                parts
                    .windows(2)
                    .filter(|pair| ["home", "Users"].contains(&pair[0]))
                    .map(|pair| pair[1].to_owned()),
            );
        }
        words.retain(|word| word.len() > 2 && word != "root" && word != "localhost");
        words.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        words.dedup();
        Identity { words }
    }

    /// Where they stand in `text`, in either case.
    pub(super) fn places(&self, text: &[u8]) -> Vec<std::ops::Range<usize>> {
        let (text, mut found) = (text.to_ascii_lowercase(), Vec::new());
        let is_letter = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        for word in self.words.iter().map(|word| word.to_ascii_lowercase()) {
            let all = memchr::memmem::find_iter(&text, &word).map(|at| at..at + word.len());
            found.extend(all.filter(|own| {
                (word.starts_with('/') || !is_letter(own.start.wrapping_sub(1)))
                    && !is_letter(own.end)
            }));
        }
        found
    }

    /// Overwrites them, other than where `is_code`, with as many bytes, so that every offset stays.
    fn mask(&self, text: &mut [u8], is_code: impl Fn(&std::ops::Range<usize>) -> bool) {
        for place in self.places(text).into_iter().filter(|own| !is_code(own)) {
            text[place].iter_mut().filter(|byte| **byte != b'/').for_each(|byte| *byte = b'x');
        }
    }

    fn mask_text(&self, text: &mut String) {
        let mut bytes = std::mem::take(text).into_bytes();
        self.mask(&mut bytes, |_| false);
        *text = String::from_utf8_lossy(&bytes).into_owned();
    }

    pub(super) fn hide(&self, excerpt: &mut Excerpt) {
        excerpt.run = Run { command: Vec::new(), changes: Vec::new(), ..excerpt.run.clone() };
        // Paths tell of a machine's folders, and mean nothing on another.
        excerpt.run.driver_variables.retain(|own| !own.value.contains('/'));
        let run = &mut excerpt.run;
        run.driver_variables
            .iter_mut()
            .map(|own| &mut own.value)
            .chain([&mut run.os])
            .for_each(|own| self.mask_text(own));
        excerpt.devices.values_mut().for_each(|own| {
            own.properties.all.retain(|own| !TELLING_PROPERTIES.contains(&own.name))
        });
        for program in excerpt.programs.values_mut() {
            let mut names = std::collections::BTreeSet::new();
            let headers = Vec::from_iter(program.files.iter().skip(1).map(|own| own.path.clone()));
            for file in &mut program.files {
                let (original, mut targets) = (
                    file.bytes.clone(),
                    file.includes
                        .iter()
                        .map(|own| own.start as usize..own.end as usize)
                        .collect::<Vec<_>>(),
                );
                let tokens = Vec::from_iter(
                    lex::tokens(&original).into_iter().filter(|own| own.class == lex::Class::Name),
                );
                targets.sort_by_key(|own| own.start);
                let is_code = |place: &std::ops::Range<usize>| {
                    let next = tokens.get(tokens.partition_point(|own| own.end() <= place.start));
                    next.is_some_and(|own| own.start <= place.start)
                        && !targets.iter().any(|own| own.contains(&place.start))
                };
                self.mask(&mut file.bytes.0, is_code);
                names.extend(tokens.iter().map(|own| own.text.to_vec()));
                // Its folder and name, and more only to tell it from the others.
                let parts = Vec::from_iter(file.path.split('/'));
                let mut tails =
                    (0..parts.len().max(2) - 1).rev().map(|from| parts[from..].join("/"));
                file.path = tails
                    .find(|tail| {
                        headers.iter().filter(|own| Path::new(own).ends_with(tail)).count() < 2
                    })
                    .unwrap_or(file.path.clone());
                let targets = file
                    .includes
                    .iter_mut()
                    .flat_map(|own| &mut own.targets)
                    .map(|own| &mut own.name);
                targets.chain([&mut file.path]).for_each(|own| self.mask_text(own));
            }
            let options = lex::build_options(&program.build.options)
                .into_iter()
                .filter(|own| !matches!(own.0, BuildOption::IncludeFolder(_)));
            let kept = Vec::from_iter(options.map(|own| own.1)).join(&b' ');
            program.build.options = kept[..].into();
            self.mask(&mut program.build.options.0, |place| {
                names.iter().any(|own| memchr::memmem::find(own, &kept[place.clone()]).is_some())
            });
            if let Some((_, log)) = &mut program.built {
                *log = without_folders(log);
                self.mask(log, |_| false);
            }
        }
    }
}
