//! The statements, variables, types and hooks of one instrumented kernel.

use crate::words::Bytes;
use crate::{Space, enums, ids, structs};

ids! {
    /// An index into [`Table::types`].
    TypeId(u32);
    /// An index into [`Table::objects`].
    ObjectId(u32);
    /// An index into [`Table::functions`].
    FunctionId(u32);
    /// An index into [`Table::statements`].
    StatementId(u32);
    /// An index into [`Table::sites`].
    SiteId(u32);
    /// An index into [`Table::files`].
    FileId(u32);
}

impl ObjectId {
    /// What a null pointer points to.
    pub const NULL: ObjectId = ObjectId(0);
    /// An object that has no name, or that could not be told.
    pub const UNKNOWN: ObjectId = ObjectId(1);
}

structs! {
    /// What the records of a value log refer to.
    #[derive(Default)]
    pub struct Table {
        /// The source files. The first is the program's own text.
        pub files: Vec<File>,
        /// The types, laid out as the device does.
        pub types: Vec<Type>,
        /// Variables and argument memory, after [`ObjectId::NULL`] and [`ObjectId::UNKNOWN`].
        pub objects: Vec<Variable>,
        /// The functions. The first is the kernel.
        pub functions: Vec<Function>,
        /// The places where a work-item can stop.
        pub statements: Vec<Statement>,
        /// The hooks.
        pub sites: Vec<Site>,
        /// Other names that expressions may use.
        pub symbols: Vec<Symbol>,
        /// Bytes in a pointer.
        pub pointer_bytes: u32,
        /// Words in a logged offset: 2 if some object has 4 GiB or more.
        pub offset_words: u32,
        /// The constructs that run, but whose insides are not logged.
        pub gaps: Vec<Gap>,
        /// Whether the build made a `float` of each literal that would be a `double`.
        pub is_single_precision: bool,
    }

    /// A construct that is stepped over.
    pub struct Gap {
        /// Where it starts.
        pub line: Line,
        /// What it is.
        pub what: String,
    }

    /// A source file as the user wrote it.
    pub struct File {
        /// Its path; empty for the program's own text.
        pub path: String,
        /// Its text.
        pub text: Bytes,
    }

    /// A line of a source file.
    #[derive(Copy, Eq, Default)]
    pub struct Line {
        /// The file.
        pub file: FileId,
        /// The line, from 1.
        pub number: u32,
    }

    /// A type.
    pub struct Type {
        /// As the source language spells it.
        pub name: String,
        /// Its bytes.
        pub size: u64,
        /// What it is made of.
        pub shape: Shape,
    }

    /// A member of a struct or union.
    pub struct Member {
        /// Its name; empty if its own members are reached directly.
        pub name: String,
        /// Its offset.
        pub offset: u64,
        /// Its type.
        pub ty: TypeId,
    }

    /// A variable, or the memory that a kernel's pointer argument points to.
    pub struct Variable {
        /// Its name. Argument memory has the name of the parameter.
        pub name: String,
        /// Its type. Argument memory has the type of one element. An image counts as one byte a pixel.
        pub ty: TypeId,
        /// Where it lives.
        pub space: Space,
        /// What it is.
        pub role: Role,
        /// The next variable outward that is visible where this one is.
        pub outer: Option<ObjectId>,
        /// Whether the source promises not to change it.
        pub is_const: bool,
    }

    /// A function.
    pub struct Function {
        /// Its name.
        pub name: String,
        /// The type that it returns.
        pub returns: TypeId,
        /// Where its name stands.
        pub first: Line,
        /// Where it ends.
        pub last: Line,
    }

    /// A place where a work-item can stop.
    pub struct Statement {
        /// Its function.
        pub function: FunctionId,
        /// Where it starts.
        pub line: Line,
        /// The last line that it has text on, not counting the statements inside it.
        pub last_line: u32,
        /// The innermost variable that is visible.
        pub scope: Option<ObjectId>,
        /// The variables, or parts of them, whose values it names. Its hooks tell what it writes.
        pub reads: Vec<Part>,
        /// Whether it is a later part of another statement, as a loop's increment is.
        pub is_continuation: bool,
        /// A number for each loop of its function that it repeats with, the outermost first.
        pub loops: Vec<u32>,
        /// Whether it runs once in each round of the innermost of those, and so counts them.
        pub is_round: bool,
    }

    /// A variable, or a member or element of one.
    #[derive(Copy)]
    pub struct Part {
        /// The variable.
        pub variable: ObjectId,
        /// Where the part starts in it.
        pub offset: u64,
        /// The part's type.
        pub ty: TypeId,
    }

    /// One hook in the instrumented code.
    pub struct Site {
        /// The statement that it belongs to.
        pub statement: StatementId,
        /// What it records.
        pub hook: Hook,
    }

    /// How a logged value lies in memory.
    pub struct Layout {
        /// The type of the logged value.
        pub ty: TypeId,
        /// For each of its elements, the element of the vector in memory that it stands for.
        /// Empty if the value lies in memory as it is.
        pub lanes: Vec<u8>,
    }

    /// A name that is not a variable.
    pub struct Symbol {
        /// The name.
        pub name: String,
        /// What it stands for.
        pub meaning: Meaning,
    }
}

