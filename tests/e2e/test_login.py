"""Auth methods, binding rules, and signing in by JWT and by OIDC."""

import hmac
import json
import re
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from harness import HOST, ApiError, ClusterTest, free_port, until
from issuer import CLIENT, SECRET, Key, Provider
from jwts import encode
from support import block, http_status

LOGIN, COMPLETE = "/v1/acl/login", "/v1/acl/oidc/complete-auth"


class Guarded(ClusterTest):
    def setUp(self):
        super().setUp()
        self.server = self.cluster.server(top=block("acl", "enabled = true"))
        self.server.token = self.server.api("/v1/acl/bootstrap", {})["SecretID"]

    def anonymously(self, path, body=None):
        token, self.server.token = self.server.token, ""
        try:
            return self.server.api(path, body)
        finally:
            self.server.token = token

    def method(self, *flags, **config):
        self.server.cli("acl", "auth-method", "create", "-name=ci", "-type=jwt", "-max-token-ttl=10m", *flags,
                        "-config", json.dumps(config))

    def rule(self, kind, name="", selector=""):
        return self.server.cli("acl", "binding-rule", "create", "-auth-method=ci", f"-bind-type={kind}",
                               f"-bind-name={name}", f"-selector={selector}", "-t", "{{ .ID }}").strip()

    def login(self, jwt):
        return self.anonymously(LOGIN, {"AuthMethodName": "ci", "LoginToken": jwt})


