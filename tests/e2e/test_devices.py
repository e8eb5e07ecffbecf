"""Devices: the cdi plugin's units, their placement, and what a process is given. test_docker_devices has containers."""

import json
import os
import subprocess
from pathlib import Path

from cards import GREEDY, LOOK, SEEN_WITH_LARGE, SEEN_WITH_NONE, Cards, memory, wants, with_devices
from harness import ORCH, ROOT, ClusterTest, require, until
from last_release import released, upgrade
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, block, driver_of, ended, events, group, node_id,
                     running, submit, task)

PLUGIN = Path(ORCH).parents[1] / "lib/orch/plugins/cdi.so"


def node_of(server, client=None):
    return server.api(f"/v1/node/{node_id(server, client or server)}")


def units_of(agent):
    """Maps each unit's id to its device and its problem."""
    return {unit["ID"]: ("{Vendor}/{Type}/{Name}".format(**device), unit["HealthDescription"])
            for device in node_of(agent)["NodeResources"]["Devices"] for unit in device["Instances"]}


def probe_again(agent):
    """Sooner than the next probe would."""
    agent.stop()
    agent.start()
    agent.wait_for("it answers", lambda: agent.api("/v1/nodes"))


def spec(kind, **devices):
    """Each device is given as the paths of its nodes, which are all /dev/zero on the host."""
    return json.dumps({"cdiVersion": "0.6.0", "kind": kind, "devices": [
        {"name": name, "containerEdits": {"deviceNodes": [{"path": f"/dev/{path}", "hostPath": "/dev/zero"}
                                                          for path in paths.split()]}}
        for name, paths in devices.items()]})


class Specs(ClusterTest):
    def start(self, *folders):
        paths = [self.cluster.dir / f"specs{at}" for at in range(len(folders))]
        for path, files in zip(paths, folders):
            path.mkdir()
            for name, text in files.items():
                (path / name).write_text(text)
        setting = f"spec_dirs = {json.dumps(list(map(str, paths)))}"
        return self.cluster.single(top=block('plugin "cdi"', block("config", setting)))

    def test_each_piece_of_hardware_is_offered_once(self):
        agent = self.start({
            "a.json": spec("amd.com/gpu", card0="kfd r0", card1="kfd r1", both="kfd r0 r1"),
            "b.json": spec("management.amd.com/gpu", whole="kfd r0"),
            "c.json": spec("acme.io/npu", parent="n0", part1="n0 c1", part2="n0 c2", all="n0 c1 c2"),
            "d.json": spec("wsl.test/gpu", all="dxg"),
        })
        self.assertEqual({name: device for name, (device, _) in units_of(agent).items()}, {
            "card0": "amd/gpu/generic", "card1": "amd/gpu/generic", "part1": "acme/npu/generic",
            "part2": "acme/npu/generic", "all": "wsl/gpu/generic"})

    def test_a_later_folder_wins_and_annotations_are_attributes(self):
        annotated = """{cdiVersion: 0.6.0, kind: acme.io/fpga, annotations: {acme.io/memory: 8 GiB, model: F1},
                        devices: [{name: a, annotations: {slot: 1}, containerEdits: {env: [CARD=late]}},
                                  {name: b, annotations: {slot: 2}, containerEdits: {env: [CARD=b]}}]}"""
        agent = self.start({"early.json": spec("acme.io/fpga", a="f0")}, {"late.yaml": annotated})
        [device] = node_of(agent)["NodeResources"]["Devices"]
        self.assertEqual((device["Name"], device["Attributes"]["memory"]), ("F1", {"Int": 8, "Unit": "GiB"}))
        self.assertEqual([unit["Attributes"] for unit in device["Instances"]],
                         [{"slot": {"Int": slot, "Unit": ""}} for slot in (1, 2)])
        first = block("constraint", 'attribute = "${device.attr.slot}"', 'value = "1"')
        submit(agent, "j", group(with_devices(task("echo $CARD"), wants(first, name="acme/fpga/F1"))), kind="batch")
        self.assertEqual(agent.cli("alloc", "logs", ended(agent, "j")[0]["ID"]), "late\n")

    def test_a_wrong_spec_is_named_and_costs_only_itself(self):
        good = spec("acme.io/fpga", a="f0")
        bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
        wrong = {
            "cut.json": (good[:30], "line 1"), "empty.yaml": ("", "it is empty"),
            "deep.yaml": ("[" * 100, "nested too deeply"), "bomb.yaml": (bomb, "too many values"),
            "huge.yaml": (" " * (5 << 20), "4 MiB"), "kind.json": (good.replace("acme.io/", ""), "VENDOR/CLASS"),
            "name.json": (good.replace('"a"', '"a,b"'), "a device's name"),
            "path.json": (good.replace("/dev/f0", "f0"), "absolute path"),
            "version.json": (good.replace("0.6.0", "2.0.0"), "cdiVersion"), "twice.json": (good, "has it already"),
        }
        agent = self.start({"good.json": good, **{name: text for name, (text, _) in wrong.items()},
                            "stale.json": spec("acme.io/fpga", b="f1").replace("/dev/zero", "/dev/absent")})
        [probe] = [each for each in node_of(agent)["Probes"] if each["Name"] == "cdi"]
        for name, (_, cause) in wrong.items():
            self.assertTrue([each for each in probe["Warnings"] if name in each and cause in each], (name, probe))
        units = units_of(agent)
        self.assertEqual(units.pop("a"), ("acme/fpga/generic", ""))
        self.assertRegex(units.pop("b")[1], "^/dev/absent: No such file.*generate .*stale.json again")
        self.assertEqual(units, {})


