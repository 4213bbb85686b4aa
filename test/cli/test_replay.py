"""nccl-ucx replay, on recorded traces and on made-up ones."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from made_up_traces import Job
from support import ODD_PLUGIN, PLUGIN, CommandTest, descendants, running

FIXTURE = sorted(Path(__file__).with_name("trace-v1").glob("*.json"))
ONCE = ["--rounds", 1]


def transfers(files, category):
    events = [event for file in files for event in json.loads(file.read_text())["traceEvents"]]
    return [event["args"] for event in events if event["ph"] == "b" and event["cat"] == category]


class MadeUp:
    """One process's trace. Connection 1 goes to the process with the later letter, and connection 2 back."""

    def __init__(self, process, peer):
        self.process = process
        self.events = []
        for tid in [1, 2]:
            args = {
                "connection": f"{tid:016x}",
                "peer": peer * 16,
                "peerName": f"host-{peer}:1",
                "device": "eth7",
            }
            args["direction"] = "send" if (tid == 1) == (process < peer) else "receive"
            self.events.append({"ph": "M", "name": "thread_name", "pid": 1, "tid": tid, "args": args})

    def add(self, tid, group, start, size, tag=0, index=0, duration=5):
        kind = self.events[tid - 1]["args"]["direction"]
        args = {"size": size, "capacity": size + 100, "tag": tag, "group": group, "duration": duration}
        self.events.append(
            {"ph": "b", "cat": kind, "id": f"{tid}.{group}.{index}", "tid": tid, "ts": start, "args": args}
        )

    def write(self, folder, **header):
        header = {"format": "nccl-ucx-trace", "version": 1, "process": self.process * 16, **header}
        file = folder / f"{self.process}.json"
        file.write_text(json.dumps({**header, "traceEvents": self.events}))
        return file


