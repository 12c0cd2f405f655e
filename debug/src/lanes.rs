//! The same point in other work-items, and one expression across the work-group.
//!
//! Two steps are the same point if they are of the same statement, in the same round of each loop
//! around it, in the same calls. Counting visits would pair different rounds once paths part.

use crate::inside::Inside;
use crate::spot::Spot;
use crate::{Direction, Result, Shown};
use clrewind_format::log::StatementId;
use rustc_hash::FxHashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The branch where paths parted is looked for among at most this many steps back.
const REMEMBERED_STEPS: usize = 1 << 19;

#[derive(Default)]
struct Frame {
    /// The point of its call, and of its last step.
    called_at: u64,
    last: u64,
    /// The rounds so far of each loop that it is in.
    rounds: Vec<(u32, u64)>,
}

/// Follows a work-item from its entry.
struct Walk {
    spot: Spot,
    frames: Vec<Frame>,
    has_begun: bool,
}

impl Walk {
    fn new(entry: Spot) -> Walk {
        Walk { spot: entry, frames: Vec::new(), has_begun: false }
    }

    /// Moves on, and returns a number for the point that it is then at.
    fn next(&mut self) -> Result<Option<u64>> {
        if std::mem::replace(&mut self.has_begun, true) && !self.spot.advance(Direction::Forward)? {
            return Ok(None);
        }
        let (step, statement) = (self.spot.step(), self.spot.statement());
        let called_at = self.frames.last().map_or(0, |frame| frame.last);
        self.frames
            .resize_with(step.depth as usize + 1, || Frame { called_at, ..Frame::default() });
        let frame = &mut self.frames[step.depth as usize];
        // A loop's test is logged under the statement that starts the loop, which is outside it.
        if !step.is_resumption {
            let common = frame
                .rounds
                .iter()
                .zip(&statement.loops)
                .take_while(|(own, number)| own.0 == **number)
                .count();
            frame.rounds.truncate(common);
            frame.rounds.extend(statement.loops[common..].iter().map(|&number| (number, 0)));
            frame
                .rounds
                .last_mut()
                .into_iter()
                .for_each(|own| own.1 += u64::from(statement.is_round));
        }
        let after = if step.is_resumption { frame.last } else { 0 };
        let point = (frame.called_at, after, step.statement, &frame.rounds);
        frame.last = BuildHasherDefault::<DefaultHasher>::default().hash_one(point);
        Ok(Some(frame.last))
    }
}

/// How one work-item got to a step.
struct Path {
    point: u64,
    /// How often it had been at that point before, as `goto` allows, and at that statement.
    repeats: usize,
    visits: usize,
    /// The points on the way, each with its step and statement; the older ones are last.
    way: [FxHashMap<u64, (u64, StatementId)>; 2],
}

fn is_alike(a: &Spot, b: &Spot) -> bool {
    (a.step().statement, a.step().is_resumption) == (b.step().statement, b.step().is_resumption)
}

impl Path {
    fn to(here: &Spot, remembers: bool) -> Result<Path> {
        let (mut walk, mut way) =
            (Walk::new(Spot::start(&here.group, here.item())?), <[FxHashMap<_, _>; 2]>::default());
        let (mut visits, mut repeats, mut last) = (0, 0, None);
        while let Some(point) = walk.next()? {
            if is_alike(&walk.spot, here) {
                repeats = if last.replace(point) == Some(point) { repeats + 1 } else { 0 };
                if walk.spot.number() >= here.number() {
                    break;
                }
                visits += 1;
            }
            if way[0].len() >= REMEMBERED_STEPS / 2 {
                way = [Default::default(), std::mem::take(&mut way[0])];
            }
            way[0].extend(
                remembers.then(|| (point, (walk.spot.number(), walk.spot.step().statement))),
            );
        }
        Ok(Path { point: last.unwrap_or(0), repeats, visits, way })
    }

    /// The same point in the work-item that starts at `entry`, or else the last statement that the
    /// two have in common.
    fn follow(&self, entry: Spot) -> Result<Result<Spot, Option<StatementId>>> {
        let (mut walk, mut repeats, mut common) = (Walk::new(entry.clone()), 0..self.repeats, None);
        while let Some(point) = walk.next()? {
            if point == self.point && repeats.next().is_none() {
                return Ok(Ok(walk.spot));
            }
        }
        walk = Walk::new(entry);
        while let (false, Some(point)) = (self.way[0].is_empty(), walk.next()?) {
            common = common.max(self.way.iter().find_map(|way| way.get(&point)).copied());
        }
        Ok(Err(common.map(|common| common.1)))
    }
}

/// The same point as `here` in the work-item that starts at `entry`, else its visit of that number.
pub fn counterpart(here: &Spot, mut entry: Spot) -> Result<Option<Spot>> {
    let path = Path::to(here, false)?;
    if let Ok(spot) = path.follow(entry.clone())? {
        return Ok(Some(spot));
    }
    let mut visits = 0..path.visits;
    while !is_alike(&entry, here) || visits.next().is_some() {
        if !entry.advance(Direction::Forward)? {
            return Ok(None);
        }
    }
    Ok(Some(entry))
}

/// What one work-item has at the current point.
pub enum Lane {
    Value(Shown),
    /// It does not get here. It last was on this path at that statement.
    Elsewhere(Option<StatementId>),
}

impl Inside {
    /// An expression in each work-item of the group, by local linear id.
    pub fn lanes(&mut self, text: &str) -> Result<Vec<Lane>> {
        let (expr, here) = (self.parse(text)?, self.spot.clone());
        let mut own = self.evaluator(self.frame);
        let ty = own.evaluate(&expr)?.ty;
        if self.types[ty].size > 256 {
            return crate::invalid("that value is too large for a grid; name a part of it");
        }
        let (path, scope) = (Path::to(&here, true)?, self.statement(self.frame).scope);
        let lane = |item| match path.follow(Spot::start(&here.group, item)?)? {
            Ok(spot) => {
                let mut evaluator =
                    crate::expr::Evaluator { scope, ..spot.evaluator(&mut self.types) };
                let value = evaluator.evaluate(&expr)?;
                Ok(Lane::Value(evaluator.show(&value)?))
            }
            Err(parting) => Ok(Lane::Elsewhere(parting)),
        };
        (0..here.group.items()).map(lane).collect()
    }
}

/// Work-items by local linear id, in runs: `0-3, 8`.
pub fn runs(items: &[u32], name: impl Fn(u32) -> String) -> String {
    let runs = items.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{} to {}", name(*first), name(*last)),
        _ => name(run[0]),
    });
    let runs: Vec<_> = runs.take(7).collect();
    runs[..runs.len().min(6)].join("; ") + if runs.len() > 6 { "; ..." } else { "" }
}
