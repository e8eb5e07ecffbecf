"""The commands for quotas, namespaces and variables, and what a quota does to work."""

import json
import re

from harness import Cluster, ClusterTest, job, until
from support import FOREVER, block, build_sample, group, http_status, job_file, running, stays, submit, task


def quota_does_not_strand_work(cluster: Cluster, region_limit: str) -> None:
    agent = cluster.single(client="cpu_total_compute = 1000")
    spec = f'name = "q"\nlimit {{\n  region = "global"\n  region_limit {{\n{region_limit}\n}}\n}}\n'
    agent.cli("quota", "apply", cluster.write("quota.hcl", spec))
    agent.cli("namespace", "apply", "-quota", "q", "team")
    agent.api("/v1/jobs", job("eater", "sleep 600", kind="service", cpu=950, Namespace="team"))
    agent.api("/v1/jobs", job("bat", "echo hello", cpu=600, Namespace="team", ParameterizedJob={}))

    def statuses() -> list[str]:
        return sorted(a["ClientStatus"] for a in agent.api("/v1/allocations?namespace=team"))

    until("the node is full", lambda: statuses() == ["running"])
    for _ in range(5):
        agent.cli("job", "dispatch", "-namespace", "team", "-detach", "bat")
    until("all five wait", lambda: agent.cli("eval", "list", "-namespace", "team").count("blocked") == 5)
    assert statuses() == ["running"]
    agent.cli("job", "stop", "-namespace", "team", "-detach", "eater")
    until("all five run, one after another, unprompted", lambda: statuses() == ["complete"] * 6)


