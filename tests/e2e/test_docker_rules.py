"""The docker driver against the rules of the SDK, on a real engine."""

import json
from pathlib import Path

from containers import DockerTest
from engine import IMAGE, isolate
from harness import ORCH

setUpModule = isolate


def config(script):
    return json.dumps({"image": IMAGE, "network_mode": "none", "command": "sh", "args": ["-c", script]})


class DockerRules(DockerTest):
    def test_it_keeps_them_all(self):
        self.engine.start()
        self.engine.add_image()
        said = self.cluster.cli("plugin", "check", Path(ORCH).parents[1] / "lib/orch/plugins/docker.so",
                                "-task", config("trap exit TERM; sleep 600 & wait"), "-exiting", config("exit 3"),
                                "-exit-code", "3", timeout=400)
        assert ", 0 broken, 0 skipped" in said, said
        assert not self.engine.containers("-a")
