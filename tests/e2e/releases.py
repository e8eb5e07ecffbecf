"""What each release stored, kept in tests/releases for every later one to open. To add this build's, from this folder:

    python3 releases.py

An archive has the data folder of an agent that was server and client, its configuration, a saved snapshot, and what the
API then answered. Never replace that of a version that was released.
"""

import json
import shutil
import tarfile
from pathlib import Path
from typing import Any

from harness import HOST, ROOT, Agent, Cluster, free_port, is_ready, job, until

RELEASES = ROOT / "tests/releases"

CONFIG = """\
name = "kept";
acl = { enabled = true; };
server = {
  enabled = true;
  bootstrap_expect = 1;
  raft_snapshot_threshold = 16;
  # The archive grows old, and nothing in it may be collected for that.
  job_gc_threshold = "876000h";
  eval_gc_threshold = "876000h";
  batch_eval_gc_threshold = "876000h";
  deployment_gc_threshold = "876000h";
};
client = {
  enabled = true;
  network_interface = "lo";
  cpu_total_compute = 4000;
  memory_total_mb = 4096;
  gc_disk_usage_threshold = 100;
  gc_inode_usage_threshold = 100;
  meta = { rack = "r1"; };
};
plugins = { raw_exec = { enabled = true; }; };
"""


def start(cluster: Cluster, config: Path, token: str = "") -> Agent:
    """An agent with the given configuration, at this test's addresses, and with its data in the folder `kept`."""
    cluster.launcher = ["sh", "-c", 'exec "$@" -config "$0"', str(config)]
    agent = Agent(cluster, "kept", [free_port() for _ in range(3)], "", HOST)
    cluster.agents.append(agent)
    agent.token = token
    agent.wait_for("it leads", lambda: agent.api("/v1/status/leader"))
    return agent


def fill(agent: Agent) -> list[str]:
    """Stores something of each kind, and returns the routes that read it all."""
    agent.cli("quota", "apply", "-", stdin='name = "small"\nlimit {\nregion = "global"\nregion_limit { cpu = 500 }\n}')
    agent.cli("namespace", "apply", "-quota", "small", "team")
    agent.cli("node", "pool", "apply", "-", stdin='node_pool "spare" { description = "Unused" }')
    agent.cli("acl", "policy", "apply", "team", "-", stdin='namespace "team" { policy = "write" }')
    agent.cli("acl", "role", "create", "-name", "member", "-policy", "team")
    agent.cli("acl", "token", "create", "-name", "ci", "-role-name", "member")
    agent.cli("var", "put", "nomad/jobs/web", "password=swordfish")
    agent.cli("operator", "scheduler", "set-config", "-scheduler-algorithm=spread")
    agent.cli("operator", "autopilot", "set-config", "-max-trailing-logs=300")

    update = {"Update": {"MaxParallel": 1, "MinHealthyTime": 10 ** 6, "HealthCheck": "task_states"}}
    for version in range(2):
        agent.api("/v1/jobs", job("web", f"echo {version}; sleep 600", kind="service", group=update))
        until("it is stable", lambda: agent.api("/v1/job/web")["Stable"])
    agent.cli("job", "stop", "web")
    agent.api("/v1/jobs", job("queue", "echo dispatched", ParameterizedJob={"Payload": "required"}))
    child = agent.api("/v1/job/queue/dispatch", {"Payload": "cGF5bG9hZA=="})["DispatchedJobID"]
    agent.api("/v1/jobs", job("nightly", "true", Periodic={"Spec": "0 0 1 1 * 2099", "SpecType": "cron"}))
    agent.api("/v1/jobs", job("waiting", "true", cpu=1000, Namespace="team"))
    agent.api("/v1/jobs", job("done", "echo kept"))
    until("all have ended", lambda: [each["ClientStatus"] for each in agent.api("/v1/allocations")] == ["complete"] * 4)

    return [
        "/v1/quota/small", "/v1/namespaces", "/v1/node/pools", "/v1/acl/policy/team", "/v1/acl/roles", "/v1/acl/tokens",
        "/v1/var/nomad/jobs/web", "/v1/operator/scheduler/configuration", "/v1/operator/autopilot/configuration",
        "/v1/job/web/versions", "/v1/job/web/deployments", "/v1/job/done/evaluations", "/v1/job/waiting?namespace=team",
        *(f"/v1/job/{name}" for name in ("queue", child, "nightly", "done")),
        *(f"/v1/allocation/{each['ID']}" for each in agent.api("/v1/allocations")),
    ]


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def record(cluster: Cluster) -> Path:
    out = cluster.dir / "out"
    out.mkdir()
    (out / "agent.conf").write_text(CONFIG)
    agent = start(cluster, out / "agent.conf")
    agent.token = until("it has a token", lambda: agent.api("/v1/acl/bootstrap", {})["SecretID"])
    until("its node is ready", lambda: is_ready(agent, agent))
    routes = fill(agent)
    facts: dict[str, Any] = {"token": agent.token, "node": agent.api("/v1/nodes")[0]["ID"],
                             "answers": {route: agent.api(route) for route in routes}}
    (out / "facts.json").write_text(json.dumps(facts))
    agent.cli("operator", "snapshot", "save", str(out / "backup.snap"))
    agent.stop()
    shutil.move(agent.data_dir, out)
    archive = RELEASES / f"{cluster.cli('version').split()[1].lstrip('v')}.tar.xz"
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(out, ".", filter=without_owner)
    return archive


if __name__ == "__main__":
    scratch = Cluster()
    try:
        print(record(scratch))
    finally:
        scratch.close()
