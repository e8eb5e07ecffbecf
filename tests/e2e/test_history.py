"""The history, usage and shares, and what a namespace allows its jobs."""

import json
import re

from harness import ClusterTest, job, until
from servers import ServersTest, leader_of
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, block, ended, group, http_status, job_file, running, submit,
                     task)

ONCE = (NO_RESTART, NO_RESCHEDULE)


def read(agent, *command, **options):
    return json.loads(agent.cli(*command, "-json", **options))


class History(ClusterTest):
    def test_what_ran_is_known_after_collection_and_a_restart(self):
        agent = self.cluster.single()
        submit(agent, "nightly", block("parameterized", 'meta_required = ["code"]'),
               group(*ONCE, task("sleep 0.3; exit $NOMAD_META_code", cpu=200)), kind="batch")
        for user, code in (("ana", 0), ("bo", 42)):
            agent.cli("job", "dispatch", "-wait", "-meta", f"code={code}", "nightly", status=code,
                      env={"SUDO_USER": user})
        until("both are collected", lambda: agent.cli("system", "gc") is not None and len(agent.api("/v1/jobs")) == 1)
        agent.kill()
        agent.start()
        until("it answers", lambda: agent.api("/v1/jobs"))
        runs = read(agent, "history", "-job", "nightly")
        self.assertEqual([(run["Submitter"], run["Outcome"], run["ExitCode"]) for run in runs],
                         [("bo", "failed", 42), ("ana", "complete", 0)])
        for run in runs:
            self.assertEqual((run["NodeName"], run["CPU"]), (agent.name, 200))
            self.assertGreater(run["RunSeconds"], 0.1)
            self.assertAlmostEqual(run["CPUMHzSeconds"], 200 * run["RunSeconds"], 3)
        [usage] = read(agent, "usage", "-by", "job")
        self.assertEqual([usage[key] for key in ("Namespace", "JobID", "Ended", "Failed")],
                         ["default", "nightly", 2, 1])
        self.assertAlmostEqual(usage["CPUMHzSeconds"], sum(run["CPUMHzSeconds"] for run in runs), delta=1)
        self.assertEqual([row["Submitter"] for row in read(agent, "usage", "-by", "submitter", "-failed")], ["bo"])
        with agent.open("/v1/usage?by=submitter&failed=true&per_page=1") as page:
            self.assertEqual(([row["Submitter"] for row in json.load(page)], page.headers["X-Nomad-NextToken"]),
                             (["bo"], None))
        self.assertRegex(agent.cli("history", "-failed", "-since", "1d"),
                         r"Reason\n.* bo .* failed +42 +Exit Code: 42\n$")
        for choice in (("-since", "2200-01-01"), ("-job", "other")):
            self.assertEqual(read(agent, "history", *choice) + read(agent, "usage", *choice), [])

    def test_outcomes_and_measured_use_are_told(self):
        agent = self.cluster.single()
        work = "x=$(yes | head -c 20000000)"
        submit(agent, "heavy", group(*ONCE, task(work)), kind="batch")
        submit(agent, "slow", group(*ONCE, 'max_run_duration = "200ms"', task(FOREVER)), kind="batch")
        submit(agent, "absent", group(*ONCE, task("true").replace("/bin/sh", "/no/such")), kind="batch")
        ended(agent, "heavy"), ended(agent, "slow", "failed"), ended(agent, "absent", "failed")
        runs = {run["JobID"]: run for run in read(agent, "history")}
        self.assertGreater(runs["heavy"]["MeasuredPeakMemoryBytes"], 20_000_000)
        self.assertGreater(runs["heavy"]["MeasuredCPUSeconds"], 0)
        self.assertTrue(runs["slow"]["TimedOut"] and "max_run_duration" in runs["slow"]["Reason"], runs)
        self.assertTrue("/no/such" in runs["absent"]["Reason"] and runs["absent"]["ExitCode"] == -1, runs)
        self.assertIn("timed out", agent.cli("history", "-verbose"))

    def test_usage_counts_what_still_runs(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER), count=2))
        running(agent, "web", 2)
        [row] = until("it has used something", lambda: [r for r in read(agent, "usage") if r["CPUMHzSeconds"]])
        self.assertEqual((row["Running"], row["Ended"]), (2, 0))
        self.assertRegex(agent.cli("usage", "-by", "day,job"), r"\n\d{4}-\d\d-\d\d +default +web ")

    def test_pages_hold_each_row_once_and_bad_questions_are_refused(self):
        agent = self.cluster.single()
        submit(agent, "mixed", group(*ONCE, task("exit $((NOMAD_ALLOC_INDEX % 2))"), count=7), kind="batch")
        whole = until("all have ended", lambda: len(rows := agent.api("/v1/history")) == 7 and rows)
        paged, token = [], ""
        while token is not None:
            with agent.open(f"/v1/history?per_page=3&next_token={token}") as page:
                paged, token = paged + json.load(page), page.headers["X-Nomad-NextToken"]
        self.assertEqual(paged, whole)
        for query in ("history?since=soon", "history?next_token=x", "history?per_page=-1", "usage?by=colour",
                      "usage?by=,"):
            self.assertEqual(http_status(agent, f"/v1/{query}"), 400, query)

    def test_a_token_sees_only_its_namespaces_and_is_named(self):
        agent = self.cluster.server(top=block("acl", "enabled = true"))
        agent.token = agent.api("/v1/acl/bootstrap", {})["SecretID"]
        self.cluster.client([agent])
        agent.cli("namespace", "apply", "team")
        agent.api("/v1/acl/policy/team", {"Name": "team", "Rules": block('namespace "team"', 'policy = "write"')})
        token = agent.api("/v1/acl/token", {"Name": "ci", "Type": "client", "Policies": ["team"]})
        as_team = {"ORCH_TOKEN": token["SecretID"], "SUDO_USER": "someone-else"}
        agent.api("/v1/jobs", job("secret", "true"))
        agent.cli("job", "run", "-detach", "-namespace", "team", job_file(self.cluster, "ours", group(task("true")),
                                                                          kind="batch"), env=as_team)
        until("both have ended", lambda: len(agent.api("/v1/history?namespace=*")) == 2)
        [run] = read(agent, "history", "-namespace", "*", env=as_team)
        self.assertEqual(run["Submitter"], f"ci ({token['AccessorID']})")
        self.assertEqual([row["Namespace"] for row in read(agent, "usage", "-namespace", "*", env=as_team)], ["team"])
        for command in ("history", "usage"):
            self.assertIn("Permission denied", agent.cli(command, env=as_team, status=1))

    def test_shares_are_shown(self):
        agent = self.cluster.single(top=block('plugin "fairshare"', "enabled = true"),
                                    client="cpu_total_compute = 1000")
        agent.cli("namespace", "apply", "idle")
        submit(agent, "web", group(task(FOREVER, cpu=500)))
        running(agent, "web")
        shares = {row["Namespace"]: round(row["Share"], 1) for row in read(agent, "quota", "shares")}
        self.assertEqual(shares, {"default": 0.5, "idle": 0})
        self.assertRegex(agent.cli("quota", "shares"), r"default +0\.50\d +500 MHz")


