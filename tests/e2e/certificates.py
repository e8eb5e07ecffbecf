"""An authority and its certificates, made by the command line."""

import ssl
from typing import Optional

from harness import HOST, Cluster


class Authority:
    def __init__(self, cluster: Cluster, name: str = "certificates") -> None:
        self.dir = cluster.dir / name
        self.dir.mkdir()
        cluster.cli("tls", "ca", "create")
        for role in ("server", "client", "cli"):
            cluster.cli("tls", "cert", "create", f"-{role}", "-additional-ipaddress", HOST)
        for made in cluster.dir.glob("*.pem"):
            made.rename(self.dir / made.name)
        self.ca = str(self.dir / "nomad-agent-ca.pem")

    def pair(self, role: str) -> tuple[str, str]:
        return str(self.dir / f"global-{role}-nomad.pem"), str(self.dir / f"global-{role}-nomad-key.pem")

    def block(self, role: str) -> str:
        certificate, key = self.pair(role)
        return (f'tls {{\nhttp = true\nrpc = true\nverify_https_client = true\nca_file = "{self.ca}"\n'
                f'cert_file = "{certificate}"\nkey_file = "{key}"\n}}\n')

    def context(self, role: Optional[str], trusting: Optional["Authority"] = None) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=(trusting or self).ca)
        if role:
            context.load_cert_chain(*self.pair(role))
        return context

    def secure(self, cluster: Cluster) -> None:
        """Has the test reach the agents that are started from now on with the operator's certificate."""
        cluster.tls = self.context("cli")
        cluster.env.update(zip(("ORCH_CACERT", "ORCH_CLIENT_CERT", "ORCH_CLIENT_KEY"), (self.ca, *self.pair("cli"))))
