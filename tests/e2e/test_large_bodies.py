"""A large job is decoded off the loop and means the same, and JSON that would exhaust a server is refused by name."""

import json
import socket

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
                self.assertIn("250001 objects and arrays, and the limit is 250000", self.refusal(path, [{}] * 250_000))
        self.assertIn("string of 16777217 bytes", self.refusal("/v1/jobs", {"Job": "x" * ((16 << 20) + 1)}))
        self.assertIn("route's limit is 1048576", self.refusal("/v1/namespace/n", {"Description": PADDING}))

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
