"""The oci driver on cgroup version 2, whatever the host has: the whole agent runs in a qemu guest."""

import json
import lzma

from guest import guest_kernel, run_agent_in_guest
from harness import ClusterTest, require
from oci import Registry
from support import NO_RESCHEDULE, NO_RESTART, block, group

SCENARIO = """
insmod /overlay.ko
mount -t cgroup2 -o nsdelegate none /sys/fs/cgroup
httpd -p 127.0.0.1:5000 -h /registry
start
orch job run -detach /box.hcl; await box running
box=$(orch job allocs -verbose box | awk '/running/ { print $1 }')
inside() { orch alloc exec -t=false $box sh -c "$1" 2>&1; }
echo own= $(inside 'cat /proc/self/cgroup')
echo limits= $(inside 'cd /sys/fs/cgroup; cat memory.low memory.max pids.max cpu.weight
                       cut -d " " -f 2 cpu.max; echo 1 > pids.max')
echo device= $(inside 'mknod /kmsg c 1 11 && head -c 1 /dev/zero | wc -c; : < /kmsg')
echo "usage= $(wget -q -O - http://127.0.0.1:4646/v1/client/allocation/$box/stats)"
inside 'touch /go'; await box failed
echo "end_of_box= $(orch alloc status $box | grep Terminated)"
while ls -d /sys/fs/cgroup/orch-*-* > /dev/null 2>&1; do sleep 0.2; done
"""
SCRIPT = "until test -e /go; do sleep 0.2; done; exec dd if=/dev/zero of=/dev/null bs=200M count=1"
JOB = block('job "box"', group(NO_RESTART, NO_RESCHEDULE, block(
    'task "t"', 'driver = "oci"', block("resources", "cpu = 500", "memory = 64"),
    block("config", 'image = "127.0.0.1:5000/a:1"', 'network_mode = "none"', "pids_limit = 50", "cpu_hard_limit = true",
          'memory_reservation = "8m"', 'command = "sh"', f'args = ["-c", {json.dumps(SCRIPT)}]'))))


class CgroupV2(ClusterTest):
    def test_limits_and_rules_for_devices_hold_and_show_in_the_container(self):
        module = next(guest_kernel().parent.glob("overlay.ko*"), None)
        require(module, "the guest kernel has no overlay module")
        root, registry = self.cluster.dir / "root", Registry(self)
        manifest = registry.manifest()
        for kind in "blobs", "manifests":
            (root / "registry/v2/a" / kind).mkdir(parents=True)
        files = {f"registry/v2/a/blobs/{name}": data for name, data in registry.parts.items()}
        files.update({"registry/v2/a/manifests/1": json.dumps(manifest).encode(), "box.hcl": JOB.encode(),
                      "overlay.ko": (lzma.decompress if module.suffix == ".xz" else bytes)(module.read_bytes())})
        seen = run_agent_in_guest(root, SCENARIO, ["orch-oci-launcher", "orch-oci-puller", "oci.so"], files)
        assert seen["own"] == "0::/"
        assert seen["limits"].startswith(f"{8 << 20} {64 << 20} 51 50 100000 "), seen
        assert "Read-only" in seen["limits"], seen
        assert "1" in seen["device"].split() and "Operation not permitted" in seen["device"], seen
        assert 0 < json.loads(seen["usage"])["ResourceUsage"]["MemoryStats"]["Usage"] < 64 << 20
        assert "Exit Code: 137" in seen["end_of_box"] and "OOM" in seen["end_of_box"]
