"""Runs commands as a user who is not root, on the wheel that test/wheel/run has built."""

import functools
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

WORK = Path(os.environ["WORK"])
PROJECT = WORK / "project"
CACHE = WORK / "cache/nccl-ucx"
[WHEEL] = WORK.glob("dist/*.whl")
VERSION = (PROJECT / "VERSION").read_text().strip()
TRAIN = PROJECT / "test/wheel/train.py"
ON_CPU = WORK / "rig/nccl_on_cpu/nccl-on-cpu"
NCCL = CACHE / f"nccl-{os.environ['PINNED_NCCL']}/lib"
USER = 65534
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
ENVIRONMENT = {
    "PATH": "/usr/bin:/usr/sbin:/bin",
    "HOME": "/nonexistent",
    "XDG_CACHE_HOME": CACHE.parent,
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_CONF_FILE": "/dev/null",
}


def start(*command, prefix=AS_USER, patience=240, **variables):
    log = tempfile.TemporaryFile("w+")  # a full pipe would stop one rank while we wait for another
    process = subprocess.Popen(
        [str(word) for word in ["timeout", "-k", 5, patience, *prefix, *command]],
        cwd=WORK,
        env={name: str(value) for name, value in {**ENVIRONMENT, **variables}.items()},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=subprocess.STDOUT,
    )
    return process, log


def finish(started, status=0):
    process, log = started
    process.wait()
    with log:
        log.seek(0)
        output = log.read()
    assert process.returncode == status, f"{process.args} gave {process.returncode}:\n{output}"
    return output


def run(*command, status=0, **how):
    return finish(start(*command, **how), status)


def new_folder():
    folder = Path(tempfile.mkdtemp(dir=WORK))
    os.chown(folder, USER, USER)
    folder.chmod(0o755)
    return folder


@functools.cache
def environment():
    """A fresh one with the wheel, which has been moved since, to a folder with an awkward name."""
    folder = new_folder()
    run("python3", "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-index", "--no-cache-dir", WHEEL)
    return (folder / "venv").rename(folder / "the user's venv")


class WheelTest(unittest.TestCase):
    def setUp(self):
        self.command = environment() / "bin/nccl-ucx"
        self.python = environment() / "bin/python"
        self.libraries = environment() / "libexec/nccl-ucx"

    def assertRanOnWheel(self, log):
        self.assertIn("Using network UCX", log)
        self.assertIn(f"NET/UCX: nccl-ucx {VERSION} ({self.libraries}/libnccl-net-ucx.so), UCX ", log)
        self.assertIn(f"({self.libraries}/private/libucp.nccl-ucx.so)", log)
