"""How long a killed leader stops writes, what idle nodes cost a leader, and how it copes when most vanish."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import HOST, ORCH, Agent, Cluster, job, until  # noqa: E402

KILLS, NODES, NODES_PER_PROCESS, IDLE_SECONDS = 5, 10000, 250, 15


def leader_of(servers: list[Agent]) -> Agent:
    return until("one leads", lambda: [one for one in servers if one.api("/v1/status/leader") == one.rpc_address])[0]


def three_servers(cluster: Cluster, settings: str = "") -> list[Agent]:
    servers: list[Agent] = []
    for _ in range(3):
        others = json.dumps([f"{HOST}:{each.ports[2]}" for each in servers])
        config = f"server {{\nenabled = true\nbootstrap_expect = 3\nretry_join = {others}\n{settings}\n}}"
        servers.append(cluster.add("server", config))
    until("all are healthy", lambda: all(each.api("/v1/operator/autopilot/health") for each in servers))
    return servers


def failover(cluster: Cluster) -> None:
    servers = three_servers(cluster)
    gaps = []
    for number in range(KILLS):
        until("all are healthy", lambda: all(each.api("/v1/operator/autopilot/health") for each in servers))
        leader = leader_of(servers)
        follower = next(each for each in servers if each is not leader)
        leader.kill()
        began = time.monotonic()
        until("a write succeeds", lambda: follower.api("/v1/jobs", job(f"job{number}", "true")))
        gaps.append(time.monotonic() - began)
        leader.start()
    print(f"servers: a killed leader stops writes for {statistics.median(gaps):.2f} s "
          f"(the median of {KILLS}; at most {max(gaps):.2f} s)")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def fleet(server: Agent, numbers: range, *flags: str) -> Iterator[list["subprocess.Popen[str]"]]:
    """In several processes, since one that has to close thousands of connections keeps all its nodes waiting. They
    yield to the servers, since real nodes have processors of their own."""
    with contextlib.ExitStack() as stack:
        processes = []
        for first in numbers[::NODES_PER_PROCESS]:
            command = ["nice", "-n19", f"{ORCH}-fleet", "--servers", server.rpc_address, "--first", str(first),
                       "--nodes", str(NODES_PER_PROCESS), *flags]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            assert process.stdout and process.stdout.readline() == "ready\n"
            processes.append(process)
        yield processes


def idle_fleet(cluster: Cluster) -> None:
    leader, began = leader_of(three_servers(cluster)), time.monotonic()
    with fleet(leader, range(NODES)):
        joined, before = time.monotonic() - began, cpu_seconds(leader.process.pid)
        time.sleep(IDLE_SECONDS)
        share = 100 * (cpu_seconds(leader.process.pid) - before) / IDLE_SECONDS
        print(f"servers: {NODES} simulated nodes join in {joined:.1f} s, "
              f"and then cost the leader {share:.1f}% of a core")


def vanishing_fleet(cluster: Cluster) -> None:
    quick_heartbeats = 'min_heartbeat_ttl = "5s"\nheartbeat_grace = "5s"\nmax_heartbeats_per_second = 700'
    servers = three_servers(cluster, quick_heartbeats)
    leader = leader_of(servers)

    def terms() -> list[int]:
        return [each.api("/v1/agent/debug")["Raft"]["Term"] for each in servers]

    def running() -> int:
        return leader.api("/v1/job/bulk/summary")["Summary"]["g"]["Running"]

    def place_jobs_until_running(count: int, phase: str) -> None:
        delays: list[float] = []
        while running() != count:
            name, began = f"{phase}{len(delays)}", time.monotonic()
            leader.api("/v1/jobs", job(name, "true"))
            until("it is placed", lambda: leader.allocs(name), step=0.001)
            delays.append(1000 * (time.monotonic() - began))
            time.sleep(0.02)
        print(f"servers: while 3000 of 3500 nodes {phase}, a new job is placed in {statistics.median(delays):.0f} ms "
              f"(the median of {len(delays)}; at most {max(delays):.0f} ms)")

    with fleet(leader, range(500), "--run"), fleet(leader, range(500, 3500), "--run") as most:
        leader.api("/v1/jobs", job("bulk", "true", 35000, "service", cpu=3000))
        until("all run", lambda: running() == 35000)
        before = terms()
        for process in most:
            process.send_signal(signal.SIGSTOP)
        place_jobs_until_running(5000, "vanish")
        for process in most:
            process.send_signal(signal.SIGCONT)
        place_jobs_until_running(35000, "return")
        assert terms() == before, f"there was an election: the terms went from {before} to {terms()}"
        lost = leader.api("/v1/job/bulk/summary")["Summary"]["g"]["Lost"]
        assert lost == 30000, f"{lost} allocations were lost, so nodes that were alive were marked down"
    slowest = leader.api("/v1/agent/debug")["Loop"]["Slowest"][0]
    print(f"servers: there was no election, and the leader's longest turn took {1000 * slowest['Seconds']:.0f} ms "
          f"({1000 * slowest['CPUSeconds']:.0f} ms of processor time)")


MEASURES = {measure.__name__: measure for measure in (failover, idle_fleet, vanishing_fleet)}
for chosen in sys.argv[1:] or MEASURES:
    scratch = Cluster()
    try:
        MEASURES[chosen](scratch)
    finally:
        scratch.close()
