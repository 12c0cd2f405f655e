//! A program's own variables in global memory, as a dispatch found them.
//!
//! No snapshot holds them. So the program is built with a kernel that copies them, and all its
//! earlier dispatches run again.

use super::bench::Bench;
use super::compiler::Compiler;
use super::machine::Machine;
use super::player::Player;
use super::{Result, cl};
use clrewind_format::NdRange;
use clrewind_format::history::{DispatchState, History, Survey};
use clrewind_instrument::{STATICS_KERNEL, Statics};

pub struct Kept {
    pub layout: Statics,
    pub before: Vec<u8>,
    /// What the last instrumented run left.
    pub after: Vec<u8>,
}

/// The dispatches of the program of `state`, up to that one.
pub fn up_to<'s>(
    history: &'s History,
    survey: &'s Survey,
    state: &'s DispatchState,
) -> impl Iterator<Item = &'s DispatchState> {
    let build = |own: &DispatchState| history.kernel(own.kernel).ok().map(|kernel| kernel.build);
    survey
        .dispatches
        .iter()
        .filter(move |own| own.position <= state.position && build(own) == build(state))
}

/// Where a replay of `state` must start for its program's variables to be right.
pub fn since(machine: &Machine, survey: &Survey, state: &DispatchState) -> usize {
    up_to(machine.history, survey, state)
        .map(|own| own.since.unwrap_or(own.position))
        .min()
        .unwrap_or(0)
}

impl Bench {
    /// Copies the variables of the program of `kernel` out to `bytes`, or in from there.
    pub fn copy_statics(&self, kernel: &cl::Kernel, bytes: &mut [u8], out: bool) -> Result<()> {
        let (queue, copier) = (&self.seat.queue, kernel.sibling(STATICS_KERNEL)?);
        let buffer = self.seat.place.context.buffer(0, bytes.len() as u64)?;
        queue.map(&buffer, opencl_sys::CL_MAP_WRITE, 0, bytes.len())?.bytes.copy_from_slice(bytes);
        copier.set(0, cl::Argument::Memory(&buffer))?;
        copier.set(1, cl::Argument::Bytes(&i32::from(out).to_ne_bytes()))?;
        queue.run(&copier, &NdRange::SINGLE)?;
        bytes.copy_from_slice(queue.map(&buffer, opencl_sys::CL_MAP_READ, 0, bytes.len())?.bytes);
        Ok(())
    }

    pub fn rebuild_statics(
        &mut self,
        machine: &mut Machine,
        compiler: &mut Compiler,
        layout: &Statics,
    ) -> Result<Kept> {
        let (program, since) =
            (compiler.with_statics(machine, &self.seat, &self.origin, layout)?, self.statics_since);
        machine.substitute(machine.history.kernel(self.dispatch.kernel)?.build, program);
        let mut player = Player::at(machine, &DispatchState { since, ..self.state })?.0;
        self.read_inputs(&mut player)?;
        let mut before = vec![0; layout.bytes()];
        self.copy_statics(&*machine.kernel(self.dispatch.kernel)?, &mut before, true)?;
        Ok(Kept { layout: layout.clone(), after: before.clone(), before })
    }
}
