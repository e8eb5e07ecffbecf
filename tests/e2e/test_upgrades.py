"""Agents of the last release and of this build in one cluster."""

import contextlib
import http.client
import json
import signal
import subprocess

from harness import ApiError, job, until
from last_release import RELEASE, old_client, released, upgrade
from releases import lacks
from servers import SERVER, ServersTest, await_voters, leader_of, raft_address, store
from support import (FOREVER, NO_RESTART, alive, block, deployment, ended, group, http_status, job_file, node_id,
                     running, stays, submit, task, template, written)

SHORT_LOG = "\nraft_snapshot_threshold = 16\nraft_trailing_logs = 4\n"
LIMITED = job("limited", FOREVER, group={"MaxRunDuration": 200_000_000})
# Whatever a follower has applied shows in these.
STATE = ("jobs", "allocations", "evaluations", "deployments", "nodes", "vars", "quotas", "namespaces")
# A server that loads a snapshot gives each job the snapshot's index.
NOT_STORED = {"jobs": ["ModifyIndex"]}


def rows(server, table):
    return server.api(f"/v1/{table}?stale&namespace=*")


def cluster_version(server):
    return server.api("/v1/agent/debug")["Raft"]["ClusterVersion"]


def start_released(agent):
    agent.stop()
    agent.program = released()
    agent.start()


def hand_over(servers, heir):
    until("all are healthy", lambda: heir.api("/v1/operator/autopilot/health"))
    until(f"{heir.name} leads", lambda: heir.api(
        f"/v1/operator/raft/transfer-leadership?address={heir.rpc_address}", method="PUT")["Noop"])
    assert leader_of(servers) is heir


