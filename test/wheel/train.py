"""Usage: train.py FOLDER
One rank of a checked all-reduce with the real NCCL, under nccl-on-cpu. The ranks meet in the folder."""

import ctypes
import os
import sys
import time
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def cuda(name, *arguments):
    find = ctypes.CDLL(None).ncclOnCpuDriverFunction
    find.restype = c_void_p
    return ctypes.cast(find(name.encode()), ctypes.CFUNCTYPE(ctypes.c_int))(*arguments)


def nccl(name, *arguments):
    assert getattr(ctypes.CDLL("libnccl.so.2"), name)(*arguments) == 0, f"{name} failed"


def connect(folder, rank, size):
    file, unique = Path(folder, "id"), UniqueId()
    if rank == 0:
        nccl("ncclGetUniqueId", byref(unique))
        Path(folder, "part").write_bytes(bytes(unique))
        Path(folder, "part").rename(file)
    while not file.exists():
        time.sleep(0.05)
    communicator = c_void_p()
    nccl("ncclCommInitRank", byref(communicator), size, UniqueId.from_buffer_copy(file.read_bytes()), rank)
    return communicator


def all_reduce(folder):
    rank, size, count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), 100_000
    communicator = connect(folder, rank, size)
    stream, memory = c_void_p(), c_void_p()
    assert cuda("cuStreamCreate", byref(stream), 1) == cuda("cuMemAlloc_v2", byref(memory), 4 * count) == 0
    numbers = (ctypes.c_int32 * count).from_address(memory.value)  # the stand-in's memory is the host's
    numbers[:] = range(rank, rank + count)
    int32, add = 2, 0
    nccl("ncclAllReduce", memory, memory, c_size_t(count), int32, add, communicator, stream)
    while cuda("cuStreamQuery", stream) != 0:
        time.sleep(0.01)
    assert numbers[:] == [size * i + sum(range(size)) for i in range(count)]
    nccl("ncclCommDestroy", communicator)
    print(f"rank {rank} of {size} has the right sums")


if __name__ == "__main__":
    all_reduce(sys.argv[1])
