//! The driver's objects for a trace's objects, each made when it is first needed.

use super::devices::{self, Mapping};
use super::pipe::{self, Pump};
use super::relocate::{self, Relocator};
use super::{Caller, Failure, Result, cl};
use crate::protocol::Activity;
use clrewind_format::history::History;
use clrewind_format::*;
use clrewind_instrument::Sources;
use opencl_sys::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::rc::Rc;

/// How deep programs may be linked from linked programs.
const MAX_LINK_DEPTH: u32 = 32;

/// A context, with one in-order queue for each device.
pub struct Place {
    pub context: cl::Context,
    devices: Vec<cl::Device>,
    queues: Vec<Rc<cl::Queue>>,
}

/// Where a dispatch runs.
#[derive(Clone)]
pub struct Seat {
    pub place: Rc<Place>,
    pub device: cl::Device,
    pub queue: Rc<cl::Queue>,
    pub name: Rc<str>,
    most_items: u64,
}

pub struct Machine<'a> {
    pub history: &'a History<'a>,
    pub caller: Caller<'a>,
    pub mapping: Mapping,
    pub headers: PathBuf,
    /// The position of the command being run.
    pub position: usize,
    /// Its id, which tells what an address meant.
    pub command: CommandId,
    relocator: Relocator,
    pub devices_used: BTreeSet<String>,
    places: FxHashMap<ContextId, Rc<Place>>,
    seats: FxHashMap<QueueId, Seat>,
    /// The queue that may have work outstanding.
    current: Option<Rc<cl::Queue>>,
    /// By root, and then by object.
    memories: FxHashMap<BufferId, FxHashMap<BufferId, Rc<cl::Memory>>>,
    /// The sub-buffers that start where this device allows none. Each is a buffer of its own, which has
    /// its bytes only while a dispatch runs.
    stand_ins: FxHashSet<BufferId>,
    /// By kernel, whether any work-group size will do.
    ungrouped: FxHashMap<KernelId, bool>,
    /// By context and size of packet.
    pumps: FxHashMap<(ContextId, u64), Pump>,
    /// One stands for all that the program made on a device.
    device_queues: FxHashMap<(*const Place, cl::Device), cl::Queue>,
    samplers: FxHashMap<SamplerId, Rc<cl::Sampler>>,
    programs: FxHashMap<BuildId, Result<Rc<cl::Program>, String>>,
    kernels: FxHashMap<(BuildId, &'a str), Rc<cl::Kernel>>,
}

impl<'a> Machine<'a> {
    pub fn new(
        history: &'a History<'a>,
        mapping: Mapping,
        headers: PathBuf,
        caller: Caller<'a>,
    ) -> Self {
        let (position, devices_used, places, seats, current, memories, samplers, programs, kernels) =
            Default::default();
        Machine {
            history,
            caller,
            mapping,
            headers,
            command: CommandId(0),
            stand_ins: FxHashSet::default(),
            pumps: FxHashMap::default(),
            device_queues: FxHashMap::default(),
            ungrouped: FxHashMap::default(),
            relocator: Relocator::new(history),
            position,
            devices_used,
            places,
            seats,
            current,
            memories,
            samplers,
            programs,
            kernels,
        }
    }

    fn devices(&self, recorded: &[DeviceId]) -> Result<Vec<cl::Device>> {
        let mut devices = Vec::new();
        for &id in recorded {
            let device = self.mapping.device(self.history, id)?.0;
            devices.extend((!devices.contains(&device)).then_some(device));
        }
        Ok(devices)
    }

    /// Recorded contexts with the same devices share one.
    fn place(&mut self, id: ContextId) -> Result<Rc<Place>> {
        if let Some(place) = self.places.get(&id) {
            return Ok(place.clone());
        }
        let devices = self.devices(&self.history.context(id)?.devices)?;
        let place = match self.places.values().find(|place| place.devices == devices) {
            Some(place) => place.clone(),
            None => {
                let context = cl::Context::new(&devices)?;
                let queues = devices
                    .iter()
                    .map(|&device| context.queue(device).map(Rc::new))
                    .collect::<Result<_, _>>()?;
                Rc::new(Place { context, devices, queues })
            }
        };
        Ok(self.places.entry(id).or_insert(place).clone())
    }

