"""What a node and a server have after a loss of power."""

import base64
import hashlib
import os
import signal
import tarfile

from disks import cut_power, make_disk, users_of
from file_server import serving
from harness import HOST, ClusterTest, until
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, block, ended, exit_codes, group, lines_of, node_id,
                     running, submit, task, task_state, template, written)

# The worst moment: the client's records have reached the disk, and nothing else that was not synced.
RECORDS = ("client/allocations",)


class PowerLoss(ClusterTest):
    def setUp(self):
        super().setUp()
        self.seen = self.cluster.dir / "seen"

    def client_with_disk(self, server):
        make_disk(self.cluster.dir / f"client{len(self.cluster.agents) + 1}", 1024)
        return self.cluster.client([server])

    def test_a_task_finds_all_that_was_prepared_for_it(self):
        program = os.urandom(1 << 20)
        (self.cluster.dir / "app").write_bytes(program)
        with tarfile.open(self.cluster.dir / "app.tar", "w") as archive:
            archive.add(self.cluster.dir / "app", "deep/er/app")
        site, self.cluster.env["no_proxy"] = self.enterContext(serving(self.cluster.dir)), HOST
        server = self.cluster.server()
        client = self.client_with_disk(server)
        files = "local/app ../alloc/unpacked/deep/er/app local/payload local/rendered ../alloc/data/initialized"
        submit(server, "app", block("parameterized"), group(
            task("echo ready > ../alloc/data/initialized", block("lifecycle", 'hook = "prestart"'), name="init"),
            task(f"cat {files} | sha256sum >> {self.seen}; {FOREVER}", template("local/rendered", "text"),
                 block("artifact", f'source = "{site}/app"'), block("dispatch_payload", 'file = "payload"'),
                 block("artifact", f'source = "{site}/app.tar"', 'destination = "../alloc/unpacked"'))), kind="batch")
        child = server.api("/v1/job/app/dispatch", {"Payload": base64.b64encode(b"order").decode()}, "POST")
        running(server, child["DispatchedJobID"])
        written(self.seen)
        cut_power(client, synced=RECORDS)
        client.start()
        whole = hashlib.sha256(program * 2 + b"ordertext\nready\n").hexdigest()
        self.assertEqual(written(self.seen, 2), [f"{whole}  -"] * 2)

    def test_a_migrated_disk_is_whole(self):
        server = self.cluster.server()
        old = self.cluster.client([server])
        script = f"[ -e local/note ] || seq 10000 > local/note; wc -l < local/note >> {self.seen}; {IDLE}"
        submit(server, "db", group(block("ephemeral_disk", "migrate = true"), task(script)))
        [first], _ = running(server, "db"), written(self.seen)
        (old.data_dir / "alloc" / first["ID"] / "t/local/note").write_text("one line\n")
        new = self.client_with_disk(server)
        server.cli("node", "drain", "-enable", "-yes", "-detach", node_id(server, old))
        written(self.seen, 2)
        cut_power(new, synced=RECORDS)
        new.start()
        self.assertEqual(written(self.seen, 3), ["10000", "1", "1"])

    def test_an_exit_that_no_agent_saw_is_kept(self):
        server = self.cluster.server()
        client = self.client_with_disk(server)
        go = self.cluster.dir / "go"
        submit(server, "pay", group(NO_RESTART, NO_RESCHEDULE, task(
            f"echo paid >> {self.seen}; until [ -e {go} ]; do sleep 0.05; done; exit 7")), kind="batch")
        [alloc] = running(server, "pay")
        client.kill(signal.SIGKILL)
        go.touch()
        until("the task and its shim have ended", lambda: not users_of(client.data_dir))
        cut_power(client)
        client.start()
        ended(server, "pay", "failed")
        self.assertEqual(exit_codes(task_state(server, alloc)), [7])
        self.assertEqual(lines_of(self.seen), ["paid"])

    def test_work_that_the_servers_saw_end_does_not_run_again(self):
        server = self.cluster.server()
        client = self.client_with_disk(server)
        go, records = self.cluster.dir / "go", client.data_dir / "client/allocations"
        submit(server, "pay", group(task(f"echo paid >> {self.seen}; until [ -e {go} ]; do sleep 0.05; done")),
               kind="sysbatch")
        running(server, "pay")
        while_running = records.read_bytes()
        go.touch()
        ended(server, "pay")
        until("the run is removed", lambda: not any((client.data_dir / "client/drivers/raw_exec/processes").iterdir()))
        cut_power(client)
        records.write_bytes(while_running)
        server.process.send_signal(signal.SIGSTOP)
        client.start()
        client.wait_for("it has its node", lambda: client.api("/v1/client/metadata"))
        server.process.send_signal(signal.SIGCONT)
        submit(server, "later", group(task("true")), kind="batch")
        ended(server, "later")
        self.assertEqual(lines_of(self.seen), ["paid"])

    def test_a_new_agent_keeps_its_node_its_key_and_its_first_write(self):
        make_disk(self.cluster.dir / "both1", 1024)
        agent = self.cluster.single()
        before = node_id(agent, agent)
        agent.cli("var", "put", "app/key", "k=v")
        cut_power(agent)
        agent.start()
        until("it leads", lambda: agent.api("/v1/var/app/key")["Items"] == {"k": "v"})
        submit(agent, "later", group(task("true")), kind="batch")
        self.assertEqual(ended(agent, "later")[0]["NodeID"], before)
