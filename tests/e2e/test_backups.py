"""Snapshots: those that an operator saves and restores, and those that a leader sends."""

import itertools

from harness import job, until
from servers import ServersTest, await_voters, leader_of, store
from support import FOREVER, alive, group, http_status, ids, running, submit, task, written


class Snapshots(ServersTest):
    def test_a_saved_state_replaces_that_of_another_cluster(self):
        old = self.cluster.server()
        old.cli("var", "put", "app/db", "password=kept")
        for number in range(30):
            store(old, f"job{number}")
        submit(old, "web", group(task(FOREVER)))
        old.cli("operator", "snapshot", "save", "backup")
        self.assertRegex(self.cluster.cli("operator", "snapshot", "inspect", "backup"), r"Jobs += 31\n")
        saved = (self.cluster.dir / "backup").read_bytes()

        leader, one, other = self.three()
        self.cluster.client([leader])
        submit(leader, "dropped", group(task(f"echo $$ > {self.cluster.dir}/pid; {FOREVER}")))
        [process] = written(self.cluster.dir / "pid")
        for damaged in (saved[:-1], saved[:200] + bytes([saved[200] ^ 1]) + saved[201:], b"{}"):
            self.assertEqual(http_status(one, "/v1/operator/snapshot", damaged), 400)
        self.assertEqual(ids(one.api("/v1/jobs")), {"dropped"})

        one.cli("operator", "snapshot", "restore", "backup")
        running(one, "web")
        until("the unknown work is stopped", lambda: not alive(int(process)))
        self.assertEqual(other.api("/v1/var/app/db")["Items"], {"password": "kept"})
        for each in (leader, one, other):
            each.stop()
        for each in (leader, one, other):
            each.start()
        self.assertEqual(len(leader_of([leader, one, other]).api("/v1/jobs")), 31)

    def test_a_snapshot_that_rots_on_the_leaders_disk_does_not_spread(self):
        leader = self.cluster.server("raft_snapshot_threshold = 20\nraft_trailing_logs = 1")
        numbers, folder = itertools.count(), leader.data_dir / "server/raft"

        def write_until_snapshots(count):
            while len(list(folder.glob("snapshot-*[0-9]"))) < count:
                store(leader, f"job{next(numbers)}")
        write_until_snapshots(1)
        [snapshot] = folder.glob("snapshot-*[0-9]")
        snapshot.write_bytes(snapshot.read_bytes()[:-1])
        newcomer = self.add([leader], expect=0)
        newcomer.wait_for("it refuses the snapshot", lambda: "checksum is wrong" in newcomer.log.read_text())
        write_until_snapshots(2)
        await_voters([leader, newcomer])

    def test_a_state_larger_than_any_other_request_is_restored_through_a_client(self):
        old = self.cluster.server()
        for number in range(34):
            old.api("/v1/jobs", job(f"job{number}", "true", ParameterizedJob={}, Meta={"ballast": "x" * 1000000}))
        old.cli("operator", "snapshot", "save", "backup")
        self.assertGreater((self.cluster.dir / "backup").stat().st_size, 32 << 20)
        old.stop()

        servers = self.three()
        self.cluster.client([servers[1]]).cli("operator", "snapshot", "restore", "backup")
        servers[2].kill()
        servers[2].start()
        for each in servers:
            until("it has the last job", lambda: each.api("/v1/job/job33?stale")["Meta"]["ballast"])
        self.assertEqual(len(servers[0].api("/v1/jobs")), 34)
