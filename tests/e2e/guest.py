"""What it takes to boot a small Linux guest under qemu."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, require

BUSYBOX = "/bin/busybox"
# A boot sector that writes "VM" to the serial port and halts, deaf to the power button.
HALT = (bytes.fromhex("baf803 b056 ee b04d ee b00a ee f4 ebfd").ljust(510, b"\0") + b"\x55\xaa").ljust(1 << 20, b"\0")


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
