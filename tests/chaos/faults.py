"""The faults. Each strikes while the writers run, sees that a majority goes on, and then undoes what it did."""

import random
import shutil
import signal
import struct
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from disks import cut_power, fill
from harness import Agent, until
from node import Node
from workload import Workload
from world import PORTS, SNAPSHOT_EVERY, World, log_since, raft_folder, raft_status


@dataclass
class Round:
    world: World
    workload: Workload
    node: Node
    random: random.Random
    leader: Agent
    victim: Agent  # The leader, half of the time.

    def linger(self) -> None:
        """Faults last for different times, some shorter than an election and some longer."""
        time.sleep(self.random.uniform(0, 1.2))


def kill(it: Round) -> None:
    it.victim.kill()
    it.workload.await_writes()
    it.victim.start()


def kill_all(it: Round) -> None:
    for server in it.world.servers:
        server.process.kill()
    for server in it.world.servers:
        server.kill()
        server.start()


def power_loss(it: Round) -> None:
    cut_power(it.victim)
    it.workload.await_writes()
    it.victim.start()


def power_loss_on_client(it: Round) -> None:
    it.node.begin_work(it.random)
    it.node.lose_power(it.random)
    it.node.check()


def power_loss_everywhere(it: Round) -> None:
    """No server is left that could make up for what another had acknowledged and not synced."""
    it.node.begin_work(it.random)
    it.node.lose_power(it.random, *it.world.servers)
    it.node.check()


def freeze(it: Round) -> None:
    it.victim.process.send_signal(signal.SIGSTOP)
    it.workload.await_writes()
    it.victim.process.send_signal(signal.SIGCONT)


def partition(it: Round) -> None:
    for other in it.world.others(it.victim):
        it.world.cut(it.victim, other)
        it.world.cut(other, it.victim)
    it.workload.await_writes()
    it.linger()
    it.world.heal()


def partition_all(it: Round) -> None:
    for server in it.world.servers:
        for other in it.world.others(server):
            it.world.cut(server, other)
    it.linger()
    it.world.heal()


def one_way_partition(it: Round) -> None:
    """Dropping all packets one way soon stalls TCP both ways. Each server sends its Raft messages on a connection that
    it dialled, so dropping only those to that port keeps the other direction alive."""
    outward, port = it.random.choice([True, False]), it.random.choice([0, PORTS[2]])
    for other in it.random.sample(it.world.others(it.victim), it.random.choice([1, 2])):
        it.world.cut(*((it.victim, other) if outward else (other, it.victim)), port)
    it.linger()
    it.workload.await_writes()
    it.world.heal()


def full_disk(it: Round) -> None:
    """The log has room reserved, so the server goes on for a while. Then it must stop, and say why."""
    said, filler = log_since(it.victim), fill(it.victim.data_dir)
    until("the server with the full disk stops", lambda: fill(it.victim.data_dir) and it.victim.process.poll())
    assert it.victim.kill() == 1 and "the disk is full" in said(), said()
    it.workload.await_writes()
    filler.unlink()
    it.victim.start()


def batch_ends(path: Path) -> list[int]:
    """A segment is a format number and then batches: two checksums, a count, a header for each entry, and the data."""
    data, ends = path.read_bytes(), [8]
    while ends[-1] + 16 <= len(data) and (count := struct.unpack_from("<8xQ", data, ends[-1])[0]):
        sizes = struct.unpack_from("<" + "12xI" * count, data, ends[-1] + 16)
        ends.append(ends[-1] + 16 + 16 * count + sum(sizes))
    return ends[1:]


def kill_with_open_segment(it: Round) -> Path:
    """Kills the victim, and returns the segment that it was writing, which has a few batches."""
    while True:
        it.victim.kill()
        written = [path for path in raft_folder(it.victim).glob("open-*") if batch_ends(path)]
        if len(written) == 1 and len(batch_ends(written[0])) >= 3:
            return written[0]
        it.victim.start()
        it.world.await_health()
        it.workload.await_writes(20)


def overwrite(path: Path, offset: int, data: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def flip_bit(it: Round, path: Path, offset: int) -> None:
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1 << it.random.randrange(8)]))


def torn_write(it: Round) -> None:
    """As if the power had failed in the middle of one more write: it is the start of a copy of the first."""
    path = kill_with_open_segment(it)
    overwrite(path, batch_ends(path)[-1], path.read_bytes()[8:8 + it.random.randrange(4, 24)])
    said = log_since(it.victim)
    it.victim.start()
    it.victim.wait_for("it tells of the torn write", lambda: f"{path} ends in a write" in said())


def refuse_and_replace(it: Round, damaged: Path) -> None:
    said = log_since(it.victim)
    it.victim.start()
    until("the server refuses its damaged data", lambda: it.victim.process.poll() is not None)
    assert it.victim.kill() == 1 and damaged.name in said(), said()
    shutil.rmtree(it.victim.data_dir / "server")
    it.victim.start()


def damaged_log(it: Round) -> None:
    """Unlike a torn write, this has acknowledged ones after it."""
    path = kill_with_open_segment(it)
    flip_bit(it, path, it.random.randrange(8, batch_ends(path)[-3]))
    refuse_and_replace(it, path)


def snapshots_of(server: Agent) -> list[Path]:
    whole = [meta.with_suffix("") for meta in raft_folder(server).glob("snapshot-*.meta")]
    return sorted(filter(Path.exists, whole), key=lambda path: [int(number) for number in path.name.split("-")[1:]])


def damaged_snapshot(it: Round) -> None:
    until("it has a snapshot", lambda: snapshots_of(it.victim))
    it.victim.kill()
    path = snapshots_of(it.victim)[-1].with_suffix(it.random.choice(["", "", ".meta"]))
    if it.random.random() < 0.5:
        flip_bit(it, path, it.random.randrange(16 if path.suffix else 0, path.stat().st_size))
    else:
        path.write_bytes(path.read_bytes()[:it.random.choice([0, it.random.randrange(path.stat().st_size)])])
    refuse_and_replace(it, path)


def snapshot_during_snapshot(it: Round) -> None:
    """A follower wakes to a backlog that starts a snapshot of its own, just as the leader finds that it needs one.
    It is a race, so it is run until the follower says that the two have met."""
    def next_snapshot(server: Agent) -> None:
        before = snapshots_of(server)[-1:]
        until("a snapshot is taken", lambda: snapshots_of(server)[-1:] != before, step=0.005)

    def met() -> bool:
        leader = it.world.await_health()
        follower = it.random.choice(it.world.others(leader))
        said = log_since(follower)
        next_snapshot(follower)
        due = int(snapshots_of(follower)[-1].name.split("-")[2]) + SNAPSHOT_EVERY
        until("its next is nearly due", lambda: int(raft_status(follower)["commit_index"]) > due - 16, step=0.005)
        follower.process.send_signal(signal.SIGSTOP)
        next_snapshot(leader)
        next_snapshot(leader)
        follower.process.send_signal(signal.SIGCONT)
        index = int(raft_status(leader)["commit_index"])
        follower.wait_for("it catches up", lambda: int(raft_status(follower)["applied_index"]) >= index)
        return "arrived during this server's own" in said()
    until("the leader's snapshot meets a follower's own", met, timeout=300)


FAULTS: dict[str, Callable[[Round], None]] = {fault.__name__: fault for fault in (
    kill, kill_all, power_loss, power_loss_on_client, power_loss_everywhere, freeze, partition, partition_all,
    one_way_partition, full_disk, torn_write, damaged_log, damaged_snapshot, snapshot_during_snapshot)}
