"""The tutorial's commands, run from the page's own text on two machines. A local mirror stands in for Docker Hub, with
images made of Debian's busybox and nginx."""

import re
import shutil
import subprocess
from pathlib import Path

import lan
from debian_images import package_layers
from harness import ORCH, ROOT, ClusterTest, require, until
from oci import Registry, entry, layer, oci_settings
from support import block, mounts_below

PAGE = (ROOT / "docs/tutorial.md").read_text()
USERS = layer(entry("etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
              entry("etc/group", "root:x:0:\nnogroup:x:65534:\n"), entry("run/"))


class Tutorial(ClusterTest):
    def add_machine(self, name, address, mirror):
        home = self.cluster.dir / name
        (home / "etc").mkdir(parents=True)
        (home / "etc/orch.hcl").write_text(f'data_dir = "{home}/data"\n' + oci_settings(
            block("registry", 'host = "docker.io"', f'mirrors = ["http://{mirror}"]'),
            block("registry", f'host = "{mirror}"', "insecure = true")))
        environment = {**self.cluster.env, "ORCH_CONFIG_DIR": f"{home}/etc",
                       "PATH": f"{Path(ORCH).parent}:{self.cluster.env['PATH']}"}
        enter = lan.add_machine(name, address)

        def run(script):
            done = subprocess.run([*enter, "bash", "-ec", script.replace("/etc/orch.d", f"{home}/etc")], text=True,
                                  cwd=self.cluster.dir, timeout=300, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                  env={key: value for key, value in environment.items() if key != "ORCH_ADDR"},
                                  stderr=subprocess.STDOUT)
            self.assertEqual(done.returncode, 0, script + done.stdout + (home / "data/agent.log").read_text())
            return done.stdout
        return run

    def test_its_commands_work_as_written(self):
        require(all(map(shutil.which, ("curl", "iptables", "/bin/busybox"))), "curl, iptables or busybox is missing")
        lan.make()
        mirror = Registry(self, address=lan.OWN_ADDRESS)
        mirror.push("library/busybox:1.36")
        mirror.push("library/nginx:1.27", *package_layers("nginx"), USERS)
        server = self.add_machine("server", "10.9.0.11", mirror.host)
        worker = self.add_machine("worker", "10.9.0.12", mirror.host)

        said, token, greetings = "", "", ["Hello", "Welcome"]
        for script in re.findall(r"```sh\n(.*?)```", PAGE, re.S):
            script = script.replace("10.0.0.1", "10.9.0.11").replace("ORCH1-client-TOKEN", token)
            if script.startswith("orch node status"):  # The reader is told to check this.
                until("both are ready", lambda: server(script).count("ready") == 2)
            if script.startswith("curl"):  # A reader is slower than nginx's reload, but this script may not be.
                page = re.compile(f"{greetings.pop(0)} from (server|worker)\n")
                until("the proxy answers", lambda: page.search(server(script.strip() + " || true")))
            said += (worker if script.startswith("# On the worker") else server)(script)
            token = token or said.split()[-1]
        self.assertEqual(greetings, [])
        self.assertNotRegex(said, r"(?m)\\n$", "a message's own line break was escaped")
        self.assertRegex(said, r"(?s)response:200.*No node could ever.*\nweb +service.*Alice may not stop jobs")
        until("the containers have gone", lambda: not mounts_below(self.cluster.dir))