class Gpus(ClusterTest):
    def start(self, *settings):
        self.cards = Cards(self.cluster, *settings)
        self.agent = self.cluster.single(top=self.cards.settings)

    def output(self, name, *lines):
        submit(self.agent, name, group(NO_RESTART, NO_RESCHEDULE, *lines), kind="batch")
        [alloc] = until("it ends", lambda: self.agent.allocs(name, "complete") + self.agent.allocs(name, "failed"))
        self.assertEqual(alloc["ClientStatus"], "complete", events(self.agent, alloc))
        return self.agent.cli("alloc", "logs", alloc["ID"])

    def why(self, name, *devices):
        submit(self.agent, name, group(with_devices(task(FOREVER), *devices)), kind="batch")
        return " ".join(self.agent.cli("job", "why", name, status=None).split())

    def test_the_library_gives_model_and_memory_and_stays_out_of_the_agent(self):
        self.start()
        self.assertEqual(units_of(self.agent), {"GPU-aaaa": ("nvidia/gpu/Tiny T4", ""),
                                                "GPU-bbbb": ("nvidia/gpu/Huge H100-80GB", "")})
        self.assertNotIn("libnvidia-ml", Path(f"/proc/{self.agent.process.pid}/maps").read_text())
        script = f"echo $CUDA_VISIBLE_DEVICES $ORCH_DEVICES_gpu; {FOREVER}"
        submit(self.agent, "large", group(with_devices(task(script), wants(memory(">=", "40 GiB")))))
        [alloc] = running(self.agent, "large")
        until("it has told", lambda: self.agent.cli("alloc", "logs", alloc["ID"]) == "GPU-bbbb GPU-bbbb\n")
        status = self.agent.cli("node", "status", "-self")
        self.assertRegex(status, r"nvidia/gpu/Huge H100-80GB +1 +1 +1 +cdi_kind=nvidia.com/gpu, memory=81559 MiB")
        self.assertRegex(status, rf"GPU-bbbb +nvidia/gpu/Huge H100-80GB +{alloc['ID'][:8]} .* healthy")
        self.assertIn("H100-80GB: GPU-bbbb", self.agent.cli("alloc", "status", alloc["ID"]))
        self.assertIn("0 free of 1", self.why("next", wants(memory(">=", "40 GiB"))))
        self.assertRegex(self.why("more", wants(memory(">", "1 TiB"))), r"has \$\{device.attr.memory\} = \d+ MiB")
        self.assertIn("its devices are nvidia/gpu/Tiny T4, nvidia/gpu/Huge", self.why("other", wants(name="amd/gpu")))

    def test_a_task_with_two_models_is_told_of_both(self):
        self.start()
        both = with_devices(task("echo $ORCH_DEVICES_gpu $ORCH_DEVICES_nvidia_gpu_Tiny_T4"), wants(), wants())
        self.assertEqual(self.output("both", both), "GPU-aaaa,GPU-bbbb GPU-aaaa\n")

    def test_specs_alone_do_without_the_library(self):
        self.cards = Cards(self.cluster)
        (self.cards.home / "libnvidia-ml.so.580.1").write_text("no library")
        self.agent = self.cluster.single(top=self.cards.settings)
        self.assertEqual(set(units_of(self.agent).values()), {("nvidia/gpu/generic", "")})
        self.assertIn("NVIDIA's library does not load", self.agent.cli("node", "status", "-self"))

    def test_a_unit_that_fails_is_not_started_on_or_given_out_until_it_recovers(self):
        self.start()
        submit(self.agent, "holder", group(NO_RESCHEDULE, with_devices(task(FOREVER), wants(memory(">", "40 GB")))))
        [alloc] = running(self.agent, "holder")
        self.cards.set_states("lost", "ecc")
        probe_again(self.agent)
        until("both have failed", lambda: all(problem for _, problem in units_of(self.agent).values()))
        self.assertIn("The unit GPU-aaaa is unhealthy", json.dumps(node_of(self.agent)["Events"]))
        # The running task is left alone, and a new agent still knows its variables.
        self.assertEqual(self.agent.cli("alloc", "exec", "-t=false", alloc["ID"], "printenv", "FROM_SPEC"), "yes\n")
        self.agent.cli("alloc", "restart", alloc["ID"])
        ended(self.agent, "holder", "failed")
        self.assertIn("GPU-bbbb of nvidia/gpu/Huge H100-80GB is unhealthy: it has had 3 uncorrected",
                      events(self.agent, alloc))
        self.assertIn("0 of its 1 units of device nvidia/gpu are healthy; GPU-aaaa is not", self.why("next", wants()))
        self.cards.set_states("lost", "ok")
        probe_again(self.agent)
        [alloc] = running(self.agent, "next")
        [given] = self.agent.api(f"/v1/allocation/{alloc['ID']}")["AllocatedResources"]["Tasks"]["t"]["Devices"]
        self.assertEqual(given["DeviceIDs"], ["GPU-bbbb"])
        self.cards.states.unlink()
        probe_again(self.agent)
        until("the library's own failure shows", lambda: "version mismatch" in units_of(self.agent)["GPU-bbbb"][1])

    def test_an_exec_task_gets_exactly_its_devices_from_an_isolated_plugin(self):
        require(os.geteuid() == 0, "the exec driver needs root")
        self.start('isolation = "process"')
        driver = driver_of(self.agent, self.agent, "exec")
        require(driver["Healthy"], driver["HealthDescription"])
        look = task(LOOK, GREEDY).replace("raw_exec", "exec")
        self.assertEqual(self.output("large", with_devices(look, wants(memory(">", "40 GB")))), SEEN_WITH_LARGE)
        self.assertEqual(self.output("none", look), SEEN_WITH_NONE)

    def test_the_plugin_keeps_every_rule(self):
        require(os.geteuid() == 0, "a device node that is given by its numbers needs root")
        cards = Cards(self.cluster)
        said = self.cluster.cli("plugin", "check", PLUGIN, "-settings", json.dumps({"spec_dirs": [str(cards.home)]}))
        self.assertIn("each healthy unit gives paths that exist", said)
        self.assertIn(", 0 broken, 0 skipped", said)


