"""Nodes whose disk takes no writes, and a server that shares its disk with tasks."""

import itertools
import shutil
import subprocess

from disks import fill, make_disk
from harness import ClusterTest, job, until
from support import FOREVER, alive, ended, group, node_id, running, submit, task, written

ROOM = "disk_total_mb = 10000"


class FullDisks(ClusterTest):
    def test_a_node_takes_no_work_while_its_disk_takes_no_writes_and_says_why(self):
        server = self.cluster.server()
        disk = self.cluster.dir / "allocations"
        make_disk(disk, 64, inodes=512)
        client = self.cluster.client([server], f'{ROOM}\nalloc_dir = "{disk}"')
        node = node_id(server, client)

        def remount(how):
            subprocess.run(["mount", "-o", f"remount,{how}", disk], check=True)

        def use_up_inodes():
            (disk / "many").mkdir()
            with self.assertRaises(OSError):
                for number in itertools.count():
                    (disk / f"many/{number}").touch()

        for name, cause, spoil, repair in (
                ("frozen", "is read-only", lambda: remount("ro"), lambda: remount("rw")),
                ("full", "is full", lambda: fill(disk), lambda: (disk / "filler").unlink()),
                ("crowded", "has run out of inodes", use_up_inodes, lambda: shutil.rmtree(disk / "many"))):
            with self.subTest(cause):
                spoil()
                until("the node says so", lambda: f"no new work, since the disk of {disk} {cause}" in server.cli(
                    "node", "status", node))
                server.api("/v1/jobs", job(name, "true"))
                why = server.cli("job", "why", name, status=None)
                self.assertIn(f"the disk of {disk} {cause}", " ".join(why.split()))
                self.assertNotEqual(server.api(f"/v1/job/{name}/why")["Groups"][0]["Verdict"], "never")
                self.assertEqual(server.allocs(name), [])
                repair()
                ended(server, name)

    def test_a_task_that_keeps_the_disk_full_can_be_stopped_after_restarts_of_its_server(self):
        make_disk(self.cluster.dir / "both1")
        agent = self.cluster.single(server="raft_snapshot_threshold = 16", client=ROOM)
        pids = self.cluster.dir / "pids"
        submit(agent, "web", group(task(f"echo $$ >> {pids}; {FOREVER}")))
        written(pids)
        submit(agent, "hog", group(task(f"echo $$ >> {pids}; while :; do cat /dev/zero >> local/x; sleep 0.02; done")))
        running(agent, "hog")
        web, hog = map(int, written(pids, 2))

        def await_full():
            until("the disk is full", lambda: shutil.disk_usage(agent.data_dir).free < 1 << 20)

        await_full()
        # A backup reads the reserve, which then looks like data for as long as it is cached.
        spares = list(agent.data_dir.glob("server/raft/spare-*"))
        self.assertTrue(spares)
        for spare in spares:
            spare.read_bytes()
        for number in range(200):  # More than a segment of the log, and many times the threshold for a snapshot.
            agent.api(f"/v1/var/v{number}", {"Items": {"k": "x" * 60_000}})
        for end in (agent.kill, agent.stop):
            end()
            await_full()
            agent.start()
            agent.wait_for("it takes writes", lambda: agent.api("/v1/var/after", {"Items": {"k": "v"}}))
        agent.cli("job", "stop", "-detach", "-purge", "hog")
        agent.cli("system", "gc")
        until("the task has ended", lambda: not alive(hog))
        until("its folder makes room", lambda: agent.cli("system", "gc") is not None
              and shutil.disk_usage(agent.data_dir).free > 64 << 20)
        agent.api("/v1/jobs", job("later", "true"))
        ended(agent, "later")
        self.assertTrue(alive(web))
