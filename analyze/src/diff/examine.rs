//! From an element that differs to the statement at which the two sides part.

use super::{Diff, Difference, Kind};
use crate::Result;
use crate::lab::Live;
use clrewind_debug::{LogSource, Nature, Parting, Sides};
use clrewind_format::elements::Differing;
use clrewind_format::log::{Hook, Outcome, Query};
use clrewind_format::{DispatchId, Op, commas, volume};
use clrewind_replay::{DeviceChoice, Replayer};

/// A dispatch that is shorter than this is run again and again, to see whether it differs from itself.
/// Of a longer one, its logged run is the second sample.
const SHORT_SECONDS: f64 = 0.1;

impl Difference {
    pub(super) fn place(&mut self, parting: Parting) {
        let Parting { stack, text, disagreement, operands, notes, .. } = parting;
        if let Some(at) = stack.first() {
            (self.item, self.file, self.line) =
                (Some(at.item), Some(at.file.clone()), Some(at.line));
        }
        (self.stack, self.text, self.operands, self.result) =
            (stack, Some(text), operands, disagreement.map(|own| own.what));
        self.notes.extend(notes);
    }

    fn excuse(&mut self, kind: Kind, reason: String) {
        self.kind = kind;
        self.notes.push(reason);
    }
}

impl Diff<'_> {
    pub(super) fn sides<'s>(&self, [a, b]: &'s mut [Live; 2], dispatch: DispatchId) -> Sides<'s> {
        Sides { sources: [a, b], dispatch, tolerance: self.tolerance }
    }

    /// The statement that stores the first element that differs. Most kernels' work-items store the
    /// element with their own number, and trying that first saves a search.
    pub(super) fn store(
        &self,
        lives: &mut [Live; 2],
        dispatch: DispatchId,
        found: &Differing,
    ) -> Result<Option<Parting>> {
        let command =
            self.history.schedule().nth(self.survey.dispatch(dispatch)?.position).transpose()?;
        let range = command
            .and_then(|own| if let Op::Dispatch(own) = own.op { Some(own.range) } else { None })
            .unwrap_or_default();
        let guess = (found.element < volume(range.global)).then(|| range.item_at(found.element));
        Ok(self
            .sides(lives, dispatch)
            .store((found.argument as u32, found.span.clone().into()), guess)?)
    }

    /// Finds out whether a difference in results is a driver's, and with `is_deep` where it begins.
    pub(super) fn examine(
        &self,
        devices: [Option<&DeviceChoice>; 2],
        leader: &mut Replayer,
        difference: &mut Difference,
        (found, seconds): (Differing, f64),
        is_deep: bool,
    ) -> Result<()> {
        let dispatch = DispatchId(difference.dispatch.unwrap_or(0));
        let (lab, _file) = self.lab.pinned((self.history, self.survey), dispatch, leader)?;
        let mut lives = devices.map(|device| Live::new(&lab, device, dispatch));
        let varies =
            |side: usize| format!("its runs on {} differ from each other", ["A", "B"][side]);
        for (side, live) in
            lives.iter_mut().enumerate().filter(|_| seconds < SHORT_SECONDS || !is_deep)
        {
            if live.varies()? {
                difference.excuse(Kind::Nondeterministic, varies(side));
                return Ok(());
            }
        }
        let Some(store) =
            is_deep.then(|| self.store(&mut lives, dispatch, &found)).transpose()?.flatten()
        else {
            difference
                .notes
                .extend(is_deep.then(|| "no work-item stores it through that argument".into()));
            return Ok(());
        };
        if let Some(side) = store.outcomes.iter().position(|&own| own == Outcome::Nondeterministic)
        {
            difference.excuse(Kind::Nondeterministic, varies(side));
            return Ok(());
        }
        let (item, line) = store.stack.first().map(|at| (at.item, at.line)).unwrap_or_default();
        let used = item.iter().rposition(|&id| id != 0).unwrap_or(0);
        difference
            .notes
            .push(format!("work-item {} stores it, at line {line}", commas(&item[..=used])));
        // Hooks can keep an optimiser from its fault, so ever fewer are tried.
        let spared = ["", "with no variables logged", "with only stores logged"];
        for (sparing, spared) in (0..).zip(spared) {
            lives.iter_mut().filter(|_| sparing > 0).for_each(|live| live.spare(sparing));
            let parting = self.sides(&mut lives, dispatch).follow(item, false);
            let Some(parting) = parting.inspect_err(|_| difference.place(store.clone()))? else {
                continue;
            };
            let is_faithful = !parting.outcomes.contains(&Outcome::Mismatch);
            match parting.disagreement.as_ref().map(|own| own.nature) {
                Some(Nature::Order) => difference.excuse(Kind::Nondeterministic, "it depends on the order in which work-items get to an atomic function".into()),
                Some(Nature::Garbage) if sparing == 0 => difference.excuse(Kind::Unwritten, "it comes from memory that nothing wrote; `clrewind check` tells whether that is used".into()),
                _ if parting.outcomes.contains(&Outcome::Fault) => difference.notes.push("the kernel goes outside an object, so any result is allowed; see `clrewind check`".into()),
                _ if sparing > 0 => difference.notes.push(format!("the difference shows only {spared}, so its cause is this statement or one before it")),
                _ if !is_faithful => difference.notes.push("logging changes one side's results, so the plain runs may part elsewhere".into()),
                _ => difference.is_certain = true,
            }
            difference.place(parting);
            return Ok(());
        }
        difference.notes.push(match store.outcomes.contains(&Outcome::Fault) {
            true => "the kernel goes outside an object, and the two sides agree once that is suppressed; see `clrewind check`".into(),
            false => "any logging makes the difference vanish, as it can with an optimiser's fault, so only the statement that stores is known".into(),
        });
        difference.place(store);
        Ok(())
    }

    /// Looks for a work-item that goes another way, in a dispatch whose results differ only slightly.
    pub(super) fn changed_branch(
        &self,
        devices: [Option<&DeviceChoice>; 2],
        leader: &mut Replayer,
        dispatch: DispatchId,
    ) -> Result<Option<Difference>> {
        let kernel = self.survey.dispatch(dispatch)?.kernel;
        let parsed = clrewind_instrument::describe(self.history, kernel);
        if parsed.is_some_and(|own| own.table.sites.iter().all(|site| site.hook != Hook::Branch)) {
            return Ok(None);
        }
        let (lab, _file) = self.lab.pinned((self.history, self.survey), dispatch, leader)?;
        let mut lives = devices.map(|device| Live::new(&lab, device, dispatch));
        let [a, b] = lives.each_mut().map(|live| live.search(dispatch, &Query::Paths));
        let (a, b) = (a?, b?);
        let Some(first) = a.hits.items.iter().zip(&b.hits.items).position(|(a, b)| a != b) else {
            return Ok(None);
        };
        let items =
            (first as u64 * a.hits.count..volume(a.range.global)).take(a.hits.count as usize);
        let mut partings = items
            .map(|number| self.sides(&mut lives, dispatch).follow(a.range.item_at(number), true));
        let Some(parting) = partings.find_map(Result::transpose).transpose()? else {
            return Ok(None);
        };
        let (kind, message) = match parting.follows_noise {
            true => (
                Kind::Rounding,
                "rounding changes a branch, and the results stay within the tolerance",
            ),
            false => (
                Kind::Branch,
                "a work-item goes another way, though the results are within the tolerance",
            ),
        };
        let mut difference = Difference::new(
            kind,
            (Some(dispatch.0), Some(&self.history.kernel(kernel)?.name)),
            message.into(),
        );
        difference.place(parting);
        Ok(Some(Difference { is_certain: true, ..difference }))
    }
}
