"""Where a task's secrets are kept, who can reach them, and when they go."""

import functools
import http.server
import os
import shutil
import subprocess
import threading
from pathlib import Path

from harness import HOST, ClusterTest, descendants, require, until
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, alive, as_user, block, driver_of, ended, events, group,
                     kill_all, mounts_below, running, submit, task, template, written)

STRANGER, NOBODY, APP = 1234, 65534, 1235
KEY = template("secrets/key", "sesame", 'perms = "600"', 'change_mode = "noop"')


def jailed(script, *lines, name="jailed"):
    return block(f'task "{name}"', 'driver = "exec"', block("resources", "cpu = 10", "memory = 32"),
                 block("config", 'command = "sh"', f'args = ["-c", "{script}"]'), *lines)


class Secrets(ClusterTest):
    def start(self, client=""):
        require(os.geteuid() == 0, "mounts and other users need root")
        self.agent = self.cluster.single(client=client)
        driver = driver_of(self.agent, self.agent, "exec")
        require(driver["Healthy"], driver["HealthDescription"])
        self.addCleanup(self.stop_jobs)

    def stop_jobs(self):
        for each in self.agent.api("/v1/jobs"):
            self.agent.api(f"/v1/job/{each['ID']}", method="DELETE")
        until("no cgroup is left", lambda: not list(self.agent.data_dir.glob("client/drivers/exec/*.cgroups")))

    def run_web(self, *tasks):
        submit(self.agent, "web", group(*tasks))
        [self.alloc] = running(self.agent, "web")
        until("every task runs", lambda: all(
            state["State"] == "running" for state in self.agent.allocs("web")[0]["TaskStates"].values()))
        return self.agent.data_dir / "alloc" / self.alloc["ID"]

    def inside(self, name, script):
        return self.agent.cli("alloc", "exec", "-i=false", "-t=false", "-task", name, self.alloc["ID"], "/bin/sh", "-c",
                              script, status=None).strip()

    def test_they_are_in_memory_and_gone_once_the_allocation_has_ended(self):
        self.start()
        home = self.run_web(jailed(FOREVER, KEY), task(FOREVER, KEY))
        for name in ("jailed", "t"):
            self.assertEqual(self.inside(name, "cd $NOMAD_SECRETS_DIR; stat -f -c %T .; cat key"), "tmpfs\nsesame")
        self.agent.cli("job", "stop", "-detach", "web")
        until("nothing is mounted", lambda: not mounts_below(home))
        self.assertEqual(list(home.glob("*/secrets/*")), [])
        assert (home / "alloc/logs/t.stdout.0").exists()

    def test_no_other_user_reaches_any_of_an_allocations_files_not_even_one_with_the_tasks_id(self):
        self.start()
        home = self.run_web(jailed(f"echo said; {FOREVER}", KEY, template("local/env", "A=b")), task(FOREVER, KEY))
        written(home / "alloc/logs/jailed.stdout.0")
        assert as_user(STRANGER, f"cat {self.cluster.write('public', 'for all')}") == "for all"
        for uid in (STRANGER, NOBODY):
            self.assertEqual(as_user(uid, f"cat {home}/jailed/secrets/key {home}/t/secrets/key "
                                          f"{home}/jailed/local/env {home}/alloc/logs/jailed.stdout.0;"
                                          f"touch {home}/t/local/new && echo wrote"), "")

    def test_a_task_with_a_user_reaches_its_own_secrets_and_not_its_siblings(self):
        self.start()
        from_template = template("local/env", f"WHO={APP + 1}", "env = true")
        home = self.run_web(jailed(FOREVER, KEY), task(FOREVER, KEY), task(FOREVER, KEY, f'user = "{APP}"', name="app"),
                            task(FOREVER, template("secrets/key", "sesame"), from_template, 'user = "${WHO}"',
                                 name="late"))
        for name in ("jailed", "t", "app", "late"):
            self.assertEqual(self.inside(name, "cd $NOMAD_SECRETS_DIR && cat key && touch new && echo wrote"),
                             "sesame\nwrote")
        for name in ("app", "late"):
            self.assertEqual(self.inside(name, f"ls -d {home}/*/secrets/key"), f"{home}/{name}/secrets/key")
        self.assertEqual(as_user(STRANGER, f"ls -d {home}/alloc"), "")

    def test_a_user_that_the_operator_lets_in_reads_logs_and_no_secret(self):
        self.start(f'options = {{ "alloc_dir.users" = "{STRANGER}" }}')
        home = self.run_web(jailed(f"echo said; {FOREVER}", KEY), task(FOREVER, KEY))
        written(home / "alloc/logs/jailed.stdout.0")
        self.assertEqual(as_user(STRANGER, f"cat {home}/alloc/logs/jailed.stdout.0; ls {home}/*/secrets/key"), "said\n")
        self.assertEqual(self.inside("jailed", "cat /secrets/key"), "sesame")

    def test_a_command_among_them_is_made_executable(self):
        self.start()
        tasks = [block(f'task "{driver}"', f'driver = "{driver}"', block("config", 'command = "secrets/run"'),
                       template("secrets/run", "#!/bin/sh")) for driver in ("exec", "raw_exec")]
        submit(self.agent, "once", group(NO_RESTART, NO_RESCHEDULE, *tasks), kind="batch")
        ended(self.agent, "once")

    def test_the_folder_has_the_size_that_the_job_gives(self):
        self.start()
        small = task(FOREVER).replace("cpu = 10", "cpu = 10\nsecrets = 2")
        self.run_web(small)
        self.assertEqual(self.inside("t", "head -c 1500000 /dev/zero > secrets/a && echo fits"), "fits")
        self.assertIn("No space left", self.inside("t", "head -c 1500000 /dev/zero > secrets/b"))

    def test_after_a_reboot_they_come_back_and_nothing_else_is_fetched_again(self):
        self.cluster.env["no_proxy"] = HOST
        self.start()
        site = http.server.ThreadingHTTPServer(
            (HOST, 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(self.cluster.dir)))
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        self.addCleanup(site.server_close)
        self.addCleanup(site.shutdown)
        self.cluster.write("cert", "fetched\n")
        source = f'source = "http://{HOST}:{site.server_port}/cert"'
        self.agent.cli("var", "put", "nomad/jobs/web", "word=first")
        out = self.cluster.dir / "out"
        script = ("echo $(stat -f -c %T secrets) $WORD $(cat secrets/once secrets/cert local/cert) $(ls secrets)"
                  f">> {out}; echo changed > local/cert; {FOREVER}")
        home = self.run_web(task(
            script, template("secrets/env", 'WORD={{ (nomadVar "nomad/jobs/web").word }}', "env = true"),
            template("secrets/once", "once", "once = true"), block("identity", "file = true"),
            block("artifact", source, 'destination = "secrets/"'), block("artifact", source),
            block("artifact", source, 'destination = "local/../secrets/more"')))
        self.assertEqual(written(out), ["tmpfs first once fetched fetched api.sock cert env more nomad_token once"])
        until("it has changed its file", lambda: (home / "t/local/cert").read_text() == "changed\n")

        self.agent.kill()
        kill_all(descendants())
        until("all have ended", lambda: not any(map(alive, descendants())))
        for mount in mounts_below(home):
            subprocess.run(["umount", mount], check=True)
        self.assertEqual(os.listdir(home / "t/secrets"), [])
        self.agent.start()
        self.assertEqual(written(out, 2)[1], "tmpfs first once fetched changed api.sock cert env more nomad_token once")

    def test_a_new_agent_leaves_them_as_they_are(self):
        self.start()
        home = self.run_web(task(FOREVER, KEY))
        self.inside("t", "echo own > secrets/mine")
        self.agent.stop()
        self.agent.start()
        self.agent.wait_for("it restarts the task", lambda: self.agent.api(
            f"/v1/client/allocation/{self.alloc['ID']}/restart", {}) == {})
        until("it runs again", lambda: events(self.agent, self.alloc).count("Started:") == 2)
        self.assertEqual(self.inside("t", "cat secrets/key secrets/mine"), "sesame\nown")
        self.assertEqual(mounts_below(home), [str(home / "t/secrets")])

    def test_an_agent_with_a_mount_namespace_of_its_own_finds_them_again(self):
        self.cluster.launcher = ["unshare", "--mount", "--propagation=slave"]
        self.start()
        self.agent.cli("var", "put", "nomad/jobs/web", "word=first")
        word = template("secrets/word", '{{ (nomadVar "nomad/jobs/web").word }}', 'change_mode = "noop"')
        script = ("echo own >> secrets/mine; for word in second third; do "
                  f"until grep -x $word secrets/word; do sleep 0.05; done; done; {FOREVER}")
        home = self.run_web(jailed(script, word), task(script, word))
        for count, word in enumerate(("second", "third"), 1):
            self.agent.stop()
            self.agent.start()
            self.agent.wait_for("it leads", lambda: self.agent.api("/v1/status/leader"))
            self.agent.cli("var", "put", "-force", "nomad/jobs/web", f"word={word}")
            for name in ("jailed", "t"):
                self.assertEqual(written(home / f"alloc/logs/{name}.stdout.0", count)[-1], word)
        self.assertEqual(self.inside("t", "cat secrets/mine"), "own")

    def test_those_that_an_earlier_release_left_on_the_disk_stay_in_use_and_become_private(self):
        self.start()
        home = self.run_web(jailed(FOREVER, name="empty"), task(FOREVER, KEY))
        self.agent.stop()
        for mount in mounts_below(home):
            subprocess.run(["umount", mount], check=True)
            os.chmod(mount, 0o777)
        (home / "t/secrets/key").write_text("on disk")
        home.chmod(0o755)
        assert as_user(STRANGER, f"cat {home}/t/secrets/key") == "on disk"
        self.agent.start()
        until("it is private", lambda: not as_user(STRANGER, f"cat {home}/t/secrets/key"))
        self.assertEqual(self.inside("t", "cat secrets/key"), "on disk")
        until("the last task's is set up", lambda: (home / "t/secrets").stat().st_mode & 0o777 == 0o700)
        self.assertEqual(mounts_below(home), [])
        self.agent.cli("job", "stop", "-detach", "web")
        until("it is wiped", lambda: not os.listdir(home / "t/secrets"))

    def test_those_of_an_allocation_that_the_node_has_forgotten_are_wiped(self):
        self.start('gc_interval = "100ms"')
        home = self.run_web(task(FOREVER, KEY))
        self.agent.stop()
        for state in ("client", "server"):
            shutil.rmtree(self.agent.data_dir / state)
        self.agent.start()
        until("nothing is mounted", lambda: not mounts_below(home))
        self.assertEqual(os.listdir(home / "t/secrets"), [])

    def test_an_agent_that_cannot_mount_keeps_them_private_and_wipes_them(self):
        if os.geteuid() == 0:
            self.cluster.launcher = ["setpriv", "--bounding-set=-sys_admin"]
        self.agent = self.cluster.single()
        go = self.cluster.dir / "go"
        script = f"cd secrets; mkdir a; touch a/b; chmod 500 a; until [ -e {go} ]; do sleep 0.05; done; false"
        submit(self.agent, "web", group(NO_RESTART, NO_RESCHEDULE, task(script, KEY)), kind="batch")
        [alloc] = running(self.agent, "web")
        home = self.agent.data_dir / "alloc" / alloc["ID"]
        assert (home / "t/secrets/key").exists() and not mounts_below(home)
        self.assertEqual([oct(path.stat().st_mode & 0o7777) for path in (home, home / "t/secrets")], ["0o700"] * 2)
        go.touch()
        ended(self.agent, "web", "failed")
        until("they are wiped", lambda: not os.listdir(home / "t/secrets"))

    def test_an_exec_task_has_little_of_the_agents_environment_by_any_way(self):
        self.cluster.env.update(SHOP_LOGIN="for-the-agent", SITE_ZONE="north", LC_TIME="C")
        self.start('options = { "env.allowlist" = "SITE_*" }')
        self.run_web(jailed(FOREVER, template("local/seen", 'file={{ env "SHOP_LOGIN" }}'),
                            block("env", 'COPY = "${SHOP_LOGIN}"')))
        seen = self.inside("jailed", "env; cat local/seen").splitlines()
        assert not [line for line in seen if "for-the-agent" in line], seen
        self.assertLessEqual({"SITE_ZONE=north", "LC_TIME=C", f"PATH={os.environ['PATH']}", "file="}, set(seen))

    def test_a_task_does_not_have_the_agents_oom_score(self):
        self.cluster.launcher = ["choom", "-n", "700", "--"]
        self.agent = self.cluster.single()
        out = self.cluster.dir / "out"
        submit(self.agent, "j", group(task(f"cat /proc/self/oom_score_adj > {out}")), kind="batch")
        self.assertEqual(written(out), ["0"])
        self.assertEqual(Path(f"/proc/{self.agent.process.pid}/oom_score_adj").read_text(), "700\n")
