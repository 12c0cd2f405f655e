//! What a check finds.

use super::{ObjectId, Pointer, Role, Shape, StatementId, Table};
use crate::{commas, enums, structs};

enums! {
    /// A kind of fault.
    #[derive(Copy, Eq, PartialOrd, Ord, Hash)]
    pub enum FindingKind {
        /// An access outside its object, a misaligned one, or a store to a read-only buffer.
        0 => OutOfBounds,
        /// Two work-items access the same bytes with no order, and one writes.
        1 => DataRace,
        /// Only part of a work-group reaches a barrier.
        2 => BarrierDivergence,
        /// A value that nothing has written is used.
        3 => Uninitialized,
        /// A statement makes a NaN that reaches memory.
        4 => Nan,
        /// Two of the host's commands access the same bytes with no order, and one writes.
        5 => Unordered,
    }
}

impl FindingKind {
    /// Every kind.
    pub const ALL: [FindingKind; 6] = [
        Self::OutOfBounds,
        Self::DataRace,
        Self::BarrierDivergence,
        Self::Uninitialized,
        Self::Nan,
        Self::Unordered,
    ];

    /// The word for it.
    pub fn name(self) -> &'static str {
        ["out-of-bounds", "data-race", "barrier-divergence", "uninitialized", "nan", "unordered"]
            [self as usize]
    }
}

impl std::fmt::Display for FindingKind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

structs! {
    /// One work-item's part in a finding.
    pub struct Sighting {
        /// What was found.
        pub kind: FindingKind,
        /// The work-item's number in the range.
        pub item: u64,
        /// Its step in the run that checked. A racy kernel may get there at another in its log.
        pub step: u64,
        /// The statement.
        pub statement: StatementId,
        /// What goes wrong, in words.
        pub message: String,
    }
}

/// The size of an object.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Extent {
    Bytes(u64),
    Pixels([u64; 3]),
}

impl Table {
    /// An access of `size` bytes that lies outside an object of this `extent`, or is misaligned, in words.
    pub fn describe_outside(
        &self,
        pointer: Pointer,
        size: u64,
        load: bool,
        extent: Option<Extent>,
    ) -> String {
        let access = format!("{} of {size} bytes", if load { "a load" } else { "a store" });
        let (variable, bytes) = match (self.objects.get(pointer.object.0 as usize), extent) {
            _ if pointer.object == ObjectId::NULL => {
                return format!("{access} through a null pointer");
            }
            (Some(variable), Some(Extent::Bytes(bytes))) => (variable, bytes),
            (Some(variable), Some(Extent::Pixels(extent))) => {
                let extent = crate::crosses(&extent);
                return format!(
                    "a pixel is written outside `{}`, which has {extent} of them",
                    variable.name
                );
            }
            _ => return format!("{access} through a pointer to no object"),
        };
        if u64::try_from(pointer.offset).is_ok_and(|offset| offset + size <= bytes) {
            return format!(
                "{access} at byte {} of `{}` is misaligned",
                pointer.offset, variable.name
            );
        }
        let element = match (variable.role, &self[variable.ty].shape) {
            (Role::Argument(_), _) if bytes == 0 => {
                return format!("{access} through `{}`, which is null", variable.name);
            }
            (Role::Argument(_), _) => self[variable.ty].size,
            (_, Shape::Array { element, .. }) => self[*element].size,
            _ => 0,
        };
        let count = bytes.checked_div(element).map(|count| format!("{count} elements, "));
        format!(
            "{access} at {} is outside `{}`, which has {}{bytes} bytes",
            self.spell(pointer, size),
            variable.name,
            count.unwrap_or_default()
        )
    }

    /// The `size` bytes at `pointer` as an expression would name them, or in an image that pixel.
    pub fn spell_in(&self, pointer: Pointer, size: u64, extent: Option<[u64; 3]>) -> String {
        let Some(extent) = extent else { return self.spell(pointer, size) };
        let (at, used) =
            (crate::position_in(extent, pointer.offset as u64), if extent[2] > 1 { 3 } else { 2 });
        format!("pixel({}, {})", self[pointer.object].name, commas(&at[..used]).replace(',', ", "))
    }

    /// The lines of a file, without their ends.
    pub fn lines(&self, file: super::FileId) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        let text = self[file].text.strip_prefix(crate::lex::BOM).unwrap_or(&self[file].text);
        text.split_inclusive(|&byte| byte == b'\n')
            .map(|line| String::from_utf8_lossy(line.trim_ascii_end()))
    }

    /// The text of a line.
    pub fn text(&self, line: super::Line) -> String {
        self.lines(line.file)
            .nth((line.number as usize).wrapping_sub(1))
            .unwrap_or_default()
            .into_owned()
    }
}
