"""The network fingerprinter, on real interfaces in network namespaces of the test's own."""

import json
import os
import shutil
import subprocess

from harness import ORCH, ClusterTest, require
from support import block
from test_fingerprints import Findings

# A link NAME whose other end is up too, and which has no address of its own making.
LINK = """
link() {
    ip link add $1 type veth peer name peer-$1
    ip link set $1 addrgenmode none; ip link set peer-$1 addrgenmode none
    ip link set peer-$1 up; ip link set $1 up
}
ip link set lo up
"""
IDLE_BRIDGE = "ip link add docker0 type bridge; ip addr add 172.17.42.1/16 dev docker0; ip link set docker0 up\n"
CLOUD = IDLE_BRIDGE + """link ens4v1; ip addr add 10.240.0.7/32 dev ens4v1
    ip route add default via 10.240.0.1 dev ens4v1 onlink\n"""


class Interfaces(ClusterTest):
    def setUp(self):
        super().setUp()
        require(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and iproute2")

    def in_namespace(self, script):
        done = subprocess.run(["unshare", "--net", "sh", "-ec", LINK + script], env=self.cluster.env, text=True,
                              capture_output=True, cwd=self.cluster.dir, timeout=120)
        self.assertIn(done.returncode, (0, 2), done.stdout + done.stderr)
        return done.stdout

    def probe(self, setup, *client):
        config = self.cluster.write("probe.hcl", block("client", *client))
        return Findings(json.loads(self.in_namespace(f"{setup}\nPATH= {ORCH} node fingerprint -json -config {config}")))

    def assert_chooses(self, found, address, why):
        self.assertEqual(found.values("unique.network.ip-address", "address.default"), [address, address])
        self.assertIn(why, found.facts["address.default"]["Source"])

    def test_the_default_route_decides_whatever_the_names(self):
        self.assert_chooses(self.probe(CLOUD), "10.240.0.7", "default route")
        self.assert_chooses(self.probe("""link one; link two
            ip addr add 10.1.0.2/24 dev one; ip addr add 10.2.0.2/24 dev two
            ip route add default via 10.1.0.1 metric 600; ip route add default via 10.2.0.1 metric 100"""),
                            "10.2.0.2", "default route")
        self.assert_chooses(self.probe("""link one; link two; link three; ip addr add 10.1.0.2/24 dev one
            ip addr add 10.2.0.2/24 dev two; ip addr add 10.3.0.2/24 dev three
            ip route add default nexthop via 10.2.0.1 nexthop via 10.3.0.1"""), "10.2.0.2", "default route")

    def test_without_a_default_route_it_says_why_it_chose(self):
        self.assert_chooses(self.probe(IDLE_BRIDGE + "link wan; ip addr add 10.1.0.2 peer 10.1.0.1 dev wan"),
                            "10.1.0.2", "for want of a default route")
        found = self.probe("link wan; ip addr add 169.254.3.4/16 dev wan")
        self.assert_chooses(found, "169.254.3.4", "link-local")
        self.assertIn("link-local", found.warnings[-1])

    def test_a_routable_address_on_loopback_beats_only_those_that_no_other_host_could_reach(self):
        routed = "ip addr add 10.77.0.9/32 dev lo\n"
        self.assert_chooses(self.probe(routed, 'network_interface = "lo"'), "10.77.0.9", "network_interface")
        self.assert_chooses(self.probe(routed + "link wan; ip addr add 169.254.3.4/16 dev wan"), "10.77.0.9", "usable")
        self.assert_chooses(self.probe(routed + "link wan; ip addr add 10.1.0.2/24 dev wan"), "10.1.0.2", "usable")
        self.assert_chooses(self.probe("ip addr add 169.254.20.10/32 dev lo", 'network_interface = "lo"'), "127.0.0.1",
                            "network_interface")

    def test_ipv6_alone_or_by_preference(self):
        six = """link wan; ip addr add fe80::2/64 dev wan nodad; ip addr add fd00::2/64 dev wan nodad
            ip -6 route add default via fd00::1\n"""
        both = six + "ip addr add 10.1.0.2/24 dev wan; ip route add default via 10.1.0.1"
        self.assert_chooses(self.probe(six), "fd00::2", "default route")
        self.assert_chooses(self.probe(both), "10.1.0.2", "default route")
        self.assert_chooses(self.probe(both, 'preferred_address_family = "ipv6"'), "fd00::2", "default route")
        other = "link lan; ip addr add 10.2.0.2/24 dev lan; ip addr add fd02::2/64 dev lan nodad\n"
        self.assert_chooses(self.probe(other + "ip route add default via 10.2.0.1\n" + six,
                                       'preferred_address_family = "ipv6"'), "fd00::2", "default route")

    def test_an_alias_works_and_a_wrong_name_lists_the_real_ones(self):
        aliased = CLOUD + """ip addr add 10.9.0.1/24 dev ens4v1 label ens4v1:1
            ip link property add ens4v1 altname uplink"""
        self.assert_chooses(self.probe(aliased, 'network_interface = "ens4v1:1"'), "10.9.0.1", "network_interface")
        self.assert_chooses(self.probe(aliased, 'network_interface = "uplink"'), "10.240.0.7", "network_interface")
        error = self.probe(aliased, 'network_interface = "eth0"').errors["network"]
        self.assertTrue(all(word in error for word in ("eth0", "ens4v1", "docker0", "ens4v1:1", "network_interface")))
        bare = self.probe("link wan; ip link property add wan altname uplink", 'network_interface = "uplink"')
        self.assertIn("has no address yet", bare.errors["network"])

    def test_host_networks_are_found_by_range_or_interface(self):
        found = self.probe(CLOUD + "link lan; ip addr add 192.168.7.7/24 dev lan",
                           block('host_network "inside"', 'cidr = "192.168.0.0/17"'),
                           block('host_network "bridge"', 'interface = "docker0"'),
                           block('host_network "absent"', 'cidr = "192.168.128.0/17"'))
        self.assertEqual(found.values("address.inside", "address.bridge", "address.absent", "address.default"),
                         ["192.168.7.7", "172.17.42.1", None, "10.240.0.7"])
        self.assertIn('"absent"', " ".join(found.warnings))

    def test_the_default_host_network_replaces_network_interface_only_if_it_says_where_it_is(self):
        for line, address, why in [('cidr = "172.17.0.0/16"', "172.17.42.1", "host_network"),
                                   ('reserved_ports = "22"', "127.0.0.1", "network_interface")]:
            found = self.probe(CLOUD, 'network_interface = "lo"', block('host_network "default"', line))
            self.assert_chooses(found, address, why)

    def test_a_link_without_a_speed_gets_a_default(self):
        speed = self.cluster.dir / "root/sys/class/net/ens4v1/speed"
        speed.parent.mkdir(parents=True)
        for text, expected in (("-1\n", "1000"), ("0\n", "1000"), ("4294967295\n", "1000"), ("", "1000"),
                               ("25000\n", "25000")):
            speed.write_text(text)
            found = self.probe(CLOUD, block("options", f'"fingerprint.root" = "{self.cluster.dir}/root"'))
            self.assertEqual(found.values("network.speed"), [expected])

    def test_an_address_that_arrives_late_starts_the_work_that_waits(self):
        self.cluster.write("agent.hcl", f'data_dir = "{self.cluster.dir}/data"\n' + block("server", "enabled = true")
                           + block("client", "enabled = true")
                           + block('plugin "raw_exec"', block("config", "enabled = true")))
        self.cluster.write("job.hcl", block('job "web"', 'type = "batch"', block(
            'group "g"', block("network", 'port "http" {}'), block('task "t"', 'driver = "raw_exec"', block(
                "config", 'command = "/bin/sh"', f'args = ["-c", "echo $NOMAD_IP_http > {self.cluster.dir}/ip"]')))))
        said = self.in_namespace(IDLE_BRIDGE + f"""
            unset ORCH_ADDR; mkfifo ip
            {ORCH} agent -config agent.hcl > agent.log 2>&1 &
            trap "kill $!; wait" EXIT
            until {ORCH} node status 2> /dev/null | grep -q ready; do sleep 0.05; done
            {ORCH} job run -detach job.hcl; {ORCH} job why web
            link wan; ip addr add 10.1.0.2/24 dev wan
            cat ip""")
        self.assertRegex(said, r"network probe failed.*network_interface")
        self.assertEqual(said.split()[-1], "10.1.0.2")