    /// Commands run one at a time, so one queue is emptied before another is used.
    fn switch_to(&mut self, queue: &Rc<cl::Queue>) -> Result<()> {
        if !self.current.as_ref().is_some_and(|current| Rc::ptr_eq(current, queue)) {
            self.finish()?;
            self.current = Some(queue.clone());
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        Ok(self.current.as_ref().map_or(Ok(()), |queue| queue.finish())?)
    }

    pub fn seat_of(&mut self, context: ContextId, device: DeviceId) -> Result<Seat> {
        let place = self.place(context)?;
        let (device, found) = self.mapping.device(self.history, device)?;
        let queue =
            place.queues[place.devices.iter().position(|&own| own == device).unwrap_or(0)].clone();
        self.devices_used.insert(found.to_string());
        Ok(Seat {
            place,
            device,
            queue,
            name: found.to_string().into(),
            most_items: devices::number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
        })
    }

    pub fn seat(&mut self, id: QueueId) -> Result<Seat> {
        if !self.seats.contains_key(&id) {
            let recorded = self.history.queue(id)?;
            let seat = self.seat_of(recorded.context, recorded.device)?;
            // Where the device can have none, the kernels that need it fail by themselves.
            if self.history.device_queues().any(|own| own.device == recorded.device) {
                _ = self.device_queue(recorded);
            }
            self.seats.insert(id, seat);
        }
        let seat = self.seats[&id].clone();
        self.switch_to(&seat.queue)?;
        Ok(seat)
    }

    /// The queue on the device of `recorded`.
    fn device_queue(&mut self, recorded: &Queue) -> Result<&cl::Queue> {
        let Seat { place, device, .. } = self.seat_of(recorded.context, recorded.device)?;
        let bytes = devices::number(device, CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE);
        Ok(match self.device_queues.entry((Rc::as_ptr(&place), device)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => entry.insert(place.context.device_queue(device, bytes)?),
        })
    }

    pub fn memory(&mut self, id: BufferId) -> Result<Rc<cl::Memory>> {
        let recorded = self.history.memory(id)?;
        if let Some(memory) = self.memories.get(&recorded.root).and_then(|family| family.get(&id)) {
            return Ok(memory.clone());
        }
        // The host's access is not limited, and none of the program's memory is there to use.
        let flags = recorded.flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY);
        let (place, parent) =
            (self.place(recorded.context)?, self.history.memory(recorded.parent).ok());
        // An image may be made from an image of a sub-buffer, and no chain is longer.
        let chain = std::iter::successors(parent, |memory| self.history.memory(memory.parent).ok());
        if chain.take(4).count() == 4 {
            return Err(clrewind_format::Error::damaged(format!(
                "buffer {id} is made from itself"
            ))
            .into());
        }
        let made_from = parent.map(|parent| self.memory(parent.id)).transpose()?;
        let memory = Rc::new(match (&recorded.image, made_from) {
            _ if recorded.packet_bytes > 0 => {
                place.context.pipe(recorded.packet_bytes, pipe::capacity(recorded))?
            }
            (Some(image), parent) => place.context.image(flags, image, parent.as_deref())?,
            (None, Some(_)) if self.is_misaligned(recorded, &place) => {
                self.stand_ins.insert(id);
                place.context.buffer(0, recorded.size)?
            }
            (None, Some(parent)) => parent.sub_buffer(flags, recorded.offset, recorded.size)?,
            (None, None) if recorded.address != 0 => {
                let memory = place.context.allocation(recorded.size)?;
                self.relocator.placed.insert(memory.address(), *recorded);
                memory
            }
            (None, None) => place.context.buffer(flags, recorded.size)?,
        });
        self.memories.entry(recorded.root).or_default().insert(id, memory.clone());
        Ok(memory)
    }

