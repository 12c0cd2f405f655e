//! The elements of a kernel's buffers and images, by the types that they really have.

use crate::compare::{Comparison, Noise, Number, Pattern, Tolerance};
use crate::log::*;
use crate::{Image, Memory, Param, Space, lex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ops::Range;

/// How one argument differs between two runs, by more than the tolerance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Differing {
    /// The argument's position.
    pub argument: usize,
    /// Its name.
    pub arg: String,
    /// The index of the first element that differs.
    pub element: u64,
    /// That element on each side.
    pub values: [Value; 2],
    /// The first number in it that differs, as C names it, and its value on each side.
    pub number: [String; 3],
    /// That number's bytes, or in an image its pixel.
    pub span: Range<u64>,
    /// How many elements differ, and how many there are.
    pub counts: [u64; 2],
}

impl std::fmt::Display for Differing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Differing { arg, counts: [count, all], .. }, [name, a, b]) = (self, &self.number);
        write!(f, "`{arg}` differs in {count} of {all} elements, first {name}: {a} against {b}")
    }
}

/// The elements of one argument.
pub struct Elements {
    /// Its only object is the argument.
    table: Table,
    pattern: Pattern,
    extent: Option<[u64; 3]>,
}

/// The types of `count` numbers, the last of which is that of them all.
fn numbers((shape, size): (Shape, u64), count: u64) -> Vec<Type> {
    let all = Shape::Vector { element: TypeId(0), count };
    let vector = Type { name: String::new(), size: size * count.next_power_of_two(), shape: all };
    [Type { name: String::new(), size, shape }]
        .into_iter()
        .chain((count > 1).then_some(vector))
        .collect()
}

/// Those of a type such as `float4*`. A kernel may store anything through a pointer to bytes.
fn declared(name: &str) -> Option<Vec<Type>> {
    let own = lex::arithmetic(name.strip_suffix('*')?).filter(|own| own.bytes > 1)?;
    Some(numbers((Shape::of_kind(own.kind), own.bytes), own.count))
}

fn json(table: &Table, ty: TypeId, bytes: &[u8]) -> Value {
    let part = |ty, offset: u64| json(table, ty, bytes.get(offset as usize..).unwrap_or_default());
    match &table[ty].shape {
        Shape::Vector { element, count } | Shape::Array { element, count } => {
            (0..*count).map(|at| part(*element, at * table[*element].size)).collect()
        }
        Shape::Record(members) => {
            members.iter().map(|own| (own.name.clone(), part(own.ty, own.offset))).collect()
        }
        _ => {
            let text = table[ty].show(bytes).to_lowercase();
            let number = serde_json::from_str(&text).ok().filter(Value::is_number);
            number.unwrap_or(text.into())
        }
    }
}

/// An argument's value, by the name of its type, or else its bytes.
pub fn value_of(name: &str, bytes: &[u8]) -> Value {
    match declared(&format!("{name}*")) {
        Some(types) => json(
            &Table { types: types.clone(), ..Table::default() },
            TypeId(types.len() as u32 - 1),
            bytes,
        ),
        None => bytes.into(),
    }
}

impl Elements {
    fn new(name: String, types: Vec<Type>, ty: TypeId, extent: Option<[u64; 3]>) -> Elements {
        let object = Variable {
            name,
            ty,
            space: Space::Global,
            role: Role::Argument(0),
            outer: None,
            is_const: false,
        };
        let table = Table { types, objects: vec![object], ..Table::default() };
        Elements { pattern: table.pattern(ty), table, extent }
    }

    fn of_numbers(name: &str, types: Vec<Type>, extent: Option<[u64; 3]>) -> Elements {
        let ty = TypeId(types.len() as u32 - 1);
        Elements::new(name.into(), types, ty, extent)
    }

    /// Those that the recording tells by itself: an image's pixels, or the numbers that `param` points to.
    pub fn recorded(name: &str, param: Option<&Param>, memory: &Memory) -> Option<Elements> {
        let pixels = |image: Image| {
            let (shape, size) = image.number();
            let most = image.pixel_bytes.max(size);
            let mut types = numbers((shape, size), (image.pixel_bytes / size).clamp(1, 4));
            types.last_mut().into_iter().for_each(|all| all.size = all.size.min(most));
            types
        };
        let types = memory.image.map(pixels).or_else(|| declared(&param?.type_name))?;
        Some(Elements::of_numbers(name, types, memory.image.map(|own| own.extent)))
    }

    /// Those of the type `ty` among `types`.
    pub fn of_type(name: &str, types: Vec<Type>, ty: TypeId) -> Elements {
        Elements::new(name.into(), types, ty, None)
    }

    /// Those of a buffer whose type is unknown.
    pub fn of_bytes(name: &str) -> Elements {
        Elements::of_numbers(name, numbers((Shape::Int { signed: false }, 1), 1), None)
    }

    /// The argument's name.
    pub fn name(&self) -> &str {
        &self.table.objects[0].name
    }

    /// Its first number.
    pub fn number(&self) -> Option<&Number> {
        self.pattern.numbers.first()
    }

    /// Whether any of its numbers can differ by rounding.
    pub fn has_floats(&self) -> bool {
        self.pattern.numbers.iter().any(|own| own.is_float)
    }

    /// Compares the bytes from `start` on of the argument at this position.
    pub fn compare(
        &self,
        (argument, start): (usize, u64),
        [a, b]: [&[u8]; 2],
        tolerance: Tolerance,
    ) -> (Option<Differing>, Noise) {
        let (size, object) = (self.pattern.size, ObjectId(0));
        let (before, own) = (vec![0; start as usize % size], &self.table[object]);
        let [a, b] = [a, b].map(|bytes| {
            if before.is_empty() {
                std::borrow::Cow::from(bytes)
            } else {
                [&before, bytes].concat().into()
            }
        });
        let Comparison { count, first, noise } = self.pattern.compare(&a, &b, tolerance);
        let describe = |number: Number| {
            let offset = start - before.len() as u64 + number.offset as u64;
            let (element, pointer) =
                (offset / size as u64, Pointer { object, offset: offset as i64 });
            let (name, ty, _) = self.table.part_at(pointer, number.size as u64);
            let pixel = self.extent.map(|_| {
                self.table.spell_in(Pointer { object, offset: element as i64 }, 1, self.extent)
            });
            let name = pixel
                .map_or(name.clone(), |pixel| pixel + name.split_once(']').map_or("", |own| own.1));
            let [x, y] = [&a, &b].map(|bytes| self.table[ty].show(&bytes[number.offset..]));
            Differing {
                argument,
                arg: own.name.clone(),
                element,
                values: [&a, &b]
                    .map(|bytes| json(&self.table, own.ty, &bytes[number.offset / size * size..])),
                number: [name, x, y],
                span: if self.extent.is_some() {
                    element..element + 1
                } else {
                    offset..offset + number.size as u64
                },
                counts: [count, a.len().div_ceil(size) as u64],
            }
        };
        (first.map(describe), noise)
    }
}
