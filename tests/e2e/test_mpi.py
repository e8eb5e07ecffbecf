"""The Open MPI example, on two clients that each have a network and a host name of their own."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

from harness import CLIENT_CONFIG, ORCH, ROOT, SERVER_CONFIG, ClusterTest, is_ready, require

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
SERVER, PORTS = "10.9.0.1", [4646, 4647, 4648]


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


class OpenMpi(ClusterTest):
    def add_client(self, server, name, address):
        shell(f"""ip netns add {name}
                  ip link add {name} master lan up type veth peer name eth0 netns {name}
                  ip -n {name} address add {address}/24 dev eth0
                  ip -n {name} link set eth0 up
                  ip -n {name} link set lo up""")
        config = CLIENT_CONFIG.format(servers=f'["{server.rpc_address}"]', extra="").replace('"lo"', '"eth0"')
        program = ["nsenter", f"--net=/run/netns/{name}", "unshare", "--uts", "sh", "-ec",
                   f'hostname {name}; exec "$@"', "sh", ORCH]
        client = self.cluster.add("client", "insecure = true\n" + config, PORTS, host=address, program=program)
        client.wait_for("its node is ready", lambda: is_ready(client, server))

    def test_a_gang_runs_one_program_over_two_nodes(self):
        require(shutil.which("mpirun") and Path("/usr/lib/python3/dist-packages/mpi4py").exists(),
                "openmpi-bin and python3-mpi4py are not installed")
        require(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and iproute2")
        require(ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces here")
        shell(f"""mount --make-rprivate / && mount -t tmpfs run /run && ip link set lo up
                  ip link add lan up type bridge && ip address add {SERVER}/24 dev lan""")
        self.cluster.env["PATH"] = f"{Path(ORCH).parent}:{self.cluster.env['PATH']}"
        server = self.cluster.add("server", "insecure = true\n" + SERVER_CONFIG.format(extra=""), PORTS, host=SERVER)
        server.wait_for("it leads", lambda: server.api("/v1/status/leader"))
        self.add_client(server, "east", "10.9.0.2")
        self.add_client(server, "west", "10.9.0.3")
        said = server.cli("job", "run", "-follow", "-var", f"address={server.url}", ROOT / "examples/mpi/pi.nomad.hcl")
        self.assertIn("pi is 3.14159265, according to east and west", said)
        self.assertEqual(len(server.allocs("pi", "complete")), 2)
