//! Hiding an excerpt's source or data, each only if its failure stays.

use super::{Bundle, Identity};
use crate::{Error, Excerpt, Result};
use clrewind_format::history::History;
use clrewind_format::lex::{self, BuildOption};
use clrewind_format::*;
use clrewind_instrument::{Typist, flat};
use std::collections::{BTreeMap, BTreeSet};

/// What may stand for the user's data, from the most telling to the least.
#[derive(Clone, Copy, PartialEq)]
enum Filler {
    /// Random floats from 0 to 1, with NaN and infinities where they were, and whole numbers below 8.
    Random,
    /// The same with whole numbers all zero.
    RandomFloats,
    /// Zeros, with NaN and infinities where they were.
    Zeros,
}

impl Filler {
    /// `size` is that of each number.
    fn fill(self, bytes: &mut [u8], (is_float, size): (bool, usize), random: &mut fastrand::Rng) {
        // Of a float: the bits of its fraction, and of its exponent.
        let (fraction, exponent) = match size {
            2 => (10, 0x1F),
            4 => (23, 0xFF),
            _ => (52, 0x7FFu64),
        };
        for number in bytes.chunks_exact_mut(size.clamp(1, 8)) {
            let bits = words::little_endian(number);
            let new = match (is_float, self) {
                (true, _) if bits >> fraction & exponent == exponent => {
                    bits >> fraction << fraction
                        | u64::from(bits << (64 - fraction) != 0) << (fraction - 1)
                }
                (true, Filler::Random | Filler::RandomFloats) => {
                    (exponent / 2 - random.u64(1..4)) << fraction | random.u64(..1 << fraction)
                }
                (false, Filler::Random) => random.u64(..8),
                _ => 0,
            };
            number.copy_from_slice(&new.to_le_bytes()[..number.len()]);
        }
        bytes.chunks_exact_mut(size.clamp(1, 8)).into_remainder().fill(0);
    }
}

/// The runs of characters that could be a name.
fn words_in(bytes: &[u8]) -> BTreeSet<&[u8]> {
    bytes
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .filter(|word| word.len() > 3)
        .collect()
}

impl Bundle {
    /// The excerpt with each program as one text with no macros, comments or unused parts.
    pub(super) fn flattened(&self) -> Result<Excerpt> {
        let (mut excerpt, file, trial) =
            (self.excerpt.clone(), self.excerpt.to_scratch()?, self.trial()?);
        let (mut replayer, finals) =
            (trial.replayer(&trial.lab.of(file.path()), 0), self.excerpt.final_builds());
        excerpt.programs.retain(|id, _| finals.contains(id));
        for id in finals {
            let first = self
                .excerpt
                .programs
                .values()
                .find(|own| !own.files.is_empty())
                .filter(|_| excerpt.programs[&id].files.is_empty());
            let options =
                lex::build_options(&first.unwrap_or(&self.excerpt.programs[&id]).build.options);
            let kept = Vec::from_iter(
                options
                    .into_iter()
                    .filter(|own| matches!(own.0, BuildOption::Other(_)))
                    .map(|own| own.1),
            );
            excerpt.set_source(id, &flat::tidy(&replayer.flatten(id)?, &excerpt.kernels_of(id)));
            excerpt
                .programs
                .entry(id)
                .and_modify(|own| own.build.options = kept.join(&b' ')[..].into());
        }
        Ok(excerpt)
    }

    /// Takes `changed` for the excerpt, and tells whether it could: whether it fails as before.
    fn adopt(&mut self, changed: Excerpt) -> Result<bool> {
        let kept = self.trial()?.clone().keeps(&changed, &self.symptom)?;
        Ok(kept.map(|symptom| (self.excerpt, self.symptom) = (changed, symptom)).is_some())
    }

    fn spoiled(&self, change: &str) -> Error {
        Error::Invalid(match &self.symptom {
            Some(own) => format!(
                "with {change}, the failure ({}) does not stay, so nothing is written",
                own.kind
            ),
            None => format!(
                "with {change}, it no longer runs cleanly to the same results, so nothing is written"
            ),
        })
    }

    /// Renames every identifier, and drops comments, macros and dead code.
    pub fn obfuscate(&mut self) -> Result<()> {
        let mut excerpt = self.flattened()?;
        for id in excerpt.final_builds() {
            let program = &excerpt.programs[&id];
            let disguised = flat::disguise(
                &program.files[0].bytes.text(),
                &program.build.options,
                &excerpt.target(id),
            );
            let (text, names) = disguised.map_err(|error| {
                Error::Invalid(format!("the source can't be obfuscated: {error}"))
            })?;
            let rename = |text: &str| {
                lex::tokens(text.as_bytes())
                    .iter()
                    .map(|own| names.get(&own.string()).cloned().unwrap_or(own.string()))
                    .collect::<Vec<_>>()
                    .join(" ")
                    .replace(" *", "*")
            };
            for kernel in excerpt.kernels.values_mut().filter(|own| own.build == id) {
                kernel.name = rename(&kernel.name);
                kernel.params.iter_mut().for_each(|own| {
                    (own.name, own.type_name) = (rename(&own.name), rename(&own.type_name))
                });
            }
            excerpt.set_source(id, &flat::tidy(&text, &excerpt.kernels_of(id)));
        }
        self.adopt(excerpt)?.then_some(()).ok_or_else(|| self.spoiled("the source obfuscated"))
    }

