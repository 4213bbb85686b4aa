#!/usr/bin/env python3
"""Holds the includes of src/ against the table of folders in docs/dev/design.md."""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def includes():
    """Each pair of a source file and a header of ours that it includes, relative to the root."""
    for file in sorted([*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]):
        for name in re.findall(r'^#include "(.+)"', file.read_text(), re.M):
            yield file.relative_to(ROOT), Path("include" if name.startswith("nccl/") else "src", name)


class Includes(unittest.TestCase):
    def test_they_point_down_the_table(self):
        layout = (ROOT / "docs/dev/design.md").read_text().split("## Layout")[1].split("\n## ")[0]
        rows = re.findall(r"^\| (`.*?) \|", layout, re.M)
        row_of = {Path(folder): i for i, row in enumerate(rows) for folder in re.findall("`(.*?)`", row)}
        pairs = [(file, header) for file, header in includes() if file.parent != header.parent]
        self.assertGreater(len(pairs), 100)
        self.assertEqual({path.parent for pair in pairs for path in pair} - row_of.keys(), set())
        upward = [
            f"{file}: {header}" for file, header in pairs if row_of[header.parent] <= row_of[file.parent]
        ]
        self.assertEqual(upward, [])

    def test_no_two_modules_of_the_command_need_each_other(self):
        order = graphlib.TopologicalSorter()
        for file, header in includes():
            if file.is_relative_to("src/cli") and file.with_suffix("") != header.with_suffix(""):
                order.add(file.with_suffix(""), header.with_suffix(""))
        order.prepare()  # raises CycleError, which lists them


if __name__ == "__main__":
    unittest.main()
