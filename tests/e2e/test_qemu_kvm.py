"""The qemu driver with KVM on any host: the agent runs in a guest whose emulated processor can virtualise."""

import shutil
from pathlib import Path

from guest import HALT, guest_kernel, run_agent_in_guest
from harness import ClusterTest, require
from support import NO_RESCHEDULE, NO_RESTART, block, group

MODULES = ["irqbypass", "kvm", "kvm-amd"]
FIRMWARE = ["bios-256k.bin", "kvmvapic.bin"]
SCENARIO = f"""
for module in {" ".join(MODULES)}; do insmod /$module.ko; done
echo 'plugin "qemu" {{ config {{ image_paths = ["/"] }} }}' >> /agent.hcl
start
orch job run -detach /vm.hcl
until orch alloc logs -job vm | grep -q VM || orch job allocs vm | grep -q failed; do sleep 0.5; done
echo console= $(orch alloc logs -job vm) $(orch alloc logs -stderr -job vm)
echo machines= $(ls -l /proc/[0-9]*/fd | grep -c kvm-vm)
"""
CONFIG = block("config", 'image_path = "/halt.img"', 'accelerator = "kvm"',
               'args = ["-L", "/", "-vga", "none", "-nic", "none"]')


class Kvm(ClusterTest):
    def test_a_guest_boots_with_kvm(self):
        modules = [guest_kernel().with_name(f"{name}.ko") for name in MODULES]
        require(all(each.exists() for each in modules), f"the modules {MODULES} are not beside the guest's kernel")
        firmware = [next(Path("/usr/share").glob(f"[qs]e[ma]*/{name}")) for name in FIRMWARE]
        job = block('job "vm"', group(NO_RESTART, NO_RESCHEDULE, block(
            'task "t"', 'driver = "qemu"', CONFIG, block("resources", "memory = 64"))))
        files = {each.name: each.read_bytes() for each in modules + firmware}
        files |= {"vm.hcl": job.encode(), "halt.img": HALT}
        seen = run_agent_in_guest(self.cluster.dir / "root", SCENARIO, ["qemu.so", "orch-qemu-launcher"], files,
                                  [shutil.which("qemu-system-x86_64")], ["-cpu", "qemu64,+svm"])
        assert seen["console"].startswith("VM") and seen["machines"] == "1", seen
