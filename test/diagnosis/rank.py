"""One rank of a job like a training loop, on the real NCCL under nccl-on-cpu.

It meets the others in FOLDER, makes a file there once it runs, and ends when the file `stop` appears.
"""

import argparse
import ctypes
import os
import time
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

INT32, SUM, NOT_READY = 2, 0, 600

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--gpu", type=int, default=0)
parser.add_argument("--collective", choices=["allreduce", "alltoall", "pipeline"], default="allreduce")
parser.add_argument("--bytes", type=int, default=2_000_000)
parser.add_argument("--compressible", action="store_true")
parser.add_argument("--compute", type=float, default=0, help="seconds before each collective")
parser.add_argument("--leave", type=int, help="the step from which it calls NCCL no more; -1: it never does")
parser.add_argument("--split", action="store_true", help="each step also sums on a second communicator")
parser.add_argument("--stray", type=int, help="the step at which it takes that one first")
options = parser.parse_args()
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
count = c_size_t(options.bytes // 4)
library = ctypes.CDLL("libnccl.so.2")
context, stream, source, result, comm, second = (c_void_p() for _ in range(6))


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def cuda(name, *arguments):
    find = ctypes.CDLL(None).ncclOnCpuDriverFunction
    find.restype = c_void_p
    return ctypes.CFUNCTYPE(c_int)(find(name.encode()))(*arguments)


def nccl(name, *arguments):
    assert getattr(library, "nccl" + name)(*arguments) == 0, name


def say_running():
    (options.folder / f"running.{rank}").touch()


def say_astray():
    (options.folder / "astray").touch()


def leave():
    say_running()
    say_astray()
    time.sleep(600)


def meet():
    file = options.folder / "id"
    if rank == 0:
        unique = UniqueId()
        nccl("GetUniqueId", byref(unique))
        file.with_suffix(".new").write_bytes(bytes(unique))
        file.with_suffix(".new").rename(file)
    while not file.exists():
        time.sleep(0.05)
    if options.leave == -1:
        leave()
    nccl("CommInitRank", byref(comm), size, UniqueId.from_buffer_copy(file.read_bytes()), rank)
    if options.split:
        nccl("CommSplit", comm, 0, rank, byref(second), None)


def exchange(pairs):
    nccl("GroupStart")
    for sender, receiver in pairs:
        if sender == rank:
            nccl("Send", source, count, INT32, receiver, comm, stream)
        if receiver == rank:
            nccl("Recv", c_void_p(result.value + sender * options.bytes), count, INT32, sender, comm, stream)
    nccl("GroupEnd")


def step(number):
    """Device memory is host memory here. The first sum tells every rank whether to go on."""
    c_int.from_address(source.value).value = (options.folder / "stop").exists()
    if number == options.stray:
        say_astray()
        nccl("AllReduce", source, result, count, INT32, SUM, second, stream)
    if options.collective == "alltoall":
        exchange([(a, b) for a in range(size) for b in range(size) if a != b])
    if options.collective == "pipeline":
        for stage in range(size - 1):
            exchange([(stage, stage + 1)])
    summed = count if options.collective == "allreduce" else c_size_t(1)
    nccl("AllReduce", source, result, summed, INT32, SUM, comm, stream)
    if options.split:
        nccl("AllReduce", source, result, count, INT32, SUM, second, stream)
    while cuda("cuStreamQuery", stream) == NOT_READY:
        time.sleep(0.002)
    return c_int.from_address(result.value).value == 0


cuda("cuInit", c_uint(0))
cuda("cuDevicePrimaryCtxRetain", byref(context), c_int(options.gpu))
cuda("cuCtxSetCurrent", context)
cuda("cuStreamCreate", byref(stream), c_uint(1))
cuda("cuMemAlloc_v2", byref(source), c_size_t(options.bytes))
cuda("cuMemAlloc_v2", byref(result), c_size_t(options.bytes * size))
data = bytearray(os.urandom(options.bytes))
if options.compressible:
    for byte in range(3):
        data[byte::4] = bytes(options.bytes // 4)
ctypes.memmove(source, bytes(data), options.bytes)
meet()
for number in range(10**9):
    if number == options.leave:
        leave()
    time.sleep(options.compute)
    if not step(number):
        break
    if number == 0:
        say_running()
for each in filter(None, [second, comm]):
    nccl("CommDestroy", each)
