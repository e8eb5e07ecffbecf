"""Agents with more callers than descriptors, or nearly as many tasks."""

import contextlib
import http.client
import json
import os
import resource
import socket

from harness import ClusterTest, job, until
from support import ended, running

LIMIT = 256
LARGE = json.dumps({"Items": {"k": "x" * 60_000}})
WRITES = 320  # The log needs new segments for them.


class Descriptors(ClusterTest):
    def setUp(self):
        super().setUp()
        self.cluster.launcher = ["prlimit", f"--nofile={LIMIT}:{LIMIT}"]
        self.server = self.cluster.server(top="limits {\nrpc_max_conns_per_client = 0\n}\n")
        self.writer = self.enterContext(contextlib.closing(
            http.client.HTTPConnection(self.server.host, self.server.ports[0], timeout=60)))
        self.write(0)

    def write(self, number):
        self.writer.request("PUT", f"/v1/var/v{number}", LARGE)
        response = self.writer.getresponse()
        self.assertEqual(response.status, 200, response.read())

    def test_callers_on_any_port_leave_the_log_its_descriptors(self):
        with contextlib.ExitStack() as callers:
            for port in self.server.ports:
                for _ in range(LIMIT):
                    callers.enter_context(socket.create_connection((self.server.host, port)))
            until("the callers have their share",
                  lambda: len(os.listdir(f"/proc/{self.server.process.pid}/fd")) >= LIMIT * 3 // 4)
            for number in range(WRITES):
                self.write(number)
        until("it takes new callers", lambda: len(self.server.api("/v1/vars")) == WRITES)

    def test_a_server_that_has_none_for_its_log_says_so_and_loses_nothing(self):
        resource.prlimit(self.server.process.pid, resource.RLIMIT_NOFILE, (3, LIMIT))
        with self.assertRaises((OSError, http.client.HTTPException)):
            for stored in range(1, WRITES):
                self.write(stored)
        self.server.process.wait(60)
        self.assertEqual(self.server.kill(), 1)
        self.assertRegex(self.server.log.read_text(), "the log cannot be written: .*too many open files")
        self.server.start()
        until("it has every write", lambda: len(self.server.api("/v1/vars")) >= stored)


class ManyTasks(ClusterTest):
    def test_tasks_that_hold_most_of_them_can_still_be_stopped(self):
        self.cluster.launcher = ["prlimit", f"--nofile={4 * LIMIT}:{4 * LIMIT}"]
        agent = self.cluster.single(client="cpu_total_compute = 9000\nmemory_total_mb = 9000\ndisk_total_mb = 900000")
        count = LIMIT * 3 // 4
        agent.api("/v1/jobs", job("many", "exec sleep 600", count=count, kind="service"))
        running(agent, "many", count)
        agent.stop()
        self.cluster.launcher = ["prlimit", f"--nofile={LIMIT}:{LIMIT}"]
        agent.start()

        def has_taken_them_up() -> bool:
            """Until then, its workers hold further descriptors, which at this limit are most of those that are left."""
            held = [os.readlink(each) for each in os.scandir(f"/proc/{agent.process.pid}/fd")]
            in_passing = [path for path in held if path == "/proc" or path.startswith(f"{agent.data_dir}/alloc/")]
            return sum(path.endswith(".control") for path in held) == count and not in_passing

        until("it has taken them up", has_taken_them_up)
        until("its client is connected", lambda: agent.log.read_text().count("connected to the server") == 2)
        until("it leads", lambda: agent.api("/v1/jobs"))
        for _ in range(LIMIT // 32):  # Starting up has left a few low numbers free.
            self.enterContext(socket.create_connection((agent.host, agent.ports[0])))
        agent.api("/v1/job/many", method="DELETE")
        ended(agent, "many", count=count)
