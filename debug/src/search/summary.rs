//! A probe's answer, in fields and in words.

use crate::expr::Number;
use crate::{Result, Shown, invalid};
use clrewind_format::log::*;
use clrewind_format::{commas, volume};

/// A probe's answer, as front ends show it.
pub struct Summary {
    /// The counts, the first match and the extremes, by name.
    pub fields: Vec<(String, Shown)>,
    /// The same in lines of text.
    pub text: String,
    pub(crate) has_nan: bool,
    /// The work-items with the least and the greatest element.
    pub(crate) extremes: [Option<([u64; 3], Shown)>; 2],
}

impl Summary {
    /// Describes the answer to a [`Query::Probe`].
    pub fn of(search: &Search) -> Result<Summary> {
        let (Search { hits, range, .. }, Query::Probe { expression, condition, .. }) =
            (search, &search.query)
        else {
            return invalid("that search is not a probe");
        };
        let is_number = |own: &&Subject| {
            matches!(
                (&own.element.shape, own.element.size),
                (Shape::Float, 4 | 8) | (Shape::Int { .. }, 1 | 2 | 4 | 8)
            )
        };
        let Some(Subject { place, element, .. }) = search.subject.as_ref().filter(is_number) else {
            return Err(clrewind_format::Error::damaged("a probe has no type").into());
        };
        let none = || Shown::Unavailable("no work-item has one".into());
        let number = |bits: u64| Number::from_bits(bits, element);
        let value = |lanes: Vec<Option<u64>>| {
            let mut lanes: Vec<_> = lanes
                .into_iter()
                .map(|bits| bits.map_or_else(none, |bits| Shown::of(number(bits), element)))
                .collect();
            if lanes.len() > 1 && hits.count > 0 {
                Shown::Vector(lanes)
            } else {
                lanes.pop().unwrap_or_else(none)
            }
        };
        let name = |item: u64| commas(range.used(&range.item_at(item)));
        let id =
            |item: u64| Shown::Array(range.item_at(item).map(|id| Shown::Int(id.into(), 8)).into());
        let ends = [(&hits.least, 1), (&hits.greatest, -1)];
        let [least, greatest] =
            ends.map(|(lanes, _)| value(lanes.iter().map(|own| own.map(|own| own.bits)).collect()));
        let extremes = ends.map(|(lanes, sign)| {
            let order = |a: &&Extreme, b: &&Extreme| {
                (sign
                    * crate::expr::order(number(a.bits), number(b.bits))
                        .map_or(0, |order| order as i32))
                .cmp(&0)
            };
            lanes.iter().flatten().min_by(order).copied()
        });
        let first = value(hits.first.iter().copied().map(Some).collect());

        let condition = if condition.trim().is_empty() {
            String::new()
        } else {
            format!(" with `{}`", condition.trim())
        };
        // `find` with only a condition probes a constant.
        let is_shown = expression != "1";
        let (count, all) = (hits.count, volume(range.global));
        let shown = if condition.is_empty() { hits.reached } else { count };
        let mut text = format!("{shown} of {all} work-items get to {place}{condition}");
        text += &if condition.is_empty() || hits.reached == all {
            ".\n".into()
        } else {
            format!("; {} get there at all.\n", hits.reached)
        };
        if let Some(&item) = hits.items.first() {
            let value =
                if is_shown { format!(", where {expression} = {first}") } else { String::new() };
            text += &format!("First: work-item {}{value}\n", name(item));
            let listed: Vec<_> =
                hits.items.iter().skip(1).take(8).map(|&item| name(item)).collect();
            let more = if count > listed.len() as u64 + 1 { " ..." } else { "" };
            text.extend(
                (!listed.is_empty() && !condition.is_empty())
                    .then(|| format!("Next: {}{more}\n", listed.join("  "))),
            );
        }
        for (word, value, extreme) in
            [("Minimum", &least, extremes[0]), ("Maximum", &greatest, extremes[1])]
        {
            text.extend(extreme.filter(|_| is_shown).map(|extreme| {
                let own = Shown::of(number(extreme.bits), element);
                match value {
                    Shown::Vector(_) => format!(
                        "{word} of each element: {value}; work-item {} has the {own}\n",
                        name(extreme.item)
                    ),
                    _ => format!("{word}: {value}, in work-item {}\n", name(extreme.item)),
                }
            }));
        }
        text.extend(
            hits.first_nan
                .map(|item| format!("NaN: in {} of them, first in {}\n", hits.nans, name(item))),
        );
        text.extend((hits.unavailable > 0).then(|| {
            format!(
                "Left out: visits with no value, past a fault or for reading outside an object, in {} of the work-items\n",
                hits.unavailable
            )
        }));

        let record = |fields: Vec<(&str, Shown)>| {
            fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
        };
        let total = |count: u64| Shown::Int(count.into(), 8);
        let fields = record(vec![
            ("count", total(count)),
            (
                "first",
                hits.items.first().map_or_else(none, |&item| {
                    Shown::Record(record(vec![("item", id(item)), ("value", first)]))
                }),
            ),
            ("min", least),
            ("max", greatest),
            ("min_item", extremes[0].map_or_else(none, |own| id(own.item))),
            ("max_item", extremes[1].map_or_else(none, |own| id(own.item))),
            ("nans", total(hits.nans)),
            ("first_nan", hits.first_nan.map_or_else(none, id)),
            ("items", Shown::Array(hits.items.iter().copied().map(id).collect())),
            ("reached", total(hits.reached)),
            ("unavailable", total(hits.unavailable)),
        ]);
        let extremes = extremes.map(|own| {
            own.map(|own| (range.item_at(own.item), Shown::of(number(own.bits), element)))
        });
        Ok(Summary { has_nan: hits.first_nan.is_some(), fields, text, extremes })
    }
}
