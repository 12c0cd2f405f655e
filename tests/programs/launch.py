"""launch.py KERNEL_FILE

Runs kernel `test` as the file's own comments say:

    // range: GLOBAL / LOCAL    sizes with commas; LOCAL may be `auto`
    // options: OPTIONS
    // launches: COUNT          1 if absent
    // arg: PYTHON              one line for each argument; an array becomes a buffer,
                                and blank(BYTES) is one that nothing writes
"""
import re
import sys

import numpy as np
import pyopencl as cl

source = open(sys.argv[1], "rb").read()
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
buffers = []


def said(word):
    return re.findall(rf"^// {word}: (.*)$", source.decode("latin-1"), re.M)


def blank(size, flags=cl.mem_flags.READ_WRITE):
    return cl.Buffer(context, flags, size)


def argument(text):
    names = {"local": cl.LocalMemory, "blank": blank, "cl": cl, "context": context, "buffers": [b for b, _ in buffers]}
    value = eval(text, {**vars(np), **names})
    if not isinstance(value, np.ndarray):
        return value
    buffers.append((cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=value), value))
    return buffers[-1][0]


sizes = [None if part == "auto" else tuple(map(int, part.split(","))) for part in said("range")[0].split(" / ")]
program = cl.Program(context, source).build(" ".join(said("options")), cache_dir=False)
arguments = [argument(text) for text in said("arg")]
for _ in range(int(*said("launches") or [1])):
    program.test(queue, *sizes, *arguments)
for buffer, array in buffers:
    cl.enqueue_copy(queue, array, buffer)
# PoCL crashes if the process exits while it still compiles a kernel.
queue.finish()
