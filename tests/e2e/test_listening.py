"""Where an agent listens: beyond loopback only with TLS and ACLs or when told to, and on loopback on any host."""

import subprocess

from harness import ORCH, SERVER_CONFIG, ClusterTest, require
from support import block

ACLS = "acl { enabled = true }\n"
# In a network of its own, where nobody can reach it.
ALONE = ["unshare", "-rn", "sh", "-ec"]


class Listening(ClusterTest):
    def validate(self, text, *flags, status=0, role=SERVER_CONFIG.format(extra=""), **options):
        path = self.cluster.write("agent.hcl", f'data_dir = "{self.cluster.dir}/data"\n{role}{text}\n')
        return self.cluster.cli("config", "validate", *flags, path, status=status, **options)

    def tls(self, *switches):
        return block("tls", *(f"{name} = true" for name in switches), 'ca_file = "nomad-agent-ca.pem"',
                     'cert_file = "global-server-nomad.pem"', 'key_file = "global-server-nomad-key.pem"')

    def require_own_network(self):
        require(subprocess.run([*ALONE, "ip link set lo up"], check=False).returncode == 0, "no network namespace")

    def test_each_port_beyond_loopback_needs_what_guards_it(self):
        self.cluster.cli("tls", "ca", "create")
        self.cluster.cli("tls", "cert", "create", "-server")
        for port, guards, lack in (("http", "", "the API listens on 192.0.2.1 without tls.http and acl.enabled"),
                                   ("http", ACLS + self.tls("rpc"), "without tls.http."),
                                   ("http", self.tls("http", "verify_https_client"), "without acl.enabled."),
                                   ("http", ACLS + self.tls("http"), None),
                                   ("rpc", ACLS + self.tls("http"), "RPC listens on 192.0.2.1 without tls.rpc"),
                                   ("serf", "", "Raft listens on 192.0.2.1 without tls.rpc"),
                                   ("rpc", self.tls("rpc"), None), ("serf", self.tls("rpc"), None),
                                   ("dns", "ports { dns = 8600 }", None)):
            with self.subTest(port=port, guards=guards):
                said = self.validate(block("addresses", f'{port} = "192.0.2.1"') + guards, status=1 if lack else 0)
                self.assertIn(lack or "is valid", said)
        client = block("client", "enabled = true", 'servers = ["192.0.2.2"]')
        self.validate('bind_addr = "0.0.0.0"\naddresses { http = "127.0.0.1" }', role=client)

    def test_every_spelling_of_loopback_is_allowed_and_no_wildcard_is(self):
        for host, status in (("127.9.9.9", 0), ("::1", 0), ("[::1]", 0), ("::ffff:127.0.0.1", 0), ("localhost", 0),
                             ("0.0.0.0", 1), ("::", 1), ("0", 1), ("::ffff:192.0.2.1", 1)):
            with self.subTest(host):
                self.validate(f'bind_addr = "{host}"', status=status)

    def test_the_key_the_flag_and_the_variable_each_lift_the_rule(self):
        everywhere = 'bind_addr = "0.0.0.0"\n'
        self.validate(everywhere + "insecure = true")
        self.validate(everywhere, "-insecure")
        self.validate(everywhere, env={"ORCH_INSECURE": "1"})
        self.assertIn("insecure = true", self.validate(everywhere, env={"ORCH_INSECURE": "0"}, status=1))
        self.assertIn("must be 1 or 0", self.validate(everywhere, env={"ORCH_INSECURE": "no"}, status=1))
        self.cluster.cli("agent", "-validate", "-dev", "-bind", "0.0.0.0", status=1)
        self.cluster.cli("agent", "-validate", "-dev", "-bind", "0.0.0.0", "-insecure")

    def test_an_exposed_agent_does_not_start_and_an_insecure_one_warns(self):
        self.require_own_network()
        self.assertNotIn("INSECURE", self.cluster.server().log.read_text())
        self.cluster.launcher = [*ALONE, 'ip link set lo up; exec "$@"', "sh"]
        agent = self.cluster.add("server", SERVER_CONFIG.format(extra=""), host="0.0.0.0")
        self.assertEqual(agent.process.wait(60), 1)
        self.assertIn("ORCH_INSECURE=1", agent.log.read_text())
        self.assertFalse((agent.data_dir / "server").exists())
        self.cluster.env["ORCH_INSECURE"] = "1"
        agent.start()
        agent.wait_for("the warnings", lambda: "INSECURE: Raft listens on 0.0.0.0" in agent.log.read_text())

    def test_loopback_works_in_the_family_that_the_host_has_no_other_address_of(self):
        self.require_own_network()
        for other, host, url in (("fd00::2/64 nodad", "127.0.0.1", "127.0.0.1"), ("192.0.2.2/24", "::1", "[::1]"),
                                 ("fd00::2/64 nodad", "localhost", "localhost")):
            script = f"""ip link set lo up; ip link add one type veth peer name two; ip address add {other} dev one
                         {ORCH} agent -dev -bind {host} & agent=$!
                         until {ORCH} node status -address http://{url}:4646 | grep -w ready; do
                             kill -0 $agent; sleep 0.05
                         done
                         kill $agent; wait $agent"""
            with self.subTest(host):
                done = subprocess.run([*ALONE, script], env=self.cluster.env, capture_output=True, text=True,
                                      timeout=60)
                self.assertEqual(done.returncode, 0, done.stderr)
