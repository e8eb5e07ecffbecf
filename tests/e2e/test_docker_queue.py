"""A registry that does not answer delays only the tasks that need it, and gives no task time for mischief."""

import signal

from containers import UNPLUGGED, DockerTest, boxed
from engine import PASSWORD, REGISTRY, USER, isolate
from harness import until
from support import block, ended, events, mounts_below, task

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

    def test_a_source_that_is_swapped_for_a_link_during_the_pull_leads_nowhere_new(self):
        self.start()
        self.engine.publish(f"{REGISTRY}/slow:1")
        self.engine.registry.send_signal(signal.SIGSTOP)
        fill = task("mkdir $NOMAD_ALLOC_DIR/in; touch $NOMAD_ALLOC_DIR/in/own", block("lifecycle", 'hook = "prestart"'),
                    name="u")
        job = self.launch(fill, boxed("ls /in", UNPLUGGED, 'volumes = ["../alloc/in:/in", "../alloc/new/er:/new"]',
                                      block("auth", f'username = "{USER}"', f'password = "{PASSWORD}"'),
                                      image=f"{REGISTRY}/slow:1"))
        [alloc] = until("it waits for the image", lambda: [
            each for each in self.agent.allocs(job) if "the image" in events(self.agent, each)])
        source = self.agent.data_dir / "alloc" / alloc["ID"] / "alloc/in"
        source.rename(source.with_name("moved"))
        source.symlink_to(self.cluster.dir)
        self.engine.registry.send_signal(signal.SIGCONT)
        ended(self.agent, job)
        assert self.log_of(alloc) == "own\n"
        until("no pin is left", lambda: not list(self.agent.data_dir.rglob("*.pin-*")))

    def test_no_pin_outlives_an_agent_that_is_killed_during_the_pull(self):
        def mounted():
            return sum(not point.endswith("/secrets") for point in mounts_below(self.agent.data_dir))
        self.start()
        self.engine.publish(f"{REGISTRY}/slow:1")
        self.engine.registry.send_signal(signal.SIGSTOP)
        job = self.launch(boxed("ls -d /a /b", UNPLUGGED, 'volumes = ["../alloc/a:/a", "../alloc/b:/b"]',
                                block("auth", f'username = "{USER}"', f'password = "{PASSWORD}"'),
                                image=f"{REGISTRY}/slow:1"))
        until("both are held, and so are its secrets, each in a tmpfs", lambda: mounted() == 6)
        self.agent.kill()
        self.engine.registry.send_signal(signal.SIGCONT)
        self.agent.start()
        ended(self.agent, job)
        until("no pin is left", lambda: not mounted() and not list(self.agent.data_dir.rglob("*.pin-*")))
