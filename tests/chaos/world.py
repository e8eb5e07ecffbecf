"""Three servers, each with a network namespace and a small disk of its own, and a few simulated nodes.

This process moves to a namespace of its own too, where it is the router between the servers. So it can drop what they
send each other, and still reach them all.
"""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Callable

from disks import make_disk
from harness import ORCH, Agent, Cluster, require, until

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
PORTS = [4646, 4647, 4648]
NODES = 10
SNAPSHOT_EVERY = 64

# Snapshots are frequent and little of the log is kept, so that a server that was away soon needs the leader's.
SERVER = f"""
insecure  = true
log_level = "debug"
server {{
  enabled                 = true
  bootstrap_expect        = 3
  retry_join              = ["10.0.1.2", "10.0.2.2", "10.0.3.2"]
  raft_snapshot_threshold = {SNAPSHOT_EVERY}
  raft_trailing_logs      = 16
}}
autopilot {{ server_stabilization_time = "100ms" }}
"""


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def isolate() -> None:
    require(os.geteuid() == 0, "network namespaces need root")
    require(shutil.which("ip"), "ip is not installed")
    require(ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces here")
    shell("mount --make-rprivate / && mount -t tmpfs run /run && ip link set lo up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def raft_folder(server: Agent) -> Path:
    return server.data_dir / "server/raft"


def log_since(server: Agent) -> Callable[[], str]:
    """A function that gives what the server has logged from now on."""
    start = server.log.stat().st_size

    def read() -> str:
        with server.log.open("rb") as log:
            log.seek(start)
            return log.read().decode(errors="replace")
    return read


def raft_status(server: Agent) -> dict[str, Any]:
    return server.api("/v1/agent/self", timeout=2)["stats"]["raft"]


class World:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.rules: list[str] = []
        self.servers = [self.add_server(number) for number in (1, 2, 3)]
        self.await_health()
        addresses = ",".join(server.host for server in self.servers)
        self.fleet = subprocess.Popen([f"{ORCH}-fleet", "--servers", addresses, "--nodes", str(NODES), "--run"],
                                      stdout=subprocess.PIPE, text=True, env=cluster.env)
        assert self.fleet.stdout and self.fleet.stdout.readline() == "ready\n"

    def add_server(self, number: int) -> Agent:
        name = f"server{number}"
        shell(f"""ip netns add {name}
                  ip link add name {name} type veth peer name eth0 netns {name}
                  ip address add 10.0.{number}.1/24 dev {name}
                  ip link set {name} up
                  ip -n {name} address add 10.0.{number}.2/24 dev eth0
                  ip -n {name} link set eth0 up
                  ip -n {name} link set lo up
                  ip -n {name} route add default via 10.0.{number}.1""")
        self.add_disk(name)
        # `ip netns exec` would give it a copy of every mount, which keeps the others' disks from being let go.
        return self.cluster.add("server", SERVER, PORTS, host=f"10.0.{number}.2",
                                program=["nsenter", f"--net=/run/netns/{name}", ORCH])

    def add_disk(self, name: str) -> None:
        """For the agent of this name. The image is in memory."""
        image = Path(f"/run/{name}.img")
        image.touch()
        (self.cluster.dir / image.name).symlink_to(image)
        make_disk(self.cluster.dir / name, 104)

    def others(self, server: Agent) -> list[Agent]:
        return [each for each in self.servers if each is not server]

    def cut(self, source: Agent, target: Agent, port: int = 0) -> None:
        """Drops packets in this direction, in silence: all of them, or those to one port."""
        only = f"ipproto tcp dport {port}" if port else ""
        self.rules.append(f"from {source.host} to {target.host} {only} blackhole")
        shell(f"ip rule add {self.rules[-1]}")

    def heal(self) -> None:
        while self.rules:
            shell(f"ip rule delete {self.rules.pop()}")

    def await_health(self) -> Agent:
        """Waits until all three vote, are in good health and follow one leader, and returns that."""
        voters = sorted(server.rpc_address for server in self.servers)

        def leaders() -> list[Agent]:
            for server in self.servers:
                assert server.process.poll() is None, f"{server.name} ended with status {server.process.returncode}"
            if not all(server.api("/v1/agent/health") and sorted(server.api("/v1/status/peers")) == voters
                       for server in self.servers):
                return []
            named = {server.api("/v1/status/leader") for server in self.servers}
            return [server for server in self.servers
                    if named == {server.rpc_address} and server.api("/v1/operator/autopilot/health")]
        return until("three healthy servers follow one leader", leaders)[0]
