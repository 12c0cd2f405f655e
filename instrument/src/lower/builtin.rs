//! Built-in functions that reach memory through a pointer.

use super::shadow::Lying;
use super::{Lowerer, UNKNOWN, Value, sequence};
use crate::ast::{Kind, Node};
use crate::types::{Form, Scalar, Ty};
use clrewind_format::Space;
use clrewind_format::log::Hook;

/// Those whose last argument receives a second result.
const SECOND_RESULT: [&str; 6] = ["fract", "frexp", "lgamma_r", "modf", "remquo", "sincos"];

/// Those that take a pointer and write nothing through it.
const HARMLESS: [&str; 6] =
    ["printf", "prefetch", "to_global", "to_local", "to_private", "get_fence"];

/// A `vload…` or `vstore…`: how many elements it moves, and how far apart its offsets lie.
fn transfer_shape(name: &str) -> Option<(u64, u64)> {
    let rest = name.strip_prefix("vload").or_else(|| name.strip_prefix("vstore"))?;
    let digits = rest.trim_start_matches('a').trim_start_matches("_half").split("_rt").next()?;
    let count = if digits.is_empty() { 1 } else { digits.parse().ok()? };
    Some((count, if rest.starts_with('a') { u64::next_power_of_two(count) } else { count }))
}

/// The value that an atomic function leaves, and how many operands it takes.
fn atomic_result(name: &str) -> Option<(&'static str, usize)> {
    let operation = name.strip_prefix("atomic_").or_else(|| name.strip_prefix("atom_"))?;
    Some(match operation.trim_start_matches("fetch_").trim_end_matches("_explicit") {
        "load" => ("OLD", 0),
        "inc" => ("OLD + 1", 0),
        "dec" => ("OLD - 1", 0),
        "add" => ("OLD + $1", 1),
        "sub" => ("OLD - $1", 1),
        "and" => ("OLD & $1", 1),
        "or" => ("OLD | $1", 1),
        "xor" => ("OLD ^ $1", 1),
        "min" => ("$1 < OLD ? $1 : OLD", 1),
        "max" => ("$1 > OLD ? $1 : OLD", 1),
        "xchg" | "exchange" | "store" | "init" => ("$1", 1),
        "cmpxchg" => ("OLD == $1 ? $2 : OLD", 2),
        "compare_exchange_strong" | "compare_exchange_weak" => ("DONE ? $2 : OLD", 2),
        _ => return None,
    })
}

/// A call whose arguments have been evaluated.
pub struct Prepared {
    pub setup: Vec<String>,
    pub arguments: Vec<(Value, Ty)>,
    text: String,
    /// The temporary for its result, and the result's type.
    pub result: Option<(String, Ty)>,
    pub tag: Option<String>,
}

impl Prepared {
    fn result(&self) -> Option<(&str, &Ty)> {
        self.result.as_ref().map(|(name, ty)| (name.as_str(), ty))
    }

    pub fn call(&self) -> String {
        self.result().map_or(self.text.clone(), |(name, _)| format!("{name} = {}", self.text))
    }

    pub fn finish(self, code: impl IntoIterator<Item = String>) -> Value {
        let result = self.result.map_or("(void)0".into(), |result| result.0);
        Value {
            text: sequence(self.setup.into_iter().chain(code).chain([result])),
            object: None,
            tag: self.tag,
        }
    }
}

