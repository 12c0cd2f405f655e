//! Making an excerpt as small as it can be with its failure still there.

use super::cuts::Tree;
use super::symptom::Checkup;
use super::symptom::Sign;
use super::{Bundle, Symptom, Trial};
use crate::{Error, Excerpt, Result};
use clrewind_format::log::FindingKind;
use clrewind_format::*;
use clrewind_instrument::flat;
use clrewind_replay::Mishap;
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A candidate counts as hung after this long, plus what the original took several times over.
const PATIENCE: Duration = Duration::from_secs(4);
/// Candidates wait to be checked until this many have been taken in a row.
const UNCHECKED: usize = 8;

/// How large an excerpt is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct Size {
    /// The lines of its source.
    pub lines: u64,
    /// Its work-items.
    pub items: u64,
    /// The bytes of its buffers and images.
    pub bytes: u64,
}

impl Excerpt {
    fn size(&self) -> Size {
        let files = self.programs.values().flat_map(|own| &own.files);
        Size {
            lines: files
                .map(|own| own.bytes.split_inclusive(|&byte| byte == b'\n').count() as u64)
                .sum(),
            items: self.dispatches().map(|own| volume(own.range.global)).sum(),
            bytes: self.inputs.values().map(|own| own.bytes.len() as u64).sum(),
        }
    }

    fn text(&self, build: BuildId) -> String {
        self.programs[&build]
            .files
            .first()
            .map(|own| own.bytes.text().to_string())
            .unwrap_or_default()
    }

    fn drop_parameter(&mut self, kernel: &str, position: usize) {
        if self.kernels.values().any(|own| own.name == kernel) {
            self.kernels
                .values_mut()
                .filter(|own| position < own.params.len())
                .for_each(|own| _ = own.params.remove(position));
            self.dispatches_mut()
                .filter(|own| position < own.args.len())
                .for_each(|own| _ = own.args.remove(position));
            let roots = Vec::from_iter(
                self.dispatches()
                    .flat_map(Dispatch::memories)
                    .map(|own| self.memories[&own.1].root),
            );
            self.memories.retain(|_, own| roots.contains(&own.root));
            self.inputs.retain(|id, _| roots.contains(id));
        }
    }
}

struct Reducer<'a> {
    trial: Trial,
    build: BuildId,
    symptom: Symptom,
    /// What a check finds in the original; none if it can't be checked.
    findings: Option<Vec<Symptom>>,
    /// Whether clang takes the original, so that it can refuse candidates at little cost.
    is_parsed: bool,
    /// The smallest that passes every test, and then those after it that are yet to be checked.
    taken: Vec<Excerpt>,
    refused: FxHashSet<String>,
    tries: u64,
    show: &'a mut dyn FnMut(Size, u64),
}

