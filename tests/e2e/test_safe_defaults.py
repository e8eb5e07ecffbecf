"""What keeps an agent safe with no setting: web pages stay out, files stay private, and text stays text."""

import os
import re

from harness import ClusterTest, job, until
from support import FOREVER, block, group, running, status_with, submit, task, written


class SafeDefaults(ClusterTest):
    def test_a_page_of_another_origin_or_with_a_rebound_name_is_refused(self):
        agent = self.cluster.server(top='http_allowed_hosts = ["*.corp.example"]\n' + block(
            "http_api_response_headers", '"Access-Control-Allow-Origin" = "https://dash.example"'))
        for headers in ({"Origin": "http://evil.example"}, {"Origin": "null"}, {"Origin": f"http://{agent.host}:1"},
                        {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"},
                        {"Host": "evil.example:4646"}, {"Host": "127.0.0.1.evil.example"},
                        {"Host": "evil.example", "X-Nomad-Token": "made-up"},
                        {"Host": "evil.example", "Origin": "http://evil.example"}):
            self.assertEqual(status_with(agent, headers), 403, headers)
        for headers in ({}, {"Origin": agent.url, "Sec-Fetch-Site": "same-origin"}, {"Sec-Fetch-Site": "none"},
                        {"Host": "localhost:4646"}, {"Host": "[::1]:4646"}, {"Host": "Orch.Corp.Example:443"},
                        {"Host": "host.docker.internal:4646"}, {"Origin": "https://dash.example"}):
            self.assertEqual(status_with(agent, headers), 200, headers)

    def test_data_folders_are_private_even_if_they_were_not(self):
        agent = self.cluster.single()
        agent.cli("var", "put", "a", "b=c")
        agent.stop()
        for name in ("server", "client"):
            (agent.data_dir / name).chmod(0o755)
        agent.start()
        agent.wait_for("it answers", lambda: agent.api("/v1/nodes"))
        modes = {name: (agent.data_dir / name).stat().st_mode & 0o777
                 for name in (".", "alloc", "server", "client", "server/keyring")}
        self.assertEqual(modes, {".": 0o711, "alloc": 0o711, "server": 0o700, "client": 0o700, "server/keyring": 0o600})

    def test_a_task_has_none_of_the_agents_tokens_or_files(self):
        self.cluster.env.update(ORCH_TOKEN="leaked", NOMAD_TOKEN="leaked", HARMLESS="kept")
        self.cluster.launcher = ["/bin/sh", "-c", 'exec "$@" 9</dev/null', "sh"]
        agent = self.cluster.single(client=block("options", '"env.denylist" = "OTHER"'))
        out = self.cluster.dir / "out"
        submit(agent, "web", group(task(f"echo $$ > {out}; exec sleep 600")))
        [alloc] = running(agent, "web")
        [pid] = written(out)
        until("only its standard files are open", lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])
        seen = agent.cli("alloc", "exec", alloc["ID"], "/bin/sh", "-c", f"cat /proc/{pid}/environ; env")
        self.assertIn("HARMLESS=kept", seen)
        self.assertNotIn("leaked", seen)
        self.assertEqual(agent.cli("alloc", "exec", alloc["ID"], "ls", "/proc/self/fd").split(), ["0", "1", "2", "3"])

    def test_text_cannot_drive_a_terminal_or_forge_a_line(self):
        agent = self.cluster.single(top='log_level = "trace"\n')
        text = 'x\x1b[2J\u009b2J\r\nFORGED"} 1'
        service = {"Name": "web", "Provider": "nomad", "Address": "192.0.2.1", "Tags": [text]}
        agent.api("/v1/jobs", job("web", FOREVER, kind="service", Name=text, Meta={"note": text},
                                  group={"Name": text, "Services": [service]}))
        agent.api("/v1/namespace/n", {"Description": text})
        agent.api("/v1/var/a", {"Items": {"key": text}})
        [alloc] = running(agent, "web")
        until("it is registered", lambda: agent.api("/v1/service/web"))
        outputs = {command: agent.cli(*command.split()) for command in (
            "job status web", "job inspect web", "job history -p web", f"alloc status {alloc['ID']}", "service list",
            "service info -verbose web", "namespace list", "var get -out table a", "var get -out hcl a",
            "var get -out json a", f"node status {alloc['NodeID']}",
            "deployment status " + agent.api("/v1/job/web/deployment")["ID"])}
        with agent.open("/v1/metrics?format=prometheus") as metrics:
            self.assertNotIn(b"\nFORGED", metrics.read())
        agent.cli("job", "status", text, status=1)
        outputs["the log"] = agent.log.read_text()
        for name, output in outputs.items():
            with self.subTest(name):
                self.assertIsNone(re.search("[\x1b\u009b]|^FORGED", output, re.MULTILINE))
