"""A fleet on TLS, of 1,000 nodes or the given number, rides out the death of its leader."""

import contextlib
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from certificates import Authority  # noqa: E402
from harness import Agent, Cluster, job, until  # noqa: E402
from measuring import fleet, three_servers  # noqa: E402
from servers import leader_of  # noqa: E402

# By default a new leader waits five minutes for a node, which would hide one that never came back.
GRACE_SECONDS = 30


def ride_out(cluster: Cluster, nodes: int, stack: contextlib.ExitStack) -> None:
    authority = Authority(cluster)
    authority.secure(cluster)
    servers = three_servers(cluster, f'failover_heartbeat_ttl = "{GRACE_SECONDS}s"', authority.block("server"))
    leader, (certificate, key), began = leader_of(servers), authority.pair("client"), time.monotonic()
    stack.enter_context(fleet(leader, range(nodes), "--run", "--ca", authority.ca, "--cert", certificate, "--key", key))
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


with contextlib.closing(Cluster()) as scratch, contextlib.ExitStack() as fleets:
    ride_out(scratch, int(sys.argv[1]) if sys.argv[1:] else 1000, fleets)
