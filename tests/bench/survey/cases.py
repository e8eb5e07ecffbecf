"""What the survey does, in order. A read of a new route is added by itself; anything else needs a case here."""

import base64
import contextlib
import itertools
import signal
import struct
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Callable, Optional

from harness import ApiError, job, until
from issuer import Key
from measuring import counted_in, fleet, send_all, with_groups
from servers import raft_address
from survey import tables
from survey.population import HEARTBEAT_SECONDS, POLICY, SETTINGS, TOP, Population, service


@dataclass
class Case:
    """`prepare` does what is not to be timed, and returns what is."""
    name: str
    prepare: Callable[[Population], Callable[[], Any]]
    covers: tuple[str, ...] = ()  # routes, and commands of the log
    loads_state: bool = False  # It replaces the whole state, in one turn.

    @property
    def grows_with_the_square(self) -> bool:
        """A group that waits is told what each node lacks, and each plan of 1,000 rows reads the whole of its job."""
        return any(words in self.name for words in ("fit nowhere", "groups that wait", "revert", "(50,000)"))


AUDIT, SNAPSHOT = "the audit of every job", "GET /v1/operator/snapshot"
CASES: list[Case] = []


def fetch(site: Population, path: str, body: Any = None, method: Optional[str] = None, refusal: int = 0) -> None:
    """Reads the whole answer without parsing it. A request that cannot succeed here must get the status `refusal`."""
    try:
        with site.server.open(path, body, method) as response:
            while response.read(1 << 20):
                pass
    except ApiError as error:
        assert error.status == refusal, f"{path}: {error}"


def auth_method(site: Population, key: Optional[Key] = None) -> dict[str, Any]:
    return {"Name": "ci", "Type": "JWT", "MaxTokenTTL": "1h",
            "Config": {"JWTValidationPubKeys": [(key or Key(site.server.cluster)).pem], "SigningAlgs": ["ES256"]}}


def binding_rule(site: Population, key: Optional[Key] = None) -> dict[str, Any]:
    """Adds its auth method too."""
    site.api("/v1/acl/auth-method", auth_method(site, key))
    return {"AuthMethod": "ci", "BindType": "policy", "BindName": "p0"}


def login(site: Population) -> dict[str, Any]:
    key = Key(site.server.cluster)
    site.api("/v1/acl/binding-rule", binding_rule(site, key))
    return {"AuthMethodName": "ci", "LoginToken": key.sign()}


def new_volume(site: Population, name: str) -> Any:
    """Only the real node has the plugin."""
    return site.api("/v1/volume/host/create", {"Volume": {"Name": name}})["Volume"]


def sticky_claim(site: Population) -> str:
    new_volume(site, "sticky")
    volumes = {"Volumes": {"v": {"Type": "host", "Source": "sticky", "Sticky": True}}}
    site.api("/v1/jobs", service("sticky", 1, group=volumes, NodePool="real"))
    return str(until("it has a claim", lambda: site.api("/v1/volumes/claims"))[0]["ID"])


def argument_for(site: Population, path: str) -> str:
    """The largest thing that the path's star can stand for."""
    choices: dict[str, Callable[[], Any]] = {
        "/v1/job/": lambda: "huge",
        "/v1/client/": lambda: site.real["ID"],
        "/v1/allocation/*/checks": lambda: site.real["ID"],
        "/v1/allocation/": lambda: site.first("/v1/job/huge/allocations")["ID"],
        "/v1/evaluation/": lambda: site.first("/v1/job/huge/allocations")["EvalID"],
        "/v1/deployment/": lambda: site.api("/v1/job/huge/deployment")["ID"],
        "/v1/node/pool/": lambda: "default",
        "/v1/node/": lambda: site.first("/v1/job/huge/allocations")["NodeID"],
        "/v1/namespace/": lambda: "default",
        "/v1/quota/": lambda: "all",
        "/v1/service/": lambda: "web",
        "/v1/consul/kv/": lambda: "app/",
        "/v1/consul/health/state/": lambda: "any",
        "/v1/consul/health/node/": lambda: site.first("/v1/job/huge/allocations")["NodeName"],
        "/v1/consul/catalog/node/": lambda: site.first("/v1/job/huge/allocations")["NodeName"],
        "/v1/consul/": lambda: "web",
        "/v1/volume/": lambda: new_volume(site, "shown")["ID"],
        "/v1/var/": lambda: "app/0",
        "/v1/acl/policy/": lambda: "p0",
        "/v1/acl/auth-method/": lambda: site.api("/v1/acl/auth-method", auth_method(site))["Name"],
        "/v1/acl/binding-rule/": lambda: site.api("/v1/acl/binding-rule", binding_rule(site))["ID"],
        "/v1/acl/role/name/": lambda: "role",
        "/v1/acl/role/": lambda: site.role,
        "/v1/acl/token/": lambda: site.api("/v1/acl/token/self")["AccessorID"],
        "/ui/": lambda: "index.html",
    }
    return str(next(choose for start, choose in choices.items() if path.startswith(start))())


