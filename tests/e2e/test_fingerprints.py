"""What the fingerprinters make of many kinds of machine, and of files that are damaged."""

import itertools
import json

import machines
from harness import ClusterTest, job, until
from support import FOREVER, block, build_sample, ids, node_id, running

QUIET_NETWORK = 'network_interface = "lo"'


class Findings:
    def __init__(self, probes):
        self.facts = {fact["Name"]: fact for probe in probes for fact in probe["Facts"] or []}
        self.warnings = [warning for probe in probes for warning in probe["Warnings"] or []]
        self.errors = {probe["Name"]: probe["Error"] for probe in probes if probe["Error"]}

    def values(self, *names):
        return [self.facts[name]["Value"] if name in self.facts else None for name in names]


class FingerprintTest(ClusterTest):
    numbers = itertools.count()

    def plant(self, tree):
        return machines.plant(self.cluster.dir / f"machine{next(self.numbers)}", tree)

    def probe(self, root, *client, status=0, top=""):
        config = self.cluster.write("probe.hcl", top + block("client", QUIET_NETWORK, *client))
        said = self.cluster.cli("node", "fingerprint", "-json", "-root", root, "-config", config, status=status)
        return Findings(json.loads(said))


class Machines(FingerprintTest):
    def test_a_raspberry_pi_has_its_true_memory_at_every_size(self):
        for bits, memory_kb, memory_mb in ((32, 1917292, 1872), (32, 3999784, 3906), (32, 8050136, 7861),
                                           (64, 8050136, 7861)):
            found = self.probe(self.plant(machines.pi4(bits, memory_kb)))
            self.assertEqual(found.values("resource.memory", "memory.totalbytes"),
                             [str(memory_mb), str(memory_kb * 1024)])
            self.assertEqual(found.values("resource.cpu", "cpu.numcores", "cpu.frequency", "cpu.modelname"),
                             ["6000", "4", "1500", "ARM Cortex-A72"])
            self.assertEqual(found.values("board.model", "cpu.arm.implementer", "cpu.arm.part", "numa.node.count"),
                             ["Raspberry Pi 4 Model B Rev 1.2", "ARM", "Cortex-A72", "1"])
            self.assertIn("crc32", found.facts["cpu.features"]["Value"].split(","))
            self.assertEqual((found.warnings, found.errors), ([], {}))

    def test_overrides_win_and_do_not_wrap(self):
        root = self.plant(machines.pi4(32, 3999784))
        for size in (2048, 4096, 8192):
            found = self.probe(root, f"memory_total_mb = {size}", "cpu_total_compute = 9000", "network_speed = 10",
                               "disk_total_mb = 5000000", 'reservable_cores = "2-3"')
            names = ("memory.totalbytes", "cpu.totalcompute", "unique.storage.bytestotal", "cpu.reservablecores",
                     "network.speed")
            self.assertEqual(found.values(*names), [str(size << 20), "9000", str(5000000 << 20), "2", "10"])
            self.assertEqual({found.facts[name]["Origin"] for name in names}, {"overridden"})

    def test_big_and_little_cores_with_gaps_are_summed(self):
        found = self.probe(self.plant(machines.BIG_LITTLE))
        self.assertEqual(found.values("resource.cpu", "cpu.numcores", "cpu.arm.part", "board.model"),
                         [str(2 * 1416 + 2 * 1800), "4", "Cortex-A53,Cortex-A72", "Pine64 RockPro64 v2.1"])
        self.assertEqual(found.values("cpu.numcores.performance", "cpu.frequency.performance",
                                      "cpu.numcores.efficiency", "cpu.frequency.efficiency"),
                         ["2", "1800", "2", "1416"])
        self.assertEqual(found.warnings, [])

    def test_no_clock_speed_gives_a_stated_estimate(self):
        found = self.probe(self.plant(machines.ARM_CLOUD))
        self.assertEqual(found.values("resource.cpu", "cpu.modelname"), ["2000", "ARM Neoverse-N1"])
        self.assertEqual(found.facts["resource.cpu"]["Origin"], "estimated")
        self.assertIn("cpu_total_compute", found.warnings[0])
        found = self.probe(self.plant(machines.RISCV))
        self.assertEqual(found.values("resource.cpu", "cpu.modelname"), ["3000", "sifive,u74-mc"])
        self.assertEqual(found.facts["resource.cpu"]["Origin"], "estimated")

    def test_a_container_offers_its_limits_on_either_cgroup_version(self):
        for version, tree in (("1", machines.CONTAINER_V1), ("2", machines.CONTAINER_V2)):
            found = self.probe(self.plant(tree))
            self.assertEqual(found.values("resource.memory", "resource.cpu", "cpu.numcores", "os.cgroups.version"),
                             ["1024", "3000", "4", version])
            self.assertTrue(all("/sys/fs/cgroup" in found.facts[f"resource.{n}"]["Source"] for n in ("memory", "cpu")))
            self.assertEqual(found.warnings, [])

    def test_two_sockets_count_at_their_base_speed(self):
        found = self.probe(self.plant(machines.TWO_SOCKETS))
        self.assertEqual(found.values("resource.cpu", "resource.memory", "numa.node.count", "numa.node1.cores"),
                         [str(80 * 2100), "515615", "2", "20-39,60-79"])
        self.assertEqual(found.values("os.name", "os.version", "unique.storage.volume", "cpu.numcores.efficiency"),
                         ["ubuntu", "24.04", "/dev/root", None])

    def test_a_reservation_above_the_total_names_both(self):
        found = self.probe(self.plant(machines.pi4(32, 1917292)), block("reserved", "memory = 4096"), status=2)
        self.assertRegex(found.errors["reserved"], r"4096 MB.*1872 MB")

    def test_only_the_cores_that_are_offered_count(self):
        root = self.plant(machines.BIG_LITTLE)
        found = self.probe(root, 'reservable_cores = "3-4"')
        self.assertEqual(found.values("resource.cpu", "cpu.numcores", "cpu.reservablecores"),
                         [str(1416 + 1800), "4", "2"])
        found = self.probe(root, 'reservable_cores = "5-9"')
        self.assertEqual((found.values("resource.cpu"), len(found.warnings)), (["1800"], 1))

    def test_the_table_gives_each_figure_its_source(self):
        said = self.cluster.cli("node", "fingerprint", "-dev", "-root", self.plant(machines.ARM_CLOUD))
        self.assertRegex(said, r"memory +resource.memory +15820 +probed +/proc/meminfo")
        self.assertRegex(said, r"cpu.totalcompute +2000 +estimated +no clock speed")
        self.assertIn("The cpu probe warns", said)
        self.assertRegex(said, r"cpu.features +fp.{46}\.\.\. +probed")


