"""Links within README.md and the manual must lead to a file, and to one of its headings."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def local_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"\w+:", target)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.is_file() and anchor in anchors(target) if anchor else target.exists()


class Links(unittest.TestCase):
    def test_each_link_leads_to_a_file_and_a_heading(self):
        links = [(page, link) for page in PAGES for link in local_links(page)]
        self.assertGreater(len(links), 200)
        self.assertEqual([f"{page.name}: {link}" for page, link in links if not resolves(page, link)], [])

    def test_a_missing_file_or_heading_is_noticed(self):
        for link in ("docs/nothing.md", "docs/nothing.md#limits", "docs/tutorial.md#nothing", "#nothing"):
            self.assertFalse(resolves(ROOT / "README.md", link), link)

    def test_the_readme_links_to_every_page(self):
        linked = {ROOT / link.partition("#")[0] for link in local_links(PAGES[0])}
        self.assertEqual([page.name for page in PAGES[1:] if page not in linked], [])


if __name__ == "__main__":
    unittest.main()
