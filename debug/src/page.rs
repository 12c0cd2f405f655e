//! One work-item's records in one tile, with its steps and faults picked out.

use clrewind_format::log::*;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// A page's records.
pub struct Records {
    pub words: Vec<u32>,
    /// How many of the words only recap earlier pages.
    pub recap: u32,
    /// The records whose value was computed from a suppressed load.
    pub tainted: FxHashSet<u32>,
}

/// A place where the work-item can stop.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// The offset of its record. Its state is the effect of the records before that.
    pub at: u32,
    pub statement: StatementId,
    /// The index of the last step before the call of its function; none in the kernel.
    pub caller: Option<u32>,
    /// The number of calls that are open.
    pub depth: u32,
    /// The number of barriers that the group has passed.
    pub interval: u32,
    /// Whether it lies inside a statement, just after a call. Only `finish` stops there.
    pub is_resumption: bool,
    /// Whether it is the first statement of a call, or of the kernel.
    pub is_entry: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Outside { object: ObjectId, offset: i64, size: u64, load: bool },
    Budget,
}

pub struct Page {
    /// The work-item's local linear id.
    pub item: u32,
    pub tile: usize,
    pub records: Rc<Records>,
    /// The open calls' steps from the recap, and then at least one of its own.
    pub steps: Vec<Step>,
    /// The index of the first of its own, and that step's number.
    pub first: usize,
    pub first_step: u64,
    /// Whether the work-item ends in it.
    pub is_last: bool,
    /// Each with the index of the step that it follows, in order.
    faults: Vec<(usize, Fault)>,
    is_past_fault: bool,
}

impl Page {
    /// `place` is the work-item, the tile and the number of the first step.
    pub fn new(
        place: (u32, usize, u64),
        records: Rc<Records>,
        is_last: bool,
        table: &Table,
        lengths: &Lengths,
    ) -> Page {
        let (item, tile, first_step) = place;
        let (mut steps, mut faults, mut is_past_fault) = (Vec::<Step>::new(), Vec::new(), false);
        let statement = StatementId(0);
        let mut next = Step {
            at: 0,
            statement,
            caller: None,
            depth: 0,
            interval: 0,
            is_resumption: false,
            is_entry: false,
        };
        for (at, record) in lengths.records(&records.words) {
            let (site, last) = (&table[record.site], steps.len().saturating_sub(1));
            let is_own = at as u32 >= records.recap;
            match site.hook {
                Hook::Enter if !steps.is_empty() => {
                    next = Step {
                        caller: Some(last as u32),
                        depth: next.depth + 1,
                        is_entry: true,
                        ..next
                    };
                }
                Hook::Resume if is_own => {
                    let Step { caller, depth, .. } =
                        next.caller.map_or(next, |caller| steps[caller as usize]);
                    next = Step { caller, depth, is_entry: false, ..next };
                }
                Hook::Barrier => next.interval = record.words[0],
                Hook::Halt | Hook::Fault { .. } if !is_own => is_past_fault = true,
                Hook::Halt => faults.push((last, Fault::Budget)),
                Hook::Fault { size, load } => {
                    let offset =
                        (u64::from(record.words[1]) << 32 | u64::from(record.words[0])) as i64;
                    let is_known = (record.tag as usize) < table.objects.len();
                    let object = if is_known { ObjectId(record.tag) } else { ObjectId::UNKNOWN };
                    faults.push((last, Fault::Outside { object, offset, size, load }));
                }
                _ => {}
            }
            if let Hook::Step | Hook::Resume = site.hook {
                let is_resumption = matches!(site.hook, Hook::Resume);
                next.statement = site.statement;
                steps.push(Step { at: at as u32, is_resumption, ..next });
                next.is_entry = first_step == 0 && steps.len() == 1;
            }
            next.at = (at + 1 + record.words.len()) as u32;
        }
        // A work-item that was halted or cut short has no end of its own.
        let first = steps.partition_point(|step| step.at < records.recap);
        let closing_brace =
            table.statements.iter().rposition(|statement| statement.function.0 == 0);
        let is_open = |last: &Step| {
            is_last && Some(last.statement.0 as usize) != closing_brace && last.at != next.at
        };
        while steps.len() <= first + usize::from(first_step == 0)
            || steps.last().is_some_and(is_open)
        {
            let last = steps.last().unwrap_or(&next);
            steps.push(Step {
                at: next.at,
                interval: next.interval,
                is_resumption: false,
                is_entry: false,
                ..*last
            });
        }
        Page { item, tile, records, steps, first, first_step, is_last, faults, is_past_fault }
    }

    /// The faults of the statement that starts at `step`.
    pub fn faults_at(&self, step: usize) -> impl Iterator<Item = Fault> + '_ {
        let first = self.faults.partition_point(|fault| fault.0 < step);
        self.faults[first..].iter().take_while(move |fault| fault.0 == step).map(|fault| fault.1)
    }

    pub fn is_past_fault(&self, step: usize) -> bool {
        self.is_past_fault || self.faults.first().is_some_and(|fault| fault.0 < step)
    }
}