enums! {
    /// What a type is made of.
    pub enum Shape {
        /// Nothing that can be shown: `void`, an image, a sampler, an event.
        0 => Opaque,
        /// A whole number.
        1 => Int { signed: bool },
        /// An IEEE 754 number.
        2 => Float,
        /// `count` of `element`, with arithmetic by element.
        3 => Vector { element: TypeId, count: u64 },
        /// `count` of `element`.
        4 => Array { element: TypeId, count: u64 },
        /// A pointer to `target` in `space`. It is logged as a [`super::Pointer`].
        5 => Pointer { target: TypeId, space: Space },
        /// A struct or union.
        6 => Record(members: Vec<Member>),
    }

    /// What an object is.
    #[derive(Copy, Eq)]
    pub enum Role {
        /// A variable declared in a function.
        0 => Local,
        /// A function's parameter.
        1 => Parameter,
        /// A variable declared outside any function.
        2 => Program,
        /// The memory of the kernel argument at this position.
        3 => Argument(index: u32),
    }

    /// What a symbol stands for.
    pub enum Meaning {
        /// A type.
        0 => Type(ty: TypeId),
        /// An expression: the body of a macro, or an enumerator's value.
        1 => Text(text: String),
        /// A macro that is defined in several ways.
        2 => Several,
    }

    /// What a hook records. The words that follow a record's first are given in parentheses.
    pub enum Hook {
        /// The statement is about to run.
        0 => Step,
        /// The statement's function is entered.
        1 => Enter,
        /// The function returns a value of this type. (value)
        2 => Return(ty: TypeId),
        /// The statement goes on after a call.
        3 => Resume,
        /// A condition was decided; the record's tag is 1 for true.
        4 => Branch,
        /// A variable comes into being with no value.
        5 => Declare(variable: ObjectId),
        /// Part of a private `variable` is written at a fixed `offset`. (value)
        6 => Write { variable: ObjectId, offset: u64, layout: Layout },
        /// The object in the tag is read. (offset, value)
        7 => Load(layout: Layout),
        /// The object in the tag is written. (offset, value)
        8 => Store(layout: Layout),
        /// The object in the tag is changed atomically. (offset, old value, new value)
        9 => Atomic(ty: TypeId),
        /// An access of `size` bytes lay outside the object in the tag, and was suppressed.
        /// (offset as two words)
        10 => Fault { size: u64, load: bool },
        /// The work-item reached a barrier; the tag is 1 if others of its group did not.
        /// (the number of the interval that starts)
        11 => Barrier,
        /// The work-item ran out of budget.
        12 => Halt,
        /// A built-in function may have changed the object in the tag. (offset, length)
        13 => Clobber,
        /// The value that a constant starts with. Only the first work-item has these. (value)
        14 => Initial(variable: ObjectId),
        /// The image in the tag is read, or is about to be written, `at` coordinates of that type.
        /// A write goes on as a store to the pixel's number. (coordinates, value)
        15 => Pixel { at: TypeId, ty: TypeId, write: bool },
    }
}

macro_rules! index {
    ($($id:ty => $field:ident: $item:ty;)*) => {$(
        impl std::ops::Index<$id> for Table {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0 as usize]
            }
        }
    )*};
}
index! {
    TypeId => types: Type;
    ObjectId => objects: Variable;
    FunctionId => functions: Function;
    StatementId => statements: Statement;
    SiteId => sites: Site;
    FileId => files: File;
}

impl Shape {
    /// That of a scalar with this [`crate::lex::Arithmetic::kind`].
    pub fn of_kind(kind: char) -> Shape {
        if kind == 'f' { Shape::Float } else { Shape::Int { signed: kind == 'i' } }
    }
}

impl Table {
    /// The variables visible from `scope`, innermost first.
    pub fn visible(&self, scope: Option<ObjectId>) -> impl Iterator<Item = ObjectId> + '_ {
        std::iter::successors(scope, |&id| self[id].outer)
    }

    /// A line, as messages name it.
    pub fn place(&self, line: Line) -> String {
        match self[line.file].path.as_str() {
            "" => format!("line {}", line.number),
            path => format!("{path}:{}", line.number),
        }
    }
}

/// The elements that a swizzle such as `xy`, `s3A` or `odd` picks from a vector of `count`.
pub fn swizzle_lanes(letters: &str, count: u64) -> Option<Vec<u8>> {
    // The halves of three elements are taken as if there were four.
    let all = count.next_power_of_two().min(16) as u8;
    let lanes: Vec<u8> = match letters {
        "lo" => return Some((0..all / 2).collect()),
        "hi" => return Some((all / 2..all).collect()),
        "even" => return Some((0..all).step_by(2).collect()),
        "odd" => return Some((1..all).step_by(2).collect()),
        _ => match letters.strip_prefix(['s', 'S']) {
            Some(digits) => digits
                .chars()
                .map(|digit| Some(digit.to_digit(16)? as u8))
                .collect::<Option<_>>()?,
            None => letters
                .chars()
                .map(|letter| Some("xyzw".find(letter).or("rgba".find(letter))? as u8))
                .collect::<Option<_>>()?,
        },
    };
    (matches!(lanes.len(), 1..=4 | 8 | 16) && lanes.iter().all(|&lane| u64::from(lane) < count))
        .then_some(lanes)
}
