"""What a container gets under the oci driver, and what it is kept from."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import tarfile
import termios
from pathlib import Path

from engine import enter_namespaces
from harness import ORCH, descendants, require, until
from oci import OciTest, entry, hard_link, layer, symlink
from support import block, ended, events, exit_codes, kill_all, mounts_below, processes_named, running, task_state

ACCOUNTS = layer(entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"),
                 entry("etc/group", "root:x:0:\nstaff:x:50:other,app\naudio:x:29:\n"))
VOLUMES = block("volumes", "enabled = true")
IDLE = "while :; do sleep 0.1; done"
# Makes the system calls that its arguments name, and prints what came of each.
PROBE = r"""
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#define TRY(name, ...) printf(#name " %s\n", syscall(SYS_##name, __VA_ARGS__) < 0 ? strerrorname_np(errno) : "ok")
int main(void)
{
    TRY(unshare, 0x10000000); TRY(keyctl, 0, -3, 0); TRY(io_uring_setup, 0, 0); TRY(personality, 0x40000);
    TRY(clone3, 0, 0); TRY(socket, AF_VSOCK, -1, 0); TRY(socket, AF_UNIX, SOCK_STREAM, 0); TRY(sysfs, 3);
}
"""


def setUpModule():
    require(os.geteuid() == 0, "the oci driver needs root")
    enter_namespaces()


def mount(kind, target, *lines):
    return block("mount", f'type = "{kind}"', f'target = "{target}"', *lines)


class Layers(OciTest):
    def test_whiteouts_links_owners_and_times_come_through(self):
        self.start()
        lower = layer(entry("gone"), entry("kept", "lower"), entry("d/gone"), entry("opaque/gone"), entry("again/gone"),
                      entry("private/", uid=7, gid=8, mode=0o2750), entry("dated/", mtime=1000), entry("dated/a"),
                      entry("now-a-file/gone"), entry("redirected/gone"))
        upper = layer(entry(".wh.gone"), entry("./.wh.d"), entry("opaque/new"), entry("opaque/.wh..wh..opq"),
                      entry(".wh.again"), entry("again/new"), entry("own", "upper", uid=70000, gid=5, mode=0o4711),
                      entry(".wh.own"), hard_link("twin", "/own"), hard_link("far", "kept"), entry("private/new"),
                      entry("tmp/new"), entry("now-a-file", "file"), entry("fifo", type=tarfile.FIFOTYPE),
                      entry("e\u0301"), entry("/absolute"), entry("fresh/.wh.never"), entry("opaque/.wh.gone"),
                      entry("empty/", pax_headers={"SCHILY.xattr.trusted.overlay.redirect": "/redirected"}))
        script = ("ls -d gone d absolute 2>&-; echo e[!a-z]*; echo opaque/* again/* empty/*;"
                  "ls -l fresh opaque 2>&1 >&- | grep never; cat far now-a-file;"
                  "echo; stat -c '%u:%g %a %h' own twin; stat -c '%u:%g %a' private tmp; stat -c %Y dated;"
                  "stat -c %F fifo")
        said = self.output(self.box(script, image=self.registry.push("a:1", lower, upper)))
        assert said.splitlines() == [
            "absolute", "e\u0301", "opaque/new again/new empty/*", "lowerfile", "70000:5 4711 2", "70000:5 4711 2",
            "7:8 2750", "0:0 1777", "1000", "fifo"], said

    def test_an_image_may_have_many_layers_and_repeat_one(self):
        self.start()
        layers = [layer(entry(f"files/{number % 100}")) for number in range(127)]
        assert self.output(self.box("ls /files | wc -l", image=self.registry.push("a:1", *layers))) == "100\n"

    def test_a_file_capability_counts_unless_new_privileges_are_forbidden(self):
        self.start()
        chown = struct.pack("<5I", 0x02000001, 1, 0, 0, 0).decode()
        capable = entry("capable/grep", Path("/bin/busybox").read_bytes(), uid=5,
                        pax_headers={"SCHILY.xattr.security.capability": chown})
        image = self.registry.push("a:1", layer(capable), config={"User": "1000"})
        script = "grep CapEff /proc/self/status; /capable/grep CapEff /proc/self/status"
        for config, gained in ("", 1), ('security_opt = ["no-new-privileges:true"]', 0):
            said = self.output(self.box(script, config, image=image))
            assert [int(each, 16) for each in said.split()[1::2]] == [0, gained]

    def test_all_that_a_container_wrote_goes_with_it_however_deep(self):
        self.start()
        self.output(self.box("for i in $(seq 300); do mkdir a-long-name-for-a-folder; cd -P a-*; done 2>&-; true"))
        until("it has gone", lambda: not self.stored("runs"))


class Commands(OciTest):
    def plain(self, image, *config, extra=""):
        return block('task "t"', 'driver = "oci"', extra,
                     block("config", f'image = "{image}"', 'network_mode = "none"', *config))

    def test_the_images_entry_point_and_command_give_way_to_the_tasks(self):
        self.start()
        image = self.registry.push("a:1", config={"Entrypoint": ["echo", "entry"], "Cmd": ["cmd"]})
        for config, said in (([], "entry cmd"), (['args = ["a b"]'], "entry a b"), (['entrypoint = ["echo"]'], ""),
                             (['command = "c"', 'args = ["a"]'], "entry c a"),
                             (['entrypoint = [""]', 'command = "echo"', 'args = ["own"]'], "own")):
            assert self.output(self.plain(image, *config)) == said + "\n"
        assert "names nothing to run" in self.refusal(self.plain(self.image))
        assert '"nothing" in the container\'s PATH' in self.refusal(self.plain(self.image, 'command = "nothing"'))

    def test_the_images_user_environment_and_folder_give_way_to_the_tasks(self):
        self.start()
        image = self.registry.push("a:1", ACCOUNTS, config={"User": "app", "WorkingDir": "/made/here",
                                                            "Env": ["A=image", "B=image", "PATH=/bin"]})
        script = "echo $(id -u) $(id -G) $HOME $(pwd) $A $B $PATH $$; echo again > /dev/stdout"
        assert self.output(self.box(script, image=image, extra=block("env", 'B = "task"'))) == (
            "1000 1001 50 /home/app /made/here image task /bin 1\nagain\n")
        for user, config, said in (("app:audio", 'work_dir = "/tmp"', "1000 29 /home/app /tmp "), ("7", "", "7 0 / "),
                                   ("root", 'group_add = ["staff", "9"]', "0 0 9 50 /root ")):
            assert self.output(self.box(script, config, image=image, extra=f'user = "{user}"')).startswith(said)
        for user, reason in ("none", 'no user "none"'), ("app:none", 'no group "none"'), (1 << 32, "too large"):
            assert reason in self.refusal(self.box("true", image=image, extra=f'user = "{user}"'))

    def test_the_images_stop_signal_gives_way_to_the_tasks(self):
        self.start()
        script = f"trap 'exit 3' USR1; trap 'exit 4' HUP; trap 'exit 5' TERM; echo ready; {IDLE}"
        image = self.registry.push("a:1", config={"StopSignal": "SIGUSR1"})
        for image, extra, status in (image, "", 3), (image, 'kill_signal = "SIGHUP"', 4), (self.image, "", 5):
            job = self.launch(self.box(script, image=image, extra=extra))
            [alloc] = running(self.agent, job)
            until("it is ready", lambda: self.log_of(alloc) == "ready\n")
            self.agent.cli("job", "stop", "-detach", job)
            ended(self.agent, job)
            assert exit_codes(task_state(self.agent, alloc)) == [status]

    def test_it_may_have_an_init_a_terminal_and_an_open_input(self):
        self.start()
        assert self.output(self.box("echo $$ $(cat /proc/1/comm); grep Seccomp: /proc/1/status", "init = true")) == (
            "2 init\nSeccomp:\t2\n")
        assert self.output(self.box("tty; echo $TERM >&2", "tty = true")).split() == ["/dev/console", "xterm"]
        script = "timeout 0.2 cat; echo $?"
        assert [self.output(self.box(script, config)) for config in ("", "interactive = true")] == ["0\n", "143\n"]

    def test_exec_runs_as_the_container_does_and_on_a_terminal_of_its_own(self):
        self.start()
        image = self.registry.push("a:1", ACCOUNTS, config={"User": "app", "WorkingDir": "/tmp", "Env": ["A=a"]})
        [alloc] = running(self.agent, self.launch(self.box("exec sleep 600", 'hostname = "box"', image=image)))
        script = "echo $(id -u) $A $(pwd) $(hostname) $(cat /proc/1/comm) $(ls /sys/class/net) $(cat); exit 3"
        assert self.execute(alloc, "sh", "-c", script, stdin="typed", status=3) == (
            "1000 a /tmp box sleep lo typed\n")
        master, slave = pty.openpty()
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 31, 101, 0, 0))
        script = "tty; stty size; read line; echo got $line; until stty size | grep 40; do sleep 0.05; done; exit 4"
        session = subprocess.Popen([ORCH, "alloc", "exec", "-t", alloc["ID"], "sh", "-c", script], stdin=slave,
                                   stdout=slave, stderr=slave, env={**self.cluster.env, "ORCH_ADDR": self.agent.url})
        os.set_blocking(master, False)
        seen = bytearray()
        for wanted, then in (b"/dev/pts/0\r\n31 101\r\n", b"hello\n"), (b"hello\r\ngot hello\r\n", b""):
            until(wanted.decode(), lambda: seen.extend(os.read(master, 4096)) or wanted in seen)
            os.write(master, then)
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 40, 101, 0, 0))
        session.send_signal(signal.SIGWINCH)
        assert session.wait(60) == 4
        os.close(master)
        os.close(slave)

    def test_a_key_that_needs_an_engine_is_refused_by_name_before_any_pull(self):
        self.start(VOLUMES, "allow_privileged = true")
        for config in ('runtime = "nvidia"', 'volume_driver = "nfs"', 'storage_opt = { size = "1G" }',
                       'network_aliases = ["a"]', 'ipv4_address = "10.0.0.2"', 'mac_address = "02:00:00:00:00:01"',
                       'pid_mode = "container:a"', 'security_opt = ["seccomp=profile.json"]',
                       block("logging", 'type = "syslog"')):
            assert f"cannot honour {config.split()[0]}" in self.refusal(self.box("true", config))
        assert "cannot honour network_mode" in self.refusal(self.box("true", network="container:a"))
        assert not self.registry.seen


class Mounts(OciTest):
    def test_an_images_volume_is_filled_from_it_and_a_named_one_is_kept(self):
        self.start(VOLUMES)
        image = self.registry.push("a:1", layer(entry("data/", uid=7, mode=0o750), entry("data/d/seed", "seed", uid=7),
                                                symlink("data/link", "d/seed")),
                                   config={"Volumes": {"/data/": {}}, "User": "7"})
        script = "stat -c '%u %a' /data; cat /data/link; echo + >> /data/d/seed; touch /tmp/a || echo ' read-only'"
        for _ in range(2):
            assert self.output(self.box(script, "readonly_rootfs = true", image=image)) == "7 750\nseed read-only\n"
        nested = self.registry.push("b:1", layer(entry("a/b/seed", "seed")), config={"Volumes": {"/a/b": {}}})
        assert self.output(self.box("cat /a/b/seed", 'volumes = ["local:/a"]', image=nested)) == "seed"
        kept = mount("volume", "/data", 'source = "kept"')
        assert [self.output(self.box(script, kept, image=image)) for _ in range(2)] == ["7 750\nseed", "7 750\nseed+\n"]
        assert self.output(self.box("ls /data", mount("volume", "/data", block("volume_options", "no_copy = true")),
                                    image=image)) == ""
        assert "not a volume's name" in self.refusal(self.box("true", mount("volume", "/data", 'source = "../a"')))

    def test_paths_are_bound_where_the_images_links_lead(self):
        shared = self.cluster.dir / "shared"
        shared.mkdir()
        self.start(client=block('host_volume "v"', f'path = "{shared}"'))
        image = self.registry.push("a:1", layer(symlink("var/run", "/run"), symlink("etc/resolv.conf", "../run/dns")))
        config = ['volumes = ["local/new:/var/run/a/b:ro", "../alloc/data:/var/run/a"]', 'dns_servers = ["10.0.0.53"]',
                  mount("tmpfs", "/scratch", block("tmpfs_options", "size = 8192")), "shm_size = 1048576"]
        script = ("echo one > /local/new/f; cat /run/a/b/f; touch /run/a/b/g || ls /alloc/data; "
                  "grep nameserver /run/dns; echo kept > /v/f; stat -f -c %b /scratch /dev/shm")
        volume = block("volume_mount", 'volume = "v"', 'destination = "/v"')
        assert self.output(block('volume "v"', 'type = "host"', 'source = "v"'),
                           self.box(script, *config, image=image, extra=volume)).split() == [
            "one", "b", "nameserver", "10.0.0.53", "2", "256"]
        assert (shared / "f").read_text() == "kept\n"

    def test_mounts_spread_only_as_the_job_says(self):
        shared = self.cluster.dir / "shared"
        shared.mkdir()
        subprocess.run(f"mount -t tmpfs a {shared} && mount --make-shared {shared}", shell=True, check=True)
        self.start(VOLUMES, 'allow_caps = ["sys_admin"]')
        for mode in "rprivate", "rslave", "rshared":
            self.output(self.box(f"mkdir /s/{mode} && mount -t tmpfs a /s/{mode}", 'cap_add = ["sys_admin"]',
                                 f'volumes = ["{shared}:/s:{mode}"]'))
        assert mounts_below(shared) == [f"{shared}/rshared"]


class Confinement(OciTest):
    def test_the_operators_consent_is_needed_as_for_docker(self):
        self.start()
        for config, setting in (("privileged = true", "allow_privileged"), ('pid_mode = "host"', "allow_privileged"),
                                ('cap_add = ["net_raw"]', "allow_caps"),
                                (f'volumes = ["{self.cluster.dir}:/a"]', "volumes.enabled"),
                                (mount("volume", "/a", 'source = "a"'), "volumes.enabled"),
                                (block("devices", 'host_path = "/dev/zero"'), "volumes.enabled")):
            said = self.refusal(self.box("true", config))
            assert setting in said and "oci plugin" in said
        for network, name in (("host", "net.core.somaxconn"), ("none", "vm.swappiness"),
                              ("none", "net/../vm/swappiness")):
            assert f"sysctl: {name} is not of a namespace" in self.refusal(
                self.box("true", f'sysctl = {{ "{name}" = "refused" }}', network=network))

    def test_system_calls_are_filtered(self):
        self.start()
        program = self.cluster.dir / "probe"
        subprocess.run(["cc", "-static", "-D_GNU_SOURCE", "-xc", "-o", program, "-"], input=PROBE, text=True,
                       check=True)
        image = self.registry.push("a:1", layer(entry("probe", program.read_bytes())))
        assert self.output(self.box("/probe", image=image)).split()[1::2] == [
            "EPERM", "EPERM", "EPERM", "ENOSYS", "ENOSYS", "ENOSYS", "ok", "ENOSYS"]
        assert "personality ok" in self.output(self.box("/probe", 'security_opt = ["seccomp=unconfined"]', image=image))

    def test_root_has_few_capabilities_and_cannot_see_or_change_the_host(self):
        self.start("allow_privileged = true")
        script = ("grep CapEff /proc/self/status; cat /proc/keys /proc/timer_list /proc/interrupts | wc -c;"
                  "ls /sys/firmware | wc -l; grep -cE ' /(sys|proc/sys|proc/bus|proc/irq) [a-z]* ro,' /proc/mounts;"
                  "ls /dev | wc -l")
        assert self.output(self.box(script)).split() == ["CapEff:", "00000000a80405fb", "0", "0", "4", "14"]
        # Not in a pipeline, whose ends the shell holds for a moment, nor last, which would make ls the first process.
        assert self.output(self.box("ls /proc/1/fd; true")).split() == ["0", "1", "2"]
        _, capabilities, shown, _, read_only, devices = self.output(self.box(script, "privileged = true")).split()
        assert int(capabilities, 16) >> 21 & 1 and int(shown) > 0 and read_only == "0" and int(devices) > 14
        assert self.output(self.box("grep CapBnd /proc/self/status", 'cap_drop = ["all"]', 'cap_add = ["kill"]')) == (
            "CapBnd:\t0000000000000020\n")

    def test_a_link_by_way_of_proc_leads_no_exec_to_the_hosts_files(self):
        self.start("allow_privileged = true")
        (self.cluster.dir / "passwd").write_text("root:x:0:0::/of-the-host:/bin/sh\n")
        host = f"/proc/{os.getpid()}/root{self.cluster.dir}"
        job = self.launch(self.box("exec sleep 600", 'pid_mode = "host"', 'work_dir = "/work"'))
        [alloc] = running(self.agent, job)
        self.execute(alloc, "ln", "-s", f"{host}/passwd", "/etc/passwd", status=0)
        assert self.execute(alloc, "sh", "-c", "echo $HOME") == "/\n"
        self.execute(alloc, "sh", "-c", f"rmdir /work && ln -s {host} /work", status=0)
        assert "cannot enter the work_dir" in self.execute(alloc, "cat", "passwd")

    def test_its_input_is_its_own_null_device_and_not_the_hosts(self):
        self.start()
        assert self.output(self.box("test /proc/self/fd/0 -ef /dev/null && echo own")) == "own\n"

    def test_it_is_confined_without_pivot_root_too(self):
        self.start("no_pivot_root = true")
        [alloc] = running(self.agent, self.launch(self.box("touch /mark; exec sleep 600")))
        look = f"ls -d /mark {self.cluster.dir} /proc/1/root/{self.cluster.dir} 2>&-"
        until("it sees only its own", lambda: self.execute(alloc, "sh", "-c", look) == "/mark\n")

    def test_the_launchers_file_is_on_a_read_only_mount(self):
        self.start()
        running(self.agent, self.launch(self.box("exec sleep 600")))
        [launcher] = processes_named("orch-oci-l")
        assert os.statvfs(f"/proc/{launcher}/exe").f_flag & os.ST_RDONLY

    def check_devices(self):
        """With a second node for the host's /dev/kmsg, which is only opened."""
        self.start(VOLUMES)
        script = ("mknod /made c 1 11; for each in /made /given; do (: < $each) 2>&- && echo reads; "
                  "(: > $each) 2>&- && echo writes; done; head -c 1 /dev/zero | wc -c")
        given = block("devices", 'host_path = "/dev/kmsg"', 'container_path = "/given"', 'cgroup_permissions = "w"')
        assert self.output(self.box(script.replace(" /given", ""))) == "1\n"
        assert self.output(self.box(script, given)) == "writes\nwrites\n1\n"

    def test_a_device_that_it_was_not_given_cannot_be_opened(self):
        self.check_devices()

    def test_nor_where_only_version_2_has_rules_for_devices(self):
        self.cluster.launcher = ["unshare", "-m", "sh", "-c", 'umount /sys/fs/cgroup/devices 2>&-; exec "$@"', "-"]
        self.check_devices()


