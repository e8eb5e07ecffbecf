"""Past a limit comes a clear refusal, while others are served; and a caller that leaves frees what it held."""

import json
import os
import re
import resource
import socket
import struct
from pathlib import Path

import wire
from certificates import Authority
from harness import CLIENT_CONFIG, HOST, ClusterTest, free_port, job, until
from servers import SERVER

# Another address of the loopback than the one that the harness calls from.
ELSEWHERE = "127.0.0.9"


def request(target, *headers, method="GET"):
    return "\r\n".join([f"{method} {target} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


class Limits(ClusterTest):
    tls = ""

    def server(self, *limits, top=""):
        return self.cluster.server(top=self.tls + top + "limits {\n" + "\n".join(limits) + "\n}\n")

    def connect(self, port, sending=b"", plain=False):
        connection = socket.create_connection((HOST, port), timeout=60, source_address=(ELSEWHERE, 0))
        if self.tls and not plain:
            connection = self.authority.context("server").wrap_socket(connection, server_hostname="localhost")
        self.addCleanup(connection.close)
        connection.sendall(sending)
        return connection

    def ask(self, server, message):
        with self.connect(server.ports[0], message) as connection:
            return wire.read_all(connection)

    def test_one_address_has_only_so_many_api_connections(self):
        server = self.server("http_max_conns_per_client = 5")
        parked = [self.connect(server.ports[0], request("/v1/jobs?index=999999")) for _ in range(5)]
        leader = request("/v1/status/leader", "Connection: close")
        self.assertRegex(self.ask(server, leader), rb"(?s)HTTP/1.1 429.*http_max_conns_per_client allows 5")
        self.assertEqual(server.api("/v1/jobs"), [])
        parked[0].close()
        until("there is room again", lambda: b"200 OK" in self.ask(server, leader))

    def test_one_address_has_only_so_many_rpc_connections(self):
        server = self.server("rpc_max_conns_per_client = 3")
        held = [wire.Caller(self.connect(server.ports[1])) for _ in range(3)]
        with self.connect(server.ports[1]) as extra:
            self.assertRaisesRegex(wire.Refusal, "rpc_max_conns_per_client is 3", wire.Caller, extra)
        held[0].connection.close()

        def has_room():
            with self.connect(server.ports[1]) as connection:
                try:
                    return wire.Caller(connection)
                except wire.Refusal:
                    return False
        until("there is room again", has_room)

    def test_slow_writers_are_cut_off_and_a_parked_query_is_not(self):
        server = self.server('http_request_timeout = "1s"', 'rpc_handshake_timeout = "1s"')
        index = server.open("/v1/jobs").headers["X-Nomad-Index"]
        parked = self.connect(server.ports[0], request(f"/v1/jobs?index={index}", "Connection: close"))
        silent = self.connect(server.ports[0])
        head = self.connect(server.ports[0], request("/v1/jobs")[:-2])
        body = self.connect(server.ports[0], request("/v1/jobs", "Content-Length: 9", method="PUT") + b"{")
        mute = wire.Caller(self.connect(server.ports[1]), hello=False)
        self.assertEqual([wire.read_all(each)[:12] for each in (silent, mute.connection, head, body)],
                         [b"", b"", b"HTTP/1.1 408", b"HTTP/1.1 408"])
        server.api("/v1/jobs", job("news", "true"))
        self.assertIn(b"news", wire.read_all(parked))

    def test_what_is_too_large_is_refused_before_it_is_read(self):
        server = self.server()
        huge = request("/v1/jobs", f"Content-Length: {33 << 20}", "Expect: 100-continue", method="PUT")
        self.assertRegex(self.ask(server, huge), rb"(?s)HTTP/1.1 413.*at most 33554432 bytes")
        caller = wire.Caller(self.connect(server.ports[1]))
        caller.connection.sendall(struct.pack(">Q", 65 << 20))
        self.assertEqual(wire.read_all(caller.connection), b"")
        self.assertEqual(server.api("/v1/jobs"), [])

    def test_callers_that_leave_free_their_sockets(self):
        dns = free_port()
        server = self.server(top=f"ports {{ dns = {dns} }}\n")

        def sockets():
            """Only those, since the log opens its files when it likes."""
            links = [os.readlink(each) for each in Path(f"/proc/{server.process.pid}/fd").iterdir()]
            return sum(link.startswith("socket:") for link in links)
        before = until("it has its sockets", sockets)
        beginnings = [request("/v1/jobs?index=999999"), request("/v1/event/stream"), b"GET /v1",
                      request("/v1/jobs", "Content-Length: 9", method="PUT") + b"{"]
        held = [self.connect(server.ports[0], each) for each in beginnings * 10]
        held += [self.connect(port, b"\0") for port in server.ports[1:] * 10]
        held += [self.connect(dns, b"\0", plain=True) for _ in range(10)]
        until("it holds them", lambda: sockets() >= before + 50)
        for connection in held:
            connection.close()
        until("it has let go", lambda: sockets() <= before)


class DnsLimits(ClusterTest):
    def test_queries_past_the_limit_are_refused(self):
        # With no server to ask, each query waits.
        port, nobody = free_port(), json.dumps([f"{HOST}:{free_port()}"])
        self.cluster.add("client", f"ports {{ dns = {port} }}\n" + CLIENT_CONFIG.format(servers=nobody, extra=""))
        with socket.socket(type=socket.SOCK_DGRAM) as asker:
            asker.setblocking(False)

            def is_refused():
                for _ in range(100):
                    asker.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\3web\7service\6consul\0\0\1\0\1", (HOST, port))
                while asker.recv(512)[3] & 15 != 5:
                    pass
                return True
            until("one is refused", is_refused)


class Descriptors(ClusterTest):
    def test_with_none_left_each_port_rests_and_later_serves_who_waited(self):
        # Without peers it writes nothing, and so needs no descriptor for a file.
        dns = free_port()
        server = self.cluster.add("server", f"ports {{ dns = {dns} }}\n" + SERVER.format(expect=3, others="[]"))
        server.wait_for("it answers", lambda: server.api("/v1/agent/self"))
        pid, (http, _, raft) = server.process.pid, server.ports
        query = b"\0\1\0\0\0\1\0\0\0\0\0\0\x087f000001\4addr\4orch\0\0\1\0\1"

        def sleeps():
            return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

        for port, message, answer in [(http, request("/v1/agent/self", "Connection: close"), b"200 OK"),
                                      (dns, struct.pack(">H", len(query)) + query, b"\x7f\0\0\1"),
                                      (raft, b"", b"")]:
            with self.subTest(message):
                limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
                resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
                with socket.create_connection((HOST, port), timeout=60) as connection:
                    try:
                        connection.sendall(message)
                        before = sleeps()
                        until("the loop sleeps", lambda: sleeps() > before + 5)
                    finally:
                        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
                    if not answer:
                        connection.shutdown(socket.SHUT_WR)
                    self.assertIn(answer, connection.recv(4096))


class LimitsWithTls(Limits):
    def setUp(self):
        super().setUp()
        self.authority = Authority(self.cluster)
        self.authority.secure(self.cluster)
        self.tls = self.authority.block("server")
