"""The docker driver on a real engine, when the agent, the engine or a helper goes away."""

import contextlib
import os
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

from containers import UNPLUGGED, DockerTest, boxed, settings
from engine import IMAGE, isolate
from harness import descendants, until
from support import alive, block, driver_of, ended, events, exit_codes, lines_of, mounts_below, running, task_state

setUpModule = isolate
WAIT = "until test -e /local/go; do usleep 5000; done"
PAUSE = "while test -e /local/pause; do touch /local/paused; usleep 5000; done"
COUNT = (f"until test -e /local/enough; do {PAUSE}; "
         "n=$((n+1)); echo $n >&2; echo $n | tee -a /local/said; usleep 5000; done")


def followers():
    found = []
    for pid in filter(alive, descendants()):
        try:
            found += [pid] if b"orch-docker-follower\0" in Path(f"/proc/{pid}/cmdline").read_bytes() else []
        except OSError:
            continue
    return found


def writes_output(shim):
    for fd in Path(f"/proc/{shim}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(fd).endswith("/init-stdout"):
                return True
    return False


class DockerRecovery(DockerTest):
    def count(self):
        self.job = self.launch(boxed(f"{COUNT}; exit 9", UNPLUGGED))
        [self.alloc] = running(self.agent, self.job)
        self.local = self.agent.data_dir / "alloc" / self.alloc["ID"] / "t/local"
        self.let_it_count()

    def let_it_count(self):
        before = len(lines_of(self.local / "said"))
        until("it counts on", lambda: len(lines_of(self.local / "said")) > before + 50)

    def stop_engine_between_lines(self):
        """An engine that stops drops what it has read and not yet logged, so nothing may be on its way then."""
        (self.local / "pause").touch()
        until("it pauses", (self.local / "paused").exists)
        logs = [self.local.parents[1] / f"alloc/logs/t.{stream}.0" for stream in ("stdout", "stderr")]
        until("all is copied", lambda: all(lines_of(log) == lines_of(self.local / "said") for log in logs))
        self.engine.stop()
        (self.local / "pause").unlink()

    def check_count(self):
        ended(self.agent, self.job, "failed")
        assert exit_codes(task_state(self.agent, self.alloc)) == [9], events(self.agent, self.alloc)
        assert self.log_of(self.alloc) == self.log_of(self.alloc, "-stderr") == (self.local / "said").read_text()
        until("nothing is left", lambda: not self.engine.containers("-a") and not followers())

    def test_no_line_is_lost_or_doubled_when_the_agent_and_the_engine_restart(self):
        self.start()
        self.count()
        container = self.engine.containers()
        self.agent.kill()
        self.let_it_count()
        self.agent.start()
        self.stop_engine_between_lines()
        self.let_it_count()
        self.agent.kill()
        self.agent.start()
        self.engine.start()
        self.let_it_count()
        assert self.engine.containers() == container
        (self.local / "enough").touch()
        self.check_count()

    def test_a_killed_followers_successor_carries_on_from_the_same_line(self):
        self.start()
        self.count()
        log = self.local.parents[1] / "alloc/logs/t.stdout.0"
        until("it is followed", lambda: lines_of(log))
        self.agent.kill()
        self.stop_engine_between_lines()
        self.let_it_count()
        assert len(lines_of(log)) < len(lines_of(self.local / "said"))
        os.kill(*followers(), signal.SIGKILL)
        # The successor may be of a later release, so the cursors' layout is fixed.
        [note] = self.agent.data_dir.glob("client/drivers/docker/*.run")
        (*marks, begun, _), _ = struct.iter_unpack("6q2I", note.read_bytes())
        time_ns, count, sent_bytes = marks[begun % 2 * 3:][:3]
        self.assertEqual((begun, count, sent_bytes), (len(lines_of(log)), 1, len(lines_of(log)[-1]) + 1))
        assert 0 < time.time() - time_ns / 1e9 < 600
        self.engine.start()
        (self.local / "enough").touch()
        until("it has ended", lambda: not self.engine.containers())
        self.agent.start()
        self.check_count()

    def test_a_follower_that_is_killed_in_the_middle_of_a_line_doubles_none_of_it(self):
        self.start()
        [alloc] = running(self.agent, self.launch(boxed(f"{WAIT}; printf '%9999s\\n' $(seq 20); sleep 600", UNPLUGGED)))
        [follower] = followers()
        shim = int(Path(f"/proc/{follower}/stat").read_text().split()[3])
        os.kill(shim, signal.SIGSTOP)
        (self.agent.data_dir / "alloc" / alloc["ID"] / "t/local/go").touch()
        until("its pipe is full", lambda: Path(f"/proc/{follower}/syscall").read_text().split()[1:2] == ["0x1"])
        os.kill(follower, signal.SIGKILL)
        until("it is dead", lambda: not alive(follower))
        os.kill(shim, signal.SIGCONT)
        until("the last line has come", lambda: self.log_of(alloc).endswith(" 20\n"))
        assert self.log_of(alloc) == "".join(f"{n:9999}\n" for n in range(1, 21))

    def test_containers_that_end_while_the_engine_is_down_keep_their_statuses_and_all_their_lines(self):
        self.start()
        # The second writes more than a pipe holds, the third to a terminal, and the fourth loses its follower.
        cases = [(100, ""), (20000, ""), (100, "tty = true"), (100, "")]
        allocs, others = [], []
        for count, config in cases:
            others = followers()
            allocs += running(self.agent, self.launch(boxed(f"echo up; {WAIT}; seq {count}; echo end >&2; exit 9",
                                                            config, UNPLUGGED)))
            until("it is followed", lambda: self.log_of(allocs[-1]) == "up\n")
        pids = self.engine.run("inspect", "-f", "{{.State.Pid}}", *self.engine.containers()).split()
        shim_of_second = Path(f"/proc/{pids[-2]}/stat").read_text().split()[3]  # The newest is listed first.
        assert writes_output(shim_of_second)
        self.engine.stop()
        os.kill(*set(followers()) - set(others), signal.SIGKILL)
        for alloc in allocs:
            (self.agent.data_dir / "alloc" / alloc["ID"] / "t/local/go").touch()
        until("they have ended", lambda: not any(alive(int(pid)) for pid in pids))
        until("the runtime holds nothing back", lambda: not writes_output(shim_of_second))
        self.engine.start()
        for alloc in allocs:
            ended(self.agent, alloc["JobID"], "failed")
            assert exit_codes(task_state(self.agent, alloc)) == [9]
        assert "while the engine was down" in events(self.agent, allocs.pop())
        for alloc, (count, _) in zip(allocs, cases):
            self.assertEqual((self.log_of(alloc) + self.log_of(alloc, "-stderr")).split("\n"),
                             ["up", *map(str, range(1, count + 1)), "end", ""])
            assert "while the engine was down" not in events(self.agent, alloc)

    def test_each_task_runs_once_whenever_the_agent_is_killed(self):
        self.start()
        notes = self.agent.data_dir / "client/drivers/docker"
        steps = [lambda: list(notes.glob("*.run")), lambda: self.engine.containers("-a"), followers]
        for step in steps:
            job = self.launch(boxed("echo ran >> /local/runs; exec sleep 600", UNPLUGGED,
                                    extra='kill_timeout = "200ms"'), kind="service")
            until("the start has come so far", step, step=0.001)
            self.agent.kill()
            self.agent.start()
            [alloc] = running(self.agent, job)
            runs = self.agent.data_dir / "alloc" / alloc["ID"] / "t/local/runs"
            until("it runs", runs.exists)
            self.agent.cli("job", "stop", "-detach", job)
            until("the stop has begun", lambda: "Killing" in events(self.agent, alloc))
            self.agent.kill()
            self.agent.start()
            ended(self.agent, job)
            until("nothing is left", lambda: not [*self.engine.containers("-a"), *followers(), *notes.rglob("*.*")])
            assert lines_of(runs) == ["ran"]

    def test_a_container_removed_by_hand_fails_its_task(self):
        self.start()
        job = self.launch(boxed("exec sleep 600", UNPLUGGED))
        running(self.agent, job)
        self.engine.run("rm", "-f", *self.engine.containers())
        ended(self.agent, job, "failed")

    def test_an_agent_removes_its_own_strays_and_no_others(self):
        eager = block("gc", block("dangling_containers", 'period = "1s"', 'creation_grace = "0s"'))
        self.start(eager)
        other = self.cluster.single(top=settings(eager))
        first, self.agent = self.agent, other
        running(other, self.launch(boxed("exec sleep 600", UNPLUGGED)))
        self.engine.run("run", "-d", "--network=none", IMAGE, "sleep", "600")
        kept = self.engine.containers()
        self.agent = first
        running(first, self.launch(boxed("exec sleep 600", UNPLUGGED)))
        [own] = set(self.engine.containers()) - set(kept)

        owner = self.engine.run("inspect", "-f", '{{index .Config.Labels "orch.owner"}}', own).strip()
        self.engine.run("create", "--name=orch-late", "-l", f"orch.owner={owner}", "-l", "orch.run_id=late",
                        IMAGE, "true")
        until("a container that came late is removed", lambda: set(self.engine.containers("-a")) == {own, *kept})
        first.stop()
        shutil.rmtree(first.data_dir / "server")
        for mount in mounts_below(first.data_dir / "client"):
            subprocess.run(["umount", mount], check=True)
        for each in (first.data_dir / "client").iterdir():
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        first.start()
        until("one that it has forgotten is too", lambda: self.engine.containers("-a") == kept)
        assert driver_of(other, other, "docker")["Healthy"]