def call(route: str, body: Any = None, argument: Any = None, query: str = "", note: str = "", refusal: int = 0,
         command: str = "") -> None:
    """Adds one request. Its body, argument and query may be functions of the population."""
    method, pattern = route.split()

    def prepare(site: Population) -> Callable[[], Any]:
        def value(given: Any) -> Any:
            return given(site) if callable(given) else given
        path = pattern.replace("*", value(argument) or argument_for(site, pattern)) if "*" in pattern else pattern
        path, sent = f"{path}?{value(query)}", value(body)
        return lambda: fetch(site, path, sent, method, refusal)
    CASES.append(Case(f"{route} {note}".strip(), prepare, (route, command)))


def case(name: str, *covers: str, loads_state: bool = False) -> Callable[[Callable[[Population], Any]], None]:
    """Adds a function that is timed whole."""
    def add(work: Callable[[Population], Any]) -> None:
        CASES.append(Case(name, lambda site: lambda: work(site), covers, loads_state))
    return add


def stream(route: str, query: str = "") -> None:
    """Adds a request whose answer does not end."""
    def prepare(site: Population) -> Callable[[], Any]:
        path = route.split()[1].replace("*", site.real["ID"])
        return lambda: site.server.open(f"{path}?{query}").close()
    CASES.append(Case(route, prepare, (route,)))


def on_real_node(site: Population) -> str:
    return f"node_id={site.real['NodeID']}"


def deployment_of(name: str) -> Callable[[Population], str]:
    return lambda site: str(site.api(f"/v1/job/{name}/deployment")["ID"])


def await_deployment(site: Population, name: str) -> None:
    until("it is deployed", lambda: site.api(f"/v1/job/{name}/deployment")["Status"] == "successful", 120)


def evaluate(site: Population, body: Any) -> None:
    evaluation = site.api("/v1/jobs", body)["EvalID"]
    until("it is evaluated", lambda: site.api(f"/v1/evaluation/{evaluation}")["Status"] == "complete", 120)


# Reads that need more than a path. The plain ones are added at the end of this file, and run first.
LOG = "path=alloc/logs/t.stdout.0"
stream("GET /v1/event/stream", "index=1")
stream("GET /v1/agent/monitor")
stream("GET /v1/client/fs/stream/*", LOG)
call("GET /v1/client/fs/cat/*", query=LOG)
call("GET /v1/client/fs/readat/*", query=f"{LOG}&offset=0&limit=5")
call("GET /v1/client/fs/logs/*", query="task=t&type=stdout&plain=true")
call("GET /v1/client/allocation/*/disk", refusal=400)
call("GET /v1/agent/servers", refusal=400)
call("GET /v1/job/*/action", query=lambda site: f"allocID={site.real['ID']}&action=none", refusal=400)
call("GET /v1/scaling/policy/*", argument="none", refusal=404)
DNS_QUERY = struct.pack("!6H", 1, 0, 1, 0, 0, 0) + b"\3web\7service\4orch\0\0\1\0\1"
call("GET /v1/services/dns", query=urllib.parse.urlencode({"query": base64.b64encode(DNS_QUERY)}))
call("GET /v1/consul/kv", query="keys")
call("GET /v1/consul/kv/", query="recurse")
call("GET /v1/consul/kv/*", query="keys&separator=/")
call("GET /v1/client/allocation/*/gc", refusal=409)
call("GET /v1/job/*/submission", query="version=0", refusal=404)
for each in "GET /v1/client/gc", "PUT /v1/client/gc", "GET /v1/client/stats", "GET /v1/client/metadata", \
        "GET /v1/client/top":
    call(each, query=on_real_node)
