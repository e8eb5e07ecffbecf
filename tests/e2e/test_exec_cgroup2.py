"""The exec driver on cgroup version 2, whatever the host has: the whole agent runs in a qemu guest."""

import json
import re

from guest import run_agent_in_guest
from harness import ClusterTest
from support import NO_RESCHEDULE, NO_RESTART, block, group

SCENARIO = """
mount -t cgroup2 -o nsdelegate none /sys/fs/cgroup
# As a service manager would delegate it, with this shell as a second process in the agent's cgroup.
echo '+memory +cpu +cpuset +pids' > /sys/fs/cgroup/cgroup.subtree_control
service=/sys/fs/cgroup/service
mkdir $service; echo $$ > $service/cgroup.procs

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
"""


def job_text(name, script):
    return block(f'job "{name}"', group(NO_RESTART, NO_RESCHEDULE, block(
        'task "t"', 'driver = "exec"', block("resources", "cpu = 500", "memory = 64"),
        block("config", 'command = "sh"', f'args = ["-c", {json.dumps(script)}]'))))


class CgroupV2(ClusterTest):
    def test_limits_hold_beneath_the_agents_cgroup_across_a_crash_and_nothing_is_left(self):
        seen = run_agent_in_guest(self.cluster.dir / "root", SCENARIO, ["orch-exec-launcher", "exec.so"], {
            "hog.hcl": job_text("hog", "exec dd if=/dev/zero of=/dev/null bs=200M count=1").encode(),
            "web.hcl": job_text("web", "exec sleep 600").encode()})
        assert "Exit Code: 137" in seen["hog"] and "OOM" in seen["hog"]
        assert re.fullmatch(r"/sys/fs/cgroup/service/orch-[0-9a-f-]{36}", seen["run"])
        assert seen["limits"].split() == [str(64 << 20), "50", "8194"]
        assert 0 < json.loads(seen["usage"])["ResourceUsage"]["MemoryStats"]["Usage"] < 64 << 20
        assert seen["left"] == "orch-agent"
