"""The web page's views of use, the queue, pipelines, history, services, variables, devices, files and terminals."""

import re
import signal

from browser import ENTER, ESCAPE
from cards import Cards, wants, with_devices
from harness import job, require, until
from support import FOREVER, NO_RESCHEDULE, NO_RESTART, block, ended, group, node_id, running, submit, task
from web_page import MARKUP, PageTest

DC1, FAR = 'datacenters = ["dc1"]', 'datacenters = ["far"]'
LIBRARIES = ("performance.getEntriesByType('resource').map(each => each.name).filter(name => "
             "name.includes('/libraries/')).map(name => name.split('/').pop()).sort()")
MEMORY_POINTS = "window.Chart?.getChart(document.querySelector('figure + figure canvas'))?.data.datasets[%d]?.data"
LONG = "long" * 20


class Views(PageTest):
    @classmethod
    def setUpClass(cls):
        cls.start(block('plugin "fairshare"', "enabled = true"), with_down_node=True)
        cls.cards = Cards(cls.cluster)
        cls.cards.set_states("ok", "lost")
        cls.equipped = cls.add_node("equipped", "gpu", block('host_volume "scratch"', f'path = "{cls.cards.home}"'),
                                    cls.cards.settings)
        cls.verdict = cls.cluster.write("verdict", "echo fine")
        check = block("check", 'type = "script"', 'command = "/bin/sh"', f'args = ["{cls.verdict}"]',
                      'interval = "1s"', 'timeout = "50s"')
        script = (f"echo '{MARKUP}' > local/page.html; head -c 300000 /dev/zero > local/zeros; "
                  f"seq 60000 > local/numbers; {FOREVER}")
        submit(cls.agent, LONG, FAR, group(task(script, block("service", 'name = "shop"', 'tags = ["blue"]', check),
                                                cpu=70, memory=90), count=2))
        cls.alloc = running(cls.agent, LONG, 2)[0]
        cls.alloc_page = f"/ui/allocations/{cls.alloc['ID']}"

    def test_real_use_is_charted_beside_what_is_reserved_for_a_task_a_job_and_a_node(self):
        browser = self.browser
        for path, cpu, memory in ((self.alloc_page, 70, 90), (f"/ui/jobs/{LONG}@default", 140, 180),
                                  (self.node_page(self.far), 140, 180)):
            self.visit(path, f"{cpu} MHz reserved", f"{memory} MiB reserved")
            until("use is drawn", lambda: any(point["y"] for point in browser.value(MEMORY_POINTS % 0) or []))
            self.assertIn(memory, [point["y"] for point in browser.value(MEMORY_POINTS % 1)])
            self.assertEqual(browser.value(LIBRARIES), ["chart.js"])
        until("the chart grows", lambda: len(browser.value(MEMORY_POINTS % 0)) > 1)
        self.visit("/ui/jobs", LONG[:20])
        self.assertEqual(browser.value(LIBRARIES), [])

    def test_a_jobs_chart_and_a_tasks_views_say_when_a_node_does_not_answer(self):
        silent = self.add_node("silent", "silent")
        submit(self.agent, "spread", 'datacenters = ["dc1", "silent"]', group(task(FOREVER)), kind="system")
        [alloc] = [each for each in running(self.agent, "spread", 2) if each["NodeName"] == silent.name]
        silent.kill(signal.SIGKILL)
        self.sign_in(self.token(block('namespace "default"', 'policy = "read"'))["SecretID"])
        self.visit("/ui/jobs/spread@default", "The use of 1 of its 2 allocations is left out", "64 MiB reserved")
        self.browser.click(alloc["ID"][:8])
        self.browser.shows("Nothing is measured now", "lacks read-logs")
        # An empty box would say that nothing has been written.
        self.assertFalse(self.browser.value("document.querySelector('.log').checkVisibility()"))

    def test_one_search_finds_all_kinds_and_only_what_the_token_may_see(self):
        browser = self.browser
        self.agent.api("/v1/var/shop/keys", {"Items": {"key": "value"}})
        self.addCleanup(self.agent.api, "/v1/var/shop/keys", method="DELETE")
        self.visit("/ui/quotas", "There are no quotas")
        browser.press("/")
        browser.shows("Type a part of a name")
        browser.press("shop")
        browser.shows("shop/keys", within="[data-name=Variables]")
        browser.click("shop")
        browser.shows(self.alloc["ID"][:8], within="[data-name=Instances]")
        for text, kind, link, title in (("lost", "Nodes", "lost2", "down"), ("onglo", "Jobs", LONG, LONG),
                                        (self.alloc["ID"][:8], "Allocations", self.alloc["ID"], self.alloc["Name"])):
            browser.click("Search", "header")
            browser.press(text)
            browser.click(link, f"section[@data-name='{kind}']")
            browser.shows(title, within=".title")
        self.sign_in(self.token(block("node", 'policy = "read"'))["SecretID"])
        self.visit("/ui/search?q=long", self.far.name)
        self.assertNotIn(LONG[:8], browser.text("main"))
        self.visit("/ui/search?q=shop", "Nothing that this token may see matches")

    def test_the_queue_has_positions_reasons_and_shares(self):
        self.agent.cli("namespace", "apply", "small")
        self.agent.api("/v1/jobs", job("first", FOREVER, count=2, memory=900, Datacenters=["far"]))
        self.agent.api("/v1/jobs", job("urgent", FOREVER, cpu=9000, Priority=80, Namespace="small"))
        self.purge_afterwards("first")
        self.purge_afterwards("urgent", namespace="small")
        self.visit("/ui/waiting", "3 allocations of 2 jobs", "Fair shares", "never fits")
        queue = self.browser.text("[data-name='The queue']")
        self.assertRegex(queue, r"1\turgent\tg\tsmall\t0\.000\t80\t1 × 9 GHz, 16 MiB\t")
        self.assertRegex(queue, r"2\tfirst\tg\tdefault\t0\.\d+\t50\t2 × 10 MHz, 900 MiB\t.*\troom")
        self.browser.shows(self.agent.api("/v1/job/first/why")["Groups"][0]["Summary"])
        self.sign_in(self.token(block('namespace "default"', 'policy = "read"'))["SecretID"])
        self.visit("/ui/waiting", "2 allocations of 1 job", "2\tfirst")
        self.assertNotIn("urgent", self.browser.text())

    def test_a_pipeline_is_a_graph_and_its_failure_stands_out_in_the_history(self):
        browser, mended = self.browser, self.cluster.dir / "mended"

        def step(name, script, *after):
            return group(NO_RESTART, NO_RESCHEDULE, f"after = {list(after)}".replace("'", '"'), task(script), name=name)

        submit(self.agent, "etl", DC1, step("report", "true", "train", "check", "fetch"), step("fetch", "true"),
               step("train", f"[ -e {mended} ] || exit 42", "fetch"), step("check", "true", "fetch"), kind="batch")
        ended(self.agent, "etl", "complete", 2)
        ended(self.agent, "etl", "failed")
        self.visit("/ui/jobs/etl@default", "fetch\ndone", "check\ndone", "train\nfailed", "report\nnot run")
        left = browser.value("Object.fromEntries([...document.querySelectorAll('.step')]"
                             ".map(step => [step.firstChild.textContent, step.offsetLeft]))")
        self.assertTrue(left["fetch"] < left["train"] == left["check"] < left["report"], left)
        self.assertEqual(browser.value("document.querySelectorAll('.pipeline path').length"), 5)

        browser.click("History")
        browser.shows("History of etl", "1 failed", "Exit Code: 42")
        heights = browser.value("['bad', 'good'].map(tone => [...document.querySelectorAll(`.run.${tone}`)]"
                                ".map(run => run.offsetHeight))")
        self.assertEqual(list(map(len, heights)), [1, 2])
        self.assertGreater(heights[0][0], 2 * heights[1][0])
        browser.click("failed")
        until("only the failure is left", lambda: "complete" not in browser.text("main"))

        mended.touch()
        browser.click("etl")
        self.act("Retry")
        browser.shows("train\ndone", "report\ndone")

    def test_a_service_shows_its_instances_and_what_their_checks_say(self):
        self.addCleanup(self.cluster.write, "verdict", "echo fine")
        self.visit("/ui/services", "shop", "all passing", "blue")
        self.cluster.write("verdict", f"echo '{MARKUP}'; exit 2")
        self.browser.shows("all critical")
        self.browser.click("shop")
        self.browser.shows("2 critical", self.alloc["ID"][:8], MARKUP)
        self.assertEqual(self.browser.value("document.querySelectorAll('main img').length"), 0)

    def test_a_variable_is_made_shown_on_request_changed_and_deleted(self):
        browser, path = self.browser, "/v1/var/app/db"
        self.visit("/ui/variables")
        browser.click("New variable")
        for name, text in (("path", "app/db"), ("key", "password"), ("value", MARKUP)):
            browser.fill(f"//dialog//*[@name='{name}']", text)
        browser.click("Create", "dialog")
        browser.shows("password", "••••")
        self.assertEqual(self.agent.api(path)["Items"], {"password": MARKUP})
        self.assertNotIn("bold", browser.value("document.body.textContent"))
        browser.click("Show values")
        browser.shows(MARKUP)
        browser.click("Change")
        self.agent.api(path, {"Items": {"password": "theirs", "user": "ada"}})
        browser.click("Save", "dialog")
        browser.shows("has been changed", within="dialog")
        browser.press(ESCAPE)
        browser.shows("theirs")
        browser.click("Change")
        browser.fill("//dialog//textarea", "mine")
        browser.click("Save", "dialog")
        browser.shows("mine", within="table")
        self.assertEqual(self.agent.api(path)["Items"], {"password": "mine", "user": "ada"})

        lister = block('namespace "default"', block("variables", block('path "*"', 'capabilities = ["list"]')))
        self.sign_in(self.token(lister)["SecretID"])
        self.visit("/ui/variables")
        browser.click("app/db")
        browser.shows("This needs a token")
        self.sign_in(self.agent.token)
        self.visit("/ui/variables/var/app/db@default")
        self.act("Delete")
        browser.shows("There are no variables")

    def test_devices_show_what_is_taken_and_what_is_unhealthy_also_to_a_token_that_sees_no_job(self):
        self.purge_afterwards("training")
        submit(self.agent, "training", group(with_devices(task(FOREVER), wants(name="nvidia/gpu/Tiny T4"))))
        running(self.agent, "training")
        secret = self.token(block("node", 'policy = "read"'))["SecretID"]
        self.sign_in(secret)
        self.visit("/ui/devices", "nvidia/gpu/Tiny T4\n1 of 1")
        self.browser.shows("1 unhealthy", within="tbody tr")
        self.browser.click(self.equipped.name)
        self.browser.shows("GPU-aaaa\tnvidia/gpu/Tiny T4\thealthyallocated")
        status = self.agent.cli("node", "status", self.equipped.name, env={"ORCH_TOKEN": secret})
        self.assertRegex(status, r"GPU-aaaa +nvidia/gpu/Tiny T4 +\(hidden\)")

    def test_volumes_are_listed_with_their_nodes_and_users(self):
        capabilities = [{"AccessMode": "single-node-writer", "AttachmentMode": "file-system"}]
        self.agent.api("/v1/volume/host/create", {"Volume": {
            "Name": "data", "PluginID": "mkdir", "NodeID": node_id(self.agent, self.near),
            "RequestedCapabilities": capabilities}})
        self.purge_afterwards("keeper")
        submit(self.agent, "keeper", group(block('volume "v"', 'type = "host"', 'source = "data"'), task(FOREVER)))
        [alloc] = running(self.agent, "keeper")
        self.visit("/ui/volumes", f"data\tready\t{self.near.name}", f"scratch\t{self.equipped.name}\tready")
        self.assertEqual(self.browser.text("main").count("data\t"), 1)
        self.browser.click("data")
        self.browser.shows("single-node-writer", alloc["ID"][:8], "keeper")
        self.sign_in(self.token(block("node", 'policy = "read"'))["SecretID"])
        self.visit("/ui/volumes", "scratch", "cannot be read with this token")

    def test_files_are_browsed_read_as_text_and_downloaded(self):
        browser = self.browser
        self.visit(self.alloc_page)
        for name in ("Files", "t/", "local/", "page.html"):
            browser.click(name)
        browser.shows(MARKUP, within=".log")
        self.assertEqual(browser.value("document.querySelectorAll('.log *').length"), 0)
        browser.click("local")
        browser.click("zeros")
        browser.shows("This is not text", "293 KiB")
        browser.click("local")
        browser.click("numbers")
        browser.shows("This is the first 256 KiB of 340.7 KiB")
        browser.click("Download")
        self.assertTrue(browser.downloaded("numbers").split() == [b"%d" % number for number in range(1, 60001)])
        self.sign_in(self.token(block('namespace "default"', 'policy = "read"'))["SecretID"])
        self.visit(self.alloc_page + "/fs", "Permission denied", "read-fs")

    def test_a_terminal_runs_in_a_task_for_a_token_that_allows_it(self):
        browser = self.browser
        self.visit(self.alloc_page + "/terminal")
        browser.click("Connect")
        until("it has tried", lambda: "/bin/sh" in browser.text(".panel header") or browser.text(".notice"))
        require("built without" not in browser.text(".notice"), "needs a build with xterm.js, as ./dev makes it")
        browser.press("printf '\\033[38;2;1;200;3m%s\\n' $NOMAD_TASK_NAME-$((6*7)); stty size; exit 7" + ENTER)
        browser.shows("t-42", within=".xterm-rows")
        browser.shows("ended with status 7")
        size = until("its size is shown", lambda: re.search(r"(?m)^(\d+)\s(\d{3})", browser.text(".xterm-rows")))
        self.assertEqual(int(size[1]), browser.value("document.querySelector('.xterm-rows').children.length"))
        self.assertIn("rgb(1, 200, 3)", browser.value(
            "[...document.querySelectorAll('.xterm-rows span')].map(span => getComputedStyle(span).color)"))
        self.assertEqual(browser.value(LIBRARIES), ["xterm-fit.js", "xterm.css", "xterm.js"])

        for capabilities, missing in (('"read-job"', "alloc-exec"), ('"read-job", "alloc-exec"', "alloc-node-exec")):
            self.sign_in(self.token(block('namespace "default"', f"capabilities = [{capabilities}]"))["SecretID"])
            self.visit(self.alloc_page + "/terminal")
            browser.click("Connect")
            browser.shows("Permission denied", missing)

    def each_view(self):
        """Goes to each without a reload, and yields its path once it is drawn or refused."""
        self.visit("/ui/sign-in")
        self.browser.value("performance.setResourceTimingBufferSize(10000)")
        paths = ["", "jobs", f"jobs/{LONG}", f"jobs/{LONG}/versions", "run", "waiting", "history", "services",
                 "services/shop", "variables", "clients", "volumes", "devices", "quotas", "plugins",
                 "plugins/docker", "search"]
        for path in (*(f"/ui/{path}" for path in paths), self.node_page(self.far), self.alloc_page,
                     self.alloc_page + "/fs", self.alloc_page + "/terminal"):
            self.browser.value(f"history.pushState(null, '', '{path}'), dispatchEvent(new PopStateEvent('popstate'))")
            until(f"{path} is drawn", lambda: self.browser.text("h1"))
            yield path

    def test_every_view_fits_a_phone_a_tablet_and_a_laptop_in_the_dark_and_asks_only_its_agent(self):
        browser = self.browser
        self.addCleanup(browser.resize, 1280, 800)
        self.addCleanup(browser.prefer, "light")
        browser.prefer("dark")
        for path in self.each_view():
            for width in (375, 820, 1200):
                browser.resize(width, 700)
                # A terminal, a map and a chart take their new sizes a frame later.
                until(f"{path} fits {width} pixels", lambda: browser.value(
                    f"innerWidth === {width} && [document.documentElement, ...document.querySelectorAll('.scrolls')]"
                    ".every(box => box.scrollWidth <= box.clientWidth)"))
        self.assertEqual(browser.value("getComputedStyle(document.body).colorScheme"), "dark")
        origins = browser.value("performance.getEntriesByType('resource').map(each => new URL(each.name).origin)")
        self.assertEqual(set(origins), {self.agent.url})

    def test_every_view_shows_a_token_for_nodes_no_job_and_no_service(self):
        self.sign_in(self.token(block("node", 'policy = "read"'))["SecretID"])
        refused = []
        for path in self.each_view():
            self.assertNotRegex(self.browser.text("main"), r"longlong|\bshop\b", path)
            refused += [path] * ("needs a token" in self.browser.text("h1"))
        self.assertLessEqual({"/ui/quotas", f"/ui/jobs/{LONG}", self.alloc_page}, set(refused))
        self.assertFalse({"/ui/", "/ui/clients", "/ui/devices", "/ui/plugins"} & set(refused))
