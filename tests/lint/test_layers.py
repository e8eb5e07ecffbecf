"""The check of layers objects to what the architecture forbids, and to nothing else."""

import tempfile
import unittest
from pathlib import Path

import layers

HEADERS = ["core/base/data/a.h", "core/model/job/a.h", "core/net/rpc/a.h", "core/api/routes/a.h",
           "sdk/include/orch/a.h", "plugins/b.h",
           "plugins/drivers/one/a.h", "sdk/util/a.h"]


def check(source: str, include: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name in [*HEADERS, source]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"#include {include}\n")
        return list(layers.violations(root, Path(source)))


class Layers(unittest.TestCase):
    def test_lower_rows_the_same_folder_and_the_sdk_are_allowed(self):
        for include in ('"base/data/a.h"', '"model/job/a.h"', "<orch/a.h>", "<stdio.h>"):
            self.assertEqual(check("core/lang/hcl/x.c", include), [])
        self.assertEqual(check("plugins/drivers/x.c", "<orch/a.h>"), [])

    def test_the_same_row_and_higher_rows_are_refused_however_they_are_spelled(self):
        for include in ('"net/rpc/a.h"', '"api/routes/a.h"', "<api/routes/a.h>", '"../../api/routes/a.h"',
                        '"core/api/routes/a.h"'):
            self.assertIn("not in a row below lang/hcl", check("core/lang/hcl/x.c", include)[0])

    def test_plugins_and_core_do_not_see_each_other(self):
        self.assertIn("only sdk/", check("plugins/drivers/x.c", '"../../core/base/data/a.h"')[0])
        self.assertIn("only sdk/", check("sdk/include/orch/x.h", '"base/data/a.h"')[0])
        self.assertIn("may not include plugins/", check("core/api/routes/x.c", '"../../../plugins/b.h"')[0])

    def test_a_plugin_sees_neither_another_nor_the_inside_of_the_library(self):
        self.assertEqual(check("plugins/drivers/one/launcher/x.c", '"drivers/one/a.h"'), [])
        for include in ('"drivers/one/a.h"', '"../one/a.h"', '"b.h"', '"util/a.h"'):
            self.assertIn("its own files", check("plugins/drivers/two/x.c", include)[0])

    def test_a_new_folder_needs_a_row(self):
        self.assertIn("has no row", check("core/new/x.c", "<stdio.h>")[0])


if __name__ == "__main__":
    unittest.main()
