"""nccl-ucx top on two hosts, each of which sees only its own processes. The job is a bench between them."""

import fcntl
import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import termios
import unittest

from support import ALONE, COMMAND, MADE_UP_JOBS, QUICK, CommandTest, descendants

ENDLESS = ["-b", "64K", "-e", "64K", "--time", 100000, "-c", 0, "--no-pin"]
ODD_JOB = 'a"b\x1b[2J'


@unittest.skipUnless(os.geteuid() == 0, "namespaces need root")
class Top(CommandTest):
    def setUp(self):
        super().setUp()
        self.environment["NCCL_SOCKET_IFNAME"] = "eth"
        self.hosts = [self.new_host(name) for name in ["node1", "node2"]]
        # The bench and `top` meet over the third link, which the plugin does not use.
        for number, name in enumerate(["eth0", "eth1", "admin"]):
            pair = f"{name} netns {self.hosts[0]} type veth peer name {name} netns {self.hosts[1]}"
            subprocess.check_call(["unshare", "--net", "ip", "link", "add", *pair.split()])
            for host in range(2):
                self.on(
                    host, f"ip address add 10.77.{number}.{host + 1}/24 dev {name} && ip link set {name} up"
                )
                self.on(host, f"tc qdisc add dev {name} root tbf rate 20mbit burst 16k latency 100ms")
        self.eventually(lambda: all(self.on(host, "ip link").count("state UP") == 3 for host in range(2)))

    def new_host(self, name):
        """The pid of its first process, with whose end all the others end."""
        script = f"hostname {name} && mount -t sysfs none /sys && ip link set lo up && echo && exec cat"
        holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.addCleanup(holder.communicate)
        self.assertEqual(holder.stdout.readline(), b"\n")
        return descendants(holder.pid)[0]

    def enter(self, host):
        spaces = ["--net", "--uts", "--mount", "--pid"]
        return ["nsenter", *spaces, f"--wd={self.folder}", f"--target={self.hosts[host]}"]

    def on(self, host, script):
        return subprocess.check_output([*self.enter(host), "sh", "-c", script], text=True)

    def launch(self, host, *arguments, prefix=(), **variables):
        """nsenter passes no signal on, so what it has started is ended first."""
        process = self.start(*arguments, prefix=[*self.enter(host), *prefix], **variables)

        def end():
            if process.poll() is None:
                subprocess.run(
                    ["kill", "-KILL", *map(str, descendants(process.pid)[:1])], capture_output=True
                )
                process.send_signal(signal.SIGCONT)
                process.wait()

        self.addCleanup(end)
        return process

    def start_job(self, **variables):
        self.launch(0, "bench", "--listen", RANK=0, **variables)
        client = self.launch(1, "bench", "--connect", "10.77.2.1", *ENDLESS, RANK=" 1 ", **variables)
        next(line for line in client.stdout if "(us)" in line)
        return client

    def top(self, host, *arguments, **how):
        return self.json("top", "-d", "1s", *arguments, prefix=self.enter(host), **how)

    def srun(self, *arguments, hosts=(0, 1), size=2, status=0):
        step = {"SLURM_STEP_NUM_TASKS": size, "SLURM_STEP_NODELIST": "10.77.2.1", "SLURM_JOB_ID": 1}
        ranks = [
            self.launch(host, "top", "-d", 1, *arguments, SLURM_PROCID=rank, **step)
            for rank, host in enumerate(hosts)
        ]
        output = self.finish(ranks[0], status)[0]
        self.assertEqual([self.finish(rank)[0] for rank in ranks[1:]], [""] * len(ranks[1:]))
        return output

    def until(self, look, condition):
        """The first look that meets the condition."""
        seen = []
        self.eventually(lambda: seen.append(look()) or condition(seen[-1]))
        return seen[-1]

    def finding(self, kind, look):
        def of_kind(view):
            return [finding for finding in view["findings"] if finding["kind"] == kind]

        view = self.until(look, of_kind)
        return of_kind(view)[0], view

    def moving(self, host):
        def moves(view):
            return any(link["ackSeconds"] for process in view["processes"] for link in process["links"])

        return self.until(lambda: self.top(host), moves)

    def test_a_running_job_and_then_a_stopped_rank(self):
        self.start_job(SLURM_JOB_ID=ODD_JOB)
        view = self.moving(0)
        [process] = view["processes"]
        [link] = process["links"]
        self.assertEqual((process["host"], process["rank"], process["job"]), ("node1", 0, ODD_JOB))
        self.assertEqual((link["port"], link["peer"]["host"], link["state"]), ("eth0", "node2", "up"))
        self.assertEqual(link["waitsFor"], "network")
        self.assertGreater(link["ackSeconds"], 48e3 / 2.5e6)  # what the link takes, after its burst
        self.assertTrue(0 < link["sentBytes"] <= process["ports"][0]["sentBytes"])

        # Only the job's user and root can read them.
        descriptor = self.on(0, f"find /proc/{process['pid']}/fd -lname '/memfd:nccl-ucx-*'").strip()
        self.assertEqual(self.on(0, f"stat -Lc %a {descriptor}"), "400\n")
        self.folder.chmod(0o755)
        other_user = [*self.enter(0), "setpriv", "--reuid=65534"]
        copy = shutil.copy(COMMAND, self.folder)
        self.assertIn("Only root sees", self.text("top", "--once", "-d", 1, prefix=other_user, command=copy))

        # Two ranks look at node2, and a fourth never starts.
        table = self.srun("--once", "-T", 3, hosts=(0, 1, 1), size=4, status=1)
        self.assertIn('2 processes on 2 hosts, 2 links, job a"b?[2J', table)
        self.assertRegex(table, r"node1/rank0 +eth0 +node2/rank1 .* network")

        self.on(1, f"kill -STOP {link['peer']['pid']}")
        for look, rank in [(lambda: self.top(0), None), (lambda: json.loads(self.srun("--json")), 1)]:
            finding, view = self.finding("stoppedRank", look)
            self.assertEqual(finding["process"], {**link["peer"], "rank": rank, "port": None})
            self.assertEqual(len(view["findings"]), 1)
        self.assertSome(self.top(1, "--strict", status=1)["warnings"], r"rank 1 \(node2, .* is not running")

    def test_a_failover_and_then_a_dead_link(self):
        client = self.start_job(NCCL_NET_UCX_FAILOVER="on", NCCL_NET_UCX_TRACE="%h.json")
        self.moving(1)
        self.on(1, "ip link set eth0 down")
        finding, view = self.finding("failover", lambda: self.top(0))
        self.assertEqual((finding["from"]["port"], finding["to"]["host"]), ("eth0", "node2"))
        [process] = view["processes"]
        self.assertEqual(
            [(port["name"], port["failovers"] > 0) for port in process["ports"]],
            [("eth0", True), ("eth1", False)],
        )
        self.assertEqual((process["links"][0]["port"], process["links"][0]["homePort"]), ("eth1", "eth0"))

        self.on(1, "tc qdisc replace dev eth1 root blackhole")
        finding, view = self.finding("deadLink", lambda: self.top(0))
        self.assertEqual((finding["from"]["host"], finding["to"]["host"]), ("node1", "node2"))
        [link] = view["processes"][0]["links"]
        self.assertEqual((link["state"], link["waitsFor"]), ("stalled", "network"))
        self.assertGreater(link["oldestRequest"]["seconds"], 0)
        self.on(1, "ip link set eth1 down")
        self.assertEqual(self.finding("noCarrier", lambda: self.top(1))[0]["process"]["port"], "eth1")

        self.assertIsNone(client.poll())
        trace = json.loads((self.folder / "node2.json").read_text())
        marks = [
            (event["name"], event["args"]["device"])
            for event in trace["traceEvents"]
            if event.get("cat") == "fault"
        ]
        self.assertEqual((trace["rank"], marks[0]), (1, ("failover", "eth0")))

    def test_a_lost_peer(self):
        self.start_job(NCCL_NET_UCX_ON_PEER_LOSS="wait")
        pid = self.moving(1)["processes"][0]["pid"]
        # Its parent would otherwise end the run.
        self.on(1, f"kill -STOP $(ps -o ppid= -p {pid}) && kill -KILL {pid}")
        finding, view = self.finding("lostPeer", lambda: self.top(0))
        self.assertEqual((finding["process"]["host"], finding["process"]["pid"]), ("node2", pid))
        self.assertEqual(view["processes"][0]["ports"][0]["errors"], 1)
        self.assertEqual(self.top(1)["processes"], [])

    def test_a_job_runs_without_counters(self):
        self.launch(0, "bench", "--listen", NCCL_NET_UCX_COUNTERS="Off")
        client = self.launch(1, "bench", "--connect", "10.77.2.1", *ENDLESS, prefix=["prlimit", "--fsize=0"])
        next(line for line in client.stdout if "(us)" in line)
        self.assertRegex(self.srun("--once"), "^No process has a connection through the plugin.\n")
        self.assertIsNone(client.poll())

    def test_the_node_names_a_process_in_a_container_by_its_own_pid_too(self):
        container = ["unshare", "--pid", "--fork", "--mount-proc", "--uts", "sh", "-c"]
        container += ['hostname pod && exec "$@"', "sh"]
        self.launch(0, "bench", "--listen", RANK=0)
        client = self.launch(1, "bench", "--connect", "10.77.2.1", *ENDLESS, RANK=1, prefix=container)
        next(line for line in client.stdout if "(us)" in line)
        self.assertIsNone(self.moving(0)["processes"][0]["node"])
        [process] = self.moving(1)["processes"]
        inner, outer = process["pid"], process["node"]["pid"]
        self.assertEqual((process["host"], process["node"]["host"]), ("pod", "node2"))
        self.assertEqual(self.on(1, f"grep NSpid /proc/{outer}/status").split()[1:], [str(outer), str(inner)])

        self.on(1, f"kill -STOP {outer}")
        finding, _ = self.finding("stoppedRank", lambda: json.loads(self.srun("--json")))
        self.assertIn(f"rank 1 (pod, process {inner}; PID {outer} on node2)", finding["text"])
        self.assertEqual(finding["process"]["node"], process["node"])
        self.assertRegex(self.srun("--once"), rf"(?s)PROCESS +NODE:PID +PORT.*pod/rank1 +node2:{outer} +eth0")

    def test_it_says_where_it_cannot_see_the_job(self):
        self.start_job()
        self.moving(1)
        sidecar = ["unshare", "--pid", "--fork", "--mount-proc"]
        told = "on node2, top is in a container and cannot see other PID namespaces"
        self.assertIn(told, self.text("top", "--once", "-d", 1, prefix=[*self.enter(1), *sidecar]))
        self.assertIn(told, self.finish(self.launch(1, "top", "--prometheus", "-d", 1, prefix=sidecar))[1])

        top = ["top", "--json", "-d", 1, "--size", 2, "--rank"]
        self.launch(1, *top, 1, prefix=sidecar, MASTER_ADDR="10.77.2.1")
        view = json.loads(self.finish(self.launch(0, *top, 0, MASTER_ADDR="10.77.2.1"))[0])
        self.assertEqual((view["hosts"], len(view["processes"]), view["confinedHosts"]), (2, 1, ["node2"]))

    def test_a_terminal_is_redrawn_and_left_as_it_was(self):
        self.start_job()
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
        before = termios.tcgetattr(terminal)
        command = [*self.enter(0), "setsid", "--ctty", "--wait", COMMAND, "top", "-d", "1"]
        top = subprocess.Popen(command, stdin=terminal, stdout=terminal, env=self.environment)
        shown = b""
        while shown.count(b"node1/rank0") < 2:
            shown += os.read(keyboard, 4096)
        os.write(keyboard, b"q")
        self.assertEqual(top.wait(30), 0)
        self.assertEqual(termios.tcgetattr(terminal), before)
        screens = shown.split(b"\x1b[H\x1b[J")
        self.assertGreaterEqual(len(screens), 4)
        self.assertEqual(max(len(line) for line in screens[-2].split(b"\r\n")), 60)