class Failover(ServersTest):
    def test_a_new_leader_has_the_history_and_a_follower_passes_the_submitter_on(self):
        leader, *others = self.three()
        self.cluster.client([leader, *others])
        others[0].cli("job", "run", "-detach", job_file(self.cluster, "once", group(task("true")), kind="batch"),
                      env={"SUDO_USER": "ana"})
        ended(leader, "once")
        before = leader.api("/v1/history"), leader.api("/v1/usage?by=submitter")
        self.assertEqual([row["Submitter"] for rows in before for row in rows], ["ana", "ana"])
        leader.kill()
        successor = leader_of(others)
        self.assertEqual((successor.api("/v1/history"), successor.api("/v1/usage?by=submitter")), before)


class NamespaceLimits(ClusterTest):
    def setUp(self):
        super().setUp()
        self.agent = self.cluster.server()
        for pool in ("gpu-a", "gpu-b", "web"):
            self.agent.api("/v1/node/pools", {"Name": pool})

    def limit(self, *lines, status=0):
        path = self.cluster.write("namespace.hcl", "\n".join(('name = "default"', *lines)))
        return self.agent.cli("namespace", "apply", path, status=status)

    def run_job(self, *lines, limit="", status=0, kind="batch", command=("run", "-detach")):
        time_limit = f'max_run_duration = "{limit}"' if limit else ""
        return self.agent.cli("job", *command, job_file(self.cluster, "j", *lines, group(time_limit, task("true")),
                                                        kind=kind), status=status)

    def stored(self, name="j"):
        found = self.agent.api(f"/v1/job/{name}")
        return found["Priority"], found["NodePool"], found["TaskGroups"][0].get("MaxRunDuration", 0) // 3600_000_000_000

    def test_defaults_are_given_and_excess_is_refused(self):
        self.limit("max_priority = 40", 'default_run_duration = "1h"', 'max_run_duration = "8h"',
                   block("node_pool_config", 'default = "web"', 'allowed = ["gpu-*"]'))
        self.run_job()
        self.assertEqual(self.stored(), (40, "web", 1))
        self.run_job(command=("plan",), status=None)
        self.run_job()
        self.assertEqual(self.agent.api("/v1/job/j")["Version"], 0)
        source = block('job "j"', group(task("true")))
        self.assertFalse(self.agent.api("/v1/jobs/parse", {"JobHCL": source, "Canonicalize": True})["NodePool"])
        self.run_job('node_pool = "gpu-b"', "priority = 7", limit="8h")
        self.assertEqual(self.stored(), (7, "gpu-b", 8))
        for command in (("run", "-detach"), ("plan",)):
            for words, lines, limit in (("at most 40, not 41", ["priority = 41"], ""), ("at most 8h", [], "9h"),
                                        ('may not use the pool "default"', ['node_pool = "default"'], "")):
                self.assertIn(words, self.run_job(*lines, limit=limit, command=command, status=None))
        said = re.sub(" +", " ", self.agent.cli("namespace", "status", "default"))
        for line in ("Max Priority = 40", "Max Run Duration = 8h", "Default Node Pool = web", "Node Pools = gpu-*"):
            self.assertIn(line, said)

    def test_denied_pools_and_an_empty_list_of_allowed_ones(self):
        for rule, allowed in (('denied = ["gpu-*"]', {"default", "web"}), ("allowed = []", {"default"})):
            self.limit(block("node_pool_config", rule))
            for pool in ("default", "web", "gpu-a", "all"):
                with self.subTest(rule=rule, pool=pool):
                    self.run_job(f'node_pool = "{pool}"', status=0 if pool in allowed else 1)
        self.assertIn("not both", self.limit(block("node_pool_config", 'allowed = ["a"]', 'denied = ["b"]'), status=1))
        self.assertIn("is longer", self.limit('default_run_duration = "2h"', 'max_run_duration = "1h"', status=1))

    def test_limits_hold_for_dispatches_and_reverts_of_earlier_jobs(self):
        self.run_job(block("parameterized"), "priority = 90")
        self.run_job(block("parameterized"), "priority = 30")
        self.limit("max_priority = 40", 'max_run_duration = "2h"')
        self.assertIn("at most 40", self.agent.cli("job", "dispatch", "-detach", "-priority", "41", "j", status=1))
        self.assertIn("at most 40", self.agent.cli("job", "revert", "-detach", "j", "0", status=1))
        child = self.agent.api("/v1/job/j/dispatch", {"Priority": 40})["DispatchedJobID"]
        self.assertEqual((self.stored(child), self.stored()), ((40, "default", 2), (30, "default", 0)))

    def test_an_earlier_job_beyond_the_limits_can_be_scaled_down_but_not_up(self):
        submit(self.agent, "j", "priority = 90", group(task("true"), count=2), kind="batch")
        self.limit("max_priority = 40")
        self.assertIn("at most 40", self.agent.cli("job", "scale", "-detach", "j", "3", status=1))
        self.agent.cli("job", "scale", "-detach", "j", "1")
        self.assertEqual(self.agent.api("/v1/job/j")["TaskGroups"][0]["Count"], 1)

    def test_a_periodic_launch_beyond_the_limits_is_skipped_until_they_allow_it(self):
        self.run_job(block("periodic", 'crons = ["* * * * * * *"]'), "priority = 90")
        self.limit("max_priority = 40")
        self.assertIn("at most 40", self.agent.cli("job", "periodic", "force", "-detach", "j", status=1))
        until("it says why", lambda: 'a launch of job "j" is skipped' in self.agent.log.read_text())
        before = len(self.agent.api("/v1/jobs"))
        self.limit()
        until("it is launched again", lambda: len(self.agent.api("/v1/jobs")) > before)
