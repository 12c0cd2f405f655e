"""Moves data in every way that OpenCL 1.2 has, with kernels in between, and prints a checksum."""
import hashlib
import threading

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void twice(global int *data) { data[get_global_id(0)] *= 2; }
kernel void add(global int *to, global const int *from) { to[get_global_id(0)] += from[get_global_id(0)]; }
kernel void flip(read_only image2d_t from, write_only image2d_t to) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imageui(to, at, 255 - read_imageui(from, at));
}
"""
mf, maps = cl.mem_flags, cl.map_flags
context = cl.create_some_context(interactive=False)
queue, other = cl.CommandQueue(context), cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build(cache_dir=False)
total = hashlib.sha256()
ramp = np.arange(1024, dtype=np.int32)


def upload(flags=0, array=ramp):
    return cl.Buffer(context, flags | mf.COPY_HOST_PTR, hostbuf=array)


def check(buffer, on=queue):
    result = np.empty(buffer.size // 4, np.int32)
    program.twice(on, result.shape, None, buffer)
    cl.enqueue_copy(on, result, buffer)
    total.update(result)


def rectangles():
    a, b, host = upload(), upload(), -ramp
    shape = dict(region=(16, 3, 2), buffer_pitches=(64, 512), host_pitches=(32, 256))
    cl.enqueue_copy(queue, a, host, buffer_origin=(4, 1, 1), host_origin=(8, 2, 0), **shape)
    check(a)
    cl.enqueue_copy(queue, b, a, src_origin=(4, 1, 1), dst_origin=(0, 0, 0), region=(16, 3, 2),
                    src_pitches=(64, 512), dst_pitches=(128, 1024))
    cl.enqueue_fill_buffer(queue, b, np.int32(9), 2048, 64)
    cl.enqueue_copy(queue, b, a, byte_count=100, src_offset=8, dst_offset=3000)
    check(b.get_sub_region(1024, 2048))
    cl.enqueue_copy(queue, host, b, buffer_origin=(0, 1, 0), host_origin=(0, 0, 1), **shape)
    total.update(host)


def mappings():
    buffer = upload(mf.ALLOC_HOST_PTR)
    for flags, blocking in ((maps.WRITE, True), (maps.READ | maps.WRITE, False), (maps.WRITE_INVALIDATE_REGION, True)):
        view, event = cl.enqueue_map_buffer(queue, buffer, flags, 400, (200,), np.int32, is_blocking=blocking)
        event.wait()
        view[:] = flags if flags == maps.WRITE_INVALIDATE_REGION else view + 1
        view.base.release(queue)
        check(buffer)


def host_memory():
    host = ramp.copy()
    shared, result = cl.Buffer(context, mf.USE_HOST_PTR | mf.READ_ONLY, hostbuf=host), upload()
    for _ in range(2):
        program.add(queue, (1024,), None, result, shared).wait()
        host += 3
    hidden = upload(mf.HOST_NO_ACCESS)
    program.twice(queue, (1024,), None, hidden)
    program.add(queue, (1024,), None, result, hidden)
    check(result)


def unfinished_transfers():
    a, b, between, gate = upload(), upload(), np.zeros_like(ramp), cl.UserEvent(context)
    late = np.zeros_like(ramp)
    held = [cl.enqueue_copy(queue, a, late, is_blocking=False, wait_for=[gate])]
    program.twice(queue, (1024,), None, a)
    held.append(cl.enqueue_copy(queue, between, a, is_blocking=False))
    held.append(cl.enqueue_copy(queue, b, between, is_blocking=False))
    program.twice(other, (1024,), None, b).wait()
    late[:] = ramp * 5
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    check(b)


def out_of_order():
    free = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    a, b = upload(), upload()
    first = [program.twice(free, (1024,), None, buffer) for buffer in (a, b)]
    both = program.add(free, (1024,), None, a, b, wait_for=first)
    done = threading.Event()
    free.flush()
    program.twice(other, (1024,), None, a, wait_for=[both]).set_callback(0, lambda _: done.set())
    other.flush()
    done.wait()
    check(a)


def images():
    kind = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
    pixels = (np.arange(10 * 16 * 4) % 251).astype(np.uint8)
    a = cl.Image(context, mf.COPY_HOST_PTR, kind, (12, 10), pitches=(64,), hostbuf=pixels)
    b, volume = cl.Image(context, 0, kind, (12, 10)), cl.Image(context, 0, kind, (12, 10, 3))
    cl.enqueue_copy(queue, a, pixels, origin=(1, 2), region=(3, 4), pitches=(20,))
    program.flip(queue, (12, 10), None, a, b)
    cl.enqueue_fill_image(queue, volume, np.array([1, 2, 3, 4], np.uint32), (0, 0, 0), (12, 10, 3))
    cl.enqueue_copy(queue, volume, b, src_origin=(0, 0), dest_origin=(2, 1, 1), region=(8, 8, 1))
    buffer = upload()
    cl.enqueue_copy(queue, buffer, volume, offset=16, origin=(1, 1, 0), region=(10, 9, 3))
    check(buffer)
    cl.enqueue_copy(queue, a, buffer, offset=32, origin=(0, 0), region=(12, 5))
    view, *_ = cl.enqueue_map_image(queue, a, maps.READ | maps.WRITE, (0, 4), (12, 2), (1, 48), np.uint8)
    view[:] = 77
    view.base.release(queue)
    program.flip(queue, (12, 10), None, a, b)
    cl.enqueue_copy(queue, pixels, b, origin=(0, 0), region=(12, 10), pitches=(64,))
    total.update(pixels)


for part in (rectangles, mappings, host_memory, unfinished_transfers, out_of_order, images):
    part()
print("profiling", queue.properties, "checksum", total.hexdigest()[:16])
