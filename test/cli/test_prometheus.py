"""`nccl-ucx top --prometheus`, with Prometheus's own tools as the judges. Each run has a PID namespace of its
own, so it sees no other test's processes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from support import ALONE, COMMAND, MADE_UP_JOBS, PATIENCE, PLUGIN, ROOT, CommandTest, descendants

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nccl-ucx")
TOOLS = CACHE / "prometheus-2.42.0/usr/bin"
RULES = ROOT / "packaging/prometheus/nccl-ucx.rules.yml"
MANUAL = (ROOT / "docs/prometheus.md").read_text()
TOP = ["top", "--prometheus", "--interval", "1"]


def made_up(processes=1, ports=1, peers=1, name="n"):
    return [*ALONE, MADE_UP_JOBS, str(processes), str(ports), str(peers), name]


def fetch(url, body=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, body, timeout=PATIENCE) as response:
        return response.read().decode()


class Page:
    def __init__(self, text):
        self.text = text
        self.families = set(re.findall(r"^# TYPE nccl_ucx_(\w+)", text, re.M))
        self.samples = []
        for name, labels, value in re.findall(r"^nccl_ucx_(\w+)(?:\{(.*)\})? (\S+)$", text, re.M):
            pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
            unescaped = {key: re.sub(r"\\(.)", lambda m: m[1].replace("n", "\n"), raw) for key, raw in pairs}
            self.samples.append((name, unescaped, int(value) if value.isdigit() else float(value)))

    def series(self):
        return {(name, tuple(sorted(labels.items()))): value for name, labels, value in self.samples}

    def labels(self, wanted):
        return [labels for name, labels, _ in self.samples if name == wanted]

    def by(self, wanted, label):
        return {labels.get(label): value for name, labels, value in self.samples if name == wanted}

    def value(self, wanted):
        (value,) = [value for name, _, value in self.samples if name == wanted]
        return value


class Prometheus(CommandTest):
    def promtool(self, *arguments, page=None):
        result = subprocess.run(
            [TOOLS / "promtool", *arguments], input=page, text=True, capture_output=True, timeout=PATIENCE
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def checked(self, text):
        self.promtool("check", "metrics", page=text)
        page = Page(text)
        self.assertEqual(len(page.series()), len(page.samples), "a series is there twice")
        return page

    def page(self, prefix, **variables):
        output, complaints = self.finish(self.start(*TOP, prefix=prefix, **variables))
        self.assertRegex(complaints, r"\A(.*top is in a container.*\n)?\Z")
        return self.checked(output)

    def test_a_host_with_no_job_has_a_page_even_under_a_launcher(self):
        page = self.page(ALONE, OMPI_COMM_WORLD_SIZE=2, OMPI_COMM_WORLD_RANK=1)
        self.assertEqual(page.value("processes"), 0)
        self.assertEqual(set(page.by("findings", "kind").values()), {0})
        self.assertAlmostEqual(page.value("collected_timestamp_seconds"), time.time(), delta=PATIENCE)

    def test_values_are_exact_and_in_base_units(self):
        page = self.page(made_up())
        expected = {
            "sent_bytes_total": 2**60 + 1,
            "sent_messages_total": 2,
            "received_bytes_total": 3,
            "received_messages_total": 4,
            "sending_seconds_total": 5.000001,
            "receiving_seconds_total": 6,
            "peer_wait_seconds_total": 7,
            "pending_seconds_total": 8,
            "ack_seconds_count": 9,
            "ack_seconds_sum": 1e-5,
            "failovers_total": 11,
            "errors_total": 12,
            "sent_wire_bytes_total": 13,
            "received_wire_bytes_total": 14,
            "sent_packets_total": 15,
            "retransmitted_packets_total": 16,
            "paused_seconds_total": 17,
            "connect_wait_seconds": 0,
            "link_wire_speed_bytes_per_second": 5e8,
            "oldest_request_age_seconds": 1.5,
            "link_send_speed_bytes_per_second": 1e9,
            "link_ack_seconds": 250e-6,
            "link_network_wait_ratio": 0.1,
            "link_peer_wait_ratio": 0.05,
            "link_oldest_request_age_seconds": 1.5,
        }
        self.assertEqual({name: page.value(name) for name in expected}, expected)
        own = {"host": "n", "job_id": "n0", "rank": "0", "pid": "1000", "process": f"{1:016x}", "port": "n0"}
        self.assertEqual(page.labels("sent_bytes_total"), [own])
        peer = {"peer_host": f"n-peer{1 << 32}", "peer_pid": "2000", "peer_port": "n"}
        self.assertEqual(page.labels("link_ack_seconds"), [own | peer])
        self.assertEqual(page.by("paths", "state"), {"open": 6, "connecting": 4, "broken": 2})
        self.assertEqual({state: n for state, n in page.by("links", "state").items() if n}, {"up": 2})
        self.assertEqual(page.by("omitted", "what"), {"processes": 0, "ports": 0, "links": 1, "findings": 0})
        self.assertEqual(page.labels("finding"), [])

    def test_findings_name_their_culprits_and_the_rules_and_manual_match_the_page(self):
        page = self.page(made_up(peers=7))
        found = {
            labels.pop("kind"): {key: value for key, value in labels.items() if value and key != "job_id"}
            for labels in page.labels("finding")
        }
        peers = [f"n-peer{1 << 32 | peer}" for peer in range(7)]
        expected = {
            "failover": {"host": "n", "port": "n0", "peer_host": peers[2], "peer_port": "n"},
            "stoppedRank": {"host": peers[3], "pid": "2003"},
            "deadLink": {"host": "n", "port": "n0", "peer_host": peers[4], "peer_port": "n"},
            "noCarrier": {"host": "n", "port": "n0"},
            "lostPeer": {"host": peers[6], "pid": "2006"},
        }
        self.assertEqual(found, expected)
        kinds = page.by("findings", "kind")
        self.assertEqual({kind: count for kind, count in kinds.items() if count}, dict.fromkeys(expected, 1))

        rules = RULES.read_text()
        self.assertLessEqual(set(re.findall(r"(?<!:)nccl_ucx_(\w+)", rules)), {s[0] for s in page.samples})
        self.assertLessEqual(set("|".join(re.findall(r'kind=~?"(.*?)"', rules)).split("|")), set(kinds))
        named = re.findall(r"\$labels\.(\w+)", rules) + ", ".join(re.findall(r"by \((.*?)\)", rules)).split(
            ", "
        )
        self.assertLessEqual(set(named) - {"instance"}, {key for s in page.samples for key in s[1]})

        first_cells = " ".join(re.findall(r"^\| (`.*?) \|", MANUAL, re.M))
        alerts = set(re.findall(r"alert: (\w+)", rules))
        self.assertEqual(set(re.findall(r"`(\w+)`", first_cells)), page.families | alerts)
        cases = ROOT / "test/cli/prometheus_rules.yml"
        self.promtool("test", "rules", cases)

    def test_the_number_of_series_is_bounded(self):
        page = self.page(made_up(processes=130, ports=1, peers=7))
        self.assertIn(f"at most {len(page.samples):,} series", MANUAL)
        findings = sum(page.by("findings", "kind").values())
        self.assertEqual(
            page.by("omitted", "what"),
            {"processes": 2, "ports": 2, "links": 130 * 14 - 8, "findings": findings - 32},
        )
        self.assertEqual({int(link["peer_pid"]) for link in page.labels("link_ack_seconds")}, {2006})

    def test_names_that_become_equal_make_one_series(self):
        page = self.page(made_up(ports=3, name="x" * 127 + "é" + "y" * 5000))
        self.assertEqual([labels["port"] for labels in page.labels("errors_total")], ["x" * 127 + "\ufffd"])
        self.assertEqual(page.by("omitted", "what")["ports"], 2)

    def test_odd_names_stay_text_through_the_node_exporter(self):
        name = 'a"} 1\n# b\\n\\ é\t\x1b[0m\u009b' + os.fsdecode(b"\xff\xc3")
        shown = 'a"} 1\n# b\\n\\ é ?[0m?\ufffd\ufffd'
        (recipe,) = re.findall(r"^\* \* \* \* \* root cd \S+ && (.*)", MANUAL, re.M)
        recipe = recipe.replace("--prometheus", "--prometheus --interval 1")
        path = f"{COMMAND.parent}:{os.environ['PATH']}"
        self.finish(self.start("-c", recipe, prefix=made_up(2, 2, 7, name), command="sh", PATH=path))
        written = self.checked((self.folder / "nccl-ucx.prom").read_text(encoding="utf-8"))

        exporter = self.start(
            "--web.listen-address=127.0.0.1:0",
            "--collector.disable-defaults",
            "--collector.textfile",
            f"--collector.textfile.directory={self.folder}",
            command=TOOLS / "prometheus-node-exporter",
        )
        address = next(m[1] for line in exporter.stderr if (m := re.search(r"address=(127\S+)", line)))
        served = Page(fetch(f"http://{address}/metrics"))
        self.assertIn("\nnode_textfile_scrape_error 0\n", served.text)
        self.assertEqual(served.series(), {key: float(value) for key, value in written.series().items()})
        self.assertEqual(
            {(labels["host"], labels["job_id"], labels["port"]) for labels in served.labels("errors_total")},
            {(shown, shown + job, shown + port) for job in "01" for port in "01"},
        )

    def listen(self, address, prefix=(), interval=1):
        """Returns the exporter and its address."""
        exporter = self.start("top", "--prometheus", "-d", interval, "--listen", address, prefix=prefix)
        return exporter, re.fullmatch(r"nccl-ucx: serving http://(.*)/metrics\n", exporter.stderr.readline())[
            1
        ]

    def test_it_serves_the_page_on_loopback_until_it_is_told_to_end(self):
        exporter, address = self.listen(" 0 ", made_up())
        self.assertRegex(address, r"^127\.0\.0\.1:")
        first = self.checked(fetch(f"http://{address}/metrics"))
        self.assertEqual(first.value("sent_messages_total"), 2)
        made = "collected_timestamp_seconds"
        self.eventually(lambda: Page(fetch(f"http://{address}/metrics?x")).value(made) > first.value(made))
        for path, body in [("/", None), ("/metrics/..", None), ("/metrics", b"")]:
            with self.assertRaisesRegex(urllib.error.HTTPError, "404"):
                fetch(f"http://{address}{path}", body)
        self.refuses(f"cannot listen on {address}: Address already in use", *TOP, "--listen", address)
        os.kill(descendants(exporter.pid)[0], signal.SIGTERM)  # it is the first process of its namespace
        self.assertEqual(self.finish(exporter)[0], "")

    def test_a_real_prometheus_scrapes_it_and_fires_every_alert(self):
        """The example rules, with each minute cut to a second."""
        rules = re.sub(r"(\[|for: )(\d+)m", r"\1\2s", RULES.read_text()).replace("[1h]", "[60s]")
        (self.folder / "rules.yml").write_text(
            re.sub(r"> (60|300)\b", lambda m: f"> {int(m[1]) // 60}", rules)
        )
        targets = [self.listen(0, prefix)[1] for prefix in [made_up(peers=7), [*ALONE, MADE_UP_JOBS, "sick"]]]
        targets.append(self.listen(0, ALONE, interval=8)[1])  # its page grows stale
        configuration = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "nccl-ucx", "static_configs": [{"targets": targets}]}],
        }
        (self.folder / "prometheus.yml").write_text(json.dumps(configuration))
        server = self.start(
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
            command=TOOLS / "prometheus",
        )
        address = next(
            m[1] for line in server.stderr if (m := re.search(r'Listening on" address=(127\S+)', line))
        )
        next(line for line in server.stderr if "ready to receive" in line)
        expected = {
            "PeerLost": "process 2006",
            "PortDown": "Port n0 of n ",
            "LinkDown": "between n and n-peer",
            "FailedOver": "has left port n0",
            "RankStopped": "Process 2003",
            "PortFlapping": "Port eth0 of node2",
            "SlowLink": "Port eth0 of node2, towards node3",
            "PortSlowerThanJob": "Port eth0 of node2 .* job slow",
            "LateRank": "Job late .* process 102 on node2",
            "PacketLoss": "Job lossy .* port eth0 of node2, towards node3",
            "RankStarved": "Process 102 on node2, of job starved",
            "RankAbsent": "Job absent .* process 102 on node2",
            "JobStuck": "on node[013] ",
            "MetricsStale": r"on 127\.0\.0\.1:",
        }
        self.assertCountEqual(re.findall(r"alert: NcclUcx(\w+)", rules), expected)
        fired = set()

        def all_have_fired():
            time.sleep(0.3)
            for alert in json.loads(fetch(f"http://{address}/api/v1/alerts"))["data"]["alerts"]:
                if alert["state"] == "firing":
                    fired.add(name := alert["labels"]["alertname"].removeprefix("NcclUcx"))
                    self.assertRegex(alert["annotations"]["summary"], expected[name])
            return fired == expected.keys()

        try:
            self.eventually(all_have_fired)
        finally:
            self.assertEqual(fired, set(expected))

    def test_it_listens_where_it_is_told(self):
        own_network = [*ALONE, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        for given, bound in [("0.0.0.0:9000", "0.0.0.0:9000"), ("127.0.0.2", "127.0.0.2:9642")]:
            exporter, _ = self.listen(given, own_network)
            sockets = [
                "nsenter",
                "--user",
                "--net",
                "--preserve-credentials",
                f"--target={exporter.pid}",
                "ss",
                "-Htln",
            ]
            self.assertEqual(subprocess.check_output(sockets, text=True).split()[3::5], [bound])
        self.refuses("192.0.2.1:1: Cannot assign", *TOP, "--listen", "192.0.2.1:1", prefix=own_network)
        self.refuses("up to 65535", *TOP, "--listen", "99999", status=2)
        self.refuses("--listen requires --prometheus", "top", "--listen", "0", status=2)

    def test_a_full_disk_is_a_failure(self):
        script = 'exec "$@" >/dev/full'
        self.refuses("cannot write", *TOP, prefix=[*ALONE, "sh", "-c", script, "sh"])

    def test_flags_that_it_cannot_honour_are_refused(self):
        for flags in (["--json"], ["--rows", "5"], ["--rendezvous", "localhost"]):
            self.refuses("--prometheus", *TOP, *flags, status=2)
        self.refuses("--prometheus", "--json", *TOP, status=2)

    def test_the_counters_of_a_real_job_grow(self):
        rig = Path(os.environ.get("NCCL_UCX_RIG") or self.skipTest("the stand-in needs x86-64"))
        libraries = self.library_folder("plugin", libnccl_net=PLUGIN)
        script = """
            "$1/nccl-on-cpu" "$1/nccl-job" -e 1000000 -t 600 steady >job.log 2>&1 &
            shift
            sent='^nccl_ucx_sent_bytes_total.* [1-9]'
            until [ "$(grep -sc "$sent" first)" = 2 ]; do
                kill -0 $! || { cat job.log; exit 1; }
                "$@" >first || exit
            done
            cp first second
            while grep "$sent" first | grep -qxFf - second; do "$@" >second || exit; done
            cat second"""
        second = self.page(
            [*ALONE, "sh", "-c", script, "sh", rig],
            LD_LIBRARY_PATH=f"{libraries}:{CACHE / 'nccl-2.28.9/lib'}",
            NCCL_NET="UCX",
            SLURM_JOB_ID=4711,
        )
        first = self.checked((self.folder / "first").read_text())
        counters = {key: value for key, value in first.series().items() if key[0].endswith("_total")}
        for key, value in counters.items():
            self.assertGreaterEqual(second.series()[key], value, key)
        ports = [(labels["job_id"], labels["port"]) for labels in second.labels("sent_bytes_total")]
        self.assertEqual(ports, [("4711", "lo")] * 2)
        self.assertEqual(len(second.labels("link_peer_wait_ratio")), 2)


if not TOOLS.is_dir():
    print("Skipped: first run scripts/fetch prometheus")
    sys.exit(77)
