"""A real client, with a disk that can lose power, and the work that shows what it has kept."""

import hashlib
import itertools
import os
import random
import uuid
from collections import Counter
from typing import Any

from disks import cut_power
from harness import HOST, Agent, job, until
from support import FOREVER, alive, lines_of, node_id
from world import World, shell

# Its jobs stay apart from those of the writers, and off the simulated nodes.
NAME = "real"
BATCH = 20


class Node:
    def __init__(self, world: World, site: str) -> None:
        self.world, self.site, self.folder = world, site, world.cluster.dir
        self.numbers = itertools.count()
        self.reboot()
        shell(f"mount --bind {self.folder}/boot_id /proc/sys/kernel/random/boot_id")
        world.cluster.env["no_proxy"] = HOST
        world.add_disk(f"client{len(world.cluster.agents) + 1}")
        self.agent = world.cluster.client(world.servers, f'node_pool = "{NAME}"\ndisk_total_mb = 10000')
        self.id = node_id(world.servers[0], self.agent)
        self.ask(f"/v1/namespace/{NAME}", {"Name": NAME})
        self.runs = 0

    def reboot(self) -> None:
        (self.folder / "boot_id").write_text(f"{uuid.uuid4()}\n")

    def ask(self, path: str, body: Any = None, method: str | None = None) -> Any:
        return until(f"{path} is answered", lambda: [self.agent.api(f"{path}?namespace={NAME}", body, method, 5)])[0]

    def submit(self, name: str, script: str, count: int, kind: str, **task: Any) -> None:
        body = job(name, script, count, kind, Namespace=NAME, NodePool=NAME)
        body["Job"]["TaskGroups"][0]["Tasks"][0] |= task
        self.ask("/v1/jobs", body)

    def allocs(self, name: str, status: str) -> set[str]:
        return {each["ID"] for each in self.ask(f"/v1/job/{name}/allocations") if each["ClientStatus"] == status}

    def begin_work(self, choose: random.Random) -> None:
        """A new service with an artifact and a template, and short tasks. Returns when some part of that is done."""
        number = next(self.numbers)
        self.service, self.batch = f"service{number}", f"batch{number}"
        self.starts, self.ledger = self.folder / self.service, self.folder / self.batch
        program = os.urandom(choose.randrange(1, 1 << 18))
        (self.folder / "program").write_bytes(program)
        self.digest = hashlib.sha256(program + self.service.encode()).hexdigest()
        self.submit(self.service, f"echo $$ $(cat local/program local/text | sha256sum) >> {self.starts}; {FOREVER}", 1,
                    "service", Artifacts=[{"GetterSource": f"{self.site}/program"}],
                    Templates=[{"EmbeddedTmpl": self.service, "DestPath": "local/text"}])
        if choose.random() < 0.7:
            until("the service has started", lambda: lines_of(self.starts))
        self.submit(self.batch, f"echo $NOMAD_ALLOC_ID >> {self.ledger}; sleep 0.0$((NOMAD_ALLOC_INDEX % 10))", BATCH,
                    "batch")
        wanted = choose.randrange(BATCH + 1)
        until("short tasks have run", lambda: len(lines_of(self.ledger)) >= wanted, step=0.002)
        self.finished = self.allocs(self.batch, "complete")

    def lose_power(self, choose: random.Random, *others: Agent) -> None:
        """Its records may have reached the disk by chance, ahead of the files that they tell of."""
        cut_power(self.agent, *others, synced=choose.choice([(), ("client/allocations",)]))
        self.reboot()
        for agent in (*others, self.agent):
            agent.start()

    def check(self) -> None:
        """Work that was cut short may run again. Work that was seen to end may not."""
        def processes() -> list[str]:
            return [line for line in lines_of(self.starts) if alive(int(line.split()[0]))]

        until("every short task is complete", lambda: len(self.allocs(self.batch, "complete")) == BATCH)
        until("the service runs once", lambda: len(processes()) == len(self.allocs(self.service, "running")) == 1)
        runs = Counter(lines_of(self.ledger))
        assert set(runs) == self.allocs(self.batch, "complete"), "a task is complete and never ran, or was replaced"
        assert all(runs[alloc] == 1 for alloc in self.finished), f"finished work ran again: {runs}"
        assert {line.split()[1] for line in lines_of(self.starts)} == {self.digest}, "the service saw damaged files"
        assert node_id(self.world.await_health(), self.agent) == self.id, "the node has another id"
        self.runs += BATCH + 1
        for name in (self.service, self.batch):
            self.ask(f"/v1/job/{name}", method="DELETE")
        until("the service has stopped", lambda: not processes())
