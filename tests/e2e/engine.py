"""A container engine and a registry of a test's own. Their process moves to new network and mount namespaces
first, so that the machine's interfaces, firewall and /run stay as they are."""

import base64
import contextlib
import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from harness import ROOT, Cluster, require, until

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
IMAGE = "orch-test:busybox"
REGISTRY = "127.0.0.1:5000"
USER, PASSWORD = "reader", "sesame?>~"
LOGINS = {"auths": {f"https://{REGISTRY}/v2/": {"auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}}}


def isolate() -> None:
    """Skips the tests if no engine can be started."""
    os.environ["PATH"] = f"{ROOT}/build/engines/usr/sbin:{ROOT}/build/engines/usr/bin:{os.environ['PATH']}"
    require(os.geteuid() == 0, "a Docker engine needs root")
    for program in ("dockerd", "docker", "ip", "iptables", "/bin/busybox"):
        require(shutil.which(program), f"{program} is not installed")
    enter_namespaces()


def enter_namespaces() -> None:
    require(ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces here")
    subprocess.run("mount --make-rprivate / && mount -t tmpfs run /run && ip link set lo up && "
                   "{ test ! -d /etc/docker || mount -t tmpfs etc /etc/docker; }", shell=True, check=True)


def bcrypt(password: str) -> str:
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return crypt(password.encode(), b"$2b$04$" + b"." * 22).decode()


class Engine:
    """Lives in the cluster's folder, and is the one that its agents find. Close it before the cluster."""

    TCP = "tcp://127.0.0.1:2375"

    def __init__(self, cluster: Cluster) -> None:
        self.home = cluster.dir / "engine"
        self.home.mkdir()
        self.endpoint = cluster.env["DOCKER_HOST"] = f"unix://{self.home}/socket"
        self.cgroup = cluster.dir.name
        self.process = self.registry = None
        settings = {"hosts": [self.endpoint], "data-root": f"{self.home}/data", "exec-root": f"{self.home}/run",
                    "pidfile": f"{self.home}/pid", "live-restore": True, "cgroup-parent": self.cgroup,
                    "exec-opts": ["native.cgroupdriver=cgroupfs"]}
        if "version 20." in subprocess.run(["dockerd", "--version"], capture_output=True, text=True).stdout:
            settings["deprecated-key-path"] = f"{self.home}/key.json"
        (self.home / "daemon.json").write_text(json.dumps(settings))
        (self.home / "config.json").write_text(json.dumps(LOGINS))

    def listen_on_tcp(self) -> None:
        """Before it starts: also at TCP, in the test's own network namespace."""
        path = self.home / "daemon.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), "hosts": [self.endpoint, self.TCP], "tls": False}))

    def spawn(self, *command: str) -> subprocess.Popen:
        with (self.home / f"{command[0]}.log").open("ab") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def command(self) -> list[str]:
        return ["dockerd", f"--config-file={self.home}/daemon.json"]

    def start(self) -> None:
        command = self.command()
        self.process = self.spawn(*command)

        def answers() -> bool:
            assert self.process.poll() is None, (self.home / f"{command[0]}.log").read_text()[-3000:]
            return Path(self.home, "socket").exists() and self.run("version", check=False)
        until("the engine answers", answers, step=0.1)

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(60)
        self.process = None

    def close(self) -> None:
        if self.process and self.process.poll() is None:
            if left := self.containers("-a"):
                self.run("rm", "-f", *left, check=False)
            self.stop()
        if self.registry:
            self.registry.kill()
            self.registry.wait()
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for root in (controllers.removeprefix("name="), "unified"):
                for parent in (path, os.path.dirname(path)):
                    for inner in ("conmon", ""):
                        with contextlib.suppress(OSError):
                            os.rmdir(f"/sys/fs/cgroup/{root}/{parent}/{self.cgroup}/{inner}")

    def run(self, *args: str, check: bool = True) -> str:
        """Runs Docker's own command line, and returns its output, or nothing if it failed."""
        done = subprocess.run(["docker", f"--host={self.endpoint}", f"--config={self.home}", *args],
                              capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, done.stderr
        return "" if done.returncode else done.stdout

    def containers(self, *options: str) -> list[str]:
        return self.run("ps", "-q", *options).split()

    def images(self) -> set[str]:
        return set(self.run("images", "--format", "{{.Repository}}:{{.Tag}}").split())

    def add_image(self, name: str = IMAGE) -> None:
        """Imports busybox, with a file /name that tells this image from others."""
        root = self.home / "image"
        if not root.exists():
            (root / "bin").mkdir(parents=True)
            shutil.copy("/bin/busybox", root / "bin")
            for program in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}:
                (root / "bin" / program).symlink_to("busybox")
        (root / "name").write_text(name)
        self.run("import", shutil.make_archive(str(root), "tar", root), name)

    def publish(self, *names: str) -> None:
        """Starts a registry that wants a password, and leaves these images there only."""
        require(shutil.which("docker-registry"), "docker-registry is not installed")
        (self.home / "users").write_text(f"{USER}:{bcrypt(PASSWORD)}\n")
        (self.home / "registry.yml").write_text(json.dumps({
            "version": "0.1", "http": {"addr": REGISTRY},
            "storage": {"filesystem": {"rootdirectory": f"{self.home}/registry"}},
            "auth": {"htpasswd": {"realm": "test", "path": f"{self.home}/users"}}}))
        self.registry = self.spawn("docker-registry", "serve", f"{self.home}/registry.yml")
        until("the registry listens", lambda: socket.create_connection(tuple(REGISTRY.split(":"))).close() is None)
        for name in names:
            self.add_image(name)
            self.run("push", name)
            self.run("rmi", name)


class Podman(Engine):
    """Serves Docker's API, so Docker's command line drives it too."""

    # Whatever its settings are, it keeps files in /var/lib, and makes its cgroups at the top of each hierarchy. Mounted
    # anew in a cgroup namespace, a hierarchy begins at this process's own cgroup.
    SET_UP = """mount -t tmpfs lib /var/lib
        echo "$(grep -E ' cgroup2? ' /proc/mounts)" | while read -r _ path kind options _; do
            umount "$path"; mount -t "$kind" -o "$options" cgroup "$path"
        done
        exec "$@" """

    def command(self) -> list[str]:
        require(shutil.which("podman") and shutil.which("conmon"), "podman is not installed")
        (self.home / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = []\n'
            '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\nlock_type = "file"\nruntime = "runc"\n'
            f'[network]\nnetwork_backend = "cni"\nnetwork_config_dir = "{self.home}/networks"\n')
        (self.home / "registries.conf").write_text(f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
        self.cgroup = "libpod_parent"
        return ["unshare", "--mount", "--cgroup", "--propagation=unchanged", "sh", "-ec", self.SET_UP,
                "podman", "env", f"CONTAINERS_CONF={self.home}/containers.conf",
                f"CONTAINERS_REGISTRIES_CONF={self.home}/registries.conf", "podman", f"--root={self.home}/data",
                f"--runroot={self.home}/run", f"--tmpdir={self.home}/tmp", "--storage-driver=vfs", "system", "service",
                "--time=0", self.endpoint]
