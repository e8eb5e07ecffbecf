"""Tasks and their node when the agent, a shim or the disk fails."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from harness import ClusterTest, descendants, is_ready, job, require, until
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, alive, block, ended, events, exit_codes, group, ids,
                     lines_of, running, stays, submit, task, task_state, written)


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Recovery(ClusterTest):
    def test_tasks_outlive_their_agent(self):
        cluster = self.cluster
        agent = cluster.client([cluster.server()])
        pid, go = cluster.dir / "pid", cluster.dir / "go"
        submit(agent, "long", group(NO_RESTART, NO_RESCHEDULE, task(
            f"echo $$ >> {pid}; echo before; until [ -e {go}1 ]; do sleep 0.1; done; echo during; echo > {go}2; "
            f"until [ -e {go}3 ]; do sleep 0.1; done; echo after; exit 42")), kind="batch")
        [alloc] = running(agent, "long")
        [process] = written(pid)
        agent.kill()
        cluster.write("go1", "")
        written(cluster.dir / "go2")
        agent.start()
        until("the agent has the task again", lambda: agent.cli(
            "alloc", "exec", alloc["ID"], "/bin/echo", "back", status=None) == "back\n", step=0.3)
        assert alive(int(process)) and ids(running(agent, "long")) == {alloc["ID"]}

        cluster.write("go3", "")
        ended(agent, "long", "failed")
        assert exit_codes(task_state(agent, alloc)) == [42] and lines_of(pid) == [process]
        assert agent.cli("alloc", "logs", alloc["ID"][:8]).split() == ["before", "during", "after"]

    def test_exits_while_the_agent_is_down_are_collected(self):
        cluster = self.cluster
        agent = cluster.client([cluster.server()])
        pids, go = cluster.dir / "pids", cluster.dir / "go"
        for name, code in (("fine", 0), ("broken", 9)):
            submit(agent, name, group(NO_RESTART, NO_RESCHEDULE, task(
                f"echo $$ >> {pids}; until [ -e {go} ]; do sleep 0.1; done; exit {code}")), kind="batch")
            running(agent, name)
        submit(agent, "web", group(block("restart", 'delay = "100ms"'), task(f"echo $$ > {pids}.web; {FOREVER}")))
        [web] = running(agent, "web")
        [shot] = written(cluster.dir / "pids.web")
        written(pids, 2)

        agent.kill()
        go.touch()
        os.kill(int(shot), signal.SIGKILL)
        until("the tasks end", lambda: not any(alive(int(pid)) for pid in lines_of(pids)))
        agent.start()
        assert exit_codes(task_state(agent, ended(agent, "fine")[0])) == [0]
        assert exit_codes(task_state(agent, ended(agent, "broken", "failed")[0])) == [9]
        assert len(lines_of(pids)) == 2
        until("the service is restarted", lambda: lines_of(cluster.dir / "pids.web") not in ([], [shot]))
        assert ids(running(agent, "web")) == {web["ID"]}

    def test_each_task_runs_once_however_often_the_agent_is_killed(self):
        server = self.cluster.server()
        agent = self.cluster.client([server], client="gc_max_allocs = 1000")
        out, pauses, rounds, count = self.cluster.dir / "out", random.Random(1), 12, 8
        note = f"echo $NOMAD_JOB_ID.$NOMAD_ALLOC_INDEX >> {out}"

        def crash():
            time.sleep(pauses.uniform(0, 0.03))  # Only chooses the step at which it dies.
            agent.kill()
            agent.start()
            agent.wait_for("it has a server again", lambda: agent.api("/v1/jobs"))

        for number in range(rounds):
            server.api("/v1/jobs", job(f"b{number}", note, count))
            server.api("/v1/jobs", job(f"s{number}", f"{note}; {FOREVER}", count, "service"))
            crash()
            running(server, f"s{number}", count)
            written(out, 2 * count * (number + 1))
            server.api(f"/v1/job/s{number}", method="DELETE")
            crash()
        names = [f"{kind}{number}" for kind in "bs" for number in range(rounds)]
        for name in names:
            ended(server, name, count=count)
        assert sorted(lines_of(out)) == sorted(f"{name}.{index}" for name in names for index in range(count))
        agents = {server.process.pid, agent.process.pid}
        until("no process is left", lambda: set(filter(alive, descendants())) == agents)
        until("no run is left", lambda: not any((agent.data_dir / "client/drivers/raw_exec/processes").iterdir()))

    def test_a_stop_that_a_crash_interrupted_is_carried_through(self):
        agent = self.cluster.client([self.cluster.server()])
        heard = self.cluster.dir / "heard"
        submit(agent, "deaf", group(task(f"trap 'echo >> {heard}' INT; echo > {heard}; {IDLE}", 'kill_timeout = "2s"')))
        written(heard)
        agent.cli("job", "stop", "-detach", "deaf")
        written(heard, 2)
        agent.kill()
        agent.start()
        assert exit_codes(task_state(agent, ended(agent, "deaf")[0])) == [137]

    def test_a_killed_shim_costs_its_task_a_restart_and_leaves_no_twin(self):
        agent = self.cluster.single()
        pids = self.cluster.dir / "pids"
        submit(agent, "web", group(block("restart", 'delay = "10ms"'), task(f"echo $$ >> {pids}; {FOREVER}")))
        [alloc], [first] = running(agent, "web"), written(pids)
        os.kill(parent_of(first), signal.SIGKILL)
        written(pids, 2)
        until("the first is gone", lambda: not alive(int(first)))
        until("the cause is given", lambda: "orch-shim, was killed" in events(agent, alloc))

    def test_after_a_reboot_tasks_wait_for_the_servers_word(self):
        server = self.cluster.server()
        agent = self.cluster.client([server])
        for name in ("kept", "dropped"):
            submit(agent, name, group(NO_RESTART, task(f"echo $$ >> {self.cluster.dir / name}; {FOREVER}")))
        [kept] = running(server, "kept")
        processes = [int(written(self.cluster.dir / name)[0]) for name in ("kept", "dropped")]
        agent.kill()
        for pid in [*map(parent_of, processes), *processes]:
            os.kill(pid, signal.SIGKILL)
        server.cli("job", "stop", "-detach", "dropped")
        server.process.send_signal(signal.SIGSTOP)

        agent.start()
        agent.wait_for("it answers", lambda: agent.api("/v1/client/metadata"))
        stays("nothing starts", lambda: len(lines_of(self.cluster.dir / "kept")) == 1, 1)
        server.process.send_signal(signal.SIGCONT)
        written(self.cluster.dir / "kept", 2)
        ended(server, "dropped")
        assert ids(running(server, "kept")) == {kept["ID"]} and len(lines_of(self.cluster.dir / "dropped")) == 1

    def test_a_task_is_restarted_while_no_server_answers(self):
        server = self.cluster.server()
        agent = self.cluster.client([server])
        pids = self.cluster.dir / "pids"
        submit(agent, "web", group(block("restart", 'delay = "10ms"'), task(f"echo $$ >> {pids}; {FOREVER}")))
        [alloc], [first] = running(server, "web"), written(pids)
        server.kill()
        os.kill(int(first), signal.SIGKILL)
        written(pids, 2)
        server.start()
        until("the server hears of it", lambda: task_state(server, alloc)["Restarts"] == 1)

    def test_a_run_that_the_node_has_no_record_of_is_removed(self):
        server = self.cluster.server()
        agent = self.cluster.client([server])
        pids = self.cluster.dir / "pids"
        submit(agent, "web", group(task(f"echo $$ >> {pids}; {FOREVER}")))
        [first] = written(pids)
        agent.kill()
        (agent.data_dir / "client/allocations").unlink()
        agent.start()
        written(pids, 2)
        until("the stray is gone", lambda: not alive(int(first)))

    def test_a_task_that_ends_on_a_full_disk_keeps_its_exit_status(self):
        require(os.geteuid() == 0, "only root can mount a small disk")
        disk = self.cluster.dir / "client2"
        disk.mkdir()
        require(subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=755", "small", disk]).returncode == 0,
                "cannot mount a tmpfs here")
        server = self.cluster.server()
        agent = self.cluster.client([server], client="disk_total_mb = 10000\ngc_disk_usage_threshold = 100")
        assert agent.data_dir == disk
        go = self.cluster.dir / "go"
        submit(agent, "old", group(NO_RESTART, NO_RESCHEDULE, task(
            f"until [ -e {go} ]; do sleep 0.1; done; seq 100000; exit 7")), kind="batch")
        [old] = running(server, "old")
        with self.assertRaises(OSError):
            (disk / "filler").write_bytes(bytes(4 << 20))

        go.touch()
        assert exit_codes(task_state(server, ended(server, "old", "failed")[0])) == [7]
        assert "could not be logged: No space left" in events(server, old)

        (disk / "filler").unlink()
        submit(agent, "later", group(block("restart", 'delay = "500ms"'), task("true")), kind="batch")
        ended(server, "later")
        assert is_ready(agent, server)
