"""`orch top` and /v1/top."""

import json
import signal
import sys

from harness import ClusterTest, until
from support import FOREVER, block, group, http_status, node_id, running, submit, task

MIB = 1 << 20
HOLD_40_MIB = f"exec {sys.executable} -S -c 'import time; held = b\"x\" * (40 << 20); time.sleep(600)'"


def on(client) -> str:
    return block("constraint", 'attribute = "${node.unique.name}"', f'value = "{client.name}"')


class Top(ClusterTest):
    def test_use_is_summed_over_nodes_and_a_silent_node_is_owned_up_to(self):
        server = self.cluster.single()
        client = self.cluster.client([server])
        submit(server, "large", on(client), group(task(HOLD_40_MIB, memory=100), task(FOREVER, name="u", memory=28)))
        submit(server, "busy", on(server), group(task("exec nice sh -c 'while :; do :; done'", cpu=300)))
        submit(server, "each", group(task(FOREVER, cpu=20)), kind="system")
        for name, count in ("large", 1), ("busy", 1), ("each", 2):
            running(server, name, count)

        def top(query: str = "") -> dict:
            return until("all are measured", lambda: (got := server.api(f"/v1/top?{query}"))["Total"]["Unmeasured"] == 0
                         and got)

        until("the memory is seen", lambda: top("job=large")["Total"]["UsedMemoryBytes"] > 40 * MIB)
        until("the loop is first", lambda: (row := top()["Rows"][0])["JobID"] == "busy" and row["UsedCPU"] > 0)
        by_memory = top("sort=memory&per_page=1")
        self.assertEqual([(row["JobID"], row["ReservedMemoryMB"]) for row in by_memory["Rows"]], [("large", 128)])
        self.assertEqual((by_memory["RowCount"], by_memory["Total"]["Allocations"], by_memory["Total"]["ReservedCPU"]),
                         (3, 4, 360))
        self.assertEqual({row["NodeName"]: row["ReservedCPU"] for row in top("by=node")["Rows"]},
                         {server.name: 320, client.name: 40})
        self.assertCountEqual([row["Name"] for row in top(f"by=alloc&node_id={node_id(server, client)}")["Rows"]],
                              ["large.g[0]", "each.g[0]"])
        self.assertRegex(client.cli("top", "-sort", "memory", "-n", "2"),
                         r"(?s)^4 allocations running.*\nJob +Namespace.*\nlarge +default +1 .*and 1 more\n$")
        self.assertIn("not one of namespace", server.cli("top", "-by", "colour", status=1))

        client.process.send_signal(signal.SIGSTOP)
        try:
            rows = {row["NodeName"]: row for row in server.api("/v1/top?by=node")["Rows"]}
        finally:
            client.process.send_signal(signal.SIGCONT)
        self.assertEqual([rows[client.name][key] for key in ("Allocations", "Unmeasured", "UsedMemoryBytes")],
                         [2, 2, 0])

    def test_a_token_sees_only_its_namespaces(self):
        acl = block("acl", "enabled = true")
        agent = self.cluster.server(top=acl)
        agent.token = until("ACLs begin", lambda: agent.api("/v1/acl/bootstrap", {}))["SecretID"]
        client = self.cluster.client([agent], top=acl)
        agent.api("/v1/namespace", {"Name": "team"})
        submit(agent, "hidden", group(task(FOREVER)))
        submit(agent, "own", 'namespace = "team"', group(task(FOREVER)))
        until("both are measured",
              lambda: [row["Unmeasured"] for row in agent.api("/v1/top?namespace=*")["Rows"]] == [0, 0])
        node = node_id(agent, client)
        agent.api("/v1/acl/policy/team", {"Name": "team", "Rules": 'namespace "team" { policy = "read" }'})
        agent.token = agent.api("/v1/acl/token", {"Type": "client", "Policies": ["team"]})["SecretID"]
        self.assertEqual([row["JobID"] for row in json.loads(agent.cli("top", "-json"))["Rows"]], ["own"])
        [row] = agent.api("/v1/top?namespace=*&by=node")["Rows"]
        self.assertEqual((row["Allocations"], "CapacityCPU" in row), (1, False))
        until("its own is measured",
              lambda: len(agent.api(f"/v1/client/top?node_id={node}&namespace=team")["Allocations"]
                          or []) == 1)
        self.assertEqual([http_status(agent, path) for path in (
            "/v1/top", f"/v1/client/top?node_id={node}", f"/v1/client/top?node_id={node}&namespace=*")],
            [403, 403, 400])
