//! The log's types, and those that expressions make from them.

use clrewind_format::Space;
use clrewind_format::lex::{self, Arithmetic};
use clrewind_format::log::{Meaning, Shape, Table, Type, TypeId};
use rustc_hash::FxHashMap;

const SCALARS: [(&str, u64, Shape); 11] = [
    ("char", 1, Shape::Int { signed: true }),
    ("uchar", 1, Shape::Int { signed: false }),
    ("short", 2, Shape::Int { signed: true }),
    ("ushort", 2, Shape::Int { signed: false }),
    ("int", 4, Shape::Int { signed: true }),
    ("uint", 4, Shape::Int { signed: false }),
    ("long", 8, Shape::Int { signed: true }),
    ("ulong", 8, Shape::Int { signed: false }),
    ("half", 2, Shape::Float),
    ("float", 4, Shape::Float),
    ("double", 8, Shape::Float),
];

/// The names of the standard header that expressions commonly use.
const CONSTANTS: [(&str, &str); 16] = [
    ("true", "1"),
    ("false", "0"),
    ("NULL", "0"),
    ("NAN", "(0.0f/0.0f)"),
    ("INFINITY", "(1.0f/0.0f)"),
    ("INT_MAX", "2147483647"),
    ("INT_MIN", "(-2147483647-1)"),
    ("UINT_MAX", "4294967295u"),
    ("LONG_MAX", "9223372036854775807l"),
    ("ULONG_MAX", "18446744073709551615ul"),
    ("UCHAR_MAX", "255"),
    ("FLT_MAX", "3.40282347e38f"),
    ("FLT_MIN", "1.17549435e-38f"),
    ("FLT_EPSILON", "1.1920929e-7f"),
    ("M_PI_F", "3.14159274f"),
    ("M_PI", "3.141592653589793"),
];

pub struct Types {
    all: Vec<Type>,
    /// Those made here, by name.
    made: FxHashMap<String, TypeId>,
    symbols: FxHashMap<String, Meaning>,
    pointer_bytes: u64,
    /// Whether a literal such as `0.1` is a `float`.
    pub is_single_precision: bool,
}

impl std::ops::Index<TypeId> for Types {
    type Output = Type;
    fn index(&self, id: TypeId) -> &Type {
        &self.all[id.0 as usize]
    }
}

impl Types {
    pub fn new(table: &Table) -> Types {
        let constants = CONSTANTS
            .iter()
            .map(|(name, text)| (name.to_string(), Meaning::Text(text.to_string())));
        let symbols = constants
            .chain(table.symbols.iter().map(|symbol| (symbol.name.clone(), symbol.meaning.clone())))
            .collect();
        Types {
            all: table.types.clone(),
            made: FxHashMap::default(),
            symbols,
            pointer_bytes: table.pointer_bytes.into(),
            is_single_precision: table.is_single_precision,
        }
    }

    fn make(&mut self, name: String, size: u64, shape: Shape) -> TypeId {
        *self.made.entry(format!("{name} {shape:?}")).or_insert_with(|| {
            self.all.push(Type { name, size, shape });
            TypeId(self.all.len() as u32 - 1)
        })
    }

    /// The scalar of this size and shape.
    pub fn scalar(&mut self, size: u64, shape: Shape) -> TypeId {
        let name = SCALARS
            .iter()
            .find(|known| (known.1, &known.2) == (size, &shape))
            .map_or("?", |known| known.0);
        self.make(name.into(), size, shape)
    }

    /// One pixel of an image, whose value only the device can tell.
    pub fn pixel(&mut self) -> TypeId {
        self.make("pixel".into(), 1, Shape::Opaque)
    }

    pub fn int(&mut self, size: u64, signed: bool) -> TypeId {
        self.scalar(size, Shape::Int { signed })
    }

    pub fn size_t(&mut self, signed: bool) -> TypeId {
        self.int(self.pointer_bytes, signed)
    }

    /// `count` of `element`, which for 1 is the element itself.
    pub fn vector(&mut self, element: TypeId, count: u64) -> TypeId {
        let Type { name, size, .. } = &self[element];
        if count == 1 {
            element
        } else {
            self.make(
                format!("{name}{count}"),
                size * count.next_power_of_two(),
                Shape::Vector { element, count },
            )
        }
    }

    pub fn array(&mut self, element: TypeId, count: u64) -> TypeId {
        self.make(
            format!("{}[{count}]", self[element].name),
            self[element].size.saturating_mul(count),
            Shape::Array { element, count },
        )
    }

    pub fn pointer(&mut self, target: TypeId, space: Space) -> TypeId {
        let name = &self[target].name;
        let name = name
            .find('[')
            .map_or(format!("{name} *"), |at| format!("{}(*){}", &name[..at], &name[at..]));
        self.make(name, self.pointer_bytes, Shape::Pointer { target, space })
    }

    /// The element and count of a vector, or a scalar and 1. None for what is not arithmetic.
    pub fn lanes(&self, id: TypeId) -> Option<(TypeId, u64)> {
        match self[id].shape {
            Shape::Vector { element, count } => Some((element, count)),
            Shape::Int { .. } | Shape::Float => Some((id, 1)),
            _ => None,
        }
    }

    /// The body of a macro or the value of an enumerator.
    pub fn text_of(&self, name: &str) -> Option<&str> {
        if let Some(Meaning::Text(text)) = self.symbols.get(name) { Some(text) } else { None }
    }

    /// Whether it is a macro, an enumerator or a type that has several definitions.
    pub fn is_ambiguous(&self, name: &str) -> bool {
        self.symbols.get(name) == Some(&Meaning::Several)
    }

    /// A built-in type, a typedef, or a tag with its keyword.
    pub fn named(&mut self, name: &str) -> Option<TypeId> {
        match (name, self.symbols.get(name)) {
            (_, Some(Meaning::Type(id))) => return Some(*id),
            ("bool", _) => return Some(self.make(name.into(), 1, Shape::of_kind('u'))),
            ("void", _) => return Some(self.make(name.into(), 0, Shape::Opaque)),
            ("size_t" | "uintptr_t", _) => return Some(self.size_t(false)),
            ("ptrdiff_t" | "intptr_t", _) => return Some(self.size_t(true)),
            _ => {}
        }
        let Arithmetic { kind, bytes, count } = lex::arithmetic(name)?;
        let element = self.scalar(bytes, Shape::of_kind(kind));
        Some(self.vector(element, count))
    }
}
