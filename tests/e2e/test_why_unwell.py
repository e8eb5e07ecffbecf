"""`job why` for work that is placed, and is not running well."""

from harness import ClusterTest, until
from support import FOREVER, NO_RESCHEDULE, NO_RESTART, block, group, running, submit, task, template


class WhyUnwell(ClusterTest):
    def setUp(self):
        super().setUp()
        self.agent = self.cluster.single()

    def said(self, job: str, verdict: str, *words: str) -> None:
        def probe() -> bool:
            answer = self.agent.api(f"/v1/job/{job}/why")
            text = self.agent.cli("job", "why", job)
            return answer["Groups"][0]["Verdict"] == verdict and all(word in text for word in words)
        until(f"{job} is {verdict}, with {words}", probe)

    def test_a_task_that_awaits_a_variable_is_named_although_its_sidecar_runs(self):
        sidecar = task(FOREVER, block("lifecycle", 'hook = "prestart"', "sidecar = true"), name="side")
        last = task("true", block("lifecycle", 'hook = "poststop"'), name="last")
        reads = template("local/a", '{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}')
        submit(self.agent, "web", group(sidecar, last, task(FOREVER, reads), count=2))
        self.said("web", "starting", "2 allocations are not running well", 'Task "t"', "nomad/jobs/web")
        self.agent.cli("var", "put", "nomad/jobs/web", "word=go")
        self.said("web", "placed", "Nothing waits")

    def test_a_crash_loop_is_told_from_a_restart_that_was_asked_for(self):
        loop = block("restart", "attempts = 5", 'delay = "1h"', 'interval = "24h"')
        submit(self.agent, "crash", group(loop, task("exit 3")))
        self.said("crash", "restarting", "1 fails and restarts", "restarted 1 time: Exit Code: 3", "alloc logs -stderr")
        submit(self.agent, "web", group(task(FOREVER)))
        [alloc] = running(self.agent, "web")
        self.said("web", "placed")
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it has restarted", lambda: self.agent.allocs("web")[0]["TaskStates"]["t"]["Restarts"])
        self.said("web", "placed", "Nothing waits")

    def test_for_a_task_that_never_ran_it_points_to_the_events_and_not_to_the_logs(self):
        missing = block('task "t"', 'driver = "raw_exec"', block("config", 'command = "/no/such/program"'))
        submit(self.agent, "typo", group(NO_RESTART, NO_RESCHEDULE, missing))
        self.said("typo", "failed", "/no/such/program", "orch alloc status")

    def test_a_failing_check_and_a_missed_deadline_are_named(self):
        check = block("check", 'name = "door"', 'type = "tcp"', 'interval = "1s"', 'timeout = "1s"')
        service = block("service", 'name = "shop"', 'port = "http"', 'provider = "nomad"', check)
        lines = block("network", 'port "http" {}'), service, task(FOREVER)
        submit(self.agent, "shop", group(*lines))
        self.said("shop", "unhealthy", 'The service "shop"', "orch alloc checks")
        submit(self.agent, "late", block("update", 'min_healthy_time = "0s"', 'healthy_deadline = "1s"'), group(*lines))
        self.said("late", "unhealthy", "1 did not become healthy", "healthy_deadline of 1s")

    def test_the_cause_of_a_failure_is_given_also_for_a_parents_child(self):
        submit(self.agent, "sweep", "parameterized {}", group(NO_RESTART, NO_RESCHEDULE, task("exit 7")), kind="batch")
        child = self.agent.api("/v1/job/sweep/dispatch", {})["DispatchedJobID"]
        self.said(child, "failed", "1 has failed", "Exit Code: 7")
        until("the parent tells of it", lambda: "1 have failed" in (text := self.agent.cli("job", "why", "sweep"))
              and child in text and "Exit Code: 7" in text)
