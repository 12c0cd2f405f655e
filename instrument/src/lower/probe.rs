//! The hook of a probe, and the type of its values.

use super::Lowerer;
use crate::ast::{Kind, Node};
use crate::types::{Form, Scalar, Ty};
use crate::{Error, Probed};
use clrewind_format::log::{Shape, StatementId, Subject, Type, mark};

/// Where a probe of a statement goes in the unit's text.
#[derive(Debug, Clone, Copy, Default)]
pub struct Anchor {
    pub offset: usize,
    /// Whether a statement follows there, and not a declaration or the end of a block.
    pub takes_else: bool,
}

/// A probe in the syntax tree.
pub struct Planted<'a> {
    pub statement: StatementId,
    /// Whether that statement runs in each round of a loop, away from where the probe stands.
    pub is_round: bool,
    pub node: &'a Node,
}

impl Lowerer<'_> {
    /// Emits `node` if it is a probe, and tells whether it was.
    pub fn planted(&mut self, node: &Node) -> bool {
        let Some(probe) = self.probes.iter().find(|probe| probe.node.id == node.id) else {
            return false;
        };
        if !probe.is_round {
            let hook = self.probe(node);
            self.active(hook + ";");
        }
        node.inner.iter().skip(2).for_each(|inner| self.statement(inner));
        true
    }

    /// What follows the step hook of the current statement.
    pub fn round_probe(&mut self) -> String {
        let probe = self.probes.iter().find(|own| own.is_round && own.statement == self.statement);
        probe
            .map(|probe| probe.node)
            .map_or(String::new(), |node| format!(", {}", self.probe(node)))
    }

    fn probe(&mut self, node: &Node) -> String {
        let [condition, value, ..] = &node.inner[..] else { return String::new() };
        let mut calls = Vec::new();
        [condition, value].iter().for_each(|part| {
            part.walk(&mut |inner| calls.extend((inner.kind == Kind::CallExpr).then_some(inner)))
        });
        if let Some(call) = calls.into_iter().find(|call| !self.is_pure(call)) {
            let name = call.callee().map_or("a block", |callee| &callee.name);
            self.reject(format!(
                "`{name}` can't be called there: only built-in functions that change nothing can"
            ));
        }
        let ty = self.types.of(value).unqualified();
        let (scalar, lanes) = match ty.form {
            Form::Scalar(scalar) => (scalar, 1),
            Form::Vector(scalar, lanes) => (scalar, lanes),
            _ => {
                let name = ty.declare("");
                self.reject(format!(
                    "a `{name}` is not a number or a vector; ask for a part of it"
                ));
                return String::new();
            }
        };
        let scalar = match scalar {
            Scalar::Bool => Scalar::Int { size: 1, signed: false },
            Scalar::Float { size: 2 } => Scalar::Float { size: 4 },
            other => other,
        };
        if self.probed.replace((scalar, lanes)).is_some_and(|other| other != (scalar, lanes)) {
            self.reject("that line is used with several types; cast the expression to one".into());
        }
        let (condition, value) = (self.value(condition).text, self.value(value).text);
        let kept = Ty::vector(scalar, lanes.next_power_of_two()).declare("");
        let value = match lanes {
            1 => format!("({kept})({value})"),
            3 => format!("convert_{kept}(({value}).xyzz)"),
            _ => format!("convert_{kept}(({value}))"),
        };
        format!("CLRW_PROBE(({condition}), {value})")
    }

    fn is_pure(&mut self, call: &Node) -> bool {
        let Some(callee) = call.callee() else { return false };
        let mut takes_pointer = false;
        call.inner[1..]
            .iter()
            .for_each(|own| takes_pointer |= self.types.of(own).pointee().is_some());
        self.program.index_of(callee.id).is_none()
            && self.types.of(call).is_data()
            && (!takes_pointer || callee.name.starts_with("vload"))
            && ["work_group_", "sub_group_", "intel_sub_group_"]
                .iter()
                .all(|own| !callee.name.starts_with(own))
    }

    fn reject(&mut self, problem: String) {
        self.failure.get_or_insert(Error::Question(problem));
    }

    /// What the probe looks at, and the macros that tell the back end so.
    pub fn describe_probe(&self) -> Option<(Probed, String)> {
        let ((scalar, lanes), first) = (self.probed?, &self.table[self.probes.first()?.statement]);
        let kept = |scalar| Ty::vector(scalar, lanes.next_power_of_two()).declare("");
        let has_nan = super::tag::has_nan("value", &Ty::vector(scalar, lanes.next_power_of_two()));
        let (shape, prefix, has_nan) = match has_nan {
            Some(test) => (Shape::Float, "f", test),
            None => (
                Shape::Int { signed: matches!(scalar, Scalar::Int { signed: true, .. }) },
                "",
                "0".into(),
            ),
        };
        let repeats = self.probes.len() > 1
            || first.function.0 != 0
            || !first.loops.is_empty()
            || self.has_goto;
        let marks = [
            ("REACHED", mark::REACHED),
            ("MATCHED", mark::MATCHED),
            ("REPEATED", mark::REPEATED),
            ("NAN", mark::NAN),
            ("UNAVAILABLE", mark::UNAVAILABLE),
        ];
        let macros = format!(
            "#define CLRW_PROBED {}\n#define CLRW_LEAST {prefix}min\n#define CLRW_GREATEST {prefix}max\n\
             #define CLRW_HAS_NAN(value) {has_nan}\n#define CLRW_REPEATS {}\n{}{}",
            kept(scalar),
            u8::from(repeats),
            marks.map(|(name, bit)| format!("#define CLRW_MARK_{name} {bit}\n")).concat(),
            if scalar == (Scalar::Float { size: 8 }) {
                "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
            } else {
                ""
            },
        );
        let element = Type { name: scalar.name().into(), size: scalar.size(), shape };
        let subject = Subject { place: self.table.place(first.line), element, lanes: lanes as u32 };
        Some((Probed { subject, repeats }, macros))
    }
}
