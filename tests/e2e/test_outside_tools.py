"""What Terraform's provider, an autoscaler and client libraries rely on."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import Agent, ApiError, Cluster, ClusterTest, job, until
from support import FOREVER, block, group, http_status, ids, node_id, running, submit, task


def refusal(agent: Agent, path: str) -> str:
    """Why a DELETE was refused, or nothing if it was not."""
    try:
        agent.api(path, method="DELETE")
        return ""
    except ApiError as error:
        return error.text


def guarded(cluster: Cluster, settings: str = "") -> Agent:
    server = cluster.server(settings, top=block("acl", "enabled = true"))
    server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
    return server


def secret_for(server: Agent, rules: str) -> str:
    server.api("/v1/acl/policy/some", {"Name": "some", "Rules": rules})
    return server.api("/v1/acl/token", {"Type": "client", "Policies": ["some"]})["SecretID"]


def scalable(most: int, name: str = "g", count: int = 1) -> str:
    return group(block("scaling", "min = 1", f"max = {most}", block("policy", 'cooldown = "1m"')), task(FOREVER),
                 name=name, count=count)


class Terraform(ClusterTest):
    def test_what_is_busy_is_refused_in_the_words_that_it_tries_again_on(self):
        agent = self.cluster.single(client='node_pool = "edge"')
        agent.api("/v1/node/pools", {"Name": "spare"})
        agent.cli("namespace", "apply", "team")
        submit(agent, "web", 'node_pool = "spare"', 'namespace = "team"', group(task(FOREVER)))
        assert "has nodes" in refusal(agent, "/v1/node/pool/edge")
        for path in "/v1/node/pool/spare", "/v1/namespace/team":
            assert "has non-terminal jobs" in refusal(agent, path)
        agent.cli("job", "stop", "-namespace", "team", "web")
        assert not refusal(agent, "/v1/node/pool/spare") and not refusal(agent, "/v1/namespace/team")

    def test_a_node_pool_keeps_its_node_identity_ttl(self):
        server = self.cluster.server()
        for given, kept in ("2h0m0s", 7200), (60 * 10**9, 60), ("", 0):
            server.api("/v1/node/pools", {"Name": "edge", "NodeIdentityTTL": given})
            assert server.api("/v1/node/pool/edge")["NodeIdentityTTL"] == kept * 10**9
        server.cli("node", "pool", "apply", "-", stdin=block('node_pool "lab"', 'node_identity_ttl = "2h"'))
        assert server.api("/v1/node/pool/lab")["NodeIdentityTTL"] == 7200 * 10**9

    def test_a_policy_without_rules_is_accepted_and_grants_nothing(self):
        server = guarded(self.cluster)
        assert http_status(server, "/v1/acl/policy/some", {"Name": "some", "Rules": "# forgotten"}) == 400
        server.token = secret_for(server, "")
        assert http_status(server, "/v1/jobs") == http_status(server, "/v1/nodes") == 403


class NewerClients(ClusterTest):
    def test_an_unknown_key_is_named_in_a_warning_and_the_request_goes_through(self):
        server = guarded(self.cluster)
        server.api("/v1/jobs", job("web", FOREVER, kind="service"))
        for path, body in (
            ("/v1/namespace/team", {"Name": "team"}),
            ("/v1/node/pools", {"Name": "edge"}),
            ("/v1/var/app/db", {"Items": {"k": "v"}}),
            ("/v1/acl/policy/nodes", {"Name": "nodes", "Rules": block("node", 'policy = "read"')}),
            ("/v1/acl/token", {"Type": "client", "Policies": ["nodes"]}),
            ("/v1/job/web/scale", {"Target": {"Group": "g"}, "Count": 2}),
            ("/v1/jobs/parse", {"JobHCL": block('job "a"', task("true"))}),
        ):
            with server.open(path, body) as response:
                assert "Warning" not in response.headers, path
            with server.open(path, {**body, "Future": {"a": 1}, 'odd"\r\n': True, "Empty": ""}) as response:
                assert response.headers["Warning"].endswith('no effect: Future, odd???"'), path
        assert "Warning: these keys are not known, and have no effect: Metta" in server.cli(
            "operator", "api", "/v1/namespace/team", stdin=json.dumps({"Metta": {"a": "b"}}))

    def test_a_key_that_would_restrict_is_refused_by_name(self):
        server = self.cluster.server()
        for path, key, value in (("/v1/namespace/a", "VaultConfiguration", {"Denied": ["prod"]}),
                                 ("/v1/node/pool/a", "SchedulerConfiguration", {"SchedulerAlgorithm": "spread"})):
            assert http_status(server, path, {key: value}) == http_status(server, path, {key.lower(): value}) == 501
            assert http_status(server, path, {key: None}) == 200


class Autoscaler(ClusterTest):
    def test_a_policy_follows_its_group_and_keeps_its_id(self):
        server = self.cluster.server()
        submit(server, "web", scalable(5))
        [stub] = server.api("/v1/scaling/policies")
        path = f"/v1/scaling/policy/{stub['ID']}"
        server.cli("job", "scale", "-detach", "web", "3")
        assert server.api("/v1/scaling/policies") == [stub], "scaling does not change the policy"
        with ThreadPoolExecutor() as pool:
            changed = pool.submit(server.api, f"{path}?index={stub['ModifyIndex']}")
            submit(server, "web", scalable(7), scalable(2, "other"))
            policy = changed.result()
        assert (policy["Min"], policy["Max"], policy["Enabled"], policy["Policy"], policy["Target"]) == \
            (1, 7, True, {"cooldown": "1m"}, {"Namespace": "default", "Job": "web", "Group": "g"})
        assert [len(server.api(f"/v1/scaling/policies?{query}"))
                for query in ("job=web", "job=we", "type=horizontal", "type=vertical")] == [2, 0, 2, 0]
        assert stub["ID"][:8] in server.cli("scaling", "policy", "list")
        assert '"cooldown": "1m"' in server.cli("scaling", "policy", "info", stub["ID"][:8])
        assert server.api("/v1/search", {"Prefix": stub["ID"][:8], "Context": "scaling_policy"})["Matches"] == \
            {"scaling_policy": [stub["ID"]]}

        submit(server, "web", scalable(7))
        server.cli("operator", "snapshot", "save", "saved")
        server.cli("operator", "snapshot", "restore", "saved")
        assert ids(until("it answers", lambda: server.api("/v1/scaling/policies"))) == {stub["ID"]}
        server.cli("job", "stop", "web")
        assert not server.api(path)["Enabled"]
        with server.open("/v1/scaling/policies") as response, ThreadPoolExecutor() as pool:
            left = pool.submit(server.api, f"/v1/scaling/policies?index={response.headers['X-Nomad-Index']}")
            server.cli("job", "stop", "-purge", "web")
            assert left.result() == []
        assert http_status(server, path) == 404

    def test_a_token_sees_only_the_policies_of_its_namespaces(self):
        server = guarded(self.cluster)
        server.cli("namespace", "apply", "team")
        submit(server, "ours", 'namespace = "team"', scalable(2))
        submit(server, "theirs", scalable(2))
        by_job = {each["Target"]["Job"]: each["ID"] for each in server.api("/v1/scaling/policies?namespace=*")}
        server.token = secret_for(server, block('namespace "team"', 'policy = "scale"'))
        assert ids(server.api("/v1/scaling/policies?namespace=*")) == {by_job["ours"]}
        assert [http_status(server, f"/v1/scaling/policy/{by_job[name]}") for name in ("ours", "theirs")] == [200, 403]

    def test_evaluating_a_node_evaluates_each_of_its_jobs_once_and_moves_nothing(self):
        agent = self.cluster.single()
        submit(agent, "web", group(task(FOREVER), count=2))
        before = running(agent, "web", 2)
        [made] = agent.api(f"/v1/node/{node_id(agent, agent)}/evaluate", {})["EvalIDs"]
        until("it is complete", lambda: agent.api(f"/v1/evaluation/{made}")["Status"] == "complete")
        assert agent.api(f"/v1/evaluation/{made}")["TriggeredBy"] == "node-update"
        assert ids(running(agent, "web", 2)) == ids(before)


def found(agent: Agent, text: str, context: str = "all", query: str = "") -> dict[str, Any]:
    matches = agent.api(f"/v1/search/fuzzy?{query}", {"Text": text, "Context": context}, "POST")["Matches"]
    return {kind: [(m["ID"], *m.get("Scope", ())) for m in some] for kind, some in matches.items() if some}


class FuzzySearch(ClusterTest):
    def test_names_of_every_kind_are_found_by_any_part_in_any_case(self):
        agent = self.cluster.single()
        service = block("service", 'name = "pay-api"', 'provider = "nomad"')
        submit(agent, "shop-payments", group(task(FOREVER, service, name="repay"), name="PayDesk"))
        submit(agent, "ÉTÉ", group(task(FOREVER), count=0))
        agent.cli("var", "put", "a/pay", "k=v")
        agent.cli("namespace", "apply", "payroll")
        [alloc] = running(agent, "shop-payments")
        where = "default", "shop-payments"
        assert found(agent, "PAY") == {
            "jobs": [("shop-payments", *where)], "groups": [("PayDesk", *where)],
            "tasks": [("repay", *where, "PayDesk")], "services": [("pay-api", *where, "PayDesk", "repay")],
            "allocs": [(alloc["Name"], "default", alloc["ID"])], "vars": [("a/pay", "default", "a/pay")],
            "namespaces": [("payroll",)]}
        assert list(found(agent, "bin/sh")) == ["commands"] and list(found(agent, "été", "jobs")) == ["jobs"]
        assert found(agent, agent.name[1:]) == {"nodes": [(agent.name, node_id(agent, agent))]}
        assert found(agent, alloc["EvalID"][:10], "evals") == {"evals": [(alloc["EvalID"],)]}
        assert found(agent, "pay", "jobs", "namespace=payroll") == {}
        for body in {"Text": "p"}, {"Text": "pay", "Context": "other"}:
            assert http_status(agent, "/v1/search/fuzzy", body) == 400

    def test_the_best_matches_are_kept_out_of_more_than_one_slice_reads(self):
        server = self.cluster.server(block("search", "limit_results = 3"))
        wide = job("wide", "true", count=0)
        [one] = wide["Job"]["TaskGroups"]
        names = [f"a-db{number}" for number in range(1200)] + ["db-long", "a-db", "db"]
        wide["Job"]["TaskGroups"] = [{**one, "Name": name} for name in names]
        server.api("/v1/jobs", wide)
        assert [match[0] for match in found(server, "db")["groups"]] == ["db", "db-long", "a-db"]
        truncations = server.api("/v1/search/fuzzy", {"Text": "db", "Context": "jobs"})["Truncations"]
        assert truncations == {"jobs": False, "groups": True}

    def test_a_token_finds_only_what_it_could_read(self):
        server = guarded(self.cluster)
        for name in "listed", "read", "hidden":
            server.cli("namespace", "apply", name)
            submit(server, "pay", f'namespace = "{name}"', group(task(FOREVER), name="payer"))
            server.cli("var", "put", "-namespace", name, "pay", "k=v")
        server.token = secret_for(server, block('namespace "listed"', 'capabilities = ["list-jobs"]')
                                  + block('namespace "read"', 'capabilities = ["list-jobs", "read-job"]'))
        assert found(server, "pay", query="namespace=*") == {
            "jobs": [("pay", "listed", "pay"), ("pay", "read", "pay")], "groups": [("payer", "read", "pay")]}
