"""A leader that stalls, and the tools that show what an agent is doing."""

import base64
import json
import signal
import tarfile

from harness import SERVER_CONFIG, job, until
from servers import ServersTest, leader_of, store, variant
from support import FOREVER, QUICK_HEARTBEATS, events, group, http_status, node_id, running, submit, task, template


def archive_of(agent, *flags):
    """The files of `operator debug`, by their paths below its one folder."""
    path = agent.cli("operator", "debug", "-output", "debug", *flags).rpartition("Wrote ")[2].strip()
    with tarfile.open(agent.cluster.dir / path) as archive:
        return {each.name.partition("/")[2]: archive.extractfile(each).read().decode() for each in archive}


class Stalling(ServersTest):
    def test_a_leader_that_loses_the_completion_of_a_plan_steps_down(self):
        leader, one, other = self.three(**variant("forgetful"))
        self.cluster.client([one])
        (leader.data_dir / "lose-completions").touch()
        leader.api("/v1/jobs", job("first", FOREVER, kind="service"))
        # Not for its task: a plan that crosses an update of the new node is dropped, and made again only later.
        until("its plan is out", lambda: leader.api("/v1/agent/debug")["Scheduler"].get("PlanInFlight"))
        leader.api("/v1/jobs", job("second", FOREVER, kind="service"))

        until("its health fails", lambda: http_status(leader, "/v1/agent/health") == 500)
        report = leader.api("/v1/agent/debug")
        self.assertEqual(report["Raft"]["Trouble"], "scheduling is making no progress")
        self.assertEqual([each["ID"] for each in report["Scheduler"]["PlanInFlight"]["Jobs"]], ["first"])
        self.assertGreater(report["Scheduler"]["ReadyJobs"], 0)

        running(one, "first")
        running(one, "second")
        self.assertIsNot(leader_of([leader, one, other]), leader)
        self.assertEqual(len(one.allocs("first")), 1)
        # By its own count, which leaves out the time for which the machine did not run it.
        self.assertRegex(leader.log.read_text(), r"has not come back in [5-9](\.\d+)?s\n.* stepping down")
        until("it is well again", lambda: leader.api("/v1/agent/health"))

    def test_a_lone_server_whose_plans_are_lost_or_refused_restarts_its_scheduler(self):
        troubles = {"lose-plans": "a plan has not come back", "refuse-plans": "no job that is ready has been dealt"}
        servers = {name: self.cluster.add("server", SERVER_CONFIG.format(extra=""), **variant("forgetful"))
                   for name in troubles}
        for name, server in servers.items():
            self.cluster.client([server])
            (server.data_dir / name).touch()
            server.api("/v1/jobs", job("web", FOREVER, kind="service"))
        for name, server in servers.items():
            until("its health fails", lambda: http_status(server, "/v1/agent/health") == 500)
        for name, server in servers.items():
            until("it restarts", lambda: "restarting the scheduler" in server.log.read_text())
            self.assertIn(troubles[name], server.log.read_text())
            (server.data_dir / name).unlink()
        for server in servers.values():
            running(server, "web")
            until("it is well again", lambda: server.api("/v1/agent/health"))

    def test_a_dead_node_goes_down_though_the_log_refused_that_at_first(self):
        config = SERVER_CONFIG.format(extra=QUICK_HEARTBEATS + 'failover_heartbeat_ttl = "1s"')
        server = self.cluster.add("server", config, **variant("forgetful"))
        client = self.cluster.client([server])
        (server.data_dir / "refuse-downs").touch()
        client.kill()
        until("it is down", lambda: not (server.data_dir / "refuse-downs").exists() and
              server.api("/v1/nodes")[0]["Status"] == "down")


class Looking(ServersTest):
    def follow(self, asked, followed, *flags):
        """What `monitor` prints until it has shown a request to the agent that it should follow."""
        with asked.in_background("monitor", "-log-level", "trace", *flags) as output:
            until("it shows the request", lambda: followed.api("/v1/agent/health") and
                  "GET /v1/agent/health" in output.read_text())
            return output.read_text()

    def test_any_agent_streams_the_log_of_any_other_at_any_level(self):
        leader, one, other = self.three()
        client = self.cluster.client([one])
        self.assertIn("[TRACE] api:", self.follow(one, one))
        self.follow(one, leader, "-server-id", "leader")
        self.follow(client, other, "-server-id", other.name)
        line = self.follow(other, client, "-node-id", client.name, "-json").splitlines()[0]
        self.assertEqual(json.loads(line)["@level"], "TRACE")
        self.assertNotIn("TRACE", one.log.read_text())
        self.assertIn("not a log level", one.cli("monitor", "-log-level", "loud", status=1))
        self.assertIn('no server "nobody"', one.cli("monitor", "-server-id", "nobody", status=1))

        with one.open("/v1/agent/monitor?log_level=warn") as frames:
            store(one, "unseen")
            other.kill()
            frame = json.loads(frames.read1())
        self.assertRegex(base64.b64decode(frame["Data"]).decode(), rf"\A\S+ \[WARN\] server: server {other.name}")

    def test_the_archive_has_every_server_and_no_secret(self):
        leader, one, other = self.three()
        client = self.cluster.client([one])
        client.token = "hush-token"
        client.cli("var", "put", "app/db", "password=hush-variable")
        submit(client, "web", group(task(FOREVER, 'env { KEY = "hush-environment" }')))
        submit(client, "huge", group(task("true", memory=1 << 30)))
        client.cli("var", "put", "nomad/jobs/broken", "n=hush-template")
        env = template("secrets/env", 'N={{ (nomadVar "nomad/jobs/broken").n }}', "env = true")
        submit(client, "broken", group(task(FOREVER, env).replace("/bin/sh", "/absent/${N}")))
        until("it cannot start", lambda: any("hush" in events(one, each) for each in one.allocs("broken")))
        running(one, "web")
        until("the huge job waits", lambda: leader.api("/v1/agent/debug")["Scheduler"]["WaitingJobs"])

        files = archive_of(client, "-node-id", client.name)
        folders = ["agent", f"node-{node_id(one, client)}", *(f"server-{s.name}.global" for s in (leader, one, other))]
        self.assertEqual(set(files), {"cluster/members.json"} | {
            f"{folder}/{name}" for folder in folders
            for name in ("agent.json", "debug.json", "metrics.json", "recent.log")})
        report = json.loads(files[f"server-{leader.name}.global/debug.json"])
        self.assertEqual((report["Raft"]["State"], report["Scheduler"]["Waiting"][0]["Jobs"]), ("Leader", 1))
        self.assertEqual(json.loads(files[f"server-{one.name}.global/debug.json"])["Raft"]["State"], "Follower")
        lengths = [turn["Seconds"] for turn in report["Loop"]["Slowest"]]
        self.assertEqual(lengths, sorted(lengths, reverse=True))
        gauges = json.loads(files[f"server-{leader.name}.global/metrics.json"])["Gauges"]
        [longest] = [each["Value"] for each in gauges if each["Name"] == "orch.loop.longest_turn_seconds"]
        self.assertGreaterEqual(longest, lengths[0])
        self.assertGreater(lengths[-1], 0)
        self.assertIn("[DEBUG] client: allocation", files["agent/recent.log"])
        self.assertNotIn("hush", "".join(files.values()))

        leader.process.send_signal(signal.SIGSTOP)
        other.kill()
        until("both are missed", lambda: one.cli("server", "members").count("failed") == 2)
        files = archive_of(one)
        self.assertIn(f"server {leader.name} does not answer", files["problems.txt"])
        self.assertIn("has gone silent", files[f"server-{one.name}.global/recent.log"])
