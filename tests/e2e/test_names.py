"""Whatever name is accepted can be used in a path, even one that reads like a route."""

import json
from urllib.parse import quote

from harness import ApiError, ClusterTest, job
from support import http_status, ids

ENDINGS = ["summary", "tag", "actions", "action", "scale", "plan", "versions", "versions/v1/tag", "allocations", "why",
           "periodic/force", "deployment", "services", "", "..", "%2Fsummary", "a?b#c"]


class Names(ClusterTest):
    def test_a_job_whose_id_ends_like_a_route_is_shown_changed_and_stopped_through_any_agent(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        server.api("/v1/jobs", job("team", "true", ParameterizedJob={}))
        for name in (f"team/{ending}" for ending in ENDINGS):
            with self.subTest(name):
                path = "/v1/job/" + quote(name, safe="")
                client.api(path, job(name, "true", ParameterizedJob={}))
                self.assertEqual(json.loads(client.cli("job", "inspect", name))["Job"]["ID"], name)
                self.assertEqual(client.api(path + "/summary")["JobID"], name)
                client.cli("job", "stop", "-detach", name)
                self.assertTrue(client.api(path)["Stop"])
                client.api(path + "?purge=true", method="DELETE")
        self.assertEqual([(each["ID"], each["Stop"]) for each in server.api("/v1/jobs")], [("team", False)])

    def test_a_plain_slash_divides_a_route_only_where_there_is_one(self):
        server = self.cluster.server()
        for name in ("ci", "ci/tag", "ci/actions", "ci/summary"):
            server.api("/v1/jobs", job(name, "true"))
        self.assertEqual(server.api("/v1/job/ci/summary")["JobID"], "ci")
        self.assertEqual(server.api("/v1/job/ci/tag")["ID"], "ci/tag")
        self.assertEqual(server.api("/v1/job/ci/actions"), [])
        with self.assertRaisesRegex(ApiError, 'job "ci" has no tag "v1"'):
            server.api("/v1/job/ci/versions/v1/tag", method="DELETE")
        for name in ("ci/tag", "ci/actions", "ci/summary"):
            server.api(f"/v1/job/{name}?purge=true", method="DELETE")
        self.assertEqual(ids(server.api("/v1/jobs")), {"ci"})

    def test_removing_a_thing_from_every_namespace_is_refused_rather_than_passed_over(self):
        server = self.cluster.server()
        server.api("/v1/jobs", job("web", "true"))
        server.cli("var", "put", "db", "password=swordfish")
        self.assertEqual(http_status(server, "/v1/job/web?namespace=*", method="DELETE"), 400)
        self.assertIn("name the namespace", server.cli("var", "purge", "-namespace", "*", "db", status=1))
        server.cli("job", "stop", "-detach", "-namespace", "*", "web")
        self.assertTrue(server.api("/v1/job/web")["Stop"])

    def test_a_pool_may_be_named_like_a_route_of_nodes(self):
        server = self.cluster.server()
        for name in ("allocations", "drain", "purge", "eligibility", "evaluate", "nodes"):
            server.api(f"/v1/node/pool/{name}", {"Name": name})
            self.assertEqual(server.api(f"/v1/node/pool/{name}")["Name"], name)
            self.assertEqual(server.api(f"/v1/node/pool/{name}/nodes"), [])
            server.cli("node", "pool", "delete", name)

    def test_a_name_that_no_path_could_carry_is_refused(self):
        server = self.cluster.server(top="acl { enabled = true }\n")
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        for name in (".", "..", "x" * 2049):
            self.assertEqual(http_status(server, "/v1/jobs", job(name, "true")), 400)
        longest = "\u00e9" * 1024
        server.api("/v1/jobs", job(longest, "true", ParameterizedJob={}))
        self.assertEqual(http_status(server, f"/v1/job/{quote(longest)}/dispatch", {"IdPrefixTemplate": "x"}), 400)
        server.cli("job", "stop", "-purge", "-detach", longest)
        self.assertEqual(http_status(server, "/v1/acl/policy/self", {"Rules": 'node { policy = "read" }'}), 400)
