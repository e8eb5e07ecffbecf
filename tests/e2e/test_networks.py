"""Allocations with a network of their own. This process moves to new network and mount namespaces first, so that the
host's interfaces and firewall stay as they are."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

from harness import ORCH, ClusterTest, require, until
from last_release import old_client, upgrade
from support import NO_RESCHEDULE, block, ended, events, group, job_file, node_id, running, submit, task
from web import check, service

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
CNI_PATH = ("/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni")
SERVE = (f"echo $NOMAD_ALLOC_IP_http > index.html; exec {sys.executable} -c '"
         "import http.server as h, socketserver as s, sys; s.TCPServer.allow_reuse_address = True; "
         "s.TCPServer((str(), int(sys.argv[1])), h.SimpleHTTPRequestHandler).serve_forever()' $NOMAD_PORT_http")


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def setUpModule():
    require(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and iproute2")
    require(ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces here")
    shell("mount --make-rprivate / && mount -t sysfs sysfs /sys && ip link set lo up")


def fetch(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}", timeout=2) as page:
        return page.read().decode().strip()


class Networks(ClusterTest):
    def require_plugins(self):
        require(any(Path(folder, "portmap").exists() for folder in CNI_PATH) and shutil.which("iptables"),
                "containernetworking-plugins and iptables are not installed")

    def test_mode_none_has_only_a_loopback_that_the_groups_tasks_share(self):
        agent = self.cluster.single()
        look = "readlink /proc/self/ns/net; ip -o link | cut -d ' ' -f 2,3"
        submit(agent, "alone", group(block("network", 'mode = "none"'), task(look), task(look, name="u")), kind="batch")
        [alloc] = ended(agent, "alone")
        first, second = (agent.cli("alloc", "logs", alloc["ID"], name).split() for name in "tu")
        assert first == second and first[0] != os.readlink("/proc/self/ns/net")
        assert first[1:] == ["lo:", "<LOOPBACK,UP,LOWER_UP>"]
        until("the namespace is gone", lambda: "nsfs" not in shell(f"grep {agent.data_dir} /proc/mounts; true"))

    def test_a_bridged_service_is_registered_and_checked_outside_or_inside(self):
        self.require_plugins()
        agent = self.cluster.single()
        network = block("network", 'mode = "bridge"', block('port "http"', "static = 18079", "to = 80"))
        submit(agent, "web", group(network, task(SERVE), service("outer", check("tcp")),
                                   service("inner", 'address_mode = "alloc"', check("tcp", 'address_mode = "alloc"'))))
        address = until("the port answers", lambda: fetch(18079))
        until("both pass", lambda: [(each["Address"], each["Port"], each["Status"])
                                    for each in agent.api("/v1/job/web/services")]
              == [(address, 80, "passing"), ("127.0.0.1", 18079, "passing")])
        agent.cli("job", "stop", "-detach", "web")
        until("the namespace is gone", lambda: "nsfs" not in shell(f"grep {agent.data_dir} /proc/mounts; true"))

    def test_a_bridged_port_is_mapped_across_a_crash_and_nothing_is_left(self):
        self.require_plugins()
        server = self.cluster.server()
        agent = self.cluster.client([server])
        network = block("network", 'mode = "bridge"', block('port "http"', "static = 18080", "to = 80"))
        submit(server, "web", group(network, task(SERVE)))
        [alloc] = running(server, "web")
        address = until("the port answers", lambda: fetch(18080))
        assert address.startswith("172.26.")
        # A later release must find these as they are.
        state = agent.data_dir / "client/drivers/cni/networks"
        result = json.loads((state / f"{alloc['ID']}.json").read_text())
        assert result["ips"][0]["address"].startswith(f"{address}/")
        assert alloc["ID"] in (state / "leases/nomad" / address).read_text()

        agent.kill()
        agent.start()
        until("it restarts", lambda: agent.api(f"/v1/client/allocation/{alloc['ID']}/restart", {}) == {})
        until("it has restarted", lambda: events(server, alloc).count("Started") == 2)
        assert until("the port answers again", lambda: fetch(18080)) == address

        server.cli("job", "stop", "-detach", "web")
        until("the namespace is gone", lambda: not list((agent.data_dir / "client/netns").iterdir()))
        assert address not in shell("iptables-save") and "veth" not in shell("ip link")
        assert not list(state.glob(f"**/{address}"))

    def test_a_network_of_the_last_release_keeps_its_address_and_is_taken_down(self):
        self.require_plugins()
        server = self.cluster.server()
        agent = old_client(self.cluster, [server])

        def serve(name, port):
            network = block("network", 'mode = "bridge"', block('port "http"', f"static = {port}", "to = 80"))
            submit(server, name, group(network, task(SERVE)))
            return until("the port answers", lambda: fetch(port))

        address = serve("old", 18082)
        upgrade(agent)
        assert serve("new", 18083) != address and fetch(18082) == address
        for name in ("old", "new"):
            server.cli("job", "stop", "-detach", name)
        until("the namespaces are gone", lambda: not list((agent.data_dir / "client/netns").iterdir()))
        assert address not in shell("iptables-save") and "veth" not in shell("ip link")
        assert not list(agent.data_dir.glob(f"client/**/{address}"))

    def test_the_plugin_keeps_every_rule(self):
        self.require_plugins()
        settings = {"cni_path": ":".join(CNI_PATH), "bridge_network_name": "checked",
                    "bridge_network_subnet": "10.98.0.0/24"}
        said = self.cluster.cli("plugin", "check", Path(ORCH).parents[1] / "lib/orch/plugins/cni.so",
                                "-client", json.dumps(settings), "-sample", '{"mode": "bridge"}')
        assert ", 0 broken, 0 skipped" in said, said
        assert "veth" not in shell("ip link")

    def test_the_network_of_a_wiped_client_is_taken_down_and_its_port_serves_again(self):
        self.require_plugins()
        server = self.cluster.server()
        agent = self.cluster.client([server])
        network = block("network", 'mode = "bridge"', block('port "http"', "static = 18081", "to = 80"))
        submit(server, "web", group(network, task(SERVE)))
        [alloc] = running(server, "web")
        until("the port answers", lambda: fetch(18081))
        agent.stop()
        server.cli("job", "stop", "-detach", "web")
        shutil.rmtree(agent.data_dir / "client", ignore_errors=True)  # The namespace is mounted, and stays.
        agent.start()
        until("its rules are gone", lambda: alloc["ID"] not in shell("iptables-save"))
        until("its namespace is gone", lambda: not list((agent.data_dir / "client/netns").iterdir()))

        server.api(f"/v1/node/{alloc['NodeID']}/purge", {})
        submit(server, "next", group(network, task(SERVE)))
        until("the port answers again", lambda: fetch(18081))
        server.cli("job", "stop", "-detach", "next")
        until("nothing is left", lambda: "172.26.64.2" not in shell("iptables-save") and "veth" not in shell("ip link"))

    def write_programs(self, **scripts):
        """Returns the client's settings for a folder of CNI plugins and networks that has these."""
        for name, script in scripts.items():
            Path(self.cluster.write(name, f"#!/bin/sh\n{script}\n")).chmod(0o755)
        return f'cni_path = "{self.cluster.dir}"\ncni_config_dir = "{self.cluster.dir}"'

    def test_a_result_gives_the_groups_addresses_by_family_and_its_resolver(self):
        result = {"interfaces": [{"name": "br0"}, {"name": "eth0", "sandbox": "/netns"}],
                  "ips": [{"address": "10.1.0.1/24", "interface": 0}, {"address": "fd01::7/64", "interface": 1},
                          {"address": "10.1.0.7/24", "interface": 1}],
                  "dns": {"nameservers": ["10.1.0.53", "fd01::53"], "search": ["a.test"], "options": ["ndots:3"]}}
        self.cluster.write("dual.conf", json.dumps({"cniVersion": "1.0.0", "name": "dual", "type": "fixed"}))
        agent = self.cluster.single(client=self.write_programs(fixed=f"echo '{json.dumps(result)}'"))

        def resolver_of(name, *lines):
            submit(agent, name, group(block("network", 'mode = "cni/dual"', block('port "http"', "to = 80"), *lines),
                                      service(f"{name}4", 'address_mode = "alloc"'),
                                      service(f"{name}6", 'address_mode = "alloc_ipv6"'), task("exec sleep 600")))
            [alloc] = running(agent, name)
            return (agent.data_dir / "alloc" / alloc["ID"] / "resolv.conf").read_text()

        self.assertTrue(resolver_of("web").endswith(
            "nameserver 10.1.0.53\nnameserver fd01::53\nsearch a.test\noptions ndots:3\n"))
        until("both are registered", lambda: [each["Address"] for each in agent.api("/v1/job/web/services")]
              == ["10.1.0.7", "fd01::7"])
        own = resolver_of("own", block("dns", 'servers = ["192.0.2.1"]'))
        self.assertEqual([line for line in own.splitlines() if "nameserver " in line], ["nameserver 192.0.2.1"])

    def test_each_cni_plugins_version_is_an_attribute(self):
        protocols = "echo CNI protocol versions supported: 0.4.0, 1.0.0 >&2"
        agent = self.cluster.single(client=self.write_programs(
            bridge=f"echo CNI bridge plugin v1.6.2 >&2; {protocols}", other="echo other 0.9.1",
            vague=f"echo CNI vague plugin version unknown >&2; {protocols}", broken="echo error 1.2 >&2; exit 1"))
        attributes = agent.api(f"/v1/node/{node_id(agent, agent)}")["Attributes"]
        self.assertEqual({name.removeprefix("plugins.cni.version."): value for name, value in attributes.items()
                          if name.startswith("plugins.cni.")},
                         {"bridge": "v1.6.2", "other": "0.9.1", "vague": "unknown", "broken": "unknown"})

    def test_an_operators_network_is_offered_by_name_and_its_failure_is_explained(self):
        self.require_plugins()
        folder = self.cluster.dir / "cni"
        folder.mkdir()
        for name, subnet in (("good", "10.99.0.0/24"), ("bad", "nonsense")):
            ipam = {"type": "host-local", "subnet": subnet, "dataDir": str(folder / "leases")}
            (folder / f"{name}.conf").write_text(json.dumps(
                {"cniVersion": "0.4.0", "name": name, "type": "bridge", "bridge": name, "ipam": ipam}))
        (folder / "nameless.json").write_text("{}")
        agent = self.cluster.single(client=f'cni_config_dir = "{folder}"',
                                    top=block('plugin "cni"', 'isolation = "process"'))
        assert "nameless.json lacks" in json.dumps(agent.api(f"/v1/node/{node_id(agent, agent)}")["Probes"])

        def on(name):
            return group(NO_RESCHEDULE, block("network", f'mode = "cni/{name}"'), task("ip -o -4 address show eth0"))

        submit(agent, "good", on("good"), kind="batch")
        assert "10.99.0.2/24" in agent.cli("alloc", "logs", ended(agent, "good")[0]["ID"])
        submit(agent, "bad", on("bad"), kind="batch")
        assert "the CNI plugin bridge failed" in events(agent, ended(agent, "bad", "failed")[0])
        absent = job_file(self.cluster, "absent", on("absent"), kind="batch")
        assert "cni/absent" in agent.cli("job", "run", absent, status=2)
        until("no namespace is left", lambda: not list((agent.data_dir / "client/netns").iterdir()))
