//! Where tags are kept when checking: in a variable beside a plain one, and else in shadow memory.

use super::tag::{first_lanes, has_nan, join, moved, width};
use super::{Declared, Lowerer, Value};
use crate::PrivateShadow;
use crate::ast::{Kind, Node, NodeId};
use crate::types::{Form, Ty};
use clrewind_format::Space;
use clrewind_format::log::ObjectId;
use rustc_hash::FxHashSet;

/// A work-item's private shadow has at most this many words.
const MOST_WORDS: usize = 4096;

/// The home of a value's tag.
pub enum Home {
    Variable(String),
    /// The site of the access, and expressions for its object's id and its offset.
    Memory {
        site: usize,
        id: String,
        offset: String,
    },
}

/// How a value lies in its home.
pub struct Lying<'a> {
    pub home: Home,
    pub ty: &'a Ty,
    /// If it is some elements of a vector: how many that has, and which.
    pub swizzle: Option<(u64, &'a [u8])>,
}

/// The variables and the numbers, other than 0, that an address is made of. `&a[i]`, `a + i` and
/// `a[i]` have the same.
#[derive(Default, PartialEq)]
pub struct Address(FxHashSet<NodeId>, FxHashSet<i128>);

impl Address {
    fn of(node: &Node) -> Address {
        let mut found = Address::default();
        node.walk(&mut |inner| {
            found.0.extend(inner.referenced_decl.as_ref().map(|decl| decl.id));
            found.1.extend(
                inner.integer().filter(|&own| inner.kind == Kind::IntegerLiteral && own != 0),
            );
        });
        found
    }
}

/// The addresses at which a loop of `function` makes a compare-and-exchange. Such a loop starts
/// with a plain load, whose value is only a guess.
pub fn exchanged(function: &Node) -> Vec<Address> {
    let mut found = Vec::new();
    function.walk(&mut |outer| {
        if matches!(outer.kind, Kind::DoStmt | Kind::WhileStmt | Kind::ForStmt) {
            outer.walk(&mut |node| {
                let exchanges = node.callee().is_some_and(|own| own.name.ends_with("_cmpxchg"));
                found.extend(node.inner.get(1).filter(|_| exchanges).map(Address::of));
            });
        }
    });
    found
}

