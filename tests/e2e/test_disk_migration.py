"""An ephemeral disk that follows its allocation to another node."""

import os

from harness import ClusterTest, until
from support import IDLE, QUICK_HEARTBEATS, block, ended, events, group, node_id, running, submit, task, written


def describe(folder):
    def entry(path):
        about = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return about.st_mode, about.st_uid, path.is_symlink() or about.st_mtime_ns, hash(content)
    return {path.relative_to(folder): entry(path) for path in folder.rglob("*") if not path.is_fifo()}


class Migration(ClusterTest):
    def start(self, server="", client=""):
        self.server = self.cluster.server(server)
        self.old = self.cluster.client([self.server], client)
        self.out = self.cluster.dir / "out"
        script = (f"trap 'sleep 0.5; echo last words > local/note; exit 0' INT; "
                  f"echo found $(cat local/note) >> {self.out}; {IDLE}")
        submit(self.server, "db", group(block("ephemeral_disk", "migrate = true"), task(script)))
        [self.first] = running(self.server, "db")
        written(self.out)
        self.new = self.cluster.client([self.server])

    def second(self):
        return until("it is replaced", lambda: [a for a in self.server.allocs("db", "running")
                                                if a["ID"] != self.first["ID"]])[0]

    def test_the_data_moves_once_the_old_tasks_have_ended(self):
        self.start()
        before = self.old.data_dir / "alloc" / self.first["ID"]
        data = before / "alloc/data"
        (data / "deep/er").mkdir(parents=True)
        (data / "deep/er/big").write_bytes(os.urandom(3 << 20) + bytes(1 << 20) + b"end" + bytes(1 << 20))
        (data / "deep/er").chmod(0o750)
        (data / os.fsdecode(b"odd \xff\n")).touch(0o700)
        for number in range(600):
            (data / f"small{number}").write_text(str(number))
        (data / "out").symlink_to(self.cluster.dir)
        os.mkfifo(data / "pipe")
        if os.geteuid() == 0:
            os.chown(data / "deep", 1234, 1234)
        (before / "t/secrets/key").touch()

        self.server.cli("node", "eligibility", "-disable", node_id(self.server, self.old))
        self.server.cli("alloc", "stop", "-detach", self.first["ID"])
        second = self.second()
        self.assertEqual(written(self.out, 2), ["found", "found last words"])
        after = self.new.data_dir / "alloc" / second["ID"]
        self.assertEqual(describe(after / "alloc/data"), describe(data))
        self.assertEqual((sorted(os.listdir(after)), os.listdir(after / "t/secrets")), (["alloc", "t"], []))
        self.assertIn("has arrived", events(self.server, second))

    def test_a_crowded_node_keeps_the_data_until_the_replacement_has_fetched_it(self):
        self.start(client='gc_max_allocs = 0\ngc_disk_usage_threshold = 0\ngc_interval = "100ms"')
        self.server.cli("node", "eligibility", "-disable", node_id(self.server, self.new))
        submit(self.server, "other", group(task(IDLE)), kind="batch")
        [other] = running(self.server, "other")
        self.server.cli("node", "drain", "-enable", "-yes", "-detach", node_id(self.server, self.old))
        ended(self.server, "db")
        self.server.cli("job", "stop", "-detach", "other")
        folders = self.old.data_dir / "alloc"
        until("a later folder is collected", lambda: not (folders / other["ID"]).exists())
        self.server.cli("node", "eligibility", "-enable", node_id(self.server, self.new))
        self.assertEqual(written(self.out, 2), ["found", "found last words"])
        until("this one is too", lambda: not (folders / self.first["ID"]).exists())

    def wait_for_a_silent_node(self):
        self.start('heartbeat_grace = "1h"')
        self.server.cli("node", "eligibility", "-disable", node_id(self.server, self.old))
        self.old.kill()
        self.server.cli("alloc", "stop", "-detach", self.first["ID"])
        [second] = until("it is placed", lambda: self.server.allocs("db", "pending"))
        until("it waits", lambda: "Waiting for the data" in events(self.server, second))
        return second

    def test_it_carries_on_across_restarts_of_both_agents(self):
        self.wait_for_a_silent_node()
        self.new.stop()
        self.new.start()
        self.old.start()
        self.assertEqual(written(self.out, 2), ["found", "found last words"])

    def test_an_allocation_that_waits_for_its_disk_can_be_stopped(self):
        second = self.wait_for_a_silent_node()
        self.server.cli("job", "stop", "-detach", "db")
        self.assertEqual(ended(self.server, "db")[0]["ID"], second["ID"])
        until("it gives up", lambda: "this allocation was stopped" in events(self.server, second))

    def test_it_starts_empty_and_says_so_if_the_old_node_is_gone(self):
        self.start(QUICK_HEARTBEATS)
        self.old.kill()
        self.assertRegex(events(self.server, self.second()), "Disk Not Migrated: .* stays behind: node .* is down")
        self.assertEqual(written(self.out, 2), ["found", "found"])
