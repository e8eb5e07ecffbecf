"""Checks who includes whom: a folder of core/ sees only lower rows, and plugins see only the SDK."""

import re
from pathlib import Path
from typing import Iterator, Optional

ROWS = [
    ["base/data", "cmd/shim", "cmd/orch/ui"],
    ["base/os"],
    ["base/loop", "model/record"],
    ["model/job", "net/tls", "api/filter"],
    ["model/cluster", "lang/hcl", "server/raft", "net/rpc", "net/http"],
    ["lang/hcl/functions"],
    ["model/fit", "lang/jobspec", "lang/config", "lang/template", "net/tunnel", "net/dns", "api/acl"],
    ["state", "plugin/isolate", "plugin/process"],
    ["plugin/host"],
    ["plugin/check", "cmd/plugin-host"],
    ["plugin/interfaces"],
    ["scheduler"],
    ["broker"],
    ["client/lifecycle", "client/files", "client/uplink", "client/node"],
    ["client/store"],
    ["client/context"],
    ["client/environment"],
    ["client/checks", "client/secrets"],
    ["client/templates"],
    ["client/steps"],
    ["client/runner"],
    ["server", "client"],
    ["api/request"],
    ["api/routes", "api/operator_routes", "api/client_routes", "api/page_routes", "api/events", "api/volumes",
     "api/consul"],
    ["api/login"],
    ["api/router"],
    ["cmd/orch/agent", "cmd/orch/cli"],
    ["cmd/orch/job_commands"],
    ["cmd/orch/data_commands", "cmd/orch/cluster_commands"],
    ["cmd/orch"],
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def resolve(root: Path, source: Path, name: str) -> Optional[Path]:
    """The file of this project that an include names, relative to the root."""
    for base in (source.parent, "core", "sdk/include", "sdk", "plugins", "."):
        candidate = (root / base / name).resolve()
        if candidate.is_file() and candidate.is_relative_to(root):
            return candidate.relative_to(root)
    return None


def folder_of(source: Path) -> str:
    """Its folder, below core/."""
    return str(source.parent.relative_to("core"))


def objection(source: Path, target: Path) -> Optional[str]:
    """Why source may not include target, if it may not."""
    top, target_top = source.parts[0], target.parts[0]
    if target.is_relative_to("sdk/include"):
        return None
    if top == "sdk":
        return None if target_top == "sdk" else "sdk/ may include only sdk/"
    if top in ("plugins", "examples"):  # A plugin's folder is plugins/KIND/NAME, or examples/plugins/NAME.
        is_own = target.parts[:3] == source.parts[:3]
        return None if is_own else "a plugin may include only sdk/include and its own files"
    if top != "core":
        return None
    if target_top != "core":
        return f"core/ may not include {target_top}/"
    folder, other = folder_of(source), folder_of(target)
    if folder != other and ROW_OF.get(other, len(ROWS)) >= ROW_OF.get(folder, len(ROWS)):
        return f"{other} is not in a row below {folder}"
    return None


def violations(root: Path, source: Path) -> Iterator[str]:
    """What is wrong with one C file, whose path is relative to the root."""
    if source.parts[0] == "core" and folder_of(source) not in ROW_OF:
        yield f"{source}:1: core/{folder_of(source)} has no row in tests/lint/layers.py"
    for number, line in enumerate((root / source).read_text().splitlines(), 1):
        if (match := INCLUDE.match(line)) and (target := resolve(root, source, match[1])):
            if reason := objection(source, target):
                yield f"{source}:{number}: includes {target}, but {reason}"
