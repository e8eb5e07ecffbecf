"""Many requests or frames at once, which an agent spreads over several turns of its loop."""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path

import wire
from harness import ClusterTest, job, until

VARIABLE = {"Items": {f"key{key}": "value" for key in range(300)}}


def request(line, body=None):
    text = json.dumps(body) if body else ""
    return (f"{line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
            f"Content-Length: {len(text)}\r\n\r\n{text}").encode()


def writes(count):
    return [request(f"PUT /v1/var/v{number}", VARIABLE) for number in range(count)]


class Bursts(ClusterTest):
    def connect(self, agent, sending):
        connection = socket.create_connection((agent.host, agent.ports[0]), timeout=60)
        self.addCleanup(connection.close)
        connection.sendall(sending)
        return connection

    def burst(self, agent, messages, half_close=False):
        """The last bytes of all arrive while the agent is paused."""
        held = [self.connect(agent, message[:-1]) for message in messages]
        agent.process.send_signal(signal.SIGSTOP)
        for connection, message in zip(held, messages):
            connection.sendall(message[-1:])
            if half_close:
                connection.shutdown(socket.SHUT_WR)
        agent.process.send_signal(signal.SIGCONT)
        return held

    def test_each_caller_gets_its_own_answer_and_nothing_stays_open(self):
        def epoll_sets():
            links = [os.readlink(each) for each in Path(f"/proc/{server.process.pid}/fd").iterdir()]
            return links.count("anon_inode:[eventpoll]")

        server = self.cluster.server()
        before = until("it has its descriptors", epoll_sets)
        for number, connection in enumerate(self.burst(server, writes(300))):
            self.assertRegex(wire.read_all(connection), rb'(?s)HTTP/1.1 200.*"Path":"v%d"' % number)
        for connection in self.burst(server, writes(300)):
            connection.close()
        until("it has let go", lambda: epoll_sets() == before)
        self.burst(server, writes(300))
        server.stop()

    def test_callers_that_close_their_side_are_answered_and_their_writes_are_made(self):
        server = self.cluster.server()
        large = job("large", "true", Meta={f"key{key}": "value" for key in range(500)})
        held = self.burst(server, [request("PUT /v1/validate/job", large)] * 150 + writes(150), half_close=True)
        self.assertEqual({wire.read_all(each)[:12] for each in held[:150]}, {b"HTTP/1.1 200"})
        until("all are written", lambda: len(server.api("/v1/vars")) == 150)

    def test_so_are_the_writes_that_another_agent_has_passed_on(self):
        server = self.cluster.server()
        client = self.cluster.client([server])
        client.api("/v1/var/first", VARIABLE)
        self.burst(client, writes(300), half_close=True)
        until("all are written", lambda: len(server.api("/v1/vars")) == 301)

    def test_a_websocket_is_not_read_while_its_pongs_are_left_unread(self):
        ping, pong, most = b"\x89\xfd\0\0\0\0" + b"x" * 125, b"\x8a\x7d" + b"x" * 125, 100 << 20
        server = self.cluster.server()
        self.cluster.client([server])
        server.api("/v1/jobs", job("idle", "exec sleep 600"))
        alloc = until("it runs", lambda: server.allocs("idle", "running"))[0]["ID"]
        connection = self.connect(server, (
            f"GET /v1/client/allocation/{alloc}/exec?task=t&command=%5B%22/bin/cat%22%5D HTTP/1.1\r\n"
            "Host: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n").encode())
        self.assertIn(b" 101 ", connection.recv(1000))
        connection.settimeout(1)
        sent, pings = 0, ping * 1000
        with contextlib.suppress(TimeoutError):
            while sent < most:
                sent += connection.send(pings[sent % len(ping):])
        self.assertLess(sent, most)
        connection.settimeout(60)
        with connection.makefile("rb") as answers:
            self.assertTrue(answers.read(sent // len(ping) * len(pong)) == pong * (sent // len(ping)))
