"""Variables as Consul's keys: `var import -consul`, and who reads them."""

from concurrent.futures import ThreadPoolExecutor

from consul import Consul, export_of
from harness import ClusterTest
from support import FOREVER, block, group, submit, task, template, written

AWKWARD = {"motd": "hello", "shop": "a key and a folder", "shop/db/user.name": "clerk", "shop/db/value": "v",
           "shop/db/empty": "", "shop/v1.2/a b/c": "\u00e9\n", "shop//twice": "2", "shop/note/": "on a folder",
           "value": "at the top", "deep/" * 40 + "end": "far", **{f"big/{n}": str(n) * 30_000 for n in range(5)}}


class Keys(ClusterTest):
    def setUp(self):
        super().setUp()
        self.consul = Consul()

    def load(self, agent, keys, *flags, status=0):
        return agent.cli("var", "import", "-consul", *flags, "-", stdin=export_of(keys), status=status)

    def test_every_key_comes_back_under_its_name_to_the_api_and_to_templates(self):
        consul = self.consul
        agent = self.cluster.single(top=consul.config)
        self.assertIn(f"Keys stored: {len(AWKWARD)}.", self.load(agent, {"shop/db/": "", **AWKWARD}))
        self.assertEqual(list(consul.keys().items()), sorted(AWKWARD.items()))
        for key, value in AWKWARD.items():
            self.assertEqual((key, consul.ask(f"kv/{key.replace(' ', '%20')}?raw").text), (key, value))
        self.assertEqual(set(consul.keys("shop/db/u")), {"shop/db/user.name"})
        self.assertEqual(consul.get("kv/shop/?keys&separator=/"), ["shop//", "shop/db/", "shop/note/", "shop/v1.2/"])
        self.assertEqual(consul.get("kv/?keys&separator=/"), ["big/", "deep/", "motd", "shop", "shop/", "value"])
        self.assertEqual((consul.get("kv?keys"), consul.ask("kv//motd?raw").text), (sorted(AWKWARD), "hello"))
        [empty] = consul.get("kv/shop/db/empty")
        self.assertEqual((empty["Value"], empty["Flags"], empty["LockIndex"]), (None, 0, 0))
        for path in ("kv/none", "kv/shop/db", "kv/none?recurse", "kv/none?keys"):
            answer = consul.ask(path)
            self.assertEqual((path, answer.status, answer.text, answer.index > 0), (path, 404, "", True))
        self.assertIn("Keys stored: 0.", self.load(agent, AWKWARD))

        reads = '{{ key "motd" }} {{ len (key "big/4") }}{{ range tree "shop/v1.2" }} {{ .Key }}={{ .Value }}{{ end }}'
        submit(agent, "j", group(task(f"cat local/out > {self.cluster.dir}/out; {FOREVER}",
                                      template("local/out", reads))))
        self.assertEqual(written(self.cluster.dir / "out")[0], "hello 30000 a b/c=\u00e9")

    def test_an_import_keeps_what_is_there_and_stores_nothing_if_it_cannot_store_all(self):
        server = self.cluster.server(top=self.consul.config)
        server.cli("var", "put", "consul/a", "mine=1", "b=old")
        refusal = self.load(server, {"fine": "x", "a/b": "new", "blob": b"\xff", "huge": "x" * 70_000}, status=1)
        for words in ('"a/b" has another value', '"blob" is not text', '"huge" does not fit'):
            self.assertIn(words, refusal)
        for text in ("{}", "[{}]", "[", '[{"key": "a", "value": 1}]'):
            self.assertIn("consul kv export", server.cli("var", "import", "-consul", "-", stdin=text, status=1))
        self.assertIn("give -consul", server.cli("var", "import", "-", stdin="[]", status=1))
        self.assertEqual(self.consul.keys(), {"a/b": "old", "a/mine": "1"})
        output = server.cli("var", "import", "-consul", "-force", "-", stdin=export_of({"a/b": "new"}, 2**64 - 1))
        self.assertIn("flags of 1 of the keys are not kept", output)
        server.cli("var", "put", "a", "mine=2")
        self.assertEqual(self.consul.keys(), {"a/b": "new", "a/mine": "2"})

    def test_an_export_may_be_larger_than_other_input(self):
        keys = {f"app/{n}/text": "x" * 50_000 for n in range(40)}
        self.load(self.cluster.server(top=self.consul.config), keys)
        self.assertEqual(self.consul.keys(), keys)

    def test_a_watcher_hears_of_its_own_keys_even_when_they_go(self):
        consul, server = self.consul, self.cluster.server(top=self.consul.config)
        for change, status in [(("put", "consul/fabio", "config=1"), 200), (("purge", "consul/fabio"), 404),
                               (("put", "fabio/config/more", "x=1"), 200)]:
            index = consul.ask("kv/fabio/config?recurse").index
            with ThreadPoolExecutor(1) as pool:
                watcher = pool.submit(consul.ask, f"kv/fabio/config?recurse&index={index}&wait=100s")
                server.cli("var", "put", "-force", "consul/fabio/other", f"n={index}")
                self.assertEqual(consul.ask("kv/fabio/config?recurse").index, index)
                server.cli("var", *change)
                self.assertEqual((watcher.result().status, watcher.result().index > index), (status, True))

    def test_a_token_reads_only_the_keys_of_its_variables(self):
        consul = self.consul
        server = self.cluster.server(top=block("acl", "enabled = true") + consul.config)
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        self.load(server, {"open/a": "1", "closed/b": "2"})
        rules = block('namespace "default"', block("variables", block('path "consul/open"', 'capabilities = ["read"]'),
                                                   block('path "consul/closed"', 'capabilities = ["list"]')))
        server.api("/v1/acl/policy/p", {"Name": "p", "Rules": rules})
        token = server.api("/v1/acl/token", {"Type": "client", "Policies": ["p"]})
        consul.headers = {"X-Consul-Token": token["SecretID"]}
        self.assertEqual((consul.keys(), consul.get("kv/?keys")), ({"open/a": "1"}, ["open/a"]))
        self.assertEqual([consul.ask(f"kv/{key}").status for key in ("open/a", "open/none", "closed/b", "closed/none")],
                         [200, 404, 403, 403])
