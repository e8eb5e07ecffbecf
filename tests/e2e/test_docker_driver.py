"""The docker driver on a real engine: what a container gets, and what it may not have."""

import json
import os
import pty
import subprocess
import termios
from pathlib import Path

from containers import UNPLUGGED, DockerTest, boxed
from engine import isolate
from harness import ORCH, until
from support import (FOREVER, IDLE, as_user, block, driver_of, ended, events, exit_codes, mounts_below, node_id,
                     running, task, task_state, template)

setUpModule = isolate
PRESTART = block("lifecycle", 'hook = "prestart"')
SHOW_CAPS = "grep CapEff /proc/self/status"


class DockerDriver(DockerTest):
    def test_it_is_unavailable_and_costs_nothing_until_the_engine_appears(self):
        self.agent = agent = self.cluster.single()

        def node():
            return agent.api(f"/v1/node/{node_id(agent, agent)}")
        driver = driver_of(agent, agent, "docker")
        assert not driver["Healthy"] and f"{self.engine.endpoint}: No such file" in driver["HealthDescription"]
        assert "libcurl" not in Path(f"/proc/{agent.process.pid}/maps").read_text()
        self.engine.start()
        self.engine.add_image()
        assert self.output(boxed("echo $NOMAD_TASK_DIR", UNPLUGGED)) == "/local\n"
        version = self.engine.run("version", "--format", "{{.Server.Version}}").strip()
        assert node()["Attributes"]["driver.docker.version"] == version
        runtimes = json.loads(self.engine.run("info", "--format", "{{json .Runtimes}}"))
        assert node()["Attributes"]["driver.docker.runtimes"] == ",".join(sorted(runtimes))

    def test_output_and_the_way_it_ended_are_reported(self):
        self.start()
        # The engine drops what it has not stored soon after a container ends, so this one waits for it.
        script = "seq 200000; until [ -e /go ]; do sleep 0.1; done; printf %40000s x; printf no >&2; exit 7"
        job = self.launch(boxed(script, UNPLUGGED))
        [container] = until("it runs", self.engine.containers)
        until("the engine has it all", lambda: self.engine.run("logs", "--tail=1", container) == "200000\n", step=0.2)
        self.engine.run("exec", "--detach", container, "touch", "/go")
        [alloc] = until("it ends", lambda: self.agent.allocs(job, "failed"))
        assert exit_codes(task_state(self.agent, alloc)) == [7] and self.log_of(alloc, "-stderr") == "no"
        assert self.log_of(alloc) == "".join(f"{n}\n" for n in range(1, 200001)) + "x".rjust(40000)
        shown = self.output(boxed("tty; printf '%40000s\\nend' x", "tty = true", UNPLUGGED))
        assert shown == "/dev/pts/0\n" + "x".rjust(40000) + "\nend"
        assert self.output(boxed("echo lost", block("logging", 'type = "none"'), UNPLUGGED)) == ""
        hog = self.finish(boxed("exec dd if=/dev/zero of=/dev/null bs=200M count=1", UNPLUGGED))
        assert exit_codes(task_state(self.agent, hog)) == [137] and "OOM" in events(self.agent, hog)
        assert "/absent" in self.refusal(boxed("true", 'entrypoint = ["/absent"]', UNPLUGGED))
        until("no container is left", lambda: not self.engine.containers("-a"))

    def test_no_task_can_write_in_the_folder_of_another(self):
        self.start()
        other = task("echo made > $NOMAD_TASK_DIR/file", PRESTART, name="u")
        bind = ['type = "bind"', 'target = "/u"', 'source = "../u/local"']
        for config in ('volumes = ["../u/local:/u"]', block("mount", *bind)):
            assert "must be read-only" in self.refusal(other, boxed("true", config, UNPLUGGED))
        assert self.output(other, boxed("cat /u/file /v/file", 'volumes = ["../u/local:/v:z,ro"]', UNPLUGGED,
                                        block("mount", *bind, "readonly = true"))) == "made\nmade\n"
        # As a task that mounts its own folder could leave it for its next run.
        swap = task("rmdir ../t/local; ln -s .. ../t/local", PRESTART, name="u")
        assert "another task's folders" in self.refusal(swap, boxed("true", UNPLUGGED))
        until("no pin is left", lambda: not list(self.agent.data_dir.rglob("*.pin-*")))

    def test_secrets_are_for_every_user_of_their_container_and_for_nobody_else(self):
        self.start()
        key = template("secrets/key", "sesame")
        switch = "echo a:x:1234:1234::/:/bin/sh > /etc/passwd; su a -c 'cd /secrets; id -u; stat -f -c %T .; cat key'"
        for sibling in ("", task(FOREVER, 'user = "1234"', name="u")):
            [alloc] = running(self.agent, self.launch(boxed(f"{switch}; {FOREVER}", UNPLUGGED, extra=key), sibling))
            until("it has read it", lambda: self.log_of(alloc).split() == ["1234", "tmpfs", "sesame"])
            home = self.agent.data_dir / "alloc" / alloc["ID"]
            self.assertEqual(as_user(1234, f"cat {home}/t/secrets/key; ls -d {home}/t/secrets"), "")
            self.agent.cli("job", "stop", "-detach", alloc["JobID"])
            until("nothing is mounted", lambda: not mounts_below(self.agent.data_dir))
        self.assertIn("another task's secrets", self.refusal(
            task("true", PRESTART, name="u"), boxed("true", 'volumes = ["../u/secrets:/s:ro"]', UNPLUGGED)))

    def test_a_volume_that_is_only_for_readers_is_read_only(self):
        (self.cluster.dir / "data").mkdir()
        self.start(client=block('host_volume "data"', f'path = "{self.cluster.dir}/data"'))
        self.assertEqual(self.output(
            block('volume "v"', 'type = "host"', 'source = "data"', 'access_mode = "single-node-reader-only"'),
            boxed("touch /data/file 2>&1; true", UNPLUGGED,
                  extra=block("volume_mount", 'volume = "v"', 'destination = "/data"'))),
            "touch: /data/file: Read-only file system\n")

    def test_an_engine_in_another_mount_namespace_is_given_the_secrets_in_memory(self):
        self.cluster.launcher = ["unshare", "--mount"]
        self.start()
        script = "stat -f -c %T /secrets; cat /secrets/key; touch /data/made; ls /alloc/data"
        shown = self.output(block("network", 'mode = "none"'),
                            boxed(script, 'volumes = ["../alloc/data:/data"]', extra=template("secrets/key", "sesame")))
        self.assertEqual(shown.split(), ["tmpfs", "sesame", "made"])
        until("nothing is mounted for the engine", lambda: not mounts_below(self.agent.data_dir))

    def test_an_engine_that_cannot_be_shown_the_agents_mounts_is_named_as_the_cause(self):
        self.cluster.launcher = ["unshare", "--mount"]
        self.engine.listen_on_tcp()
        self.start(f'endpoint = "{self.engine.TCP}"')
        for config in ("", 'volumes = ["../alloc/data:/data"]',
                       block("mount", 'type = "bind"', 'target = "/data"', 'source = "../alloc/data"')):
            self.assertIn("does not see the agent's mounts", self.refusal(boxed("true", config, UNPLUGGED)))
        until("no pin is left", lambda: not list(self.agent.data_dir.rglob("*.pin-*")))

    def test_a_seccomp_profile_is_read_from_the_allocations_folder(self):
        self.start()
        profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW",
                              "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]})
        write = task(f"echo '{profile}' > $NOMAD_ALLOC_DIR/rules", PRESTART, name="u")
        assert self.output(write, boxed("mkdir /local/new || echo refused", UNPLUGGED,
                                        'security_opt = ["seccomp=../alloc/rules"]')) == "refused\n"

    def test_what_reaches_the_host_needs_the_operators_consent(self):
        self.start("pids_limit = 50")
        for config, cause in [
            ("privileged = true", "allow_privileged"),
            ('pid_mode = "host"', "allow_privileged"),
            ('cap_add = ["net_raw"]', "allow_caps"),
            ('cap_add = ["all"]', "allow_caps"),
            ('runtime = "other"', "allow_runtimes"),
            ("pids_limit = 51", "from 1 to 50"),
            (f'volumes = ["{self.cluster.dir}:/host"]', "volumes.enabled"),
            ('volumes = ["../..:/host"]', "volumes.enabled"),
            ('volumes = ["..:/all"]', "another task's folders"),
            ('volume_driver = "local"', "volumes.enabled"),
            ('devices = [{ host_path = "/dev/null" }]', "volumes.enabled"),
            (block("mount", 'target = "/v"', 'source = "named"'), "volumes.enabled"),
            (block("mount", 'type = "bind"', 'target = "/v"', f'source = "{self.cluster.dir}"'), "volumes.enabled"),
            ('volumes = ["local"]', "SOURCE:/TARGET"),
            ('ports = ["web"]', 'no network block has a port "web"'),
            ('ulimit = { nofile = "many" }', "SOFT:HARD"),
        ]:
            assert cause in self.refusal(boxed("true", config)), config
        link = task(f"ln -s {self.cluster.dir} $NOMAD_ALLOC_DIR/link", PRESTART, name="u")
        assert "outside the allocation" in self.refusal(link, boxed("true", 'volumes = ["../alloc/link/new:/host"]'))
        with self.assertRaisesRegex(AssertionError, 'did you mean "privileged"'):
            self.launch(boxed("true", "priviledged = true"))
        held = self.output(boxed(SHOW_CAPS, 'cap_drop = ["all"]', 'cap_add = ["CAP_KILL"]', UNPLUGGED))
        assert int(held.split()[1], 16) == 1 << 5
        assert not int(self.output(boxed(SHOW_CAPS, UNPLUGGED)).split()[1], 16) & 1 << 13

    def test_mounts_limits_and_names_reach_the_container(self):
        data = self.cluster.dir / "data"
        data.mkdir()
        self.start(block("volumes", "enabled = true"), 'allow_caps = ["net_raw"]', 'extra_labels = ["task*"]',
                   client=block('host_volume "data"', f'path = "{data}"'))
        script = ("echo kept > /rw/file; cat /ro/file /volume/file; touch /ro/x || echo read-only; echo near > /in/f; "
                  "cat /local/new/f /etc/resolv.conf; stat -f -c %T /scratch; hostname; pwd; ulimit -n; "
                  "grep CapEff /proc/self/status; exec sleep 600")
        job = self.launch(
            block('volume "v"', 'type = "host"', 'source = "data"'),
            block("network", block("dns", 'servers = ["127.0.0.53"]')),
            boxed(script, f'volumes = ["{data}:/rw", "local/new:/in"]', 'hostname = "box"', 'work_dir = "/alloc"',
                  block("mount", 'type = "bind"', f'source = "{data}"', 'target = "/ro"', "readonly = true"),
                  block("mount", 'type = "tmpfs"', 'target = "/scratch"', block("tmpfs_options", "size = 100000")),
                  'ulimit = { nofile = "99:100" }', 'cap_add = ["net_raw"]', "memory_hard_limit = 48", "pids_limit = 9",
                  'labels = { "a.b" = "c" }', UNPLUGGED,
                  extra=block("volume_mount", 'volume = "v"', 'destination = "/volume"')))
        [alloc] = running(self.agent, job)
        until("it has spoken", lambda: "CapEff" in self.log_of(alloc))
        assert self.log_of(alloc).split() == ["kept", "kept", "read-only", "near", "nameserver", "127.0.0.53", "tmpfs",
                                              "box", "/alloc", "99", "CapEff:", f"{1 << 13:016x}"]
        [container] = json.loads(self.engine.run("inspect", *self.engine.containers()))
        limits = [container["HostConfig"][key] for key in ("Memory", "MemoryReservation", "CpuShares", "PidsLimit")]
        assert limits == [48 << 20, 32 << 20, 50, 9]
        assert container["Config"]["Labels"].items() >= {"a.b": "c", "com.hashicorp.nomad.task_name": "t"}.items()

    def test_a_container_takes_commands_and_signals_and_is_measured(self):
        self.start()
        job = self.launch(boxed(f"trap 'echo hup' HUP; trap 'exit 3' TERM; echo up; {IDLE}", UNPLUGGED), kind="service")
        [alloc] = running(self.agent, job)
        until("it is up", lambda: self.log_of(alloc) == "up\n")
        text = "line\n" * 100000
        assert self.agent.cli("alloc", "exec", alloc["ID"], "cat", stdin=text) == text
        said = self.agent.cli("alloc", "exec", alloc["ID"], "sh", "-c", "echo $NOMAD_JOB_ID >&2; exit 4", status=4)
        assert said == f"{job}\n"
        assert "absent" in self.agent.cli("alloc", "exec", alloc["ID"], "absent", status=126)

        def sleepers():
            return self.agent.cli("alloc", "exec", alloc["ID"], "ps").count("sleep 987")
        with self.agent.in_background("alloc", "exec", alloc["ID"], "sh", "-c", "sleep 987; true"):
            until("the shell and its child run", lambda: sleepers() == 2)
        until("they end when their user leaves", lambda: sleepers() == 0)

        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        termios.tcsetwinsize(slave, (31, 97))
        wait = 'until test "$(stty size)" = "31 97"; do sleep 0.1; done; exit 5'
        session = subprocess.run([ORCH, "alloc", "exec", "-t", alloc["ID"], "sh", "-c", wait], stdin=slave,
                                 stdout=slave, env={**self.cluster.env, "ORCH_ADDR": self.agent.url}, timeout=60)
        os.close(slave)
        assert session.returncode == 5

        usage = self.agent.api(f"/v1/client/allocation/{alloc['ID']}/stats")["ResourceUsage"]["MemoryStats"]
        assert 0 < usage["Usage"] < 32 << 20
        self.agent.cli("alloc", "signal", "-s", "HUP", alloc["ID"])
        until("it hears the signal", lambda: self.log_of(alloc) == "up\nhup\n")
        self.agent.cli("job", "stop", "-detach", job)
        assert exit_codes(task_state(self.agent, ended(self.agent, job)[0])) == [3]
