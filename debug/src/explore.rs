//! What graphical front ends show of a step: trees of values, memory, source and other work-items.

use crate::expr::{Content, Evaluator, Value};
use crate::operands::{Lead, operands};
use crate::{Result, Session, Shown, StepIndex, invalid};
use clrewind_format::log::{ObjectId, Pointer, Role, Shape};
use std::ops::Range;

/// A value's text has this many bytes of an array, or else one element.
const SHOWN_BYTES: u64 = 256;
/// An address has its offset in this many low bits, and its object above them.
const OFFSET_BITS: u32 = 40;

/// A value that can be unfolded.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Entry {
    /// Its name within its parent.
    pub name: String,
    /// An expression that gives it.
    pub expression: String,
    /// Its value, in brief.
    pub text: String,
    /// Its type.
    pub ty: String,
    /// How many members or lanes it has.
    pub named: u64,
    /// How many elements it has, or how many lie from where it points.
    pub indexed: u64,
    /// Where it lies or points, for [`Session::read_memory`].
    pub address: Option<u64>,
}

impl Evaluator<'_> {
    /// The names and expressions of the members or lanes of `value`, which `expression` gives.
    fn members(&self, value: &Value, expression: &str) -> Vec<(String, String)> {
        let (mut open, mut names) = (vec![value.ty], Vec::new());
        while let Some(ty) = open.pop() {
            match &self.types[ty].shape {
                Shape::Vector { count: count @ ..=4, .. } => {
                    names.extend("xyzw".chars().take(*count as usize).map(String::from))
                }
                Shape::Vector { count, .. } => {
                    names.extend((0..16.min(*count)).map(|lane| format!("s{lane:x}")))
                }
                Shape::Record(all) => {
                    names.extend(
                        all.iter().map(|own| own.name.clone()).filter(|name| !name.is_empty()),
                    );
                    open.extend(all.iter().filter(|own| own.name.is_empty()).map(|own| own.ty));
                }
                _ => {}
            }
        }
        names
            .into_iter()
            .map(|name| (name.clone(), format!("{}.{name}", operand(expression))))
            .collect()
    }

    fn entry(&mut self, name: String, expression: String, value: &Value) -> Result<Entry> {
        let (ty, mut place) = (self.types[value.ty].clone(), value.place());
        let (indexed, text) = match ty.shape {
            Shape::Array { element, count } if ty.size > SHOWN_BYTES => {
                let shown = (SHOWN_BYTES / self.types[element].size.max(1)).max(1);
                let head = self.repeated(&self.part(value, 0, element), shown)?;
                (count, format!("{} ...", self.show(&head)?))
            }
            Shape::Array { count, .. } => (count, self.show(value)?.to_string()),
            Shape::Pointer { target, .. } => {
                place = self.as_pointer(value)?.and_then(|own| own.1.ok());
                let size = place
                    .and_then(|own| self.view.group.home(own.object))
                    .map_or(0, |own| own.1.end - own.1.start);
                let left = size.saturating_sub(place.map_or(0, |own| own.offset as u64));
                (
                    left.checked_div(self.types[target].size).unwrap_or(0),
                    self.show(value)?.to_string(),
                )
            }
            _ => (0, self.show(value)?.to_string()),
        };
        let place =
            place.filter(|own| own.object.0 > 1 && (0..1 << OFFSET_BITS).contains(&own.offset));
        let (address, named) = (
            place.map(|own| u64::from(own.object.0) << OFFSET_BITS | own.offset as u64),
            self.members(value, &expression).len() as u64,
        );
        Ok(Entry { name, expression, text, ty: ty.name, named, indexed, address })
    }
}

/// `expression` in a form that a member or an index can follow.
fn operand(expression: &str) -> String {
    let is_plain = expression.chars().all(|c| c.is_alphanumeric() || "_.[]".contains(c));
    if is_plain { expression.into() } else { format!("({expression})") }
}

