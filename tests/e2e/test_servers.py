"""Clusters of several servers: forming, failing over, changing, and coming back from a loss."""

import contextlib
import http.client
import itertools
import json
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import HOST, ApiError, free_port, job, require, until
from servers import SERVER, ServersTest, await_voters, leader_of, raft_address, store, variant
from support import FOREVER, QUICK_HEARTBEATS, alive, ended, group, http_status, ids, running, submit, task, written


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


def ports_of(host):
    with contextlib.ExitStack() as stack:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return [stack.enter_context(socket.create_server((host, 0), family=family)).getsockname()[1] for _ in range(3)]


class Forming(ServersTest):
    def test_no_write_is_taken_until_enough_servers_are_introduced(self):
        first, second = self.add([], expect=2), self.add([], expect=2)
        until("both answer", lambda: first.api("/v1/status/leader") == second.api("/v1/status/leader") == "")
        self.assertEqual(http_status(first, "/v1/jobs", job("early", "true")), 503)
        self.assertIn("1 of 2 are here", first.log.read_text())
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

    def test_servers_find_each_other_over_ipv6_and_by_name(self):
        require(has_ipv6(), "this machine has no IPv6 loopback address")
        named, six, last = ports_of("127.0.0.1"), ports_of("::1"), ports_of("::1")
        servers = [self.cluster.add("server", SERVER.format(expect=3, others=json.dumps(others)), ports, host=host)
                   for host, ports, others in (("127.0.0.1", named, []), ("::1", six, [f"localhost:{named[2]}"]),
                                               ("::1", last, [f"[::1]:{six[2]}"]))]
        await_voters(servers)
        client = self.cluster.client([servers[1]])
        submit(client, "hello", group(task("echo hello")), kind="batch")
        [alloc] = ended(servers[0], "hello")
        for each in servers:
            self.assertEqual(each.cli("alloc", "logs", alloc["ID"]), "hello\n")
        servers[0].kill()
        leader_of(servers[1:])
        self.assertRegex(servers[2].cli("server", "members"), r"::1 .* alive +true")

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

    def test_a_client_leaves_a_frozen_leader_and_is_never_marked_down(self):
        leader, one, other = self.three(settings=QUICK_HEARTBEATS)
        self.cluster.client([leader])
        leader.process.send_signal(signal.SIGSTOP)
        successor = leader_of([one, other])
        submit(successor, "after", group(task("true")), kind="batch")
        ended(successor, "after")
        self.assertNotIn("missed their heartbeats", successor.log.read_text())
        leader.kill()

    def test_a_leader_that_is_stopped_hands_over_first(self):
        leader, one, other = self.three()
        leader.stop()
        self.assertIn("handing the lead to another server", leader.log.read_text())
        store(leader_of([one, other]), "after")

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

    def test_a_node_that_knew_of_lost_writes_gets_what_took_their_place(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        server.stop()
        earlier = shutil.copytree(server.data_dir, self.cluster.dir / "earlier")
        server.start()
        for number in range(10):
            until("it is stored", lambda: server.api("/v1/jobs", job(f"lost{number}", "true")))
        until("the last has run", lambda: server.allocs("lost9", "complete"))
        reached = server.api("/v1/agent/debug")["Raft"]["LastIndex"]
        client.process.send_signal(signal.SIGSTOP)
        server.stop()
        shutil.rmtree(server.data_dir)
        earlier.rename(server.data_dir)
        (server.data_dir / "server/recover-alone").touch()
        server.start()
        until("it is stored", lambda: server.api("/v1/jobs", job("new", "true")))
        until("it is placed", lambda: server.allocs("new"))
        for number in range(reached):
            store(server, f"later{number}")
        client.process.send_signal(signal.SIGCONT)
        until("it has run", lambda: server.allocs("new", "complete"))


class Changing(ServersTest):
    def test_leadership_goes_where_it_is_sent(self):
        servers = self.three()
        for _ in range(6):
            former, asked, successor = servers
            until("all are healthy", lambda: asked.api("/v1/operator/autopilot/health")["Healthy"])
            said = asked.cli("operator", "raft", "transfer-leadership", "-peer-address", successor.rpc_address)
            self.assertEqual(said, "That server now leads.\n")
            self.assertEqual(successor.api("/v1/agent/debug")["Raft"]["State"].lower(), "leader")
            until("it leads", lambda: leader_of(servers) is successor)
            servers = [successor, former, asked]

    def test_health_names_the_leader_and_the_voters(self):
        leader, one, other = self.three()
        health = until("all are healthy", lambda: one.api("/v1/operator/autopilot/health"))
        by_address = {each["Address"]: each for each in health["Servers"]}
        self.assertEqual(health["Leader"], by_address[leader.rpc_address]["ID"])
        self.assertEqual(set(health["Voters"]), ids(health["Servers"]))
        self.assertEqual(by_address[leader.rpc_address]["LastContact"], "0s")
        leader.kill()
        other.kill()

        def silence_ms():
            with one.open("/v1/jobs?stale") as response:
                return int(response.headers["X-Nomad-LastContact"])
        until("a stale read tells its age", lambda: silence_ms() > 300)

    def test_the_cluster_version_rises_only_when_every_server_knows_it(self):
        def versions(server):
            raft = server.api("/v1/agent/debug")["Raft"]
            return raft["ClusterVersion"], sorted(each.get("NewestClusterVersion", 0) for each in raft["Servers"])

        def restart(server, program):
            server.stop()
            server.program = program
            server.start()

        servers = self.three()
        old, newer = versions(servers[0])[0], variant("newer")["program"]
        for server in servers[1:]:
            restart(server, newer)
            until("all are healthy", lambda: server.api("/v1/operator/autopilot/health"))
        until("it hands over", lambda: servers[1].api(
            f"/v1/operator/raft/transfer-leadership?address={servers[1].rpc_address}", method="PUT")["Noop"])
        until("the newer leader knows them all", lambda: versions(servers[1])[1] == [old, old + 1, old + 1])
        store(servers[0], "mixed")
        self.assertEqual(versions(servers[1])[0], old)

        older = servers[0].program
        restart(servers[0], newer)
        until("the version rises", lambda: versions(servers[0])[0] == old + 1)
        restart(servers[0], older)
        servers[0].process.wait(60)
        self.assertEqual(servers[0].kill(), 1)
        self.assertIn(f"knows only {old}; upgrade this server", servers[0].log.read_text())
        servers[0].program = newer
        servers[0].start()
        until("it is back", lambda: servers[0].api("/v1/job/mixed?stale"))

    def test_a_new_cluster_starts_at_the_version_that_all_its_servers_know(self):
        servers = [self.add([], **variant("newer"))]
        servers += [self.add(servers, **variant("newer")), self.add(servers)]
        await_voters(servers)
        store(leader_of(servers), "mixed")
        until("the older server follows", lambda: servers[2].api("/v1/job/mixed?stale"))

    def test_only_a_dead_server_can_be_removed(self):
        leader, one, other = self.three()
        self.assertIn("is alive", one.cli("server", "force-leave", other.name, status=1))
        self.assertIn("has no server", one.cli("operator", "raft", "remove-peer", "-peer-id", "7", status=1))
        other.kill()
        until("it is seen to be dead", lambda: "failed" in leader.cli("server", "members"))
        self.assertEqual(http_status(one, "/v1/operator/autopilot/health"), 429)
        one.cli("server", "force-leave", f"{other.name}.global")
        await_voters([leader, one])

    def test_five_servers_go_on_without_two_and_the_dead_can_be_removed(self):
        servers = []
        for _ in range(5):
            servers.append(self.add(servers, expect=5))
        await_voters(servers)
        leader = leader_of(servers)
        gone, *left = [each for each in servers if each is not leader]
        leader.kill()
        gone.kill()
        store(leader_of(left), "afterwards")
        until("both are seen to be dead", lambda: all(each.cli("server", "members").count("failed") == 2
                                                      for each in left))
        left[0].cli("operator", "raft", "remove-peer", "-peer-address", gone.rpc_address)
        until("it has gone", lambda: len(left[1].api("/v1/status/peers")) == 4)
        self.assertNotIn(gone.rpc_address, left[1].api("/v1/status/peers"))

    def test_a_dead_server_goes_once_it_is_replaced(self):
        leader, one, other = self.three()
        one.cli("operator", "autopilot", "set-config", "-max-trailing-logs", "100")
        self.assertRegex(one.cli("operator", "autopilot", "get-config"), r"MaxTrailingLogs += 100\n(.|\n)* 100ms")
        other.kill()
        await_voters([leader, one, self.add([one])])
