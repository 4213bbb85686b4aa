#!/usr/bin/env python3
"""Tests how scripts/nccl-tests-on-cpu starts programs. These only play the recordings of test_compare.py.

The first argument is the build folder.
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parent.parent / "scripts" / "nccl-tests-on-cpu"
BUILD = sys.argv.pop(1)
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall", "sendrecv")

PROGRAM = """#!/bin/sh
echo "$* shm=$NCCL_SHM_DISABLE mark=$MARK preload=$LD_PRELOAD" >"$0.$NCCL_NET"
unset LD_PRELOAD
cat "$RECORDED/$NCCL_NET.out" "$RECORDED/$NCCL_NET.err"
"""


class OnCpu(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="with space ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for collective in COLLECTIVES:
            (self.folder / f"{collective}_perf").write_text(PROGRAM)
            (self.folder / f"{collective}_perf").chmod(0o755)

    def run_script(self, *arguments):
        command = [SCRIPT, self.folder, "--build", BUILD, "--logs", self.folder / "logs", *arguments]
        environment = {**os.environ, "RECORDED": HERE / "recorded"}
        return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=100)

    def test_every_collective_runs_on_the_stand_in_over_both_networks(self):
        result = self.run_script()
        self.assertEqual(result.returncode, 0, result.stderr)
        for collective in COLLECTIVES:
            for network in ("UCX", "Socket"):
                started = (self.folder / f"{collective}_perf.{network}").read_text()
                self.assertRegex(started, r"-g 3 shm=1 .*libnvidia-ml")

    def test_a_launcher_makes_the_hosts(self):
        result = self.run_script("--launcher=env MARK=set", "--collectives", "reduce", "--", "-e", "1K")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("-w 1 -e 1K shm= mark=set", (self.folder / "reduce_perf.UCX").read_text())
        self.assertFalse((self.folder / "broadcast_perf.UCX").exists())

    def test_bad_input_is_named(self):
        (self.folder / "alltoall_perf").unlink()
        for arguments, message in (
            ([], "no program for alltoall"),
            (["--nccl"], "'--nccl' is no option, or lacks its value"),
            (["--nccl", "latest"], "'latest' is not a version"),
            (["--build", self.folder], "lacks src/libnccl-net-ucx.so"),
        ):
            result = self.run_script(*arguments)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)


if __name__ == "__main__":
    unittest.main()
