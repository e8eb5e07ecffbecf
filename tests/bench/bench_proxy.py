"""The requests that Traefik drops while the web example goes through a rolling update, and then a drain. It has no
retries and no health checks of its own."""

import collections
import sys
import threading
import time
from pathlib import Path
from typing import Callable

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Cluster, until  # noqa: E402
from outsiders import WEB, start_proxy  # noqa: E402
from support import node_id, running  # noqa: E402
from web import fetch  # noqa: E402

CALLERS = 4


def call(proxy: str, outcomes: list[str], done: threading.Event) -> None:
    while not done.is_set():
        try:
            outcomes.append(" ".join(fetch(proxy).split()[:2]))
        except OSError as error:
            outcomes.append(f"dropped: {error}")


def under_load(title: str, proxy: str, command: Callable[[], object]) -> int:
    """Runs the command, and returns how many requests were dropped meanwhile."""
    outcomes: list[str] = []
    done, began = threading.Event(), time.monotonic()
    callers = [threading.Thread(target=call, args=(proxy, outcomes, done)) for _ in range(CALLERS)]
    for caller in callers:
        caller.start()
    try:
        command()
    finally:
        done.set()
        for caller in callers:
            caller.join()
    dropped = sum(each.startswith("dropped") for each in outcomes)
    print(f"{title}: {dropped} of {len(outcomes)} requests dropped in {time.monotonic() - began:.1f} s",
          dict(collections.Counter(outcomes)))
    return dropped


def main() -> int:
    cluster = Cluster()
    try:
        server = cluster.server()
        first = cluster.client([server])
        proxy = start_proxy(server)
        server.cli("job", "run", WEB)
        until("it is routed to", lambda: fetch(proxy))
        dropped = under_load("A rolling update", proxy, lambda: server.cli("job", "run", "-var=release=2", WEB))
        cluster.client([server])
        drained = node_id(server, first)
        dropped += under_load("A drain", proxy,
                              lambda: server.cli("node", "drain", "-enable", "-yes", "-ignore-system", drained))
        assert all(alloc["NodeID"] != drained and alloc["JobVersion"] == 1 for alloc in running(server, "web", 3))
        return int(dropped > 0)
    finally:
        cluster.close()


if __name__ == "__main__":
    sys.exit(main())
