"""A suite that ran no test shows as skipped, and each skipped test is counted with its reason."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT

SUPPORT = ROOT / "tests/support"
SUITE = """
import unittest
def lack(reason):
    raise unittest.SkipTest(reason)
{top}
class Tests(unittest.TestCase):
    def test_one(self):
        lack("it needs root")
    def test_two(self):
        {second}
"""
SUITES = {
    "none_can": SUITE.format(top="def setUpModule(): lack('there is no engine')", second="pass"),
    "each_skips": SUITE.format(top="", second="lack('it needs root')"),
    "one_passes": SUITE.format(top="", second="pass"),
    "one_fails": SUITE.format(top="", second="self.fail()"),
    "empty": "",
}


class Skips(unittest.TestCase):
    def test_suites_show_what_they_ran_and_the_count_has_every_reason(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        listing = 'add_test(in_c echo "skipped: it needs root\\n 2 SKIPPED TEST(S)")\n'
        for name, source in SUITES.items():
            (folder / f"{name}.py").write_text(source)
            listing += (f'add_test({name} "{sys.executable}" -B "{SUPPORT}/run_suite.py" {name})\n'
                        f"set_tests_properties({name} PROPERTIES SKIP_RETURN_CODE 77)\n")
        (folder / "CTestTestfile.cmake").write_text(listing)
        said = subprocess.run(["ctest"], cwd=folder, capture_output=True, text=True, check=False).stdout
        for name, verdict in zip(SUITES, ("Skipped", "Skipped", "Passed", "Failed", "Failed")):
            self.assertRegex(said, rf"{name} \W+{verdict}")
        count = subprocess.check_output([sys.executable, "-B", SUPPORT / "count_skipped.py", folder], text=True)
        self.assertEqual(count.splitlines(), [
            f"Tests skipped in {folder}: 8",
            "    5  it needs root (each_skips, in_c, one_fails, one_passes)",
            "    2  there is no engine (none_can)",
            "    1  no reason was given (in_c)",
        ])
