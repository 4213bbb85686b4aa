"""nccl-ucx in the place of RCCL, on the stand-in for ROCm."""

import os
import shlex
from pathlib import Path

from support import ODD_PLUGIN, PLUGIN, QUICK, CommandTest

ROCM = Path(os.environ["NCCL_UCX_ROCM_RUNTIME"])
STAGED = {"NCCL_NET_UCX_GPU_MEMORY": "staged", "NCCL_PROTO": "Simple"}


class Rccl(CommandTest):
    def setUp(self):
        super().setUp()
        self.libraries = self.library_folder("lib", librccl_net_ucx=PLUGIN, libnccl_net=PLUGIN)
        self.environment["LD_LIBRARY_PATH"] = f"{self.libraries}:{ROCM}"

    def machine(self, script):
        """A prefix that runs the script first, in a mount namespace of its own."""
        return ["unshare", "--map-root-user", "--mount", "sh", "-ec", script + '; exec "$@"', "sh"]

    def test_info_names_the_vendor(self):
        report = self.json("info", "--library", " RCCL", NCCL_NET_PLUGIN="ucx")
        self.assertEqual((report["library"], report["gpuVendor"]), ("RCCL", "AMD"))
        self.assertEqual(report["ncclLoads"], str(self.libraries / "librccl-net-ucx.so"))
        self.assertRegex(
            self.text("info", "--library", "rccl"), r"(?s)GPU vendor +AMD.*RCCL loads.*GPUDirect off: TCP"
        )

    def test_the_machine_decides_by_default(self):
        for devices, libraries, expected in [
            ("null kfd", ROCM, ("RCCL", "AMD")),
            ("null kfd nvidiactl", ROCM, ("NCCL", "NVIDIA")),
            ("null", ROCM, ("NCCL", "NVIDIA")),
            ("null kfd", self.libraries, ("NCCL", "NVIDIA")),
        ]:
            with self.subTest(devices=devices, libraries=libraries):
                prefix = self.machine(f"mount -t tmpfs dev /dev; (cd /dev; touch {devices})")
                report = self.json("info", prefix=prefix, LD_LIBRARY_PATH=libraries, ROCM_PATH=self.folder)
                self.assertEqual((report["library"], report["gpuVendor"]), expected)

    def test_rccl_does_not_find_nccls_file_names(self):
        (self.libraries / "libnccl-net-odd.so").symlink_to(ODD_PLUGIN)
        cure = ".*link librccl-net-ucx.so to it.*NCCL_NET_PLUGIN=ucx"
        for variables, cause in [({}, "no librccl-net.so"), ({"NCCL_NET_PLUGIN": "odd"}, "PLUGIN=odd")]:
            report = self.json("info", "--library", "rccl", **variables)
            self.assertSome(report["warnings"], f"RCCL would load no plugin.*{cause}{cure}")
        self.json("info", "--library", "rccl", "--plugin", "ucx")
        self.refuses("librccl-net-odd.so", "info", "--library", "rccl", "--plugin", "odd")

    def test_it_reads_rccl_conf(self):
        etc = self.folder / "etc"
        etc.mkdir()
        (etc / "passwd").write_text(f"root:x:0:0::{self.folder}:/bin/sh\n")
        (etc / "rccl.conf").write_text("NCCL_NET_UCX_FLOWS=3\n")
        (etc / "nccl.conf").write_text("NCCL_NET_UCX_COUNTERS=off\n")
        (self.folder / ".rccl.conf").write_text("NCCL_NET_UCX_PEER_TIMEOUT=9\n")
        prefix = self.machine(f"cp /etc/ld.so.cache etc; mount --bind {shlex.quote(str(etc))} /etc")
        report = self.json("info", "--library", "rccl", prefix=prefix, NCCL_CONF_FILE="")
        sources = {setting["name"]: setting["source"] for setting in report["settings"]}
        self.assertEqual(sources["NCCL_NET_UCX_FLOWS"], "/etc/rccl.conf")
        self.assertEqual(sources["NCCL_NET_UCX_PEER_TIMEOUT"], str(self.folder / ".rccl.conf"))
        self.assertEqual(sources["NCCL_NET_UCX_COUNTERS"], "default")

    def test_check_and_bench_take_rocm_memory(self):
        checks = self.json("check", "--library", "rccl", **STAGED)["checks"]
        self.assertEqual([(one["memory"], one["messages"]) for one in checks], [("host", 240), ("rocm", 240)])
        report = self.json("bench", "--memory", "ROCm", "--gpu", 0, "-b", "1M", "-e", "1M", *QUICK, **STAGED)
        self.assertEqual(report["memory"], "rocm")
        self.assertEqual(report["sizes"][0]["oneWay"]["results"][0]["wrongBytes"], 0)

    def test_what_is_missing_is_named(self):
        self.refuses("does not take ROCm memory on lo", "check", "--memory", "rocm")
        self.refuses("hipSetDevice.*invalid device", "check", "--memory", "rocm", "--gpu", 3, **STAGED)
        self.refuses(
            "HIP runtime.*libamdhip64", "check", "--memory", "rocm", LD_LIBRARY_PATH="", ROCM_PATH="/none"
        )
