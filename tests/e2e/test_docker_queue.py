"""A registry that does not answer delays only the tasks that need it."""

import signal

from containers import UNPLUGGED, DockerTest, boxed
from engine import REGISTRY, isolate
from harness import until
from support import ended, events

setUpModule = isolate


class DockerQueue(DockerTest):
    def test_tasks_that_wait_for_a_pull_hold_up_no_other(self):
        self.start()
        self.engine.publish()
        self.engine.registry.send_signal(signal.SIGSTOP)
        count = 20  # More than a driver starts at a time.
        job = self.launch(boxed("true", UNPLUGGED, image=f"{REGISTRY}/slow:1"), count=count)
        until("all wait for the image", lambda: count == sum(
            "the image" in events(self.agent, alloc) for alloc in self.agent.allocs(job)))
        assert self.output(boxed("echo ran", UNPLUGGED)) == "ran\n"
        assert len(self.agent.allocs(job, "pending")) == count
        self.agent.cli("job", "stop", "-detach", job)
        ended(self.agent, job, count=count)