class SeveralJobs(CommandTest):
    """made_up_jobs.cpp says what is wrong with each."""

    def test_each_finding_names_its_job(self):
        nic = self.made_up_nic(
            "sys", port_xmit_packets=1e6, packet_seq_err=1e4, np_ecn_marked_roce_packets=1e5
        )
        findings = self.json("top", "-d", 1, prefix=[*nic, *ALONE, MADE_UP_JOBS, "sick"])["findings"]
        self.assertEqual(
            [(one["job"], one["kind"], one.get("process", one.get("from"))["host"]) for one in findings],
            [
                ("absent", "absentRank", "node2"),
                ("starved", "starvedRank", "node2"),
                ("rdma", "lossyPort", "node2"),
                ("lossy", "lossyLink", "node2"),
                ("slow", "slowLink", "node2"),
                ("late", "lateRank", "node2"),
            ],
        )
        self.assertRegex(
            findings[2]["text"], r"^job rdma: port mlx5_0:1 of node2 .* (1|0\.9\d|1\.\d)% .* congestion"
        )

    def test_where_the_job_id_comes_from(self):
        variables = {"NCCL_NET_UCX_JOB_ID": " own\r", "LSB_JOBID": "7", "TORCHELASTIC_RUN_ID": "run"}
        for expected in ["own", "7", "run", None]:
            traced = {"NCCL_NET_UCX_TRACE": f"{expected}.%p", "TORCHELASTIC_RUN_ID": "none", **variables}
            self.text("bench", "-e", 8, *QUICK, RANK=0, WORLD_SIZE=1, **traced)
            self.assertEqual(
                {json.loads(file.read_text()).get("job") for file in self.folder.glob(f"{expected}.*")},
                {expected},
            )
            variables = dict(list(variables.items())[1:])

    def test_rows_name_their_job_and_one_job_can_be_chosen(self):
        def table(*arguments):
            return self.text(
                "top", "--once", "-d", 1, "--rows", 99, *arguments, prefix=[*ALONE, MADE_UP_JOBS, "sick"]
            )

        whole = table()
        for row in [
            r"JOB +PROCESS +NODE:PID +PORT +PEER +SENT +WIRE +RECEIVED +SPEED +RETX +ACK",
            r"absent +node1/rank1 +\S+ [- ]+ a connection, for \d+ s",
            r"absent +node2/rank2 +\S+ [- ]+ nothing: it has no connection",
            r"lossy +node2/rank2 +\S+ +eth0 +node3/rank3 +100 MB/s +50 MB/s +- +333 MB/s +5% ",
        ]:
            self.assertRegex(whole, f"\n{row}")
        chosen = table("--job", " slow\r")
        self.assertRegex(chosen, r"^4 processes on 4 hosts, 8 links, job slow\n\n\* the link .*\n\nPROCESS")
        self.assertIn("Other jobs: absent, compressed, late", table("--job", "other"))


class Usage(CommandTest):
    def test_a_terminal_without_a_size_gets_plain_tables(self):
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, terminal)
        command = [COMMAND, "top", "-d", "1"]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=terminal, env=self.environment
        ) as top:
            shown = os.read(reader, 4096)
            top.terminate()
        self.assertNotIn(b"\x1b", shown)

    def test_mistakes(self):
        self.refuses("'0' is not a whole number from 1", "top", "-d", 0, status=2)
        self.refuses("--rendezvous needs two or more ranks", "top", "--rendezvous", "localhost", status=2)
