"""Images of real servers, in layers, made from the Debian packages that ./dev unpacks in build/servers."""

import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import urllib.request
from pathlib import Path
from typing import Any

from engine import LOGINS, REGISTRY
from harness import ROOT, require

SERVERS = ROOT / "build/servers"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
SERVICE_USER = 999


def layer_of(entries: dict[str, Any], tree: Path | None = None) -> bytes:
    """An entry is a file's text, or the attributes of a TarInfo. Files that start with #! can be run."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for top in sorted(tree.iterdir()) if tree else ():
            archive.add(top, top.name)
        for name, entry in entries.items():
            info = tarfile.TarInfo(name)
            data = entry.encode() if isinstance(entry, str) else entry if isinstance(entry, bytes) else b""
            info.size, info.mode = len(data), 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
            for key, value in entry.items() if isinstance(entry, dict) else ():
                setattr(info, key, value)
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def folder(mode: int = 0o755, owner: int = 0) -> dict[str, Any]:
    return {"type": tarfile.DIRTYPE, "mode": mode, "uid": owner, "gid": owner}


def base_layer() -> bytes:
    """Busybox, as hard links, and the user `service`."""
    programs = set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}
    return layer_of({
        "bin": folder(), "etc": folder(), "run": folder(), "tmp": folder(0o1777), "var": folder(),
        "var/run": {"type": tarfile.SYMTYPE, "linkname": "/run"},
        "bin/busybox": Path("/bin/busybox").read_bytes(),
        **{f"bin/{name}": {"type": tarfile.LNKTYPE, "linkname": "bin/busybox", "mode": 0o755}
           for name in sorted(programs)},
        "etc/passwd": f"root:x:0:0::/root:/bin/sh\nservice:x:{SERVICE_USER}:{SERVICE_USER}::/srv:/bin/sh\n",
        "etc/group": f"root:x:0:\nservice:x:{SERVICE_USER}:\n",
    })


def send(method: str, url: str, body: bytes = b"", kind: str = "application/octet-stream") -> str:
    """Returns the answer's Location."""
    [login] = LOGINS["auths"].values()
    request = urllib.request.Request(url, body, {"Content-Type": kind, "Authorization": f"Basic {login['auth']}"},
                                     method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.headers.get("Location", "")


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def push(name: str, layers: list[bytes], config: dict[str, Any], level: int = 1) -> tuple[str, int]:
    """To the registry of Engine.publish. Returns the image's name, and the bytes that a pull downloads."""
    home = f"http://{REGISTRY}/v2/{name}"

    def push_blob(kind: str, data: bytes) -> dict[str, Any]:
        send("PUT", f"{send('POST', f'{home}/blobs/uploads/')}&digest={digest_of(data)}", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest_of(data), "size": len(data)}

    machine = subprocess.check_output(["uname", "-m"], text=True).strip()
    description = {"architecture": ARCHITECTURES.get(machine, machine), "os": "linux", "config": config,
                   "rootfs": {"type": "layers", "diff_ids": [digest_of(layer) for layer in layers]}}
    kind = "application/vnd.oci.image.manifest.v1+json"
    pushed = [push_blob("layer.v1.tar+gzip", gzip.compress(layer, level)) for layer in layers]
    send("PUT", f"{home}/manifests/1", json.dumps({
        "schemaVersion": 2, "mediaType": kind, "config": push_blob("config.v1+json", json.dumps(description).encode()),
        "layers": pushed}).encode(), kind)
    return f"{REGISTRY}/{name}:1", sum(each["size"] for each in pushed)


def package_layers(server: str) -> list[bytes]:
    require((SERVERS / server).exists(), "Debian's servers are not unpacked; ./dev setup does that")
    return [layer_of({}, SERVERS / server / part) for part in ("libraries", "program")]


def push_server(server: str, last_layer: dict[str, Any], config: dict[str, Any]) -> str:
    """Its last layer also takes the manuals away again, as a Dockerfile might."""
    layers = [base_layer(), *package_layers(server), layer_of({"usr/share/.wh.doc": "", **last_layer})]
    return push(server, layers, config)[0]