call("GET /v1/job/*/rebalance", argument="parent", refusal=400)
call("GET /.well-known/openid-configuration", refusal=404)
for each in "GET /v1/cluster/authority", "PUT /v1/cluster/join/client", "PUT /v1/cluster/join/server":
    call(each, refusal=404)
call("PUT /v1/node/*/remove", {}, refusal=400)
PLAIN = len(CASES)
for each in "", "/summary", "/scale", "/why", "/deployment", "/versions":
    call(f"GET /v1/job/*{each}", argument="wide", note="(2,000 groups)")
call("GET /v1/allocation/*", argument=lambda site: site.first("/v1/job/wide/allocations")["ID"], note="(2,000 groups)")
call("GET /v1/allocations", query="filter=JobID+matches+%22x%2B%22&namespace=*", note="(filtered)")
call("GET /v1/allocations", query="resources=true&per_page=100&reverse=true", note="(a page)")
call("GET /v1/nodes", query="resources=true&os=true", note="(with resources)")
call("GET /v1/top", query="namespace=*&by=alloc&per_page=0", note="(each allocation)")
call("GET /v1/metrics", query="format=prometheus", note="(for Prometheus)")
call("GET /v1/service/*", query="choose=3%7Ckey", note="(choose)")
call("PUT /v1/search", {"Prefix": "a", "Context": "all"})
call("PUT /v1/search", {"Prefix": "zz", "Context": "all"}, note="(no match)")
call("PUT /v1/search/fuzzy", {"Text": "g[1", "Context": "all"}, query="namespace=*")
call("PUT /v1/search/fuzzy", {"Text": "zz", "Context": "all"}, query="namespace=*", note="(no match)")


@case("50 lists of the nodes at once")
def many_lists(site: Population) -> None:
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda _: fetch(site, "/v1/nodes"), range(50)))


@case("20 plans at once")
def many_plans(site: Population) -> None:
    body = service("planned", site.of(5000))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: fetch(site, "/v1/job/planned/plan", body), range(20)))


@case("alloc exec", "GET /v1/client/allocation/*/exec")
def execute(site: Population) -> None:
    site.server.cli("alloc", "exec", "-i=false", site.real["ID"], "/bin/true")


def command_line(words: str) -> None:
    CASES.append(Case(f"orch {words}", lambda site: lambda: site.server.cli(*words.split())))


for each in ("job status", "job status huge", "job status wide", "job inspect wide", "job history -p wide",
             "job allocs huge", "node status", "node status -allocs", "eval list", "deployment list", "service list",
             "service info web", "var list", "quota status all", "acl token list", "status real"):
    command_line(each)

# Settings.
call("PUT /v1/var/*", {"Items": {"key": "other"}}, command="edit_row")
call("DELETE /v1/var/*")
call("PUT /v1/quota", Population.quota("spare"))
call("PUT /v1/quota/*", Population.quota("all"))
call("DELETE /v1/quota/*", argument="spare")
call("PUT /v1/namespace", {"Name": "spare"})
call("PUT /v1/namespace/*", {"Name": "default", "Quota": "all", "Description": "changed"})
call("DELETE /v1/namespace/*", argument="spare")
call("PUT /v1/node/pools", {"Name": "spare"})
call("PUT /v1/node/pool/*", {"Name": "spare", "Description": "changed"}, "spare")
call("DELETE /v1/node/pool/*", argument="spare")
call("PUT /v1/acl/bootstrap", {}, refusal=400)
call("PUT /v1/acl/policy/*", {"Name": "p0", "Rules": POLICY + "\n"}, command="edit_acl")
call("DELETE /v1/acl/policy/*", argument="p1")
call("PUT /v1/acl/role", {"Name": "spare", "Policies": [{"Name": "p0"}]})
call("PUT /v1/acl/role/*", lambda site: {"ID": site.role, "Name": "role", "Policies": [{"Name": "p2"}]})
call("DELETE /v1/acl/role/*")
call("PUT /v1/acl/token", {"Type": "client", "Policies": ["p0"]})
call("PUT /v1/acl/token/onetime", {})
call("PUT /v1/acl/token/onetime/exchange",
     lambda site: {"OneTimeSecretID": site.api("/v1/acl/token/onetime", {})["OneTimeToken"]["OneTimeSecretID"]})


