//! Types as the table of a value log has them.

use super::{Form, Scalar, Ty, Types};
use crate::unit::TAG_PREFIX;
use clrewind_format::log::{Member, Shape, Type, TypeId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Exporter {
    ids: FxHashMap<Ty, TypeId>,
    exported: Vec<Ty>,
}

impl Exporter {
    pub fn id(&mut self, ty: &Ty) -> TypeId {
        *self.ids.entry(ty.unqualified()).or_insert_with_key(|ty| {
            self.exported.push(ty.clone());
            TypeId(self.exported.len() as u32 - 1)
        })
    }

    /// Describes every type that has an id, and those that they are made of.
    pub fn finish(mut self, types: &Types) -> Vec<Type> {
        let mut described = Vec::new();
        while let Some(ty) = self.exported.get(described.len()).cloned() {
            let shape = match &ty.form {
                Form::Void | Form::Opaque => Shape::Opaque,
                Form::Scalar(Scalar::Bool) => Shape::Int { signed: false },
                Form::Scalar(Scalar::Int { signed, .. }) => Shape::Int { signed: *signed },
                Form::Scalar(Scalar::Float { .. }) => Shape::Float,
                Form::Vector(scalar, count) => {
                    Shape::Vector { element: self.id(&Ty::vector(*scalar, 1)), count: *count }
                }
                Form::Array(element, count) => {
                    Shape::Array { element: self.id(element), count: *count }
                }
                Form::Pointer(target) => {
                    Shape::Pointer { target: self.id(target), space: target.space() }
                }
                Form::Record(index) => {
                    let member = |field: &super::Field| Member {
                        name: field.name.clone(),
                        offset: field.offset,
                        ty: self.id(&field.ty),
                    };
                    Shape::Record(types.records[*index].fields.iter().map(member).collect())
                }
            };
            let mut name = ty.declare("").replace("__private ", "");
            if let Some((before, after)) = name.split_once(TAG_PREFIX) {
                name = format!(
                    "{before}{{...}}{}",
                    after.trim_start_matches(|c: char| c.is_ascii_digit())
                );
            }
            described.push(Type { name, size: types.size(&ty), shape });
        }
        described
    }
}