impl Reducer<'_> {
    fn best(&self) -> &Excerpt {
        &self.taken[self.taken.len() - 1]
    }

    fn key(&self, excerpt: &Excerpt) -> String {
        let range = excerpt.dispatches().next().map(|own| own.range);
        format!(
            "{}{:?}{range:?}",
            excerpt.text(self.build),
            excerpt.programs[&self.build].build.options
        )
    }

    /// A failure of a candidate is its own affair, unless the user has had enough.
    fn tolerate<T>(&self, result: Result<Option<T>>) -> Result<Option<T>> {
        match self.trial.lab.settings.interrupt.load(Relaxed) {
            true => Err(clrewind_replay::Error::Interrupted.into()),
            false => Ok(result.ok().flatten()),
        }
    }

    /// The user's own fault must stay, and no other may come: a driver may do anything with those.
    fn is_sound(&self, excerpt: &Excerpt) -> Result<bool> {
        let Some(had) = &self.findings else { return Ok(true) };
        let checkup =
            self.tolerate(self.trial.check(excerpt, excerpt.to_scratch()?.path(), false))?;
        let Some(Checkup { findings, .. }) = checkup else { return Ok(false) };
        let is_known = |own: &Symptom| {
            own.kind == Sign::Finding(FindingKind::Nan) || had.iter().any(|old| own.continues(old))
        };
        let must_stay = had.iter().find(|own| {
            own.kind == self.symptom.kind
                || (self.symptom.kind == Sign::Failure(Mishap::Crash)
                    && own.kind == Sign::Finding(FindingKind::OutOfBounds))
        });
        Ok(findings.iter().all(is_known)
            && must_stay.is_none_or(|old| findings.iter().any(|own| own.continues(old))))
    }

    /// Checks what has been taken on trust, and goes back to the last that is sound. Tells whether all are.
    fn settle(&mut self) -> Result<bool> {
        let (mut sound, mut unsound) = (0, self.taken.len());
        let mut next = unsound - 1;
        while sound + 1 < unsound {
            if self.is_sound(&self.taken[next])? {
                sound = next
            } else {
                unsound = next
            }
            next = sound.midpoint(unsound);
        }
        let refused = self.taken.get(unsound).map(|own| self.key(own));
        self.taken = vec![self.taken.swap_remove(sound)];
        Ok(refused.map(|key| self.refused.insert(key)).is_none())
    }

    /// Takes `candidate` if it fails as the original does. Tells whether the best has changed.
    fn offer(&mut self, candidate: Excerpt) -> Result<bool> {
        self.tries += 1;
        (self.show)(self.taken[self.taken.len() - 1].size(), self.tries);
        let seen = self.tolerate(self.trial.observe(&candidate, candidate.to_scratch()?.path()))?;
        let is_finding = self.symptom.is_finding();
        let passes = match is_finding {
            true => {
                seen.is_none_or(|own| own.kind == Sign::Failure(Mishap::Crash))
                    && self.is_sound(&candidate)?
            }
            false => seen.is_some_and(|own| own.continues(&self.symptom)),
        };
        if passes {
            self.taken.truncate(if is_finding { 0 } else { usize::MAX });
            self.taken.push(candidate);
        }
        if self.taken.len() > UNCHECKED {
            self.settle()?;
        }
        Ok(passes)
    }

    /// The same for a change of source, options or range, which is never tried twice.
    fn offer_once(&mut self, candidate: Excerpt) -> Result<bool> {
        let (key, text) = (self.key(&candidate), candidate.text(self.build));
        let is_parsed = || {
            flat::is_accepted(
                &text,
                &candidate.programs[&self.build].build.options,
                &candidate.target(self.build),
            )
        };
        let is_worth_it = !self.refused.contains(&key)
            && (!self.is_parsed || text == self.best().text(self.build) || is_parsed());
        let is_taken = is_worth_it && self.offer(candidate)?;
        self.refused.extend((!is_taken).then_some(key));
        Ok(is_taken)
    }

    /// Tries ever smaller cuts, down to those that gain `least` tokens.
    fn cut_source(&mut self, least: usize) -> Result<()> {
        let (mut most, kernels) = (usize::MAX, self.best().kernels_of(self.build));
        'changed: loop {
            let text = self.best().text(self.build);
            let (tree, measure) =
                (Tree::new(&text), |own: &str| (own.lines().count(), flat::tokens(own).len()));
            let ceiling = most;
            for cut in tree.cuts.iter().filter(|own| (least..=ceiling).contains(&own.gain)) {
                let smaller = flat::tidy(&tree.apply(cut), &kernels);
                if measure(&smaller) < measure(&text) {
                    let mut candidate = self.best().clone();
                    candidate.set_source(self.build, &smaller);
                    cut.parameter.iter().for_each(|(function, position)| {
                        candidate.drop_parameter(function, *position)
                    });
                    most = cut.gain;
                    if self.offer_once(candidate)? {
                        continue 'changed;
                    }
                }
            }
            return Ok(());
        }
    }

    /// Drops ever shorter runs of lines, from a text that clang can't preprocess.
    fn cut_lines(&mut self) -> Result<()> {
        let mut length = self.best().text(self.build).lines().count();
        while length > 1 {
            length = length.div_ceil(2);
            let mut start = 0;
            loop {
                let text = self.best().text(self.build);
                let mut lines = Vec::from_iter(text.split_inclusive('\n'));
                if start >= lines.len() {
                    break;
                }
                lines.drain(start..lines.len().min(start + length));
                let mut candidate = self.best().clone();
                candidate.set_source(self.build, &lines.concat());
                start += if self.offer_once(candidate)? { 0 } else { length };
            }
        }
        Ok(())
    }

    fn cut_range(&mut self) -> Result<()> {
        'changed: loop {
            let Some(range) = self.best().dispatches().next().map(|own| own.range) else { break };
            let (item, local) = (
                self.symptom.item.filter(|&own| range.contains(own)).unwrap_or(range.offset),
                range.local_size(),
            );
            let mut all = vec![
                NdRange { offset: item, global: [1; 3], local: Some([1; 3]), ..range },
                NdRange {
                    offset: range.first_of(range.group_of(item)),
                    global: range.size_of(range.group_of(item)),
                    ..range
                },
            ];
            for d in (0..3).filter(|&d| range.global[d] > 1) {
                let (mut first, whole) = (range, range.global[d]);
                first.global[d] = if whole > local[d] {
                    (whole / local[d]).div_ceil(2) * local[d]
                } else {
                    whole.div_ceil(2)
                };
                first.local.iter_mut().for_each(|own| own[d] = own[d].min(first.global[d]));
                let mut second = first;
                second.offset[d] += whole - first.global[d];
                all.extend([first, second]);
            }
            for smaller in all.into_iter().filter(|own| volume(own.global) < volume(range.global)) {
                let mut candidate = self.best().clone();
                candidate.dispatches_mut().for_each(|own| own.range = smaller);
                if self.offer_once(candidate)? {
                    continue 'changed;
                }
            }
            break;
        }
        Ok(())
    }

    fn cut_options(&mut self) -> Result<()> {
        for at in
            (0..lex::build_options(&self.best().programs[&self.build].build.options).len()).rev()
        {
            let mut candidate = self.best().clone();
            candidate.programs.entry(self.build).and_modify(|own| {
                let kept = lex::build_options(&own.build.options)
                    .into_iter()
                    .enumerate()
                    .filter(|own| own.0 != at);
                own.build.options = Vec::from_iter(kept.map(|own| own.1.1)).join(&b' ')[..].into();
            });
            self.offer_once(candidate)?;
        }
        Ok(())
    }

    /// Zeroes what is not read, and ends each buffer after its last access. Then zeroes the rest by halves.
    fn cut_data(&mut self) -> Result<()> {
        let mut candidate = self.best().clone();
        let checkup =
            self.tolerate(self.trial.check(&candidate, candidate.to_scratch()?.path(), true))?;
        let may_shorten = self
            .findings
            .iter()
            .flatten()
            .all(|own| own.kind != Sign::Finding(FindingKind::OutOfBounds));
        for footprint in checkup.iter().flat_map(|own| &own.footprints) {
            let root = BufferId(footprint.root);
            let is_plain = candidate
                .memories
                .values()
                .all(|own| own.root != root || (own.id == root && own.image.is_none()));
            let Some((input, memory)) =
                candidate.inputs.get_mut(&root).zip(candidate.memories.get_mut(&root))
            else {
                continue;
            };
            if is_plain && may_shorten {
                let end = footprint
                    .reads
                    .iter()
                    .chain(&footprint.writes)
                    .map(|own| own.end)
                    .max()
                    .unwrap_or(0);
                memory.size = end.max(1).next_multiple_of(16).min(memory.size);
                input.bytes.truncate(memory.size as usize);
                input.unwritten.retain_mut(|own| {
                    own.end = own.end.min(memory.size);
                    !own.is_empty()
                });
            }
            let read = rangemap::RangeSet::from_iter(footprint.reads.iter().cloned());
            read.gaps(&(0..memory.size))
                .for_each(|own| input.bytes[own.start as usize..own.end as usize].fill(0));
        }
        if checkup.is_some() {
            self.offer(candidate)?;
        }
        for root in Vec::from_iter(self.best().inputs.keys().copied()) {
            let mut open = std::collections::VecDeque::from_iter(Some(
                0..self.best().inputs[&root].bytes.len(),
            ));
            for _ in 0..24 {
                let Some(span) = open.pop_front() else { break };
                let mut candidate = self.best().clone();
                let bytes = candidate
                    .inputs
                    .get_mut(&root)
                    .and_then(|own| own.bytes.get_mut(span.clone()))
                    .unwrap_or_default();
                let Some((first, last)) = bytes
                    .iter()
                    .position(|&own| own != 0)
                    .zip(bytes.iter().rposition(|&own| own != 0))
                else {
                    continue;
                };
                bytes.fill(0);
                let middle = span.start + first.midpoint(last + 1).next_multiple_of(4);
                if !self.offer(candidate)? && last - first >= 16 {
                    open.extend([span.start..middle, middle..span.end]);
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, flattened: Option<Excerpt>) -> Result<()> {
        if let Some(flattened) = &flattened
            && self.findings.as_ref().is_some_and(|own| !own.is_empty())
        {
            // Findings are told apart by their lines, which are now those of this text.
            let checkup =
                self.tolerate(self.trial.check(flattened, flattened.to_scratch()?.path(), false))?;
            self.findings = checkup.map(|own| own.findings).or(self.findings.take());
        }
        let has_source =
            flattened.map(|own| self.offer(own)).transpose()? == Some(true) && self.settle()?;
        let best = &self.taken[0];
        self.is_parsed = flat::is_accepted(
            &best.text(self.build),
            &best.programs[&self.build].build.options,
            &best.target(self.build),
        );
        let is_one_text = best.programs.len() == 1 && best.programs[&self.build].files.len() == 1;
        // Small cuts are many, so they wait until no large one is left.
        for least in [8, 1] {
            loop {
                let before = self.key(self.best());
                self.cut_range()?;
                self.cut_options()?;
                if has_source {
                    self.cut_source(least)?;
                } else if is_one_text {
                    self.cut_lines()?;
                }
                if self.settle()? && before == self.key(self.best()) {
                    break;
                }
            }
        }
        self.cut_data()?;
        self.settle().map(drop)
    }
}

impl Bundle {
    /// How large it is.
    pub fn size(&self) -> Size {
        self.excerpt.size()
    }

    /// Shrinks source, range, options and data while the failure stays, and hands `show` the size and
    /// the number of tries as it goes. An interrupt ends it with the best so far.
    pub fn reduce(&mut self, show: &mut dyn FnMut(Size, u64)) -> Result<()> {
        let symptom = self.symptom.clone().filter(|own| own.kind != Sign::Mismatch).ok_or_else(|| Error::Invalid(
            "it shows no crash, failing build, finding or difference, so there is no failure to keep\nhelp: give two `--device`s that differ, or `--test COMMAND`".into(),
        ))?;
        let (mut trial, mut original, started) =
            (self.trial()?.clone(), self.excerpt.clone(), Instant::now());
        original.steps.iter_mut().for_each(|own| own.results.clear());
        let findings = trial
            .check(&original, original.to_scratch()?.path(), false)
            .ok()
            .flatten()
            .map(|own| own.findings);
        let patience = if symptom.kind == Sign::Failure(Mishap::Hang) {
            PATIENCE
        } else {
            PATIENCE + 3 * started.elapsed()
        };
        trial.lab.settings.timeout.get_or_insert(patience);
        let undefined = findings.iter().flatten().find(|own| {
            own.kind != Sign::Finding(FindingKind::Nan) && symptom.kind == Sign::Difference
        });
        self.notes.extend(undefined.map(|own| {
            format!(
                "the kernel has a fault of its own ({}), so the drivers may both be right",
                own.kind
            )
        }));
        let (build, interrupt) = (
            original.final_builds().first().copied().unwrap_or_default(),
            trial.lab.settings.interrupt.clone(),
        );
        let mut reducer = Reducer {
            trial,
            build,
            symptom,
            findings,
            is_parsed: false,
            taken: vec![original],
            refused: FxHashSet::default(),
            tries: 0,
            show,
        };
        let flattened = self.flattened();
        let flattened = flattened
            .inspect_err(|error| {
                self.notes.push(format!("the source is not cut along its syntax tree: {error}"))
            })
            .ok();
        let flattened = flattened.map(|mut own| {
            own.steps.iter_mut().for_each(|step| step.results.clear());
            own
        });
        let ended = reducer.run(flattened);
        if interrupt.swap(false, Relaxed) {
            self.notes.push("it was interrupted, and this is the smallest so far".into());
            reducer.settle()?;
        } else {
            ended?;
        }
        let mut best = reducer.taken.swap_remove(0);
        best.run.extent = best.run.extent.replace("extracted", "reduced");
        let best = self.with_fresh_results(best)?;
        match self.trial()?.clone().diagnose(&best)? {
            Some(now) => self.symptom = Some(now),
            None => {
                self.notes.push("its last run did not fail, so the failure may come and go".into())
            }
        }
        self.excerpt = best;
        Ok(())
    }
}
