"""A real Vault in development mode, which trusts an agent's identities."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from typing import Any, Optional

from harness import HOST, Agent, Cluster, free_port, require, until
from jwts import KEYS
from outsiders import program
from support import block

CLONE_NEWNET = 0x40000000
ROOT_TOKEN = "root-of-the-test"


def isolate() -> None:
    """Leaves this process, and so Vault, with only a loopback."""
    program("vault")
    require(os.geteuid() == 0 and shutil.which("ip"), "network namespaces need root and iproute2")
    require(ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "cannot make namespaces here")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Vault:
    """It ends with the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        address, log = f"{HOST}:{free_port()}", cluster.dir / "vault.log"
        self.url = f"http://{address}"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [program("vault"), "server", "-dev", "-dev-no-store-token", f"-dev-listen-address={address}",
                 f"-dev-root-token-id={ROOT_TOKEN}"], stdout=output, stderr=output, env={"HOME": str(cluster.dir)})
        self.unseal_key = until("Vault has started", lambda: re.search(r"Unseal Key: (\S+)", log.read_text()))[1]
        until("Vault is ready", lambda: self.call("secret/config"))

    def agent_block(self, *lines: str) -> str:
        return block("vault", "enabled = true", f'address = "{self.url}"',
                     block("default_identity", 'aud = ["vault.io"]', 'ttl = "1h"', *lines))

    def call(self, path: str, body: Optional[dict[str, Any]] = None, token: str = ROOT_TOKEN) -> Any:
        request = urllib.request.Request(f"{self.url}/v1/{path}", None if body is None else json.dumps(body).encode(),
                                         {"X-Vault-Token": token})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.loads(response.read() or "null")

    def knows(self, token: str) -> bool:
        try:
            return bool(self.call("auth/token/lookup-self", token=token))
        except urllib.error.HTTPError as error:
            error.close()
            return False

    def trust(self, agent: Agent) -> None:
        self.call("sys/auth/jwt-nomad", {"type": "jwt"})
        self.call("auth/jwt-nomad/config", {"jwks_url": agent.url + KEYS, "default_role": "apps"})
        rules = [block(f'path "{path}/*"', 'capabilities = ["read", "list", "update"]')
                 for path in ("secret/data/apps", "secret/metadata/apps", "plain", "pki/issue", "leased")]
        self.call("sys/policies/acl/apps", {"policy": "".join(rules)})
        self.add_role("apps")

    def add_role(self, name: str, **settings: Any) -> None:
        self.call(f"auth/jwt-nomad/role/{name}", {"role_type": "jwt", "bound_audiences": ["vault.io"],
                                                  "user_claim": "sub", "token_policies": ["apps"], **settings})
