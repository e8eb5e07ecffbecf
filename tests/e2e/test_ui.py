"""The web page, in a real browser. One browser and one agent serve the whole file."""

import re
import subprocess
import unittest
import urllib.parse
import urllib.request

from browser import ENTER, ESCAPE, RIGHT, Browser
from harness import ORCH, Cluster, ClusterTest, job, until
from issuer import Provider
from support import FOREVER, block, group, http_status, running, submit, task
from web_page import MARKUP


class Serving(ClusterTest):
    def test_the_page_is_served_under_a_strict_policy_and_surveys_count_what_is_placed(self):
        agent = self.cluster.single(client="memory_total_mb = 1000")
        for path in ("/", "/ui", "/ui/", "/ui/jobs/a%2Fb@default"):
            with agent.open(path) as response:
                script = re.search(r'<script type="module" src="(/ui/assets/\w+/main.js)"', response.read().decode())[1]
                self.assertIn("default-src 'none'", response.headers["Content-Security-Policy"])
                self.assertNotIn("unsafe", response.headers["Content-Security-Policy"])
        for path in (script.replace("main", "absent"), "/ui/assets/0123456789ab/main.js"):
            self.assertEqual(http_status(agent, path), 404)
        with agent.open(script) as response:
            self.assertIn("immutable", response.headers["Cache-Control"])
        with agent.open("/ui/") as response:
            self.assertEqual(response.headers["Cache-Control"], "no-cache")
            again = urllib.request.Request(response.url, headers={"If-None-Match": response.headers["ETag"]})
        with self.assertRaises(urllib.error.HTTPError) as caught:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(again)
        with caught.exception as answer:
            self.assertEqual(answer.code, 304)

        submit(agent, "web", group(task(FOREVER, cpu=30, memory=100), count=2))
        running(agent, "web", 2)
        usage = agent.api("/v1/nodes/usage")
        [node] = [dict(zip(usage["Columns"], row)) for row in usage["Rows"]]
        self.assertEqual([node[key] for key in ("State", "Allocations", "UsedCPU", "UsedMemoryMB", "MemoryMB")],
                         ["ready", 2, 60, 200, 1000])
        plugins = {each["Name"]: each for each in agent.api("/v1/nodes/plugins")}
        self.assertEqual(len(agent.api("/v1/nodes/plugins")), len(plugins))
        self.assertEqual((plugins["raw_exec"]["Healthy"], plugins["raw_exec"]["Unhealthy"]), (1, 0))


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = Cluster()
        cls.addClassCleanup(lambda: cls().assertEqual(cls.cluster.close(), []))
        cls.browser = Browser(cls.cluster.dir)
        cls.addClassCleanup(cls.browser.close)
        cls.agent = cls.cluster.single(client="memory_total_mb = 4096\ncpu_total_compute = 4000")

    def tearDown(self):
        self.assertEqual(self.browser.errors(), [])

    def visit(self, path, *texts):
        self.browser.open(self.agent.url + path)
        self.browser.shows(*texts)

    def act(self, label):
        self.browser.click(label)
        self.browser.click(label, "dialog")

    def test_a_job_is_planned_run_scaled_stopped_and_started(self):
        browser = self.browser
        self.visit("/ui/run", "Plan first")
        source = block('job "typed"', group(task(FOREVER)))
        browser.write(source)
        browser.click("Plan")
        browser.shows("group g (1 create)")
        browser.click("Run")
        browser.shows("1 running")
        browser.click("Scale")
        browser.fill("//dialog//input", "3" + ENTER)
        running(self.agent, "typed", 3)
        browser.shows("3 running")
        self.act("Stop")
        browser.shows("stopped", within=".title")
        until("it has ended", lambda: not self.agent.allocs("typed", "running"))
        self.act("Start")
        running(self.agent, "typed", 3)
        browser.click("Edit")
        self.assertEqual(browser.written(), source)

    def test_a_job_whose_id_ends_like_a_route_is_shown_and_stopped(self):
        self.agent.api("/v1/jobs", job("billing/summary", FOREVER))
        self.visit("/ui/jobs/billing%2Fsummary@default", "1 running")
        self.act("Stop")
        self.browser.shows("stopped", within=".title")

    def test_logs_are_live_and_users_text_stays_text(self):
        name, gate = "<i>a/b@c?d#%", self.cluster.dir / "gate"
        script = f"echo '{MARKUP}'; echo oops >&2; until [ -e {gate} ]; do sleep 0.05; done; echo later; {FOREVER}"
        self.agent.api("/v1/jobs", job(name, script))
        [alloc] = running(self.agent, urllib.parse.quote(name, safe=""))
        self.visit("/ui/jobs")
        self.browser.click(name)
        self.browser.click(alloc["ID"][:8])
        self.browser.shows(MARKUP, within=".log")
        self.assertNotIn("later", self.browser.text(".log"))
        gate.touch()
        self.browser.shows("later", within=".log")
        self.assertEqual(self.browser.value("document.querySelectorAll('main img, h1 *, .log b').length"), 0)
        self.browser.click("stderr")
        self.browser.shows("oops", within=".log")
        self.assertNotIn("Only the end", self.browser.text("main"))

    def test_the_nodes_of_a_large_job_are_asked_for_its_use_only_on_request(self):
        server = self.cluster.server()
        self.addCleanup(server.stop)
        fleet = self.enterContext(subprocess.Popen(
            [f"{ORCH}-fleet", "--servers", server.rpc_address, "--nodes", "2", "--run"], stdout=subprocess.DEVNULL,
            env=self.cluster.env))
        self.addCleanup(fleet.kill)
        server.api("/v1/jobs", job("large", "true", 501, "service"))
        running(server, "large", 501)
        asked = "performance.getEntriesByType('resource').some(each => each.name.includes('/v1/top'))"
        self.browser.open(server.url + "/ui/jobs/large")
        self.browser.shows("It asks the nodes of 501 that run")
        self.assertFalse(self.browser.value(asked))
        self.browser.click("Measure")
        until("they are asked", lambda: self.browser.value(asked))

    def test_a_button_signs_in_by_way_of_an_oidc_provider(self):
        browser, guarded = self.browser, self.cluster.server(top=block("acl", "enabled = true"))
        self.addCleanup(guarded.stop)
        guarded.token = guarded.api("/v1/acl/bootstrap", b"")["SecretID"]
        Provider(self).trust(guarded, guarded.url + "/ui/settings/tokens")
        browser.open(guarded.url + "/ui/sign-in?back=/ui/jobs")
        browser.click("Sign in with corp")
        browser.shows("Signed in as ada")
        self.assertEqual(browser.value("location.href"), guarded.url + "/ui/jobs")

    def test_the_address_that_the_command_line_prints_signs_in_once(self):
        browser, guarded = self.browser, self.cluster.server(top=block("acl", "enabled = true"))
        self.addCleanup(guarded.stop)
        guarded.token = guarded.api("/v1/acl/bootstrap", b"")["SecretID"]
        submit(guarded, "web", group(task(FOREVER), count=0))
        address = guarded.cli("ui", "-authenticate", "-show-url", "web").strip()
        browser.open(address)
        browser.shows("Signed in as Bootstrap Token", "web")
        self.assertEqual(browser.value("location.href"), guarded.url + "/ui/jobs/web@default")
        browser.open(address)
        browser.shows("the one-time token is used up")

    def test_a_token_signs_in_and_does_only_what_it_allows(self):
        browser, guarded = self.browser, self.cluster.server(top=block("acl", "enabled = true"))
        self.addCleanup(guarded.stop)
        guarded.token = guarded.api("/v1/acl/bootstrap", b"")["SecretID"]
        guarded.api("/v1/jobs", job("private", "true"))
        guarded.api("/v1/acl/policy/read", {"Name": "read", "Rules": block('namespace "default"', 'policy = "read"')})
        reader = guarded.api("/v1/acl/token", {"Name": "reader", "Type": "client", "Policies": ["read"]})
        browser.open(guarded.url + "/ui/jobs/private")
        browser.shows("This needs a token")
        browser.click("Sign in")
        browser.fill("//input", reader["AccessorID"] + ENTER)
        until("it is refused", lambda: browser.text(".problem"))
        browser.fill("//input", reader["SecretID"] + ENTER)
        browser.shows("Signed in as reader", "Why it waits")
        self.assertNotIn(reader["SecretID"], browser.value("location.href + JSON.stringify(localStorage)"))
        self.act("Stop")
        browser.shows("Permission denied", within="dialog")
        self.assertFalse(guarded.api("/v1/job/private")["Stop"])
        browser.press(ESCAPE)
        browser.click("Jobs", "nav")
        browser.shows("private", within="table")
        browser.click("Token", "header")
        browser.click("Sign out")
        browser.click("Jobs", "nav")
        browser.shows("This needs a token")

    def test_it_works_by_keyboard_and_an_update_leaves_the_focus_alone(self):
        browser = self.browser
        self.visit("/ui/", "Allocated on each node")
        browser.press("gj")
        browser.shows("Run a job")
        browser.press("/key")
        browser.shows("No job matches")
        self.agent.api("/v1/jobs", job("keyed", "true"))
        browser.shows("keyed")
        browser.press("ed" + ESCAPE + "j" + ENTER)
        browser.shows("keyed", within="h1")
        browser.call("/back", {})
        until("the search is kept", lambda: browser.value("document.querySelector('input')?.value") == "keyed")
        browser.press("gc")
        browser.shows("Allocated on each node")
        browser.value("document.querySelector('canvas').focus()")
        browser.press(RIGHT)
        browser.shows(self.agent.name, within=".tip")
        browser.press(ENTER)
        browser.shows("Where each figure came from")

    def test_a_view_whose_code_cannot_be_loaded_says_so_and_offers_a_reload(self):
        browser = self.browser
        browser.devtools("Network.enable")
        self.addCleanup(browser.devtools, "Network.disable")
        browser.devtools("Network.setBlockedURLs", urls=["*/views/quotas.js"])
        self.visit("/ui/quotas", "This view could not be loaded")
        browser.devtools("Network.setBlockedURLs", urls=[])
        browser.click("Reload")
        browser.shows("There are no quotas")

    def test_what_is_absent_and_an_agent_that_is_away_are_named(self):
        self.visit("/ui/nonsense", "There is nothing at /ui/nonsense")
        self.visit("/ui/jobs/late", "Not found")
        self.agent.api("/v1/jobs", job("late", "true"))
        self.browser.shows("1 complete")
        self.agent.stop()
        self.browser.shows("Trying again")
        self.agent.start()
        until("it is live again", lambda: not self.browser.text("#trouble"))
        self.agent.wait_for("its node is ready", lambda: self.agent.api("/v1/agent/health"))
