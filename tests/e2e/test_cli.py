"""What every command shares: help, flags, errors, the environment, and safe output."""

import contextlib
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import Cluster, ClusterTest, HOST, ORCH, ROOT, job


def commands_under(cluster: Cluster, *words: str) -> list[tuple[str, ...]]:
    said = cluster.cli(*words, "-help")
    assert said.startswith(" ".join(["Usage: orch", *words])) and max(map(len, said.splitlines())) <= 100
    if "\nCommands:\n" not in said:
        return [words]
    names = re.findall(r"^  (\S+)", said.partition("\nCommands:\n")[2], re.MULTILINE)
    assert names, f"{words} is an empty group"
    return [command for name in names for command in commands_under(cluster, *words, name)]


class CommandLine(ClusterTest):
    def test_every_command_has_help_and_is_in_the_manual(self):
        commands = [" ".join(words) for words in commands_under(self.cluster)]
        assert "job periodic force" in commands
        manual = (ROOT / "docs/cli.md").read_text()
        assert [name for name in commands if not re.search(f"`{name}[ `]", manual)] == []
        assert self.cluster.cli("help", "job", "run") == self.cluster.cli("run", "--help")
        assert self.cluster.cli("job", status=1) == self.cluster.cli("job", "-h")
        assert self.cluster.cli("--version") == self.cluster.cli("version")

    def test_every_read_has_json(self):
        """A command is a read unless its last word is here."""
        others = set("""agent api apply bash bootstrap check create debug delete dispatch drain eligibility
            eval exec fail force force-leave gc import init join lock logs monitor new pause plan promote purge put
            redact register remove remove-peer restart restore resume revert rotate run save scale set-config signal
            start stop token transfer-leadership update validate words zsh
            action fmt state summaries ui unset""".split())
        reads = [words for words in commands_under(self.cluster) if words[-1] not in others]
        assert len(reads) > 30
        assert [words for words in reads if "\n  -json " not in self.cluster.cli(*words, "-help")] == []
        server = self.cluster.server()
        server.api("/v1/jobs", job("one", "true"))
        server.cli("operator", "snapshot", "save", "saved")
        server.cli("tls", "ca", "create")
        for words in ("version", "job scaling-events one", "namespace inspect default", "operator raft list-peers",
                      "operator snapshot inspect saved", "operator metrics", "tls ca info nomad-agent-ca.pem"):
            assert json.loads(server.cli(*words.split(), "-json")), words

    def test_a_mistake_is_named_with_what_was_probably_meant(self):
        for words, expected in (
            ("jbo status", 'did you mean "job"?'),
            ("job stauts", 'did you mean "job status"?'),
            ("node list", 'did you mean "node status"?'),
            ("drain", 'did you mean "node drain"?'),
            ("job logs web", 'did you mean "alloc logs"?'),
            ("job stop --purg web", "did you mean -purge?"),
            ("job stop", "takes JOB..., and was given 0"),
            ("job scale a b c d", "was given 4"),
            ("job run -check-index", "needs a value"),
            ("job run -check-index=soon x", '"soon"'),
            ("job stop -purge=maybe web", "true or false"),
            ("job status -t {{x}}", 'the function "x" is not defined'),
            ("-address x job status", "before its flags"),
            ("node eligibility -self", "-enable and -disable"),
            ("job status", "no agent answers at " + self.cluster.env["ORCH_ADDR"]),
        ):
            assert expected in self.cluster.cli(*words.split(), status=1), words

    def test_advice_leads_to_a_queue_in_another_namespace_and_to_why_its_work_waits(self):
        server = self.cluster.server()
        server.cli("namespace", "apply", "team")
        queue = json.dumps(job("queue", "true", Namespace="team", ParameterizedJob={"Payload": "optional"}))
        assert "orch job dispatch -namespace team queue\n" in server.cli("job", "run", "-", stdin=queue)
        assert "; try -namespace team" in server.cli("job", "dispatch", "queue", status=1)
        assert "if that is a job, add -job" in server.cli("logs", "queue", status=1)
        child = server.cli("job", "dispatch", "-namespace", "team", "queue", status=2).split()[4]
        said = server.cli("why", "-namespace", "team", "queue")
        assert child in said and 'Group "g", 1 waiting' in said, said

    def test_a_flag_beats_orchs_variable_which_beats_nomads(self):
        server = self.cluster.server()
        for name in ("one", "two", "three"):
            server.cli("namespace", "apply", name)
            server.api("/v1/jobs", job(f"in-{name}", "true", Namespace=name))
        env = {"ORCH_ADDR": "", "NOMAD_ADDR": server.url + "/", "NOMAD_NAMESPACE": "one"}
        assert "in-one" in self.cluster.cli("status", env=env)
        assert "in-two" in self.cluster.cli("status", env={**env, "ORCH_NAMESPACE": "two"})
        assert "in-three" in self.cluster.cli("status", "--namespace=three", env={**env, "ORCH_NAMESPACE": "two"})
        assert "Namespace     = two" in server.cli("job", "status", "in-tw", "-namespace", "*")
        assert "No jobs" in self.cluster.cli("status", "-address", server.url.removeprefix("http://"))
        assert "No jobs" in server.cli("status", env={"http_proxy": self.cluster.env["ORCH_ADDR"]})

    def test_users_text_stays_text(self):
        server = self.cluster.server()
        server.cli("namespace", "apply", "-description", "é\x1b[2J\nforged\x9b", "odd")
        lines = server.cli("namespace", "list").splitlines()
        assert len(lines) == 3 and "é\\x1b[2J\\nforged" in lines[2] and "\x9b" not in lines[2]
        assert "\x1b" not in server.cli("job", "status", "\x1b[2J", status=1)
        assert "UTF-8" in server.cli("var", "put", "a", "k=\udcff", status=1)
        odd = "a&b?c#d%41+é/e"
        server.api("/v1/jobs", job(odd, "true"))
        assert json.loads(server.cli("job", "inspect", odd[:5]))["Job"]["ID"] == odd

    def test_answers_of_any_shape_are_read_or_refused(self):
        def said_of(answer: bytes, status: int) -> str:
            with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor() as pool:
                address = f"{HOST}:{listener.getsockname()[1]}"
                said = pool.submit(self.cluster.cli, "status", "-address", address, status=status)
                with listener.accept()[0] as peer, peer.makefile("rb") as request, contextlib.suppress(ConnectionError):
                    while request.readline().strip():
                        pass
                    for byte in answer:
                        peer.sendall(bytes([byte]))
                return said.result()

        ok = b"HTTP/1.1 200 OK\r\n"
        chunked = ok + b"Transfer-Encoding: chunked\r\n\r\n"
        for answer in (b"HTTP/1.1 100 Go on\r\n\r\n" + ok + b"content-length: 2\r\n\r\n[]", b"HTTP/1.0 200 OK\n\n[]",
                       chunked + b"1;note\r\n[\r\nA\r\n         ]\r\n0\r\nTrailer: x\r\n\r\n"):
            assert said_of(answer, 0) == "No jobs\n"
        for answer, words in (
            (b"", "before the answer was complete"),
            (ok + b"Content-Length: 3\r\n\r\n[]", "before the answer was complete"),
            (chunked + b"2\r\n[]\r\n", "before the answer was complete"),
            (chunked + b"-2\r\n", "not HTTP"),
            (ok + b"Content-Length: -1\r\n\r\n", "not HTTP"),
            (b"SSH-2.0\r\n", "not HTTP"),
            (ok + b"\r\n<html>", "not JSON"),
            (b"HTTP/1.1 503 Busy\r\n\r\n", "status 503"),
        ):
            assert words in said_of(answer, 1), answer
        assert "<none>" in said_of(ok + b'\r\n[null, 7, {"ID": {}, "Priority": "x"}]', 0)
        assert "not HTTP" in self.cluster.cli("status", "-address", self.cluster.server().rpc_address, status=1)

    def test_output_that_cannot_be_written_is_an_error(self):
        with open("/dev/full", "w") as full:
            done = subprocess.run([ORCH, "version"], stdout=full, stderr=subprocess.PIPE, env=self.cluster.env)
        assert done.returncode == 1 and b"No space left" in done.stderr

    def test_plugin_list_asks_the_agent_or_says_that_it_did_not(self):
        assert "no agent answers" in self.cluster.cli("plugin", "list")
        agent = self.cluster.single()
        assert re.search(r"raw_exec +driver .* healthy", agent.cli("plugin", "list"))
        assert {p["Name"]: p["Enabled"] for p in json.loads(agent.cli("plugin", "list", "-json"))}["raw_exec"]
