"""Runs the built nccl-ucx as a user would, in an empty folder and with no NCCL or launcher variable inherited."""

import json
import os
import re
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

COMMAND = Path(os.environ["NCCL_UCX_COMMAND"]).resolve()
PLUGIN = Path(os.environ["NCCL_PLUGIN_UNDER_TEST"]).resolve()
ODD_PLUGIN = Path(os.environ["NCCL_UCX_ODD_PLUGIN"]).resolve()
ROOT = Path(__file__).resolve().parents[2]
MADE_UP_JOBS = os.environ["NCCL_UCX_MADE_UP_JOBS"]
# In a PID namespace of its own, `top` sees no other test's processes.
ALONE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
PATIENCE = 60
QUICK = ["-n", "4", "-w", "1", "--rounds", "1"]


def parents():
    """The parent of each process that has not ended."""
    rows = [
        line.split()
        for line in subprocess.check_output(["ps", "-eo", "pid=,ppid=,state="], text=True).splitlines()
    ]
    return {int(pid): int(parent) for pid, parent, state in rows if state != "Z"}


def running(pid):
    return pid in parents()


def descendants(pid):
    children = [child for child, parent in parents().items() if parent == pid]
    return children + [deeper for child in children for deeper in descendants(child)]


class CommandTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="nccl-ucx ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        foreign = re.compile("(NCCL|UCX|SLURM|OMPI|PMI|PMIX|MPI|TORCHELASTIC|MASTER)_|LD_LIBRARY_PATH")
        self.environment = {name: value for name, value in os.environ.items() if not foreign.match(name)}
        self.environment.update(
            NCCL_SOCKET_IFNAME="lo",
            NCCL_IB_DISABLE="1",
            NCCL_CONF_FILE="/dev/null",
            NCCL_PLUGIN_UNDER_TEST=str(PLUGIN),
        )

    def start(self, *arguments, prefix=(), command=COMMAND, **variables):
        """With the plugin under test, or the odd one if ODDITY is given, unless the arguments name one."""
        words = [str(word) for word in arguments]
        if (
            command == COMMAND
            and words[:1] in (["info"], ["check"], ["bench"], ["replay"])
            and "--plugin" not in words
        ):
            words[1:1] = ["--plugin", str(ODD_PLUGIN if "ODDITY" in variables else PLUGIN)]
        process = subprocess.Popen(
            [*prefix, command, *words],
            cwd=self.folder,
            env={**self.environment, **{name: str(value) for name, value in variables.items()}},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, patience=PATIENCE):
        output, complaints = process.communicate(timeout=patience)
        self.assertEqual(process.returncode, status, f"{process.args}\n{output}\n{complaints}")
        return output, complaints

    def text(self, *arguments, status=0, patience=PATIENCE, **how):
        return self.finish(self.start(*arguments, **how), status, patience)[0]

    def json(self, *arguments, status=0, **how):
        document = json.loads(self.text(*arguments, "--json", status=status, **how))
        self.assertEqual(document["ok"], status == 0)
        return document

    def refuses(self, pattern, *arguments, status=1, **how):
        self.assertRegex(
            self.finish(self.start(*arguments, **how), status)[1], f"nccl-ucx: error: .*{pattern}"
        )

    def shrinkage(self, *arguments):
        """By how much the codec shrinks all that the command sends."""
        complaints = self.finish(self.start(*arguments, ODDITY="weighed"))[1]
        whole, coded = zip(*re.findall(r"^weighed (\d+) (\d+)$", complaints, re.M))
        return sum(map(int, whole)) / sum(map(int, coded))

    def assertSome(self, lines, pattern):
        self.assertRegex("\n".join(lines), pattern)

    def eventually(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def library_folder(self, name, **links):
        """A folder for LD_LIBRARY_PATH. An underscore in a link's name stands for a dash."""
        folder = self.folder / name
        folder.mkdir()
        for link, target in links.items():
            (folder / f"{link.replace('_', '-')}.so").symlink_to(target)
        return folder

    def made_up_nic(self, name, **rates):
        """A prefix under which sysfs has the RDMA port mlx5_0:1, whose counters grow at these rates."""
        classes = self.folder / name
        port = classes / "infiniband/mlx5_0/ports/1"
        for folder in [classes / "net", port / "counters", port / "hw_counters"]:
            folder.mkdir(parents=True)
        done = threading.Event()

        def count():
            start = time.monotonic()
            while not done.wait(0.002):
                for counter, rate in rates.items():
                    (port / "new").write_text(f"{int(rate * (time.monotonic() - start))}\n")
                    (port / "new").rename(
                        port / ("counters" if counter.startswith("port_") else "hw_counters") / counter
                    )

        counter = threading.Thread(target=count)
        counter.start()
        self.addCleanup(counter.join)
        self.addCleanup(done.set)
        script = 'mount --rbind /sys/class/net "$0/net" && mount --rbind "$0" /sys/class && exec "$@"'
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, classes]

    def stand_in_gpu(self):
        folder = self.library_folder("driver")
        (folder / "libcuda.so.1").symlink_to(ODD_PLUGIN)
        return {"ODDITY": "cuda", "LD_LIBRARY_PATH": folder}
