"""Serves a folder's files on loopback, for artifacts."""

import contextlib
import functools
import http.server
import threading
from pathlib import Path
from typing import Any, Iterator

from harness import HOST


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Yields the address of the folder."""
    with http.server.ThreadingHTTPServer((HOST, 0), functools.partial(Quiet, directory=str(folder))) as web:
        threading.Thread(target=web.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{HOST}:{web.server_port}"
        finally:
            web.shutdown()
