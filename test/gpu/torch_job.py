#!/usr/bin/env python3
"""Runs checked collectives between two PyTorch ranks on one GPU, through the plugin and through NCCL's sockets.

With --steps it times real steps through each mode beside Socket, and requires the same results.
"""

import argparse
import datetime
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 2
COUNTS = (1, 1000, 100_003, 4 << 20)  # of 32-bit numbers, for each rank
TIME_LIMIT = 300  # seconds, for each mode

COMMON = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_MNNVL_ENABLE": "0",  # it could join the ranks again
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,NET",
    "GLOO_SOCKET_IFNAME": "lo",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for the same bits in every run
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",  # or UCX's copies may queue behind the kernel that awaits them
}
PLUGIN = {"NCCL_NET": "UCX", "NCCL_NET_PLUGIN": "ucx"}
GPU_POINTERS = {"NCCL_NET_GDR_LEVEL": "SYS", "NCCL_NET_GDR_READ": "1", "NCCL_NET_FORCE_FLUSH": "1"}
MODES = {
    "socket": {"NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none"},
    "host": {**PLUGIN, "NCCL_NET_UCX_GPU_MEMORY": "off"},
    "compressed": {**PLUGIN, "NCCL_IB_DISABLE": "1", "NCCL_NET_UCX_COMPRESSION": "on"},
    "staged": {**PLUGIN, **GPU_POINTERS, "NCCL_NET_UCX_GPU_MEMORY": "staged", "NCCL_PROTO": "^LL128"},
    "gpudirect": {**PLUGIN, **GPU_POINTERS, "NCCL_NET_UCX_GPU_MEMORY": "auto"},
}


def run_rank(options):
    import torch
    import torch.distributed as dist

    if not options.cpu:
        torch.cuda.set_device(0)
    backend, limit = "gloo" if options.cpu else "nccl", datetime.timedelta(seconds=TIME_LIMIT)
    dist.init_process_group(backend, f"file://{options.store}", limit, world_size=RANKS, rank=options.rank)
    if options.steps:
        import torch_steps

        torch_steps.run()
    else:
        check_collectives(options.rank)
    dist.destroy_process_group()
    print("The rank has finished")


def check_collectives(rank):
    import torch
    import torch.distributed as dist

    peer = 1 - rank

    def numbers(source, count, block=0):
        return torch.arange(count, dtype=torch.int32) * (3 + source) + 7 * block + source + 1

    def blank(count):
        return torch.full((count,), -1, dtype=torch.int32).cuda()

    # Each gives what arrived and what should have. All arithmetic is on the CPU, since loading a kernel
    # beside a running collective can deadlock staged copies.
    def all_reduce(count):
        data = numbers(rank, count).cuda()
        dist.all_reduce(data)
        return data, numbers(0, count) + numbers(1, count)

    def all_gather(count):
        data = blank(RANKS * count)
        dist.all_gather_into_tensor(data, numbers(rank, count).cuda())
        return data, torch.cat([numbers(source, count) for source in range(RANKS)])

    def all_to_all(count):
        data = blank(RANKS * count)
        dist.all_to_all_single(data, torch.cat([numbers(rank, count, to) for to in range(RANKS)]).cuda())
        return data, torch.cat([numbers(source, count, rank) for source in range(RANKS)])

    def send_recv(count):
        data = blank(count)
        both = [dist.P2POp(dist.isend, numbers(rank, count).cuda(), peer), dist.P2POp(dist.irecv, data, peer)]
        for work in dist.batch_isend_irecv(both):
            work.wait()
        return data, numbers(peer, count)

    for operation in (all_reduce, all_gather, all_to_all, send_recv):
        for count in COUNTS:
            arrived, expected = operation(count)
            torch.cuda.synchronize()
            if not torch.equal(arrived.cpu(), expected):
                sys.exit(f"wrong values from {operation.__name__} of {count} numbers")


