//! Which of the host's commands are sure to end before which.
//!
//! Commands are dealt into chains in which each follows the one before, so that all that a command
//! follows is one number for each chain. What the host has waited for comes before all that is later.

use clrewind_format::history::History;
use clrewind_format::{Command, CommandId, Op, Queue, QueueId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// A command's place in its chain, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tick {
    pub chain: usize,
    place: u64,
}

/// A command, with all that it follows.
#[derive(Clone)]
pub struct Clock {
    pub tick: Tick,
    past: Rc<Vec<u64>>,
}

fn has(past: &[u64], tick: Tick) -> bool {
    past.get(tick.chain).is_some_and(|&place| place >= tick.place)
}

fn add(past: &mut Vec<u64>, tick: Tick) {
    past.resize(past.len().max(tick.chain + 1), 0);
    past[tick.chain] = past[tick.chain].max(tick.place);
}

impl Clock {
    fn ticks(&self) -> impl Iterator<Item = Tick> + '_ {
        self.past
            .iter()
            .enumerate()
            .map(|(chain, &place)| Tick { chain, place })
            .filter(|own| own.place > 0)
    }
}

#[derive(Default)]
pub struct Order {
    /// The commands that some other waits for.
    awaited: FxHashSet<CommandId>,
    events: FxHashMap<CommandId, Clock>,
    /// For each queue, the last command that all later ones follow, and those since.
    queues: FxHashMap<QueueId, (Option<Clock>, Vec<Clock>)>,
    /// The length of each chain, how much of it the host has waited for, and those that it has all of.
    lengths: Vec<u64>,
    host: Vec<u64>,
    idle: Vec<usize>,
}

impl Order {
    pub fn new(awaited: FxHashSet<CommandId>) -> Order {
        Order { awaited, ..Order::default() }
    }

    /// Whether the host has waited for it, and so every later command follows it.
    pub fn is_past(&self, tick: Tick) -> bool {
        has(&self.host, tick)
    }

    pub fn follows(&self, later: &Clock, tick: Tick) -> bool {
        self.is_past(tick)
            || has(&later.past, tick)
            || (later.tick.chain == tick.chain && later.tick.place >= tick.place)
    }

    /// Takes in the next command of the schedule. [`Order::end`] must follow.
    pub fn begin(&mut self, history: &History, command: &Command) -> Clock {
        let is_in_order = history.queue(command.queue).is_ok_and(Queue::is_in_order);
        let (barrier, since) = self.queues.entry(command.queue).or_default();
        let waits_for_all =
            matches!(command.op, Op::Marker | Op::Barrier) && command.waits.is_empty();
        let events = command.waits.iter().filter_map(|id| self.events.get(id));
        let before: Vec<_> =
            barrier.iter().chain(since.iter().filter(|_| waits_for_all)).chain(events).collect();
        let last =
            before.iter().map(|own| own.tick).find(|own| self.lengths[own.chain] == own.place);
        let chain = last.map(|own| own.chain).or_else(|| {
            std::iter::from_fn(|| self.idle.pop())
                .find(|&chain| self.host[chain] == self.lengths[chain])
        });
        let chain = chain.unwrap_or(self.lengths.len());
        self.lengths.resize(self.lengths.len().max(chain + 1), 0);
        self.lengths[chain] += 1;
        let (tick, mut past) = (
            Tick { chain, place: self.lengths[chain] },
            before.first().map(|own| own.past.clone()).unwrap_or_default(),
        );
        for (at, own) in before.iter().enumerate() {
            let is_known = at == 0 || Rc::ptr_eq(&own.past, &before[0].past);
            for earlier in own.ticks().take(if is_known { 0 } else { usize::MAX }).chain([own.tick])
            {
                if earlier.chain != chain && !has(&past, earlier) {
                    add(Rc::make_mut(&mut past), earlier);
                }
            }
        }
        // The many that follow a barrier can then share its past.
        if command.op == Op::Barrier && !is_in_order {
            add(Rc::make_mut(&mut past), tick);
        }
        let clock = Clock { tick, past };
        if waits_for_all {
            since.clear();
        }
        match command.queue {
            QueueId(0) => {}
            _ if is_in_order || command.op == Op::Barrier => *barrier = Some(clock.clone()),
            _ => since.push(clock.clone()),
        }
        self.events.extend(self.awaited.contains(&command.id).then(|| (command.id, clock.clone())));
        clock
    }

    pub fn end(&mut self, command: &Command, clock: &Clock) {
        if command.blocking || command.queue == QueueId(0) {
            for tick in clock.ticks().chain([clock.tick]) {
                if !has(&self.host, tick) {
                    add(&mut self.host, tick);
                    self.idle.push(tick.chain);
                }
            }
        }
    }
}
