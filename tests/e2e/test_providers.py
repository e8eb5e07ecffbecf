"""Network modes and artifact sources that plugins from outside the tree add. No test changes the host's network."""

import json
import os
import shlex
import shutil
import signal
import subprocess

from harness import ORCH, ClusterTest, job, require, until
from support import NO_RESCHEDULE, NO_RESTART, block, build_sample, ended, events, group, job_file, lines_of, node_id, \
    running, submit, task
from web import service


def network(mode, *lines):
    return block("network", f'mode = "{mode}"', *lines)


def artifact(source, *lines):
    return block("artifact", f'source = "{source}"', *lines)


class ProviderTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.trace = self.cluster.dir / "trace"

    def require_root(self):
        require(os.geteuid() == 0 and shutil.which("ip") and shutil.which("nsenter"),
                "network namespaces need root, iproute2 and nsenter")

    def from_template(self, kind, name):
        """Runs the commands that `plugin new` prints, and returns the settings that load the result."""
        *build, check = (line.strip() for line in self.cluster.cli("plugin", "new", kind, name).splitlines()[1:])
        subprocess.run(" && ".join(build), shell=True, check=True, cwd=self.cluster.dir, stdout=subprocess.DEVNULL,
                       env={**self.cluster.env, "CFLAGS": "-Wall -Wextra -Werror"})
        said = self.cluster.cli(*shlex.split(check)[1:])
        assert ", 0 broken, 0 skipped" in said and "In a helper process" in said, said
        return f'plugin_dir = "{self.cluster.dir}/{name}/build"\nplugin "{name}" {{}}\n'

    def build_traced(self, *flags):
        return build_sample(self.cluster, "traced", f'-DTRACE="{self.trace}"', *flags, source="provider_plugin.c")

    def traced(self, *flags):
        self.build_traced(*flags)
        return f'plugin_dir = "{self.cluster.dir}"\nplugin "traced" {{}}\n'

    def reload(self, agent, config):
        before = agent.log.read_text().count("plugins reloaded")
        agent.config.write_text(config)
        agent.process.send_signal(signal.SIGHUP)
        until("it has reloaded", lambda: agent.log.read_text().count("plugins reloaded") > before)

    def listed(self, agent):
        return {each["Name"]: (each["Kind"], each["Isolation"], each["Healthy"])
                for each in json.loads(agent.cli("plugin", "list", "-json"))}

    def output(self, agent, name, *parts):
        submit(agent, name, group(NO_RESTART, NO_RESCHEDULE, *parts), kind="batch")
        return agent.cli("alloc", "logs", ended(agent, name)[0]["ID"])

    def failure(self, agent, name, *parts):
        submit(agent, name, group(NO_RESTART, NO_RESCHEDULE, *parts), kind="batch")
        return events(agent, ended(agent, name, "failed")[0])


