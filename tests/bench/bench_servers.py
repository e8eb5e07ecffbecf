"""How long a lost leader stops writes, what idle nodes cost a leader, and how it copes when most vanish."""

import signal
import statistics
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Agent, Cluster, job, until  # noqa: E402
from measuring import cpu_seconds, fleet, run_chosen, three_servers  # noqa: E402
from servers import leader_of  # noqa: E402

KILLS, NODES, IDLE_SECONDS = 5, 10000, 15


def report_gaps(servers: list[Agent], fate: str, how: int) -> None:
    gaps = []
    for number in range(KILLS):
        until("all are healthy", lambda: all(each.api("/v1/operator/autopilot/health") for each in servers))
        leader = leader_of(servers)
        follower = next(each for each in servers if each is not leader)
        leader.process.send_signal(how)
        began = time.monotonic()
        until("a write succeeds", lambda: follower.api("/v1/jobs", job(f"job{number}", "true")))
        gaps.append(time.monotonic() - began)
        leader.kill()
        leader.start()
        leader.wait_for("it answers", lambda: leader.api("/v1/agent/self"))
    print(f"servers: a {fate} leader stops writes for {statistics.median(gaps):.2f} s "
          f"(the median of {KILLS}; at most {max(gaps):.2f} s)")


def failover(cluster: Cluster) -> None:
    """A frozen leader refuses no connection, as one whose host is lost."""
    servers = three_servers(cluster)
    report_gaps(servers, "killed", signal.SIGKILL)
    report_gaps(servers, "frozen", signal.SIGSTOP)


def idle_fleet(cluster: Cluster) -> None:
    leader, began = leader_of(three_servers(cluster)), time.monotonic()
    with fleet(leader, range(NODES)):
        joined, before = time.monotonic() - began, cpu_seconds(leader.process.pid)
        time.sleep(IDLE_SECONDS)
        share = 100 * (cpu_seconds(leader.process.pid) - before) / IDLE_SECONDS
        print(f"servers: {NODES} simulated nodes join in {joined:.1f} s, "
              f"and then cost the leader {share:.1f}% of a core")


def vanishing_fleet(cluster: Cluster) -> None:
    quick_heartbeats = 'min_heartbeat_ttl = "5s"\nheartbeat_grace = "5s"\nmax_heartbeats_per_second = 700'
    servers = three_servers(cluster, quick_heartbeats)
    leader = leader_of(servers)

    def terms() -> list[int]:
        return [each.api("/v1/agent/debug")["Raft"]["Term"] for each in servers]

    def running() -> int:
        return leader.api("/v1/job/bulk/summary")["Summary"]["g"]["Running"]

    def place_jobs_until_running(count: int, phase: str) -> None:
        delays: list[float] = []
        while running() != count:
            name, began = f"{phase}{len(delays)}", time.monotonic()
            leader.api("/v1/jobs", job(name, "true"))
            until("it is placed", lambda: leader.allocs(name), step=0.001)
            delays.append(1000 * (time.monotonic() - began))
            time.sleep(0.02)
        print(f"servers: while 3000 of 3500 nodes {phase}, a new job is placed in {statistics.median(delays):.0f} ms "
              f"(the median of {len(delays)}; at most {max(delays):.0f} ms)")

    with fleet(leader, range(500), "--run"), fleet(leader, range(500, 3500), "--run") as most:
        leader.api("/v1/jobs", job("bulk", "true", 35000, "service", cpu=3000))
        until("all run", lambda: running() == 35000)
        before = terms()
        for process in most:
            process.send_signal(signal.SIGSTOP)
        place_jobs_until_running(5000, "vanish")
        for process in most:
            process.send_signal(signal.SIGCONT)
        place_jobs_until_running(35000, "return")
        assert terms() == before, f"there was an election: the terms went from {before} to {terms()}"
        lost = leader.api("/v1/job/bulk/summary")["Summary"]["g"]["Lost"]
        assert lost == 30000, f"{lost} allocations were lost, so nodes that were alive were marked down"
    slowest = leader.api("/v1/agent/debug")["Loop"]["Slowest"][0]
    print(f"servers: there was no election, and the leader's longest turn took {1000 * slowest['Seconds']:.0f} ms "
          f"({1000 * slowest['CPUSeconds']:.0f} ms of processor time)")


run_chosen(failover, idle_fleet, vanishing_fleet)
