"""Data folders that have been copied, moved or wiped."""

import json
import shutil
import subprocess
from pathlib import Path

from disks import make_disk
from harness import CLIENT_CONFIG, ORCH, is_ready, until
from servers import ServersTest, leader_of
from support import (FOREVER, QUICK_HEARTBEATS, alive, ended, group, ids, lines_of, node_id, running, submit, task,
                     written)


def copy(source: Path, target: Path) -> None:
    subprocess.run(["cp", "-a", source, target], check=True)


class Clients(ServersTest):
    def run_service(self, server):
        self.pids = self.cluster.dir / "pids"
        submit(server, "db", group(task(f"echo $$ >> {self.pids}; echo hello; {FOREVER}")))
        [self.alloc], [self.pid] = running(server, "db"), written(self.pids)

    def start_copy(self, client, servers):
        copy(client.data_dir, self.cluster.dir / f"copy{len(self.cluster.agents) + 1}")
        addresses = json.dumps([each.rpc_address for each in servers])
        return self.cluster.add("copy", 'log_level = "debug"\n' + CLIENT_CONFIG.format(servers=addresses, extra=""))

    def assert_apart(self, server, client, original_id, clone):
        clone.wait_for("the copy is a node of its own", lambda: is_ready(clone, server))
        self.assertEqual(node_id(server, client), original_id)
        submit(server, "each", group(task(f"echo ${{node.unique.name}} >> {self.cluster.dir}/each")), kind="sysbatch")
        ended(server, "each", count=2)
        self.assertCountEqual(lines_of(self.cluster.dir / "each"), [client.name, clone.name])
        self.assertEqual(lines_of(self.pids), [self.pid])
        self.assertTrue(alive(int(self.pid)))
        self.assertEqual(ids(running(server, "db")), {self.alloc["ID"]})
        self.assertEqual(server.cli("alloc", "logs", self.alloc["ID"]), "hello\n")
        self.assertFalse((clone.data_dir / "alloc" / self.alloc["ID"]).exists())

    def test_a_copy_made_while_tasks_run_becomes_a_new_node_and_leaves_them_alone(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        self.run_service(server)
        self.assert_apart(server, client, node_id(server, client), self.start_copy(client, [server]))
        self.assertIn(f"has a copy of the data folder of node {client.name}", server.log.read_text())

    def test_a_copy_does_not_get_the_node_while_the_original_restarts_under_a_new_leader(self):
        leader, *others = self.three()
        client = self.cluster.client(others)
        self.run_service(leader)
        original_id = node_id(leader, client)
        client.stop()
        leader.kill()
        successor = leader_of(others)
        clone = self.start_copy(client, others)
        clone.wait_for("it is told to wait", lambda: "was heard a moment ago" in clone.log.read_text())
        client.start()
        self.assert_apart(successor, client, original_id, clone)

    def test_a_moved_folder_keeps_its_node_and_an_original_that_returns_stops_its_tasks(self):
        server = self.cluster.server(QUICK_HEARTBEATS)
        client = self.cluster.client([server])
        self.run_service(server)
        original_id = node_id(server, client)
        client.stop()
        moved = self.start_copy(client, [server])
        moved.wait_for("it has the node", lambda: is_ready(moved, server))
        self.assertEqual(node_id(server, moved), original_id)
        written(self.pids, 2)

        client.start()
        client.wait_for("the original is a new node", lambda: is_ready(client, server))
        self.assertEqual(node_id(server, moved), original_id)
        until("the service has one process", lambda: [alive(int(pid)) for pid in lines_of(self.pids)] == [False, True])

    def test_a_copy_of_a_whole_disk_at_the_same_path_becomes_a_new_node(self):
        server = self.cluster.server()
        make_disk(self.cluster.dir / "client2", 1024)
        client = self.cluster.client([server])
        self.run_service(server)
        original_id, image = node_id(server, client), self.cluster.dir / "clone.img"
        subprocess.run(["fsfreeze", "--freeze", client.data_dir], check=True)
        try:
            subprocess.run(["cp", "--sparse=always", client.data_dir.with_suffix(".img"), image], check=True)
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", client.data_dir], check=True)
        on_the_copy = f'mount -o loop {image} {client.data_dir} && exec "$@" -data-dir {client.data_dir}'
        clone = self.cluster.add("copy", CLIENT_CONFIG.format(servers=json.dumps([server.rpc_address]), extra=""),
                                 program=["unshare", "--mount", "sh", "-c", on_the_copy, "sh", ORCH])
        self.assert_apart(server, client, original_id, clone)

    def test_a_copy_of_a_whole_cluster_leaves_the_tasks_of_its_original_alone(self):
        agent = self.cluster.single(QUICK_HEARTBEATS)
        self.run_service(agent)
        agent.stop()
        copy(agent.data_dir, self.cluster.dir / "both2")
        agent.start()
        clone = self.cluster.single(QUICK_HEARTBEATS)
        until("the copy is a new node", lambda: len(clone.api("/v1/nodes")) == 2)
        self.assertTrue(alive(int(self.pid)))

    def test_a_renamed_folder_is_the_same_node_at_once(self):
        server = self.cluster.server('heartbeat_grace = "1h"')
        client = self.cluster.client([server])
        self.run_service(server)
        client.stop()
        renamed = client.data_dir.rename(self.cluster.dir / "renamed")
        client.config.write_text(client.config.read_text().replace(f'"{client.data_dir}"', f'"{renamed}"'))
        client.start()
        submit(server, "next", group(task("true")), kind="batch")
        ended(server, "next")
        self.assertEqual(len(server.api("/v1/nodes")), 1)
        self.assertTrue(alive(int(self.pid)))

    def test_tasks_of_a_folder_that_was_wiped_or_moved_aside_are_stopped(self):
        server = self.cluster.server(QUICK_HEARTBEATS)
        client = self.cluster.client([server])
        self.run_service(server)
        for number, wipe in enumerate([shutil.rmtree, lambda path: path.rename(self.cluster.dir / "aside")], 1):
            client.stop()
            wipe(client.data_dir / "client")
            client.start()
            written(self.pids, number + 1)
            until("only the replacement runs",
                  lambda: [alive(int(pid)) for pid in lines_of(self.pids)] == [False] * number + [True])

    def test_a_task_can_be_stopped_after_its_files_were_wiped_under_a_running_agent(self):
        agent = self.cluster.single()
        self.run_service(agent)
        shutil.rmtree(agent.data_dir / "client/drivers")
        agent.cli("job", "stop", "-detach", "db")
        ended(agent, "db")
        self.assertFalse(alive(int(self.pid)))
