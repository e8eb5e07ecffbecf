"""Time limits, and wall clocks that are wrong or are stepped."""

from certificates import Authority
from clocks import own_clock
from harness import ClusterTest, until
from servers import ServersTest
from support import (FOREVER, NO_RESCHEDULE, alive, block, deployment, ended, events, group, job_file,
                     lines_of, running, stays, submit, task, written)

HOUR, YEAR = 3600, 365 * 24 * 3600


def limit(duration):
    return f'max_run_duration = "{duration}"'


class Certificates(ClusterTest):
    def test_a_certificate_that_was_accepted_is_refused_outside_its_dates(self):
        authority = Authority(self.cluster)
        authority.secure(self.cluster)
        with own_clock(self.cluster) as set_clock:
            server = self.cluster.server(top=authority.block("server"))
        for seconds in (2 * YEAR, -YEAR):
            set_clock(seconds)
            self.assertRaises(OSError, server.api, "/v1/status/leader")
            set_clock(0)
            self.assertEqual(server.api("/v1/status/leader"), server.rpc_address)


class TimeLimits(ClusterTest):
    def test_work_past_its_limit_is_killed_and_failed_and_not_retried(self):
        agent = self.cluster.single()
        pids, after = self.cluster.dir / "pids", self.cluster.dir / "after"
        retries = block("reschedule", "attempts = 5", 'delay = "5s"', 'interval = "1h"')
        for kind in "batch", "sysbatch":
            submit(agent, kind, group(limit("1s"), 'shutdown_delay = "1h"', retries if kind == "batch" else "",
                                      task(f"echo $$ >> {pids}; {FOREVER}"),
                                      task(f"touch {after}", block("lifecycle", 'hook = "poststop"'), name="after")),
                   kind=kind)
        for kind in "batch", "sysbatch":
            [alloc] = ended(agent, kind, "failed")
            assert "max_run_duration" in alloc["ClientDescription"]
            assert "past its max_run_duration of 1s" in events(agent, alloc)
            until("nothing more is to come", lambda: agent.api(f"/v1/job/{kind}")["Status"] == "dead")
        assert not any(alive(int(pid)) for pid in lines_of(pids)) and not after.exists()

    def test_the_limit_counts_across_restarts_of_the_task(self):
        agent = self.cluster.single()
        again = block("restart", "attempts = 1000", 'delay = "10ms"')
        submit(agent, "j", group(limit("1s"), again, task("sleep 0.3; exit 1")), kind="batch")
        [alloc] = ended(agent, "j", "failed")
        assert "max_run_duration" in alloc["ClientDescription"]

    def test_a_new_limit_reaches_what_runs(self):
        agent = self.cluster.single()
        submit(agent, "j", group(task(FOREVER)), kind="batch")
        [before] = running(agent, "j")
        submit(agent, "j", group(limit("1ms"), task(FOREVER)), kind="batch")
        assert [alloc["ID"] for alloc in ended(agent, "j", "failed")] == [before["ID"]]

    def test_with_no_agent_to_watch_only_what_still_runs_is_failed(self):
        agent = self.cluster.single()
        pid, gate = self.cluster.dir / "pid", self.cluster.dir / "gate"
        script = f"echo $$ > {pid}; until [ -e {gate} ]; do sleep 0.05; done"
        submit(agent, "finishes", group(limit("1h"), task(script)), kind="batch")
        submit(agent, "hangs", group(limit("1h"), task(FOREVER)), kind="batch")
        running(agent, "finishes")
        running(agent, "hangs")
        written(pid)
        agent.stop()
        gate.touch()
        until("it has finished", lambda: not alive(int(written(pid)[0])))
        with own_clock(self.cluster) as set_clock:
            set_clock(2 * HOUR)
            agent.start()
        ended(agent, "finishes")
        ended(agent, "hangs", "failed")

    def test_a_service_takes_no_limit(self):
        path = job_file(self.cluster, "j", group(limit("1h"), task(FOREVER)))
        assert "only for batch and sysbatch" in self.cluster.cli("job", "validate", path, status=1)


class Clocks(ClusterTest):
    def test_a_step_forward_fails_no_deployment_and_ends_no_limit(self):
        with own_clock(self.cluster) as set_clock:
            agent = self.cluster.single()
        gate = self.cluster.dir / "gate"
        submit(agent, "limited", group(limit("10m"), NO_RESCHEDULE, task(FOREVER)), kind="batch")
        submit(agent, "web", group(block("update", 'min_healthy_time = "100ms"'), task(FOREVER), task(
            f"until [ -e {gate} ]; do sleep 0.05; done", block("lifecycle", 'hook = "prestart"'), name="first")))
        running(agent, "limited")
        running(agent, "web")
        set_clock(YEAR)
        agent.wait_for("both halves notice", lambda: agent.log.read_text().count("clock has moved forward") == 2)
        agent.stop()
        with own_clock(self.cluster):
            agent.start()
        gate.touch()
        deployment(agent, 0, "successful")
        running(agent, "limited")

    def test_a_step_back_holds_back_no_health_restart_or_launch(self):
        with own_clock(self.cluster) as set_clock:
            agent = self.cluster.single()
        set_clock(YEAR)
        submit(agent, "tick", block("periodic", 'crons = ["* * * * * * *"]'), group(task("true")), kind="batch")
        submit(agent, "web", group(block("update", 'min_healthy_time = "2s"'), task(FOREVER)))
        running(agent, "web")
        until("it is launched", lambda: agent.api("/v1/jobs?prefix=tick/"))
        set_clock(0)
        deployment(agent, 0, "successful")
        count = len(agent.api("/v1/jobs?prefix=tick/"))
        until("launches go on", lambda: len(agent.api("/v1/jobs?prefix=tick/")) > count)

    def test_a_restart_delay_that_was_stored_under_a_clock_that_was_ahead_ends(self):
        runs = self.cluster.dir / "runs"
        with own_clock(self.cluster) as set_clock:
            set_clock(YEAR)
            agent = self.cluster.single()
        submit(agent, "j", group(block("restart", 'delay = "3s"'), task(f"echo >> {runs}; exit 1")), kind="batch")
        [alloc] = until("it is placed", lambda: agent.allocs("j"))
        until("it waits to restart", lambda: "Restarting" in events(agent, alloc))
        agent.stop()
        agent.start()
        written(runs, len(lines_of(runs)) + 1)


class Failover(ServersTest):
    def test_a_new_leader_whose_clock_is_ahead_fails_no_deployment(self):
        servers = self.three()
        ahead = servers[-1]
        ahead.stop()
        with own_clock(self.cluster) as set_clock:
            set_clock(YEAR)
            ahead.start()
        self.cluster.client(servers)
        submit(servers[0], "web", group(block("update", 'health_check = "manual"'), task(FOREVER)))
        running(servers[0], "web")
        until("all are healthy", lambda: servers[0].api("/v1/operator/autopilot/health"))
        until("it leads", lambda: servers[0].api(
            f"/v1/operator/raft/transfer-leadership?address={ahead.rpc_address}", method="PUT")["Noop"])
        ahead.wait_for("it notices", lambda: "clock has moved forward" in ahead.log.read_text())
        stays("the deployment goes on", lambda: ahead.api("/v1/job/web/deployment")["Status"] == "running")
