#!/usr/bin/env python3
"""Checks the links of every Markdown file, and the length of the manual."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
PAGES = [
    *ROOT.glob("*.md"),
    *(page for top in ["docs", "packaging", "src", "test"] for page in ROOT.glob(f"{top}/**/*.md")),
]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:i].count(name)}".removesuffix("-0") for i, name in enumerate(names)}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


class Docs(unittest.TestCase):
    maxDiff = None

    def test_every_relative_link_leads_somewhere(self):
        links = [
            (page, link) for page in PAGES for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
        ]
        self.assertGreater(len(links), 100)
        broken = [
            f"{page.relative_to(ROOT)}: {link}" for page, link in links if not leads_somewhere(page, link)
        ]
        self.assertEqual(broken, [])

    def test_the_manual_has_at_most_15000_words(self):
        words = {page.name: len(page.read_text(encoding="utf-8").split()) for page in MANUAL}
        self.assertLessEqual(sum(words.values()), 15_000, words)


if __name__ == "__main__":
    unittest.main()
