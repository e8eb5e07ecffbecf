"""Thousands of callers at once."""

import contextlib
import http.client
import json
import re
import selectors
import signal
import socket
import threading
from typing import Any, Callable, Iterator

from harness import Agent, job, until
from measuring import counted_in, send_all, settle, with_groups
from strain.rig import TURN_MS, Figures, Rig, cost, offering, put_all, service, turn_ms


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


CASES = [watchers, streams, bursts, idle_callers, consul]
