"""The docker driver's ports and networks, on a real engine."""

import urllib.request
from pathlib import Path

from containers import DockerTest, boxed
from engine import isolate
from harness import require, until
from support import block, running, task
from web import check, service

setUpModule = isolate
SERVE = "echo $NOMAD_PORT_http > /local/index.html; exec httpd -f -p $NOMAD_PORT_http -h /local"
QUICK_KILL = 'kill_timeout = "100ms"'


def fetch(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}", timeout=2) as page:
        return page.read().decode().strip()


class DockerNetworks(DockerTest):
    def test_ports_are_published(self):
        self.start()
        self.launch(block("network", block('port "http"', "static = 8001", "to = 80")),
                    boxed(SERVE, 'ports = ["http"]'))
        self.launch(block("network", block('port "http"', "static = 8002")), boxed(SERVE, "port_map = { http = 81 }"))
        old_style = block("network", block('port "http"', "static = 8003"))
        self.launch(boxed(SERVE).replace("memory = 32", f"memory = 32\n{old_style}"))
        assert [until("it answers", lambda: fetch(port)) for port in (8001, 8002, 8003)] == ["80", "81", "8003"]

    def test_root_in_a_container_on_the_hosts_network_is_not_trusted(self):
        self.start()
        script = f"id -u; for path in jobs services; do wget -qO - {self.agent.url}/v1/$path 2>&1; done; echo"
        self.assertRegex(self.output(boxed(script, 'network_mode = "host"')), r"^0\n.*403 Forbidden\n\[\]\n$")

    def test_a_container_is_checked_through_its_port_and_by_a_script_inside(self):
        self.start()
        shop = service("shop", check("tcp"), check("script", 'command = "cat"', 'args = ["/local/index.html"]'))
        [alloc] = running(self.agent, self.launch(block("network", block('port "http"', "to = 80")),
                                                  boxed(SERVE, 'ports = ["http"]', extra=shop)))
        [instance] = until("it passes", lambda: self.agent.api("/v1/service/shop?filter=Status==passing"))
        assert fetch(instance["Port"]) == "80"
        results = self.agent.api(f"/v1/client/allocation/{alloc['ID']}/checks")
        assert "80" in [each["Output"] for each in results.values()]

    def test_the_address_mode_driver_gives_the_containers_own_address(self):
        self.start()
        mode = 'address_mode = "driver"'
        script = f"ip -4 -o address show eth0; {SERVE}"
        for name, port, config, inside in (("new", "to = 80", 'ports = ["http"]', 80),
                                           ("old", "", block("port_map", "http = 81"), 81)):
            offer = service(name, mode, check("http", mode).replace("/health", "/")) + QUICK_KILL
            [alloc] = running(self.agent, self.launch(block("network", block('port "http"', port)),
                                                      boxed(script, config, extra=offer)))
            [instance] = until("it passes", lambda: self.agent.api(f"/v1/service/{name}?filter=Status==passing"))
            assert instance["Port"] == inside
            assert f"inet {instance['Address']}/" in until("it tells its address", lambda: self.log_of(alloc))
        self.agent.kill()
        self.agent.start()
        path = f"/v1/client/allocation/{alloc['ID']}/checks"
        until("a new agent checks it", lambda: [c.get("StatusCode") for c in self.agent.api(path).values()] == [200])
        assert self.agent.api("/v1/service/old")[0]["Address"] == instance["Address"]

    def test_containers_and_processes_share_their_groups_network(self):
        folders = ("/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni")
        require(any(Path(each, "portmap").exists() for each in folders), "containernetworking-plugins is not installed")
        self.start()
        ask = "until /bin/busybox wget -qO- 127.0.0.1:80; do sleep 0.1; done"
        job = self.launch(
            block("network", 'mode = "bridge"', 'hostname = "shared"',
                  block('port "http"', "static = 8004", "to = 80")),
            boxed(SERVE, 'ports = ["http"]', extra=QUICK_KILL), task(ask, name="process"),
            boxed(f"{ask}; hostname; grep -c 10.9.8.7 /etc/hosts", 'extra_hosts = ["db:10.9.8.7"]', name="other"))
        assert until("the port answers", lambda: fetch(8004)) == "80"
        [alloc] = running(self.agent, job)
        until("the process reaches it", lambda: self.log_of(alloc, name="process") == "80\n")
        until("the other container does", lambda: self.log_of(alloc, name="other") == "80\nshared\n1\n")
        self.agent.cli("job", "stop", "-detach", job)
        until("no container is left", lambda: not self.engine.containers("-a"))
