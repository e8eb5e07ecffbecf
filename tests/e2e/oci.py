"""What the tests of the oci driver share: images built in memory, and a registry that can misbehave."""

import contextlib
import functools
import gzip
import hashlib
import http.server
import io
import json
import os
import platform
import subprocess
import tarfile
import threading
from pathlib import Path

from containers import DockerTest, boxed
from harness import HOST, ClusterTest, require
from support import block, driver_of

OCI = "application/vnd.oci.image"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def entry(name, content=b"", **fields):
    """A file, or with a name that ends in a slash a folder. The fields are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    content = content.encode() if isinstance(content, str) else content
    info.size, info.mode = len(content), 0o755
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def layer(*entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


@functools.cache
def busybox():
    programs = set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}
    return layer(entry("bin/busybox", Path("/bin/busybox").read_bytes()), entry("tmp/", mode=0o1777),
                 *(symlink(f"bin/{program}", "busybox") for program in sorted(programs)))


def digest(data, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, data).hexdigest()}"


def quick_gzip(data):
    return gzip.compress(data, 1, mtime=0)


def configuration(layers, config=None, **fields):
    return json.dumps({"architecture": ARCHITECTURE, "os": "linux", "config": config or {},
                       "rootfs": {"type": "layers", "diff_ids": list(map(digest, layers))}, **fields}).encode()


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        """Returns true, as a hook that has answered does."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def content(self):
        kind, name = self.path.split("/")[-2:]
        repository = self.path.partition("/v2/")[2].rpartition(f"/{kind}/")[0]
        return self.server.parts.get(name, self.server.parts.get(f"{repository}:{name}"))

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.seen.append(self)
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            if self.server.hook(self):
                return
            data, start = self.content(), int(self.headers.get("Range", "bytes=0-")[6:-1])
            if data is None:
                self.answer(404, {"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]})
            elif start:
                self.answer(206, data[start:], Content_Range=f"bytes {start}-{len(data) - 1}/{len(data)}")
            else:
                self.answer(200, data)

    do_HEAD = do_POST = do_GET


class Registry(http.server.ThreadingHTTPServer):
    """`hook` sees each request first, and returns true if it has answered. `seen` lists them all."""

    def __init__(self, test, tls=None, address=HOST):
        super().__init__((address, 0), Request)
        self.host = f"{address}:{self.server_port}"
        self.parts, self.seen, self.hook = {}, [], lambda request: False
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        test.addCleanup(self.close)

    def close(self):
        self.shutdown()
        self.server_close()

    def add(self, data, kind, algorithm="sha256"):
        """Returns its descriptor."""
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.parts[digest(data, algorithm)] = data
        return {"mediaType": kind, "digest": digest(data, algorithm), "size": len(data)}

    def manifest(self, *layers, config=None, pack=quick_gzip, **fields):
        """Of an image that is busybox, and these layers over it."""
        layers = (busybox(), *layers)
        return {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json",
                "config": self.add(configuration(layers, config, **fields), f"{OCI}.config.v1+json"),
                "layers": [self.add(pack(each), f"{OCI}.layer.v1.tar+gzip") for each in layers]}

    def tag(self, name, document):
        self.parts[name] = json.dumps(document).encode()
        return f"{self.host}/{name}"

    def push(self, name, *layers, **options):
        return self.tag(name, self.manifest(*layers, **options))

    def count(self, text):
        return sum(text in request.path for request in self.seen)


def oci_settings(*lines):
    return block('plugin "oci"', block("config", *lines))


class OciTest(ClusterTest):
    """Its tasks name the driver docker, which oci serves."""
    launch, finish, log_of = DockerTest.launch, DockerTest.finish, DockerTest.log_of
    output, refusal = DockerTest.output, DockerTest.refusal

    def setUp(self):
        require(os.geteuid() == 0, "the oci driver needs root")
        require(Path("/bin/busybox").exists(), "busybox-static is not installed")
        super().setUp()
        self.jobs = 0
        self.registry = Registry(self)
        self.image = self.registry.push("busybox:1")

    def start(self, *lines, client="", serves='serves = ["docker", "podman"]'):
        self.agent = self.cluster.single(client=client, top=oci_settings(serves, *lines))
        self.store = self.agent.data_dir / "client/drivers/oci"
        driver = driver_of(self.agent, self.agent, "oci")
        require(driver["Healthy"], driver["HealthDescription"])

    def box(self, script, *config, image=None, network="none", **options):
        mode = [f'network_mode = "{network}"'] if network else []
        return boxed(script, *mode, *config, image=image or self.image, **options)

    def execute(self, alloc, *command, status=None, **options):
        return self.agent.cli("alloc", "exec", "-t=false", alloc["ID"], *command, status=status, **options)

    def stored(self, folder):
        return sorted(os.listdir(self.store / folder))
