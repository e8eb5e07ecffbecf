"""The smaller commands and flags of Nomad's, and the answers to those that orch does not have."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import HOST, ROOT, ClusterTest, free_port, job, until
from servers import ServersTest
from support import FOREVER, block, group, http_status, ids, job_file, running, submit, task, written


class Gaps(ClusterTest):
    def test_what_is_missing_is_refused_by_name(self):
        for words, expected in (
            ("sentinel apply x", 'does not have Nomad\'s "sentinel": orch has no Sentinel'),
            ("operator gossip keyring generate", "do not gossip"),
            ("monitor export -on-disk", "journalctl"),
            ("volume detach a b", "CSI"),
            ("check", "/v1/agent/health"),
            ("job status -insecure", "write -tls-skip-verify"),
            ("job init -connect", "does not have Nomad's flag -connect"),
            ("job stop -connect web", "has no flag -connect"),
            ("agent -validate -encrypt", "needs a value"),
        ):
            assert expected in self.cluster.cli(*words.split(), status=1), words
        server = self.cluster.server()
        for path in "operator/license", "agent/pprof/heap", "recommendations", "client/allocation/a/pause":
            assert http_status(server, f"/v1/{path}") == 501, path

    def test_each_command_that_the_manual_lists_as_refused_is(self):
        table = (ROOT / "docs/from-nomad.md").read_text().partition("| Refused | Instead |")[2].partition("\n\n")[0]
        names = [name for row in table.splitlines()[2:] for name in re.findall("`(.+?)`", row.split("|")[1])]
        assert len(names) > 15
        for name in names:
            assert f'does not have Nomad\'s "{name}"' in self.cluster.cli(*name.split(), status=1)

    def test_nomads_old_names_work_and_are_not_advertised(self):
        server = self.cluster.server()
        assert server.cli("server-members") == server.cli("server", "members")
        assert "server-members" not in self.cluster.cli("-help")

    def test_a_flag_that_changes_nothing_takes_its_value_and_the_command_goes_on(self):
        said = self.cluster.cli("agent", "-dev", "-consul-address", "a:1", "-consul-ssl", "-encrypt=k", "-validate")
        assert re.findall(r"Warning: -(\S+) has no effect", said) == ["consul-address", "consul-ssl", "encrypt"]

    def test_an_agents_flags_are_checked_as_its_keys_are(self):
        def said(*flags: str, status: int) -> str:
            return self.cluster.cli("agent", "-dev", "-validate", *flags, status=status)
        said("-acl-enabled", "-vault-enabled", "-vault-address", "http://127.0.0.1:1", "-retry-max", "3", status=0)
        assert "ipv4, ipv6" in said("-preferred-address-family", "ipv5", status=1)
        assert "-retry-interval" in said("-retry-interval", "soon", status=1)


class Commands(ClusterTest):
    def test_evaluations_that_are_over_are_counted_and_deleted(self):
        server = self.cluster.server()
        for name in "one", "two":
            server.cli("job", "run", "-", stdin=json.dumps(job(name, "true")), status=2)
        server.cli("job", "eval", "one", status=2)
        [blocked] = server.api("/v1/evaluations?job=two&status=blocked")
        [over] = server.api("/v1/evaluations?job=two&status=complete")
        assert server.api("/v1/evaluations/count?filter=JobID+%3D%3D+two") == {"Count": 2}
        assert 'work that job "two" still lacks' in server.cli("eval", "delete", blocked["ID"], status=1)
        assert "Deleted 2 evaluations" in server.cli("eval", "delete", "-yes", "-filter", "JobID == one")
        assert {each["Status"] for each in server.api("/v1/job/one/evaluations")} == {"blocked"}
        assert "Deleted 1 evaluation." in server.cli("eval", "delete", over["ID"][:8])
        assert ids(server.api("/v1/job/two/evaluations")) == {blocked["ID"]}
        for body in {}, {"EvalIDs": [over["ID"]], "Filter": "JobID == one"}, {"Filter": "Nothing == 1"}:
            assert http_status(server, "/v1/evaluations", body, "DELETE") == 400

    def test_the_web_page_is_opened_at_what_a_command_is_about(self):
        agent, opened = self.cluster.single(), self.cluster.dir / "opened"
        browser = self.cluster.dir / "browser"
        browser.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
        browser.chmod(0o755)
        env = {"BROWSER": str(browser)}
        agent.cli("job", "run", "-ui", job_file(self.cluster, "web", group(task(FOREVER))), env=env)
        [alloc] = running(agent, "web")
        agent.cli("job", "status", "web", env=env)
        assert agent.cli("ui", "-show-url", alloc["NodeID"][:8], env=env) == \
            f"{agent.url}/ui/clients/{alloc['NodeID']}\n"
        agent.cli("ui", alloc["ID"][:8], env=env)
        assert sorted(written(opened, 2)) == \
            [f"{agent.url}/ui/allocations/{alloc['ID']}", f"{agent.url}/ui/jobs/web@default"]

    def test_a_one_time_token_gives_its_owners_token_once_and_not_after_that_is_deleted(self):
        server = self.cluster.server(top=block("acl", "enabled = true"))
        manager = server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        made = server.api("/v1/acl/token", {"Type": "management"})

        def one_time() -> dict[str, str]:
            url = server.cli("ui", "-authenticate", "-show-url", "-token", made["SecretID"])
            return {"OneTimeSecretID": url.partition("?ott=")[2].strip()}

        server.token, path = "", "/v1/acl/token/onetime/exchange"
        assert http_status(server, "/v1/acl/token/onetime", {}) == 403
        replaced, last = one_time(), one_time()
        assert server.api(path, last)["Token"]["SecretID"] == made["SecretID"] != last["OneTimeSecretID"]
        assert [http_status(server, path, body) for body in (last, replaced, {})] == [403] * 3
        unused = one_time()
        server.cli("acl", "token", "delete", "-token", manager, made["AccessorID"])
        assert http_status(server, path, unused) == 403

    def test_a_saved_state_is_printed_without_its_secrets_and_a_job_from_it_runs(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER)))
        [alloc] = running(agent, "web")
        agent.cli("var", "put", "a/b", "password=hunter2")
        agent.cli("operator", "snapshot", "save", "saved")
        text = self.cluster.cli("operator", "snapshot", "state", "saved")
        state = json.loads(text)
        assert "hunter2" not in text and state["Variables"][0]["Path"] == "a/b" and len(state["Nodes"]) == 1
        chosen = json.loads(self.cluster.cli("operator", "snapshot", "state", "-filter", "JobID == web", "saved"))
        assert ids(chosen["Allocs"]) == {alloc["ID"]} and "Nodes" not in chosen
        self.cluster.cli("operator", "snapshot", "state", "-filter", "Nothing == 1", "saved", status=1)
        assert "has no effect" in agent.cli("job", "stop", "-purge", "-eval-priority=70", "web")
        agent.cli("job", "run", "-", stdin=json.dumps({"Job": state["Jobs"][0]}))

    def test_a_job_is_begun_from_a_stored_template_and_inspected_with_its_values(self):
        server = self.cluster.server()
        source = 'variable "n" {}\n' + block('job "web"', "priority = var.n", task(FOREVER))
        server.cli("var", "put", "nomad/job-templates/ours", "template=-", stdin=source)
        assert server.cli("job", "init", "-list-templates") == "ours\n"
        server.cli("job", "init", "-template", "ours", "web.hcl")
        server.cli("job", "run", "-detach", "-var", "n=60", "web.hcl")
        assert server.cli("job", "inspect", "-hcl", "-with-vars", "web").startswith('-var: n=60\nvariable "n"')

    def test_a_file_that_is_not_there_gets_the_status_that_nomads_clients_expect(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER)))
        [alloc] = running(agent, "web")
        assert [http_status(agent, f"/v1/client/fs/{route}/{alloc['ID']}?path=absent")
                for route in ("stream", "stat")] == [400, 404]

    def test_a_dry_run_prints_a_curl_command_without_the_token(self):
        said = self.cluster.cli("operator", "api", "-dryrun", "-H", "A: it's", "/v1/jobs", stdin="{}",
                                env={"ORCH_TOKEN": "hunter2", "ORCH_NAMESPACE": "team"})
        assert said == ("curl -X 'POST' --data-binary @- -H 'A: it'\\''s' -H \"X-Nomad-Token: $ORCH_TOKEN\" "
                        f"'{self.cluster.env['ORCH_ADDR']}/v1/jobs?namespace=team'\n")

    def test_colour_is_forced_into_a_pipe_unless_it_is_also_forbidden(self):
        assert "\x1b[" in self.cluster.cli("job", "stop", "-force-color", status=1, env={"NO_COLOR": ""})
        assert "\x1b[" not in self.cluster.cli("job", "stop", "-force-color", "-no-color", status=1)

    def test_a_login_for_a_proxy_is_sent_beside_the_token(self):
        seen = {}

        class Proxy(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.update(self.headers)
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        with HTTPServer((HOST, 0), Proxy) as proxy, ThreadPoolExecutor() as pool:
            proxy.timeout = 60
            pool.submit(proxy.handle_request)
            self.cluster.cli("operator", "api", "/v1/jobs", env={
                "ORCH_ADDR": f"http://{HOST}:{proxy.server_port}", "NOMAD_HTTP_AUTH": "ada:pass", "ORCH_TOKEN": "t"})
        assert (seen["Authorization"], seen["X-Nomad-Token"]) == ("Basic YWRhOnBhc3M=", "t")

    def test_summaries_are_reconciled_and_servers_listed_with_their_addresses(self):
        server = self.cluster.server()
        assert server.cli("system", "reconcile", "summaries") == ""
        assert server.rpc_address in server.cli("server", "members", "-verbose")

    def test_a_client_is_told_of_other_servers(self):
        server = self.cluster.server()
        nowhere = f"{server.host}:{free_port()}"
        client = self.cluster.add("client", block("client", "enabled = true", f'servers = ["{nowhere}"]'))
        assert client.wait_for("it answers", lambda: client.api("/v1/agent/servers")) == [nowhere]
        client.cli("node", "config", "-update-servers", "127.0.0.1:port", status=1)
        client.cli("node", "config", "-update-servers", server.rpc_address)
        until("it has joined", lambda: server.api("/v1/nodes"))
        until("it has forgotten the other",
              lambda: client.cli("node", "config", "-servers") == server.rpc_address + "\n")
        assert re.search(r" OS .*\n.* \w", server.cli("node", "status", "-os"))


class Autopilot(ServersTest):
    def test_health_is_shown_also_when_it_is_bad(self):
        leader, follower, _ = self.three()
        leader.cli("operator", "autopilot", "set-config", "-cleanup-dead-servers=false")
        until("all are healthy",
              lambda: "Failure Tolerance = 1" in leader.cli("operator", "autopilot", "health", status=None))
        follower.kill()
        until("one is not",
              lambda: re.search(r"Healthy += false", leader.cli("operator", "autopilot", "health", status=None)))
        assert re.search(rf"{follower.name}\.global .* false", leader.cli("operator", "autopilot", "health", status=1))
        assert http_status(leader, "/v1/agent/force-leave?node=gone", {}) == 200
        assert 'no server "gone"' in leader.cli("server", "force-leave", "gone", status=1)
