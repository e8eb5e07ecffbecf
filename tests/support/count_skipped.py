"""Counts the tests that the last run of ctest skipped, by reason: count_skipped.py BUILD_FOLDER

A test that is skipped prints "skipped: REASON", in any language. cmocka names one that gave no reason.
"""

import collections
import re
import sys
from pathlib import Path


def skips_in(log):
    """For each reason, how many tests of each suite gave it."""
    skips = collections.defaultdict(collections.Counter)
    _, *parts = re.split(r"^\d+/\d+ Test: (.+)$", log, flags=re.M)
    for suite, output in zip(parts[::2], parts[1::2]):
        reasons = re.findall(r"^skipped: (.+)$", output, re.M)
        by_cmocka = sum(map(int, re.findall(r"^ (\d+) SKIPPED TEST\(S\)$", output, re.M)))
        for reason in reasons + ["no reason was given"] * (by_cmocka - len(reasons)):
            skips[reason][suite] += 1
    return skips


def main(folder):
    skips = skips_in(Path(folder, "Testing/Temporary/LastTest.log").read_text(errors="replace"))
    print(f"Tests skipped in {folder}: {sum(suites.total() for suites in skips.values())}")
    for reason, suites in sorted(skips.items(), key=lambda item: -item[1].total()):
        print(f"{suites.total():5}  {reason} ({', '.join(sorted(suites))})")


if __name__ == "__main__":
    main(*sys.argv[1:])
