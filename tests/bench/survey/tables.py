"""Reads the tables of routes and of the log's commands from the source, so that the survey cannot forget a new one."""

import re
from pathlib import Path

CORE = Path(__file__).resolve().parents[3] / "core"


def routes() -> list[str]:
    """Such as "GET /v1/job/*"."""
    names = dict(re.findall(r'#define (API_\w+) "([^"]+)"', (CORE / "api/request/route.h").read_text()))
    source = "".join(path.read_text() for path in sorted(CORE.glob("api/**/*.c")))
    rows = re.findall(r'\{"(GET|PUT|DELETE)",\s+(?:"([^"]+)"|(\w+)),\s+ON_', source)
    assert len(rows) == len(re.findall(r",\s+ON_\w+,\s+\"", source)), "a route's row has a form that is not understood"
    return [f"{method} {path or names[name]}" for method, path, name in rows]


def commands() -> list[str]:
    return re.findall(r"^\s+COMMAND\((\w+), \d+,", (CORE / "state/command.h").read_text(), re.MULTILINE)
