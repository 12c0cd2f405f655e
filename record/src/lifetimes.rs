//! Which objects the program still holds.

use clrewind_format::api::Class;
use clrewind_format::{BufferId, Call, Leak, Object, StackId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Lifetimes {
    /// The references to each, and where it was made.
    held: FxHashMap<(Class, u64), (i64, StackId)>,
    /// SVM and USM, which have no references, and whether the program must free each.
    pub allocations: FxHashMap<BufferId, bool>,
}

impl Lifetimes {
    pub fn follow(&mut self, call: &Call) {
        call.references(|class, id, change| {
            let references = &mut self.held.entry((class, id)).or_insert((0, call.stack)).0;
            *references += change;
            if *references <= 0 || id == 0 {
                self.held.remove(&(class, id));
            }
        });
    }

    pub fn is_live(&self, object: &Object) -> bool {
        match object {
            Object::Memory(memory) => {
                self.held.contains_key(&(Class::Memory, memory.id.0))
                    || self.allocations.contains_key(&memory.id)
            }
            Object::Kernel(kernel) => self.held.contains_key(&(Class::Kernel, kernel.id.0)),
            _ => true,
        }
    }

    pub fn leaks(&self) -> Vec<Leak> {
        let mut counts = BTreeMap::<_, u64>::new();
        self.held.iter().for_each(|((class, _), (_, stack))| {
            *counts.entry((class.name(), *stack)).or_default() += 1
        });
        let owed = self.allocations.values().filter(|&&is_owed| is_owed).count() as u64;
        counts.extend((owed > 0).then_some((("allocation", StackId(0)), owed)));
        counts
            .into_iter()
            .map(|((class, stack), count)| Leak { class: class.into(), count, stack })
            .collect()
    }
}
