"""Containers outlive upgrades, so their names and labels stay as release 0.1.0 wrote them."""

import json
import socket

from containers import UNPLUGGED, DockerTest, boxed
from engine import isolate
from last_release import old_client, released, upgrade
from support import ended, exit_codes, running, task_state

setUpModule = isolate


class DockerLabels(DockerTest):
    def launch_and_check(self, client):
        job = self.launch(boxed("echo before; until test -e /local/go; do usleep 5000; done; echo after; exit 9",
                                UNPLUGGED))
        [alloc] = running(self.agent, job)
        [container] = json.loads(self.engine.run("inspect", *self.engine.containers()))
        logs = client.data_dir / "alloc" / alloc["ID"] / "alloc/logs"
        self.assertRegex(container["Name"], "^/orch-")
        self.assertEqual(container["Config"]["Labels"], {
            "orch.owner": f"{socket.gethostname()}:{client.data_dir}/client/drivers/docker",
            "orch.run_id": container["Name"].removeprefix("/orch-"),
            "orch.alloc_id": alloc["ID"],
            "orch.job_id": job,
            "orch.task_name": "t",
            "orch.logs": f'["{logs}/t.stdout","{logs}/t.stderr",10,10485760]',
        })
        return alloc

    def test_this_build_writes_the_labels_of_the_first_release(self):
        self.start()
        self.launch_and_check(self.agent)

    def test_the_last_release_writes_them_too_and_its_container_is_adopted(self):
        released()
        self.engine.start()
        self.engine.add_image()
        self.agent = self.cluster.server()
        client = old_client(self.cluster, [self.agent])
        alloc = self.launch_and_check(client)
        upgrade(client)
        (client.data_dir / "alloc" / alloc["ID"] / "t/local/go").touch()
        ended(self.agent, alloc["JobID"], "failed")
        self.assertEqual(exit_codes(task_state(self.agent, alloc)), [9])
        self.assertEqual(self.log_of(alloc), "before\nafter\n")
