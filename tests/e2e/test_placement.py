"""Where work lands, and what the command line says of work that waits."""

import json
from collections import Counter

from harness import Agent, Cluster, ClusterTest, until
from support import FOREVER, Json, block, ended, group, job_file, lines_of, running, stays, submit, task, written

SMALL_NODE = "memory_total_mb = 256"


def racks(cluster: Cluster, *names: str) -> tuple[Agent, dict[str, str]]:
    """A server and one client per name, with each node's rack by its name."""
    server = cluster.server()
    return server, {cluster.client([server], client=block("meta", f'rack = "{n}"')).name: n for n in names}


class Placement(ClusterTest):
    def test_constraints_choose_the_node(self):
        cluster = self.cluster
        server = cluster.server()
        old = cluster.client([server], client=block("meta", 'api = "1.9.0"', 'has = "ssd"'))
        new = cluster.client([server], top='datacenter = "east"\n',
                             client='node_class = "large"\n'
                             + block("meta", 'api = "1.10.2"', 'has = "ssd,gpu"', 'tag = "x"'))
        cases = [
            ("${node.class}", "=", "large", new),
            ("${node.datacenter}", "!=", "east", old),
            ("${meta.api}", "version", ">= 1.10", new),
            ("${meta.api}", "regexp", "^1[.]9", old),
            ("${meta.has}", "set_contains", "gpu,ssd", new),
            ("${meta.tag}", "is_not_set", "", old),
        ]
        linux = block("constraint", 'attribute = "${attr.kernel.name}"', 'value = "linux"')
        groups = [
            group(block("constraint", f'attribute = "{left}"', f'operator = "{operator}"', f'value = "{right}"'),
                  task("true"), name=f"g{number}", count=2)
            for number, (left, operator, right, _) in enumerate(cases)
        ]
        submit(server, "picky", linux, *groups, kind="batch")
        placed = {(a["TaskGroup"], a["NodeName"]) for a in ended(server, "picky", count=2 * len(cases))}
        assert placed == {(f"g{number}", case[3].name) for number, case in enumerate(cases)}

        submit(server, "eastern", 'datacenters = ["ea*"]', group(task("true"), count=2), kind="batch")
        assert {a["NodeName"] for a in ended(server, "eastern", count=2)} == {new.name}

        nowhere = block("constraint", 'attribute = "${meta.has}"', 'value = "tape"')
        said = server.cli("job", "run", job_file(cluster, "tape", nowhere, group(task("true")), kind="batch"), status=2)
        assert "meta.has" in said and not server.allocs("tape")

    def test_distinct_hosts_waits_for_another_host(self):
        cluster = self.cluster
        server, _ = racks(cluster, "a", "b")
        submit(server, "db", group(block("constraint", "distinct_hosts = true"), task(FOREVER), count=3))
        assert len({a["NodeID"] for a in running(server, "db", 2)}) == 2
        stays("the third waits", lambda: len(server.allocs("db")) == 2)
        cluster.client([server])
        assert len({a["NodeID"] for a in running(server, "db", 3)}) == 3

    def test_spread_and_affinity(self):
        cluster = self.cluster
        server, rack_of = racks(cluster, "a", "a", "b")
        spread = block("spread", 'attribute = "${meta.rack}"', "weight = 100")
        submit(server, "even", group(spread, task(FOREVER), count=4))
        assert Counter(rack_of[a["NodeName"]] for a in running(server, "even", 4)) == {"a": 2, "b": 2}

        for rack, weight, expected in (("b", 100, "b"), ("b", -100, "a"), ("none", 100, None)):
            name = f"likes-{rack}{weight}"
            likes = block("affinity", 'attribute = "${meta.rack}"', f'value = "{rack}"', f"weight = {weight}")
            submit(server, name, group(likes, task(FOREVER)))
            [alloc] = running(server, name)
            assert expected in (None, rack_of[alloc["NodeName"]]), name

    def test_ports_are_assigned_and_never_shared(self):
        cluster = self.cluster
        agent = cluster.single(client="min_dynamic_port = 25000\nmax_dynamic_port = 25100")
        out = cluster.dir / "out"
        script = f"echo $NOMAD_PORT_http $NOMAD_HOST_PORT_http $NOMAD_IP_http $NOMAD_ADDR_http >> {out}; {FOREVER}"
        submit(agent, "dynamic", group(block("network", 'port "http" {}'), task(script), count=3))
        seen = set()
        for port, host_port, ip, address in map(str.split, written(out, 3)):
            assert 25000 <= int(port) <= 25100 and host_port == port and address == f"{ip}:{port}"
            seen.add(int(port))
        details = [agent.api(f"/v1/allocation/{a['ID']}") for a in running(agent, "dynamic", 3)]
        assert len(seen) == 3 and seen == {d["AllocatedResources"]["Shared"]["Ports"][0]["Value"] for d in details}

        # A static port is held per address, and a loopback interface has one or two addresses.
        static = block("network", 'port "http" { static = 8080 }')
        submit(agent, "holder", group(static, task(script), count=3))
        written(out, 4)
        stays("one of them waits", lambda: len(agent.allocs("holder")) < 3, 1)
        holders = lines_of(out)[3:]
        assert len(set(holders)) == len(holders) and all(line.startswith("8080 8080 ") for line in holders)
        fixed = group(static, task(script))
        assert "port" in agent.cli("job", "plan", job_file(cluster, "rival", fixed), status=1).lower()
        submit(agent, "rival", fixed)
        stays("the port is taken", lambda: not agent.allocs("rival"))
        agent.cli("job", "stop", "-detach", "holder")
        running(agent, "rival")

    def test_system_and_sysbatch_run_on_every_node(self):
        cluster = self.cluster
        server, _ = racks(cluster, "a", "b")
        out = cluster.dir / "out"
        submit(server, "shipper", group(task(FOREVER)), kind="system")
        only_a = block("constraint", 'attribute = "${meta.rack}"', 'value = "a"')
        submit(server, "only-a", only_a, group(task(FOREVER)), kind="system")
        submit(server, "patch", group(task(f"echo ${{node.unique.name}} >> {out}")), kind="sysbatch")
        assert len({a["NodeID"] for a in running(server, "shipper", 2)}) == 2
        ended(server, "patch", count=2)
        assert len(set(lines_of(out))) == len(lines_of(out)) == 2

        cluster.client([server], client=block("meta", 'rack = "b"'))
        assert len({a["NodeID"] for a in running(server, "shipper", 3)}) == 3
        running(server, "only-a", 1)
        assert len(set(lines_of(out))) == len(lines_of(out))

    def test_a_higher_priority_preempts_once_allowed(self):
        cluster = self.cluster
        agent = cluster.single(client=SMALL_NODE)
        big = group(task(FOREVER, memory=200))
        submit(agent, "low", "priority = 20", big)
        [victim] = running(agent, "low")
        submit(agent, "polite", "priority = 80", big)
        stays("services do not preempt by default", lambda: not agent.allocs("polite"))
        agent.cli("job", "stop", "-purge", "-detach", "polite")

        agent.cli("operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
        submit(agent, "high", "priority = 80", big)
        [winner] = running(agent, "high")
        evicted = agent.api(f"/v1/allocation/{victim['ID']}")
        assert (evicted["DesiredStatus"], evicted["PreemptedByAllocation"]) == ("evict", winner["ID"])
        until("the victim stops", lambda: not agent.allocs("low", "running"))
        agent.cli("job", "stop", "-detach", "high")
        running(agent, "low")

    def test_waiting_jobs_start_by_priority(self):
        cluster = self.cluster
        agent = cluster.single(client=SMALL_NODE)
        out = cluster.dir / "out"
        submit(agent, "hog", group(task(FOREVER, memory=200)))
        running(agent, "hog")
        for priority in (30, 70, 10):
            path = job_file(cluster, f"p{priority}", f"priority = {priority}",
                            group(task(f"echo {priority} >> {out}", memory=200)), kind="batch")
            agent.cli("job", "run", path, status=2)
        agent.cli("job", "stop", "-detach", "hog")
        assert written(out, 3) == ["70", "30", "10"]

    def test_a_job_that_does_not_fit_is_explained_and_starts_later(self):
        cluster = self.cluster
        agent = cluster.single(client=SMALL_NODE)
        big = group(task(FOREVER, memory=200))
        submit(agent, "hog", big)
        running(agent, "hog")
        path = job_file(cluster, "late", big, kind="batch")
        assert "memory" in agent.cli("job", "plan", path, status=1)
        assert "memory" in agent.cli("job", "run", path, status=2)
        assert "memory" in agent.cli("job", "status", "late")
        assert agent.api("/v1/job/late")["Status"] == "pending"
        assert agent.api("/v1/job/late/summary")["Summary"]["g"]["Queued"] == 1
        failed = next(e for e in agent.api("/v1/job/late/evaluations") if e.get("FailedTGAllocs"))
        assert failed["FailedTGAllocs"]["g"]["DimensionExhausted"] == {"memory": 1}
        assert "memory" in agent.cli("eval", "status", failed["ID"][:8])
        agent.cli("job", "stop", "-detach", "hog")
        running(agent, "late")

    def test_why_tells_no_node_from_never_and_from_not_now(self):
        server = self.cluster.server()
        submit(server, "hog", group(task(FOREVER, memory=200)))

        def why(name: str, *flags: str) -> Json:
            answer = json.loads(server.cli("job", "why", "-json", *flags, name))
            [waiting] = answer["Groups"]
            said = server.cli("job", "why", *flags, name)
            texts = [waiting["Summary"], waiting["Nearest"], *(waiting["Advice"] or [])]
            assert all(text in said for text in texts + [reason["Text"] for reason in waiting["Reasons"] or []])
            assert waiting["Summary"] in server.cli("job", "status", name) or flags
            return waiting

        no_node = why("hog")
        client = self.cluster.client([server], client=SMALL_NODE)
        running(server, "hog")
        submit(server, "giant", group(task(FOREVER, memory=9000)))
        submit(server, "late", group(task(FOREVER, memory=200)))
        never, not_now = why("giant"), why("late")
        assert len({each["Verdict"] for each in (no_node, never, not_now)}) == 3
        assert client.name in not_now["Nearest"] and not_now["Waiting"] == 1
        assert "memory" in json.dumps(why("late", "-node", client.name))
        assert "Placement Failure" not in server.cli("job", "status", "hog")

    def test_the_schedulers_settings_change_one_at_a_time(self):
        server = self.cluster.server()

        def settings() -> Json:
            return json.loads(server.cli("operator", "scheduler", "get-config", "-json"))["SchedulerConfig"]

        change = ("operator", "scheduler", "set-config")
        server.cli(*change, "-scheduler-algorithm", "spread")
        server.cli(*change, "-preempt-system-scheduler=false")
        now = settings()
        assert now["SchedulerAlgorithm"] == "spread" and not now["PreemptionConfig"]["SystemSchedulerEnabled"]
        assert "sideways" in server.cli(*change, "-scheduler-algorithm", "sideways", status=1)
        server.cli(*change, "-check-index", "1", "-pause-eval-broker", status=1)
        assert settings() == now and "= spread" in server.cli("operator", "scheduler", "get-config")
