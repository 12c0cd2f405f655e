//! What a program asked its devices to do, and what came of it.

use crate::words::Bytes;
use crate::*;

structs! {
    /// One API call as the program made it. [`api`] describes each function's parameters.
    #[derive(Default)]
    pub struct Call {
        /// The function's [`api::Function::code`].
        pub function: u16,
        /// The process id.
        pub process: u32,
        /// The thread id.
        pub thread: u32,
        /// Microseconds from the start of the recording.
        pub start: u64,
        /// The host stack; 0 where none was taken.
        pub stack: StackId,
        /// What was passed in, parameter by parameter; see [`api::Kind`].
        pub inputs: Vec<u64>,
        /// The strings passed in, each with its terminator.
        pub strings: Bytes,
        /// None if the call never returned.
        pub returned: Option<Returned>,
    }

    /// How a call ended.
    #[derive(Default)]
    pub struct Returned {
        /// The OpenCL status.
        pub status: i32,
        /// Microseconds in the driver.
        pub duration: u64,
        /// On success, what came out, parameter by parameter, and then the object returned.
        pub outputs: Vec<u64>,
    }

    /// The effect of a successful call on a device's memory or on the order of work. A command
    /// depends only on object descriptions, never on earlier calls.
    pub struct Command {
        /// Its id.
        pub id: CommandId,
        /// The call that made it.
        pub call: CallIndex,
        /// Its queue; 0 for what the host does at once.
        pub queue: QueueId,
        /// The commands that it waits for.
        pub waits: Vec<CommandId>,
        /// Whether the host waited for it.
        pub blocking: bool,
        /// What it does.
        pub op: Op,
    }

    /// A kernel launch.
    pub struct Dispatch {
        /// Its number.
        pub id: DispatchId,
        /// The kernel.
        pub kernel: KernelId,
        /// The host stack that enqueued it.
        pub stack: StackId,
        /// Its work-items.
        pub range: NdRange,
        /// The arguments in force.
        pub args: Vec<Arg>,
        /// The SVM and USM allocations that it may reach through pointers in memory.
        pub indirect: Vec<BufferId>,
    }

    /// The index space of a dispatch. Unused dimensions have size 1.
    #[derive(Copy, Eq, Default)]
    pub struct NdRange {
        /// 1, 2 or 3.
        pub dimensions: u32,
        /// The first global id.
        pub offset: [u64; 3],
        /// The number of work-items.
        pub global: [u64; 3],
        /// The size of a work-group; none if the program left it to the driver.
        pub local: Option<[u64; 3]>,
    }

    /// Device memory as it really was around a command: a snapshot, or what the host read.
    pub struct Capture {
        /// The command.
        pub command: CommandId,
        /// Whether this is from before the command ran.
        pub before: bool,
        /// The memory.
        pub region: Region,
        /// The bytes; none withdraws a capture that another queue may have disturbed.
        pub data: Option<Blob>,
    }

    /// The end of a dispatch.
    #[derive(Copy)]
    pub struct Completion {
        /// The command.
        pub command: CommandId,
        /// 0, or the error that ended it.
        pub status: i32,
        /// Its start on the device's clock, in microseconds.
        pub start: u64,
        /// Microseconds on the device; none if the driver did not say.
        pub duration: Option<u64>,
    }
}

enums! {
    /// What a command does.
    pub enum Op {
        /// Host bytes go `to` the device. With no `data`, a [`Capture`] has them: they were not
        /// ready at the call, or no call shows them. `unmap` marks the end of a mapping for writing.
        0 => Write { to: Region, data: Option<Blob>, unmap: bool },
        /// The host reads `from` the device, or maps it with the `CL_MAP_…` flags in `map`.
        1 => Read { from: Region, map: u64 },
        /// A copy within the device.
        2 => Copy { from: Region, to: Region },
        /// A buffer is filled with a repeated `pattern`, or an image with a colour.
        3 => Fill { to: Region, pattern: Bytes },
        /// A kernel runs.
        4 => Dispatch(dispatch: Dispatch),
        /// A program is built.
        5 => Build(build: BuildId),
        /// A mapping for reading ends.
        6 => Unmap(region: Region),
        /// Nothing happens, but others can wait for it.
        7 => Marker,
        /// A marker that later commands of its queue wait for. `clFinish` is a blocking one.
        8 => Barrier,
        /// A user event, which stays pending until it is signalled.
        9 => UserEvent,
        /// The host gives a user `event` its `status`.
        10 => Signal { event: CommandId, status: i32 },
        /// A root buffer or image, and everything made from it, is gone.
        11 => Free(root: BufferId),
    }

    /// A kernel's argument.
    pub enum Arg {
        /// Never set, or set by a call that is not captured.
        0 => Unrecorded,
        /// Bytes passed by value.
        1 => Value(bytes: Bytes),
        /// A buffer or image.
        2 => Memory(memory: BufferId),
        /// A sampler.
        3 => Sampler(sampler: SamplerId),
        /// A size with no value: local memory, or a null buffer.
        4 => Local(size: u64),
        /// A pointer, `offset` bytes into an SVM or USM allocation.
        5 => Pointer { memory: BufferId, offset: u64 },
        /// A queue on the device.
        6 => Queue(queue: QueueId),
    }
}

