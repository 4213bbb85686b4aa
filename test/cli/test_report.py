"""`nccl-ucx report`, on made-up traces and on stored ones. test/nccl has it judge real jobs."""

import json
import os
import re
from html.parser import HTMLParser

from made_up_traces import SIZE, SPEED, Job, slow_from
from support import ROOT, CommandTest

STORED = sorted((ROOT / "test/cli/trace-v1").glob("*.json"))
SKEWS = [0, 7e6, -3e6, 40e3]
TRANSIT = SIZE / SPEED


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.text = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data + "\n"

    def of_class(self, name, tag):
        return [
            found for kind, found in self.elements if kind == tag and name in found.get("class", "").split()
        ]


def late(culprit, by=100e3):
    return lambda rank, _: by if rank == culprit else 0


class ReportTest(CommandTest):
    def report(self, traces, *options, **how):
        files = traces.write(self.folder) if isinstance(traces, Job) else traces
        return self.json("report", *files, "-o", "report.html", *options, **how)

    def page(self):
        return Page(self.folder / "report.html")

    def culprits(self, traces):
        """Such as [("slowLink", 1, 2), ("lateRank", 3)]."""
        return [
            (
                one["kind"],
                *(one[end]["rank"] for end in (["process"] if "process" in one else ["from", "to"])),
            )
            for one in self.report(traces)["findings"]
        ]


