"""The installed wheel, and the real NCCL and RCCL on it."""

import json
import os
import re
import shutil
import zipfile

from support import (
    CACHE,
    NCCL,
    ON_CPU,
    TRAIN,
    VERSION,
    WHEEL,
    WORK,
    WheelTest,
    finish,
    new_folder,
    run,
    start,
)

NEWEST = os.environ["NEWEST_NCCL"]
OTHER_UCX = CACHE / f"ucx-{os.environ['PINNED_UCX']}"
JOB = [ON_CPU, ON_CPU.with_name("nccl-job"), "-e", 100000, "allreduce", "recreate", "allreduce"]


class Contents(WheelTest):
    def test_it_is_what_its_name_says(self):
        self.assertEqual(WHEEL.name, f"nccl_ucx-{VERSION}-py3-none-manylinux_2_28_x86_64.whl")
        files = [self.command, *self.libraries.rglob("*.so")]
        own = {file.name for file in files}
        allowed = r"ld-linux-x86-64\.so\.2|lib(c|m|dl|rt|pthread)\.so\.\d"
        for file in files:
            with self.subTest(file.name):
                text = run("readelf", "--wide", "--dynamic", "--version-info", file)
                self.assertLessEqual(max(map(int, re.findall(r"GLIBC_2\.(\d+)", text)), default=0), 28)
                needed = set(re.findall(r"Shared library: \[(.*)\]", text)) - own
                if file.parent.name == "ucx":
                    needed -= {"libibverbs.so.1", "libmlx5.so.1"}
                self.assertEqual([name for name in needed if not re.fullmatch(allowed, name)], [])
                for path in re.findall(r"Library r\w*path: \[(.*)\]", text):
                    self.assertRegex(path, r"^(\$ORIGIN[^:]*:?)+$")
                self.assertNotRegex(file.read_bytes(), rb"wheel-toolchain-\w+/(lib/ucx|etc)")

    def test_it_carries_the_licences(self):
        names = "\n".join(zipfile.ZipFile(WHEEL).namelist())
        self.assertIn("dist-info/licenses/LICENSE", names)
        for part in ["ucx", "cli11", "fmt", "nlohmann_json", "gcc-runtime"]:
            self.assertRegex(names, f"nccl_ucx/licenses/{part}/.")

    def test_it_installs_into_a_plain_folder_too(self):
        target = new_folder() / "target"
        run(self.python, "-m", "pip", "install", "--no-index", "--no-cache-dir", "--target", target, WHEEL)
        script = "import nccl_ucx, os; nccl_ucx.enable(); print(os.environ['LD_LIBRARY_PATH'])"
        self.assertEqual(run("python3", "-c", script, PYTHONPATH=target), f"{target}/libexec/nccl-ucx\n")
        run(target / "bin/nccl-tests-compare", "--help")


class Run(WheelTest):
    def test_nccl_under_cuda_12_and_13_despite_a_preset_plugin(self):
        for nccl, cuda in [(NCCL, 12), (CACHE / f"nccl-cu13-{NEWEST}/lib", 13)]:
            log = run(
                self.command, "run", *JOB, LD_LIBRARY_PATH=nccl, NCCL_NET_PLUGIN="spcx", NCCL_DEBUG="INFO"
            )
            self.assertIn("overriding NCCL_NET_PLUGIN=spcx", log)
            self.assertRegex(log, rf"NCCL version \S+cuda{cuda}")
            self.assertRanOnWheel(log)

    def test_rccl(self):
        rig = WORK / "rig/rccl_on_cpu"
        log = run(self.command, "run", rig / "rccl-on-cpu", rig / "rccl-job", 2, 100000, NCCL_DEBUG="INFO")
        self.assertIn("PASSED on 2 ranks with RCCL", log)
        self.assertIn("via NET/UCX/0", log)
        self.assertRanOnWheel(log)

    def test_rc_and_dc_on_a_software_connectx(self):
        for transport in ["rc_mlx5", "dc_mlx5"]:
            check = [self.command, "check", "--verbose", "--device", "mlx5_0:1", "--memory", "host"]
            log = run(*check, prefix=[WORK / "rig/connectx/with-connectx"], NCCL_UCX_TLS=transport)
            self.assertIn(transport, log)
            self.assertIn("GPUDirect on mlx5_0:1", log)

    def test_info_finds_nothing_to_warn_of(self):
        info = [self.command, "run", self.command, "info", "--strict", "--json"]
        self.assertEqual(json.loads(run(*info))["ncclLoads"], f"{self.libraries}/libnccl-net-ucx.so")
        run(*info, "--library", "rccl", LD_LIBRARY_PATH=WORK / "rig/rccl_on_cpu")