impl Dispatch {
    /// The memory that it can reach, each with its position among the arguments. What it reaches
    /// indirectly counts on from the last argument.
    pub fn memories(&self) -> impl Iterator<Item = (usize, BufferId)> + '_ {
        let direct = self.args.iter().enumerate().filter_map(|(index, arg)| match arg {
            Arg::Memory(memory) | Arg::Pointer { memory, .. } => Some((index, *memory)),
            _ => None,
        });
        direct.chain((self.args.len()..).zip(self.indirect.iter().copied()))
    }
}

impl NdRange {
    /// One work-item.
    pub const SINGLE: NdRange =
        NdRange { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) };

    /// The dimensions of `triple` that are in use.
    pub fn used<'a>(&self, triple: &'a [u64; 3]) -> &'a [u64] {
        &triple[..(self.dimensions as usize).clamp(1, 3)]
    }

    /// Whether `item` is one of its global ids.
    pub fn contains(&self, item: [u64; 3]) -> bool {
        (0..3).all(|d| item[d].checked_sub(self.offset[d]).is_some_and(|at| at < self.global[d]))
    }

    /// The size of a whole work-group, taken as 1 where it is not known.
    pub fn local_size(&self) -> [u64; 3] {
        self.local.unwrap_or([1; 3]).map(|size| size.max(1))
    }

    /// The number of work-groups.
    pub fn groups(&self) -> [u64; 3] {
        std::array::from_fn(|d| self.global[d].div_ceil(self.local_size()[d]))
    }

    /// The global id of the work-item with this number, where the first dimension runs fastest.
    pub fn item_at(&self, number: u64) -> [u64; 3] {
        let at = position_in(self.global, number);
        std::array::from_fn(|d| self.offset[d].wrapping_add(at[d]))
    }

    /// The inverse of [`NdRange::item_at`].
    pub fn number_of(&self, item: [u64; 3]) -> u64 {
        number_in(self.global, [0, 1, 2].map(|d| item[d].wrapping_sub(self.offset[d])))
    }

    /// The work-group of a global id.
    pub fn group_of(&self, item: [u64; 3]) -> [u64; 3] {
        std::array::from_fn(|d| item[d].wrapping_sub(self.offset[d]) / self.local_size()[d])
    }

    /// The first global id of a work-group.
    pub fn first_of(&self, group: [u64; 3]) -> [u64; 3] {
        std::array::from_fn(|d| {
            group[d].wrapping_mul(self.local_size()[d]).wrapping_add(self.offset[d])
        })
    }

    /// The size of one work-group. OpenCL 2.0 lets the last in each dimension be smaller.
    pub fn size_of(&self, group: [u64; 3]) -> [u64; 3] {
        let local = self.local_size();
        std::array::from_fn(|d| {
            local[d].min(self.global[d].saturating_sub(group[d].saturating_mul(local[d])))
        })
    }
}

/// The number of a `position` in a box of this `size`, where the first dimension runs fastest.
pub fn number_in(size: [u64; 3], position: [u64; 3]) -> u64 {
    (0..3).rev().fold(0, |number, d| number.wrapping_mul(size[d]).wrapping_add(position[d]))
}

/// The inverse of [`number_in`].
pub fn position_in(size: [u64; 3], number: u64) -> [u64; 3] {
    let [width, height, _] = size.map(|size| size.max(1));
    [number % width, number / width % height, number / width / height]
}

/// The number of places in a box.
pub fn volume(size: [u64; 3]) -> u64 {
    size.into_iter().fold(1, u64::saturating_mul)
}

/// Ids or sizes as people type them: `100,37`.
pub fn commas(numbers: &[u64]) -> String {
    numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(",")
}

/// A shape as people write it: `512x512`.
pub fn crosses(sizes: &[u64]) -> String {
    commas(sizes).replace(',', "x")
}

/// Reads `X[,Y[,Z]]`. Missing dimensions are `rest`.
pub fn parse_triple(text: &str, rest: u64) -> Result<[u64; 3], String> {
    let mut triple = [rest; 3];
    let wrong = || format!("`{text}` is not one to three whole numbers, such as 100,37");
    for (d, part) in text.trim().trim_matches(['(', ')', '[', ']']).split(',').enumerate() {
        *triple.get_mut(d).ok_or_else(wrong)? = part.trim().parse().map_err(|_| wrong())?;
    }
    Ok(triple)
}
