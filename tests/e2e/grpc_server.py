"""Just enough of HTTP/2 for a task to answer gRPC's health question.

    grpc_server.py FOLDER

For the service NAME it answers with the number in FOLDER/NAME, where 1 is SERVING. If there is no such file, the call
fails with NOT_FOUND.
"""

import os
import socketserver
import sys
from pathlib import Path

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
STATUS_200 = b"\x88"


def frame(kind: int, flags: int, payload: bytes, stream: int = 1) -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


def outcome(code: bytes) -> bytes:
    return b"\0\x0bgrpc-status\1" + code


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        assert self.rfile.read(len(PREFACE)) == PREFACE
        self.wfile.write(frame(SETTINGS, 0, b"", stream=0))
        while head := self.rfile.read(9):
            payload = self.rfile.read(int.from_bytes(head[:3], "big"))
            if head[3] != DATA or not payload:
                continue
            answer = Path(sys.argv[1], payload[7:].decode())
            if answer.is_file():
                message = b"\0\0\0\0\2\x08" + bytes([int(answer.read_text() or 0)])
                self.wfile.write(frame(HEADERS, END_HEADERS, STATUS_200) + frame(DATA, 0, message) +
                                 frame(HEADERS, END_HEADERS | END_STREAM, outcome(b"0")))
            else:
                self.wfile.write(frame(HEADERS, END_HEADERS | END_STREAM, STATUS_200 + outcome(b"5")))


if __name__ == "__main__":
    socketserver.ThreadingTCPServer((os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])),
                                    Handler).serve_forever()
