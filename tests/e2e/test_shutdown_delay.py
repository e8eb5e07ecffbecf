"""When a shutdown delay is waited for, and what cuts it short."""

from harness import ClusterTest, until
from last_release import old_client
from support import (FOREVER, IDLE, block, ended, events, group, node_id, running, stays, submit, task, task_state,
                     template, written)

PORT = block("network", block('port "http"'))
SERVICE = block("service", 'name = "web"', 'provider = "nomad"', 'port = "http"')


class ShutdownDelay(ClusterTest):
    def setUp(self):
        super().setUp()
        self.agent = self.cluster.single()

    def is_waiting(self, alloc):
        return "Waiting for shutdown delay" in events(self.agent, alloc)

    def begin_delay(self, count=1):
        submit(self.agent, "web", group('shutdown_delay = "1h"', task(FOREVER, 'shutdown_delay = "1h"'), count=count))
        allocs = running(self.agent, "web", count)
        self.agent.cli("job", "stop", "-detach", "web")
        until("they wait", lambda: all(map(self.is_waiting, allocs)))
        return allocs

    def waited_before_the_signal(self, alloc):
        until("it has started again", lambda: events(self.agent, alloc).count("Started:") == 2)
        times = {event["Type"]: event["Time"] for event in task_state(self.agent, alloc)["Events"]}
        return (times["Killing"] - times["Restart Signaled"]) / 1e9

    def test_a_later_stop_of_the_job_cuts_it_short(self):
        self.begin_delay(count=2)
        self.agent.cli("job", "stop", "-detach", "-no-shutdown-delay", "web")
        ended(self.agent, "web", count=2)

    def test_a_later_stop_of_an_allocation_cuts_only_its_own_short(self):
        first, second = self.begin_delay(count=2)
        self.agent.cli("alloc", "stop", "-detach", second["ID"])
        self.agent.cli("alloc", "stop", "-detach", "-no-shutdown-delay", first["ID"])
        self.assertEqual(ended(self.agent, "web")[0]["ID"], first["ID"])
        self.assertNotIn("Killing", events(self.agent, second))

    def drain(self, *flags):
        self.agent.cli("node", "drain", *flags, "-yes", "-detach", node_id(self.agent, self.agent))

    def test_a_forced_drain_cuts_it_short_and_begins_no_other(self):
        submit(self.agent, "other", group('shutdown_delay = "1h"', task(FOREVER)))
        running(self.agent, "other")
        self.begin_delay()
        self.drain("-enable", "-force")
        ended(self.agent, "web")
        ended(self.agent, "other")

    def test_a_drain_cuts_it_short_only_at_its_deadline(self):
        [alloc] = self.begin_delay()
        self.drain("-enable", "-no-deadline")
        self.drain("-enable", "-deadline", "1h")
        stays("it waits", lambda: "Killing" not in events(self.agent, alloc), 0.5)
        self.drain("-enable", "-deadline", "500ms")
        ended(self.agent, "web")

    def test_a_restart_leaves_the_registry_and_waits_for_the_groups_delay_and_the_tasks(self):
        submit(self.agent, "web", group(PORT, SERVICE, 'shutdown_delay = "300ms"',
                                        task(FOREVER, 'shutdown_delay = "400ms"')))
        [alloc] = running(self.agent, "web")
        self.agent.cli("alloc", "restart", alloc["ID"])
        self.assertGreaterEqual(self.waited_before_the_signal(alloc), 0.7)
        until("it is listed again", lambda: self.agent.api("/v1/service/web"))

    def test_a_restart_can_skip_it_or_cut_an_earlier_restarts_short(self):
        submit(self.agent, "web", group('shutdown_delay = "1h"', task(FOREVER, 'shutdown_delay = "1h"')))
        [alloc] = running(self.agent, "web")
        self.agent.cli("job", "restart", "-no-shutdown-delay", "web")
        self.assertFalse(self.is_waiting(alloc))
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it waits", lambda: self.is_waiting(alloc))
        self.agent.cli("alloc", "restart", "-no-shutdown-delay", alloc["ID"])
        until("it has restarted again", lambda: task_state(self.agent, alloc)["Restarts"] == 2)

    def test_a_node_of_the_last_release_still_takes_restarts(self):
        self.agent.cli("node", "eligibility", "-disable", node_id(self.agent, self.agent))
        old_client(self.cluster, [self.agent])
        submit(self.agent, "web", group(task(FOREVER)))
        [alloc] = running(self.agent, "web")
        self.agent.cli("job", "restart", "web")
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it has restarted twice", lambda: task_state(self.agent, alloc)["Restarts"] == 2)

    def test_a_stop_takes_over_from_a_restart_that_waits(self):
        submit(self.agent, "web", group(PORT, SERVICE, 'shutdown_delay = "1h"', task(FOREVER)))
        [alloc] = running(self.agent, "web")
        until("it is listed", lambda: self.agent.api("/v1/service/web"))
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it has left the registry", lambda: self.is_waiting(alloc) and not self.agent.api("/v1/service/web"))
        self.agent.cli("job", "stop", "-detach", "-no-shutdown-delay", "web")
        ended(self.agent, "web")
        self.assertEqual(events(self.agent, alloc).count("Started:"), 1)

    def test_a_restart_for_a_template_waits_too(self):
        self.agent.cli("var", "put", "nomad/jobs/web", "word=first")
        submit(self.agent, "web", group(task(FOREVER, 'shutdown_delay = "400ms"', template(
            "local/f", '{{ (nomadVar "nomad/jobs/web").word }}', 'splay = "0s"'))))
        [alloc] = running(self.agent, "web")
        self.agent.cli("var", "put", "-force", "nomad/jobs/web", "word=second")
        self.assertGreaterEqual(self.waited_before_the_signal(alloc), 0.4)

    def test_a_restart_stops_a_sidecar_after_its_main_task(self):
        log = self.cluster.dir / "log"
        submit(self.agent, "web", group(
            task(f"trap 'sleep 0.3; echo main >> {log}; exit' INT; echo up >> {log}; {IDLE}"),
            task(f"trap 'echo proxy >> {log}; exit' INT; echo up >> {log}; {IDLE}",
                 block("lifecycle", 'hook = "prestart"', "sidecar = true"), name="proxy")))
        [alloc] = running(self.agent, "web")
        written(log, 2)
        self.agent.cli("alloc", "restart", alloc["ID"])
        self.assertEqual(written(log, 6), ["up", "up", "main", "proxy", "up", "up"])
