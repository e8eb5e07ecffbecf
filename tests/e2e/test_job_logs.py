"""`alloc logs -job`, which reads all instances and launches, and `-since`."""

import time
from datetime import datetime, timezone

from harness import ClusterTest, until
from support import FOREVER, NO_RESTART, block, ended, group, lines_of, running, submit, task, written

SAY = "echo $NOMAD_TASK_NAME$NOMAD_ALLOC_INDEX"


def said(output: str) -> list[str]:
    return [line.partition(" | ")[2] for line in output.splitlines()]


class JobLogs(ClusterTest):
    def test_every_instance_and_task_is_read_under_its_label(self):
        agent = self.cluster.single()
        submit(agent, "j", group(task(f"{SAY}; printf unended; echo e >&2"), task(SAY, name="u"), count=2),
               group(task(SAY, name="v"), name="other"), kind="batch")
        allocs = {alloc["Name"]: alloc["ID"] for alloc in ended(agent, "j", count=3)}
        output = agent.cli("alloc", "logs", "-job", "j")
        self.assertCountEqual(said(output), ["t0", "unended", "u0", "t1", "unended", "u1", "v0"])
        self.assertIn(f"{allocs['j.g[1]'][:8]} j.g[1] t | t1\n{allocs['j.g[1]'][:8]} j.g[1] t | unended\n", output)
        self.assertCountEqual(said(agent.cli("alloc", "logs", "-job", "j", "u")), ["u0", "u1"])
        self.assertEqual(said(agent.cli("alloc", "logs", "-job", "-n", "1", "j", "t")), ["unended"] * 2)
        self.assertEqual(said(agent.cli("alloc", "logs", "-job", "-stderr", "j")), ["e"] * 2)
        self.assertEqual(agent.cli("alloc", "logs", "-job", "-group", "other", "j"), "v0\n")
        self.assertIn("no allocation with task w", agent.cli("alloc", "logs", "-job", "j", "w", status=1))

    def test_a_replaced_allocation_is_read_only_with_since(self):
        agent = self.cluster.single()
        again = block("reschedule", "attempts = 1", 'interval = "1h"', 'delay = "1h"')
        submit(agent, "j", group(NO_RESTART, again, task(f"mkdir {self.cluster.dir}/once 2>&- && echo bad && exit 1; "
                                                         "echo good")), kind="batch")
        ended(agent, "j", "failed")
        self.assertEqual(agent.cli("alloc", "logs", "-job", "j"), "bad\n")
        agent.cli("job", "eval", "-detach", "-force-reschedule", "j")
        ended(agent, "j")
        self.assertEqual(agent.cli("alloc", "logs", "-job", "j"), "good\n")
        self.assertEqual(said(agent.cli("alloc", "logs", "-job", "-since", "1h", "j")), ["bad", "good"])

    def test_a_parents_launches_are_read_in_order_and_new_ones_are_followed(self):
        agent = self.cluster.single()
        for name in "sweep", "resweep":
            submit(agent, name, block("parameterized", 'meta_required = ["n"]'),
                   group(task("echo first; echo $NOMAD_META_n")), kind="batch")

        def launch(name: str, number: int) -> None:
            ended(agent, agent.api(f"/v1/job/{name}/dispatch", {"Meta": {"n": str(number)}})["DispatchedJobID"])

        for name, number in ("sweep", 1), ("resweep", 7), ("sweep", 2):
            launch(name, number)
        self.assertEqual(said(agent.cli("alloc", "logs", "-job", "sweep")), ["first", "1", "first", "2"])
        with agent.in_background("alloc", "logs", "-job", "-f", "-n", "1", "sweep") as output:
            written(output, 2)
            launch("sweep", 3)
            written(output, 4)
            self.assertCountEqual(said(output.read_text()), ["1", "2", "first", "3"])

    def test_a_log_that_is_gone_is_named_and_the_others_are_still_read(self):
        agent = self.cluster.single()
        submit(agent, "j", group(task(SAY), count=2), kind="batch")
        [gone] = [alloc["ID"] for alloc in ended(agent, "j", count=2) if alloc["Name"] == "j.g[0]"]
        agent.api(f"/v1/client/allocation/{gone}/gc")
        until("it is named", lambda: f"output of allocation {gone[:8]} is missing"
              in agent.cli("alloc", "logs", "-job", "j", status=None))
        self.assertIn("| t1\n", agent.cli("alloc", "logs", "-job", "j", status=1))

    def test_since_starts_at_the_first_line_of_that_time(self):
        agent = self.cluster.single()
        go = self.cluster.dir / "go"
        submit(agent, "web", group(task(f"echo old; printf ha; until [ -e {go} ]; do sleep 0.05; done; "
                                        f"echo lf; echo new; {FOREVER}")))
        [alloc] = running(agent, "web")
        log = agent.data_dir / f"alloc/{alloc['ID']}/alloc/logs/t.stdout.0"
        written(log, 2)
        second = int(time.time()) + 1
        until("the next second has begun", lambda: time.time() > second + 0.1)
        since = datetime.fromtimestamp(second, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.assertEqual(agent.cli("alloc", "logs", "-since", since, alloc["ID"]), "")
        go.touch()
        until("it has written more", lambda: lines_of(log)[-1] == "new")
        self.assertEqual(agent.cli("alloc", "logs", "-since", since, alloc["ID"]), "half\nnew\n")
        self.assertEqual(agent.cli("alloc", "logs", "-since", since, "-n", "5", alloc["ID"]), "half\nnew\n")
        self.assertEqual(agent.cli("alloc", "logs", "-since", "2d", alloc["ID"]), "old\nhalf\nnew\n")
        self.assertIn("neither a length of time", agent.cli("alloc", "logs", "-since", "soon", alloc["ID"], status=1))
