"""What the tests of the docker driver share."""

import json

from engine import IMAGE, Engine
from harness import ClusterTest, until
from support import NO_RESCHEDULE, NO_RESTART, block, events, group, submit

UNPLUGGED = 'network_mode = "none"'


def boxed(script: str, *config: str, image: str = IMAGE, name: str = "t", extra: str = "") -> str:
    """A task that runs a shell script in a container."""
    command = ['command = "sh"', f'args = ["-c", {json.dumps(script)}]']
    return block(f'task "{name}"', 'driver = "docker"', block("resources", "cpu = 50", "memory = 32"), extra,
                 block("config", f'image = "{image}"', *command, *config))


def settings(*lines: str) -> str:
    return block('plugin "docker"', block("config", *lines))


class DockerTest(ClusterTest):
    engine_type = Engine

    def setUp(self):
        super().setUp()
        self.engine = self.engine_type(self.cluster)
        self.addCleanup(self.engine.close)
        self.jobs = 0

    def start(self, *lines, client=""):
        """Starts the engine, with the busybox image, and an agent whose docker plugin has these settings."""
        self.engine.start()
        self.engine.add_image()
        self.agent = self.cluster.single(client=client, top=settings(*lines))

    def launch(self, *lines, count=1, kind="batch"):
        self.jobs += 1
        submit(self.agent, f"j{self.jobs}", group(NO_RESTART, NO_RESCHEDULE, *lines, count=count), kind=kind)
        return f"j{self.jobs}"

    def finish(self, *lines):
        job = self.launch(*lines)
        [alloc] = until("it ends", lambda: [each for each in self.agent.allocs(job)
                                            if each["ClientStatus"] in ("complete", "failed")])
        return alloc

    def log_of(self, alloc, *options, name="t"):
        return self.agent.cli("alloc", "logs", *options, alloc["ID"], name, status=None)

    def output(self, *lines):
        alloc = self.finish(*lines)
        assert alloc["ClientStatus"] == "complete", events(self.agent, alloc) + self.log_of(alloc, "-stderr")
        return self.log_of(alloc)

    def refusal(self, *lines):
        alloc = self.finish(*lines)
        assert alloc["ClientStatus"] == "failed"
        return events(self.agent, alloc)
