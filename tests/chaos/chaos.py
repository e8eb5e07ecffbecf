"""Runs three real servers and a real client through rounds of faults, and checks after each that nothing is lost.

The seed settles which faults come, and on whom. How the processes interleave is up to the machine.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
import traceback
import unittest

from faults import FAULTS, Round
from file_server import serving
from harness import Cluster
from node import Node
from workload import Workload
from world import World, isolate

SKIPPED = 77


def run(cluster: Cluster, site: str, faults: list[str], rounds: int, seed: int) -> None:
    world, choose = World(cluster), random.Random(seed)
    workload, node = Workload(world, seed), Node(world, site)
    due: list[str] = []
    for number in range(1, rounds + 1):
        due = due or choose.sample(faults, len(faults))
        fault, began, leader = due.pop(), time.monotonic(), world.await_health()
        victim = choose.choice([leader, choose.choice(world.others(leader))])
        role = "the leader" if victim is leader else "a follower"
        print(f"round {number}: {fault}, {victim.name} ({role})", end="", flush=True)
        with workload:
            workload.await_writes()
            FAULTS[fault](Round(world, workload, node, random.Random(choose.random()), leader, victim))
            world.await_health()
            workload.await_writes()
        workload.check()
        print(f": {time.monotonic() - began:.1f} s", flush=True)
    assert world.fleet.poll() is None, "the fleet has ended"
    print(f"{rounds} rounds lost none of {workload.writes} writes of variables and "
          f"{len(workload.purged) + len(workload.jobs)} jobs, and none of {workload.reads} reads went back in time")
    print(f"{node.runs} tasks went through a loss of power with whole files, and none that had ended ran again")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev chaos", description=__doc__)
    parser.add_argument("--rounds", type=int, help="by default, one for each fault")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--fault", action="append", choices=FAULTS, help="only this one; it may be repeated")
    options = parser.parse_args()
    faults = options.fault or list(FAULTS)
    try:
        isolate()
    except unittest.SkipTest as reason:
        print(f"skipped: {reason}")
        return SKIPPED

    print(f"seed {options.seed}", flush=True)
    cluster, problems = Cluster(), []
    try:
        with serving(cluster.dir) as site:
            run(cluster, site, faults, options.rounds or len(faults), options.seed)
    except unittest.SkipTest as reason:
        print(f"skipped: {reason}")
        return SKIPPED
    except Exception:
        problems.append(traceback.format_exc())
        kept = tempfile.mkdtemp(prefix="orch-chaos-")
        for agent in cluster.agents:
            shutil.copy(agent.log, kept)
            problems += [f"{agent.name}| {line}" for line in agent.log.read_text(errors="replace").splitlines()[-10:]]
        problems.append(f"The whole logs are in {kept}.")
    finally:
        problems += cluster.close()
    if problems:
        print("", *problems, f"FAILED with --seed {options.seed}", sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
