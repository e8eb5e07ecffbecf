"""The manual's walk-through of a secured cluster, run from the page's own text."""

import os
import re
import subprocess
from pathlib import Path

from harness import HOST, ORCH, ROOT, ClusterTest

AFTERWARDS = """
echo AFTERWARDS
orch node status -token "$(cat shop.token)" || true
ORCH_CLIENT_CERT= ORCH_CLIENT_KEY= orch node status || true
until [ "$(orch operator raft list-peers | grep -c true)" = 3 ]; do sleep 0.1; done
for agent in $(jobs -p); do kill "$agent"; wait "$agent"; done
"""


class SecuredCluster(ClusterTest):
    def test_the_walk_through_works_as_written(self):
        section = (ROOT / "docs/security.md").read_text().partition("## A secured cluster\n")[2].partition("\n## ")[0]
        script = "".join(re.findall(r"```sh\n(.*?)```", section, re.S))
        # It uses the usual ports, so it gets addresses that are this process's alone.
        network = f"127.{128 + int(HOST.split('.')[2]) % 127}.{HOST.split('.')[3]}"
        environment = {**self.cluster.env, "NET": network, "PATH": f"{Path(ORCH).parent}:{os.environ['PATH']}"}
        log = self.cluster.dir / "output"
        with log.open("w") as output:
            done = subprocess.run(["bash", "-ec", script + AFTERWARDS], cwd=self.cluster.dir, env=environment,
                                  stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=120, check=False)
        self.assertEqual(done.returncode, 0, log.read_text())
        walk, afterwards = log.read_text().split("AFTERWARDS")
        self.assertRegex(walk, r"client1 .*ready")
        self.assertRegex(afterwards, r"(?si)permission denied.*TLS with \S+ failed")
