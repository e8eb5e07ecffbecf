"""Clusters of several servers: forming, failing over, changing, and coming back from a loss."""

import contextlib
import http.client
import itertools
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import HOST, ApiError, ClusterTest, free_port, job, until
from support import FOREVER, alive, ended, group, http_status, ids, running, submit, task, written

SERVER = """
server {{
  enabled          = true
  bootstrap_expect = {expect}
  server_join {{ retry_join = {others} }}
}}
autopilot {{ server_stabilization_time = "100ms" }}
"""


def raft_address(server):
    return f"{HOST}:{server.ports[2]}"


def leader_of(servers):
    def agreed():
        named = {each.api("/v1/status/leader") for each in servers}
        return [each for each in servers if named == {each.rpc_address}]
    return until("they agree on a leader", agreed)[0]


def await_voters(servers):
    wanted = sorted(each.rpc_address for each in servers)
    until("they all vote", lambda: all(sorted(each.api("/v1/status/peers")) == wanted for each in servers))


def store(server, name):
    server.api("/v1/jobs", job(name, "true", ParameterizedJob={}), timeout=10)


class ServersTest(ClusterTest):
    def add(self, others, expect=3):
        config = SERVER.format(expect=expect, others=json.dumps([raft_address(each) for each in others]))
        return self.cluster.add("server", config, [free_port() for _ in range(3)])

    def three(self):
        """The leader, and then the followers. Each was told of one other at most."""
        servers = [self.add([])]
        servers += [self.add(servers), self.add(servers)]
        await_voters(servers)
        leader = leader_of(servers)
        return [leader] + [each for each in servers if each is not leader]


class Forming(ServersTest):
    def test_no_write_is_taken_until_enough_servers_are_introduced(self):
        first, second = self.add([], expect=2), self.add([], expect=2)
        until("both answer", lambda: first.api("/v1/status/leader") == second.api("/v1/status/leader") == "")
        self.assertEqual(http_status(first, "/v1/jobs", job("early", "true")), 503)
        self.assertIn("refused", first.cli("server", "join", f"{HOST}:{free_port()}", status=1))
        first.cli("server", "join", raft_address(second))
        await_voters([first, second])
        store(second, "late")
        self.assertEqual(ids(first.api("/v1/jobs")), {"late"})

    def test_every_server_answers_for_the_cluster(self):
        leader, one, other = self.three()
        one.cli("var", "put", "app/key", "k=v")
        self.assertEqual(other.cli("var", "get", "-item", "k", "app/key").strip(), "v")
        client = self.cluster.client([one])
        submit(client, "hello", group(task("echo hello")), kind="batch")
        [alloc] = ended(other, "hello")
        self.assertEqual(other.cli("alloc", "logs", alloc["ID"]), "hello\n")
        self.assertRegex(client.cli("server", "members"), rf"{leader.name}\.global .* alive +true")
        self.assertRegex(one.cli("operator", "raft", "list-peers"), rf"{leader.rpc_address} +leader +true")
        self.assertRegex(one.cli("agent-info"), r"state += Follower")

    def test_two_clusters_do_not_merge(self):
        ours, theirs = self.cluster.server(), self.cluster.server()
        self.assertIn("different clusters", ours.cli("server", "join", raft_address(theirs), status=1))
        self.assertEqual(ours.api("/v1/status/peers"), [ours.rpc_address])


