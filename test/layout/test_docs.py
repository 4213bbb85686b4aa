#!/usr/bin/env python3
"""Checks the length of the manual."""

import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


class Docs(unittest.TestCase):
    def test_the_manual_has_at_most_15000_words(self):
        words = {page.name: len(page.read_text(encoding="utf-8").split()) for page in MANUAL}
        self.assertLessEqual(sum(words.values()), 15_000, words)


if __name__ == "__main__":
    unittest.main()
