"""What each release stored, kept in tests/releases for every later one to open. To add this build's, from this folder:

    python3 releases.py

An archive has the data folder of an agent that was server and client, its configuration, a saved snapshot, and what the
API then answered. The agent stopped in the middle of a drain, and its last task ended after it. Never replace the
archive of a version that was released. tests/unit/releases/test_wire_numbers.c says what else to freeze for one.
"""

import json
import shutil
import tarfile
import time
from pathlib import Path
from typing import Any, Iterable

from harness import HOST, ROOT, Agent, Cluster, descendants, free_port, is_ready, job, until
from issuer import Key
from support import alive, running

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
  meta = { rack = "r1"; row = "a"; };
};
plugins = { raw_exec = { enabled = true; }; };
"""

QUOTA = """
name = "small"
limit {
  region = "global"
  region_limit {
    cpu = 500
    node_pool "spare" { memory = 256 }
  }
  guaranteed { cpu = 100 }
}
"""
NAMESPACE = """
name                 = "team"
quota                = "small"
max_priority         = 70
default_run_duration = "1h"
max_run_duration     = "24h"
node_pool_config { denied = ["gpu-*"] }
"""
VOLUME = """
type = "host"
name = "data"
capability {
  access_mode     = "single-node-single-writer"
  attachment_mode = "file-system"
}
"""


def lacks(new: Any, old: Any, ignored: Iterable[str], where: str) -> list[str]:
    """The places at which `new` does not say what `old` did, but for the ignored keys. It may say more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old.keys() - ignored
                for each in lacks(new.get(key), old[key], ignored, f"{where}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return [each for at in range(len(old)) for each in lacks(new[at], old[at], ignored, f"{where}[{at}]")]
    return [] if new == old else [f"{where}: {old!r:.200} became {new!r:.200}"]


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
    agent.cli("node", "pool", "apply", "-", stdin='node_pool "spare" { description = "Unused" }')
    agent.cli("quota", "apply", "-", stdin=QUOTA)
    agent.cli("namespace", "apply", "-", stdin=NAMESPACE)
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
    agent.api("/v1/job/web/scale", {"Target": {"Group": "g"}, "Count": 2, "Message": "busy", "Meta": {"load": 1.5}})
    until("it is stable", lambda: agent.api("/v1/job/web")["Stable"])
    agent.cli("job", "tag", "apply", "-name", "golden", "-description", "It works", "-version", "0", "web")
    agent.cli("job", "stop", "web")
    queue = job("queue", "echo dispatched",
                ParameterizedJob={"Payload": "required", "MetaRequired": ["who"], "MetaOptional": ["why"],
                                  "MaxRunning": 2})
    queue["Job"]["TaskGroups"][0]["Tasks"][0]["DispatchPayload"] = {"File": "input"}
    agent.api("/v1/jobs", queue)
    child = agent.api("/v1/job/queue/dispatch", {"Payload": "cGF5bG9hZA==", "Meta": {"who": "ci"}})["DispatchedJobID"]
    agent.api("/v1/jobs", job("nightly", "true", Periodic={"Spec": "0 0 1 1 * 2099", "SpecType": "cron",
                                                           "TimeZone": "UTC", "ProhibitOverlap": True}))
    agent.cli("job", "run", "-detach", str(RELEASES / "every_block.nomad.hcl"))
    agent.api("/v1/jobs", job("waiting", "true", cpu=1000, Namespace="team"))
    agent.api("/v1/jobs", job("done", "echo kept"))
    agent.cli("job", "run", "-detach", str(RELEASES / "pipeline.nomad.hcl"))
    until("all have ended", lambda: [each["ClientStatus"] for each in agent.api("/v1/allocations")] == ["complete"] * 5)

    return [
        "/v1/quota/small", "/v1/namespaces", "/v1/node/pools", "/v1/acl/policy/team", "/v1/acl/roles", "/v1/acl/tokens",
        "/v1/var/nomad/jobs/web", "/v1/operator/scheduler/configuration",
        "/v1/job/web/scale", "/v1/job/every/submission?version=0",
        "/v1/job/web/versions", "/v1/job/web/deployments", "/v1/job/done/evaluations", "/v1/job/waiting?namespace=team",
        *(f"/v1/job/{name}" for name in ("queue", child, "nightly", "every", "done", "pipeline")),
        *(f"/v1/allocation/{each['ID']}" for each in agent.api("/v1/allocations")),
    ]


def fill_secrets(agent: Agent) -> list[str]:
    """As `fill`, for what is encrypted. Variables lie under two root keys."""
    agent.cli("operator", "root", "keyring", "rotate", "-now")
    agent.api("/v1/var/locked?lock-acquire", {"Items": {"holder": "ci"}, "Lock": {"TTL": "24h", "LockDelay": "1h"}})
    agent.api("/v1/acl/auth-method", {
        "Name": "ci", "Type": "JWT", "MaxTokenTTL": "1h", "TokenLocality": "local",
        "Config": {"JWTValidationPubKeys": [Key(agent.cluster).pem], "SigningAlgs": ["ES256"],
                   "BoundAudiences": ["orch"], "ClaimMappings": {"sub": "user"}}})
    rule = agent.api("/v1/acl/binding-rule",
                     {"AuthMethod": "ci", "Selector": 'value.user == "ada"', "BindType": "role", "BindName": "member"})
    until("both keys sign", lambda: len(agent.api("/.well-known/jwks.json")["keys"]) == 2)
    return ["/v1/var/locked", "/v1/acl/auth-method/ci", f"/v1/acl/binding-rule/{rule['ID']}", "/.well-known/jwks.json",
            "/v1/operator/keyring/keys"]


def fill_volume(agent: Agent) -> dict[str, Any]:
    """Makes a volume that a sticky group has claimed, and returns what holds of it wherever the folder is."""
    agent.cli("volume", "create", "-", stdin=VOLUME)
    sticky = {"Volumes": {"v": {"Type": "host", "Source": "data", "Sticky": True,
                                "AccessMode": "single-node-single-writer"}}}
    agent.api("/v1/jobs", job("claiming", "true", group=sticky))
    until("it has run", lambda: agent.allocs("claiming", "complete"))
    route = f"/v1/volume/host/{agent.api('/v1/volumes?type=host')[0]['ID']}"
    volume, claims = agent.api(route), agent.api("/v1/volumes/claims")
    assert claims
    return {route: {key: volume[key] for key in ("Name", "NodeID", "PluginID", "RequestedCapabilities", "CreateTime")},
            "/v1/volumes/claims": claims}


def begin_drain(agent: Agent, node: str) -> Path:
    """The drain waits for a task, which ends once the returned file exists."""
    script = "echo before; until test -e local/go; do sleep 0.1; done; echo after; exit 7"
    once = {"RestartPolicy": {"Attempts": 0, "Mode": "fail"}, "ReschedulePolicy": {"Attempts": 0, "Unlimited": False}}
    agent.api("/v1/jobs", job("outliving", script, group=once))
    [alloc] = running(agent, "outliving")
    agent.cli("node", "drain", "-enable", "-detach", "-yes", "-deadline=876000h", "-ignore-system", "-m=upgrade", node)
    return agent.data_dir / "alloc" / alloc["ID"] / "t/local/go"


def gather(agent: Agent, node: str, routes: list[str], volume: dict[str, Any]) -> dict[str, Any]:
    """`answers` hold however the archive is opened, the next two only in that way, and the last only at `time`."""
    def ask(*paths: str) -> dict[str, Any]:
        return {path: agent.api(path) for path in paths}

    route = f"/v1/node/{node}"
    view = agent.api(route)
    meta = {**view["Meta"], "row": None}  # What was unset must stay so.
    drain = {key: view["LastDrain"][key] for key in ("StartedAt", "Meta")}
    return {"token": agent.token, "node": node, "time": int(time.time()),
            "answers": {**ask(*routes), **volume, route: {"Meta": meta, "LastDrain": drain}},
            "from_folders": ask("/v1/operator/autopilot/configuration", "/v1/client/metadata"),
            "from_snapshot": {route: {key: view[key] for key in ("DrainStrategy", "LastDrain")}},
            "history": ask("/v1/history?job=done", "/v1/history?job=web", "/v1/usage?job=web&by=job,submitter,day")}


def without_boot_id(status: Path) -> None:
    """So that the task ran before a restart of the host on every machine, even this one."""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    status.write_bytes(status.read_bytes().replace(boot_id, b"0" * len(boot_id)))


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
    node = agent.api("/v1/nodes")[0]["ID"]
    agent.cli("node", "meta", "apply", "-unset", "row", "zone=z1")
    until("the server knows", lambda: "zone" in agent.api(f"/v1/node/{node}")["Meta"])
    routes = fill(agent) + fill_secrets(agent)
    volume = fill_volume(agent)
    go = begin_drain(agent, node)
    (out / "facts.json").write_text(json.dumps(gather(agent, node, routes, volume)))
    agent.cli("operator", "snapshot", "save", str(out / "backup.snap"))
    agent.stop()
    go.touch()
    until("the task and its shim have ended", lambda: not any(map(alive, descendants())))
    [status] = agent.data_dir.rglob("*.status")
    without_boot_id(status)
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