class ByJwt(Guarded):
    def test_every_algorithm_verifies_by_a_static_key_and_by_a_key_set(self):
        provider, rsa = Provider(self), Key(self.cluster, "RS256")
        provider.keys = [rsa] + [Key(self.cluster, each) for each in ("ES256", "ES384", "ES512", "EdDSA")]
        signers = {key.algorithm: key for key in provider.keys}
        signers |= dict.fromkeys(("RS384", "RS512", "PS256", "PS384", "PS512"), rsa)
        for source in {"JWTValidationPubKeys": [key.pem for key in provider.keys]}, {"JWKSURL": f"{provider.url}/keys"}:
            self.method(SigningAlgs=list(signers), **source)
            self.rule("management")
            for algorithm, key in signers.items():
                jwt = key.sign(algorithm)
                self.assertEqual(self.login(jwt)["Type"], "management", algorithm)
                with self.assertRaisesRegex(ApiError, "none of the auth method's keys"):
                    self.login(key.sign(algorithm, sub="eve").rpartition(".")[0] + "." + jwt.rpartition(".")[2])

    def test_a_forged_expired_or_misdirected_jwt_is_refused(self):
        key, now = Key(self.cluster, "RS256"), int(time.time())
        self.method(JWTValidationPubKeys=[key.pem], BoundAudiences=[CLIENT], BoundIssuer=["ci"])
        self.rule("management")
        good = key.sign(iss="ci")
        claims, with_a_spare_bit = good.split(".")[1], good[:-1] + chr(ord(good[-1]) + 1)
        unsigned, shared = (encode(json.dumps({"alg": name}).encode()) + f".{claims}" for name in ("none", "HS256"))
        for jwt, reason in [
                (f"{unsigned}.", "algorithm"), (key.sign("PS256", iss="ci"), "algorithm"),
                (f"{shared}.{encode(hmac.digest(key.pem.encode(), shared.encode(), 'sha256'))}", "algorithm"),
                (Key(self.cluster, "RS256").sign(iss="ci"), "none of"), (key.sign(iss="other"), "issuer"),
                (key.sign(iss="ci", aud="other"), "audience"), (key.sign(iss="ci", aud=None), "audience"),
                (key.sign(iss="ci", exp=now - 100), "expired"), (key.sign(iss="ci", exp=None, iat=None), "expired"),
                (key.sign(iss="ci", nbf=now + 3600), "not valid yet"), (key.sign(iss="ci", exp="never"), "numbers"),
                (f"{encode(b'[' * 30000)}.{claims}.", "decoded"), ("a.b", "three parts"),
                (with_a_spare_bit, "decoded"), ("a" * 100000, "at most")]:
            with self.assertRaisesRegex(ApiError, reason):
                self.login(jwt)
        self.assertEqual(len(self.server.api("/v1/acl/tokens")), 1)
        within_leeway = key.sign(iss="ci", aud=["other", CLIENT], exp=int(time.time()) - 1)
        self.assertEqual(self.login(within_leeway)["Name"], "JWT-ci")

    def test_rules_give_roles_and_policies_by_claims(self):
        server, key = self.server, Key(self.cluster)
        for name in "team-shop", "reader":
            server.cli("acl", "policy", "apply", name, "-", stdin=block('namespace "default"', 'policy = "read"'))
        server.cli("acl", "role", "create", "-name=auditor", "-policy=reader")
        self.method("-default", JWTValidationPubKeys=[key.pem], SigningAlgs=["ES256"],
                    ClaimMappings={"/org/a~1b": "team"}, ListClaimMappings={"groups": "groups"})
        self.rule("policy", "team-${value.team}")
        rule = self.rule("role", "auditor", '"audit" in list.groups')
        jwt = key.sign(org={"a/b": "shop"}, groups="audit")
        token = json.loads(server.cli("login", "-json", "-login-token=-", stdin=jwt))
        self.assertEqual((token["Policies"], token["Roles"][0]["Name"], token["ExpirationTTL"]),
                         (["team-shop"], "auditor", "10m0s"))
        server.cli("job", "status", env={"ORCH_TOKEN": token["SecretID"]})
        server.cli("acl", "auth-method", "info", "ci", env={"ORCH_TOKEN": token["SecretID"]}, status=1)

        server.api(f"/v1/acl/binding-rule/{rule}", {"Description": "keeps its selector"})
        outsider = key.sign(org={"a/b": "absent"}, groups="auditors")
        with self.assertRaisesRegex(ApiError, "no binding rule"):
            self.login(outsider)
        server.cli("acl", "binding-rule", "update", "-no-merge", "-bind-type=management", rule)
        self.assertEqual(self.login(outsider)["Type"], "management")
        self.assertIn(rule, server.cli("acl", "binding-rule", "list"))
        server.cli("acl", "auth-method", "delete", "ci")
        self.assertEqual(server.api("/v1/acl/binding-rules"), [])

    def test_settings_that_cannot_work_are_refused(self):
        keys = {"JWTValidationPubKeys": [Key(self.cluster).pem]}
        good = {"Name": "ci", "Type": "JWT", "MaxTokenTTL": "1h", "Default": True, "Config": keys}
        self.server.api("/v1/acl/auth-method", good)
        for change, reason in [({"Name": "second"}, "default already"), ({"MaxTokenTTL": "48h"}, "MaxTokenTTL"),
                               ({"Type": "OIDC"}, "OIDCDiscoveryURL"), ({"Config": {}}, "exactly one"),
                               ({"Config": {**keys, "SigningAlgs": ["HS256"]}}, "HS256"),
                               ({"Config": {"JWTValidationPubKeys": ["key"]}}, "PEM"),
                               ({"Config": {"JWKSURL": "keys.json"}}, "address"),
                               ({"TokenNameFormat": "${value.x}"}, "unknown")]:
            with self.assertRaisesRegex(ApiError, reason):
                self.server.api("/v1/acl/auth-method", {**good, **change})
        for change, reason in [({"Selector": "team == 1"}, "Selector"), ({"BindName": ""}, "BindName"),
                               ({"BindType": "node"}, "BindType"), ({"AuthMethod": "absent"}, "AuthMethod")]:
            with self.assertRaisesRegex(ApiError, reason):
                self.server.api("/v1/acl/binding-rule",
                                {"AuthMethod": "ci", "BindType": "role", "BindName": "r", **change})

    def test_keys_come_by_discovery_from_a_trusted_issuer_and_a_new_one_is_fetched(self):
        provider = Provider(self, secure=True)
        self.method(OIDCDiscoveryURL=provider.url, SigningAlgs=["ES256"])
        self.rule("management")
        with self.assertRaisesRegex(ApiError, "cannot get the keys"):
            self.login(provider.keys[0].sign(iss=provider.url))
        self.method(OIDCDiscoveryURL=provider.url, SigningAlgs=["ES256"], DiscoveryCaPem=[provider.authority])
        for _ in range(3):
            self.login(provider.keys[0].sign(iss=provider.url))
        self.assertEqual(provider.asked.count("/keys"), 1)
        provider.keys = [Key(self.cluster)]
        jwt = provider.keys[0].sign(iss=provider.url)
        until("the new key is known", lambda: self.login(jwt))

    def test_an_issuer_that_hangs_holds_up_a_bounded_queue_and_nothing_else(self):
        provider = Provider(self)
        self.method(JWKSURL=f"{provider.url}/keys", SigningAlgs=["ES256"])
        self.rule("management")
        body = {"AuthMethodName": "ci", "LoginToken": provider.keys[0].sign()}
        provider.is_awake.clear()
        with ThreadPoolExecutor(130) as pool:
            answers = [pool.submit(http_status, self.server, LOGIN, body) for _ in range(130)]
            until("the last two are turned away", lambda: sum(each.done() for each in answers) >= 2)
            self.assertEqual(self.server.api("/v1/jobs"), [])
            provider.is_awake.set()
        self.assertEqual(sorted(each.result() for each in answers), [200] * 128 + [503] * 2)

    def test_a_server_stops_while_it_waits_for_an_issuer(self):
        provider = Provider(self)
        self.method(JWKSURL=f"{provider.url}/keys")
        provider.is_awake.clear()
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(self.login, provider.keys[0].sign())
            until("it asks", lambda: provider.asked)
            self.server.stop()
            self.assertIsNotNone(answer.exception())