class Culprits(ReportTest):
    def test_a_ring_whatever_its_transport_and_its_clocks(self):
        for acknowledged in [False, True]:
            for skews in [[0] * 4, SKEWS, [0, 0, 300, 0]]:
                for how, expected in [
                    ({}, []),
                    ({"speed": slow_from(1)}, [("slowLink", 1, 2)]),
                    ({"pause": late(2)}, [("lateRank", 2)]),
                    ({"speed": slow_from(3), "pause": late(1, 900e3)}, [("slowLink", 3, 0), ("lateRank", 1)]),
                ]:
                    with self.subTest(acknowledged=acknowledged, skews=skews, expected=expected):
                        job = Job(4, acknowledged).ring(**how)
                        job.skews = skews
                        self.assertEqual(self.culprits(job), expected)

    def test_speeds_and_times_do_not_depend_on_the_clocks(self):
        job = Job(4).ring(slow_from(1))
        seconds = max(message[3] for messages in job.messages.values() for message in messages) / 1e6
        for job.skews in [[0] * 4, SKEWS]:
            report = self.report(job)
            self.assertAlmostEqual(report["seconds"], seconds, delta=0.05)
            for link, speed in zip(report["links"], [1.25e6, 12.5e6, 12.5e6, 12.5e6]):
                self.assertAlmostEqual(link["bytesPerSecond"] / speed, 1, delta=0.2)
                self.assertEqual((link["messages"], link["bytes"]), (96, 96 * SIZE))

    def test_clocks_that_drift_apart_make_no_link_slow(self):
        job = Job(4).ring(lambda *_: 1000, lambda *_: 5e6, rounds=16)
        job.skews, job.drifts = SKEWS, [0, 50e-6, 0, 0]
        self.assertEqual(self.culprits(job), [])

    def test_a_clock_that_is_ahead_makes_no_link_of_a_chain_slow(self):
        job = Job(4)
        for sender in range(3):
            job.stream(sender, sender + 1, TRANSIT, queued=False)
        job.skews = [0, 0, 0.5e6, 0.5e6]
        self.assertEqual(self.culprits(job), [])

    def test_a_slow_link_among_hosts_that_are_slow_to_notice_a_message(self):
        for each, expected in [(TRANSIT, []), (10 * TRANSIT, [("slowLink", 1, 2)])]:
            job = Job(4, acknowledged=True)
            for begin in range(0, 8_000_000, 1_000_000):
                for rank in range(4):
                    for place in [1, 2]:
                        arrived = begin + 11 * TRANSIT + place * (each if rank == 1 else TRANSIT)
                        job.add(rank, (rank + 1) % 4, begin, begin, arrived)
            self.assertEqual(self.culprits(job), expected)

    def test_two_ranks(self):
        self.assertEqual(self.culprits(Job(2).ring(slow_from(0))), [("slowLink", 0, 1)])
        self.assertEqual(self.culprits(Job(2).ring(pause=late(1))), [("lateRank", 1)])

    def test_slow_links_with_a_port_in_common(self):
        self.assertEqual(self.culprits(Job(4).ring(slow_from(0, 1))), [("slowPort", 1)])
        self.assertCountEqual(
            self.culprits(Job(6).ring(slow_from(0, 3))), [("slowLink", 0, 1), ("slowLink", 3, 4)]
        )
        for end in [0, 1]:
            job = Job(8).all_to_all(lambda *link, end=end: 10 if link[end] == 5 else 1)
            [finding] = self.report(job)["findings"]
            self.assertEqual(finding["kind"], "slowPort")
            self.assertEqual(finding["process"], {"host": "node5", "pid": 1005, "rank": 5, "port": "eth0"})

    def test_a_port_that_has_most_of_the_links(self):
        self.assertEqual(self.culprits(Job(3).ring(slow_from(0, 1))), [("slowPort", 1)])
        for slowdown, expected in [(1, []), (10, [("slowPort", 2)])]:
            tree = Job(4, acknowledged=True)
            for pair in [(0, 2), (2, 1), (2, 3), (3, 1), (1, 0)]:
                each = TRANSIT * (3 * slowdown if 2 in pair else 2)
                tree.stream(*pair, each).stream(*reversed(pair), each)
            self.assertEqual(self.culprits(tree), expected)

    def test_links_that_could_not_be_timed_are_not_called_healthy(self):
        files = Job(4).ring(slow_from(1), size=8000).write(self.folder)
        self.assertIn("No link could be judged", self.text("report", *files))

    def test_one_link_of_an_all_to_all(self):
        self.assertEqual(self.culprits(Job(8).all_to_all()), [])
        job = Job(8).all_to_all(lambda *link: 10 if link == (2, 6) else 1)
        self.assertEqual(self.culprits(job), [("slowLink", 2, 6)])

    def test_links_that_share_a_port_are_not_slow(self):
        for hosts, expected in [(["gpus"] * 5, []), ([f"host{i}" for i in range(5)], ["slowLink"] * 5)]:
            job = Job(22, acknowledged=True)
            job.hosts[:5] = hosts
            for rank in range(11):
                job.stream(rank, 11 + rank, TRANSIT * (5 if rank < 5 else 1))
            self.assertEqual([found[0] for found in self.culprits(job)], expected)

    def test_links_bound_by_latency_are_not_slow(self):
        job = Job(8, acknowledged=True).ring(ranks=range(4), size=16 * SIZE, window=4)
        job.stream(4, 5, 1000, size=8, queued=False).stream(6, 7, 10 * TRANSIT, queued=False)
        report = self.report(job)
        self.assertEqual(report["findings"], [])
        self.assertIsNone(report["links"][-1]["bytesPerSecond"])

    def test_a_link_that_is_slow_for_a_while(self):
        job = Job(4).ring(
            lambda sender, turn: SPEED / 10 if sender == 2 and 40 <= turn < 56 else SPEED, rounds=80
        )
        [finding] = self.report(job)["findings"]
        self.assertRegex(
            finding["text"], r"from eth0 of node2 to eth0 of node3 moves 1\.25 MB/s .* between 4 s and 12 s"
        )

    def test_one_hiccup_is_no_finding(self):
        hiccup = Job(4).ring(lambda *when: SPEED / 100 if when == (1, 3) else SPEED, rounds=16, steps=6)
        self.assertEqual(self.culprits(hiccup), [])
        self.assertEqual(self.culprits(Job(4).ring(pause=lambda *when: 1e6 * (when == (1, 3)))), [])

    def test_one_long_pause_is_lateness_unless_it_is_at_the_start(self):
        for turn, expected in [(3, [("lateRank", 1)]), (0, [])]:
            job = Job(4).ring(pause=lambda *when, turn=turn: 10e6 * (when == (1, turn)))
            self.assertEqual(self.culprits(job), expected)

    def test_connecting_on_first_use_is_not_lateness(self):
        job = Job(4).ring()
        job.add(0, 2, sent=20e6, posted=1e6, arrived=20e6 + TRANSIT)
        self.assertEqual(self.culprits(job), [])

    def test_ranks_that_take_turns_or_all_compute_are_not_late(self):
        self.assertEqual(self.culprits(Job(4).ring(pause=lambda rank, turn: 200e3 * (rank == turn % 4))), [])
        self.assertEqual(self.culprits(Job(4).ring(pause=lambda rank, _: 1e6 + 10e3 * rank)), [])

    def test_hosts_on_which_one_rank_receives_and_another_sends(self):
        for how, expected in [
            ({}, []),
            ({"speed": slow_from(1)}, [("slowLink", 3, 4)]),
            ({"pause": late(2)}, [("lateHost", 4)]),
        ]:
            job = Job(8)
            job.hosts = [f"node{rank // 2}" for rank in range(8)]
            for (sender, receiver, _), messages in Job(4).ring(**how).messages.items():
                job.messages[2 * sender + 1, 2 * receiver, 0] = messages
            self.assertEqual(self.culprits(job), expected)

    def test_containers_with_one_host_name_and_no_rank(self):
        job = Job(4).ring(slow_from(1))
        job.hosts, job.skews, job.has_ranks = ["box"] * 4, SKEWS, False
        [finding] = self.report(job)["findings"]
        self.assertEqual(finding["from"], {"host": "box", "pid": 1001, "rank": None, "port": "eth0"})
        self.assertIn("of box (process 1001) to eth0 of box (process 1002)", finding["text"])

    def test_findings_are_printed_and_fail_only_with_strict(self):
        files = Job(4).ring(slow_from(1)).write(self.folder)
        self.assertRegex(
            self.text("report", *files), "Slow link: .*node1 to .*node2 .* 1.25 MB/s.* 12.4 MB/s"
        )
        self.assertEqual(len(self.report(files, "--strict", status=1)["findings"]), 1)
        self.assertIn("Slow link", self.page().text)
        self.assertIn("No slow link", self.text("report", *Job(4).ring().write(self.folder), "--strict"))


