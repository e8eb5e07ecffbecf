"""Volume plugins from outside the tree, and what becomes of their operations when something fails."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import test_providers
from harness import ORCH, until
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, block, build_sample, ended, events, group, http_status,
                     lines_of, running, submit, task, written)
from volumes import SHARED, asking, mounting, provide, spec, volume, volumes

ARRAY = 'plugin_id = "array"'


class VolumePlugins(test_providers.ProviderTest):
    def build(self, *flags):
        return build_sample(self.cluster, "array", f'-DTRACE="{self.trace}"', *flags, source="volume_plugin.c")

    def start(self, isolation="none"):
        self.build()
        plugin = block('plugin "array"', f'isolation = "{isolation}"')
        return self.cluster.single(top=f'plugin_dir = "{self.cluster.dir}"\n{plugin}')

    @contextlib.contextmanager
    def marked(self, name):
        Path(f"{self.trace}.{name}").touch()
        yield
        Path(f"{self.trace}.{name}").unlink()

    def test_the_template_and_mkdir_keep_the_rules_and_a_plugin_that_loses_data_does_not(self):
        self.from_template("volume", "files")
        mkdir = Path(ORCH).parents[1] / "lib/orch/plugins/mkdir.so"
        self.assertIn(", 0 broken, 0 skipped", self.cluster.cli("plugin", "check", mkdir, "-sample", "{}"))
        said = self.cluster.cli("plugin", "check", self.build("-DFORGETFUL"), "-sample", "{}", status=1)
        self.assertIn("the data is gone after a second create", said)

    def test_an_isolated_plugin_creates_mounts_unmounts_and_removes(self):
        agent = self.start("process")
        writer = mounting(agent, "echo hello > /data/file")
        made = provide(agent, "lun", ARRAY, 'capacity_min = "1GiB"', 'parameters { tier = "fast" }')
        self.assertEqual((made["CapacityBytes"], made["HostPath"]), (1 << 30, ""))
        submit(agent, "writer", group(asking("lun"), writer), kind="batch")
        ended(agent, "writer")
        self.assertEqual(lines_of(agent.data_dir / f"host_volumes/lun-{made['ID']}/file"), ["hello"])
        self.assertIn("cannot shrink", agent.cli("volume", "create", "-id", made["ID"],
                                                 spec(agent, "lun", 'capacity_max = "1MB"'), status=1))
        agent.cli("volume", "delete", made["ID"])
        self.assertEqual(lines_of(self.trace),
                         ["create lun fast", f"mount lun {SHARED}", "unmount lun v", "remove lun -"])

    def test_a_failure_of_each_call_is_told_and_removes_nothing(self):
        agent = self.start()
        with self.marked("create.fail"):
            self.assertIn("the array cannot create", agent.cli("volume", "create", spec(agent, "lun", ARRAY), status=1))
        self.assertEqual(volumes(agent), [])
        made = provide(agent, "lun", ARRAY)
        with self.marked("mount.fail"):
            submit(agent, "db", group(NO_RESTART, NO_RESCHEDULE, asking("lun"), task(FOREVER)))
            [alloc] = ended(agent, "db", "failed")
        self.assertIn('cannot mount the volume "lun": the array cannot mount', events(agent, alloc))
        self.assertNotIn("remove lun -", lines_of(self.trace))
        with self.marked("remove.fail"):
            self.assertIn("the array cannot remove", agent.cli("volume", "delete", made["ID"], status=1))
        self.assertRegex(agent.cli("volume", "status", made["ID"]), r"unavailable\nReason += the array cannot remove")
        agent.cli("volume", "create", "-id", made["ID"], spec(agent, "lun"))
        self.assertEqual(volume(agent, made["ID"])["State"], "ready")

    def test_a_new_agent_finishes_a_creation_and_unmounts_what_the_old_one_mounted(self):
        agent = self.start()
        with self.marked("create.hold"), ThreadPoolExecutor(1) as pool:
            pool.submit(agent.cli, "volume", "create", spec(agent, "lun", ARRAY), status=1)
            written(self.trace)
            self.assertEqual([each["State"] for each in volumes(agent)], ["pending"])
            submit(agent, "db", group(asking("lun"), task(FOREVER)))
            agent.kill()
        agent.start()
        running(agent, "db")
        agent.stop()
        agent.start()
        until("it is stopped", lambda: agent.api("/v1/job/db", method="DELETE"))
        self.assertEqual(written(self.trace, 4),
                         ["create lun -", "create lun -", f"mount lun {SHARED}", "unmount lun v"])

    def test_a_backup_does_not_bring_back_a_deletion(self):
        agent = self.start()
        made, backup = provide(agent, "lun", ARRAY), self.cluster.dir / "backup"
        with self.marked("remove.fail"), ThreadPoolExecutor(1) as pool:
            with self.marked("remove.hold"):
                deletion = pool.submit(http_status, agent, f"/v1/volume/host/{made['ID']}", method="DELETE")
                written(self.trace, 2)
                agent.cli("operator", "snapshot", "save", backup)
            self.assertEqual(deletion.result(), 500)
        agent.cli("operator", "snapshot", "restore", backup)
        until("it is restored", lambda: "restored backup" in volume(agent, made["ID"])["StateDescription"])
        provide(agent, "later", ARRAY)
        self.assertEqual(lines_of(self.trace), ["create lun -", "remove lun -", "create later -"])
