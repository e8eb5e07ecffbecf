"""nginx, Redis and PostgreSQL, from Debian's packages, give the same results under the oci and docker drivers."""

import socket
import urllib.request

from containers import DockerTest
from debian_images import SERVERS, SERVICE_USER, folder, push_server
from engine import PASSWORD, USER, isolate
from harness import until
from support import block, ended, events, exit_codes, forwards, running, task_state, template

setUpModule = isolate
PATH = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"
# What any container should show alike under both.
SURVEY = ("id; pwd; echo $HOME $PATH; umask; grep -E '^(Uid|Gid|Cap|Seccomp:)' /proc/1/status; cat /proc/1/comm; "
          "ls /usr/share; stat -f -c '%T %b' /dev/shm; stat -c '%n %a %u:%g %h' /tmp /bin/ls /srv")

NGINX = """user service; worker_processes 2; pid /run/nginx.pid; error_log /dev/stderr; daemon off;
events {}
http {
  access_log /dev/stdout; include /etc/nginx/mime.types; gzip on;
  server { listen 80; root /srv;
           location /local/ { alias /local/; } location /proxied { proxy_pass http://127.0.0.1/; } }
}
"""
POSTGRES = """#!/bin/sh -e
if [ ! -e "$PGDATA/PG_VERSION" ]; then
    initdb --no-sync --auth=trust --encoding=UTF8 --locale=C > /dev/null
fi
exec "$@"
"""


def fetch(port, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}",
                                                                           timeout=2) as page:
        return page.headers["Content-Type"], page.read().decode()


def ask_redis(port, command):
    with socket.create_connection(("127.0.0.1", port), timeout=2) as connection:
        connection.sendall(f"{command}\r\n".encode())
        return connection.recv(100).decode().split()


