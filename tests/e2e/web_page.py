"""A cluster with ACLs and a browser on its web page, which the tests of a class share."""

import json
import signal
import unittest
from typing import Any

from browser import Browser
from harness import CLIENT_CONFIG, Agent, Cluster, is_ready, until
from support import QUICK_HEARTBEATS, block, node_id

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
LONG_NAME = "a-node-with-a-name-so-long-that-no-phone-could-show-the-whole-of-it-"
# Nodes stay up, however slow the machine is.
PATIENT = '\nheartbeat_grace = "1h"\n'


class PageTest(unittest.TestCase):
    """`agent` is the server. The node `near` is in dc1, and `far`, which has a long name, in the datacenter far."""

    cluster: Cluster
    browser: Browser
    agent: Agent
    near: Agent
    far: Agent

    @classmethod
    def start(cls, top: str = "", with_down_node: bool = False) -> None:
        cls.cluster = Cluster()
        cls.addClassCleanup(lambda: cls().assertEqual(cls.cluster.close(), []))
        cls.agent = cls.cluster.server(QUICK_HEARTBEATS if with_down_node else PATIENT,
                                       top=top + block("acl", "enabled = true"))
        cls.agent.token = cls.agent.api("/v1/acl/bootstrap", b"")["SecretID"]
        if with_down_node:
            cls.add_node("lost", "lost").kill(signal.SIGKILL)
        cls.browser = Browser(cls.cluster.dir)
        cls.addClassCleanup(cls.browser.close)
        if with_down_node:
            until("it is down", lambda: cls.agent.api("/v1/nodes")[0]["Status"] == "down")
            cls.agent.stop()
            cls.agent.config.write_text(cls.agent.config.read_text().replace(QUICK_HEARTBEATS, PATIENT))
            cls.agent.start()
            cls.agent.wait_for("it leads", lambda: cls.agent.api("/v1/nodes"))
        cls.near = cls.add_node("near", "dc1", "memory_total_mb = 4096")
        cls.far = cls.add_node(LONG_NAME, "far", "memory_total_mb = 1000")

    @classmethod
    def add_node(cls, kind: str, datacenter: str, client: str = "", top: str = "") -> Agent:
        config = CLIENT_CONFIG.format(servers=json.dumps([cls.agent.rpc_address]),
                                      extra=f"cpu_total_compute = 4000\n{client}")
        node = cls.cluster.add(kind, f'datacenter = "{datacenter}"\n{top}\n' + block("acl", "enabled = true") + config)
        node.wait_for("its node is ready", lambda: is_ready(node, cls.agent))
        return node

    def setUp(self) -> None:
        self.sign_in(self.agent.token)

    def tearDown(self) -> None:
        self.assertEqual(self.browser.errors(), [])

    def sign_in(self, secret: str, agent: Agent | None = None) -> None:
        url = (agent or self.agent).url
        if not self.browser.value("location.href").startswith(url + "/"):
            self.browser.open(url + "/ui/sign-in")
        self.browser.value(f"sessionStorage.clear(), sessionStorage.setItem('orch.token', '{secret}')")

    def token(self, *rules: str) -> dict[str, Any]:
        """A new token with one policy."""
        name = f"policy{len(self.agent.api('/v1/acl/policies'))}"
        self.agent.api(f"/v1/acl/policy/{name}", {"Name": name, "Rules": "\n".join(rules)})
        return self.agent.api("/v1/acl/token", {"Name": "reader", "Type": "client", "Policies": [name]})

    def visit(self, path: str, *texts: str) -> None:
        self.browser.open(self.agent.url + path)
        self.browser.shows(*texts)

    def node_page(self, node: Agent) -> str:
        return f"/ui/clients/{node_id(self.agent, node)}"

    def act(self, label: str) -> None:
        self.browser.click(label)
        self.browser.click(label, "dialog")

    def purge_afterwards(self, *jobs: str, namespace: str = "default") -> None:
        """Frees their room for the next test."""
        def purge(name: str) -> None:
            self.agent.api(f"/v1/job/{name}?namespace={namespace}&purge=true", method="DELETE")
            until(f"{name} has ended", lambda: all(
                alloc["ClientStatus"] not in ("pending", "running")
                for alloc in self.agent.api(f"/v1/job/{name}/allocations?namespace={namespace}")))
        for name in jobs:
            self.addCleanup(purge, name)
