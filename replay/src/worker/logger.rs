//! Taking value logs: how many runs they need, and what each run keeps.

use super::compiler::Variant;
use super::logbook::Logbook;
use super::verdict::{Trial, Verdict};
use super::{Failure, Result, alone};
use crate::protocol::Focus;
use clrewind_format::log::{Outcome, Tile, Tiler};
use clrewind_format::{commas, number_in, position_in, volume};
use clrewind_instrument::Backend;
use clrewind_instrument::control::{Logging, Window};
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

/// The words of the first try, the most that any run gets, and the most in one work-group's log.
const FIRST_WORDS: u64 = 32 << 20;
const RUN_WORDS: u64 = 128 << 20;
const LOG_WORDS: u64 = 4 << 30;

/// One run logs at most this many work-items, unless one work-group has more.
const RUN_ITEMS: u64 = 1 << 17;

/// One work-group's records, stored.
pub struct Records {
    pub group: u64,
    pub tiles: Vec<Tile>,
    /// The work-items whose records stop early.
    pub truncated: Vec<u32>,
}

struct Logger<'l, 't, 'a> {
    trial: &'l mut Trial<'t, 'a>,
    book: &'l mut Logbook,
    variant: Rc<Variant>,
    /// The work-items of a whole group.
    items: usize,
    /// The most words that one run gets.
    most: u64,
}

/// Writes the logs of `focus` into `book`.
pub fn log(trial: &mut Trial, book: &mut Logbook, focus: Focus) -> Result<()> {
    let started = Instant::now();
    // The header and each work-item's slack come on top of the records.
    trial.bench.warm(FIRST_WORDS + (1 << 19));
    let variant = trial.bench.variant(trial.machine, trial.compiler, &Backend::Log)?;
    trial.timing.prepare += started.elapsed().as_secs_f64();
    let (range, id) = (trial.bench.range, trial.bench.state.id);
    let (groups, items) = (range.groups(), volume(range.local_size()));
    let item = match focus {
        Focus::Item(item) if range.contains(item) && items <= 1 << 20 => item,
        Focus::Group(group) if (0..3).all(|d| group[d] < groups[d]) => range.first_of(group),
        Focus::Default | Focus::All => range.offset,
        Focus::Item(item) => {
            return Err(Failure::Fatal(format!(
                "dispatch {id} has no work-item {}",
                commas(&item)
            )));
        }
        Focus::Group(group) => {
            let (group, groups) = (commas(&group), commas(range.used(&groups)));
            return Err(Failure::Fatal(format!(
                "dispatch {id} has no work-group {group}; it has {groups} of them"
            )));
        }
    };
    let most = RUN_WORDS.min(trial.bench.most_bytes() / 4);
    let mut logger = Logger { trial, book, variant, items: items as usize, most };
    if focus == Focus::All {
        let batch = (RUN_ITEMS / items).max(1);
        return (0..volume(groups)).step_by(batch as usize).try_for_each(|first| {
            let batch = first..volume(groups).min(first + batch);
            let run = logger.first_try(batch.clone())?;
            logger.finish(batch, run, 0)
        });
    }
    let only = |item| {
        let number = number_in(groups, range.group_of(item));
        number..number + 1
    };
    if logger.log_alone(only(item))? {
        return Ok(());
    }
    let mut run = logger.first_try(only(item))?;
    let faulted = run.header.faults().filter(|_| focus == Focus::Default);
    let wanted = faulted.map_or(item, |faults| range.item_at(faults.1));
    if only(wanted) != only(item) {
        run = logger.first_try(only(wanted))?;
    }
    let group = range.group_of(wanted);
    let index =
        number_in(range.size_of(group), [0, 1, 2].map(|d| wanted[d] - range.first_of(group)[d]));
    logger.finish(only(wanted), run, index as usize)
}

/// Room for what a work-item logged once. A racy kernel may log more the next time.
fn padded(need: u64) -> u64 {
    need + need / 16 + 16
}

fn whole(rooms: impl IntoIterator<Item = u64>) -> Vec<Window> {
    rooms.into_iter().map(|room| Window { skip: 0, room: room as u32 }).collect()
}

