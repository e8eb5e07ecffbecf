"""Machines on a network of their own: each has a network namespace and a host name."""

import ctypes
import os
import shutil
import subprocess

from harness import require

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
OWN_ADDRESS = "10.9.0.1"


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def make() -> None:
    """Moves this process there."""
    require(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and iproute2")
    require(ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces here")
    shell(f"""mount --make-rprivate / && mount -t tmpfs run /run && ip link set lo up
              ip link add lan up type bridge && ip address add {OWN_ADDRESS}/24 dev lan""")


def add_machine(name: str, address: str) -> list[str]:
    """Returns the words that run a command on it."""
    shell(f"""ip netns add {name}
              ip link add {name} master lan up type veth peer name eth0 netns {name}
              ip -n {name} address add {address}/24 dev eth0
              ip -n {name} link set eth0 up
              ip -n {name} link set lo up""")
    return ["nsenter", f"--net=/run/netns/{name}", "unshare", "--uts", "sh", "-ec", f'hostname {name}; exec "$@"', "sh"]
