"""When the oci driver runs the tasks of docker and podman."""

import contextlib
import signal
import subprocess

from containers import UNPLUGGED, boxed
from engine import Engine, isolate
from harness import HOST, ORCH, free_port, until
from oci import OciTest, oci_settings
from support import block, driver_of, ended, group, job_file, running, task_state

NEEDS_VOLUMES = block("constraint", 'attribute = "${attr.driver.docker.volumes.enabled}"', 'value = "true"')


def setUpModule():
    isolate()


class Serving(OciTest):
    def serve(self, old, new):
        self.agent.config.write_text(self.agent.config.read_text().replace(f"serves = {old}", f"serves = {new}"))
        self.agent.process.send_signal(signal.SIGHUP)
        until("the node says so", lambda: ("oci" in driver_of(self.agent, self.agent, "docker")["HealthDescription"])
              == ("docker" in new))

    def test_job_why_suggests_it_and_the_waiting_job_then_runs(self):
        self.start(block("volumes", "enabled = true"), serves="serves = []")
        job = self.launch(self.box("true"))
        until("it is suggested", lambda: 'serves = ["docker"] in the config of plugin "oci"' in self.agent.cli(
            "job", "why", job, status=None))
        self.serve("[]", '["docker", "podman"]')
        ended(self.agent, job)
        self.output(NEEDS_VOLUMES, self.box("true"))
        for_podman = self.box("pwd; stat -f -c %T /a", 'working_dir = "/tmp"', 'tmpfs = ["/a"]',
                              image=f"docker://{self.image}")
        assert self.output(for_podman.replace('"docker"', '"podman"')) == "/tmp\ntmpfs\n"
        path = job_file(self.cluster, "a", group(self.box("true", 'userns = "auto"').replace('"docker"', '"podman"')))
        assert '"userns"' in self.agent.cli("job", "run", "-detach", path, status=1)

    def start_engine(self):
        engine = Engine(self.cluster)
        self.addCleanup(engine.close)
        engine.start()
        return engine

    def test_a_run_stays_with_its_driver_and_the_next_goes_to_the_new_one(self):
        engine = self.start_engine()
        engine.add_image(self.image)
        self.start(serves="serves = []")
        job = self.launch(self.box("exec sleep 600", extra='kill_signal = "SIGKILL"'))
        [alloc] = running(self.agent, job)
        for restarts, (old, new) in enumerate([("[]", '["docker"]'), ('["docker"]', "[]")]):
            self.serve(old, new)
            self.agent.kill()
            self.agent.start()
            until("exec finds it", lambda: self.execute(alloc, "echo", "here") == "here\n")
            assert task_state(self.agent, alloc)["Restarts"] == restarts and bool(engine.containers()) == (old == "[]")
            self.agent.cli("alloc", "restart", alloc["ID"])
            until("it has moved", lambda: [len(engine.containers("-a")), len(list(self.store.glob("runs/*/upper")))]
                  == ([0, 1] if old == "[]" else [1, 0]))
            until("it runs", lambda: task_state(self.agent, alloc)["State"] == "running")

    @contextlib.contextmanager
    def dev_agent(self, *lines):
        """Yields what its node says of each driver."""
        port = free_port()
        config = block("ports", f"http = {port}", f"rpc = {free_port()}", f"serf = {free_port()}") + "".join(lines)
        command = [ORCH, "agent", "-dev", f"-bind={HOST}", "-config", self.cluster.write("dev.hcl", config)]
        process = subprocess.Popen(command, env=self.cluster.env, stderr=subprocess.DEVNULL)
        self.cluster.env["ORCH_ADDR"] = f"http://{HOST}:{port}"
        try:
            until("a node", lambda: "ready" in self.cluster.cli("node", "status", status=None))
            yield self.cluster.cli("node", "status", "-self", "-json")
        finally:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0

    def test_it_is_the_default_only_under_dev_with_no_engine(self):
        with self.dev_agent() as node:
            assert node.count("Served by oci") == 2
            path = job_file(self.cluster, "a", group(boxed("echo hello", UNPLUGGED, image=self.image)), kind="batch")
            assert "hello" in self.cluster.cli("job", "run", "-follow", path)
        assert not list(self.cluster.dir.glob("orch-dev-*"))
        with self.dev_agent(oci_settings("serves = []")) as node:
            assert "Served by" not in node
        self.start(serves="")
        assert not driver_of(self.agent, self.agent, "docker")["Healthy"]
        self.start_engine()
        with self.dev_agent() as node:
            assert "Served by" not in node
