#!/usr/bin/env python3
"""Runs nccl-job through the plugin under test with a real libnccl, and checks NCCL's own account of it."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

SKIP = 77
FIRST_TO_NAME_ITS_TABLE = (2, 24)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", type=Path, required=True, help="the built nccl_on_cpu folder")
    parser.add_argument("--release", required=True, help="of NCCL")
    parser.add_argument("--table", required=True, help="that this release must use, such as v11")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--in-host", type=int, default=1, metavar="GPUS")
    parser.add_argument("--in-process", type=int, default=1, metavar="GPUS")
    parser.add_argument("--largest", default="3000000", help="message, in bytes")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--logged", action="append", default=[], metavar="REGEX")
    parser.add_argument("--corrupt", action="store_true", help="damage the sends, and expect wrong values")
    parser.add_argument("--fused", action="store_true", help="on two interfaces, which NCCL fuses")
    parser.add_argument(
        "--fault", action="store_true", help="with --fused: between hosts, and one link fails"
    )
    parser.add_argument(
        "--pxn", action="store_true", help="each GPU has an interface, and sends through both"
    )
    parser.add_argument("--profile", choices=["net", "steps"], help="the events that a profiler asks for")
    parser.add_argument("--size", action="append", default=[], help="for the timed steps, in bytes")
    parser.add_argument("--rounds", default="10", help="for the timed steps")
    parser.add_argument("--rate", metavar="MBIT", help="between network namespaces, on links of this speed")
    parser.add_argument(
        "--beside-socket", action="store_true", help="the timed steps must give Socket's bits"
    )
    parser.add_argument("steps", nargs="*")
    return parser.parse_args()


def run_job(options, nccl, plugin, folder, network="UCX"):
    inherited = re.compile(r"(?!NCCL_)|NCCL_(NET_UCX_|UCX_|PLUGIN_UNDER_TEST)")
    environment = {name: value for name, value in os.environ.items() if inherited.match(name)}
    environment.update(NCCL_NET=network, NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET,REG,TUNING")
    environment.update(setting.split("=", 1) for setting in options.set)
    command = [
        options.rig / "nccl-on-cpu",
        options.rig / "nccl-job",
        f"-n{options.ranks}",
        f"-g{options.in_host}",
        f"-p{options.in_process}",
        f"-e{options.largest}",
        f"-r{options.rounds}",
        *(f"-s{size}" for size in options.size),
    ]
    here = Path(__file__).resolve().parent
    if options.rate:
        hosts = str(options.ranks // options.in_host)
        command[:0] = [
            here / "on-hosts",
            "--hosts",
            hosts,
            "--gpus",
            str(options.in_host),
            "--rate",
            options.rate,
        ]
    if options.fused or options.pxn:
        command.insert(0, here / ("through-a-fault" if options.fault else "with-two-interfaces"))
        environment["NCCL_SOCKET_IFNAME"] = "rail"
    if options.pxn:
        environment.update(NCCL_TOPO_FILE=here / "two-rails.xml", NCCL_NET_UCX_TRACE=folder / "%p.json")
    if options.profile:
        # NCCL is either told of the profiler, or finds it by its name.
        profiler = options.rig.resolve() / "libnccl-profiler-checking.so"
        environment["NCCL_ON_CPU_PROFILE"] = options.profile
        if options.table == "v11":
            (folder / "libnccl-profiler.so").symlink_to(profiler)
        else:
            (folder / "any-name.so").symlink_to(profiler)
            environment["NCCL_PROFILER_PLUGIN"] = folder / "any-name.so"
    name = f"-{environment['NCCL_NET_PLUGIN']}" if "NCCL_NET_PLUGIN" in environment else ""
    (folder / f"libnccl-net{name}.so").symlink_to(plugin)
    environment["LD_LIBRARY_PATH"] = f"{folder}:{nccl}"
    # The log is printed as it comes, so that a run that hangs leaves one too.
    with subprocess.Popen(
        command + options.steps, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as job:
        log = ""
        for line in job.stdout:
            log += line.decode(errors="replace")
            os.write(sys.stdout.fileno(), line)
    return job.returncode, log


def processes_that_log(pattern, log):
    return len(set(re.findall(rf":(\d+):\d+ \[\d+\] .*NCCL (?:INFO|WARN) (?:{pattern})", log)))


def check_plugin_was_used(options, log):
    processes = options.ranks // options.in_process
    assert processes_that_log("Using network UCX", log) == processes
    assert processes_that_log("Using network (?!UCX)", log) == 0
    assert processes_that_log(r"NET/UCX: nccl-ucx \d", log) == processes
    assert processes_that_log(f"Channel .* via NET/UCX/{2 if options.fused else 0}", log) == processes
    within_host = "|P2P/|SHM" if options.in_host > 1 else ""
    assert processes_that_log(f"Channel .* via (?!NET/UCX/{within_host})", log) == 0

    # Older releases speak only when they have to fall back from their own table.
    tables = set(re.findall(r"Loaded net plugin UCX \((v\d+)\)", log))
    names_table = tuple(map(int, options.release.split("."))) >= FIRST_TO_NAME_ITS_TABLE
    assert tables == ({options.table} if names_table else set()), tables
    assert f"Failed to find ncclNetPlugin_{options.table}" not in log


def check_pxn_happened(log, traces):
    """By the plugin's own record, ranks shared a connection, and their messages shared a receive."""
    assert re.search(r"\[send\] via NET/UCX/\d\(\d\)/GDRDMA", log), "no rank sent through another's proxy"
    tags = defaultdict(set)
    for trace in traces:
        for event in json.loads(trace.read_text())["traceEvents"]:
            if event["ph"] == "b" and "capacity" in event["args"]:
                tags[trace, event["tid"], event["args"]["group"]].add(event["args"]["tag"])
    assert any(len(of_group) > 1 for of_group in tags.values()), "no receive was a group of two senders"


