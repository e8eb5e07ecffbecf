"""Health checks, and what follows from them."""

import json
import subprocess
import sys
from pathlib import Path

from harness import ClusterTest, until
from support import (
    FOREVER, NO_RESCHEDULE, block, ended, events, group, job_file, lines_of, running, stays, submit, task, written,
)
from web import HTTP_PORT, check, command, fetch, service


class Checks(ClusterTest):
    def results(self, agent, alloc, **expected):
        def probe():
            found = {each["Check"]: each for each in agent.api(f"/v1/client/allocation/{alloc['ID']}/checks").values()}
            if {name: each["Status"] for name, each in found.items()} != expected:
                raise OSError([(each["Status"], each["Output"][:100]) for each in found.values()])
            return found
        return until(f"the checks are {expected}", probe)

    def test_http_and_tcp_checks_follow_the_server(self):
        server = self.cluster.server()
        self.cluster.client([server])
        asks = ['method = "POST"', 'body = "ping"',
                block("header", 'Host = ["shop"]', 'X-Job = ["${NOMAD_JOB_ID}", "b"]')]
        submit(server, "web", group(HTTP_PORT, service("web", check("http", *asks), check("tcp")),
                                    task(f"sleep 0.3; {command(self.cluster.dir)}")))
        [instance] = until("it is listed", lambda: server.api("/v1/service/web?filter=Status==passing"))
        self.assertEqual(fetch(f"http://{instance['Address']}:{instance['Port']}"), "hello")
        [alloc] = running(server, "web")
        self.assertEqual(self.results(server, alloc, http="success", tcp="success")["http"]["StatusCode"], 200)
        request = json.loads(lines_of(self.cluster.dir / "requests")[0])
        self.assertEqual((request["method"], request["body"]), ("POST", "ping"))
        self.assertEqual([pair for pair in request["headers"] if pair[0] in ("Host", "X-Job")],
                         [["Host", "shop"], ["X-Job", "web, b"]])

        for status, result, words, registered in [("503", "failure", "HTTP 503", "critical"),
                                                  ("flood", "success", "HTTP 200", "passing"),
                                                  ("429", "warning", "HTTP 429", "warning"),
                                                  ("hang", "failure", "No answer within 2s", "critical")]:
            self.cluster.write("status", status)
            self.assertIn(words, self.results(server, alloc, http=result, tcp="success")["http"]["Output"])
            until("the registry knows", lambda: server.api("/v1/service/web")[0]["Status"] == registered)
        self.assertRegex(server.cli("alloc", "checks", alloc["ID"][:8]), r"web +\(group\) +http +healthiness +failure")
        self.assertIn("No answer within", server.cli("alloc", "status", alloc["ID"][:8]))
        self.assertNotIn("libcurl", Path(f"/proc/{self.cluster.agents[1].process.pid}/maps").read_text())

    def test_a_grpc_check_asks_the_health_service(self):
        agent = self.cluster.single()
        self.cluster.write("shop", "1")
        self.cluster.write("till", "2")
        checks = [check("grpc", f'grpc_service = "{name}"', name=name) for name in ("shop", "till", "absent")]
        script = f"exec {sys.executable} -B {Path(__file__).resolve().with_name('grpc_server.py')} {self.cluster.dir}"
        submit(agent, "web", group(HTTP_PORT, service("web", *checks), task(script)))
        [alloc] = running(agent, "web")

        def said(name):
            return self.results(agent, alloc, shop="success", till="failure", absent="failure")[name]["Output"]
        until("both say why", lambda: "NOT_SERVING" in said("till") and "gRPC status 5" in said("absent"))

    def test_an_instance_is_not_listed_while_it_starts(self):
        agent = self.cluster.single()
        go = self.cluster.dir / "go"
        submit(agent, "web", group(HTTP_PORT, service("web", check("tcp")), service("plain"),
                                   task(f"until [ -e {go} ]; do sleep 0.05; done; {command(self.cluster.dir)}")))
        [alloc] = running(agent, "web")
        self.assertIn("refused", self.results(agent, alloc, tcp="failure")["tcp"]["Output"])
        self.assertEqual([each["ServiceName"] for each in agent.api("/v1/job/web/services")], ["plain"])
        go.touch()
        until("it is listed", lambda: agent.api("/v1/service/web"))

    def test_https_checks_verify_unless_told_not_to(self):
        agent = self.cluster.single()
        pem = self.cluster.dir / "server.pem"
        pem.write_bytes(subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop.test -keyout -",
            shell=True, check=True, capture_output=True).stdout)
        secure = ['protocol = "https"', 'tls_server_name = "shop.test"']
        submit(agent, "web", group(HTTP_PORT, task(command(self.cluster.dir, certificate=pem)), service(
            "web", check("http", *secure, name="strict"),
            check("http", *secure, "tls_skip_verify = true", name="lax"))))
        [alloc] = running(agent, "web")
        until("the certificate is refused", lambda: "certificate" in self.results(
            agent, alloc, strict="failure", lax="success")["strict"]["Output"])
        self.assertRegex(dict(json.loads(lines_of(self.cluster.dir / "requests")[0])["headers"])["Host"], r"shop.test:")

    def test_a_script_runs_beside_its_task_and_is_cut_off(self):
        agent = self.cluster.single()
        script = self.cluster.write("script", "echo in $NOMAD_TASK_NAME for $1; head -c 1000000 /dev/zero | tr '\\0' x")
        submit(agent, "web", group(HTTP_PORT, task(FOREVER), service(
            "web", check("script", 'command = "/bin/sh"', f'args = ["{script}", "${{NOMAD_JOB_ID}}"]'))))
        [alloc] = running(agent, "web")
        output = self.results(agent, alloc, script="success")["script"]["Output"]
        self.assertEqual((output[:13], len(output)), ("in t for web\n", 4096))
        self.cluster.write("script", "echo uneasy >&2; exit 1")
        self.assertEqual(self.results(agent, alloc, script="warning")["script"]["Output"], "uneasy")
        self.cluster.write("script", "sleep 600")
        self.assertEqual(self.results(agent, alloc, script="failure")["script"]["Output"], "No answer within 2s")

    def test_check_restart_goes_by_the_restart_policy(self):
        agent = self.cluster.single()
        pids = self.cluster.dir / "pids"
        submit(agent, "web", group(
            HTTP_PORT, NO_RESCHEDULE, block("restart", "attempts = 1", 'delay = "10ms"'),
            task(f"echo $$ >> {pids}; {FOREVER}",
                 service("web", check("tcp"), block("check_restart", "limit = 2", 'grace = "100ms"')))))
        [alloc] = ended(agent, "web", "failed")
        self.assertEqual(len(written(pids)), 2)
        self.assertIn('The check "tcp" has failed 2 times in a row', events(agent, alloc))

    def test_each_version_is_judged_by_its_checks_and_the_verdict_outlasts_the_agent(self):
        server = self.cluster.server()
        client = self.cluster.client([server])

        def release(deadline, *lines):
            policy = block("update", 'min_healthy_time = "100ms"', f'healthy_deadline = "{deadline}"')
            submit(server, "web", group(policy, HTTP_PORT, service("web", check("tcp"), check("http", *lines)),
                                        task(command(self.cluster.dir))))

        def verdict():
            [alloc] = server.allocs("web")
            return alloc["JobVersion"], (alloc.get("DeploymentStatus") or {}).get("Healthy")

        self.cluster.write("status", "500")
        release("5m", 'on_update = "ignore"')
        [alloc] = running(server, "web")
        until("it is healthy", lambda: verdict() == (0, True))
        release("1s")
        until("it is unhealthy", lambda: verdict() == (1, False))
        self.assertIn('Alloc Unhealthy: The check "http" does not pass', events(server, alloc))
        client.kill()
        self.cluster.write("status", "200")
        client.start()
        until("its checks pass", lambda: server.api("/v1/service/web?filter=Status==passing"))
        stays("the verdict stands", lambda: verdict() == (1, False), 0.5)

    def test_checks_that_cannot_work_are_named_at_validation(self):
        def validate(*lines, status=1):
            path = job_file(self.cluster, "web", group(HTTP_PORT, service("web", *lines), task("true"),
                                                       task("true", name="u")))
            return self.cluster.cli("job", "validate", path, status=status)

        self.assertIn("a script needs a task", validate(check("script", 'command = "true"')))
        self.assertIn('the group has no task "v"', validate(check("tcp", 'task = "v"')))
        self.assertIn("line break", validate(check("http", block("header", 'A = ["a\\nB: b"]'))))
        self.assertIn('"limit" must be at least 0', validate(check("tcp", block("check_restart", "limit = -1"))))