    /// Puts the device's binary in the place of each source, and notes what that still reveals.
    pub fn strip_source(&mut self, identity: &Identity) -> Result<()> {
        let (mut excerpt, file, mut trial) =
            (self.excerpt.clone(), self.excerpt.to_scratch()?, self.trial()?.clone());
        if trial.devices.len() > 1 || excerpt.steps.is_empty() {
            return Err(Error::Invalid("a binary shows neither a failing build nor a difference between two drivers\nhelp: `--obfuscate` hides the source as far as they allow".into()));
        }
        // Drivers put the path of their cache into what they build.
        let (cache, finals) = (tempfile::tempdir()?, excerpt.final_builds());
        trial.lab.settings.cache = Some(cache.path().to_owned());
        let (mut replayer, mut revealed) =
            (trial.replayer(&trial.lab.of(file.path()), 0), BTreeSet::new());
        let sources = Vec::from_iter(
            self.excerpt
                .programs
                .values()
                .flat_map(|own| &own.files)
                .flat_map(|own| lex::tokens(&own.bytes))
                .map(|own| own.text),
        );
        excerpt.programs.retain(|id, _| finals.contains(id));
        for (&id, program) in &mut excerpt.programs {
            let output = cache.path().join("binary");
            if let Some(failure) = replayer.build(id, Some(&output))? {
                return Err(Error::Invalid(failure));
            }
            let binary = std::fs::read(output)?;
            if !identity.learn(&Default::default()).places(&binary).is_empty() {
                self.notes
                    .push("the driver has put your name, home or host into the binary".into());
            }
            let words = words_in(&binary);
            revealed.extend(
                sources
                    .iter()
                    .filter(|own| words.contains(**own))
                    .map(|own| c_text(own))
                    .filter(|own| !lex::is_reserved(own)),
            );
            let kept = lex::build_options(&program.build.options)
                .into_iter()
                .filter(|own| matches!(own.0, BuildOption::Other(_)));
            program.build.options = Vec::from_iter(kept.map(|own| own.1)).join(&b' ')[..].into();
            program.build.devices.truncate(1);
            (program.build.code, program.files, program.binaries) =
                (Code::Binary(Vec::new()), Vec::new(), vec![binary]);
            program.built = Some((0, Vec::new()));
        }
        // Only source can be checked, so of a finding just the results can be shown to stay.
        let finding = self.symptom.take_if(|own| own.is_finding());
        self.adopt(excerpt)?.then_some(()).ok_or_else(|| self.spoiled("the device's binary"))?;
        self.notes.extend(finding.map(|own| {
            format!(
                "the finding ({}) can't be shown without source; the binary gives the same results",
                own.kind
            )
        }));
        let listed = Vec::from_iter(revealed.iter().take(40).map(String::as_str)).join(", ");
        self.notes.push(format!(
            "the binary still reveals its code to a disassembler, often as readable intermediate code, and its constants and strings, the names and types of kernels and arguments, the build options, and {} words of the source: {listed}",
            revealed.len()
        ));
        Ok(())
    }

    /// Replaces the contents of all buffers and images. Arguments that are passed by value stay.
    pub fn scrub_data(&mut self) -> Result<()> {
        let (file, mut numbers, mut typist) =
            (self.excerpt.to_scratch()?, BTreeMap::new(), Typist::default());
        let trace = Trace::open(file.path())?;
        let history = History::new(&trace)?;
        for (kernel, (index, id)) in self
            .excerpt
            .dispatches()
            .flat_map(|own| own.memories().map(|memory| (own.kernel, memory)))
        {
            let memory = history.memory(id)?;
            let number = typist
                .elements(&history, (kernel, index), memory)
                .number()
                .map_or((false, 1), |own| (own.is_float, own.size));
            numbers.entry(memory.root).or_insert(number);
        }
        for filler in [Filler::Random, Filler::RandomFloats, Filler::Zeros] {
            let (mut excerpt, mut random) = (self.excerpt.clone(), fastrand::Rng::with_seed(1));
            let number = |id: &BufferId| {
                numbers.get(&self.excerpt.memories[id].root).copied().unwrap_or((false, 1))
            };
            for (id, input) in &mut excerpt.inputs {
                filler.fill(&mut input.bytes, number(id), &mut random);
                input
                    .unwritten
                    .iter()
                    .for_each(|run| input.bytes[run.start as usize..run.end as usize].fill(0));
            }
            for step in &mut excerpt.steps {
                match &mut step.command.op {
                    Op::Write { to, .. } => {
                        filler.fill(&mut step.data, number(&to.memory), &mut random)
                    }
                    Op::Fill { to, pattern } => {
                        Filler::Zeros.fill(&mut pattern.0, number(&to.memory), &mut random)
                    }
                    _ => {}
                }
            }
            if self.adopt(self.with_fresh_results(excerpt)?)? {
                self.notes.push("the data is replaced; its sizes, the places of NaN and infinities, and arguments passed by value stay".into());
                return Ok(());
            }
        }
        Err(self.spoiled("other data"))
    }
}
