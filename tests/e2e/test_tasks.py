"""The life of a task on its node."""

import os
import pwd
import time

from harness import ClusterTest, require, until
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, alive, block, ended, events, exit_codes, group, ids,
                     lines_of, running, stays, submit, task, task_state, written)


def lifecycle(hook, sidecar=False):
    return block("lifecycle", f'hook = "{hook}"', f"sidecar = {str(sidecar).lower()}")


class Tasks(ClusterTest):
    def test_environment_and_interpolation(self):
        cluster = self.cluster
        agent = cluster.single(client=block("meta", 'rack = "r7"'))
        out = cluster.dir / "out"
        submit(
            agent, "show", block("meta", 'level = "job"', 'team = "ops"'),
            group(block("meta", 'level = "group"'), task(
                f"env > {out}; echo ARG=${{meta.rack}}-${{NOMAD_ALLOC_INDEX}} >> {out}; echo CWD=$(pwd -P) >> {out}",
                block("meta", 'level = "task"'),
                block("env", 'WHERE = "${node.unique.name}/${node.datacenter}/${attr.kernel.name}"',
                      'WHO = "${NOMAD_JOB_NAME}-${NOMAD_META_team}"', 'ODD = "a b=c \\"d\\" é"'),
                cpu=25, memory=48)),
            kind="batch",
        )
        [alloc] = ended(agent, "show")
        seen = dict(line.split("=", 1) for line in lines_of(out) if "=" in line)
        home = agent.data_dir / "alloc" / alloc["ID"]
        expected = {
            "NOMAD_ALLOC_ID": alloc["ID"], "NOMAD_SHORT_ALLOC_ID": alloc["ID"][:8], "NOMAD_ALLOC_NAME": "show.g[0]",
            "NOMAD_ALLOC_INDEX": "0", "NOMAD_JOB_ID": "show", "NOMAD_GROUP_NAME": "g", "NOMAD_TASK_NAME": "t",
            "NOMAD_DC": "dc1", "NOMAD_REGION": "global", "NOMAD_NAMESPACE": "default",
            "NOMAD_CPU_LIMIT": "25", "NOMAD_MEMORY_LIMIT": "48", "NOMAD_META_level": "task", "NOMAD_META_team": "ops",
            "NOMAD_ALLOC_DIR": f"{home}/alloc", "NOMAD_TASK_DIR": f"{home}/t/local",
            "NOMAD_SECRETS_DIR": f"{home}/t/secrets", "CWD": f"{home}/t",
            "WHERE": f"{agent.name}/dc1/linux", "WHO": "show-ops", "ODD": 'a b=c "d" é', "ARG": "r7-0",
        }
        assert {key: seen.get(key) for key in expected} == expected

    def test_restart_policy_retries_in_place_then_fails(self):
        cluster = self.cluster
        agent = cluster.single()
        out, tries = cluster.dir / "out", cluster.dir / "tries"
        policy = block("restart", "attempts = 2", 'delay = "1s"', 'interval = "10m"', 'mode = "fail"')
        submit(agent, "doomed", group(policy, NO_RESCHEDULE, task(f"date +%s.%N >> {out}; exit 3")), kind="batch")
        submit(agent, "lucky", group(policy, task(f"echo >> {tries}; [ $(wc -l < {tries}) = 2 ]")), kind="batch")
        submit(agent, "quitter", group(policy, NO_RESCHEDULE, task("exit 0")))

        state = task_state(agent, ended(agent, "doomed", "failed")[0])
        assert (state["State"], state["Failed"], state["Restarts"], exit_codes(state)) == ("dead", True, 2, [3, 3, 3])
        first, second, third = map(float, lines_of(out))
        assert second - first >= 1 and third - second >= 1
        assert exit_codes(task_state(agent, ended(agent, "lucky")[0])) == [1, 0]
        # A service is meant to keep running, so a clean exit counts against it too.
        assert exit_codes(task_state(agent, ended(agent, "quitter", "failed")[0])) == [0, 0, 0]
        assert len(agent.allocs("doomed")) == len(agent.allocs("lucky")) == 1

    def test_a_missing_command_is_explained(self):
        cluster = self.cluster
        agent = cluster.single()
        absent = block('task "t"', 'driver = "raw_exec"', block("config", 'command = "/no/such/program"'))
        submit(agent, "absent", group(NO_RESTART, NO_RESCHEDULE, absent), kind="batch")
        [alloc] = ended(agent, "absent", "failed")
        assert "/no/such/program" in agent.cli("alloc", "status", alloc["ID"][:8])

    def test_kill_signal_then_kill_timeout(self):
        cluster = self.cluster
        agent = cluster.single()
        pids, heard = cluster.dir / "pids", cluster.dir / "heard"
        polite = task(f"trap 'echo polite >> {heard}; exit 0' USR1; echo $$ >> {pids}; {IDLE}",
                      'kill_signal = "SIGUSR1"', 'kill_timeout = "25s"')
        stubborn = task(f"trap 'echo stubborn >> {heard}' TERM; sleep 600 & echo $! >> {pids}; "
                        f"echo $$ >> {pids}; {IDLE}",
                        'kill_signal = "SIGTERM"', 'kill_timeout = "2s"')
        for name, each, processes, at_least in (("polite", polite, 1, 0), ("stubborn", stubborn, 3, 2)):
            submit(agent, name, group(each))
            written(pids, processes)
            began = time.monotonic()
            agent.cli("job", "stop", "-detach", name)
            [alloc] = ended(agent, name)
            assert at_least <= time.monotonic() - began
            assert exit_codes(task_state(agent, alloc)) == [137 if at_least else 0]
            assert name in lines_of(heard)
            until("no process is left", lambda: not any(alive(int(pid)) for pid in lines_of(pids)), 5)

    def test_lifecycle_hooks_run_in_order(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        submit(agent, "staged", group(
            task(f"until grep -qs sidecar {out}; do sleep 0.1; done; "
                 f"echo ready > $NOMAD_ALLOC_DIR/data/flag; echo prestart >> {out}",
                 lifecycle("prestart"), name="init"),
            task(f"trap 'echo sidecar stops >> {out}; exit 0' INT TERM; echo sidecar >> {out}; {IDLE}",
                 lifecycle("prestart", sidecar=True), name="proxy"),
            task(f"echo main $(cat $NOMAD_ALLOC_DIR/data/flag) >> {out}; "
                 f"until grep -q poststart {out}; do sleep 0.1; done; echo main ends >> {out}", name="main"),
            task(f"until grep -q main {out}; do sleep 0.1; done; echo poststart >> {out}",
                 lifecycle("poststart"), name="announce"),
            task(f"echo poststop >> {out}", lifecycle("poststop"), name="clean"),
        ), kind="batch")
        ended(agent, "staged")
        order = written(out, 7)
        assert set(order[:2]) == {"sidecar", "prestart"} and order[2:5] == ["main ready", "poststart", "main ends"]
        assert set(order[5:]) == {"sidecar stops", "poststop"}

    def test_a_failed_prestart_keeps_the_main_task_from_running(self):
        cluster = self.cluster
        agent = cluster.single()
        out = cluster.dir / "out"
        submit(agent, "gated", group(
            NO_RESTART, NO_RESCHEDULE, task("exit 1", lifecycle("prestart"), name="init"), task(f"echo ran > {out}"),
        ), kind="batch")
        [alloc] = ended(agent, "gated", "failed")
        assert task_state(agent, alloc, "init")["Failed"]
        stays("the main task never ran", lambda: not out.exists(), 1)

    def test_the_leader_takes_the_others_with_it(self):
        cluster = self.cluster
        agent = cluster.single()
        pid = cluster.dir / "pid"
        submit(agent, "led", group(
            task(f"until [ -s {pid} ]; do sleep 0.1; done", "leader = true", name="main"),
            task(f"echo $$ > {pid}; {FOREVER}", name="shipper"),
        ), kind="batch")
        [alloc] = ended(agent, "led")
        state = task_state(agent, alloc, "shipper")
        assert (state["State"], state["Failed"]) == ("dead", False) and not alive(int(pid.read_text()))

    def test_logs_rotate_within_their_limit(self):
        cluster = self.cluster
        agent = cluster.single()
        limits = block("logs", "max_files = 2", "max_file_size = 1")
        submit(agent, "loud", group(task("seq 1 700000", limits)), kind="batch")
        [alloc] = ended(agent, "loud")
        folder = agent.data_dir / "alloc" / alloc["ID"] / "alloc" / "logs"
        until("old files are removed", lambda: sum(f.stat().st_size for f in folder.glob("t.stdout.*")) <= 2 << 20)
        kept = agent.cli("alloc", "logs", alloc["ID"][:8]).split()[1:]
        assert len(kept) > 100000 and kept == [str(n) for n in range(700001 - len(kept), 700001)]

    def test_a_task_gets_none_of_the_agents_tokens(self):
        self.cluster.env.update(NOMAD_TOKEN="private", ORCH_TOKEN="private", SHARED="public", UNWANTED_1="private")
        agent = self.cluster.single()
        submit(agent, "env", group(block('task "t"', 'driver = "raw_exec"', block(
            "config", 'command = "env"', 'denied_envvars = ["UNWANTED_*"]'))), kind="batch")
        [alloc] = ended(agent, "env")
        seen = agent.cli("alloc", "logs", alloc["ID"])
        assert "SHARED=public" in seen and "=private" not in seen

    def test_a_task_may_replace_another_users_file_in_the_shared_folder_but_not_redirect_the_logs(self):
        require(os.geteuid() == 0, "only root can run a task as another user")
        agent, elsewhere = self.cluster.single(), self.cluster.dir / "elsewhere"
        elsewhere.mkdir()
        swap = f"cd ../alloc; sed -i s/HOST/db/ out tmp/out; mv logs old; ln -s {elsewhere} logs"
        submit(agent, "edit", group(
            NO_RESTART, NO_RESCHEDULE,
            task("echo HOST | tee ../alloc/out ../alloc/tmp/out", lifecycle("prestart"), name="init"),
            task(swap, 'user = "nobody"'), task("echo said", lifecycle("poststop"), name="last")), kind="batch")
        until("it has ended", lambda: agent.api("/v1/job/edit")["Status"] == "dead")
        [alloc] = agent.allocs("edit")
        assert [agent.cli("alloc", "fs", alloc["ID"], path) for path in ("alloc/out", "alloc/tmp/out")] == ["db\n"] * 2
        assert not list(elsewhere.iterdir())

    def test_a_task_runs_as_its_user_and_can_use_its_folders(self):
        require(os.geteuid() == 0, "only root can run a task as another user")
        agent = self.cluster.single()
        script = "id -u > /dev/stdout; echo $USER > $NOMAD_SECRETS_DIR/a; cat secrets/a; touch ../alloc/data/b tmp/c"
        submit(agent, "guest", group(NO_RESTART, task(script, 'user = "nobody"')), kind="batch")
        submit(agent, "ghost", group(NO_RESCHEDULE, task("true", 'user = "no-such-user"')), kind="batch")
        [alloc] = ended(agent, "guest")
        assert agent.cli("alloc", "logs", alloc["ID"]).split() == [str(pwd.getpwnam("nobody").pw_uid), "nobody"]
        assert 'no user "no-such-user"' in events(agent, ended(agent, "ghost", "failed")[0])

    def test_a_user_that_the_operator_denies_runs_nothing(self):
        deny = block('plugin "raw_exec"', block("config", "enabled = true", f'denied_host_uids = "7,{os.geteuid()}"'))
        agent = self.cluster.single()
        agent.stop()
        agent.config.write_text(agent.config.read_text().partition('plugin "raw_exec"')[0] + deny)
        agent.start()
        agent.wait_for("it leads", lambda: agent.api("/v1/status/leader"))
        submit(agent, "denied", group(NO_RESCHEDULE, task("true")), kind="batch")
        assert "denied_host_uids keeps tasks" in events(agent, ended(agent, "denied", "failed")[0])

    def test_what_the_driver_cannot_do_fails_the_task_by_name(self):
        agent = self.cluster.single(client=block('host_volume "data"', f'path = "{self.cluster.dir}"'))
        volume = block('volume "v"', 'type = "host"', 'source = "data"')
        mount = block("volume_mount", 'volume = "v"', 'destination = "/data"')
        submit(agent, "mounted", group(NO_RESCHEDULE, volume, task("true", mount)), kind="batch")
        assert "raw_exec cannot mount volumes" in events(agent, ended(agent, "mounted", "failed")[0])

    def test_a_replacement_waits_for_its_predecessor_and_takes_over_its_sticky_disk(self):
        agent = self.cluster.single()
        out, go = self.cluster.dir / "out", self.cluster.dir / "go"

        def release(name):
            submit(agent, "db", group(block("ephemeral_disk", "sticky = true"), task(
                f"trap 'until [ -e {go} ]; do sleep 0.1; done; echo {name} >> local/a; exit' INT; "
                f"echo {name} >> ../alloc/data/b; echo $(cat local/a ../alloc/data/b) >> {out}; {IDLE}",
                'kill_timeout = "30s"')))

        release("old")
        written(out)
        release("new")
        until("it says that it waits", lambda: any(
            "Waiting for the allocation" in events(agent, each) for each in agent.allocs("db", "pending")))
        go.touch()
        assert written(out, 2) == ["old", "old old new"]

    def test_a_static_port_is_free_before_its_next_holder_starts(self):
        agent = self.cluster.single()
        out, go = self.cluster.dir / "out", self.cluster.dir / "go"
        port = block("network", 'port "http" { static = 8099 }')
        submit(agent, "first", group(port, task(
            f"trap 'until [ -e {go} ]; do sleep 0.1; done; echo gone >> {out}; exit' INT; echo first >> {out}; {IDLE}",
            'kill_timeout = "30s"')))
        written(out)
        agent.cli("job", "stop", "-detach", "first")
        submit(agent, "second", group(port, task(f"echo second $NOMAD_PORT_http >> {out}; {FOREVER}")))
        stays("the second waits", lambda: lines_of(out) == ["first"], 0.5)
        go.touch()
        assert written(out, 3) == ["first", "gone", "second 8099"]

    def test_a_shutdown_delay_comes_before_the_signal_unless_it_is_waived(self):
        agent = self.cluster.single()
        pid = self.cluster.dir / "pid"
        submit(agent, "slow", group(task(f"echo $$ > {pid}; {FOREVER}", 'shutdown_delay = "1h"')))
        submit(agent, "waived", group('shutdown_delay = "1h"', task(FOREVER)))
        [slow], [process] = running(agent, "slow"), written(pid)
        running(agent, "waived")
        agent.cli("job", "stop", "-detach", "slow")
        agent.cli("job", "stop", "-detach", "-no-shutdown-delay", "waived")
        ended(agent, "waived")
        until("the other lingers", lambda: "shutdown delay" in events(agent, slow))
        assert alive(int(process))

    def test_usage_covers_the_tasks_children(self):
        agent = self.cluster.single()
        submit(agent, "busy", group(task("(while :; do :; done) & wait")))
        [alloc] = running(agent, "busy")

        def usage():
            return agent.api(f"/v1/client/allocation/{alloc['ID']}/stats")["Tasks"]["t"]["ResourceUsage"]

        until("its CPU time shows", lambda: usage()["CpuStats"]["TotalTicks"] > 0)
        assert usage()["MemoryStats"]["RSS"] > 0 and usage()["MemoryStats"]["Measured"] == ["RSS"]
        host = agent.api("/v1/client/stats")
        assert host["Memory"]["Total"] > host["Memory"]["Used"] > 0 and host["CPU"] and host["AllocDirStats"]["Size"]


class Collection(ClusterTest):
    @staticmethod
    def folders(agent):
        return {each.name for each in (agent.data_dir / "alloc").iterdir()}

    def test_the_oldest_folders_go_beyond_gc_max_allocs_and_their_work_is_not_run_again(self):
        agent = self.cluster.client([self.cluster.server()], client="gc_max_allocs = 2\ngc_disk_usage_threshold = 100")
        out, allocs = self.cluster.dir / "out", []
        for name in "abcd":
            submit(agent, name, group(task(f"echo {name} >> {out}; mkdir -p local/x/y; chmod 500 local/x")),
                   kind="batch")
            allocs += ended(agent, name)
        until("two are left", lambda: self.folders(agent) == {each["ID"] for each in allocs[2:]})
        assert "collected" in agent.cli("alloc", "logs", allocs[0]["ID"], status=1)
        agent.kill()
        agent.start()
        until("the agent is back", lambda: agent.api("/v1/jobs"))
        submit(agent, "e", group(task(f"echo e >> {out}")), kind="batch")
        ended(agent, "e")
        assert lines_of(out) == list("abcde")

    def test_a_full_disk_costs_ended_allocations_their_folders_and_no_others(self):
        agent = self.cluster.single(client='gc_disk_usage_threshold = 0\ngc_interval = "100ms"')
        submit(agent, "web", group(task(FOREVER)))
        submit(agent, "done", group(task("true"), count=3), kind="batch")
        [web] = running(agent, "web")
        ended(agent, "done", count=3)
        until("only the service's is left", lambda: self.folders(agent) == {web["ID"]})

    def fail_once(self, agent, name, count=1):
        submit(agent, name, group(NO_RESTART, NO_RESCHEDULE, task("echo the cause >&2; exit 42"), count=count),
               kind="batch")
        return ids(ended(agent, name, "failed", count))

    def succeed(self, agent, name, count):
        submit(agent, name, group(task("true"), count=count), kind="batch")
        return ids(ended(agent, name, count=count))

    def test_a_failure_outlasts_later_successes_another_jobs_many_failures_and_the_agent(self):
        agent = self.cluster.single(client='gc_max_allocs = 0\ngc_max_failed_allocs = 3\ngc_interval = "100ms"\n'
                                           "gc_disk_usage_threshold = 100\ngc_inode_usage_threshold = 100")
        [rare] = self.fail_once(agent, "rare")
        agent.stop()
        agent.start()
        agent.wait_for("it answers", lambda: agent.api("/v1/jobs"))
        noisy = self.fail_once(agent, "noisy", 5)
        self.succeed(agent, "good", 5)
        until("three are left", lambda: len(self.folders(agent)) == 3 and self.folders(agent) - noisy == {rare})
        self.assertEqual(agent.cli("alloc", "logs", "-stderr", rare), "the cause\n")

    def test_a_failure_goes_once_it_is_old_or_the_disk_is_short(self):
        for settings in ('gc_max_allocs = 0\ngc_failed_threshold = "200ms"\ngc_disk_usage_threshold = 100',
                         "gc_disk_usage_threshold = 0"):
            agent = self.cluster.single(client=f'gc_interval = "100ms"\n{settings}')
            self.fail_once(agent, "bad")
            until("its folder is gone", lambda: not self.folders(agent))

    def test_what_the_servers_forget_leaves_the_node(self):
        agent = self.cluster.single()
        submit(agent, "done", group(task("true")), kind="batch")
        [alloc] = ended(agent, "done")
        assert self.folders(agent) == {alloc["ID"]}
        agent.cli("system", "gc")
        until("the folder is gone", lambda: not self.folders(agent))
