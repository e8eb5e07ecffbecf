"""Servers that come back at other addresses, with a copied folder, or with none."""

import json
import re
import shutil
import signal
import socket

from harness import HOST, free_port, job, until
from servers import ServersTest, await_voters, leader_of, raft_address, store
from support import FOREVER, alive, ended, group, ids, running, submit, task, written


def set_ports(server, ports):
    """For a server that is stopped."""
    block = "ports {{\n  http = {}\n  rpc  = {}\n  serf = {}\n}}".format(*ports)
    server.config.write_text(re.sub(r"ports \{.*?\}", block, server.config.read_text(), 1, re.DOTALL))
    server.ports, server.url, server.rpc_address = ports, f"http://{HOST}:{ports[0]}", f"{HOST}:{ports[1]}"


def new_ports():
    return [free_port() for _ in range(3)]


def set_retry_join(server, others):
    addresses = json.dumps([raft_address(each) for each in others])
    server.config.write_text(re.sub(r"retry_join = \[.*?\]", f"retry_join = {addresses}", server.config.read_text()))


class Moving(ServersTest):
    def move(self, servers, ports, retry_join=()):
        for server in servers:
            server.stop()
        for server, its_ports in zip(servers, ports):
            set_ports(server, its_ports)
        for server in servers:
            set_retry_join(server, retry_join)
            server.start()

    def assert_whole(self, servers, name):
        """They have kept their votes, and the log has their addresses, so a restart needs no retry_join."""
        def is_recorded():
            return sum(each.log.read_text().count("recording the new address") for each in servers) > self.recorded
        until("the addresses are recorded", is_recorded)
        await_voters(servers)
        until("all are healthy", lambda: servers[0].api("/v1/operator/autopilot/health")["Healthy"])
        store(leader_of(servers), name)
        for server in servers:
            until("it has the write", lambda: {"before", name} <= ids(server.api("/v1/jobs?stale")))
        self.recorded = sum(each.log.read_text().count("recording the new address") for each in servers)

    def setUp(self):
        super().setUp()
        self.recorded = 0

    def test_three_servers_that_all_move_elect_a_leader_and_keep_their_votes(self):
        servers = self.three()
        store(servers[0], "before")
        self.move(servers, [new_ports() for _ in servers], servers)
        self.assert_whole(servers, "moved")
        self.assertFalse(any("removing server" in each.log.read_text() for each in servers))
        self.move(servers, [each.ports for each in servers])
        until("they elect a leader without retry_join", lambda: store(leader_of(servers), "restarted") is None)

    def test_a_majority_that_moves_finds_the_rest_without_retry_join(self):
        leader, one, other = servers = self.three()
        store(leader, "before")
        self.move([leader, one], [new_ports(), new_ports()])
        self.assert_whole(servers, "moved")

    def test_servers_may_swap_their_addresses(self):
        servers = self.three()
        store(servers[0], "before")
        self.move(servers, [each.ports for each in servers[1:] + servers[:1]])
        self.assert_whole(servers, "swapped")

    def test_a_leader_at_the_address_of_a_dead_server_does_not_follow_itself(self):
        leader, one, other = self.three()
        one.stop()
        store(leader, "ahead")  # So only it can be elected.
        other.kill()
        leader.kill()
        set_ports(leader, other.ports)
        leader.start()
        one.start()
        until("the dead one is removed", lambda: len(leader.api("/v1/status/peers")) == 2)
        until("two servers take a write", lambda: store(leader, "after") is None)

    def test_a_server_may_move_while_another_is_dead(self):
        leader, one, other = self.three()
        other.kill()
        self.move([one], [new_ports()])
        until("two servers take a write", lambda: store(leader, "moved") is None)
        until("it is known there", lambda: one.rpc_address in leader.api("/v1/status/peers"))
        store(leader_of([leader, one]), "recorded")

    def test_a_lone_server_moves_and_another_joins_at_its_old_address(self):
        first = self.add([], expect=1)
        until("it leads", lambda: store(first, "before") is None)
        old_ports = first.ports
        self.move([first], [new_ports()])
        self.assert_whole([first, self.add([first], expect=0, ports=old_ports)], "joined")


