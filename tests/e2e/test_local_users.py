"""Without ACLs, an agent trusts over loopback only root, its own user and the group orch, and no isolated task."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import wire
from harness import ORCH, SERVER_CONFIG, ClusterTest, job, require, until
from support import FOREVER, NO_RESCHEDULE, NO_RESTART, block, driver_of, ended, group, running, submit, task, written

NOBODY = 65534
CLOSED_PATHS = ["/v1/var/db", "/v1/vars", "/v1/jobs", "/v1/nodes", "/v1/agent/self", "/v1/operator/snapshot",
                "/v1/event/stream", "/v1/event/stream?topic=Service&topic=Job", "/v1/event/stream?topic=*:web",
                "/v1/client/stats", "/v1/agent/monitor", "/v1/namespaces"]
OPEN_PATHS = ["/v1/agent/health", "/v1/metrics", "/v1/status/leader", "/v1/services?namespace=*", "/v1/service/web",
              "/v1/event/stream?topic=Service:web", "/ui/"]


def connect(agent, port=0, user=NOBODY, host=None):
    """A connection whose socket is that user's."""
    host = host or agent.host
    os.seteuid(user)
    try:
        connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    finally:
        os.seteuid(0)
    connection.settimeout(60)
    connection.connect((host, agent.ports[port]))
    return connection


def ask(agent, path, method="GET", body=None, token="", **options):
    """The status, and the first of the answer."""
    with contextlib.closing(http.client.HTTPConnection(agent.host, agent.ports[0])) as connection:
        connection.sock = connect(agent, **options)
        connection.request(method, path, body and json.dumps(body), {"X-Nomad-Token": token})
        with connection.getresponse() as response:
            return response.status, "" if response.chunked else response.read().decode()


