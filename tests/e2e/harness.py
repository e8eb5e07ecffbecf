"""Starts real agents, and talks to them as a user would: by the command line and the HTTP API.

It needs no root. Each test process has a loopback address of its own, and each agent free ports on it, so files of
tests run side by side. A test fails if an agent crashes or does not stop cleanly, or if a sanitizer reports anything.
To run one by hand, from this folder:

    ORCH_BINARY=../../build/bin/orch python3 -m unittest test_jobs -k purge
"""

import contextlib
import ctypes
import http.client
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

ROOT = Path(__file__).resolve().parents[2]
ORCH = str(Path(os.environ.get("ORCH_BINARY", ROOT / "build/bin/orch")).resolve())
HOST = f"127.{(os.getpid() >> 16) + 1}.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
PR_SET_CHILD_SUBREAPER = 36

AGENT_CONFIG = """
name      = "{name}"
data_dir  = "{data_dir}"
bind_addr = "{host}"
ports {{
  http = {ports[0]}
  rpc  = {ports[1]}
  serf = {ports[2]}
}}
telemetry {{
  prometheus_metrics = true
}}
"""

SERVER_CONFIG = """
server {{
  enabled          = true
  bootstrap_expect = 1
  {extra}
}}
"""

CLIENT_CONFIG = """
client {{
  enabled           = true
  servers           = {servers}
  network_interface = "lo"
  {extra}
}}
plugin "raw_exec" {{
  config {{
    enabled = true
  }}
}}
"""

ports_given: set[int] = set()


def free_port() -> int:
    """A port of HOST that nothing uses, and that this process has not handed out before."""
    while True:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            port = probe.getsockname()[1]
        if port not in ports_given:
            ports_given.add(port)
            return port