class Counters(ReportTest):
    """What later releases have added to traces of version 1."""

    def test_links_are_judged_by_the_wire(self):
        job = Job(4).ring(lambda sender, _: SPEED if sender == 1 else 4 * SPEED)
        self.assertEqual(self.culprits(job), [("slowLink", 1, 2)])
        job.shrinkage.update({0: 4, 2: 4, 3: 4})
        report = self.report(job)
        self.assertEqual(report["findings"], [])
        link = next(link for link in report["links"] if link["from"]["rank"] == 0)
        self.assertEqual((link["bytes"], link["wireBytes"]), (96 * SIZE, 96 * SIZE // 4))
        self.assertAlmostEqual(link["bytesPerSecond"] / link["wireBytesPerSecond"], 4)
        self.assertIn("24 MB (10.5 MB on the wire)", self.page().text)

    def test_a_link_that_its_coder_holds_back_is_not_slow_while_it_delivers_as_much(self):
        """Its messages are larger, so each also takes longer."""
        for each, expected in [(4 * SIZE / SPEED, []), (8 * SIZE / SPEED, [("slowLink", 0, 1)])]:
            job = Job(6).stream(0, 1, each, size=5 * SIZE)
            job.stream(2, 3, SIZE / SPEED).stream(4, 5, SIZE / SPEED).shrinkage[0] = 3
            self.assertEqual(self.culprits(job), expected)

    def test_the_rdma_port_that_loses_packets(self):
        job = Job(4, acknowledged=True).ring(slow_from(1, 2))
        job.devices, job.skews = ["mlx5_0:1"] * 4, SKEWS
        for rank, resent in enumerate([0, 100, 200, 100]):
            for second in [1, 0, 2]:
                job.sample(rank, second * 1e6, "process", later="ignored")
                job.sample(
                    rank,
                    second * 1e6,
                    "port",
                    device="mlx5_0:1",
                    packets=second * 10**4,
                    resent=7 + second * resent,
                )
        [finding] = self.report(job)["findings"]
        self.assertRegex(finding["text"], "^Port mlx5_0:1 of node2 loses packets: .* 2% ")

    def test_a_rank_that_is_starved_for_a_while(self):
        job = Job(4).ring(pause=lambda *_: 1e6, rounds=60)
        for second in range(60):
            job.sample(2, second * 1e6, "process", paused=min(max(second - 20, 0), 10) * 800_000)
        [finding] = self.report(job)["findings"]
        self.assertRegex(
            finding["text"], "^Rank 2 .* lacks CPU: it was paused for 80% .* between (18|20) s and 30 s"
        )

    def test_a_wait_counts_only_if_the_job_never_went_on(self):
        for begin, expected in [(0, []), (30e6, [("absentRank", 2)])]:
            job = Job(4).ring(pause=lambda _, turn: 20e6 * (turn == 0))
            for rank in range(4):
                for second in range(12):
                    # At the end it is aborted.
                    job.sample(
                        rank, begin + second * 1e6, "process", connecting=(rank != 2) * (second % 11) * 10**6
                    )
            self.assertEqual(self.culprits(job), expected)

    def test_a_stopped_rank(self):
        job = Job(2).ring()
        job.sample(0, 9e6, "process", peer=1, oldest=8 * 10**6, direction="send")
        job.sample(0, 4e6, "link", peer=1, link="1", device="eth0", peerDevice="eth0", state="peerStopped")
        self.assertEqual(self.culprits(job), [("stoppedRank", 1)])

    def test_two_jobs_at_once(self):
        first, second = Job(4).ring(slow_from(1)), Job(4).ring(pause=late(3))
        first.header, second.header, second.run = {"job": "<1>"}, {"job": "2"}, 1
        files = first.write(self.folder) + second.write(self.folder)
        report = self.report(files)
        self.assertEqual((report["job"], report["findings"][0]["kind"]), ("<1>", "slowLink"))
        self.assertRegex(self.page().text, "(?s)Job <1>, 4 processes.*--job chooses another of 2")
        report = self.report(files, "--job", "2")
        self.assertEqual((report["warnings"], report["findings"][0]["kind"]), ([], "lateRank"))
        self.refuses("no trace is of job 3; there are 2, <1>", "report", *files, "--job", 3)

    def test_a_damaged_count(self):
        job = Job(2).ring()
        job.sample(0, 0, "process", paused=-1)
        self.refuses('is damaged: .*"paused"', "report", *job.write(self.folder))


class Traces(ReportTest):
    def test_version_1_as_first_released(self):
        events = [event for file in STORED for event in json.loads(file.read_text())["traceEvents"]]
        sizes = [event["args"]["size"] for event in events if event["ph"] == "b" and event["cat"] == "send"]
        report = self.report(STORED)
        self.assertEqual((report["findings"], report["warnings"]), ([], []))
        self.assertEqual(sum(link["bytes"] for link in report["links"]), sum(sizes))
        self.assertEqual(sum(link["messages"] for link in report["links"]), len(sizes))
        self.assertEqual(
            [(rank["pid"], rank["rank"]) for rank in report["ranks"]], [(4321, None), (4322, None)]
        )

    def test_a_missing_rank(self):
        files = Job(6).ring(slow_from(1)).write(self.folder)
        report = self.report(files[:-1])
        self.assertSome(report["warnings"], "no trace was given for node5:1005")
        self.assertEqual([finding["from"]["rank"] for finding in report["findings"]], [1])
        self.assertEqual([link["bytes"] for link in report["links"]], [96 * SIZE] * 6)
        self.assertIn("node5:1005", self.page().text)

    def test_a_single_trace(self):
        report = self.report(Job(4).ring(slow_from(1)).write(self.folder)[1:2])
        self.assertEqual(report["findings"], [])
        self.assertEqual([link["bytesPerSecond"] for link in report["links"]], [None, None])
        self.assertIn("speed of 0 of 2 links", self.page().text)

    def test_no_transfers_or_only_empty_ones(self):
        self.assertSome(self.report(Job(2))["warnings"], "no transfers")
        job = Job(2, acknowledged=True)
        job.add(0, 1, 0, 0, 0, size=0)
        for traces in [job, job.stream(0, 1, 100, size=0)]:
            self.assertEqual(self.culprits(traces), [])
            self.assertNotRegex((self.folder / "report.html").read_text(), r"\b(nan|inf)\b")

    def test_cut_short_and_lost_events(self):
        job = Job(4).ring(slow_from(1))
        job.others[2].append({"ph": "i", "s": "g", "name": "events lost", "pid": 1002, "tid": 0, "ts": 0})
        files = job.write(self.folder)
        files[0].write_text(files[0].read_text()[:-9000])
        files[2].write_text(re.sub(r'.*"id":"\d\.([1-4]\d|[2-9])\.0".*\n', "", files[2].read_text()))
        self.assertEqual(self.culprits(files), [("slowLink", 1, 2)])
        page = self.page()
        self.assertRegex(page.text, "(?s)cut short.*trace.1000.json.*lost in .*trace.1002.json")
        self.assertEqual(len(page.of_class("incomplete", "g")), 2)

    def test_two_runs(self):
        earlier, later = Job(4).ring(slow_from(1)), Job(4).ring(pause=late(3))
        later.run, later.start = 1, earlier.start + 20e6
        earlier.skews = later.skews = [0, 60e6, -60e6, 0]
        files = later.write(self.folder) + earlier.write(self.folder)
        self.assertEqual(self.culprits(files), [("lateRank", 3)])
        self.assertRegex(
            self.page().text, r"different runs.*trace.200\d.json, and leaves out .*trace.100\d.json"
        )

    def test_separate_rings_of_one_job_are_one_run(self):
        job = Job(4).ring(ranks=[0, 1]).ring(ranks=[2, 3])
        job.skews = [0, 0, 60e6, 60e6]
        report = self.report(job)
        self.assertEqual((report["warnings"], len(report["links"])), ([], 4))

    def test_one_trace_twice(self):
        report = self.report([*STORED, STORED[0]])
        self.assertSome(report["warnings"], "same process")
        self.assertEqual(report["links"], self.report(STORED)["links"])

    def test_ends_that_disagree(self):
        files = Job(4).ring().write(self.folder)
        files[1].write_text(files[1].read_text().replace(f'"size":{SIZE},"tag"', '"size":1,"tag"'))
        self.assertSome(self.report(files)["warnings"], "disagree.*trace.1001.json with .*trace.1002.json")

    def test_faults_and_gaps(self):
        job = Job(4).ring(pause=lambda _, turn: 3e6 * (turn == 4))
        job.skews = SKEWS
        job.fault(1, 1e6, "failover", device="eth0", peer="3ea", peerName="node2:1002", text="moved to eth1")
        job.fault(1, 2e6, "link back", device="eth0")
        job.fault(2, 9e6, "peer lost")
        job.fault(1, 8e6, "peer lost")
        self.assertEqual(self.culprits(job), [("failover", 1), ("peerLost", 1)])
        page = self.page()
        self.assertRegex(
            page.text, r"At (1|0\.99\d|99\d) m?s, rank 1 .* failover on eth0, peer node2:1002: moved to eth1"
        )
        self.assertEqual([len(page.of_class(kind, "g")) for kind in ["fault", "recovery", "gap"]], [3, 1, 2])


class Output(ReportTest):
    def test_names_stay_text(self):
        hostile = "<img src=x>\"'&amp;</svg>\x1b[2J\0%s"
        job = Job(4).ring(slow_from(1))
        job.hosts[1] = job.devices[2] = hostile
        job.hosts[2] = "é" * 5000
        job.fault(0, 0, "stall", device=hostile, peerName=hostile, text="</title><script>alert(1)</script>")
        for job.has_ranks in [True, False]:
            files = job.write(self.folder)
            self.assertEqual(self.report(files)["findings"][0]["from"]["host"], hostile)
            page = self.page()
            self.assertIn("<img src=x>\"'&amp;</svg>?[2J?%s:1001", page.text)
            self.assertFalse({tag for tag, _ in page.elements} & {"img", "script", "link", "a", "iframe"})
            self.assertFalse([found for _, found in page.elements if found.keys() & {"src", "href"}])
            self.assertNotRegex(self.text("report", *files), "[\x1b\0]")

    def test_a_thousand_ranks(self):
        job = Job(1024, acknowledged=True).ring(slow_from(700), rounds=1, steps=8)
        self.assertEqual(self.culprits(job), [("slowLink", 700, 701)])
        self.assertLess((self.folder / "report.html").stat().st_size, 200_000)
        page = self.page()
        [frame] = page.of_class("culprit", "rect")
        self.assertGreaterEqual(float(frame["width"]), 16)
        self.assertIn("rank 700 (node700:1700) to rank 701 (node701:1701): 1.25 MB/s", page.text)

    def test_never_overwrites_a_trace(self):
        files = Job(2).ring().write(self.folder)
        before = files[0].read_bytes()
        (self.folder / "soft.html").symlink_to(files[0])
        os.link(files[0], self.folder / "hard.html")
        for output in [files[0], "soft.html", "hard.html"]:
            self.refuses("would overwrite a trace", "report", *files, "-o", output, status=2)
        self.refuses("would overwrite a trace", "report", "-o", *files, status=2)
        self.assertEqual(files[0].read_bytes(), before)

    def test_a_failure_names_its_cause_and_keeps_the_earlier_page(self):
        page = self.folder / "report.html"
        page.write_text("earlier")
        (self.folder / "bad.json").write_text(STORED[0].read_text().replace('"ph":"e"', '"ph"=', 1))
        errors = self.report([STORED[1], "bad.json", "absent.json"], status=1)["errors"]
        self.assertSome(errors, "(?s)bad.json is damaged.*absent.json: No such file")
        small_disk = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]
        self.refuses("report.html: File too large", "report", *STORED, "-o", page, prefix=small_disk)
        self.assertEqual(page.read_text(), "earlier")
        self.assertCountEqual(os.listdir(self.folder), ["report.html", "bad.json"])
        self.refuses("no/page.html: No such file", "report", *STORED, "-o", "no/page.html")
        self.refuses("Is a directory", "report", *STORED, "-o", ".")
        self.refuses("-o is empty", "report", *STORED, "-o", "", status=2)
        self.refuses("TRACE", "report", "-o", page, status=2)

    def test_writes_through_a_link_or_to_a_pipe(self):
        (self.folder / "report.html").write_text("earlier")
        (self.folder / "report.html").chmod(0o600)
        (self.folder / "latest.html").symlink_to("report.html")
        self.text("report", *STORED, "-o", "latest.html")
        self.assertIn("Message sizes", self.page().text)
        self.assertEqual((self.folder / "report.html").stat().st_mode & 0o777, 0o600)
        (self.folder / "report.html").unlink()
        self.text("report", *STORED, "-o", "latest.html")
        self.assertIn("Message sizes", self.page().text)
        for name in ["/dev/stdout", "-"]:
            self.assertRegex(self.text("report", *STORED, "-o", name), r"(?s)^<!DOCTYPE html>.*</html>\s*$")
        self.assertSome(self.json("report", *STORED, "-o", "-", status=2)["errors"], "standard output")

    def test_a_log_behind_a_standard_stream_keeps_what_it_has(self):
        for name, number in [("/dev/stdout", 1), ("/dev/stderr", 2)]:
            script = f'(echo before >&{number}; "$@"; echo after >&{number}) {number}>job.log'
            self.text("report", *STORED, "-o", name, prefix=["sh", "-c", script, "sh"])
            self.assertRegex((self.folder / "job.log").read_text(), r"(?s)^before\n<!DOCTYPE html>.*after\n$")

    def test_a_byte_that_is_not_utf8_does_not_reach_the_terminal(self):
        self.refuses("a\ufffd2J", "report", "a\udc9b2J")
