"""Batch work beside Debian's Slurm, and a queue of 100,000. It needs root, and fails if a figure misses its goal.

    bench_batch.py [beside_slurm] [long_queue]

Both schedulers get one node with the same number of slots, and are used through their command lines. The time runs from
the first submission until the last task has written its mark.
"""

import ctypes
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import slurm  # noqa: E402
from harness import Cluster, job, until  # noqa: E402
from measuring import run_chosen, send_all, settle  # noqa: E402
from support import block, group, job_file, task  # noqa: E402

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
SLOTS, SLOT_MHZ, ARRAY, CHAIN, QUEUED = 64, 100, 1000, 100, 100_000
RUNS, TIMES_BETTER, PAGE_MS, CANCEL_MS = 5, 20, 50, 1000
missed: list[str] = []


def timed(work: Callable[[], Any]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def time_marks(cluster: Cluster, count: int, submit: Callable[[str], Any]) -> float:
    """`submit` gets the shell command that each task is to run."""
    marks = cluster.dir / "marks"
    marks.write_text("")
    return timed(lambda: (submit(f"echo >> {marks}"),
                          until(f"{count} have run", lambda: marks.stat().st_size >= count, 900, 0.005)))


def time_orch(cluster: Cluster) -> dict[str, float]:
    agent = cluster.single(client=f"cpu_total_compute = {SLOTS * SLOT_MHZ}\nmemory_total_mb = 100000")

    def run(name: str, *groups: str) -> None:
        agent.cli("job", "run", "-detach", job_file(cluster, name, *groups, kind="batch"))

    def step(script: str, *lines: str, **more: Any) -> str:
        return group(block("ephemeral_disk", "size = 10"), *lines,
                     task(script, block("logs", "max_files = 1", "max_file_size = 1"), cpu=SLOT_MHZ), **more)

    def chain(script: str) -> None:
        run("chain", *(step(script, f'after = ["s{n - 1}"]' if n else "", name=f"s{n}") for n in range(CHAIN)))

    settle(agent)  # A new cluster makes its keys.
    array = time_marks(cluster, ARRAY, lambda script: run("array", step(script, count=ARRAY)))
    settle(agent)
    seconds = {"array": array, "chain": time_marks(cluster, CHAIN, chain)}
    agent.stop()
    return seconds


def time_slurm(settings: str) -> dict[str, float]:
    cluster = Cluster()
    try:
        peer = slurm.Slurm(cluster, SLOTS, settings)

        def chain(script: str) -> None:
            after: list[str] = []
            for _ in range(CHAIN):
                after = ["--dependency=afterok:" + peer.run("sbatch", "--parsable", *after, "--wrap", script)]

        array = time_marks(cluster, ARRAY, lambda script: peer.run("sbatch", f"--array=1-{ARRAY}", "--wrap", script))
        until("it is idle", lambda: not peer.run("squeue", "-h"))
        return {"array": array, "chain": time_marks(cluster, CHAIN, chain)}
    finally:
        cluster.close()


def beside_slurm(cluster: Cluster) -> None:
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "this needs root"
    # Slurm resolves no address on a machine that has only 127.0.0.1.
    subprocess.run("mount --make-rprivate / && ip link set lo up && ip address add 10.9.0.1 dev lo", shell=True,
                   check=True)
    runs = [time_orch(cluster) for _ in range(RUNS)]  # One second varies much more than Slurm's twenty.
    own = {work: statistics.median(run[work] for run in runs) for work in runs[0]}
    slurm.mount()
    for name, settings in ("tuned", slurm.TUNED), ("as installed", ""):
        for work, seconds in time_slurm(settings).items():
            ratio = seconds / own[work]
            line = f"batch: the {work} takes {own[work]:.2f} s; Slurm {name}, {seconds:.1f} s: {ratio:.1f} times"
            print(line, flush=True)
            missed.extend([line] if ratio < TIMES_BETTER else [])


def long_queue(cluster: Cluster) -> None:
    agent = cluster.single(client=f"cpu_total_compute = {SLOT_MHZ}")
    agent.api("/v1/jobs", job("sweep", "exec sleep 600", cpu=SLOT_MHZ, ParameterizedJob={}))
    send_all(agent, [("/v1/job/sweep/dispatch", {})] * (QUEUED + 1), lanes=32)
    settle(agent)
    page_ms = 1000 * statistics.median(timed(lambda: agent.cli("queue")) for _ in range(11))
    cancel_ms = 1000 * timed(lambda: agent.cli("job", "stop", "-children", "sweep"))
    all_s = timed(lambda: until("all are dead",
                                lambda: agent.api("/v1/job/sweep/summary")["Children"]["Dead"] > QUEUED))
    line = (f"batch: with {QUEUED:,} queued, the first page of the queue takes {page_ms:.0f} ms and a cancel "
            f"{cancel_ms:.0f} ms; all are marked as stopped {all_s:.2f} s later")
    print(line)
    missed.extend([line] if page_ms > PAGE_MS or cancel_ms > CANCEL_MS else [])


run_chosen(beside_slurm, long_queue)
for miss in missed:
    print(f"MISSED: {miss}")
sys.exit(1 if missed else 0)
