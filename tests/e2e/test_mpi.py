"""The Open MPI example, on two clients that each have a network and a host name of their own."""

import shutil
from pathlib import Path

import lan
from harness import CLIENT_CONFIG, ORCH, ROOT, SERVER_CONFIG, ClusterTest, is_ready, require

SERVER, PORTS = lan.OWN_ADDRESS, [4646, 4647, 4648]


class OpenMpi(ClusterTest):
    def add_client(self, server, name, address):
        config = CLIENT_CONFIG.format(servers=f'["{server.rpc_address}"]', extra="").replace('"lo"', '"eth0"')
        program = [*lan.add_machine(name, address), ORCH]
        client = self.cluster.add("client", "insecure = true\n" + config, PORTS, host=address, program=program)
        client.wait_for("its node is ready", lambda: is_ready(client, server))

    def test_a_gang_runs_one_program_over_two_nodes(self):
        require(shutil.which("mpirun") and Path("/usr/lib/python3/dist-packages/mpi4py").exists(),
                "openmpi-bin and python3-mpi4py are not installed")
        lan.make()
        self.cluster.env["PATH"] = f"{Path(ORCH).parent}:{self.cluster.env['PATH']}"
        server = self.cluster.add("server", "insecure = true\n" + SERVER_CONFIG.format(extra=""), PORTS, host=SERVER)
        server.wait_for("it leads", lambda: server.api("/v1/status/leader"))
        self.add_client(server, "east", "10.9.0.2")
        self.add_client(server, "west", "10.9.0.3")
        said = server.cli("job", "run", "-follow", "-var", f"address={server.url}", ROOT / "examples/mpi/pi.nomad.hcl")
        self.assertIn("pi is 3.14159265, according to east and west", said)
        self.assertEqual(len(server.allocs("pi", "complete")), 2)
