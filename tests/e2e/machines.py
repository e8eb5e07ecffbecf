"""Small /proc and /sys trees, written as these kinds of machine have them, for the fingerprinters to read."""

from pathlib import Path

Tree = dict[str, str]
CPU = "sys/devices/system/cpu"
UNIFIED = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"


def machine(memory_kb: int, online: str, cpuinfo: str, khz: dict[int, int], allowed: str = "0-255") -> Tree:
    return {
        "proc/meminfo": f"MemTotal:       {memory_kb} kB\nMemFree:          123456 kB\n",
        "proc/cpuinfo": cpuinfo,
        "proc/self/status": f"Name:\torch\nCpus_allowed:\tff\nCpus_allowed_list:\t{allowed}\nMems_allowed:\t1\n",
        "proc/self/cgroup": "0::/system.slice/orch.service\n",
        "proc/self/mountinfo": UNIFIED,
        "proc/self/mounts": "/dev/root / ext4 rw 0 0\n",
        "sys/fs/cgroup/system.slice/orch.service/memory.max": "max\n",
        "sys/fs/cgroup/system.slice/orch.service/cpu.max": "max 100000\n",
        "etc/os-release": 'PRETTY_NAME="Ubuntu 24.04"\nID_LIKE=debian\nID=ubuntu\nVERSION_ID="24.04"\n',
        f"{CPU}/online": f"{online}\n",
        **{f"{CPU}/cpu{cpu}/cpufreq/cpuinfo_max_freq": f"{speed}\n" for cpu, speed in khz.items()},
    }


def arm_cores(parts: dict[int, str], features: str, name: str = "") -> str:
    return "".join(f"processor\t: {cpu}\n{name}BogoMIPS\t: 108.00\nFeatures\t: {features}\nCPU implementer\t: 0x41\n"
                   f"CPU architecture: 8\nCPU part\t: {part}\nCPU revision\t: 3\n\n" for cpu, part in parts.items())


def x86_cores(cpus: range | list[int], mhz: str) -> str:
    return "".join(f"processor\t: {cpu}\ncpu family\t: 6\nmodel\t\t: 85\nmodel name\t: Intel(R) Xeon(R) Gold 6230\n"
                   f"cpu MHz\t\t: {mhz}\ncpu cores\t: 4\nflags\t\t: fpu sse2 avx2\n\n" for cpu in cpus)


def pi4(bits: int, memory_kb: int) -> Tree:
    four = dict.fromkeys(range(4), "0xd08")
    cores = (arm_cores(four, "half thumb vfp neon crc32", "model name\t: ARMv7 Processor rev 3 (v7l)\n")
             if bits == 32 else arm_cores(four, "fp asimd crc32"))
    board = "Hardware\t: BCM2711\nRevision\t: c03112\nModel\t\t: Raspberry Pi 4 Model B Rev 1.2\n"
    return machine(memory_kb, "0-3", cores + board, dict.fromkeys(range(4), 1500000))


BIG_LITTLE = {
    **machine(3962000, "0,3-5", arm_cores({0: "0xd03", 3: "0xd03", 4: "0xd08", 5: "0xd08"}, "fp asimd aes"),
              {0: 1416000, 1: 1416000, 3: 1416000, 4: 1800000, 5: 1800000}),
    "sys/firmware/devicetree/base/model": "Pine64 RockPro64 v2.1\0",
}

ARM_CLOUD = machine(16200000, "0-1", arm_cores(
    {0: "0xd0c", 1: "0xd0c"}, "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid"), {})

TWO_SOCKETS = {
    **machine(527990000, "0-79", x86_cores(range(80), "1034.712"), dict.fromkeys(range(80), 3900000)),
    **{f"{CPU}/cpu{cpu}/cpufreq/base_frequency": "2100000\n" for cpu in range(80)},
    "sys/devices/system/node/online": "0-1\n",
    "sys/devices/system/node/node0/cpulist": "0-19,40-59\n",
    "sys/devices/system/node/node1/cpulist": "20-39,60-79\n",
}

# Four of sixteen CPUs, a quota of one and a half, and 1 GB that a parent cgroup sets.
CONTAINER_V2 = {
    **machine(65000000, "0-15", x86_cores(range(16), "2000.000"), {}, allowed="2-3,8-9"),
    "sys/fs/cgroup/system.slice/memory.max": f"{1 << 30}\n",
    "sys/fs/cgroup/system.slice/orch.service/cpu.max": "150000 100000\n",
}

# The same on version 1, where the container's mounts begin at its own cgroup.
CONTAINER_V1 = {
    **machine(65000000, "0-15", x86_cores(range(16), "2000.000"), {}, allowed="2-3,8-9"),
    "proc/self/cgroup": "7:cpuset:/docker/abc\n4:memory:/docker/abc/inner\n3:cpu,cpuacct:/docker/abc\n0::/\n",
    "proc/self/mountinfo": "40 39 0:31 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                           "41 39 0:32 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
                           "42 39 0:33 /docker/abc /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n",
    "sys/fs/cgroup/memory/inner/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{1 << 30}\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "75000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "50000\n",
}

RISCV = machine(8000000, "0-1", "".join(f"processor\t: {cpu}\nisa\t\t: rv64imafdc\nuarch\t\t: sifive,u74-mc\n\n"
                                        for cpu in range(2)), {0: 1500000})


def plant(root: Path, tree: Tree) -> str:
    for name, text in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        draft = root / f"{name}.draft"
        draft.write_text(text)
        draft.rename(root / name)
    return str(root)
