"""A fleet on TLS, of 1,000 nodes or the given number, rides out the death of its leader."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from certificates import Authority  # noqa: E402
from harness import ORCH, Agent, Cluster, job, until  # noqa: E402
from servers import await_voters, leader_of, raft_address  # noqa: E402

NODES_PER_PROCESS = 250
# By default a new leader waits five minutes for a node, which would hide one that never came back.
GRACE_SECONDS = 30


def ride_out(cluster: Cluster, nodes: int, stack: contextlib.ExitStack) -> None:
    authority = Authority(cluster)
    authority.secure(cluster)
    servers: list[Agent] = []
    for _ in range(3):
        others = json.dumps([raft_address(each) for each in servers])
        servers.append(cluster.add("server", authority.block("server") + (
            f'server {{\nenabled = true\nbootstrap_expect = 3\nretry_join = {others}\n'
            f'failover_heartbeat_ttl = "{GRACE_SECONDS}s"\n}}')))
    await_voters(servers)
    leader, (certificate, key), began = leader_of(servers), authority.pair("client"), time.monotonic()
    for first in range(0, nodes, NODES_PER_PROCESS):
        command = [f"{ORCH}-fleet", "--servers", leader.rpc_address, "--first", str(first), "--run",
                   "--nodes", str(min(NODES_PER_PROCESS, nodes - first)),
                   "--ca", authority.ca, "--cert", certificate, "--key", key]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        assert process.stdout and process.stdout.readline() == "ready\n"
    print(f"tls: {nodes} simulated nodes join in {time.monotonic() - began:.1f} s")

    def run_everywhere(server: Agent, name: str) -> None:
        until("the job is taken", lambda: server.api("/v1/jobs", job(name, "true", kind="system")))
        until("it runs on all", lambda: server.api(f"/v1/job/{name}/summary")["Summary"]["g"]["Running"] == nodes)

    def standing(server: Agent) -> dict[str, tuple[str, int]]:
        return {node["ID"]: (node["Status"], node["ModifyIndex"]) for node in server.api("/v1/nodes")}

    run_everywhere(leader, "before")
    before = standing(leader)
    survivor = next(each for each in servers if each is not leader)
    leader.kill()
    began = time.monotonic()
    run_everywhere(survivor, "after")
    print(f"tls: {time.monotonic() - began:.1f} s after the leader was killed, a new job runs on all of them")
    # Long enough for a node that had missed its first heartbeat, or the next, to be marked.
    time.sleep(2 * GRACE_SECONDS)
    changed = [node for node, now in standing(survivor).items() if now != before[node] or now[0] != "ready"]
    assert not changed, f"{len(changed)} nodes were marked down"
    print("tls: none was marked down")


scratch = Cluster()
try:
    with contextlib.ExitStack() as fleets:
        ride_out(scratch, int(sys.argv[1]) if sys.argv[1:] else 1000, fleets)
finally:
    scratch.close()
