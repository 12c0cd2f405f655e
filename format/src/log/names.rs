//! The parts of an object, as C would name them, and their values.

use super::{Member, Pointer, Role, Shape, Table, Type, TypeId};

impl Table {
    /// The `size` bytes at `pointer`: `tile[3][1]`, `bodies[2].vel`, `colour.y`.
    pub fn spell(&self, pointer: Pointer, size: u64) -> String {
        match self.part_at(pointer, size) {
            (text, _, 0) => text,
            (text, _, rest) => {
                format!("{text} {} {} bytes", if rest < 0 { '-' } else { '+' }, rest.unsigned_abs())
            }
        }
    }

    /// The smallest part that holds the `size` bytes at `pointer`: its name, its type, and where in
    /// it they start.
    pub fn part_at(&self, pointer: Pointer, size: u64) -> (String, TypeId, i64) {
        let variable = &self[pointer.object];
        let (mut text, mut ty, mut offset) = (variable.name.clone(), variable.ty, pointer.offset);
        let mut element = matches!(variable.role, Role::Argument(_)).then_some(ty);
        loop {
            if let Some(next) = element.take() {
                let stride = self[next].size.max(1) as i64;
                text += &format!("[{}]", offset.div_euclid(stride));
                (ty, offset) = (next, offset.rem_euclid(stride));
            }
            let is_part = offset != 0 || self[ty].size > size;
            match &self[ty].shape {
                Shape::Array { element: next, .. } if is_part || self[*next].size == size => {
                    element = Some(*next)
                }
                Shape::Vector { element, count }
                    if size <= self[*element].size
                        && (offset as u64) < count * self[*element].size =>
                {
                    let stride = self[*element].size as i64;
                    text += &match ["x", "y", "z", "w"].get((offset / stride) as usize) {
                        Some(letter) if *count <= 4 => format!(".{letter}"),
                        _ => format!(".s{:x}", offset / stride),
                    };
                    return (text, *element, offset % stride);
                }
                Shape::Record(members) if is_part => {
                    let holds = |member: &&Member| {
                        (member.offset..member.offset + self[member.ty].size)
                            .contains(&(offset as u64))
                    };
                    let Some(member) = members.iter().find(holds) else { break };
                    text += if member.name.is_empty() { "" } else { "." };
                    text += &member.name;
                    (ty, offset) = (member.ty, offset - member.offset as i64);
                }
                _ => break,
            }
        }
        (text, ty, offset)
    }
}

impl Type {
    /// The number that `bytes` start with, as text. Anything else is shown as its bytes.
    pub fn show(&self, bytes: &[u8]) -> String {
        let bytes = &bytes[..bytes.len().min(self.size as usize).min(16)];
        let (bits, spare) = (crate::words::little_endian(bytes), 64 - 8 * bytes.len().clamp(1, 8));
        match (&self.shape, self.size) {
            (Shape::Int { signed: true }, _) => ((bits << spare) as i64 >> spare).to_string(),
            (Shape::Int { .. }, _) => bits.to_string(),
            (Shape::Float, 2) => format!("{:?}", half::f16::from_bits(bits as u16)),
            (Shape::Float, 4) => format!("{:?}", f32::from_bits(bits as u32)),
            (Shape::Float, _) => format!("{:?}", f64::from_bits(bits)),
            _ => format!("{bytes:02x?}"),
        }
    }
}
