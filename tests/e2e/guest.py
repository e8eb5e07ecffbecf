"""What it takes to boot a small Linux guest under qemu."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Sequence

from harness import ORCH, ROOT, require

BUSYBOX = "/bin/busybox"
# A boot sector that writes "VM" to the serial port and halts, deaf to the power button.
HALT = (bytes.fromhex("baf803 b056 ee b04d ee b00a ee f4 ebfd").ljust(510, b"\0") + b"\x55\xaa").ljust(1 << 20, b"\0")

# An initramfs cannot be left with pivot_root, so the guest first moves to a tmpfs.
INIT = """
mkdir /new && mount -t tmpfs -o mode=755 root /new
for each in /*; do [ $each = /new ] || cp -a $each /new/; done
exec switch_root /new /bin/sh /scenario
"""

PROLOGUE = """
export PATH=/orch/bin:/bin:/usr/bin ASAN_OPTIONS=detect_leaks=0:handle_sigill=1
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
ip link set lo up
exec < /dev/null
start() { orch agent -config /agent.hcl & agent=$!; until orch node status | grep -q ready; do sleep 0.2; done; }
await() { until orch job allocs $1 | grep -q $2; do sleep 0.2; done; }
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


def guest_kernel() -> Path:
    """ORCH_TEST_KERNEL, or the one that `./dev test` unpacks. Skips the test if no guest can be booted."""
    kernel = Path(os.environ.get("ORCH_TEST_KERNEL", ROOT / "build/guest/vmlinuz"))
    require(platform.machine() == "x86_64" and shutil.which("qemu-system-x86_64") and Path(BUSYBOX).exists(),
            "a guest needs an x86-64 host with qemu-system-x86 and busybox-static")
    require(kernel.exists(), f"there is no guest kernel at {kernel}")
    return kernel


def pack_initramfs(folder: Path, init: str) -> Path:
    """Adds busybox and a shell script as /init to the folder, and packs it."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    shutil.copy(BUSYBOX, folder / "bin")
    (folder / "init").write_text(f"#!{BUSYBOX} sh\n{BUSYBOX} --install -s /bin\n{init}")
    (folder / "init").chmod(0o755)
    image = folder.with_suffix(".cpio")
    with image.open("wb") as file:
        subprocess.run(f"find . | {BUSYBOX} cpio -o -H newc -R 0:0", shell=True, cwd=folder, stdout=file,
                       stderr=subprocess.DEVNULL, check=True)
    return image


def add_programs(root: Path, plugins: Sequence[str], others: Sequence[str]) -> None:
    build, probes = Path(ORCH).parents[1], ["cpu.so", "memory.so", "storage.so", "network.so", "host.so"]
    programs = [build / "bin/orch", build / "libexec/orch/orch-shim",
                *(build / "lib/orch/plugins" / name for name in (*plugins, *probes))]
    for program in programs:
        copy = root / "orch" / program.relative_to(build)
        copy.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "-o", copy, program], check=True)
    # The command line loads libcurl when it needs it.
    [curl] = re.findall(r"=> (\S+/libcurl[^/\s]*\.so\.4)\n", subprocess.check_output(
        ["/sbin/ldconfig", "-p"], text=True))[:1]
    curls = [str(each) for each in Path(curl).parent.glob("libcurl*.so.4")]
    needed = subprocess.run(["ldd", *programs, *curls, *others], capture_output=True, text=True).stdout
    for library in {*curls, *others, *re.findall(r"(/\S+) \(0x", needed)}:
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def run_agent_in_guest(root: Path, scenario: str, plugins: Sequence[str], files: dict[str, bytes],
                       host_files: Sequence[str] = (), options: Sequence[str] = ()) -> dict[str, str]:
    """Boots a guest that has orch, and runs a script there, which may call `start` and `await JOB STATUS`. Returns the
    lines that it printed as "NAME= VALUE"."""
    kernel = guest_kernel()
    add_programs(root, plugins, host_files)
    (root / "etc").mkdir()
    own = {"scenario": f"{PROLOGUE}{scenario}echo end= yes; poweroff -f\n", "agent.hcl": AGENT,
           "etc/passwd": "nobody:x:65534:65534::/:\n"}
    for name, content in {**{name: text.encode() for name, text in own.items()}, **files}.items():
        (root / name).write_bytes(content)
    try:
        said = subprocess.run(
            ["qemu-system-x86_64", "-m", "1024", "-nographic", "-no-reboot", "-nic", "none", "-kernel", kernel,
             "-initrd", pack_initramfs(root, INIT), "-append", "console=ttyS0 quiet panic=-1", *options],
            stdin=subprocess.DEVNULL, capture_output=True, timeout=400).stdout.decode(errors="replace")
    except subprocess.TimeoutExpired as late:
        raise AssertionError((late.stdout or b"").decode(errors="replace")[-4000:]) from None
    seen = dict(re.findall(r"^(\w+)= (.*?)\s*$", said, re.M))
    assert "end" in seen, said[-4000:]
    return seen
