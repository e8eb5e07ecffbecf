"""The commands that look into an allocation, on its own node and through other agents."""

import os
import pty
import select
import subprocess
import termios

from harness import ClusterTest, ORCH, until
from support import (
    FOREVER, IDLE, NO_RESTART, alive, block, ended, group, ids, lines_of, running, submit, task, task_state, written,
)


def read_through(stream, ending):
    data = bytearray()
    while not data.endswith(ending):
        more = stream.read1(1 << 20)
        assert more, "the stream has ended"
        data += more
    return data


class AllocCommands(ClusterTest):
    def test_logs_by_stream_tail_job_and_follow(self):
        cluster = self.cluster
        agent = cluster.single()
        go = cluster.dir / "go"
        submit(agent, "talk", group(task(
            f"echo oops >&2; seq 1 20000; until [ -e {go} ]; do sleep 0.1; done; echo later; {FOREVER}")))
        short = running(agent, "talk")[0]["ID"][:8]
        everything = [str(n) for n in range(1, 20001)]
        until("all of it is logged", lambda: agent.cli("alloc", "logs", short).split() == everything, step=0.3)
        assert agent.cli("alloc", "logs", "-stderr", short, "t").strip() == "oops"
        assert agent.cli("alloc", "logs", "-job", "talk").split() == everything
        assert agent.cli("alloc", "logs", "-tail", "-n", "2", short).split() == ["19999", "20000"]
        agent.cli("alloc", "logs", short, "no-such-task", status=1)
        with agent.open(f"/v1/client/fs/logs/{agent.allocs('talk')[0]['ID']}?task=t&type=stderr&plain=true") as plain:
            assert plain.read() == b"oops\n"

        with agent.in_background("alloc", "logs", "-f", "-stdout", short) as output:
            until("the past is shown", lambda: "20000" in lines_of(output))
            go.touch()
            until("the new line follows", lambda: lines_of(output) == [*everything, "later"])

    def test_a_reader_that_falls_behind_the_rotation_is_told_what_it_missed(self):
        agent = self.cluster.single()
        go, done, errors = (self.cluster.dir / name for name in ("go", "done", "errors"))
        script = f"echo 0; until [ -e {go} ]; do sleep 0.05; done; seq 6000000; touch {done}; {FOREVER}"
        submit(agent, "talk", group(task(script, block("logs", "max_files = 2", "max_file_size = 1"))))
        [alloc] = running(agent, "talk")
        with errors.open("w") as stderr:
            follower = subprocess.Popen([ORCH, "alloc", "logs", "-f", "-stdout", alloc["ID"]], stdout=subprocess.PIPE,
                                        stderr=stderr, env={**self.cluster.env, "ORCH_ADDR": agent.url})
        self.addCleanup(follower.communicate)
        self.addCleanup(follower.kill)
        with agent.open(f"/v1/client/fs/logs/{alloc['ID']}?task=t&type=stdout&follow=1&plain=1") as plain:
            assert follower.stdout.readline() == plain.readline() == b"0\n"
            go.touch()
            until("the task has written it all", done.exists)
            printed, sent = (read_through(stream, b"\n6000000\n") for stream in (follower.stdout, plain))
        self.assertRegex(errors.read_text(), r"stdout: skipped \d+ log files? that rotation removed")
        assert b"skipped" not in printed and b"\n[orch: skipped " in sent

        with agent.in_background("alloc", "logs", "-f", "-stdout", alloc["ID"]) as output:
            until("a late one is told too", lambda: b"skipped" in output.read_bytes())
        assert "skipped" not in agent.cli("alloc", "logs", alloc["ID"])

    def test_fs_shows_the_allocation_and_nothing_else(self):
        cluster = self.cluster
        agent = cluster.single()
        submit(agent, "files", group(task(
            "echo hidden > $NOMAD_SECRETS_DIR/key; echo shared > $NOMAD_ALLOC_DIR/data/note; "
            "echo result > $NOMAD_TASK_DIR/report.txt")), kind="batch")
        [alloc] = ended(agent, "files")
        short = alloc["ID"][:8]
        assert "report.txt" in agent.cli("alloc", "fs", short, "t/local")
        assert agent.cli("alloc", "fs", short, "t/local/report.txt") == "result\n"
        assert agent.cli("alloc", "fs", "-job", "files", "alloc/data/note") == "shared\n"
        assert "report.txt" in agent.cli("alloc", "fs", "-stat", short, "t/local/report.txt")
        [entry] = agent.api(f"/v1/client/fs/ls/{alloc['ID']}?path=t/local")
        assert (entry["Name"], entry["IsDir"], entry["Size"]) == ("report.txt", False, 7)

        agent.cli("alloc", "fs", short, "t/local/absent", status=1)
        assert "hidden" not in agent.cli("alloc", "fs", short, "t/secrets/key", status=None)
        cluster.write("outside", "not for tasks")
        assert "not for tasks" not in agent.cli("alloc", "fs", short, "../../../outside", status=None)

    def test_exec_has_the_tasks_environment_input_and_status(self):
        cluster = self.cluster
        agent = cluster.single()
        submit(agent, "shell", group(task(FOREVER, block("env", 'COLOUR = "teal"'))))
        short = running(agent, "shell")[0]["ID"][:8]
        assert agent.cli("alloc", "exec", short, "/bin/sh", "-c", "echo $COLOUR $NOMAD_TASK_NAME") == "teal t\n"
        assert agent.cli("exec", "-task", "t", short, "/usr/bin/tr", "a-z", "A-Z", stdin="quiet\n") == "QUIET\n"
        assert "bad" in agent.cli("alloc", "exec", "-job", "shell", "/bin/sh", "-c", "echo bad >&2; exit 7", status=7)
        agent.cli("alloc", "exec", "-task", "absent", short, "/bin/true", status=1)

    def test_signal_restart_and_stop_an_allocation(self):
        cluster = self.cluster
        agent = cluster.single()
        pids, heard = cluster.dir / "pids", cluster.dir / "heard"
        submit(agent, "web", group(NO_RESTART, task(f"trap 'echo hup >> {heard}' HUP; echo $$ >> {pids}; {IDLE}")))
        [alloc] = running(agent, "web")
        [first] = written(pids)
        agent.cli("alloc", "signal", "-s", "SIGHUP", alloc["ID"][:8])
        assert written(heard) == ["hup"] and alive(int(first))

        # A restart that was asked for does not count against the restart policy.
        agent.cli("alloc", "restart", alloc["ID"][:8])
        written(pids, 2)
        assert not alive(int(first))
        until("it is counted", lambda: task_state(agent, alloc)["Restarts"] == 1)
        assert ids(running(agent, "web")) == {alloc["ID"]}

        agent.cli("alloc", "stop", alloc["ID"][:8])
        written(pids, 3)
        [replacement] = running(agent, "web")
        assert replacement["ID"] != alloc["ID"] and replacement["Name"] == alloc["Name"]

    def test_any_agent_reaches_any_nodes_logs_files_and_commands(self):
        server = self.cluster.server(server='heartbeat_grace = "1h"')  # A killed node is to stay "ready".
        home = self.cluster.client([server])
        submit(server, "talk", group(task(f"seq 1 400000 | tee local/f; echo oops >&2; {FOREVER}")))
        short = running(server, "talk")[0]["ID"][:8]
        other = self.cluster.client([server])
        text = "".join(f"{number}\n" for number in range(1, 400001))
        until("all is logged", lambda: home.cli("logs", "-stderr", short) == "oops\n"
              and home.cli("logs", "-n", "1", short) == "400000\n")

        for agent in (server, other):
            assert agent.cli("logs", short) == text
            assert agent.cli("logs", "-n", "30000", short).split() == text.split()[-30000:]
            assert agent.cli("fs", short, "t/local/f") == text
            assert agent.cli("fs", "-c", "4", short, "t/local/f") == "000\n"
            assert agent.cli("exec", short, "/bin/sh", "-c", "cat; exit 3", stdin=text, status=3) == text
            assert "/no/such" in agent.cli("exec", short, "/no/such", status=None)
            assert "= running" in agent.cli("alloc", "status", "-stats", short)

        with other.in_background("fs", "-f", "-n", "1", short, "t/local/f") as output:
            written(output)
            server.cli("exec", short, "/bin/sh", "-c", "echo more >> $NOMAD_TASK_DIR/f")
            assert written(output, 2) == ["400000", "more"]
        with other.in_background("logs", "-f", "-n", "1", short) as output:
            assert sorted(written(output, 2)) == ["400000", "oops"]

        home.kill()
        assert "node" in server.cli("logs", short, status=1)
        assert "= running" in server.cli("alloc", "status", short)

    def test_a_task_must_be_named_where_there_are_several(self):
        agent = self.cluster.single()
        submit(agent, "pair", group(task("echo 1", name="one"), task("echo 2", name="two")), kind="batch")
        ended(agent, "pair")
        assert "one, two" in agent.cli("logs", agent.allocs("pair")[0]["ID"], status=1)
        assert agent.cli("logs", "-job", "-task", "two", "pair") == "2\n"

    def test_exec_on_a_terminal_gives_the_command_one_and_restores_ours(self):
        agent = self.cluster.single()
        submit(agent, "shell", group(task(FOREVER)))
        running(agent, "shell")
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        before = termios.tcgetattr(theirs)
        script = 'test -t 0 && echo on a terminal; read line; echo "got $line."; exec cat'
        process = subprocess.Popen([ORCH, "exec", "-address", agent.url, "-job", "shell", "/bin/sh", "-c", script],
                                   stdin=theirs, stdout=theirs, stderr=theirs, env=self.cluster.env)
        seen = bytearray()

        def shows(text: bytes) -> bool:
            seen.extend(os.read(ours, 4096) if select.select([ours], [], [], 0)[0] else b"")
            return text in seen

        until("it starts", lambda: shows(b"on a terminal"))
        os.write(ours, b"~~a~.b\r")
        until("it answers", lambda: shows(b"got ~a~.b."))
        os.write(ours, b"~.")
        assert process.wait(60) == 1 and termios.tcgetattr(theirs) == before
