"""The build backend that pip calls: meson-python, with conda-forge's compiler, C library and UCX.

So the machine needs no compiler, and a wheel built anywhere runs on glibc 2.28.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import mesonpy

GLIBC = "2.28"
MACHINE = platform.machine()
SUBDIR = "linux-64" if MACHINE == "x86_64" else f"linux-{MACHINE}"
PACKAGES = [
    "binutils",
    "cli11=2.6",
    f"cuda-cudart-dev_{SUBDIR}=12",  # for cuda.h; the driver's calls are the same under CUDA 13
    "fmt=12",
    "gxx=14",
    "nlohmann_json=3.12",
    "pkgconf",
    f"sysroot_{SUBDIR}={GLIBC}",
    "ucx=1.22.0",
]
# Those with code in the wheel, besides GCC's runtime.
BUNDLED = ["cli11", "fmt", "nlohmann_json", "ucx"]
# These would bring the machine's own compiler, headers or libraries back in.
FOREIGN = (
    "AR CPATH CPLUS_INCLUDE_PATH CPPFLAGS CXX CXXFLAGS CXX_LD LDFLAGS LIBRARY_PATH PKG_CONFIG_PATH".split()
)


def fetch_toolchain() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nccl-ucx"
    prefix = cache / f"wheel-toolchain-{hashlib.sha256(repr(PACKAGES + BUNDLED).encode()).hexdigest()[:8]}"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "wheel-toolchain.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Fetching a compiler and UCX from conda-forge into {prefix}", flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            installer = Path(__file__).with_name("conda_forge.py")
            if subprocess.call([sys.executable, installer, prefix, *PACKAGES]) != 0:
                sys.exit(
                    "nccl-ucx: building the wheel needs packages of conda-forge, which could not be fetched"
                )
            collect_licences(prefix)
            (prefix / "complete").touch()
    return prefix


def collect_licences(prefix: Path) -> None:
    records = [json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")]
    folders = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    for name in BUNDLED:
        shutil.copytree(folders[name] / "info/licenses", prefix / "licenses" / name)
    shutil.copytree(prefix / "share/licenses/libstdc++", prefix / "licenses/gcc-runtime")


def use_toolchain(settings: dict[str, Any] | None) -> dict[str, Any]:
    """Returns pip's settings, with what Meson needs to know."""
    prefix = fetch_toolchain()
    for name in FOREIGN:
        os.environ.pop(name, None)
    os.environ.update(
        PATH=f"{prefix}/bin:{os.environ['PATH']}",
        PKG_CONFIG=f"{prefix}/bin/pkgconf",
        PKG_CONFIG_LIBDIR=f"{prefix}/lib/pkgconfig:{prefix}/share/pkgconfig",
        CUDA_HOME=str(next(prefix.glob("targets/*-linux"))),
        _PYTHON_HOST_PLATFORM=f"manylinux_{GLIBC.replace('.', '_')}_{MACHINE}",
    )
    given = (settings or {}).get("setup-args", [])
    arguments = [given] if isinstance(given, str) else given
    return {**(settings or {}), "setup-args": [f"-Dwheel_toolchain={prefix}", *arguments]}


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    return str(mesonpy.build_wheel(wheel_directory, use_toolchain(config_settings), metadata_directory))


def build_sdist(sdist_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    return str(mesonpy.build_sdist(sdist_directory, use_toolchain(config_settings)))
