"""The SDK as a stranger meets it: installed, outside the checkout, by its tutorial, templates and examples."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import HOST, ORCH, ROOT, ClusterTest, require
from support import block, build_sample, ended, group, job_file, node_id, running, submit, task

BUILD = Path(ORCH).parents[1]
SCRIPTS = ["-task", '{"script": "sleep 600"}', "-exiting", '{"script": "exit 3"}', "-exit-code", "3"]
COMMANDS = ["-task", '{"command": "sleep", "args": ["600"]}', "-exiting",
            '{"command": "sh", "args": ["-c", "exit 3"]}', "-exit-code", "3"]


class SdkTest(ClusterTest):
    def run_here(self, *command, **env):
        done = subprocess.run(command, cwd=self.cluster.dir, env={**self.cluster.env, **env}, text=True, timeout=300,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def passes(self, plugin, *flags):
        said = self.cluster.cli("plugin", "check", plugin, *flags)
        assert ", 0 broken, 0 skipped" in said, said
        return said


class Tutorial(SdkTest):
    def test_its_commands_work_as_written(self):
        commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/writing-plugins.md").read_text(), re.S)
        (self.cluster.dir / "build").symlink_to(BUILD)
        # The agent gets this test's own address.
        prelude = f'orch() {{ [ "$1" != agent ] || exec orch "$@" -bind {HOST}; command orch "$@"; }}\n'
        said = self.run_here("bash", "-ec", prelude + "".join(commands), HOME=str(self.cluster.dir),
                             ORCH_ADDR=f"http://{HOST}:4646")
        assert "hello from greet" in said and ", 0 broken, 0 skipped" in said
        assert str(self.cluster.dir / ".local") in (self.cluster.dir / "plugins/shell/build/CMakeCache.txt").read_text()


class Conformance(SdkTest):
    def test_the_bundled_plugins_that_need_no_engine_keep_every_rule(self):
        for name in ("cpu", "memory", "storage", "network", "host", "raw_exec", "limits", "fairshare"):
            with self.subTest(name):
                said = self.passes(BUILD / f"lib/orch/plugins/{name}.so", *COMMANDS,
                                   "-client", '{"network_interface": "lo"}')
                assert ("In a helper process" in said) == (name not in ("limits", "fairshare"))

    def test_exec_keeps_every_rule(self):
        require(os.geteuid() == 0, "the exec driver needs root")
        self.passes(BUILD / "lib/orch/plugins/exec.so", *COMMANDS)

    def test_each_template_keeps_every_rule_when_built_against_abi_1_0(self):
        for kind in ("driver", "fingerprint", "quota"):
            self.cluster.cli("plugin", "new", kind, f"my-{kind}")
            self.run_here("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC",
                          f"-I{ROOT}/tests/abi/1.0", "-o", f"libmy-{kind}.so", f"my-{kind}/my-{kind}.c")
            self.passes(f"libmy-{kind}.so", *SCRIPTS)
        assert "already exists" in self.cluster.cli("plugin", "new", "quota", "my-quota", status=1)
        assert "small letter" in self.cluster.cli("plugin", "new", "quota", "../up", status=1)
        assert "CMake keeps" in self.cluster.cli("plugin", "new", "quota", "install", status=1)
        assert "it needs -task" in self.cluster.cli("plugin", "check", "libmy-driver.so")
        said = self.cluster.cli("plugin", "check", "libmy-driver.so", "-task", '{"scrpt": ""}', status=1)
        assert "FAIL  a cancelled start" in said

    def test_the_admission_template_keeps_every_rule(self):
        self.cluster.cli("plugin", "new", "admission", "owners")
        self.run_here("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{ROOT}/sdk/include",
                      "-o", "owners.so", "owners/owners.c")
        assert self.passes("owners.so").count("it judges a job under every action") == 2
        assert "must be admission, " in self.cluster.cli("plugin", "new", "admitter", "x", status=None)

    def test_a_plugin_that_is_broken_on_purpose_fails_for_that_reason(self):
        faults = {
            "other_major": ("it loads", "built for ABI 2.0"),
            "absurd_memory": ("a probe", "-1 cannot be the node's memory"),
            "crashes_in_start": ("a run starts", "SIGSEGV"),
            "starts_twice": ("a repeated start", "made a new process"),
            "ignores_stop": ("stop ends a run", "is running, not exited"),
            "ignores_cancel": ("a cancelled start", "did not return|took more than"),
            "loses_status": ("a task's own exit status", "the exit code is 0, not 3"),
            "forgets_runs": ("a new process recovers a run", "is unknown, not running"),
            "leaks_a_process": ("a task's own exit status", "still running after"),
        }
        checks = {name: subprocess.Popen(
            [ORCH, "plugin", "check", build_sample(self.cluster, name, f"-D{name.upper()}"), *SCRIPTS, "-timeout=5s"],
            env=self.cluster.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) for name in faults}
        for name, (rule, reason) in faults.items():
            with self.subTest(name):
                said = checks[name].communicate()[0]
                found = re.findall(f"^FAIL  {rule}.*({reason})", said, re.M)
                assert checks[name].returncode == 1 and len(found) == (1 if name == "other_major" else 2), said


class Examples(SdkTest):
    def setUp(self):
        super().setUp()
        self.prefix, self.out = self.cluster.dir / "prefix", self.cluster.dir / "out"
        self.run_here("cmake", "--install", BUILD, "--prefix", self.prefix)

    def build(self, name):
        shutil.copytree(ROOT / "examples/plugins" / name, self.cluster.dir / name)
        self.run_here("cmake", "-S", name, "-B", f"{name}/build", f"-DCMAKE_PREFIX_PATH={self.prefix}",
                      f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={self.out}", CFLAGS="-Wall -Wextra -Werror")
        self.run_here("cmake", "--build", f"{name}/build")
        return self.out / f"{name}.so"

    def agent_with(self, name, *config):
        plugin = block(f'plugin "{name}"', block("config", *config))
        return self.cluster.single(top=f'plugin_dir = "{self.out}"\n{plugin}')

    def test_pkg_config_finds_the_headers(self):
        flags = self.run_here("pkg-config", "--cflags", "orch-sdk >= 1.0",
                              PKG_CONFIG_PATH=f"{self.prefix}/share/pkgconfig")
        assert Path(flags.strip().removeprefix("-I")).resolve() == self.prefix / "include"

    def test_java_runs_a_class(self):
        plugin = self.build("java")
        require(shutil.which("javac"), "no JDK is installed")
        self.cluster.write("Hello.java", """public class Hello {
            public static void main(String[] args) throws Exception {
                System.out.println(System.getProperty("who") + " " + args[0]);
                Thread.sleep(Long.parseLong(args[0]));
            }
        }""")
        self.run_here("javac", "Hello.java")
        config = {"class": "Hello", "class_path": str(self.cluster.dir), "jvm_options": ["-Dwho=${NOMAD_TASK_NAME}"]}
        self.passes(plugin, "-task", json.dumps(config | {"args": [600000]}),
                    "-exiting", json.dumps(config | {"args": [0]}))
        agent = self.agent_with("java")
        lines = [f"{key} = {json.dumps(value)}" for key, value in (config | {"args": [0]}).items()]
        submit(agent, "hello", group(block('task "t"', 'driver = "java"', block("config", *lines))), kind="batch")
        assert agent.cli("alloc", "logs", ended(agent, "hello")[0]["ID"]) == "t 0\n"
        assert agent.api(f"/v1/node/{node_id(agent, agent)}")["Attributes"]["driver.java.version"]

    def assert_two_of_three_run(self, agent, device):
        wish = task("exec sleep 600").replace("resources {", "resources {\n" + block(f'device "{device}"'))
        agent.cli("job", "run", job_file(self.cluster, "three", group(wish, count=3), kind="batch"), status=2)
        running(agent, "three", 2)

    def test_licences_are_counted_out(self):
        folder = self.cluster.dir / "seats"
        (folder / "acme").mkdir(parents=True)
        (folder / "acme/solver").write_text("2\n")
        self.passes(self.build("licences"), "-settings", json.dumps({"folder": str(folder)}))
        self.assert_two_of_three_run(self.agent_with("licences", f'folder = "{folder}"'), "acme/licence/solver")

    def test_the_cpp_plugin_counts_usb_devices(self):
        folder = self.cluster.dir / "devices"
        for port, kind in (("1-1", "ff"), ("1-2", "ff"), ("usb1", "09")):
            (folder / port).mkdir(parents=True)
            for name, text in (("idVendor", "1a86"), ("idProduct", "7523"), ("bDeviceClass", kind)):
                (folder / port / name).write_text(text + "\n")
        self.passes(self.build("usb"), "-settings", json.dumps({"folder": str(folder)}))
        self.assert_two_of_three_run(self.agent_with("usb", f'folder = "{folder}"'), "1a86/usb/7523")

    def test_no_latest_refuses_images_that_may_change(self):
        self.passes(self.build("no_latest"))
        agent = self.agent_with("no_latest")
        faults = {"redis:latest": "is tagged", "redis": "has no tag", "localhost:5000/redis": "has no tag",
                  "redis:${meta.tag}": "on the node", "redis:7": None, "localhost:5000/redis:7": None,
                  "redis:latest@sha256:" + "0" * 64: None}
        for image, fault in faults.items():
            with self.subTest(image):
                file = job_file(self.cluster, "cache", group(
                    block('task "t"', 'driver = "docker"', block("config", f'image = "{image}"'))))
                said = agent.cli("job", "run", "-detach", file, status=1 if fault else 0)
                assert not fault or (fault in said and f'task "t": the image "{image}"' in said), said

    def test_gpu_hours_hold_work_back_once_they_are_spent(self):
        self.passes(self.build("gpu_hours"), "-settings", '{"hours": 10}')
        self.build("licences")
        folder = self.cluster.dir / "seats"
        (folder / "acme").mkdir(parents=True)
        (folder / "acme/solver").write_text("2\n")
        hours = block('plugin "gpu_hours"', block("config", "hours = 0.0001", 'device = "licence"'))
        seats = block('plugin "licences"', block("config", f'folder = "{folder}"'))
        agent = self.cluster.single(top=f'plugin_dir = "{self.out}"\n{hours}\n{seats}')
        wish = task("sleep 1.5").replace("resources {", "resources {\n" + block('device "licence"'))
        submit(agent, "first", group(wish), kind="batch")
        ended(agent, "first")
        submit(agent, "second", group(wish), kind="batch")
        said = agent.cli("job", "why", "second", status=None)
        assert "of its 0.0001 licence hours this week" in said and "asked again at" in said, said

    def test_a_ceiling_holds_the_namespaces_that_it_matches(self):
        self.passes(self.build("ceiling"), "-settings", '{"rule": {"namespaces": "*", "cpu": 800}}')
        agent = self.agent_with("ceiling", block("rule", 'namespaces = "ci-*"', "cpu = 0"),
                                block("rule", 'namespaces = "*"', "allocations = 2"))
        three = job_file(self.cluster, "three", group(task("exec sleep 600"), count=3), kind="batch")
        agent.cli("job", "run", three, status=2)
        running(agent, "three", 2)
        assert "have a ceiling of 2 on allocations" in agent.cli("job", "why", "three", status=None)
