"""Nodes: their capacity, metadata, pools, loss and arrival."""

import json
import re
import signal

from harness import ClusterTest, until
from support import (
    FOREVER, QUICK_HEARTBEATS, alive, block, ended, group, ids, job_file, node_id, running, stays, submit, task,
    written,
)


class Nodes(ClusterTest):
    def test_capacity_is_the_total_less_what_is_reserved(self):
        cluster = self.cluster
        agent = cluster.single(client="memory_total_mb = 1000\ncpu_total_compute = 2000\n"
                               + block("reserved", "memory = 400", "cpu = 500", 'reserved_ports = "8080"'))
        node = agent.api(f"/v1/node/{node_id(agent, agent)}")
        assert node["NodeResources"]["Memory"]["MemoryMB"] == 1000
        assert node["ReservedResources"]["Memory"]["MemoryMB"] == 400
        assert node["Drivers"]["raw_exec"]["Healthy"] and node["Attributes"]["kernel.name"] == "linux"
        assert agent.name in agent.cli("node", "status")

        for lacking, wish in (
            ("memory", group(task("true", memory=601))),
            ("cpu", group(task("true", cpu=1501))),
            ("port", group(block("network", 'port "http" { static = 8080 }'), task("true"))),
        ):
            assert lacking in agent.cli("job", "run", job_file(cluster, "big", wish, kind="batch"), status=2).lower()
            agent.cli("job", "stop", "-purge", "-detach", "big")

        submit(agent, "fill", group(task(FOREVER, memory=200), count=4), kind="batch")
        allocs = running(agent, "fill", 3)
        stays("the fourth waits", lambda: len(agent.allocs("fill")) == 3)
        said = agent.cli("node", "status", "-self")
        assert all(a["ID"][:8] in said for a in allocs)

    def test_an_ineligible_node_keeps_its_work_and_gets_no_more(self):
        cluster = self.cluster
        agent = cluster.single()
        node = node_id(agent, agent)
        submit(agent, "old", group(task(FOREVER)))
        old = running(agent, "old")
        agent.cli("node", "eligibility", "-disable", node[:8])
        assert "ineligible" in agent.cli("node", "status")
        submit(agent, "new", group(task(FOREVER)))
        stays("nothing is placed", lambda: not agent.allocs("new"))
        assert ids(running(agent, "old")) == ids(old)
        agent.cli("node", "eligibility", "-enable", "-self")
        running(agent, "new")

    def test_node_meta_changes_placement_and_is_remembered(self):
        cluster = self.cluster
        agent = cluster.single(client=block("meta", 'rack = "r7"'))
        node = node_id(agent, agent)
        submit(agent, "train", block("constraint", 'attribute = "${meta.gpu}"', 'value = "yes"'), group(task(FOREVER)))
        stays("no node suits it", lambda: not agent.allocs("train"), 1)
        agent.cli("node", "meta", "apply", "-node-id", node, "-unset", "rack", "gpu=yes")
        running(agent, "train")
        meta = agent.api(f"/v1/node/{node}")["Meta"]
        assert meta["gpu"] == "yes" and "rack" not in meta

        agent.kill(signal.SIGINT)
        agent.start()
        until("the agent is back", lambda: agent.api("/v1/client/metadata"))
        assert json.loads(agent.cli("node", "meta", "read", "-json"))["Meta"]["gpu"] == "yes"
        assert until("the node is known", lambda: node_id(agent, agent)) == node

    def test_a_lost_clients_work_is_replaced_and_its_copy_stopped(self):
        cluster = self.cluster
        server = cluster.server(QUICK_HEARTBEATS)
        lost = cluster.client([server])
        pids = cluster.dir / "pids"
        server.cli("job", "run", job_file(cluster, "web", group(task(f"echo $$ >> {pids}; {FOREVER}"))))
        [first], [orphan] = running(server, "web"), written(pids)
        spare = cluster.client([server])

        lost.kill()
        until("the node is down", lambda: server.api(f"/v1/node/{first['NodeID']}")["Status"] == "down")
        assert ids(ended(server, "web", "lost")) == {first["ID"]}
        [second] = running(server, "web")
        assert second["NodeName"] == spare.name and "down" in server.cli("node", "status")

        lost.start()
        until("the node is back", lambda: server.api(f"/v1/node/{first['NodeID']}")["Status"] == "ready")
        until("the stale copy is stopped", lambda: not alive(int(orphan)))
        assert ids(running(server, "web")) == {second["ID"]}

    def test_a_job_waits_for_the_first_client(self):
        cluster = self.cluster
        server = cluster.server()
        said = server.cli("job", "run", job_file(cluster, "early", group(task("echo at last")), kind="batch"), status=2)
        assert "node" in said.lower() and server.api("/v1/job/early")["Status"] == "pending"
        cluster.client([server])
        [alloc] = ended(server, "early")
        # The server has none of the files: it must ask the client.
        with server.open(f"/v1/client/fs/logs/{alloc['ID']}?task=t&type=stdout&plain=true") as log:
            assert log.read() == b"at last\n"

    def test_node_pools_separate_work(self):
        cluster = self.cluster
        server = cluster.server()
        common, special = cluster.client([server]), cluster.client([server], client='node_pool = "gpu"')
        assert "gpu" in server.cli("node", "pool", "list")
        submit(server, "plain", group(task(FOREVER), count=2))
        submit(server, "train", 'node_pool = "gpu"', group(task(FOREVER), count=2))
        submit(server, "shipper", 'node_pool = "all"', group(task(FOREVER)), kind="system")
        assert {a["NodeName"] for a in running(server, "plain", 2)} == {common.name}
        assert {a["NodeName"] for a in running(server, "train", 2)} == {special.name}
        running(server, "shipper", 2)

    def test_a_node_is_found_by_name_and_shows_where_its_figures_came_from(self):
        server = self.cluster.server()
        client = self.cluster.client([server], client="memory_total_mb = 1234")
        said = server.cli("node", "status", "-verbose", client.name)
        assert node_id(server, client) in said and "kernel.name" in said
        assert re.search(r"Memory +1234 MiB +0 MiB +0 MiB +1234 MiB", said) and "memory_total_mb" in said
        assert server.cli("node", "status", "-quiet") == node_id(server, client) + "\n"
        assert "no client" in server.cli("node", "status", "-self", status=1)
        assert "absent" in server.cli("node", "status", "absent", status=1)
        server.cli("node", "meta", "apply", "-node-id", client.name, "rack=r1")
        assert re.search("rack +r1", server.cli("node", "meta", "read", "-node-id", client.name))

    def test_a_pool_is_applied_used_and_deleted(self):
        server = self.cluster.server()
        pool = block('node_pool "gpu"', 'description = "fast ones"', block("meta", 'owner = "ml"'))
        server.cli("node", "pool", "apply", "-", stdin=pool)
        assert re.search("fast ones.*owner = ml", server.cli("node", "pool", "info", "gpu"), re.DOTALL)
        client = self.cluster.client([server], client='node_pool = "gpu"')
        submit(server, "train", 'node_pool = "gpu"', group(task(FOREVER)))
        assert client.name in server.cli("node", "pool", "nodes", "gpu")
        assert "train" in server.cli("node", "pool", "jobs", "gpu")
        server.cli("node", "pool", "delete", "gpu", status=1)
        server.cli("node", "pool", "apply", "-json", "-", stdin='{"Name": "spare"}')
        server.cli("node", "pool", "delete", "spare")
        assert "spare" not in server.cli("node", "pool", "list")