class NewPlugin(ClusterTest):
    def build(self, name, old="", new=""):
        self.cluster.cli("plugin", "new", "device", name)
        source = self.cluster.dir / name / f"{name}.c"
        self.assertIn(old, source.read_text())
        source.write_text(source.read_text().replace(old, new))
        subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{ROOT}/sdk/include",
                        "-o", self.cluster.dir / f"{name}.so", source], check=True)
        return self.cluster.dir / f"{name}.so"

    def test_the_starter_keeps_every_rule_and_serves_a_task(self):
        self.assertIn(", 0 broken, 0 skipped", self.cluster.cli("plugin", "check", self.build("cards")))
        agent = self.cluster.single(top=f'plugin_dir = "{self.cluster.dir}"\n' + block('plugin "cards"'))
        submit(agent, "j", group(with_devices(task("echo $CARD_MODEL $ORCH_DEVICES_card"),
                                              wants("count = 2", memory("=", "8192 MiB"), name="card"))), kind="batch")
        self.assertEqual(agent.cli("alloc", "logs", ended(agent, "j")[0]["ID"]), "model-1 left,right\n")

    def test_each_kind_of_mistake_breaks_a_rule(self):
        for name, old, new, cause in (
            ("twins", '"right"', '"left"', 'have the same id, "left"'),
            ("absent", '"/dev/full"', '"/dev/absent"', "/dev/absent is not a device"),
            ("relative", '"/dev/card-%s"', '"card-%s"', "must both be absolute paths"),
            ("lax", "return orch_fail(call,", "return !orch_fail(call,", "accepts a unit that it did not report"),
        ):
            self.assertIn(cause, self.cluster.cli("plugin", "check", self.build(name, old, new), status=1))


class Upgrade(ClusterTest):
    """A server of the last release, with a new client whose units have ids."""

    def start(self, *states):
        cards = Cards(self.cluster)
        cards.set_states(*states)
        server = self.cluster.add("server", block("server", "enabled = true", "bootstrap_expect = 1"),
                                  program=released())
        server.wait_for("it leads", lambda: server.api("/v1/status/leader"))
        return server, self.cluster.client([server], top=cards.settings)

    def test_a_units_health_arrives_once_the_servers_are_upgraded(self):
        server, client = self.start("ok", "ecc")
        upgrade(server)
        until("the failed unit shows", lambda: [
            unit["ID"] for device in node_of(server, client)["NodeResources"]["Devices"]
            for unit in device["Instances"] if not unit["Healthy"]] == ["GPU-bbbb"])

    def test_units_that_the_last_release_gave_out_stay_taken(self):
        server, _ = self.start("ok", "ok")
        holder = group(with_devices(task(f"echo $ORCH_DEVICES_gpu; {FOREVER}"), wants()))
        submit(server, "old", holder)
        [old] = running(server, "old")
        upgrade(server)
        until("the cluster's version rises", lambda: server.api("/v1/agent/debug")["Raft"]["ClusterVersion"] == 2)
        submit(server, "new", holder.replace("count = 1", "count = 2"))
        [new] = running(server, "new")
        until("each has its own", lambda: [server.cli("alloc", "logs", each["ID"]) for each in (old, new)]
              == ["GPU-aaaa\n", "GPU-bbbb\n"])
        self.assertEqual(len(server.allocs("new")), 1)
