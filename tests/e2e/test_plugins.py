"""Choosing plugins, a third party's among them, and what is said of those that cannot load."""

import json
import subprocess

from harness import ClusterTest, until
from support import NO_RESCHEDULE, block, build_sample, driver_of, ended, events, group, job_file, submit


class Plugins(ClusterTest):
    def listed(self, plugins):
        config = self.cluster.write("agent.conf", f'plugin_dir = "{self.cluster.dir}";\nplugins = {{ {plugins} }};\n')
        said = self.cluster.cli("plugin", "list", "-json", "-config", config)
        return {each["Name"]: each for each in json.JSONDecoder().raw_decode(said[said.index("["):])[0]}

    def with_sample(self, *config):
        return self.cluster.single(
            top=f'plugin_dir = "{self.cluster.dir}"\n' + block('plugin "sample"', block("config", *config)))

    def test_bundled_plugins_are_listed_and_can_be_switched(self):
        plugins = self.listed('raw_exec = { enabled = true; isolation = "process"; }; host = { enabled = false; };')
        assert (plugins["raw_exec"]["Kind"], plugins["memory"]["Kind"]) == ("driver", "fingerprint")
        assert plugins["raw_exec"]["Healthy"] and not plugins["host"]["Enabled"]
        assert plugins["raw_exec"]["Isolation"] == "process" and plugins["memory"]["Isolation"] == "none"
        assert plugins["memory"]["ABI"] == "1.1" and plugins["memory"]["Path"].endswith("/memory.so")
        assert not self.listed("")["raw_exec"]["Enabled"]

    def test_each_plugin_that_cannot_load_has_its_own_reason_and_the_rest_carry_on(self):
        reasons = {
            "other_major": "built for ABI 2.0", "short_descriptor": "too small", "short_table": "no `start` function",
            "no_interface": "offers none of",
            "missing_symbol": "undefined symbol: absent_function; install the library",
        }
        for name in reasons:
            build_sample(self.cluster, name, f"-D{name.upper()}")
        whole = build_sample(self.cluster, "libfine").read_bytes()
        build_sample(self.cluster, "unnamed")
        build_sample(self.cluster, "writable").chmod(0o666)
        build_sample(self.cluster, "needy", f"-L{self.cluster.dir}", "-Wl,--no-as-needed", "-lfine")
        build_sample(self.cluster, "typo")
        build_sample(self.cluster, "picky")
        build_sample(self.cluster, "absurd", "-DABSURD_MEMORY")
        subprocess.run(["cc", "-shared", "-o", self.cluster.dir / "hollow.so", "-x", "c", "/dev/null"], check=True)
        for name, data in (("junk", b"no shared object" * 9), ("cut", whole[:5000]), ("renamed", whole),
                           ("foreign", whole[:18] + b"\x2b\x00" + whole[20:])):
            (self.cluster.dir / f"{name}.so").write_bytes(data)
        for name in ("memory", "twin", "libtwin"):
            build_sample(self.cluster, name)
        reasons |= {
            "writable": "chmod go-w", "needy": "libfine.so: cannot open", "hollow": "exports no orch_plugin",
            "junk": "not an ELF", "cut": "cut short", "renamed": 'calls itself "fine"',
            "foreign": "another architecture", "raw_exce": 'did you mean "raw_exec"',
            "absurd": "set client.memory_total_mb", "twin": "libtwin.so have this name; remove one",
        }
        plugins = self.listed("".join(f"{name} = {{}}; " for name in [*reasons, "fine", "memory"])
                              + 'typo = { config = { engin = "/"; }; }; picky = { config = { engine = 1; }; };')
        for name, reason in (reasons | {"typo": 'did you mean "engine"', "picky": "must be a path"}).items():
            with self.subTest(name):
                self.assertIn(reason, plugins[name]["Error"])
                assert not plugins[name]["Healthy"]
        assert plugins["fine"]["Healthy"] and plugins["fine"]["Version"] == "3.1" and plugins["memory"]["Healthy"]
        assert "unnamed" not in plugins
        assert "rename or remove" in self.cluster.cli("plugin", "list", "-config", self.cluster.dir / "agent.conf")

    def test_a_driver_built_against_an_older_table_runs_a_task_with_its_resource(self):
        build_sample(self.cluster, "sample", "-DOLDER_TABLE")
        agent = self.with_sample()
        submit(agent, "licensed", group(block(
            'task "t"', 'driver = "sample"', block("config", 'script = "echo $ORCH_DEVICES_licence"'),
            block("resources", block('device "licence"', "count = 2")))), kind="batch")
        [alloc] = ended(agent, "licensed")
        assert agent.cli("alloc", "logs", alloc["ID"]) == "0,1\n" and "Driver: Warming up" in events(agent, alloc)

    def test_a_driver_becomes_healthy_when_its_engine_appears(self):
        build_sample(self.cluster, "sample")
        engine = self.cluster.dir / "engine"
        agent = self.with_sample(f'engine = "{engine}"')
        driver = driver_of(agent, agent, "sample")
        assert not driver["Healthy"] and driver["HealthDescription"] == f"{engine} is missing"
        submit(agent, "patient", group(block('task "t"', 'driver = "sample"', block("config", 'script = "true"'))),
               kind="batch")
        engine.touch()
        ended(agent, "patient")
        until("the list says so", lambda: [each["Healthy"] for each in agent.api("/v1/agent/plugins")
                                           if each["Name"] == "sample"] == [True])

    def test_an_unknown_config_key_is_refused_with_the_nearest_valid_one(self):
        agent = self.cluster.single()
        typo = group(NO_RESCHEDULE, block('task "t"', 'driver = "raw_exec"', block("config", 'comand = "true"')))
        said = agent.cli("job", "run", job_file(self.cluster, "typo", typo, kind="batch"), status=1)
        assert 'unknown key "comand"; did you mean "command"?' in said and not agent.api("/v1/jobs")

    def test_inspect_and_validate_use_a_plugins_own_schemas(self):
        build_sample(self.cluster, "sample")
        agent = self.with_sample()
        rows = [line.split()[:3] for line in agent.cli("plugin", "inspect", "sample").splitlines()]
        assert ["engine", "string", "/"] in rows and ["script", "string", "(required)"] in rows
        assert "work_dir" in self.cluster.cli("plugin", "inspect", "raw_exec")
        assert 'did you mean "sample"' in agent.cli("plugin", "inspect", "sampel", status=1)
        typo = group(block('task "t"', 'driver = "sample"', block("config", 'scritp = "true"')))
        assert 'did you mean "script"' in agent.cli("job", "validate", job_file(self.cluster, "typo", typo), status=1)
