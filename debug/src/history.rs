//! Every value that an expression takes.

use crate::access::Home;
use crate::expr::Evaluator;
use crate::inside::{Inside, Subject};
use crate::memory::View;
use crate::spot::Spot;
use crate::{Direction, Location, Result, Shown};
use std::collections::VecDeque;

/// A history holds at most this many values, of about this many bytes together.
const MOST_VALUES: usize = 10_000;
const MOST_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct History {
    /// Each with the step that gave it. Of too many, those around the current step.
    pub values: VecDeque<(Location, Shown)>,
    /// How many came before the current step.
    pub past: usize,
    /// Whether earlier and later ones are left out.
    pub is_cut: [bool; 2],
    /// Whether other work-groups write it too.
    pub is_contested: bool,
}

impl History {
    /// Returns whether there is room for more, of `bytes` each.
    fn add(&mut self, at: Location, value: Shown, is_past: bool, bytes: u64) -> bool {
        let most = most(bytes);
        self.is_cut[1] = self.values.len() >= most;
        if !self.is_cut[1] {
            self.values.push_back((at, value));
            self.past += usize::from(is_past);
        }
        if self.past > most / 2 {
            self.values.pop_front();
            (self.past, self.is_cut[0]) = (self.past - 1, true);
        }
        !self.is_cut[1]
    }
}

fn most(bytes: u64) -> usize {
    MOST_VALUES.min((MOST_BYTES / bytes.max(1)) as usize).max(2)
}

impl Inside {
    /// For a place in memory, every write to it: this work-item's, and the whole group's if they
    /// share it. For any other expression, each change in this work-item.
    pub fn history(&mut self, text: &str) -> Result<History> {
        let (subject, here, mut history) =
            (self.subject(text)?, self.spot.clone(), History::default());
        let (group, now) = (&here.group, here.mark());
        let places = match subject {
            Subject::Places(places) => places,
            Subject::Expression(expr) => {
                let (mut spot, mut last) = (Spot::start(group, now.item)?, None::<Shown>);
                let mut cause = spot.clone();
                loop {
                    if let Some(value) = spot.value_of(&expr, &mut self.types)?
                        && last.replace(value.clone()).is_none_or(|last| !last.is_same(&value))
                        && !history.add(
                            cause.locate(cause.statement()),
                            value,
                            spot.number() <= here.number(),
                            64,
                        )
                    {
                        return Ok(history);
                    }
                    cause = spot.clone();
                    if !spot.advance(Direction::Forward)? {
                        return Ok(history);
                    }
                }
            }
        };
        let size = places.iter().map(|place| self.types[place.1].size).max().unwrap_or(0);
        // Those before now and those after, each kept short from its far end.
        let (mut earlier, mut later) = (Vec::new(), Vec::new());
        for (pointer, ty) in places {
            let Some(target) = group.target(pointer, self.types[ty].size) else { continue };
            let is_private = matches!(target.home, Home::Private(_));
            history.is_contested |= group.writers_query(&target).is_some()
                && group.extent(target.object).is_none()
                && here.view().is_contested(&target)?;
            let tiles =
                if is_private { group.tiles_of(now.item) } else { 0..group.log.tiles.len() };
            let (own, most) = (now.tile as usize, most(size));
            let sides =
                [Vec::from_iter((tiles.start..=own).rev()), Vec::from_iter(own + 1..tiles.end)];
            for (side, tiles) in sides.into_iter().enumerate() {
                for tile in tiles {
                    if is_private && [&earlier, &later][side].len() > most {
                        break;
                    }
                    for write in group.writes(tile, is_private.then_some(now.item), &target)? {
                        let list = if write.mark < now { &mut earlier } else { &mut later };
                        list.push((write, pointer, ty));
                    }
                    earlier.sort_by_key(|own| std::cmp::Reverse(own.0.mark));
                    // A declaration counts only where it has ended the last value.
                    let last = earlier.first().map(|own| own.0.mark);
                    earlier.retain(|own| !own.0.is_declaration() || Some(own.0.mark) == last);
                    later.retain(|own| !own.0.is_declaration());
                    later.sort_by_key(|own| own.0.mark);
                    [&mut earlier, &mut later].into_iter().for_each(|list| list.truncate(most + 1));
                }
            }
        }
        earlier.pop_if(|own| own.0.is_declaration());
        for (write, pointer, ty) in earlier.into_iter().rev().chain(later) {
            let (view, size) = (View { group, now: write.mark }, self.types[ty].size);
            let Some(target) = group.target(pointer, size) else { continue };
            let is_whole = target.bytes.clone().all(|byte| write.cell(byte).is_some());
            let mut cells = if is_whole {
                vec![Err(crate::Missing::Outside); size as usize]
            } else {
                view.read(pointer, size)?
            };
            write.apply(&target, &mut cells);
            let (value, spot) = (
                Evaluator { view, scope: None, types: &mut self.types }.show_bytes(ty, &cells),
                Spot::before(group, write.mark)?,
            );
            if !history.add(spot.locate(spot.statement()), value, write.mark < now, size) {
                break;
            }
        }
        Ok(history)
    }
}
