//! One work-item's records, with its steps, frames and faults picked out.

use clrewind_format::log::*;
use rustc_hash::FxHashSet;

/// A place where the work-item can stop.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// The offset of its record. Its state is the effect of the records before that.
    pub at: u32,
    pub statement: StatementId,
    /// An index into [`Item::frames`].
    pub frame: u32,
    /// The number of barriers that the group has passed.
    pub interval: u32,
    /// Whether it lies inside a statement, just after a call. Only `finish` stops there.
    pub is_resumption: bool,
}

/// One call of a function.
#[derive(Debug, Clone, Copy)]
pub struct Frame {
    /// The last step before the call; none for the kernel.
    pub caller: Option<usize>,
    pub first_step: usize,
    /// The offset of the record with its result.
    pub returned: Option<u32>,
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Outside { object: ObjectId, offset: i64, size: u64, load: bool },
    Budget,
}

pub struct Item {
    /// Its local linear id.
    pub index: u32,
    pub words: Vec<u32>,
    /// At least two: the kernel's entry and its end.
    pub steps: Vec<Step>,
    pub frames: Vec<Frame>,
    /// Each with the step that it follows, in order.
    pub faults: Vec<(usize, Fault)>,
    /// The records whose value was computed from a suppressed load.
    pub tainted: FxHashSet<u32>,
}

/// Follows the zero that stood in for a suppressed load, by whole statement and whole object.
#[derive(Default)]
struct Taint {
    objects: FxHashSet<ObjectId>,
    /// For each open call, whether its current statement has used such a value.
    statements: Vec<bool>,
}

impl Taint {
    /// Takes in a record, and tells whether its value is tainted.
    fn follow(&mut self, table: &Table, record: &Record) -> bool {
        let site = &table[record.site];
        let names_tainted = !self.objects.is_empty()
            && table[site.statement].reads.iter().any(|read| self.objects.contains(read));
        let inherited = self.statements.last() == Some(&true);
        match site.hook {
            Hook::Enter => self.statements.push(inherited),
            Hook::Resume => _ = self.statements.pop(),
            _ => {}
        }
        let Some(current) = self.statements.last_mut() else { return false };
        let tagged = ObjectId(record.tag);
        match &site.hook {
            Hook::Step => *current = names_tainted,
            Hook::Resume => *current |= inherited || names_tainted,
            Hook::Fault { load: true, .. } => *current = true,
            Hook::Load(_) if self.objects.contains(&tagged) => {
                *current = true;
                return true;
            }
            Hook::Declare(variable) => _ = self.objects.remove(variable),
            Hook::Write { variable, layout, .. }
                if !*current && table[layout.ty].size == table[table[*variable].ty].size =>
            {
                self.objects.remove(variable);
            }
            Hook::Write { variable, .. } if *current => {
                return self.objects.insert(*variable) | true;
            }
            Hook::Store(_) | Hook::Atomic(_) if *current => {
                return self.objects.insert(tagged) | true;
            }
            Hook::Return(_) => return *current,
            _ => {}
        }
        false
    }
}

impl Item {
    pub fn new(index: u32, words: Vec<u32>, table: &Table, lengths: &Lengths) -> Item {
        let kernel = Frame { caller: None, first_step: 0, returned: None };
        let (mut steps, mut frames, mut faults) = (Vec::<Step>::new(), vec![kernel], Vec::new());
        let (mut frame, mut interval, mut end) = (0, 0, 0);
        for (at, record) in lengths.records(&words) {
            let site = &table[record.site];
            let last = steps.len().saturating_sub(1);
            match site.hook {
                Hook::Enter if !steps.is_empty() => {
                    frame = frames.len() as u32;
                    frames.push(Frame {
                        caller: Some(last),
                        first_step: steps.len(),
                        returned: None,
                    });
                }
                Hook::Resume => {
                    frame = frames[frame as usize].caller.map_or(0, |caller| steps[caller].frame)
                }
                Hook::Return(_) => frames[frame as usize].returned = Some(at as u32),
                Hook::Barrier => interval = record.words[0],
                Hook::Halt => faults.push((last, Fault::Budget)),
                Hook::Fault { size, load } => {
                    let offset =
                        (u64::from(record.words[1]) << 32 | u64::from(record.words[0])) as i64;
                    let object = if (record.tag as usize) < table.objects.len() {
                        ObjectId(record.tag)
                    } else {
                        ObjectId::UNKNOWN
                    };
                    faults.push((last, Fault::Outside { object, offset, size, load }));
                }
                _ => {}
            }
            if matches!(site.hook, Hook::Step | Hook::Resume) {
                steps.push(Step {
                    at: at as u32,
                    statement: site.statement,
                    frame,
                    interval,
                    is_resumption: site.hook == Hook::Resume,
                });
            }
            end = (at + 1 + record.words.len()) as u32;
        }
        // A work-item that was halted or cut short has no end of its own.
        let closing_brace =
            table.statements.iter().rposition(|statement| statement.function.0 == 0).unwrap_or(0);
        while steps.len() < 2
            || steps
                .last()
                .is_some_and(|last| last.statement.0 as usize != closing_brace && last.at != end)
        {
            let statement = steps.last().map_or(StatementId(0), |last| last.statement);
            steps.push(Step {
                at: end,
                statement,
                frame: steps.last().map_or(0, |last| last.frame),
                interval,
                is_resumption: false,
            });
        }
        let mut tainted = FxHashSet::default();
        if faults.iter().any(|fault| matches!(fault.1, Fault::Outside { load: true, .. })) {
            let mut taint = Taint::default();
            tainted.extend(
                lengths
                    .records(&words)
                    .filter(|(_, record)| taint.follow(table, record))
                    .map(|(at, _)| at as u32),
            );
        }
        Item { index, words, steps, frames, faults, tainted }
    }

    /// The step in each open call at `step`, innermost first.
    pub fn stack(&self, step: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(step), |&step| {
            self.frames[self.steps[step].frame as usize].caller
        })
    }

    /// The faults of the statement that starts at `step`.
    pub fn faults_at(&self, step: usize) -> impl Iterator<Item = Fault> + '_ {
        let first = self.faults.partition_point(|fault| fault.0 < step);
        self.faults[first..].iter().take_while(move |fault| fault.0 == step).map(|fault| fault.1)
    }

    pub fn is_past_fault(&self, step: usize) -> bool {
        self.faults.first().is_some_and(|fault| fault.0 < step)
    }
}
