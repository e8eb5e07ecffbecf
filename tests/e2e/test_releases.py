"""What any release stored opens whole: its data folders, its snapshot and its configuration."""

import json
import shutil
import subprocess
import time

from clocks import own_clock
from harness import Cluster, ClusterTest, is_ready, job, until
from releases import RELEASES, lacks, start
from support import ended, exit_codes, task_state

# A restore, and a node that reports anew, move these.
MOVING = {"Index", "ModifyIndex", "ModifyTime"}


class Releases(ClusterTest):
    maxDiff = None

    def for_each_release(self, check):
        archives = sorted(RELEASES.glob("*.tar.xz"))
        assert archives
        for archive in archives:
            with self.subTest(archive.name):
                subprocess.run(["tar", "-xpf", archive, "--no-same-owner", "-C", self.cluster.dir], check=True)
                check(json.loads((self.cluster.dir / "facts.json").read_text()))
            self.close_cluster()
            self.cluster = Cluster()

    def assert_whole(self, agent, facts, way):
        self.assertEqual([each for route, old in [*facts["answers"].items(), *facts[way].items()]
                          for each in lacks(agent.api(route), old, MOVING, route)], [])

    def test_the_data_folders_open(self):
        def check(facts):
            agent = start(self.cluster, self.cluster.dir / "agent.conf", facts["token"])
            [alloc] = ended(agent, "outliving", "failed")
            self.assertEqual(exit_codes(task_state(agent, alloc)), [7])
            assert agent.cli("alloc", "logs", alloc["ID"]) == "before\nafter\n"
            until("the drain ends", lambda: agent.api(f"/v1/node/{facts['node']}")["LastDrain"]["Status"] == "complete")
            agent.cli("node", "eligibility", "-enable", facts["node"])
            agent.api("/v1/jobs", job("new", "true"))
            until("a new job has run", lambda: agent.allocs("new", "complete"))
            assert [node["ID"] for node in agent.api("/v1/nodes")] == [facts["node"]]
            assert agent.cli("alloc", "logs", "-job", "done") == "kept\n"
            self.assert_whole(agent, facts, "from_folders")
        self.for_each_release(check)

    def test_the_snapshot_restores(self):
        def check(facts):
            shutil.rmtree(self.cluster.dir / "kept")
            agent = start(self.cluster, self.cluster.dir / "agent.conf")
            agent.token = until("it has a token", lambda: agent.api("/v1/acl/bootstrap", {})["SecretID"])
            until("its node is ready", lambda: is_ready(agent, agent))
            agent.cli("operator", "snapshot", "restore", "backup.snap")
            agent.token = facts["token"]
            self.assert_whole(agent, facts, "from_snapshot")
        self.for_each_release(check)

    def test_the_history_opens_at_the_time_it_was_kept(self):
        def check(facts):
            if "history" not in facts:  # 0.1.0 kept none.
                return
            with own_clock(self.cluster) as set_clock:
                set_clock(facts["time"] - int(time.time()))
                agent = start(self.cluster, self.cluster.dir / "agent.conf", facts["token"])
            assert all(facts["history"].values())
            for route, old in facts["history"].items():
                self.assertEqual(lacks(agent.api(route), old, (), route), [])
        self.for_each_release(check)
