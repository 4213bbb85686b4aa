"""nccl-ucx bench between machines: processes on loopback, and hosts made of network namespaces."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import unittest

from support import COMMAND, PLUGIN, QUICK, ROOT, CommandTest, descendants, running

ENDLESS = ["-e", 8, "--time", 100000, "-c", 0]


class TwoMachines(CommandTest):
    def listen(self, *arguments, **variables):
        server = self.start("bench", "--listen", "127.0.0.1:0", *arguments, **variables)
        return server, re.search(r"--connect (\S+)", server.stderr.readline())[1]

    def busy_pair(self):
        server, address = self.listen("--timeout", 2)
        client = self.start("bench", "--connect", address, "--timeout", 2, *ENDLESS)
        next(line for line in client.stdout if "(us)" in line)
        return server, client

    def test_listen_and_connect_despite_other_connections(self):
        server, address = self.listen("--json")
        host, port = address.split(":")
        for babble in [b"", b"GET / HTTP/1.0\r\n\r\n", b"[0,6,{}]\n", b"[" * 100000]:
            other = socket.create_connection((host, int(port)))
            self.addCleanup(other.close)
            other.sendall(babble)
        self.refuses("only one side has --against", "bench", "--connect", address, "--against", "A=1")
        report = self.json("bench", "--connect", address, "-e", 16, *QUICK)
        self.assertEqual((len(report["nodes"]), [row["bytes"] for row in report["sizes"]]), (2, [8, 16]))
        self.assertTrue(json.loads(self.finish(server)[0])["ok"])

    def test_only_the_side_that_connects_needs_the_payload(self):
        (self.folder / "sample").write_bytes(os.urandom(300_000))
        server, address = self.listen("--payload", "missing")
        report = self.json(
            "bench", "--connect", address, "-b", "1M", "-e", "1M", "--payload", "sample", *QUICK
        )
        self.assertEqual(report["sizes"][0]["bothWays"]["results"][0]["wrongBytes"], 0)
        self.finish(server)

    def test_the_rdma_port_that_loses_packets_is_named(self):
        lossy = self.made_up_nic("a", port_rcv_packets=1e6, out_of_sequence=1e4, port_rcv_errors=1e4)
        clean = self.made_up_nic("b", port_xmit_packets=1e6, packet_seq_err=1e4)
        named = ["unshare", "--uts", "sh", "-c", 'hostname far && exec "$@"', "sh"]
        _, address = self.listen(ODDITY="rdma", prefix=lossy + named)
        report = self.json("bench", "--connect", address, "-e", 8, "--rounds", 2, ODDITY="rdma", prefix=clean)
        [finding] = report["findings"]
        self.assertEqual(
            (finding["kind"], finding["process"]), ("lossyPort", {"host": "far", "port": "mlx5_0:1"})
        )
        self.assertSome(
            report["warnings"], r"mlx5_0:1 of far loses packets: .* [12](\.\d)?% .* receive errors"
        )

    def test_each_side_loads_its_own_plugin(self):
        server, address = self.listen(ODDITY="fail")
        self.refuses("isend returned ncclSystemError", "bench", "--connect", address, "-b", "1K", "-e", "1K")
        self.assertIn("the run failed", self.finish(server, 1)[1])

    def test_wrong_bytes_fail_both_sides(self):
        server, address = self.listen(ODDITY="corrupt")
        self.refuses("wrong bytes", "bench", "--connect", address, "-b", "1K", "-e", "1K", *QUICK)
        self.assertIn("the run failed", self.finish(server, 1)[1])

    def test_a_crash_is_named_and_not_its_effect_on_the_peer(self):
        _, address = self.listen(ODDITY="linger")
        self.refuses(r"died \(Aborted\)", "bench", "--connect", address, "-b", "1K", "-e", "1K")

    def test_a_port_that_refuses_is_taken_or_is_silent(self):
        with socket.socket() as holder:
            holder.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{holder.getsockname()[1]}"
            self.refuses(f"cannot reach {address}.*refused", "bench", "--connect", address, "-T", 1)
            holder.listen()
            self.refuses("cannot listen.*in use", "bench", "--listen", address)
            self.refuses(f"{address}.*silent for 1 s", "bench", "--connect", address, "-T", 1)

    def test_progress_in_a_log_and_on_a_terminal(self):
        _, address = self.listen()
        client = self.start("bench", "--connect", address, "--json", *ENDLESS)
        self.assertRegex(client.stderr.readline(), r"^nccl-ucx: \[\d+ s\] \S[^\x1b]*\n")
        client.kill()

        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            address = f"127.0.0.1:{silent.getsockname()[1]}"
            prefix = ["sh", "-c", f'exec "$@" 2>{os.ttyname(terminal)}', "sh"]
            client = self.start("bench", "--connect", address, "--json", prefix=prefix)
            shown = ""
            while shown.count("connecting") < 2:
                shown += os.read(screen, 4096).decode()
        self.assertFalse(json.loads(self.finish(client, 1)[0])["ok"])
        while "\n" not in shown:
            shown += os.read(screen, 4096).decode()
        self.assertRegex(shown, rf"^(\r\[\d+ s\] connecting to {address}\x1b\[K)+\r\x1b\[Knccl-ucx: error")

    def test_either_side_killed(self):
        for victim in range(2):
            sides = self.busy_pair()
            sides[victim].kill()
            self.assertRegex(self.finish(sides[1 - victim], 1)[1], "error: .*(lost|ncclRemoteError)")

    def test_either_side_frozen(self):
        for victim, cause in enumerate(["no progress for 2 s", "silent for 2 s"]):
            sides = self.busy_pair()
            helpers = descendants(sides[1 - victim].pid)
            for pid in [sides[victim].pid, *descendants(sides[victim].pid)]:
                os.kill(pid, signal.SIGSTOP)
            self.assertIn(cause, self.finish(sides[1 - victim], 1)[1])
            self.assertFalse(any(map(running, helpers)))
            sides[victim].kill()


@unittest.skipUnless(os.geteuid() == 0, "network namespaces need root")
class Cluster(CommandTest):
    """Hosts node1 to node4, each with an eth0 on one bridge."""

    def setUp(self):
        super().setUp()
        self.environment["NCCL_SOCKET_IFNAME"] = "eth0"
        switch = self.switch = self.new_host("switch")
        self.on(switch, "ip link add bridge0 up type bridge")
        self.hosts = [self.new_host(f"node{number}") for number in range(1, 5)]
        for number, host in enumerate(self.hosts, 1):
            self.on(
                switch, f"ip link add port{number} up master bridge0 type veth peer name eth0 netns {host}"
            )
            self.on(host, f"ip address add 10.77.0.{number}/24 dev eth0 && ip link set eth0 up")
        for host in self.hosts:
            self.eventually(lambda host=host: "state UP" in self.on(host, "ip link show eth0"))

    def new_host(self, name):
        """The pid of a process that holds the namespaces until its input closes. UCX needs a matching /sys."""
        script = f"hostname {name} && mount -t sysfs none /sys && ip link set lo up && echo && exec cat"
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.addCleanup(holder.communicate)
        self.assertEqual(holder.stdout.readline(), b"\n")
        return holder.pid

    def enter(self, host):
        return ["nsenter", "--net", "--uts", "--mount", f"--wd={self.folder}", f"--target={host}"]

    def on(self, host, script):
        return subprocess.check_output([*self.enter(host), "sh", "-c", script], text=True)

    def srun(self, hosts, *arguments, status=0, size=None, odd=None):
        """Starts a rank on each host with srun's variables. `odd` maps a rank to variables of its own."""
        ranks = [
            self.start(
                "bench",
                "--json",
                *arguments,
                prefix=self.enter(host),
                SLURM_PROCID=rank,
                SLURM_STEP_NUM_TASKS=size or len(hosts),
                SLURM_STEP_NODELIST="10.77.0.[1-3,4],login",
                SLURM_JOB_ID=4711,
                SLURM_STEP_ID=0,
                **(odd or {}).get(rank, {}),
            )
            for rank, host in enumerate(hosts)
        ]
        report = json.loads(self.finish(ranks[0], status)[0])
        self.assertEqual([self.finish(rank)[0] for rank in ranks[1:]], [""] * len(ranks[1:]))
        return report

    def test_a_throttled_link_and_an_odd_node(self):
        self.on(self.hosts[2], "tc qdisc add dev eth0 root tbf rate 10mbit burst 16k latency 200ms")
        arguments = "-e 256K --connections 1 --depth 2 -n 2 -w 0 -c 0 --rounds 1 --slow-below 50".split()
        report = self.srun(self.hosts, *arguments, odd={1: {"NCCL_NET_UCX_STALL_WARNING": "99s"}})
        self.assertEqual(len({(link["from"], link["to"]) for link in report["links"]}), 12)
        slow = {(link["from"], link["to"]) for link in report["links"] if link["slow"]}
        # A busy machine may slow other links too, but never the best quarter.
        self.assertLessEqual({("node3", "node1"), ("node3", "node2"), ("node3", "node4")}, slow)
        speeds = sorted(
            (link["bandwidth"]["results"][0]["gigabytesPerSecond"], link["slow"]) for link in report["links"]
        )
        self.assertEqual([flag for _, flag in speeds], [speed < speeds[9][0] / 2 for speed, _ in speeds])
        self.assertIn("node3", report["slowNodes"])
        self.assertSome(report["warnings"], "slow link from node3 to node1")
        self.assertEqual(
            report["differences"],
            [{"node": "node2", "what": "NCCL_NET_UCX_STALL_WARNING", "value": "99s", "usual": "300s"}],
        )

    def test_a_broken_node_and_a_missing_rank_leave_the_rest_tested(self):
        hosts = [self.hosts[0], *self.hosts[:3]]  # two ranks on node1 count as one node
        report = self.srun(
            hosts, "-e", "4K", "-T", 3, *QUICK, status=1, size=5, odd={3: {"NCCL_SOCKET_IFNAME": "absent0"}}
        )
        self.assertSome(report["errors"], "1 of 5 ranks did not reach rank 0.*: 4\nnode3.*absent0")
        self.assertEqual(
            [(link["from"], link["to"], link["error"]) for link in report["links"]],
            [("node1", "node2", None), ("node2", "node1", None)],
        )

    def test_rank_0_says_which_ranks_it_waits_for(self):
        job = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 3, "SLURM_STEP_NODELIST": "10.77.0.[1-3]"}
        leader = self.start("bench", prefix=self.enter(self.hosts[0]), **job)
        self.assertRegex(leader.stderr.readline(), r"\[\d+ s\] 1 of 3 ranks have connected; waiting for 1 2$")

    def test_a_wrong_mtu_is_told_from_a_dead_link(self):
        # With segmentation offload, a veth passes long packets whatever its MTU.
        for number, host in enumerate(self.hosts[:3], 1):
            self.on(host, "ip link set eth0 mtu 9000 gso_max_segs 1")
            self.on(self.switch, f"ip link set port{number} mtu {1500 if number == 2 else 9000}")
        self.on(self.switch, "bridge link set dev port2 isolated on && bridge link set dev port3 isolated on")
        report = self.srun(self.hosts[:3], "-e", "16K", "-T", 3, *QUICK, status=1)
        errors = {link["from"] + link["to"]: link["error"] for link in report["links"]}
        ends = r"between node\d \(eth0, MTU 9000\) and node\d \(eth0, MTU 9000\)"
        self.assertRegex(
            errors["node1node2"], f"^wrong MTU {ends}: messages of 1024 bytes pass, but those of 2048"
        )
        self.assertRegex(errors["node2node3"], f"^dead link {ends}")
        self.assertIsNone(errors["node1node3"])

    def test_a_failed_link_leaves_the_rest_tested(self):
        self.on(self.hosts[1], "ip route add unreachable 10.77.0.3")
        report = self.srun(self.hosts[:3], "-e", "4K", "-T", 3, *QUICK, status=1)
        failed = {link["from"] + link["to"] for link in report["links"] if link["error"]}
        self.assertEqual((len(report["links"]), failed), (6, {"node2node3", "node3node2"}))

    def test_a_stall_and_wrong_bytes_name_both_nodes(self):
        for oddity, error in [
            ("block", "node1 and node2, while moving.*no progress"),
            ("corrupt", "wrong bytes.* between node1 and node2"),
        ]:
            server = self.start("bench", "--listen", prefix=self.enter(self.hosts[1]), ODDITY=oddity)
            self.assertIn("listening", server.stderr.readline())
            arguments = ["--connect", "10.77.0.2", "-b", "1K", "-e", "1K", "-T", 3, *QUICK]
            self.refuses(error, "bench", *arguments, prefix=self.enter(self.hosts[0]))
            self.finish(server, 1)

    def test_a_rank_waits_until_rank_0_has_a_name(self):
        (self.folder / "hosts").write_text("")
        (self.folder / "nsswitch").write_text("hosts: files\n")
        self.on(self.hosts[1], "mount --bind hosts /etc/hosts && mount --bind nsswitch /etc/nsswitch.conf")
        bench = ["bench", "-e", "4K", *QUICK, "--size", 2, "--rendezvous", "pod0", "--rank"]
        follower = self.start(*bench, 1, prefix=self.enter(self.hosts[1]))
        self.refuses("cannot resolve pod0", *bench, 1, "-T", 1, prefix=self.enter(self.hosts[1]))
        (self.folder / "hosts").write_text("10.77.0.1 pod0\n")
        self.assertEqual(len(self.json(*bench, 0, prefix=self.enter(self.hosts[0]))["links"]), 2)
        self.finish(follower)

    def test_mpirun(self):
        (self.folder / "hosts").write_text("127.0.0.1 localhost node1\n")
        self.on(self.hosts[0], "mount --bind hosts /etc/hosts")
        mpirun = [*self.enter(self.hosts[0]), "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "3"]
        output = self.text("bench", "-e", "4K", "--partners", 1, *QUICK, prefix=mpirun)
        links = [line.split()[:2] for line in output.splitlines() if not line.startswith("#")]
        self.assertEqual(
            (len(links), {source for source, _ in links}), (4, {f"node1/rank{rank}" for rank in range(3)})
        )
        self.assertEqual(list(self.folder.glob(".nccl-ucx*")), [])

    def test_two_hosts_with_the_default_port_and_their_own_devices(self):
        self.on(self.hosts[0], "ip link set eth0 down && ip link set eth0 name ens1 up")
        self.eventually(lambda: all("state UP" in self.on(host, "ip link") for host in self.hosts[:2]))
        server = self.start(
            "bench",
            "--listen",
            "--device",
            "ens1",
            prefix=self.enter(self.hosts[0]),
            NCCL_SOCKET_IFNAME="lo,ens1",
        )
        report = self.json(
            "bench", "--connect", "10.77.0.1", "--rows", "ping-4k", *QUICK, prefix=self.enter(self.hosts[1])
        )
        self.assertEqual(report["nodes"], ["node2", "node1"])
        self.assertEqual(
            [(one["name"], one["device"]) for one in report["plugins"]], [("UCX", "eth0"), ("bare", "eth0")]
        )
        self.finish(server)

    def test_check_tries_each_device(self):
        report = self.json("check", prefix=self.enter(self.hosts[0]), NCCL_SOCKET_IFNAME="eth0,lo")
        self.assertEqual(sorted(check["device"] for check in report["checks"]), ["eth0", "lo"])

    def test_a_named_interface_that_is_down_fails_a_strict_check(self):
        self.on(self.hosts[0], "ip link set eth0 down")
        for variable in ["NCCL_SOCKET_IFNAME", "UCX_NET_DEVICES"]:
            how = {"prefix": self.enter(self.hosts[0]), "NCCL_SOCKET_IFNAME": "lo", variable: "lo,eth0"}
            report = self.json("check", "--strict", status=1, **how)
            self.assertSome(report["warnings"], rf"{variable}=lo,eth0 .* eth0 \(down")
            self.assertEqual(report["errors"], [])

    def test_fused_devices(self):
        self.on(self.hosts[0], "ip link add eth1 up type veth peer name eth2 && ip link set eth2 up")
        self.on(self.hosts[0], "ip address add 10.77.1.1/24 dev eth1")
        self.eventually(lambda: "state UP" in self.on(self.hosts[0], "ip link show eth1"))
        how = {"prefix": self.enter(self.hosts[0]), "NCCL_SOCKET_IFNAME": "eth0,eth1"}
        (check,) = self.json("check", "--device", "eth0 + eth1", **how)["checks"]
        self.assertEqual(check["device"], "eth0+eth1")
        self.refuses(
            "fusing eth0.eth1.*no makeVDevice", "check", "--device", "eth0+eth1", "--table", 8, **how
        )

        devices = ["--device", "eth0+eth1", "--against-device", "eth1"]
        report = self.json(
            "bench", "-b", "64K", "-e", "64K", *devices, *QUICK, NCCL_NET_UCX_TRACE="%p.json", **how
        )
        self.assertEqual([one["device"] for one in report["plugins"]], ["eth0+eth1", "eth1"])
        traces = sorted(self.folder.glob("*.json"))
        self.json("replay", *traces, "--rounds", 1, "--against", "NCCL_NET_UCX_TRACE=%p.again", **how)
        for pattern in ["*.json", "*.again"]:
            text = "".join(file.read_text() for file in self.folder.glob(pattern))
            self.assertEqual(set(re.findall(r'"device":"(.*?)"', text)), {"eth0+eth1", "eth1"})


@unittest.skipUnless(os.geteuid() == 0, "network namespaces need root")
class BenchVeth(CommandTest):
    def test_two_throttled_links_fused_beside_one(self):
        options = ["--plugin", PLUGIN, "--rows", "stream-128k", *QUICK]
        report = self.json("--rails", 200, COMMAND.parents[2], *options, command=ROOT / "scripts/bench-veth")
        self.assertEqual([one["device"] for one in report["plugins"]], ["eth0+eth1", "eth0"])
        fused, single = report["rows"][0]["results"]
        self.assertEqual((fused["wrongBytes"], single["wrongBytes"]), (0, 0))
        # 200 Mbit/s, and the bucket's first burst.
        self.assertLess(single["gigabytesPerSecond"], 0.03)

    def veth(self, *link, options):
        rival = ["--plugin", PLUGIN, "--against-device", "eth0"]
        return self.start(
            *link, COMMAND.parents[2], *rival, *options, *QUICK, command=ROOT / "scripts/bench-veth"
        )

    def test_a_throttled_link_holds_back_the_streams_beside_a_ping_pong(self):
        output, _ = self.finish(self.veth("--rate", 1000, options=["--rows", "hol", "-c", 0, "--json"]))
        for result in json.loads(output)["rows"][0]["results"]:
            self.assertTrue(0 < result["streamGigabytesPerSecond"] < 0.13)

    def test_a_cap_on_each_flow_with_each_choice_of_threads(self):
        options = ["-b", "256K", "-e", "256K", "--connections", 1, "-c", 0]
        output, notes = self.finish(self.veth("--flow-cap", 80, "--threads", "0,2x1", options=options))
        self.assertEqual(re.findall(r"NTHREADS=(\d+) \w+=(\d+)", notes), [("0", "1"), ("2", "1")])
        one_flow, two_flows = (float(line.split()[3]) for line in output.splitlines() if line[0] != "#")
        self.assertLess(one_flow, 0.012)
        self.assertLess(two_flows, 0.024)
