"""Checks who includes whom: a folder of core/ sees only lower rows, and plugins see only the SDK."""

import re
from pathlib import Path
from typing import Iterator, Optional

ROWS = [
    ["base", "shim", "ui"],
    ["model", "tls"],
    ["hcl", "consensus", "rpc", "http"],
    ["state", "jobspec", "config", "plugin", "template", "fetch", "link", "dns", "acl"],
    ["scheduler"],
    ["broker"],
    ["server", "client"],
    ["api"],
    ["agent"],
    ["cli"],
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
    folder, other = source.parts[1], target.parts[1]
    if folder != other and ROW_OF.get(other, len(ROWS)) >= ROW_OF.get(folder, len(ROWS)):
        return f"{other} is not in a row below {folder}"
    return None


def violations(root: Path, source: Path) -> Iterator[str]:
    """What is wrong with one C file, whose path is relative to the root."""
    if source.parts[0] == "core" and source.parts[1] not in ROW_OF:
        yield f"{source}:1: core/{source.parts[1]} has no row in tests/lint/layers.py"
    for number, line in enumerate((root / source).read_text().splitlines(), 1):
        if (match := INCLUDE.match(line)) and (target := resolve(root, source, match[1])):
            if reason := objection(source, target):
                yield f"{source}:{number}: includes {target}, but {reason}"
