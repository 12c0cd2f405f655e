"""Repeats one build and one dispatch of an OpenCL program. The calls are in main, at the end.

It exits with 0 if the results are the recorded ones, and with 1 if they differ or a call fails.
DEVICE=N picks a device. TOLERANCE=X lets floats differ by that share.
"""
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Optional

import numpy as np
import pyopencl as cl

CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY, CL_MEM_READ_ONLY, COPY_HOST_PTR = 1, 2, 4, 32
Triple = tuple[int, int, int]
run = SimpleNamespace(differences=0, kept=[])


def load(path: Optional[bytes], size: int = 0) -> bytes:
    return Path(path.decode()).read_bytes() if path else bytes(size)


def open_device(recorded: bytes, driver: bytes) -> None:
    """Takes the device that DEVICE names, else the recorded one, else the first."""
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    name, version = recorded.decode(), driver.decode()
    run.device = max(devices, key=lambda own: (name in own.name) + (version in own.driver_version))
    if "DEVICE" in os.environ:
        run.device = devices[int(os.environ["DEVICE"])]
    print(f"recorded on {name}, driver {version}")
    print(f"running on  {run.device.name}, driver {run.device.driver_version}", flush=True)
    run.context = cl.Context([run.device])
    run.queue = cl.CommandQueue(run.context)


def build_source(path: bytes, options: bytes) -> None:
    text = load(path).decode(errors="replace")
    run.program = cl.Program(run.context, text).build(options.decode(), cache_dir=False)


def build_binary(path: bytes, options: bytes) -> None:
    run.program = cl.Program(run.context, [run.device], [load(path)]).build(options.decode())


def build_il(path: bytes, options: bytes) -> None:
    run.program = cl.Program(run.context, load(path)).build(options.decode())


def buffer(access: int, size: int, path: Optional[bytes]) -> Any:
    return cl.Buffer(run.context, access | COPY_HOST_PTR, hostbuf=load(path, size))


def sub_buffer(access: int, parent: Any, offset: int, size: int) -> Any:
    if isinstance(parent, np.ndarray):
        return cl.Buffer(run.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=parent[offset:offset + size])
    return parent.get_sub_region(offset, size, access)


def allocation(size: int, path: Optional[bytes]) -> Any:
    shared = cl.svm_empty(run.context, CL_MEM_READ_WRITE, size, np.uint8)
    cl.enqueue_copy(run.queue, cl.SVM(shared), np.frombuffer(load(path, size), np.uint8).copy())
    return shared


def image(access: int, kind: int, order: int, channel_type: int, extent: Triple, row_pitch: int,
          size: int, parent: Any, path: Optional[bytes]) -> Any:
    types = cl.mem_object_type
    used = {types.IMAGE3D: 3, types.IMAGE2D_ARRAY: 3, types.IMAGE2D: 2, types.IMAGE1D_ARRAY: 2}
    own = cl.Image(
        run.context, access | (0 if parent else COPY_HOST_PTR), cl.ImageFormat(order, channel_type),
        shape=extent[:used.get(kind, 1)], hostbuf=None if parent else load(path, size),
        pitches=(row_pitch,) if parent and kind == types.IMAGE2D else None,
        is_array=kind in (types.IMAGE1D_ARRAY, types.IMAGE2D_ARRAY), buffer=parent)
    run.kept.append((own, extent))
    return own


def use_kernel(name: bytes) -> None:
    run.kernel = cl.Kernel(run.program, name.decode())


def set_value(index: int, size: int, value: Optional[bytes]) -> None:
    run.kernel.set_arg(index, cl.LocalMemory(size) if value is None else value)


def set_memory(index: int, memory: Any, offset: int) -> None:
    run.kernel.set_arg(index, cl.SVM(memory[offset:]) if isinstance(memory, np.ndarray) else memory)


def set_sampler(index: int, normalized: int, addressing: int, filtering: int) -> None:
    run.kept.append((cl.Sampler(run.context, bool(normalized), addressing, filtering), None))
    run.kernel.set_arg(index, run.kept[-1][0])


def launch(dimensions: int, offset: Triple, size: Triple, local: Optional[Triple]) -> None:
    cl.enqueue_nd_range_kernel(run.queue, run.kernel, size[:dimensions],
                               local and local[:dimensions], offset[:dimensions])
    run.queue.finish()


def expect(name: bytes, memory: Any, kind: str, width: int, size: int, path: bytes) -> None:
    """Compares `memory` with a file, as whole numbers ('i') or floats ('f') of `width` bytes."""
    found = np.zeros(size, np.uint8)
    boxes = [{"origin": (0, 0, 0), "region": extent} for own, extent in run.kept if own is memory]
    source = cl.SVM(memory) if isinstance(memory, np.ndarray) else memory
    cl.enqueue_copy(run.queue, found, source, **(boxes[0] if boxes else {}))
    number = f"<{kind}{width}" if size % width == 0 else "u1"
    now, was = found.view(number), np.frombuffer(load(path), number)
    tolerance = float(os.environ.get("TOLERANCE", 0))
    same = np.isclose(now, was, tolerance, tolerance, equal_nan=True) if kind == "f" else now == was
    wrong = np.flatnonzero(~same)
    for at in wrong[:5]:
        print(f"{name.decode()}: number {at} is {now[at]}, and was {was[at]}")
    print(f"{name.decode()}: {len(wrong)} of {len(was)} numbers differ")
    run.differences += len(wrong)


def main() -> None:
    os.chdir(Path(__file__).parent)
    # THE RECORDED CALLS
    print("The results differ from the recorded ones." if run.differences else "No difference.")
    sys.exit(run.differences > 0)


main()