impl Lowerer<'_> {
    pub fn builtin(&mut self, node: &Node, name: &str) -> Value {
        let types: Vec<_> =
            node.inner[1..].iter().map(|argument| self.types.of(argument)).collect();
        let pointee = |at: usize| types.get(at).and_then(Ty::pointee);
        let last = types.len().wrapping_sub(1);
        if let (Some(shape), Some(Ty { form: Form::Scalar(scalar), .. }), 2..) =
            (transfer_shape(name), pointee(last), types.len())
        {
            return self.transfer(node, name, *scalar, shape);
        }
        if let (Some((result, operands)), Some(Ty { form: Form::Scalar(scalar), .. })) =
            (atomic_result(name), pointee(0))
            && operands < types.len()
        {
            return self.atomic(node, name, *scalar, result);
        }
        if let (true, Some(second), Some((pointer, others))) =
            (SECOND_RESULT.contains(&name), pointee(last), node.inner[1..].split_last())
        {
            let (ty, second) = (self.types.of(node), self.temporary(second));
            let (result, arguments) = (
                self.temporary(&ty),
                others.iter().map(|other| self.argument(other)).collect::<Vec<_>>(),
            );
            let place = self.pointed_to(pointer);
            let store = self.set(place, &Value::plain(second.clone()));
            return Value::plain(format!(
                "({result} = {name}({}, &{second}), {store}, {result})",
                arguments.join(", ")
            ));
        }
        if let ("read_pipe" | "write_pipe", Some(packet), Some((pointer, others))) =
            (name, pointee(last), node.inner[1..].split_last())
        {
            return self.packet(name, packet, pointer, others);
        }
        if (name.starts_with("read_image") || (name.starts_with("write_image") && types.len() == 3))
            && types.first().is_some_and(Ty::is_image)
        {
            return self.pixel(node, name);
        }
        if let ("async_work_group_copy" | "async_work_group_strided_copy", Some(element)) =
            (name, pointee(0))
            && matches!(element.form, Form::Scalar(_) | Form::Vector(..))
        {
            return self.async_copy(node, name);
        }
        let may_write = |ty: &Ty| {
            ty.pointee().is_some_and(|to| {
                !to.is_const && to.space() != Space::Constant && to.form != Form::Opaque
            })
        };
        if HARMLESS.contains(&name) || !types.iter().any(may_write) {
            return Value { object: None, ..self.through(node) };
        }
        self.gap(node, &format!("what `{name}` writes"));
        self.clobbering(node, name, may_write)
    }

    /// A packet goes through a temporary, so that its load or store has its hooks.
    fn packet(&mut self, name: &str, ty: &Ty, pointer: &Node, others: &[Node]) -> Value {
        let (packet, status) = (self.temporary(ty), self.temporary(&Ty::scalar("int")));
        let others = Vec::from_iter(others.iter().map(|other| self.value(other).text)).join(", ");
        let (call, place) =
            (format!("{status} = {name}({others}, &{packet})"), self.pointed_to(pointer));
        Value::plain(match name {
            "read_pipe" => format!(
                "({call}, {status} || ({}, 0), {status})",
                self.set(place, &Value::plain(packet))
            ),
            _ => format!("({packet} = {}, {call})", self.load(place, false).text),
        })
    }

    /// An argument with its conversion spelled out, so that the same overload is chosen.
    fn argument(&mut self, node: &Node) -> String {
        format!("({})({})", self.types.of(node).unqualified().declare(""), self.value(node).text)
    }

    pub fn prepare(&mut self, node: &Node, name: &str) -> Prepared {
        let mut setup = Vec::new();
        let arguments: Vec<_> = node.inner[1..]
            .iter()
            .map(|argument| {
                // The compiler's own functions take pointers to no space, which can't be spelled.
                let mut written = argument;
                while name.starts_with("__builtin_")
                    && written.kind == Kind::ImplicitCastExpr
                    && matches!(&*written.name, "AddressSpaceConversion" | "BitCast" | "NoOp")
                {
                    written = &written.inner[0];
                }
                (self.hoist(written, &mut setup), self.types.of(written))
            })
            .collect();
        let text = format!(
            "{name}({})",
            arguments
                .iter()
                .map(|argument| argument.0.text.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        );
        let ty = self.types.of(node).unqualified();
        let has_result = ty.form != Form::Void && !name.starts_with("__builtin_mem");
        Prepared {
            setup,
            arguments,
            text,
            result: has_result.then(|| (self.temporary(&ty), ty)),
            tag: None,
        }
    }

    fn transfer(
        &mut self,
        node: &Node,
        name: &str,
        scalar: Scalar,
        (count, stride): (u64, u64),
    ) -> Value {
        // PoCL's `vstorea_half3` stores a fourth element, which past a private array is the hooks' own state.
        let is_private = self
            .types
            .of(&node.inner[node.inner.len() - 1])
            .pointee()
            .is_some_and(|own| own.space() == Space::Private);
        let mut call = self.prepare(node, name);
        if let (Some(rounding), true, [(value, _), (offset, _), (pointer, _)]) =
            (name.strip_prefix("vstorea_half3"), is_private, &call.arguments[..])
        {
            call.text = format!(
                "vstore_half3{rounding}({}, 0, {} + {} * 4)",
                value.text, pointer.text, offset.text
            );
        }
        let [.., (offset, _), (pointer, pointer_ty)] = &call.arguments[..] else {
            return call.finish([]);
        };
        let (address, element) = (
            format!("{} + {} * {stride}", pointer.text, offset.text),
            pointer_ty.pointee().unwrap_or(pointer_ty),
        );
        let tag = super::tag::join(pointer.tag.iter().chain(&offset.tag).cloned());
        let at = Value { text: address.clone(), object: pointer.object.clone(), tag };
        let mut access = self.access(&at, element.space(), count * scalar.size(), &mut call.setup);
        access.alignment = scalar.size() * if name.contains("a_half") { stride } else { 1 };

        // The `_half` forms convert, so what is logged is the bits in memory.
        let is_load = name.starts_with("vload");
        let (bits, ty) = if name.contains("_half") {
            let ty = Ty::vector(Scalar::Int { size: 2, signed: false }, count);
            let cast = format!(
                "({})({address})",
                Ty::scalar("ushort").qualified_like(element).declare("*")
            );
            (if count == 1 { format!("*{cast}") } else { format!("vload{count}(0, {cast})") }, ty)
        } else {
            (
                call.result()
                    .filter(|_| is_load)
                    .map_or(call.arguments[0].0.text.clone(), |result| result.0.to_owned()),
                Ty::vector(scalar, count),
            )
        };
        let (logged, layout) =
            (self.temporary(&ty), self.layout(&ty, if count == 3 { &[0, 1, 2] } else { &[] }));
        let (site, test) =
            self.guard(&access, if is_load { Hook::Load(layout) } else { Hook::Store(layout) });
        let hook = self.with_value(
            &format!(
                "{}({site}, {}",
                if is_load { "CLRW_LOAD" } else { "CLRW_STORE" },
                access.at()
            ),
            &logged,
            &ty,
            UNKNOWN,
        );
        let mut code = vec![call.call(), format!("{logged} = {bits}"), hook];
        let lying = Lying { home: access.home(site), ty: &ty, swizzle: None };
        if is_load {
            let load = self.guarded_read(&test, code, (lying, false), call.result());
            return Prepared { tag: load.tag, ..call }.finish([load.text]);
        }
        self.flows.store(pointer.object(), element);
        if self.checks {
            let (value, own) = &call.arguments[0];
            code.extend(self.write_converted(&lying, &logged, (value, own)));
        }
        let code = self.guarded(&test, &code, None);
        call.finish([code])
    }

    /// Has a compare-and-exchange take its expected value in a temporary, where it leaves the old one. Returns that,
    /// and the code that stores it after a failure.
    fn expect_in_temporary(&mut self, call: &mut Prepared, name: &str) -> Option<(String, String)> {
        let (pointer, ty) = call.arguments[1].clone();
        let (done, old) =
            (call.result()?.0.to_owned(), self.temporary(&ty.pointee()?.unqualified()));
        let place = self.at_pointer(&ty, pointer.clone());
        let expected = self.load(place, false);
        call.setup.push(format!("{old} = ({})", expected.text));
        call.arguments[1].0 = Value { text: format!("&{old}"), ..expected };
        let arguments = Vec::from_iter(call.arguments.iter().map(|own| &*own.0.text));
        call.text = format!("{name}({})", arguments.join(", "));
        let place = self.at_pointer(&ty, pointer);
        let store = self.set(place, &Value::plain(old.clone()));
        Some((old, format!("{done} || ({store}, 0)")))
    }

    /// The new value is worked out from the old, since reading it back could see another's.
    fn atomic(&mut self, node: &Node, name: &str, scalar: Scalar, result: &str) -> Value {
        let (mut call, ty) = (self.prepare(node, name), Ty::vector(scalar, 1));
        let (expected, on_failure) = result
            .contains("DONE")
            .then(|| self.expect_in_temporary(&mut call, name))
            .flatten()
            .unzip();
        let (pointer, pointer_ty) = &call.arguments[0];
        let space = pointer_ty.pointee().map_or(Space::Global, Ty::space);
        let mut access = self.access(pointer, space, scalar.size(), &mut call.setup);
        access.alignment = scalar.size();
        let operand = |at: usize| {
            call.arguments
                .get(at)
                .map_or(String::new(), |operand| format!("({}){}", scalar.name(), operand.0.text))
        };
        let returned = call.result().map_or("", |result| result.0);
        let old = expected.as_deref().unwrap_or(returned);
        let (new, value) = (
            self.temporary(&ty),
            result
                .replace("DONE", returned)
                .replace("OLD", old)
                .replace("$1", &operand(1))
                .replace("$2", &operand(2)),
        );

        let layout = self.layout(&ty, &[]);
        let (hook, macro_name) = match (result, old) {
            ("OLD", _) => (Hook::Load(layout), "CLRW_LOAD"),
            (_, "") => (Hook::Store(layout), "CLRW_STORE"),
            _ => (Hook::Atomic(layout.ty), "CLRW_ATOMIC"),
        };
        let before = self
            .words(old, &ty, UNKNOWN)
            .filter(|_| matches!(hook, Hook::Atomic(_)))
            .map(|words| words.1 + ", ");
        let (site, test) = self.guard(&access, hook);
        let (count, after) = self.words(&new, &ty, UNKNOWN).unwrap_or_default();
        let hook = format!(
            "{macro_name}({site}, {}, {count}, {}{after})",
            access.at(),
            before.unwrap_or_default()
        );
        let mut code = vec![call.call(), format!("{new} = {value}"), hook];
        if self.checks {
            let lying = Lying { home: access.home(site), ty: &ty, swizzle: None };
            code.extend(
                call.arguments[1..].iter().filter_map(|own| self.decides(own.0.tag.as_deref())),
            );
            let tag =
                result.contains("OLD").then(|| self.read_tag(&lying, true, &mut code)).flatten();
            code.extend(self.decides(tag.as_deref().filter(|_| result != "OLD")));
            code.extend((result != "OLD").then(|| self.atomic_write(&lying)));
            call.tag = tag.filter(|_| result == "OLD");
        }
        let code = self.guarded(&test, &code, call.result());
        call.finish([code].into_iter().chain(on_failure))
    }

    /// Any other function: whatever it may have written is unknown from here on.
    fn clobbering(&mut self, node: &Node, name: &str, may_write: impl Fn(&Ty) -> bool) -> Value {
        let (call, mut hooks) = (self.prepare(node, name), Vec::new());
        let is_copy = name.starts_with("__builtin_mem");
        for (pointer, ty) in call
            .arguments
            .iter()
            .take(if is_copy { 1 } else { usize::MAX })
            .filter(|argument| may_write(&argument.1))
        {
            let element = ty.pointee().unwrap_or(ty);
            let size = self.types.size(element);
            let bytes = match &call.arguments[..] {
                [.., (count, _)] if is_copy => count.text.clone(),
                _ if name.starts_with("atomic_") => size.to_string(),
                _ => "~0UL".into(),
            };
            let access = self.access(pointer, element.space(), size, &mut hooks);
            hooks.push(format!(
                "CLRW_CLOBBER({}, {}, {bytes})",
                self.site(Hook::Clobber),
                access.at()
            ));
        }
        let first = call.call();
        call.finish([first].into_iter().chain(hooks))
    }
}
