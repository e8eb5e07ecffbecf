"""What the harness holds against a test, beside its assertions."""

import unittest

from harness import Cluster

KILLED_AT_EXIT = "==6533==Unable to get registers from thread 6485.\n"
LEAK = "==6485==ERROR: LeakSanitizer: detected memory leaks\n"


class Sanitizers(unittest.TestCase):
    def test_a_report_fails_a_test_and_a_leak_check_that_was_cut_short_does_not(self):
        for text, is_problem in ("", False), (KILLED_AT_EXIT * 2, False), (LEAK, True), (KILLED_AT_EXIT + LEAK, True):
            cluster = Cluster()
            cluster.write("sanitizer.6485", text)
            self.assertEqual(cluster.close(), [text] * is_problem)
