"""Gives orch work of awkward shapes and sizes, and prints each cost beside its goal.

    bench_strain.py [--servers 1|3] [CASE...]

Every figure is processor time or memory, never time on the clock, and lower is better. A turn is the longest of the
server's loop since it started. A case that misses by less than twice is tried up to three times, and its best figures
stand. Work that is refused or left undone is a miss. Then each case runs on three servers, and must cause no election.
"""

import argparse
import contextlib
import http.client
import json
import math
import re
import resource
import selectors
import signal
import socket
import struct
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Agent, ApiError, Cluster, free_port, job, until  # noqa: E402
from measuring import counted_in, exact_cpu_seconds, fleet, send_all, settle, three_servers, with_groups  # noqa: E402
from servers import leader_of  # noqa: E402

Json = dict[str, Any]
Figures = dict[str, tuple[float, float]]  # What was measured, and the most that it may be.
now = time.monotonic

TURN_MS = 50
# Just within the limits on a job, and on a request's JSON.
TASKS, ENTRIES, TEXT_MB = 10_000, 190_000, 8
CONTAINERS, STRINGS = 150_000, 350_000
PREEMPTING = "default_scheduler_config { preemption_config { service_scheduler_enabled = true } }"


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


def ports(rig: Rig) -> Figures:
    """Five more allocations than the nodes have dynamic ports for."""
    server = rig.leader()
    rig.fleet(300)
    fit = 300 * (12_001 // 100)
    ports = {"Networks": [{"DynamicPorts": [{"Label": f"p{n}"} for n in range(100)]}]}
    server.api("/v1/jobs", service("wide", fit + 5, group=ports))
    until("all that fit are placed, or the goal is far off",
          lambda: counted_in(server, "wide", "Starting", "Running") == fit or turn_ms(server) > 20 * TURN_MS, 90, 0.5)
    settle(server, 10)
    return {"100 ports each on 300 nearly full nodes: turn, ms": (turn_ms(server), TURN_MS)}


def plan_preemption(rig: Rig) -> Figures:
    server = rig.leader(PREEMPTING)
    rig.fleet(2000)
    names = [f"low{n}" for n in range(32)]
    for number, name in enumerate(names):
        server.api("/v1/jobs", service(name, 2000, cpu=1000, Priority=10 + number % 5))
        until("it runs", lambda: counted_in(server, name, "Running") == 2000)
    return {"`job plan` that preempts on 2,000 nodes: turn, ms":
            plan_turn(server, service("high", 8000, cpu=3000, Priority=90))}


def plan_spread(rig: Rig) -> Figures:
    server = rig.leader()
    rig.fleet(5000)
    spreads = [{"Attribute": name, "Weight": 50} for name in ("${node.unique.name}", "${meta.rack}")]
    return {"`job plan` with two spreads on 5,000 nodes: turn, ms":
            plan_turn(server, service("spread", 10_000, Spreads=spreads))}


def plan_groups(rig: Rig) -> Figures:
    server = rig.leader()
    rig.fleet(1000)
    return {"`job plan` of 2,000 groups: turn, ms": plan_turn(server, with_groups(service("groups", 5), 2000))}


def bad_body(rig: Rig, what: str, path: str, body: Any) -> Figures:
    """Any answer will do, and so will hanging up."""
    rig.cluster.launcher = ["prlimit", "--as=3000000000", "--core=0"]
    server = rig.leader()
    until("a write succeeds", lambda: server.api("/v1/jobs", job("before", "true")))
    before = memory_mb(server, "status", "VmRSS")
    with contextlib.suppress(ApiError, OSError, http.client.HTTPException):
        server.api(path, body)
    until("a write succeeds, or the server has ended",
          lambda: server.process.poll() is not None or server.api("/v1/jobs", job("after", "true")))
    turn = grown = math.inf
    if lives := server.process.poll() is None:
        settle(server)
        turn, grown = turn_ms(server), memory_mb(server, "status", "VmHWM") - before
    return {f"{what}: turn, ms": (turn, TURN_MS), f"{what}: growth of peak memory, MB": (grown, 150),
            f"{what}: servers lost": (not lives, 0)}


def body_unrelated(rig: Rig) -> Figures:
    rows = [{"id": n, "name": "row", "tags": ["a", "b"], "n": 1.5} for n in range(450_000)]
    return bad_body(rig, "27 MB of unrelated JSON", "/v1/jobs", rows)


def body_meta(rig: Rig) -> Figures:
    meta = {f"k{n}": "v" for n in range(1_000_000)}
    return bad_body(rig, "16 MB of meta", "/v1/jobs", service("big", 1, Meta=meta))


def body_value(rig: Rig) -> Figures:
    body = service("big", 1)
    first_task(body)["Env"] = {"A": "x" * 30_000_000}
    return bad_body(rig, "one value of 30 MB", "/v1/jobs", body)


def body_validate(rig: Rig) -> Figures:
    body = service("big", 1, TaskGroups=[{}] * 1_000_000)
    return bad_body(rig, "4 MB of empty groups", "/v1/validate/job", body)


def body_groups(rig: Rig) -> Figures:
    return bad_body(rig, "20 MB of empty groups", "/v1/jobs", service("big", 1, TaskGroups=[{}] * 5_000_000))


def largest(rig: Rig, what: str, body: Json) -> Figures:
    """A job just within the limits is planned, registered, changed, read and purged."""
    server = rig.leader()
    before = memory_mb(server, "status", "VmRSS")
    server.api("/v1/jobs", body)
    grown = memory_mb(server, "status", "VmHWM") - before
    body["Job"]["Priority"] = 60
    server.api("/v1/job/big/plan", {**body, "Diff": True})
    server.api("/v1/jobs", body)
    server.api("/v1/job/big")
    server.api("/v1/job/big/versions?diffs=true")
    server.api("/v1/job/big?purge=true", method="DELETE")
    settle(server)
    return {f"{what}: turn, ms": (turn_ms(server), TURN_MS), f"{what}: growth of peak memory, MB": (grown, 150)}


def largest_tasks(rig: Rig) -> Figures:
    body = with_groups(service("big", 1), 2000)
    for group in body["Job"]["TaskGroups"]:
        group["Tasks"] = [{**group["Tasks"][0], "Name": f"t{n}"} for n in range(TASKS // 2000)]
    return largest(rig, "the most tasks", body)


def largest_entries(rig: Rig) -> Figures:
    body = service("big", 1)
    first_task(body)["Env"] = {f"K{n}": "v" for n in range(10_000)}
    return largest(rig, "the most entries", with_groups(body, ENTRIES // 10_000))


def largest_text(rig: Rig) -> Figures:
    body = service("big", 1)
    first_task(body)["Templates"] = [{"DestPath": "local/a", "EmbeddedTmpl": "# a line of text\n" * 60_000}]
    return largest(rig, "the most text", with_groups(body, TEXT_MB))


def body_empty_objects(rig: Rig) -> Figures:
    body = service("big", 1, TaskGroups=[{"Tasks": [{}] * 100}] * (CONTAINERS // 103))
    return bad_body(rig, "the most empty tasks", "/v1/jobs", body)


def body_keys(rig: Rig) -> Figures:
    meta = {f"key{n}": "value" for n in range(STRINGS - 100)}
    return bad_body(rig, "the most keys", "/v1/jobs", service("big", 1, Meta=meta))


def settings(rig: Rig) -> Figures:
    """Requests without a job, each just within its limits."""
    server = rig.leader()
    keys = {f"k{n}": "" for n in range(24_000)}
    pools = [{"NodePool": f"p{n}"} for n in range(1990)]
    server.api("/v1/namespace/n", {"Name": "n", "Meta": keys})
    server.api("/v1/var/v", {"Items": dict(list(keys.items())[:12_000])})
    server.api("/v1/quota/q", {"Name": "q", "Limits": [{"Region": "global", "RegionLimit": {"NodePools": pools}}]})
    meta = dict(list(keys.items())[:10_000])
    server.api("/v1/jobs", job("parent", "true", ParameterizedJob={"MetaOptional": list(meta)}))
    server.api("/v1/job/parent/dispatch", {"Meta": meta})
    put_all(server, "/v1/jobs", [job(f"j{n}", "true", ParameterizedJob={}) for n in range(2000)])
    assert server.api("/v1/jobs?filter=" + "+or+".join(["Name+%3D%3D+x"] * 1000)) == []
    return {"the largest settings, and the longest filter: turn, ms": (turn_ms(server), TURN_MS)}


def takeover(rig: Rig) -> Figures:
    """A follower takes over, so loading the state is no part of the figure."""
    rig.count = 3
    old = rig.leader()
    daily = {"Enabled": True, "SpecType": "cron", "Spec": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *",
             "TimeZone": "Europe/Berlin"}
    put_all(old, "/v1/jobs", [job(f"p{n}", "true", Periodic=daily) for n in range(20_000)])
    for each in rig.servers:
        settle(each)
    rig.count_elections()
    old.kill()
    rig.servers.remove(old)
    new = rig.await_leader()
    settle(new)
    return {"becoming leader with 20,000 periodic jobs: turn, ms": (turn_ms(new), TURN_MS)}


def restore(rig: Rig) -> Figures:
    server = rig.leader()
    rig.fleet(1000)
    put_all(server, "/v1/jobs", [service(f"s{n}", 1000) for n in range(200)])
    until("all run", lambda: all(counted_in(server, f"s{n}", "Running") == 1000 for n in range(200)), 120, 0.5)
    with server.open("/v1/operator/snapshot") as response:
        server.api("/v1/operator/snapshot", response.read())
    settle(server)
    assert counted_in(server, "s199", "Running") == 1000
    return {"restoring 200,000 allocations: turn, ms": (turn_ms(server), TURN_MS)}


def dispatches(rig: Rig) -> Figures:
    server = rig.leader()
    parent = job("parent", "true", ParameterizedJob={"Payload": "optional"})
    first_task(parent)["Templates"] = [{"DestPath": "local/script", "EmbeddedTmpl": "# script\n" * 11_000}]
    until("a write succeeds", lambda: server.api("/v1/jobs", parent))
    put_all(server, "/v1/job/parent/dispatch", [{}] * 10_000)
    settle(server)
    before = memory_mb(server, "smaps_rollup", "Pss")
    with server.open("/v1/operator/snapshot") as response:
        size = sum(map(len, iter(lambda: response.read(1 << 20), b"")))
    settle(server)
    rig.count_elections()
    server.kill()
    server.start()
    rig.await_leader()
    until("all are back", lambda: server.api("/v1/job/parent/summary")["Children"]["Pending"] == 10_000, 90)
    settle(server)
    return {"10,000 dispatches: memory after a restart over before": (
                memory_mb(server, "smaps_rollup", "Pss") / before, 1.5),
            "10,000 dispatches: snapshot, MB": (size / 1e6, 20)}


@contextlib.contextmanager
def listening(server: Agent, paths: list[str], heard: Callable[[int, bytes], str]) -> Iterator[None]:
    """Asks for each path on a connection of its own. heard gets the path's number and what arrives,
    and returns the path to ask for next, if any."""
    def ask(connection: socket.socket, path: str) -> None:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {server.host}\r\n\r\n".encode())

    def listen() -> None:
        while not done.is_set():
            for key, _ in selector.select(0.1):
                data = b""
                with contextlib.suppress(OSError):
                    data = connections[key.data].recv(1 << 18)
                if not data:
                    selector.unregister(key.fileobj)
                elif path := heard(key.data, data):
                    ask(connections[key.data], path)

    done = threading.Event()
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        connections = [stack.enter_context(socket.create_connection((server.host, server.ports[0]))) for _ in paths]
        for number, connection in enumerate(connections):
            selector.register(connection, selectors.EVENT_READ, number)
            ask(connection, paths[number])
        thread = threading.Thread(target=listen)
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield


def short_jobs(server: Agent, prefix: str, count: int) -> None:
    """Runs batch jobs that register the service "other" while they last."""
    put_all(server, "/v1/jobs", [job(f"{prefix}{n}", "true", 2, group=offering("other")) for n in range(count)], 2)
    for last in (count - 2, count - 1):
        until("they have ended", lambda: counted_in(server, f"{prefix}{last}", "Complete") == 2, 60, step=0.2)


def watchers(rig: Rig) -> Figures:
    """Each watcher has a blocking query for a service of its own, and asks again as soon as it is answered."""
    def heard(number: int, data: bytes) -> str:
        unread[number] += data
        head, ended, body = unread[number].partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if not ended or (len(body) < int(length[1]) if length else not body.endswith(b"0\r\n\r\n")):
            return ""
        unread[number], instances[number] = b"", body.count(b'"AllocID"')
        index = re.search(rb"(?i)x-nomad-index: *(\d+)", head)
        return f"{paths[number]}?index={int(index[1])}" if index else ""

    server = rig.leader()
    rig.fleet(200, "--run-ms", "50")
    put_all(server, "/v1/jobs", [service(f"s{n}", 5, group=offering(f"s{n}")) for n in range(2000)])
    paths, unread, instances = [f"/v1/service/s{n}" for n in range(2000)], [b""] * 2000, [0] * 2000
    alone = cost(server, lambda: short_jobs(server, "a", 434))
    with listening(server, paths, heard):
        until("each watcher has its answer", lambda: set(instances) == {5})
        watched = cost(server, lambda: short_jobs(server, "b", 434))
        server.api("/v1/job/s7", method="DELETE")
        until("a watcher hears of its own service", lambda: instances[7] == 0)
    return {"434 jobs: CPU with 2,000 unrelated watchers over none": (watched / alone, 2)}


def streams(rig: Rig) -> Figures:
    def heard(number: int, data: bytes) -> str:
        if number in awaited and awaited[number] in tails[number] + data:
            del awaited[number]
        tails[number] = (tails[number] + data[-32:])[-32:]
        return ""

    def all_hear_of(name: str) -> None:
        awaited.update(dict.fromkeys(range(200), name.encode()))
        server.api("/v1/jobs", job(name, "true", ParameterizedJob={}))
        until("every stream has the event", lambda: not awaited, 60)

    server = rig.leader("event_buffer_size = 10000")  # No reader is dropped for falling behind.
    rig.fleet(200, "--run-ms", "50")
    tails = [b""] * 200
    awaited: dict[int, bytes] = {}
    alone = cost(server, lambda: short_jobs(server, "a", 500))
    with server.open("/v1/jobs?per_page=1") as response:
        path = f"/v1/event/stream?index={int(response.headers['X-Nomad-Index']) + 1}"
    with listening(server, [path] * 200, heard):
        all_hear_of("first-mark")
        streamed = cost(server, lambda: (short_jobs(server, "b", 500), all_hear_of("last-mark")))
    return {"500 jobs: CPU with 200 event streams over none": (streamed / alone, 8)}


def connect(server: Agent, stack: contextlib.ExitStack, sending: bytes) -> socket.socket:
    connection = stack.enter_context(socket.create_connection((server.host, server.ports[0]), 60))
    connection.sendall(sending)
    return connection


def request(server: Agent, line: str, body: Any = None) -> bytes:
    text = json.dumps(body) if body else ""
    return (f"{line} HTTP/1.1\r\nHost: {server.host}\r\nX-Nomad-Token: {server.token}\r\n"
            f"Content-Length: {len(text)}\r\n\r\n{text}").encode()


def burst(server: Agent, requests: list[bytes]) -> None:
    """Each caller holds back its last byte, which they all send while the server is paused."""
    with contextlib.ExitStack() as stack:
        held = [connect(server, stack, each[:-1]) for each in requests]
        settle(server)
        server.process.send_signal(signal.SIGSTOP)
        for connection, each in zip(held, requests):
            connection.sendall(each[-1:])
        server.process.send_signal(signal.SIGCONT)
        for connection in held:
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                answer = response.read()
                assert response.status == 200, f"HTTP {response.status}: {answer[:200]!r}"
    settle(server)


def bursts(rig: Rig) -> Figures:
    server = rig.leader()
    rig.fleet(100)
    server.api("/v1/jobs", service("read", 10))
    burst(server, [request(server, "GET /v1/job/read")] * 9000)
    burst(server, [request(server, "GET /v1/job/read?index=999999999&wait=1s")] * 9000)
    burst(server, [request(server, "PUT /v1/jobs", service(f"small{n}", 1)) for n in range(9000)])
    burst(server, [request(server, "PUT /v1/jobs", with_groups(service(f"large{n}", 0), 300)) for n in range(300)])
    burst(server, [request(server, f"DELETE /v1/job/large{n}?purge=true") for n in range(300)])
    with listening(server, ["/v1/agent/monitor?log_level=trace"] * 50, lambda number, data: ""):
        burst(server, [request(server, "GET /v1/status/leader")] * 4000)
    return {"9,000 requests at once; 300 large jobs; log monitors: turn, ms": (turn_ms(server), TURN_MS)}


def idle_callers(rig: Rig) -> Figures:
    """Open requests are judged again when a token changes, and unfinished ones all time out together."""
    server = rig.leader(top='acl { enabled = true }\nlimits { http_request_timeout = "5s" }\n')
    with contextlib.ExitStack() as stack:
        for path in ["/v1/jobs?index=999999999", "/v1/event/stream"] * 3000:
            connect(server, stack, request(server, f"GET {path}"))
        tokens = [server.api("/v1/acl/token", {"Type": "management"})["AccessorID"] for _ in range(200)]
        burst(server, [request(server, f"DELETE /v1/acl/token/{each}") for each in tokens])
    settle(server)
    with contextlib.ExitStack() as stack:
        for connection in [connect(server, stack, request(server, "GET /v1/jobs")[:-1]) for _ in range(9000)]:
            assert connection.recv(100).startswith(b"HTTP/1.1 408")
    return {"6,000 open requests as tokens change; 9,000 time out: turn, ms": (turn_ms(server), TURN_MS)}


def dns(rig: Rig) -> Figures:
    def query_ms(name: str) -> float:
        question = b"".join(bytes([len(label)]) + label.encode() for label in (name, "service", "consul", ""))
        with socket.socket(type=socket.SOCK_DGRAM) as resolver:
            resolver.settimeout(10)
            resolver.connect((server.host, rig.dns_ports[server.name]))
            before, asked, deadline = exact_cpu_seconds(server), 0, now() + 4
            while asked < 10_000 and now() < deadline:
                resolver.send(struct.pack(">6H", asked, 0x100, 1, 0, 0, 0) + question + struct.pack(">2H", 1, 1))
                number, flags, _, answers = struct.unpack_from(">4H", resolver.recv(65_535))
                assert (number, flags & 0xF) == (asked, 0) and answers, f"no address for {name}"
                asked += 1
        return (exact_cpu_seconds(server) - before) * 1000 / asked

    server = rig.leader(dns=True)
    rig.fleet(100)
    figures: Figures = {}
    for name, count, goal in (("few", 10, 0.05), ("many", 10_000, 0.2)):
        server.api("/v1/jobs", service(name, count, group=offering(name)))
        until("all are registered", lambda: len(server.api(f"/v1/service/{name}")) == count, step=0.5)
        settle(server)
        figures[f"DNS query of {count:,} instances: CPU, ms"] = query_ms(name), goal
    return figures


def consul(rig: Rig) -> Figures:
    """The catalog and keys at their largest, and a watcher for each of 2,000 services, as Prometheus has."""
    def heard(number: int, data: bytes) -> str:
        unread[number] += data
        index = re.search(rb"(?is)x-consul-index: *(\d+).*\r\n\r\n.*\]$", unread[number])
        if index:
            unread[number], answers[number] = b"", answers[number] + 1
        return f"{paths[number]}?index={int(index[1])}" if index else ""

    # The first heartbeats of these nodes cost ten times as much as a reader, and must not fall within its time.
    server = rig.leader('min_heartbeat_ttl = "10m"')
    rig.fleet(1000, "--run-ms", "50")
    put_all(server, "/v1/jobs", [service(f"s{n}", 1, group=offering(f"s{n}")) for n in range(2000)])
    server.api("/v1/jobs", service("many", 10_000, group=offering("many")))
    send_all(server, [(f"/v1/var/consul/app/{n}", {"Items": dict.fromkeys("abcde", "v")}) for n in range(5000)], 8)
    until("all are registered", lambda: len(server.api("/v1/services")[0]["Services"]) == 2001
          and len(server.api("/v1/service/many")) == 10_000, step=0.5)
    figures: Figures = {}
    for path, goal in (("health/service/many", 100), ("health/state/any", 100), ("catalog/services", 30),
                       ("kv/app?recurse", 100)):
        figures[f"Consul's {path}: CPU, ms"] = 1000 * cost(server, lambda: server.api(f"/v1/consul/{path}")), goal
    paths, unread, answers = [f"/v1/consul/health/service/s{n}" for n in range(2000)], [b""] * 2000, [0] * 2000
    alone = cost(server, lambda: short_jobs(server, "a", 434))
    with listening(server, paths, heard):
        until("each watcher has its answer", lambda: min(answers))
        watched = cost(server, lambda: short_jobs(server, "b", 434))
        server.api("/v1/job/s7", method="DELETE")
        until("a watcher hears of its own service", lambda: answers[7] > 1)
    return {**figures, "434 jobs: CPU with 2,000 watchers of Consul's over none": (watched / alone, 2),
            "Consul's readers: turn, ms": (turn_ms(server), TURN_MS)}


def volumes(rig: Rig) -> Figures:
    """2,000 dynamic volumes on one node, and a plan that gives each instance one of them."""
    def create(numbers: range) -> None:
        put_all(server, "/v1/volume/host/create", [{"Volume": {"Name": f"data[{n}]"}} for n in numbers])

    server = rig.leader()
    rig.cluster.client([server], "cpu_total_compute = 1000000\nmemory_total_mb = 1000000\ndisk_total_mb = 1000000\n"
                                 "disk_free_mb = 1000000")
    costs = [cost(server, lambda: create(range(first, first + 500))) for first in range(0, 2000, 500)]
    asking = {"Volumes": {"v": {"Type": "host", "Source": "data", "PerAlloc": True}}}
    return {"creating the last 500 of a node's 2,000 volumes: CPU, ms each": (2 * costs[-1], 1),
            "`job plan` with 2,000 volumes: turn, ms": plan_turn(server, service("own", 2000, group=asking))}


def templates(rig: Rig) -> Figures:
    """Each task's template has a variable, and every instance of the task's own service."""
    def await_files(value: str) -> None:
        def rendered() -> int:
            texts = (path.read_text().split() for path in client.data_dir.glob("alloc/*/t/local/peers"))
            return sum(words[:1] == [value] and len(words) == 501 for words in texts)
        until(f"500 files have the value {value} and 500 peers", lambda: rendered() == 500, 90, step=0.3)

    def change(value: str) -> None:
        server.api("/v1/var/nomad/jobs/peers", {"Items": {"value": value}})
        await_files(value)

    server = rig.leader()
    sizes = "cpu_total_compute = 100000\nmemory_total_mb = 100000\ndisk_total_mb = 100000"
    client = rig.cluster.client([server], sizes)
    server.api("/v1/var/nomad/jobs/peers", {"Items": {"value": "old"}})
    body = service("peers", 500, group={"Networks": [{"DynamicPorts": [{"Label": "p"}]}],
                                        "Services": [{"Name": "peers", "Provider": "nomad", "PortLabel": "p"}]})
    text = ('{{ with nomadVar "nomad/jobs/peers" }}{{ .value }}{{ end }}\n'
            '{{ range nomadService "peers" }}{{ .Address }}:{{ .Port }}\n{{ end }}')
    first_task(body)["Templates"] = [{"DestPath": "local/peers", "ChangeMode": "noop", "EmbeddedTmpl": text}]
    server.api("/v1/jobs", body)
    await_files("old")
    until("it is deployed", lambda: server.api("/v1/job/peers/deployment")["Status"] == "successful", 60, step=0.5)
    return {"one variable in 500 tasks' templates: client CPU, s": (cost(client, lambda: change("new")), 0.3)}


CASES = [ports, plan_preemption, plan_spread, plan_groups, body_unrelated, body_meta, body_value, body_validate,
         body_groups, largest_tasks, largest_entries, largest_text, body_empty_objects, body_keys, settings,
         takeover, restore, dispatches, watchers, streams, bursts, idle_callers, dns, consul, volumes, templates]


def measure(case: Callable[[Rig], Figures]) -> Figures:
    best: Figures = {}
    for _ in range(3):
        with Rig(1) as rig:
            for name, figure in case(rig).items():
                best[name] = min(figure, best.get(name, figure))
        if all(value <= goal for value, goal in best.values()) or any(v > 2 * goal for v, goal in best.values()):
            break
    return best


def count_elections(case: Callable[[Rig], Figures]) -> Figures:
    with Rig(3) as rig:
        case(rig)
        rig.count_elections()
        return {f"{case.__name__} on three servers: elections": (rig.elections, 0)}


def main() -> int:
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--servers", type=int, choices=(1, 3), help="only the costs, or only the elections")
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    missed = []
    for run in {None: [measure, count_elections], 1: [measure], 3: [count_elections]}[options.servers]:
        for case in options.cases:
            for name, (value, goal) in run(cases[case]).items():
                print(f"strain: {name:60}{value:10.4g}, goal {goal}", flush=True)
                missed += [f"{name}: {value:.4g}, and the goal is {goal}"] if value > goal else []
    for miss in missed:
        print(f"strain: MISSED: {miss}")
    return 1 if missed else 0


sys.exit(main())
