"""Writers and readers that use any server, record what was acknowledged, and afterwards hold the cluster to it."""

import http.client
import itertools
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from harness import Agent, ApiError, job, until
from world import NODES, World

TIMEOUT = 0.5
JOBS_KEPT = 40
COUNTERS = 2
COUNT = 2


class Workload:
    """A counter is a variable that one writer raises by check-and-set, so that not even a write that turns up late
    may lower it. Its floor is the highest value that was acknowledged or read."""

    def __init__(self, world: World, seed: int) -> None:
        self.world, self.seed = world, seed
        self.lock = threading.Lock()
        self.floors = [0] * COUNTERS
        self.indexes = [0] * COUNTERS
        self.job_numbers = itertools.count()
        self.jobs: list[str] = []
        self.purged: set[str] = set()
        self.writes = self.reads = 0

    def raise_floor(self, counter: int, value: int) -> None:
        with self.lock:
            self.floors[counter] = max(self.floors[counter], value)

    def read(self, server: Agent, counter: int) -> Any:
        floor = self.floors[counter]
        try:
            variable = server.api(f"/v1/var/counter{counter}", timeout=TIMEOUT)
        except ApiError as error:
            assert error.status != 404 or not floor, f"{server.name} has lost counter {counter}"
            raise
        value = int(variable["Items"]["value"])
        assert value >= floor, f"{server.name} went back in time: counter {counter} is {value}, after {floor}"
        self.raise_floor(counter, value)
        with self.lock:
            self.reads += 1
        return variable

    def count(self, server: Agent, counter: int) -> None:
        value = self.floors[counter] + 1
        try:
            variable = server.api(f"/v1/var/counter{counter}?cas={self.indexes[counter]}",
                                  {"Items": {"value": str(value)}}, timeout=TIMEOUT)
            self.raise_floor(counter, value)
            with self.lock:
                self.writes += 1
        except ApiError as error:
            if error.status != 409:
                raise
            variable = self.read(server, counter)
        self.indexes[counter] = variable["ModifyIndex"]

    def register(self, server: Agent) -> None:
        name = f"job{next(self.job_numbers)}"
        server.api("/v1/jobs", job(name, "true", COUNT, "service"), timeout=TIMEOUT)
        self.jobs.append(name)

    def repeat(self, step: Callable[[Agent], Any], pause: float, seed: int) -> None:
        choose, failed = random.Random(seed), None
        while not self.enough.wait(pause):
            server = choose.choice([each for each in self.world.servers if each is not failed])
            try:
                step(server)
            except (OSError, http.client.HTTPException):
                failed = server
            except ApiError as error:
                assert error.status in (404, 502, 503), f"{server.name} answered {error}"
                failed = server
            if choose.random() < 0.02:
                failed = None

    def __enter__(self) -> None:
        steps: list[tuple[Callable[[Agent], Any], float]] = [(self.register, 0.05)]
        for counter in range(COUNTERS):
            steps.append((lambda server, counter=counter: self.count(server, counter), 0.01))
            steps.append((lambda server, counter=counter: self.read(server, counter), 0.02))
        self.enough, self.pool = threading.Event(), ThreadPoolExecutor(len(steps))
        self.seed += len(steps)
        self.threads = [self.pool.submit(self.repeat, *step, self.seed + at) for at, step in enumerate(steps)]

    def __exit__(self, *_: Any) -> None:
        self.enough.set()
        self.pool.shutdown()
        for thread in self.threads:
            thread.result()

    def await_writes(self, count: int = 10) -> None:
        wanted = self.writes + count
        until(f"{count} more writes are acknowledged",
              lambda: self.writes >= wanted or any(thread.done() for thread in self.threads))

    def check(self) -> None:
        """With the writers at rest."""
        leader = self.world.await_health()
        for counter in range(COUNTERS):
            until("the counter is read", lambda: self.read(leader, counter))
        present = {each["ID"] for each in until("the jobs are listed", lambda: [leader.api("/v1/jobs")])[0]}
        assert present >= set(self.jobs), f"acknowledged jobs are missing: {set(self.jobs) - present}"
        assert not present & self.purged, f"purged jobs are back: {present & self.purged}"

        def all_run() -> bool:
            allocs = [each for each in leader.api("/v1/allocations?task_states=false") if each["JobID"] in present]
            assert len(allocs) <= COUNT * len(present), "a job was placed twice"
            return sum(each["ClientStatus"] == "running" for each in allocs) == COUNT * len(present)
        until("every job is placed and runs", all_run)
        nodes = until("the nodes are listed", lambda: leader.api("/v1/nodes"))
        assert [node["Status"] for node in nodes] == ["ready"] * (NODES + 1), "a live node is down"
        for counter in leader.api("/v1/metrics")["Counters"]:
            assert not (re.search("audit_repairs|rejected_placements", counter["Name"]) and counter["Sum"]), counter
        until("all servers hold the same state", self.states_agree)
        self.forget_old_jobs(leader, present)

    def states_agree(self) -> bool:
        states = set()
        for server in self.world.servers:
            server.cli("operator", "snapshot", "save", "-stale", "state")
            described = server.cli("operator", "snapshot", "inspect", "state")
            states.add(tuple(re.findall(r"^(?:Index|State SHA-256) += (\w+)$", described, re.MULTILINE)))
        indexes = {index for index, _ in states}
        assert len(states) == len(indexes), f"servers hold different states at one index: {states}"
        return len(states) == 1

    def forget_old_jobs(self, leader: Agent, present: set[str]) -> None:
        self.jobs = self.jobs[-JOBS_KEPT:]
        for name in present - set(self.jobs):
            def purge() -> bool:
                try:
                    return bool(leader.api(f"/v1/job/{name}?purge=true", method="DELETE"))
                except ApiError as error:
                    return error.status == 404
            until("an old job is purged", purge)
            self.purged.add(name)
        until("garbage is collected", lambda: leader.api("/v1/system/gc", method="PUT") is None)
