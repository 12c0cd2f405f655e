//! A recorded call's arguments, as values.

use super::names::{self, Flags};
use super::{Class, Func, Kind, Returns};
use crate::Call;
use std::fmt;

/// One argument or result.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// A number.
    Number(i128),
    /// A constant, flags, an object or a pointer, by name.
    Name(String),
    /// A string that the program passed.
    Text(String),
    /// Several values.
    List(Vec<Value>),
    /// A null pointer, or an object that the recording never saw made.
    Null,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Number(number) => number.fmt(f),
            Value::Name(name) => name.fmt(f),
            Value::Text(text) => write!(f, "{text:?}"),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
            }
            Value::Null => f.write_str("NULL"),
        }
    }
}

fn object(class: Class, id: u64) -> Value {
    if id == 0 { Value::Null } else { Value::Name(format!("{} {id}", class.name())) }
}

fn constant(value: u64) -> Value {
    Value::Name(names::constant(value as u32))
}

fn list(words: &mut impl Iterator<Item = u64>, item: impl Fn(usize, u64) -> Value) -> Value {
    match words.next().unwrap_or(0) {
        0 => Value::Null,
        count => Value::List(
            words.take(count as usize).enumerate().map(|(at, word)| item(at, word)).collect(),
        ),
    }
}

impl Call {
    /// The function called; none if only a later release knows it.
    pub fn func(&self) -> Option<Func> {
        Func::from_code(self.function)
    }

    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.func()
            .map_or("(unknown function)", |func| func.describe().name.trim_end_matches("_early"))
    }

    /// The arguments by name.
    pub fn arguments(&self) -> Vec<(&'static str, Value)> {
        let params = self.func().map_or(&[][..], |func| func.describe().params);
        let inputs = &mut self.inputs.iter().copied();
        let outputs = &mut self.returned.iter().flat_map(|returned| &returned.outputs).copied();
        let mut strings = self.strings.split(|&byte| byte == 0);
        let number = |word: u64| Value::Number(word.into());
        let mut value = |kind| {
            Some(match kind {
                Kind::Uint | Kind::Size => number(inputs.next()?),
                Kind::Int => Value::Number((inputs.next()? as i32).into()),
                Kind::Enum => constant(inputs.next()?),
                Kind::Bits(flags) => Value::Name(Flags::spell(flags, inputs.next()?)),
                Kind::Pointer | Kind::Text if inputs.next()? == 0 => Value::Null,
                Kind::Pointer => Value::Name("ptr".into()),
                Kind::Text => Value::Text(String::from_utf8_lossy(strings.next()?).into_owned()),
                Kind::Handle(class) => object(class, inputs.next()?),
                Kind::Handles(class) => list(inputs, |_, id| object(class, id)),
                Kind::Triple | Kind::Dims => list(inputs, |_, size| number(size)),
                Kind::PropertyList => {
                    list(inputs, |at, word| if at % 2 == 0 { constant(word) } else { number(word) })
                }
                Kind::ImageFormat => list(inputs, |_, word| constant(word)),
                Kind::Found(class) => list(outputs, |_, id| object(class, id)),
                Kind::NewEvent => object(Class::Event, outputs.next()?),
                Kind::Argument => match (outputs.next()?, outputs.next()?) {
                    (0, bits) => Value::Name(format!("{bits:#x}")),
                    (class, id) if class == 1 + Class::Sampler as u64 => object(Class::Sampler, id),
                    (_, id) => object(Class::Memory, id),
                },
                Kind::Errcode => return None,
            })
        };
        params.iter().filter_map(|&(name, kind)| Some((name, value(kind)?))).collect()
    }

    /// The object that the call made.
    pub fn created(&self) -> Option<Value> {
        let Returns::New(class) = self.func()?.describe().returns else { return None };
        Some(object(class, *self.returned.as_ref()?.outputs.last()?))
    }
}

impl Call {
    /// Tells `count` of each reference to an object that the call gave the program (1) or took
    /// back (-1).
    pub fn references(&self, mut count: impl FnMut(Class, u64, i64)) {
        let (Some(func), Some(returned)) = (self.func(), &self.returned) else { return };
        let function = func.describe();
        match (function.params, function.returns, &returned.outputs[..]) {
            _ if returned.status != 0 => {}
            (_, Returns::New(class), [.., id]) => count(class, *id, 1),
            ([.., (_, Kind::Found(Class::Kernel)), _], _, [_, ids @ ..]) => {
                ids.iter().for_each(|id| count(Class::Kernel, *id, 1))
            }
            ([.., (_, Kind::NewEvent)] | [.., (_, Kind::NewEvent), _], _, [id @ (1..)]) => {
                count(Class::Event, *id, 1)
            }
            ([(_, Kind::Handle(class))], _, _)
                if *class != Class::Device && function.name.starts_with("clRe") =>
            {
                count(
                    *class,
                    self.inputs.first().copied().unwrap_or(0),
                    if function.name.starts_with("clRetain") { 1 } else { -1 },
                );
            }
            _ => {}
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let arguments = self.arguments().into_iter().filter(|(_, value)| *value != Value::Null);
        let arguments: Vec<_> = arguments.map(|(name, value)| format!("{name}={value}")).collect();
        write!(f, "{}({}) ", self.name(), arguments.join(", "))?;
        match (&self.returned, self.created()) {
            (None, _) => f.write_str("never returned"),
            (_, Some(created)) => write!(f, "= {created}"),
            (Some(returned), _) => write!(f, "= {}", names::status(returned.status)),
        }
    }
}
