---
cdiVersion: 0.5.0
kind: nvidia.com/gpu
annotations: {example.com/memory: 8 GiB}
devices:
- name: "0"
  containerEdits: &first
    deviceNodes:
    - {path: /dev/nvidia0, major: 195, minor: 0, permissions: rw}
- name: GPU-1a
  containerEdits: {<<: *first, env: [A=b]}
- name: "1:0"
  containerEdits: {deviceNodes: [{path: /dev/nvidia1}, {path: /dev/nvidia-caps/nvidia-cap21}], hooks: ~}
- name: all
  containerEdits: {deviceNodes: [{path: /dev/nvidia0}, {path: /dev/nvidia1}]}
containerEdits:
  mounts:
  - {hostPath: /usr/lib/libcuda.so.580.1, containerPath: /usr/lib/libcuda.so.580.1, options: [ro, bind]}
