"""The DNS listener, as dig sees it."""

import contextlib
import json
import re
import shutil
import socket
import socketserver
import struct
import subprocess
import threading

from consul import instance
from harness import HOST, ClusterTest, free_port, require, until
from support import FOREVER, block, group, submit, task
from web import check


class Resolver(socketserver.BaseRequestHandler):
    """It knows only names that begin with `db`. Over UDP, a reply with another id comes before the true one."""

    def handle(self):
        over_udp = isinstance(self.request, tuple)
        with contextlib.nullcontext() if over_udp else self.request.makefile("rb") as stream:
            query = self.request[0] if over_udp else stream.read(int.from_bytes(stream.read(2), "big"))
        question, is_known = query[12:query.index(0, 12) + 5], query[12:15] == b"\2db"
        reply = (struct.pack(">5H", 0x8180 if is_known else 0x8183, 1, is_known, 0, 0) + question
                 + struct.pack(">3HIH4B", 0xc00c, 1, 1, 60, 4, 192, 0, 2, 7) * is_known)
        if over_udp:
            self.request[1].sendto(bytes([query[0] ^ 1, query[1]]) + reply[:-1] + b"\6", self.client_address)
            self.request[1].sendto(query[:2] + reply, self.client_address)
        else:
            self.request.sendall(struct.pack(">H", len(reply) + 2) + query[:2] + reply)


