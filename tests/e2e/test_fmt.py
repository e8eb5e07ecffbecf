"""`orch fmt`."""

import json
import os
import re

from harness import ClusterTest, ROOT

UNTIDY = '# ours\njob "web" {\ntype="batch"\n      priority =  60\n\n group "g" {\n\tcount= 2 # two\n}\n  }\n'
TIDY = '# ours\njob "web" {\n  type     = "batch"\n  priority = 60\n\n  group "g" {\n    count = 2 # two\n  }\n}\n'


class Formatting(ClusterTest):
    def test_only_the_spaces_between_tokens_change(self):
        for before, after in (
            (UNTIDY, TIDY),
            ("a=[for x in[1,2]:x*-1 if ! x]\n", "a = [for x in [1, 2] : x * -1 if !x]\n"),
            ("a = f ( { b=1 },{ },c [0] . d ... )\n", "a = f({ b = 1 }, {}, c[0].d...)\n"),
            ("a = b -1\n", "a = b - 1\n"),
            ("a = [b . 0 . 1, 1 . 0]\n", "a = [b.0. 1, 1. 0]\n"),
            ('a = "x  ${ b }$${ c } \\" %{ if d ~} e %{ endif }"\n', 'a = "x  ${b}$${ c } \\" %{if d~} e %{endif}"\n'),
            ('a=<<-EOT\n   "x  =  {\n  ${ b } # y\n EOT\nlong=1\n',
             'a    = <<-EOT\n   "x  =  {\n  ${b} # y\n EOT\nlong = 1\n'),
            ("a=1 # x\nété=222 // y\n\nb=3   /* z  */\n", "a   = 1   # x\nété = 222 // y\n\nb = 3 /* z  */\n"),
            ("long=1\na=[{\nb=2\n}]\nc=3", "long = 1\na = [{\n  b = 2\n}]\nc = 3"),
            ("", ""),
        ):
            assert self.cluster.cli("fmt", "-", stdin=before) == after
            assert self.cluster.cli("fmt", "-check", "-", stdin=after) == ""

    def test_a_job_means_the_same_afterwards(self):
        def meaning(text):
            said = self.cluster.cli("run", "-output", "-", stdin=text)
            return json.loads(said[re.search("^{", said, re.MULTILINE).start():])  # Warnings come first.

        for name in "every_block", "dynamic", "expressions", "templates":
            original = (ROOT / f"tests/jobfiles/{name}.nomad.hcl").read_text()
            assert meaning(self.cluster.cli("fmt", "-", stdin=original)) == meaning(original)

    def test_files_are_rewritten_in_place_unless_they_are_only_checked_or_do_not_parse(self):
        folder = self.cluster.dir
        (folder / "below").mkdir()
        for name in "a.nomad", "notes.txt", "below/b.hcl", "below/target":
            (folder / name).write_text(UNTIDY)
        (folder / "a.nomad").chmod(0o640)
        (folder / "link.hcl").symlink_to("below/target")
        (folder / "windows.hcl").write_bytes(b"a=1\r\nbb=2\r\n")
        (folder / "broken.hcl").write_text(UNTIDY + "group {")
        assert self.cluster.cli("fmt", "-check", "a.nomad", status=1) == "a.nomad\n"
        assert self.cluster.cli("fmt", "-write=false", "-list=false", "a.nomad") == TIDY
        assert (folder / "a.nomad").read_text() == UNTIDY
        assert "broken.hcl:10:7: this { is never closed" in self.cluster.cli("fmt", status=1)
        assert (folder / "broken.hcl").read_text() == UNTIDY + "group {"
        assert [(folder / name).read_text() for name in ("a.nomad", "below/target", "notes.txt", "below/b.hcl")] == \
            [TIDY, TIDY, UNTIDY, UNTIDY]
        assert os.stat(folder / "a.nomad").st_mode & 0o777 == 0o640 and (folder / "link.hcl").is_symlink()
        assert (folder / "windows.hcl").read_bytes() == b"a  = 1\r\nbb = 2\r\n"
        (folder / "broken.hcl").unlink()
        assert self.cluster.cli("fmt", "-recursive") == "./below/b.hcl\n"
        assert self.cluster.cli("fmt", "-recursive", "-check") == ""
