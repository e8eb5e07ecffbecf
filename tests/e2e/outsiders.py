"""Other people's programs that speak Nomad's API, as `./dev` provides them."""

import shutil

from harness import ROOT, Agent, require, until

WEB = str(ROOT / "examples/web/web.nomad.hcl")


def program(name: str) -> str:
    """Its path. Skips the test if there is none. With `upstream-` before the name, it is not Debian's build."""
    folders = f"{ROOT}/build/{name}/bin:{ROOT}/build/{name}/usr/bin"
    found = shutil.which(name.removeprefix("upstream-"), path=folders) or shutil.which(name)
    require(found, f"there is no {name}")
    return str(found)


def start_proxy(agent: Agent) -> str:
    """Runs the example's Traefik on the cluster's one node, and returns its address."""
    agent.cli("job", "run", "-detach", f"-var=traefik={program('traefik')}", f"-var=api={agent.url}", "-var=port=0",
              str(ROOT / "examples/web/proxy.nomad.hcl"))
    [proxy] = until("the proxy is up", lambda: agent.api("/v1/service/proxy?filter=Status==passing"))
    return f"http://{proxy['Address']}:{proxy['Port']}"
