"""When the oci driver runs the tasks of docker and podman."""

import contextlib
import signal
import subprocess

from containers import UNPLUGGED, boxed
from engine import Engine, isolate
from harness import HOST, ORCH, free_port, until
from oci import OciTest, entry, layer, oci_settings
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
        path = job_file(self.cluster, "a", group(self.box("true", 'usrns = "auto"').replace('"docker"', '"podman"')))
        assert 'did you mean "userns"' in self.agent.cli("job", "run", "-detach", path, status=1)

    def for_podman(self, *arguments, **options):
        return self.box(*arguments, **options).replace('"docker"', '"podman"')

    def test_podmans_own_keys_are_honoured(self):
        self.start(block("volumes", "enabled = true"), block("registry", f'host = "{self.registry.host}"',
                                                             "insecure = true"))
        image = self.registry.push("a:1", layer(entry("var/seed", "seed\n")))
        script = ("cat /var/seed; stat -f -c %T /var; stat -c %a /new; stat -f -c %b /dev/shm; stat -c %t:%T /dev/a; "
                  "cp /bin/busybox /l/true; /l/true || echo noexec")
        config = ('tmpfs = ["/var", "/new"]', 'shm_size = "1m"', 'devices = ["/dev/zero:/dev/a:r", "/dev/full"]',
                  'volumes = ["local:/l:noexec,nosuid"]', 'memory_reservation = "8m"', "memory_swappiness = 60",
                  'userns = "host"', 'apparmor_profile = "unconfined"', 'selinux_opts = ["disable"]', 'os = "linux"',
                  "init = true", 'init_path = "/usr/bin/catatonit"', block("auth", "tls_verify = false"),
                  'logging = { driver = "nomad", options = [{ tag = "a" }] }')
        self.assertEqual(self.output(self.for_podman(script, *config, image=image)).split(),
                         ["seed", "tmpfs", "1777", "256", "1:5", "noexec"])

    def test_those_that_cannot_be_are_refused_by_name(self):
        self.start()
        for config in ('userns = "auto"', 'apparmor_profile = "mine"', 'selinux_opts = ["type:a"]', 'arch = "s390x"',
                       'memory_swap = "-1"', 'memory_swap = "9g"', 'tmpfs = ["/a:size=1m"]', 'socket = "other"'):
            assert f"cannot honour {config.split()[0]}" in self.refusal(self.for_podman("true", config))
        for config, reason in (('shm_size = "1x"', "a size such as"), ('shm_size = "99999999999g"', "a size such as"),
                               ('memory_reservation = "9g"', "not be above"), ('devices = ["/dev/zero"]', "the host's"),
                               ("devices = [1]", "needs a host_path"),
                               (block("devices", 'host_path = "/dev/zero"', 'to = "/a"'), '"to" is not one'),
                               (block("auth", "tls_verify = false"), "cannot honour auth.tls_verify")):
            assert reason in self.refusal(self.for_podman("true", config))
        assert "`load`" in self.refusal(self.for_podman("true", image="oci-archive:a.tar"))
        assert not self.registry.seen

    def test_it_keeps_dockers_limits_and_gets_none_of_its_consents(self):
        docker = block('plugin "docker"', block("config", 'allow_caps = ["CHOWN", "sys_admin"]', "pids_limit = 20",
                                                "allow_privileged = true"))
        self.agent = self.cluster.single(top=docker)

        def task(*arguments):
            return self.box(*arguments).replace('"docker"', '"oci"')
        assert self.output(task("grep CapBnd /proc/1/status")).split() == ["CapBnd:", "0000000000000001"]
        for config, reason in (('cap_add = ["sys_admin"]', "allow_caps"), ("pids_limit = 21", "from 1 to 20"),
                               ("privileged = true", "allow_privileged")):
            assert reason in self.refusal(task("true", config))

    def test_it_is_off_where_docker_is_unless_the_operator_names_it(self):
        off = block('plugin "docker"', "enabled = false")
        denied = block("client", block("options", '"driver.denylist" = "docker"'))
        for config, is_on in ("", True), (off, False), (denied, False), (off + oci_settings(), True):
            listing = self.cluster.cli("plugin", "list", "-config", self.cluster.write("a.hcl", config))
            [line] = [line for line in listing.splitlines() if line.startswith("oci ")]
            assert ("disabled" not in line) == is_on, line

    def test_it_is_no_way_around_a_namespaces_capabilities(self):
        server = self.cluster.server()
        no_docker, no_lan = 'disabled_task_drivers = ["docker"]', 'disabled_network_modes = ["cni/lan"]'
        only_bridge = 'enabled_network_modes = ["bridge"]'
        for rule, driver, network, is_allowed in (
                (no_docker, "oci", "none", False), (no_docker, "podman", "none", False),
                (f'{no_docker}\nenabled_task_drivers = ["oci"]', "oci", "none", True),
                (no_lan, "oci", "lan", False), (no_lan, "docker", "lan", False), (no_lan, "oci", "other", True),
                (no_lan, "oci", "${meta.network}", False), (only_bridge, "oci", "lan", False),
                (only_bridge, "docker", "cni/lan", False), (only_bridge, "docker", "of-an-engine", True)):
            namespace = self.cluster.write("ns.hcl", 'name = "team"\n' + block("capabilities", rule))
            server.cli("namespace", "apply", namespace)
            task = self.box("true", network=network).replace('"docker"', f'"{driver}"')
            path = job_file(self.cluster, "a", group(task))
            said = server.cli("job", "run", "-detach", "-namespace=team", path, status=0 if is_allowed else 1)
            assert is_allowed or 'namespace "team"' in said, said

    def test_a_revert_is_no_way_around_them_either(self):
        server = self.cluster.server()
        for task in (self.box("true").replace('"docker"', '"oci"'), self.box("true")):
            server.cli("job", "run", "-detach", job_file(self.cluster, "a", group(task)))
        rule = block("capabilities", 'disabled_task_drivers = ["docker"]')
        server.cli("namespace", "apply", self.cluster.write("ns.hcl", f'name = "default"\n{rule}'))
        assert "which disables docker" in server.cli("job", "revert", "-detach", "a", "0", status=1)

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