def fault_in(log, mode, on_cpu):
    """Holds NCCL's own account of a rank against what the mode is meant to show."""
    network = MODES[mode]["NCCL_NET"]
    channels = re.findall(r"Channel .* via (\S+)", log)
    if "The rank has finished" not in log:
        return "it did not finish"
    if on_cpu:
        return None
    if network == "UCX" and "NET/UCX: nccl-ucx " not in log:
        return "another plugin was loaded"
    if not channels or not all(channel.startswith(f"NET/{network}/") for channel in channels):
        return f"not every channel used {network}"
    if any("GDRDMA" in channel for channel in channels) != ("NCCL_NET_GDR_LEVEL" in MODES[mode]):
        return "NCCL passed the wrong kind of pointer; GPU pointers need a GPU that supports GPUDirect RDMA"
    return None


def run_mode(mode, options):
    """Returns the ranks' logs, or None if a rank failed."""
    flags = [f"--{flag}" for flag in ("steps", "cpu") if getattr(options, flag)]
    logs = [options.logs / f"{mode}{'-steps' * options.steps}-{rank}.log" for rank in range(RANKS)]
    inherited = {name: value for name, value in os.environ.items() if name != "NCCL_DEBUG_FILE"}
    with tempfile.TemporaryDirectory() as scratch:
        ranks = []
        for rank, log in enumerate(logs):
            # With different host ids NCCL allows one GPU twice, and sends everything over the network.
            environment = {**inherited, **COMMON, **MODES[mode], "NCCL_HOSTID": f"host{rank}"}
            command = [sys.executable, __file__, *flags, "--rank", str(rank), "--store", f"{scratch}/store"]
            with log.open("w") as output:
                ranks.append(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
        deadline = time.monotonic() + TIME_LIMIT
        while time.monotonic() < deadline:
            statuses = [process.poll() for process in ranks]
            if None not in statuses or any(statuses):
                break
            time.sleep(0.1)
        for process in ranks:
            process.kill()
            process.wait()

    good = True
    for process, log in zip(ranks, logs):
        text = log.read_text(errors="replace")
        fault = fault_in(text, mode, options.cpu) or (
            process.returncode and f"it exited with {process.returncode}"
        )
        if fault:
            print(*text.splitlines()[-25:], f"{log}: {fault}", sep="\n")
            good = False
    return [log.read_text(errors="replace") for log in logs] if good else None


def time_steps(mode, options):
    """Rank 0's time for each workload, and every rank's digests."""
    logs = run_mode(mode, options) or sys.exit(1)
    steps = [re.findall(r"STEP (\S+) (\S+) ms (\w+)", log) for log in logs]
    times = {name: float(milliseconds) for name, milliseconds, _ in steps[0]}
    return times, {name: [digest for log in steps for of, _, digest in log if of == name] for name in times}


def compare_steps(options):
    socket_times, socket_digests = time_steps("socket", options)
    if options.cpu:
        print("On the CPU every mode runs over Gloo, so this tests the steps and not the plugin")
    print(f"{'mode':<12}{'step':<10}{'ms':>10}{'Socket':>10}{'speed-up':>10}  result")
    good = bool(socket_times)
    for mode in options.mode:
        times, digests = time_steps(mode, options)
        for name, socket_time in socket_times.items():
            result = "same" if digests[name] == socket_digests[name] else "DIFFERENT"
            print(
                f"{mode:<12}{name:<10}{times[name]:10.2f}{socket_time:10.2f}{socket_time / times[name]:10.2f}  {result}"
            )
        good &= digests == socket_digests
    if not good and time_steps("socket", options)[1] != socket_digests:
        print("Socket differs from itself too, so these steps are not repeatable on this machine")
    return good


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=MODES, nargs="+", default=["host"])
    parser.add_argument("--steps", action="store_true", help="time real steps beside Socket")
    parser.add_argument("--cpu", action="store_true", help="with --steps: a toy model over Gloo, with no GPU")
    parser.add_argument("--logs", type=Path, default=Path(), help="the folder for each rank's log")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--store", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cpu and not options.steps:
        parser.error("--cpu needs --steps")
    if options.rank is not None:
        return run_rank(options)
    good = compare_steps(options) if options.steps else all(run_mode(mode, options) for mode in options.mode)
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
