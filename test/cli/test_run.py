"""nccl-ucx run and env."""

import json
import os
import shutil
import signal
import subprocess

from support import COMMAND, PLUGIN, CommandTest

SELECTION = {"NCCL_NET": "UCX", "NCCL_NET_PLUGIN": "ucx", "NCCL_NET_PLUGIN_REF_COUNT": "1"}
FOLDER = str(COMMAND.parents[1])


def variables_in(text):
    pairs = (line.split("=", 1) for line in text.split("\0") if line)
    return {name: value for name, value in pairs if name not in ["_", "PWD", "SHLVL"]}


class Run(CommandTest):
    def install(self, name):
        command = self.folder / name / "bin/nccl-ucx"
        libraries = (command.parent / os.environ["NCCL_UCX_LIBDIR_FROM_BINDIR"]).resolve()
        command.parent.mkdir(parents=True)
        libraries.mkdir(parents=True)
        shutil.copy(COMMAND, command)
        (libraries / PLUGIN.name).symlink_to(PLUGIN)
        return command, libraries

    def test_it_sets_the_selection_and_nothing_else(self):
        before = variables_in(self.text("-0", command="env"))
        for words in [["run"], ["run", "--"], ["run", "--strict", "--"]]:
            output, complaints = self.finish(self.start(*words, "env", "-0"))
            self.assertEqual(variables_in(output), {**before, **SELECTION, "LD_LIBRARY_PATH": FOLDER})
            self.assertEqual(complaints, "")

    def test_it_overrides_a_preset_and_says_so_once(self):
        preset = {"NCCL_NET_PLUGIN": "spcx", "NCCL_NET": "Socket", "LD_LIBRARY_PATH": "/opt/hpcx/lib"}
        output, complaints = self.finish(self.start("run", COMMAND, "run", "env", "-0", **preset))
        wanted = {**SELECTION, "LD_LIBRARY_PATH": f"{FOLDER}:/opt/hpcx/lib"}
        self.assertLessEqual(wanted.items(), variables_in(output).items())
        self.assertRegex(complaints, r"\A.*NCCL_NET=Socket with UCX\n.*NCCL_NET_PLUGIN=spcx with ucx\n\Z")
        self.refuses("--strict", "run", "--strict", "true", **preset)
        output = self.text(
            "run", "--strict", "printenv", "NCCL_NET_PLUGIN", NCCL_NET_PLUGIN=" UCX\r", NCCL_NET=""
        )
        self.assertEqual(output, "ucx\n")

    def test_the_commands_words_are_its_own(self):
        words = ["--json", "--help", "--", "-h", "--version", "bench", "", "a b", "--strict"]
        for dashes in [[], ["--"]]:
            self.assertEqual(self.text("run", *dashes, "printf", "%s\n", *words).splitlines(), words)

    def test_it_becomes_the_command_and_leaves_the_process_alone(self):
        process = self.start("run", "sh", "-c", "echo $$; exit 7")
        self.assertEqual(self.finish(process, 7)[0], f"{process.pid}\n")
        self.finish(self.start("run", "sh", "-c", "kill -TERM $$"), -signal.SIGTERM)
        caller = ["bash", "-c", 'ulimit -Sn 100; trap "" CHLD; exec "$@" <&-', "bash"]
        state = ["grep", "-h", "-E", "^Sig(Ign|Blk)|open files", "/proc/self/status", "/proc/self/limits"]
        for command in [state, ["ls", "/proc/self/fd"]]:
            plain = self.text(*command[1:], command=command[0], prefix=caller)
            self.assertEqual(self.text("run", *command, prefix=caller), plain)

    def test_info_recommends_it_and_is_content_under_it(self):
        self.assertSome(
            self.json("info", "--plugin", COMMAND.parents[1] / PLUGIN.name)["warnings"], "nccl-ucx run"
        )
        self.text("run", COMMAND, "info", "--strict")

    def test_mistakes(self):
        for words in [[], ["--"]]:
            self.refuses("name a command", "run", *words, status=2)
        self.refuses("--fast", "run", "--fast", "true", status=2)
        self.refuses("cannot run ./absent.*No such file", "run", "./absent", status=127)
        self.refuses("cannot run /etc/passwd.*denied", "run", "/etc/passwd", status=126)
        self.refuses("cannot hold .*a:b", "run", "true", command=self.install("a:b")[0])
        self.refuses("cannot find libnccl-net-ucx.so", "env", command=shutil.copy(COMMAND, self.folder))

    def test_env_prints_the_same_for_a_shell(self):
        command, libraries = self.install("it's $(touch x) \"\n\\\udcff")
        environment = {**self.environment, "LD_LIBRARY_PATH": "/a b"}
        shown = [
            variables_in(os.fsdecode(subprocess.check_output(words, env=environment, cwd=self.folder)))
            for words in [["sh", "-c", 'eval "$("$0" env)"; env -0', command], [command, "run", "env", "-0"]]
        ]
        for name in [*SELECTION, "LD_LIBRARY_PATH"]:
            self.assertEqual(shown[0][name], shown[1][name])
        self.assertEqual(shown[0]["LD_LIBRARY_PATH"], f"{libraries}:/a b")
        document = json.loads(self.text("env", "--json", NCCL_NET_PLUGIN="ofi"))
        self.assertEqual(document["environment"], {**SELECTION, "LD_LIBRARY_PATH": FOLDER})
        self.assertSome(document["warnings"], "NCCL_NET_PLUGIN=ofi")

    def test_a_system_folder_stays_off_the_library_path(self):
        command, _ = self.install("usr")
        script = f"""mount -t overlay -o 'lowerdir={command.parents[1]}:/usr' usr /usr && exec /usr/bin/nccl-ucx "$@" """
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
        self.assertEqual(self.json("env", prefix=prefix)["environment"], SELECTION)
