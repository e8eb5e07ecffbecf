"""Starts clusters of several servers."""

import json
from pathlib import Path

from harness import HOST, ORCH, ClusterTest, job, until

SERVER = """
server {{
  enabled          = true
  bootstrap_expect = {expect}
  server_join {{ retry_join = {others} }}
}}
autopilot {{ server_stabilization_time = "100ms" }}
"""


def variant(name):
    """The options of an agent that runs one of the builds in tests/variants."""
    return {"program": [str(Path(ORCH).with_name(f"orch-{name}"))]}


def raft_address(server):
    return f"{HOST}:{server.ports[2]}"


def leader_of(servers):
    def agreed():
        named = {each.api("/v1/status/leader") for each in servers}
        return [each for each in servers if named == {each.rpc_address}]
    return until("they agree on a leader", agreed)[0]


def await_voters(servers):
    wanted = sorted(each.rpc_address for each in servers)
    until("they all vote", lambda: all(sorted(each.api("/v1/status/peers")) == wanted for each in servers))


def store(server, name):
    server.api("/v1/jobs", job(name, "true", ParameterizedJob={}), timeout=10)


class ServersTest(ClusterTest):
    def add(self, others, expect=3, settings="", **options):
        config = SERVER.format(expect=expect, others=json.dumps([raft_address(each) for each in others]))
        return self.cluster.add("server", config.replace("server {", "server {" + settings), **options)

    def three(self, **options):
        """The leader, and then the followers. Each was told of one other at most."""
        servers = [self.add([], **options)]
        servers += [self.add(servers, **options), self.add(servers, **options)]
        await_voters(servers)
        leader = leader_of(servers)
        return [leader] + [each for each in servers if each is not leader]
