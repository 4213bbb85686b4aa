"""Makes NCCL and RCCL use the nccl-ucx network plugin: call `nccl_ucx.enable()` before the first collective."""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

__all__ = ["TooLateError", "enable"]

_LIBRARIES = "libexec/nccl-ucx"
_PLUGINS = ["libnccl-net-ucx.so", "librccl-net-ucx.so"]


class TooLateError(RuntimeError):
    """NCCL or RCCL has already chosen its network in this process."""


def enable() -> None:
    """Does for this process and its children what `nccl-ucx run` does for a command.

    Raises TooLateError, and changes nothing, if it can tell that NCCL has already chosen another network.
    """
    root = _installation()
    answer = subprocess.run([root / "bin/nccl-ucx", "env"], capture_output=True)
    complaints = answer.stderr.decode(errors="replace")
    if answer.returncode != 0:
        raise RuntimeError(complaints.strip())
    words = shlex.split(os.fsdecode(answer.stdout))
    variables = dict(word.split("=", 1) for word in words if word != "export")

    if sign := _sign_of_another_network(root / _LIBRARIES / _PLUGINS[0]):
        raise TooLateError(
            f"nccl_ucx.enable() comes too late: {sign}. Call it before NCCL's first communicator, as in "
            "init_process_group, or start the job with `nccl-ucx run`"
        )
    # The loader has read LD_LIBRARY_PATH already, but it finds a loaded library by its name.
    for plugin in _PLUGINS:
        ctypes.CDLL(str(root / _LIBRARIES / plugin))
    os.environ.update(variables)
    print(complaints, end="", file=sys.stderr)


def _installation() -> Path:
    """The folder into which pip has put bin and libexec."""
    for folder in [*Path(__file__).resolve().parents, Path(sys.prefix)]:
        if (folder / _LIBRARIES / _PLUGINS[0]).exists():
            return folder
    raise RuntimeError(f"no folder above {__file__} has {_LIBRARIES}; install the wheel again")


def _sign_of_another_network(own_plugin: Path) -> str | None:
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    plugins = set(re.findall(r" (/.*/lib[nr]ccl-net[^/\n]*\.so[.\d]*)$", maps, re.M))
    if others := sorted(plugin for plugin in plugins if Path(plugin).parent != own_plugin.parent.resolve()):
        return f"another plugin is loaded, {others[0]}"
    if not plugins and (" /dev/shm/nccl-" in maps or _has_nccl_socket()):
        return "NCCL has already made a communicator without the plugin"
    return None


def _has_nccl_socket() -> bool:
    """Each communicator's proxy binds one, from NCCL 2.19."""
    sockets = Path("/proc/net/unix").read_bytes()
    inodes = {int(inode) for inode in re.findall(rb" (\d+) @?/?tmp/nccl-socket-", sockets)}
    for descriptor in os.listdir("/proc/self/fd"):
        try:
            if os.fstat(int(descriptor)).st_ino in inodes:
                return True
        except OSError:
            pass  # it has been closed meanwhile
    return False
