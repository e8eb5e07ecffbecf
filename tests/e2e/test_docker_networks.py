"""The docker driver's ports and networks, on a real engine."""

import urllib.request
from pathlib import Path

from containers import UNPLUGGED, DockerTest, boxed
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

    def test_a_service_has_the_containers_address_on_any_network_but_the_default(self):
        self.start()
        self.engine.run("network", "create", "--subnet=10.77.0.0/24", "--ipv6", "--subnet=fd77::/64", "apps")
        own = 'network_mode = "apps"'
        for name, port, config, wanted in (
            ("default", 8005, [], ("127.0.0.1", 8005)),
            ("own", 8006, [own, 'ipv4_address = "10.77.0.9"'], ("10.77.0.9", 80)),
            ("six", 8007, [own, 'ipv6_address = "fd77::9"', "advertise_ipv6_address = true"], ("fd77::9", 80)),
        ):
            self.launch(block("network", block('port "http"', f"static = {port}", "to = 80")),
                        boxed("exec sleep 600", 'ports = ["http"]', *config, extra=service(name)))
            [instance] = until("it is registered", lambda: self.agent.api(f"/v1/service/{name}"))
            self.assertEqual((instance["Address"], instance["Port"]), wanted)

    def test_a_container_joins_the_network_of_its_sidecar_by_nomads_name(self):
        self.start()
        sidecar = boxed("echo joined > /local/index.html; exec httpd -f -p 127.0.0.1:81 -h /local", name="vpn",
                        extra=block("lifecycle", 'hook = "prestart"', "sidecar = true") + QUICK_KILL)
        self.assertEqual(self.output(sidecar, boxed("until wget -qO- 127.0.0.1:81; do sleep 0.1; done",
                                                    'network_mode = "container:vpn-${NOMAD_ALLOC_ID}"')), "joined\n")

    def test_a_groups_containers_have_one_name_that_leads_to_its_address(self):
        self.start()
        script = "echo $(hostname) $(hostname -i) $NOMAD_ALLOC_IP_http"
        alloc = self.finish(block("network", 'mode = "bridge"', block('port "http"')), boxed(script),
                            boxed(script, name="other"))
        name, address, of_group = self.log_of(alloc).split()
        self.assertEqual((name, address), (alloc["ID"].replace("-", "")[:12], of_group))
        self.assertEqual(self.log_of(alloc, name="other"), self.log_of(alloc))

    def test_a_dns_block_keeps_the_hosts_other_settings_and_passes_over_its_stub(self):
        stub = self.cluster.write("stub", "nameserver 127.0.0.53\nsearch corp.test\n")
        upstream = self.cluster.write("upstream", "nameserver 192.0.2.53\nsearch corp.test\n")
        self.cluster.launcher = ["unshare", "--mount", "sh", "-ec", f"""
            mount -t tmpfs run /run; mkdir -p /run/systemd/resolve; cp {upstream} /run/systemd/resolve/resolv.conf
            cp {stub} /run/systemd/resolve/stub-resolv.conf; mount --bind {stub} /etc/resolv.conf; exec "$@" """, "sh"]
        self.start()
        for setting, wanted in (
            ('options = ["ndots:2 rotate"]', "nameserver 192.0.2.53\nsearch corp.test\noptions ndots:2 rotate\n"),
            ('servers = ["192.0.2.1"]', "search corp.test\nnameserver 192.0.2.1\n"),
        ):
            self.assertEqual(self.output(block("network", block("dns", setting)),
                                         boxed("cat /etc/resolv.conf", UNPLUGGED)), wanted)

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
