"""Mutual TLS on the three ports, and what each kind of certificate and each node may do."""

import json
import shutil
import signal
import socket
import ssl
import uuid
from pathlib import Path

import wire
from certificates import Authority
from harness import CLIENT_CONFIG, HOST, SERVER_CONFIG, ClusterTest, job, until
from servers import SERVER, ServersTest, leader_of, raft_address, store
from support import FOREVER


class Secured:
    def setUp(self):
        super().setUp()
        self.authority = Authority(self.cluster)
        self.authority.secure(self.cluster)

    def connect(self, port, context):
        connection = socket.create_connection((HOST, port), timeout=60)
        connection = context.wrap_socket(connection, server_hostname="localhost") if context else connection
        self.addCleanup(connection.close)
        return connection

    def exchange(self, port, context, request):
        """All that comes back, which is nothing if the handshake fails."""
        try:
            connection = self.connect(port, context)
            connection.sendall(request)
        except (ssl.SSLError, ConnectionError):
            return b""
        return wire.read_all(connection)


class ThreeServers(Secured, ServersTest):
    def add(self, others, expect=3):
        config = SERVER.format(expect=expect, others=json.dumps([raft_address(each) for each in others]))
        return self.cluster.add("server", self.authority.block("server") + config)

    def test_a_cluster_runs_tasks_streams_and_fails_over(self):
        leader, follower, other = self.three()
        client = self.cluster.client([follower], top=self.authority.block("client"))
        client.api("/v1/jobs", job("web", f"head -c 900000 /dev/zero | tr '\\0' x; {FOREVER}", kind="service"))
        alloc = until("it runs", lambda: follower.allocs("web", "running"))[0]["ID"]
        until("the whole log arrives", lambda: other.cli("alloc", "logs", alloc) == "x" * 900000)
        text = "0123456789\n" * 100000
        named = {"ORCH_TLS_SERVER_NAME": "server.global.nomad"}
        self.assertEqual(follower.cli("alloc", "exec", alloc, "cat", stdin=text, env=named), text)
        # By this, Nomad's command line chooses how to reach a node for its logs.
        self.assertTrue(other.api(f"/v1/node/{other.allocs('web')[0]['NodeID']}")["TLSEnabled"])
        leader.cli("var", "put", "app/db", "password=sesame")

        leader.kill()
        until("another leads", lambda: leader_of([follower, other]))
        until("a write succeeds", lambda: client.api("/v1/jobs", job("after", "true")))
        until("it completes", lambda: other.allocs("after", "complete"))
        self.assertIn("sesame", other.cli("var", "get", "app/db"))
        leader.start()
        until("the old leader catches up", lambda: leader.api("/v1/job/after?stale"))