impl Logger<'_, '_, '_> {
    fn plan(&self, groups: Range<u64>, windows: Vec<Window>) -> Result<Logging> {
        let header = self.trial.bench.header(self.trial.machine.history)?;
        Ok(Logging::new(header, groups, self.items as u32, windows))
    }

    /// Runs what is planned for the work-groups from number `first` on.
    fn launch(&mut self, mut run: Logging, first: u64, detail: &str) -> Result<Logging> {
        let (id, range) = (self.trial.bench.state.id, self.trial.bench.range);
        let first = commas(range.used(&position_in(range.groups(), first)));
        let doing = format!("logging work-group {first} of dispatch {id}{detail}");
        self.trial.run(&self.variant, &mut run.header, doing).map(|()| run)
    }

    fn run(&mut self, groups: Range<u64>, windows: Vec<Window>, detail: &str) -> Result<Logging> {
        self.launch(self.plan(groups.clone(), windows)?, groups.start, detail)
    }

    fn even_shares(&self, groups: &Range<u64>) -> Vec<Window> {
        let count = (groups.end - groups.start) * self.items as u64;
        whole((0..count).map(|_| FIRST_WORDS.min(self.most) / count))
    }

    fn first_try(&mut self, groups: Range<u64>) -> Result<Logging> {
        self.run(groups.clone(), self.even_shares(&groups), "")
    }

    /// Stores the log of a work-group that runs [`alone`], and tells whether that could be done.
    fn log_alone(&mut self, group: Range<u64>) -> Result<bool> {
        let settled = self.trial.bench.settled.take();
        let Some((variant, verdict)) = settled.filter(|own| Rc::ptr_eq(&own.0, &self.variant))
        else {
            return Ok(false);
        };
        let run = self.launch(
            self.plan(group.clone(), self.even_shares(&group))?.alone(),
            group.start,
            "",
        )?;
        let started = Instant::now();
        let stands = run.header.faults().is_none()
            && (0..self.items).all(|index| run.kept(index).1)
            && alone::agrees(self.trial, &variant.instrumented, &run, &verdict.outputs)?;
        self.trial.timing.store += started.elapsed().as_secs_f64();
        if stands {
            let records = self.pack(group, &run)?;
            self.add(&verdict, records, false)?;
            self.trial.bench.settled = Some((variant, verdict));
        }
        Ok(stands)
    }

    /// Stores `groups`, of which `first` was the first try. `wanted` is the work-item to favour.
    fn finish(&mut self, groups: Range<u64>, first: Logging, wanted: usize) -> Result<()> {
        let needs: Vec<_> = first.needs().collect();
        if (0..needs.len()).all(|index| first.kept(index).1) {
            return self.store(groups, &first, None);
        }
        let (mut rest, mut start) = (&needs[..], groups.start);
        while !rest.is_empty() {
            let mut total = 0;
            let fits = |group: &&[u64]| {
                total += group.iter().copied().map(padded).sum::<u64>();
                total <= self.most
            };
            let count = rest.chunks(self.items).take_while(fits).count();
            let (own, part) = (
                rest.split_off(..count.max(1) * self.items).unwrap_or_default(),
                start..start + count.max(1) as u64,
            );
            start = part.end;
            // The rounds of an endless loop are not worth more than one run.
            if count > 0 || first.header.halted() {
                self.in_one_run(part, own.to_vec(), wanted, None)?;
            } else if !self.in_pages(part.clone(), own, wanted)? {
                let remark = "this log needs several runs, and they differ, so it holds only what one of them does";
                self.in_one_run(part, own.to_vec(), wanted, Some(remark))?;
            }
        }
        Ok(())
    }

    fn in_one_run(
        &mut self,
        groups: Range<u64>,
        mut needs: Vec<u64>,
        wanted: usize,
        remark: Option<&str>,
    ) -> Result<()> {
        for is_last in [false, true] {
            let rooms =
                share_out(&Vec::from_iter(needs.iter().copied().map(padded)), wanted, self.most);
            let run = self.run(groups.clone(), whole(rooms.iter().copied()), "")?;
            let is_short = run
                .needs()
                .zip(rooms)
                .zip(&needs)
                .any(|((now, room), &before)| before <= room && room < now);
            if is_last || !is_short {
                return self.store(groups, &run, remark);
            }
            needs = run.needs().map(|need| 2 * need).collect();
        }
        Ok(())
    }

    /// Takes one work-group's log a window at a time. Returns false if two runs disagree.
    fn in_pages(&mut self, group: Range<u64>, needs: &[u64], wanted: usize) -> Result<bool> {
        let Trial { bench, machine, compiler, .. } = self.trial;
        self.variant = bench.variant(machine, compiler, &Backend::PagedLog)?;
        let variant = &self.variant.clone();
        // The first try counts in 32 bits.
        let needs: Vec<_> = match needs.iter().any(|&need| need >= 0xffff_0000) {
            true => self.first_try(group.clone())?.needs().collect(),
            false => needs.to_vec(),
        };
        let quotas = share_out(&needs, wanted, LOG_WORDS);
        let inputs: Vec<_> =
            self.book.inputs(self.trial, variant).into_iter().map(<[u8]>::to_vec).collect();
        let inputs: Vec<_> = inputs.iter().map(Vec::as_slice).collect();
        let mut tiler = Tiler::new(&variant.instrumented.table, &inputs);
        let (mut first, mut skip, mut sums) = (0, 0, None);
        loop {
            let (mut windows, mut left, mut end) =
                (vec![Window::default(); self.items], self.most, first);
            while end < self.items && left > 0 {
                let skip = if end == first { skip } else { 0 };
                windows[end] = Window { skip, room: (quotas[end] - skip).min(left) as u32 };
                (left, end) = (left - u64::from(windows[end].room), end + 1);
            }
            let reach = windows[end - 1].skip + u64::from(windows[end - 1].room);
            let done =
                100 * (quotas[..first].iter().sum::<u64>() + skip) / quotas.iter().sum::<u64>();
            let run = self.run(group.clone(), windows, &format!(", {done}% done"))?;
            let now: Vec<_> = run.sums().collect();
            if !run.needs().eq(needs.iter().copied())
                || *sums.get_or_insert_with(|| now.clone()) != now
            {
                return Ok(false);
            }
            let (goes_on, started) = (reach < quotas[end - 1], Instant::now());
            let rest = self.trial.bench.control(&run.header, |bytes| {
                let items: Vec<_> = (first..end)
                    .map(|index| run.words_of(bytemuck::cast_slice(bytes), index))
                    .collect();
                Ok(tiler.store(&mut self.book.writer, first as u32, &items, goes_on)?)
            })?;
            self.trial.timing.store += started.elapsed().as_secs_f64();
            let next = if goes_on { (end - 1, reach - rest as u64) } else { (end, 0) };
            if next == (first, skip) {
                return Ok(false);
            }
            (first, skip) = next;
            if first == self.items {
                let truncated =
                    (0..).zip(needs.iter().zip(&quotas)).filter(|(_, (need, quota))| quota < need);
                let truncated = truncated.map(|item| item.0).collect();
                let records = Records { group: group.start, tiles: tiler.tiles, truncated };
                return self.close(vec![records], &run, None).map(|()| true);
            }
        }
    }

    fn store(&mut self, groups: Range<u64>, run: &Logging, remark: Option<&str>) -> Result<()> {
        let records = self.pack(groups, run)?;
        self.close(records, run, remark)
    }

    fn pack(&mut self, groups: Range<u64>, run: &Logging) -> Result<Vec<Records>> {
        let (started, range) = (Instant::now(), self.trial.bench.range);
        let inputs = self.book.inputs(self.trial, &self.variant);
        let records = self.trial.bench.control(&run.header, |bytes| {
            let store = |(group, first): (u64, usize)| {
                let own = first
                    ..first + volume(range.size_of(position_in(range.groups(), group))) as usize;
                let items: Vec<_> = own
                    .clone()
                    .map(|index| run.words_of(bytemuck::cast_slice(bytes), index))
                    .collect();
                let mut tiler = Tiler::new(&self.variant.instrumented.table, &inputs);
                tiler.store(&mut self.book.writer, 0, &items, false)?;
                let truncated =
                    own.filter(|&index| !run.kept(index).1).map(|index| (index - first) as u32);
                Ok(Records { group, tiles: tiler.tiles, truncated: truncated.collect() })
            };
            groups.zip((0..).step_by(self.items)).map(store).collect()
        })?;
        self.trial.timing.store += started.elapsed().as_secs_f64();
        Ok(records)
    }

    fn close(&mut self, records: Vec<Records>, run: &Logging, remark: Option<&str>) -> Result<()> {
        let idle =
            Logging::new(self.trial.bench.header(self.trial.machine.history)?, 0..0, 0, Vec::new());
        let mut verdict = self.trial.judge(&self.variant, &run.header, Some(idle.header))?;
        verdict.remarks.extend(remark.map(str::to_owned));
        self.add(
            &verdict,
            records,
            run.header.halted() && self.trial.bench.setup.budget.is_some(),
        )?;
        let is_settled = verdict.outcome == Outcome::Identical
            && remark.is_none()
            && run.header.diverged().is_none()
            && alone::is_transparent(self.trial, &self.variant.instrumented);
        self.trial.bench.settled = is_settled.then(|| (self.variant.clone(), verdict));
        Ok(())
    }

    fn add(&mut self, verdict: &Verdict, records: Vec<Records>, is_rationed: bool) -> Result<()> {
        let started = Instant::now();
        self.book.add(self.trial, &self.variant, verdict, records, is_rationed)?;
        self.trial.timing.store += started.elapsed().as_secs_f64();
        Ok(())
    }
}

/// Room for what each work-item `needs`, within `most` words. Where that is too little, the
/// `wanted` one gets up to half, and the longest of the others are cut to the same length.
fn share_out(needs: &[u64], wanted: usize, most: u64) -> Vec<u64> {
    let others = |cap: u64| {
        let others = needs.iter().enumerate().filter(|need| need.0 != wanted);
        others.map(|need| *need.1.min(&cap)).fold(0, u64::saturating_add)
    };
    let own = needs[wanted].min(most.saturating_sub(others(u64::MAX)).max(most / 2));
    let cap = (0..40).rev().fold(0, |cap, bit| {
        if others(cap | 1 << bit) <= most - own { cap | 1 << bit } else { cap }
    });
    needs
        .iter()
        .enumerate()
        .map(|(at, &need)| if at == wanted { own } else { need.min(cap) })
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_wanted_work_item_is_cut_last() {
        assert_eq!(super::share_out(&[0, 1600], 0, 1 << 20), [0, 1600]);
        assert_eq!(
            super::share_out(&[256, 1 << 20, 1 << 20, 1 << 20], 3, 10_000),
            [256, 2372, 2372, 5000]
        );
    }
}
