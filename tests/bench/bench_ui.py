"""How quick the web page is with 10,000 simulated nodes, in headless Chromium."""

import contextlib
import statistics
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from browser import Browser  # noqa: E402
from harness import Cluster, job, until  # noqa: E402
from measuring import fleet  # noqa: E402

NODES, ROUNDS = 10000, 7
VIEWS = {"the map": ("/ui/", "canvas[width]"), "the list of nodes": ("/ui/clients", "tbody tr")}

with contextlib.closing(Cluster()) as cluster, contextlib.ExitStack() as stack:
    server = cluster.server()
    stack.enter_context(fleet(server, range(NODES)))
    server.api("/v1/jobs", job("bulk", "true", 30000, "service", cpu=3000))
    until("all are placed", lambda: server.api("/v1/job/bulk/summary")["Summary"]["g"]["Starting"] == 30000)
    browser = stack.enter_context(contextlib.closing(Browser(cluster.dir)))
    for name, (path, selector) in VIEWS.items():
        seconds = []
        for _ in range(ROUNDS):
            began = time.monotonic()
            browser.open(server.url + path)
            until("it is drawn", lambda: browser.value(f"Boolean(document.querySelector('{selector}'))"), step=0.01)
            seconds.append(time.monotonic() - began)
        print(f"ui: with {NODES} nodes, {name} loads in {statistics.median(seconds):.2f} s (the median of {ROUNDS})")
    assert not browser.errors()
