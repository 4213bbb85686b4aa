#!/usr/bin/env python3
"""Runs an all-reduce on four hosts under a real libnccl. `top` and `report` must name what holds it up."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SKIP = 77
# The options of the rig and of the job, its variables, the kinds of finding that are right, and their host.
CASES = {
    "healthy": ([], [], {}, None, None),
    "slow": (["--slow", "2"], [], {}, {"slowPort", "slowLink"}, "node2"),
    "slow-tree": (
        ["--slow", "2"],
        [],
        {"NCCL_ALGO": "Ring;allreduce:Tree"},
        {"slowPort", "slowLink"},
        "node2",
    ),
    "late": ([], ["-l", "1"], {}, {"lateRank"}, "node1"),
    "late-of-two": (["--gpus", "2"], ["-l", "2"], {"NCCL_CUMEM_ENABLE": "1"}, {"lateHost"}, "node1"),
}


def ask(command, *arguments):
    output = subprocess.check_output([command, *arguments, "--json"], timeout=60)
    return json.loads(output)


def check(tool, findings, kinds, host):
    print(tool, json.dumps(findings, indent=1))
    assert bool(findings) == bool(kinds), f"{tool} found {'too much' if findings else 'nothing'}"
    for finding in findings:
        named = [finding[end] for end in ("process", "from", "to") if finding.get(end)]
        assert finding["kind"] in kinds, f"{tool} gave the wrong cause"
        named = [place for place in named if place["host"] == host]
        assert named, f"{tool} named another host"
        assert finding["kind"] == "lateHost" or named[0]["rank"] == int(host[-1]), (
            f"{tool} named another rank"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", type=Path, required=True, help="the built nccl_on_cpu folder")
    parser.add_argument("--command", type=Path, required=True, help="nccl-ucx")
    parser.add_argument("--release", required=True, help="of NCCL")
    parser.add_argument("case", choices=CASES)
    options = parser.parse_args()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nccl-ucx")
    nccl = cache / f"nccl-{options.release}" / "lib"
    if not nccl.is_dir():
        print(f"Skipped: first run scripts/fetch nccl {options.release}")
        return SKIP
    # Other tests run jobs too, which `top` would see.
    if os.getpid() != 1:
        alone = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*alone, sys.executable, *sys.argv])

    of_rig, of_job, variables, kinds, host = CASES[options.case]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "libnccl-net.so").symlink_to(Path(os.environ["NCCL_PLUGIN_UNDER_TEST"]).resolve())
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NCCL_")}
        environment.update(
            variables,
            NCCL_NET="UCX",
            NCCL_NET_UCX_TRACE=folder / "%h.%p.json",
            LD_LIBRARY_PATH=f"{folder}:{nccl}",
        )
        rig = [Path(__file__).resolve().parent / "on-hosts", *of_rig, options.rig / "nccl-on-cpu"]
        command = [*rig, options.rig / "nccl-job", *of_job, "-e500000", "-t7", "steady"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as job:
            next(line for line in job.stdout if print(line, end="") or "second  1" in line)
            live = ask(options.command, "top", "--interval", "4")
            print(job.stdout.read())
        assert job.returncode == 0
        assert [process["rank"] for process in live["processes"]] == list(
            range(8 if "--gpus" in of_rig else 4)
        )
        check("top", live["findings"], kinds, host)
        recorded = ask(options.command, "report", *folder.glob("*.json"), "-o", folder / "job.html")
        findings = recorded["findings"]
        if "--gpus" in of_rig:
            # Among eight busy ranks, one may stall once for seconds. The late rank pauses in every round.
            findings = [finding for finding in findings if " in 1 pause " not in finding["text"]]
        check("report", findings, kinds, host)
    return 0


if __name__ == "__main__":
    sys.exit(main())