def descendants() -> list[int]:
    """The processes that this one started, directly or not, parents first."""
    children: dict[int, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parent = int(Path(f"/proc/{entry}/stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(entry))
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def sanitizer_findings(folder: Path) -> list[str]:
    """What the sanitizers reported there. A process that is killed during the leak check at its exit leaves an empty
    file, or one which says that its threads are gone. That is no finding, and the tests and orch both kill processes
    that may be exiting."""
    reports = (file.read_text(errors="replace") for file in folder.glob("sanitizer.*"))
    return [text for text in reports if re.sub(r"==\d+==Unable to get registers from thread \d+\.\n", "", text)]


class ApiError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"HTTP {status}: {text}")
        self.status, self.text = status, text


def until(what: str, probe: Callable[[], Any], timeout: float = 60, step: Optional[float] = None) -> Any:
    """Returns probe's first true value. A server that does not answer yet, or ends in the middle of an answer, counts
    as false. Without a `step`, the pauses grow with the wait, so that probing does not starve what is waited for."""
    began = time.monotonic()
    while True:
        try:
            seen = probe()
        except (OSError, ApiError, http.client.IncompleteRead) as error:
            seen = error
        if seen and not isinstance(seen, Exception):
            return seen
        waited = time.monotonic() - began
        if waited > timeout:
            raise AssertionError(f"not within {timeout} s: {what} (last saw {seen!r:.300})")
        time.sleep(step or min(0.02 + waited / 10, 0.25))


def require(condition: Any, reason: str) -> None:
    """Skips the test, for this reason, unless the condition holds. With ORCH_NO_SKIP=1 it fails instead."""
    if not condition:
        raise (AssertionError if os.environ.get("ORCH_NO_SKIP") == "1" else unittest.SkipTest)(reason)


class Agent:
    """One `orch agent`, started at once. `config` is HCL that follows its name, folder and addresses."""

    def __init__(self, cluster: "Cluster", name: str, ports: list[int], config: str, host: str = HOST,
                 program: Sequence[str] = (ORCH,)) -> None:
        self.cluster, self.name, self.host, self.ports, self.program = cluster, name, host, ports, program
        in_url = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if cluster.tls else 'http'}://{in_url}:{ports[0]}"
        self.rpc_address = f"{in_url}:{ports[1]}"
        self.data_dir = cluster.dir / name
        self.log = cluster.dir / f"{name}.log"
        self.config = cluster.dir / f"{name}.hcl"
        self.config.write_text(AGENT_CONFIG.format(name=name, data_dir=self.data_dir, host=host, ports=ports) + config)
        self.token = ""
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*self.cluster.launcher, *self.program, "agent", "-config", self.config],
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.cluster.env)
        self.expected = True

    def kill(self, how: int = signal.SIGKILL) -> int:
        """Signals the agent, waits for it to end, and returns its exit status."""
        self.expected = False
        # A frozen agent must run to hear it. SIGCONT comes first, since a later one would discard the SIGSTOP by which
        # LeakSanitizer halts the threads of an agent that exits, and that would then wait for ever.
        if how != signal.SIGKILL:
            self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(how)
        return self.process.wait(60)

    def stop(self) -> None:
        status = self.kill(signal.SIGTERM)
        assert status == 0, f"{self.name} ended with status {status}"

    def wait_for(self, what: str, probe: Callable[[], Any]) -> Any:
        """Like `until`, but gives up at once if the agent ends."""
        def while_alive() -> Any:
            assert self.process.poll() is None, f"{self.name} ended before {what}:\n{self.log.read_text()}"
            return probe()
        return until(what, while_alive)

    def open(self, path: str, body: Any = None, method: Optional[str] = None, timeout: float = 60) -> Any:
        """Returns the raw response, for headers and streams. A body that is not bytes is sent as JSON."""
        request = urllib.request.Request(
            self.url + path,
            data=body if body is None or isinstance(body, bytes) else json.dumps(body).encode(),
            method=method or ("GET" if body is None else "PUT"),
            headers={"X-Nomad-Token": self.token} if self.token else {},
        )
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.cluster.tls)
        try:
            return urllib.request.build_opener(*handlers).open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            with error:
                raise ApiError(error.code, error.read().decode(errors="replace")) from None

    def api(self, path: str, body: Any = None, method: Optional[str] = None, timeout: float = 60) -> Any:
        with self.open(path, body, method, timeout) as response:
            return json.loads(response.read() or "null")

    def cli(self, *args: str, env: Optional[dict[str, str]] = None, **options: Any) -> str:
        """Runs the command line against this agent. The options are those of Cluster.cli."""
        return self.cluster.cli(*args, env={"ORCH_ADDR": self.url, "ORCH_TOKEN": self.token, **(env or {})}, **options)

    @contextlib.contextmanager
    def in_background(self, *args: str) -> Iterator[Path]:
        """Runs a command that does not end by itself, and yields the file that takes its output."""
        handle, output = tempfile.mkstemp(dir=self.cluster.dir)
        process = subprocess.Popen([ORCH, *args], stdin=subprocess.DEVNULL, stdout=handle, stderr=handle,
                                   cwd=self.cluster.dir, env={**self.cluster.env, "ORCH_ADDR": self.url})
        os.close(handle)
        try:
            yield Path(output)
        finally:
            process.kill()
            process.wait()

    def last_words(self) -> list[str]:
        """The end of its log, and the events and last output of its newest tasks."""
        lines = self.log.read_text(errors="replace").splitlines()[-15:]
        with contextlib.suppress(OSError, ApiError, ValueError, http.client.HTTPException):
            for alloc in sorted(self.api("/v1/allocations", timeout=2), key=lambda each: each["CreateIndex"])[-3:]:
                for name, state in (alloc["TaskStates"] or {}).items():
                    task = f"{alloc['Name']} {name}"
                    lines += [f"{task}: {event['Time']} {event['Type']}: {event['DisplayMessage']}"
                              for event in (state["Events"] or [])[-6:]]
                    for log in self.data_dir.glob(f"alloc/{alloc['ID']}/alloc/logs/{name}.std*.0"):
                        lines += [f"{task}> {line}" for line in log.read_text(errors="replace").splitlines()[-6:]]
        return [f"    {self.name}| {line[:300]}\n" for line in lines]

    def allocs(self, job: str, client_status: Optional[str] = None) -> list[dict[str, Any]]:
        return [a for a in self.api(f"/v1/job/{job}/allocations") if client_status in (None, a["ClientStatus"])]


def is_ready(client: Agent, server: Agent) -> bool:
    return any(n["Name"] == client.name and n["Status"] == "ready" for n in server.api("/v1/nodes"))


