"""The examples, run as their comments say; and Prometheus and Traefik as clients of the API."""

import functools
import hashlib
import http.server
import itertools
import json
import os
import shutil
import threading
import urllib.parse

from guest import HALT
from harness import HOST, ROOT, ClusterTest, require, until
from outsiders import WEB, program, start_proxy
from support import FOREVER, block, group, ids, running, submit, task
from web import HTTP_PORT, command, fetch, service

EXAMPLES = ROOT / "examples"


class Examples(ClusterTest):
    def test_traefik_routes_to_each_instance_of_the_web_service_and_follows_the_registry(self):
        agent = self.cluster.single()
        proxy = start_proxy(agent)
        agent.cli("job", "run", "-detach", WEB)
        expected = {f"release 1 from {alloc['ID'][:8]}\n" for alloc in running(agent, "web", 3)}
        until("all three answer", lambda: {fetch(proxy) for _ in range(6)} == expected)
        agent.cli("job", "scale", "-detach", "web", "1")
        [left] = running(agent, "web")
        until("one answers", lambda: {fetch(proxy) for _ in range(6)} == {f"release 1 from {left['ID'][:8]}\n"})

    def test_the_queue_runs_two_at_a_time(self):
        agent = self.cluster.single()
        agent.cli("quota", "apply", EXAMPLES / "queue/quota.hcl")
        agent.cli("namespace", "apply", "-quota", "two-at-a-time", "queue")
        agent.cli("job", "run", EXAMPLES / "queue/digest.nomad.hcl")
        for name in "abcde":
            agent.cli("job", "dispatch", "-namespace", "queue", "-detach", "-meta", f"name={name}", "digest", "-",
                      stdin=name)
        path = "/v1/allocations?namespace=queue&filter=ClientStatus==complete"
        until("all are done", lambda: len(agent.api(path)) == 5)
        spans = [(alloc["CreateIndex"], alloc["ModifyIndex"]) for alloc in agent.api(path)]
        self.assertLessEqual(max(sum(start <= at < end for start, end in spans) for at, _ in spans), 2)
        self.assertEqual(sorted(agent.cli("alloc", "logs", "-namespace", "queue", a["ID"]) for a in agent.api(path)),
                         [f"{name} {hashlib.sha256(name.encode()).hexdigest()} -\n" for name in "abcde"])

    def test_the_periodic_job_runs_by_the_clock(self):
        agent = self.cluster.single()
        agent.cli("job", "run", "-var", "cron=* * * * * * *", EXAMPLES / "periodic/report.nomad.hcl")
        alloc = until("one has run", lambda: agent.api("/v1/allocations?filter=ClientStatus==complete"))[0]
        self.assertRegex(alloc["JobID"], r"^report/periodic-\d+$")
        self.assertIn(f"Disks of {agent.name}\nFilesystem", agent.cli("alloc", "logs", alloc["ID"]))

    def test_the_virtual_machine_boots_from_a_downloaded_disk(self):
        require(shutil.which("qemu-system-x86_64"), "qemu-system-x86 is not installed")
        (self.cluster.dir / "disk.img").write_bytes(HALT)
        files = http.server.HTTPServer(
            (HOST, 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=self.cluster.dir))
        threading.Thread(target=files.serve_forever, daemon=True).start()
        self.addCleanup(files.server_close)
        self.addCleanup(files.shutdown)
        agent = self.cluster.single()
        agent.cli("job", "run", "-detach", f"-var=image=http://{HOST}:{files.server_port}/disk.img",
                  EXAMPLES / "machine/machine.nomad.hcl")
        [alloc] = running(agent, "machine")
        until("the guest speaks", lambda: "VM" in agent.cli("alloc", "logs", alloc["ID"], status=None), step=0.2)
        self.assertIn(alloc["ID"][:8], agent.cli("service", "info", "machine-ssh"))

    def test_the_requests_of_prometheuss_nomad_discovery_give_it_every_label(self):
        """It lists the services, reads each, and fails on an answer that lacks the headers of a query."""
        server = self.cluster.server()
        client = self.cluster.client([server])
        submit(server, "shop", group(HTTP_PORT, service("shop", 'tags = ["a", "b"]'),
                                     service("till", provider="consul"), task(FOREVER), count=2))
        allocs = [server.api(f"/v1/allocation/{each['ID']}") for each in running(server, "shop", 2)]
        expected = sorted((name, port["HostIP"], port["Value"], tags, "dc1", "default", alloc["NodeID"])
                          for alloc in allocs for port in alloc["AllocatedResources"]["Shared"]["Ports"]
                          for name, tags in (("shop", ["a", "b"]), ("till", [])))
        until("all are registered", lambda: [len(server.api(f"/v1/service/{n}")) for n in ("shop", "till")] == [2, 2])

        def ask(agent, path):
            with agent.open(path) as response:
                self.assertTrue(response.headers["X-Nomad-Index"].isdigit())
                self.assertTrue(response.headers["X-Nomad-LastContact"].isdigit())
                self.assertEqual(response.headers["X-Nomad-KnownLeader"], "true")
                return json.load(response)

        for agent, query in itertools.product((server, client), ("default&region=global&stale=", "default")):
            found = [instance for stub in ask(agent, f"/v1/services?namespace={query}") for each in stub["Services"]
                     for instance in ask(agent, f"/v1/service/{each['ServiceName']}?namespace={query}")]
            self.assertEqual(len(ids(found)), 4)
            self.assertEqual(sorted((i["ServiceName"], i["Address"], i["Port"], i["Tags"] or [], i["Datacenter"],
                                     i["Namespace"], i["NodeID"]) for i in found), expected)

    def test_prometheus_scrapes_the_agent_and_the_services_that_a_template_or_dns_lists(self):
        """Debian builds it without nomad_sd_configs. It asks only port 53 of what resolv.conf names, so as root it gets
        a file of its own, in a mount namespace."""
        prometheus, as_root = program("prometheus"), os.geteuid() == 0
        agent = self.cluster.single(top=block("ports", "dns = 53") if as_root else "")
        by_dns = []
        if as_root:
            resolver = self.cluster.write("resolv.conf", f"nameserver {HOST}\n")
            prometheus = (f"env GODEBUG=netdns=go unshare --mount sh -ec "
                          f"'mount --bind {resolver} /etc/resolv.conf; exec \"$@\"' sh {prometheus}")
            by_dns = [{"job_name": "dns",
                       "dns_sd_configs": [{"names": ["shop.service.orch"], "refresh_interval": "1s"}]}]
        config = json.dumps({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [
                {"job_name": "orch", "metrics_path": "/v1/metrics", "params": {"format": ["prometheus"]},
                 "static_configs": [{"targets": [agent.url.removeprefix("http://")]}]},
                {"job_name": "shop", "file_sd_configs": [{"files": ["targets.yml"]}]}, *by_dns]})
        targets = '{{ range nomadService "shop" }}- targets: ["{{ .Address }}:{{ .Port }}"]\n{{ end }}'
        submit(agent, "watch", group(HTTP_PORT, service("watch"), task(
            f"cd local; exec {prometheus} --config.file=prometheus.yml --storage.tsdb.path=data "
            "--web.listen-address=$NOMAD_ADDR_http",
            *(block("template", f'destination = "local/{name}"', f"data = {json.dumps(text)}", 'change_mode = "noop"')
              for name, text in [("prometheus.yml", config), ("targets.yml", targets)]))))
        [watch] = until("it is registered", lambda: agent.api("/v1/service/watch"))
        submit(agent, "shop", group(HTTP_PORT, service("shop"), task(command(self.cluster.dir, "'orders_total 7'")),
                                    count=2))
        running(agent, "shop", 2)

        def query(text):
            url = f"http://{watch['Address']}:{watch['Port']}/api/v1/query?query={urllib.parse.quote(text)}"
            found = json.loads(fetch(url))["data"]["result"]
            return {each["metric"].get("instance"): each["value"][1] for each in found}

        expected = {f"{each['Address']}:{each['Port']}": "7" for each in agent.api("/v1/service/shop")}
        self.assertEqual(len(expected), 2)
        until("both are scraped", lambda: query('orders_total{job="shop"}') == expected, step=0.2)
        until("the agent is scraped", lambda: query('sum(nomad_nomad_job_summary_running{exported_job="shop"})')
              == {None: "2"}, step=0.2)
        require(as_root, "all but discovery by DNS passed, and that needs root")
        named = {instance.replace("127.0.0.1", "7f000001.addr.orch"): value for instance, value in expected.items()}
        until("both are found by DNS", lambda: query('orders_total{job="dns"}') == named, step=0.2)

    def test_nomad_sd_configs_finds_and_labels_each_instance_and_drops_one_that_stops(self):
        """VictoriaMetrics reads Prometheus's configuration, and Debian builds it with this part."""
        scraper, agent = program("victoria-metrics"), self.cluster.single()
        config = self.cluster.write("scrape.yml", json.dumps({"scrape_configs": [{
            "job_name": "found", "scrape_interval": "1s", "nomad_sd_configs": [{"server": agent.url}],
            "relabel_configs": [{"source_labels": ["__meta_nomad_tags"], "regex": ".*,metrics,.*", "action": "keep"},
                                {"source_labels": ["__meta_nomad_service"], "target_label": "service"}]}]}))
        submit(agent, "watch", group(HTTP_PORT, service("watch"), task(
            f"exec {scraper} -promscrape.config={config} -promscrape.nomadSDCheckInterval=1s "
            "-storageDataPath=local/data -httpListenAddr=$NOMAD_ADDR_http")))
        [watch] = until("it is registered", lambda: agent.api("/v1/service/watch"))
        submit(agent, "shop", group(HTTP_PORT, service("shop", 'tags = ["metrics"]'),
                                    task(command(self.cluster.dir, "'orders_total 7'")), count=2))

        def scraped():
            found = json.loads(fetch(f"http://{watch['Address']}:{watch['Port']}/api/v1/targets"))["data"]
            return {each["labels"]["instance"]: (each["labels"]["service"], each["lastSamplesScraped"])
                    for each in found["activeTargets"]}

        for count in (2, 1):
            agent.cli("job", "scale", "-detach", "shop", str(count))
            running(agent, "shop", count)
            until("they are registered", lambda: len(agent.api("/v1/service/shop")) == count)
            expected = {f"{each['Address']}:{each['Port']}": ("shop", 1) for each in agent.api("/v1/service/shop")}
            until(f"{count} are scraped", lambda: scraped() == expected, step=0.2)
