//! The built-in functions that expressions may call. Each has one right answer on every device;
//! `sin` and its like do not, and computing them here would be a guess.

use super::Expr;
use super::eval::{Content, Evaluator, Value};
use super::number::Number;
use super::operate::order;
use crate::{Result, invalid};
use clrewind_format::log::{ObjectId, Pointer};
use clrewind_format::number_in;

impl Evaluator<'_> {
    fn work_item(&self, name: &str, dimension: usize) -> Option<u64> {
        let log = &self.view.group.log;
        let (range, item) = (&log.range, log.item_at(self.view.now.item));
        let (all, beyond) = match name {
            "get_global_id" => (item, 0),
            "get_local_id" => {
                ([0, 1, 2].map(|d| item[d].wrapping_sub(range.first_of(log.group)[d])), 0)
            }
            "get_group_id" => (log.group, 0),
            "get_global_offset" => (range.offset, 0),
            "get_global_size" => (range.global, 1),
            "get_local_size" => (range.size_of(log.group), 1),
            "get_enqueued_local_size" => (range.local_size(), 1),
            "get_num_groups" => (range.groups(), 1),
            _ => return None,
        };
        Some(all.get(dimension).copied().unwrap_or(beyond))
    }

    fn extreme(&mut self, a: &Value, b: &Value, wants_less: bool) -> Result<Value> {
        let (element, pairs) = self.balanced(a, b)?;
        let pick = |a: Number, b: Number| {
            if order(a, b).map_or(b.float().is_nan(), |order| order.is_lt() == wants_less) {
                a
            } else {
                b
            }
        };
        Ok(self.of_lanes(
            element,
            &pairs.into_iter().map(|(a, b)| Ok(pick(a?, b?))).collect::<Vec<_>>(),
        ))
    }

    fn of_one(&mut self, name: &str, value: &Value) -> Result<Option<Value>> {
        if let Some(ty) = name.strip_prefix("as_").and_then(|name| self.types.named(name)) {
            if self.types[ty].size != self.types[value.ty].size {
                return invalid(format!("`{name}` needs a value of {} bytes", self.types[ty].size));
            }
            return Ok(Some(Value { ty, content: Content::Bytes(self.bytes(value)?) }));
        }
        let Some((element, count)) = self.types.lanes(value.ty) else { return Ok(None) };
        let lanes = self.lanes(value)?;
        if let Some(ty) = name.strip_prefix("convert_").and_then(|name| self.types.named(name)) {
            return Ok(self
                .types
                .lanes(ty)
                .filter(|to| to.1 == count)
                .map(|(element, _)| self.of_lanes(element, &lanes)));
        }
        if self.work_item(name, 0).is_some() {
            let (dimension, size_t) = (self.whole_number(value)?, self.types.size_t(false));
            let id = dimension.map(|dimension| {
                Number::Int(self.work_item(name, dimension as usize).unwrap_or(0).into())
            });
            return Ok(Some(self.of_lanes(size_t, &[id])));
        }
        let test = |test: fn(f64) -> bool| {
            lanes.iter().map(|lane| lane.map(|number| test(number.float()))).collect::<Vec<_>>()
        };
        let apply = |apply: fn(f64) -> f64| {
            lanes
                .iter()
                .map(|lane| lane.map(|number| Number::Float(apply(number.float()))))
                .collect::<Vec<_>>()
        };
        let signs = || test(|value| value < 0.0).into_iter().collect::<Result<Vec<_>, _>>();
        Ok(Some(match name {
            "isnan" => self.truths(element, test(f64::is_nan)),
            "isinf" => self.truths(element, test(f64::is_infinite)),
            "isfinite" => self.truths(element, test(f64::is_finite)),
            "any" => self.truths(element, vec![signs().map(|signs| signs.contains(&true))]),
            "all" => self.truths(element, vec![signs().map(|signs| !signs.contains(&false))]),
            "abs"
                if matches!(self.types[element].shape, clrewind_format::log::Shape::Int { .. }) =>
            {
                let unsigned = self.types.int(self.types[element].size, false);
                self.of_lanes(
                    unsigned,
                    &lanes
                        .iter()
                        .map(|lane| lane.map(|number| Number::Int(number.int().abs())))
                        .collect::<Vec<_>>(),
                )
            }
            "fabs" | "abs" => self.of_lanes(element, &apply(f64::abs)),
            "floor" => self.of_lanes(element, &apply(f64::floor)),
            "ceil" => self.of_lanes(element, &apply(f64::ceil)),
            "trunc" => self.of_lanes(element, &apply(f64::trunc)),
            "round" => self.of_lanes(element, &apply(f64::round)),
            _ => return Ok(None),
        }))
    }

    /// `pixel(image, x, y)`: a place to watch or to ask about. The image goes by its kernel's name for it.
    fn pixel(&mut self, name: &str, coordinates: &[Expr]) -> Result<Value> {
        let (group, mut at) = (self.view.group, Vec::new());
        let named = (0..).map(ObjectId).zip(&group.table.objects).filter(|own| own.1.name == name);
        let Some((object, extent)) =
            named.into_iter().find_map(|(id, _)| Some((id, group.extent(id)?)))
        else {
            return invalid(format!("`{name}` is not an image that the kernel takes"));
        };
        for coordinate in coordinates {
            let value = self.evaluate(coordinate)?;
            at.extend(
                self.lanes(&value)?.into_iter().map(|lane| u64::try_from(lane.ok()?.int()).ok()),
            );
        }
        match [0, 1, 2].map(|d| at.get(d).copied().unwrap_or(Some(0)).filter(|&at| at < extent[d]))
        {
            [Some(x), Some(y), Some(z)] => {
                let offset = number_in(extent, [x, y, z]) as i64;
                Ok(Value {
                    ty: self.types.pixel(),
                    content: Content::At(Pointer { object, offset }),
                })
            }
            _ => invalid(format!(
                "`{name}` has no such pixel; its size is {}",
                clrewind_format::commas(&extent)
            )),
        }
    }

    pub fn call(&mut self, name: &str, arguments: &[Expr]) -> Result<Value> {
        if let ("pixel", [Expr::Name(image), coordinates @ ..]) = (name, arguments) {
            return self.pixel(image, coordinates);
        }
        let values: Vec<_> =
            arguments.iter().map(|argument| self.evaluate(argument)).collect::<Result<_>>()?;
        let result = match (name, &values[..]) {
            ("get_work_dim", []) => {
                let uint = self.types.int(4, false);
                Some(self.of_lanes(
                    uint,
                    &[Ok(Number::Int(self.view.group.log.range.dimensions.into()))],
                ))
            }
            ("min" | "fmin" | "max" | "fmax", [a, b]) => {
                Some(self.extreme(a, b, name.ends_with("min"))?)
            }
            ("clamp", [value, low, high]) => {
                let raised = self.extreme(value, low, false)?;
                Some(self.extreme(&raised, high, true)?)
            }
            (_, [value]) => self.of_one(name, value)?,
            _ => None,
        };
        result.map_or_else(
            || {
                invalid(format!(
                    "`{name}` can't be called like that here; `help print` lists the functions"
                ))
            },
            Ok,
        )
    }
}