class Quotas(ClusterTest):
    def test_a_quota_of_zeros_does_not_strand_work(self):
        cluster = self.cluster
        quota_does_not_strand_work(cluster, "")

    def test_a_huge_quota_does_not_strand_work(self):
        cluster = self.cluster
        quota_does_not_strand_work(cluster, "cpu = 99999999")

    def test_work_over_quota_waits_says_so_and_starts_when_it_is_raised(self):
        agent = self.cluster.single()

        def limit(memory: int) -> None:
            limits = block("limit", 'region = "global"', block("region_limit", f"memory = {memory}"))
            agent.cli("quota", "apply", "-", stdin='name = "q"\n' + limits)

        limit(100)
        agent.cli("namespace", "apply", "-quota", "q", "default")
        path = job_file(self.cluster, "web", group(task(FOREVER, memory=60), count=2))
        agent.cli("job", "run", "-detach", path)
        running(agent, "web")
        assert "quota" in agent.cli("job", "why", "web", status=None)
        for noun, name in (("quota", "q"), ("namespace", "default")):
            assert re.search(r"Memory +60 MiB +100 MiB", agent.cli(noun, "status", name))
        limit(120)
        running(agent, "web", 2)
        agent.cli("quota", "delete", "q", status=1)
        agent.cli("namespace", "apply", "-quota", "", "default")
        agent.cli("quota", "delete", "q")
        assert "No quotas" in agent.cli("quota", "list")

    def test_the_examples_apply_and_a_mistake_changes_nothing(self):
        server = self.cluster.server()
        server.cli("quota", "init")
        server.cli("quota", "init", "-json")
        assert "exists" in server.cli("quota", "init", status=1)
        limits = []
        for name in ("spec.hcl", "spec.json"):
            server.cli("quota", "apply", name)
            limits.append(json.loads(server.cli("quota", "inspect", "team"))["Spec"]["Limits"])
        assert limits[0] == limits[1] and limits[0][0]["RegionLimit"]["CPU"] == 4000
        saved = server.cli("quota", "inspect", "-json", "team")
        typo = self.cluster.write("typo.hcl", (self.cluster.dir / "spec.hcl").read_text().replace("cpu", "cpus"))
        assert "typo.hcl:9:" in server.cli("quota", "apply", typo, status=1)
        assert server.cli("quota", "inspect", "-json", "team") == saved
        server.cli("quota", "apply", "-json", "-", stdin=saved)
        assert re.search("nvidia/gpu +0 +2", server.cli("quota", "status", "team"))

    def test_storage_is_limited(self):
        server = self.cluster.server()

        def spec(*limits: str) -> str:
            return self.cluster.write("q.hcl", 'name = "q"\n' + block(
                "limit", 'region = "global"', block("region_limit", *limits)))

        said = server.cli("quota", "apply", spec(block("storage", "variables = 1", "host_volumes = 5"),
                                                 block('node_pool "absent"', "cpu = 1")))
        assert 'no node pool "absent"' in said
        server.cli("namespace", "apply", "-quota", "q", "default")
        large = {"Items": {"k": "x" * 60000}}
        statuses = [http_status(server, f"/v1/var/v{number}", large) for number in range(18)]
        assert statuses == [200] * 17 + [403]
        assert re.search("Variables +1 MiB +1 MiB", server.cli("quota", "status", "q"))
        assert http_status(server, "/v1/var/v0", {"Items": {"k": "small"}}) == 200
        assert http_status(server, "/v1/var/v17", large) == 200

    def limited(self, *limits, **options):
        agent = self.cluster.single(**options)
        agent.cli("quota", "apply", "-", stdin='name = "q"\n' + block(
            "limit", 'region = "global"', block("region_limit", *limits)))
        agent.cli("namespace", "apply", "-quota", "q", "default")
        return agent

    def test_a_pools_limit_holds_and_is_shown(self):
        agent = self.limited(block('node_pool "default"', "allocations = 1"))
        agent.api("/v1/jobs", job("web", FOREVER, count=2, kind="service"))
        running(agent, "web")
        until("it says why", lambda: "in node pool default" in agent.cli("job", "why", "web", status=None))
        assert re.search("global, pool default +Allocations +1 +1", agent.cli("quota", "status", "q"))

    def test_a_replacement_at_a_full_quota_starts_once_the_old_task_has_ended(self):
        agent = self.limited("allocations = 1")
        log, gate = self.cluster.dir / "log", self.cluster.dir / "gate"
        script = (f"trap 'until [ -e {gate} ]; do sleep 0.05; done; echo ends >> {log}; exit' INT TERM; "
                  f"echo starts >> {log}; while :; do sleep 0.05; done")
        agent.cli("job", "run", "-detach", job_file(self.cluster, "web", group(task(script, 'kill_timeout = "30s"'))))
        [old] = running(agent, "web")
        until("it has started", log.exists)
        self.cluster.client([agent])
        agent.cli("node", "drain", "-enable", "-force", "-yes", "-detach", old["NodeID"])
        [new] = until("it is replaced", lambda: agent.allocs("web", "pending"))
        assert "quota is full" in new["ClientDescription"]
        gate.touch()
        until("the new one has started", lambda: log.read_text().split() == ["starts", "ends", "starts"])

    def test_a_replica_that_is_moved_twice_in_a_row_keeps_its_place(self):
        agent = self.limited("allocations = 1")
        ready, gate = self.cluster.dir / "ready", self.cluster.dir / "gate"
        script = (f"trap 'until [ -e {gate} ]; do sleep 0.05; done; exit' INT TERM; "
                  f"touch {ready}; while :; do sleep 0.05; done")
        submit(agent, "web", group(task(script, 'kill_timeout = "30s"')))
        [old] = running(agent, "web")
        until("it has started", ready.exists)
        submit(agent, "queued", group(task(FOREVER)), kind="batch")
        agent.cli("alloc", "stop", "-detach", old["ID"])
        [waiting] = until("it is replaced", lambda: agent.allocs("web", "pending"))
        agent.cli("alloc", "stop", "-detach", waiting["ID"])
        stays("the second waits for the first", lambda: not agent.allocs("web", "complete"), 0.5)
        gate.touch()
        running(agent, "web")
        self.assertEqual(agent.allocs("queued"), [])

    def test_a_policy_that_also_fingerprints_is_both_wherever_it_runs(self):
        plugin = build_sample(self.cluster, "licence", source="licence_plugin.c")
        named = f'plugin_dir = "{self.cluster.dir}"\nplugin "licence" {{}}\n'
        licensed = [{"LTarget": "${attr.licence.kind}", "Operand": "=", "RTarget": "site"}]
        apart = self.cluster.server(top=named)
        self.cluster.client([apart], top=named)
        for agent in apart, self.cluster.single(top=named):
            agent.cli("namespace", "apply", "barred")
            agent.api("/v1/jobs", job("refused", FOREVER, Namespace="barred"))
            agent.api("/v1/jobs", job("allowed", FOREVER, Constraints=licensed))
            running(agent, "allowed")
            assert "has no licence" in agent.cli("job", "why", "-namespace", "barred", "refused", status=None)
        checked = self.cluster.cli("plugin", "check", plugin)
        assert "a probe succeeds" in checked and "the same question gets the same answer" in checked

    def test_a_device_limit_shows_the_use_of_every_name_that_counts_against_it(self):
        build_sample(self.cluster, "sample")
        agent = self.limited(block('device "licence"', "count = 2"),
                             top=f'plugin_dir = "{self.cluster.dir}"\nplugin "sample" {{}}\n')
        [node] = agent.api("/v1/nodes")
        [device] = until("it has the device", lambda: agent.api(f"/v1/node/{node['ID']}")["NodeResources"]["Devices"])
        body = job("j", FOREVER)
        body["Job"]["TaskGroups"][0]["Tasks"][0]["Resources"]["Devices"] = [{"Name": f"{device['Vendor']}/licence"}]
        agent.api("/v1/jobs", body)
        running(agent, "j")
        assert re.search("global +licence +1 +2", agent.cli("quota", "status", "q"))

    def test_fair_shares_put_one_teams_job_before_anothers_backlog(self):
        agent = self.cluster.single(client="cpu_total_compute = 1000",
                                    top=block('plugin "fairshare"', "enabled = true"))
        agent.cli("namespace", "apply", "small")
        agent.api("/v1/jobs", job("flood", FOREVER, cpu=500, ParameterizedJob={}))
        children = [agent.api("/v1/job/flood/dispatch", {})["DispatchedJobID"] for _ in range(20)]
        running(agent, children[0])
        running(agent, children[1])
        agent.api("/v1/jobs", job("one", FOREVER, cpu=500, Namespace="small"))
        agent.api(f"/v1/job/{children[0]}", method="DELETE")
        until("the small team's job is placed", lambda: agent.api("/v1/job/one/allocations?namespace=small"))
        assert agent.allocs(children[2]) == []

    def test_a_namespaces_capabilities_refuse_drivers_and_network_modes(self):
        server = self.cluster.server()
        body = job("web", "true", Namespace="team", group={"Networks": [{}]})
        for rule, status in (('enabled_task_drivers = ["docker"]', 400), ('disabled_task_drivers = ["raw_exec"]', 400),
                             ('enabled_network_modes = ["bridge"]', 400), ('disabled_network_modes = ["host"]', 400),
                             ('enabled_task_drivers = ["raw_exec"]', 200)):
            path = self.cluster.write("ns.hcl", 'name = "team"\n' + block("capabilities", rule))
            server.cli("namespace", "apply", path)
            assert http_status(server, "/v1/job/web/plan", body) == status, rule
            assert http_status(server, "/v1/jobs", body) == status, rule
        assert re.search("EnabledTaskDrivers += raw_exec", server.cli("namespace", "status", "team"))

    def test_applying_a_namespace_by_name_keeps_the_rest_of_it(self):
        server = self.cluster.server()
        server.cli("namespace", "apply", self.cluster.write("ns.hcl", 'name = "team"\n' + block("meta", 'a = "b"')))
        server.cli("namespace", "apply", "-description", "ours", "team")
        assert "absent" in server.cli("namespace", "apply", "-quota", "absent", "team", status=1)
        found = json.loads(server.cli("namespace", "status", "-json", "team"))
        assert (found["Description"], found["Meta"], found["Quota"]) == ("ours", {"a": "b"}, "")

    def test_a_variable_is_replaced_only_on_purpose(self):
        server = self.cluster.server()
        key = self.cluster.write("key", "line 1\nline 2\n")
        stored = json.loads(server.cli("var", "put", "app/db", "a=b=c", f"key=@{key}", "in=-", "at=\\@x", stdin="pipe"))
        assert stored["Items"] == {"a": "b=c", "key": "line 1\nline 2\n", "in": "pipe", "at": "@x"}
        said = server.cli("var", "put", "app/db", "a=new", status=1)
        assert "-force" in said and "pipe" not in said
        assert server.cli("var", "get", "-item", "a", "app/db") == "b=c"
        server.cli("var", "put", "-check-index", str(stored["ModifyIndex"]), "app/db", "a=new")
        server.cli("var", "put", "-force", "-", "b=2", stdin='path = "app/db"\n' + block("items", 'a = "1"'))
        assert "a = 1\nb = 2" in server.cli("var", "get", "-out", "table", "app/db")
        server.cli("var", "put", "other", "k=v")
        assert server.cli("var", "list", "-out", "terse", "app") == "app/db\n"
        server.cli("var", "purge", "-check-index", "1", "app/db", status=1)
        server.cli("var", "purge", "app/db")
        server.cli("var", "get", "app/db", status=1)
