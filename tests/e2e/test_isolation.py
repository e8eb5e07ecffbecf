"""Plugins in helper processes that misbehave, and reloading plugins under running tasks."""

import json
import signal
from pathlib import Path

from harness import ClusterTest, descendants, is_ready, until
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, QUICK_HEARTBEATS, alive, block, build_sample, ended,
                     exit_codes, group, http_status, ids, lines_of, processes_named, running, stays, submit, task,
                     task_state, written)


def sampled(script):
    return block('task "t"', 'driver = "sample"', block("config", f"script = {json.dumps(script)}"))


def helpers():
    return processes_named("orch-plugin-host")


class SampleTest(ClusterTest):
    def setUp(self):
        super().setUp()
        build_sample(self.cluster, "sample")
        self.engine, self.pids, self.go = (self.cluster.dir / name for name in ("engine", "pids", "go"))
        self.engine.touch()
        self.sample = block('plugin "sample"', block("config", f'engine = "{self.engine}"'))
        self.agent = self.cluster.single(QUICK_HEARTBEATS, top=f'plugin_dir = "{self.cluster.dir}"\n{self.sample}')
        submit(self.agent, "long", group(NO_RESTART, NO_RESCHEDULE, sampled(
            f"echo $$ >> {self.pids}; until [ -e {self.go} ]; do sleep 0.1; done; exit 42")), kind="batch")
        [self.alloc] = running(self.agent, "long")
        written(self.pids)

    def plugin(self, name="sample"):
        return next(each for each in self.agent.api("/v1/agent/plugins") if each["Name"] == name)

    def fault(self, name):
        return self.engine.with_suffix(f".{name}")

    def ask_for_usage(self):
        return http_status(self.agent, f"/v1/client/allocation/{self.alloc['ID']}/stats")

    def assert_the_task_ends_by_itself(self):
        assert ids(running(self.agent, "long")) == {self.alloc["ID"]} and alive(int(lines_of(self.pids)[0]))
        self.go.touch()
        assert exit_codes(task_state(self.agent, ended(self.agent, "long", "failed")[0])) == [42]
        assert len(lines_of(self.pids)) == 1


class Isolation(SampleTest):
    def test_a_helper_that_crashes_exits_or_talks_nonsense_is_replaced_under_its_tasks(self):
        submit(self.agent, "everywhere", group(sampled(FOREVER)), kind="system")
        everywhere = running(self.agent, "everywhere")
        assert self.plugin()["Isolation"] == "process" and "sample.so" not in Path(
            f"/proc/{self.agent.process.pid}/maps").read_text()
        for fault, words in (("crash", "of SIGSEGV"), ("exit", "exited with status 9"), ("nonsense", "no message")):
            [before] = helpers()
            self.fault(fault).touch()
            self.ask_for_usage()
            self.fault(fault).unlink()
            until("the log says why", lambda: words in self.agent.log.read_text())
            until("another helper serves", lambda: self.ask_for_usage() == 200 and self.plugin()["Healthy"])
            assert helpers() != [before] and len(helpers()) == 1
        assert ids(running(self.agent, "everywhere")) == ids(everywhere)
        self.assert_the_task_ends_by_itself()

    def test_while_it_stays_down_the_rest_carries_on_and_no_exit_status_is_lost(self):
        self.fault("unloadable").touch()
        self.fault("crash").touch()
        self.ask_for_usage()
        until("it is shown", lambda: "while it was being loaded" in self.plugin()["Error"])
        assert not self.plugin()["Healthy"] and self.plugin("memory")["Healthy"]
        submit(self.agent, "other", group(task("true")), kind="batch")
        ended(self.agent, "other")
        self.go.touch()
        until("the task ends", lambda: not alive(int(lines_of(self.pids)[0])))

        self.fault("unloadable").unlink()
        assert exit_codes(task_state(self.agent, ended(self.agent, "long", "failed")[0])) == [42]

    def test_a_helper_that_hangs_is_killed_while_heartbeats_go_on(self):
        self.fault("hang").touch()
        self.fault("exit").touch()
        self.ask_for_usage()  # Its successor is probed at once.

        def is_killed():
            assert is_ready(self.agent, self.agent)
            return "hung in probe, and was killed" in self.agent.log.read_text()

        until("it is killed", is_killed, step=0.2)
        assert not self.plugin()["Healthy"]
        self.fault("hang").unlink()
        until("it is healthy again", lambda: self.plugin()["Healthy"])
        self.assert_the_task_ends_by_itself()

    def test_a_helper_ends_with_its_agent_and_the_next_takes_up_the_task(self):
        self.agent.kill()
        until("the helper is gone", lambda: not helpers())
        self.agent.start()
        until("the task is measured again", lambda: self.ask_for_usage() == 200)
        self.assert_the_task_ends_by_itself()


