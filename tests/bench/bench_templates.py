"""How long a change to a service or a variable takes to reach the files of templates on another agent."""

import os
import statistics
import sys
import time
from pathlib import Path
from typing import Callable

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Agent, Cluster, job, until  # noqa: E402

ROUNDS, GOAL_MS = 30, 100
DATA = '{{ range nomadService "api" }}{{ .Tags }}{{ end }} {{ key "round" }}'


def start_readers(server: Agent, client: Agent, name: str, count: int) -> list[Path]:
    readers = job(name, "exec sleep 600", count, "service", cpu=1, memory=10)
    group = readers["Job"]["TaskGroups"][0]
    group["EphemeralDisk"] = {"SizeMB": 10}
    group["Tasks"][0]["LogConfig"] = {"MaxFiles": 1, "MaxFileSizeMB": 1}
    group["Tasks"][0]["Templates"] = [{"DestPath": "local/f", "EmbeddedTmpl": DATA, "ChangeMode": "noop"}]
    server.api("/v1/jobs", readers)
    until("the readers run", lambda: len(server.allocs(name, "running")) == count)
    return [client.data_dir / "alloc" / each["ID"] / group["Tasks"][0]["Name"] / "local/f"
            for each in server.allocs(name)]


def set_tag(server: Agent, tag: str) -> None:
    """The job is updated in place, so this goes by the scheduler, the service's node, and the log twice more."""
    api = job("api", "exec sleep 600", 1, "service")
    group = api["Job"]["TaskGroups"][0]
    group["Update"] = {"MaxParallel": 0}
    group["Services"] = [{"Name": "api", "Provider": "nomad", "Tags": [tag]}]
    server.api("/v1/jobs", api)


def set_key(server: Agent, value: str) -> None:
    server.api("/v1/var/consul", {"Items": {"round": value}})


def measure(what: str, server: Agent, change: Callable[[Agent, str], None], files: list[Path]) -> None:
    # The log's writes flush the disk, and would wait for whatever a build or the set-up has left unwritten.
    os.sync()
    times_ms = []
    for _ in range(ROUNDS):
        mark = os.urandom(8).hex()
        time.sleep(0.2)
        began = time.monotonic()
        change(server, mark)
        for path in files:
            until("the file has it", lambda: mark in path.read_text(), step=0.0005)
        times_ms.append((time.monotonic() - began) * 1000)
    print(f"templates: a change to {what} is in {len(files)} file(s) {statistics.median(times_ms):.1f} ms after its "
          f"request (the median of {ROUNDS}; at most {max(times_ms):.1f} ms)")
    assert max(times_ms) < GOAL_MS, f"the goal is under {GOAL_MS} ms"


def main() -> None:
    cluster = Cluster()
    try:
        server = cluster.server()
        client = cluster.client([server])
        set_key(server, "first")
        set_tag(server, "first")
        files: list[Path] = []
        for name, count in (("one", 1), ("many", 99)):
            files += start_readers(server, client, name, count)
            measure("a service", server, set_tag, files)
            measure("a variable", server, set_key, files)
    finally:
        cluster.close()


if __name__ == "__main__":
    main()