class Networks(ProviderTest):
    def test_a_new_plugin_adds_a_mode_and_only_its_node_gets_the_job(self):
        self.require_root()
        settings = self.from_template("network", "lab")
        server = self.cluster.server()
        self.cluster.client([server])
        wants = job_file(self.cluster, "wants", group(network("lab/private"), task("ip -o -4 address")), kind="batch")
        assert "network mode lab/private" in server.cli("job", "run", wants, status=2)
        assert "a network plugin that offers the mode" in server.cli("job", "why", "wants", status=None)

        client = self.cluster.client([server], top=settings)
        [alloc] = ended(server, "wants")
        assert alloc["NodeID"] == node_id(server, client)
        assert "192.0.2.1/32" in server.cli("alloc", "logs", alloc["ID"])
        plugins = self.listed(client)
        assert plugins["lab"] == ("network", "process", True)
        assert plugins["cni"] == ("fingerprint,network", "none", True)
        until("the namespace is gone", lambda: not list((client.data_dir / "client/netns").iterdir()))

    def test_a_mode_that_no_plugin_could_offer_is_refused(self):
        for mode in ("brige", "lab/", "/lan"):
            file = job_file(self.cluster, "typo", group(network(mode), task("true")))
            said = self.cluster.cli("job", "validate", file, status=1)
            assert f'host, bridge, none, PLUGIN/NAME, not "{mode}"' in said, said

    def test_a_plugin_gets_ports_and_args_and_a_later_agent_has_it_detach(self):
        self.require_root()
        server = self.cluster.server()
        client = self.cluster.client([server], top=self.traced())
        submit(server, "web", group(
            network("traced/lan", block('port "http"', "static = 18090", "to = 80"),
                    block("cni", 'args = { place = "${node.datacenter}" }')),
            service("inner", 'address_mode = "alloc"'), task("exec sleep 600")))
        [alloc] = running(server, "web")
        attached = f"attach {alloc['ID']} traced/lan namespace 18090>80 place=dc1"
        assert self.trace.read_text() == attached + "\n"
        until("it has the plugin's address",
              lambda: [each["Address"] for each in server.api("/v1/job/web/services")] == ["192.0.2.7"])

        client.kill()
        server.cli("job", "stop", "-detach", "web")
        client.start()
        until("the namespace is gone", lambda: not list((client.data_dir / "client/netns").iterdir()))
        assert self.trace.read_text().splitlines() == [attached, attached.replace("attach", "detach")]

    def test_while_its_plugin_is_unhealthy_a_mode_gets_no_new_work_and_loses_none(self):
        self.require_root()
        agent = self.cluster.single(top=self.traced())
        submit(agent, "daemon", group(network("traced/lan"), task("exec sleep 600")), kind="system")
        [daemon] = running(agent, "daemon")
        self.trace.with_suffix(".sick").touch()
        self.build_traced()  # so that a reload probes it at once
        agent.process.send_signal(signal.SIGHUP)
        until("the node says why", lambda: "the switch is down" in json.dumps(
            agent.api(f"/v1/node/{node_id(agent, agent)}")["Probes"]))
        later = job_file(self.cluster, "later", group(network("traced/lan"), task("true")), kind="batch")
        assert "network mode traced/lan" in agent.cli("job", "run", later, status=2)

        self.trace.with_suffix(".sick").unlink()
        ended(agent, "later")
        assert [(each["ID"], each["DesiredStatus"]) for each in agent.allocs("daemon")] == [(daemon["ID"], "run")]
        agent.cli("job", "stop", "-detach", "daemon")
        until("the namespaces are gone", lambda: not list((agent.data_dir / "client/netns").iterdir()))

    def test_a_plugin_takes_over_bridge_and_a_bad_address_fails_the_allocation(self):
        self.require_root()
        agent = self.cluster.single(top=self.traced('-DMODE="bridge"', '-DADDRESS="10.0.0.1/8"'))
        assert 'the plugin traced gives "10.0.0.1/8"' in self.failure(agent, "bad", network("bridge"), task("true"))
        until("the namespace is gone", lambda: not list((agent.data_dir / "client/netns").iterdir()))
        assert [line.split()[0] for line in self.trace.read_text().splitlines()] == ["attach", "detach"]

    def test_a_namespace_is_detached_by_the_plugin_that_attached_it(self):
        self.require_root()
        build_sample(self.cluster, "rival", f'-DTRACE="{self.trace}-rival"', source="provider_plugin.c")
        agent = self.cluster.single(top=self.traced())
        without_rival = agent.config.read_text()

        def start(name):
            submit(agent, name, group(network("traced/lan"), task("exec sleep 600")))
            return running(agent, name)[0]["ID"]

        def stop(name, alloc_id):
            agent.cli("job", "stop", "-detach", name)
            until("its network is gone", lambda: not list(agent.data_dir.glob(f"client/netns/{alloc_id}*")))

        first = start("first")
        self.reload(agent, without_rival + 'plugin "rival" {}\n')  # It comes first by name, and takes the mode over.
        second = start("second")
        stop("first", first)
        self.reload(agent, without_rival)
        stop("second", second)
        assert [line.split()[:2] for line in lines_of(self.trace)] == [["attach", first], ["detach", first]]
        until("the log names what is left", lambda: "the plugin rival, which attached it" in agent.log.read_text())

    def test_no_start_fails_because_its_plugin_is_being_reloaded(self):
        self.require_root()
        agent = self.cluster.single(top=self.traced())
        for number in range(30):
            (self.cluster.dir / "traced.so").touch()
            body = job(f"j{number}", "true", group={"Networks": [{"Mode": "traced/lan"}],
                                                    "RestartPolicy": {"Attempts": 0, "Mode": "fail"}})
            agent.process.send_signal(signal.SIGHUP)
            agent.api("/v1/jobs", body)
            statuses = until("it has ended", lambda name=f"j{number}": {"complete", "failed"} & {
                each["ClientStatus"] for each in agent.allocs(name)}, step=0.002)
            assert statuses == {"complete"}


