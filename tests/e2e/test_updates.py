"""Deployments, drains and disconnect blocks, on real agents."""

import json
import contextlib
import os
import pty
import signal
import subprocess

from harness import ORCH, ClusterTest, is_ready, until
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, QUICK_HEARTBEATS, alive, block, deployment, ended,
                     group, http_status, ids, job_file, node_id, running, submit, task, written)
from web import HTTP_PORT, service


def update(*lines):
    return block("update", 'min_healthy_time = "0s"', *lines)


def versions(agent):
    return sorted(a["JobVersion"] for a in agent.allocs("web") if a["DesiredStatus"] == "run")


class Deployments(ClusterTest):
    def release(self, name, *lines, script=FOREVER):
        return job_file(self.cluster, "web", group(*lines, task(f"RELEASE={name} {script}"), count=2))

    def test_a_canary_waits_for_promotion_across_a_restart(self):
        agent = self.cluster.single()
        assert "successful" in agent.cli("job", "run", self.release("old", update()))
        new = self.release("new", update("canary = 1"))
        assert "1 canary" in agent.cli("job", "plan", new, status=1)
        agent.cli("job", "run", "-detach", new)
        until("the canary is healthy", lambda: deployment(agent, 1, "running")["TaskGroups"]["g"]["HealthyAllocs"])
        agent.stop()
        agent.start()
        waiting = deployment(agent, 1, "running")
        [canary] = waiting["TaskGroups"]["g"]["PlacedCanaries"]
        assert versions(agent) == [0, 0, 1] and "promoted" in agent.cli("job", "why", "web")
        assert "manual promotion" in agent.cli("job", "status", "web")
        assert agent.api(f"/v1/allocation/{canary}")["DeploymentID"] == waiting["ID"]
        assert 'no group "h"' in agent.cli("deployment", "promote", "-group", "h", waiting["ID"][:8], status=1)

        assert "successful" in agent.cli("job", "promote", "web")
        assert versions(agent) == [1, 1] and canary in ids(running(agent, "web", 2))
        assert "is over" in agent.cli("deployment", "pause", waiting["ID"][:8], status=1)
        assert [d["JobVersion"] for d in json.loads(agent.cli("job", "deployments", "-json", "web"))] == [1, 0]
        assert waiting["ID"][:8] in agent.cli("deployment", "list") and "Deployed" in agent.cli("status", waiting["ID"])
        agent.cli("system", "gc")
        assert ids(agent.api("/v1/deployments")) == {waiting["ID"]}

    def test_a_canary_has_tags_of_its_own_until_it_is_promoted(self):
        agent = self.cluster.single()
        rules = (update("canary = 1"), HTTP_PORT, service("web", 'tags = ["live"]', 'canary_tags = ["trial"]'))

        def tags():
            return sorted(each["Tags"] for each in agent.api("/v1/service/web"))

        agent.cli("job", "run", self.release("old", *rules))
        agent.cli("job", "run", "-detach", self.release("new", *rules))
        until("the canary is registered", lambda: tags() == [["live"], ["live"], ["trial"]])
        until("it is healthy", lambda: deployment(agent, 1, "running")["TaskGroups"]["g"]["HealthyAllocs"])
        agent.cli("deployment", "promote", deployment(agent, 1, "running")["ID"][:8])
        until("all are live", lambda: tags() == [["live"], ["live"]])
        assert versions(agent) == [1, 1]

    def test_an_operator_pauses_resumes_and_fails_one(self):
        agent = self.cluster.single()
        rules = update("canary = 1", "auto_revert = true")
        agent.cli("job", "run", self.release("old", rules))
        agent.cli("job", "run", "-detach", self.release("new", rules))
        prefix = deployment(agent, 1, "running")["ID"][:8]
        for command, status in ("pause", "paused"), ("resume -detach", "running"), ("fail -detach", "failed"):
            agent.cli("deployment", *command.split(), prefix)
            assert json.loads(agent.cli("deployment", "status", "-json", prefix))["Status"] == status
        deployment(agent, 2, "successful")
        assert versions(agent) == [2, 2]

    def test_run_follows_a_failure_and_the_way_back(self):
        agent = self.cluster.single()
        rules = (update("auto_revert = true"), NO_RESTART, NO_RESCHEDULE)
        agent.cli("job", "run", self.release("good", *rules))
        # With no time to stay up, its shell would be healthy for the moment before it fails.
        bad = self.release("bad", rules[0].replace('"0s"', '"1m"'), *rules[1:], script="/no/such/program")
        said = agent.cli("job", "run", bad, status=1)
        assert "rolling back to job version 0" in said and "is successful" in said and "\x1b" not in said
        assert [v["Stable"] for v in agent.api("/v1/job/web/versions")["Versions"]] == [True, False, True]
        assert {a["JobVersion"] for a in running(agent, "web", 2)} == {2}

    def test_an_operator_gives_the_verdicts_when_health_is_manual(self):
        agent = self.cluster.single()
        agent.cli("job", "run", "-detach", self.release("one", update('health_check = "manual"')))
        allocs = sorted(ids(running(agent, "web", 2)))
        path = f"/v1/deployment/allocation-health/{deployment(agent, 0, 'running')['ID']}"
        assert http_status(agent, path, {}) == 400
        assert http_status(agent, path, {"HealthyAllocationIDs": [node_id(agent, agent)]}) == 400
        agent.api(path, {"HealthyAllocationIDs": allocs})
        assert deployment(agent, 0, "successful")["TaskGroups"]["g"]["HealthyAllocs"] == 2

    def test_a_terminal_gets_bars(self):
        agent = self.cluster.single()
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        subprocess.run([ORCH, "job", "run", self.release("one", update())], stdout=theirs, check=True, timeout=120,
                       env={**self.cluster.env, "ORCH_ADDR": agent.url, "TERM": "xterm"})
        os.write(theirs, b"END")
        os.close(theirs)
        said = b""
        while not said.endswith(b"END"):
            said += os.read(ours, 65536)
        assert b"[" + b"#" * 24 + b"] g: 2 of 2 healthy" in said


