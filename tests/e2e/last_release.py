"""Runs agents of the last release, which ./dev builds from its commit, and upgrades them to this build."""

import json

from harness import CLIENT_CONFIG, ORCH, ROOT, Agent, Cluster, is_ready, require

RELEASE = ROOT / "build/release"


def released() -> list[str]:
    """The `program` of an agent of the last release."""
    require((RELEASE / "commit").exists(),
            "the last release is not built in build/release; ./dev test builds it if the checkout has its commit")
    return [str(RELEASE / "bin/orch")]


def old_client(cluster: Cluster, servers: list[Agent], top: str = "") -> Agent:
    config = CLIENT_CONFIG.format(servers=json.dumps([each.rpc_address for each in servers]), extra="")
    client = cluster.add("client", top + config, program=released())
    client.wait_for("its node is ready", lambda: is_ready(client, servers[0]))
    return client


def upgrade(agent: Agent) -> None:
    agent.stop()
    agent.program = [ORCH]
    agent.start()
    agent.wait_for("it answers", lambda: agent.api("/v1/nodes"))
