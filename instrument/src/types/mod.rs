//! OpenCL C's types: what they are, how they lie in memory, and how they are spelled.

mod declare;
mod export;
mod parse;

pub use export::Exporter;

use crate::ast::NodeId;
use clrewind_format::Space;
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    Int { size: u8, signed: bool },
    Float { size: u8 },
}

const SCALARS: [(&str, Scalar); 12] = [
    ("bool", Scalar::Bool),
    ("char", Scalar::Int { size: 1, signed: true }),
    ("uchar", Scalar::Int { size: 1, signed: false }),
    ("short", Scalar::Int { size: 2, signed: true }),
    ("ushort", Scalar::Int { size: 2, signed: false }),
    ("int", Scalar::Int { size: 4, signed: true }),
    ("uint", Scalar::Int { size: 4, signed: false }),
    ("long", Scalar::Int { size: 8, signed: true }),
    ("ulong", Scalar::Int { size: 8, signed: false }),
    ("half", Scalar::Float { size: 2 }),
    ("float", Scalar::Float { size: 4 }),
    ("double", Scalar::Float { size: 8 }),
];

impl Scalar {
    pub fn named(name: &str) -> Option<Scalar> {
        SCALARS.iter().find(|known| known.0 == name).map(|known| known.1)
    }

    pub fn name(self) -> &'static str {
        SCALARS.iter().find(|known| known.1 == self).map_or("int", |known| known.0)
    }

    pub fn size(self) -> u64 {
        match self {
            Scalar::Bool => 1,
            Scalar::Int { size, .. } | Scalar::Float { size } => size.into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Form {
    Void,
    Scalar(Scalar),
    Vector(Scalar, u64),
    Pointer(Rc<Ty>),
    Array(Rc<Ty>, u64),
    /// An index into [`Types::records`].
    Record(usize),
    /// Images, samplers, events, and whatever else has no bytes to log.
    Opaque,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Ty {
    pub form: Form,
    /// How it is spelled, where the form alone does not say: a typedef, a tag, an opaque type.
    pub name: Option<Rc<str>>,
    /// From an `aligned` attribute on its typedef.
    align: Option<u64>,
    pub space: Option<Space>,
    pub is_const: bool,
    is_volatile: bool,
    /// An OpenCL 2.0 atomic type, which can't be copied.
    pub is_atomic: bool,
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub ty: Ty,
}

#[derive(Debug, Clone, Default)]
pub struct Record {
    pub fields: Vec<Field>,
    size: u64,
    align: u64,
}

/// The types of one unit, with the names in scope.
pub struct Types {
    pub pointer_bytes: u64,
    pub records: Vec<Record>,
    /// Typedefs, and tags with their keyword. The innermost scope is last.
    scopes: Vec<FxHashMap<String, Ty>>,
    parsed: FxHashMap<Box<str>, Ty>,
    pub fields: FxHashMap<NodeId, Field>,
    /// Names for the debugger's expressions.
    pub named: Vec<(String, Ty)>,
    pub enumerators: Vec<(String, i128)>,
    /// Where `#pragma pack` changes, and to what.
    packings: Vec<(usize, Option<u64>)>,
}

impl From<Form> for Ty {
    fn from(form: Form) -> Ty {
        Ty {
            form,
            name: None,
            align: None,
            space: None,
            is_const: false,
            is_volatile: false,
            is_atomic: false,
        }
    }
}

impl Ty {
    pub fn scalar(name: &str) -> Ty {
        Scalar::named(name).map_or(Form::Opaque, Form::Scalar).into()
    }

    /// `count` of `scalar`, which for 1 is the scalar itself.
    pub fn vector(scalar: Scalar, count: u64) -> Ty {
        if count == 1 { Form::Scalar(scalar) } else { Form::Vector(scalar, count) }.into()
    }

    pub fn pointee(&self) -> Option<&Ty> {
        if let Form::Pointer(pointee) = &self.form { Some(pointee) } else { None }
    }

    pub fn is_image(&self) -> bool {
        let is_name =
            |word: &str| word.starts_with("image") && word.contains("d_") && word.ends_with("_t");
        self.form == Form::Opaque && self.name.iter().flat_map(|name| name.split(' ')).any(is_name)
    }

    /// Whether a value of it leads to an object.
    pub fn has_object(&self) -> bool {
        self.pointee().is_some() || self.is_image()
    }

    pub fn space(&self) -> Space {
        self.space.unwrap_or_default()
    }

    /// The type with `other`'s qualifiers added. An array's go to its elements too.
    pub fn qualified_like(mut self, other: &Ty) -> Ty {
        if let Form::Array(element, _) = &mut self.form {
            *element = Rc::new(Ty::clone(element).qualified_like(other));
        }
        Ty {
            space: other.space.or(self.space),
            is_const: self.is_const | other.is_const,
            is_volatile: self.is_volatile | other.is_volatile,
            ..self
        }
    }

    pub fn unqualified(&self) -> Ty {
        Ty { space: None, is_const: false, is_volatile: false, ..self.clone() }
    }

    /// Whether a value of it has bytes that can be logged.
    pub fn is_data(&self) -> bool {
        match &self.form {
            Form::Void | Form::Opaque => false,
            Form::Array(element, count) => *count > 0 && element.is_data(),
            _ => true,
        }
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.form, Form::Array(..) | Form::Record(_))
    }

    /// Declares `name` with this type. With an empty name, it spells the type.
    pub fn declare(&self, name: &str) -> String {
        let space = match self.space {
            Some(Space::Private) => "__private ",
            Some(Space::Global) => "__global ",
            Some(Space::Constant) => "__constant ",
            Some(Space::Local) => "__local ",
            Some(Space::Generic) | None => "",
        };
        let qualifiers = [
            space,
            if self.is_const { "const " } else { "" },
            if self.is_volatile { "volatile " } else { "" },
        ]
        .concat();
        let base = match (&self.form, &self.name) {
            (Form::Pointer(to), _) if matches!(to.form, Form::Array(..)) => {
                return to.declare(&format!("(*{qualifiers}{name})"));
            }
            (Form::Pointer(to), _) => return to.declare(&format!("*{qualifiers}{name}")),
            (Form::Array(element, 0), _) => return element.declare(&format!("{name}[]")),
            (Form::Array(element, count), _) => {
                return element.declare(&format!("{name}[{count}]"));
            }
            (_, Some(name)) => name.to_string(),
            (Form::Scalar(scalar), None) => scalar.name().to_owned(),
            (Form::Vector(scalar, count), None) => format!("{}{count}", scalar.name()),
            (Form::Void | Form::Record(_) | Form::Opaque, None) => "void".to_owned(),
        };
        format!("{qualifiers}{base} {name}").trim_end().to_owned()
    }
}

impl Types {
    pub fn size(&self, ty: &Ty) -> u64 {
        match &ty.form {
            Form::Void => 0,
            Form::Scalar(scalar) => scalar.size(),
            Form::Vector(scalar, count) => scalar.size() * count.next_power_of_two(),
            Form::Pointer(_) | Form::Opaque => self.pointer_bytes,
            Form::Array(element, count) => self.size(element).saturating_mul(*count),
            Form::Record(index) => self.records[*index].size,
        }
    }

    pub fn align(&self, ty: &Ty) -> u64 {
        ty.align
            .unwrap_or_else(|| match &ty.form {
                Form::Array(element, _) => self.align(element),
                Form::Record(index) => self.records[*index].align,
                _ => self.size(ty),
            })
            .max(1)
    }

    /// The offset and target space of each pointer inside a value of `ty`.
    pub fn pointers_in(&self, ty: &Ty) -> Vec<(u64, Space)> {
        let shifted = |inner: &[(u64, Space)], by: u64| {
            inner.iter().map(|&(offset, space)| (offset + by, space)).collect::<Vec<_>>()
        };
        match &ty.form {
            Form::Pointer(to) => vec![(0, to.space())],
            Form::Array(element, count) => {
                let inner = self.pointers_in(element);
                (0..if inner.is_empty() { 0 } else { *count })
                    .flat_map(|at| shifted(&inner, at * self.size(element)))
                    .collect()
            }
            Form::Record(index) => {
                // In a union the same bytes may be a number, which must stay as it is.
                let fields = &self.records[*index].fields;
                let is_alone = |field: &&Field| {
                    fields.iter().filter(|other| other.offset == field.offset).count() == 1
                };
                fields
                    .iter()
                    .filter(is_alone)
                    .flat_map(|field| shifted(&self.pointers_in(&field.ty), field.offset))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}
