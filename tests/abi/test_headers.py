"""The SDK's headers stand alone, and keep every layout, signature and constant of each released ABI.

A release's headers are copied to a folder here, named for its version, and never change again.
"""

import difflib
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CURRENT = HERE.parents[1] / "sdk/include"
MAY_CHANGE = {"ORCH_ABI_MINOR", "ORCH_PLUGIN_HEAD"}


def questions(headers):
    """A C++ program that prints the offset and type of each member, and each constant, that these headers have."""
    files = sorted((headers / "orch").glob("*.h"))
    text = re.sub(r"/\*.*?\*/", "", "".join(each.read_text() for each in files), flags=re.S)
    lines = []
    for struct, body in re.findall(r"struct (Orch\w+) \{(.*?)\n\}", text, re.S):
        for declaration in filter(str.strip, body.split(";")):
            match = re.search(r"\(\*(\w+)\)\s*\(", declaration) or re.search(r"(\w+)(\[\w+\])?\s*$", declaration)
            member = match[1]
            lines.append(f'"{struct}.{member} " << offsetof({struct}, {member}) << " " '
                         f"<< typeid(decltype({struct}::{member})*).name()")
    enumerators = re.findall(r"\bORCH_\w+", "".join(re.findall(r"enum Orch\w+ \{(.*?)\}", text, re.S)))
    macros = set(re.findall(r"#define (ORCH_\w+) ", text)) - MAY_CHANGE
    lines += [f'"{name} " << {name}' for name in [*enumerators, *sorted(macros)]]
    includes = "".join(f'#include "orch/{each.name}"\n' for each in files)
    statements = "".join(f"std::cout << {line} << std::endl;\n" for line in lines)
    return f"#include <iostream>\n#include <typeinfo>\n{includes}int main() {{\n{statements}}}\n"


def answers(program, headers):
    with tempfile.TemporaryDirectory() as folder:
        built = subprocess.run(["c++", "-x", "c++", f"-I{headers}", "-o", f"{folder}/ask", "-"], input=program,
                               text=True, capture_output=True)
        return (built.stderr if built.returncode else subprocess.check_output(f"{folder}/ask", text=True)).splitlines()


def changes(released, current):
    program = questions(released)
    promised = answers(program, released)
    assert "ORCH_ABI_MAJOR 1" in promised, promised
    return [line for line in difflib.ndiff(promised, answers(program, current)) if line[0] in "+-"]


class Headers(unittest.TestCase):
    def test_each_compiles_alone_as_c99_and_as_cpp(self):
        for compiler, *flags in (["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]):
            for header in (each.relative_to(CURRENT) for each in CURRENT.rglob("*.h")):
                with self.subTest(header=str(header), compiler=compiler):
                    subprocess.run([compiler, *flags, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only",
                                    f"-I{CURRENT}", "-"], input=f"#include <{header}>\n", text=True,
                                   check=True)

    def test_nothing_that_was_released_has_changed(self):
        releases = list(HERE.glob("1.*"))
        assert releases
        for released in releases:
            self.assertEqual(changes(released, CURRENT), [])

    def test_a_change_is_noticed_and_growth_is_allowed(self):
        with tempfile.TemporaryDirectory() as folder:
            def edited(*edits):
                shutil.copytree(HERE / "1.0", folder, dirs_exist_ok=True)
                for name, old, new in edits:
                    path = Path(folder, "orch", name)
                    assert old in path.read_text()
                    path.write_text(path.read_text().replace(old, new))
                return "\n".join(changes(HERE / "1.0", Path(folder)))

            found = edited(("task.h", "const char *label;", "int added;\nconst char *label;"),
                           ("abilities.h", "run_id, int signal)", "run_id, long signal)"),
                           ("call.h", "ORCH_FAILED,", "ORCH_ADDED, ORCH_FAILED,"))
            assert all(name in found for name in ("OrchPort.label", "OrchSignal.signal", "ORCH_INVALID")), found
            assert edited(("task.h", "} OrchTask;", "int added;\n} OrchTask;")) == ""
