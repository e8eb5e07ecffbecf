"""Runs one module of Python tests for ctest, as `python3 -m unittest -v MODULE` would.

It prints "skipped: REASON" for each test that did not run, and exits with 77 if none ran.
"""

import os
import re
import sys
import unittest

SKIPPED = 77


def names_in(suite):
    return [name for each in suite
            for name in (names_in(each) if isinstance(each, unittest.TestSuite) else [each.id()])]


def covered_by(skipped, names):
    """A skip in setUpModule or setUpClass is reported once, for all the tests below it."""
    fixture = re.fullmatch(r"setUp(?:Module|Class) \((.+)\)", skipped.id())
    return [name for name in names if name.startswith(fixture[1] + ".")] if fixture else [skipped.id()]


def main(module):
    sys.path.insert(0, os.getcwd())
    suite = unittest.defaultTestLoader.loadTestsFromName(module)
    names = names_in(suite)
    if not names:
        sys.exit(f"{module} has no tests")
    result = unittest.TextTestRunner(verbosity=2, warnings="default").run(suite)
    reasons = {name: reason for skipped, reason in result.skipped for name in covered_by(skipped, names)}
    for reason in reasons.values():
        print("skipped:", " ".join(reason.split()))
    if not result.wasSuccessful():
        return 1
    return SKIPPED if reasons.keys() >= set(names) else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
