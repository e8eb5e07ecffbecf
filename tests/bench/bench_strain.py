"""Gives orch work of awkward shapes and sizes, and prints each cost beside its goal.

    bench_strain.py [--servers 1|3] [CASE...]

Every figure is processor time or memory, never time on the clock, and lower is better. A turn is the longest of the
server's loop since it started. A case that misses by less than twice is tried up to three times, and its best figures
stand. Work that is refused or left undone is a miss. Then each case runs on three servers, and must cause no election.
"""

import argparse
import resource
import sys
from pathlib import Path
from typing import Callable

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from strain import callers, features, jobs  # noqa: E402
from strain.rig import Figures, Rig  # noqa: E402

CASES = jobs.CASES + callers.CASES + features.CASES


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
