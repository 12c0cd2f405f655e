//! Commands on a queue, and the parts of memory that they move.

use super::*;

/// Part of a buffer or image, with the bytes in one of an image's pixels.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub memory: &'a Memory,
    pub region: Region,
    pub pixel_bytes: Option<u64>,
}

impl Part<'_> {
    fn bytes(&self) -> usize {
        self.region
            .extent
            .iter()
            .fold(self.pixel_bytes.unwrap_or(1), |bytes, &size| bytes.saturating_mul(size))
            as usize
    }

    fn is_linear(&self) -> bool {
        self.pixel_bytes.is_none()
            && self.region.extent[1..] == [1, 1]
            && self.region.origin[1..] == [0, 0]
    }

    /// Its origin, its extent and a buffer's two pitches.
    fn shape(&self) -> ([usize; 3], [usize; 3], usize, usize) {
        (
            sizes(self.region.origin),
            sizes(self.region.extent),
            self.region.row_pitch as usize,
            self.region.slice_pitch as usize,
        )
    }
}

/// Part of a buffer, mapped.
pub struct Mapped<'a> {
    queue: &'a Queue,
    memory: &'a Memory,
    pub bytes: &'a mut [u8],
}

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        _ = call!(clEnqueueUnmapMemObject(
            self.queue.0,
            self.memory.0,
            self.bytes.as_mut_ptr().cast(),
            0,
            null(),
            null_mut()
        ));
    }
}

/// Host memory that reads land in, one after another, while the queue runs on.
pub struct Tray {
    bytes: Vec<u8>,
    used: usize,
    /// The queue that may still be reading into it.
    queue: Option<Queue>,
}

impl Tray {
    pub fn new(size: usize) -> Tray {
        Tray { bytes: vec![0; size], used: 0, queue: None }
    }

    pub fn room(&self) -> usize {
        self.bytes.len() - self.used
    }

    fn settle(&mut self) -> Result<()> {
        self.queue.take().map_or(Ok(()), |queue| queue.finish())
    }

    pub fn add(&mut self, queue: &Queue, part: Part) -> Result<()> {
        check("clEnqueueReadBuffer", (part.bytes() <= self.room()).then_some(0))?;
        if self.queue.as_ref().is_none_or(|own| own.0 != queue.0) {
            self.settle()?;
            self.queue = Some(call!(clRetainCommandQueue(queue.0)).map(|()| Queue(queue.0))?);
        }
        // SAFETY: there is room, and nothing touches or frees the bytes before `settle`.
        unsafe { queue.start_read(part, self.bytes.as_mut_ptr().add(self.used)) }?;
        self.used += part.bytes();
        Ok(())
    }

    /// Waits for the reads, and hands what they brought to `look`.
    pub fn clear<T>(&mut self, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        self.settle()?;
        Ok(look(&self.bytes[..std::mem::take(&mut self.used)]))
    }
}

impl Drop for Tray {
    fn drop(&mut self) {
        _ = self.settle();
    }
}

impl Queue {
    pub fn flush(&self) -> Result<()> {
        call!(clFlush(self.0))
    }

    pub fn finish(&self) -> Result<()> {
        call!(clFinish(self.0))
    }