def spare_token(site: Population) -> Any:
    return next(each for each in site.api("/v1/acl/tokens") if each["Type"] == "client")["AccessorID"]


call("PUT /v1/acl/token/*", lambda site: {"AccessorID": spare_token(site), "Type": "client", "Policies": ["p2"]},
     spare_token)
call("DELETE /v1/acl/token/*", argument=spare_token)
call("PUT /v1/acl/auth-method", auth_method)
call("PUT /v1/acl/auth-method/*", {"MaxTokenTTL": "2h"})
call("PUT /v1/acl/binding-rule", binding_rule)
call("PUT /v1/acl/binding-rule/*", {"Description": "changed"})
call("DELETE /v1/acl/binding-rule/*")
call("PUT /v1/acl/login", login)
for each in "auth-url", "complete-auth":
    call(f"PUT /v1/acl/oidc/{each}", {"AuthMethodName": "ci"}, refusal=400)
call("DELETE /v1/acl/auth-method/*")
call("PUT /v1/var/*", {"Lock": {"TTL": "1h"}}, "locked", "lock-acquire", "(a lock)")
call("PUT /v1/operator/autopilot/configuration", lambda site: site.api("/v1/operator/autopilot/configuration"))
call("PUT /v1/operator/scheduler/configuration", {"PreemptionConfig": {"ServiceSchedulerEnabled": True}})
call("PUT /v1/system/reconcile/summaries", {})

# Requests that the server passes to a node.
call("PUT /v1/client/metadata", {"Meta": {"key": "value"}}, query=on_real_node)
call("PUT /v1/client/allocation/*/signal", {"Signal": "SIGCONT"})
call("PUT /v1/client/allocation/*/restart", {})
call("PUT /v1/client/allocation/*/gc", {}, refusal=409)

# Jobs.
call("PUT /v1/jobs/parse", lambda site: {"JobHCL": 'job "a" {\n%s}' % "".join(
    f'group "g{n}" {{\ntask "t" {{\ndriver = "raw_exec"\n}}\n}}\n' for n in range(site.of(2000)))})
call("PUT /v1/validate/job", Population.wide)
call("PUT /v1/job/*/plan", lambda site: {**site.huge(Meta={"v": "2"}), "Diff": True}, note="(50,000 replaced)")
call("PUT /v1/job/*/plan", lambda site: {**site.wide(Priority=60), "Diff": True}, "wide", note="(2,000 groups)")
call("PUT /v1/jobs", service("new", 1), command="register_job")
call("PUT /v1/job/*", service("new", 2), "new")
call("PUT /v1/job/*/dispatch", {}, "parent", command="launch_child")
call("PUT /v1/job/*/periodic/force", {}, "periodic")
call("PUT /v1/job/*/evaluate", {}, command="evaluate_job")
call("PUT /v1/job/*/stable", {"JobVersion": 0, "Stable": True}, command="mark_stable")
call("PUT /v1/job/*/versions/*/tag", {}, command="tag_version")
call("DELETE /v1/job/*/versions/*/tag")
call("PUT /v1/allocation/*/stop", {}, command="stop_alloc")
call("DELETE /v1/service/*", argument=lambda site: f"web/{site.first('/v1/service/web')['ID']}",
     command="withdraw_service")
call("PUT /v1/job/*/scale", lambda site: {"Count": site.of(49_000), "Target": {"Group": "g"}}, note="(50,000)",
     command="scale_job")


@case("updating 50,000 in place", "plan", "report_allocs")
def update_in_place(site: Population) -> None:
    evaluate(site, site.huge(Priority=60))
    await_deployment(site, "huge")


@case("replacing 50,000")
def replace(site: Population) -> None:
    evaluate(site, site.huge(Meta={"v": "2"}))
    await_deployment(site, "huge")


@case("placing the canaries of 2,000 groups")
def canaries(site: Population) -> None:
    evaluate(site, site.wide(Meta={"v": "2"}))
    until("they are healthy", lambda: all(
        group["HealthyAllocs"] for group in site.api("/v1/job/wide/deployment")["TaskGroups"].values()), 120, 0.5)


