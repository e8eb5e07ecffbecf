"""Jobs that run later or again: dispatched, periodic and rescheduled ones."""

import re

from harness import Agent, ClusterTest, job, until
from support import NO_RESTART, Json, block, ended, group, ids, job_file, lines_of, stays, submit, task, written


def children(agent: Agent, parent: str) -> list[Json]:
    return [j for j in agent.api("/v1/jobs") if j["ParentID"] == parent]


class Launches(ClusterTest):
    def test_the_ids_of_dispatches_go_by_an_odd_step_and_so_cannot_collide(self):
        server = self.cluster.server()
        submit(server, "queue", block("parameterized"), group(task("true")), kind="batch")
        ends = [int(server.api("/v1/job/queue/dispatch", {})["DispatchedJobID"][-8:], 16) for _ in range(4)]
        [step] = {(later - earlier) % 2**32 for earlier, later in zip(ends, ends[1:])}
        self.assertEqual(step % 2, 1)

    def test_dispatch_with_payload_meta_and_token(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        submit(
            agent, "encode",
            block("parameterized", 'payload = "required"', 'meta_required = ["title"]', 'meta_optional = ["rate"]'),
            block("meta", 'rate = "low"'),
            group(task(f"echo $NOMAD_META_title $NOMAD_META_rate $(cat $NOMAD_TASK_DIR/in) >> {out}",
                       block("dispatch_payload", 'file = "in"'))),
            kind="batch",
        )
        payload = cluster.write("payload", "frames")
        assert "title" in agent.cli("job", "dispatch", "encode", payload, status=1)
        assert "other" in agent.cli("job", "dispatch", "-meta=title=x", "-meta=other=y", "encode", payload, status=1)
        assert "payload" in agent.cli("job", "dispatch", "-meta", "title=x", "encode", status=1).lower()
        assert not children(agent, "encode") and not agent.allocs("encode")

        agent.cli("job", "dispatch", "-meta", "title=one", "encode", payload)
        assert written(out) == ["one low frames"]
        again = ("job", "dispatch", "-detach", "-idempotency-token", "k", "-meta", "title=two", "-meta", "rate=high",
                 "encode", "-")
        answers = [agent.cli(*again, stdin="piped") for _ in range(2)]
        assert written(out, 2) == ["one low frames", "two high piped"]
        dispatched = ids(children(agent, "encode"))
        assert len(dispatched) == 2 and all(name.startswith("encode/dispatch-") for name in dispatched)
        assert any(all(name in answer for answer in answers) for name in dispatched)
        until("both are counted", lambda: agent.api("/v1/job/encode/summary")["Children"]["Dead"] == 2)

    def test_periodic_by_force_and_by_the_clock(self):
        cluster = self.cluster
        agent = cluster.single()
        forced, ticks = cluster.dir / "forced", cluster.dir / "ticks"
        submit(agent, "leap", block("periodic", 'crons = ["0 3 29 2 *"]', 'time_zone = "UTC"'),
               group(task(f"echo $NOMAD_JOB_PARENT_ID >> {forced}")), kind="batch")
        assert not children(agent, "leap")
        agent.cli("job", "periodic", "force", "leap")
        assert written(forced) == ["leap"]
        [child] = children(agent, "leap")
        assert child["ID"].startswith("leap/periodic-") and child["ID"] in agent.cli("job", "status", "leap")

        submit(agent, "tick", block("periodic", 'crons = ["* * * * * * *"]', "prohibit_overlap = true"),
               group(task(f"echo begin >> {ticks}; sleep 2; echo end >> {ticks}")), kind="batch")
        assert written(ticks, 4)[:4] == ["begin", "end", "begin", "end"]

    def test_the_plan_of_a_parent_shows_a_launch_only_if_it_has_changed(self):
        agent = self.cluster.single()
        for name, kind in ("yearly", block("periodic", 'crons = ["@yearly"]')), ("queue", block("parameterized")):
            path = job_file(self.cluster, name, kind, group(task("true")), kind="batch")
            agent.cli("job", "plan", path, status=1)
            agent.cli("job", "run", path)
            agent.cli("job", "plan", path)
            agent.cli("job", "plan", job_file(self.cluster, name, kind, group(task("false")), kind="batch"), status=1)

    def test_reschedule_replaces_a_failure_up_to_its_limit(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        policy = block("reschedule", "attempts = 1", 'interval = "1h"', 'delay = "5s"',
                       'delay_function = "constant"', "unlimited = false")
        submit(agent, "flaky", group(NO_RESTART, policy, task(f"date +%s.%N >> {out}; exit 1")), kind="batch")
        first, second = sorted(ended(agent, "flaky", "failed", 2), key=lambda a: a["CreateIndex"])
        assert agent.api(f"/v1/allocation/{first['ID']}")["NextAllocation"] == second["ID"]
        assert agent.api(f"/v1/allocation/{second['ID']}")["PreviousAllocation"] == first["ID"]
        assert float(lines_of(out)[1]) - float(lines_of(out)[0]) >= 4
        stays("there is no third attempt", lambda: len(agent.allocs("flaky")) == 2, 6)
        assert agent.api("/v1/job/flaky")["Status"] == "dead"
        agent.cli("job", "eval", "-force-reschedule", "-detach", "flaky")
        written(out, 3)

    def test_a_prefix_finds_the_parent_among_its_children(self):
        server = self.cluster.server()
        server.api("/v1/jobs", job("encode", "true", ParameterizedJob={}))
        for _ in range(3):
            server.cli("job", "dispatch", "-detach", "enc")
        assert len(children(server, "encode")) == 3
        server.api("/v1/jobs", job("leap", "true", Periodic={"Enabled": True, "Specs": ["0 3 29 2 *"]}))
        assert re.search(r"Next Launch += \d{4}-02-29T03:00:00Z", server.cli("status", "leap", env={"TZ": "UTC"}))