class OneServer(Secured, ClusterTest):
    REQUEST = b"GET /v1/status/leader HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"

    def server(self, top=""):
        return self.cluster.server(top=self.authority.block("server") + top)

    def test_the_api_wants_a_certificate_of_the_authority(self):
        server = self.server()
        port = server.ports[0]
        stranger = Authority(self.cluster, "stranger")
        for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            contexts = [self.authority.context("cli"), self.authority.context(None),
                        stranger.context("server", trusting=self.authority)]
            for context in contexts:
                context.maximum_version = version
            self.assertEqual([self.exchange(port, context, self.REQUEST)[:12] for context in contexts],
                             [b"HTTP/1.1 200", b"", b""])
        self.assertIn(b"use an https:// address", self.exchange(port, None, self.REQUEST))
        anonymous = {"ORCH_CLIENT_CERT": "", "ORCH_CLIENT_KEY": ""}
        self.assertIn("-client-cert", server.cli("status", status=1, env=anonymous))
        self.assertIn("certificate", server.cli("status", "-ca-cert", stranger.ca, status=1))
        self.assertIn("certificate", server.cli("status", "-tls-server-name", "client.global.nomad", status=1))

    def test_the_command_line_needs_no_libcurl_for_https_unless_the_handshake_fails(self):
        server = self.server()
        body = job("large", "true", Meta={"padding": "x" * 500_000})
        self.cluster.write("large.json", json.dumps(body))
        traced = {"LD_DEBUG": "files"}
        self.assertNotIn("libcurl", server.cli("job", "run", "-detach", "-json", "large.json", env=traced))
        self.assertEqual(json.loads(server.cli("job", "inspect", "large"))["Job"]["Meta"], body["Job"]["Meta"])
        certificate, key = Authority(self.cluster, "stranger").pair("cli")
        said = server.cli("job", "run", "-detach", "-json", "large.json", status=1,
                          env={**traced, "ORCH_CLIENT_CERT": certificate, "ORCH_CLIENT_KEY": key})
        self.assertIn("libcurl", said)

    def test_only_a_server_reaches_raft_and_what_servers_tell_each_other(self):
        server = self.server()
        stranger = Authority(self.cluster, "stranger").context("server", trusting=self.authority)
        as_server, as_client = self.authority.context("server"), self.authority.context("client")
        outsiders = [self.authority.context("cli"), self.authority.context(None), stranger, None]

        self.assertIn(server.rpc_address.encode(), self.exchange(server.ports[2], as_server, wire.RAFT_ENQUIRY))
        for context in [as_client, *outsiders]:
            self.assertNotIn(b"orch", self.exchange(server.ports[2], context, wire.RAFT_ENQUIRY))
        self.assertIn("the certificate is not a server's", server.log.read_text())
        for context in outsiders:
            with self.assertRaises((ConnectionError, ssl.SSLError)):
                wire.Caller(self.connect(server.ports[1], context))

        greeting = {1: {1: 7}, 2: "global"}
        node = wire.Caller(self.connect(server.ports[1], as_client))
        self.assertRaisesRegex(wire.Refusal, "only a server's", node.call, wire.GREET_SERVER, greeting)
        self.assertRaisesRegex(wire.Refusal, "only a server's", node.call, wire.OPEN_CHANNEL, b"server x")
        peer = wire.Caller(self.connect(server.ports[1], as_server))
        self.assertEqual(len(peer.call(wire.OPEN_CHANNEL, b"server x")), 16)

    def test_a_client_does_not_take_another_client_for_its_server(self):
        with socket.create_server((HOST, 0)) as listener:
            listener.settimeout(60)
            config = CLIENT_CONFIG.format(servers=json.dumps([f"{HOST}:{listener.getsockname()[1]}"]), extra="")
            client = self.cluster.add("client", self.authority.block("client") + config)
            impostor = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            impostor.load_cert_chain(*self.authority.pair("client"))
            with self.assertRaises((ssl.SSLError, ConnectionError)):
                impostor.wrap_socket(listener.accept()[0], server_side=True).close()
        until("it says why", lambda: "lacks the name server.global.nomad" in client.log.read_text())

    def test_an_agent_does_not_start_with_the_wrong_certificate(self):
        block, (key, other_key) = self.authority.block("server"), [self.authority.pair(r)[1] for r in ("server", "cli")]
        stranger = Authority(self.cluster, "stranger")
        for config, reason in [(self.authority.block("client"), "lacks the name server.global.nomad"),
                               (block + 'region = "eu"', "lacks the name server.eu.nomad"),
                               (block.replace(key, other_key), "do not match"),
                               (block.replace(self.authority.ca, stranger.ca), "not signed by an authority"),
                               (block.replace(self.authority.ca, key), "holds no certificate"),
                               (block.replace("http = true", ""), "needs tls.http")]:
            path = self.cluster.write("a.hcl", f'data_dir = "{self.cluster.dir}/a"\n{config}\n'
                                      + SERVER_CONFIG.format(extra=""))
            self.assertIn(reason, self.cluster.cli("config", "validate", path, status=1))

    def test_a_hangup_reloads_the_certificates_unless_they_are_wrong(self):
        server, new = self.server(), Authority(self.cluster, "new")
        old_context, waiting = self.authority.context("cli"), self.connect(server.ports[0], self.cluster.tls)
        shutil.copy(new.pair("server")[0], self.authority.dir)
        server.process.send_signal(signal.SIGHUP)
        until("it declines", lambda: "not reloading" in server.log.read_text())
        self.assertIn(b"200 OK", self.exchange(server.ports[0], old_context, self.REQUEST))

        shutil.copytree(new.dir, self.authority.dir, dirs_exist_ok=True)
        server.process.send_signal(signal.SIGHUP)
        until("it reloads", lambda: "certificates reloaded" in server.log.read_text())
        self.assertIn(b"200 OK", self.exchange(server.ports[0], new.context("cli"), self.REQUEST))
        self.assertEqual(self.exchange(server.ports[0], old_context, self.REQUEST), b"")
        self.assertIn(b"orch", self.exchange(server.ports[2], new.context("server"), wire.RAFT_ENQUIRY))
        wire.Caller(self.connect(server.ports[1], new.context("client")))
        waiting.sendall(self.REQUEST)
        self.assertIn(b"200 OK", wire.read_all(waiting))

    def test_handshakes_that_stall_or_break_off_keep_nobody_out(self):
        server = self.server('limits { https_handshake_timeout = "2s" }\n')
        stalled = [self.connect(port, None) for port in server.ports for _ in range(5)]
        for connection in stalled:
            connection.sendall(b"\x16\x03\x01")
        as_server = self.authority.context("server")
        for port in server.ports * 30:
            self.connect(port, as_server).close()
        store(server, "served")
        wire.Caller(self.connect(server.ports[1], as_server))
        self.assertEqual(wire.read_all(stalled[0]), b"")

    def test_a_node_sees_and_updates_only_its_own_allocations(self):
        server = self.server()
        owner = self.cluster.client([server], top=self.authority.block("client"))
        server.cli("var", "put", "nomad/jobs/payroll", "password=sesame")
        server.api("/v1/jobs", job("payroll", FOREVER, kind="service"))
        alloc = uuid.UUID(until("it runs", lambda: server.allocs("payroll", "running"))[0]["ID"])
        other = self.cluster.client([server], top=self.authority.block("client"))
        own, foreign = [{number: uuid.UUID((each.data_dir / "client" / name).read_text())
                         for number, name in [(1, "client-id"), (2, "secret-id")]} for each in (owner, other)]
        caller = wire.Caller(self.connect(server.ports[1], self.authority.context("client")))
        own_instance, foreign_instance = [
            uuid.UUID(server.api(f"/v1/node/{node}")["Attributes"]["unique.orch.instance"])
            for node in (own[1], foreign[1])]
        query = {3: [{1: alloc, 2: "t", 4: "nomad/jobs/payroll"}]}
        failure = {3: [{1: alloc, 2: 1 << 62, 3: 4}]}

        for method, rest in [(wire.HEARTBEAT, {}), (wire.PULL, {}), (wire.WATCH, query), (wire.REPORT, failure)]:
            self.assertRaisesRegex(wire.Refusal, "another secret", caller.call, method, {**foreign, 1: own[1], **rest})
        self.assertNotIn(b"payroll", caller.call(wire.PULL, {**foreign, 8: foreign_instance}))
        self.assertNotIn(b"sesame", caller.call(wire.WATCH, {**foreign, **query}))
        caller.call(wire.REPORT, {**foreign, **failure, 4: foreign_instance})
        self.assertEqual(server.api(f"/v1/allocation/{alloc}")["ClientStatus"], "running")
        self.assertNotIn(str(own[2]), json.dumps([server.api(f"/v1/node/{own[1]}"), server.api("/v1/nodes")]))

        for method, rest in [(wire.HEARTBEAT, {}), (wire.PULL, {}), (wire.REPORT, failure)]:
            self.assertRaisesRegex(wire.Refusal, "another agent has registered", caller.call, method, {**own, **rest})
        self.assertIn(b"payroll", caller.call(wire.PULL, {**own, 8: own_instance}))
        self.assertIn(b"sesame", caller.call(wire.WATCH, {**own, **query}))
        caller.call(wire.REPORT, {**own, **failure, 4: own_instance})
        self.assertNotEqual(server.api(f"/v1/allocation/{alloc}")["ClientStatus"], "running")

    def test_a_node_is_not_shown_the_token_of_whoever_asks_it(self):
        server = self.server()
        client = self.cluster.client([server], top=self.authority.block("client"))
        node, secret = [(client.data_dir / "client" / name).read_text().strip() for name in ("client-id", "secret-id")]
        client.stop()
        for role, is_shown in (("client", False), ("server", True)):
            caller = wire.Caller(self.connect(server.ports[1], self.authority.context(role)))
            channel = caller.call(wire.OPEN_CHANNEL, f"{node} {secret}".encode())
            self.connect(server.ports[0], self.cluster.tls).sendall(
                f"GET /v1/client/stats?node_id={node} HTTP/1.1\r\nHost: localhost\r\nAccept: plain\r\n"
                "x-nomad-token: first\r\nAuthorization: Bearer second\r\nCookie: third\r\n\r\n".encode())
            relayed = caller.call(wire.PULL_CHANNEL, channel)
            self.assertEqual([word in relayed for word in (b"plain", b"first", b"second", b"third")],
                             [True, is_shown, is_shown, is_shown])


