"""The servers of one case, and how their costs are measured."""

import contextlib
import time
from pathlib import Path
from typing import Any, Callable

from harness import Agent, Cluster, free_port, job, until
from measuring import exact_cpu_seconds, fleet, send_all, settle, three_servers
from servers import leader_of

Json = dict[str, Any]
Figures = dict[str, tuple[float, float]]  # What was measured, and the most that it may be.
now = time.monotonic

TURN_MS = 50


class Rig(contextlib.ExitStack):
    """The servers and simulated nodes of one case, and the elections that they have held."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.cluster = Cluster()
        self.callback(self.close_cluster)
        self.count, self.term, self.elections = count, 0, 0
        self.servers: list[Agent] = []
        self.dns_ports: dict[str, int] = {}

    def close_cluster(self) -> None:
        for agent in self.cluster.agents:
            agent.kill()
        self.cluster.close()

    def leader(self, settings: str = "", dns: bool = False, top: str = "") -> Agent:
        ports = [free_port() for _ in range(self.count)]
        tops = [top + (f"ports {{ dns = {port} }}\n" if dns else "") for port in ports]
        self.servers = (three_servers(self.cluster, settings, tops) if self.count == 3
                        else [self.cluster.server(settings, tops[0])])
        self.dns_ports = {each.name: port for each, port in zip(self.servers, ports)}
        if "acl {" in top:
            token = until("ACLs are bootstrapped", lambda: self.servers[0].api("/v1/acl/bootstrap", {}))["SecretID"]
            for each in self.servers:
                each.token = token
        return self.await_leader()

    def latest_term(self) -> int:
        return max(each.api("/v1/agent/debug")["Raft"]["Term"] for each in self.servers)

    def await_leader(self) -> Agent:
        """Elections are counted from here on."""
        until("a write succeeds", lambda: self.servers[0].api("/v1/var/strain", {"Items": {"a": "b"}}))
        self.term = self.latest_term()
        return leader_of(self.servers)

    def count_elections(self) -> None:
        self.elections += self.latest_term() - self.term

    def fleet(self, nodes: int, *flags: str) -> None:
        self.enter_context(fleet(leader_of(self.servers), range(nodes), "--run", *flags, per_process=nodes))


def memory_mb(agent: Agent, file: str, key: str) -> float:
    lines = Path(f"/proc/{agent.process.pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) / 1000


def turn_ms(agent: Agent) -> float:
    return 1000 * float(agent.api("/v1/agent/debug")["Loop"]["Peaks"][0]["CPUSeconds"])


def cost(agent: Agent, work: Callable[[], Any]) -> float:
    """The agent's processor time for the work, and for what follows from it."""
    settle(agent)
    before = exact_cpu_seconds(agent)
    work()
    settle(agent)
    return exact_cpu_seconds(agent) - before


def put_all(server: Agent, path: str, bodies: list[Json], lanes: int = 8) -> None:
    send_all(server, [(path, body) for body in bodies], lanes)


def service(name: str, count: int, **fields: Any) -> Json:
    return job(name, "exec sleep 600", count, "service", **fields)


def offering(name: str) -> Json:
    """The part of a group that registers a service."""
    return {"Services": [{"Name": name, "Provider": "nomad"}]}


def first_task(body: Json) -> Json:
    return body["Job"]["TaskGroups"][0]["Tasks"][0]


def plan_turn(server: Agent, body: Json) -> tuple[float, float]:
    settle(server)
    plan = server.api(f"/v1/job/{body['Job']['ID']}/plan", {**body, "Diff": True})
    placed = sum(group["Place"] for group in plan["Annotations"]["DesiredTGUpdates"].values())
    assert placed == sum(group["Count"] for group in body["Job"]["TaskGroups"]) and not plan["FailedTGAllocs"]
    return turn_ms(server), TURN_MS
