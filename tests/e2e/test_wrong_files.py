"""A huge file that is given by mistake is refused by name, before it has taken any memory to speak of."""

import http.client
import os
import subprocess

from harness import HOST, ORCH, ClusterTest

TITLE = b"orch snapshot 1\n"
MOST_MB = 200  # A sanitizer takes much of it.


class WrongFiles(ClusterTest):
    def sparse(self, name, size, start=b""):
        with open(self.cluster.dir / name, "wb") as file:
            file.write(start)
            file.truncate(size)
        return name

    def assert_refused(self, words, *args, stdin=os.devnull):
        with open(self.cluster.dir / stdin, "rb") as given, subprocess.Popen(
                [ORCH, *args], stdin=given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                cwd=self.cluster.dir, env=self.cluster.env) as process:
            said = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(os.waitstatus_to_exitcode(status), 1, said)
        self.assertIn(words, said)
        self.assertLess(usage.ru_maxrss / 1000, MOST_MB)

    def test_a_file_that_is_no_snapshot_is_not_read(self):
        for command in "restore", "inspect":
            for name in self.sparse("disk.img", 3 << 30), "/dev/zero":
                self.assert_refused(f"{name}: this is not a snapshot", "operator", "snapshot", command, name)

    def test_a_large_snapshot_that_is_damaged_or_past_the_limit_is_not_held_in_memory(self):
        self.assert_refused("checksum is wrong", "operator", "snapshot", "inspect", self.sparse("a", 250 << 20, TITLE))
        self.assert_refused("than the limit", "operator", "snapshot", "restore", self.sparse("b", 5 << 30, TITLE))

    def test_a_server_keeps_only_the_start_of_a_body_that_is_no_snapshot(self):
        server = self.cluster.server()
        connection = http.client.HTTPConnection(HOST, server.ports[0], timeout=60)
        self.addCleanup(connection.close)
        connection.request("PUT", "/v1/operator/snapshot", (bytes(1 << 20) for _ in range(400)))
        response = connection.getresponse()
        self.assertEqual(response.status, 400)
        self.assertIn(b"this is not a snapshot", response.read())
        with open(f"/proc/{server.process.pid}/status") as status:
            peak_kb = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        self.assertLess(peak_kb / 1000, MOST_MB)

    def test_every_command_that_reads_a_file_has_a_limit(self):
        huge = self.sparse("huge", 3 << 30)
        self.cluster.write("job.hcl", 'job "a" {}')
        commands = [
            *(("job", verb, huge) for verb in ("run", "validate")), ("job", "run", "-var-file", huge, "job.hcl"),
            ("job", "run", "-json", huge), ("var", "put", "a", f"key=@{huge}"), ("var", "put", f"@{huge}"),
            ("acl", "policy", "apply", "name", huge), ("acl", "bootstrap", huge), ("quota", "apply", huge),
            ("namespace", "apply", huge), ("node", "pool", "apply", huge), ("job", "dispatch", "a", huge),
            ("agent", "-config", huge), ("config", "validate", huge),
        ]
        for args in commands:
            with self.subTest(args):
                self.assert_refused("huge is larger than the limit", *args)
        for args in ("job", "run", "-"), ("var", "put", "a", "key=-"), ("operator", "api", "/v1/jobs"):
            for stdin in huge, "/dev/zero":
                with self.subTest(args):
                    self.assert_refused("standard input is larger than the limit", *args, stdin=stdin)