class Drains(ClusterTest):
    def test_a_rebalancing_moves_a_service_to_a_node_that_has_joined(self):
        server = self.cluster.server()
        old = self.cluster.client([server])
        by_node = block("spread", 'attribute = "${node.unique.name}"')
        quickly = block("migrate", 'min_healthy_time = "0s"')
        server.cli("job", "run",
                   job_file(self.cluster, "web", group(update(), quickly, by_node, task(FOREVER), count=4)))
        assert "No move would" in server.cli("job", "rebalance", "web")
        new = self.cluster.client([server])
        moves = json.loads(server.cli("job", "rebalance", "-dry-run", "-json", "web"))["Moves"]
        assert [(move["FromNodeName"], move["ToNodeName"]) for move in moves] == [(old.name, new.name)] * 2
        assert server.api("/v1/job/web/rebalance/pending") == [] and len(server.allocs("web")) == 4

        assert "is left to move" in server.cli("job", "rebalance", "web")
        until("they have moved", lambda: len(server.allocs("web", "complete")) == 2)
        assert sorted(a["NodeName"] for a in running(server, "web", 4)) == sorted([old.name, new.name] * 2)
        assert "rebalanced" in server.allocs("web", "complete")[0]["DesiredDescription"]
        submit(server, "sums", group(task(FOREVER)), kind="batch")
        assert "only a service" in server.cli("job", "rebalance", "sums", status=1)

    def test_a_drain_moves_services_and_fails_the_batch_work_that_it_kills(self):
        server = self.cluster.server()
        old = self.cluster.client([server])
        submit(server, "web", group(block("migrate", 'min_healthy_time = "0s"'), task(FOREVER), count=2))
        submit(server, "long", group(task(FOREVER)), kind="batch")
        submit(server, "logs", group(task(FOREVER)), kind="system")
        for name, count in (("web", 2), ("long", 1), ("logs", 1)):
            running(server, name, count)
        new = self.cluster.client([server])

        server.cli("node", "drain", "-enable", "-no-deadline", "-detach", "-m", "new kernel", old.name)
        until("the service has moved", lambda: {a["NodeName"] for a in running(server, "web", 2)} == {new.name})
        assert [a["NodeName"] for a in running(server, "long")] == [old.name]
        assert "being drained" in server.cli("node", "eligibility", "-enable", old.name, status=1)
        assert "is complete" in server.cli("node", "drain", "-enable", "-force", old.name)
        [killed] = ended(server, "long", "failed")
        assert "deadline" in killed["ClientDescription"] and not server.allocs("long", "complete")
        assert [a["NodeName"] for name in ("long", "logs") for a in running(server, name)] == [new.name] * 2
        assert "new kernel" in server.cli("node", "status", old.name)

        assert "nothing was done" in server.cli("node", "drain", "-disable", node_id(server, old)[:8], status=1)
        assert "only one of" in server.cli("node", "drain", "-enable", "-force", "-no-deadline", old.name, status=1)
        server.cli("node", "drain", "-disable", old.name)
        running(server, "logs", 2)


