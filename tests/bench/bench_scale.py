"""Two million allocations on one durable server, a tenth of that for comparison, and a million short dispatches.

The nodes are simulated: they fetch their allocations and report on them, and start no task. It fails at the end
if a figure missed its goal.
"""

import asyncio
import contextlib
import json
import os
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
import timeit
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, Callable, Iterator

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import HOST, Agent, Cluster, free_port, job, until  # noqa: E402
from measuring import cpu_seconds, fleet, run_chosen  # noqa: E402

NODES, JOBS, COUNT = 6100, 2000, 1000
DISPATCHES, PER_SECOND, SAMPLES = int(os.environ.get("DISPATCHES", 1_000_000)), 2000, 10
now = time.monotonic
missed: list[str] = []
costs_us: dict[int, list[float]] = {}  # of a placement, by the number of jobs


def say(text: str) -> None:
    print(f"scale: {text}", flush=True)


def goal(what: str, figure: float, limit: float) -> None:
    if figure >= limit:
        missed.append(f"{what}: {figure:.4g}, and the goal is under {limit}")


def status_mb(agent: Agent, key: str) -> float:
    lines = Path(f"/proc/{agent.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def put_all(server: Agent, path: str, bodies: list[bytes], lanes: int) -> None:
    async def put(lane: int) -> None:
        reader, writer = await asyncio.open_connection(server.host, server.ports[0])
        start = f"PUT {path} HTTP/1.1\r\nHost: {server.host}\r\nContent-Length: ".encode()
        for body in bodies[lane::lanes]:
            writer.write(b"%s%d\r\n\r\n%s" % (start, len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            said = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
            assert head.startswith(b"HTTP/1.1 200"), said
        writer.close()

    async def put_in_lanes() -> None:
        await asyncio.gather(*map(put, range(lanes)))
    asyncio.run(put_in_lanes())


def counted(server: Agent, *states: str) -> int:
    return sum(group[state] for each in server.api("/v1/jobs?prefix=bulk")
               for group in each["JobSummary"]["Summary"].values() for state in states)


def report_turns(server: Agent, during: str, since: float) -> None:
    """A server keeps only its slowest turns, so if none is of this time, the least of them is a bound."""
    kept = server.api("/v1/agent/debug")["Loop"]["Slowest"]
    recent = [turn for turn in kept if datetime.fromisoformat(turn["Ended"]).timestamp() >= since]
    turn = recent[0] if recent else kept[-1]
    length_ms, cpu_ms = 1000 * turn["Seconds"], 1000 * turn["CPUSeconds"]
    say(f"{during}, the longest turn takes " + (f"{length_ms:.0f} ms ({cpu_ms:.0f} ms on a core; {turn['LongestPart']})"
                                                if recent else f"under {length_ms:.0f} ms"))
    goal(f"the longest turn {during}, in ms", length_ms, 50)


@contextlib.contextmanager
def probing(server: Agent, during: str, load: int = 0) -> Iterator[None]:
    """Meanwhile submits small jobs, and times each until it is placed. Just before each comes one of `load` tasks."""
    delays: list[float] = []
    done, since = threading.Event(), time.time()

    def probe() -> None:
        while not delays or not done.wait(0.1):
            if load:
                server.api("/v1/jobs", job(f"load{len(delays)}", "true", load))
            name, began = f"probe{time.time_ns()}", now()
            index = server.api("/v1/jobs", job(name, "true"))["Index"]
            while not server.api(f"/v1/job/{name}/allocations?index={index}"):
                pass
            delays.append(1000 * (now() - began))
    with ThreadPoolExecutor(1) as pool:
        prober = pool.submit(probe)
        try:
            yield
        finally:
            done.set()
        prober.result()
    say(f"{during}, a new job is placed in {statistics.median(delays):.0f} ms "
        f"(the median of {len(delays)}; at most {max(delays):.0f} ms)")
    report_turns(server, during, since)
    goal(f"placing a new job {during}, in ms", max(delays), 100)


def fill(server: Agent, jobs: int) -> None:
    bodies = [json.dumps(job(f"bulk{n}", "true", COUNT, "service", 90, 128)).encode() for n in range(jobs)]
    began, cpu_before = now(), cpu_seconds(server.process.pid)
    put_all(server, "/v1/jobs", bodies, lanes=4)
    until("all are placed", lambda: counted(server, "Starting", "Running") == jobs * COUNT, 600, jobs / 4000)
    placed = now() - began
    until("all run", lambda: counted(server, "Running") == jobs * COUNT, 600, jobs / 4000)
    cost_us = 1e6 * (cpu_seconds(server.process.pid) - cpu_before) / (jobs * COUNT)
    costs_us.setdefault(jobs, []).append(cost_us)
    say(f"{jobs * COUNT:,} allocations are placed in {placed:.1f} s and reported running after {now() - began:.1f} s, "
        f"at {cost_us:.1f} us of the server's processor time each, in {status_mb(server, 'VmHWM'):.0f} MB at most")
    goal("seconds until all run", now() - began, 60)


def report_memory(server: Agent, until_when: str) -> None:
    say(f"until {until_when}, the server has taken {status_mb(server, 'VmHWM'):.0f} MB at most")
    goal(f"memory until {until_when}, in MB", status_mb(server, "VmHWM"), 2000)


def restart(server: Agent, when: str) -> None:
    server.kill()
    began = now()
    server.start()
    until("all is back", lambda: counted(server, "Running") == JOBS * COUNT, 300, 0.05)
    until("a write succeeds", lambda: server.api("/v1/jobs", job("after", "true")))
    say(f"a restart {when} takes {now() - began:.1f} s ({cpu_seconds(server.process.pid):.1f} s of processor time)")
    goal(f"seconds for a restart {when}", now() - began, 10)
    report_turns(server, "since it started", 0)
    with probing(server, "while the nodes reconnect"):
        server.api("/v1/jobs", job("everywhere", "true", kind="system"))
        until("all are back", lambda: server.api("/v1/job/everywhere/summary")["Summary"]["g"]["Running"] == NODES,
              step=0.2)
    say(f"a new job runs on every node {now() - began:.1f} s after the kill")


def snapshots_taken(server: Agent) -> int:
    return int(server.api("/v1/agent/debug")["Raft"]["SnapshotsTaken"])


def reply_size(url: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=600) as response:
        return sum(map(len, iter(lambda: response.read(1 << 20), b"")))


def drain_reply(server: Agent, path: str) -> None:
    """In a process of its own, or the probe would wait for this interpreter."""
    began = now()
    with ProcessPoolExecutor(1) as pool:
        size = pool.submit(reply_size, f"http://{server.host}:{server.ports[0]}{path}")
        with probing(server, f"during GET {path}"):
            size.result()
    say(f"that was {size.result() / 1e6:.0f} MB, in {now() - began:.1f} s")


def add_second_server(cluster: Cluster, first: Agent) -> None:
    def term() -> Any:
        return first.api("/v1/agent/debug")["Raft"]["Term"]

    before, began = term(), now()
    with probing(first, "while a second server joins", load=100):
        second = cluster.add("server", f'server {{\nenabled = true\nretry_join = ["{HOST}:{first.ports[2]}"]\n}}')
        until("it has the state", lambda: second.api("/v1/jobs?stale&prefix=bulk&per_page=1"), 300, 0.5)
        caught_up, loaded_at = now() - began, time.time()
        until("it votes", lambda: len(first.api("/v1/status/peers")) == 2, 300, 0.5)
        voting = now() - began
        time.sleep(5)  # A lone voter holds no election, so only now can there be one.
    assert term() == before, "there was an election"
    say(f"it has the state after {caught_up:.1f} s and votes after {voting:.1f} s, with no election")
    report_turns(second, "on that server, once it has the state", loaded_at)
    report_memory(second, "then, on that server")


def tenth(cluster: Cluster) -> None:
    """Five times, since it takes only seconds, and a shared processor's speed wanders."""
    for _ in range(5):
        # A virtual machine's host may take back memory two seconds after it is freed, and it then costs a hundred times
        # more to touch. The full size pays that, so these runs must not reuse each other's.
        time.sleep(5)
        server = cluster.server()
        with fleet(server, range(NODES // 10), "--run", per_process=NODES):
            fill(server, JOBS // 10)
        server.stop()


def full(cluster: Cluster) -> None:
    server = cluster.server()
    with fleet(server, range(NODES), "--run", per_process=NODES):
        fill(server, JOBS)
        report_turns(server, "until then", 0)
        before = snapshots_taken(server)
        with probing(server, "at that size, with a snapshot of its own"):
            time.sleep(10)
            until("it has stored one", lambda: snapshots_taken(server) > before, step=0.5)
        drain_reply(server, "/v1/allocations")
        drain_reply(server, "/v1/operator/snapshot")
        report_memory(server, "then")
        assert "missed their heartbeats" not in server.log.read_text(), "live nodes were marked down"
        restart(server, "after a lull")
        add_second_server(cluster, server)
        report_memory(server, "the end of the join")


def crash(cluster: Cluster) -> None:
    """The server is killed as soon as all run, so it has its log since the last snapshot to replay."""
    server = cluster.server()
    with fleet(server, range(NODES), "--run", per_process=NODES):
        fill(server, JOBS)
        report_turns(server, "until then", 0)
        restart(server, "straight after that")
        report_memory(server, "then")


def median_ms(request: Callable[[], Any]) -> str:
    return f"{1000 * statistics.median(timeit.repeat(request, number=1, repeat=7)):.0f} ms"


def one_service(cluster: Cluster) -> None:
    port, service = free_port(), {"Services": [{"Name": "web", "Provider": "nomad"}]}
    server = cluster.server(top=f"ports {{\ndns = {port}\n}}")
    with fleet(server, range(1000), "--run", per_process=NODES), socket.socket(type=socket.SOCK_DGRAM) as dns:
        for number in range(300):
            server.api("/v1/jobs", job(f"bulk{number}", "true", COUNT, "service", group=service))
        until("all run", lambda: counted(server, "Running") == 300 * COUNT, 600, 0.5)
        drain_reply(server, "/v1/service/web")

        def look_up() -> None:
            dns.sendto(struct.pack("!6H", 1, 0, 1, 0, 0, 0) + b"\3web\7service\4orch\0\0\1\0\1", (HOST, port))
            assert struct.unpack_from("!4H", dns.recv(512))[3], "there is no answer"
        dns.settimeout(60)
        since = time.time()
        say(f"a DNS look-up of a service with {300 * COUNT:,} instances takes {median_ms(look_up)}")
        report_turns(server, "meanwhile", since)


def huge_jobs(cluster: Cluster) -> None:
    """This shows a limit, and has no goal: each plan for a job reads all of its allocations."""
    server = cluster.server()
    with fleet(server, range(1000), "--run", per_process=NODES):
        began = now()
        for number in range(6):
            server.api("/v1/jobs", job(f"bulk{number}", "true", 50_000, "service"))
        until("all run", lambda: counted(server, "Running") == 300_000, 600, 0.1)
        seconds, slowest = now() - began, server.api("/v1/agent/debug")["Loop"]["Slowest"][0]
        say(f"6 jobs of 50,000 run after {seconds:.1f} s; the longest turn takes {1000 * slowest['Seconds']:.0f} ms")
        planned = job("planned", "true", 50_000, "service")
        say(f"a plan for one takes {median_ms(lambda: server.api('/v1/job/planned/plan', planned))}")


def churn(cluster: Cluster) -> None:
    """At a steady rate, since the rate decides how much awaits collection."""
    ages = "".join(f'{what}_gc_threshold = "2s"\n' for what in ("job", "eval", "batch_eval"))
    server = cluster.server(ages + 'job_gc_interval = "2s"')
    memory, disk, began = [], [], now()
    with fleet(server, range(100), "--run"):
        server.api("/v1/jobs", job("queue", "true", ParameterizedJob={}))
        for _ in range(SAMPLES):
            for _ in range(DISPATCHES // SAMPLES // PER_SECOND):
                second_ends = now() + 1
                put_all(server, "/v1/job/queue/dispatch", [b"{}"] * PER_SECOND, lanes=32)
                time.sleep(max(second_ends - now(), 0))
            memory.append(round(status_mb(server, "VmRSS")))
            used = subprocess.run(["du", "-sm", server.data_dir], capture_output=True, text=True, check=False).stdout
            disk.append(int(used.split()[0]))
        until("all have run", lambda: server.api("/v1/job/queue/summary")["Children"]["Dead"] == DISPATCHES, 600)
    say(f"{DISPATCHES:,} dispatches run in {now() - began:.0f} s. After each tenth, memory in MB: {memory}; "
        f"disk in MB: {disk}")
    for what, samples in ("memory", memory), ("disk", disk):
        goal(f"the most {what} in the second half of the dispatches, over that in the first",
             max(samples[SAMPLES // 2:]) / max(samples[:SAMPLES // 2]), 1.25)


run_chosen(tenth, full, crash, one_service, huge_jobs, churn)
if len(costs_us) > 1:
    cheaper, dearer = sorted(map(statistics.median, costs_us.values()))
    say(f"the median costs of a placement at the two sizes are {cheaper:.1f} and {dearer:.1f} us")
    goal("the greater cost of a placement over the smaller", dearer / cheaper, 2)
for miss in missed:
    say(f"MISSED: {miss}")
sys.exit(1 if missed else 0)
