"""docs/architecture.md names files, folders and functions, which must not go stale."""

import re
import unittest
from pathlib import Path

import layers

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()


def find(path):
    return ROOT / path if path.split("/")[0] in ("core", "plugins", "sdk", "tests") else ROOT / "core" / path


class Architecture(unittest.TestCase):
    def test_each_file_that_it_names_exists(self):
        paths = re.findall(r"`([\w-]+/[\w/-]+\.(?:c|h|py))`", PAGE)
        self.assertGreater(len(paths), 30)
        self.assertEqual([path for path in paths if not find(path).is_file()], [])

    def test_the_way_of_a_job_starts_at_functions_of_their_files(self):
        rows = re.findall(r"^\| \d+ \|.*\| `(\S+)` \| `(\w+)` \|$", PAGE, re.MULTILINE)
        self.assertGreater(len(rows), 15)
        for path, function in rows:
            self.assertTrue(re.search(rf"^\w.*\b{function}\(", find(path).read_text(), re.MULTILINE), (path, function))

    def test_the_layout_names_every_folder(self):
        layout = PAGE[PAGE.index("## Layout"):PAGE.index("## How to add")]
        self.assertEqual([folder for folder in layers.ROW_OF if f"{Path(folder).name}/`" not in layout], [])


if __name__ == "__main__":
    unittest.main()