def unified_hierarchy():
    """Skips the test if there is none."""
    tops = [top for top in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified") if Path(top, "cgroup.controllers").exists()]
    require(tops, "there is no hierarchy of cgroups of version 2")
    return tops[0]


class LocalUsers(ClusterTest):
    def setUp(self):
        require(os.geteuid() == 0, "acting as another user needs root")
        super().setUp()

    def test_another_user_gets_only_health_metrics_and_services_from_any_agent(self):
        server = self.cluster.server(top="audit { enabled = true }\n")
        client = self.cluster.client([server])
        server.cli("var", "put", "db", "password=swordfish")
        submit(server, "web", group(block("service", 'name = "web"', 'address = "192.0.2.1"'), task(FOREVER)))
        [alloc] = running(server, "web")
        [instance] = until("it is registered", lambda: server.api("/v1/service/web"))
        for agent in (server, client):
            for path in (*CLOSED_PATHS, f"/v1/client/fs/ls/{alloc['ID']}"):
                status, text = ask(agent, path)
                self.assertEqual(status, 403, path)
                self.assertIn("usermod -aG orch nobody", text)
            self.assertEqual(ask(agent, "/v1/jobs", "PUT", job("mine", "true"))[0], 403)
            self.assertEqual(ask(agent, f"/v1/service/web/{instance['ID']}", "DELETE")[0], 403)
            self.assertEqual({path: ask(agent, path)[0] for path in OPEN_PATHS}, dict.fromkeys(OPEN_PATHS, 200))
            self.assertIn("192.0.2.1", ask(agent, "/v1/service/web")[1])
            self.assertIn("swordfish", ask(agent, "/v1/var/db", user=0)[1])
        self.assertEqual([each["ID"] for each in server.api("/v1/jobs")], ["web"])
        self.assertIn('"status_code":403', (server.data_dir / "audit/audit.log").read_text())

    def test_a_tasks_token_reads_its_own_variables_and_no_others(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        for path in ("nomad/jobs/web", "db"):
            server.cli("var", "put", path, "password=swordfish")
        out = self.cluster.dir / "out"
        submit(server, "web", group(task(f"echo $NOMAD_TOKEN > {out}; {FOREVER}", block("identity", "env = true"))))
        [token] = written(out)
        mistyped = token[:-1] + ("1" if token.endswith("0") else "0")
        for agent in (server, client):
            self.assertIn("swordfish", ask(agent, "/v1/var/nomad/jobs/web", token=token)[1])
            listed = json.loads(ask(agent, "/v1/vars", token=token)[1])
            self.assertEqual([each["Path"] for each in listed], ["nomad/jobs/web"])
            self.assertEqual(ask(agent, "/v1/var/db", token=token)[0], 403)
            self.assertEqual(ask(agent, "/v1/var/nomad/jobs/web", "DELETE", token=token)[0], 403)
            self.assertEqual(ask(agent, "/v1/var/nomad/jobs/web", token=mistyped)[0], 403)

    def test_the_rpc_and_raft_ports_refuse_another_user_even_with_acls(self):
        for top in ("", "acl { enabled = true }\n"):
            server = self.cluster.server(top=top)
            with connect(server, 1) as connection, self.assertRaisesRegex(wire.Refusal, "usermod -aG orch"):
                wire.Caller(connection)
            with connect(server, 1) as connection, self.assertRaisesRegex(wire.Refusal, "has not said hello"):
                wire.Caller(connection, hello=False).call(wire.HEARTBEAT, {})
            for user, answer in ((NOBODY, b""), (0, b"orch ")):
                with connect(server, 2, user) as connection:
                    with contextlib.suppress(ConnectionError):
                        connection.sendall(wire.RAFT_ENQUIRY)
                    self.assertEqual(wire.read_all(connection, 5), answer)
            self.assertIn("refused a connection: over loopback", server.log.read_text())
        self.assertEqual(ask(server, "/v1/jobs", token=server.api("/v1/acl/bootstrap", {})["SecretID"])[0], 200)

    def test_joining_and_leaving_the_group_count_at_once(self):
        groups = Path(self.cluster.write("group", "orch:x:4646:\n"))
        self.cluster.launcher = ["unshare", "-m", "sh", "-c", f'mount --bind {groups} /etc/group && exec "$@"', "sh"]
        server = self.cluster.server()
        self.assertEqual(ask(server, "/v1/jobs")[0], 403)
        groups.write_text("orch:x:4646:nobody\n")
        self.assertEqual(ask(server, "/v1/jobs")[0], 200)
        with connect(server, 1) as connection:
            wire.Caller(connection)
        self.assertEqual(ask(server, "/v1/jobs", user=4646)[0], 403, "a uid is no gid")
        groups.write_text("orch:x:4646:\n")
        self.assertEqual(ask(server, "/v1/jobs")[0], 403)

    def test_an_agent_without_root_trusts_its_own_user_and_root(self):
        # The capability lets it reach the build and the test's folder, wherever they are.
        self.cluster.launcher = ["setpriv", "--reuid=4646", "--regid=4646", "--clear-groups",
                                 "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        agent = self.cluster.single()
        self.assertEqual([ask(agent, "/v1/jobs", user=user)[0] for user in (4646, 0, NOBODY)], [200, 200, 403])

    def test_root_is_trusted_in_any_cgroup_but_a_tasks_or_a_containers(self):
        server = self.cluster.server()
        [own] = re.findall(r"^0::(.*)$", Path("/proc/self/cgroup").read_text(), re.M)
        parent = Path(unified_hierarchy() + own, self.cluster.dir.name)
        for names, status in ((["orch-backup.service"], 0), ([f"orch-{uuid.uuid4()}", "inner"], 1),
                              ([f"docker-{'a' * 64}.scope"], 1)):
            with self.subTest(names), contextlib.ExitStack() as cleanup:
                for depth in range(len(names) + 1):
                    cgroup = parent.joinpath(*names[:depth])
                    cgroup.mkdir()
                    cleanup.callback(cgroup.rmdir)
                command = f"echo $$ > {cgroup}/cgroup.procs && exec {ORCH} job status -address {server.url}"
                done = subprocess.run(["sh", "-c", command], env=self.cluster.env, capture_output=True, text=True)
                self.assertEqual((done.returncode, "isolated task" in done.stderr), (status, bool(status)), done.stderr)

    def test_a_caller_that_has_already_closed_its_socket_does_not_pass_for_root(self):
        server = self.cluster.server(top="audit { enabled = true }\n")
        body = json.dumps({"Items": {"a": "b"}})
        server.process.send_signal(signal.SIGSTOP)
        with connect(server) as connection:
            connection.sendall(f"PUT /v1/var/x HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        server.process.send_signal(signal.SIGCONT)
        until("it is refused", lambda: '"status_code":403' in (server.data_dir / "audit/audit.log").read_text())
        self.assertEqual(server.api("/v1/vars"), [])

    def test_callers_over_ipv6_are_told_apart(self):
        require(Path("/proc/net/if_inet6").exists(), "there is no IPv6")
        six = self.cluster.add("server", SERVER_CONFIG.format(extra=""), host="::1")
        six.wait_for("it leads", lambda: six.api("/v1/status/leader"))
        four = self.cluster.server()
        for agent, host in ((six, "::1"), (four, f"::ffff:{four.host}")):
            self.assertEqual([ask(agent, "/v1/jobs", user=user, host=host)[0] for user in (0, NOBODY)], [200, 403])

    def test_an_exec_task_is_not_trusted_even_as_root(self):
        unified_hierarchy()
        require(Path("/bin/busybox").exists(), "busybox-static is not installed")
        agent = self.cluster.single(client=block("options", '"user.denylist" = "bin"'))
        require(driver_of(agent, agent, "exec")["Healthy"], "the exec driver is not available")
        script = (f"id -u; for path in jobs services; do (printf \"GET /v1/$path HTTP/1.0\\r\\n\\r\\n\") | "
                  f"busybox nc {agent.host} {agent.ports[0]}; done")
        for driver, expected in (("exec", r"(?s)^0\n\S+ 403 .*an isolated task.* 200 OK"),
                                 ("raw_exec", r"(?s)^0\n\S+ 200 OK.* 200 OK")):
            submit(agent, driver, group(NO_RESTART, NO_RESCHEDULE, task(script, 'user = "root"').replace(
                "raw_exec", driver)), kind="batch")
            [alloc] = ended(agent, driver)
            self.assertRegex(agent.cli("alloc", "logs", alloc["ID"]), expected)
        until("no cgroup is left", lambda: not list((agent.data_dir / "client/drivers/exec").glob("*.cgroups")))
