"""The metrics of what hosts and tasks use."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import Agent, ClusterTest, until
from support import FOREVER, ended, group, running, submit, task

MIB = 1 << 20
PUBLISH = "telemetry {\n publish_allocation_metrics = true\n publish_node_metrics = true\n}\n"
HOLD_40_MIB = f"exec {sys.executable} -S -c 'import time; held = b\"x\" * (40 << 20); time.sleep(600)'"


def scrape(agent: Agent) -> str:
    with agent.open("/v1/metrics?format=prometheus") as response:
        return response.read().decode()


def values(text: str, name: str, **labels: str) -> list[float]:
    return [float(value) for given, value in re.findall(rf"^nomad_client_{name}{{(.*)}} (\S+)$", text, re.MULTILINE)
            if all(f'{key}="{wanted}"' in given.split(",") for key, wanted in labels.items())]


class UsageMetrics(ClusterTest):
    def test_each_task_has_its_own_figures(self):
        agent = self.cluster.single(top=PUBLISH)
        submit(agent, "web", group(task(HOLD_40_MIB, name="large", memory=128),
                                   task("while :; do :; done", name="busy", cpu=300)))
        [alloc] = running(agent, "web")
        web = {"namespace": "default", "job": "web", "task_group": "g", "alloc_id": alloc["ID"]}
        until("its memory is seen", lambda: sum(values(scrape(agent), "allocs_memory_rss", task="large")) > 40 * MIB)
        until("the loop is seen", lambda: sum(values(scrape(agent), "allocs_cpu_total_percent", task="busy")) > 1)
        text = scrape(agent)
        [small] = values(text, "allocs_memory_rss", task="busy", **web)
        self.assertLess(small, 20 * MIB)
        self.assertEqual(values(text, "allocs_memory_allocated", task="large", **web), [128 * MIB])
        self.assertEqual(values(text, "allocs_cpu_allocated", task="busy", **web), [300])
        self.assertEqual(values(text, "allocs_running", **web), [1, 1])
        self.assertEqual(values(text, "allocs_memory_max_allocated"), [])
        described = re.findall(r"^# TYPE (\S+)", text, re.MULTILINE)
        self.assertEqual(len(described), len(set(described)), "the samples of a metric come together")

        agent.cli("job", "stop", "-detach", "web")
        ended(agent, "web")
        self.assertEqual(values(scrape(agent), "allocs_memory_rss"), [])

    def test_restarts_and_ends_are_counted_across_the_agents_restart(self):
        agent = self.cluster.single(top=PUBLISH)
        policy = 'restart {\n attempts = 2\n delay = "10ms"\n mode = "fail"\n}\nreschedule {\n attempts = 0\n}'
        submit(agent, "crash", group(policy, task("exit 1")), kind="batch")
        submit(agent, "fine", group(task("true")), kind="batch")
        ended(agent, "crash", "failed")
        ended(agent, "fine")
        agent.stop()
        agent.start()
        text = until("it answers", lambda: scrape(agent))
        names = ("running", "restart", "oom_killed", "failed", "complete")
        self.assertEqual([values(text, f"allocs_{name}", job="crash") for name in names], [[3], [2], [0], [1], [0]])
        self.assertEqual([values(text, f"allocs_{name}", job="fine") for name in names], [[1], [0], [0], [0], [1]])
        self.assertIn("nomad.client.allocs.restart", {each["Name"] for each in agent.api("/v1/metrics")["Counters"]})

    def test_the_host_is_measured_for_every_one_of_many_scrapers(self):
        agent = self.cluster.single(top=PUBLISH)
        submit(agent, "web", group(task(FOREVER), count=5))
        running(agent, "web", 5)
        with ThreadPoolExecutor(8) as pool:
            texts = list(pool.map(scrape, [agent] * 40))
        for text in texts:
            [total] = values(text, "host_memory_total", node_status="ready", datacenter="dc1")
            self.assertEqual(total, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
            [idle], [busy] = (values(text, f"host_cpu_{name}", cpu="cpu0") for name in ("idle", "total_percent"))
            self.assertAlmostEqual(idle + busy, 100)
            self.assertEqual(len(values(text, "allocs_memory_rss")), 5)

    def test_nothing_is_measured_unless_the_settings_ask(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER)))
        running(agent, "web")
        text = scrape(agent)
        self.assertEqual(values(text, "allocations_running"), [1])
        self.assertNotRegex(text, "nomad_client_(allocs|host)_")

    def test_waiting_work_counts_by_job_and_under_the_kinds_of_node_that_it_could_use(self):
        agent = self.cluster.single(client='node_class = "edge"\nmemory_total_mb = 500')
        self.cluster.client([agent], client='node_class = "core"\nmemory_total_mb = 500')
        for name, memory, wanted in ("any", 600, '"e"'), ("edge", 700, '"edge"'), ("none", 50, '"gpu"'):
            submit(agent, name, f'constraint {{\n attribute = "${{node.class}}"\n regexp = {wanted}\n}}',
                   group(task(FOREVER, memory=memory), count=2))

        def blocked(name: str) -> dict[str, float]:
            samples = re.findall(rf'^nomad_nomad_blocked_evals_{name}{{host="[^"]*",?(.*)}} (\S+)$',
                                 scrape(agent), re.M)
            return {labels: float(value) for labels, value in samples}

        kind = 'datacenter="dc1",node_class="{}",node_pool="default"'
        until("all are counted",
              lambda: blocked("memory") == {kind.format("edge"): 2600, kind.format("core"): 1200, "": 100})
        self.assertEqual(blocked("job_memory"), {f'namespace="default",job="{name}"': memory
                                                 for name, memory in (("any", 1200), ("edge", 1400), ("none", 100))})
