"""The docker driver on a real Podman, whose API differs from Docker's in small ways."""

import json
import os
import signal

from containers import UNPLUGGED, DockerTest, boxed
from engine import PASSWORD, REGISTRY, USER, Podman, isolate
from harness import until
from support import block, ended, events, exit_codes, processes_named, running, task_state, template
from web import service

setUpModule = isolate
WAIT = "until test -e /local/go; do usleep 10000; done"


class OnPodman(DockerTest):
    engine_type = Podman

    def test_output_comes_whole_with_and_without_a_terminal(self):
        self.start()
        # Its second line begins as the engine's own stamps do.
        script = "echo a; date -u +'%FT%TZ b'; echo; printf c; sleep 1; echo d; printf e >&2; printf f; exit 7"
        for config, ending, errors in (("", "f", "e"), ("tty = true", "ef", "")):
            alloc = self.finish(boxed(script, UNPLUGGED, config))
            self.assertRegex(self.log_of(alloc).replace("\r", ""), rf"^a\n\d+-\d+-\d+T[\d:]+Z b\n\ncd\n{ending}$")
            self.assertEqual((self.log_of(alloc, "-stderr"), exit_codes(task_state(self.agent, alloc))), (errors, [7]))

    def test_a_new_follower_carries_on_among_lines_of_the_same_second(self):
        self.start()
        [alloc] = running(self.agent, self.launch(boxed(f"seq 300; {WAIT}; seq 301 600", UNPLUGGED)))
        until("the first lines have come", lambda: self.log_of(alloc).endswith("300\n"))
        [follower] = processes_named("orch-docker-follower")
        os.kill(follower, signal.SIGKILL)
        (self.agent.data_dir / "alloc" / alloc["ID"] / "t/local/go").touch()
        ended(self.agent, alloc["JobID"])
        self.assertEqual(self.log_of(alloc).split(), [str(n) for n in range(1, 601)])

    def test_a_task_is_pulled_served_restarted_entered_and_stopped(self):
        self.start(block("gc", "container = false"))
        image = f"{REGISTRY}/app:1"
        self.engine.publish(image)
        login = block("auth", f'username = "{USER}"', f'password = "{PASSWORD}"')
        extra = "\n".join((service("shop"), template("secrets/key", "sesame"), 'kill_timeout = "100ms"'))
        job = self.launch(block("network", block('port "http"', "static = 8001", "to = 80")),
                          boxed("exec sleep 600", login, 'ports = ["http"]', image=image, extra=extra), kind="service")
        [alloc] = running(self.agent, job)
        [instance] = until("it is registered", lambda: self.agent.api("/v1/service/shop"))
        self.assertEqual((instance["Address"], instance["Port"]), ("127.0.0.1", 8001))
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it has restarted", lambda: events(self.agent, alloc).count("Started") == 2)
        self.assertEqual(self.engine.run("ps", "--format", "{{.Names}}"), f"t-{alloc['ID']}\n")
        self.assertEqual(self.agent.cli("alloc", "exec", "-t=false", alloc["ID"], "cat", "/secrets/key"), "sesame\n")
        self.agent.cli("job", "stop", "-detach", job)
        ended(self.agent, job)
        notes = self.agent.data_dir / "client/drivers/docker"
        until("its runs are removed", lambda: not [*notes.glob("*.run"), *notes.glob("*.container")])

    def test_containers_share_their_groups_network_and_name(self):
        self.start()
        script = "hostname; hostname -i; grep -h 10.9.8 /etc/hosts /etc/resolv.conf"
        shown = self.output(block("network", 'mode = "bridge"', 'hostname = "shared"'),
                            boxed(script, 'extra_hosts = ["db:10.9.8.7"]', 'dns_servers = ["10.9.8.53"]'))
        self.assertRegex(shown, r"^shared\n172\.26\.[\d.]+\n10.9.8.7\tdb\nnameserver 10.9.8.53\n$")

    def test_a_seccomp_profile_is_read_from_the_allocations_folder(self):
        self.start()
        profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW",
                              "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]})
        self.assertEqual(self.output(boxed("mkdir /local/new || echo refused", 'security_opt = ["seccomp=local/rules"]',
                                           UNPLUGGED, extra=template("local/rules", profile))), "refused\n")