class Limits(OciTest):
    def test_limits_hold_and_show_in_the_container(self):
        self.start()
        config = ['ulimit = { nofile = "100:200" }', "pids_limit = 20", "cpu_hard_limit = true", "oom_score_adj = 7",
                  'sysctl = { "net.core.somaxconn" = "77" }', 'cpuset_cpus = "0"', "memory_hard_limit = 40"]
        script = ("ulimit -n; ulimit -Hn; nproc; cat /proc/self/oom_score_adj /proc/sys/net/core/somaxconn;"
                  "cd /sys/fs/cgroup; cat pids.max pids/pids.max memory.max memory/memory.limit_in_bytes cpu.max "
                  "cpu/cpu.cfs_quota_us 2>&-; true")
        seen = self.output(self.box(script, *config)).split()
        assert seen[:7] == ["100", "200", "1", "7", "77", "21", str(40 << 20)] and 1000 <= int(seen[7]) < 100000

    def test_usage_is_measured_and_a_kill_for_memory_is_reported(self):
        self.start()
        [alloc] = running(self.agent, self.launch(self.box("exec sleep 600")))
        usage = self.agent.api(f"/v1/client/allocation/{alloc['ID']}/stats")["ResourceUsage"]
        assert 0 < usage["MemoryStats"]["Usage"] < 32 << 20
        said = self.refusal(self.box("exec dd if=/dev/zero of=/dev/null bs=100M count=1"))
        assert "Exit Code: 137" in said and "OOM" in said


