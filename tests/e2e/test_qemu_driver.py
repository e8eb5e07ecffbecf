"""The qemu driver, on real guests under TCG."""

import ctypes
import json
import os
import re
import shutil
import struct
import sys
import urllib.request
from pathlib import Path

from guest import HALT, guest_kernel, pack_initramfs
from harness import ORCH, ClusterTest, free_port, require, until
from support import (NO_RESCHEDULE, NO_RESTART, block, driver_of, ended, events, exit_codes, group, node_id,
                     processes_named, running, submit, task, task_state)

MODULES = ["virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "virtio_blk",
           "failover", "net_failover", "virtio_net", "button", "evdev"]
# Serves the start of its disk, and when its power button is pressed, writes to the disk and powers off.
INIT = f"""
set -e
mkdir -p /proc /dev /www; mount -t proc proc /proc; mount -t devtmpfs dev /dev
for module in {" ".join(MODULES)}; do insmod /$module.ko; done
ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0
echo $(head -n 1 /dev/vda) $(nproc) $(awk '/MemTotal/ {{ print int($2 / 1024) }}' /proc/meminfo) > /www/index.html
httpd -p 80 -h /www
exec 3< /dev/input/$(grep -A 5 'Power Button' /proc/bus/input/devices | grep -o 'event[0-9]*' | head -n 1)
echo guest is up
dd bs=24 count=1 <&3 > /dev/null
echo clean | dd of=/dev/vda conv=fsync
poweroff -f
"""
LANDLOCK_CREATE_RULESET = 444
# Runs a command as if on a kernel that lacks Landlock.
WITHOUT_LANDLOCK = f"""
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7fff0000))
assert seccomp.seccomp_rule_add(rules, 0x50000 | errno.ENOSYS, {LANDLOCK_CREATE_RULESET}, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def qcow2(backing="", data_file=""):
    """An empty image of 1 MB, in clusters for its header, its table of counts, those counts and its map."""
    cluster = 1 << 16
    header = struct.pack(">4sIQIIQIIQQIIQQQQII", b"QFI\xfb", 3, 1024 if backing else 0, len(backing), 16, len(HALT),
                         0, 1, 3 * cluster, cluster, 1, 0, 0, 4 if data_file else 0, 0, 0, 4, 104)
    if data_file:
        header += b"DATA" + struct.pack(">I", len(data_file)) + data_file.encode()
    parts = [header.ljust(1024, b"\0") + backing.encode(), struct.pack(">Q", 2 * cluster), b"\0\1" * 4, b""]
    return b"".join(part.ljust(cluster, b"\0") for part in parts)


def machine(*config, extra="", resources="cpu = 100\nmemory = 128"):
    return block('task "t"', 'driver = "qemu"', block("config", *config), block("resources", resources), extra)


class QemuDriver(ClusterTest):
    def start(self, *settings, client=""):
        require(shutil.which("qemu-system-x86_64"), "qemu-system-x86 is not installed")
        self.images = self.cluster.dir / "images, mostly"
        self.images.mkdir()
        (self.images / "halt.img").write_bytes(HALT)
        self.halt = f'image_path = "{self.images}/halt.img"'
        self.agent = self.cluster.single(
            client=client, top=block('plugin "qemu"', block("config", f'image_paths = ["{self.images}"]', *settings)))
        self.jobs = 0

    def launch(self, *lines):
        self.jobs += 1
        submit(self.agent, f"j{self.jobs}", group(NO_RESTART, NO_RESCHEDULE, *lines))
        return f"j{self.jobs}"

    def console(self, alloc):
        return self.agent.cli("alloc", "logs", alloc["ID"], "t", status=None)

    def boot(self, word, *lines):
        [alloc] = running(self.agent, self.launch(*lines))
        until(f"the guest says {word}", lambda: word in self.console(alloc), timeout=180, step=0.3)
        return alloc

    def stop(self, alloc):
        """Returns how many seconds that took."""
        self.agent.cli("job", "stop", "-detach", alloc["JobID"])
        ended(self.agent, alloc["JobID"])
        times = {event["Type"]: event["Time"] for event in task_state(self.agent, alloc)["Events"]}
        return (times["Terminated"] - times["Killing"]) / 1e9

    def test_a_linux_guest_serves_a_port_and_powers_down_after_an_agent_restart_in_a_long_folder(self):
        kernel, root = guest_kernel(), self.cluster.dir / "root"
        root.mkdir()
        for module in MODULES:
            require(kernel.with_name(f"{module}.ko").exists(), f"there is no {module}.ko beside {kernel}")
            shutil.copy(kernel.with_name(f"{module}.ko"), root)
        deep = self.cluster.dir / ("long" * 30)
        self.start(client=f'alloc_dir = "{deep}/alloc"\nstate_dir = "{deep}/state"')
        disk, port = self.images / "disk.img", free_port()
        disk.write_bytes(b"first\n".ljust(1 << 20, b"\0"))
        args = ["-kernel", shutil.copy(kernel, self.images), "-initrd",
                shutil.copy(pack_initramfs(root, INIT), self.images),
                "-append", "console=ttyS0 quiet no_timer_check"]
        cores = min(2, len(os.sched_getaffinity(0)))
        alloc = self.boot("guest is up", block("network", block('port "http"', f"static = {port}")), machine(
            f'image_path = "{disk}"', 'drive_interface = "virtio"', "graceful_shutdown = true", "guest_agent = true",
            "port_map = { http = 80 }", f"args = {json.dumps(args)}",
            extra='kill_timeout = "30s"', resources=f"cores = {cores}\nmemory = 256"))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}") as page:
            word, cpus, memory_mb = page.read().split()
        assert (word, int(cpus)) == (b"first", cores) and 128 < int(memory_mb) <= 256
        assert (deep / "alloc" / alloc["ID"] / "t/qa.sock").is_socket()
        [link] = deep.glob("state/drivers/qemu/*.graceful")  # A later release must find it as it is.
        assert link.readlink() == deep / "alloc" / alloc["ID"] / "t/qmp.sock"
        self.agent.kill()
        self.agent.start()
        running(self.agent, alloc["JobID"])
        self.stop(alloc)
        assert disk.read_bytes().startswith(b"clean\n"), events(self.agent, alloc) + self.console(alloc)
        assert exit_codes(task_state(self.agent, alloc)) == [0]
        until("no link is left", lambda: not list(self.cluster.dir.rglob("*.graceful")))

    def test_a_machine_is_in_a_cgroup_by_which_the_agent_knows_a_guests_calls(self):
        tops = [top for top in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified") if Path(top, "cgroup.controllers").exists()]
        require(os.geteuid() == 0 and tops, "it needs root, and a hierarchy of cgroups of version 2")
        self.start()
        alloc = self.boot("VM", machine(self.halt, "graceful_shutdown = false"))
        [pid] = processes_named("qemu-system")
        [cgroup] = re.findall(r"^0::(.*/orch-[0-9a-f-]{36})$", Path(f"/proc/{pid}/cgroup").read_text(), re.M)
        self.stop(alloc)
        until("it is removed", lambda: not Path(tops[0] + cgroup).exists())

    def test_a_guest_that_ignores_its_button_gets_its_kill_timeout_unless_the_job_prefers_a_signal(self):
        self.start()
        for config, extra, signal in [("", "", 15), ('args = ["-nographic"]', 'kill_signal = "SIGHUP"', 1),
                                      ("graceful_shutdown = false", "", 2)]:
            patience = f'kill_timeout = "{2 if signal == 15 else 30}s"'
            alloc = self.boot("VM", machine(self.halt, config, extra=f"{patience}\n{extra}"))
            assert signal != 15 or list(self.agent.data_dir.glob("client/drivers/qemu/*.monitor"))
            assert self.stop(alloc) >= 2 or signal != 15
            assert f"terminating on signal {signal} " in self.agent.cli("alloc", "logs", "-stderr", alloc["ID"])

    def test_an_image_may_rest_on_others_in_the_allocation_and_image_paths_and_on_nothing_else(self):
        require(ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1) > 0, "this kernel has no Landlock")
        self.start()
        outside = self.cluster.dir / "outside.img"
        outside.write_bytes(HALT)
        (self.images / "middle").write_bytes(qcow2(backing="halt.img"))
        (self.images / "top").write_bytes(qcow2(backing="middle"))
        (self.images / "far").write_bytes(qcow2(backing=f"{self.images}/middle"))
        copy = task(f"cp '{self.images}/top' ../alloc/ && cp '{self.images}/far' ../alloc/middle",
                    block("lifecycle", 'hook = "prestart"'), name="u")
        self.boot("VM", copy, machine('image_path = "../alloc/top"'))

        (self.images / "link").symlink_to(outside)
        strays = {
            "backing": qcow2(backing=str(outside)), "chain": qcow2(backing="climbing"),
            "climbing": qcow2(backing="../outside.img"), "linked": qcow2(backing="link"),
            "json": qcow2(backing="json:" + json.dumps({"driver": "raw", "file.filename": str(outside)})),
            "data": qcow2(data_file=str(outside)),
            "extent": f'# Disk DescriptorFile\nversion=1\nCID=1\nparentCID=ffffffff\ncreateType="monolithicFlat"\n'
                      f'RW 2048 FLAT "{outside}" 0\n'.encode(),
        }
        for name, image in strays.items():
            (self.images / name).write_bytes(image)
        del strays["climbing"]
        for job in [self.launch(machine(f'image_path = "{self.images}/{name}"')) for name in strays]:
            [alloc] = ended(self.agent, job, "failed")
            self.assertRegex(self.agent.cli("alloc", "logs", "-stderr", alloc["ID"]),
                             "Could not open '.*(outside.img|link)': Permission denied")

    def test_a_machine_gets_no_other_tasks_secrets_no_file_of_the_host_and_not_the_agents_environment(self):
        require(ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, 1) > 0, "this kernel has no Landlock")
        self.cluster.env["SHOP_LOGIN"] = "for-the-agent"
        self.start()
        copy = task(f"cp '{self.images}/halt.img' local/; cp local/halt.img secrets/",
                    block("lifecycle", 'hook = "prestart"'), name="u")
        self.boot("VM", copy, machine('image_path = "../u/local/halt.img"'))
        [alloc] = ended(self.agent, self.launch(copy, machine('image_path = "../u/secrets/halt.img"')), "failed")
        self.assertIn("Permission denied", self.agent.cli("alloc", "logs", "-stderr", alloc["ID"], "t"))
        private = self.cluster.write("private", "of the host")
        [alloc] = ended(self.agent, self.launch(machine(self.halt, f'args = ["-hdb", "{private}"]')), "failed")
        self.assertIn("Permission denied", self.agent.cli("alloc", "logs", "-stderr", alloc["ID"]))
        [alloc] = ended(self.agent, self.launch(machine('image_path = "${SHOP_LOGIN}"')), "failed")
        self.assertIn("cannot find ${SHOP_LOGIN}", events(self.agent, alloc))

    def test_without_landlock_only_raw_images_run_unless_the_operator_consents(self):
        self.cluster.launcher = [sys.executable, "-c", WITHOUT_LANDLOCK]
        self.start()
        (self.images / "top").write_bytes(qcow2(backing="halt.img"))
        overlay = machine(f'image_path = "{self.images}/top"')
        [alloc] = ended(self.agent, self.launch(overlay), "failed")
        assert "has no Landlock" in events(self.agent, alloc)
        copy = task(f"cp '{self.images}/halt.img' ../alloc/", block("lifecycle", 'hook = "prestart"'), name="u")
        alloc = self.boot("VM", copy, machine('image_path = "../alloc/halt.img"'))
        folder = self.agent.data_dir / "alloc" / alloc["ID"]
        assert (folder / "t/shared-image").samefile(folder / "alloc/halt.img")
        self.agent = self.cluster.single(top=block('plugin "qemu"', block(
            "config", f'image_paths = ["{self.images}"]', "confine = false")))
        self.boot("VM", overlay)

    def test_what_the_operator_has_not_allowed_and_what_is_missing_are_named(self):
        self.start('args_allowlist = ["-rtc"]', 'emulators_allowlist = ["x86_64"]')
        outside = self.cluster.write("outside.img", "")
        link = task(f"ln -s {outside} $NOMAD_ALLOC_DIR/link", block("lifecycle", 'hook = "prestart"'), name="u")
        for lines, cause in [
            ([machine('image_path = "local/absent.img"')], "cannot find local/absent.img"),
            ([machine(f'image_path = "{outside}"')], "image_paths"),
            ([machine(f'image_path = "{self.images}/../outside.img"')], "image_paths"),
            ([link, machine('image_path = "../alloc/link"')], "image_paths"),
            ([machine('image_path = "local"')], "not a file"),
            ([machine(self.halt, 'args = ["-rtc", "base=utc", "-usb"]')], 'has not put "-usb"'),
            ([machine(self.halt, f'args = ["{outside}"]')], "args_allowlist"),
            ([machine(self.halt, 'emulator = "i386"')], "emulators_allowlist"),
            ([machine(self.halt, 'accelerator = "tcg,usb=on"')], "one word"),
            ([machine(self.halt, 'drive_interface = "sata"')], "drive_interface must be"),
            ([machine(self.halt, "port_map = { ssh = 22 }")], 'no network block has a port "ssh"'),
        ]:
            [alloc] = ended(self.agent, self.launch(*lines), "failed")
            assert cause in events(self.agent, alloc), events(self.agent, alloc)
        with self.assertRaisesRegex(AssertionError, 'did you mean "accelerator"'):
            self.launch(machine(self.halt, 'acelerator = "tcg"'))
        copy = task(f"cp '{self.images}/halt.img' $NOMAD_ALLOC_DIR", block("lifecycle", 'hook = "prestart"'), name="u")
        [alloc] = running(self.agent, self.launch(
            copy, machine('image_path = "${NOMAD_ALLOC_DIR}/halt.img"', 'args = ["-rtc", "base=utc"]')))
        until("an image of its own boots", lambda: "VM" in self.console(alloc))

    def test_it_is_unavailable_until_qemu_appears(self):
        program = shutil.which("qemu-system-x86_64")
        self.cluster.env["PATH"] = str(self.cluster.dir)
        self.start()

        def node():
            return self.agent.api(f"/v1/node/{node_id(self.agent, self.agent)}")
        driver = driver_of(self.agent, self.agent, "qemu")
        assert not driver["Healthy"] and f"no qemu-system-x86_64 in {self.cluster.dir}" in driver["HealthDescription"]
        (self.cluster.dir / "qemu-system-x86_64").symlink_to(program)
        until("it is healthy", lambda: node()["Drivers"]["qemu"]["Healthy"])
        assert node()["Attributes"]["driver.qemu.version"].count(".") == 2

    def test_it_keeps_the_rules_of_the_sdk(self):
        self.start()
        config = {"image_path": f"{self.images}/halt.img", "graceful_shutdown": False}
        said = self.cluster.cli("plugin", "check", Path(ORCH).parents[1] / "lib/orch/plugins/qemu.so",
                                "-settings", json.dumps({"image_paths": [str(self.images)]}),
                                "-task", json.dumps(config),
                                "-exiting", json.dumps({**config, "args": ["-no-such-option"]}), "-exit-code=1")
        assert ", 0 broken" in said, said
