"""Running, changing and finding jobs, from the command line and the API."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import ORCH, ClusterTest, job, until
from support import (
    FOREVER, NO_RESCHEDULE, NO_RESTART, block, ended, group, http_status, ids, job_file, running, stays, submit, task,
    written,
)


class Jobs(ClusterTest):
    def test_plan_shows_the_change_and_makes_none(self):
        cluster = self.cluster
        agent = cluster.single()

        def web(colour: str) -> str:
            return job_file(cluster, "web", group(task(FOREVER, block("env", f'COLOUR = "{colour}"'))))

        # Exit status 1 means that allocations would be created or destroyed, 0 that none would.
        assert "create" in agent.cli("job", "plan", web("blue"), status=1)
        assert agent.api("/v1/jobs") == []
        agent.cli("job", "run", web("blue"))
        before = running(agent, "web")
        agent.cli("job", "plan", web("blue"), status=0)

        said = agent.cli("job", "plan", web("green"), status=1)
        assert all(word in said for word in ("COLOUR", "blue", "green"))
        assert f"-check-index {agent.api('/v1/job/web')['JobModifyIndex']}" in said
        assert agent.api("/v1/job/web")["Version"] == 0 and ids(running(agent, "web")) == ids(before)

    def test_run_status_inspect_stop_and_purge(self):
        cluster = self.cluster
        agent = cluster.single()
        path = job_file(cluster, "web", block("meta", 'owner = "ops"'), group(task(FOREVER), count=2))
        agent.cli("job", "run", path)
        allocs = running(agent, "web", 2)
        assert sorted(a["Name"] for a in allocs) == ["web.g[0]", "web.g[1]"]
        assert agent.api("/v1/job/web/summary")["Summary"]["g"]["Running"] == 2
        assert "web" in agent.cli("job", "status")
        said = agent.cli("job", "status", "web")
        assert "running" in said and all(a["ID"][:8] in said for a in allocs)
        assert "running" in agent.cli("alloc", "status", allocs[0]["ID"][:8])
        assert ids(json.loads(agent.cli("job", "allocs", "-json", "web"))) == ids(allocs)
        spec = json.loads(agent.cli("job", "inspect", "web"))["Job"]
        assert (spec["Meta"], spec["Priority"], spec["TaskGroups"][0]["Count"]) == ({"owner": "ops"}, 50, 2)

        agent.cli("job", "run", path)
        assert agent.api("/v1/job/web")["Version"] == 0 and ids(agent.allocs("web")) == ids(allocs)

        agent.cli("job", "stop", "web")
        ended(agent, "web", count=2)
        stopped = agent.api("/v1/job/web")
        assert stopped["Stop"] and stopped["Status"] == "dead"
        agent.cli("job", "stop", "-purge", "web")
        assert http_status(agent, "/v1/job/web") == 404
        agent.cli("job", "status", "web", status=1)

    def test_history_and_revert(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        for release in ("first", "second"):
            script = task(f"echo $RELEASE >> {out}; {FOREVER}", block("env", f'RELEASE = "{release}"'))
            agent.cli("job", "run", job_file(cluster, "web", group(script)))
        said = agent.cli("job", "history", "-p", "web")
        assert all(word in said for word in ("RELEASE", "first", "second"))

        agent.cli("job", "revert", "web", "0")
        assert written(out, 3) == ["first", "second", "first"]
        assert [v["Version"] for v in agent.api("/v1/job/web/versions")["Versions"]] == [2, 1, 0]
        agent.cli("job", "revert", "web", "17", status=1)

    def test_scale_keeps_what_runs_and_obeys_its_limits(self):
        cluster = self.cluster
        agent = cluster.single()
        limits = block("scaling", "min = 1", "max = 4")
        agent.cli("job", "run", job_file(cluster, "web", group(limits, task(FOREVER))))
        first = running(agent, "web")
        agent.cli("job", "scale", "web", "g", "3")
        assert ids(first) < ids(running(agent, "web", 3))
        agent.cli("job", "scale", "web", "g", "5", status=1)
        assert agent.api("/v1/job/web/scale")["TaskGroups"]["g"]["Desired"] == 3
        agent.cli("job", "scale", "web", "1")
        assert ids(running(agent, "web")) == ids(first)

    def test_json_jobs_through_the_api(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        answer = agent.api("/v1/jobs", job("direct", f"echo direct >> {out}"), "POST")
        assert agent.api(f"/v1/evaluation/{answer['EvalID']}")["JobID"] == "direct"
        assert answer["JobModifyIndex"] == agent.api("/v1/job/direct")["JobModifyIndex"]
        ended(agent, "direct")

        source = block('job "parsed"', 'type = "batch"', group(task(f"echo parsed >> {out}")))
        agent.api("/v1/jobs", {"Job": agent.api("/v1/jobs/parse", {"JobHCL": source, "Canonicalize": True}, "POST")})
        ended(agent, "parsed")

        path = job_file(cluster, "piped", group(task(f"echo piped >> {out}")), kind="batch")
        agent.cli("job", "run", "-json", "-", stdin=agent.cli("job", "run", "-output", path))
        assert written(out, 3) == ["direct", "parsed", "piped"]

        assert http_status(agent, "/v1/jobs", {}) == 400
        assert http_status(agent, "/v1/jobs", job("empty", "true", TaskGroups=[])) >= 400
        assert ids(agent.api("/v1/jobs")) == {"direct", "parsed", "piped"}

    def test_a_stale_index_is_refused(self):
        cluster = self.cluster
        agent = cluster.single()

        def run(author: str, index: int, status: int) -> str:
            path = job_file(cluster, "web", block("meta", f'author = "{author}"'), group(task(FOREVER)))
            return agent.cli("job", "run", "-detach", "-check-index", str(index), path, status=status)

        run("ann", 0, status=0)
        run("bob", 0, status=1)
        seen = agent.api("/v1/job/web")["JobModifyIndex"]
        run("cat", seen, status=0)
        assert "index" in run("dan", seen, status=1).lower()
        assert agent.api("/v1/job/web")["Meta"] == {"author": "cat"}

    def test_namespaces_keep_equal_names_apart(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        path = job_file(cluster, "web", group(task(f"echo $NOMAD_NAMESPACE >> {out}; {FOREVER}")))
        assert "staging" in agent.cli("job", "run", "-detach", "-namespace", "staging", path, status=1)
        agent.cli("namespace", "apply", "-description", "before production", "staging")
        assert "before production" in agent.cli("namespace", "list")
        agent.cli("job", "run", "-detach", path)
        agent.cli("job", "run", "-detach", "-namespace", "staging", path)
        assert sorted(written(out, 2)) == ["default", "staging"]
        assert [j["Namespace"] for j in agent.api("/v1/jobs")] == ["default"]
        assert sorted(j["Namespace"] for j in agent.api("/v1/jobs?namespace=*")) == ["default", "staging"]
        assert "staging" in agent.cli("job", "status", "-namespace", "*")

        agent.cli("namespace", "delete", "staging", status=1)
        agent.cli("job", "stop", "-purge", "-namespace", "staging", "web")
        until("its allocation ends", lambda: all(
            a["ClientStatus"] == "complete" for a in agent.api("/v1/allocations?namespace=staging")))
        agent.cli("namespace", "delete", "staging")
        running(agent, "web")

    def test_blocking_queries_wait_for_a_change(self):
        cluster = self.cluster
        agent = cluster.single()

        def listing(query: str = "") -> tuple[int, set[str]]:
            with agent.open("/v1/jobs" + query) as response:
                assert response.headers["X-Nomad-KnownLeader"] == "true"
                return int(response.headers["X-Nomad-Index"]), ids(json.load(response))

        # A job that is never dispatched changes nothing after it is registered.
        agent.api("/v1/jobs", job("one", "true", ParameterizedJob={}))
        index, _ = listing()
        began = time.monotonic()
        assert listing(f"?index={index}&wait=1s") == (index, {"one"})
        assert time.monotonic() - began > 0.9

        with ThreadPoolExecutor() as pool:
            waiter = pool.submit(listing, f"?index={index}&wait=5m")
            agent.cli("var", "put", "unrelated", "k=v")
            stays("an unrelated write wakes nobody", lambda: not waiter.done(), 1)
            agent.api("/v1/jobs", job("two", "true", ParameterizedJob={}))
            later, names = waiter.result(timeout=60)
        assert later > index and names == {"one", "two"}

        assert listing(f"?index={index}&wait=5m") == (later, names)
        assert http_status(agent, "/v1/jobs?index=soon") == 400

    def test_a_search_says_when_it_has_not_read_every_allocation(self):
        server = self.cluster.server()
        server.cli("namespace", "apply", "empty")
        with subprocess.Popen([f"{ORCH}-fleet", "--servers", server.rpc_address, "--nodes", "10"],
                              stdout=subprocess.DEVNULL, env=self.cluster.env) as fleet:
            try:
                server.api("/v1/jobs", job("many", "true", 10001))
                until("all are placed", lambda: server.api("/v1/job/many/summary")["Summary"]["g"]["Starting"] == 10001)
            finally:
                fleet.kill()
        for prefix, truncated in (("", True), ("a", False)):
            found = server.api("/v1/search?namespace=empty", {"Prefix": prefix, "Context": "allocs"})
            assert found == {"Matches": {"allocs": []}, "Truncations": {"allocs": truncated}}

    def test_prefixes_filters_and_pages_find_jobs(self):
        cluster = self.cluster
        agent = cluster.single()
        for name in ("web", "web-admin", "web-api", "worker"):
            submit(agent, name, group(task(FOREVER)), kind="batch" if name == "worker" else "service")
        [alloc] = running(agent, "worker")
        assert ids(agent.api("/v1/jobs?prefix=web-")) == {"web-admin", "web-api"}
        assert agent.api(
            "/v1/search", {"Prefix": "web-a", "Context": "jobs"})["Matches"]["jobs"] == ["web-admin", "web-api"]
        found = agent.api("/v1/search", {"Prefix": alloc["ID"][:8], "Context": "all"})
        assert found["Matches"]["allocs"] == [alloc["ID"]]
        assert ids(agent.api("/v1/jobs?filter=Type+%3D%3D+%22batch%22")) == {"worker"}
        with agent.open("/v1/jobs?per_page=3") as response:
            assert ids(json.load(response)) == {"web", "web-admin", "web-api"}
            token = response.headers["X-Nomad-NextToken"]
        assert ids(agent.api(f"/v1/jobs?per_page=3&next_token={token}")) == {"worker"}

        assert alloc["ID"][:8] in agent.cli("job", "status", "wor")
        assert "worker" in agent.cli("status", alloc["ID"][:8])
        said = agent.cli("job", "stop", "web-a", status=1)
        assert "web-admin" in said and "web-api" in said
        agent.cli("job", "stop", "-detach", "web")
        assert [j["ID"] for j in agent.api("/v1/jobs") if j["Stop"]] == ["web"]

    def test_gc_removes_only_what_is_dead(self):
        cluster = self.cluster
        agent = cluster.single()
        submit(agent, "web", group(task(FOREVER)))
        submit(agent, "done", group(task("true")), kind="batch")
        kept, [gone] = running(agent, "web"), ended(agent, "done")
        assert (agent.data_dir / "alloc" / gone["ID"]).is_dir()
        until("the job is dead", lambda: agent.api("/v1/job/done")["Status"] == "dead")
        agent.cli("system", "gc")
        until("the job is gone", lambda: http_status(agent, "/v1/job/done") == 404)
        until("its allocation is gone", lambda: http_status(agent, f"/v1/allocation/{gone['ID']}") == 404)
        until("its files are gone", lambda: not (agent.data_dir / "alloc" / gone["ID"]).exists())
        assert ids(running(agent, "web")) == ids(kept)

    def test_run_follows_the_allocations_and_says_how_they_fared(self):
        agent = self.cluster.single()
        said = agent.cli("run", job_file(self.cluster, "web", group(task(FOREVER), count=2)))
        allocs = agent.allocs("web")
        assert [a["ClientStatus"] for a in allocs] == ["running"] * 2
        assert "2 of 2 healthy" in said and all(a["ID"][:8] in said for a in allocs)

        absent = block('task "t"', 'driver = "raw_exec"', block("config", 'command = "/no/such/program"'))
        broken = job_file(self.cluster, "broken", group(NO_RESTART, NO_RESCHEDULE, absent))
        assert "/no/such/program" in agent.cli("run", broken, status=1)

        said = agent.cli("run", "-detach", job_file(self.cluster, "quick", group(task("true")), kind="batch"))
        [evaluation] = re.findall(r"Evaluation ID: (\S+)", said)
        assert "Allocations: 1 " in agent.cli("eval", "status", "-monitor", evaluation[:8])
        assert ids(json.loads(agent.cli("eval", "list", "-json", "-job", "quick"))) == {evaluation}

    def test_run_does_not_wait_out_the_delay_of_a_restart(self):
        agent = self.cluster.single()
        slow = block("restart", "attempts = 1", 'delay = "1h"', 'interval = "5h"')
        said = agent.cli("run", job_file(self.cluster, "flaky", group(slow, task("exit 3")), kind="batch"))
        assert re.search("1 (running|restarting)", said)

    def test_stopping_by_prefix_asks_first_and_a_wrong_id_stops_none(self):
        agent = self.cluster.server()
        for name in ("alpha", "beta"):
            agent.api("/v1/jobs", job(name, "true"))
        assert "nothing was done" in agent.cli("job", "stop", "al", stdin="n\n", status=1)
        assert "gamma" in agent.cli("job", "stop", "alpha", "gamma", status=1)
        assert not any(j["Stop"] for j in agent.api("/v1/jobs"))
        agent.cli("job", "stop", "al", stdin="y\n")
        agent.cli("job", "stop", "-yes", "be")
        assert all(j["Stop"] for j in agent.api("/v1/jobs"))

    def test_inspect_gives_any_version_and_the_source_back(self):
        agent = self.cluster.server()
        for count in (1, 3):
            submit(agent, "web", group(task(FOREVER), count=count))
        assert agent.cli("job", "inspect", "-hcl", "web") == (self.cluster.dir / "web.nomad.hcl").read_text()
        first = agent.cli("job", "inspect", "-version", "0", "web")
        assert json.loads(first)["Job"]["TaskGroups"][0]["Count"] == 1
        agent.cli("job", "run", "-json", "-detach", "-preserve-counts", "-", stdin=first)
        assert agent.api("/v1/job/web")["TaskGroups"][0]["Count"] == 3
        assert "no version 9" in agent.cli("job", "history", "-version", "9", "web", status=1)
        agent.cli("job", "plan", "absent.hcl", status=255)

    def test_lists_take_a_filter_and_pages(self):
        agent = self.cluster.server()
        for name, team in (("a", "red"), ("b", "blue"), ("c", "red"), ("d", "red")):
            agent.api("/v1/jobs", job(name, "true", Meta={"team": team}))
        red = ("job", "status", "-filter", 'Meta.team == "red"')
        assert ids(json.loads(agent.cli(*red, "-json"))) == {"a", "c", "d"}
        [token] = re.findall(r"-page-token (\S+)", agent.cli(*red, "-per-page", "2"))
        assert ids(json.loads(agent.cli(*red, "-json", "-page-token", token))) == {"d"}
        assert '"Status"' in agent.cli("job", "status", "-filter", "Statsu == 1", status=1)
        assert http_status(agent, "/v1/jobs?filter=(") == 400

    def test_a_priority_of_0_means_the_clusters_default(self):
        agent = self.cluster.single(server="job_default_priority = 30")
        agent.api("/v1/jobs", job("plain", "true", Priority=0))
        assert agent.api("/v1/job/plain")["Priority"] == 30