    fn is_misaligned(&self, memory: &Memory, place: &Place) -> bool {
        let bytes = |&device: &cl::Device| {
            (devices::number(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8).max(1)
        };
        self.mapping.is_chosen()
            && !place.devices.iter().all(|device| memory.offset.is_multiple_of(bytes(device)))
    }

    /// The object through which `region` is reached, and the region in it.
    pub fn reachable(&mut self, region: &Region) -> Result<(Rc<cl::Memory>, Region)> {
        let (memory, recorded, mut region) =
            (self.memory(region.memory)?, self.history.memory(region.memory)?, *region);
        if !self.stand_ins.contains(&region.memory) {
            return Ok((memory, region));
        }
        region.origin[0] += recorded.offset;
        Ok((self.memory(recorded.root)?, region))
    }

    /// Copies the bytes of a dispatch's stand-ins to them, or back from them.
    fn lend(&mut self, dispatch: &Dispatch, is_back: bool) -> Result<()> {
        for (_, id) in
            dispatch.memories().take(if self.stand_ins.is_empty() { 0 } else { usize::MAX })
        {
            let recorded = self.history.memory(id)?;
            if self.stand_ins.contains(&id) && (!is_back || recorded.is_writable()) {
                let memory = self.memory(id)?;
                let own = cl::Part { memory: &memory, region: recorded.whole(), pixel_bytes: None };
                self.with_part(&own.region, |queue, root| {
                    if is_back { queue.copy(own, root) } else { queue.copy(root, own) }
                })?;
            }
        }
        Ok(())
    }

    /// Call after enqueueing a kernel that [`Self::bind`] has given the arguments of `dispatch`.
    pub fn unbind(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.lend(dispatch, true)
    }

    /// The range of `dispatch`, with its work-group size left to the driver if this device has no such
    /// groups and the kernel does not care.
    pub fn fitted(&mut self, seat: &Seat, dispatch: &Dispatch) -> Result<NdRange> {
        if volume(dispatch.range.local_size()) <= seat.most_items {
            return Ok(dispatch.range);
        }
        let is_ungrouped = match self.ungrouped.get(&dispatch.kernel) {
            Some(&known) => known,
            None => {
                super::fitness::is_ungrouped(self.history, self.history.kernel(dispatch.kernel)?)?
            }
        };
        self.ungrouped.insert(dispatch.kernel, is_ungrouped);
        Ok(NdRange { local: dispatch.range.local.filter(|_| !is_ungrouped), ..dispatch.range })
    }

    pub fn free(&mut self, root: BufferId) -> Result<()> {
        if let Some(address) = self
            .memories
            .get(&root)
            .and_then(|family| Some(family.get(&root)?.address()))
            .filter(|&address| address != 0)
        {
            self.finish()?;
            self.relocator.placed.remove(&address);
        }
        self.memories.remove(&root);
        Ok(())
    }

    /// Turns recorded pointers into the replay's.
    fn relocate(&mut self, bytes: &mut [u8], start: u64) -> Result<()> {
        for word in relocate::words(bytes, start) {
            if let Some((id, offset)) = self.relocator.find(u64::from_ne_bytes(*word), self.command)
            {
                *word = (self.memory(id)?.address() + offset).to_ne_bytes();
            }
        }
        Ok(())
    }

    pub fn may_hold_pointers(&self, region: &Region) -> bool {
        self.relocator.is_needed()
            && region.extent[1..] == [1, 1]
            && self.history.memory(region.memory).is_ok_and(|memory| memory.image.is_none())
    }

    /// Replaces `region` with the packed, recorded bytes that `fill` writes.
    pub fn write(
        &mut self,
        region: &Region,
        fill: impl FnOnce(&mut [u8]) -> clrewind_format::Result<()>,
    ) -> Result<()> {
        if !self.may_hold_pointers(region) {
            return Ok(self.with_part(region, |queue, part| queue.write(part, fill))??);
        }
        let mut bytes = vec![0; self.history.locate(region)?.1.bytes() as usize];
        fill(&mut bytes)?;
        self.relocate(&mut bytes, region.origin[0])?;
        self.with_part(region, |queue, part| {
            queue.write(part, |mapped| mapped.copy_from_slice(&bytes))
        })
    }

    /// Hands the packed bytes of `region` to `look`, as the recording would have had them.
    pub fn read<T>(&mut self, region: &Region, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if !self.may_hold_pointers(region) {
            return self.with_part(region, |queue, part| queue.read(part, look));
        }
        let mut bytes = self.with_part(region, |queue, part| queue.read(part, <[u8]>::to_vec))?;
        self.relocator.restore(&mut bytes, region.origin[0]);
        Ok(look(&bytes))
    }

    /// Runs `transfer` with a queue that can reach `region`.
    pub fn with_part<T>(
        &mut self,
        region: &Region,
        transfer: impl FnOnce(&cl::Queue, cl::Part) -> Result<T, cl::Error>,
    ) -> Result<T> {
        self.history.locate(region)?;
        let (recorded, (memory, region)) =
            (self.history.memory(region.memory)?, self.reachable(region)?);
        let place = self.place(recorded.context)?;
        let queue = place
            .queues
            .iter()
            .find(|queue| self.current.as_ref().is_some_and(|current| Rc::ptr_eq(current, queue)));
        let queue = queue.unwrap_or(&place.queues[0]);
        self.switch_to(queue)?;
        let part = cl::Part {
            memory: &memory,
            region,
            pixel_bytes: recorded.image.map(|image| image.pixel_bytes),
        };
        if recorded.packet_bytes == 0 {
            return Ok(transfer(queue, part)?);
        }
        let pump = match self.pumps.entry((recorded.context, recorded.packet_bytes)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Pump::new(&place.context, &place.devices, recorded.packet_bytes)?)
            }
        };
        Ok(pump.through((&place.context, queue), (recorded, part), transfer)?)
    }

    pub fn program(&mut self, id: BuildId) -> Result<Rc<cl::Program>> {
        self.nested_program(id, MAX_LINK_DEPTH)
    }

    /// Lets `program` stand for a recorded build from now on.
    pub fn substitute(&mut self, id: BuildId, program: cl::Program) {
        self.kernels.retain(|key, _| key.0 != id);
        self.programs.insert(id, Ok(Rc::new(program)));
    }

    fn nested_program(&mut self, id: BuildId, depth: u32) -> Result<Rc<cl::Program>> {
        if !self.programs.contains_key(&id) {
            let built = match self.build(self.history.build(id)?, depth) {
                Ok(program) => Ok(Rc::new(program)),
                Err(failure @ (Failure::Build(_) | Failure::Driver(_))) => Err(failure.to_string()),
                Err(failure) => return Err(failure),
            };
            self.caller.doing(Activity::Queued, "replaying".into());
            self.programs.insert(id, built);
        }
        self.programs[&id].clone().map_err(Failure::Build)
    }

    fn build(&mut self, build: &Build, depth: u32) -> Result<cl::Program> {
        // A binary suits only the driver that made it, so another gets what it was made from.
        let build =
            self.history.notes.origin(build).filter(|_| self.mapping.is_chosen()).unwrap_or(build);
        let (trace, place, devices) =
            (self.history.trace, self.place(build.context)?, self.devices(&build.devices)?);
        let inputs = match (&build.code, depth.checked_sub(1)) {
            (Code::Link(inputs), Some(depth)) => inputs
                .iter()
                .map(|&input| self.nested_program(input, depth))
                .collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        self.finish()?;
        self.caller.doing(
            Activity::Building { build: build.id.0, position: self.position },
            format!("building program {}", build.program),
        );
        let mut options = build.options.to_vec();
        let program = match &build.code {
            Code::Link(_) => return Ok(place.context.link(&devices, &options, &inputs)?),
            // These need no build. A program that asked for one and was refused is refused again.
            Code::BuiltIn(names) if self.history.notes.has_failed(build.id) => {
                place.context.built_in(&devices, names)?
            }
            Code::BuiltIn(names) => return Ok(place.context.built_in(&devices, names)?),
            Code::Il(il) => place.context.il(&trace.read(il)?)?,
            Code::Source(source) => {
                let text;
                (text, options) =
                    Sources::read(trace, source, &options)?.for_driver(&self.headers)?;
                place.context.source(&text)?
            }
            Code::Binary(blobs) => {
                let mut binaries = Vec::<(cl::Device, _)>::new();
                for (&id, blob) in build.devices.iter().zip(blobs) {
                    let device = self.mapping.device(self.history, id)?.0;
                    if binaries.iter().all(|binary| binary.0 != device) {
                        binaries.push((device, trace.read(blob)?));
                    }
                }
                match place.context.binaries(&binaries)? {
                    object if build.compile_only => return Ok(object),
                    program => program,
                }
            }
        };
        build
            .constants
            .iter()
            .try_for_each(|constant| program.specialise(constant.name, &constant.value))?;
        match program.build(&devices, &options, build.compile_only) {
            Ok(()) => Ok(program),
            Err(error) => Err(Failure::Build(with_log(
                &error,
                &devices.iter().map(|&device| program.log(device)).collect::<String>(),
            ))),
        }
    }

    pub fn kernel(&mut self, id: KernelId) -> Result<Rc<cl::Kernel>> {
        let recorded = self.history.kernel(id)?;
        let key = (recorded.build, recorded.name.as_str());
        if let Some(kernel) = self.kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let kernel = Rc::new(self.program(recorded.build)?.kernel(&recorded.name)?);
        Ok(self.kernels.entry(key).or_insert(kernel).clone())
    }

    /// Gives `kernel` the arguments of `dispatch`.
    pub fn bind(&mut self, kernel: &cl::Kernel, dispatch: &Dispatch) -> Result<()> {
        if !dispatch.indirect.is_empty() {
            kernel.set_indirect(
                &dispatch
                    .indirect
                    .iter()
                    .map(|&id| Ok(self.memory(id)?.address()))
                    .collect::<Result<Vec<_>>>()?,
            )?;
        }
        for (index, arg) in dispatch.args.iter().enumerate() {
            match arg {
                Arg::Pointer { memory, offset } => kernel.set(
                    index,
                    cl::Argument::Pointer(self.memory(*memory)?.address().wrapping_add(*offset)),
                )?,
                Arg::Value(bytes) if self.relocator.is_needed() => {
                    let mut bytes = bytes.to_vec();
                    self.relocate(&mut bytes, 0)?;
                    kernel.set(index, cl::Argument::Bytes(&bytes))?;
                }
                Arg::Value(bytes) => kernel.set(index, cl::Argument::Bytes(bytes))?,
                Arg::Local(size) => kernel.set(index, cl::Argument::Local(*size))?,
                Arg::Memory(id) => kernel.set(index, cl::Argument::Memory(&*self.memory(*id)?))?,
                Arg::Queue(id) => kernel.set(
                    index,
                    cl::Argument::Queue(self.device_queue(self.history.queue(*id)?)?),
                )?,
                Arg::Sampler(id) => {
                    if !self.samplers.contains_key(id) {
                        let recorded = self.history.sampler(*id)?;
                        let sampler = self.place(recorded.context)?.context.sampler(recorded)?;
                        self.samplers.insert(*id, Rc::new(sampler));
                    }
                    kernel.set(index, cl::Argument::Sampler(&self.samplers[id]))?;
                }
                Arg::Unrecorded => {
                    let (kernel, name) = (
                        &self.history.kernel(dispatch.kernel)?.name,
                        self.history.argument_name(dispatch, index),
                    );
                    return Err(Failure::Unreplayable(format!(
                        "argument `{name}` of kernel `{kernel}` is not in the trace; `clrewind info` names the calls that were not captured"
                    )));
                }
            }
        }
        self.lend(dispatch, false)
    }
}

/// A failed build in words, with the start of the compiler's log.
pub fn with_log(error: &cl::Error, log: &str) -> String {
    log.lines().take(12).fold(error.to_string(), |text, line| text + "\n  | " + line)
}