class Artifacts(ProviderTest):
    def test_a_new_plugin_adds_a_scheme(self):
        agent = self.cluster.single(top=self.from_template("artifact", "words"))
        assert self.output(agent, "reads", task(
            "cat local/text local/named", artifact("text://${NOMAD_JOB_ID}"),
            artifact("text://!", 'mode = "file"', 'destination = "local/named"'))) == "reads!"
        plugins = self.listed(agent)
        assert plugins["words"] == ("artifact", "process", True) and plugins["fetch"] == ("artifact", "none", True)

    def test_a_source_that_no_plugin_fetches_fails_by_its_scheme_and_keeps_its_password(self):
        agent = self.cluster.single()
        for number, (source, words) in enumerate({"s3://ann:hunter2@bucket/key": "starts with s3://;",
                                                  "hg::https://hunter2@h.test/r": "starts with hg::;",
                                                  "hunter2@h.test/file": "has no scheme"}.items()):
            said = self.failure(agent, f"j{number}", task("true", artifact(source)))
            assert words in said and "It can fetch: http:// https://" in said and "hunter2" not in said, said

    def test_the_longest_prefix_wins_and_a_bundled_plugin_yields(self):
        agent = self.cluster.single(top=self.traced())
        self.trace.with_suffix(".crash").touch()
        for number, source in enumerate(("traced://after-a-crash", "http::special/a", "git::repository")):
            assert self.output(agent, f"j{number}", task("cat local/traced", artifact(
                source, 'options = { job = "${NOMAD_JOB_ID}" }'))) == f"{source} job=j{number}"
        assert not self.trace.with_suffix(".crash").exists()


class Conformance(ProviderTest):
    def test_without_root_the_rules_that_need_a_namespace_are_skipped(self):
        # In a user namespace with no mapping, even root is an ordinary user that can still read the build.
        require(subprocess.run(["unshare", "--user", "true"], check=False).returncode == 0, "no user namespaces")
        said = subprocess.run(["unshare", "--user", ORCH, "plugin", "check", self.build_traced(), "-sample",
                               '{"source": "traced://a"}'], env=self.cluster.env, capture_output=True, text=True,
                              check=False).stdout
        for rule in ("a new process detaches a namespace, and again once that is gone",
                     "a cancelled attach returns, and can be detached"):
            assert said.count(f"skip  {rule}: it needs root") == 2, said

    def test_a_careless_plugin_breaks_the_rules(self):
        said = self.cluster.cli("plugin", "check", self.build_traced('-DMODE="lan"'),
                                "-sample", '{"source": "traced://a"}', status=1)
        for line in ("ok    it fetches into the destination", "FAIL  it writes nothing outside the allocation",
                     "FAIL  a wrong checksum fails the fetch", "FAIL  a probe succeeds, and each mode is well formed"):
            assert said.count(line) == 2, said
