"""Mixed valid and invalid requests on every port, for ten minutes or the given seconds: does memory stay flat, and
the state intact? With --tls, over TLS."""

import collections
import contextlib
import json
import os
import random
import re
import socket
import ssl
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Optional

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import wire  # noqa: E402
from certificates import Authority  # noqa: E402
from harness import HOST, Agent, ApiError, Cluster, free_port, job, until  # noqa: E402

CALLERS, SAMPLES = 3, 10
MOST_GROWTH_MB = 0.5
SPARE_FILES = 5  # The log opens its files when it likes.
READS = ["/v1/jobs", "/v1/job/kept", "/v1/job/kept/allocations", "/v1/nodes", "/v1/evaluations", "/v1/var/kept",
         "/v1/agent/self", "/v1/metrics", "/v1/jobs?filter=Status%20%3D%3D%20%22running%22", "/v1/operator/snapshot"]
ODD_VALUES: list[Any] = [None, -1, 1 << 63, 1e300, "", "\0", "x" * 5000, [], [[]], {}, {"a": None}, True]
# The log keeps its latest entries in memory, so a short one reaches its full size early.
SETTINGS = "raft_snapshot_threshold = 500\nraft_trailing_logs = 500"


def mangle(dice: random.Random, data: bytes) -> bytes:
    at = dice.randrange(len(data))
    return data[:at] + dice.randbytes(dice.randrange(4)) + data[at + dice.choice([0, 1, 5, len(data)]):]


def spoil(dice: random.Random, value: Any) -> Any:
    """The JSON with one of its parts replaced."""
    if not value or not isinstance(value, (dict, list)) or dice.random() < 0.1:
        return dice.choice(ODD_VALUES)
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = spoil(dice, value[key])
    return value


class Caller:
    def __init__(self, agent: Agent, dns: int, context: Optional[ssl.SSLContext], number: int) -> None:
        self.agent, self.dns, self.context, self.name = agent, dns, context, f"churn{number}"
        self.dice, self.written = random.Random(number), ""
        self.counts: collections.Counter[str] = collections.Counter()

    def connect(self, port: int) -> socket.socket:
        connection = socket.create_connection((HOST, port), timeout=10)
        return self.context.wrap_socket(connection, server_hostname="localhost") if self.context else connection

    def read(self) -> None:
        with self.agent.open(self.dice.choice(READS)) as response:
            response.read()

    def write(self) -> None:
        self.written = str(self.dice.random())
        self.agent.api(f"/v1/var/{self.name}", {"Items": {"value": self.written}})
        self.agent.api("/v1/jobs", job(self.name, f"echo {self.written}", ParameterizedJob={}))

    def bad_job(self) -> None:
        body = job("spoilt", "true")
        text = json.dumps(spoil(self.dice, body)).encode()
        with contextlib.suppress(ApiError):
            self.agent.api(self.dice.choice(["/v1/validate/job", "/v1/job/spoilt/plan", "/v1/jobs/parse"]),
                           text if self.dice.random() < 0.7 else mangle(self.dice, text))

    def bad_http(self) -> None:
        target = self.dice.choice([*READS, "/v1/jobs?index=999999999", "/v1/event/stream"])
        head = f"GET {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n".encode()
        with contextlib.suppress(OSError), self.connect(self.agent.ports[0]) as connection:
            connection.sendall(mangle(self.dice, head))
            connection.settimeout(0.005)
            connection.recv(100)

    def bad_rpc(self) -> None:
        message = wire.pack({1: uuid.uuid4(), 2: uuid.uuid4(), 3: [{1: uuid.uuid4(), 2: 5}]})
        with self.connect(self.agent.ports[1]) as connection:
            caller = wire.Caller(connection)
            for method in (1, 2, 3, 4, 5, 6, 77, 101, 102):
                with contextlib.suppress(wire.Refusal):
                    caller.call(method, mangle(self.dice, message))

    def noise(self) -> None:
        port = self.dice.choice([*self.agent.ports, self.dns])
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=10) as connection:
            connection.sendall(self.dice.randbytes(self.dice.randrange(300)))
        with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            query = b"\0\1\1\0\0\1\0\0\0\0\0\0\4kept\7service\6consul\0\0\1\0\1"
            datagrams.sendto(mangle(self.dice, query), (HOST, self.dns))

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            step = self.dice.choice([self.read, self.write, self.bad_job, self.bad_http, self.bad_rpc, self.noise])
            step()
            self.counts[step.__name__] += 1


def usage(agent: Agent) -> tuple[float, int]:
    """Megabytes of its own, and open files."""
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1000, len(os.listdir(f"/proc/{agent.process.pid}/fd"))


def soak(cluster: Cluster, seconds: float, with_tls: bool) -> None:
    dns, top, context = free_port(), "", None
    if with_tls:
        authority = Authority(cluster)
        authority.secure(cluster)
        top, context = authority.block("server"), authority.context("server")
    agent = cluster.single(server=SETTINGS, top=f"{top}ports {{ dns = {dns} }}\n")
    agent.api("/v1/var/kept", {"Items": {"value": "as it was"}})
    agent.api("/v1/jobs", job("kept", "exec sleep 86400", kind="service"))
    until("it runs", lambda: agent.allocs("kept", "running"))

    def kept() -> list[Any]:
        return [agent.api("/v1/var/kept"), agent.api("/v1/job/kept")["JobModifyIndex"],
                [(each["ID"], each["ClientStatus"]) for each in agent.allocs("kept")]]

    idle_files = usage(agent)[1]
    before, stop, memory = kept(), threading.Event(), []
    callers = [Caller(agent, dns, context, number) for number in range(CALLERS)]
    with ThreadPoolExecutor(CALLERS) as pool, contextlib.ExitStack() as stack:
        stack.callback(stop.set)
        runs = [pool.submit(caller.run, stop) for caller in callers]
        for sample in range(1, SAMPLES + 1):
            time.sleep(seconds / SAMPLES)
            agent.api("/v1/system/gc", {})
            megabytes, files = usage(agent)
            memory.append(megabytes)
            print(f"soak: after {sample * seconds / SAMPLES:4.0f} s, {megabytes:.1f} MB and {files} files", flush=True)
    for run in runs:
        run.result()
    until("the callers' sockets are closed", lambda: usage(agent)[1] <= idle_files + SPARE_FILES)

    for moment in ("after the requests", "after a crash"):
        assert until("it answers", kept) == before, f"the state differs {moment}"
        assert {each["ID"] for each in agent.api("/v1/jobs")} == {"kept", *(caller.name for caller in callers)}
        assert all(agent.api(f"/v1/var/{each.name}")["Items"]["value"] == each.written for each in callers)
        agent.kill()
        agent.start()
    agent.wait_for("it is back", kept)
    counts = sum((caller.counts for caller in callers), collections.Counter())
    half = SAMPLES // 2
    growth = min(memory[-2:]) - max(memory[:half])
    print(f"soak: {counts.total()} steps {dict(counts)}; the state is intact, and memory ends {growth:+.1f} MB from "
          "its peak in the first half")
    assert growth <= MOST_GROWTH_MB, "memory is not flat"


scratch = Cluster()
try:
    soak(scratch, float(next((each for each in sys.argv[1:] if each != "--tls"), 600)), "--tls" in sys.argv)
finally:
    problems = scratch.close()
sys.exit("\n".join(problems) or None)
