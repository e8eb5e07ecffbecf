"""The exec driver on cgroup version 2, whatever the host has: the whole agent runs in a qemu guest."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from guest import guest_kernel, pack_initramfs
from harness import ORCH, ClusterTest
from support import NO_RESCHEDULE, NO_RESTART, block, group

BUILD = Path(ORCH).parents[1]
PLUGINS = ["orch-exec-launcher", "exec.so", "cpu.so", "memory.so", "storage.so", "network.so", "host.so"]

# An initramfs cannot be left with pivot_root, so the guest first moves to a tmpfs.
INIT = """
mkdir /new && mount -t tmpfs -o mode=755 root /new
for each in /*; do [ $each = /new ] || cp -a $each /new/; done
exec switch_root /new /bin/sh /scenario
"""

SCENARIO = """
export PATH=/orch/bin:/bin ASAN_OPTIONS=detect_leaks=0
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev; mount -t cgroup2 none /sys/fs/cgroup
ip link set lo up
exec < /dev/null
# As a service manager would delegate it, with this shell as a second process in the agent's cgroup.
echo '+memory +cpu +cpuset +pids' > /sys/fs/cgroup/cgroup.subtree_control
service=/sys/fs/cgroup/service
mkdir $service; echo $$ > $service/cgroup.procs

start() { orch agent -config /agent.hcl & agent=$!; until orch node status | grep -q ready; do sleep 0.2; done; }
await() { until orch job allocs $1 | grep -q $2; do sleep 0.2; done; }
start
orch job run -detach /hog.hcl; await hog failed
echo "hog= $(orch alloc status $(orch job allocs hog | awk '/failed/ { print $1 }') | grep Terminated)"
orch job run -detach /web.hcl; await web running
web=$(orch job allocs -verbose web | awk '/running/ { print $1 }')
kill -9 $agent; wait $agent; start
until orch alloc exec $web true; do sleep 0.2; done
run=/sys/fs/cgroup$(orch alloc exec $web cut -d: -f3 /proc/self/cgroup)
echo "run= $run"
echo limits= $(cat $run/memory.max $run/cpu.weight $run/pids.max)
echo "usage= $(wget -q -O - http://127.0.0.1:4646/v1/client/allocation/$web/stats)"
orch job stop -detach web; await web complete
while [ -e $run ]; do sleep 0.2; done
echo left= $(cd $service; ls -d orch-*)
poweroff -f
"""

AGENT = """
data_dir = "/tmp/data"
server {
  enabled          = true
  bootstrap_expect = 1
}
client {
  enabled           = true
  network_interface = "lo"
  disk_total_mb     = 10000
}
"""


def job_text(name, script):
    return block(f'job "{name}"', group(NO_RESTART, NO_RESCHEDULE, block(
        'task "t"', 'driver = "exec"', block("resources", "cpu = 500", "memory = 64"),
        block("config", 'command = "sh"', f'args = ["-c", {json.dumps(script)}]'))))


class CgroupV2(ClusterTest):
    def make_root(self):
        root = self.cluster.dir / "root"
        programs = [BUILD / "bin/orch", BUILD / "libexec/orch/orch-shim",
                    *(BUILD / "lib/orch/plugins" / name for name in PLUGINS)]
        for program in programs:
            copy = root / "orch" / program.relative_to(BUILD)
            copy.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["strip", "-o", copy, program], check=True)
        # The command line loads libcurl when it needs it.
        [curl] = re.findall(r"=> (\S+/libcurl[^/\s]*\.so\.4)\n", subprocess.check_output(
            ["/sbin/ldconfig", "-p"], text=True))[:1]
        curls = [str(each) for each in Path(curl).parent.glob("libcurl*.so.4")]
        needed = subprocess.run(["ldd", *programs, *curls], capture_output=True, text=True).stdout
        for library in {*curls, *re.findall(r"(/\S+) \(0x", needed)}:
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
        (root / "etc").mkdir()
        for name, text in {
            "scenario": SCENARIO, "agent.hcl": AGENT, "etc/passwd": "nobody:x:65534:65534::/:\n",
            "hog.hcl": job_text("hog", "exec dd if=/dev/zero of=/dev/null bs=200M count=1"),
            "web.hcl": job_text("web", "exec sleep 600"),
        }.items():
            (root / name).write_text(text)
        return root

    def test_limits_hold_beneath_the_agents_cgroup_across_a_crash_and_nothing_is_left(self):
        kernel = guest_kernel()
        image = pack_initramfs(self.make_root(), INIT)
        try:
            said = subprocess.run(
                ["qemu-system-x86_64", "-m", "1024", "-nographic", "-no-reboot", "-nic", "none", "-kernel", kernel,
                 "-initrd", image, "-append", "console=ttyS0 quiet panic=-1"],
                stdin=subprocess.DEVNULL, capture_output=True, timeout=400).stdout.decode(errors="replace")
        except subprocess.TimeoutExpired as late:
            self.fail(late.stdout.decode(errors="replace")[-4000:])
        seen = dict(re.findall(r"^(\w+)= (.*?)\s*$", said, re.M))
        assert "left" in seen, said[-4000:]
        assert "Exit Code: 137" in seen["hog"] and "OOM" in seen["hog"]
        assert re.fullmatch(r"/sys/fs/cgroup/service/orch-[0-9a-f-]{36}", seen["run"])
        assert seen["limits"].split() == [str(64 << 20), "50", "8194"]
        assert 0 < json.loads(seen["usage"])["ResourceUsage"]["MemoryStats"]["Usage"] < 64 << 20
        assert seen["left"] == "orch-agent"
