"""An issuer of JWTs, whose keys openssl holds, and an OIDC provider on loopback around it."""

import base64
import contextlib
import hashlib
import http.server
import json
import ssl
import subprocess
import threading
import time
import urllib.parse
import uuid

from harness import HOST
from jwts import encode

CLIENT, SECRET = "orch", "open sesame:&"
CURVE_BYTES = {"ES256": 32, "ES384": 48, "ES512": 66}
KINDS = {"ES256": "EC -pkeyopt ec_paramgen_curve:P-256", "ES384": "EC -pkeyopt ec_paramgen_curve:P-384",
         "ES512": "EC -pkeyopt ec_paramgen_curve:P-521", "EdDSA": "ED25519"}


def openssl(words):
    return subprocess.run(["openssl", *words.split()], check=True, capture_output=True).stdout


class Key:
    def __init__(self, cluster, algorithm="ES256"):
        self.algorithm, self.id = algorithm, str(uuid.uuid4())
        self.path = cluster.dir / self.id
        openssl(f"genpkey -algorithm {KINDS.get(algorithm, 'RSA')} -out {self.path}")
        self.pem = openssl(f"pkey -in {self.path} -pubout").decode()

    def jwk(self):
        der = openssl(f"pkey -in {self.path} -pubout -outform DER")
        if self.algorithm == "EdDSA":
            return {"kid": self.id, "kty": "OKP", "crv": "Ed25519", "x": encode(der[-32:])}
        if size := CURVE_BYTES.get(self.algorithm):
            return {"kid": self.id, "kty": "EC", "crv": KINDS[self.algorithm][-5:], "x": encode(der[-2 * size:-size]),
                    "y": encode(der[-size:])}
        return {"kid": self.id, "kty": "RSA", "n": encode(der[-261:-5]), "e": "AQAB"}

    def sign(self, algorithm=None, **claims):
        """A claim that is None is left out."""
        algorithm, now = algorithm or self.algorithm, int(time.time())
        claims = {"sub": "ada", "aud": CLIENT, "iat": now, "exp": now + 600, **claims}
        parts = {"alg": algorithm, "kid": self.id}, {name: value for name, value in claims.items() if value is not None}
        text, file = ".".join(encode(json.dumps(part).encode()) for part in parts), self.path.with_suffix(".text")
        file.write_text(text)
        padding = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest" if algorithm.startswith("PS") else ""
        signature = openssl(f"pkeyutl -sign -rawin -inkey {self.path} -in {file}" if algorithm == "EdDSA" else
                            f"dgst -sha{algorithm[2:]} -sign {self.path} {padding} {file}")
        if size := CURVE_BYTES.get(algorithm):
            pair = signature[3 if signature[1] & 0x80 else 2:]
            numbers = pair[2:2 + pair[1]], pair[4 + pair[1]:]
            signature = b"".join(int.from_bytes(each, "big").to_bytes(size, "big") for each in numbers)
        return f"{text}.{encode(signature)}"


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(data)

    def do_GET(self):
        provider, (path, _, query) = self.server, self.path.partition("?")
        provider.asked.append(path)
        provider.is_awake.wait()
        if path == "/authorize":
            self.answer({}, 302, Location=provider.authorize(query))
        elif path == "/keys":
            self.answer({"keys": [{"kty": "oct", "k": "AAAA"}] + [key.jwk() for key in provider.keys]})
        elif path == "/user":
            self.answer(provider.user, 200 if self.headers["Authorization"] == "Bearer access" else 401)
        else:
            url = provider.url
            self.answer({"issuer": url, "jwks_uri": f"{url}/keys", "authorization_endpoint": f"{url}/authorize",
                         "token_endpoint": f"{url}/token", "userinfo_endpoint": f"{url}/user"})

    def do_POST(self):
        """A code may be used many times, so that refusing a replay is up to orch."""
        provider = self.server
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        visit = provider.visits.get(form["code"], {})
        pair = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        client = [urllib.parse.unquote(each) for each in pair.split(b":")]
        challenge = encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        expected = [CLIENT, SECRET], visit.get("code_challenge"), visit.get("redirect_uri")
        if (client, challenge, form["redirect_uri"]) != expected:
            return self.answer({"error": "invalid_grant"}, 400)
        claims = {"iss": provider.url, "nonce": visit["nonce"], **provider.claims}
        self.answer({"access_token": "access", "id_token": (provider.forger or provider.keys[0]).sign(**claims)})


class Provider(http.server.ThreadingHTTPServer):
    """Signs everybody in as ada, of the group ops."""

    def __init__(self, test, secure=False):
        super().__init__((HOST, 0), Handler)
        self.url = f"http{'s' * secure}://{HOST}:{self.server_port}"
        self.keys, self.forger = [Key(test.cluster)], None
        self.claims, self.user = {}, {"sub": "ada", "groups": ["ops"]}
        self.asked, self.visits, self.is_awake = [], {}, threading.Event()
        self.is_awake.set()
        if secure:
            key, certificate = self.keys[0].path, test.cluster.dir / "provider.pem"
            openssl(f"req -x509 -key {key} -subj /CN=provider -addext subjectAltName=IP:{HOST} -out {certificate}")
            self.authority, context = certificate.read_text(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        for cleanup in self.server_close, self.shutdown, self.is_awake.set:
            test.addCleanup(cleanup)

    def authorize(self, query):
        """Where the browser is sent back to."""
        visit, code = dict(urllib.parse.parse_qsl(query)), str(uuid.uuid4())
        self.visits[code] = visit
        return f"{visit['redirect_uri']}?{urllib.parse.urlencode({'code': code, 'state': visit['state']})}"

    def trust(self, agent, redirect_uri):
        """Makes it the agent's default auth method, "corp", under which the group ops manages."""
        agent.api("/v1/acl/auth-method", {
            "Name": "corp", "Type": "OIDC", "MaxTokenTTL": "1h", "Default": True, "TokenNameFormat": "${value.user}",
            "Config": {"OIDCDiscoveryURL": self.url, "OIDCClientID": CLIENT, "OIDCClientSecret": SECRET,
                       "OIDCEnablePKCE": True, "AllowedRedirectURIs": [redirect_uri], "SigningAlgs": ["ES256"],
                       "ClaimMappings": {"sub": "user"}, "ListClaimMappings": {"groups": "groups"}}})
        agent.api("/v1/acl/binding-rule",
                  {"AuthMethod": "corp", "Selector": "ops in list.groups", "BindType": "management"})