call("GET /v1/job/*/versions", argument="wide", query="diffs=true", note="(2,000 groups, with diffs)")
call("PUT /v1/deployment/pause/*", {"Pause": True}, deployment_of("wide"), command="steer_deployment")
call("PUT /v1/deployment/allocation-health/*", lambda site: {"HealthyAllocationIDs": [
    each["ID"] for each in site.api(f"/v1/deployment/allocations/{deployment_of('wide')(site)}")[:1000]
]}, deployment_of("wide"))
call("PUT /v1/deployment/promote/*", {"All": True}, deployment_of("wide"))
call("PUT /v1/deployment/fail/*", {}, deployment_of("wide"))
call("PUT /v1/job/*/revert", {"JobVersion": 0}, "wide", note="(2,000 groups)")


@case("2,000 unlike groups that fit nowhere")
def nowhere(site: Population) -> None:
    evaluate(site, with_groups(service("nowhere", 1, cpu=100_000), site.of(2000), unlike=True))


call("GET /v1/job/*/why", argument="nowhere", note="(2,000 groups that wait)")
call("GET /v1/job/*/evaluations", argument="nowhere", note="(2,000 groups that wait)")
call("DELETE /v1/job/*", argument="nowhere", query="purge=true", note="(2,000 groups that wait)")


@case("2,000 groups with scaling policies")
def scaling_policies(site: Population) -> None:
    scalable = service("scalable", 0, group={"Scaling": {"Min": 0, "Max": 9, "Policy": {"cooldown": "1m"}}})
    evaluate(site, with_groups(scalable, site.of(2000)))
    policy = site.first("/v1/scaling/policies")
    site.api(f"/v1/scaling/policy/{policy['ID']}")
    site.api("/v1/job/scalable/scale", {"Count": 1, "Target": policy["Target"]})
    site.api("/v1/job/scalable?purge=true", method="DELETE")


@case("10,000 dispatches")
def dispatches(site: Population) -> None:
    send_all(site.server, [("/v1/job/parent/dispatch", {})] * site.of(10_000))
    until("all have run", lambda: site.api("/v1/job/parent/summary")["Children"]["Dead"] > site.of(10_000), 120)


@case("rebalancing 10,000", "PUT /v1/job/*/rebalance", "rebalance_job")
def rebalance(site: Population) -> None:
    site.api("/v1/jobs", service("packed", site.of(10_000), cpu=1, group={"Update": {"MaxParallel": 0}}))
    until("it runs", lambda: site.api("/v1/job/packed/summary")["Summary"]["g"]["Running"] == site.of(10_000), 120)
    site.api("/v1/job/packed/rebalance")
    allocs = site.api("/v1/job/packed/allocations")[:site.of(1000)]
    site.api("/v1/job/packed/rebalance", {"AllocIDs": [each["ID"] for each in allocs]})
    site.api("/v1/job/packed", method="DELETE")


@case("stopping 10,000 waiting dispatches", "PUT /v1/job/*/children/stop", "stop_children")
def stop_children(site: Population) -> None:
    site.api("/v1/jobs", job("queue", "true", cpu=100_000, ParameterizedJob={}))
    send_all(site.server, [("/v1/job/queue/dispatch", {})] * site.of(10_000))
    site.api("/v1/job/queue/children/stop", {})
    until("all have stopped", lambda: site.api("/v1/job/queue/summary")["Children"]["Dead"] == site.of(10_000), 120)


@case("launching 2,000 periodic jobs at once")
def launches(site: Population) -> None:
    due = time.gmtime(time.time() + 4)
    spec = f"{due.tm_sec} {due.tm_min} {due.tm_hour} {due.tm_mday} {due.tm_mon} * {due.tm_year}"
    once = {"Enabled": True, "SpecType": "cron", "Spec": spec}
    send_all(site.server, [("/v1/jobs", job(f"once{n}", "true", Periodic=once)) for n in range(site.of(2000))])
    until("the first has run", lambda: site.api("/v1/job/once0/summary")["Children"]["Dead"])


# Volumes.
call("PUT /v1/volume/host/create", {"Volume": {"Name": "created"}}, command="edit_volume")
call("PUT /v1/volume/host/register", command="report_volume",
     body=lambda site: {"Volume": {"Name": "registered", "NodeID": site.real["NodeID"], "HostPath": "/tmp"}})
call("GET /v1/volumes", query="type=host", note="of hosts")
call("DELETE /v1/volume/host/*", argument=lambda site: new_volume(site, "deleted")["ID"])
call("DELETE /v1/volumes/claim/*", argument=sticky_claim, command="delete_claim")


