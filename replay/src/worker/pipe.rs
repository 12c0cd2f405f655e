//! Pipes, which only kernels can reach. For any transfer, a pipe's packets visit a buffer.

use super::{cl, devices};
use clrewind_format::{Memory, NdRange, PIPE_HEAD_BYTES};
use opencl_sys::CL_DEVICE_VERSION;

type Result<T> = std::result::Result<T, cl::Error>;

/// The kernels that empty and fill the pipes with one size of packet.
pub struct Pump([cl::Kernel; 2]);

/// The number of packets that a pipe has room for.
pub fn capacity(pipe: &Memory) -> u64 {
    pipe.size.saturating_sub(PIPE_HEAD_BYTES) / pipe.packet_bytes
}

impl Pump {
    pub fn new(context: &cl::Context, all: &[cl::Device], packet_bytes: u64) -> Result<Pump> {
        let is_second =
            all.iter().any(|&own| devices::text(own, CL_DEVICE_VERSION).starts_with("OpenCL 2"));
        let (program, version) =
            (context.source(include_bytes!("pipe.cl"))?, if is_second { 2 } else { 3 });
        let options =
            format!("-cl-std=CL{version}.0 -DPACKET={packet_bytes} -DHEAD={PIPE_HEAD_BYTES}");
        program.build(all, options.as_bytes(), false)?;
        Ok(Pump([program.kernel("drain")?, program.kernel("refill")?]))
    }

    /// Runs `transfer` on a buffer that stands for the `recorded` pipe, in place of `part`.
    pub fn through<T>(
        &self,
        (context, queue): (&cl::Context, &cl::Queue),
        (recorded, part): (&Memory, cl::Part),
        transfer: impl FnOnce(&cl::Queue, cl::Part) -> Result<T>,
    ) -> Result<T> {
        let buffer = context.buffer(0, recorded.size.max(PIPE_HEAD_BYTES))?;
        let run = |kernel: &cl::Kernel| {
            kernel.set(0, cl::Argument::Memory(part.memory))?;
            kernel.set(1, cl::Argument::Memory(&buffer))?;
            kernel.set(2, cl::Argument::Bytes(&capacity(recorded).to_ne_bytes()))?;
            queue.launch(kernel, &NdRange::SINGLE)
        };
        queue.fill(cl::Part { memory: &buffer, region: recorded.whole(), ..part }, &[0])?;
        run(&self.0[0])?;
        let result = transfer(queue, cl::Part { memory: &buffer, ..part })?;
        run(&self.0[1]).and_then(|()| queue.finish()).map(|()| result)
    }
}
