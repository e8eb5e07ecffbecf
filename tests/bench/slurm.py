"""Debian's Slurm, unpacked in build/slurm: one controller and one node, in a network of their own."""

import os
import socket
import subprocess
from pathlib import Path

from harness import ROOT, Cluster, until

FOLDER = ROOT / "build/slurm"
# What Slurm's guide to high throughput suggests for many short jobs.
TUNED = ("SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,default_queue_depth=1000\n"
         "SlurmctldDebug=error\nSlurmdDebug=error")
CONFIG = """
ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs={slots}
PartitionName=all Nodes=ALL Default=YES
{more}
"""


class Slurm:
    """Its processes end with the cluster. The caller must have mount and network namespaces of its own."""

    def __init__(self, cluster: Cluster, slots: int, more: str) -> None:
        self.folder = cluster.dir
        config = CONFIG.format(host=socket.gethostname().split(".")[0], folder=self.folder, slots=slots, more=more)
        self.env = {**os.environ, "SLURM_CONF": cluster.write("slurm.conf", config)}
        key = Path(cluster.write("munge.key", os.urandom(64).hex()))
        key.chmod(0o600)
        self.start("munged", "--foreground", "--force", f"--key-file={key}", *(
            f"--{option}={self.folder}/munge.{option}" for option in ("socket", "pid-file", "seed-file")))
        until("munge listens", (self.folder / "munge.socket").exists)
        self.start("slurmctld", "-D")
        self.start("slurmd", "-D")
        until("its node is idle", lambda: self.run("sinfo", "-h", "-o", "%t", check=False) == "idle")

    def start(self, *command: str) -> None:
        with (self.folder / f"{command[0]}.out").open("w") as log:
            subprocess.Popen([f"/usr/sbin/{command[0]}", *command[1:]], env=self.env, stdout=log, stderr=log)

    def run(self, *command: str, check: bool = True) -> str:
        return subprocess.run(command, env=self.env, cwd=self.folder, check=check, text=True,
                              capture_output=True).stdout.strip()


def mount() -> None:
    """Slurm looks for its plugins and helpers where Debian would install them."""
    subprocess.run(["mount", "-t", "overlay", "-o", f"lowerdir={FOLDER}/usr:/usr", "slurm", "/usr"], check=True)