impl Lowerer<'_> {
    /// The log of the bytes in the smallest number inside a value of `ty`.
    fn unit(&self, ty: &Ty) -> u32 {
        match &ty.form {
            Form::Vector(scalar, _) => scalar.size().ilog2(),
            Form::Array(element, _) => self.unit(element),
            Form::Record(index) => {
                let fields = self.types.records[*index].fields.iter();
                fields
                    .map(|own| self.unit(&own.ty).min(own.offset.trailing_zeros()))
                    .min()
                    .unwrap_or(0)
            }
            _ => self.types.size(ty).max(1).ilog2(),
        }
    }

    /// Room in the private shadow for a value of `ty`. Word 0 is never given out.
    fn reserve(&mut self, ty: &Ty) -> Option<std::ops::Range<usize>> {
        let count = self.types.size(ty).div_ceil(1 << self.unit(ty)) as usize;
        let words = self.shadow_words
            ..self.shadow_words.checked_add(count).filter(|&end| end <= MOST_WORDS)?;
        self.shadow_words = words.end;
        Some(words)
    }

    /// Gives a new variable its home, and returns the name of its tag if it has one of its own.
    pub fn house(&mut self, node: &Node, id: ObjectId, ty: &Ty) -> Option<String> {
        (self.checks && ty.is_data() && ty.space() == Space::Private).then_some(())?;
        if !ty.is_aggregate() && !self.program.exposed.contains(&node.id) {
            return Some(format!("clrw_v{id}"));
        }
        match self.reserve(ty) {
            Some(words) => {
                self.shadows.push(PrivateShadow { object: id, words, shift: self.unit(ty) })
            }
            None => self.gap(node, &format!("whether `{}` is initialised", node.name)),
        }
        None
    }

    /// The home of the bytes of a private `variable` from `offset` on.
    pub fn home_of(&self, variable: &Declared, offset: u64) -> Option<Home> {
        match &variable.tag {
            Some(tag) => Some(Home::Variable(tag.clone())),
            None => self.shadows.iter().any(|own| own.object == variable.id).then(|| {
                Home::Memory { site: 0, id: variable.id.to_string(), offset: offset.to_string() }
            }),
        }
    }

    /// Whether a load of `node` starts a loop of compare-and-exchange.
    pub fn is_guess(&self, node: &Node) -> bool {
        !self.function.exchanged.is_empty() && self.function.exchanged.contains(&Address::of(node))
    }

    /// The arguments that say where a value lies, or each element of a swizzle.
    fn parts(&self, lying: &Lying) -> Vec<String> {
        let Home::Memory { site, id, offset } = &lying.home else { return Vec::new() };
        let unit = self.unit(lying.ty);
        let size = if width(lying.ty) == 3 { 3 << unit } else { self.types.size(lying.ty) };
        match lying.swizzle {
            Some((_, lanes)) => Vec::from_iter(lanes.iter().map(|&lane| {
                format!(
                    "{site}, {id}, {offset} + {}, {}, {unit}, 1",
                    u64::from(lane) << unit,
                    1 << unit
                )
            })),
            None => vec![format!("{site}, {id}, {offset}, {size}, {unit}, {}", width(lying.ty))],
        }
    }

    /// The tag of a value that is being read. Adds to `code` what finds it.
    pub fn read_tag(
        &mut self,
        lying: &Lying,
        is_atomic: bool,
        code: &mut Vec<String>,
    ) -> Option<String> {
        let tag = match (&lying.home, lying.swizzle) {
            (Home::Variable(tag), None) => return Some(tag.clone()),
            (Home::Variable(tag), Some((_, lanes))) => {
                Some(moved("0", lanes.len() as u64, tag, lanes, &first_lanes(lanes.len())))
            }
            _ => {
                let region = lying.ty.is_aggregate().then(|| self.reserve(lying.ty)).flatten();
                let (region, access) =
                    (region.unwrap_or_default().start, if is_atomic { "ATOMIC" } else { "PLAIN" });
                let mut loads = self.parts(lying);
                loads.iter_mut().for_each(|at| {
                    *at = format!("CLRW_CHECK_LOAD({at}, {region}, CLRW_{access}_READ)")
                });
                if loads.len() > 1 {
                    for (lane, load) in (0..).zip(&mut loads) {
                        let name = self.pin(Some(load.clone()), code)?;
                        *load = moved("0", width(lying.ty), &name, &[0], &[lane]);
                    }
                }
                join(loads)
            }
        };
        self.pin(tag, code)
    }

    /// The code that gives the value `name`, which is being written, its `tag`.
    pub fn write_tag(&mut self, lying: &Lying, name: &str, tag: Option<&str>) -> Vec<String> {
        let mut code = Vec::new();
        match (&lying.home, lying.swizzle) {
            (Home::Variable(own), None) => code.push(format!("{own} = {}", tag.unwrap_or("0"))),
            (Home::Variable(own), Some((all, lanes))) => {
                let tag = moved(own, all, tag.unwrap_or("0"), &first_lanes(lanes.len()), lanes);
                code.push(format!("{own} = {tag}"));
            }
            _ => {
                let kept = tag
                    .zip(has_nan(name, lying.ty))
                    .map(|(tag, is_nan)| format!("CLRW_KEPT({tag}, {is_nan})"));
                // Only a float can keep a NaN's origin, and a struct or array in its members.
                let plain = tag.map(|tag| {
                    if lying.ty.is_aggregate() {
                        tag.to_owned()
                    } else {
                        format!("CLRW_KEPT({tag}, 0)")
                    }
                });
                let (parts, tag) = (self.parts(lying), kept.or(plain));
                let tag = if parts.len() > 1 { self.pin(tag, &mut code) } else { tag };
                for (lane, at) in (0..).zip(&parts) {
                    let picked = |tag: &String| {
                        if parts.len() > 1 {
                            moved("0", 1, tag, &[lane], &[0])
                        } else {
                            tag.clone()
                        }
                    };
                    let (tag, skipped) = (
                        tag.as_ref().map_or("0".into(), picked),
                        u64::from(lane) << self.unit(lying.ty),
                    );
                    // The bytes are only needed where work-items share them.
                    let value = if matches!(lying.home, Home::Memory { site: 0, .. }) {
                        "0".into()
                    } else {
                        format!("(__private uchar *)&{name} + {skipped}")
                    };
                    code.push(format!("CLRW_CHECK_STORE({at}, {tag}, {value})"));
                }
            }
        }
        code
    }

    /// Like [`Self::write_tag`] for the bits `name` that `value` is stored as.
    pub fn write_converted(
        &mut self,
        lying: &Lying,
        name: &str,
        (value, ty): (&Value, &Ty),
    ) -> Vec<String> {
        let is_nan = has_nan(&value.text, ty).unwrap_or("0".into());
        let tag =
            value.tag.as_ref().map_or("0".into(), |tag| format!("CLRW_KEPT({tag}, {is_nan})"));
        self.parts(lying)
            .iter()
            .map(|at| format!("CLRW_CHECK_STORE({at}, {tag}, &{name})"))
            .collect()
    }

    /// The code for an atomic function changing a value.
    pub fn atomic_write(&self, lying: &Lying) -> String {
        format!("CLRW_CHECK_ATOMIC({})", self.parts(lying).concat())
    }

    /// Emits what gives a variable that has just been declared the `tag` of its initialiser, or of none.
    pub fn give_birth(&mut self, node: &Node, tag: Option<&str>) {
        let Some(variable) = self.variables.get(&node.id).cloned() else { return };
        let Some(home) = self.home_of(&variable, 0) else { return };
        let (lying, name) = (Lying { home, ty: &variable.ty, swizzle: None }, &variable.name);
        let code = if node.init.is_some() || node.kind == Kind::ParmVarDecl {
            self.write_tag(&lying, name, tag)
        } else {
            // A compiler may drop whatever depends on a variable with no value, and the hooks with it.
            let zero =
                match variable.ty.is_aggregate() || variable.ty.is_const || variable.ty.is_atomic {
                    true => format!("clrw_zero((__private uchar *)&{name}, sizeof {name})"),
                    false => format!("{name} = 0"),
                };
            let tag = if variable.ty.is_aggregate() {
                "(ulong)CLRW_LANES"
            } else {
                "(ulong)(CLRW_LANES | CLRW_UNASSIGNED)"
            };
            [vec![zero], self.write_tag(&lying, name, Some(tag))].concat()
        };
        code.into_iter().for_each(|code| self.active(code + ";"));
    }
}
