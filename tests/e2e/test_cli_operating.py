"""job run -follow, job restart, and the small commands for operators."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import ORCH, ClusterTest, until
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, block, group, ids, job_file, lines_of, node_id, running,
                     submit, task, written)


class Operating(ClusterTest):
    def setUp(self):
        super().setUp()
        self.agent = self.cluster.single()

    def follow(self, name, *lines):
        done = subprocess.run([ORCH, "run", "-follow", job_file(self.cluster, name, *lines, kind="batch")], text=True,
                              capture_output=True, timeout=120, env={**self.cluster.env, "ORCH_ADDR": self.agent.url})
        return done.returncode, done.stdout, done.stderr

    def test_follow_gives_a_tasks_streams_and_status(self):
        once = (NO_RESTART, NO_RESCHEDULE)
        numbers = "".join(f"{number}\n" for number in range(1, 50001))
        self.assertEqual(self.follow("a", group(task("seq 50000; printf oops >&2"))), (0, numbers, "oops"))
        self.assertEqual(self.follow("a", group(task("echo new; exit 7"), *once))[:2], (7, "new\n"))
        self.assertEqual(self.follow("b", group(task("kill -TERM $$"), *once))[0], 143)
        absent = block('task "t"', 'driver = "raw_exec"', block("config", 'command = "/absent"'))
        status, _, errors = self.follow("c", group(absent, *once))
        self.assertEqual(status, 1)
        self.assertIn("/absent", errors)
        self.assertIn("batch job", self.agent.cli("run", "-follow", job_file(self.cluster, "d", group(task("true"))),
                                                  status=1))
        self.assertNotIn("d", ids(self.agent.api("/v1/jobs")))

    def test_follow_labels_several_tasks_and_lasts_through_a_reschedule(self):
        status, output, _ = self.follow("many", group(task("printf $NOMAD_ALLOC_INDEX"), count=3))
        self.assertEqual((status, sorted(output.splitlines())), (0, [f"many.g[{n}] t | {n}" for n in range(3)]))
        mark = self.cluster.dir / "mark"
        again = block("reschedule", "attempts = 1", 'interval = "1h"', 'delay = "5s"', "unlimited = false")
        script = f"test -e {mark} && echo second || (touch {mark}; echo first; exit 3)"
        self.assertEqual(self.follow("twice", group(task(script), NO_RESTART, again))[:2], (0, "first\nsecond\n"))

    def test_follow_says_so_when_an_unchanged_job_does_not_run_again(self):
        counter = self.cluster.dir / "counter"
        lines = group(task(f"echo >> {counter}; wc -l < {counter}"))
        self.assertEqual(self.follow("again", lines), (0, "1\n", ""))
        status, output, errors = self.follow("again", lines)
        self.assertEqual((status, output), (0, "1\n"))
        self.assertIn("earlier output", errors)
        self.agent.cli("job", "stop", "-purge", "again")
        self.assertEqual(self.follow("again", lines)[:2], (0, "2\n"))

    def test_follow_says_why_it_waits_and_fails_if_the_job_is_stopped(self):
        path = job_file(self.cluster, "huge", group(task("true", memory=10**8)), kind="batch")
        process = subprocess.Popen([ORCH, "run", "-follow", "-address", self.agent.url, path], text=True,
                                   stderr=subprocess.PIPE, env=self.cluster.env)
        with process:
            self.assertIn("No node could ever fit", process.stderr.readline())
            self.agent.cli("stop", "huge")
            self.assertIn("stopped", process.stderr.read())
        self.assertEqual(process.returncode, 1)

    def test_a_job_is_restarted_in_batches_or_replaced(self):
        log = self.cluster.dir / "starts"
        tasks = [task(f"echo {name} >> {log}; {FOREVER}", name=name) for name in "ab"]
        submit(self.agent, "web", group(*tasks, count=3))
        first = running(self.agent, "web", 3)
        written(log, 6)
        # An allocation runs as soon as one task does, and the command passes over a task that it sees as pending.
        until("the server knows that all run", lambda: all(
            each["State"] == "running" for alloc in self.agent.allocs("web") for each in alloc["TaskStates"].values()))
        self.assertIn("Batch 2 of 2", self.agent.cli("job", "restart", "-batch-size", "50%", "-task", "b", "web"))
        self.assertEqual(written(log, 9)[6:], ["b"] * 3)
        self.assertIn("Restarted 3 allocations", self.agent.cli("job", "restart", "web"))
        until("all have started again", lambda: len(lines_of(log)) == 15)
        self.assertEqual(ids(running(self.agent, "web", 3)), ids(first))
        self.agent.cli("job", "restart", "-reschedule", "-batch-size=2", "web")
        self.assertEqual(len(ids(self.agent.allocs("web", "running")) - ids(first)), 3)
        running(self.agent, "web", 3)
        self.assertRegex(self.agent.cli("node", "status", "-allocs"), r"Running Allocs\n.* ready +3\n")
        for words, expected in (("-task c", 'no task "c"'), ("-group x", 'no group "x"'), ("-batch-size 0", "above 0"),
                                ("-reschedule -all-tasks", "only one of")):
            self.assertIn(expected, self.agent.cli("job", "restart", *words.split(), "web", status=1))

    def test_restart_replaces_a_system_jobs_allocations_on_their_nodes(self):
        submit(self.agent, "shipper", group(task(FOREVER)), kind="system")
        [first] = running(self.agent, "shipper")
        self.assertIn("Replaced 1 allocation", self.agent.cli("job", "restart", "-reschedule", "shipper"))
        [second] = running(self.agent, "shipper")
        self.assertNotEqual(second["ID"], first["ID"])

    def test_run_follows_a_deployment_whose_work_waits_until_its_progress_deadline(self):
        node = node_id(self.agent, self.agent)
        self.agent.cli("node", "eligibility", "-disable", node)
        brief = block("update", 'min_healthy_time = "0s"', 'healthy_deadline = "100ms"', 'progress_deadline = "200ms"')
        said = self.agent.cli("job", "run", job_file(self.cluster, "brief", brief, group(task(FOREVER))), status=2)
        self.assertIn("still waits for a node", said)
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self.agent.cli, "job", "run", job_file(self.cluster, "web", group(task(FOREVER))))
            until("it waits", lambda: any(e["Status"] == "blocked" for e in self.agent.api("/v1/job/web/evaluations")))
            self.agent.cli("node", "eligibility", "-enable", node)
            self.assertRegex(run.result(), r"(?s)Not all of job .* is successful")

    def test_operator_api_and_metrics_and_an_example_pool(self):
        cli = self.agent.cli
        for form in ("hcl", "json"):
            cli("node", "pool", "init", "-out", form)
            cli("node", "pool", "apply", f"pool.nomad.{form}")
        self.assertIn("already exists", cli("node", "pool", "init", status=1))
        cli("operator", "api", "/v1/node/pools", stdin='{"Name": "posted"}')
        found = json.loads(cli("operator", "api", "-filter", 'Name matches "^[ep]"', "/v1/node/pools?pretty"))
        self.assertEqual([pool["Name"] for pool in found], ["example", "posted"])
        cli("operator", "api", "-X", "DELETE", "/v1/node/pool/posted")
        self.assertIn("posted", cli("operator", "api", "/v1/node/pool/posted", status=1))
        self.assertIn("x-nomad-index: ", cli("operator", "api", "-verbose", "-H", "Accept: */*", "/v1/jobs"))
        self.assertIn("not a path", cli("operator", "api", "v1/jobs", status=1))
        self.assertIn("orch.server.leader", [each["Name"] for each in json.loads(cli("operator", "metrics"))["Gauges"]])
        self.assertIn("orch_server_leader", cli("operator", "metrics", "-format", "prometheus"))
