"""nccl-ucx bench on one machine. No test here depends on how fast the machine is."""

import json
import math
import os

from support import ODD_PLUGIN, QUICK, ROOT, CommandTest, descendants


class Bench(CommandTest):
    def test_columns_like_nccl_tests(self):
        output = self.text("bench", "-b", 0, "-e", "64K", "-f", 16, "-c", 2, *QUICK)
        self.assertRegex(output, r"size +time +p99 +algbw +algbw +#wrong\n# +\(B\) +\(us\) +\(us\) +\(GB/s\)")
        rows = [line.split() for line in output.splitlines() if not line.startswith("#")]
        self.assertEqual([int(row[0]) for row in rows], [0, 1, 16, 256, 4096, 65536])
        for _, median, tail, _, _, wrong in rows:
            self.assertTrue(0 < float(median) <= float(tail))
            self.assertEqual(wrong, "0")
        self.assertIn("Wrong bytes : 0 OK", output)

    def test_random_bytes_do_not_shrink_whether_checked_or_not(self):
        for checks in [0, 1]:
            self.assertEqual(
                self.shrinkage("bench", "-b", "4K", "-e", "256K", "-f", 8, "-c", checks, *QUICK), 1
            )

    def test_made_up_payloads_shrink_as_real_tensors_do(self):
        """The figures are distilgpt2's."""
        for payload, real, checks in [("gradients", 2.35, 0), (" Gradients", 2.35, 1), ("BF16", 1.49, 1)]:
            arguments = ["bench", "-b", "256K", "-e", "256K", "-c", checks, "--payload", payload, *QUICK]
            self.assertAlmostEqual(self.shrinkage(*arguments), real, delta=0.04)

    def test_the_results_name_the_payload(self):
        self.assertEqual(self.json("bench", "-e", 8, *QUICK)["payload"], "random")
        self.assertIn("; payload bf16;", self.text("bench", "-e", 8, "--payload", "bf16", *QUICK))

    def test_a_file_as_the_payload(self):
        (self.folder / "My zeros").write_bytes(bytes(1001))
        arguments = ["bench", "-b", "64K", "-e", "64K", "--payload", "My zeros", *QUICK]
        self.assertGreater(self.shrinkage(*arguments), 100)
        self.assertEqual(self.json(*arguments, ODDITY="corrupt", status=1)["payload"], "My zeros")
        (self.folder / "short").write_bytes(bytes(127))
        for payload, cause in [
            ("short", "fewer than 128"),
            ("fp8", "bf16.*No such file"),
            (".", "directory"),
        ]:
            self.refuses(cause, "bench", "--payload", payload, status=2)

    def test_rows_appear_as_they_finish(self):
        process = self.start("bench", "-b", 8, "-e", "1K", "-f", 128, *QUICK, ODDITY="block")
        self.assertEqual(next(line for line in process.stdout if not line.startswith("#")).split()[0], "8")
        self.assertIsNone(process.poll())

    def test_only_the_polling_threads_are_pinned(self):
        process = self.start("bench", "-b", 8, "-e", "1K", "-f", 128, *QUICK, ODDITY="block")
        next(line for line in process.stdout if not line.startswith("#"))
        allowed = os.sched_getaffinity(0)
        agents = descendants(process.pid)[1:]
        self.assertEqual(len(agents), 2)
        for agent, cpu in zip(agents, sorted(allowed) * 2):
            masks = {
                int(thread): os.sched_getaffinity(int(thread)) for thread in os.listdir(f"/proc/{agent}/task")
            }
            self.assertEqual(masks.pop(agent), {cpu})
            self.assertEqual({frozenset(mask) for mask in masks.values()}, {frozenset(allowed)})

    def test_warns_of_one_cpu_and_of_options_that_need_a_launcher(self):
        one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        warnings = self.json("bench", "-e", 8, "--partners", 3, *QUICK, prefix=one_cpu)["warnings"]
        self.assertSome(warnings, "both sides share one CPU")
        self.assertSome(warnings, "--partners has no effect.*srun")

    def test_info_lines_cost_a_plugin_nothing_unless_verbose(self):
        """The plugin fails as soon as it sees one formatted."""
        arguments = ["bench", "-b", "1K", "-e", "1K", *QUICK]
        self.json(*arguments, ODDITY="logging")
        self.assertIn(": sending\n", self.finish(self.start(*arguments, "-v", ODDITY="logging"), 1)[1])

    def test_data_left_by_an_earlier_pass_does_not_count(self):
        arguments = ["bench", "-b", "1K", "-e", "1K", "--connections", 1, *QUICK]
        (self.folder / "ones").write_bytes(b"\1" * 1024)
        self.json(*arguments, "--payload", "ones", ODDITY="stale", status=1)
        (row,) = self.json(*arguments, ODDITY="stale", status=1)["sizes"]
        self.assertEqual(row["latency"]["results"][0]["wrongBytes"], 0)
        self.assertGreater(row["oneWay"]["results"][0]["wrongBytes"], 8000)

    def test_a_rival_takes_the_same_port_among_namesakes(self):
        arguments = ["bench", "--device", 1, "-e", 8, "--against", "ODDITY=twins", *QUICK]
        self.refuses("listen returned", *arguments, ODDITY="aliases")

    def test_figures_agree_with_a_known_delay(self):
        """Each send sleeps for 2 ms, so that is the least latency, and 500 messages a second the most."""
        (row,) = self.json("bench", "-b", 4000, "-e", 4000, "--time", 5, "--rounds", 1, ODDITY="slow")[
            "sizes"
        ]
        self.assertGreaterEqual(row["latency"]["results"][0]["medianMicroseconds"], 2000)
        self.assertTrue(0 < row["oneWay"]["results"][0]["gigabytesPerSecond"] <= 0.002)
        self.assertTrue(0 < row["bothWays"]["results"][0]["gigabytesPerSecond"] <= 0.004)

    def test_wrong_bytes_fail_the_run_unless_checking_is_off(self):
        arguments = ["bench", "-b", "1K", "-e", "1K", "--connections", 3, "--depth", 5, *QUICK]
        (row,) = self.json(*arguments, ODDITY="corrupt", status=1)["sizes"]
        wrong = [row[column]["results"][0]["wrongBytes"] for column in ["latency", "oneWay", "bothWays"]]
        self.assertEqual(wrong, [2 * 5, 3 * 5, 2 * 3 * 5])
        self.assertIn("N/A", self.text(*arguments, "-c", 0, ODDITY="corrupt"))

    def test_against_a_plugin_with_a_setting(self):
        rival = ["--against", ODD_PLUGIN, "--against", "ODDITY=slow"]
        arguments = ["bench", "-b", "1K", "-e", "1K", *QUICK, *rival]
        report = self.json(*arguments)
        self.assertEqual(
            [(one["name"], one["settings"]) for one in report["plugins"]],
            [("UCX", []), ("Odd", ["ODDITY=slow"])],
        )
        ours, theirs = report["sizes"][0]["latency"]["results"]
        self.assertGreaterEqual(theirs["medianMicroseconds"], 2000)
        self.assertAlmostEqual(theirs["ratio"], theirs["medianMicroseconds"] / ours["medianMicroseconds"])
        ours, theirs = report["sizes"][0]["oneWay"]["results"]
        self.assertAlmostEqual(theirs["ratio"], ours["gigabytesPerSecond"] / theirs["gigabytesPerSecond"])
        self.assertIn("ratio to Odd", self.text(*arguments))

    def test_the_suite(self):
        report = self.json("bench", "--suite", "--against", "NCCL_NET_UCX_FLOWS=1", "-c", 0, *QUICK)
        self.assertEqual([one["name"] for one in report["plugins"]], ["UCX", "UCX", "bare"])
        self.assertEqual([row["name"] for row in report["rows"]][9:], ["hol-8"])
        nine = report["rows"][:9]
        eight = [row for row in nine if row["name"] != "stream-4k"]
        for member, rows, count in [("geometricMeans", nine, 9), ("geometricMeansWithoutStream4k", eight, 8)]:
            self.assertEqual(len(report[member]), 2)
            for other, mean in enumerate(report[member], 1):
                self.assertAlmostEqual(
                    mean, math.prod(row["results"][other]["ratio"] for row in rows) ** (1 / count)
                )

    def test_a_ping_pong_beside_streams(self):
        """Each large send sleeps for 2 ms, on the thread that the small ones need."""
        report = self.json("bench", "--rows", "hol", "-c", 0, *QUICK, ODDITY="slow")
        (row,) = report["rows"]
        self.assertEqual((row["bytes"], row["streams"]), (8, {"bytes": 512 << 10, "connections": 4}))
        self.assertGreaterEqual(row["results"][0]["p99Microseconds"], 1000)
        self.assertTrue(0 < row["results"][0]["streamGigabytesPerSecond"] <= (512 << 10) / 0.002 / 1e9)
        self.assertEqual(report["geometricMeans"] + report["geometricMeansWithoutStream4k"], [])

    def test_the_streams_beside_a_ping_pong_are_checked(self):
        arguments = ["bench", "--rows", "hol-8", *QUICK]
        self.assertRegex(self.text(*arguments), r"\nhol-8 .* us .*\n# +beside +stream 512 KiB x 4 +GB/s")
        self.json(*arguments, "--memory", "cuda", **self.stand_in_gpu())
        ours, bare = self.json(*arguments, ODDITY="corrupt", status=1)["rows"][0]["results"]
        self.assertGreaterEqual(ours["wrongBytes"], 4 * 8)
        self.assertEqual(bare["wrongBytes"], 0)

    def test_some_rows(self):
        output = self.text("bench", "--rows", "PING, stream-4k", *QUICK)
        rows = [line.split()[0] for line in output.splitlines() if not line.startswith("#")]
        self.assertEqual(rows, ["ping-8", "ping-4k", "ping-64k", "ping-512k", "stream-4k"])
        self.assertRegex(output, r"(?s)UCX +bare +ratio.*geometric mean +\d")
        self.assertNotIn("bare", self.text("bench", "--rows", "ping-8", "--no-bare", *QUICK))

    def test_a_summary_of_runs(self):
        rows = "ping-8,ping-4k,stream-4k,hol-8"
        report = self.json("bench", "--rows", rows, "--against-device", "lo", "-c", 0, *QUICK)
        report["geometricMeansWithoutStream4k"] = [1, 0.5]
        files = [self.folder / f"{run}.json" for run in range(3)]
        for file, ratio in zip(files, [4, 1, 1.5]):
            report["rows"][2]["results"][0]["gigabytesPerSecond"] = 10 * ratio
            for row, ratios in zip(report["rows"], [(2, 0.25), (0.5, 1), (ratio, 9), (7, 0.125)]):
                row["results"][1]["ratio"], row["results"][2]["ratio"] = ratios
            file.write_text(json.dumps(report))
        summary = ROOT / "scripts/bench-summary"
        output = self.text(*files, command=summary)
        for pattern in [
            r"^- Relative to UCX\(2\), the worst row is `ping-4k`, at 0\.500 .* without `stream-4k`.* is 1\.00 ",
            r"Relative to bare, the worst row is `hol-8`, at 0\.125 .* is 0\.500 ",
            r"UCX \| UCX\(2\) \| bare \| Speed relative to UCX\(2\) \| Speed relative to bare \|",
            r"\| stream-4k \| GB/s \| 15\.0 \|.* 1\.50 \(1\.00–4\.00\) \| 9\.00 ",
            r"\| streams of hol-8 \| GB/s \|",
            r"\| geometric mean [| ]* 1\.00 \S+ \| 0\.500 ",
        ]:
            self.assertRegex(output, pattern)
        files[1].write_text("[]")
        self.assertIn("1.json is not the output", self.finish(self.start(*files, command=summary), 1)[1])

    def test_cuda_memory(self):
        report = self.json(
            "bench", "-b", 1, "-e", "64K", "-f", 256, "--memory", "cuda", *QUICK, **self.stand_in_gpu()
        )
        self.assertEqual([row["bothWays"]["results"][0]["wrongBytes"] for row in report["sizes"]], [0, 0, 0])

    def test_buffers_beyond_the_machine_are_refused(self):
        self.refuses("buffers would take.*lower -e", "bench", "-e", "1G", "--connections", 4096)

    def test_a_failure_keeps_the_rows_before_it(self):
        report = self.json("bench", "-e", "1K", "-f", 128, *QUICK, ODDITY="crash", status=1)
        self.assertEqual([row["bytes"] for row in report["sizes"]], [8])

    def test_a_batch_script_is_not_a_launch(self):
        self.assertTrue(
            self.json("bench", "-e", 8, *QUICK, SLURM_PROCID=0, SLURM_NTASKS=8, SLURM_JOB_ID=1)["sizes"]
        )
