"""Pipelines, gangs, caps and the queue, through the command line."""

import json

from harness import ClusterTest, until
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, block, ended, group, job_file, lines_of, running, submit, task,
                     written)

ROOM = "cpu_total_compute = 1000"
GANG = "gang = true"


class Batch(ClusterTest):
    def held(self, name):
        return f"until [ -e {self.cluster.dir}/{name} ]; do sleep 0.05; done"

    def queue(self, agent, count):
        def probe():
            rows = json.loads(agent.cli("queue", "-json"))
            return [rows] if len(rows) == count else []
        return until(f"{count} wait", probe)[0]

    def test_a_failed_step_holds_back_the_rest_and_is_resumed(self):
        agent, log, mended = self.cluster.single(), self.cluster.dir / "log", self.cluster.dir / "mended"

        def step(name, *lines, script="true", count=1):
            return group(NO_RESTART, NO_RESCHEDULE, *lines, task(f"{script} && echo {name} >> {log}"), name=name,
                         count=count)
        submit(agent, "etl", step("load", 'after = ["mix"]'), step("fetch"),
               step("mix", 'after = ["fetch"]', script=f"[ $NOMAD_ALLOC_INDEX = 0 -o -e {mended} ]", count=2),
               kind="batch")
        until("it has failed", lambda: agent.api("/v1/job/etl")["Status"] == "dead")
        self.assertIn('It comes after group "mix", of which 1 of 2 have finished and 1 failed for good.',
                      agent.cli("job", "why", "etl"))
        mended.touch()
        agent.cli("job", "eval", "-detach", "-force-reschedule", "etl")
        self.assertEqual(written(log, 4), ["fetch", "mix", "mix", "load"])

    def test_a_dispatch_is_waited_for_and_lists_tell_how_it_ended(self):
        agent = self.cluster.single()
        submit(agent, "nightly", block("parameterized", 'meta_required = ["code"]'),
               group(NO_RESTART, NO_RESCHEDULE, task("echo out; exit $NOMAD_META_code")), kind="batch")
        self.assertNotIn("out", agent.cli("job", "dispatch", "-wait", "-meta", "code=0", "nightly"))
        self.assertIn("out\n", agent.cli("job", "dispatch", "-follow", "-meta", "code=42", "nightly", status=42))
        for _ in range(2):
            agent.cli("job", "dispatch", "-wait", "-idempotency-token", "once", "-meta", "code=3", "nightly", status=3)
        listed = agent.cli("job", "status", "nightly")
        self.assertEqual((listed.count("dead (succeeded)"), listed.count("dead (failed)")), (1, 2))
        self.assertEqual(agent.api("/v1/job/nightly/summary")["FailedChildren"], 2)
        failures = json.loads(agent.cli("job", "status", "-json", "-filter", 'Outcome == "failed"'))
        self.assertEqual(len(failures), 2)
        self.assertIn("-detach", agent.cli("job", "dispatch", "-wait", "-detach", "nightly", status=1))

    def test_a_gang_that_is_waited_for_gives_the_status_of_the_member_that_failed(self):
        script = f"[ $NOMAD_ALLOC_INDEX = 2 ] && exit 9; {FOREVER}"
        path = job_file(self.cluster, "mpi", group(GANG, NO_RESTART, NO_RESCHEDULE, task(script), count=4),
                        kind="batch")
        self.cluster.single().cli("job", "run", "-wait", path, status=9)

    def test_mistakes_in_batch_settings_are_refused_by_name(self):
        def steps(*pairs):
            return [group(f"after = {json.dumps([other])}", task("true"), name=name) for name, other in pairs]
        for words, kind, lines in [
                ('"hen" is after "egg" is after "hen"', "batch", steps(("hen", "egg"), ("egg", "hen"))),
                ('"eg", which is no group', "batch", steps(("hen", "eg"))),
                ("names the job itself", "batch", ['after = ["j"]', group(task("true"))]),
                ("only for jobs of type batch", "service", [group(GANG, task("true"))]),
                ("at most 1000 in a gang", "batch", [group(GANG, task("true"), count=1001)]),
                ("cannot be set in a gang", "batch", [group(GANG, "max_running = 1", task("true"))])]:
            path = job_file(self.cluster, "j", *lines, kind=kind)
            self.assertIn(words, self.cluster.cli("job", "validate", path, status=1))

    def test_a_dispatch_waits_for_another_job_across_a_restart(self):
        agent = self.cluster.single()
        submit(agent, "first", group(task(self.held("go"))), kind="batch")
        submit(agent, "next", block("parameterized"), group(task("true")), kind="batch")
        self.assertIn('no job "frist"', agent.cli("job", "dispatch", "-after", "frist", "next", status=1))
        agent.cli("job", "dispatch", "-detach", "-after", "first", "next")
        running(agent, "first")
        agent.kill()
        agent.start()
        until("it answers", lambda: agent.api("/v1/jobs"))
        [row] = self.queue(agent, 1)
        self.assertEqual((row["Position"], row["Reason"], row["ParentID"]), (0, "after-job", "next"))
        (self.cluster.dir / "go").touch()
        ended(agent, row["JobID"])

    def test_a_gang_waits_whole_and_its_members_know_each_other(self):
        agent, log = self.cluster.single(client=ROOM), self.cluster.dir / "log"
        for name in "ab":
            script = f"echo {name} $ORCH_GANG_SIZE $ORCH_GANG_HOSTS >> {log}; {self.held(name)}"
            submit(agent, name, group(GANG, task(script, cpu=300), count=2), kind="batch")
        running(agent, "a", 2)
        self.assertIn("room for only 1 of the gang's 2 members", agent.cli("job", "why", "b"))
        self.assertEqual(agent.allocs("b"), [])
        written(log, 2)
        (self.cluster.dir / "a").touch()
        address = agent.api(f"/v1/node/{agent.allocs('a')[0]['NodeID']}")["Attributes"]["unique.network.ip-address"]
        self.assertEqual(written(log, 4), [f"{name} 2 {address},{address}" for name in "aabb"])

    def test_the_queue_shows_turns_and_reasons_and_a_sweep_is_cancelled_in_one_write(self):
        agent, log = self.cluster.single(client=ROOM), self.cluster.dir / "log"
        submit(agent, "sweep", block("parameterized", "max_running = 2"),
               group(task(f"echo ran >> {log}; {FOREVER}", cpu=400)), kind="batch")
        for _ in range(30):
            agent.api("/v1/job/sweep/dispatch", {})
        written(log, 2)
        submit(agent, "single", group(task(FOREVER, cpu=500)), kind="batch")
        submit(agent, "huge", "priority = 10", group(task("true", cpu=5000)), kind="batch")
        submit(agent, "elsewhere", "priority = 9", 'datacenters = ["dc9"]', group(task("true"), count=3), kind="batch")
        rows = self.queue(agent, 31)
        self.assertEqual([row["Position"] for row in rows], list(range(1, 32)))
        self.assertEqual([(row["ParentID"] or row["JobID"], row["Reason"]) for row in rows[:3] + rows[-2:]], [
            ("sweep", "max_running"), ("single", "full"), ("sweep", "max_running"), ("huge", "never"),
            ("elsewhere", "no-nodes")])
        self.assertIn("with 29 ahead in the queue", agent.cli("job", "why", "huge"))
        self.assertIn("-page-token 2", agent.cli("queue", "-per-page", "2"))
        self.assertEqual(agent.api("/v1/queue?per_page=2&next_token=2"), rows[2:4])
        demand = agent.api("/v1/queue/demand")
        self.assertEqual({key: [(row["CPU"], row["Allocations"]) for row in found] for key, found in demand.items()},
                         {"Waiting": [(500, 1), (10, 3)], "NeverFits": [(5000, 1)]})

        agent.cli("job", "stop", "-children", "-pending", "sweep")
        self.assertEqual(agent.api("/v1/queue?job=sweep"), [])
        until("the rest are dead", lambda: agent.api("/v1/job/sweep/summary")["Children"] == {
            "Pending": 0, "Running": 2, "Dead": 28})
        agent.cli("job", "stop", "-children", "sweep")
        running(agent, "single")
        self.assertEqual((len(lines_of(log)), agent.api("/v1/job/sweep")["Stop"]), (2, False))
