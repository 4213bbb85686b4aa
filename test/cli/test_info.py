"""nccl-ucx info."""

import re
from pathlib import Path

from support import ODD_PLUGIN, PLUGIN, ROOT, CommandTest


class Info(CommandTest):
    def setUp(self):
        super().setUp()
        self.libraries = self.library_folder(
            "lib", libnccl_net=PLUGIN, libnccl_net_ucx=PLUGIN, libnccl_net_odd=ODD_PLUGIN
        )
        self.environment["LD_LIBRARY_PATH"] = str(self.libraries)

    def settings(self, **variables):
        report = self.json("info", **variables)
        return {setting["name"]: (setting["value"], setting["source"]) for setting in report["settings"]}

    def test_a_sound_set_up(self):
        report = self.json("info", NCCL_NET="ucx", NCCL_NET_PLUGIN="ucx")
        version = (ROOT / "VERSION").read_text().strip()
        self.assertEqual(report["plugin"], {"name": "UCX", "path": str(PLUGIN), "version": version})
        self.assertRegex(report["ucx"]["version"], r"^1\.\d+\.\d+$")
        self.assertRegex(Path(report["ucx"]["path"]).resolve(strict=True).name, "^libucp")
        self.assertEqual([table["version"] for table in report["tables"]], list(range(5, 13)))
        self.assertIn({"version": 11, "nccl": "2.28-2.29"}, report["tables"])
        self.assertEqual(Path(report["ncclLoads"]).resolve(), PLUGIN)
        self.assertEqual([line for line in report["warnings"] if "ulimit" not in line], [])
        (device,) = [device for device in report["devices"] if device["kept"]]
        self.assertEqual((device["name"], device["gpuDirect"]), ("lo", False))
        self.assertTrue(device["gpuDirectReason"])
        self.assertTrue(all(device["reason"] for device in report["devices"]))

    def test_text(self):
        self.assertRegex(
            self.text("info"),
            r"(?s)Plugin .*UCX .*libucp.*v12 +NCCL 2.30.*lo +kept: .*GPUDirect off: .*NCCL_NET_UCX_FLOWS=4 +default",
        )

    def test_settings_and_their_sources(self):
        conf = self.folder / "nccl.conf"
        conf.write_bytes(
            b"# NCCL_NET_UCX_GPU_MEMORY=off\r\nNCCL_NET_UCX_FLOWS=3\r\nNCCL_NET_UCX_PEER_TIMEOUT=9\r\n"
        )
        settings = self.settings(NCCL_CONF_FILE=conf, NCCL_NET_UCX_PEER_TIMEOUT=12, UCX_TLS="tcp,self")
        self.assertEqual(settings["UCX_TLS"], ("tcp,self", "environment"))
        self.assertEqual(settings["NCCL_NET_UCX_GPU_MEMORY"], ("auto", "default"))
        self.assertEqual(settings["NCCL_NET_UCX_FLOWS"], ("3", str(conf)))
        self.assertEqual(settings["NCCL_NET_UCX_PEER_TIMEOUT"], ("12", "environment"))

    def test_slips_in_a_conf_file(self):
        conf = self.folder / "nccl.conf"
        self.assertSome(self.json("info", NCCL_CONF_FILE=conf)["warnings"], "nccl.conf cannot be read")
        conf.write_text(
            "\ufeffNCCL_ALGO=Ring\nexport NCCL_NET=UCX\nNCCL_DEBUG = INFO\n  # a=b\nNCCL_PROTO=LL\n"
        )
        warnings = self.json("info", NCCL_CONF_FILE=conf)["warnings"]
        self.assertCountEqual(
            re.findall("takes all of '(.*)' for a name", "\n".join(warnings)),
            ["\ufeffNCCL_ALGO", "export NCCL_NET", "NCCL_DEBUG "],
        )

    def test_a_misspelt_name_warns_and_fails_only_if_strict(self):
        self.assertSome(
            self.json("info", NCCL_NET_UCX_FLWOS=2)["warnings"], "NCCL_NET_UCX_FLWOS.*NCCL_NET_UCX_FLOWS"
        )
        self.json("info", "--strict", NCCL_NET_UCX_FLWOS=2, status=1)

    def test_an_ignored_variable(self):
        report = self.json("info", NCCL_IBEXT_DISABLE=1, NCCL_NET="UCX", NCCL_IB_USE_INLINE=1)
        ignored = {variable["name"] for variable in report["ignored"]}
        self.assertEqual(ignored, {"NCCL_IBEXT_DISABLE", "NCCL_IB_USE_INLINE"})

    def test_a_bad_setting(self):
        report = self.json("info", NCCL_NET_UCX_GPU_MEMORY="scenic", status=1)
        self.assertSome(report["errors"], "NCCL_NET_UCX_GPU_MEMORY.*scenic.*staged")
        self.assertEqual(report["plugin"]["path"], str(PLUGIN))
        self.assertTrue(report["plugin"]["version"] and report["ucx"]["version"])

    def test_with_no_device_it_says_why_each_was_dropped(self):
        report = self.json("info", NCCL_SOCKET_IFNAME="absent0", status=1)
        (loopback,) = [device for device in report["devices"] if device["name"] == "lo"]
        self.assertFalse(loopback["kept"])
        self.assertIn("NCCL_SOCKET_IFNAME", loopback["reason"])

    def test_the_plugin_s_log_plays_no_part(self):
        variables = {"NCCL_IB_USE_INLINE": 1, "NCCL_NET_UCX_TRACE": "a (b): c=%p"}
        usual, silent = self.json("info", **variables), self.json("info", ODDITY="silent", **variables)
        for member in ["ucx", "gpuVendor", "devices", "settings", "ignored"]:
            self.assertTrue(usual[member])
            self.assertEqual(silent[member], usual[member])
        self.assertEqual(self.settings(**variables)["NCCL_NET_UCX_TRACE"], ("a (b): c=%p", "environment"))

    def test_a_plugin_without_findings_is_described_by_its_abi(self):
        report = self.json("info", ODDITY="none")
        self.assertEqual((report["plugin"]["version"], report["settings"]), (None, []))
        (device,) = report["devices"]
        self.assertEqual((device["name"], device["kept"], device["reason"]), ("lo", True, None))
        self.assertIn("device lo", self.finish(self.start("info", "-v", ODDITY="none"))[1])

    def test_traps(self):
        other = self.library_folder("other", libnccl_net=ODD_PLUGIN)
        cure = ".*LD_LIBRARY_PATH.*NCCL_NET_PLUGIN=ucx"
        for variables, warning in [
            (
                {"LD_LIBRARY_PATH": f"{other}:{self.libraries}"},
                "would load .*other/libnccl-net.so.*comes first" + cure,
            ),
            ({"NCCL_NET_PLUGIN": "odd"}, "would load .*libnccl-net-odd.so.*NCCL_NET_PLUGIN=odd" + cure),
            ({"NCCL_NET_PLUGIN": "spcx"}, "no plugin.*NCCL_NET_PLUGIN=spcx" + cure),
            ({"NCCL_NET_PLUGIN": "none"}, "no plugin"),
            ({"NCCL_NET": "IB"}, "NCCL_NET=IB.*set NCCL_NET=UCX"),
        ]:
            with self.subTest(variables):
                self.assertSome(self.json("info", **variables)["warnings"], warning)

    def test_a_list_of_plugins_is_read_as_nccl_reads_it(self):
        for variables, loaded in [({}, ODD_PLUGIN), ({"NCCL_NET": "UCX"}, PLUGIN)]:
            report = self.json("info", NCCL_NET_PLUGIN="absent,odd,ucx", **variables)
            self.assertEqual(Path(report["ncclLoads"]).resolve(), loaded)

    def test_low_locked_memory(self):
        report = self.json("info", prefix=["prlimit", "--memlock=65536"], ODDITY="rdma")
        self.assertSome(report["warnings"], "`ulimit -l` is 64 KiB.*unlimited")

    def test_a_plugin_that_prints_does_not_spoil_the_document(self):
        self.assertEqual(self.json("info", ODDITY="chatty")["plugin"]["name"], "Odd")
