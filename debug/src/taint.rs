//! Following the zero that stood in for a suppressed load: within a work-item by whole statement and
//! whole object, and from one work-item to the others by byte.

use clrewind_format::Space;
use clrewind_format::log::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// The shared bytes that got such a value, each with the first barrier interval in which it did.
pub type Spoiled = FxHashMap<(ObjectId, u64), u32>;

#[derive(Default, Clone)]
pub struct Taint {
    objects: FxHashSet<ObjectId>,
    /// For each open call, whether its current statement has used such a value.
    statements: Vec<bool>,
    interval: u32,
    /// What the whole work-group is known to spoil.
    spoiled: Rc<Spoiled>,
    /// What this work-item spoils besides.
    pub spoils: Spoiled,
}

impl Taint {
    pub fn new(spoiled: Rc<Spoiled>) -> Taint {
        Taint { spoiled, ..Taint::default() }
    }

    /// Whether an access finds what another work-item has spoiled before a barrier.
    fn finds_spoiled(&self, table: &Table, record: &Record, ty: TypeId) -> bool {
        let start = || table.split_offset(record.words).0;
        let is_spoiled = |byte| {
            self.spoiled
                .get(&(ObjectId(record.tag), byte))
                .is_some_and(|&since| since < self.interval)
        };
        !self.spoiled.is_empty()
            && (start()..start().saturating_add(table[ty].size)).any(is_spoiled)
    }

    fn spoil(&mut self, table: &Table, record: &Record) {
        let is_shared =
            table.objects.get(record.tag as usize).is_some_and(|own| own.space != Space::Private);
        for byte in table.changed(record).filter(|_| is_shared).into_iter().flatten() {
            let key = (ObjectId(record.tag), byte);
            if self.spoiled.get(&key).is_none_or(|&since| since > self.interval) {
                self.spoils.entry(key).or_insert(self.interval);
            }
        }
    }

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
            Hook::Barrier => self.interval = record.words[0],
            _ => {}
        }
        let is_spoiled = match &site.hook {
            Hook::Load(Layout { ty, .. }) | Hook::Atomic(ty) => {
                self.finds_spoiled(table, record, *ty)
            }
            _ => false,
        };
        let Some(current) = self.statements.last_mut() else { return false };
        let tagged = ObjectId(record.tag);
        *current |= is_spoiled;
        match &site.hook {
            Hook::Step => *current = names_tainted,
            Hook::Resume => *current |= inherited || names_tainted,
            Hook::Fault { load: true, .. } => *current = true,
            Hook::Load(_) if is_spoiled || self.objects.contains(&tagged) => {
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
                self.spoil(table, record);
                return self.objects.insert(tagged) | true;
            }
            Hook::Return(_) => return *current,
            _ => {}
        }
        false
    }
}
