"""Reads the programs and plugins of a build, and names each defence that one lacks."""

import re
import subprocess
import sys
from pathlib import Path

ALWAYS = {
    "position independence": r"Type:\s+DYN",
    "read-only relocations": r"GNU_RELRO",
    "binding at start": r"\(FLAGS_1\).*NOW",
    "a stack that cannot be executed": r"GNU_STACK.* RW ",
}
# These leave a trace only in code that has buffers, which the smallest plugins do not.
FORTIFIED = {"the stack protector": r"__stack_chk_fail", "fortified calls": r"__\w+printf_chk"}
# These stay beside each task, or run in an empty image.
STATIC = ["libexec/orch/orch-shim", "lib/orch/plugins/orch-exec-launcher", "lib/orch/plugins/orch-docker-holder"]


def main(readelf: str, build: str, *flags: str) -> int:
    programs = [Path(build, "bin/orch"), Path(build, "lib/orch/plugins/orch-fetch"),
                *Path(build, "libexec/orch").glob("orch-*")]
    plugins = list(Path(build, "lib").rglob("*.so"))
    assert len(programs) > 1 and plugins, "the build has no helper programs, or no plugins"
    faults = []
    for path in programs + plugins:
        text = subprocess.check_output([readelf, "-W", "-h", "-l", "-d", "-s", path], text=True, env={"LC_ALL": "C"})
        wanted = {**ALWAYS, **(FORTIFIED if "--fortified" in flags and path in programs else {})}
        faults += [f"{path} lacks {name}" for name, pattern in wanted.items() if not re.search(pattern, text)]
    for path in (Path(build, each) for each in STATIC if "--static" in flags):
        if b"INTERP" in subprocess.check_output([readelf, "-l", path]):
            faults.append(f"{path} is not static")
    print("\n".join(faults) or f"{len(programs)} programs and {len(plugins)} plugins are hardened")
    return bool(faults)


sys.exit(main(*sys.argv[1:]))
