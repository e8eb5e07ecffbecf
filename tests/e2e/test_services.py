"""The registry: what is in it and when, its API, and its commands."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import ORCH, ClusterTest, job, until
from support import (
    FOREVER, QUICK_HEARTBEATS, alive, block, ended, events, group, http_status, ids, job_file, lines_of, running,
    stays, submit, task, written,
)
from web import HTTP_PORT, check, command, service


class Registry(ClusterTest):
    def listed(self, agent, name, count):
        until(f"{count} of {name}", lambda: len(agent.api(f"/v1/service/{name}")) == count)
        return agent.api(f"/v1/service/{name}")

    def test_services_of_groups_and_tasks_are_listed_with_everything_filled_in(self):
        agent = self.cluster.single(client=block("meta", 'rack = "r7"'))
        path = job_file(self.cluster, "web", group(
            HTTP_PORT, service("shop", 'tags = ["n${NOMAD_ALLOC_INDEX}", "${meta.rack}"]'),
            block("service", 'name = "far"', 'address = "db.example"', 'port = "5432"'),
            task(FOREVER, block("env", 'KIND = "blue"'), service("${TASK}-${KIND}", block("meta", 'k = "${KIND}"'))),
            count=2))
        self.assertIn("orch's own registry stands in", agent.cli("job", "run", "-detach", path))
        allocs = running(agent, "web", 2)
        shops, own = self.listed(agent, "shop", 2), self.listed(agent, "t-blue", 2)
        self.assertEqual(sorted(each["Tags"] for each in shops), [["n0", "r7"], ["n1", "r7"]])
        self.assertEqual((own[0]["Meta"], own[0]["Tags"]), ({"k": "blue"}, []))
        for each in shops + own:
            alloc = agent.api(f"/v1/allocation/{each['AllocID']}")
            [port] = alloc["AllocatedResources"]["Shared"]["Ports"]
            self.assertEqual(
                [each[key] for key in ("Address", "Port", "NodeID", "JobID", "Namespace", "Datacenter", "Status")],
                [port["HostIP"], port["Value"], alloc["NodeID"], "web", "default", "dc1", "passing"])
        self.assertEqual({(each["Address"], each["Port"]) for each in agent.api("/v1/service/far")},
                         {("db.example", 5432)})
        [namespace] = agent.api("/v1/services?namespace=*")
        self.assertEqual({each["ServiceName"]: sorted(each["Tags"]) for each in namespace["Services"]},
                         {"far": [], "shop": ["n0", "n1", "r7"], "t-blue": []})
        self.assertEqual(agent.api("/v1/services?namespace=other"), [])
        self.assertEqual(len(agent.api("/v1/job/web/services")), 6)
        self.assertEqual(len(agent.api(f"/v1/allocation/{allocs[0]['ID']}/services")), 3)
        self.assertRegex(agent.cli("service", "list"), r"shop +\[n\d,r7,n\d\]")
        self.assertIn(f"{shops[0]['Address']}:{shops[0]['Port']}", agent.cli("service", "info", "sh"))

        self.assertEqual([each["Tags"] for each in agent.api('/v1/service/shop?filter="n1"+in+Tags')], [["n1", "r7"]])
        with agent.open("/v1/service/shop?per_page=1") as page:
            rest = agent.api(f"/v1/service/shop?per_page=1&next_token={page.headers['X-Nomad-NextToken']}")
            self.assertEqual(json.load(page) + rest, shops)
        chosen = [agent.api(f"/v1/service/shop?choose=1|{key}")[0]["ID"] for key in [*range(40), *range(40)]]
        self.assertEqual((chosen[:40], set(chosen)), (chosen[40:], ids(shops)))
        self.assertEqual(http_status(agent, "/v1/service/shop?choose=many"), 400)

        agent.cli("service", "delete", "shop", shops[0]["ID"])
        self.assertEqual(agent.api("/v1/service/shop"), shops[1:])
        self.assertIn("has no instance", agent.cli("service", "delete", "shop", shops[0]["ID"], status=1))

    def test_long_lists_are_whole_and_in_order_across_namespaces_spellings_and_pages(self):
        server = self.cluster.server()
        fleet = self.enterContext(subprocess.Popen(
            [f"{ORCH}-fleet", "--servers", server.rpc_address, "--nodes", "5", "--run"], stdout=subprocess.DEVNULL,
            env=self.cluster.env))
        self.addCleanup(fleet.kill)
        offers = {"a": {"Web": 1, "web": 1, "zoo": 1}, "a-b": {"api": 1}, "default": {"api": 2, "WEB": 3, "web": 1500}}
        for namespace, counts in offers.items():
            server.cli("namespace", "apply", namespace)
            for name, count in counts.items():
                services = [{"Name": name, "Provider": "nomad", "Tags": ["all", tag]} for tag in ("x", "y")]
                server.api("/v1/jobs", job(name, "true", count, "service", group={"Services": services},
                                           Namespace=namespace))

        def found(path):
            return [(each["Namespace"], each["ServiceName"], each["ID"]) for each in server.api(path)]

        for namespace, counts in offers.items():
            for name, count in counts.items():
                until(f"{name} is listed", lambda: len(found(f"/v1/service/{name}?namespace={namespace}")) == 2 * count)
        everywhere = found("/v1/service/wEb?namespace=*&ignore_case")
        self.assertEqual((len(everywhere), everywhere), (2 * 1505, sorted(set(everywhere))))
        self.assertEqual(found("/v1/service/web?namespace=*"), [each for each in everywhere if each[1] == "web"])
        web = everywhere[-3000:]
        self.assertEqual(found("/v1/job/web/services"), web)
        self.assertEqual(len(found("/v1/service/web?filter=y+in+Tags")), 1500)
        ranked = found("/v1/service/web?choose=9999|key")
        self.assertEqual((sorted(ranked), found("/v1/service/web?choose=7|key")), (web, ranked[:7]))
        self.assertEqual(server.api("/v1/services?namespace=*"), [
            {"Namespace": namespace, "Services": [{"ServiceName": name, "Tags": ["all", "x", "y"]} for name in counts]}
            for namespace, counts in offers.items()])

        paged, token = [], ""
        for size in (1, 2, 2, 4, 2500, 9999):
            with server.open(f"/v1/service/web?namespace=*&ignore_case&per_page={size}&next_token={token}") as page:
                paged += [each["ID"] for each in json.load(page)]
                token = page.headers["X-Nomad-NextToken"]
        self.assertEqual((paged, token), ([each[2] for each in everywhere], None))
        self.assertEqual(http_status(server, "/v1/service/web?next_token=made-up"), 400)

    def test_a_change_in_place_reaches_blocking_queries_and_the_event_stream(self):
        agent = self.cluster.single()
        pids = self.cluster.dir / "pids"

        def release(*services):
            submit(agent, "web", group(HTTP_PORT, *services, task(f"echo $$ >> {pids}; {FOREVER}")))

        release(service("web", 'tags = ["blue"]'))
        running(agent, "web")
        self.listed(agent, "web", 1)
        with agent.open("/v1/service/web") as response:
            index = response.headers["X-Nomad-Index"]
        with agent.open("/v1/event/stream?topic=Service") as stream, ThreadPoolExecutor() as pool:
            waiting = pool.submit(agent.api, f"/v1/service/web?index={index}")
            release(service("web", 'tags = ["green"]'))
            self.assertEqual([each["Tags"] for each in waiting.result()], [["green"]])
            release(service("site"))
            seen = []
            while len(seen) < 3:
                seen += json.loads(stream.readline()).get("Events", [])
        self.assertEqual([(event["Type"], event["Payload"]["Service"]["ServiceName"]) for event in seen],
                         [("ServiceRegistration", "web"), ("ServiceDeregistration", "web"),
                          ("ServiceRegistration", "site")])
        self.assertEqual(len(written(pids)), 1)

    def test_an_instance_leaves_before_its_shutdown_delay_which_can_be_skipped(self):
        agent = self.cluster.single()
        pids = self.cluster.dir / "pids"
        for name in ("slow", "quick"):
            submit(agent, name, group(HTTP_PORT, task(f"echo $$ >> {pids}; {FOREVER}", 'shutdown_delay = "1h"',
                                                      service(name))))
            self.listed(agent, name, 1)
            written(pids)
        agent.cli("job", "stop", "-detach", "slow")
        self.listed(agent, "slow", 0)
        agent.cli("job", "stop", "-detach", "-no-shutdown-delay", "quick")
        ended(agent, "quick")
        self.assertIn("Waiting for shutdown delay", events(agent, agent.allocs("slow")[0]))
        self.assertTrue(alive(int(lines_of(pids)[0])))

    def test_instances_outlast_restarts_and_leave_with_a_lost_node(self):
        server = self.cluster.server(QUICK_HEARTBEATS + 'failover_heartbeat_ttl = "20s"')
        client = self.cluster.client([server])
        names = block("template", 'destination = "local/env"', 'data = "NAME=own"', "env = true")
        submit(server, "web", group(HTTP_PORT, service("web", check("http")),
                                    task(command(self.cluster.dir), names, service("${NAME}"))))

        def registered():
            return [(each["ID"], each["Status"]) for each in server.api("/v1/job/web/services")]

        self.listed(server, "own", 1)
        until("both pass", lambda: [status for _, status in registered()] == ["passing"] * 2)
        before = registered()
        client.kill()
        server.kill()
        server.start()
        client.start()
        until("the node is back", lambda: client.api("/v1/service/web"))
        stays("they are the same", lambda: registered() == before, 0.5)
        client.kill()
        until("they are gone", lambda: server.api("/v1/services") == [])

    def test_the_address_mode_driver_gives_the_host_to_a_task_with_no_address(self):
        agent = self.cluster.single()
        submit(agent, "web", group(HTTP_PORT, service("host"),
                                   task(FOREVER, service("own", 'address_mode = "driver"'))))
        [host], [own] = (until("it is listed", lambda: agent.api(f"/v1/service/{name}")) for name in ("host", "own"))
        self.assertEqual((own["Address"], own["Port"]), (host["Address"], host["Port"]))

    def test_a_service_that_cannot_be_registered_says_why(self):
        agent = self.cluster.single()
        submit(agent, "web", group(HTTP_PORT, service("inner", 'address_mode = "alloc"'),
                                   service("a-${NOMAD_ADDR_http}"), service("fine"), task(FOREVER)))
        told = events(agent, running(agent, "web")[0])
        self.assertIn('"inner" is not registered: address_mode is "alloc", but the allocation has no network', told)
        self.assertIn("must be at most 63 letters", told)
        self.assertEqual([each["ServiceName"] for each in agent.api("/v1/job/web/services")], ["fine"])
