//! The type of a buffer's elements, where only the kernel's source can tell it.

use crate::Instrumented;
use clrewind_format::elements::Elements;
use clrewind_format::history::History;
use clrewind_format::{BuildId, KernelId, Memory};
use rustc_hash::FxHashMap;

/// Finds the [`Elements`] of arguments, and asks clang only once for each kernel, where it must.
#[derive(Default)]
pub struct Typist {
    kernels: FxHashMap<(BuildId, String), Option<Instrumented>>,
}

impl Typist {
    /// The elements of `memory` as the kernel's argument at `index`. With no clang, a struct's are bytes.
    pub fn elements(
        &mut self,
        history: &History,
        (id, index): (KernelId, usize),
        memory: &Memory,
    ) -> Elements {
        let kernel = history.kernel(id).ok();
        let param = kernel.and_then(|kernel| kernel.params.get(index));
        if let Some(found) = param.and_then(|own| Elements::recorded(&own.name, param, memory)) {
            return found;
        }
        let parsed = kernel.and_then(|own| {
            self.kernels
                .entry((own.build, own.name.clone()))
                .or_insert_with(|| crate::describe(history, id))
                .as_ref()
        });
        let object = parsed.and_then(|own| Some((own, &own.table[own.argument(index)?])));
        let name = object
            .map(|own| own.1.name.clone())
            .or(param.map(|own| own.name.clone()))
            .unwrap_or(format!("arg{index}"));
        match (Elements::recorded(&name, param, memory), object) {
            (Some(found), _) => found,
            (None, Some((parsed, object))) => {
                let is_bytes = parsed.table[object.ty].size <= 1;
                let stored = parsed.stored.get(index).copied().flatten().filter(|_| is_bytes);
                Elements::of_type(&name, parsed.table.types.clone(), stored.unwrap_or(object.ty))
            }
            (None, None) => Elements::of_bytes(&name),
        }
    }
}
