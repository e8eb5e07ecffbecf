"""The web page, in a real browser. One browser and one agent serve the whole file."""

import unittest
import urllib.parse
import urllib.request

from browser import ENTER, ESCAPE, RIGHT, Browser
from harness import Cluster, ClusterTest, job, until
from issuer import Provider
from support import FOREVER, block, group, http_status, node_id, running, submit, task

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


class Serving(ClusterTest):
    def test_the_page_is_served_under_a_strict_policy_and_surveys_count_what_is_placed(self):
        agent = self.cluster.single(client="memory_total_mb = 1000")
        for path in ("/", "/ui", "/ui/", "/ui/jobs/a%2Fb@default"):
            with agent.open(path) as response:
                self.assertIn(b"/ui/assets/main.js", response.read())
                self.assertIn("default-src 'none'", response.headers["Content-Security-Policy"])
                self.assertNotIn("unsafe", response.headers["Content-Security-Policy"])
        self.assertEqual(http_status(agent, "/ui/assets/absent.js"), 404)
        with agent.open("/ui/assets/main.js") as response:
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
        browser.fill("//textarea", 'job "typed" { gruop "g" {} }')
        browser.click("Plan")
        browser.shows("gruop", within=".problem")
        source = block('job "typed"', group(task(FOREVER)))
        browser.fill("//textarea", source)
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
        until("its file is shown", lambda: browser.value("document.querySelector('textarea')?.value") == source)

    def test_an_edited_job_keeps_the_namespace_region_and_variables_that_it_was_run_with(self):
        browser, agent = self.browser, self.agent
        agent.cli("namespace", "apply", "staging")
        source = block('variable "note"', "type = string") + block(
            'job "moved"', 'namespace = "default"', 'region = "eu"', "meta = { note = var.note }",
            block("parameterized"), 'type = "batch"', group(task("true")))
        path, values = self.cluster.write("moved.hcl", source), self.cluster.write("values.hcl", 'note = "file"')
        agent.cli("job", "run", "-region", "global", "-var", "note=production", path)
        agent.cli("job", "run", "-region", "global", "-namespace", "staging", "-var-file", values,
                  "-var", 'note={"a": "${b}"}', path)
        agent.api("/v1/jobs?namespace=staging", job("other", "true", ParameterizedJob={}))
        self.visit("/ui/run?job=moved&namespace=staging", "-var note")
        browser.fill("//textarea", source.replace('"moved"', '"other"'))
        browser.click("Plan")
        browser.shows("other, which is another job", within=".problem")
        browser.fill("//textarea", source.replace('"batch"', '"batch"\npriority = 60'))
        browser.click("Plan")
        browser.shows("the job is in staging and stays there")
        browser.click("Run")
        until("it is changed", lambda: agent.api("/v1/job/moved?namespace=staging")["Version"])
        edited = agent.api("/v1/job/moved?namespace=staging")
        self.assertEqual((edited["Priority"], edited["Meta"]), (60, {"note": '{"a": "${b}"}'}))
        self.assertEqual(agent.api("/v1/job/moved")["Version"], 0)

    def test_a_job_whose_id_ends_like_a_route_is_shown_and_stopped(self):
        self.agent.api("/v1/jobs", job("billing/summary", FOREVER))
        self.visit("/ui/jobs/billing%2Fsummary@default", "1 running")
        self.act("Stop")
        self.browser.shows("stopped", within=".title")

    def test_canaries_are_promoted(self):
        update = block("update", "canary = 1", 'min_healthy_time = "0s"')
        submit(self.agent, "rolling", update, group(task(FOREVER)))
        self.visit("/ui/jobs/rolling@default", "successful")
        submit(self.agent, "rolling", update, group(task(f"true; {FOREVER}")))
        self.browser.shows("canary", "Version 1", "1 healthy")
        self.act("Promote")
        self.browser.shows("successful\nVersion 1")
        self.assertTrue(self.agent.api("/v1/job/rolling/deployment")["TaskGroups"]["g"]["Promoted"])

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
        self.assertEqual(self.browser.value("document.querySelectorAll('main img, h1 *, .log *').length"), 0)
        self.browser.click("stderr")
        self.browser.shows("oops", within=".log")
        self.assertNotIn("Only the end", self.browser.text("main"))

    def test_a_long_log_says_that_its_start_is_not_shown(self):
        self.agent.api("/v1/jobs", job("talk", f"seq 30000; {FOREVER}"))
        [alloc] = running(self.agent, "talk")
        self.visit("/ui/jobs")
        self.browser.click("talk")
        self.browser.click(alloc["ID"][:8])
        self.browser.shows("30000", within=".log")
        self.browser.shows("Only the end of a long log is shown")

    def test_a_node_shows_its_sources_and_is_drained(self):
        other = self.cluster.client([self.agent], client="memory_total_mb = 777", top='datacenter = "far"\n')
        self.addCleanup(other.stop)
        path = f"/v1/node/{node_id(self.agent, other)}"
        self.agent.api("/v1/jobs", job("far", FOREVER, Datacenters=["far"]))
        running(self.agent, "far")
        self.visit("/ui/clients")
        self.browser.click(other.name)
        self.browser.shows("16 MiB of 777 MiB", "overridden", "memory_total_mb")
        self.act("Drain")
        self.browser.shows("draining", within=".title")
        self.assertEqual(self.agent.api(path)["DrainStrategy"]["Deadline"], 3600 * 10**9)
        self.act("Cancel drain")
        until("it takes work", lambda: self.agent.api(path)["SchedulingEligibility"] == "eligible")
        self.agent.api("/v1/job/far", method="DELETE")
        self.agent.api(path + "/eligibility", {"Eligibility": "ineligible"})

    def test_waiting_work_is_explained_and_quotas_and_plugins_are_shown(self):
        self.agent.api("/v1/quota", {"Name": "small", "Limits": [{"Region": "global", "RegionLimit": {"CPU": 25}}]})
        self.agent.api("/v1/namespace/team", {"Name": "team", "Quota": "small"})
        self.visit("/ui/waiting", "Nothing waits")
        self.agent.api("/v1/jobs", job("queue", FOREVER, count=5, Namespace="team"))
        self.browser.shows("3 waiting")
        self.browser.shows(self.agent.api("/v1/job/queue/why?namespace=team")["Groups"][0]["Summary"])
        self.visit("/ui/quotas", "for team", "20 MHz of 25 MHz", "80%")
        self.visit("/ui/plugins", "raw_exec", "healthy")
        self.agent.api("/v1/job/queue?namespace=team", method="DELETE")

    def test_a_button_signs_in_by_way_of_an_oidc_provider(self):
        browser, guarded = self.browser, self.cluster.server(top=block("acl", "enabled = true"))
        self.addCleanup(guarded.stop)
        guarded.token = guarded.api("/v1/acl/bootstrap", b"")["SecretID"]
        Provider(self).trust(guarded, guarded.url + "/ui/settings/tokens")
        browser.open(guarded.url + "/ui/sign-in?back=/ui/jobs")
        browser.click("Sign in with corp")
        browser.shows("Signed in as ada")
        self.assertEqual(browser.value("location.href"), guarded.url + "/ui/jobs")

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

    def test_it_follows_the_dark_scheme_and_fits_a_narrow_screen(self):
        self.addCleanup(self.browser.resize, 1280, 800)
        self.addCleanup(self.browser.prefer, "light")
        self.browser.resize(375, 700)
        self.browser.prefer("dark")
        self.agent.api("/v1/jobs", job("long" * 20, "true"))
        for path in ("", "jobs", "jobs/" + "long" * 20, "clients", f"clients/{node_id(self.agent, self.agent)}", "run"):
            self.visit(f"/ui/{path}")
            until("it is drawn", lambda: self.browser.text(".title"))
            self.assertLessEqual(self.browser.value("document.documentElement.scrollWidth"), 375, path)
        self.assertEqual(self.browser.value("getComputedStyle(document.body).colorScheme"), "dark")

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