class Damage(FingerprintTest):
    def test_a_damaged_file_gives_a_warning_or_a_failure_and_never_a_silent_change(self):
        figures = ("resource.memory", "resource.cpu", "cpu.numcores", "cpu.modelname", "os.name")
        for tree in (machines.BIG_LITTLE, machines.CONTAINER_V1, machines.CONTAINER_V2):
            root = self.cluster.dir / self.plant(tree)
            healthy = self.probe(root).values(*figures)
            for name, text in tree.items():
                for damage in ("", text[:1], text[:len(text.split("\n")[0]) - 1], None):
                    with self.subTest(name=name, damage=damage):
                        if damage is None:  # Even root cannot read a folder.
                            (root / name).unlink()
                            (root / name).mkdir()
                        else:
                            (root / name).write_text(damage)
                        found = self.probe(root, status=None)
                        self.assertTrue(found.values(*figures) == healthy or found.warnings or found.errors)
                        self.assertNotIn("0", found.values(*figures))
                (root / name).rmdir()
                (root / name).write_text(text)

    def test_a_machine_with_no_files_fails_by_name_until_it_is_overridden(self):
        root = self.plant({"etc/empty": ""})
        found = self.probe(root, status=2)
        self.assertIn("memory_total_mb", found.errors["memory"])
        self.assertIn("cpu_total_compute", found.errors["cpu"])
        self.assertEqual(self.probe(root, "memory_total_mb = 100", "cpu_total_compute = 100").errors, {})

    def test_zero_or_absurd_memory_fails_the_probe(self):
        for kilobytes in (0, 1 << 52):
            found = self.probe(self.plant(machines.pi4(64, kilobytes)), status=2)
            self.assertIn("memory_total_mb", found.errors["memory"])


