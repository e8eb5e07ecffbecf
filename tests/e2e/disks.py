"""Disks of their own for agents: ext4 on a loop device, which can be filled and can lose power. They need root."""

import contextlib
import fcntl
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

from harness import Agent, descendants, require, until
from support import alive

EXT4_IOC_SHUTDOWN, WITHOUT_FLUSH = 0x8004587D, 2


def mount(folder: Path) -> bool:
    """Nothing reaches it unless it is synced. The loop device goes with the mount, which the cluster undoes."""
    return subprocess.run(["mount", "-o", "loop,commit=600", folder.with_suffix(".img"), folder]).returncode == 0


def make_disk(folder: Path, megabytes: int = 256, inodes: int = 8192) -> None:
    """Makes the folder, on a disk that is a sparse file beside it."""
    require(os.geteuid() == 0, "only root can mount a disk")
    require(shutil.which("mkfs.ext4"), "e2fsprogs is not installed")
    folder.mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-N", str(inodes), "-J", "size=4",
                    "-E", "lazy_itable_init=0,lazy_journal_init=1", folder.with_suffix(".img"), f"{megabytes}M"],
                   check=True, stdout=subprocess.DEVNULL)
    require(mount(folder), "cannot mount a loop device here")


def fill(folder: Path) -> Path:
    """Returns the file that has taken all of the room."""
    filler = folder / "filler"
    with filler.open("ab") as file:
        for size in (1 << 24, 1 << 20, 1 << 12):
            with contextlib.suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
    return filler


def uses(pid: int, folder: Path) -> bool:
    with contextlib.suppress(OSError):
        for link in (Path(f"/proc/{pid}/cwd"), *Path(f"/proc/{pid}/fd").iterdir()):
            with contextlib.suppress(OSError):
                if link.readlink().is_relative_to(folder):
                    return True
    return False


def users_of(folder: Path) -> list[int]:
    return [pid for pid in descendants() if uses(pid, folder) and alive(pid)]


def cut_power(*agents: Agent, synced: tuple[str, ...] = ()) -> None:
    """Ends the agents and their tasks, and leaves on their disks only what was synced. The files that match `synced`
    have been written out by chance. The agents are not started again."""
    frozen: set[int] = set()
    while running := {pid for agent in agents for pid in users_of(agent.data_dir)} - frozen:
        for pid in running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        frozen |= running
    for agent in agents:
        if lucky := [path for pattern in synced for path in agent.data_dir.glob(pattern) if path.is_file()]:
            subprocess.run(["sync", *lucky], check=True)
        disk = os.open(agent.data_dir, os.O_RDONLY)
        fcntl.ioctl(disk, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSH))
        os.close(disk)
    for agent in agents:
        agent.kill()
        until("its tasks are gone", lambda: not [os.kill(pid, signal.SIGKILL) for pid in users_of(agent.data_dir)])
        until("its disk is let go", lambda: subprocess.run(["umount", "--recursive", agent.data_dir],
                                                           stderr=subprocess.DEVNULL).returncode == 0)
        assert mount(agent.data_dir), f"the disk of {agent.name} cannot be mounted again"
