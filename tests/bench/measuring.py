"""What the benchmarks share."""

import contextlib
import ctypes
import http.client
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Iterator, Union

from harness import ORCH, Agent, Cluster
from servers import await_voters, raft_address


def cpu_seconds(*pids: int) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def exact_cpu_seconds(agent: Agent) -> float:
    """Of all the agent's threads, and not rounded to ticks."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(agent.process.pid, ctypes.byref(clock)) == 0, "the agent has ended"
    return time.clock_gettime(clock.value)


def settle(agent: Agent, timeout: float = 30, step: float = 0.5, idle: float = 0.03) -> None:
    """Waits until the agent uses less than the part `idle` of a core for one step, or for as long as is allowed."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        before = exact_cpu_seconds(agent)
        time.sleep(step)
        if exact_cpu_seconds(agent) - before < idle * step:
            return


def send_all(server: Agent, requests: list[tuple[str, Any]], lanes: int = 8) -> None:
    """PUTs each body to its path, over several connections."""
    def send(lane: int) -> None:
        with contextlib.closing(http.client.HTTPConnection(server.host, server.ports[0], timeout=60)) as connection:
            for path, body in requests[lane::lanes]:
                connection.request("PUT", path, json.dumps(body).encode(), {"X-Nomad-Token": server.token})
                response = connection.getresponse()
                answer = response.read()
                assert response.status == 200, f"{path}: HTTP {response.status}: {answer[:200]!r}"

    with ThreadPoolExecutor(lanes) as pool:
        list(pool.map(send, range(lanes)))


def counted_in(server: Agent, name: str, *states: str) -> int:
    return sum(group[state] for group in server.api(f"/v1/job/{name}/summary")["Summary"].values() for state in states)


def with_groups(body: dict[str, Any], count: int, unlike: bool = False) -> dict[str, Any]:
    """Repeats a job's group. Unlike ones each ask for another amount of memory."""
    groups = [json.loads(json.dumps({**body["Job"]["TaskGroups"][0], "Name": f"g{n}"})) for n in range(count)]
    for number, group in enumerate(groups if unlike else []):
        group["Tasks"][0]["Resources"]["MemoryMB"] += number
    return {"Job": {**body["Job"], "TaskGroups": groups}}


def three_servers(cluster: Cluster, settings: str = "", top: Union[str, list[str]] = "") -> list[Agent]:
    """`top` is for all of them, or has one entry for each."""
    servers: list[Agent] = []
    for own in [top] * 3 if isinstance(top, str) else top:
        others = json.dumps([raft_address(each) for each in servers])
        config = f"server {{\nenabled = true\nbootstrap_expect = 3\nretry_join = {others}\n{settings}\n}}"
        servers.append(cluster.add("server", own + config))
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