class Copying(ServersTest):
    def copy_of(self, server):
        server.stop()
        folder = shutil.copytree(server.data_dir, self.cluster.dir / f"server{len(self.cluster.agents) + 1}")
        server.start()
        return folder

    def test_a_copy_of_a_live_server_stops_and_says_why(self):
        servers = self.three()
        for role in ("follower", "leader"):
            with self.subTest(role):
                original = servers[1]
                self.copy_of(original)
                wanted = original if role == "leader" else servers[0]
                until("it leads", lambda: servers[2].api(
                    f"/v1/operator/raft/transfer-leadership?address={wanted.rpc_address}", method="PUT")["Noop"])
                copy = self.add(servers)
                until("the copy stops", lambda: copy.process.poll() is not None)
                self.assertEqual(copy.kill(), 1)
                self.assertIn(f"copy of the data folder of server {original.name}", copy.log.read_text())
                await_voters(servers)
                store(original, role)

    def test_a_server_that_comes_back_on_an_older_copy_catches_up(self):
        leader, one, other = self.three()
        older = self.copy_of(one)
        for number in range(5):
            store(leader, f"job{number}")
        until("it has them", lambda: one.api("/v1/job/job4?stale"))
        one.stop()
        store(leader, "missed")
        shutil.rmtree(one.data_dir)
        older.rename(one.data_dir)
        one.start()
        until("it has them again", lambda: len(one.api("/v1/jobs?stale")) == 6)


class Wiping(ServersTest):
    """The first server of a cluster that has grown still has bootstrap_expect = 1."""

    def grow(self):
        first = self.add([], expect=1)
        servers = [first, self.add([first], expect=0), self.add([first], expect=0)]
        await_voters(servers)
        self.client = self.cluster.client([first], top='log_level = "debug"\n')
        self.pids = self.cluster.dir / "pids"
        submit(first, "db", group(task(f"echo $$ >> {self.pids}; {FOREVER}")))
        running(first, "db")
        return servers

    def wipe(self, server):
        server.stop()
        shutil.rmtree(server.data_dir / "server")

    def test_it_joins_the_cluster_that_its_retry_join_names(self):
        first, *others = servers = self.grow()
        self.wipe(first)
        set_retry_join(first, others)
        first.start()
        until("it has the job again", lambda: first.api("/v1/job/db?stale"))
        await_voters(servers)

    def test_it_founds_one_if_its_retry_join_names_only_a_server_that_hangs(self):
        with socket.create_server((HOST, 0)) as silent:
            server = self.cluster.add("server", f"""server {{
              enabled          = true
              bootstrap_expect = 1
              server_join {{
                retry_join     = ["{HOST}:{silent.getsockname()[1]}"]
                retry_interval = "500ms"
              }}
            }}""")
            until("it leads", lambda: store(server, "first") is None)

    def test_a_node_stays_with_its_cluster_if_it_founds_another(self):
        first, *others = self.grow()
        [pid] = written(self.pids)
        self.client.process.send_signal(signal.SIGSTOP)
        self.wipe(first)
        first.start()
        until("it leads a cluster of its own", lambda: first.api("/v1/jobs") == [])
        for server in others:
            server.process.send_signal(signal.SIGSTOP)
        self.client.process.send_signal(signal.SIGCONT)
        until("the node has asked it", lambda: "is not registered" in self.client.log.read_text(), step=0.01)
        for server in others:
            server.process.send_signal(signal.SIGCONT)
        until("a job is stored", lambda: others[0].api("/v1/jobs", job("next", "true")))
        ended(others[0], "next")
        self.assertTrue(alive(int(pid)))
        self.assertEqual(first.api("/v1/nodes"), [])