impl Session<'_> {
    /// Selects the frame that expressions refer to; 0 is the innermost.
    pub fn select_frame(&mut self, frame: usize) -> Result<()> {
        self.inside_mut()?.select_frame(frame)
    }

    /// The value of `expression` in the selected frame.
    pub fn describe(&mut self, name: &str, expression: &str) -> Result<Entry> {
        let inside = self.inside_mut()?;
        let expr = inside.parse(expression)?;
        let mut evaluator = inside.evaluator(inside.frame);
        let value = evaluator.evaluate(&expr)?;
        evaluator.entry(name.into(), expression.into(), &value)
    }

    /// The visible variables of the selected frame that have this role, in order of declaration.
    pub fn scope(&mut self, role: Role) -> Result<Vec<Entry>> {
        let inside = self.inside_mut()?;
        let (mut evaluator, mut seen, mut all) =
            (inside.evaluator(inside.frame), Vec::new(), Vec::new());
        let table = &evaluator.view.group.table;
        for id in table.visible(evaluator.scope) {
            if !seen.contains(&&table[id].name) && table[id].role == role {
                all.push(evaluator.entry(
                    table[id].name.clone(),
                    table[id].name.clone(),
                    &evaluator.variable(id),
                )?);
            }
            seen.push(&table[id].name);
        }
        all.reverse();
        Ok(all)
    }

    /// The members of what `expression` gives, or those of its elements that lie in `range`.
    pub fn parts(&mut self, expression: &str, range: Range<u64>) -> Result<Vec<Entry>> {
        let whole = self.describe("", expression)?;
        let inside = self.inside_mut()?;
        let expr = inside.parse(expression)?;
        let mut evaluator = inside.evaluator(inside.frame);
        let value = evaluator.evaluate(&expr)?;
        let elements = (range.start..range.end.min(whole.indexed))
            .map(|at| (format!("[{at}]"), format!("{}[{at}]", operand(expression))));
        let all = Vec::from_iter(evaluator.members(&value, expression).into_iter().chain(elements));
        all.iter().map(|(name, expression)| self.describe(name, expression)).collect()
    }

    /// The bytes from an [`Entry::address`] on, as far as their object goes. None is unavailable.
    pub fn read_memory(&self, address: u64, count: u64) -> Result<Vec<Option<u8>>> {
        let (spot, object, offset) = (
            &self.inside()?.spot,
            ObjectId((address >> OFFSET_BITS) as u32),
            address % (1 << OFFSET_BITS),
        );
        let home = ((object.0 as usize) < spot.group.table.objects.len())
            .then(|| spot.group.home(object))
            .flatten();
        let count = count.min(home.map_or(0, |own| own.1.end - own.1.start).saturating_sub(offset));
        let cells = (count > 0)
            .then(|| spot.view().read(Pointer { object, offset: offset as i64 }, count))
            .transpose()?;
        Ok(cells.into_iter().flatten().map(std::result::Result::ok).collect())
    }

    /// The name and the lines of each source file. The names are those of a [`crate::Location`].
    pub fn files(&self) -> Vec<(String, Vec<String>)> {
        let Ok(table) = self.inside().map(|own| own.table()) else { return Vec::new() };

        (0..)
            .zip(&table.files)
            .map(|(id, own)| {
                (
                    clrewind_format::file_name(&own.path),
                    table.lines(clrewind_format::log::FileId(id)).map(String::from).collect(),
                )
            })
            .collect()
    }

    /// How the log was taken, and what the user must know of it.
    pub fn describe_log(&self) -> String {
        let other = self.against.as_ref().and_then(|own| own.log()).map(crate::console::provenance);
        self.inside().map(|own| own.describe_log() + &other.unwrap_or_default()).unwrap_or_default()
    }

    /// The line at which the selected frame's function starts.
    pub fn first_line(&self) -> Result<u32> {
        let inside = self.inside()?;
        Ok(inside.table()[inside.statement(inside.frame).function].first.number)
    }

    /// What goes wrong in the statement that runs next, in words.
    pub fn faults(&self) -> Vec<String> {
        self.inside().map(|own| own.faults()).unwrap_or_default()
    }

    /// What that statement reads. `why $1` then follows the first.
    pub fn reads(&mut self) -> Result<Vec<(String, Shown)>> {
        let inside = self.inside_mut()?;
        self.operands = operands(&inside.spot.clone().rewound()?, None, &mut inside.types)?;
        Ok(self.operands.iter().map(|own| (own.name.clone(), own.value.clone())).collect())
    }

    /// The bytes, or the pixel, of each argument that this step stores.
    pub fn stores(&self) -> Result<Vec<(u32, Range<u64>)>> {
        let (spot, table) = (&self.inside()?.spot, self.inside()?.table());
        let stored = |(_, record)| {
            let (bytes, object) =
                (table.changed(&record)?, table.objects.get(record.tag as usize)?);
            if let Role::Argument(index) = object.role { Some((index, bytes)) } else { None }
        };
        Ok(spot.records().filter_map(stored).collect())
    }

    /// Makes `why $1` follow these `bytes`, or this pixel, of an argument, as they are at this step.
    pub fn point_at(&mut self, argument: u32, bytes: Range<u64>) -> Result<()> {
        let inside = self.inside_mut()?;
        let (spot, size) = (inside.spot.clone(), bytes.end.saturating_sub(bytes.start));
        let Some(object) =
            spot.group.table.objects.iter().position(|own| own.role == Role::Argument(argument))
        else {
            return invalid(format!("the kernel has no memory as argument {argument}"));
        };
        let pointer = Pointer { object: ObjectId(object as u32), offset: bytes.start as i64 };
        let (extent, (_, ty, _)) =
            (spot.group.extent(pointer.object), spot.group.table.part_at(pointer, size));
        let ty = if extent.is_some() { inside.types.pixel() } else { ty };
        let value =
            spot.evaluator(&mut inside.types).show(&Value { ty, content: Content::At(pointer) })?;
        let (name, now) = (spot.group.table.spell_in(pointer, size, extent), spot.mark());
        self.operands = vec![crate::operands::Operand {
            name,
            value,
            lead: Some(Lead::Memory { spot, now, pointer, size, ty, is_load: false }),
        }];
        Ok(())
    }

    /// Moves to a step of any work-item of any dispatch; to its last, if it has no such step.
    pub fn jump(
        &mut self,
        dispatch: clrewind_format::DispatchId,
        item: Option<[u64; 3]>,
        step: StepIndex,
    ) -> Result<()> {
        let spot = self.entry(dispatch, item)?.at(step)?;
        self.go(spot);
        Ok(())
    }

    /// Does `work` at the same point in another work-item of this group, or at the given step of it,
    /// and comes back.
    pub fn visit<T>(
        &mut self,
        item: [u64; 3],
        step: Option<StepIndex>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Ok((spot, frame)) = self.inside().map(|own| (own.spot.clone(), own.frame)) else {
            return work(self);
        };
        match step {
            _ if item == spot.id() => {}
            Some(step) => self.jump(spot.group.log.dispatch, Some(item), step)?,
            None => _ = self.switch_item(item)?,
        }
        let result = work(self);
        self.go(spot);
        self.select_frame(frame).and(result)
    }

    /// The value of `expression` at the same point on the second device, if there is one.
    pub fn other_side(&mut self, expression: &str) -> Option<String> {
        let mut there = self.there().ok()??;
        let (expr, frame) = (there.parse(expression).ok()?, there.frame);
        let mut evaluator = there.evaluator(frame);
        let value = evaluator.evaluate(&expr).ok()?;
        Some(evaluator.entry(String::new(), String::new(), &value).ok()?.text)
    }
}
