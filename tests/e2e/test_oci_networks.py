"""The networks of containers under the oci driver."""

import json
import os
import shutil
import socket
import urllib.request
from pathlib import Path

from engine import enter_namespaces
from harness import require, until
from oci import OciTest
from support import block, ended, forwards, mounts_below, running

CNI_PATH = ("/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni")
SERVE = "echo $(hostname -i) $NOMAD_PORT_http > /local/index.html; exec httpd -f -p $NOMAD_PORT_http -h /local"


def setUpModule():
    require(os.geteuid() == 0, "the oci driver needs root")
    require(any(Path(folder, "portmap").exists() for folder in CNI_PATH) and shutil.which("iptables"),
            "containernetworking-plugins and iptables are not installed")
    enter_namespaces()


def fetch(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}", timeout=2) as page:
        return page.read().decode().split()


def network(*lines, port="static = 18080"):
    return block("network", *lines, block('port "http"', *port.split(", ")))


class Networks(OciTest):
    def server(self, *config, extra=""):
        return self.box(SERVE, "init = true", *config, network=None, extra=extra)

    def namespaces(self):
        return mounts_below(self.agent.data_dir / "client/netns")

    def test_by_default_it_has_one_of_its_own_with_its_ports_for_each_run(self):
        self.start()
        service = block("service", 'name = "web"', 'provider = "nomad"', 'port = "http"', 'address_mode = "driver"')
        job = self.launch(network(port="static = 18080, to = 80"),
                          self.server('ports = ["http"]', extra=service + 'user = "1000"'))
        [alloc] = running(self.agent, job)
        address, port = until("it answers", lambda: fetch(18080))
        [registered] = until("it is registered", lambda: self.agent.api("/v1/service/web"))
        assert (registered["Address"], registered["Port"]) == (address, 80) and port == "80"
        assert not address.startswith("127.")
        [first] = self.namespaces()
        self.agent.kill()
        self.agent.start()
        until("exec is in it", lambda: address in self.execute(alloc, "ip", "addr"))
        assert fetch(18080) == [address, port]
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("the next run answers", lambda: fetch(18080)[0] != address)
        assert len(self.namespaces()) == 1 and first not in self.namespaces()
        self.agent.cli("job", "stop", "-detach", job)
        until("nothing is left", lambda: not os.listdir(self.agent.data_dir / "client/netns"))
        assert not forwards(18080)

    def test_only_the_ports_that_it_names_are_published(self):
        self.start()
        ports = block("network", block('port "http"', "static = 18081"), block('port "other"', "static = 18082"))
        job = self.launch(ports, self.server("port_map { http = 8080 }"))
        assert until("it answers", lambda: fetch(18081))[1] == "8080" and not forwards(18082)
        assert 'no network block has a port "web"' in self.refusal(self.server('ports = ["web"]'))
        self.agent.cli("job", "stop", "-detach", job)
        until("nothing is left", lambda: not self.namespaces())

    def test_a_driver_in_a_process_of_its_own_gets_one_too(self):
        isolated = block('plugin "oci"', 'isolation = "process"', block("config", 'serves = ["docker"]'))
        self.agent = self.cluster.single(top=isolated)
        job = self.launch(network(port="static = 18084, to = 81"), self.server('ports = ["http"]'))
        assert until("it answers", lambda: fetch(18084))[1] == "81"
        self.agent.cli("job", "stop", "-detach", job)
        until("nothing is left", lambda: not self.namespaces())

    def test_it_may_be_in_the_hosts_or_the_groups(self):
        self.start()
        look = "readlink /proc/self/ns/net; hostname; hostname -i"
        on_host = self.output(self.box(look, network="host")).split()
        assert on_host[:2] == [os.readlink("/proc/self/ns/net"), socket.gethostname()]
        alloc = self.finish(network('mode = "bridge"', block("dns", 'servers = ["10.0.0.53"]')),
                            self.box(look, network=None),
                            self.box(f"{look}; cat /etc/resolv.conf", network=None, name="u"))
        one, other = (self.log_of(alloc, name=name).split() for name in "tu")
        assert one == other[:3] and one[0] != on_host[0] and not one[2].startswith("127.") and "10.0.0.53" in other

    def test_extra_hosts_may_name_the_nodes_end_of_the_bridge(self):
        self.start()
        script = "ip route | awk '/default/ { print $3 }'; awk '$2 ~ /^(node|db)$/ { print $1 }' /etc/hosts"
        hosts = 'extra_hosts = ["node:host-gateway", "db:10.0.0.5"]'
        gateway, *named = self.output(self.box(script, hosts, network=None)).split()
        assert named == [gateway, "10.0.0.5"]

    def test_a_networks_name_is_that_of_a_cni_network(self):
        folder = self.cluster.dir / "cni"
        folder.mkdir()
        ipam = {"type": "host-local", "subnet": "10.77.0.0/24", "dataDir": str(self.cluster.dir / "leases")}
        (folder / "a.conf").write_text(json.dumps({"cniVersion": "0.4.0", "name": "back", "type": "ptp", "ipam": ipam,
                                                   "dns": {"nameservers": ["10.77.0.53"]}}))
        self.start(client=f'cni_config_dir = "{folder}"')
        assert self.output(self.box("hostname -i; grep nameserver /etc/resolv.conf", network="back")).split() == [
            "10.77.0.2", "nameserver", "10.77.0.53"]
        assert "network_mode must be bridge, host, none, or" in self.refusal(self.box("true", network="front"))

    def test_a_node_without_cni_plugins_says_what_to_do(self):
        self.start(client=f'cni_path = "{self.cluster.dir}"')
        assert "install the CNI plugins" in self.refusal(self.box("true", network=None))

    def test_one_whose_task_the_node_has_forgotten_is_taken_down(self):
        self.start()
        job = self.launch(network(port="static = 18083"), self.server('ports = ["http"]'))
        until("it answers", lambda: fetch(18083))
        [stray] = self.namespaces()
        self.agent.kill()
        for path in self.agent.data_dir.glob("client/allocations*"):
            path.unlink()
        self.agent.start()
        until("another answers", lambda: stray not in self.namespaces() and fetch(18083))
        self.agent.cli("job", "stop", "-detach", job)
        ended(self.agent, job)
        until("nothing is left", lambda: not self.namespaces() and not forwards(18083))
