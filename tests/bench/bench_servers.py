"""How long a killed leader stops writes, and what 10,000 idle nodes cost a leader."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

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


def idle_fleet(cluster: Cluster) -> None:
    server, began = cluster.server(), time.monotonic()
    command = [f"{ORCH}-fleet", "--servers", server.rpc_address, "--nodes", str(NODES)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as fleet:
        try:
            assert fleet.stdout and fleet.stdout.readline() == "ready\n"
            joined, before = time.monotonic() - began, cpu_seconds(server.process.pid)
            time.sleep(IDLE_SECONDS)
            share = 100 * (cpu_seconds(server.process.pid) - before) / IDLE_SECONDS
            print(f"servers: {NODES} simulated nodes join in {joined:.1f} s, and then cost {share:.1f}% of a core")
        finally:
            fleet.terminate()


for measure in (failover, idle_fleet):
    scratch = Cluster()
    try:
        measure(scratch)
    finally:
        scratch.close()
