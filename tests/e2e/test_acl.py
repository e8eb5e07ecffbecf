"""Who may do what once ACLs are on, whichever agent is asked."""

import contextlib
import hmac
import http.client
import json
import re
import socket
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from harness import HOST, ROOT, ApiError, ClusterTest, free_port, job, until
from servers import SERVER, raft_address
from support import (FOREVER, IDLE, block, ended, group, http_status, node_id, running, status_with, submit, task,
                     written)

ACLS = block("acl", "enabled = true", 'token_min_expiration_ttl = "1ms"')
PUBLIC_WRITES = {"/v1/acl/bootstrap", "/v1/acl/login", "/v1/acl/oidc/auth-url", "/v1/acl/oidc/complete-auth",
                 "/v1/acl/token/onetime/exchange"}
PUBLIC = {"/v1/agent/health", "/v1/status/leader", "/v1/status/peers", "/v1/regions", "/v1/metrics",
          "/v1/acl/auth-methods", "/v1/cluster/authority", "/v1/agent/version", *PUBLIC_WRITES}
EVERYTHING = ('policy = "write"', 'capabilities = ["alloc-node-exec"]',
              block("variables", block('path "*"', 'capabilities = ["read", "write", "destroy"]')))


def routes():
    """Each row of the table of routes under /v1, as method, path and permission."""
    source = "".join(path.read_text() for path in (ROOT / "core/api").rglob("*.c"))
    rows = re.findall(r'\{"(GET|PUT|DELETE)",\s+"(/[^"]*)",\s+ON_\w+,\s+"([^"]*)"',
                      source.replace("API_SNAPSHOT_PATH", '"/v1/operator/snapshot"')
                      .replace("API_ACTION_PATH", '"/v1/job/*/action"'))
    assert len(rows) == len(re.findall(r'\{"(?:GET|PUT|DELETE)",', source)) > 100
    return [row for row in rows if row[1].startswith("/v1/")]


@contextlib.contextmanager
def holding(agent, secret):
    before, agent.token = agent.token, secret
    try:
        yield
    finally:
        agent.token = before


def rest_of(stream):
    """What comes until a stream ends, cleanly or not."""
    with stream:
        try:
            return stream.read()
        except http.client.IncompleteRead as cut:
            return cut.partial
        except ConnectionResetError:
            return b""


class Guarded(ClusterTest):
    def start(self, top=""):
        self.server = self.cluster.server(top=ACLS + top)
        self.server.token = json.loads(self.server.cli("acl", "bootstrap", "-json"))["SecretID"]
        return self.server

    def add_client(self, server=None, top=""):
        client = self.cluster.client([server or self.server], top=ACLS + top)
        client.token = self.server.token
        return client

    def policy(self, name, *rules, flags=()):
        self.server.cli("acl", "policy", "apply", *flags, name, "-", stdin="".join(rules))

    def token(self, *rules, flags=()):
        name = uuid.uuid4().hex
        self.policy(name, *rules)
        return json.loads(self.server.cli("acl", "token", "create", "-json", "-policy", name, *flags))