class OtherPlugins(FingerprintTest):
    def echoes(self, **settings):
        """Builds a fingerprinter of each name, and gives the configuration that has it report these things."""
        for name in settings:
            build_sample(self.cluster, name, source="echo_plugin.c")
        return f'plugin_dir = "{self.cluster.dir}"\n' + "".join(
            block(f'plugin "{name}"', block("config", *lines)) for name, lines in settings.items())

    def test_the_override_that_a_failure_names_mends_a_third_partys_probe(self):
        root, top = self.plant(machines.ARM_CLOUD), self.echoes(wrapped=['resource = "memory"', "amount = -1"])
        self.assertIn("memory_total_mb", self.probe(root, top=top, status=2).errors["wrapped"])
        fact = self.probe(root, "memory_total_mb = 300", top=top).facts["resource.memory"]
        self.assertEqual((fact["Value"], fact["Origin"]), ("300", "overridden"))

    def test_an_address_must_be_one(self):
        top = self.echoes(prefixed=['address = "10.0.0.1/24"'], named=['address = "eth0"'], six=['address = "fd00::1"'])
        found = self.probe(self.plant(machines.ARM_CLOUD), top=top, status=2)
        self.assertEqual((sorted(found.errors), found.values("address.extra")), (["named", "prefixed"], ["fd00::1"]))

    def test_a_figure_that_two_plugins_give_counts_once_with_a_warning(self):
        seats = 'resource = "acme/licence/pro"'
        agent = self.cluster.single(top=self.echoes(one=[seats, "amount = 2"], two=[seats, "amount = 3"]))
        node = agent.api(f"/v1/node/{node_id(agent, agent)}")
        self.assertEqual([device["Count"] for device in node["NodeResources"]["Devices"]], [3])
        self.assertIn("3, replaces the 2 that the one probe gives", agent.cli("node", "status", "-self"))

    def test_a_probe_that_is_switched_off_is_missed_by_name_until_it_is_overridden(self):
        root, off = self.plant(machines.ARM_CLOUD), block("options", '"fingerprint.denylist" = "memory"')
        self.assertIn("memory_total_mb", self.probe(root, off, status=2).errors["memory"])
        fact = self.probe(root, off, "memory_total_mb = 300").facts["resource.memory"]
        self.assertEqual((fact["Value"], fact["Source"]), ("300", "client.memory_total_mb"))


class InAnAgent(FingerprintTest):
    def agent_on(self, root):
        return self.cluster.single(client=block("options", f'"fingerprint.root" = "{root}"'))

    def test_constraints_written_for_nomad_match(self):
        agent = self.cluster.single()
        agent.api("/v1/jobs", job("web", FOREVER, kind="service", Constraints=[
            {"LTarget": "${attr.nomad.version}", "Operand": "semver", "RTarget": ">= 1.11.0, < 1.12.0"},
            {"LTarget": "${attr.os.signals}", "Operand": "set_contains", "RTarget": "SIGHUP,SIGIO,SIGIOT"}]))
        running(agent, "web")

    def test_reserving_cores_that_the_node_lacks_takes_nothing_off(self):
        root = self.plant(machines.pi4(64, 3999784))
        agent = self.cluster.single(client=block("options", f'"fingerprint.root" = "{root}"')
                                    + block("reserved", 'cores = "3-9"'))
        self.assertEqual(agent.api(f"/v1/node/{node_id(agent, agent)}")["Attributes"]["cpu.usablecompute"], "4500")
        self.assertIn("6 of the CPUs in client.reserved.cores", agent.cli("node", "status", "-self"))

    def test_a_failed_probe_is_named_by_the_node_and_the_job_until_it_mends(self):
        root = self.plant({**machines.ARM_CLOUD, "proc/meminfo": "MemTotal: 0 kB\n"})
        agent = self.agent_on(root)
        agent.api("/v1/jobs", job("web", FOREVER, kind="service"))
        for command in (("node", "status", "-self"), ("job", "why", "web")):
            self.assertRegex(agent.cli(*command), r"memory probe failed.*memory_total_mb")
        machines.plant(self.cluster.dir / root, machines.ARM_CLOUD)
        running(agent, "web")

    def test_a_node_that_shrinks_stops_nothing_takes_no_more_and_says_so(self):
        root = self.plant(machines.CONTAINER_V2)
        agent = self.agent_on(root)
        agent.api("/v1/jobs", job("old", FOREVER, kind="service", memory=800))
        old, node = running(agent, "old"), node_id(agent, agent)
        disk = agent.api(f"/v1/node/{node}")["NodeResources"]["Disk"]
        machines.plant(self.cluster.dir / root, {"sys/fs/cgroup/system.slice/memory.max": f"{512 << 20}\n"})
        until("it has shrunk", lambda: "shrunk to 512 MB" in agent.cli("node", "status", "-self"), step=0.5)
        agent.api("/v1/jobs", job("new", FOREVER, kind="service"))
        until("the new job waits", lambda: "blocked" in [e["Status"] for e in agent.api("/v1/job/new/evaluations")])
        self.assertEqual(ids(running(agent, "old")), ids(old))

        (agent.data_dir / "alloc" / old[0]["ID"] / "alloc" / "data" / "large").write_bytes(b"x" * (8 << 20))
        agent.stop()
        machines.plant(self.cluster.dir / root, machines.CONTAINER_V2)
        agent.start()
        running(agent, "new")
        self.assertEqual(agent.api(f"/v1/node/{node}")["NodeResources"]["Disk"], disk)
