"""The exec driver, on real namespaces and cgroups."""

import json
import os
import pwd
import random
import shutil
import signal
import time
from pathlib import Path

from harness import ClusterTest, descendants, require, until
from support import (IDLE, NO_RESCHEDULE, NO_RESTART, block, driver_of, ended, events, exit_codes, group, lines_of,
                     processes_named, running, submit, task_state, template)


def jailed(script, *lines, config="", resources="cpu = 100\nmemory = 64"):
    return block('task "t"', 'driver = "exec"', block("resources", resources),
                 block("config", 'command = "sh"', f'args = ["-c", {json.dumps(script)}]', config), *lines)


def goes_on(pid):
    """A process that exits leaves its cgroup before it is a zombie, so this goes by the kernel's PF_EXITING."""
    try:
        return not int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6]) & 0x4
    except OSError:
        return False


class ExecDriver(ClusterTest):
    def start(self, client="", settings=""):
        require(os.geteuid() == 0, "the exec driver needs root")
        self.server = self.cluster.server()
        self.agent = self.cluster.client([self.server], client, block('plugin "exec"', block("config", settings)))
        driver = driver_of(self.server, self.agent, "exec")
        require(driver["Healthy"], driver["HealthDescription"])
        self.runs = self.agent.data_dir / "client/drivers/exec"
        self.jobs = 0
        self.addCleanup(self.stop_jobs)

    def stop_jobs(self):
        for each in self.server.api("/v1/jobs"):
            self.server.api(f"/v1/job/{each['ID']}", method="DELETE")
        until("no cgroup is left", lambda: not list(self.runs.glob("*.cgroups")))

    def finish(self, *lines):
        self.jobs += 1
        submit(self.server, f"j{self.jobs}", group(NO_RESTART, NO_RESCHEDULE, *lines), kind="batch")
        [alloc] = until("it ends", lambda: [each for each in self.server.allocs(f"j{self.jobs}")
                                            if each["ClientStatus"] in ("complete", "failed")])
        return alloc

    def output(self, *lines):
        alloc = self.finish(*lines)
        assert alloc["ClientStatus"] == "complete", events(self.server, alloc) + self.server.cli(
            "alloc", "logs", "-stderr", alloc["ID"], status=None)
        return self.server.cli("alloc", "logs", alloc["ID"])

    def refusal(self, *lines):
        alloc = self.finish(*lines)
        assert alloc["ClientStatus"] == "failed"
        return events(self.server, alloc)

    def status(self, *lines, config=""):
        text = self.output(jailed("cat /proc/self/status", *lines, config=config))
        return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}

    def test_templates_reach_a_task_at_the_paths_that_it_sees(self):
        self.start()
        self.server.cli("var", "put", "nomad/jobs/web", "level=a")
        level = '{{ with nomadVar "nomad/jobs/web" }}{{ .level }}{{ end }}'
        note = block("change_script", 'command = "/bin/sh"', 'args = ["-c", "cp /alloc/shared /local/noted"]')
        submit(self.server, "web", group(jailed(
            f"trap 'cat /local/conf' HUP; echo $FIRST $(cat /local/conf /alloc/shared); {IDLE}",
            template("${NOMAD_SECRETS_DIR}/env", f"FIRST={level}", "env = true", "once = true"),
            template("${NOMAD_TASK_DIR}/conf", level + ' {{ env "NOMAD_TASK_DIR" }}', 'change_mode = "signal"',
                     'change_signal = "SIGHUP"', 'splay = "0s"'),
            template("${NOMAD_ALLOC_DIR}/shared", level, 'change_mode = "script"', note, 'splay = "0s"'))))
        [alloc] = running(self.server, "web")
        until("it has read them", lambda: self.server.cli("alloc", "logs", alloc["ID"]) == "a a /local a\n", step=0.1)
        self.server.cli("var", "put", "-force", "nomad/jobs/web", "level=b")
        until("it reloads", lambda: self.server.cli("alloc", "logs", alloc["ID"]).endswith("\nb /local\n"), step=0.1)
        until("the script has run", lambda: lines_of(self.agent.data_dir / "alloc" / alloc["ID"] / "t/local/noted")
              == ["b"])

    def test_a_task_sees_its_own_processes_and_files_and_little_else(self):
        self.start()
        private = self.cluster.write("private", "host only")
        seen = self.output(jailed(
            f"echo $$ $NOMAD_TASK_DIR $NOMAD_ALLOC_DIR $PWD > /dev/stdout; test -e {private} || echo hidden; "
            "echo kept | tee /local/a /alloc/data/b /secrets/c $TMPDIR/d /dev/shm/e; "
            "grep -c ' /usr [^ ]* ro,nosuid,nodev' /proc/mounts; readlink /proc/self/ns/ipc"))
        assert seen.split()[:-1] == ["2", "/local", "/alloc", "/", "hidden", "kept", "1"]
        assert seen.split()[-1] != os.readlink("/proc/self/ns/ipc")
        assert str(self.agent.data_dir) not in Path("/proc/mounts").read_text()
        assert not list(self.agent.data_dir.glob("alloc/*/t/usr/*"))

    def test_a_task_has_no_privileges_unless_the_operator_allows_them(self):
        self.start(settings='allow_caps = ["net_bind_service", "net_raw"]\ndenied_host_uids = "2-3"')
        status = self.status()
        assert set(status["Uid"].split()) == {str(pwd.getpwnam("nobody").pw_uid)}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert int(status["CapEff"], 16) == int(status["CapBnd"], 16) == 1 << 10
        assert int(self.status(config='cap_drop = ["all"]\ncap_add = ["NET_RAW"]')["CapEff"], 16) == 1 << 13
        assert self.status('user = "1234"')["Uid"].split()[0] == "1234"
        assert "not permitted" in self.output(jailed("LC_ALL=C unshare --user true 2>&1; true"))

        assert "allow_caps" in self.refusal(jailed("true", config='cap_add = ["sys_admin"]'))
        assert "user.denylist" in self.refusal(jailed("true", 'user = "0"'))
        assert "denied_host_uids" in self.refusal(jailed("true", 'user = "3"'))

    def test_limits_hold_and_running_out_of_memory_is_named(self):
        self.start(settings="pids_limit = 5")
        hog = self.finish(jailed("exec dd if=/dev/zero of=/dev/null bs=200M count=1"))
        assert exit_codes(task_state(self.server, hog)) == [137] and "OOM" in events(self.server, hog)
        [past] = self.server.api("/v1/history")
        assert past["OOMKilled"] and past["ExitCode"] == 137 and past["MeasuredPeakMemoryBytes"] > 32 << 20, past
        assert "OOM" not in self.refusal(jailed("kill -KILL $$"))
        forks = self.finish(jailed("for n in 1 2 3 4 5 6 7 8; do sleep 600 & echo $n; done"))
        assert self.server.cli("alloc", "logs", forks["ID"]).split() == ["1", "2", "3", "4"]
        pinned = self.output(jailed("echo $NOMAD_CPU_CORES; grep Cpus_allowed_list /proc/self/status",
                                    resources="cores = 1")).split()
        assert pinned[0] == pinned[2]

    def test_a_task_has_its_own_share_of_the_cpus_once_it_runs_and_no_way_to_raise_it(self):
        self.start()
        submit(self.server, "web", group(
            jailed("echo $(ls /proc/self/fd); exec sleep 600", resources="cpu = 70\nmemory = 64")))
        [alloc] = running(self.server, "web")
        assert until("it is up", lambda: self.server.cli("alloc", "logs", alloc["ID"])) == "0 1 2 3\n"  # 3 is ls's own.
        [note] = self.runs.glob("*.cgroups")
        shares = [(name, line) for folder in lines_of(note) for name in ("cpu.shares", "cpu.weight")
                  for line in lines_of(Path(folder, name))]
        assert shares in ([("cpu.shares", "70")], [("cpu.weight", "7")])

    def test_volumes_and_resolver_settings_are_mounted_even_inside_the_hosts_folders(self):
        data = self.cluster.dir / "data"
        data.mkdir()
        data.chmod(0o777)
        self.start(client=block('host_volume "data"', f'path = "{data}"'))
        seen = self.output(
            block('volume "v"', 'type = "host"', 'source = "data"'),
            block("network", block("dns", 'servers = ["127.0.0.53"]', 'searches = ["a.test", "b.test"]')),
            jailed("echo stored > /srv/rw/file; cat /etc/orch-test/ro/file /etc/resolv.conf; "
                   "touch /etc/orch-test/ro/other 2> /dev/null || echo read-only; test -s /etc/passwd",
                   block("volume_mount", 'volume = "v"', 'destination = "/srv/rw"'),
                   block("volume_mount", 'volume = "v"', 'destination = "/etc/orch-test/ro"', "read_only = true")))
        assert seen == "stored\nnameserver 127.0.0.53\nsearch a.test b.test\nread-only\n"
        assert (data / "file").exists() and not Path("/etc/orch-test").exists()

    def test_without_pivot_root_a_task_keeps_no_mount_of_another_tasks_secrets(self):
        self.start(settings="no_pivot_root = true")
        allocs = []
        for name in ("earlier", "later"):
            submit(self.server, name, group(jailed(IDLE, template("secrets/key", name))))
            allocs += running(self.server, name)
        # A launcher is in its task's mount namespace, but outside the chroot, so it sees every mount there.
        launchers = processes_named("orch-exec")
        assert len(launchers) == 2
        for pid in launchers:
            points = [line.split()[4] for line in lines_of(Path(f"/proc/{pid}/mountinfo"))]
            assert [each for each in points if each.endswith("/secrets")] == ["/secrets"]
            assert points.count("/proc") == 1
        for name, alloc in zip(("earlier", "later"), allocs):
            assert self.agent.cli("alloc", "exec", alloc["ID"], "cat", "/secrets/key").strip() == name
            assert (self.agent.data_dir / "alloc" / alloc["ID"] / "t/secrets").is_mount()

    def test_a_command_that_the_root_lacks_is_explained(self):
        self.start(client=block("chroot_env", '"/bin/true" = "/tools/true"'))
        assert 'cannot find the command "sh"' in self.refusal(jailed("true"))
        assert "interpreter or loader" in self.refusal(
            block('task "t"', 'driver = "exec"', block("config", 'command = "/tools/true"')))

    def test_a_task_outlives_the_agent_takes_commands_and_signals_and_leaves_nothing(self):
        self.start()
        submit(self.server, "web", group(NO_RESTART, jailed(
            f"trap 'echo hup' HUP; trap 'exit 3' INT; setsid sleep 600 & echo here > /local/mark; echo up; {IDLE}")))
        [alloc] = running(self.server, "web")
        until("it is up", lambda: self.server.cli("alloc", "logs", alloc["ID"]) == "up\n")
        [note] = self.runs.glob("*.cgroups")
        cgroups = [Path(line) for line in note.read_text().splitlines()]
        self.agent.kill()
        self.agent.start()

        inside = "cat /local/mark /proc/2/comm; id -un; grep -c orch- /proc/self/cgroup > /dev/null && echo limited"
        until("a command runs beside it", lambda: self.agent.cli(
            "alloc", "exec", alloc["ID"], "sh", "-c", inside, status=None) == "here\nsh\nnobody\nlimited\n")
        usage = self.agent.api(f"/v1/client/allocation/{alloc['ID']}/stats")["ResourceUsage"]["MemoryStats"]
        assert 0 < usage["Usage"] < 64 << 20 and "Cache" in usage["Measured"]
        self.agent.cli("alloc", "signal", "-s", "HUP", alloc["ID"])
        until("it hears the signal", lambda: self.server.cli("alloc", "logs", alloc["ID"]) == "up\nhup\n")

        self.server.cli("job", "stop", "-detach", "web")
        assert exit_codes(task_state(self.server, ended(self.server, "web")[0])) == [3]
        until("its cgroups are gone", lambda: not any(each.exists() for each in cgroups))
        self.assertEqual(set(filter(goes_on, descendants())), {self.server.process.pid, self.agent.process.pid})

    def test_no_cgroup_or_process_is_left_however_often_the_agent_is_killed(self):
        self.start(client="gc_max_allocs = 1000")
        pauses, count, allocs = random.Random(1), 4, []

        def crash():
            time.sleep(pauses.uniform(0, 0.04))  # Only chooses the step at which it dies.
            self.agent.kill()
            self.agent.start()
            self.agent.wait_for("it has a server again", lambda: self.agent.api("/v1/jobs"))

        cgroups = set()
        for number in range(8):
            submit(self.server, f"s{number}", group(jailed("echo up; exec sleep 600"), count=count))
            crash()
            for alloc in running(self.server, f"s{number}", count):
                until("it is up", lambda: self.agent.cli("alloc", "logs", alloc["ID"]))
                allocs.append(alloc)
            cgroups |= {Path(line) for note in self.runs.glob("*.cgroups") for line in lines_of(note)}
            self.server.api(f"/v1/job/s{number}", method="DELETE")
            crash()
            ended(self.server, f"s{number}", count=count)
            until("its runs are removed", lambda: not list(self.runs.glob("*.cgroups")))
        assert {self.agent.cli("alloc", "logs", alloc["ID"]) for alloc in allocs} == {"up\n"}
        assert cgroups and not any(each.exists() for each in cgroups)
        self.assertEqual(set(filter(goes_on, descendants())), {self.server.process.pid, self.agent.process.pid})

    def test_a_killed_shim_leaves_no_process_in_the_namespace(self):
        self.start()
        submit(self.server, "web", group(NO_RESTART, NO_RESCHEDULE, jailed("setsid sleep 600 & exec sleep 600")))
        running(self.server, "web")
        [shim] = processes_named("orch-shim")
        os.kill(shim, signal.SIGKILL)
        ended(self.server, "web", "failed")
        self.assertEqual(set(filter(goes_on, descendants())), {self.server.process.pid, self.agent.process.pid})

    def test_a_task_of_a_wiped_folder_goes_with_its_cgroups(self):
        self.start()
        submit(self.server, "web", group(jailed(IDLE)))
        running(self.server, "web")
        cgroups = [Path(line) for note in self.runs.glob("*.cgroups") for line in lines_of(note)]
        self.assertTrue(cgroups and all(each.exists() for each in cgroups))
        self.agent.stop()
        shutil.rmtree(self.agent.data_dir / "client")
        self.agent.start()
        until("its cgroups are gone", lambda: not any(each.exists() for each in cgroups))
