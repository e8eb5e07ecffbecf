"""Nodes whose disk takes no writes, and a server that shares its disk with tasks."""

import itertools
import shutil
import subprocess

from disks import fill, make_disk
from harness import ClusterTest, job, until
from support import ended, node_id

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