class RealImages(DockerTest):
    def setUp(self):
        super().setUp()
        self.start()
        self.engine.publish()

    def inside(self, alloc, *command, status=0):
        return self.agent.cli("alloc", "exec", "-t=false", alloc["ID"], *command, status=status)

    def restart(self, alloc):
        self.agent.cli("alloc", "restart", alloc["ID"])
        until("it has restarted", lambda: events(self.agent, alloc).count("Started:") == 2)

    def compare(self, image, inner_port, use, *lines, config=""):
        """Runs it under each driver, and returns what `use` found, which must be the same."""
        results = {}
        for port, driver in enumerate(("docker", "oci"), 8001):
            login = block("auth", f'username = "{USER}"', f'password = "{PASSWORD}"')
            job = self.launch(block("network", block('port "main"', f"static = {port}", f"to = {inner_port}")),
                              block('task "t"', f'driver = "{driver}"', 'kill_timeout = "30s"', *lines,
                                    block("resources", "cpu = 1000"),
                                    block("config", f'image = "{image}"', 'ports = ["main"]', login, config)),
                              kind="service")
            [alloc] = until("it is placed", lambda: self.agent.allocs(job))
            until("it has tried to start", lambda: task_state(self.agent, alloc).get("State", "pending") != "pending")
            self.assertIn("Started:", events(self.agent, alloc))
            running(self.agent, job)
            found = use(alloc, port)
            survey = self.inside(alloc, "sh", "-c", SURVEY)
            self.agent.cli("job", "stop", "-detach", job)
            ended(self.agent, job)
            # The end is reported before the network is taken down. A rule left behind would take the next test's calls.
            until("its port is closed", lambda: not forwards(port))
            results[driver] = (found, set(exit_codes(task_state(self.agent, alloc))), survey.splitlines())
        self.maxDiff = None
        self.assertEqual(results["oci"], results["docker"])
        found, statuses, survey = results["oci"]
        self.assertEqual(statuses, {0})
        self.assertNotIn("doc", survey)
        return found

    def test_nginx_serves_as_a_user_of_its_own_and_logs_to_the_standard_streams(self):
        image = push_server("nginx", {"etc/nginx/nginx.conf": NGINX, "srv": folder(0o750, SERVICE_USER),
                                      "srv/index.html": "welcome\n", "etc/nginx/snippets/.wh..wh..opq": ""},
                            {"Env": [PATH], "Cmd": ["nginx", "-e", "stderr"], "StopSignal": "SIGQUIT"})

        def use(alloc, port):
            pages = [until("it answers", lambda: fetch(port, "/")), fetch(port, "/proxied"),
                     fetch(port, "/local/a.txt")]
            self.inside(alloc, "nginx", "-s", "reload")
            until("it has logged", lambda: "GET /local/a.txt" in self.log_of(alloc))
            return pages, self.inside(alloc, "sh", "-c", "ps -o user | sort -u; ls -A /etc/nginx/snippets").split()

        self.assertEqual(self.compare(image, 80, use, template("local/a.txt", "rendered")), (
            [("text/html", "welcome\n"), ("text/html", "welcome\n"), ("text/plain", "rendered\n")],
            ["USER", "root", "service"]))

    def test_redis_saves_in_the_background_and_finds_its_data_after_a_restart(self):
        image = push_server("redis", {"srv": folder(0o700, SERVICE_USER)},
                            {"Env": [PATH], "User": "service", "WorkingDir": "/srv", "Volumes": {"/srv": {}},
                             "Entrypoint": ["redis-server", "--protected-mode", "no"]})

        def use(alloc, port):
            answers = [until("it answers", lambda: ask_redis(port, "SET word kept")), ask_redis(port, "BGSAVE")]
            until("it has saved", lambda: "Background saving terminated with success" in self.log_of(alloc))
            self.restart(alloc)
            return *answers, until("it has loaded", lambda: ask_redis(port, "GET word")[1:2] == ["kept"]), \
                self.inside(alloc, "sh", "-c", "touch here; redis-cli DBSIZE; stat -c %U here /alloc/data/dump.rdb")

        self.assertEqual(self.compare(image, 6379, use, config='args = ["--dir", "/alloc/data"]'),
                         (["+OK"], ["+Background", "saving", "started"], True, "1\nservice\nservice\n"))

    def test_postgresql_makes_a_database_and_runs_a_parallel_query(self):
        programs = "".join(f":/{path.relative_to(SERVERS / 'postgresql/program')}"
                           for path in SERVERS.glob("postgresql/program/usr/lib/postgresql/*/bin"))
        image = push_server("postgresql", {"srv": folder(0o700, SERVICE_USER), "usr/local/bin/entry": POSTGRES,
                                           "run/postgresql": folder(0o755, SERVICE_USER)},
                            {"Env": [PATH.replace("=", f"={programs[1:]}:"), "PGDATA=/srv/data", "PGDATABASE=postgres"],
                             "User": f"{SERVICE_USER}", "Entrypoint": ["entry"], "StopSignal": "SIGINT",
                             "Volumes": {"/srv": {}}, "Cmd": ["postgres", "-c", "jit=off", "-c", "listen_addresses=*"]})

        def use(alloc, port):
            until("it is ready, or has ended", lambda: "ready to accept" in self.log_of(alloc, "-stderr")
                  or exit_codes(task_state(self.agent, alloc)))
            self.assertIn("ready to accept", self.log_of(alloc, "-stderr"))
            with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
                connection.sendall(bytes.fromhex("0000000804d2162f"))  # May we use TLS?
                refusal = connection.recv(1)
            # Workers share memory through /dev/shm.
            return refusal, self.inside(alloc, "psql", "-Atq", "-c", """
                create table numbers as select generate_series(1, 100000) n; set parallel_setup_cost = 0;
                set min_parallel_table_scan_size = 0; select sum(n), current_user from numbers""")

        self.assertEqual(self.compare(image, 5432, use), (b"N", "5000050000|service\n"))