class Cluster:
    """A scratch folder and the agents started in it. `server`, `client` and `top` add lines of HCL to those places."""

    def __init__(self) -> None:
        # Tasks that outlive their agent become children of this process, so that it can end them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.dir = Path(tempfile.mkdtemp(prefix="orch-test-")).resolve()
        self.dir.chmod(0o755)
        self.agents: list[Agent] = []
        self.tls: Optional[ssl.SSLContext] = None  # If it is set, agents are reached by https.
        self.launcher: list[str] = []  # A command that the agents are started through.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("ORCH_", "NOMAD_"))}
        # Unless a test names an agent, the command line finds none.
        self.env["ORCH_ADDR"] = f"http://{HOST}:{free_port()}"
        # Nor does an agent find this machine's Docker engine.
        self.env["DOCKER_HOST"] = f"unix://{self.dir}/no-engine"
        self.env["TMPDIR"] = str(self.dir)
        self.env["ASAN_OPTIONS"] = f"log_path={self.dir}/sanitizer:exitcode=86:handle_sigill=1"
        self.env["TSAN_OPTIONS"] = f"log_path={self.dir}/sanitizer:exitcode=86:suppressions={ROOT}/tests/e2e/tsan.supp"
        self.env["UBSAN_OPTIONS"] = f"log_path={self.dir}/sanitizer:exitcode=86:print_stacktrace=1"

    def close(self) -> list[str]:
        """Ends every process, removes the folder, and returns what went wrong in the background."""
        problems = []
        for agent in reversed(self.agents):
            if agent.expected:
                try:
                    agent.stop()
                except (AssertionError, subprocess.TimeoutExpired) as error:
                    problems.append(f"{error}\n{agent.log.read_text(errors='replace')[-4000:]}")
        while left := descendants():
            for pid in left:
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
        # The tasks that were just killed have left their cgroups.
        for note in self.dir.glob("*/client/drivers/*/*.cgroups"):
            for cgroup in note.read_text().splitlines():
                with contextlib.suppress(OSError):
                    os.rmdir(cgroup)
        problems += sanitizer_findings(self.dir)
        for line in reversed(Path("/proc/mounts").read_text().splitlines()):
            if line.split()[1].startswith(f"{self.dir}/"):
                subprocess.run(["umount", "-l", line.split()[1]], check=False)
        shutil.rmtree(self.dir, ignore_errors=True)
        return problems

    def cli(self, *args: str, stdin: Optional[str] = None, status: Optional[int] = 0, timeout: float = 120,
            env: Optional[dict[str, str]] = None) -> str:
        """Runs the command line and returns its output, errors included. status=None accepts any exit but a crash."""
        done = subprocess.run(
            [ORCH, *map(str, args)], input=stdin or "", text=True, errors="surrogateescape", timeout=timeout,
            cwd=self.dir, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={**self.env, **(env or {})},
        )
        assert done.returncode >= 0 and status in (None, done.returncode), \
            f"orch {' '.join(map(str, args))}: exit {done.returncode}\n{done.stdout}"
        return done.stdout

    def add(self, kind: str, config: str, ports: Optional[list[int]] = None, **options: Any) -> Agent:
        """Starts an agent, and does not wait for it. The options are those of Agent."""
        name = f"{kind}{len(self.agents) + 1}"
        self.agents.append(Agent(self, name, ports or [free_port() for _ in range(3)], config, **options))
        return self.agents[-1]

    def single(self, server: str = "", client: str = "", top: str = "") -> Agent:
        """One agent that is both server and client, with its node ready."""
        ports = [free_port() for _ in range(3)]
        config = CLIENT_CONFIG.format(servers=json.dumps([f"{HOST}:{ports[1]}"]), extra=client)
        agent = self.add("both", top + SERVER_CONFIG.format(extra=server) + config, ports)
        agent.wait_for("its node is ready", lambda: is_ready(agent, agent))
        return agent

    def server(self, server: str = "", top: str = "") -> Agent:
        """A lone server that leads."""
        agent = self.add("server", top + SERVER_CONFIG.format(extra=server))
        agent.wait_for("it leads", lambda: agent.api("/v1/status/leader"))
        return agent

    def client(self, servers: list[Agent], client: str = "", top: str = "") -> Agent:
        """A client of these servers, with its node ready."""
        addresses = json.dumps([each.rpc_address for each in servers])
        agent = self.add("client", top + CLIENT_CONFIG.format(servers=addresses, extra=client))
        agent.wait_for("its node is ready", lambda: is_ready(agent, servers[0]))
        return agent

    def write(self, name: str, text: str) -> str:
        (self.dir / name).write_text(text)
        return str(self.dir / name)


class ClusterTest(unittest.TestCase):
    """Gives each test a `self.cluster`, and adds the agents' last words to a failure."""

    def setUp(self) -> None:
        self.cluster = Cluster()
        self.addCleanup(self.close_cluster)

    def close_cluster(self) -> None:
        if self.count_failures() > self.earlier_failures:
            print("\n", *(line for agent in self.cluster.agents for line in agent.last_words()), sep="", flush=True)
        if problems := self.cluster.close():
            self.fail("\n".join(problems))

    def count_failures(self) -> int:
        return len(self.result.failures) + len(self.result.errors)

    def run(self, result: Any = None) -> Any:
        self.result = result or self.defaultTestResult()
        self.earlier_failures = self.count_failures()
        return super().run(self.result)


def job(name: str, script: str, count: int = 1, kind: str = "batch", cpu: int = 10, memory: int = 16,
        group: Optional[dict[str, Any]] = None, **fields: Any) -> dict[str, Any]:
    """The body of a request that registers a one-task job running a shell script."""
    task = {"Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/sh", "args": ["-c", script]},
            "Resources": {"CPU": cpu, "MemoryMB": memory}, "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1}}
    groups = [{"Name": "g", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}, **(group or {})}]
    return {"Job": {"ID": name, "Name": name, "Type": kind, "Datacenters": ["*"], "TaskGroups": groups, **fields}}
