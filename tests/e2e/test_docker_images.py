"""The docker driver's pulls, from a real registry on loopback, and its removal of images."""

import contextlib
import http.client
import http.server
import json
import signal
import threading

from containers import UNPLUGGED, DockerTest, boxed
from engine import IMAGE, LOGINS, PASSWORD, REGISTRY, USER, isolate
from harness import until
from support import block, ended, events, running, stays, task

setUpModule = isolate
PRIVATE = f"{REGISTRY}/team/app:1"
AUTH = block("auth", f'username = "{USER}"', f'password = "{PASSWORD}"')


def named(image, *config):
    return boxed("cat /name", UNPLUGGED, *config, image=image)


class PublicMirror(http.server.ThreadingHTTPServer):
    """Serves the registry's images by token. Anyone gets one, but for those who log in."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            login = self.headers.get("Authorization")
            if self.path.startswith("/token"):
                return self.answer(418 if login else 200, {}, b'{"token": "public"}')
            if not login:
                return self.answer(401, {"WWW-Authenticate": f'Bearer realm="http://{self.server.address}/token"'}, b"")
            [own] = LOGINS["auths"].values()
            with contextlib.closing(http.client.HTTPConnection(REGISTRY)) as registry:
                registry.request("GET", self.path, headers={"Accept": ", ".join(self.headers.get_all("Accept", [])),
                                                            "Authorization": f"Basic {own['auth']}"})
                found = registry.getresponse()
                kept = {name: found.headers[name] for name in ("Content-Type", "Docker-Content-Digest")
                        if name in found.headers}
                return self.answer(found.status, kept, found.read())

        do_HEAD = do_GET

        def answer(self, status, headers, body):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class DockerImages(DockerTest):
    def test_many_tasks_share_one_pull_with_the_jobs_credentials(self):
        self.start()
        self.engine.publish(PRIVATE)
        assert "no basic auth credentials" in self.refusal(named(PRIVATE))
        assert "unauthorized" in self.refusal(named(PRIVATE, AUTH.replace(PASSWORD, "wrong")))
        assert f"{REGISTRY}/absent:1 not found" in self.refusal(named(f"{REGISTRY}/absent:1", AUTH))
        assert "not the name of an image" in self.refusal(named(f"{REGISTRY}/two words"))

        self.engine.registry.send_signal(signal.SIGSTOP)
        assert "image_pull_timeout of 0.5s" in self.refusal(named(PRIVATE, AUTH, 'image_pull_timeout = "500ms"'))
        job = self.launch(named(f"https://{PRIVATE}", AUTH), count=3)

        def told(text):
            return [text in events(self.agent, alloc) for alloc in self.agent.allocs(job)].count(True)
        until("two wait for the third", lambda: (told("Downloading the image"), told("Waiting for another")) == (1, 2))
        self.engine.registry.send_signal(signal.SIGCONT)
        assert [self.log_of(alloc) for alloc in ended(self.agent, job, count=3)] == [PRIVATE] * 3
        log = (self.engine.home / "docker-registry.log").read_text()
        assert log.count('"GET /v2/team/app/blobs/') == 2  # Its one layer, and its description.

    def test_a_failed_pull_is_tried_again_by_the_restart_policy(self):
        self.start()
        self.engine.publish()
        again = block("restart", "attempts = 1000", 'delay = "100ms"')
        job = self.launch(boxed("cat /name", UNPLUGGED, AUTH, image=PRIVATE, extra=again))
        [alloc] = until("it is placed", lambda: self.agent.allocs(job))
        until("the registry has said no", lambda: f"{PRIVATE} not found" in events(self.agent, alloc))
        self.engine.add_image(PRIVATE)
        self.assertEqual(self.log_of(ended(self.agent, job)[0]), PRIVATE)

    def test_auth_soft_fail_pulls_without_a_login_that_fails_in_any_words(self):
        self.start()
        self.engine.publish(PRIVATE)
        with PublicMirror() as mirror:
            image = PRIVATE.replace(REGISTRY, mirror.address)
            self.assertIn("418", self.refusal(named(image, AUTH)))
            self.assertEqual(self.output(named(image, AUTH, "auth_soft_fail = true")), PRIVATE)

    def test_the_operators_file_and_helper_supply_credentials(self):
        logins = self.cluster.dir / "logins.json"
        logins.write_text(json.dumps(LOGINS))
        helper = self.cluster.dir / "docker-credential-test"
        answer = json.dumps({"Username": USER, "Secret": PASSWORD})
        helper.write_text(f"#!/bin/sh\ntest $1/$(cat) = get/{REGISTRY} && echo '{answer}'\n")
        helper.chmod(0o755)
        self.cluster.env["PATH"] += f":{self.cluster.dir}"
        self.start(block("auth", f'config = "{logins}"', 'helper = "test"'))
        latest = f"{REGISTRY}/app:latest"
        self.engine.publish(latest)
        assert self.output(named(f"{REGISTRY}/app")) == latest
        logins.write_text("{}")
        assert self.output(named(latest)) == latest
        helper.write_text("#!/bin/sh\necho locked; exit 1\n")
        assert "locked" in self.refusal(named(latest))
        assert "no basic auth credentials" in self.refusal(named(latest, "auth_soft_fail = true"))

    def test_only_the_unused_images_that_the_agent_fetched_are_removed(self):
        self.start(block("gc", 'image_delay = "100ms"'))
        theirs, busy = f"{REGISTRY}/theirs:1", f"{REGISTRY}/busy:1"
        self.engine.publish(PRIVATE, theirs, busy)
        self.engine.run("pull", theirs)
        self.engine.add_image("saved:1")
        self.engine.run("save", "-o", str(self.cluster.dir / "saved.tar"), "saved:1")
        self.engine.run("rmi", "saved:1")

        assert self.output(named(theirs, AUTH, "force_pull = true")) == theirs
        running(self.agent, self.launch(boxed("exec sleep 600", AUTH, UNPLUGGED, image=busy)))
        assert self.output(named(PRIVATE, AUTH)) == PRIVATE
        copy = task(f"mkdir -p ../t/local; cp {self.cluster.dir}/saved.tar ../t/local",
                    block("lifecycle", 'hook = "prestart"'), name="u")
        assert self.output(copy, named("saved:1", 'load = "saved.tar"')) == "saved:1"
        assert "not a file in the allocation" in self.refusal(named("saved:1", 'load = "../../../../../saved.tar"'))
        self.agent.kill()
        # As the first release noted an image that it had fetched.
        self.engine.add_image("earlier:1")
        image_id = self.engine.run("inspect", "-f", "{{.Id}}", "earlier:1").strip()
        (self.agent.data_dir / f"client/drivers/docker/{image_id}-1.image").write_text(
            f'{{"id": "{image_id}", "reference": "earlier:1"}}')
        self.agent.start()
        until("its own are removed", lambda: self.engine.images() == {IMAGE, theirs, busy})
        stays("the others are kept", lambda: self.engine.images() == {IMAGE, theirs, busy})