class Replay(CommandTest):
    def setUp(self):
        super().setUp()
        self.files = [Path(shutil.copy(file, self.folder)) for file in FIXTURE]
        self.a, self.b = MadeUp("a", "b"), MadeUp("b", "a")

    def made_up(self):
        return [self.a.write(self.folder), self.b.write(self.folder)]

    def assertWhole(self, report, files):
        sends = transfers(files, "send")
        self.assertGreater(len(sends), 10)
        self.assertEqual(
            (report["ranks"], report["messages"], report["bytes"]),
            (len(files), len(sends), sum(send["size"] for send in sends)),
        )
        self.assertEqual((report["warnings"], report["skippedTransfers"]), ([], 0))
        self.assertEqual({result["wrongBytes"] for result in report["results"]}, {0})

    def test_its_bytes_do_not_shrink_whether_checked_or_not(self):
        for checks in [0, 1]:
            self.assertEqual(self.shrinkage("replay", *FIXTURE, "-c", checks, *ONCE), 1)

    def test_the_version_1_fixture(self):
        self.assertWhole(self.json("replay", *FIXTURE), FIXTURE)
        output = self.text("replay", *FIXTURE, "--against", "NCCL_NET_UCX_FLOWS=1", *ONCE)
        self.assertRegex(output, r"(?s)recorded +\d.*UCX +\d.*UCX\(2\) +\d.*times as fast")

    @unittest.skipUnless(os.environ.get("NCCL_UCX_RIG"), "needs the stand-in for the GPU")
    def test_a_round_trip_of_the_real_nccl(self):
        rig = Path(os.environ["NCCL_UCX_RIG"])
        nccl = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nccl-ucx/nccl-2.28.9/lib")
        self.environment["LD_LIBRARY_PATH"] = f"{self.library_folder('lib', libnccl_net=PLUGIN)}:{nccl}"
        job = [rig / "nccl-job", "-n3", "-e2000000", "sendrecv", "allreduce", "split"]
        self.text(*job, command=rig / "nccl-on-cpu", NCCL_NET="UCX", NCCL_NET_UCX_TRACE="job.%h.%p.json")
        files = list(self.folder.glob("job.*.json"))
        self.assertEqual(len(files), 3)
        for file in files:
            self.assertChromeTrace(file)
        report = self.json("replay", *files, "--against", rig / "libnccl-net-builtin.so", *ONCE)
        self.assertEqual([one["name"] for one in report["plugins"]], ["UCX", "Socket"])
        self.assertWhole(report, files)

    def assertChromeTrace(self, file):
        """The Trace Event Format's rules: an asynchronous event ends once, under the same category, name and id."""
        started = {}
        for event in json.loads(file.read_text())["traceEvents"]:
            self.assertEqual([type(event[key]) for key in ["name", "pid", "tid"]], [str, int, int])
            if event["ph"] == "M":
                self.assertIsInstance(event["args"]["name"], str)
                continue
            if event["ph"] == "i":
                self.assertEqual((event["cat"], type(event["ts"])), ("counters", float))
                continue
            key = (event["cat"], event["name"], event["id"])
            if event["ph"] == "b":
                self.assertNotIn(key, started)
                started[key] = event["ts"]
            else:
                self.assertEqual(event["ph"], "e")
                self.assertLessEqual(started.pop(key), event["ts"])
        self.assertEqual(started, {})

    def test_a_replay_repeats_the_recorded_transfers(self):
        """Recorded in turn, with groups whose tags come in another order than the sends'."""
        for group in range(20):
            for index, tag in enumerate([3, 1, 2]):
                self.b.add(1, group, 10 * group, 1000 * tag + group, tag, index)
                self.a.add(1, 3 * group + index, 10 * group, 1000 * (index + 1) + group, index + 1)
        self.a.events[2:] = reversed(self.a.events[2:])
        files = self.made_up()
        self.json(
            "replay",
            *files,
            "-c",
            0,
            *ONCE,
            "--against",
            "NCCL_NET_UCX_TRACE=again.%p.json",
            NCCL_NET_UCX_TRACE="never.json",
        )
        again = list(self.folder.glob("again.*.json"))
        for category, keys in [
            ("send", ["group", "tag", "size"]),
            ("receive", ["group", "tag", "size", "capacity"]),
        ]:
            first, second = (
                sorted([one[key] for key in keys] for one in transfers(traces, category))
                for traces in [files, again]
            )
            self.assertEqual(first, second)
        self.assertFalse((self.folder / "never.json").exists())
        self.assertWhole(
            self.json("replay", *files, "--against", ODD_PLUGIN, "--against", "ODDITY=ungrouped"), files
        )

    def test_a_send_waits_for_what_had_arrived_before_it(self):
        """Ten round trips of sends that take 2 ms each take 40 ms in a chain, and 20 ms if they may overlap."""
        for trip in range(10):
            self.a.add(1, trip, 100 * trip, 2000)
            self.b.add(1, trip, 100 * trip, 2000, duration=20)
            self.b.add(2, trip, 100 * trip + 50, 2000)
            self.a.add(2, trip, 100 * trip + 50, 2000, duration=20)
        report = self.json("replay", *self.made_up(), *ONCE, ODDITY="slow")
        self.assertGreaterEqual(report["results"][0]["seconds"], 0.038)
        self.assertAlmostEqual(report["recordedSeconds"], 970e-6)

    def test_memory_follows_what_is_in_use_at_once(self):
        """Together these buffers take 1.6 GiB. Channel 0 lasts, and each of the others is used once."""
        job = Job(2).round_trips([turn % 2 * turn for turn in range(200)], 4 << 20)
        job.skews = [0, 60e6]
        files = job.write(self.folder)
        report = self.json("replay", *files, *ONCE, prefix=["prlimit", f"--data={400 << 20}"])
        self.assertWhole(report, files)
        self.assertEqual(report["connections"], 202)

    def test_connections_that_the_job_was_not_using_are_not_polled(self):
        files = Job(2).round_trips([*range(100)] * 4, 8).write(self.folder)
        complaints = self.finish(self.start("replay", *files, "-c", 0, *ONCE, ODDITY="watched"))[1]
        polled = [int(count) for count in re.findall(r"^polled (\d+)$", complaints, re.M)]
        self.assertEqual(len(polled), 2)
        self.assertLess(max(polled), 10)

    def test_wrong_data_and_a_hang_fail(self):
        self.refuses("Odd delivered [1-9][0-9]* wrong bytes", "replay", *FIXTURE, *ONCE, ODDITY="corrupt")
        self.refuses("no progress for 1 s", "replay", *FIXTURE, "-T", 1, ODDITY="block")

    def test_a_file_that_a_tool_rewrote(self):
        for file in self.files:
            text = json.dumps(json.loads(file.read_text()), indent=1, sort_keys=True)
            file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        self.assertWhole(self.json("replay", *self.files, *ONCE), FIXTURE)

    def test_a_trace_cut_short_replays_as_far_as_it_goes(self):
        whole = self.files[0].read_bytes()
        counts = []
        for rest in [
            whole[: len(whole) // 2] + b"    \n]}\n",
            whole[: len(whole) * 3 // 4] + bytes(4096),
            whole.rstrip()[:-2],
        ]:
            self.files[0].write_bytes(rest)
            report = self.json("replay", *self.files, *ONCE)
            self.assertSome(report["warnings"], f"{self.files[0].name} was cut short")
            counts.append(report["messages"])
        self.assertTrue(0 < counts[0] < counts[1] < counts[2] == len(transfers(FIXTURE, "send")), counts)

    def test_the_traces_of_a_killed_job(self):
        job = self.start(
            "bench", "-b", "1K", "-e", "1K", "-n", 100000, ODDITY="slow", NCCL_NET_UCX_TRACE="%p.killed"
        )

        def both_have_recorded():
            return [file.read_text().count('"ph":"e"') > 50 for file in self.folder.glob("*.killed")] == [
                True
            ] * 2

        self.eventually(both_have_recorded)
        helpers = descendants(job.pid)
        job.kill()
        self.eventually(lambda: not any(map(running, helpers)))
        report = self.json("replay", *self.folder.glob("*.killed"), *ONCE)
        self.assertGreater(report["messages"], 40)
        self.assertEqual(report["results"][0]["wrongBytes"], 0)

    def test_a_connection_stops_at_lost_events(self):
        for group in range(10):
            self.b.add(1, group, group, 10 + group)
            if group != 4:
                self.a.add(1, group, group, 10 + group)
        self.a.events.append({"ph": "i", "name": "events lost"})
        report = self.json("replay", *self.made_up(), *ONCE)
        self.assertEqual((report["messages"], report["skippedTransfers"]), (4, 11))
        self.assertSome(report["warnings"], "a.json lost events")

    def test_says_which_device_stands_in_for_the_recorded_one(self):
        self.a.add(1, 0, 0, 10)
        self.b.add(1, 0, 0, 10)
        self.assertEqual(self.json("replay", *self.made_up(), *ONCE)["plugins"][0]["device"], "lo")

    def test_groups_without_traffic_between_them_are_one_run_only_if_they_overlap(self):
        self.a.add(1, 0, 0, 10)
        self.b.add(1, 0, 100, 10)  # its clock is ahead
        for start, warnings in [(50, 0), (1000, 1)]:
            c, d = MadeUp("c", "d"), MadeUp("d", "c")
            c.add(1, 0, start, 10)
            d.add(1, 0, start, 10)
            report = self.json("replay", *self.made_up(), c.write(self.folder), d.write(self.folder), *ONCE)
            self.assertEqual(len(report["warnings"]), warnings)
        self.assertSome(report["warnings"], "[ab].json and .*[cd].json seem to be of different runs")

    def test_files_that_do_not_make_a_job(self):
        self.refuses(r"a rank is missing.* with \S+:\d+, whose trace", "replay", *self.files[1:])
        self.refuses("same process", "replay", *self.files, FIXTURE[0])
        self.refuses("no message", "replay", *self.made_up())
        self.a.add(1, 0, 0, 10)
        self.b.add(1, 0, 0, 11)
        self.refuses("a.json sent 10 bytes where .*b.json received 11", "replay", *self.made_up())
        self.a.add(1, 0, 0, 10)
        self.refuses("same transfer twice", "replay", *self.made_up())

    def test_foreign_and_damaged_files(self):
        whole = self.files[0].read_text()
        for text, cause in [
            ("", "is empty"),
            ("NCCL INFO hello\n", "is not a trace"),
            ('{"traceEvents": [{"ph": "b", "cat": "send"}]}', "is not a trace"),
            ("[" * 1000000, "is not a trace"),
            (whole.replace('"version":1', '"version":2'), "has format version 2.*newer"),
            (whole.replace('"ph":"e"', "oops", 1), r"is damaged: its JSON breaks at byte \d"),
            (whole.replace('"ph":"M"', '"ph":"X"'), "is damaged: no event describes"),
            (re.sub(r'"size":\d+', '"size":-1', whole), r'is damaged: in event \d+, "size"'),
            (re.sub(r'"size":\d+', '"size":1e30', whole), r'is damaged: in event \d+, "size"'),
        ]:
            with self.subTest(cause):
                self.files[0].write_text(text)
                self.refuses(f"{self.files[0].name} {cause}", "replay", *self.files)
        self.refuses("absent.json: No such file", "replay", "absent.json")
        self.refuses("Is a directory", "replay", ".")
