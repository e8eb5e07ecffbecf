"""Tasks with `vault` blocks, against a real Vault."""

import json
import signal

import real_vault
from harness import ClusterTest, until
from support import (FOREVER, NO_RESCHEDULE, NO_RESTART, block, ended, events, group, lines_of, running, stays, submit,
                     task, task_state, template, written)

AT_ONCE = 'splay = "0s"'


def setUpModule():
    real_vault.isolate()


def with_secret(arguments, text):
    return "{{ with secret " + arguments + " }}" + text + "{{ end }}"


class WithVault(ClusterTest):
    def setUp(self):
        super().setUp()
        self.vault, self.out = real_vault.Vault(self.cluster), self.cluster.dir / "out"
        claims = 'extra_claims { where = "${node.datacenter}/${job.id}" }'
        self.agent = self.cluster.single(top=self.vault.agent_block(claims))
        self.vault.trust(self.agent)

    def restart_agent(self):
        self.agent.stop()
        self.agent.start()
        until("it leads", lambda: self.agent.allocs("web"))

    def test_secrets_of_every_form_reach_the_task_and_nothing_else(self):
        self.vault.add_role("placed", bound_claims={"/extra_claims/where": "dc1/web", "vault_role": "placed"})
        self.vault.call("sys/mounts/plain", {"type": "kv"})
        self.vault.call("plain/db", {"word": "first-sesame"})
        for word in "older-sesame", "second-sesame":
            self.vault.call("secret/data/apps/a%20b", {"data": {"word": word}})
        text = " ".join([with_secret('"plain/db"', "{{ .Data.word }}"), '{{ secrets "secret/apps" }}', *(
            with_secret(f'"secret/{path}"', "{{ .Data.data.word }}")
            for path in ("data/apps/a b", "apps/a b", "data/apps/a b?version=1"))])
        submit(self.agent, "web", block("vault", 'role = "placed"'), group(task(
            f"(cat secrets/all; echo $WORD; echo $VAULT_TOKEN $(cat secrets/vault_token)) > {self.out}; {FOREVER}",
            template("secrets/all", text), block("env", 'WORD = "${secret.two.word}"'),
            block('secret "two"', 'provider = "vault"', 'path = "secret/apps/a b"'))))
        rendered, word, tokens = written(self.out, 3)
        self.assertEqual((rendered, word),
                         ("first-sesame [a b] second-sesame second-sesame older-sesame", "second-sesame"))
        [token], [alloc] = set(tokens.split()), running(self.agent, "web")
        self.assertTrue(self.vault.knows(token))
        self.agent.cli("operator", "snapshot", "save", "backup")
        elsewhere = (json.dumps(self.agent.api(f"/v1/allocation/{alloc['ID']}")) + self.agent.log.read_text()).encode()
        for text in elsewhere, (self.cluster.dir / "backup").read_bytes():
            self.assertTrue(b"sesame" not in text and token.encode() not in text)
        self.agent.cli("job", "stop", "web")
        until("its token is revoked", lambda: not self.vault.knows(token))

    def test_a_token_is_renewed_by_a_new_agent_and_replaced_at_its_longest_life(self):
        self.vault.add_role("brief", token_ttl="4s", token_max_ttl="9s")
        submit(self.agent, "web",
               group(task(f"echo $VAULT_TOKEN >> {self.out}; {FOREVER}", block("vault", 'role = "brief"'))))
        [first] = written(self.out)
        self.restart_agent()
        until("it is renewed",
              lambda: self.vault.call("auth/token/lookup-self", token=first)["data"].get("last_renewal"))
        second = written(self.out, 2)[1]
        self.assertTrue(second != first and self.vault.knows(second))
        self.assertIn("new Vault token", events(self.agent, self.agent.allocs("web")[0]))

    def test_while_vault_is_sealed_running_tasks_keep_their_files_and_new_ones_wait(self):
        self.vault.call("sys/mounts/plain", {"type": "kv"})
        self.vault.call("plain/db", {"word": "old", "ttl": "1s"})
        reader = group(task(f"echo $NOMAD_JOB_ID $(cat secrets/word) >> {self.out}; {FOREVER}", block("vault"),
                            template("secrets/word", with_secret('"plain/db"', "{{ .Data.word }}"), AT_ONCE)))
        submit(self.agent, "web", reader)
        [alloc] = running(self.agent, "web")
        self.vault.call("sys/seal", {})
        submit(self.agent, "late", reader)
        until("the one says so", lambda: "sealed" in events(self.agent, alloc))
        until("the other says so", lambda: "sealed" in self.agent.cli("job", "why", "late", status=None))
        self.assertEqual(lines_of(self.out), ["web old"])
        self.vault.call("sys/unseal", {"key": self.vault.unseal_key})
        self.assertEqual(written(self.out, 2), ["web old", "late old"])
        self.vault.call("plain/db", {"word": "new", "ttl": "1s"})
        self.assertEqual(set(written(self.out, 4)[2:]), {"web new", "late new"})

    def test_a_certificate_outlasts_the_agent_and_is_replaced_before_it_expires(self):
        self.vault.call("sys/mounts/pki", {"type": "pki"})
        self.vault.call("pki/root/generate/internal", {"common_name": "ca.test", "key_type": "ec"})
        self.vault.call("pki/roles/web", {"allow_any_name": True, "key_type": "ec"})

        def issued(ttl, *lines):
            arguments = f'"pki/issue/web" "common_name=web.test" "ttl={ttl}"'
            return template(f"secrets/{ttl}", "{{ with pkiCert " + arguments + " }}{{ .Cert }}{{ .Key }}{{ end }}",
                            AT_ONCE, *lines)
        submit(self.agent, "web", group(
            task(f"grep -c BEGIN secrets/1h >> {self.out}; {FOREVER}", block("vault"), issued("1h")),
            task(FOREVER, block("vault"), issued("3s"), name="brief")))
        [alloc] = running(self.agent, "web")
        self.restart_agent()
        before = task_state(self.agent, alloc, "brief")["Restarts"]
        until("the brief one is replaced", lambda: task_state(self.agent, alloc, "brief")["Restarts"] > before + 1)
        self.assertEqual(lines_of(self.out), ["2"])

    def test_a_lease_is_renewed_also_by_a_new_agent_and_replaced_at_its_longest_life(self):
        # Vault's engine for Nomad leases the tokens of a second cluster.
        issuer = self.cluster.server(top=block("acl", "enabled = true"))
        issuer.token = issuer.api("/v1/acl/bootstrap", {})["SecretID"]
        self.vault.call("sys/mounts/leased", {"type": "nomad"})
        self.vault.call("leased/config/access", {"address": issuer.url, "token": issuer.token})
        self.vault.call("leased/config/lease", {"ttl": "4s", "max_ttl": "10s"})
        self.vault.call("leased/role/app", {"type": "management"})
        leased = template("secrets/lease", with_secret('"leased/creds/app"', "{{ .LeaseID }}"), AT_ONCE)
        submit(self.agent, "web",
               group(task(f"echo $(cat secrets/lease) >> {self.out}; {FOREVER}", block("vault"), leased)))
        [first] = written(self.out)
        self.restart_agent()
        until("it is renewed",
              lambda: self.vault.call("sys/leases/lookup", {"lease_id": first})["data"]["last_renewal"])
        self.assertNotEqual(written(self.out, 2)[1], first)
        self.agent.cli("job", "stop", "web")
        until("its leases have ended", lambda: len(issuer.api("/v1/acl/tokens")) == 1)

    def test_a_vault_that_hangs_holds_up_no_other_task_no_stop_and_no_shutdown(self):
        self.vault.call("sys/mounts/plain", {"type": "kv"})
        self.vault.call("plain/db", {"word": "old", "ttl": "1s"})
        reader = task(FOREVER, block("vault"), template("secrets/word", with_secret('"plain/db"', "{{ .Data.word }}")),
                      block('secret "db"', 'provider = "vault"', 'path = "plain/db"'))
        submit(self.agent, "web", group(reader, count=3))
        running(self.agent, "web", 3)
        self.vault.process.send_signal(signal.SIGSTOP)
        self.addCleanup(self.vault.process.send_signal, signal.SIGCONT)
        for name in "late", "later":
            submit(self.agent, name, group(reader, count=20))
            until("they are placed", lambda: len(self.agent.allocs(name)) == 20)
        submit(self.agent, "other", group(task("true")), kind="batch")
        ended(self.agent, "other")
        for name, count in ("late", 20), ("web", 3):
            self.agent.cli("job", "stop", "-detach", name)
            ended(self.agent, name, count=count)
        self.restart_agent()
        self.vault.process.send_signal(signal.SIGCONT)
        running(self.agent, "later", 20)

    def test_a_refused_login_fails_the_start_and_a_refused_read_waits(self):
        submit(self.agent, "wrong", group(NO_RESTART, NO_RESCHEDULE, task("true", block("vault", 'role = "absent"'))),
               kind="batch")
        self.assertIn('role "absent" could not be found', events(self.agent, ended(self.agent, "wrong", "failed")[0]))
        submit(self.agent, "web", group(task(FOREVER, block("vault"), template(
            "secrets/word", with_secret('"secret/data/others" "word=sesame"', "{{ .Data }}")))))
        [alloc] = until("it is placed", lambda: self.agent.allocs("web"))
        until("it says why", lambda: "permission denied" in events(self.agent, alloc))
        self.assertNotIn("sesame", events(self.agent, alloc))
        stays("it waits", lambda: self.agent.allocs("web", "pending"), 0.3)