class Recovery(OciTest):
    def test_it_outlives_the_agent_and_starts_afresh_once_all_its_processes_have_died(self):
        self.start()
        retry = block("restart", "attempts = 1", 'delay = "0s"')
        script = "ls /mark 2>&-; touch /mark; echo up; exec sleep 600"
        [alloc] = running(self.agent, self.launch(self.box(script, extra=retry)))
        until("it has written", lambda: self.log_of(alloc) == "up\n")
        self.registry.hook = lambda request: request.answer(500)
        self.agent.kill()
        self.agent.start()
        until("exec finds it", lambda: self.execute(alloc, "ls", "/mark") == "/mark\n")
        assert not mounts_below(self.store) and "Restarting" not in events(self.agent, alloc)
        [run], doomed = self.stored("runs"), descendants()
        self.agent.kill()
        kill_all(doomed)
        self.agent.start()
        until("it runs again", lambda: self.log_of(alloc) == "up\nup\n" and run not in self.stored("runs"))

    def test_it_keeps_the_rules_for_drivers(self):
        def config(script):
            return json.dumps({"image": self.image, "command": "sh", "args": ["-c", script]})
        said = self.cluster.cli("plugin", "check", Path(ORCH).parents[1] / "lib/orch/plugins/oci.so", "-task",
                                config("trap exit TERM; sleep 600 & wait"), "-exiting", config("exit 3"),
                                "-exit-code", "3", timeout=400)
        assert ", 0 broken, 0 skipped" in said, said
