//! From bytes to something to show.

use super::eval::{Evaluator, Value};
use super::number::{Number, bits};
use crate::memory::{Cell, Missing};
use crate::{Result, Shown};
use clrewind_format::log::{ObjectId, Pointer, Role, Shape, TypeId};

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
            (_, Ok(bits)) => match Number::from_bits(bits, ty) {
                Number::Int(value) => Shown::Int(value, ty.size as u8),
                Number::Float(value) => Shown::Float(value, ty.size as u8),
            },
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
                format!("&{}", self.spell(pointer, self.types[target].size)),
                self.view.group.table[object].name.clone(),
                pointer.offset,
            ),
        }
    }

    /// The `size` bytes at `pointer`, as C would name them: `tile[3][1]`, `bodies[2].vel`.
    pub fn spell(&self, pointer: Pointer, size: u64) -> String {
        let variable = &self.view.group.table[pointer.object];
        let (mut text, mut ty, mut offset) = (variable.name.clone(), variable.ty, pointer.offset);
        let mut element = matches!(variable.role, Role::Argument(_)).then_some(ty);
        loop {
            if let Some(next) = element.take() {
                let stride = self.types[next].size.max(1) as i64;
                text += &format!("[{}]", offset.div_euclid(stride));
                (ty, offset) = (next, offset.rem_euclid(stride));
            }
            match &self.types[ty].shape {
                Shape::Array { element: next, .. }
                    if offset != 0
                        || self.types[ty].size > size
                        || self.types[*next].size == size =>
                {
                    element = Some(*next)
                }
                Shape::Record(members) if offset != 0 || self.types[ty].size > size => {
                    let holds = |member: &&clrewind_format::log::Member| {
                        (member.offset..member.offset + self.types[member.ty].size)
                            .contains(&(offset as u64))
                    };
                    let Some(member) = members.iter().find(holds) else { break };
                    text += &format!(
                        "{}{}",
                        if member.name.is_empty() { "" } else { "." },
                        member.name
                    );
                    (ty, offset) = (member.ty, offset - member.offset as i64);
                }
                _ => break,
            }
        }
        if offset == 0 {
            text
        } else {
            format!("{text} {} {} bytes", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
        }
    }
}
