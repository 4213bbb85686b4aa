#!/usr/bin/env python3
"""Tests nccl-tests-compare on recorded runs of nccl-tests 2.19.6, as they were and with one thing changed.

The recordings are of two ranks under mpirun on the CPU stand-in, with -c 0. Folder names were shortened.
"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
SCRIPT = HERE.parent.parent / "scripts" / "nccl-tests-compare"

# A launcher that plays the recording of the network it is asked for.
LAUNCHER = """#!/bin/sh
cd "$(dirname "$0")"
for word; do
  case $word in NCCL_NET=*) network=${word#*=} ;; esac
done
printf '%s\\n' "$@" >"$network.command"
cat "$network.out"
cat "$network.err" >&2
"""


class Compare(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="with space ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for recording in (HERE / "recorded").iterdir():
            (self.folder / recording.name).write_text(recording.read_text())
        for name in ("mpirun", "srun", "all_reduce_perf"):
            (self.folder / name).write_text(LAUNCHER)
            (self.folder / name).chmod(0o755)

    def change(self, files, pattern, replacement, count=0):
        for path in self.folder.glob(files):
            text, changes = re.subn(pattern, replacement, path.read_text(), count=count, flags=re.MULTILINE)
            self.assertGreater(changes, 0, f"{pattern} is not in {path.name}")
            path.write_text(text)

    def compare(self, *arguments, launcher="mpirun", **variables):
        command = [sys.executable, SCRIPT, self.folder, "--launcher", f"'{self.folder / launcher}' -n 2"]
        command += ["--against", "socket", "--logs", self.folder / "logs", *arguments]
        environment = {"PATH": "/usr/bin:/bin", "NCCL_IB_HCA": "=mlx5_0; id", "NCCL_NET_PLUGIN": "spcx"}
        return subprocess.run(
            command, capture_output=True, text=True, env=environment | variables, timeout=60
        )

    def rows(self, *arguments, **options):
        result = self.compare(*arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return [line.split() for line in result.stdout.splitlines() if re.match(r" *\d+ ", line)]

    def assert_fails(self, message, *arguments, status=1, **options):
        result = self.compare(*arguments, **options)
        self.assertEqual((result.returncode, result.stdout), (status, ""))
        self.assertIn(message, result.stderr)

    def test_prints_both_networks_side_by_side(self):
        rows = self.rows()
        self.assertEqual([row[0] for row in rows], ["8", "512", "32768", "2097152"])
        self.assertEqual(
            rows[-1], ["2097152", "float", "sum", "14847.30", "18121.50", "0.14", "0.12", "1.22"]
        )

    def test_compression_is_off_unless_asked_for(self):
        name = "NCCL_NET_UCX_COMPRESSION"
        for launcher in ("mpirun", "srun"):
            for variables, wanted in [({}, "off"), ({name: " "}, "off"), ({name: "auto"}, "auto")]:
                self.rows(launcher=launcher, **variables)
                command = (self.folder / "UCX.command").read_text().splitlines()
                self.assertEqual([word for word in command if name in word], [f"{name}={wanted}"])

    def test_says_whether_values_were_checked(self):
        self.assertIn("values NOT checked", self.compare().stdout)
        self.change("*.out", "N/A", "  0")
        self.assertIn("no wrong values", self.compare().stdout)

    def test_fails_on_a_wrong_value_in_place(self):
        self.change("UCX.out", r"^( +512 .*)N/A$", r"\g<1>1e+06")
        self.assert_fails("over UCX: wrong values at 512 bytes")

    def test_fails_on_a_wrong_value_in_the_baseline(self):
        self.change("Socket.out", "0 OK", "3 FAILED")
        self.assert_fails("over Socket: wrong values")

    def test_fails_if_one_rank_used_another_network(self):
        self.change("UCX.err", "Using network UCX", "Using network Socket", count=1)
        self.assert_fails("used Socket")

    def test_fails_if_one_rank_is_silent(self):
        self.change("UCX.err", "Using network UCX", "", count=1)
        self.assert_fails("used no network")

    def test_tells_another_plugin_of_the_same_name(self):
        self.change("UCX.err", "NET/UCX: nccl-ucx ", "P2P plugin UCX ")
        self.assert_fails("another plugin")

    def test_fails_if_the_network_carried_nothing(self):
        self.change("UCX.err", "via NET/UCX/0", "via P2P/IPC")
        self.assert_fails("no traffic crossed the network")

    def test_fails_on_programs_built_without_mpi(self):
        self.change("UCX.out", "Rank  1", "Rank  0")
        self.assert_fails("MPI=1")

    def test_fails_on_a_table_cut_short(self):
        self.change("UCX.out", r"^ +32768 [\s\S]*", "")
        self.assert_fails("no complete table")

    def test_reports_the_first_warning_of_a_failed_run(self):
        self.change("mpirun", r"\Z", "echo 'n1:7:7 [0] net.cc:1 NCCL WARN no such plugin' >&2; exit 3")
        self.assert_fails("exit status 3; NCCL WARN no such plugin")
        self.assertIn("no such plugin", (self.folder / "logs/all_reduce_perf.UCX.log").read_text())

    def test_ends_a_run_that_hangs(self):
        self.change("mpirun", r"\Z", "exec sleep 600")
        self.assert_fails("still running after 0.2 s", "--timeout", "0.2")

    def test_kills_a_launcher_that_will_not_end(self):
        self.change("mpirun", r"\A.*", "#!/bin/sh\ntrap '' TERM; exec sleep 600")
        self.assert_fails("still running after 1 s", "--timeout", "1")

    def test_reports_a_failure_of_the_test_program_itself(self):
        self.change("mpirun", r"\Z", "echo \"vm: Test CUDA failure util.cu:674 'out of memory'\"; exit 2")
        self.assert_fails("exit status 2; Test CUDA failure util.cu:674 'out of memory'")

    def test_reads_lines_that_the_launcher_labelled(self):
        expected = self.rows()
        self.change("UCX.[oe]*", "^", " 0: ")
        self.change("Socket.[oe]*", "^", "[1,0]<stdout>:")
        self.assertEqual(self.rows(), expected)

    def test_reads_a_row_that_a_log_line_broke(self):
        expected = self.rows()
        self.change("UCX.out", r"^( +8 .*?-1)", r"\1vm:7:8 [0] NCCL INFO Connected all rings\n")
        self.assertEqual(self.rows(), expected)

    def test_carries_settings_only_where_the_launcher_does_not(self):
        self.rows("--collectives", " All-Reduce, ", "--", "-b", "1M")
        command = (self.folder / "UCX.command").read_text().splitlines()
        self.assertEqual(command[-3:], [str(self.folder / "all_reduce_perf"), "-b", "1M"])
        self.assertLessEqual({"NCCL_IB_HCA==mlx5_0; id", "NCCL_NET_PLUGIN=ucx"}, set(command))
        self.rows(launcher="srun")
        self.assertNotIn("NCCL_IB_HCA", (self.folder / "UCX.command").read_text())

    def test_names_what_is_missing(self):
        self.assert_fails("(it has all_reduce_perf)", "--collectives", "all_gather", status=2)
        self.assert_fails("more than 0 seconds", "--timeout", "-1", status=2)
        self.assert_fails("No such file or directory", launcher="prun")


if __name__ == "__main__":
    unittest.main()
