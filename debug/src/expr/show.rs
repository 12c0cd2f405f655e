//! From bytes to something to show.

use super::eval::{Evaluator, Value};
use super::number::{Number, bits};
use crate::memory::{Cell, Missing};
use crate::{Result, Shown};
use clrewind_format::log::{ObjectId, Pointer, Shape, TypeId};

impl Evaluator<'_> {
    pub fn show(&self, value: &Value) -> Result<Shown> {
        Ok(self.show_bytes(value.ty, &self.bytes(value)?))
    }

    fn missing(&self, why: Missing) -> Shown {
        Shown::Unavailable(why.explain(&self.view.group.log))
    }

    pub fn show_bytes(&self, id: TypeId, bytes: &[Cell]) -> Shown {
        let ty = &self.types[id];
        let part = |id: TypeId, offset: u64| {
            self.show_bytes(
                id,
                bytes
                    .get(offset as usize..(offset + self.types[id].size) as usize)
                    .unwrap_or_default(),
            )
        };
        let elements = |element, count: u64| {
            (0..count.min(bytes.len() as u64))
                .map(|at| part(element, at * self.types[element].size))
                .collect()
        };
        let shown = match (&ty.shape, bits(&bytes[..bytes.len().min(8)])) {
            (Shape::Opaque, _) => return Shown::Text(format!("<{}>", ty.name)),
            _ if (bytes.len() as u64) < ty.size => return self.missing(Missing::NotLogged),
            (Shape::Vector { element, count }, _) => Shown::Vector(elements(*element, *count)),
            (Shape::Array { element, count }, _) => Shown::Array(elements(*element, *count)),
            (Shape::Record(members), _) => Shown::Record(
                (members.iter().filter(|member| self.types[member.ty].size > 0))
                    .flat_map(|member| match part(member.ty, member.offset) {
                        Shown::Record(inner) if member.name.is_empty() => inner,
                        value => vec![(member.name.clone(), value)],
                    })
                    .collect(),
            ),
            (_, Err(why)) => return self.missing(why),
            (Shape::Pointer { target, .. }, Ok(bits)) => {
                return self.show_pointer(*target, self.view.group.table.pointer(bits));
            }
            (_, Ok(bits)) => Shown::of(Number::from_bits(bits, ty), ty),
        };
        match bytes.first() {
            Some(&Err(why)) if bytes.iter().all(|byte| *byte == Err(why)) => self.missing(why),
            _ => shown,
        }
    }

    fn show_pointer(&self, target: TypeId, pointer: Pointer) -> Shown {
        match pointer.object {
            ObjectId::NULL => Shown::Pointer("NULL".into(), String::new(), 0),
            ObjectId::UNKNOWN => self.missing(Missing::NoObject),
            object => Shown::Pointer(
                format!("&{}", self.view.group.spell(pointer, self.types[target].size)),
                self.view.group.table[object].name.clone(),
                pointer.offset,
            ),
        }
    }
}
