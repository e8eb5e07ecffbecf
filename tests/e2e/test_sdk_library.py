"""The SDK's library as a third party meets it: installed, and used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import ORCH, ROOT, ClusterTest, require, until
from support import (NO_RESCHEDULE, NO_RESTART, block, driver_of, ended, events, exit_codes, group, running, submit,
                     task_state)

BUILD = Path(ORCH).parents[1]

PRINTS_JSON = r"""
#include <orch/util/helper.h>
#include <orch/util/json.h>
#include <orch/util/wait.h>
int main(void)
{
    OrchLocalCall local = orch_local_call(-1);
    ORCH_AUTO_HELPER OrchHelper echo = {.argv = (const char *const[]){"echo", "\"quoted\"", NULL}};
    if (!orch_helper_run(&local.call, &echo))
        return 1;
    json_auto_t *list = orch_json_strings((const char *const[]){echo.output, NULL});
    return json_dumpf(list, stdout, 0);
}
"""


def jailed(script, *lines, config=""):
    return group(NO_RESTART, NO_RESCHEDULE, block(
        'task "t"', 'driver = "jail"', block("resources", "cpu = 100", "memory = 32"),
        block("config", f"script = {json.dumps(script)}", config), *lines))


class Library(ClusterTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.cluster.dir / "prefix"
        self.run_here("cmake", "--install", BUILD, "--prefix", self.prefix)

    def run_here(self, *command, **env):
        done = subprocess.run(command, cwd=self.cluster.dir, env={**self.cluster.env, **env}, text=True, timeout=300,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def test_pkg_config_finds_it(self):
        self.cluster.write("main.c", PRINTS_JSON)
        flags = self.run_here("pkg-config", "--cflags", "--libs", "orch-sdk", "jansson",
                              PKG_CONFIG_PATH=f"{self.prefix}/share/pkgconfig")
        self.run_here("cc", "-Wall", "-Wextra", "-Werror", "-o", "main", "main.c", *flags.split())
        assert json.loads(self.run_here("./main")) == ['"quoted"\n']

    def build_jail(self):
        """As the manual says: the project that `plugin new` writes, and a line for the launcher."""
        self.run_here(self.prefix / "bin/orch", "plugin", "new", "driver", "jail")
        project = self.cluster.dir / "jail"
        shutil.copy(ROOT / "examples/plugins/jail/jail.c", project)
        with (project / "CMakeLists.txt").open("a") as lists:
            lists.write("orch_add_launcher(jail-launcher)\n")
        self.run_here("cmake", "-S", project, "-B", project / "build", CFLAGS="-Wall -Wextra -Werror")
        commands = self.run_here("cmake", "--build", project / "build", "--verbose").replace(str(self.cluster.dir), "")
        assert "/prefix/lib/liborch-util.a" in commands
        assert not re.search(rf"(\s|=|-[IL])({re.escape(str(ROOT))}|{re.escape(str(BUILD))})/", commands), commands
        assert "jansson" not in self.run_here("readelf", "-d", project / "build/jail.so")
        return project / "build"

    def test_a_driver_built_with_it_confines_limits_and_measures_its_tasks(self):
        folder = self.build_jail()
        require(os.geteuid() == 0, "the sandbox needs root")
        agent = self.cluster.single(top=f'plugin_dir = "{folder}"\n' + block('plugin "jail"'))
        driver = driver_of(agent, agent, "jail")
        require(driver["Healthy"], driver["HealthDescription"])
        assert ", 0 broken, 0 skipped" in self.cluster.cli(
            "plugin", "check", folder / "jail.so", "-task", '{"script": "exec sleep 600"}',
            "-exiting", '{"script": "exit 3"}', "-exit-code", "3")

        submit(agent, "web", jailed(
            "echo $(id -u) $(getent hosts db) $(grep ^nameserver /etc/resolv.conf); exec sleep 600", 'user = "4321"',
            config='extra_hosts = ["db:127.0.0.7"]\ndns_servers = ["127.0.0.53"]'))
        [alloc] = running(agent, "web")
        said = until("it is up", lambda: agent.cli("alloc", "logs", alloc["ID"]))
        assert said == "4321 127.0.0.7 db nameserver 127.0.0.53\n"
        usage = agent.api(f"/v1/client/allocation/{alloc['ID']}/stats")["ResourceUsage"]["MemoryStats"]
        assert 0 < usage["Usage"] < 32 << 20 and "Cache" in usage["Measured"]

        submit(agent, "hog", jailed("exec dd if=/dev/zero of=/dev/null bs=200M count=1"), kind="batch")
        [hog] = ended(agent, "hog", "failed")
        assert exit_codes(task_state(agent, hog)) == [137] and "OOM" in events(agent, hog)
        submit(agent, "root", jailed("true", 'user = "root"'), kind="batch")
        assert "user.denylist" in events(agent, ended(agent, "root", "failed")[0])

        agent.cli("job", "stop", "-detach", "web")
        until("nothing of the runs is left", lambda: not list(agent.data_dir.glob("client/drivers/jail/*.*")))
