//! One step of one work-item, and getting from there to its other steps.

use crate::access::Mark;
use crate::group::Group;
use crate::memory::View;
use crate::page::{Page, Step};
use crate::{Direction, Result, StepIndex};
use clrewind_format::log::{Record, Statement};
use std::rc::Rc;

#[derive(Clone)]
pub struct Spot {
    pub group: Rc<Group>,
    pub page: Rc<Page>,
    /// An index into the page's steps, past its recap.
    pub index: usize,
}

impl Spot {
    fn first_in(group: &Rc<Group>, item: u32, tile: usize) -> Result<Spot> {
        let page = group.page(item, tile)?;
        Ok(Spot { group: group.clone(), index: page.first, page })
    }

    /// The kernel's entry, in the work-item with this local linear id.
    pub fn start(group: &Rc<Group>, item: u32) -> Result<Spot> {
        Spot::first_in(group, item, group.tiles_of(item).start)
    }

    /// The last step at or before a record.
    pub fn before(group: &Rc<Group>, mark: Mark) -> Result<Spot> {
        let spot = Spot::first_in(group, mark.item, mark.tile as usize)?;
        let after = spot.page.steps.partition_point(|step| step.at <= mark.at);
        Ok(Spot { index: after.saturating_sub(1).max(spot.index), ..spot })
    }

    /// A step of the same work-item; its last, if it has no such step.
    pub fn at(&self, step: StepIndex) -> Result<Spot> {
        let tiles = self.group.tiles_of(self.item());
        let earlier =
            self.group.log.tiles[tiles.clone()].partition_point(|tile| tile.first_step <= step.0);
        let spot = Spot::first_in(&self.group, self.item(), tiles.start + earlier.max(1) - 1)?;
        let index = spot.index.saturating_add((step.0 - spot.page.first_step) as usize);
        Ok(Spot { index: index.min(spot.page.steps.len() - 1), ..spot })
    }

    pub fn end(&self) -> Result<Spot> {
        self.at(StepIndex(u64::MAX))
    }

    /// Moves by one step. Returns false at the start or the end.
    #[inline]
    pub fn advance(&mut self, direction: Direction) -> Result<bool> {
        match direction {
            Direction::Forward if self.index + 1 < self.page.steps.len() => self.index += 1,
            Direction::Backward if self.index > self.page.first => self.index -= 1,
            Direction::Forward if self.page.is_last => return Ok(false),
            Direction::Backward if self.page.first_step == 0 => return Ok(false),
            Direction::Forward => {
                *self = Spot::first_in(&self.group, self.item(), self.page.tile + 1)?
            }
            Direction::Backward => {
                self.page = self.group.page(self.item(), self.page.tile - 1)?;
                self.index = self.page.steps.len() - 1;
            }
        }
        Ok(true)
    }

    pub fn item(&self) -> u32 {
        self.page.item
    }

    /// The work-item's global id.
    pub fn id(&self) -> [u64; 3] {
        self.group.log.item_at(self.item())
    }

    pub fn number(&self) -> u64 {
        self.page.first_step + (self.index - self.page.first) as u64
    }

    pub fn is_end(&self) -> bool {
        self.page.is_last && self.index + 1 == self.page.steps.len()
    }

    #[inline]
    pub fn step(&self) -> &Step {
        &self.page.steps[self.index]
    }

    pub fn statement(&self) -> &Statement {
        &self.group.table[self.step().statement]
    }

    /// Whether a breakpoint on its statement stops here.
    pub fn is_visit(&self) -> bool {
        let repeats =
            || self.index > 0 && self.page.steps[self.index - 1].statement == self.step().statement;
        !(self.step().is_resumption || self.is_end() && repeats())
    }

    pub fn mark(&self) -> Mark {
        let Step { interval, at, .. } = *self.step();
        Mark { interval, item: self.item(), tile: self.page.tile as u32, at }
    }

    pub fn view(&self) -> View<'_> {
        View { group: &self.group, now: self.mark() }
    }

    /// The offsets of the records from this step to the next.
    pub fn span(&self) -> std::ops::Range<u32> {
        let next = self.page.steps.get(self.index + 1);
        self.step().at..next.map_or(self.page.records.words.len() as u32, |next| next.at)
    }

    /// Those records, each with its offset.
    pub fn records(&self) -> impl Iterator<Item = (u32, Record<'_>)> {
        let span = self.span();
        let words = &self.page.records.words[span.start as usize..span.end as usize];
        self.group.lengths.records(words).map(move |(at, record)| (span.start + at as u32, record))
    }

    /// The step in each open call, innermost first.
    pub fn stack(&self) -> impl Iterator<Item = &Step> {
        std::iter::successors(Some(self.step()), |step| self.page.steps.get(step.caller? as usize))
    }

    /// Moves back from inside a statement to its start.
    pub fn rewound(mut self) -> Result<Spot> {
        let depth = self.step().depth;
        while (self.step().is_resumption || self.step().depth > depth)
            && self.advance(Direction::Backward)?
        {}
        Ok(self)
    }
}
