"""Tasks' identities, the Task API, `secret` blocks that read variables, and the root keys."""

import itertools
import json
import socket
import time
import uuid

import wire
from harness import HOST, ClusterTest, until
from jwts import KEYS, decode, encode, key_id, verified_claims
from servers import ServersTest, leader_of
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, block, ended, events, group, http_status, job_file,
                     lines_of, node_id, running, status_with, stays, submit, task, template, written)

SIGN = 7
ACLS = block("acl", "enabled = true")
ROTATE = ("operator", "root", "keyring", "rotate")
REMOVE = ("operator", "root", "keyring", "remove")
OWN_TOKEN = block("identity", "env = true")
DB_SECRET = block('secret "db"', 'provider = "nomad"', 'path = "nomad/jobs/${NOMAD_JOB_ID}"')
POSTSTOP = block("lifecycle", 'hook = "poststop"')


def identity(name, *lines, ttl="1h"):
    return block("identity", f'name = "{name}"', f'aud = ["{name}.test"]', f'ttl = "{ttl}"', *lines)


def states(server):
    return {key["KeyID"]: key["State"] for key in server.api("/v1/operator/keyring/keys")}


class Identities(ClusterTest):
    def test_an_identity_has_nomads_claims_and_is_found_by_discovery(self):
        agent, out = self.cluster.single(server='oidc_issuer = "https://orch.test/"'), self.cluster.dir / "out"
        script = f"(echo $NOMAD_TOKEN; echo $(cat local/bank); echo [$NOMAD_TOKEN_bank]) > {out}"
        submit(agent, "pay", block("parameterized"),
               group(task(script, OWN_TOKEN, identity("bank", "file = true", 'filepath = "local/bank"'))), kind="batch")
        agent.cli("job", "dispatch", "-wait", "pay")
        own, bank, unasked = lines_of(out)
        own, bank = verified_claims(agent, own), verified_claims(agent, bank)
        self.assertEqual((own["aud"], own["sub"], "exp" in own),
                         ("nomadproject.io", "global:default:pay:g:t:default", False))
        self.assertEqual((bank["aud"], bank["nomad_job_id"], bank["exp"] - bank["iat"], unasked),
                         ("bank.test", "pay", 3600, "[]"))
        found = agent.api("/.well-known/openid-configuration")
        self.assertEqual((found["issuer"], found["jwks_uri"]), (bank["iss"], f"https://orch.test{KEYS}"))

    def test_it_is_renewed_in_time_also_by_a_new_agent(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        show = f"echo $(cat secrets/nomad_bank.jwt) >> {out}"
        renewed = identity("bank", "file = true", 'change_mode = "signal"', 'change_signal = "SIGHUP"', ttl="4s")
        submit(agent, "web", group(task(f"trap '{show}' HUP; {show}; {IDLE}", renewed)))
        [alloc] = running(agent, "web")
        written(out, 2)
        agent.stop()
        agent.start()
        expiries = [json.loads(decode(jwt.split(".")[1]))["exp"] for jwt in written(out, 3)[:3]]
        self.assertTrue(expiries[0] < expiries[1] < expiries[2], expiries)
        self.assertNotIn("Restart", events(agent, alloc))

    def test_only_a_true_identity_for_orch_of_a_task_that_runs_is_a_token(self):
        agent, out = self.cluster.server(top=ACLS), self.cluster.dir / "out"
        agent.token = json.loads(agent.cli("acl", "bootstrap", "-json"))["SecretID"]
        self.cluster.client([agent], top=ACLS)
        agent.cli("var", "put", "nomad/jobs/web", "a=b")
        brief = block("identity", 'name = "brief"', 'aud = ["nomadproject.io"]', 'ttl = "1s"', "env = true")
        submit(agent, "web", group(task(f"echo $NOMAD_TOKEN $NOMAD_TOKEN_bank $NOMAD_TOKEN_brief > {out}; {FOREVER}",
                                        OWN_TOKEN, identity("bank", "env = true"), brief)))
        own, bank, expiring = written(out)[0].split()

        def status(token):
            return status_with(agent, {"X-Nomad-Token": token}, "/v1/var/nomad/jobs/web")
        head, claims, signature = own.split(".")
        changed = encode(decode(claims).replace(b'"nomad_task":"t"', b'"nomad_task":"u"'))
        unsigned = encode(decode(head).replace(b"RS256", b"none"))
        self.assertEqual(status(own), 200)
        respelled = own[:-1] + chr(ord(own[-1]) + 1)
        for wrong in bank, respelled, f"{head}.{changed}.{signature}", f"{unsigned}.{claims}.", f"{head}.{claims}":
            self.assertEqual(status(wrong), 403)
        until("the brief one has expired", lambda: status(expiring) == 403)
        agent.cli("job", "stop", "web")
        ended(agent, "web")
        self.assertEqual(status(own), 403)

    def test_a_node_gets_no_identity_of_anothers_task(self):
        server = self.cluster.server()
        home = self.cluster.client([server])
        submit(server, "web", group(task(FOREVER, OWN_TOKEN)))
        [alloc] = running(server, "web")
        other = self.cluster.client([server])

        def ask(client, name="default"):
            secret = uuid.UUID((client.data_dir / "client/secret-id").read_text().strip())
            with socket.create_connection((HOST, server.ports[1]), 30) as connection:
                return wire.Caller(connection).call(SIGN, {
                    1: uuid.UUID(node_id(server, client)), 2: secret, 3: uuid.UUID(alloc["ID"]), 4: "t", 5: name})
        self.assertIn(b"eyJ", ask(home))
        self.assertRaisesRegex(wire.Refusal, "does not run that task", ask, other)
        self.assertRaisesRegex(wire.Refusal, "has no identity", ask, home, "bank")

    def test_the_task_api_answers_as_the_task_and_again_after_a_restart(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = self.cluster.client([server])
        for path in "nomad/jobs/web", "nomad/jobs/other":
            server.cli("var", "put", path, "word=sesame")
        submit(server, "web", group(task(f"echo $NOMAD_UNIX_ADDR $NOMAD_TOKEN > {out}; {FOREVER}", OWN_TOKEN)))
        address, token = written(out)[0].split()

        def ask(*words, secret=token, status=0):
            return self.cluster.cli(*words, env={"ORCH_ADDR": address, "ORCH_TOKEN": secret}, status=status)
        self.assertEqual(ask("var", "get", "-item", "word", "nomad/jobs/web").strip(), "sesame")
        self.assertIn("denied", ask("var", "get", "nomad/jobs/other", status=1))
        self.assertIn("denied", ask("job", "status", status=1))
        self.assertIn("needs a token", ask("service", "list", secret="", status=1))
        client.stop()
        client.start()
        until("it answers again", lambda: "sesame" in ask("var", "get", "nomad/jobs/web", status=None))

    def test_a_secret_block_waits_for_its_variable_and_stays_out_of_the_state(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        submit(agent, "web", group(task(f"echo $LOGIN ${{secret.db.user}} > {out}; {FOREVER}", DB_SECRET,
                                        block("env", 'LOGIN = "${secret.db.password}"'))))
        [alloc] = until("it is placed", lambda: agent.allocs("web"))
        until("it says why", lambda: 'waits for the secret "db"' in events(agent, alloc))
        agent.cli("var", "put", "nomad/jobs/web", "user=ada", "password=sesame")
        self.assertEqual(written(out), ["sesame ada"])
        self.assertNotIn("sesame", json.dumps(agent.api(f"/v1/allocation/{alloc['ID']}")) + agent.log.read_text())

    def test_a_new_agent_renders_no_template_without_the_secret_that_it_reads(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = self.cluster.client([server])
        server.cli("var", "put", "nomad/jobs/web", "password=sesame", "spare=1")
        login = template("secrets/login", '{{ env "LOGIN" }}', 'splay = "0s"')
        env = block("env", 'LOGIN = "${secret.db.password}"', 'SPARE = "${secret.db.spare}"')
        submit(server, "web",
               group(task(f"echo $(cat secrets/login) $SPARE >> {out}; {FOREVER}", DB_SECRET, login, env)))
        [alloc] = running(server, "web")
        for agent in client, server:
            agent.stop()
        client.start()
        file = client.data_dir / f"alloc/{alloc['ID']}/t/secrets/login"
        until("it listens", lambda: client.api("/v1/agent/version"))
        stays("the file is kept", lambda: lines_of(file) == ["sesame"])
        server.start()
        until("it leads", lambda: server.api("/v1/var/nomad/jobs/web", {"Items": {"password": "changed"}}))
        self.assertEqual(written(out, 2), ["sesame 1", "changed ${secret.db.spare}"])

    def test_an_error_that_quotes_a_secret_does_not_take_it_to_the_servers(self):
        agent = self.cluster.single()
        agent.cli("var", "put", "nomad/jobs/web", "password=sesame")
        wrong = block('task "t"', 'driver = "raw_exec"', block("config", 'command = "/absent/${secret.db.password}"'),
                      DB_SECRET)
        submit(agent, "web", group(NO_RESTART, NO_RESCHEDULE, wrong), kind="batch")
        [alloc] = ended(agent, "web", "failed")
        self.assertIn("/absent/[secret]", events(agent, alloc))
        self.assertNotIn("sesame", json.dumps(agent.api(f"/v1/allocation/{alloc['ID']}")) + agent.log.read_text())

    def test_a_task_of_a_lost_allocation_does_not_wait_for_an_identity(self):
        server, out = self.cluster.server(), self.cluster.dir / "out"
        client = self.cluster.client([server])
        submit(server, "web", group(task(FOREVER), task("true", OWN_TOKEN, POSTSTOP, name="after"),
                                    task(f"echo done > {out}", POSTSTOP, name="other")))
        [alloc], node = running(server, "web"), node_id(server, client)
        client.stop()
        server.api(f"/v1/node/{node}/purge", {})
        ended(server, "web", "lost")
        client.start()
        written(out)
        until("it gives up", lambda: f"task after of {alloc['ID']} did not start" in client.log.read_text())

    def test_a_provider_that_no_node_has_is_named_and_mistakes_are_refused(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER, block("vault"))))
        until("it says why", lambda: "vault.default.enabled" in agent.cli("job", "why", "web", status=None))
        for words, lines in [("needs a vault block", [block('secret "a"', 'provider = "vault"', 'path = "p"')]),
                             ("another identity", [identity("a"), identity("a")]),
                             ("letters, digits", [identity("../a", "file = true")])]:
            path = job_file(self.cluster, "j", group(task("true", *lines)))
            self.assertIn(words, self.cluster.cli("job", "validate", path, status=1))


class Rolling(ClusterTest):
    def test_a_changed_secret_restarts_one_allocation_after_another(self):
        agent, out, gate = self.cluster.single(), self.cluster.dir / "out", self.cluster.dir / "gate"
        agent.cli("var", "put", "nomad/jobs/web", "word=old")
        word = template("secrets/word", '{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}', 'splay = "0s"')
        check = block("check", 'type = "script"', 'command = "/bin/sh"', 'interval = "1s"', 'timeout = "30s"',
                      f'args = ["-c", "grep -q old secrets/word || test -e {gate}"]')
        submit(agent, "web", group(block("update", "max_parallel = 2", 'min_healthy_time = "0s"'), task(
            f"cat secrets/word >> {out}; {FOREVER}", word, block("service", 'name = "web"', check)), count=5))
        written(out, 5)
        agent.cli("var", "put", "-force", "nomad/jobs/web", "word=new")
        written(out, 7)
        stays("the rest wait while those two are not healthy", lambda: len(lines_of(out)) == 7)
        gate.touch()
        self.assertEqual(written(out, 10), ["old"] * 5 + ["new"] * 5)

    def test_an_allocation_that_restarts_again_and_again_gives_up_its_turn(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        changes = itertools.count()

        def change():
            agent.api("/v1/var/nomad/jobs/web", {"Items": {"word": str(next(changes))}})
        change()
        word = template("secrets/word", '{{ with nomadVar "nomad/jobs/web" }}{{ .word }}{{ end }}', 'splay = "0s"')
        pace = block("update", "max_parallel = 1", 'min_healthy_time = "1s"', 'healthy_deadline = "2s"')
        submit(agent, "web", group(pace, task(f"echo $NOMAD_ALLOC_INDEX >> {out}; {FOREVER}", word), count=2))
        written(out, 2)
        until("both have restarted", lambda: change() or set(lines_of(out)[2:]) == {"0", "1"})


class RootKeys(ClusterTest):
    def test_a_removed_key_leaves_the_keyring_and_comes_back_with_a_backup(self):
        server = self.cluster.server()
        for number in range(250):
            server.api(f"/v1/var/app/{number}", {"Items": {"n": str(number)}})
        before, [old] = server.api("/v1/var/app/249"), states(server)
        server.cli("operator", "snapshot", "save", "backup")
        self.assertIn("active one", server.cli(*REMOVE, old[:8], status=1))
        server.cli(*ROTATE, "-now")
        until("it is removed", lambda: "is removed" in server.cli(*REMOVE, old[:8], status=None))
        keyring = server.data_dir / "server/keyring"
        until("it is deleted", lambda: uuid.UUID(old).bytes not in keyring.read_bytes())
        for _ in range(2):
            server.kill()
            server.start()
            self.assertEqual(until("it leads", lambda: server.api("/v1/var/app/249")), before)
            server.cli("operator", "snapshot", "restore", "backup")
        self.assertEqual(states(server), {old: "active"})

    def test_a_prepublished_key_is_listed_before_it_signs_and_a_key_in_use_stays(self):
        agent, out = self.cluster.single(), self.cluster.dir / "out"
        [old] = states(agent)
        new = agent.api(f"/v1/operator/keyring/rotate?publish_time={time.time_ns() + 3600 * 10**9}", {})["Key"]["KeyID"]
        self.assertEqual(states(agent), {old: "active", new: "prepublished"})
        self.assertEqual({key["kid"] for key in agent.api(KEYS)["keys"]}, {old, new})
        submit(agent, "web", group(task(f"echo $NOMAD_TOKEN > {out}; {FOREVER}", OWN_TOKEN)))
        [jwt] = written(out)
        self.assertEqual(key_id(jwt), old)
        agent.cli(*REMOVE, new)
        agent.cli(*ROTATE, "-prepublish", "50s")
        [near] = set(states(agent)) - {old}
        self.assertIn("about to become", agent.cli(*REMOVE, near, status=1))
        agent.cli(*ROTATE, "-now")
        agent.cli(*REMOVE, "-force", near)
        [interim] = set(states(agent)) - {old}
        agent.cli(*ROTATE, "-prepublish", "1s")
        until("it is active", lambda: states(agent)[interim] == "inactive")
        agent.cli(*REMOVE, "-force", interim)
        verified_claims(agent, jwt)
        self.assertIn("a task that runs", agent.cli(*REMOVE, old, status=1))
        agent.cli(*REMOVE, "-force", old)
        self.assertEqual(len(agent.api(KEYS)["keys"]), 1)
        self.assertEqual(http_status(agent, "/.well-known/openid-configuration"), 404)


class RootKeysOnThreeServers(ServersTest):
    def test_a_new_key_outlasts_the_leader_that_made_it(self):
        servers = self.three()
        leader = leader_of(servers)
        leader.cli("var", "put", "app", "word=sesame")
        [old] = states(leader)
        leader.cli(*ROTATE, "-now")
        leader.cli("var", "put", "after", "word=later")
        leader.kill()
        rest = [each for each in servers if each is not leader]
        self.assertEqual(leader_of(rest).api("/v1/var/after")["Items"], {"word": "later"})
        until("it is removed", lambda: "is removed" in rest[0].cli(*REMOVE, old, status=None))
        leader.start()
        until("all have deleted it", lambda: all(
            uuid.UUID(old).bytes not in (each.data_dir / "server/keyring").read_bytes() for each in servers))
        self.assertEqual(leader_of(servers).api("/v1/var/app")["Items"], {"word": "sesame"})