class Python(WheelTest):
    def ranks(self, script, size=2, status=0, prefix=(), **variables):
        """In the script, `job()` is a checked all-reduce."""
        head = f"import ctypes, nccl_ucx, os, train\ndef job(): train.all_reduce('{new_folder()}')\n"
        variables = {"LD_LIBRARY_PATH": NCCL, "NCCL_DEBUG": "INFO", "PYTHONPATH": TRAIN.parent, **variables}
        ranks = [
            start(*prefix, ON_CPU, self.python, "-c", head + script, RANK=rank, WORLD_SIZE=size, **variables)
            for rank in range(size)
        ]
        return [finish(rank, status) for rank in ranks][0]

    def test_enable_serves_this_process_and_its_children(self):
        script = """
ctypes.CDLL("libnccl.so.2")  # as `import torch` does
nccl_ucx.enable()
job()
nccl_ucx.enable()
ctypes.CDLL("librccl-net-ucx.so").ncclNetPlugin_v6
os.system("env")
"""
        log = self.ranks(script, NCCL_NET_PLUGIN="spcx")
        self.assertRanOnWheel(log)
        self.assertEqual(log.count("overriding NCCL_NET_PLUGIN=spcx"), 1)
        self.assertIn(f"\nLD_LIBRARY_PATH={self.libraries}:{NCCL}:", log)
        self.assertIn("\nNCCL_NET_PLUGIN_REF_COUNT=1\n", log)

    def test_enable_is_not_late_under_run(self):
        self.assertRanOnWheel(self.ranks("job(); nccl_ucx.enable()", prefix=[self.command, "run"]))

    def test_enable_can_tell_that_it_is_late(self):
        script = "train.connect('{}', 0, 1); nccl_ucx.enable()"
        for nccl in [CACHE / "nccl-2.22.3/lib", NCCL, CACHE / f"nccl-{NEWEST}/lib"]:
            log = self.ranks(script.format(new_folder()), size=1, status=1, LD_LIBRARY_PATH=nccl)
            self.assertRegex(log, "TooLateError: .* made a communicator without the plugin.*nccl-ucx run")

        other = shutil.copy(
            self.libraries / "private/libverbs-fallback.nccl-ucx.so", new_folder() / "libnccl-net-ofi.so"
        )
        script = f"import ctypes, nccl_ucx; ctypes.CDLL('{other}'); nccl_ucx.enable()"
        self.assertIn(f"another plugin is loaded, {other}", run(self.python, "-c", script, status=1))

    def test_a_global_ucx_and_the_wheels_keep_apart(self):
        """Whichever comes first, no symbol of one copy is bound to the other, and both work."""
        theirs = "ucx = ctypes.CDLL('{}', os.RTLD_GLOBAL)\n"
        ours = "nccl_ucx.enable(); ctypes.CDLL('libnccl-net-ucx.so', os.RTLD_GLOBAL)\n"
        use_both = """
components, count = ctypes.c_void_p(), ctypes.c_uint()
def their_components():
    assert ucx.uct_query_components(ctypes.byref(components), ctypes.byref(count)) == 0
    return count.value
before = their_components()
job()
assert their_components() == before > 3
"""
        for script in [
            theirs.format("libucp.so.0") + ours,
            ours + theirs.format(OTHER_UCX / "lib/libucp.so.0"),
        ]:
            folder = new_folder()
            traced = ["env", "LD_DEBUG=bindings", f"LD_DEBUG_OUTPUT={folder}/log", "LD_BIND_NOW=1"]
            # A site may point its own UCX at its modules.
            modules = OTHER_UCX / "lib/ucx" if script.startswith(ours) else "/nonexistent"
            self.assertRanOnWheel(self.ranks(script + use_both, prefix=traced, UCX_MODULE_DIR=modules))
            text = "".join(file.read_text() for file in folder.iterdir())
            ours_or_theirs = r"(/[^[]*/lib(?:uc[mstp]|nccl-net)[^/[]*) \[0\]"
            bound = re.findall(f"binding file {ours_or_theirs} to {ours_or_theirs}", text)
            sides = {tuple(file.startswith(str(self.libraries)) for file in pair) for pair in bound}
            self.assertEqual(sides, {(True, True), (False, False)})

    def test_another_ucx_moves_data_with_the_wheels_loaded_first(self):
        plugin = new_folder() / "libraries"  # LD_PRELOAD cannot hold a space
        plugin.symlink_to(self.libraries)
        perftest = [OTHER_UCX / "bin/ucx_perftest", "-l", "-t", "tag_bw", "-n", 100, "-w", 10]
        variables = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
        self.assertIn("Final:", run(*perftest, LD_PRELOAD=plugin / "libnccl-net-ucx.so", **variables))
