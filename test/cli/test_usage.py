"""The command line itself: help, mistakes, and the installed command."""

import json
import os
import re
import shutil
import subprocess

from support import COMMAND, PLUGIN, QUICK, ROOT, CommandTest

SUBCOMMANDS = ["run", "env", "info", "check", "bench", "top", "report", "replay"]


class Usage(CommandTest):
    def flags(self, subcommand):
        options = self.text(subcommand, "--help").split("Examples:")[0]
        return {
            flag
            for names in re.findall(r"^ +(-\S+(?:, +-\S+)?)", options, re.M)
            for flag in re.findall(r"--[\w-]+", names)
        }

    def complete(self, *words):
        script = (
            'source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _nccl_ucx; echo "${COMPREPLY[@]}"'
        )
        command = ["bash", "-c", script, "bash", ROOT / "src/cli/completion.bash", COMMAND, *words]
        return set(subprocess.check_output(command, text=True).split())

    def test_help_has_examples(self):
        self.assertRegex(self.text("--help"), "(?s)" + ".*".join(SUBCOMMANDS) + ".*Examples:.*Exit status")
        for name in SUBCOMMANDS:
            self.assertRegex(self.text(name, "--help"), f"(?s)--strict.*Examples:.*nccl-ucx {name}")

    def test_version(self):
        self.assertEqual(self.text("--version").split(), ["nccl-ucx", (ROOT / "VERSION").read_text().strip()])

    def test_every_flag_is_documented_and_completed(self):
        manual = (ROOT / "src/cli/nccl-ucx.1").read_text().replace("\\-", "-")
        docs = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
        for name in SUBCOMMANDS:
            flags = self.flags(name)
            self.assertEqual("--json" in flags, name != "run")
            self.assertEqual("--plugin" in flags, name in ["info", "check", "bench", "replay"])
            self.assertEqual(self.complete(name, "--"), flags)
            self.assertEqual([flag for flag in flags if flag not in manual or flag not in docs], [])
        self.assertEqual(self.complete(""), {*SUBCOMMANDS, "--help", "--version"})
        self.assertEqual(self.complete("be"), {"bench"})
        self.assertEqual(self.complete("check", "--memory", ""), {"host", "cuda", "rocm"})
        self.assertEqual(self.complete("bench", "--payload", ""), {"random", "bf16", "gradients"})

    def test_mistakes_exit_with_2_and_name_the_cause(self):
        for arguments, cause in [
            ("", "name a subcommand"),
            ("benhc", "benhc"),
            ("info --fast", "--fast"),
            ("check --memory disk", "disk.*host"),
            ("check --library nccl --memory rocm", "--memory rocm needs --library rccl"),
            ("info --library mpi", "mpi.*nccl"),
            ("check --table 4", "from 5 to 12"),
            ("check -T 0", "from 1 to"),
            ("replay", "FILE"),
            ("bench -b big", "'big' is not a size"),
            ("bench -b -1", "'-1' is not a size"),
            ("bench -e 8G", "more than 1G"),
            ("bench -e 1e999", "-e"),
            ("bench -b 1M -e 1K", "-b 1M is more than -e 1K"),
            ("bench -f 1", "from 2 to"),
            ("bench -n -5", "from 1 to"),
            ("bench --depth 33", "from 1 to 32"),
            ("bench --connections 99999999999999999999", "from 1 to 4096"),
            ("bench --ranks 4", "--ranks needs --scale"),
            ("bench --scale --ranks 1", "'1' is not a whole number from 2 to"),
            ("bench --rows pong", "no row 'pong'.*ping-8"),
            ("bench --suite -b 8", "excludes"),
            ("bench --listen --connect localhost", "excludes"),
            ("bench --connect localhost:99999", "up to 65535"),
            ("bench --connect 4000", "takes HOST"),
            ("bench --rendezvous localhost", "srun or mpirun"),
            ("bench --against a --against b", "one plugin"),
            ("bench --against socket", "built into NCCL.*nccl-tests-compare"),
            ("bench --against LD_LIBRARY_PATH=/opt/ucx/lib", "LD_LIBRARY_PATH.*no effect"),
            ("bench --gpu 1", "needs --memory cuda"),
            ("check --device lo+0", "names lo twice"),
            ("check --device lo+", "lacks a device"),
        ]:
            with self.subTest(arguments):
                self.refuses(cause, *arguments.split(), status=2)

    def test_a_mistake_still_gives_a_document(self):
        self.assertSome(self.json("bench", "--depth", "0", status=2)["errors"], "--depth")

    def test_only_rank_0_gives_a_document_for_a_mistake(self):
        rank = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1}
        for mistake in [["--depth", 0], ["--against", "socket"]]:
            self.assertEqual(self.text("bench", "--json", *mistake, status=2, **rank), "")

    def test_values_as_people_type_them(self):
        for size in ["1536", "1.5K", "1.5k", " 1.5 KiB ", "1.5KB\r"]:
            report = self.json("bench", "-b", size, "-e", size, "--memory", " Host", "--depth", "010", *QUICK)
            self.assertEqual(
                [(row["bytes"], row["oneWay"]["depth"]) for row in report["sizes"]], [(1536, 10)]
            )

    def test_a_setting_with_spaces_and_json_before_the_subcommand(self):
        output = self.text(
            "--json", "bench", "-e", 8, "-T", "1 min", "--against", "NCCL_NET_UCX_FLOWS = 2\r", *QUICK
        )
        self.assertEqual(json.loads(output)["plugins"][1]["settings"], ["NCCL_NET_UCX_FLOWS=2"])

    def test_what_is_not_a_plugin(self):
        (self.folder / "text.so").write_text("not a library\n" * 100)
        for name in ["info", "check", "bench"]:
            self.refuses("libnccl-net-absent.so.*No such file", name, "--plugin", "absent")
            self.refuses("text.so.*ELF", name, "--plugin", "text.so")
            self.refuses("not a NCCL net plugin", name, "--plugin", "libm.so.6")
        self.refuses("does not export ncclNetPlugin_v8", "check", "--table", 8, ODDITY="none")
        self.refuses("empty", "info", "--plugin", "", status=2)

    def test_odd_text_stays_text(self):
        name = 'a"\\\n\x1b[2J\x9b2J\udcff'
        self.assertSome(self.json("info", "--plugin", name, status=1)["errors"], re.escape(name[:-1]))
        for printed in self.finish(self.start("info", "--json", "--plugin", name), 1):
            self.assertNotRegex(printed, "[\x1b\x9b]")

    def test_a_full_disk_is_a_failure(self):
        self.refuses("standard output", "info", "--json", prefix=["sh", "-c", '"$@" >/dev/full', "sh"])

    def test_standard_error_may_be_closed(self):
        self.json("info", "--verbose", prefix=["sh", "-c", '"$@" 2>&-', "sh"])

    def test_finds_its_own_plugin(self):
        installed = self.folder / "prefix/bin/nccl-ucx"
        libraries = (installed.parent / os.environ["NCCL_UCX_LIBDIR_FROM_BINDIR"]).resolve()
        installed.parent.mkdir(parents=True)
        libraries.mkdir(parents=True, exist_ok=True)
        shutil.copy(COMMAND, installed)
        shutil.copy(PLUGIN, libraries)
        for command, plugin in [
            (installed, libraries / PLUGIN.name),
            (COMMAND, COMMAND.parents[1] / PLUGIN.name),
        ]:
            link = self.folder / "link"
            link.unlink(missing_ok=True)
            link.symlink_to(command)
            self.assertEqual(self.json("info", command=link)["plugin"]["path"], str(plugin))

    def test_needs_no_ucx_cuda_or_mpi(self):
        needed = subprocess.check_output(["readelf", "--dynamic", COMMAND], text=True)
        self.assertIn("libc.so", needed)
        self.assertNotRegex(needed, "lib(uc[pst]|cuda|amd|hsa|mpi|nccl|fmt)")