class Certificates(ClusterTest):
    def test_files_have_the_usual_names_and_are_never_replaced(self):
        cli = self.cluster.cli
        self.assertIn("nomad-agent-ca.pem", cli("tls", "cert", "create", "-cli", status=1))
        cli("tls", "ca", "create", "-name-constraint", "-additional-domain", "shop.test", "-organization", "Shop")
        self.assertIn("already exists", cli("tls", "ca", "create", status=1))
        self.assertRegex(cli("tls", "ca", "info", "nomad-agent-ca.pem"), r"(?s)O=Shop.*shop.test, nomad, localhost")
        for flags, reason in [([], "exactly one"), (["-cli", "-server"], "exactly one"), (["-cli", "-days=0"], "-days"),
                              (["-cli", "-region=../x"], "-region"), (["-cli", "-additional-ipaddress=x"], "an IP")]:
            self.assertIn(reason, cli("tls", "cert", "create", *flags, status=1))
        cli("tls", "cert", "create", "-server", "-region", "eu", "-additional-dnsname", "a.shop.test",
            "-additional-ipaddress", "fd00::1")
        self.assertRegex(cli("tls", "cert", "info", "eu-server-nomad.pem"),
                         r"a.shop.test, server.eu.nomad, localhost\n.*fd00::1, 127.0.0.1")
        self.assertEqual({each.name: each.stat().st_mode & 0o777 for each in Path(self.cluster.dir).glob("*.pem")},
                         {"nomad-agent-ca.pem": 0o644, "nomad-agent-ca-key.pem": 0o600,
                          "eu-server-nomad.pem": 0o644, "eu-server-nomad-key.pem": 0o600})
