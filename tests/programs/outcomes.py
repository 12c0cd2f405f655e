"""outcomes.py WHAT: one small run whose replay has the outcome WHAT."""
import sys

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void unwritten(global int *out, global int *count) { if (get_global_id(0) & 1) out[get_global_id(0)] = 1; }
kernel void nondeterministic(global int *out, global int *count) {
    // Long enough for a second thread to join in on a busy machine.
    for (int i = 0; i < 10; i++) atomic_add(count, 0);
    out[atomic_inc(count)] = get_global_id(0);
}
kernel void mismatch(global int *out, global int *count) {
    float v = sqrt(*count - 1.0f);
    out[get_global_id(0)] = v != v;
}
"""
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build(cache_dir=False)
result = np.full(1 << 12 if sys.argv[1] == "unwritten" else 1 << 20, 0x5A5A5A5A, np.int32)
# The next buffer gets this one's memory, and with it garbage that is not zero.
cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=result).release()
out = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, result.nbytes)
count = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, np.int32))
getattr(program, sys.argv[1])(queue, result.shape, (64,), out, count)
cl.enqueue_copy(queue, result, out)