class FailingOver(ServersTest):
    def test_no_acknowledged_write_is_lost_as_leaders_are_killed_and_frozen(self):
        servers = self.three()
        acknowledged, enough = [], threading.Event()

        def write(server):
            for number in itertools.count():
                with contextlib.suppress(OSError, ApiError, http.client.HTTPException):
                    store(server, f"{server.name}-{number}")
                    acknowledged.append(f"{server.name}-{number}")
                if enough.wait(0.01):
                    return

        def await_writes():
            before = len(acknowledged)
            until("writes flow", lambda: len(acknowledged) > before + 20)

        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(write, each) for each in servers]
            try:
                for how in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM):
                    await_writes()
                    leader = leader_of(servers)
                    if how == signal.SIGSTOP:
                        leader.process.send_signal(how)
                        leader_of([each for each in servers if each is not leader])
                        await_writes()
                        leader.process.send_signal(signal.SIGCONT)
                    else:
                        self.assertEqual(leader.kill(how), 0 if how == signal.SIGTERM else -how)
                        await_writes()
                        leader.start()
            finally:
                enough.set()
        for writer in writers:
            writer.result()
        for each in servers:
            until("it has every job", lambda: set(acknowledged) <= ids(each.api("/v1/jobs?stale")))

    def test_a_client_finds_the_next_leader_and_variables_stay_readable(self):
        leader, one, other = self.three()
        leader.cli("var", "put", "app/key", "k=v")
        self.cluster.client([leader])
        pids = self.cluster.dir / "pids"
        submit(leader, "web", group(task(f"echo $$ >> {pids}; {FOREVER}")))
        before = running(leader, "web")
        leader.kill()
        successor = leader_of([one, other])
        submit(successor, "after", group(task("true")), kind="batch")
        ended(successor, "after")
        [process] = written(pids)
        self.assertTrue(alive(int(process)))
        self.assertEqual(ids(running(successor, "web")), ids(before))
        self.assertEqual(successor.api("/v1/var/app/key")["Items"], {"k": "v"})

    def test_a_leader_stops_though_nobody_is_left_to_take_over(self):
        leader, one, other = self.three()
        one.kill()
        other.kill()
        self.assertEqual(leader.kill(signal.SIGTERM), 0)

    def test_the_way_back_from_a_lost_quorum(self):
        leader, other, last = self.three()
        store(leader, "kept")
        until("it is copied", lambda: last.api("/v1/job/kept?stale"))
        leader.kill()
        other.kill()
        self.assertGreaterEqual(http_status(last, "/v1/jobs", job("refused", "true")), 502)
        self.assertEqual(ids(last.api("/v1/jobs?stale")), {"kept"})
        last.stop()
        (last.data_dir / "server/recover-alone").touch()
        last.start()
        store(leader_of([last]), "later")
        servers = [last, self.add([last]), self.add([last])]
        await_voters(servers)
        self.assertEqual(ids(servers[2].api("/v1/jobs?stale")), {"kept", "later"})


class Changing(ServersTest):
    def test_leadership_goes_where_it_is_sent(self):
        servers = self.three()
        servers[1].cli("operator", "raft", "transfer-leadership", "-peer-address", servers[2].rpc_address)
        until("it leads", lambda: leader_of(servers) is servers[2])

    def test_only_a_dead_server_can_be_removed(self):
        leader, one, other = self.three()
        self.assertIn("is alive", one.cli("server", "force-leave", other.name, status=1))
        self.assertIn("has no server", one.cli("operator", "raft", "remove-peer", "-peer-id", "7", status=1))
        other.kill()
        until("it is seen to be dead", lambda: "failed" in leader.cli("server", "members"))
        self.assertEqual(http_status(one, "/v1/operator/autopilot/health"), 429)
        one.cli("server", "force-leave", f"{other.name}.global")
        await_voters([leader, one])

    def test_a_dead_server_goes_once_it_is_replaced(self):
        leader, one, other = self.three()
        one.cli("operator", "autopilot", "set-config", "-max-trailing-logs", "100")
        self.assertRegex(one.cli("operator", "autopilot", "get-config"), r"MaxTrailingLogs += 100\n(.|\n)* 100ms")
        other.kill()
        await_voters([leader, one, self.add([one])])


class Snapshots(ServersTest):
    def test_a_saved_state_replaces_that_of_another_cluster(self):
        old = self.cluster.server()
        old.cli("var", "put", "app/db", "password=kept")
        for number in range(30):
            store(old, f"job{number}")
        submit(old, "web", group(task(FOREVER)))
        old.cli("operator", "snapshot", "save", "backup")
        self.assertRegex(self.cluster.cli("operator", "snapshot", "inspect", "backup"), r"Jobs += 31\n")
        saved = (self.cluster.dir / "backup").read_bytes()

        leader, one, other = self.three()
        self.cluster.client([leader])
        submit(leader, "dropped", group(task(f"echo $$ > {self.cluster.dir}/pid; {FOREVER}")))
        [process] = written(self.cluster.dir / "pid")
        for damaged in (saved[:-1], saved[:200] + bytes([saved[200] ^ 1]) + saved[201:], b"{}"):
            self.assertEqual(http_status(one, "/v1/operator/snapshot", damaged), 400)
        self.assertEqual(ids(one.api("/v1/jobs")), {"dropped"})

        one.cli("operator", "snapshot", "restore", "backup")
        running(one, "web")
        until("the unknown work is stopped", lambda: not alive(int(process)))
        self.assertEqual(other.api("/v1/var/app/db")["Items"], {"password": "kept"})
        for each in (leader, one, other):
            each.stop()
        for each in (leader, one, other):
            each.start()
        self.assertEqual(len(leader_of([leader, one, other]).api("/v1/jobs")), 31)
