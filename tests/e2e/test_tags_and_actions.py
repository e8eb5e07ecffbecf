"""Names for a job's versions, and the commands that a job file offers."""

import json
from typing import Any

from harness import Agent, ClusterTest, job, until
from support import FOREVER, block, group, http_status, running, submit, task


def release(server: Agent, name: str, job_id: str = "web") -> None:
    server.api("/v1/jobs", job(job_id, FOREVER, kind="service", Meta={"release": name}))


def tags(server: Agent) -> dict[int, Any]:
    return {v["Version"]: v["VersionTag"] and v["VersionTag"]["Name"]
            for v in server.api("/v1/job/web/versions")["Versions"]}


class Tags(ClusterTest):
    def test_a_tagged_version_is_kept_beside_the_usual_ones_and_across_a_snapshot(self):
        server = self.cluster.server("job_tracked_versions = 2")
        release(server, "first")
        server.cli("job", "tag", "apply", "-name", "golden", "-description", "known to work", "web")
        assert server.api("/v1/job/web")["VersionTag"]["Description"] == "known to work"
        for number in range(4):
            release(server, str(number))
        server.cli("operator", "snapshot", "save", "saved")
        server.cli("operator", "snapshot", "restore", "saved")
        assert until("it answers", lambda: tags(server)) == {4: None, 3: None, 0: "golden"}
        assert "Tag Description = known to work" in server.cli("job", "history", "web")
        assert '"first" => "3"' in server.cli("job", "history", "-diff-tag", "golden", "-version", "4", "web")
        server.cli("job", "revert", "-detach", "web", "golden")
        assert server.api("/v1/job/web")["Meta"] == {"release": "first"}
        assert "neither a number nor a tag" in server.cli("job", "revert", "web", "silver", status=1)
        server.cli("job", "tag", "unset", "-name", "golden", "web")
        release(server, "last")
        assert tags(server) == {6: None, 5: None}

    def test_a_name_is_on_one_version_and_only_the_tag_routes_put_it_there(self):
        server = self.cluster.server()
        release(server, "first")
        server.api("/v1/job/web/versions/one/tag", {})
        inspected = json.loads(server.cli("job", "inspect", "web"))
        assert server.api("/v1/jobs", inspected)["JobModifyIndex"] == inspected["Job"]["JobModifyIndex"]
        inspected["Job"]["Priority"] = 60
        server.cli("job", "run", "-detach", "-", stdin=json.dumps(inspected))
        assert tags(server) == {1: None, 0: "one"}
        for path, body, method, status in (
            ("web/versions/one/tag", {"Version": 1}, "PUT", 409),
            ("web/versions/two/tag", {"Version": 7}, "PUT", 404),
            (f"web/versions/{'n' * 129}/tag", {}, "PUT", 400),
            ("web/versions//tag", {}, "PUT", 400),
            ("absent/versions/two/tag", {}, "PUT", 404),
            ("web/versions/two/tag", None, "DELETE", 404),
            ("web/versions?diff_tag=two", None, "GET", 404),
            ("web/versions/a%2Fb/tag", {"Version": 0}, "PUT", 200),
        ):
            assert http_status(server, f"/v1/job/{path}", body, method) == status, path
        assert tags(server) == {1: None, 0: "a/b"}
        release(server, "first", "team/tag")
        assert server.api("/v1/job/team/tag", method="DELETE")["EvalID"]

    def test_a_tag_that_looks_like_a_number_is_never_taken_for_another_version(self):
        server = self.cluster.server()
        for name in "1", "4711", "latest":
            release(server, name)
            server.cli("job", "tag", "apply", "-name", name, "web")
        assert "also the tag of version 0" in server.cli("job", "revert", "web", "1", status=1)
        server.cli("job", "revert", "-detach", "web", "4711")
        assert server.api("/v1/job/web")["Meta"] == {"release": "4711"}

    def test_a_job_with_a_tag_is_purged_but_not_collected(self):
        server = self.cluster.server()
        for name in "web", "other":
            release(server, "first", name)
        server.cli("job", "tag", "apply", "-name", "golden", "web")
        server.cli("job", "stop", "web", "other")
        server.cli("system", "gc")
        assert [each["ID"] for each in server.api("/v1/jobs")] == ["web"]
        server.cli("job", "stop", "-purge", "web")
        assert not server.api("/v1/jobs")


def action(name: str, script: str) -> str:
    return block(f'action "{name}"', 'command = "/bin/sh"', f'args = ["-c", "{script}"]')


class Actions(ClusterTest):
    def test_an_action_runs_in_its_task_by_way_of_a_server_with_the_rights_for_exec(self):
        server = self.cluster.server(top=block("acl", "enabled = true"))
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        self.cluster.client([server], top=block("acl", "enabled = true"))
        submit(server, "web", group(
            task(FOREVER, block("env", 'WHO = "world"'), action("greet", "echo hello $WHO; exit 3"),
                 action("both", "cat")),
            task(FOREVER, action("both", "echo other"), name="u")))
        [alloc] = running(server, "web")
        until("both run", lambda: {t["State"] for t in server.allocs("web")[0]["TaskStates"].values()} == {"running"})
        assert [(a["Name"], a["TaskGroupName"], a["TaskName"]) for a in server.api("/v1/job/web/actions")] == \
            [("greet", "g", "t"), ("both", "g", "t"), ("both", "g", "u")]
        assert server.cli("job", "action", "-job", "web", "greet", status=3) == "hello world\n"
        assert server.cli("action", "-alloc", alloc["ID"][:8], "-task", "t", "both", stdin="typed") == "typed"
        assert "-group g -task u both" in server.cli("job", "action", "-job", "web", "both", status=1)
        assert 'no action "absent"' in server.cli("job", "action", "-job", "web", "absent", status=1)
        query = f"allocID={alloc['ID']}&task=t&action"
        assert http_status(server, f"/v1/job/web/action?{query}=absent") == 404
        said = server.cli("operator", "api", f"/v1/job/other/action?{query}=greet", status=1)
        assert "belongs to another job" in said

        for capabilities, lacking in ('"read-job"', "alloc-exec"), ('"read-job", "alloc-exec"', "alloc-node-exec"):
            rules = block('namespace "default"', f"capabilities = [{capabilities}]")
            server.api("/v1/acl/policy/some", {"Name": "some", "Rules": rules})
            secret = server.api("/v1/acl/token", {"Type": "client", "Policies": ["some"]})["SecretID"]
            said = server.cli("action", "-token", secret, "-alloc", alloc["ID"], "greet", status=1)
            assert f"lacks {lacking}" in said
