"""Runs every check of style: lint.py BUILD_FOLDER [FILE...]. With no file it checks the whole tree."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layers

ROOT = Path(__file__).resolve().parents[2]
PLACES = [".ci", "core", "dev", "examples", "plugins", "sdk", "tests"]
MAX_LINES = 600


def files_under(names: list[str]) -> list[Path]:
    paths = [(ROOT / name).resolve() for name in names]
    found = [each for path in paths for each in (path, *path.rglob("*")) if each.is_file()]
    return sorted(each.relative_to(ROOT) for each in found if "__pycache__" not in each.parts)


def language(path: Path) -> str:
    if path.suffix:
        return {".c": "c", ".h": "c", ".js": "js", ".py": "python", ".sh": "shell"}.get(path.suffix, "")
    with path.open("rb") as file:
        first = file.readline()
    if not first.startswith(b"#!"):
        return ""
    return "python" if b"python" in first else "shell"


def complaints(command: list[str], files: list[Path]) -> list[str]:
    if not files:
        return []
    done = subprocess.run([*command, *files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return [done.stdout.rstrip() or f"{command[0]} failed"] if done.returncode else []


def tidy(build: Path, files: list[Path]) -> list[str]:
    """A source that several targets share is checked once."""
    commands = {Path(each["file"]): each for each in json.loads((build / "compile_commands.json").read_text())}
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy/compile_commands.json").write_text(json.dumps(list(commands.values())))
    # clang 14 takes a variable that is there for its cleanup for unused. The compiler's own check remains.
    quiet = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-unused-variable"]
    command = ["clang-tidy", "--quiet", "-p", str(build / "tidy"), *quiet]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda file: complaints(command, [file]), [f for f in files if ROOT / f in commands])
    return [complaint for result in results for complaint in result]


def page_checks(build: Path, files: list[Path]) -> list[str]:
    """Runs tsc and eslint, which it installs in the build's folder at the versions of package-lock.json."""
    if not files:
        return []
    tools, here = build / "npm", Path(__file__).parent
    tools.mkdir(exist_ok=True)
    for name in ("package.json", "package-lock.json", "eslint.config.mjs"):
        shutil.copy(here / name, tools)
    installed, lock = tools / "node_modules/installed.json", (here / "package-lock.json").read_text()
    if not installed.exists() or installed.read_text() != lock:
        if failure := complaints(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"], [tools]):
            return failure
        installed.write_text(lock)
    programs = tools / "node_modules/.bin"
    return (complaints([f"{programs}/tsc", "--project"], [Path("core/cmd/orch/ui/tsconfig.json")])
            + complaints([f"{programs}/eslint", "--max-warnings=0", f"--config={tools}/eslint.config.mjs"], files))


def too_long(files: list[Path]) -> list[str]:
    lengths = {file: len(file.read_bytes().splitlines()) for file in files}
    return [f"{file}: {count} lines, over {MAX_LINES}" for file, count in lengths.items() if count > MAX_LINES]


def main(build: Path, names: list[str]) -> int:
    os.chdir(ROOT)
    if absent := [name for name in names if not (ROOT / name).exists()]:
        sys.exit(f"lint: no such file: {' '.join(absent)}")
    files = files_under(names or PLACES)
    c, js, python, shell = ([f for f in files if language(f) == wanted] for wanted in ("c", "js", "python", "shell"))
    checks = {
        "clang-format": lambda: complaints(["clang-format", "--dry-run", "--Werror"], c),
        "flake8": lambda: complaints(["flake8"], python),
        "shellcheck": lambda: complaints(["shellcheck", "--external-sources"], shell),
        "tsc and eslint": lambda: page_checks(build, js),
        "layers": lambda: [each for file in c for each in layers.violations(ROOT, file)],
        "file lengths": lambda: too_long(c + js + python + shell),
        "clang-tidy": lambda: tidy(build, c),
    }
    failed = False
    for name, check in checks.items():
        found = check()
        print(*found, f"{'FAIL' if found else 'ok  '}  {name}", sep="\n", flush=True)
        failed = failed or bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
