"""Speaks to a server's RPC and Raft ports as an agent would, but says whatever a test wants."""

import socket
import struct
import uuid
from typing import Any

HEARTBEAT, PULL, REPORT, GREET_SERVER, WATCH, OPEN_CHANNEL, PULL_CHANNEL = 2, 3, 4, 5, 6, 100, 101
RAFT_ENQUIRY = b"ORCHRAFT\0\0\0\1".ljust(136, b"\0")


class Refusal(Exception):
    pass


def pack(value: Any) -> bytes:
    """MessagePack, of the few kinds that messages have."""
    if isinstance(value, dict):
        return bytes([0x80 + len(value)]) + b"".join(bytes([key]) + pack(item) for key, item in value.items())
    if isinstance(value, list):
        return bytes([0x90 + len(value)]) + b"".join(map(pack, value))
    if isinstance(value, uuid.UUID):
        return b"\xc4\x10" + value.bytes
    if isinstance(value, str):
        return b"\xd9" + bytes([len(value)]) + value.encode()
    return b"\xd3" + struct.pack(">q", value)


def read_all(connection: socket.socket, most: int = 1 << 30) -> bytes:
    """Until the connection ends, in any way, or `most` bytes have come."""
    data = b""
    try:
        while len(data) < most and (piece := connection.recv(min(most - len(data), 1 << 16))):
            data += piece
    except TimeoutError:
        raise
    except OSError:
        pass
    return data


class Caller:
    """A connection to the RPC port. It raises ConnectionError once the server has closed it."""

    def __init__(self, connection: socket.socket, hello: bool = True) -> None:
        self.connection = connection
        connection.sendall(b"\0SP\0\0\x30\0\0")
        self.read(8)
        if hello:
            self.call(0, struct.pack(">HH", 1, 1))

    def read(self, size: int) -> bytes:
        data = read_all(self.connection, size)
        if len(data) < size:
            raise ConnectionError("the server closed the connection")
        return data

    def call(self, method: int, payload: Any) -> bytes:
        body = struct.pack(">IHI", 1 << 31, method, 60000) + (payload if isinstance(payload, bytes) else pack(payload))
        self.connection.sendall(struct.pack(">Q", len(body)) + body)
        reply = self.read(struct.unpack(">Q", self.read(8))[0])
        if reply[4]:
            raise Refusal(reply[5:].decode())
        return reply[5:]
