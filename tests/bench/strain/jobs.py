"""Jobs and bodies of awkward shapes, and states that are costly to take over."""

import contextlib
import http.client
import math
import time
from typing import Any

from harness import ApiError, job, until
from measuring import counted_in, settle, with_groups
from strain.rig import TURN_MS, Figures, Json, Rig, first_task, memory_mb, plan_turn, put_all, service, turn_ms

# Just within the limits on a job, and on a request's JSON.
TASKS, ENTRIES, TEXT_MB = 10_000, 190_000, 8
CONTAINERS, STRINGS = 150_000, 350_000
PREEMPTING = "default_scheduler_config { preemption_config { service_scheduler_enabled = true } }"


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


CASES = [ports, plan_preemption, plan_spread, plan_groups, body_unrelated, body_meta, body_value, body_validate,
         body_groups, largest_tasks, largest_entries, largest_text, body_empty_objects, body_keys, settings,
         takeover, restore, dispatches]
