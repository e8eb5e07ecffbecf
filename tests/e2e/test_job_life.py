"""What follows a job's first run: asking again, stopping twice, starting, and outliving its namespace."""

import json

from harness import ClusterTest, job, until
from support import FOREVER, NO_RESTART, block, ended, group, http_status, job_file, running, submit, task


class JobLife(ClusterTest):
    def test_a_system_jobs_failed_allocation_is_replaced_when_asked_for_again(self):
        agent = self.cluster.single()
        path = job_file(self.cluster, "sys", group(NO_RESTART, task("exit 1")), kind="system")
        for count, args in enumerate([("run", "-detach", path), ("run", "-detach", path), ("eval", "-detach", "sys")]):
            agent.cli("job", *args)
            ended(agent, "sys", "failed", count + 1)

    def test_status_says_what_becomes_of_a_failed_allocation(self):
        agent = self.cluster.single()
        for name, attempts, words in (("later", 1, "is rescheduled in"), ("never", 0, "no more attempts")):
            policy = block("reschedule", f"attempts = {attempts}", 'delay = "1h"', "unlimited = false")
            submit(agent, name, group(NO_RESTART, policy, task("exit 1")), kind="batch")
            ended(agent, name, "failed")
            assert words in agent.cli("job", "status", name)

    def test_a_reschedule_is_announced_by_an_evaluation(self):
        agent = self.cluster.single()

        def status(eval_id: str) -> str:
            return agent.api(f"/v1/evaluation/{eval_id}")["Status"]

        def announced(name: str, delay: str) -> list[dict]:
            policy = block("reschedule", "attempts = 1", f'delay = "{delay}"', "unlimited = false")
            submit(agent, name, group(NO_RESTART, policy, task("exit 1")), kind="batch")
            return until("it is announced", lambda: [e for e in agent.api(f"/v1/job/{name}/evaluations")
                                                     if e["TriggeredBy"] == "alloc-reschedule"])

        [later], [soon] = announced("later", "1h"), announced("soon", "5s")
        assert later["Status"] == "pending" and later["WaitUntil"] > soon["WaitUntil"]
        assert [alloc["FollowupEvalID"] for alloc in agent.allocs("later")] == [later["ID"]]
        ended(agent, "soon", "failed", 2)
        assert status(soon["ID"]) == "complete"
        agent.cli("job", "stop", "later")
        assert status(later["ID"]) == "canceled"

    def test_a_stopped_job_starts_as_it_was_scaled(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER)))
        agent.cli("job", "scale", "web", "2")
        assert "is at index" in agent.cli("job", "scale", "-check-index", "1", "web", "3", status=1)
        assert agent.cli("job", "scaling-events", "web").splitlines()[1].split()[:3] == ["g", "2", "1"]
        assert "not stopped" in agent.cli("job", "start", "web", status=1)
        agent.cli("job", "stop", "-global", "web")
        ended(agent, "web", count=2)
        agent.cli("job", "start", "web")
        running(agent, "web", 2)

    def test_stopping_cancels_the_blocked_evaluation_and_is_safe_to_repeat(self):
        server = self.cluster.server()
        server.api("/v1/jobs", job("waits", "true"))
        [blocked] = until("it is blocked", lambda: server.api("/v1/evaluations?status=blocked"))
        assert server.api("/v1/job/waits?purge=true", method="DELETE")["EvalID"]
        until("it is canceled", lambda: server.api(f"/v1/evaluation/{blocked['ID']}")["Status"] == "canceled")
        assert server.api("/v1/job/waits?purge=true", method="DELETE")["EvalID"] == ""
        server.cli("system", "gc")
        assert server.api("/v1/evaluations") == []

    def test_forced_launches_never_collide(self):
        agent = self.cluster.single()
        submit(agent, "tick", block("periodic", 'crons = ["@yearly"]'), group(task("true")), kind="batch")
        evals = [agent.api("/v1/job/tick/periodic/force", {})["EvalID"] for _ in range(5)]
        for child in {agent.api(f"/v1/evaluation/{each}")["JobID"] for each in evals}:
            ended(agent, child)

    def test_a_parents_plan_is_that_of_one_launch(self):
        agent = self.cluster.single()
        for fields in ({"ParameterizedJob": {}}, {"Periodic": {"Specs": ["@daily"]}}):
            for memory, fits in ((16, True), (1 << 30, False)):
                plan = agent.api("/v1/job/p/plan", job("p", "true", memory=memory, **fields))
                assert plan["Annotations"]["DesiredTGUpdates"]["g"]["Place"] == 1
                assert bool(plan["FailedTGAllocs"]) != fits
        assert agent.api("/v1/jobs") == []

    def test_a_dead_job_does_not_come_back_in_a_deleted_namespace(self):
        agent = self.cluster.single()
        agent.cli("namespace", "apply", "team")
        assert json.loads(agent.cli("namespace", "inspect", "team"))["Name"] == "team"
        agent.api("/v1/jobs", job("idle", "true", count=0, Namespace="team"))
        agent.cli("namespace", "delete", "team")
        assert http_status(agent, "/v1/job/idle/scale?namespace=team", {"Count": 1, "Target": {"Group": "g"}}) == 400
        assert http_status(agent, "/v1/job/idle/evaluate?namespace=team", {}) == 400

    def test_a_misspelt_property_of_the_node_is_refused(self):
        path = job_file(self.cluster, "web", block("constraint", 'attribute = "${node.name}"', 'value = "a"'),
                        group(task(FOREVER)))
        assert "node.unique.name" in self.cluster.server().cli("job", "run", path, status=1)

    def test_a_node_takes_work_however_large_its_jobs_are_together(self):
        agent = self.cluster.single()
        ballast = {"Scaling": {"Max": 1, "Policy": {"notes": "x" * (6 << 20)}}}
        names = [f"large{number}" for number in range(12)]
        for name in names:
            agent.api("/v1/jobs", job(name, FOREVER, kind="service", group=ballast))
        before = [running(agent, name)[0]["ID"] for name in names]
        agent.kill()
        agent.start()
        agent.wait_for("a leader", lambda: agent.api("/v1/status/leader"))
        agent.api("/v1/jobs", job("after", "true"))
        ended(agent, "after")
        assert [running(agent, name)[0]["ID"] for name in names] == before

    def test_routes_that_orch_lacks_are_refused_by_name(self):
        agent = self.cluster.single()
        agent.api("/v1/jobs", job("web", FOREVER))
        for path in ("/v1/sentinel/policy/a", "/v1/deployment/unblock/a"):
            assert http_status(agent, path, {}) == 501, path
        assert len(agent.api("/v1/agent/servers")) == 1
        [node] = agent.api("/v1/nodes?os=true&resources=true")
        assert node["Attributes"]["os.name"] == agent.api(f"/v1/node/{node['ID']}")["Attributes"].get("os.name", "")
        assert node["NodeResources"]["Memory"]["MemoryMB"] > 0