# Nodes.
call("PUT /v1/node/*/evaluate", {}, command="evaluate_node")
call("PUT /v1/node/*/eligibility", {"Eligibility": "ineligible"}, command="update_nodes")
call("PUT /v1/node/*/drain", {"DrainSpec": {"Deadline": -1}}, command="drain_node")
call("PUT /v1/node/*/purge", {}, argument=lambda site: site.first("/v1/job/system/allocations")["NodeID"])


def count_down(site: Population) -> int:
    return len(site.api("/v1/nodes?filter=Status+%3D%3D+down"))


@case("1,000 nodes miss their heartbeats")
def go_down(site: Population) -> None:
    site.flaky.send_signal(signal.SIGSTOP)
    until("they are down", lambda: count_down(site) >= site.of(1000) - 1, 120, 1)


@case("they return")
def come_back(site: Population) -> None:
    site.flaky.send_signal(signal.SIGCONT)
    until("they are back", lambda: not count_down(site), 120, 1)


@case("500 nodes join", "register_node")
def join(site: Population) -> None:
    site.enter_context(fleet(site.server, range(site.nodes, site.of(5500)), "--run", "--unlike"))


@case(AUDIT)
def audit(site: Population) -> None:
    before = site.audits()
    until("another has ended", lambda: site.audits() != before, 120, 2)


@case("stopping 50,000", "stop_job", "DELETE /v1/job/*")
def stop(site: Population) -> None:
    site.api("/v1/job/huge", method="DELETE")
    until("all have stopped", lambda: not counted_in(site.server, "huge", "Starting", "Running"), 120)


call("DELETE /v1/evaluations", {"Filter": 'JobID matches "dispatch"'})
call("PUT /v1/system/gc", {}, command="collect")


# Servers.
@case("a second server joins, and gets the state", "PUT /v1/agent/join", "set_members", "initialize")
def second_server(site: Population) -> None:
    joins = f'retry_join = ["{raft_address(site.server)}"]'
    second = site.cluster.add("server", f"{TOP}server {{\nenabled = true\n{joins}\n{SETTINGS}\n}}")
    until("it votes", lambda: len(site.api("/v1/status/peers")) == 2)
    site.api(f"/v1/agent/join?address={raft_address(second)}", {})


def second_id(site: Population) -> str:
    servers = site.api("/v1/operator/raft/configuration")["Servers"]
    return str(next(each["ID"] for each in servers if not each["Leader"]))


@case("handing over the lead, and taking it again", "PUT /v1/operator/raft/transfer-leadership")
def lead_again(site: Population) -> None:
    for leader in site.cluster.agents[-1], site.server:
        site.server.cli("operator", "raft", "transfer-leadership", "-peer-address", leader.rpc_address)
        until("it takes writes", lambda: site.api("/v1/var/lead", {"Items": {"a": "b"}}))
    # The nodes come back over a part of their interval, and that belongs to this case.
    time.sleep(HEARTBEAT_SECONDS)


call("DELETE /v1/operator/raft/peer", query=lambda site: f"id={second_id(site)}", refusal=409)
call("PUT /v1/agent/force-leave", {}, query="node=nobody")
call("PUT /v1/agent/servers", {}, query="address=127.0.0.1", refusal=400)


@case("rotating the root key, and removing the old one", "PUT /v1/operator/keyring/rotate",
      "DELETE /v1/operator/keyring/key/*", "edit_root_key", "reseal_variables")
def rotate_key(site: Population) -> None:
    old = site.first("/v1/operator/keyring/keys")["KeyID"]
    site.api("/v1/operator/keyring/rotate", {})
    until("it is removed", lambda: site.api(f"/v1/operator/keyring/key/{old}?force", method="DELETE"), step=0.5)


@case("saving a snapshot, and restoring it", "PUT /v1/operator/snapshot", "restore", loads_state=True)
def restore(site: Population) -> None:
    with contextlib.closing(site.server.open("/v1/operator/snapshot")) as response:
        site.api("/v1/operator/snapshot", response.read())


def add_plain_reads() -> None:
    special = CASES[:]
    covered = set(itertools.chain.from_iterable(each.covers for each in special[:PLAIN]))
    CASES.clear()
    for route in tables.routes():
        if route.startswith("GET") and route not in covered and not route.endswith("/exec"):
            call(route)
    CASES.extend(special)


add_plain_reads()
