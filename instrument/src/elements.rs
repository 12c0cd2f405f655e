//! The elements of a kernel's buffers and images, by the types that they really have.

use crate::Instrumented;
use clrewind_format::compare::{Comparison, Noise, Pattern, Tolerance};
use clrewind_format::history::History;
use clrewind_format::log::*;
use clrewind_format::{BuildId, Image, KernelId, Memory, Space};
use rustc_hash::FxHashMap;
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
    let own =
        clrewind_format::lex::arithmetic(name.strip_suffix('*')?).filter(|own| own.bytes > 1)?;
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

    fn of_numbers(name: String, types: Vec<Type>, extent: Option<[u64; 3]>) -> Elements {
        let ty = TypeId(types.len() as u32 - 1);
        Elements::new(name, types, ty, extent)
    }

    /// The argument's name.
    pub fn name(&self) -> &str {
        &self.table.objects[0].name
    }

    /// Its first number.
    pub fn number(&self) -> Option<&clrewind_format::compare::Number> {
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
        let describe = |number: clrewind_format::compare::Number| {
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
        let pixels = |image: Image| {
            let (count, mut types) = (image.pixel_bytes / image.number().1, Vec::new());
            types.extend(numbers(image.number(), count.clamp(1, 4)));
            types
                .last_mut()
                .into_iter()
                .for_each(|all| all.size = all.size.min(image.pixel_bytes.max(image.number().1)));
            types
        };
        let (plain, extent) = (
            memory.image.map(pixels).or_else(|| declared(&param?.type_name)),
            memory.image.map(|own| own.extent),
        );
        if let (Some(types), Some(param)) = (&plain, param) {
            return Elements::of_numbers(param.name.clone(), types.clone(), extent);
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
        match (plain, object) {
            (None, Some((parsed, object))) => {
                let is_bytes = parsed.table[object.ty].size <= 1;
                let ty = parsed
                    .stored
                    .get(index)
                    .copied()
                    .flatten()
                    .filter(|_| is_bytes)
                    .unwrap_or(object.ty);
                Elements::new(name, parsed.table.types.clone(), ty, None)
            }
            (plain, _) => Elements::of_numbers(
                name,
                plain.unwrap_or_else(|| numbers((Shape::Int { signed: false }, 1), 1)),
                extent,
            ),
        }
    }
}
