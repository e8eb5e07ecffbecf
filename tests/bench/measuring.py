"""What the benchmarks share."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Callable, Iterator

from harness import ORCH, Agent, Cluster
from servers import await_voters, raft_address


def cpu_seconds(*pids: int) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def three_servers(cluster: Cluster, settings: str = "", top: str = "") -> list[Agent]:
    servers: list[Agent] = []
    for _ in range(3):
        others = json.dumps([raft_address(each) for each in servers])
        config = f"server {{\nenabled = true\nbootstrap_expect = 3\nretry_join = {others}\n{settings}\n}}"
        servers.append(cluster.add("server", top + config))
    await_voters(servers)
    return servers


@contextlib.contextmanager
def fleet(server: Agent, numbers: range, *flags: str, per_process: int = 250) -> Iterator[list[subprocess.Popen[str]]]:
    """Simulated nodes. They are in several processes, since one that has to close thousands of connections keeps all
    its nodes waiting. They yield to the servers, since real nodes have processors of their own."""
    with contextlib.ExitStack() as stack:
        processes = []
        for first in numbers[::per_process]:
            command = ["nice", "-n19", f"{ORCH}-fleet", "--servers", server.rpc_address, "--first", str(first),
                       "--nodes", str(min(per_process, numbers.stop - first)), *flags]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            assert process.stdout and process.stdout.readline() == "ready\n"
            processes.append(process)
        yield processes


def run_chosen(*measures: Callable[[Cluster], None]) -> None:
    """Runs those that the command line names, or else all, each in a cluster of its own."""
    by_name = {measure.__name__: measure for measure in measures}
    for name in sys.argv[1:] or by_name:
        cluster = Cluster()
        try:
            by_name[name](cluster)
        finally:
            problems = cluster.close()
        assert not problems, "\n".join(problems)
