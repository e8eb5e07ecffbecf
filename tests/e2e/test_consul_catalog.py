"""Consul's catalog and health routes, with the programs that read them."""

import json
import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from consul import Consul, export_of, instance
from harness import HOST, ClusterTest, require, until
from outsiders import program
from support import FOREVER, as_user, block, group, node_id, submit, task
from web import HTTP_PORT, check, command, fetch, service

# What Consul 1.7.3 has in each, but for a service's tagged addresses.
NODE_KEYS = {"ID", "Node", "Address", "Datacenter", "TaggedAddresses", "Meta", "CreateIndex", "ModifyIndex"}
SERVICE_KEYS = {"ID", "Service", "Tags", "Address", "Meta", "Port", "Weights", "EnableTagOverride", "Proxy", "Connect",
                "CreateIndex", "ModifyIndex"}
CHECK_KEYS = {"Node", "CheckID", "Name", "Status", "Notes", "Output", "ServiceID", "ServiceName", "ServiceTags", "Type",
              "Definition", "CreateIndex", "ModifyIndex"}
OWN = {"nomad", "nomad-client"}


class Catalog(ClusterTest):
    def setUp(self):
        super().setUp()
        self.consul = Consul()
        self.sick = self.cluster.dir / "sick"
        self.script = check("script", 'command = "/bin/sh"', f'args = ["-c", "test ! -e {self.sick} || exit 2"]')

    def ports(self, path):
        return sorted(each["Service"]["Port"] for each in self.consul.get(f"health/service/{path}"))

    def test_a_client_shows_services_nodes_and_checks_in_consuls_forms(self):
        consul, server = self.consul, self.cluster.server()
        client = self.cluster.client([server], 'meta { rack = "r1" }', top=consul.config + 'datacenter = "east"\n')
        server.cli("namespace", "apply", "other")
        submit(server, "shop", group(
            instance("shop", "10.0.0.1", 81, 'tags = ["A", "b"]', 'meta { v = "1" }', block("weights", "passing = 7")),
            instance("shop", "10.0.0.2", 82, 'tags = ["b"]', self.script), task(FOREVER)))
        submit(server, "far", 'namespace = "other"\n', group(instance("shop", "10.0.0.3", 83), task(FOREVER)))
        until("all pass", lambda: self.ports("shop?passing") == [81, 82, 83])
        names = consul.get("catalog/services")
        self.assertEqual((set(names), sorted(names["shop"])), ({"shop", *OWN}, ["A", "b"]))
        [entry] = consul.get("health/service/SHOP?tag=a&tag=b")
        self.assertEqual((set(entry["Node"]), set(entry["Service"]) - {"Kind"}), (NODE_KEYS, SERVICE_KEYS))
        self.assertEqual([set(each) for each in entry["Checks"]], [CHECK_KEYS] * 2)
        self.assertEqual([entry["Node"][key] for key in ("ID", "Node", "Address", "Datacenter")],
                         [node_id(server, client), client.name, HOST, "east"])
        self.assertEqual([entry["Service"][key] for key in ("Address", "Meta", "Weights")],
                         ["10.0.0.1", {"v": "1"}, {"Passing": 7, "Warning": 1}])
        [flat] = consul.get("catalog/service/shop?tag=A")
        self.assertEqual((flat["ServiceID"], flat["ServicePort"], flat["NodeMeta"]["rack"]),
                         (entry["Checks"][1]["ServiceID"], 81, "r1"))
        for query, ports in [("ns=other", [83]), ("dc=east&stale", [81, 82, 83]), ("dc=dc1", []), ("tag=c", []),
                             ("node-meta=rack:r1&tag=b", [81, 82]), ("node-meta=rack:r2", []),
                             ("filter=" + quote('Service.Meta.v == 1 and "b" in Service.Tags'), [81])]:
            self.assertEqual((query, self.ports(f"shop?{query}")), (query, ports))
        self.assertEqual(list(consul.get("catalog/services?filter=" + quote('"A" in ServiceTags'))), ["shop"])
        self.assertEqual((self.ports("nomad"), self.ports("nomad-client")), (sorted(server.ports), client.ports[:1]))
        self.assertEqual([each["Node"] for each in consul.get("catalog/nodes")], [client.name, server.name])
        self.assertEqual(consul.get("catalog/datacenters"), ["dc1", "east"])
        self.assertEqual((consul.get("catalog/node/none"), consul.get("catalog/service/none")), (None, []))
        self.assertEqual(consul.get(f"catalog/node/{client.name}")["Services"], consul.get("agent/services"))
        self.assertEqual(consul.get("agent/services")[flat["ServiceID"]], entry["Service"])
        self.assertEqual(consul.get("agent/self")["Config"]["Datacenter"], "east")
        self.assertEqual(consul.get("status/peers"), [consul.get("status/leader")])

        self.sick.touch()
        until("one fails", lambda: self.ports("shop?passing=1") == [81, 83])
        [failing] = consul.get("health/state/critical")
        self.assertEqual((failing["ServiceName"], failing["ServiceTags"]), ("shop", ["b"]))
        for path in ("health/checks/shop", "health/state/any", f"health/node/{client.name}"):
            self.assertIn(failing, consul.get(path))
        self.assertEqual(consul.get("agent/checks")[failing["CheckID"]], failing)

        for method, path, status, words in [
                ("PUT", "agent/service/register", 501, "not PUT /v1/agent/service/register"),
                ("DELETE", "kv/a", 501, "orch var put"), ("GET", "jobs", 501, "not /v1/jobs"),
                ("GET", "agent/connect/ca/roots", 501, "not /v1/agent/connect/ca/roots"),
                ("GET", "catalog/services?dc=west", 500, "No path to datacenter"),
                ("GET", "health/service/shop?filter=Service.Tgas==1", 400, "Tgas")]:
            answer = consul.ask(path, method)
            self.assertEqual((path, answer.status), (path, status))
            self.assertIn(words, answer.text)

    def test_an_index_moves_only_with_what_its_answer_shows(self):
        def moved_by(change):
            before = {path: consul.ask(path) for path in paths}
            with ThreadPoolExecutor(1) as pool:
                watcher = pool.submit(consul.ask, f"{paths[0]}?index={before[paths[0]].index}&wait=100s")
                change()
                self.assertNotEqual(watcher.result().text, before[paths[0]].text)
            return [path for path in paths if consul.ask(path).index != before[path].index]

        consul = self.consul
        agent = self.cluster.single(top=consul.config)
        paths = ["health/service/shop", "health/state/any", "catalog/services", "health/service/db",
                 "health/service/none", "catalog/nodes"]
        submit(agent, "db", group(instance("db", "10.0.0.2", 1), task(FOREVER)))
        until("it is there", lambda: self.ports("db"))
        shop = group(instance("shop", "10.0.0.1", 1, self.script), task(FOREVER))
        self.assertEqual(moved_by(lambda: submit(agent, "shop", shop)), paths[:3])
        until("it passes", lambda: self.ports("shop?passing"))
        self.assertEqual(moved_by(self.sick.touch), paths[:2])
        self.assertEqual(moved_by(lambda: agent.cli("node", "meta", "apply", "rack=r2")), [*paths[:4], paths[5]])
        self.assertEqual(moved_by(lambda: agent.cli("job", "stop", "-detach", "shop")), paths[:3])
        index = consul.ask(paths[0]).index
        self.assertEqual(consul.ask(f"{paths[0]}?index={index}&wait=10ms"), (200, index, "[]"))
        # It has just been moved from Consul, and still has that one's index. The wait is longer than `ask` allows.
        self.assertEqual(consul.ask(f"{paths[0]}?index={2**40}&wait=10m"), (200, index, "[]"))

    def test_the_service_consul_is_where_this_port_listens(self):
        self.cluster.server(top=self.consul.config + 'addresses { consul = "127.0.0.1" }\n')
        self.consul.host = "127.0.0.1"
        [own] = self.consul.get("catalog/service/consul")
        self.assertEqual((own["Address"], own["ServiceAddress"], own["ServicePort"]),
                         (HOST, "127.0.0.1", self.consul.port))

    def test_a_node_that_is_down_does_not_pass_for_the_one_that_has_its_name(self):
        def statuses():
            return [each["Status"] for each in self.consul.get("health/state/any")
                    if (each["Node"], each["CheckID"]) == (client.name, "serfHealth")]

        server = self.cluster.server('heartbeat_grace = "1s"\nmin_heartbeat_ttl = "1s"', top=self.consul.config)
        client = self.cluster.client([server])
        client.kill()
        until("it is down", lambda: statuses() == ["critical"])
        client.data_dir.rename(self.cluster.dir / "lost")
        client.start()
        until("only its heir is shown", lambda: statuses() == ["passing"] and len(server.api("/v1/nodes")) == 2)

    def test_a_token_sees_only_its_namespaces_and_no_more_of_nodes_than_their_addresses(self):
        consul, acls = self.consul, block("acl", "enabled = true")
        server = self.cluster.server(top=acls + block("audit", "enabled = true"))
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        self.cluster.client([server], 'meta { rack = "r1" }', top=acls + consul.config)
        server.cli("namespace", "apply", "other")
        for space in ("default", "other"):
            submit(server, "j", f'namespace = "{space}"\n', group(instance(f"in-{space}", "::1", 1), task(FOREVER)))
        server.api("/v1/acl/policy/p", {"Name": "p", "Rules": 'namespace "other" { policy = "read" }'})
        secret = server.api("/v1/acl/token", {"Type": "client", "Policies": ["p"]})["SecretID"]
        until("both are there", lambda: len(consul.get(f"catalog/services?token={server.token}")) == 4)
        self.assertEqual([consul.ask(path).status for path in ("catalog/services", "agent/self", "kv/a")], [403] * 3)
        for consul.headers in ({"X-Consul-Token": secret}, {"Authorization": f"Bearer {secret}"}):
            self.assertEqual(consul.get("catalog/services"), {"in-other": []})
        self.assertEqual([each["ServiceName"] for each in consul.get("health/state/any")], ["in-other"])
        self.assertEqual(consul.get("health/service/in-other")[0]["Node"]["Meta"], {})
        self.assertEqual((self.ports("in-default"), self.ports("in-other?node-meta=rack:r1")), ([], []))
        self.assertEqual(consul.get("agent/self")["Config"]["Server"], False)
        self.assertEqual((consul.get("catalog/nodes"), consul.get(f"catalog/node/{server.name}")), ([], None))
        self.assertEqual(consul.ask("catalog/services?ns=default").status, 403)
        logs = "".join(path.read_text() for path in self.cluster.dir.rglob("*.log") if "alloc" not in str(path))
        self.assertIn("/v1/consul/catalog/services", logs)
        self.assertNotIn(server.token, logs)

    def test_without_acls_another_local_user_gets_the_catalog_but_no_key(self):
        require(os.geteuid() == 0, "only root can be another user")
        self.cluster.single(client='meta { rack = "secret" }', top=self.consul.config).cli(
            "var", "put", "consul/a", "b=secret")
        answers = [as_user(65534, f"curl -s --noproxy '*' -w '%{{http_code}}' 'http://{self.consul.address}/v1/{path}'")
                   for path in ("catalog/services", "health/service/nomad", "agent/self", "catalog/nodes", "kv/a/b",
                                "kv/?recurse", "kv?keys")]
        self.assertEqual([each[-3:] for each in answers], ["200"] * 4 + ["403"] * 3)
        self.assertNotIn("secret", "".join(answers))
        self.assertEqual(self.consul.ask("kv/a/b?raw").text, "secret")


