"""A node that drains itself before its agent stops."""

import signal

from harness import ClusterTest, until
from support import FOREVER, IDLE, block, group, ids, node_id, running, submit, task, written

LEAVES = "leave_on_terminate = true\n"
QUICK_MOVES = block("migrate", 'min_healthy_time = "0s"')


class ShutdownDrain(ClusterTest):
    def test_work_moves_before_the_agent_ends_and_only_on_the_signal_that_leaves(self):
        server = self.cluster.server(top=block("acl", "enabled = true"))
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        leaving = self.cluster.client([server], block("drain_on_shutdown", "ignore_system_jobs = true"),
                                      LEAVES + block("acl", "enabled = true"))
        path = f"/v1/node/{node_id(server, leaving)}"
        submit(server, "web", group(QUICK_MOVES, task(FOREVER)))
        submit(server, "daemon", group(task(FOREVER)), kind="system")
        [old], [daemon] = running(server, "web"), running(server, "daemon")
        assert leaving.kill(signal.SIGINT) == 0
        assert server.api(path)["LastDrain"] is None
        leaving.start()
        leaving.wait_for("it is connected", lambda: leaving.api("/v1/agent/health"))
        staying = self.cluster.client([server])

        leaving.stop()
        assert server.api(f"/v1/allocation/{old['ID']}")["ClientStatus"] == "complete"
        node = server.api(path)
        assert (node["SchedulingEligibility"], node["LastDrain"]["Status"], node["LastDrain"]["Meta"]) == \
            ("ineligible", "complete", {"message": "shutting down"})
        assert running(server, "web")[0]["NodeName"] == staying.name
        assert daemon["ID"] in ids(running(server, "daemon", 2))

    def test_batch_work_is_awaited_until_the_deadline(self):
        agent = self.cluster.single(client=block("drain_on_shutdown", 'deadline = "1s"'), top=LEAVES)
        out = self.cluster.dir / "out"
        submit(agent, "long", group(task(f"trap 'echo told >> {out}; exit' INT TERM; echo up >> {out}; {IDLE}")),
               kind="batch")
        written(out)
        agent.stop()
        assert out.read_text().split() == ["up", "told"]
        assert "a server that is stopped stays a member" in agent.log.read_text()

    def test_a_second_signal_does_not_wait_for_the_drain(self):
        agent = self.cluster.single(client="drain_on_shutdown {}", top=LEAVES)
        submit(agent, "long", group(task(FOREVER)), kind="batch")
        running(agent, "long")
        agent.process.send_signal(signal.SIGTERM)
        until("it drains", lambda: agent.api("/v1/nodes")[0]["Drain"])
        assert agent.kill(signal.SIGTERM) == 1

    def test_a_drain_that_no_signal_would_start_gets_a_warning(self):
        path = self.cluster.write("agent.hcl", 'data_dir = "/none"\n' + block(
            "client", "enabled = true", 'servers = ["127.0.0.1"]', "drain_on_shutdown {}"))
        assert "no effect without leave_on_interrupt" in self.cluster.cli("config", "validate", path)
