"""Deployments, drains and templates go on when the leader changes, or a client restarts or finds no server."""

import os
import signal

from harness import until
from servers import ServersTest
from support import (FOREVER, alive, block, deployment, events, group, ids, job_file, lines_of, node_id, running,
                     stays, submit, task, template, written)
from web import HTTP_PORT, service

LEVEL = '{{ with nomadVar "nomad/jobs/web" }}{{ .level }}{{ end }}'


class Continuity(ServersTest):
    def gated(self, release, *lines):
        """Three allocations, each of which is held back by its prestart task while the gate is shut."""
        self.gate = self.cluster.dir / "shut"
        return group(*lines, task(f"RELEASE={release} {FOREVER}"), task(
            f"while [ -e {self.gate} ]; do sleep 0.05; done", block("lifecycle", 'hook = "prestart"'), name="gate"),
            count=3)

    def wanted(self, server, key):
        return sorted(a[key] for a in server.allocs("web") if a["DesiredStatus"] == "run")

    def test_a_deployment_keeps_its_pace_under_a_new_leader_and_a_new_agent(self):
        leader, one, other = self.three()
        client = self.cluster.client([leader, one, other])
        submit(one, "web", self.gated("old"))
        deployment(one, 0, "successful")
        self.gate.touch()
        with one.in_background("job", "run", job_file(self.cluster, "web", self.gated("new"))) as said:
            until("one is replaced", lambda: self.wanted(one, "JobVersion") == [0, 0, 1])
            begun = deployment(one, 1, "running")

            leader.kill()
            client.kill()
            client.start()
            until("a new leader schedules", lambda: one.api("/v1/job/web/evaluate", {}))
            stays("the others wait", lambda: self.wanted(one, "JobVersion") == [0, 0, 1], 0.5)
            self.gate.unlink()
            until("the command sees the end", lambda: "is successful" in said.read_text())
        done = deployment(one, 1, "successful")
        self.assertEqual((done["ID"], done["TaskGroups"]["g"]["HealthyAllocs"]), (begun["ID"], 3))
        self.assertEqual([a["JobVersion"] for a in running(one, "web", 3)], [1, 1, 1])
        self.assertEqual(len(one.allocs("web")), 6)

    def test_a_drain_keeps_its_pace_and_its_deadline_under_a_new_leader(self):
        leader, one, other = self.three()
        old = self.cluster.client([leader, one, other])
        submit(one, "web", self.gated("only", block("migrate", 'min_healthy_time = "0s"')))
        submit(one, "logs", group(task(FOREVER)), kind="system")
        deployment(one, 0, "successful")
        new = self.cluster.client([leader, one, other])
        running(one, "logs", 2)
        self.gate.touch()
        node = f"/v1/node/{node_id(one, old)}"

        with one.in_background("node", "drain", "-enable", "-deadline", "1h", old.name) as said:
            halfway = [old.name, old.name, new.name]
            until("one has moved", lambda: self.wanted(one, "NodeName") == halfway)
            begun = one.api(node)["DrainStrategy"]
            leader.kill()
            until("a new leader schedules", lambda: one.api("/v1/job/web/evaluate", {}))
            stays("the others wait", lambda: self.wanted(one, "NodeName") == halfway, 0.5)
            self.assertEqual(one.api(node)["DrainStrategy"], begun)
            self.gate.unlink()
            until("the command sees the end", lambda: "is complete" in said.read_text())
        self.assertEqual({a["NodeName"] for a in running(one, "web", 3) + running(one, "logs")}, {new.name})
        self.assertEqual((one.api(node)["LastDrain"]["Status"], len(one.allocs("web"))), ("complete", 6))

    def test_a_client_that_starts_with_no_server_keeps_its_tasks_and_files_and_catches_up(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = self.cluster.client([server])
        server.cli("var", "put", "nomad/jobs/web", "level=a")
        conf = template("local/env", f"L={LEVEL}", "env = true", 'splay = "0s"')
        submit(server, "web", group(HTTP_PORT, service("web"), task(f"echo $$ $L >> {out}; {FOREVER}", conf)))
        usual = template("local/env", 'L={{ keyOrDefault "l" "x" }}', "env = true")
        submit(server, "logs", group(block("restart", 'delay = "10ms"'),
                                     task(f"echo $$ $L >> {out}.logs; {FOREVER}", usual)), kind="system")
        submit(server, "late", group(task(f"cat local/f > {out}.late", template("local/f", '{{ key "late" }}'))),
               kind="batch")
        [alloc], [late] = running(server, "web"), until("it is placed", lambda: server.allocs("late"))
        until("it waits", lambda: "waits for" in events(server, late))
        [web], [logs] = written(out), written(out.with_suffix(".logs"))

        server.stop()
        client.kill()
        os.kill(int(logs.split()[0]), signal.SIGKILL)
        client.start()
        self.assertEqual(written(out.with_suffix(".logs"), 2)[1].split()[1], "x")
        self.assertTrue(alive(int(web.split()[0])))
        self.assertEqual(lines_of(client.data_dir / "alloc" / alloc["ID"] / "t/local/env"), ["L=a"])

        server.start()
        until("a write succeeds", lambda: server.api("/v1/var/consul", {"Items": {"late": "arrived"}}))
        self.assertEqual(written(out.with_suffix(".late")), ["arrived"])
        server.cli("var", "put", "-force", "nomad/jobs/web", "level=b")
        self.assertEqual([line.split()[1] for line in written(out, 2)], ["a", "b"])
        self.assertEqual({each["AllocID"] for each in server.api("/v1/service/web")}, ids(server.allocs("web")))
