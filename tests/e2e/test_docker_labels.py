"""Containers outlive upgrades, so they keep the labels that release 0.1.0 wrote, and are found by those."""

import json
import socket

from containers import UNPLUGGED, DockerTest, boxed
from engine import isolate
from harness import until
from last_release import old_client, released, upgrade
from support import block, ended, events, exit_codes, running, task_state

setUpModule = isolate


class DockerLabels(DockerTest):
    def launch_and_check(self, client):
        job = self.launch(boxed("echo before; until test -e /local/go; do usleep 5000; done; echo after; exit 9",
                                UNPLUGGED))
        [alloc] = running(self.agent, job)
        [container] = json.loads(self.engine.run("inspect", *self.engine.containers()))
        logs = client.data_dir / "alloc" / alloc["ID"] / "alloc/logs"
        labels = container["Config"]["Labels"]
        [record] = (client.data_dir / "client/drivers/docker").glob("*.run")
        self.assertEqual({name: value for name, value in labels.items() if name.startswith("orch.")}, {
            "orch.owner": f"{socket.gethostname()}:{client.data_dir}/client/drivers/docker",
            "orch.run_id": record.stem,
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
        until("a command runs in it", lambda: self.agent.cli("alloc", "exec", "-t=false", alloc["ID"], "echo", "in",
                                                             status=None) == "in\n")
        (client.data_dir / "alloc" / alloc["ID"] / "t/local/go").touch()
        ended(self.agent, alloc["JobID"], "failed")
        self.assertEqual(exit_codes(task_state(self.agent, alloc)), [9])
        self.assertEqual(self.log_of(alloc), "before\nafter\n")
        until("it is removed", lambda: not self.engine.containers("-a"))

    def test_log_shippers_find_nomads_labels_and_name(self):
        self.start('extra_labels = ["job_name", "node_*", "parent_job_id"]')
        [alloc] = running(self.agent, self.launch(boxed("exec sleep 600", UNPLUGGED)))
        [container] = json.loads(self.engine.run("inspect", f"t-{alloc['ID']}"))
        labels = {name.removeprefix("com.hashicorp.nomad."): value
                  for name, value in container["Config"]["Labels"].items() if not name.startswith("orch.")}
        self.assertEqual(labels, {"alloc_id": alloc["ID"], "job_name": alloc["JobID"], "node_id": alloc["NodeID"],
                                  "node_name": self.agent.name})

    def test_a_task_whose_name_no_container_can_have_still_runs(self):
        self.start()
        self.assertEqual(self.finish(boxed("true", UNPLUGGED, name="two words"))["ClientStatus"], "complete")

    def test_a_restart_takes_the_name_from_a_container_that_is_kept(self):
        self.start(block("gc", "container = false"))
        [alloc] = running(self.agent, self.launch(boxed("exec sleep 600", UNPLUGGED, extra='kill_timeout = "10ms"')))
        [first] = self.engine.containers()
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it has restarted", lambda: events(self.agent, alloc).count("Started") == 2)
        self.assertEqual(self.engine.run("ps", "--format", "{{.Names}}"), f"t-{alloc['ID']}\n")
        self.assertRegex(self.engine.run("inspect", "-f", "{{.Name}} {{.State.Status}}", first), "^/orch-.* exited")
