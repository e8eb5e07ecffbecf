"""A 32-bit ARM client, under qemu-user, in the cluster of this machine's own server."""

import os

import machines
from harness import ROOT, ClusterTest, job
from support import block, ended, node_id

# The harness names this machine's orch after the launcher, so the launcher drops that word.
ARM_ORCH = ["sh", "-c", f'shift; exec qemu-arm -L "{os.environ["ARM_ROOT"]}" "{ROOT}/build-arm/bin/orch" "$@"', "sh"]


class MixedCluster(ClusterTest):
    def test_a_pi_reports_its_memory_and_runs_a_job_that_needs_most_of_it(self):
        server = self.cluster.server()
        self.cluster.launcher = ARM_ORCH
        for name, memory_kb, setting, memory_mb in (("four", 4194304, "", 4096), ("eight", 8050136, "", 7861),
                                                    ("set-two", 1917292, "memory_total_mb = 2048", 2048),
                                                    ("set-eight", 1917292, "memory_total_mb = 8192", 8192)):
            root = machines.plant(self.cluster.dir / name, machines.pi4(32, memory_kb))
            pi = self.cluster.client([server], f"{setting}\n" + block("options", f'"fingerprint.root" = "{root}"'))
            node = server.api(f"/v1/node/{node_id(server, pi)}")
            disk = os.statvfs(self.cluster.dir)
            self.assertEqual([node["Attributes"][key] for key in ("cpu.arch", "memory.totalbytes")],
                             ["arm", str(memory_mb << 20 if setting else memory_kb << 10)])
            self.assertEqual(node["NodeResources"]["Memory"]["MemoryMB"], memory_mb)
            self.assertEqual(node["NodeResources"]["Disk"]["DiskMB"], disk.f_blocks * disk.f_frsize >> 20)

            here = [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": pi.name}]
            server.api("/v1/jobs", job(name, "echo $NOMAD_MEMORY_LIMIT", memory=memory_mb, Constraints=here))
            [alloc] = ended(server, name)
            self.assertEqual(server.cli("alloc", "logs", alloc["ID"]), f"{memory_mb}\n")
            pi.stop()
