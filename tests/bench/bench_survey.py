"""Times every route, command of the log and duty of the leader, on many unlike nodes and on a tenth of them.

    bench_survey.py [--check] [--part FRACTION] [--only REGEX]

For each it prints the server's longest turn and its processor time, which includes what follows from the request. It
fails if a turn passes 50 ms, or if a cost grows much faster than the cluster. --check only looks for what has no case.
"""

import argparse
import re
import resource
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import until  # noqa: E402
from measuring import exact_cpu_seconds, settle  # noqa: E402
from survey import tables  # noqa: E402
from survey.cases import AUDIT, CASES, SNAPSHOT, Case  # noqa: E402
from survey.population import HEARTBEAT_SECONDS, Population  # noqa: E402

TURN_MS = 50
# Ten times the cluster may cost this much more, since less of it is in the caches. Smaller costs are mostly noise.
MOST_GROWTH, LEAST_JUDGED_MS = 30, 200


@dataclass
class Cost:
    turn_ms: float
    cpu_ms: float
    doing: str
    audits: int  # The leader audits every minute, whatever is being measured.
    snapshots: int


def quieten(site: Population) -> None:
    settle(site.server, 120, 0.05, 0.2)


def cpu_seconds(site: Population) -> float:
    """The server's, and that of the command lines that have ended."""
    return exact_cpu_seconds(site.server) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(site: Population, case: Case, heartbeat_seconds: float) -> Cost:
    work = case.prepare(site)
    quieten(site)
    audits, first = site.audits(), site.api("/v1/agent/debug")
    before = cpu_seconds(site)
    work()
    quieten(site)
    seconds, last = cpu_seconds(site) - before, site.api("/v1/agent/debug")
    seconds -= heartbeat_seconds * (last["Heartbeats"] - first["Heartbeats"])
    peak = next(each for each in last["Loop"]["Peaks"] if each["Turn"] >= first["Loop"]["Turns"])
    return Cost(1000 * peak["CPUSeconds"], 1000 * max(seconds, 0), peak["LongestPart"],
                max(site.audits() - audits, 0), last["Raft"]["SnapshotsTaken"] - first["Raft"]["SnapshotsTaken"])


def seconds_per_heartbeat(site: Population) -> float:
    """Of a server that does nothing else. They come in bursts, so a case pays for those that it meets."""
    audits = site.audits()
    until("an audit has ended, so that the next is a minute away", lambda: site.audits() != audits, 120, 1)
    count, before = site.api("/v1/agent/debug")["Heartbeats"], exact_cpu_seconds(site.server)
    time.sleep(HEARTBEAT_SECONDS)
    return (exact_cpu_seconds(site.server) - before) / int(site.api("/v1/agent/debug")["Heartbeats"] - count)


def survey(part: float, heartbeat_seconds: float = 0) -> tuple[list[Cost], float]:
    """Also returns what a heartbeat costs, which it measures unless it is told."""
    with Population(part) as site:
        quieten(site)
        heartbeat_seconds = heartbeat_seconds or seconds_per_heartbeat(site)
        costs = []
        for case in CASES:
            cost = measure(site, case, heartbeat_seconds)
            costs.append(cost)
            print(f"survey: {site.nodes} nodes: {case.name:62}{cost.turn_ms:6.1f} ms a turn,"
                  f"{cost.cpu_ms:8.1f} ms in all{', with an audit' * bool(cost.audits)}"
                  f"{', with a snapshot' * bool(cost.snapshots)}", flush=True)
    return costs, heartbeat_seconds


def without_duties(costs: list[Cost]) -> list[Cost]:
    """Takes off the audits and snapshots that fell within other cases. A tenth's costs are too small for such an
    estimate, which could leave nothing to compare with."""
    by_name = {case.name: cost.cpu_ms for case, cost in zip(CASES, costs)}
    audit_ms, snapshot_ms = by_name.get(AUDIT, 0), by_name.get(SNAPSHOT, 0)
    return [cost if case.name in (AUDIT, SNAPSHOT) else
            replace(cost, cpu_ms=cost.cpu_ms - cost.audits * audit_ms - cost.snapshots * snapshot_ms)
            for case, cost in zip(CASES, costs)]


def judge(case: Case, small: Cost, large: Cost) -> list[str]:
    misses = []
    if large.turn_ms > TURN_MS and not case.loads_state:
        misses.append(f"{case.name}: a turn of {large.turn_ms:.0f} ms ({large.doing}), and the goal is {TURN_MS}")
    most_growth = MOST_GROWTH * (10 if case.grows_with_the_square else 1)
    if large.cpu_ms > max(LEAST_JUDGED_MS, most_growth * small.cpu_ms):
        misses.append(f"{case.name}: {small.cpu_ms:.1f} ms at a tenth, and {large.cpu_ms:.0f} ms at the full size")
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--part", type=float, help="only this size, with no goals")
    parser.add_argument("--only", default="", help="only the cases whose names match; some need earlier ones")
    options = parser.parse_args()
    covered = {name for case in CASES for name in case.covers}
    misses = [f"{name} has no case in tests/bench/survey/cases.py"
              for name in tables.routes() + tables.commands() if name not in covered]
    CASES[:] = [case for case in CASES if re.search(options.only, case.name)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if options.part:
        survey(options.part)
    elif not options.check:
        # With few nodes, a server's own timers would pass for the cost of their heartbeats.
        large, heartbeat_seconds = survey(1)
        small, _ = survey(0.1, heartbeat_seconds)
        misses += [miss for costs in zip(CASES, small, without_duties(large)) for miss in judge(*costs)]
    for miss in misses:
        print(f"survey: MISSED: {miss}")
    return 1 if misses else 0


sys.exit(main())
