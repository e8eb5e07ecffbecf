"""A large job is decoded off the loop and means the same, and JSON that would exhaust a server is refused by name."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from harness import HOST, ApiError, ClusterTest, job

PADDING = "x" * (2 << 20)


def large_job(name, **fields):
    return job(name, "true", Meta={"padding": PADDING}, **fields)


class LargeBodies(ClusterTest):
    def setUp(self):
        super().setUp()
        self.server = self.cluster.server()

    def refusal(self, path, body):
        with self.assertRaises(ApiError) as caught:
            self.server.api(path, body)
        self.assertEqual(caught.exception.status, 400)
        return caught.exception.text

    def test_a_large_job_is_validated_planned_and_registered(self):
        body = large_job("big", Colour="red")
        self.assertEqual(self.server.api("/v1/validate/job", body)["Error"], "")
        self.assertIn("g", self.server.api("/v1/job/big/plan", body)["FailedTGAllocs"])
        self.assertEqual(self.server.api("/v1/jobs", body)["Warnings"].count("Colour is not a known key"), 1)
        self.assertEqual(self.server.api("/v1/job/big")["Meta"], {"padding": PADDING})

    def test_only_the_first_thousand_unknown_keys_are_named(self):
        answer = self.server.api("/v1/jobs", job("odd", "true", **{f"k{n}": 1 for n in range(5000)}))
        self.assertEqual(answer["Warnings"].count("is not a known key"), 1000)

    def test_a_large_job_file_is_parsed(self):
        source = f'job "big" {{\n meta {{ padding = "{PADDING}" }}\n}}\n'
        self.assertEqual(self.server.api("/v1/jobs/parse", {"JobHCL": source})["Meta"], {"padding": PADDING})

    def test_a_mistake_in_a_large_job_is_named(self):
        self.assertIn("Priority", self.refusal("/v1/jobs", large_job("big", Priority="high")))

    def test_json_past_a_limit_is_refused_with_that_limit(self):
        for path in ("/v1/jobs", "/v1/validate/job", "/v1/job/big/plan", "/v1/jobs/parse"):
            with self.subTest(path):
                self.assertIn("1000001 values, and the limit is 1000000", self.refusal(path, [0] * 1_000_000))
                self.assertIn("150001 objects and arrays, and the limit is 150000", self.refusal(path, [{}] * 150_000))
                self.assertIn("350001 strings, and the limit is 350000", self.refusal(path, {"a": [""] * 350_001}))
        self.assertIn("string of 16777217 bytes", self.refusal("/v1/jobs", {"Job": "x" * ((16 << 20) + 1)}))
        self.assertIn("route's limit is 1048576", self.refusal("/v1/namespace/n", {"Description": PADDING}))
        self.assertIn("25001 values, and the limit is 25000", self.refusal("/v1/var/v", [0] * 25_000))
        self.assertIn("2001 objects and arrays, and the limit is 2000", self.refusal("/v1/quota/q", [{}] * 2000))

    def test_a_job_past_a_limit_on_its_size_is_refused_with_that_limit(self):
        [group] = job("big", "true")["Job"]["TaskGroups"]
        tasks = [{"Name": f"t{n}", "Driver": "raw_exec"} for n in range(10)]
        for limit, count, fields in (("60,000 blocks", 2000, {"Tasks": tasks}),
                                     ("200,000 entries", 21, {"Meta": {f"k{n}": "" for n in range(10_000)}}),
                                     ("8 MiB of text", 5, {"Meta": {"padding": PADDING}})):
            groups = [{**group, "Name": f"g{n}", **fields} for n in range(count)]
            self.assertIn(f"the limit of {limit}", self.refusal("/v1/jobs", job("big", "true", TaskGroups=groups)))

    def test_the_versions_of_a_large_job_and_their_differences_are_read_whole(self):
        for priority in 40, 60:
            self.server.api("/v1/jobs", large_job("big", Priority=priority))
        answer = self.server.api("/v1/job/big/versions?diffs=true&pretty")
        self.assertEqual([(each["Priority"], each["Meta"]) for each in answer["Versions"]],
                         [(60, {"padding": PADDING}), (40, {"padding": PADDING})])
        self.assertEqual([field["Name"] for field in answer["Diffs"][0]["Fields"] if field["Type"] == "Edited"],
                         ["Priority"])

    def test_more_plans_than_are_made_at_once_are_all_answered(self):
        body = job("planned", "true", 50_000, "service")
        with ThreadPoolExecutor(16) as pool:
            plans = list(pool.map(lambda _: self.server.api("/v1/job/planned/plan", body), range(32)))
        self.assertEqual({each["Annotations"]["DesiredTGUpdates"]["g"]["Place"] for each in plans}, {50_000})

    def test_punctuation_in_strings_counts_for_nothing(self):
        text = '\\",{[' * 1_000_001
        self.server.api("/v1/jobs", job("big", "true", Meta={"text": text}))
        self.assertEqual(self.server.api("/v1/job/big")["Meta"]["text"], text)

    def test_callers_may_leave_while_their_bodies_are_decoded(self):
        body = json.dumps({"Job": {"ID": "left", "Meta": {f"k{n}": "" for n in range(50_000)}}})
        message = f"PUT /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        for _ in range(5):
            with socket.create_connection((HOST, self.server.ports[0]), timeout=60) as connection:
                connection.sendall(message)
        self.server.api("/v1/jobs", large_job("stayed"))
        self.assertEqual([each["ID"] for each in self.server.api("/v1/jobs")], ["stayed"])