def check_profile(options, log):
    total = Counter()
    for line in re.findall(r"profiler: (steps .*)", log):
        total.update({name: int(count) for name, count in re.findall(r"(\w+) (\d+)", line)})
    assert total["steps"] > 0, "NCCL did not use the profiler"
    if options.profile == "steps":
        assert total["starts"] == total["stops"] == 0, total
    elif "abort" in options.steps:
        assert total["starts"] > total["stops"] > 0, total
    else:
        assert total["starts"] == total["stops"] == total["steps"], total
        assert total["sent"] > int(options.largest), total
        if options.table != "v10":  # NCCL 2.26 passes on neither an update nor the size of a step
            assert total["sent"] == total["received"] == total["nccl_sent"] == total["nccl_received"], total


def compare_with_socket(log, socket_log):
    assert processes_that_log("Using network (?!Socket)", socket_log) == 0
    pattern = re.compile(r"nccl-job: (.* bytes): (\S+) ms, digest (\w+)")
    ours, theirs = pattern.findall(log), pattern.findall(socket_log)
    assert len(ours) == len(theirs) > 0, "a timed step is missing"
    for (what, time, digest), (_, socket_time, socket_digest) in zip(ours, theirs):
        ratio = float(socket_time) / float(time)
        print(f"beside Socket, {what}: {time} ms against {socket_time}, {ratio:.2f} times as fast")
        assert digest == socket_digest, f"{what}: the bits differ from Socket's"


def main():
    options = parse_arguments()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nccl-ucx")
    nccl = cache / f"nccl-{options.release}" / "lib"
    if not nccl.is_dir():
        print(f"Skipped: first run scripts/fetch nccl {options.release}")
        return SKIP

    plugin = Path(os.environ["NCCL_PLUGIN_UNDER_TEST"]).resolve()
    if options.corrupt:
        plugin = options.rig / "libnccl-net-corrupting.so"
    with tempfile.TemporaryDirectory() as folder:
        status, log = run_job(options, nccl, plugin, Path(folder))
        if options.pxn and status == 0:
            check_pxn_happened(log, Path(folder).glob("*.json"))
    check_plugin_was_used(options, log)
    for pattern in options.logged:
        assert re.search(pattern, log), f"not logged: {pattern}"
    if options.corrupt:
        assert status == 1 and "wrong value from" in log, "the damage went unseen"
        return 0
    assert status == 0
    assert f"PASSED on {options.ranks} ranks with NCCL {options.release}" in log
    if options.beside_socket:
        with tempfile.TemporaryDirectory() as folder:
            status, socket_log = run_job(options, nccl, plugin, Path(folder), "Socket")
        assert status == 0
        compare_with_socket(log, socket_log)
    if options.profile:
        check_profile(options, log)
    if not options.fault and not {"abort", "kill", "shrink"} & set(options.steps):
        assert processes_that_log("NET/UCX", log.replace("NCCL INFO", "")) == 0, "the plugin warned"
    return 0


if __name__ == "__main__":
    sys.exit(main())