class Routes(Guarded):
    def test_every_route_refuses_no_token_a_wrong_one_and_one_from_another_namespace(self):
        server, client = self.start(), self.add_client()
        server.cli("namespace", "apply", "other")
        submit(server, "web", group(block("scaling", "max = 2"), task(FOREVER)))
        [alloc] = running(server, "web")
        outsider = self.token(block('namespace "other"', *EVERYTHING))["SecretID"]
        deployment = server.api("/v1/job/web/deployment")["ID"]
        by_id = {"allocation": alloc["ID"], "fs": alloc["ID"], "evaluation": alloc["EvalID"], "deployment": deployment,
                 "scaling/policy": server.api("/v1/scaling/policies")[0]["ID"]}
        # These are for anyone with a token, and show only what it may see.
        filtered = {("PUT", f"/v1/{path}") for path in ("search", "search/fuzzy", "acl/token/onetime")}
        filtered |= {("GET", f"/v1/{path}") for path in (
            "namespaces", "node/pools", "acl/policies", "acl/policy/self", "acl/roles", "acl/token/self",
            "consul/catalog/nodes", "consul/catalog/node/*")}
        self.assertEqual({path for _, path, permission in routes() if not permission}, PUBLIC)
        for agent in (server, client):
            for method, path, _ in routes():
                found = [each for word, each in by_id.items() if f"/{word}/" in path and "/job/" not in path]
                # Naming its own namespace does not make another's object the outsider's.
                target = path.replace("*", found[0] if found else "default" if "/namespace/" in path else "web")
                target += "?namespace=" + ("other" if found else "default")
                if path.endswith("/action"):
                    target = f"/v1/job/web/action?namespace=other&allocID={alloc['ID']}"
                body = {"Text": "web"} if path.endswith("/fuzzy") else {} if method == "PUT" else None
                for secret in () if path in PUBLIC else ("", str(uuid.uuid4()), outsider):
                    with self.subTest(agent=agent.name, method=method, path=target, secret=secret), \
                            holding(agent, secret):
                        self.assertEqual(http_status(agent, target, body, method),
                                         200 if secret == outsider and (method, path) in filtered else 403)
        self.assertEqual([each["ID"] for each in running(server, "web")], [alloc["ID"]])

    def test_lists_search_and_bodies_keep_to_the_tokens_namespaces(self):
        server, _ = self.start(), self.add_client()
        for name in ("team-a", "team-secret"):
            server.cli("namespace", "apply", name)
            service = {"Services": [{"Name": name, "Provider": "nomad", "Address": "192.0.2.1"}]}
            server.api("/v1/jobs", job(name, FOREVER, kind="service", Namespace=name, group=service))
            server.api(f"/v1/var/{name}?namespace={name}", {"Items": {"key": "hidden"}})
        until("both are registered", lambda: len(server.api("/v1/services?namespace=*")) == 2)
        until("both run", lambda: server.api("/v1/nodes?allocs=true")[0]["RunningAllocs"] == 2)
        [node] = server.api("/v1/nodes")
        variables = block("variables", block('path "*"', 'capabilities = ["list", "write"]'))
        server.token = self.token(block('namespace "*"', 'policy = "write"', variables), 'node { policy = "read" }',
                                  block('namespace "*-secret"', 'policy = "deny"'))["SecretID"]
        for path in ("jobs", "allocations", "evaluations", "deployments", "services", "vars", "namespaces",
                     f"node/{node['ID']}/allocations"):
            shown = json.dumps(server.api(f"/v1/{path}?namespace=*"))
            self.assertIn("team-a", shown, path)
            self.assertNotIn("team-secret", shown, path)
        self.assertEqual(server.api("/v1/nodes?allocs=true")[0]["RunningAllocs"], 1)
        self.assertEqual(server.api("/v1/service/team-secret?namespace=*"), [])
        self.assertEqual(server.api("/v1/service/team-secret?namespace=TEAM-SECRET&ignore_case"), [])
        matches = server.api("/v1/search?namespace=*", {"Prefix": "team"})["Matches"]
        self.assertEqual([matches[each] for each in ("jobs", "vars", "namespaces")], [["team-a"]] * 3)

        for path in ("/v1/jobs", "/v1/jobs?namespace=*", "/v1/job/x", "/v1/job/x/plan", "/v1/validate/job"):
            with self.assertRaisesRegex(ApiError, '403.*-job in namespace "team-secret"'):
                server.api(path, job("x", "true", Namespace="team-secret"))
        with self.assertRaisesRegex(ApiError, '403.*mount-readwrite on "db"'):
            server.api("/v1/jobs", job("x", "true", group={"Volumes": {"v": {"Type": "host", "Source": "db"}}}))
        with self.assertRaises(ApiError) as conflict:
            server.api("/v1/var/team-a?namespace=team-a&cas=1", {"Items": {"key": "new"}})
        self.assertEqual((conflict.exception.status, "hidden" in conflict.exception.text), (409, False))

    def test_a_read_only_volume_is_not_shared_back_with_the_host(self):
        server = self.start()
        server.token = self.token('namespace "default" { policy = "write" }\n',
                                  'host_volume "db" { policy = "read" }')["SecretID"]
        body = job("x", "true", group={"Volumes": {"v": {"Type": "host", "Source": "db", "ReadOnly": True}}})
        for mode, status in (("host-to-task", 200), ("bidirectional", 403)):
            mount = {"Volume": "v", "Destination": "/db", "PropagationMode": mode}
            body["Job"]["TaskGroups"][0]["Tasks"][0]["VolumeMounts"] = [mount]
            self.assertEqual(http_status(server, "/v1/jobs", body), status)

    def test_a_filter_tells_no_more_of_a_job_than_the_token_may_read(self):
        server = self.start()
        server.cli("namespace", "apply", "own")
        for name in ("default", "own"):
            server.api("/v1/jobs", job(name, "echo hunter2", Namespace=name, Meta={"team": "a"}))
        server.token = self.token('namespace "default" { capabilities = ["list-jobs"] }\n',
                                  'namespace "own" { policy = "read" }')["SecretID"]

        def found(namespace, expression):
            return [each["ID"] for each in server.api(f"/v1/jobs?namespace={namespace}&filter={quote(expression)}")]
        self.assertEqual(found("*", "Type == batch and Meta.team == a and Periodic is nil"), ["default", "own"])
        for guess in ('Type == x or TaskGroups.0.Tasks.0.Config.args.1 matches "hunt"',
                      'any TaskGroups as g { g.Name == g }', 'not Periodic.Spec == x'):
            self.assertEqual(found("*", guess), ["own"], guess)
            self.assertRaisesRegex(ApiError, "403.*read-job", found, "default", guess)

    def test_a_made_up_token_does_not_let_a_rebound_name_use_the_public_routes(self):
        self.server = server = self.cluster.server(top=ACLS)

        def status(agent, path, secret, method="GET"):
            return status_with(agent, {"Host": "evil.example", "X-Nomad-Token": secret}, path, method)
        for path in PUBLIC_WRITES:
            self.assertEqual(status(server, path, "made-up", "PUT"), 403)
        self.assertRaisesRegex(ApiError, "at most 4096", server.api, "/v1/acl/bootstrap", b" " * 5000 + b"{}")
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        for agent in (server, self.add_client()):
            for path in PUBLIC - PUBLIC_WRITES:
                allowed = 404 if path == "/v1/cluster/authority" else 200  # Only `cluster init` makes one.
                statuses = [status(agent, path, each) for each in ("made-up", server.token)]
                self.assertEqual(statuses, [403, allowed], path)

    def test_why_a_job_waits_names_no_job_of_another_namespace(self):
        server, _ = self.start(), self.add_client()
        server.cli("namespace", "apply", "other")
        port = {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": free_port()}]}]}
        server.api("/v1/jobs", job("payroll", FOREVER, group=port))
        running(server, "payroll")
        server.api("/v1/jobs", job("web", FOREVER, group=port, Namespace="other"))
        self.assertIn("payroll", server.cli("job", "why", "-namespace", "other", "web"))
        server.token = self.token('namespace "other" { policy = "read" }')["SecretID"]
        why = server.cli("job", "why", "-namespace", "other", "web")
        self.assertIn("a job of another namespace", why)
        self.assertNotIn("payroll", why)

    def test_only_a_management_token_may_begin_to_send_a_large_snapshot(self):
        server = self.start()
        for secret, status in (("made-up", b"413"), (server.token, b"100")):
            with socket.create_connection((HOST, server.ports[0]), timeout=60) as connection:
                connection.sendall(f"PUT /v1/operator/snapshot HTTP/1.1\r\nHost: {HOST}\r\nX-Nomad-Token: {secret}\r\n"
                                   f"Content-Length: {1 << 28}\r\nExpect: 100-continue\r\n\r\n".encode())
                self.assertEqual(connection.recv(4096).split()[1], status)

    def test_a_client_and_a_follower_answer_for_themselves(self):
        self.server = self.cluster.add("server", ACLS + SERVER.format(expect=2, others="[]"))
        first = json.dumps([raft_address(self.server)])
        other = self.cluster.add("server", ACLS + SERVER.format(expect=2, others=first))
        until("a leader", lambda: self.server.api("/v1/status/leader") and other.api("/v1/status/leader"))
        self.server.token = other.token = self.server.api("/v1/acl/bootstrap", {})["SecretID"]
        client = self.add_client(other)
        submit(other, "web", group(task(f"echo hello; {FOREVER}")))
        [alloc] = running(other, "web")
        plain = self.token('namespace "default" { policy = "write" }\nagent { policy = "read" }\n',
                           'node { policy = "read" }')["SecretID"]
        for agent in (self.server, other, client):
            with holding(agent, plain):
                self.assertEqual(until("it knows the token", lambda: agent.api("/v1/agent/self"))["config"]["NodeName"],
                                 agent.name)
                until("the log", lambda: agent.cli("alloc", "logs", alloc["ID"]) == "hello\n")
                self.assertIn("alloc-node-exec", agent.cli("alloc", "exec", alloc["ID"], "/bin/true", status=1))
            self.assertEqual(agent.cli("alloc", "exec", alloc["ID"], "/bin/echo", "in"), "in\n")
            with holding(agent, ""):
                self.assertEqual([http_status(agent, f"/v1/jobs{how}") for how in ("", "?stale")], [403, 403])
        self.assertIn("Memory", client.api("/v1/client/stats"))
        self.assertTrue(client.api("/v1/agent/servers"))


class Tokens(Guarded):
    def test_bootstrap_is_reset_by_a_file_and_no_secret_is_stored(self):
        server = self.start()
        first, second = server.token, str(uuid.uuid4())
        index = re.search(r"reset index: (\d+)", server.cli("acl", "bootstrap", status=1))[1]
        reset = server.data_dir / "server/acl-bootstrap-reset"
        reset.write_text("1" + index)
        server.cli("acl", "bootstrap", status=1)
        reset.write_text(index + "\n")
        self.assertIn(second, server.cli("acl", "bootstrap", "-", stdin=second))
        server.cli("acl", "bootstrap", status=1)
        server.cli("operator", "snapshot", "save", "backup")
        server.cli("operator", "snapshot", "restore", "backup")
        server.token = second
        self.assertEqual(len(server.api("/v1/acl/tokens")), 2)
        server.cli("acl", "bootstrap", status=1)
        stored = b"".join(path.read_bytes() for path in self.cluster.dir.rglob("*") if path.is_file())
        for secret in (first, second):
            self.assertNotIn(secret.encode(), stored)

    def test_a_role_passes_on_its_policies_as_they_are_now(self):
        server = self.start()
        self.policy("jobs", '{"namespace": {"default": {"policy": "read"}}}')
        self.policy("nodes", 'node { policy = "read" }')
        self.assertIn("cannot find", server.cli("acl", "role", "create", "-name", "r", "-policy", "absent", status=1))
        role = json.loads(server.cli("acl", "role", "create", "-json", "-name", "ops", "-policy", "jobs"))
        token = json.loads(server.cli("acl", "token", "create", "-json", "-role-name", "ops"))

        def statuses():
            with holding(server, token["SecretID"]):
                return [http_status(server, path) for path in ("/v1/jobs", "/v1/nodes")]
        self.assertEqual(statuses(), [200, 403])
        server.cli("acl", "role", "update", "-policy", "nodes", role["ID"])
        self.assertEqual(statuses(), [200, 200])
        server.cli("acl", "role", "delete", role["ID"])
        self.assertEqual(statuses(), [403, 403])
        server.cli("acl", "token", "update", "-policy", "nodes", token["AccessorID"])
        self.assertEqual(statuses(), [403, 200])

    def test_a_bad_policy_is_refused_with_its_place(self):
        server = self.start()
        for rules, words in [('namespace "a" { policy = "wirte" }', 'Rules:1:26: invalid namespace policy "wirte"'),
                             ('namespace "a" { capabilities = ["read-log"] }', 'did you mean "read-logs"'),
                             ('nodes { policy = "read" }', 'did you mean "node"'), ("node {}", "needs a policy"),
                             ('namespace "a" { variables { path "/x" {} } }', "leading slash"), ("#", "no rules")]:
            self.assertIn(words, server.cli("acl", "policy", "apply", "p", "-", stdin=rules, status=1))
        self.assertIn("Warning: the policy is empty", server.cli("acl", "policy", "apply", "p", "-", stdin=""))

    def test_what_waits_or_streams_ends_with_its_token(self):
        server, client = self.start(), self.add_client()
        server.cli("namespace", "apply", "other")
        submit(server, "web", group(task(f"echo hello; {FOREVER}")))
        [alloc] = running(server, "web")
        token = self.token(block('namespace "default"', *EVERYTHING))
        began = self.cluster.dir / "began"
        with holding(client, token["SecretID"]), ThreadPoolExecutor() as pool:
            waiting = pool.submit(http_status, client, "/v1/jobs?index=999999")
            session = pool.submit(client.cli, "alloc", "exec", alloc["ID"], "/bin/sh", "-c",
                                  f"echo > {began}; sleep 600", status=1)
            until("the command runs", began.exists)
            events = client.open("/v1/event/stream?namespace=*")
            log = client.open(f"/v1/client/fs/logs/{alloc['ID']}?task=t&type=stdout&follow=true&plain=true")
            self.assertEqual(log.readline(), b"hello\n")
            server.api("/v1/jobs", job("unseen", "true", Namespace="other"))
            server.api("/v1/jobs", job("shown", "true"))
            while b"shown" not in (line := events.readline()):
                self.assertNotIn(b"unseen", line)
            server.cli("acl", "token", "delete", token["AccessorID"])
            server.api("/v1/jobs", job("later", "true"))
            self.assertNotRegex(rest_of(events), b"later|unseen")
            self.assertEqual((rest_of(log), waiting.result()), (b"", 403))
            session.result()

    def test_a_session_on_the_node_itself_ends_with_the_right_to_that(self):
        server, _ = self.start(), self.add_client()
        submit(server, "web", group(task(FOREVER)))
        [alloc] = running(server, "web")
        token, began = self.token(block('namespace "default"', *EVERYTHING)), self.cluster.dir / "began"
        with ThreadPoolExecutor() as pool:
            session = pool.submit(server.cli, "alloc", "exec", alloc["ID"], "/bin/sh", "-c",
                                  f"echo > {began}; sleep 600", status=1, env={"ORCH_TOKEN": token["SecretID"]})
            until("the command runs", began.exists)
            self.policy(token["Policies"][0], 'namespace "default" { policy = "write" }')
            session.result()

    def test_a_token_expires_and_is_collected(self):
        server = self.start()
        self.assertIn("24h", server.cli("acl", "token", "create", "-policy", "p", "-ttl", "25h", status=1))
        token = self.token('node { policy = "read" }', flags=("-ttl", "2s"))
        with holding(server, token["SecretID"]):
            with contextlib.suppress(ApiError):  # On a slow machine it has expired already.
                rest_of(server.open("/v1/event/stream"))
            self.assertIn("expired", server.cli("node", "status", status=1))
        self.assertEqual(len(server.api("/v1/acl/tokens")), 2)
        server.cli("system", "gc")
        self.assertEqual([each["Name"] for each in server.api("/v1/acl/tokens")], ["Bootstrap Token"])


class Tasks(Guarded):
    def test_a_jobs_policy_wakes_its_template_and_its_token_ends_with_it(self):
        server, _ = self.start(), self.add_client()
        out = self.cluster.dir / "out"
        for path in ("shared/tls", "nomad/jobs/web", "nomad/jobs/other"):
            server.cli("var", "put", path, "value=granted")
        data = json.dumps('{{ range nomadVarList "shared" }}{{ .Path }}{{ end }}.\n')
        submit(server, "web", group(task(
            f"(cat local/list secrets/nomad_token; echo; echo $NOMAD_TOKEN) >> {out}; {FOREVER}",
            block("template", f"data = {data}", 'destination = "local/list"', 'splay = "0s"'),
            block("identity", "env = true", "file = true"))))
        listed, in_file, secret = written(out, 3)
        self.assertEqual((listed, in_file), (".", secret))

        def statuses(secret):
            with holding(server, secret):
                return [http_status(server, f"/v1/{path}") for path in
                        ("var/nomad/jobs/web", "services", "var/shared/tls", "var/nomad/jobs/other", "jobs")]
        self.assertEqual(statuses(secret), [200, 200, 403, 403, 403])
        self.assertEqual(statuses(secret[:-1] + "x"), [403] * 5)
        self.policy("shared", 'namespace "default" { variables { path "shared/*" { capabilities = ["read"] } } }',
                    flags=("-namespace", "default", "-job", "web"))
        self.assertEqual(written(out, 6)[3], "shared/tls.")
        self.assertEqual(statuses(secret), [200, 200, 200, 403, 403])
        server.cli("job", "stop", "-detach", "web")
        until("the token is void", lambda: statuses(secret) == [403] * 5)

    def test_a_disk_migrates(self):
        server, old = self.start(), self.add_client()
        out = self.cluster.dir / "out"
        submit(server, "db", group(block("ephemeral_disk", "migrate = true"),
                                   task(f"echo x >> local/note; wc -l < local/note >> {out}; {IDLE}")))
        [first] = running(server, "db")
        written(out)
        self.add_client()
        server.cli("node", "eligibility", "-disable", node_id(server, old))
        server.cli("alloc", "stop", "-detach", first["ID"])
        self.assertEqual(written(out, 2), ["1", "2"])

    def test_a_node_gets_no_disk_that_is_not_to_migrate(self):
        server, client = self.start(), self.add_client()
        submit(server, "db", group(task(FOREVER)))
        [first] = running(server, "db")
        server.cli("alloc", "stop", "-detach", first["ID"])
        ended(server, "db")
        [heir] = running(server, "db")
        self.assertEqual(server.api(f"/v1/allocation/{heir['ID']}")["PreviousAllocation"], first["ID"])
        claim, key = f"alloc.{heir['ID']}.", uuid.UUID((client.data_dir / "client/secret-id").read_text()).bytes
        server.token = claim + hmac.new(key, claim.encode(), "sha256").hexdigest()
        self.assertRaisesRegex(ApiError, "403.*lacks read-fs", server.api, f"/v1/client/allocation/{first['ID']}/disk")

    def test_dns_shows_what_the_anonymous_policy_allows(self):
        port = free_port()
        server, _ = self.start(block("ports", f"dns = {port}")), self.add_client()
        submit(server, "web", group(block("service", 'name = "web"', 'address = "192.0.2.1"'), task(FOREVER)))
        until("it is registered", lambda: server.api("/v1/service/web"))

        def code_and_answers():
            with socket.socket(type=socket.SOCK_DGRAM) as asker:
                asker.settimeout(30)
                asker.sendto(struct.pack(">6H", 1, 0, 1, 0, 0, 0) + b"\3web\7service\6consul\0\0\1\0\1", (HOST, port))
                _, flags, _, answers = struct.unpack_from(">4H", asker.recv(512))
                return flags & 15, answers
        self.assertEqual(code_and_answers(), (5, 0))
        self.policy("anonymous", 'namespace "default" { capabilities = ["read-services"] }')
        self.assertEqual(code_and_answers(), (0, 1))


class Audit(Guarded):
    def test_changes_and_refusals_are_logged_without_secrets(self):
        server = self.start(block("audit", "enabled = true"))
        made = self.token('node { policy = "read" }')
        server.cli("var", "put", "app/db", "password=hunter2")
        server.api("/v1/jobs", job("web", "true"))
        server.api("/v1/jobs")
        with holding(server, made["SecretID"]):
            self.assertEqual(http_status(server, "/v1/job/a%0Ab", method="DELETE"), 403)
        log = server.data_dir / "audit/audit.log"
        self.assertEqual(log.stat().st_mode & 0o777, 0o600)
        for secret in ("hunter2", server.token, made["SecretID"]):
            self.assertNotIn(secret, log.read_text())
        done = [each for each in map(json.loads, log.read_text().splitlines()) if each["stage"] == "OperationComplete"]
        self.assertEqual([(each["request"]["endpoint"], each["status_code"]) for each in done[-3:]],
                         [("/v1/var/app/db", 200), ("/v1/jobs", 200), ("/v1/job/a\nb", 403)])
        self.assertEqual(done[-4]["request"]["name"], made["AccessorID"])
        self.assertEqual((done[-2]["auth"]["name"], done[-2]["request"]["name"], done[-1]["auth"]["accessor_id"]),
                         ("Bootstrap Token", "web", made["AccessorID"]))

        log.unlink()
        log.mkdir()
        with self.assertRaisesRegex(ApiError, "the audit log cannot be written"):
            server.api("/v1/jobs", job("unlogged", "true"))
        self.assertEqual([each["ID"] for each in server.api("/v1/jobs")], ["web"])