class Readers(ClusterTest):
    def start(self, script, *tags):
        """Runs a reader, and two instances for it to find, of which the second can fall sick."""
        self.consul = Consul()
        self.agent = self.cluster.single(top=self.consul.config)
        submit(self.agent, "reader", group(HTTP_PORT, service("reader"), task(script(self.consul.address))))
        for number in (1, 2):
            (folder := self.cluster.dir / str(number)).mkdir()
            submit(self.agent, f"shop{number}", group(
                HTTP_PORT, service("shop", f"tags = {json.dumps(tags)}", f'meta {{ n = "{number}" }}', check("http")),
                task(command(folder, f"'orders {number}'"))))
        [reader] = until("it is registered", lambda: self.agent.api("/v1/service/reader"))
        return f"http://{reader['Address']}:{reader['Port']}"

    def test_traefik_routes_by_tags_and_keys_and_leaves_out_an_instance_that_is_sick(self):
        def answers(host):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            request = urllib.request.Request(url, headers={"Host": host})
            found = set()
            for _ in range(4):
                with opener.open(request, timeout=30) as response:
                    found.add(response.read().decode())
            return found

        traefik = program("traefik")
        url = self.start(lambda address: (
            f"exec {traefik} --global.checkNewVersion=false --entryPoints.web.address=$NOMAD_ADDR_http "
            f"--providers.providersThrottleDuration=10ms --providers.consulCatalog.endpoint.address={address} "
            "--providers.consulCatalog.watch --providers.consulCatalog.refreshInterval=1h "
            f"--providers.consulCatalog.exposedByDefault=false --providers.consul.endpoints={address}"),
            "traefik.enable=true", "traefik.http.routers.shop.rule=Host(`shop`)")
        self.agent.cli("var", "import", "-consul", "-", stdin=export_of({
            "traefik/http/routers/old/rule": "Host(`old`)", "traefik/http/routers/old/service": "shop@consulcatalog"}))
        until("both answer", lambda: answers("shop") == answers("old") == {"orders 1", "orders 2"})
        (self.cluster.dir / "2/status").write_text("500")
        until("one answers", lambda: answers("shop") == {"orders 1"})
        self.agent.cli("var", "put", "-force", "consul/traefik/http/routers/old", "rule=Host(`new`)",
                       "service=shop@consulcatalog")
        until("the key's change is followed", lambda: answers("new") == {"orders 1"})

    def check_scraper(self, command_for, **options):
        """It labels each instance, and drops one that stops."""
        def script(address):
            return command_for(self.cluster.write("scrape.yml", json.dumps({"scrape_configs": [{
                "job_name": "found", "scrape_interval": "1s",
                "consul_sd_configs": [{"server": address, "tags": ["metrics"], **options}],
                "relabel_configs": [{"source_labels": [f"__meta_consul_{name}" for name in names],
                                     "target_label": "found"}]}]})))

        def scraped():
            targets = json.loads(fetch(f"{url}/api/v1/targets"))["data"]["activeTargets"]
            return {each["labels"]["found"] for each in targets if each["health"] == "up"}

        names = ("service", "service_metadata_n", "health", "dc", "node")
        url = self.start(script, "metrics")
        expected = [f"shop;{number};passing;dc1;{self.agent.name}" for number in (1, 2)]
        until("both are scraped", lambda: scraped() == set(expected), step=0.2)
        self.agent.cli("job", "stop", "-detach", "shop2")
        until("one is", lambda: scraped() == {expected[0]}, step=0.2)

    def test_prometheus_scrapes_what_consul_sd_configs_finds(self):
        scraper = program("upstream-prometheus")
        self.check_scraper(lambda config: f"exec {scraper} --config.file={config} --storage.tsdb.path=local/data "
                                          "--web.listen-address=$NOMAD_ADDR_http", refresh_interval="1s")

    def test_victoria_metrics_does_the_same(self):
        scraper = program("victoria-metrics")
        self.check_scraper(lambda config: f"exec {scraper} -promscrape.config={config} -storageDataPath=local/data "
                                          "-promscrape.consulSDCheckInterval=1s -httpListenAddr=$NOMAD_ADDR_http")