class Dns(ClusterTest):
    def setUp(self):
        require(shutil.which("dig"), "there is no dig")
        super().setUp()
        self.server_port, self.port = free_port(), free_port()
        self.server = self.cluster.server(top=block("ports", f"dns = {self.server_port}"))
        self.client = self.cluster.client([self.server], top=block("ports", f"dns = {self.port}"))

    def dig(self, *args, port=None):
        output = subprocess.run(["dig", "-r", f"@{HOST}", "-p", str(port or self.port), "+time=30", *args], check=True,
                                text=True, capture_output=True).stdout
        self.assertNotIn("malformed", output)
        return output

    def short(self, *args, port=None):
        return sorted(self.dig("+short", *args, port=port).splitlines())

    def status(self, *args):
        return re.search(r"status: (\w+)", self.dig(*args))[1]

    def test_healthy_instances_are_found_by_name_tag_and_place(self):
        sick = self.cluster.dir / "sick"
        script = check("script", 'command = "/bin/sh"', f'args = ["-c", "test ! -e {sick} || exit 2"]')
        submit(self.server, "web", group(
            instance("Web", "10.0.0.1", 81, 'tags = ["v1.2"]'), instance("web", "10.0.0.1", 82),
            instance("web", "10.0.0.2", 83, script, block("weights", "passing = 7")),
            instance("web", "fd00::1", 84, 'tags = ["six"]'), instance("db", "db.example", 5432), task(FOREVER)))
        until("all are found", lambda: self.short("web.service.consul") == ["10.0.0.1", "10.0.0.2"])
        self.assertEqual(self.short("wEB.Service.ORCH", "+tcp", port=self.server_port), ["10.0.0.1", "10.0.0.2"])
        self.assertEqual(self.short("web.service.dc1.consul", "AAAA"), ["fd00::1"])
        self.assertEqual(self.short("v1.2.web.service.default.ns.dc1.dc.consul"), ["10.0.0.1"])
        self.assertEqual(self.short("_web._tcp.service.orch", "SRV"), [
            "1 1 81 0a000001.addr.orch.", "1 1 82 0a000001.addr.orch.", f"1 1 84 fd00{1:028}.addr.orch.",
            "1 7 83 0a000002.addr.orch."])
        self.assertRegex(self.dig("_web._six.service.orch", "SRV"),
                         r"ADDITIONAL SECTION:\n\w+.addr.orch.\s.*AAAA\sfd00::1")
        self.assertEqual(self.short("0a000002.addr.orch"), ["10.0.0.2"])
        self.assertEqual(self.short("db.service.consul"), ["db.example."])
        self.assertEqual(self.short("db.service.consul", "SRV"), ["1 1 5432 db.example."])
        for name, status in [("none.service.consul", "NXDOMAIN"), ("seven.web.service.consul", "NXDOMAIN"),
                             ("web.service.dc2.consul", "NXDOMAIN"), ("web.service.other.ns.consul", "NXDOMAIN"),
                             ("six.web.service.consul", "NOERROR"), ("service.consul", "NOERROR"),
                             ("example.test", "REFUSED")]:
            self.assertEqual((name, self.status(name), self.short(name)), (name, status, []))
        sick.touch()
        until("the sick one is left out", lambda: self.short("web.service.consul") == ["10.0.0.1"])
        self.server.stop()
        self.assertEqual(self.status("web.service.consul"), "SERVFAIL")

    def test_agents_have_names_and_an_alias_within_the_zone_is_followed(self):
        dotted = self.cluster.add("client", f'name = "Web.Example"\ndatacenter = "east"\nclient {{ enabled = true\n'
                                  f'servers = ["{self.server.rpc_address}"]\nnetwork_interface = "lo" }}\n')
        until("it is found", lambda: self.short("web.example.node.consul") == [HOST])
        for name in (f"{self.server.name}.node.orch", f"{self.client.name}.node.dc1.consul", "nomad.service.consul",
                     "web.example.node.east.dc.consul", "http.nomad-client.service.consul"):
            self.assertEqual((name, self.short(name)), (name, [HOST]))
        for name, ports in [("_nomad._rpc.service", self.server.ports[1:2]), ("nomad.service", self.server.ports),
                            ("nomad-client.service.east", dotted.ports[:1])]:
            self.assertEqual(sorted(int(line.split()[2]) for line in self.short(f"{name}.orch", "SRV")), sorted(ports))
        for name in ("none.node.consul", "web.example.node.dc1.consul", "consul.service.consul"):
            self.assertEqual((name, self.status(name)), (name, "NXDOMAIN"))
        submit(self.server, "aliases", group(
            instance("a", "b.service.consul", 1), instance("b", "c.service.orch.", 2), instance("c", "10.0.0.3", 3),
            instance("here", f"{self.client.name}.node.consul", 4), instance("loop", "loop.service.consul", 5),
            task(FOREVER)))
        until("the chain is whole", lambda: self.dig("+short", "a.service.consul").split() ==
              ["b.service.consul.", "c.service.orch.", "10.0.0.3"])
        self.assertRegex(self.dig("here.service.consul", "SRV"), rf"ADDITIONAL SECTION:\n\w+.node.consul.\s.*A\s{HOST}")
        self.assertEqual(set(self.short("loop.service.consul")), {"loop.service.consul."})

    def test_other_names_go_to_the_first_recursor_that_answers(self):
        port, closed = free_port(), free_port()
        for kind in (socketserver.UDPServer, socketserver.TCPServer):
            resolver = kind((HOST, port), Resolver)
            threading.Thread(target=resolver.serve_forever, args=(0.01,), daemon=True).start()
            self.addCleanup(resolver.server_close)
            self.addCleanup(resolver.shutdown)
        submit(self.server, "db", group(instance("db", "db.example", 5432), task(FOREVER)))
        # The server refuses them, having no recursors of its own.
        recursors = [f"{HOST}:{each}" for each in (closed, self.server_port, port)]
        self.port = free_port()
        self.cluster.client([self.server], top=f"recursors = {json.dumps(recursors)}\nports {{ dns = {self.port} }}\n")
        for transport in ("+notcp", "+tcp"):
            until("it is passed on", lambda: self.short("db.example", transport) == ["192.0.2.7"])
            until("an alias gets its address",
                  lambda: self.short("db.service.consul", transport) == ["192.0.2.7", "db.example."])
            until("so is an absence", lambda: self.status("none.example", transport) == "NXDOMAIN")
        self.assertRegex(self.dig("nomad.service.consul"), r"flags: qr (aa )?rd ra;")
        for value, words in [('"resolver.example"', "is not an IP address"), (f'"{HOST}:8600"', "this agent itself")]:
            config = self.cluster.write("bad.hcl",
                                        f'recursors = [{value}]\nports {{ dns = 8600 }}\nbind_addr = "{HOST}"')
            self.assertIn(words, self.cluster.cli("agent", "-dev", "-validate", "-config", config, status=1))

    def test_a_long_answer_is_cut_for_udp_and_whole_over_tcp(self):
        many = [instance("many", f"10.0.{n // 200}.{n % 200}", n + 1, f'tags = ["{"x" * 500}"]') for n in range(600)]
        submit(self.server, "many", group(*many, task(FOREVER)))
        until("all are found", lambda: len(self.short("many.service.orch")) == 600, step=0.1)
        self.assertRegex(self.dig("many.service.orch", "+noedns", "+ignore"), r"flags: qr aa tc .* ANSWER: 29,")

    def test_a_huge_service_gives_a_random_part_of_the_instances_that_are_asked_for(self):
        many = [instance("many", f"10.0.{n // 200}.{n % 200}", 1) for n in range(1100)]
        rare = instance("many", "10.1.0.0", 1, 'tags = ["A+`b", "\u00e9"]')
        submit(self.server, "many", group(*many, rare, task(FOREVER)))
        until("some are found", lambda: self.short("many.service.orch"), step=0.1)
        first, second = self.short("many.service.orch"), self.short("many.service.orch")
        self.assertEqual((len(set(first)), len(set(second)), first == second), (1000, 1000, False))
        for tag in ("a+`B", r"\195\169"):
            self.assertEqual(self.short("+noidnin", f"{tag}.many.service.DC1.orch"), ["10.1.0.0"])
        for tag in ("aa`b", "a+", r"\255", r"\092Q"):
            self.assertEqual(self.status("+noidnin", f"{tag}.many.service.orch"), "NXDOMAIN")

    def test_nonsense_is_refused_and_queries_may_share_a_connection(self):
        head = struct.pack(">6H", 7, 0, 1, 0, 0, 0)
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.settimeout(60)
            for scrap in (b"", b"\0", head[:2] + b"\x80" + head[3:], head + b"\xc0\x0c\0\1\0\1"):
                udp.sendto(scrap, (HOST, self.port))
            self.assertEqual(udp.recv(512), struct.pack(">6H", 7, 0x8001, 0, 0, 0, 0))
        query = head + b"\x08" + b"7f000001\4addr\4orch\0\0\1\0\1"
        with socket.create_connection((HOST, self.port), 60) as tcp, tcp.makefile("rb") as answers:
            tcp.sendall((struct.pack(">H", len(query)) + query) * 3)
            for _ in range(3):
                self.assertEqual(answers.read(int.from_bytes(answers.read(2), "big"))[-4:], b"\x7f\0\0\1")
