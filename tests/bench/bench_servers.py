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

KILLS, NODES, IDLE_SECONDS = 5, 10000, 15


def leader_of(servers: list[Agent]) -> Agent:
    return until("one leads", lambda: [one for one in servers if one.api("/v1/status/leader") == one.rpc_address])[0]


def failover(cluster: Cluster) -> None:
    servers: list[Agent] = []
    for _ in range(3):
        others = json.dumps([f"{HOST}:{each.ports[2]}" for each in servers])
        config = f"server {{\nenabled = true\nbootstrap_expect = 3\nretry_join = {others}\n}}"
        servers.append(cluster.add("server", config))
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
def fleet(server: Agent, nodes: int, *flags: str) -> Iterator["subprocess.Popen[str]"]:
    command = [f"{ORCH}-fleet", "--servers", server.rpc_address, "--nodes", str(nodes), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def idle_fleet(cluster: Cluster) -> None:
    server, began = cluster.server(), time.monotonic()
    with fleet(server, NODES):
        joined, before = time.monotonic() - began, cpu_seconds(server.process.pid)
        time.sleep(IDLE_SECONDS)
        share = 100 * (cpu_seconds(server.process.pid) - before) / IDLE_SECONDS
        print(f"servers: {NODES} simulated nodes join in {joined:.1f} s, and then cost {share:.1f}% of a core")


def vanishing_fleet(cluster: Cluster) -> None:
    server = cluster.server('min_heartbeat_ttl = "5s"\nheartbeat_grace = "5s"\nmax_heartbeats_per_second = 700')
    delays: list[float] = []

    def place_jobs_until_running(count: int) -> None:
        while server.api("/v1/job/bulk/summary")["Summary"]["g"]["Running"] != count:
            name, began = f"probe{len(delays)}", time.monotonic()
            server.api("/v1/jobs", job(name, "true"))
            until("it is placed", lambda: server.allocs(name), step=0.001)
            delays.append(1000 * (time.monotonic() - began))
            time.sleep(0.02)

    with fleet(server, 500, "--run"), fleet(server, 3000, "--run", "--first", "500") as most:
        server.api("/v1/jobs", job("bulk", "true", 35000, "service", cpu=3000))
        until("all run", lambda: server.api("/v1/job/bulk/summary")["Summary"]["g"]["Running"] == 35000)
        most.send_signal(signal.SIGSTOP)
        place_jobs_until_running(5000)
        most.send_signal(signal.SIGCONT)
        place_jobs_until_running(35000)
    print(f"servers: while 3000 of 3500 nodes vanish and return, a new job is placed in "
          f"{statistics.median(delays):.0f} ms (the median of {len(delays)}; at most {max(delays):.0f} ms)")


for measure in (failover, idle_fleet, vanishing_fleet):
    scratch = Cluster()
    try:
        measure(scratch)
    finally:
        scratch.close()
