"""Hosts that are network namespaces on one switch, and jobs on them. It runs in namespaces of its own."""

import os
import signal
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATIENCE = 90


def run(command):
    subprocess.run(command, shell=True, check=True)


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)


def address(host):
    return f"203.0.113.{host + 1}"


class Rig:
    def __init__(self, options, hosts=4):
        self.options = options
        self.folder = options.folder
        self.hosts = range(hosts)
        self.jobs = []
        self.environment = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": f"{self.folder}:{options.nccl}",
            "NCCL_NET": "UCX",
            "NCCL_SOCKET_IFNAME": "eth0",
            "NCCL_IB_DISABLE": "1",
            "NCCL_MNNVL_ENABLE": "0",
            "NCCL_CONF_FILE": "/dev/null",
            "PYTHONUNBUFFERED": "1",
        }
        (self.folder / "libnccl-net.so").symlink_to(options.plugin)
        run("mount -t tmpfs names /run && ip link add switch up type bridge")
        run("mkdir /run/cgroup && mount --rbind /sys/fs/cgroup /run/cgroup")  # a host's own /sys hides it
        for host in self.hosts:
            # One segment in each packet, so that a drop loses what it would on a wire.
            run(f"""ip netns add node{host} &&
                ip link add port{host} up master switch type veth peer name eth0 netns node{host} &&
                ip -n node{host} address add {address(host)}/24 dev eth0 &&
                ip -n node{host} link set eth0 up gso_max_segs 1 && ip -n node{host} link set lo up""")
            self.set_rate(host, 100)
        states = ["bridge link show", *(f"ip -n node{host} link show eth0" for host in self.hosts)]
        eventually(
            lambda: subprocess.getoutput(";".join(states)).count("state forwarding") == hosts, "the switch"
        )
        eventually(lambda: subprocess.getoutput(";".join(states)).count("state UP") == hosts, "the links")

    def set_rate(self, host, mbit):
        shape = f"root tbf rate {mbit}mbit burst 16k latency 100ms"
        run(f"tc -n node{host} qdisc replace dev eth0 {shape} && tc qdisc replace dev port{host} {shape}")

    def cap_flows(self, host, mbit):
        """A class for each TCP flow, picked by its ports, since not every kernel has fq."""
        classes = 2039
        pick = f"4,32 0 0 34,148 0 0 {classes},4 0 0 65537,22 0 0 0"
        commands = ["qdisc replace dev eth0 root handle 1: htb"]
        for number in range(1, classes + 1):
            commands.append(f"class add dev eth0 parent 1: classid 1:{number:x} htb rate {mbit}mbit")
        commands.append(f"filter add dev eth0 parent 1: protocol ip bpf bytecode '{pick}'")
        subprocess.run(
            ["tc", "-n", f"node{host}", "-b", "-"], input="\n".join(commands), text=True, check=True
        )

    def lose(self, host, percent):
        drop = f"port{host} numgen random mod 100 < {percent} drop"
        run(
            f"nft 'table bridge loss {{ chain f {{ type filter hook forward priority 0; iifname {drop}; oifname {drop}; }}; }}'"
        )

    def serve_sink(self, *where):
        """On the switch, it takes whatever is sent to it."""

        class Sink(socketserver.BaseRequestHandler):
            def handle(self):
                while self.request.recv(1 << 20):
                    pass

        server = socketserver.ThreadingTCPServer(where, Sink)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def start_on(self, host, command, variables=None, **how):
        enter = [
            "ip",
            "netns",
            "exec",
            f"node{host}",
            "unshare",
            "--uts",
            "sh",
            "-c",
            'hostname $0 && mount --rbind /run/cgroup /sys/fs/cgroup && exec "$@"',
        ]
        environment = {name: str(value) for name, value in {**self.environment, **(variables or {})}.items()}
        return subprocess.Popen([*enter, f"node{host}", *map(str, command)], env=environment, **how)

    def start_job(self, arguments="", odd="", gpus=1, odd_variables=None, **variables):
        """Rank 2 also gets the arguments `odd`."""
        job = Job(self.folder / f"job{len(self.jobs)}")
        self.jobs.append(job)
        size = gpus * len(self.hosts)
        for rank in range(size):
            host, gpu = divmod(rank, gpus)
            own = {"RANK": rank, "WORLD_SIZE": size, "NCCL_HOSTID": f"node{host}", **variables}
            own["NCCL_NET_UCX_TRACE"] = job.folder / "%h.%p.json"
            command = [
                self.options.rig / "nccl-on-cpu",
                sys.executable,
                HERE / "rank.py",
                job.folder,
                f"--gpu={gpu}",
            ]
            command += arguments.split()
            if rank == 2:
                command += odd.split()
                own.update(odd_variables or {})
            with open(job.folder / "log", "a") as log:
                job.ranks.append(self.start_on(host, command, own, stdout=log, stderr=log))
        return job


class Job:
    def __init__(self, folder):
        self.folder = folder
        self.ranks = []
        self.is_stuck = False
        folder.mkdir()

    def log(self):
        return (self.folder / "log").read_text()

    def await_running(self, ranks=None):
        def is_running():
            assert all(rank.poll() is None for rank in self.ranks), self.log()
            return all((self.folder / f"running.{rank}").exists() for rank in ranks or range(len(self.ranks)))

        eventually(is_running, "the job to start")
        time.sleep(1)  # for the counters of new links to be published
        return self

    def await_astray(self):
        eventually((self.folder / "astray").exists, "the odd rank to go its own way")
        return self

    def hang(self, seconds=4):
        """With the 3 s of `top`, long enough for a wait to count as one that does not end."""
        self.is_stuck = True
        time.sleep(seconds)

    def throttle(self, rank, running):
        """With signals, it runs for that share of every 100 ms."""

        def alternate():
            while self.ranks[rank].returncode is None:
                for what, share in [(signal.SIGSTOP, 1 - running), (signal.SIGCONT, running)]:
                    self.ranks[rank].send_signal(what)
                    time.sleep(0.1 * share)

        threading.Thread(target=alternate, daemon=True).start()

    def threads(self, rank):
        return [int(name) for name in os.listdir(f"/proc/{self.ranks[rank].pid}/task")]

    def end(self):
        (self.folder / "stop").touch()
        # All at once, as a scheduler does it, so that none has lost another.
        for what in [signal.SIGSTOP, signal.SIGKILL] if self.is_stuck else []:
            for rank in self.ranks:
                rank.send_signal(what)
        for rank in self.ranks:
            assert rank.wait(PATIENCE) == 0 or self.is_stuck, self.log()
