//! What a kernel stores through each argument, which may be declared as bytes and cast.
//!
//! It follows the names that hold pointers' objects, with no regard to order.

use super::Lowerer;
use crate::types::{Form, Ty};
use clrewind_format::log::TypeId;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Flows {
    /// For each name, those that get its object.
    onward: FxHashMap<String, Vec<String>>,
    stores: FxHashMap<String, Vec<Ty>>,
}

impl Flows {
    pub fn add(&mut self, to: &str, from: &str) {
        let from = from.trim_start_matches("CLRW_MOVED(").split(',').next().unwrap_or_default();
        self.onward.entry(from.to_owned()).or_default().push(to.to_owned());
    }

    pub fn store(&mut self, object: &str, ty: &Ty) {
        let ty = if let Form::Vector(scalar, _) | Form::Scalar(scalar) = ty.form {
            Ty::vector(scalar, 1)
        } else {
            ty.unqualified()
        };
        let through = format!("store {object}");
        self.add(&through, object);
        self.stores.entry(through).or_default().push(ty);
    }
}

/// The name for a function's parameter.
pub fn parameter(function: usize, at: usize) -> String {
    format!("parameter {function} {at}")
}

impl Lowerer<'_> {
    /// For each argument, the one type of number or struct that is stored through it, if there is one.
    pub fn stored_types(&mut self) -> Vec<Option<TypeId>> {
        let flows = std::mem::take(&mut self.flows);
        let stored = |at| {
            let (mut open, mut seen, mut types) =
                (vec![parameter(0, at)], FxHashSet::default(), FxHashSet::default());
            while let Some(name) = open.pop() {
                types.extend(flows.stores.get(&name).into_iter().flatten());
                open.extend(
                    flows
                        .onward
                        .get(&name)
                        .into_iter()
                        .flatten()
                        .filter(|own| seen.insert(*own))
                        .cloned(),
                );
            }
            types.iter().next().filter(|_| types.len() == 1).map(|ty| self.exporter.id(ty))
        };
        (0..self.arguments.len()).map(stored).collect()
    }
}