class Reload(SampleTest):
    def reload(self, old="", new="", outcome="plugins reloaded"):
        before = self.agent.log.read_text().count(outcome)
        text = self.agent.config.read_text()
        assert old in text
        self.agent.config.write_text(text.replace(old, new, 1))
        self.agent.process.send_signal(signal.SIGHUP)
        self.agent.wait_for(outcome, lambda: self.agent.log.read_text().count(outcome) > before)

    def test_an_isolated_plugin_is_upgraded_and_an_unchanged_one_is_left(self):
        [first] = helpers()
        self.reload()
        assert helpers() == [first]
        build_sample(self.cluster, "sample", '-DVERSION="4.0"')
        self.reload()
        assert self.plugin()["Version"] == "4.0"
        until("the old helper ends", lambda: first not in helpers() and len(helpers()) == 1)
        self.assert_the_task_ends_by_itself()

    def test_a_bad_configuration_leaves_the_old_one_in_force(self):
        refused, [first] = "old configuration stays in force", helpers()
        self.reload("engine =", "engin =", refused)
        assert 'did you mean "engine"' in self.agent.log.read_text()
        self.reload("engin =", "{{{ =", refused)
        assert self.plugin()["Healthy"] and helpers() == [first]
        self.assert_the_task_ends_by_itself()

    def test_a_disabled_driver_keeps_its_tasks_and_takes_no_more_until_it_is_enabled(self):
        self.reload('plugin "sample" {', 'plugin "sample" {\nenabled = false')
        until("the node no longer offers it", lambda: "sample" not in self.agent.api(
            f"/v1/node/{self.alloc['NodeID']}")["Drivers"])
        submit(self.agent, "later", group(sampled("true")), kind="batch")
        self.assert_the_task_ends_by_itself()
        assert not self.agent.allocs("later")
        self.reload("enabled = false", "")
        ended(self.agent, "later")

    def test_a_bundled_driver_is_reconfigured_and_moved_out_and_back_under_its_task(self):
        submit(self.agent, "web", group(NO_RESTART, task(FOREVER, block("env", 'SECRET = "s"', 'COLOUR = "teal"'))))
        [web] = running(self.agent, "web")

        def seen():
            script = "echo $SECRET $COLOUR; cat"
            return self.agent.cli("alloc", "exec", web["ID"], "sh", "-c", script, stdin="in").split()

        assert seen() == ["s", "teal", "in"]
        old = 'plugin "raw_exec" {\n  config {'
        new = 'plugin "raw_exec" {\nisolation = "process"\nconfig {\ndenied_envvars = ["SECRET"]'
        self.reload(old, new)
        assert self.plugin("raw_exec")["Isolation"] == "process" and seen() == ["teal", "in"]
        self.reload(new, old)
        assert seen() == ["s", "teal", "in"] and ids(running(self.agent, "web")) == {web["ID"]}
        self.agent.cli("job", "stop", "-detach", "web")
        ended(self.agent, "web")
        until("its shim is reaped", lambda: all(map(alive, descendants())))

    def test_work_that_waits_for_a_quota_policy_starts_when_it_is_switched_on(self):
        spec = block("limit", 'region = "global"', block("region_limit", "cpu = 5000"))
        self.agent.cli("quota", "apply", self.cluster.write("quota.hcl", f'name = "q"\n{spec}'))
        self.reload(self.sample, self.sample + block('plugin "limits"', "enabled = false"))
        self.agent.cli("namespace", "apply", "-quota", "q", "default")
        submit(self.agent, "held", group(task("true")), kind="batch")
        stays("it waits for a policy", lambda: not self.agent.allocs("held"), 0.5)
        self.reload("enabled = false", "")
        ended(self.agent, "held")