class Upgrades(ServersTest):
    def half_upgraded(self, settings=""):
        """Three servers, of which the first is new and leads, and an old client that runs the job "web"."""
        self.servers = self.three(program=released(), settings=settings)
        self.client = old_client(self.cluster, self.servers)
        self.client.cli("var", "put", "nomad/jobs/web", "word=kept")
        reads = template("local/word", '{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}')
        submit(self.client, "web", group(task(f"echo $$ >> {self.cluster.dir}/pid; cat local/word; {FOREVER}", reads)))
        running(self.client, "web")
        upgrade(self.servers[0])
        hand_over(self.servers, self.servers[0])
        return self.servers

    def assert_same_state(self, new, *old_servers):
        def differences():
            return [each for old in old_servers for table in STATE
                    for each in lacks(rows(new, table), rows(old, table), NOT_STORED.get(table, ()), table)]
        try:
            until("old and new servers have the same state", lambda: not differences(), timeout=30)
        except AssertionError:
            self.fail("\n".join(differences()))

    def test_a_cluster_rolls_with_its_tasks_running(self):
        new, *old = self.half_upgraded()
        [pid] = map(int, written(self.cluster.dir / "pid"))
        for number, agent in enumerate([*old, self.client]):
            new.api("/v1/jobs", job(f"during{number}", "true"))
            ended(new, f"during{number}")
            upgrade(agent)
        until("the version rises", lambda: cluster_version(new) == 2)
        [alloc] = running(self.client, "web")
        self.assertTrue(alive(pid))
        self.assertEqual(written(self.cluster.dir / "pid"), [str(pid)])
        until("its log is there", lambda: new.cli("alloc", "logs", alloc["ID"], status=None).split() == ["kept"])
        self.assertEqual(self.client.api("/v1/var/nomad/jobs/web")["Items"], {"word": "kept"})
        self.client.cli("job", "stop", "-detach", "web")
        until("the old release's task is stopped", lambda: not alive(pid))

        start_released(old[0])
        old[0].process.wait(60)
        self.assertEqual(old[0].kill(), 1)
        self.assertRegex(old[0].log.read_text().splitlines()[-1], "newer|upgrade")

    def test_old_followers_apply_all_that_a_new_leader_writes(self):
        new, behind, other = self.half_upgraded(SHORT_LOG)
        behind.stop()
        stopped_at = new.api("/v1/agent/debug")["Raft"]["LastIndex"]
        new_client = self.cluster.client(self.servers)

        submit(new, "tick", block("periodic", 'crons = ["* * * * * * *"]'), group(task("true")), kind="batch")
        until("a launch has run", lambda: "dead" in [each["Status"] for each in new.api("/v1/jobs?prefix=tick/")])
        new.cli("job", "stop", "-detach", "tick")
        store(new, "form")
        ended(new, new.api("/v1/job/form/dispatch", {})["DispatchedJobID"])
        retried = block("reschedule", "attempts = 1", 'interval = "1h"', 'delay = "5s"', "unlimited = false")
        submit(new, "failing", group(NO_RESTART, retried, task("exit 1")), kind="batch")

        submit(new, "web", block("update", "canary = 1", 'min_healthy_time = "0s"'), group(task(FOREVER)))
        until("the canary is healthy", lambda: deployment(new, 1, "running")["TaskGroups"]["g"]["HealthyAllocs"])
        new.cli("job", "promote", "-detach", "web")
        deployment(new, 1, "successful")

        new.cli("quota", "apply", "-", stdin='name = "q"\n' + block(
            "limit", 'region = "global"', block("region_limit", "allocations = 1")))
        new.cli("namespace", "apply", "-quota", "q", "team")
        new.api("/v1/jobs", job("full", FOREVER, kind="service", Namespace="team"))

        def full_runs_on(nodes):
            return [each for each in new.api("/v1/job/full/allocations?namespace=team")
                    if each["ClientStatus"] == "running" and each["NodeID"] in nodes]
        nodes = {node_id(new, each) for each in (self.client, new_client)}
        [alloc] = until("it fills the quota", lambda: full_runs_on(nodes))
        for drained in (alloc["NodeID"], *nodes - {alloc["NodeID"]}):
            new.cli("node", "drain", "-enable", "-deadline", "1s", "-yes", "-detach", drained)
            until("it has moved", lambda: full_runs_on(nodes - {drained}))
            until("the drain ends", lambda: not new.api(f"/v1/node/{drained}")["DrainStrategy"])
            new.cli("node", "eligibility", "-enable", drained)
        [alloc] = running(new, "web")
        new.api(f"/v1/allocation/{alloc['ID']}/stop?no_shutdown_delay=true", {})
        until("it is replaced", lambda: running(new, "web")[0]["ID"] != alloc["ID"])
        ended(new, "failing", "failed", 2)
        self.assert_same_state(new, other)
        new.api("/v1/system/gc", {})

        # The leader's log no longer reaches back to where the follower stopped, so it must send a snapshot.
        snapshots = [int(each.name.split("-")[2]) for each in (new.data_dir / "server/raft").glob("snapshot-*.meta")]
        self.assertGreater(min(snapshots), stopped_at + 4)
        behind.start()
        await_voters(self.servers)
        self.assert_same_state(new, behind, other)

        hand_over(self.servers, behind)
        behind.api("/v1/jobs", job("everywhere", "true", kind="sysbatch"))
        ended(behind, "everywhere", count=2)
        self.assert_same_state(new, behind, other)
        self.assertEqual(cluster_version(new), 1)

        # It is not too late to go back.
        start_released(new)
        hand_over(self.servers, new)
        self.assert_same_state(new, behind, other)

    def test_a_new_key_waits_for_every_server_and_then_for_a_new_client(self):
        new, *old = self.half_upgraded()
        path = job_file(self.cluster, "limited", group('max_run_duration = "200ms"', task(FOREVER)), kind="batch")
        refusal = new.cli("job", "run", "-detach", path, status=1)
        self.assertEqual([each.name in refusal for each in self.servers], [False, True, True], refusal)
        self.assertIn("max_run_duration", refusal)

        for server in old:
            upgrade(server)
        until("it is accepted", lambda: new.api("/v1/jobs", LIMITED))
        until("it says why it waits", lambda: f"Upgrade orch on node {self.client.name}" in new.cli(
            "job", "why", "limited", status=None))
        self.assertEqual(new.allocs("limited"), [])
        upgrade(self.client)
        ended(new, "limited", "failed")

    def test_a_volume_is_refused_with_the_servers_that_lag(self):
        new, *_ = self.half_upgraded()
        self.cluster.client([new])
        refusal = new.cli("volume", "create", "-", stdin='type = "host"\nname = "data"', status=1, timeout=60)
        self.assertEqual([each.name in refusal for each in self.servers], [False, True, True], refusal)

    def test_a_new_key_does_not_reach_an_old_leader(self):
        follower, leader, other = self.half_upgraded()
        hand_over(self.servers, leader)
        client = self.cluster.client(self.servers)
        path = job_file(self.cluster, "limited", group('max_run_duration = "1h"', task(FOREVER)), kind="batch")
        until("the client is connected", lambda: client.api("/v1/agent/health"))
        padding = {"padding": "x" * 500_000}  # A worker reads a job of this size.
        for agent, names in ((follower, (leader.name, other.name)), (client, (leader.rpc_address,))):
            refusals = [agent.cli("job", "run", "-detach", path, status=1), agent.cli("job", "plan", path, status=255)]
            routes = [(route, LIMITED) for route in ("jobs", "job/limited", "job/limited/plan", "validate/job")]
            for route, body in (*routes, ("jobs", {"Job": {**LIMITED["Job"], "Meta": padding}})):
                with self.assertRaises(ApiError) as caught:
                    agent.api(f"/v1/{route}", body)
                self.assertEqual(caught.exception.status, 409)
                refusals.append(caught.exception.text)
            for refusal in refusals:
                for words in ("max_run_duration needs cluster version 2", *names):
                    self.assertIn(words, refusal)
            agent.api("/v1/jobs", job(f"large-{agent.name}", "true", ParameterizedJob={}, Meta=padding))
            agent.api("/v1/jobs", job(agent.name, "true"))
            ended(agent, agent.name)
        for old in (leader, other, self.client):
            self.assertIn("the agent that was asked knows only 1", old.cli("job", "run", "-detach", path, status=1))
        self.assertEqual(http_status(leader, "/v1/job/limited"), 404)

        for server in (other, leader):
            upgrade(server)
        until("the client passes it on", lambda: client.api("/v1/jobs", LIMITED))
        ended(client, "limited", "failed")

    def test_only_a_caller_who_may_submit_jobs_is_told_which_servers_lag(self):
        acls = block("acl", "enabled = true")
        old = self.cluster.add("server", acls + SERVER.format(expect=1, others="[]"), program=released())
        secret = until("it leads", lambda: old.api("/v1/acl/bootstrap", {}))["SecretID"]
        new = self.cluster.add("server", acls + SERVER.format(expect=3, others=f'["{raft_address(old)}"]'))
        await_voters([old, new])
        self.assertEqual(http_status(new, "/v1/jobs", LIMITED), 403)
        new.token = secret
        until("it has the token", lambda: new.api("/v1/operator/scheduler/configuration?stale"))
        self.assertRaisesRegex(ApiError, f"409.*{old.name}", new.api, "/v1/jobs", LIMITED)

    def test_a_task_keeps_its_token_until_its_next_start(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = old_client(self.cluster, [server])
        shows = template("secrets/token", '{{ env "NOMAD_TOKEN" }}', 'splay = "0s"')
        submit(server, "web", group(task(f"echo $(cat secrets/token) >> {out}; {FOREVER}",
                                         block("identity", "env = true"), shows)))
        [alloc], [old] = running(server, "web"), written(out)
        upgrade(client)
        stays("it runs on", lambda: written(out) == [old])
        server.cli("alloc", "restart", alloc["ID"])
        self.assertRegex(written(out, 2)[1], "^eyJ")

    def test_a_task_with_a_named_identity_waits_for_a_node_that_gives_those(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = old_client(self.cluster, [server])
        bank = block("identity", 'name = "bank"', 'aud = ["bank.test"]', "env = true")
        submit(server, "web", group(task(f"echo $NOMAD_TOKEN_bank > {out}; {FOREVER}", bank)))
        until("it says why", lambda: "version" in server.cli("job", "why", "web", status=None))
        upgrade(client)
        self.assertRegex(written(out)[0], "^eyJ")

    def test_a_client_holds_a_new_key_back_until_it_knows_its_leader(self):
        old = self.cluster.add("server", SERVER.format(expect=1, others="[]"), program=released())
        client = self.cluster.client([old])
        client.stop()
        old.process.send_signal(signal.SIGSTOP)
        client.start()
        until("it listens", lambda: client.api("/v1/agent/version"))
        with contextlib.closing(http.client.HTTPConnection(client.host, client.ports[0], timeout=60)) as connection:
            connection.request("PUT", "/v1/jobs", json.dumps(LIMITED))
            self.assertEqual(http_status(client, "/v1/agent/health"), 500)
            old.process.send_signal(signal.SIGCONT)
            self.assertEqual(connection.getresponse().status, 409)

    def test_a_snapshot_of_an_upgraded_cluster_is_refused_by_a_mixed_one(self):
        upgraded = self.cluster.server()
        upgraded.api("/v1/jobs", LIMITED)
        upgraded.cli("operator", "snapshot", "save", "upgraded.snap")
        new, *old = self.half_upgraded()
        new.cli("operator", "snapshot", "save", "mixed.snap")
        refusal = new.cli("operator", "snapshot", "restore", "upgraded.snap", status=1)
        self.assertEqual([each.name in refusal for each in self.servers], [False, True, True], refusal)
        hand_over(self.servers, old[0])
        new.cli("operator", "snapshot", "restore", "upgraded.snap", status=1)
        self.assertEqual([each["ID"] for each in new.api("/v1/jobs")], ["web"])

        # What a new server saves of a mixed cluster is still of use to the old ones.
        store(new, "later")
        new.cli("operator", "snapshot", "restore", "mixed.snap")
        self.assertEqual([each["ID"] for each in new.api("/v1/jobs")], ["web"])
        self.assert_same_state(new, *old)

    def test_plugins_built_against_the_releases_sdk_keep_every_rule_and_run(self):
        folder = self.cluster.dir
        for kind in ("driver", "fingerprint", "quota"):
            subprocess.run([*released(), "plugin", "new", kind, f"old_{kind}"], cwd=folder, check=True,
                           capture_output=True)
            subprocess.run(["cc", "-shared", "-fPIC", f"-I{RELEASE}/include", "-o", f"old_{kind}.so",
                            f"old_{kind}/old_{kind}.c"], cwd=folder, check=True)
            tasks = ["-task", '{"script": "sleep 600"}'] if kind == "driver" else []
            self.assertIn(", 0 broken", self.cluster.cli("plugin", "check", folder / f"old_{kind}.so", *tasks))
        agent = self.cluster.single(top=f'plugin_dir = "{folder}"\n' + block('plugin "old_driver"')
                                    + block('plugin "old_quota"'))
        submit(agent, "j", group(block('task "t"', 'driver = "old_driver"', block("config", 'script = "exit 0"'))),
               kind="batch")
        ended(agent, "j")
