"""nccl-ucx bench --scale, with few ranks."""

from support import QUICK, CommandTest


class Scale(CommandTest):
    def test_costs_beside_a_plugin_that_wastes_known_amounts(self):
        """odd_plugin.cpp says what "greedy" takes beyond the plugin under test."""
        arguments = ["bench", "--scale", "--ranks", 2, "--against", "ODDITY=greedy", *QUICK]
        report = self.json(*arguments, ODDITY="none", patience=170)
        self.assertEqual(report["ranks"], 2)
        costs = {row["name"]: row["values"] for row in report["scale"]}
        self.assertEqual(
            " ".join(costs),
            "set-up ping-alone ping-beside-idle descriptors memory idle-cpu communicator late-peak late-rest "
            "all-to-all-peak all-to-all-rest peer-descriptors peer-ports mesh-set-up",
        )
        for name in costs.keys() - {"idle-cpu"}:
            self.assertGreater(costs[name][0], 0, name)
        # The bench's own buffers take 8 MiB in each rank.
        self.assertLess(costs["all-to-all-rest"][0], 8)
        for name, waste, tolerance in [
            ("communicator", 16, 2),
            ("late-rest", 16, 8),
            ("late-peak", 16 + 128, 48),
            ("all-to-all-rest", 16, 8),
            ("all-to-all-peak", 16 + 128, 48),
            ("peer-descriptors", 2 * 20, 10),
            ("peer-ports", 20, 8),
        ]:
            plain, greedy = costs[name]
            self.assertAlmostEqual(greedy - plain, waste, delta=tolerance, msg=name)
