"""How the ranks of bench and top meet without srun or mpirun, and whom they let in. All run on loopback."""

import json
import re
import socket

from support import QUICK, CommandTest

BENCH = ["bench", "-e", "4K", *QUICK]
TOP = ["top", "-d", 1]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return f"127.0.0.1:{holder.getsockname()[1]}"


class Ranks(CommandTest):
    def setUp(self):
        super().setUp()
        # As torchrun's store does.
        store = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(store.close)
        self.master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": store.getsockname()[1]}

    def secret(self, name, content):
        (self.folder / name).write_bytes(content)
        return ["--secret-file", name]

    def document(self, ranks):
        document = json.loads(self.finish(ranks[0])[0])
        self.assertEqual([self.finish(rank)[0] for rank in ranks[1:]], [""] * len(ranks[1:]))
        return document

    def torchrun(self, size, *arguments, **variables):
        variables.update(self.master, TORCHELASTIC_RUN_ID="none", WORLD_SIZE=size)
        return [self.start(*arguments, RANK=rank, **variables) for rank in range(size)]

    def test_torchrun_even_inside_srun(self):
        srun = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 0, "SLURM_STEP_NODELIST": "localhost"}
        self.assertEqual(len(self.document(self.torchrun(3, *BENCH, "--json", **srun))["links"]), 6)
        self.assertEqual(self.document(self.torchrun(2, *TOP, "--json"))["errors"], [])

    def test_what_a_pod_presets_is_not_a_launch(self):
        for rank in range(2):
            preset = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_RANK": 0, "PET_NNODES": 2, **self.master}
            self.assertTrue(self.json("bench", "-e", 8, *QUICK, **preset)["sizes"])
        self.assertEqual(self.json(*TOP, **preset)["hosts"], 1)

    def test_rank_and_size_win_over_the_environment(self):
        place = ["--size", 2, "--rendezvous", free_address(), "--json"]
        stale = {"TORCHELASTIC_RUN_ID": "old", "RANK": 7, "WORLD_SIZE": 9}
        ranks = [self.start(*BENCH, "--rank", f" {rank}\r", *place, **stale) for rank in range(2)]
        self.assertEqual(len(self.document(ranks)["links"]), 2)
        self.assertTrue(self.json(*BENCH, "--rank", 0, "--size", 1, "--rendezvous", "localhost")["sizes"])

    def test_they_keep_off_master_port(self):
        def port_of(*arguments, **variables):
            (error,) = self.json(*TOP, "-T", 1, *arguments, status=1, **variables)["errors"]
            return int(re.search(r"on port (\d+)", error)[1])

        srun = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 0, "SLURM_STEP_NODELIST": "localhost"}
        srun["SLURM_JOB_ID"] = self.master["MASTER_PORT"]  # so that tests side by side get different ports
        usual = port_of(**srun)
        self.assertEqual(port_of(MASTER_PORT=usual, **srun), usual + 1)
        by_hand = [
            "--rank",
            1,
            "--size",
            2,
            "--rendezvous",
            "{MASTER_ADDR}:{MASTER_PORT}".format(**self.master),
        ]
        for name in ["bench", "top"]:
            self.refuses("is MASTER_PORT", name, *by_hand, status=2, **self.master)

    def test_ranks_that_do_not_fit_are_turned_away(self):
        top = [*TOP, "--once", "--rendezvous", free_address()]
        leader = self.start(*top, "--rank", 0, "--size", 3, "--json")
        self.refuses("another --size", *top, "--rank", 1, "--size", 2)
        twins = [self.start(*top, "--rank", 1, "--size", 3) for _ in range(2)]
        self.eventually(lambda: any(twin.poll() is not None for twin in twins))
        last = self.start(*top, "--rank", 2, "--size", 3)
        self.assertSome(self.document([leader, last])["warnings"], "rank 1 is already taken")

    def test_only_those_with_the_secret_are_let_in(self):
        own = self.secret("own", b"p\xff\x00ss\n")
        strangers = [
            ([], "only one side has --secret-file"),
            (self.secret("other", b"p\xfe\x00ss\n"), "different secrets"),
            (self.secret("part", b"p\xff"), "different secrets"),
        ]
        for first, second in [
            (["bench", "--listen"], [*BENCH, "--connect"]),
            *(
                [[*command, "--size", 2, "--rank", rank, "--rendezvous"] for rank in range(2)]
                for command in [BENCH, [*TOP, "--once"]]
            ),
        ]:
            address = free_address()
            waiting = self.start(*first, address, *own)
            for secret, cause in strangers:
                self.refuses(cause, *second, address, *secret)
            self.assertIsNone(waiting.poll())
            self.text(*second, address, *self.secret("typed", b" p\xff\x00ss\r\n"))
            self.assertEqual(self.finish(waiting)[1].count("turned"), len(strangers))

    def test_a_stranger_learns_nothing_from_the_listener(self):
        server = self.start("bench", "--listen", "127.0.0.1:0", *self.secret("own", b"x"))
        host, port = re.search(r"--connect (\S+):(\d+) --secret-file", server.stderr.readline()).groups()
        with socket.create_server(("127.0.0.1", 0)) as recorder:
            self.start("bench", "--connect", f"127.0.0.1:{recorder.getsockname()[1]}")
            with recorder.accept()[0] as client:
                hello = client.makefile().readline()
        for shown in ["[]", "null", "120", '"x"', '["x"]', '{"0":120}', "[[120]]"]:
            with socket.create_connection((host, port)) as stranger:
                stranger.sendall(f"{hello}{shown}\n".encode())
                self.assertEqual(list(json.loads(stranger.makefile().read())[2]), ["cause"])

    def test_mistakes(self):
        for arguments, cause in [
            (["--rank", 0], "requires --size"),
            (["--size", 2], "requires --rank"),
            (["--rank", 2, "--size", 2], "--rank 2 is not below --size 2"),
            (["--rank", 1, "--size", 2], "needs --rendezvous.*MASTER_ADDR"),
            (["--secret-file", "absent"], "absent.*No such file"),
            (["--secret-file", "."], "Is a directory"),
            (self.secret("blank", b" \r\n"), "must hold 1 to 4096 bytes"),
            (["--secret-file", "/dev/zero"], "must hold 1 to 4096 bytes"),
        ]:
            for name in ["bench", "top"]:
                with self.subTest(name=name, arguments=arguments):
                    self.refuses(cause, name, *arguments, status=2)
        self.refuses("excludes", "bench", "--listen", "--rank", 0, "--size", 2, status=2)
        self.refuses("excludes", "top", "--local", "--rank", 0, "--size", 2, status=2)
