//! Program-scope variables in global memory, which keep their values from one dispatch to the next.
//! No call of the API reaches them, so a kernel is added that copies them out or in.

use clrewind_format::Space;
use clrewind_format::log::{ObjectId, Role, Shape, Table, TypeId};
use std::ops::Range;

/// That kernel. Its arguments are a buffer, and an `int` that is 1 to copy into the buffer.
pub const STATICS_KERNEL: &str = "clrw_statics";

/// The variables of one program.
#[derive(Debug, Clone, Default)]
pub struct Statics {
    /// Each with its bytes in the buffer.
    pub variables: Vec<(ObjectId, Range<usize>)>,
    /// The text that defines [`STATICS_KERNEL`] after the program's own; empty if there are none.
    pub source: String,
    /// The name of one that is left out for holding a pointer, which means nothing in another build.
    pub pointer: Option<String>,
}

fn has_pointer(table: &Table, ty: TypeId) -> bool {
    match &table[ty].shape {
        Shape::Pointer { .. } | Shape::Opaque => true,
        Shape::Array { element, .. } => has_pointer(table, *element),
        Shape::Record(members) => members.iter().any(|member| has_pointer(table, member.ty)),
        _ => false,
    }
}

impl Statics {
    pub(crate) fn of(table: &Table) -> Statics {
        let (mut variables, mut copies, mut end, mut pointer) =
            (Vec::new(), String::new(), 0, None);
        for (id, own) in (0..).map(ObjectId).zip(&table.objects) {
            if (own.role, own.space, own.is_const) != (Role::Program, Space::Global, false) {
                continue;
            }
            if has_pointer(table, own.ty) {
                pointer = Some(own.name.clone());
            } else {
                let (name, size) = (&own.name, table[own.ty].size as usize);
                copies += &format!("CLRW_COPY({name}, {end}, {size})\n");
                variables.push((id, end..end + size));
                end += size;
            }
        }
        let source = include_str!("device/statics.cl").replace("/* COPIES */\n", &copies);
        Statics { source: if end > 0 { source } else { String::new() }, variables, pointer }
    }

    /// The size of the buffer.
    pub fn bytes(&self) -> usize {
        self.variables.last().map_or(0, |last| last.1.end)
    }
}
