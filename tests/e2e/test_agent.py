"""Starting and stopping agents, and what passes between a client and its server."""

import contextlib
import fcntl
import itertools
import json
import os
import re
import select
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Agent, ClusterTest, HOST, ORCH, ROOT, free_port, is_ready, job, until
from support import (
    FOREVER, alive, block, ended, group, http_status, ids, job_file, running, stays, submit, task, written,
)


class Agents(ClusterTest):
    def test_a_lone_server_keeps_its_state_when_killed(self):
        cluster = self.cluster
        server = cluster.server()
        server.cli("namespace", "apply", "staging")
        server.cli("var", "put", "app/db", "password=kept")
        for script in ("echo old", "echo new"):
            submit(server, "waiting", group(task(script)), kind="batch")
        saved = server.api("/v1/job/waiting")
        server.kill()
        server.start()

        after = until("the server answers", lambda: server.api("/v1/job/waiting"))
        assert all(after[key] == saved[key] for key in ("Version", "JobModifyIndex", "SubmitTime", "TaskGroups"))
        assert [v["Version"] for v in server.api("/v1/job/waiting/versions")["Versions"]] == [1, 0]
        assert until("the variable is readable", lambda: server.api("/v1/var/app/db"))["Items"] == {"password": "kept"}
        assert "staging" in server.cli("namespace", "list")
        cluster.client([server])
        [alloc] = ended(server, "waiting")
        assert alloc["JobVersion"] == 1 and alloc["CreateIndex"] > saved["JobModifyIndex"]

    def test_the_demo_runs_a_job_and_leaves_nothing(self):
        done = subprocess.run([ROOT / "examples/demo", ORCH], env=self.cluster.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Hello from hello.greet[0]" in done.stdout and "raw_exec" in done.stdout
        assert not list(self.cluster.dir.iterdir())

    def test_the_examples_are_valid(self):
        jobs = list((ROOT / "examples").glob("*.nomad.hcl"))
        assert jobs
        for path in jobs:
            assert json.loads(self.cluster.cli("job", "run", "-output", path))["Job"]["TaskGroups"]
        assert "raw_exec" in self.cluster.cli("plugin", "list", "-config", ROOT / "examples/agent.conf")

    def test_dev_needs_nothing_and_takes_its_tasks_and_folder_with_it(self):
        url = f"http://{HOST}:{free_port()}"
        ports = block("ports", f"http = {url.rpartition(':')[2]}", f"rpc = {free_port()}", f"serf = {free_port()}")
        command = [ORCH, "agent", "--dev", f"--bind={HOST}", "-config", self.cluster.write("ports.hcl", ports)]
        process = subprocess.Popen(command, env=self.cluster.env, stderr=subprocess.DEVNULL)
        until("a node", lambda: "ready" in self.cluster.cli("node", "status", "-address", url, status=None))
        pid = self.cluster.dir / "pid"
        path = job_file(self.cluster, "web", group(task(f"echo $$ > {pid}; {FOREVER}")))
        self.cluster.cli("run", "-address", url, path)
        [number] = written(pid)
        assert list(self.cluster.dir.glob("orch-dev-*"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert not alive(int(number)) and not list(self.cluster.dir.glob("orch-dev-*"))

    def test_an_agent_waits_for_a_lock_that_outlives_the_last(self):
        agent = self.cluster.single()
        agent.kill()
        folder = os.open(agent.data_dir, os.O_RDONLY)
        self.addCleanup(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        agent.start()
        agent.wait_for("it waits", lambda: "waiting for the lock" in agent.log.read_text())
        fcntl.flock(folder, fcntl.LOCK_UN)
        agent.wait_for("it answers", lambda: agent.api("/v1/nodes"))

    def test_a_second_agent_is_refused_the_folder_and_each_port(self):
        first = self.cluster.single()
        assert "in use by another agent" in self.cluster.cli("agent", "-config", first.config, status=1)
        for taken in range(3):
            ports = [first.ports[at] if at == taken else free_port() for at in range(3)]
            second = self.cluster.add("server", block("server", "enabled = true", "bootstrap_expect = 1"), ports)
            second.expected = False
            assert second.process.wait(60) == 1
            assert re.search(f"cannot listen on {HOST}:{ports[taken]}: Address.* in use", second.log.read_text())
        first.process.send_signal(signal.SIGHUP)
        until("it answers the signal", lambda: "plugins reloaded" in first.log.read_text())
        assert is_ready(first, first)

    def test_an_agent_that_cannot_run_says_why(self):
        def refusal(*flags: str) -> str:
            ports = block("ports", *(f"{name} = {free_port()}" for name in ("http", "rpc", "serf")))
            path = self.cluster.write("a.hcl", ports)
            return self.cluster.cli("agent", "-bind", HOST, "-config", path, *flags, status=1)

        assert "server" in refusal("-data-dir", "data")
        assert "data_dir" in refusal("-server")
        assert "loud" in refusal("-dev", "-log-level", "loud")
        assert "Not a directory" in refusal("-server", "-data-dir", "a.hcl/data")
        assert not list(self.cluster.dir.glob("orch-dev-*"))

    def test_state_comes_back_from_a_snapshot(self):
        server = self.cluster.server(server="raft_snapshot_threshold = 8\nraft_trailing_logs = 2")
        names = {f"job{number}" for number in range(40)}
        for name in names:
            server.api("/v1/jobs", job(name, "true"))
        until("a snapshot", lambda: list(server.data_dir.rglob("snapshot-*.meta")))
        for how in (signal.SIGKILL, signal.SIGTERM):
            server.kill(how)
            server.start()
            assert ids(server.wait_for("it answers", lambda: server.api("/v1/jobs"))) == names

    def test_a_client_forwards_writes_blocking_queries_and_streams(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        with client.open("/v1/jobs") as response:
            index = response.headers["X-Nomad-Index"]
        with ThreadPoolExecutor() as pool, client.open("/v1/event/stream?topic=Job") as stream:
            waiter = pool.submit(client.api, f"/v1/jobs?index={index}")
            stays("the query waits", lambda: not waiter.done(), 0.3)
            client.api("/v1/jobs", job("one", "true", ParameterizedJob={}))
            assert ids(waiter.result(60)) == {"one"}
            assert until("an event", lambda: json.loads(stream.readline()).get("Events"))[0]["Key"] == "one"
        assert http_status(client, "/v1/job/absent") == 404

        server.stop()
        assert server.rpc_address in client.cli("job", "status", status=1)
        server.start()
        assert ids(until("it is reached again", lambda: client.api("/v1/jobs"))) == {"one"}

    def test_stopping_is_clean_with_requests_open(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        submit(server, "web", group(task(f"echo hello; {FOREVER}")))
        running(server, "web")
        for agent in (client, server):
            with contextlib.ExitStack() as requests:
                for asked in (server, client) if agent is client else (server,):
                    requests.enter_context(asked.open("/v1/event/stream"))
                    parked = requests.enter_context(socket.create_connection((HOST, asked.ports[0])))
                    parked.sendall(b"GET /v1/jobs?index=999999 HTTP/1.1\r\nHost: here\r\n\r\n")
                    if agent is client:
                        written(requests.enter_context(asked.in_background("logs", "-f", "-job", "web")))
                        written(requests.enter_context(
                            asked.in_background("exec", "-job", "web", "/bin/sh", "-c", f"echo; {FOREVER}")))
                agent.stop()
            assert agent.log.read_text().rstrip().endswith("stopped")

    def test_callers_that_leave_at_any_point_leave_nothing_behind(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        submit(server, "loud", group(task(f"seq 1 900000; {FOREVER}")))
        alloc = running(server, "loud")[0]["ID"]
        upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
        requests = [f"{line} HTTP/1.1\r\nHost: here\r\n{rest}".encode() for line, rest in (
            ("GET /v1/jobs?index=999999", "\r\n"),
            ("GET /v1/event/stream?index=1", "\r\n"),
            ("HEAD /v1/metrics", "\r\n"),
            (f"GET /v1/client/fs/logs/{alloc}?task=t&type=stdout&follow=true", "\r\n"),
            (f"GET /v1/client/allocation/{alloc}/exec?task=t&command=%5B%22/bin/cat%22%5D", upgrade + "\r\nnonsense"),
            ("PUT /v1/var/a", 'Content-Length: 19\r\n\r\n{"Items":{"a":"b"}}'),
            ("PUT /v1/jobs", "Transfer-Encoding: chunked\r\n\r\n5\r\nab"),
        )]

        def sockets(agent: Agent) -> int:
            return sum(os.readlink(fd).startswith("socket:") for fd in Path(f"/proc/{agent.process.pid}/fd").iterdir())

        before = {agent: until("it is counted", lambda: sockets(agent)) for agent in (server, client)}
        for agent, request, _ in itertools.product((server, client), requests, range(4)):
            for size, linger in ((20, False), (len(request) - 3, False), (len(request), False), (len(request), True)):
                with socket.create_connection((HOST, agent.ports[0])) as caller:
                    caller.sendall(request[:size])
                    select.select([caller], [], [], 0.05 if linger else 0)
        until("all are closed", lambda: all(sockets(agent) <= count for agent, count in before.items()))
        assert ids(client.api("/v1/jobs")) == {"loud"}
