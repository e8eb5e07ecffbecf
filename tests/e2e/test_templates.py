"""Templates: what they may read, how their files change, and what a task is told."""

import os
import signal
from pathlib import Path

from harness import ClusterTest, require, until
from servers import ServersTest
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, block, ended, events, group, job_file, lines_of, running,
                     stays, submit, task, task_state, template, written)

AT_ONCE = 'splay = "0s"'
NOOP = 'change_mode = "noop"'
LEVEL = '{{ with nomadVar "nomad/jobs/web" }}{{ .level }}{{ end }}'


def put(agent, path, *items):
    agent.cli("var", "put", "-force", path, *items)


def folder(agent, alloc, name="t"):
    return agent.data_dir / "alloc" / alloc["ID"] / name


def await_lines(path, *lines):
    until(f"{path.name} has {lines}", lambda: tuple(lines_of(path)) == lines)


def await_event(agent, alloc, text, name="t"):
    until(f"an event says {text}", lambda: text in events(agent, alloc, name))


def failure_of(agent, name, *lines):
    submit(agent, name, group(NO_RESTART, NO_RESCHEDULE, *lines), kind="batch")
    return events(agent, ended(agent, name, "failed")[0])


class Rendering(ClusterTest):
    def test_files_and_variables_are_there_before_the_start(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        put(agent, "nomad/jobs/web/g/t", 'password=a "b"\n#<c>')
        secret = 'PASSWORD={{ (nomadVar "nomad/jobs/web/g/t").password | toJSON }}\nWHO=template'
        submit(agent, "web", group(
            task('echo \'[[ env "NOMAD_TASK_NAME" ]] {{ kept }}\' > ../alloc/in.tpl',
                 block("lifecycle", 'hook = "prestart"'), name="first"),
            task(f'(cat local/a/b ../alloc/copy; echo "$PASSWORD" ${{WHO}} $DERIVED; stat -c %a secrets/env) > {out}',
                 block("env", 'WHO = "env"', 'DERIVED = "${WHO}-too"'),
                 block("template", 'source = "${NOMAD_ALLOC_DIR}/in.tpl"', 'destination = "local/a/b"',
                       'left_delimiter = "[["', 'right_delimiter = "]]"'),
                 template("${NOMAD_ALLOC_DIR}/copy", '{{ file "local/a/b" | trimSpace | toUpper }}'),
                 template("${NOMAD_SECRETS_DIR}/env", secret, "env = true", 'perms = "400"'))), kind="batch")
        ended(agent, "web")
        self.assertEqual(lines_of(out), ["t {{ kept }}", "T {{ KEPT }}", 'a "b"', "#<c> template template-too", "400"])

    def test_nomads_functions_take_a_region_and_name_a_node_by_its_id(self):
        agent = self.cluster.single(top='region = "north"\n')
        put(agent, "nomad/jobs/web", "level=info")
        submit(agent, "api", group(task(FOREVER, block("service", 'name = "api"', 'tags = ["c", "a", "b"]'))))
        until("it is registered", lambda: agent.api("/v1/service/api"))
        submit(agent, "web", group(task(FOREVER, template("local/f", """
            {{ range nomadService "api@north" }}{{ .Node }} {{ .NodeName }} {{ .Tags | join "," }}{{ end }}
            {{ range service "api@dc1|any" }}{{ .Node }}{{ end }} {{ nomadService "api@dc2" | len }}
            {{ (nomadVar "nomad/jobs/web@default.north").level }} {{ nomadVarList "nomad@default.north" | len }}"""))))
        [alloc] = running(agent, "web")
        self.assertEqual((folder(agent, alloc) / "local/f").read_text().split(),
                         [alloc["NodeID"], agent.name, "a,b,c", agent.name, "0", "info", "1"])
        self.assertIn('"south" is not this cluster\'s region',
                      failure_of(agent, "far", task("true", template("local/f", '{{ nomadVar "a@default.south" }}'))))

    def test_a_file_gets_its_owner(self):
        require(os.geteuid() == 0, "only root can give a file away")
        agent = self.cluster.single()
        submit(agent, "web", group(task("true", template("local/f", "x", "uid = 1234", "gid = 4321"))), kind="batch")
        found = (folder(agent, ended(agent, "web")[0]) / "local/f").stat()
        self.assertEqual((found.st_uid, found.st_gid), (1234, 4321))

    def test_a_task_reads_only_what_is_its_own_or_shared(self):
        agent = self.cluster.single(server='shared_variables = ["team/*"]')
        agent.cli("namespace", "apply", "other")
        own = ["consul/a", "nomad/jobs", "nomad/jobs/web", "nomad/jobs/web/g", "nomad/jobs/web/g/t", "team/tls"]
        for path in own + ["nomad/jobs/web2", "nomad/jobs/web/g/u", "nomad/jobs/web/h", "private"]:
            put(agent, path, "k=hunter2")
        put(agent, "consul/a/b", "value=whole")
        agent.cli("var", "put", "-namespace", "other", "nomad/jobs/web", "k=hunter2")
        submit(agent, "web", group(task(
            FOREVER,
            template("local/list", "{{ range nomadVarList }}{{ .Path }} {{ end }}"),
            template("local/keys", '{{ key "a/b" }} {{ keyExists "private/k" }} {{ keyExists "nomad/jobs/web2/k" }} '
                                   '{{ range tree "a" }}{{ .Key }},{{ end }} {{ tree "nomad/jobs/web2" | len }}'),
            template("local/theirs", '{{ nomadVar "private" }}{{ nomadVar "nomad/jobs/web@other" }}{{ key "x/y" }}'))))
        [alloc] = until("it is placed", lambda: agent.allocs("web"))
        await_event(agent, alloc, "the variable private (which the task may not read")
        await_event(agent, alloc, "the variable nomad/jobs/web@other (which the task may not read")
        await_event(agent, alloc, 'the key x/y (the item "y" of the variable consul/x)')
        local = folder(agent, alloc) / "local"
        self.assertEqual((local / "list").read_text().split(), sorted(own + ["consul/a/b"]))
        self.assertEqual(lines_of(local / "keys"), ["whole false false b,k, 0"])
        self.assertFalse((local / "theirs").exists())
        agent.cli("job", "stop", "-detach", "web")
        ended(agent, "web")

    def test_a_dispatched_job_reads_its_parents_path_even_as_it_stops(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        put(agent, "nomad/jobs/web", "level=a")
        last = task(f"cat local/f > {out}", template("local/f", LEVEL), block("lifecycle", 'hook = "poststop"'),
                    name="last")
        submit(agent, "web", block("parameterized"), group(task(FOREVER), last), kind="batch")
        child = agent.api("/v1/job/web/dispatch", {})["DispatchedJobID"]
        until("it runs", lambda: [each for each in agent.api("/v1/allocations") if each["ClientStatus"] == "running"])
        agent.cli("job", "stop", "-detach", child)
        self.assertEqual(written(out), ["a"])

    def test_paths_and_links_do_not_lead_out(self):
        agent, outside = self.cluster.single(), self.cluster.dir / "outside"
        outside.mkdir()
        (outside / "secret").write_text("hunter2")
        plant = task(f"ln -s {outside} ../t/local/link", block("lifecycle", 'hook = "prestart"'), name="plant")
        attempts = [template("local/f", '{{ file "local/link/secret" }}'), template("local/link/new", "x"),
                    template("local/f", '{{ file "../plant/secrets/x" }}'),
                    block("template", 'source = "local/link/secret"', 'destination = "local/f"')]
        for number, attempt in enumerate(attempts):
            self.assertIn("leads out", failure_of(agent, f"job{number}", plant, task("true", attempt)))
        self.assertEqual(os.listdir(outside), ["secret"])

    def test_a_runaway_template_fails_its_task_and_not_the_agent(self):
        agent = self.cluster.single()
        runaways = {'{{ define "a" }}{{ (executeTemplate "a") }}{{ end }}{{ template "a" }}': "deep",
                    '{{ range 9999 }}{{ sprig_repeat 9999 "xxxxxxxx" }}{{ end }}': "larger than 8 MiB"}
        for number, (data, limit) in enumerate(runaways.items()):
            self.assertIn(limit, failure_of(agent, f"job{number}", task("true", template("local/f", data))))

    def test_validation_refuses_what_a_submission_only_warns_of(self):
        agent = self.cluster.single()
        broken = task("true", template("local/f", "fine\n{{ noSuch }}"))
        path = job_file(self.cluster, "web", group(broken), kind="batch")
        message = 'line 2: the function "noSuch" is not defined'
        self.assertIn(message, self.cluster.cli("job", "validate", path, status=1))
        parsed = agent.api("/v1/jobs/parse", {"JobHCL": Path(path).read_text()})
        self.assertIn(message, agent.api("/v1/validate/job", {"Job": parsed})["Error"])
        self.assertRegex(agent.api("/v1/job/web/plan", {"Job": parsed})["Warnings"], f"WILL FAIL.*{message}")
        self.assertIn(message, failure_of(agent, "web", broken))
        path = job_file(self.cluster, "open", group(task("true", template("local/f", "{{ noSuch }}\n{{ if 1 }}"))))
        self.assertIn('line 2: this "if" has no "end"', agent.cli("job", "run", path, status=1))
        for line, complaint in (('perms = "4755"', "octal"),
                                ('change_mode = "signal"\nchange_signal = "NO"', "not a signal"),
                                ('change_mode = "script"', "change_script"), ('source = "x"', "both")):
            path = job_file(self.cluster, "bad", group(task("true", template("local/f", "x", line))))
            self.assertIn(complaint, self.cluster.cli("job", "validate", path, status=1))


class Changing(ClusterTest):
    def test_a_failed_render_keeps_the_last_good_file(self):
        agent = self.cluster.single()
        put(agent, "nomad/jobs/web", "level=1")
        data = '{{ (nomadVar "nomad/jobs/web").level | parseInt }}'
        submit(agent, "web", group(task(FOREVER, template("local/f", data, NOOP, "error_on_missing_key = true"))))
        [alloc] = running(agent, "web")
        path = folder(agent, alloc) / "local/f"
        with path.open() as reader:
            for item, complaint in (("level=x", "not a whole number"), ("other=2", 'no entry for the key "level"')):
                put(agent, "nomad/jobs/web", item)
                await_event(agent, alloc, complaint)
            agent.cli("var", "purge", "nomad/jobs/web")
            await_event(agent, alloc, "keeps its last content, since it waits for the variable nomad/jobs/web")
            self.assertEqual(lines_of(path), ["1"])
            put(agent, "nomad/jobs/web", "level=2")
            await_lines(path, "2")
            self.assertEqual(reader.read(), "1\n")

    def test_each_change_mode_does_its_part(self):
        agent, out = self.cluster.single(), self.cluster.dir
        put(agent, "nomad/jobs/web", "level=a")
        hangup = ('change_mode = "signal"', AT_ONCE)

        def script(text, *lines):
            return template("local/f", LEVEL, 'change_mode = "script"', AT_ONCE,
                            block("change_script", 'command = "/bin/sh"', f'args = ["-c", "{text}"]', *lines))

        submit(agent, "web", group(
            NO_RESTART,
            task(f"echo $L >> {out}/restart; {FOREVER}",
                 template("local/f", "L=" + LEVEL, "env = true", 'splay = "50ms"'), name="restart"),
            task(f"trap 'echo $(cat local/f local/g) >> {out}/signal' HUP; echo up >> {out}/signal; {IDLE}",
                 template("local/f", LEVEL, *hangup), template("local/g", LEVEL, *hangup), name="signal"),
            task(FOREVER, script(f"cat local/f >> {out}/script"), name="script"),
            task(FOREVER, script("sleep 600", 'timeout = "100ms"'), name="slow"),
            task(FOREVER, template("local/f", LEVEL, "once = true", AT_ONCE), name="once")))
        [alloc] = running(agent, "web")
        until("all have started", lambda: all(task_state(agent, alloc, name)["State"] == "running"
                                              for name in ("restart", "signal", "script", "slow", "once")))
        written(out / "signal"), written(out / "restart")
        put(agent, "nomad/jobs/web", "level=b")
        await_lines(out / "restart", "a", "b")
        await_lines(out / "signal", "up", "b b")
        await_lines(out / "script", "b")
        await_event(agent, alloc, "its script /bin/sh failed", "slow")
        self.assertEqual(lines_of(folder(agent, alloc, "once") / "local/f"), ["a"])
        self.assertEqual(task_state(agent, alloc, "slow")["State"], "running")

        put(agent, "nomad/jobs/frail", "level=a")
        frail = script("echo no good; exit 3", "fail_on_error = true").replace("jobs/web", "jobs/frail")
        submit(agent, "frail", group(NO_RESCHEDULE, task(FOREVER, frail)))
        running(agent, "frail")
        put(agent, "nomad/jobs/frail", "level=b")
        self.assertIn("no good", events(agent, ended(agent, "frail", "failed")[0]))

    def test_wait_holds_a_change_back(self):
        agent = self.cluster.single()
        put(agent, "nomad/jobs/web", "level=a")
        submit(agent, "web", group(task(
            FOREVER, template("local/held", LEVEL, NOOP, block("wait", 'min = "1h"')),
            template("local/soon", LEVEL, NOOP, block("wait", 'min = "100ms"', 'max = "1s"')))))
        local = folder(agent, running(agent, "web")[0]) / "local"
        put(agent, "nomad/jobs/web", "level=b")
        await_lines(local / "soon", "b")
        self.assertEqual(lines_of(local / "held"), ["a"])

    def test_a_new_template_replaces_the_task(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        for count, text in enumerate(("one", "two"), 1):
            submit(agent, "web", group(task(f"cat local/f >> {out}; {FOREVER}", template("local/f", text))))
            self.assertEqual(written(out, count)[-1], text)

    def test_consuls_service_lists_only_healthy_instances(self):
        agent, well = self.cluster.single(), self.cluster.dir / "well"
        data = '{{ nomadService "api" | len }} {{ range service "v1.api" }}{{ .Name }}{{ end }} {{ len services }}'
        submit(agent, "proxy", group(task(FOREVER, template("local/f", data, NOOP))))
        path = folder(agent, running(agent, "proxy")[0]) / "local/f"
        self.assertEqual(lines_of(path), ["0  0"])
        check = block("check", 'type = "script"', 'command = "/bin/sh"', f'args = ["-c", "test -e {well} || exit 2"]',
                      'interval = "1s"', 'timeout = "30s"')
        submit(agent, "api", group(task(FOREVER, block("service", 'name = "api"', 'tags = ["v1"]', check))))
        await_lines(path, "1  1")
        well.touch()
        await_lines(path, "1 api 1")
        agent.cli("job", "stop", "-detach", "api")
        await_lines(path, "0  0")


class Surviving(ServersTest):
    def test_a_new_agent_restarts_a_task_only_for_a_real_change(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = self.cluster.client([server])
        put(server, "nomad/jobs/web", "level=a")
        put(server, "consul", "probe=1")
        submit(server, "web", group(task(
            f"echo $L >> {out}; echo edited >> local/chance; {FOREVER}",
            template("local/env", "L=" + LEVEL, "env = true", AT_ONCE),
            template("local/chance", "{{ sprig_uuidv4 }}", AT_ONCE),
            template("local/probe", '{{ key "probe" }}', NOOP))))
        [alloc] = running(server, "web")
        written(out)
        client.kill()
        put(server, "consul", "probe=2")
        client.start()
        await_lines(folder(client, alloc) / "local/probe", "2")
        until("exec has the variable", lambda: server.cli(
            "alloc", "exec", alloc["ID"], "/bin/sh", "-c", "echo $L", status=None) == "a\n", step=0.2)
        stays("it is not restarted", lambda: task_state(server, alloc)["Restarts"] == 0, 0.5)

        client.kill()
        put(server, "nomad/jobs/web", "level=b")
        client.start()
        await_lines(out, "a", "b")

    def test_a_restarted_task_gets_back_a_file_that_is_gone_or_damaged(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = self.cluster.client([server])
        submit(server, "web", group(block("restart", 'delay = "10ms"'), task(
            f"echo $$ $(cat local/f) >> {out}; {FOREVER}", template("local/f", "whole"))))
        [alloc] = running(server, "web")
        path = folder(client, alloc) / "local/f"
        written(out)
        path.unlink()
        server.cli("alloc", "restart", alloc["ID"])
        pid = written(out, 2)[1].split()[0]
        until("it runs", lambda: task_state(server, alloc)["State"] == "running")
        client.kill()
        path.write_text("wh")
        os.kill(int(pid), signal.SIGKILL)
        client.start()
        self.assertEqual([line.split()[1] for line in written(out, 3)], ["whole"] * 3)
        self.assertEqual(os.listdir(path.parent), ["f"])

    def test_render_templates_renders_anew_at_each_restart(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        submit(agent, "web", group(NO_RESCHEDULE, *(task(
            f"cat local/f >> {out}.{anew}; exit 1", template("local/f", "{{ sprig_uuidv4 }}"),
            block("restart", "attempts = 2", 'delay = "10ms"', 'mode = "delay"', f"render_templates = {anew}"),
            name=anew) for anew in ("true", "false"))))
        self.assertEqual([len(set(written(out.with_suffix(anew), 3))) for anew in (".true", ".false")], [3, 1])

    def test_changes_come_from_a_new_leader(self):
        leader, one, other = self.three()
        client = self.cluster.client([leader, one, other])
        put(one, "nomad/jobs/web", "level=a")
        submit(one, "web", group(task(FOREVER, template("local/f", LEVEL, NOOP))))
        path = folder(client, running(one, "web")[0]) / "local/f"
        leader.kill()
        until("a write succeeds", lambda: one.api("/v1/var/nomad/jobs/web", {"Items": {"level": "b"}}))
        await_lines(path, "b")
