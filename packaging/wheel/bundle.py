"""Copies a library or program into the wheel, so that it uses the wheel's UCX and no other.

Another UCX may be in the process. New sonames keep the loader from taking one copy for the other, and new names
for all of UCX's symbols do so even if the other is loaded globally.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

# src/base/wheel.h has these two as well.
PREFIX = "nccl_ucx_"
# UCX takes only modules whose names end as that of libucs does, so it never loads another installation's.
SUFFIX = ".nccl-ucx.so"
# UCX looks the first up by name in each module, and the linker puts the others in any library.
KEPT = {"ucs_module_global_init", "_init", "_fini", "_edata", "_end", "__bss_start"}
# The newest symbol versions of rdma-core 28. verbs_fallback.cpp stands in for what came later.
OLDEST_VERBS = {"IBVERBS": 8, "MLX5": 12}


def run(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def symbols(file: Path, which: str) -> list[str]:
    """NAME or NAME@VERSION"""
    return run("nm", "--dynamic", "--just-symbols", f"--{which}-only", file).split()


def forget_prefix(file: Path, prefix: Path) -> None:
    """UCX seeks modules and settings where it was installed. On a user's machine that may be anybody's folder."""

    def replace(path: re.Match[bytes]) -> bytes:
        return b"/dev/null".ljust(len(path[0]), b"\0")

    file.write_bytes(re.sub(re.escape(bytes(prefix)) + rb"/(lib/ucx|etc)[^\0]*", replace, file.read_bytes()))


def rename_ucx(file: Path, ucx: list[Path]) -> None:
    for library in ucx:
        run("patchelf", "--replace-needed", library.name + ".0", library.stem + SUFFIX, file)
    names = {name for library in ucx for name in symbols(library, "defined")} - KEPT
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{name} {PREFIX}{name}\n" for name in sorted(names))
        table.flush()
        run("patchelf", "--rename-dynamic-symbols", table.name, file)


def is_recent(version: str) -> bool:
    family, _, minor = version.partition("_1.")
    return family in OLDEST_VERBS and int(minor) > OLDEST_VERBS[family]


def accept_older_verbs(file: Path, fallback: Path) -> None:
    """conda-forge builds UCX against the newest rdma-core, and the loader would refuse it on the host's own."""
    imports = [symbol.partition("@") for symbol in symbols(file, "undefined")]
    recent = {name for name, _, version in imports if is_recent(version)}
    if missing := recent - set(symbols(fallback, "defined")):
        raise SystemExit(f"{file.name} needs {', '.join(sorted(missing))}; add that to verbs_fallback.cpp")
    if not recent:
        return

    # Each new dependency goes first, and the host's own functions must come before the fallback's.
    hosts = [
        name
        for name in run("patchelf", "--print-needed", file).split()
        if re.match("lib(ibverbs|mlx5)", name)
    ]
    run("patchelf", "--add-needed", fallback.name, file)
    for name in hosts:
        run("patchelf", "--remove-needed", name, file)
        run("patchelf", "--add-needed", name, file)

    # The loader lets a version be absent if it is flagged as weak, which patchelf cannot do.
    flags_field, weak = 4, 2
    needs = run("readelf", "--version-info", "--wide", file).partition("Version needs section")[2]
    section = int(re.findall(r"Offset: (\w+)", needs)[0], 16)
    content = bytearray(file.read_bytes())
    for offset, version in re.findall(r"(\w+): +Name: (\S+)", needs):
        if is_recent(version):
            content[section + int(offset, 16) + flags_field] |= weak
    file.write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--rpath", required=True)
    parser.add_argument("--toolchain", type=Path, required=True)
    parser.add_argument("--fallback", type=Path, required=True)
    parser.add_argument("--ucx", type=Path, nargs="+", required=True, help="all its libraries in the wheel")
    options = parser.parse_args()

    file = options.target
    shutil.copy(options.source, file)
    run("strip", "--strip-unneeded", file)
    # Unlike RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
    rpath = ["--force-rpath", "--set-rpath", options.rpath] if options.rpath else ["--remove-rpath"]
    run("patchelf", *rpath, file)
    rename_ucx(file, options.ucx)
    if options.source in options.ucx:
        run("patchelf", "--set-soname", file.name, file)
        forget_prefix(file, options.toolchain)
        accept_older_verbs(file, options.fallback)


if __name__ == "__main__":
    main()
