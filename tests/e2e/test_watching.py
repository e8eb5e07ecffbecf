"""Blocking queries and event streams: each hears of what it watches, and of nothing else."""

import contextlib
import http.client
import json
import select

from harness import ClusterTest, job, until
from support import FOREVER, ended, running


def offering(name, version="1", **fields):
    services = {"Services": [{"Name": name, "Provider": "nomad", "Tags": [version]}], "Update": {"MinHealthyTime": 0}}
    return job(name, FOREVER, kind="service", group=services, **fields)


class Watching(ClusterTest):
    def watch(self, agent, path):
        with agent.open(path) as response:
            index = response.headers["X-Nomad-Index"]
        connection = self.enterContext(contextlib.closing(http.client.HTTPConnection(agent.host, agent.ports[0], 60)))
        connection.request("GET", f"{path}{'&' if '?' in path else '?'}index={index}")
        return connection

    def assert_waiting(self, watches):
        answered = select.select([each.sock for each in watches.values()], [], [], 0.2)[0]
        self.assertEqual([path for path, each in watches.items() if each.sock in answered], [])

    def deploy(self, agent, name, **fields):
        space = f"?namespace={fields.get('Namespace', 'default')}"
        agent.api("/v1/jobs", offering(name, **fields))
        until("it is deployed", lambda: agent.api(f"/v1/job/{name}/deployment{space}")["Status"] == "successful"
              if agent.api(f"/v1/job/{name}/deployment{space}") else False)

    def test_a_blocking_query_sleeps_through_other_changes_and_wakes_for_its_own(self):
        agent = self.cluster.single()
        agent.cli("namespace", "apply", "other")
        agent.api("/v1/var/a", {"Items": {"k": "1"}})
        self.deploy(agent, "web")
        [alloc], rollout = running(agent, "web"), agent.api("/v1/job/web/deployment")["ID"]
        own = ["/v1/job/web", "/v1/job/web/summary", "/v1/job/web/allocations", "/v1/job/web/services",
               "/v1/service/web", f"/v1/allocation/{alloc['ID']}", f"/v1/allocation/{alloc['ID']}/services",
               f"/v1/deployment/allocations/{rollout}", f"/v1/evaluation/{alloc['EvalID']}/allocations", "/v1/var/a"]
        lists = ["/v1/jobs", "/v1/allocations", "/v1/evaluations", "/v1/deployments", "/v1/vars"]
        watches = {path: self.watch(agent, path) for path in own + lists}

        self.deploy(agent, "web", Namespace="other")
        agent.api("/v1/var/a?namespace=other", {"Items": {"k": "1"}})
        self.assert_waiting(watches)

        self.deploy(agent, "db")
        agent.api("/v1/var/b", {"Items": {"k": "1"}})
        self.assertEqual([watches.pop(path).getresponse().status for path in lists], [200] * len(lists))
        self.assert_waiting(watches)

        everywhere = ["/v1/services", "/v1/service/web?namespace=*", "/v1/service/WEB?ignore_case",
                      "/v1/jobs?namespace=*", f"/v1/node/{alloc['NodeID']}/allocations"]
        watches.update({path: self.watch(agent, path) for path in everywhere})
        agent.api("/v1/job/web", method="DELETE")
        agent.api("/v1/var/a", {"Items": {"k": "2"}})
        answers = {path: json.load(each.getresponse()) for path, each in watches.items()}
        self.assertEqual((answers["/v1/service/web"], answers["/v1/var/a"]["Items"]), ([], {"k": "2"}))

    def test_a_parent_s_watcher_hears_of_its_children(self):
        agent = self.cluster.single()
        agent.api("/v1/jobs", job("parent", "true", ParameterizedJob={}))
        watch = self.watch(agent, "/v1/job/parent/summary")
        child = agent.api("/v1/job/parent/dispatch", {})["DispatchedJobID"]
        self.assertEqual(sum(json.load(watch.getresponse())["Children"].values()), 1)
        ended(agent, child)
        watch = self.watch(agent, "/v1/job/parent/summary")
        agent.api(f"/v1/job/{child}?purge=true", method="DELETE")
        self.assertEqual(watch.getresponse().status, 200)

    def test_a_watcher_of_a_service_that_is_not_there_yet_hears_of_it(self):
        agent = self.cluster.single()
        watch = self.watch(agent, "/v1/service/web")
        self.deploy(agent, "db")
        self.assert_waiting({"web": watch})
        agent.api("/v1/jobs", offering("web"))
        self.assertEqual([each["ServiceName"] for each in json.load(watch.getresponse())], ["web"])

    def test_each_of_many_subscribers_gets_whole_lines_of_its_own_events_however_large_a_write_is(self):
        server = self.cluster.server()
        keys = ["*", "j1"] * 10
        streams = [self.enterContext(server.open(f"/v1/event/stream?topic=*:{key}")) for key in keys]
        for name in ("j0", "j1", "j2"):
            server.api("/v1/jobs", job(name, "true", Meta={f"k{n}": "x" * 1000 for n in range(400)}))
        for key, stream in zip(keys, streams):
            wanted, seen = ["j0", "j1", "j2"] if key == "*" else [key], []
            while len(seen) < len(wanted):
                events = json.loads(stream.readline()).get("Events", [])
                if any(event["Type"] == "JobRegistered" for event in events):
                    seen.append(sorted((event["Topic"], event["Payload"][event["Topic"]].get("JobID", event["Key"]))
                                       for event in events))
            self.assertEqual(seen, [[("Evaluation", name), ("Job", name)] for name in wanted])

    def test_subscribers_that_replay_many_small_events_get_each_once_and_in_order(self):
        server = self.cluster.server("event_buffer_size = 1000")
        names = [f"j{number}" for number in range(150)]
        for number, name in enumerate(names):
            server.api("/v1/jobs", job(name, "true", ParameterizedJob={}, Meta={"k": "x" * (number * number * 2)}))
        for stream in [self.enterContext(server.open("/v1/event/stream?index=1&topic=Job")) for _ in range(40)]:
            seen = []
            while len(seen) < len(names):
                seen += [event["Key"] for event in json.loads(stream.readline()).get("Events", [])]
            self.assertEqual(seen, names)

    def test_a_node_s_allocations_of_large_and_small_jobs_are_listed_whole_also_after_a_reader_has_left(self):
        agent = self.cluster.single()
        for name, size in (("small", 1), ("large", 600_000), ("last", 1)):
            agent.api("/v1/jobs", job(name, "true", count=3, Meta={"k": "x" * size}))
            until("they have ended", lambda: agent.api(f"/v1/job/{name}")["Status"] == "dead")
        path = f"/v1/node/{agent.api('/v1/nodes')[0]['ID']}/allocations"
        agent.open(path).close()
        for query in ("", "?pretty"):
            self.assertEqual(agent.api(path + query),
                             [agent.api(f"/v1/allocation/{each['ID']}") for each in agent.api("/v1/allocations")])
