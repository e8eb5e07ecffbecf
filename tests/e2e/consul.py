"""A reader of the port on which an agent answers as Consul does."""

import base64
import contextlib
import http.client
import json
from typing import Any, NamedTuple, Optional

from harness import HOST, free_port
from support import block


class Answer(NamedTuple):
    status: int
    index: int
    text: str


class Consul:
    def __init__(self) -> None:
        self.host, self.port, self.headers = HOST, free_port(), dict[str, str]()
        self.address = f"{HOST}:{self.port}"
        self.config = block("ports", f"consul = {self.port}")

    def ask(self, path: str, method: str = "GET") -> Answer:
        with contextlib.closing(http.client.HTTPConnection(self.host, self.port, timeout=120)) as connection:
            connection.request(method, f"/v1/{path}", headers=self.headers)
            response = connection.getresponse()
            return Answer(response.status, int(response.headers.get("X-Consul-Index", 0)), response.read().decode())

    def get(self, path: str) -> Any:
        answer = self.ask(path)
        assert answer.status == 200, (path, answer)
        return json.loads(answer.text)

    def keys(self, prefix: str = "") -> dict[str, str]:
        found = self.get(f"kv/{prefix}?recurse")
        return {each["Key"]: base64.b64decode(each["Value"] or "").decode() for each in found}


def instance(name: str, address: str, port: int, *lines: str) -> str:
    return block("service", f'name = "{name}"', f'address = "{address}"', f'port = "{port}"', *lines)


def export_of(keys: dict[str, Any], flags: Optional[int] = 0) -> str:
    """As `consul kv export` writes it. A value is a text or bytes."""
    return json.dumps([{"key": key, "flags": flags,
                        "value": base64.b64encode(value if isinstance(value, bytes) else value.encode()).decode()}
                       for key, value in keys.items()])
