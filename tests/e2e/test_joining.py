"""A secured cluster from one command on each machine."""

import json
import os
import re
import shutil
import signal
import subprocess

import lan
from harness import ORCH, ClusterTest, require, until
from support import FOREVER, alive, group, job_file, task

SETTINGS = """
plugin "raw_exec" {
  config { enabled = true }
}
tls { certificate_ttl = "%s" }
client { network_interface = "eth0" }
"""


def certified(path):
    """The names and addresses of a certificate."""
    said = subprocess.check_output(["openssl", "x509", "-in", path, "-noout", "-ext", "subjectAltName"], text=True)
    return re.findall(r"(?:DNS|IP Address):([^,\s]+)", said)


class Machine:
    def __init__(self, cluster, name, number, ttl="2160h"):
        self.enter, self.dir, self.pid = lan.add_machine(name, f"10.9.0.{number}"), cluster.dir / name, 0
        (self.dir / "etc").mkdir(parents=True)
        (self.dir / "etc/orch.hcl").write_text(f'data_dir = "{self.dir}/data"' + SETTINGS % ttl)
        self.env = {**cluster.env, "ORCH_CONFIG_DIR": str(self.dir / "etc")}
        del self.env["ORCH_ADDR"]

    def orch(self, *words, status=0):
        done = subprocess.run([*self.enter, ORCH, *words], env=self.env, text=True, timeout=120,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == status, done.stdout + self.log()
        if started := re.search(r"runs as process (\d+)", done.stdout):
            self.pid = int(started[1])
        return done.stdout

    def follow(self, said, **options):
        """Runs the command that ends what was said."""
        return self.orch(*said.splitlines()[-1].split()[1:], **options)

    def log(self):
        return "".join(path.read_text() for path in self.dir.glob("data/agent.log"))

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        until("it has ended", lambda: not alive(self.pid))

    def start(self):
        self.pid = int(subprocess.check_output(
            [*self.enter, "sh", "-c", '"$0" agent -config etc >> data/agent.log 2>&1 & echo $!', ORCH], cwd=self.dir,
            env=self.env))

    def ready_nodes(self):
        return sorted(node["Name"] for node in json.loads(self.orch("node", "status", "-json"))
                      if node["Status"] == "ready")


class Joining(ClusterTest):
    def setUp(self):
        super().setUp()
        require(shutil.which("openssl"), "openssl is not installed")
        lan.make()

    def test_three_servers_and_a_client_form_a_cluster_that_outlives_its_certificates(self):
        first = Machine(self.cluster, "first", 11, ttl="12s")
        second, third, worker = (Machine(self.cluster, name, 12 + at) for at,
                                 name in enumerate(["second", "third", "worker"]))
        for_client = first.orch("cluster", "init", "-client=false")
        for_server = first.orch("cluster", "token", "-server")
        for server in second, third:
            self.assertIn("as a server", server.follow(for_server.strip() + " -client=false"))
        self.assertIn("as a client", worker.follow(for_client.replace("10.9.0.11", "10.9.0.12")))
        self.assertIn("10.9.0.14", certified(worker.dir / "data/tls/agent.pem"))
        until("three vote", lambda: third.orch("operator", "raft", "list-peers").count("true") == 3)
        self.assertIn("denied", worker.orch("node", "status", status=1))
        # The leader takes no other agent's word for the caller's address.
        relayed = second.orch("operator", "api", "-X", "PUT", "/v1/cluster/join/client")
        self.assertEqual(certified(self.cluster.write("relayed.pem", json.loads(relayed)["CertificateAndKey"])),
                         ["client.global.nomad", "localhost", "127.0.0.1"])
        self.assertFalse((worker.dir / "data/tls/ca-key.pem").exists())

        until("the first certificates have expired",
              lambda: all(each.log().count("certificate is renewed") >= 4 for each in (first, second, third, worker)))
        for machine in first, worker:
            machine.stop()
        worker.start()
        until("the others lead", lambda: second.ready_nodes() == ["worker"])
        second.orch("job", "run", job_file(self.cluster, "web", group(task(FOREVER))))

    def test_a_port_that_is_taken_is_found_before_anything_is_set_up(self):
        machine = Machine(self.cluster, "first", 11)
        with subprocess.Popen([*machine.enter, ORCH, "agent", "-dev"], env=machine.env, text=True,
                              stderr=subprocess.PIPE) as earlier:
            try:
                next(line for line in earlier.stderr if "its API is at" in line)
                self.assertRegex(machine.orch("cluster", "init", status=1), "stop any agent.*4646")
            finally:
                earlier.terminate()
                earlier.communicate()
        self.assertIn("first server of a new cluster", machine.orch("cluster", "init"))

    def test_a_token_must_be_true_and_a_removed_node_is_shut_out(self):
        server, other, worker = (Machine(self.cluster, name, 11 + at) for at,
                                 name in enumerate(["server", "other", "worker"]))
        said = server.orch("cluster", "init")
        address, token = said.split()[-2:]
        self.assertIn("in a cluster already", server.orch("cluster", "init", status=1))
        stranger = other.orch("cluster", "init").split()[-2]
        for words, where, wrong in [("not the cluster", stranger, token), ("cut short", address, token[:-5]),
                                    ("cluster token` prints", "10.9.0.11:1", token),
                                    ("cluster token` prints", "10.9.0.11:4647", token),
                                    ("denied", address, token.replace("client", "server")),
                                    ("not found", address, token[:-12] + "0" * 12)]:
            self.assertIn(words, worker.orch("cluster", "join", where, wrong, status=1))
        worker.follow(said)
        until("both are ready", lambda: server.ready_nodes() == ["server", "worker"])
        ids = {node["Name"]: node["ID"] for node in json.loads(server.orch("node", "status", "-json"))}
        self.assertIn("cannot be shut out", server.orch("cluster", "remove", ids["server"], status=1))
        server.orch("cluster", "remove", ids["worker"])
        worker.stop()
        (worker.dir / "data/client/client-id").unlink()
        before = worker.log().count("was removed")
        worker.start()
        until("it is refused under a new id too", lambda: worker.log().count("was removed") > before)
        self.assertEqual(server.ready_nodes(), ["server"])