    pub fn map<'a>(
        &'a self,
        memory: &'a Memory,
        flags: u64,
        offset: usize,
        size: usize,
    ) -> Result<Mapped<'a>> {
        let pointer = create!(clEnqueueMapBuffer(
            self.0,
            memory.0,
            CL_TRUE,
            flags,
            offset,
            size,
            0,
            null(),
            null_mut()
        ))?;
        // SAFETY: the driver has mapped these bytes, and they stay until the `Mapped` is dropped.
        let bytes = unsafe { std::slice::from_raw_parts_mut(pointer.cast(), size) };
        Ok(Mapped { queue: self, memory, bytes })
    }

    /// Enqueues a read of the packed bytes of `part`.
    ///
    /// # Safety
    /// `to` must have room for them until the queue has finished.
    unsafe fn start_read(&self, part: Part, to: *mut u8) -> Result<()> {
        let (memory, (origin, extent, row_pitch, slice_pitch)) = (part.memory.0, part.shape());
        let (at, shape, to) = (origin.as_ptr(), extent.as_ptr(), to.cast());
        match part.pixel_bytes {
            _ if part.is_linear() => call!(clEnqueueReadBuffer(
                self.0,
                memory,
                CL_FALSE,
                origin[0],
                extent[0],
                to,
                0,
                null(),
                null_mut()
            )),
            Some(_) => call!(clEnqueueReadImage(
                self.0,
                memory,
                CL_FALSE,
                at,
                shape,
                0,
                0,
                to,
                0,
                null(),
                null_mut()
            )),
            None => call!(clEnqueueReadBufferRect(
                self.0,
                memory,
                CL_FALSE,
                at,
                [0; 3].as_ptr(),
                shape,
                row_pitch,
                slice_pitch,
                0,
                0,
                to,
                0,
                null(),
                null_mut()
            )),
        }
    }

    /// Hands the packed bytes of `part` to `look`, without a copy where the driver allows.
    pub fn read<T>(&self, part: Part, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if part.is_linear() {
            let (origin, extent, ..) = part.shape();
            return Ok(look(self.map(part.memory, CL_MAP_READ, origin[0], extent[0])?.bytes));
        }
        let mut tray = Tray::new(part.bytes());
        tray.add(self, part)?;
        tray.clear(look)
    }

    /// Replaces `part` with the packed bytes that `fill` writes.
    pub fn write<T>(&self, part: Part, fill: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        let (memory, (origin, extent, row_pitch, slice_pitch)) = (part.memory.0, part.shape());
        if part.is_linear() {
            return Ok(fill(
                self.map(part.memory, CL_MAP_WRITE_INVALIDATE_REGION, origin[0], extent[0])?.bytes,
            ));
        }
        let mut bytes = vec![0u8; part.bytes()];
        let result = fill(&mut bytes);
        let (origin, extent, from) = (origin.as_ptr(), extent.as_ptr(), bytes.as_mut_ptr().cast());
        match part.pixel_bytes {
            Some(_) => call!(clEnqueueWriteImage(
                self.0,
                memory,
                CL_TRUE,
                origin,
                extent,
                0,
                0,
                from,
                0,
                null(),
                null_mut()
            )),
            None => call!(clEnqueueWriteBufferRect(
                self.0,
                memory,
                CL_TRUE,
                origin,
                [0; 3].as_ptr(),
                extent,
                row_pitch,
                slice_pitch,
                0,
                0,
                from,
                0,
                null(),
                null_mut()
            )),
        }?;
        Ok(result)
    }

    pub fn fill(&self, part: Part, pattern: &[u8]) -> Result<()> {
        let (memory, (origin, extent, ..)) = (part.memory.0, part.shape());
        if part.pixel_bytes.is_none() {
            return call!(clEnqueueFillBuffer(
                self.0,
                memory,
                pattern.as_ptr().cast(),
                pattern.len(),
                origin[0],
                extent[0],
                0,
                null(),
                null_mut()
            ));
        }
        let mut color = [0u32; 4];
        bytemuck::bytes_of_mut(&mut color)
            .iter_mut()
            .zip(pattern)
            .for_each(|(to, &from)| *to = from);
        call!(clEnqueueFillImage(
            self.0,
            memory,
            color.as_ptr().cast(),
            origin.as_ptr(),
            extent.as_ptr(),
            0,
            null(),
            null_mut()
        ))
    }

    pub fn copy(&self, from: Part, to: Part) -> Result<()> {
        let ((source, extent, from_row, from_slice), (target, to_extent, to_row, to_slice)) =
            (from.shape(), to.shape());
        let (queue, a, b, at_a, at_b) =
            (self.0, from.memory.0, to.memory.0, source.as_ptr(), target.as_ptr());
        match (from.pixel_bytes, to.pixel_bytes) {
            _ if from.is_linear() && to.is_linear() => call!(clEnqueueCopyBuffer(
                queue,
                a,
                b,
                source[0],
                target[0],
                extent[0],
                0,
                null(),
                null_mut()
            )),
            (None, None) => call!(clEnqueueCopyBufferRect(
                queue,
                a,
                b,
                at_a,
                at_b,
                extent.as_ptr(),
                from_row,
                from_slice,
                to_row,
                to_slice,
                0,
                null(),
                null_mut()
            )),
            (Some(_), Some(_)) => call!(clEnqueueCopyImage(
                queue,
                a,
                b,
                at_a,
                at_b,
                extent.as_ptr(),
                0,
                null(),
                null_mut()
            )),
            (Some(_), None) => call!(clEnqueueCopyImageToBuffer(
                queue,
                a,
                b,
                at_a,
                extent.as_ptr(),
                target[0],
                0,
                null(),
                null_mut()
            )),
            (None, Some(_)) => call!(clEnqueueCopyBufferToImage(
                queue,
                a,
                b,
                source[0],
                at_b,
                to_extent.as_ptr(),
                0,
                null(),
                null_mut()
            )),
        }
    }

    fn enqueue(&self, kernel: &Kernel, range: &NdRange, event: *mut cl_event) -> Result<()> {
        let (offset, global, local) =
            (sizes(range.offset), sizes(range.global), range.local.map(sizes));
        let offset = if offset == [0; 3] { null() } else { offset.as_ptr() };
        let local = local.as_ref().map_or(null(), |local| local.as_ptr());
        call!(clEnqueueNDRangeKernel(
            self.0,
            kernel.0,
            range.dimensions.min(3),
            offset,
            global.as_ptr(),
            local,
            0,
            null(),
            event
        ))
    }

    pub fn launch(&self, kernel: &Kernel, range: &NdRange) -> Result<()> {
        self.enqueue(kernel, range, null_mut())
    }

    /// Runs a kernel to its end, and returns its seconds on the device's clock.
    pub fn run(&self, kernel: &Kernel, range: &NdRange) -> Result<f64> {
        let mut event = null_mut();
        self.enqueue(kernel, range, &mut event)?;
        let event = Event(event);
        call!(clWaitForEvents(1, &event.0))?;
        let time = |name| {
            let mut nanoseconds = 0u64;
            call!(clGetEventProfilingInfo(
                event.0,
                name,
                8,
                (&raw mut nanoseconds).cast(),
                null_mut()
            ))
            .map_or(0, |()| nanoseconds)
        };
        Ok(time(CL_PROFILING_COMMAND_END).saturating_sub(time(CL_PROFILING_COMMAND_START)) as f64
            / 1e9)
    }
}
