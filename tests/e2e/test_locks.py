"""Locks on variables, and backups without keys."""

from harness import ClusterTest, until
from jwts import KEYS
from servers import ServersTest, leader_of
from support import FOREVER, alive, block, http_status, written

PATH = "/v1/var/locks/db"
ACQUIRE, RENEW, RELEASE = (f"{PATH}?lock-{each}" for each in ("acquire", "renew", "release"))


class Locks(ClusterTest):
    def test_only_the_holder_writes_renews_and_releases_and_a_reader_does_not_learn_the_id(self):
        server = self.cluster.server(top=block("acl", "enabled = true"))
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        paths = block('path "*"', 'capabilities = ["read", "write", "destroy"]')
        rules = block('namespace "default"', block("variables", paths))
        server.api("/v1/acl/policy/user", {"Rules": rules})
        server.token = server.api("/v1/acl/token", {"Type": "client", "Policies": ["user"]})["SecretID"]
        server.api(PATH, {"Items": {"leader": "none"}})
        self.assertEqual(http_status(server, ACQUIRE, {"Lock": {"TTL": "1s"}}), 400)
        held = server.api(ACQUIRE, {"Lock": {"TTL": "1h"}})
        self.assertEqual((held["Items"], held["Lock"]["LockDelay"]), ({"leader": "none"}, "15s"))
        self.assertEqual(server.api(PATH)["Lock"]["ID"], "")
        mine, wrong = {"Lock": held["Lock"]}, {"Lock": {"ID": "00000000-0000-4000-8000-000000000000"}}
        items = {"Items": {"leader": "me"}}
        for path, body in (ACQUIRE, {}), (RENEW, wrong), (RELEASE, wrong), (PATH, items), (PATH, items | wrong):
            self.assertEqual(http_status(server, path, body), 409, path)
        self.assertIn("is locked", server.cli("var", "purge", "locks/db", status=1))
        for path, body in (PATH, items | mine), (RENEW, mine), (RELEASE, mine):
            server.api(path, body)
        self.assertEqual(http_status(server, PATH, items | mine), 409)
        self.assertEqual((server.api(PATH)["Items"], "Lock" in server.api(PATH)), (items["Items"], False))

    def test_var_lock_passes_on_the_status_and_stops_a_command_that_has_lost_the_lock(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        server.cli("var", "lock", "locks/db", "exit 3", status=3)
        with server.in_background("var", "lock", "-ttl=10s", "locks/db", f"echo $$ > {out}; {FOREVER}") as output:
            [pid] = written(out)
            self.assertIn("nothing was run", server.cli("var", "lock", "-early-return", "locks/db", "false"))
            self.assertIn("another holds", server.cli("var", "lock", "-max-retry=0", "locks/db", "true", status=1))
            server.api(RELEASE, {"Lock": server.api(PATH)["Lock"]})
            until("it gives up", lambda: "the lock is lost" in output.read_text())
            self.assertFalse(alive(int(pid)))


class Failover(ServersTest):
    def test_a_new_leader_keeps_locks_and_ends_those_that_are_not_renewed(self):
        old, *rest = self.three()
        kept, delayed = "/v1/var/kept", "/v1/var/delayed"
        held = {path: old.api(f"{path}?lock-acquire", {"Lock": {"TTL": "10s", "LockDelay": delay}})
                for path, delay in ((kept, "0s"), (delayed, "1h"), (PATH, "100ms"))}
        old.kill()
        leader = leader_of(rest)

        def has_ended():
            leader.api(f"{kept}?lock-renew", held[kept])
            return "Lock" not in leader.api(PATH)
        until("the lock that nobody renews ends", has_ended, step=0.5)
        for each in "renew", "acquire":
            self.assertEqual(http_status(leader, f"{delayed}?lock-{each}", held[delayed]), 409, each)
        leader.api(f"{kept}?lock-release", held[kept])


class Redaction(ClusterTest):
    def test_a_redacted_backup_opens_its_variables_only_where_the_keys_are(self):
        first, second = self.cluster.server(), self.cluster.server()
        first.api(KEYS)
        first.cli("var", "put", "old", "word=sesame")
        first.cli("operator", "snapshot", "save", "-redact", "saved")
        first.cli("operator", "snapshot", "save", "later")
        first.cli("operator", "snapshot", "redact", "later")
        for name in "saved", "later":
            first.cli("operator", "snapshot", "restore", name)
            self.assertEqual(first.api("/v1/var/old")["Items"], {"word": "sesame"})
            second.cli("operator", "snapshot", "restore", name)
            self.assertIn("keyring file lacks", second.cli("var", "get", "old", status=1))
            self.assertEqual(second.api("/v1/var/new", {"Items": {"word": "new"}})["Items"], {"word": "new"})
            self.assertEqual([key["State"] for key in second.api("/v1/operator/keyring/keys")], ["inactive", "active"])
