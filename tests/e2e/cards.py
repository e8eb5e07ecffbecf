"""Make-believe GPUs: a CDI spec of the form that nvidia-ctk writes, and a stand-in for NVIDIA's library."""

import subprocess

from harness import ROOT, Cluster
from support import block

SPEC = """---
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
- name: "0"
  containerEdits: &first
    deviceNodes:
    - path: /dev/nvidia0
      hostPath: /dev/zero
- name: "1"
  containerEdits: &second
    deviceNodes:
    - path: /dev/nvidia1
      hostPath: /dev/full
    - path: /dev/dri/renderD129
      type: c
      major: 1
      minor: 5
- name: GPU-aaaa
  containerEdits: *first
- name: GPU-bbbb
  containerEdits: *second
- name: all
  containerEdits:
    deviceNodes:
    - {{path: /dev/nvidia0, hostPath: /dev/zero}}
    - {{path: /dev/nvidia1, hostPath: /dev/full}}
containerEdits:
  env: [FROM_SPEC=yes]
  deviceNodes:
  - {{path: /dev/nvidiactl, hostPath: /dev/null}}
  hooks:
  - hookName: createContainer
    path: /usr/bin/nvidia-cdi-hook
    args: [nvidia-cdi-hook, create-symlinks, --link, "libcuda.so.1::/opt/cards/libcuda.so"]
  - hookName: createContainer
    path: /usr/bin/nvidia-cdi-hook
    args: [nvidia-cdi-hook, update-ldcache, --folder, /opt/cards]
  mounts:
  - hostPath: {home}/libcuda.so.580.1
    containerPath: /opt/cards/libcuda.so.580.1
    options: [ro, nosuid, nodev, bind]
  - hostPath: {home}/libnvidia-ml.so.580.1
    containerPath: /opt/cards/libnvidia-ml.so.580.1
    options: [ro, nosuid, nodev, bind]
"""
SMALL, LARGE = "GPU-aaaa 0 16384 {} Tiny T4", "GPU-bbbb 1 81559 {} Huge H100/80GB"

# What a task sees of the cards, in a container or under exec.
LOOK = ("echo $NVIDIA_VISIBLE_DEVICES $FROM_SPEC $(ls -d /dev/nvidia* /dev/dri/* 2>/dev/null) "
        "$(head -qc 1 /dev/nvidia1 /dev/dri/renderD129 2>/dev/null | wc -c) "
        "$(cat /opt/cards/libcuda.so /usr/lib/libcuda.so.1 2>/dev/null); "
        "touch /opt/cards/libcuda.so.580.1 2>/dev/null && echo writable; true")
SEEN_WITH_LARGE = "GPU-bbbb yes /dev/dri/renderD129 /dev/nvidia1 /dev/nvidiactl 2 cuda cuda\n"
SEEN_WITH_NONE = "void 0\n"
GREEDY = block("env", 'NVIDIA_VISIBLE_DEVICES = "all"')


def wants(*lines: str, name: str = "nvidia/gpu") -> str:
    return block(f'device "{name}"', *lines)


def memory(operator: str, value: str) -> str:
    return block("constraint", 'attribute = "${device.attr.memory}"', f'operator = "{operator}"', f'value = "{value}"')


def with_devices(task: str, *devices: str) -> str:
    return task.replace("resources {", "\n".join(("resources {", *devices)), 1)


class Cards:
    """`settings` has an agent's cdi plugin find them."""

    def __init__(self, cluster: Cluster, *settings: str) -> None:
        self.home = cluster.dir / "cards"
        self.home.mkdir()
        self.spec, self.states = self.home / "nvidia.yaml", self.home / "states"
        self.spec.write_text(SPEC.format(home=self.home))
        (self.home / "libcuda.so.580.1").write_text("cuda\n")
        (self.home / "libcuda.so.1").symlink_to("libcuda.so.580.1")
        subprocess.run(["cc", "-shared", "-fPIC", f'-DCARDS="{self.states}"', "-o", self.home / "libnvidia-ml.so.580.1",
                        ROOT / "tests/e2e/fake_nvml.c"], check=True)
        # A machine that has the real library must not find it.
        (self.home / "libnvidia-ml.so.1").symlink_to("libnvidia-ml.so.580.1")
        cluster.env["LD_LIBRARY_PATH"] = str(self.home)
        self.set_states("ok", "ok")
        self.settings = block('plugin "cdi"', *settings, block("config", f'spec_dirs = ["{self.home}"]'))

    def set_states(self, small: str, large: str) -> None:
        self.states.write_text(f"{SMALL.format(small)}\n{LARGE.format(large)}\n")
