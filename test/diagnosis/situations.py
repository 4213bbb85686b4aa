"""What can be wrong with a job. Each function sets a situation up. The culprit is rank 2, or its host's NIC."""

import os
import random
import subprocess
import sys
from dataclasses import dataclass
from typing import Callable

from rig import address, run

SITUATIONS = {}
SLOW = {"slowPort", "slowLink"}
DEAD = {"deadPort", "deadLink"}
# NCCL then connects when a collective first needs it, as it does under PyTorch.
LAZY = {"NCCL_CUMEM_ENABLE": 1}
TREE = {"NCCL_ALGO": "Ring;allreduce:Tree"}


@dataclass
class Situation:
    set_up: Callable
    kinds: set  # of the findings that are right; none for a healthy job
    hosts: int = 4
    host: str = "node2"  # which each finding must name, if any
    text: str = ""  # a pattern that each must hold
    job: str = ""  # likewise
    bench: bool = False  # it looks for loss on the same network afterwards
    needs_quota: bool = False

    @property
    def best_verdict(self):
        return "right" if self.kinds else "silent"


def situation(kinds=frozenset(), **more):
    def add(set_up):
        SITUATIONS[set_up.__name__.replace("_", "-")] = Situation(set_up, kinds, **more)

    return add


@situation(bench=True)
def healthy_ring(rig):
    """Healthy: ring all-reduce"""
    rig.start_job().await_running()


@situation()
def healthy_tree(rig):
    """Healthy: tree all-reduce, between computation"""
    rig.start_job("--compute 0.2", **TREE).await_running()


@situation()
def healthy_small(rig):
    """Healthy: small messages, on two communicators"""
    rig.start_job("--bytes 4000 --split").await_running()


@situation()
def healthy_all_to_all(rig):
    """Healthy: all-to-all"""
    rig.start_job("--collective alltoall --bytes 500000").await_running()


@situation()
def healthy_pipeline(rig):
    """Healthy: pipeline"""
    rig.start_job("--collective pipeline --bytes 1000000").await_running()


@situation(hosts=3)
def healthy_two_gpus(rig):
    """Healthy: two GPUs in each host"""
    rig.start_job(gpus=2, **LAZY).await_running()


@situation()
def healthy_compression(rig):
    """Healthy: all ranks but one compress"""
    off, on = ({"NCCL_NET_UCX_COMPRESSION": value} for value in ["off", "on"])
    rig.start_job("--compressible", odd_variables=off, **on).await_running()


@situation()
def healthy_compressible(rig):
    """Healthy: data that shrinks, with the default settings"""
    rig.start_job("--compressible").await_running()


@situation()
def healthy_capped_flows(rig):
    """Healthy: each TCP flow is capped, so the ranks add sockets"""
    for host in rig.hosts:
        rig.cap_flows(host, 12)
    rig.start_job().await_running()


@situation(SLOW)
def slow(rig):
    """A NIC has 40% of the others' speed"""
    rig.set_rate(2, 40)
    rig.start_job().await_running()


@situation(SLOW)
def slow_compressible(rig):
    """A NIC has 25%, with compression"""
    rig.set_rate(2, 25)
    rig.start_job("--compressible").await_running()


# Its queue overflows too.
@situation(SLOW | {"lossyPort", "lossyLink"}, text="where others move")
def slow_tree(rig):
    """A NIC has 10%, in a tree"""
    rig.set_rate(2, 10)
    rig.start_job("--bytes 500000", **TREE).await_running()


@situation({"lossyPort"}, bench=True)
def loss(rig):
    """A NIC loses 3 to 8% of its packets"""
    rig.lose(2, random.randint(3, 8))
    rig.start_job().await_running()


@situation({"lateRank"})
def late(rig):
    """A rank computes for longer"""
    rig.start_job("--bytes 500000", "--compute 0.3").await_running()


@situation({"lateHost"}, hosts=3, host="node1")
def late_of_two(rig):
    """The same, with two GPUs a host"""
    rig.start_job("--bytes 500000", "--compute 0.3", gpus=2, **LAZY).await_running()


@situation({"starvedRank"})
def paused(rig):
    """Signals pause a rank"""
    job = rig.start_job("--bytes 200000").await_running()
    job.throttle(2, 0.2)


@situation({"starvedRank"}, text="ran into its CPU quota", needs_quota=True)
def quota(rig):
    """A CPU quota holds a rank back"""
    job = rig.start_job("--bytes 200000").await_running()
    file = next(rig.options.cgroup.glob("cpu.cfs_quota_us"), rig.options.cgroup / "cpu.max")
    file.write_text("3000")
    (rig.options.cgroup / "cgroup.procs").write_text(str(job.ranks[2].pid))


@situation({"absentRank"}, text="(?i)^rank 2 .*rank 0, rank 1, rank 3 have waited")
def absent(rig):
    """A rank never enters the first collective"""
    rig.start_job("", "--leave 0", **LAZY).await_running([2]).hang()


@situation({"absentRank"}, hosts=3, host="node1", text="one of rank 2, rank 3 ")
def absent_of_two(rig):
    """The same, with two GPUs a host"""
    rig.start_job("", "--leave 0", gpus=2, **LAZY).await_running([2]).hang()


@situation({"absentRank"}, host="", text="(?i)^rank 2 of 4")
def never_starts(rig):
    """A rank never starts NCCL"""
    rig.start_job("", "--leave -1").await_running([2]).hang(6)


@situation({"lateRank"}, job="second")
def two_jobs(rig):
    """One of two jobs has a late rank"""
    first = rig.start_job("--bytes 100000 --compute 0.1", TORCHELASTIC_RUN_ID="first")
    rig.start_job("--bytes 200000", "--compute 0.3", NCCL_NET_UCX_JOB_ID="second").await_running()
    first.await_running()


@situation({"lateRank"})
def uneven_input(rig):
    """A rank runs out of input"""
    rig.start_job("--bytes 200000", "--leave 5").await_running().await_astray().hang()


@situation({"deadlock"}, host="")
def mismatch(rig):
    """A rank swaps two collectives"""
    rig.start_job("--bytes 200000 --split", "--stray 5").await_running().await_astray().hang()


@situation(DEAD, text="MTU")
def mtu(rig):
    """A switch has too small an MTU"""
    job = rig.start_job("--bytes 200000").await_running()
    run("ip link set port2 mtu 1000")
    job.hang()


@situation({"starvedRank"}, text="bound to one core")
def one_core(rig):
    """A rank shares one core with its loaders"""
    job = rig.start_job("--bytes 200000").await_running()
    core = {max(os.sched_getaffinity(0))}
    loaders = [rig.start_on(2, ["sh", "-c", "while :; do :; done"]).pid for _ in range(2)]
    for thread in job.threads(2) + loaders:
        os.sched_setaffinity(thread, core)


@situation(SLOW, text="Other traffic takes .* of eth0 of node2")
def neighbour(rig):
    """Other traffic shares a NIC"""
    run(f"ip address add {address(9)}/24 dev switch")
    flood = f"""if True:
        import socket, threading
        def flood():
            with socket.create_connection(("{address(9)}", 9000)) as storage:
                while True:
                    storage.sendall(bytes(1 << 16))
        for _ in range(4):
            threading.Thread(target=flood).start()"""
    rig.serve_sink(address(9), 9000)
    rig.start_on(2, [sys.executable, "-c", flood], stderr=subprocess.DEVNULL)
    # With more sockets the job often wins its share back, and nothing is then slow.
    rig.start_job(NCCL_SOCKET_NTHREADS="0").await_running()
