"""A web server for tasks to run, and the pieces of job files that go with it.

    web.py FOLDER TEXT [CERTIFICATE]

It answers TEXT. For /health it answers with the status in FOLDER/status, if that file exists, or as its word says: it
hangs, or floods. It notes each request for /health in FOLDER/requests.
"""

import http.server
import json
import os
import socketserver
import ssl
import sys
import time
import urllib.request
from pathlib import Path

HTTP_PORT = 'network {\n  port "http" {}\n}\n'


def command(folder: Path, text: str = "hello", certificate: str = "") -> str:
    return f"exec {sys.executable} -B {Path(__file__).resolve()} {folder} {text} {certificate}"


def service(name: str, *lines: str, provider: str = "nomad") -> str:
    return "\n".join(["service {", f'name = "{name}"', f'provider = "{provider}"', 'port = "http"', *lines, "}\n"])


def check(kind: str, *lines: str, name: str = "") -> str:
    path = 'path = "/health"' if kind == "http" else ""
    return "\n".join(["check {", f'name = "{name or kind}"', f'type = "{kind}"', path, 'interval = "1s"',
                      'timeout = "2s"', *lines, "}\n"])


def fetch(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return str(response.read().decode())


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        folder, status = Path(sys.argv[1]), "200"
        if self.path == "/health":
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            with (folder / "requests").open("a") as log:
                print(json.dumps({"method": self.command, "headers": self.headers.items(), "body": body}), file=log)
            if (folder / "status").exists():
                status = (folder / "status").read_text() or "200"
        if status == "hang":
            time.sleep(600)
        self.send_response(200 if status == "flood" else int(status))
        self.end_headers()
        self.wfile.write(sys.argv[2].encode())
        while status == "flood":
            self.wfile.write(b"x" * 65536)

    do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


if __name__ == "__main__":
    server = Server((os.environ.get("NOMAD_ALLOC_IP_http") or os.environ["NOMAD_IP_http"],
                     int(os.environ["NOMAD_PORT_http"])), Handler)
    if len(sys.argv) > 3:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
