//! Following the zero that stood in for a suppressed load, by whole statement and whole object.

use clrewind_format::log::*;
use rustc_hash::FxHashSet;

#[derive(Default, Clone)]
pub struct Taint {
    objects: FxHashSet<ObjectId>,
    /// For each open call, whether its current statement has used such a value.
    statements: Vec<bool>,
}

impl Taint {
    /// Takes in a page, and returns the offsets of the records whose value is tainted.
    pub fn follow_page(
        &mut self,
        table: &Table,
        lengths: &Lengths,
        words: &[u32],
        recap: usize,
    ) -> FxHashSet<u32> {
        let is_fresh = self.statements.is_empty();
        let mut is_tainted = |at: usize, record: &Record| match &table[record.site].hook {
            _ if at >= recap => self.follow(table, record),
            Hook::Enter if is_fresh => self.follow(table, record),
            Hook::Write { variable, .. } => self.objects.contains(variable),
            Hook::Load(_) | Hook::Store(_) | Hook::Atomic(_) => {
                self.objects.contains(&ObjectId(record.tag))
            }
            _ => false,
        };
        lengths
            .records(words)
            .filter(|(at, record)| is_tainted(*at, record))
            .map(|(at, _)| at as u32)
            .collect()
    }

    /// Takes in a record, and tells whether its value is tainted.
    fn follow(&mut self, table: &Table, record: &Record) -> bool {
        let site = &table[record.site];
        let names_tainted = !self.objects.is_empty()
            && table[site.statement].reads.iter().any(|read| self.objects.contains(&read.variable));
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
