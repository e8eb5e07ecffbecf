"""Variables: their forms on the command line, and their key."""

import json

from harness import ClusterTest, until


class Variables(ClusterTest):
    def test_what_get_prints_put_reads_back(self):
        server = self.cluster.server()
        items = {"a b": 'x "y" \\ ${z} %{w} $ é\n\t', "k": "v"}
        for form in ("hcl", "json"):
            server.api("/v1/var/app", {"Items": items})
            text = server.cli("var", "get", "-out", form, "app")
            server.cli("var", "put", "-in", form, "-", stdin=text)
            self.assertEqual(server.api("/v1/var/app")["Items"], items)
            self.assertIn("nothing was changed", server.cli("var", "put", "-in", form, "-", stdin=text, status=1))
            example = self.cluster.dir / f"example.{form}"
            server.cli("var", "init", "-out", form, str(example))
            stored = json.loads(server.cli("var", "put", "-force", f"@{example}"))
            self.assertEqual(stored["Path"], "nomad/jobs/example")
            self.assertIn("exists", server.cli("var", "init", str(example), status=1))

    def test_answers_can_go_through_a_template(self):
        server = self.cluster.server()
        server.cli("var", "put", "app", "k=v")
        self.assertEqual(server.cli("var", "get", "-out", "go-template", "-template", "{{ .Items.k }}", "app"), "v\n")
        self.assertEqual(server.cli("var", "list", "-template", "{{ range . }}{{ .Path }}{{ end }}"), "app\n")
        self.assertEqual(server.cli("namespace", "list", "-t", "{{ (index . 0).Name | toUpper }}"), "DEFAULT\n")
        self.assertIn("go together", server.cli("var", "get", "-out", "go-template", "app", status=1))
        self.assertIn("only a task's", server.cli("namespace", "list", "-t", '{{ file "x" }}', status=1))

    def test_the_log_is_no_use_without_the_key_and_a_copy_of_the_key_mends_that(self):
        server = self.cluster.server()
        server.cli("var", "put", "app", "password=hunter2-hunter2")
        server.stop()
        files = [path for path in server.data_dir.rglob("*") if path.is_file()]
        self.assertEqual([path for path in files if b"hunter2" in path.read_bytes()], [])
        keyring, copy = server.data_dir / "server/keyring", self.cluster.dir / "keyring"
        keyring.rename(copy)
        server.start()
        until("it names the loss", lambda: "keyring file" in server.cli("var", "get", "app", status=1))
        server.stop()
        copy.rename(keyring)
        server.start()
        until("it is back", lambda: server.api("/v1/var/app")["Items"] == {"password": "hunter2-hunter2"})
