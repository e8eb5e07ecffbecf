"""What running tasks cost a client: the memory and idle CPU of 1,000 raw_exec tasks, and the time to start one."""

import os
import select
import statistics
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Agent, Cluster, descendants, job, until  # noqa: E402
from measuring import cpu_seconds  # noqa: E402

TASKS, IDLE_SECONDS, STARTS = 1000, 10, 21
ROOM = "cpu_total_compute = 100000\nmemory_total_mb = 100000\ndisk_total_mb = 100000"
PUBLISH = "telemetry {\npublish_allocation_metrics = true\npublish_node_metrics = true\n}"


def overhead() -> list[int]:
    """The agent and its helpers, without the tasks themselves."""
    return [pid for pid in descendants() if Path(f"/proc/{pid}/comm").read_text() != "sleep\n"]


def memory_kb() -> int:
    return sum(int(line.split()[1]) for pid in overhead()
               for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if line.startswith("Pss:"))


def many_tasks(agent: Agent) -> None:
    idle_kb, began = memory_kb(), time.monotonic()
    agent.api("/v1/jobs", job("sleepers", "exec sleep 600", TASKS, "service"))
    until("all run", lambda: agent.api("/v1/job/sleepers/summary")["Summary"]["g"]["Running"] == TASKS, 300)
    print(f"tasks: {TASKS} raw_exec tasks all run after {time.monotonic() - began:.2f} s")
    until("all are healthy", lambda: agent.api("/v1/job/sleepers/deployment")["Status"] == "successful", step=0.5)
    time.sleep(2)
    pids = overhead()
    before = cpu_seconds(*pids)
    time.sleep(IDLE_SECONDS)
    print(f"tasks: idle, they cost {100 * (cpu_seconds(*pids) - before) / IDLE_SECONDS:.2f}% of a core and "
          f"{(memory_kb() - idle_kb) / TASKS:.0f} kB each, above the agent's {idle_kb / 1000:.1f} MB")


def scrape_time(agent: Agent) -> None:
    times, before = [], cpu_seconds(agent.process.pid)
    for _ in range(STARTS):
        began = time.monotonic()
        with agent.open("/v1/metrics?format=prometheus") as response:
            text = response.read()
        times.append(1000 * (time.monotonic() - began))
        assert text.count(b"\nnomad_client_allocs_memory_rss{") == TASKS
    print(f"tasks: a scrape of their usage, {len(text) / 1e6:.1f} MB: median {statistics.median(times):.0f} ms, and "
          f"{1000 * (cpu_seconds(agent.process.pid) - before) / STARTS:.0f} ms of processor time")


def start_time(agent: Agent, driver: str) -> None:
    folder = agent.cluster.dir / "bell"
    bell = os.open(folder / "fifo", os.O_RDWR)
    times = []
    for number in range(STARTS):
        body = job(f"{driver}{number}", f"echo > {folder}/fifo", cpu=1000)
        if driver == "exec":
            group = body["Job"]["TaskGroups"][0]
            group["Volumes"] = {"bell": {"Name": "bell", "Type": "host", "Source": "bell"}}
            group["Tasks"][0] |= {"Driver": "exec", "VolumeMounts": [{"Volume": "bell", "Destination": str(folder)}]}
        began = time.monotonic()
        agent.api("/v1/jobs", body)
        assert select.select([bell], [], [], 30)[0] and os.read(bell, 1)
        times.append(1000 * (time.monotonic() - began))
        time.sleep(0.2)
    os.close(bell)
    print(f"tasks: from submitting a job to its {driver} task running: median {statistics.median(times):.1f} ms, "
          f"worst of {STARTS} {max(times):.1f} ms")


def main() -> None:
    cluster = Cluster()
    try:
        (cluster.dir / "bell").mkdir()
        os.mkfifo(cluster.dir / "bell/fifo")
        (cluster.dir / "bell/fifo").chmod(0o666)
        agent = cluster.single(client=f'{ROOM}\nhost_volume "bell" {{\npath = "{cluster.dir}/bell"\n}}', top=PUBLISH)
        start_time(agent, "raw_exec")
        [plugin] = [each for each in agent.api("/v1/agent/plugins") if each["Name"] == "exec"]
        if plugin["Healthy"]:
            start_time(agent, "exec")
        else:
            print(f"tasks: exec is not measured: {plugin['Error']}")
        many_tasks(agent)
        scrape_time(agent)
    finally:
        cluster.close()


if __name__ == "__main__":
    main()