class Disconnects(ClusterTest):
    def start(self, *rules):
        server = self.cluster.server(QUICK_HEARTBEATS)
        edge = self.cluster.client([server])
        pids = self.cluster.dir / "pids"
        submit(server, "web", group(block("disconnect", *rules), block("reschedule", 'delay = "1s"'),
                                    task(f"echo $$ >> {pids}; {FOREVER}")))
        return server, edge, running(server, "web")[0], pids

    def test_the_original_goes_on_and_its_stand_in_stops(self):
        server, edge, original, pids = self.start('lost_after = "1h"', 'reconcile = "keep_original"')
        self.cluster.client([server])
        os.kill(edge.process.pid, signal.SIGSTOP)
        ended(server, "web", "unknown")
        first, second = map(int, written(pids, 2))
        assert server.api(f"/v1/node/{original['NodeID']}")["Status"] == "disconnected"
        assert server.api("/v1/job/web/summary")["Summary"]["g"]["Unknown"] == 1
        os.kill(edge.process.pid, signal.SIGCONT)
        until("the stand-in stops", lambda: not alive(second))
        until("only the original runs", lambda: ids(server.allocs("web", "running")) == {original["ID"]})
        assert alive(first)

    def test_a_client_stops_its_copy_when_no_server_answers(self):
        server, edge, _, pids = self.start('stop_on_client_after = "3s"')
        [pid] = map(int, written(pids))
        os.kill(server.process.pid, signal.SIGSTOP)
        until("it stops", lambda: not alive(pid))
        assert "stop_on_client_after" in edge.log.read_text()

    def test_restarts_of_a_client_do_not_put_off_the_stop_of_its_copy(self):
        server, edge, _, pids = self.start('stop_on_client_after = "5s"')
        [pid] = map(int, written(pids))
        until("the time of its last contact is kept", (edge.data_dir / "client/last-contact").exists)
        server.kill()

        def stops_after_a_restart():
            edge.kill()
            edge.start()
            edge.wait_for("it answers", lambda: edge.api("/v1/client/metadata"))
            with contextlib.suppress(AssertionError):
                return until("it stops", lambda: not alive(pid), 3.5)
        until("it stops, though no agent lasts 5 s", stops_after_a_restart)

    def test_batch_work_that_its_client_stopped_is_not_taken_for_finished(self):
        server = self.cluster.server('min_heartbeat_ttl = "1s"\nheartbeat_grace = "1h"')
        self.cluster.client([server])
        pids = self.cluster.dir / "pids"
        submit(server, "sums", group(block("disconnect", 'stop_on_client_after = "3s"'), NO_RESCHEDULE,
                                     task(f"trap 'exit 0' INT; echo $$ >> {pids}; {IDLE}")), kind="batch")
        [pid] = map(int, written(pids))
        server.stop()
        until("it stops", lambda: not alive(pid))
        server.start()
        [alloc] = ended(server, "sums", "failed")
        assert "stop_on_client_after" in server.cli("alloc", "status", alloc["ID"])

    def test_a_forced_drain_gives_up_what_is_unknown(self):
        server, edge, original, _ = self.start("replace = false")
        spare = self.cluster.client([server])
        os.kill(edge.process.pid, signal.SIGSTOP)
        ended(server, "web", "unknown")
        assert "is complete" in server.cli("node", "drain", "-enable", "-force", edge.name)
        assert ids(ended(server, "web", "lost")) == {original["ID"]}
        assert [a["NodeName"] for a in running(server, "web")] == [spare.name]
        os.kill(edge.process.pid, signal.SIGCONT)
        until("the node is back", lambda: is_ready(edge, server))
        server.cli("node", "eligibility", "-enable", edge.name)
        told = [each["Message"] for each in server.api(f"/v1/node/{original['NodeID']}")["Events"]
                if each["Subsystem"] != "Driver"]
        assert told[0] == "Node registered" and told[-5:] == [
            "Node heartbeat missed", "Node drain strategy set", "Node drain complete", "Node is back",
            "Node marked as eligible for scheduling"], told
        assert "Node heartbeat missed" in server.cli("node", "status", edge.name)
