"""How quick each view of the web page is with 10,000 simulated nodes and 100,000 launches, in headless Chromium."""

import contextlib
import statistics
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from browser import Browser  # noqa: E402
from harness import Agent, Cluster, job, until  # noqa: E402
from measuring import counted_in, fleet, send_all  # noqa: E402
from support import FOREVER, running  # noqa: E402

NODES, LAUNCHES, ENDED_LAUNCHES, ROUNDS, GOAL_SECONDS = 10000, 100000, 20000, 7, 0.5
# Notes the time, since the navigation began, of the first frame after the one that has the selector in the address.
STOPWATCH = """if (location.hash) new MutationObserver((_, observer) => {
  if (!document.querySelector(decodeURIComponent(location.hash.slice(1)))) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (window.loadedMs = performance.now())));
}).observe(document, {subtree: true, childList: true, attributes: true})"""


def load(browser: Browser, url: str, selector: str) -> float:
    browser.open("about:blank")
    browser.open(f"{url}#{selector}")
    return float(until(f"{url} is drawn", lambda: browser.value("window.loadedMs"), step=0.1)) / 1000


def set_quota(server: Agent, cpu: int) -> None:
    server.api("/v1/quota", {"Name": "some", "Limits": [{"Region": "global", "RegionLimit": {"CPU": cpu}}]})


with contextlib.closing(Cluster()) as cluster, contextlib.ExitStack() as stack:
    # Simulated nodes run at the lowest priority, and must not be taken for down on a busy machine.
    server = cluster.server('heartbeat_grace = "1h"')
    cluster.client([server], top='datacenter = "real"\n')
    stack.enter_context(fleet(server, range(NODES), "--run"))
    service = {"Services": [{"Name": "web", "Provider": "nomad", "Address": "192.0.2.1"}]}
    server.api("/v1/jobs", job("real", f"seq 100000; {FOREVER}", kind="service", group=service, Datacenters=["real"]))
    server.api("/v1/jobs", job("bulk", "true", 30000, "service", cpu=3000))
    until("all are placed", lambda: counted_in(server, "bulk", "Starting", "Running") == 30000, timeout=300)
    server.api("/v1/jobs", job("ended", "true", 50000, "service"))
    until("all run", lambda: counted_in(server, "ended", "Running") == 50000, timeout=300)
    server.api("/v1/job/ended", method="DELETE")
    set_quota(server, 10**6)
    server.api("/v1/namespace/team", {"Name": "team", "Quota": "some"})
    server.api("/v1/jobs", job("sweep", "true", Namespace="team", ParameterizedJob={"MetaOptional": ["sample"]}))
    launches = [("/v1/job/sweep/dispatch?namespace=team", {"Meta": {"sample": f"s{n}"}}) for n in range(LAUNCHES)]
    send_all(server, launches[:ENDED_LAUNCHES])
    until("those have ended", lambda: server.api("/v1/job/sweep/summary?namespace=team")["Children"]["Dead"]
          == ENDED_LAUNCHES, timeout=300)
    # Simulated nodes finish batch work at once, so it is the quota that keeps the others waiting.
    set_quota(server, 1)
    send_all(server, launches[ENDED_LAUNCHES:])
    send_all(server, [(f"/v1/var/app/{n}", {"Items": {"key": "value"}}) for n in range(1000)])
    until("all have ended", lambda: counted_in(server, "ended", "Complete") == 50000, timeout=300)
    [alloc] = running(server, "real")

    views = {
        "the map": ("", "canvas[width]"),
        "the list of nodes": ("clients", "tbody"),
        "a node": (f"clients/{alloc['NodeID']}", "tbody"),
        "the list of jobs": ("jobs", "tbody"),
        "a job of 30,000 allocations": ("jobs/bulk@default", "tbody"),
        "a job's launches": ("jobs/sweep@team", "tbody"),
        "a search of the launches": ("jobs/sweep@team?q=s77777", "tbody"),
        "a job's versions": ("jobs/bulk@default/versions", ".panel"),
        "an allocation with its log": (f"allocations/{alloc['ID']}", ".log>div"),
        "an allocation's files": (f"allocations/{alloc['ID']}/fs", "tbody"),
        "the editor": ("run", ".CodeMirror-line"),
        "what waits": ("waiting", "tbody"),
        "the history": ("history", ".timeline"),
        "services": ("services", "tbody"),
        "variables": ("variables", "tbody"),
        "volumes": ("volumes", ".panel"),
        "devices": ("devices", ".panel"),
        "quotas": ("quotas", ".meter"),
        "plugins": ("plugins", "tbody"),
        "one plugin": ("plugins/raw_exec?health=all", "tbody"),
        "a search for everything": ("search?q=real", "tbody"),
    }
    browser = stack.enter_context(contextlib.closing(Browser(cluster.dir)))
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", source=STOPWATCH)
    print(f"ui: with {NODES} nodes and {LAUNCHES} launches, the first load, with an empty cache, takes "
          f"{load(browser, server.url + '/ui/', 'canvas[width]'):.2f} s")
    missed = []
    for name, (path, selector) in views.items():
        seconds = statistics.median(load(browser, f"{server.url}/ui/{path}", selector) for _ in range(ROUNDS))
        print(f"ui: {name} loads in {seconds:.2f} s (the median of {ROUNDS}; the goal is {GOAL_SECONDS})", flush=True)
        missed += [name] * (seconds > GOAL_SECONDS)
    assert not browser.errors()
    assert not missed, f"slower than the goal: {missed}"