class ByOidc(Guarded):
    def setUp(self):
        super().setUp()
        self.provider, self.callback = Provider(self), f"{HOST}:{free_port()}"
        self.flow = {"AuthMethodName": "corp", "RedirectURI": f"http://{self.callback}/oidc/callback",
                     "ClientNonce": "mine"}
        self.provider.trust(self.server, self.flow["RedirectURI"])

    def visit(self):
        url = self.anonymously("/v1/acl/oidc/auth-url", self.flow)["AuthURL"]
        back = dict(urllib.parse.parse_qsl(self.provider.authorize(url.partition("?")[2]).partition("?")[2]))
        return {**self.flow, "State": back["state"], "Code": back["code"]}

    def test_the_command_line_awaits_the_browser(self):
        self.cluster.env["BROWSER"] = "true"
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with self.server.in_background("login", "-oidc-callback-addr", self.callback) as output:
            [url] = until("it says where", lambda: re.findall(r"http\S+code_challenge=\S+", output.read_text()))
            with self.assertRaises(urllib.error.HTTPError) as stray:
                browser.open(f"{self.flow['RedirectURI']}?state=other&code=other")
            stray.exception.close()
            with browser.open(url) as page:
                self.assertIn(b"close this page", page.read())
            until("it shows the token", lambda: "management" in output.read_text())

    def test_a_wrong_expired_or_replayed_sign_in_is_refused(self):
        provider, good = self.provider, self.visit()
        for change, reason in [({"State": good["State"][:-1]}, "state"), ({"State": "9" + good["State"]}, "state"),
                               ({"ClientNonce": "theirs"}, "state"), ({"Code": self.visit()["Code"]}, "invalid_grant"),
                               ({"RedirectURI": f"http://{self.callback}/other"}, "AllowedRedirectURIs"),
                               ({"Iss": "other"}, "another issuer")]:
            with self.assertRaisesRegex(ApiError, reason):
                self.anonymously(COMPLETE, {**good, **change})
        for provider.claims, reason in [
                ({"exp": 1000}, "expired"), ({"aud": "other"}, "audience"), ({"iss": "other"}, "issuer"),
                ({"nonce": "old"}, "nonce"), ({"nonce": None}, "nonce"), ({"sub": "eve"}, "subject"),
                ({"aud": [CLIENT, "other"], "azp": "other"}, "audience")]:
            with self.assertRaisesRegex(ApiError, reason):
                self.anonymously(COMPLETE, good)
        provider.claims, provider.forger = {}, Key(self.cluster)
        with self.assertRaisesRegex(ApiError, "none of"):
            self.anonymously(COMPLETE, good)
        provider.forger = None
        with self.assertRaisesRegex(ApiError, "no JWT auth method"):
            self.anonymously(LOGIN, {"AuthMethodName": "corp", "LoginToken": provider.keys[0].sign(iss=provider.url)})
        with ThreadPoolExecutor() as pool:
            statuses = pool.map(lambda _: http_status(self.server, COMPLETE, good), range(4))
        self.assertEqual(sorted(statuses), [200, 403, 403, 403])

    def test_the_client_secret_is_hidden_and_outlasts_its_key_an_update_and_a_restart(self):
        server = self.server
        self.assertNotIn("Config", self.anonymously("/v1/acl/auth-methods")[0])
        self.assertIn('"redacted"', server.cli("acl", "auth-method", "update", "-max-token-ttl=2h", "corp"))
        [old] = server.api("/v1/operator/keyring/keys")
        server.api("/v1/operator/keyring/rotate", {})
        until("the old key goes", lambda: server.api(f"/v1/operator/keyring/key/{old['KeyID']}", method="DELETE"))
        server.stop()
        for file in self.cluster.dir.rglob("*"):
            self.assertFalse(file.is_file() and SECRET.encode() in file.read_bytes(), file)
        server.start()
        token = self.anonymously(COMPLETE, until("it leads", self.visit))
        self.assertEqual((token["Name"], token["ExpirationTTL"]), ("ada", "2h0m0s"))


class ReadingBack(Guarded):
    def test_only_its_maker_reads_a_secret_again_as_terraform_does(self):
        server = self.server
        made, other = (server.api("/v1/acl/token", {"Type": "management"}) for _ in range(2))
        path = f"/v1/acl/token/{made['AccessorID']}"
        server.api(path, {"Type": "management", "Name": "renamed"})
        server.stop()
        server.start()
        self.assertEqual(until("it leads", lambda: server.api(path))["SecretID"], made["SecretID"])
        self.assertNotEqual(made["SecretID"], other["SecretID"])
        server.token = other["SecretID"]
        self.assertEqual(server.api(path)["SecretID"], "")
