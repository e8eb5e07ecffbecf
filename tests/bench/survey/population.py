"""The cluster that is surveyed: 5,000 unlike nodes with 200,000 allocations, or a part of that, under ACLs."""

import contextlib
import signal
from typing import Any

from harness import CLIENT_CONFIG, Cluster, job, until
from measuring import counted_in, fleet, send_all, with_groups

Json = dict[str, Any]
POLICY = 'namespace "*" { policy = "read" }\nnode { policy = "read" }'
TOP = 'acl { enabled = true }\nautopilot { server_stabilization_time = "1s" }\n'
HEARTBEAT_SECONDS = 20  # Shorter ones would cost more than most of the cases that they fall in.
SETTINGS = f'min_heartbeat_ttl = "{HEARTBEAT_SECONDS}s"\nheartbeat_grace = "3s"\nmax_heartbeats_per_second = 1000'


def service(name: str, count: int, cpu: int = 50, **fields: Any) -> Json:
    return job(name, "exec sleep 600", count, "service", cpu, **fields)


class Population(contextlib.ExitStack):
    """One durable server. One real client runs the job "real"; all other nodes are simulated."""

    def __init__(self, part: float) -> None:
        super().__init__()
        self.part, self.cluster = part, Cluster()
        self.callback(self.cluster.close)
        self.callback(lambda: [agent.kill() for agent in self.cluster.agents])
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.populate()
            on_failure.pop_all()

    def populate(self) -> None:
        self.server = self.cluster.server(SETTINGS, TOP)
        self.server.token = until("ACLs begin", lambda: self.server.api("/v1/acl/bootstrap", {}))["SecretID"]
        self.api = self.server.api
        self.nodes = self.of(5000)
        self.add_settings()
        # The first process has most of the nodes. The second has those that go down.
        self.enter_context(fleet(self.server, range(self.of(4000)), "--run", "--unlike", per_process=self.nodes))
        [self.flaky] = self.enter_context(
            fleet(self.server, range(self.of(4000), self.nodes), "--run", "--unlike", per_process=self.nodes))
        self.callback(self.flaky.send_signal, signal.SIGCONT)
        self.add_jobs()
        self.add_real_task()

    def of(self, count: int) -> int:
        return max(round(count * self.part), 1)

    def add_settings(self) -> None:
        self.api("/v1/quota", self.quota("all"))
        self.api("/v1/namespace", {"Name": "default", "Quota": "all"})
        self.api("/v1/node/pools", {"Name": "real"})
        send_all(self.server, [
            *(("/v1/namespace", {"Name": f"team{n}"}) for n in range(self.of(200))),
            *((f"/v1/var/app/{n}", {"Items": {"key": "value"}}) for n in range(self.of(5000))),
            *((f"/v1/acl/policy/p{n}", {"Name": f"p{n}", "Rules": POLICY}) for n in range(self.of(200))),
        ])
        send_all(self.server, [("/v1/acl/token", {"Type": "client", "Policies": ["p0"]})] * self.of(5000))
        self.role = self.api("/v1/acl/role", {"Name": "role", "Policies": [{"Name": "p0"}]})["ID"]

    @staticmethod
    def quota(name: str) -> Json:
        return {"Name": name, "Limits": [{"Region": "global", "RegionLimit": {"CPU": 1 << 40}}]}

    def huge(self, **fields: Any) -> Json:
        group = {"Services": [{"Name": "web", "Provider": "nomad"}], "Update": {"MaxParallel": self.of(5000)}}
        return service("huge", self.of(50_000), group=group, **fields)

    def wide(self, **fields: Any) -> Json:
        return with_groups(service("wide", 5, group={"Update": {"Canary": 1}}, **fields), self.of(2000), unlike=True)

    def add_jobs(self) -> None:
        daily = {"Enabled": True, "SpecType": "cron", "Spec": "0 0 29 2 *"}
        # It goes first, since the others fill some nodes.
        self.api("/v1/jobs", job("system", "true", kind="system"))
        self.await_running(self.nodes)
        send_all(self.server, [("/v1/jobs", body) for body in (
            self.huge(), self.wide(),
            job("parent", "true", ParameterizedJob={}), job("periodic", "true", Periodic=daily),
            *(service(f"large{n}", 950) for n in range(self.of(100))),
            *(service(f"small{n}", 8) for n in range(self.of(5000))),
        )])
        self.await_running(self.of(200_000))

    def await_running(self, count: int) -> None:
        until("all run", lambda: count <= sum(
            group["Running"] for each in self.api("/v1/jobs") for group in each["JobSummary"]["Summary"].values()
        ), 300, 0.5)

    def add_real_task(self) -> None:
        client = CLIENT_CONFIG.format(servers=f'["{self.server.rpc_address}"]', extra='node_pool = "real"')
        self.cluster.add("client", TOP + client)
        self.api("/v1/jobs", job("real", "echo hello; exec sleep 3600", kind="service", NodePool="real"))
        until("it runs", lambda: counted_in(self.server, "real", "Running"))
        [self.real] = self.server.allocs("real")

    def audits(self) -> int:
        return int(self.api("/v1/agent/debug").get("Scheduler", {}).get("Audits", 0))

    def first(self, path: str) -> Json:
        row: Json = self.api(f"{path}{'&' if '?' in path else '?'}per_page=1")[0]
        return row
