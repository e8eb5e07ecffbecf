/* Writes a joined machine's configuration, and starts its agent: as the package's service, or else by itself. */
#include "cmd/orch/cluster_commands/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/net.h"
#include "cmd/orch/cli/machine_settings.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"

#define LONGEST_START MINUTE
enum {
    POLL_US = 50000
};

static Error *check_unused(const Machine *machine)
{
    const char *data_dir = machine->config->data_dir;
    AUTO_FREE char *log = xasprintf("%s/server/raft", data_dir);
    if (access(machine->config_file, F_OK) == 0)
        return error_new(
            ERROR_CONFLICT,
            "this machine is in a cluster already, as %s says. To add another machine, run `orch cluster join` "
            "there. To begin anew here, stop the agent, and remove that file and %s",
            machine->config_file, data_dir);
    if (access(log, F_OK) == 0)
        return error_new(ERROR_CONFLICT,
                         "%s holds a cluster of its own. Save what you need with `orch operator snapshot save`, stop "
                         "the agent, and remove that folder",
                         data_dir);
    return NULL;
}

/* Found only when the agent starts, a port that is taken would leave the machine half set up. */
static Error *check_ports(const Machine *machine)
{
    const AgentConfig *config = machine->config;
    const int64_t ports[] = {config->http.port, config->rpc.port, config->raft.port};
    for (size_t at = 0; at < (machine->is_server ? COUNT_OF(ports) : 1); at++) {
        SocketAddress address;
        AUTO_CLOSE int fd = -1;
        TRY(address_resolve("0.0.0.0", (int)ports[at], &address));
        TRY_WRAP(socket_listen(&address, &fd), "first stop any agent that runs on this machine");
    }
    return NULL;
}

static void set_path(char **setting, const char *folder, const char *name)
{
    free(*setting);
    *setting = xasprintf("%s/%s", folder, name);
}

Error *machine_prepare(const Cli *cli, bool is_server, Machine *machine)
{
    const char *config_dir = machine_config_dir();
    /* It sorts last, and so overrides the package's file. */
    *machine =
        (Machine){config_new(false), xstrdup(cli_text(cli, "advertise")), xasprintf("%s/zz-cluster.json", config_dir),
                  is_server, .runs_tasks = !is_server || !cli_text(cli, "client") || cli_switch(cli, "client")};
    AgentConfig *config = machine->config;
    TRY_WRAP(folder_make(config_dir, 0755), "run this as root");
    TRY(config_read_path(config, config_dir));
    AUTO_FREE char *data_dir = xstrdup(text_or(cli_text(cli, "data-dir"), text_or(config->data_dir, "/var/lib/orch")));
    if (data_dir[0] != '/' || config_dir[0] != '/')
        return cli_misuse(cli, "-data-dir and ORCH_CONFIG_DIR must be absolute paths");
    text_set(&config->data_dir, data_dir);
    TRY(check_unused(machine));
    TRY(check_ports(machine));
    AUTO_FREE char *keys = xasprintf("%s/tls", data_dir);
    TRY_WRAP(folder_make(data_dir, 0711), "run this as root");
    TRY(folder_make(keys, 0700));
    set_path(&config->tls.ca_file, config_dir, "ca.pem");
    set_path(&config->tls.cert_file, keys, "agent.pem");
    set_path(&config->tls.ca_key_file, keys, "ca-key.pem");
    return NULL;
}

void machine_free(Machine *machine)
{
    config_free(machine->config);
    free(machine->host);
    free(machine->config_file);
    strings_free(&machine->servers);
}

Error *machine_write_file(const char *path, const char *text, bool is_secret)
{
    return file_replace(path, text, strlen(text), is_secret ? 0600 : 0644, WRITE_DURABLE);
}

static Error *write_config(const Machine *machine)
{
    const AgentConfig *config = machine->config;
    const TlsConfig *tls = &config->tls;
    const char *host = machine->host;
    AUTO_JSON json_t *servers = json_array(), *none = json_array();
    VEC_EACH (server, &machine->servers)
        json_array_append_new(servers, json_string(server));
    AUTO_JSON json_t *json = json_pack(
        "{ss ss ss s{ss ss ss} s{sb} s{sb sb sb sb sb ss ss ss ss* ss} s{sb si s{sO}} s{sb sO}}", "region",
        config->region, "data_dir", config->data_dir, "bind_addr", strchr(host, ':') ? "::" : "0.0.0.0", "advertise",
        "http", host, "rpc", host, "serf", host, "acl", "enabled", true, "tls", "http", true, "rpc", true,
        "verify_server_hostname", true, "verify_https_client", false, "renew", true, "ca_file", tls->ca_file,
        "cert_file", tls->cert_file, "key_file", tls->cert_file, "ca_key_file",
        machine->is_server ? tls->ca_key_file : NULL, "certificate_ttl", duration_format(tls->certificate_ttl_ns).text,
        "server", "enabled", machine->is_server, "bootstrap_expect", machine->is_server && !machine->servers.count,
        "server_join", "retry_join", machine->is_server ? servers : none, "client", "enabled", machine->runs_tasks,
        "servers", machine->is_server ? none : servers);
    AUTO_FREE char *text = json ? json_dumps(json, JSON_INDENT(2)) : NULL;
    return text ? machine_write_file(machine->config_file, text, false)
                : error_new(ERROR_INVALID, "the folders and the address must be UTF-8");
}

static bool has_service(void)
{
    return !getenv("ORCH_CONFIG_DIR") && access("/run/systemd/system", F_OK) == 0 &&
           (access("/lib/systemd/system/orch.service", F_OK) == 0 ||
            access("/etc/systemd/system/orch.service", F_OK) == 0);
}

static Error *run_systemctl(char *verb)
{
    pid_t pid;
    int status, failure = posix_spawnp(&pid, "systemctl", NULL, NULL,
                                       (char *[]){"systemctl", "--quiet", verb, "orch", NULL}, environ);
    if (failure || waitpid(pid, &status, 0) < 0)
        return error_system(failure ?: errno, "cannot run systemctl");
    return status ? error_new(ERROR_FAILED, "`systemctl %s orch` has failed", verb) : NULL;
}

static Error *spawn_agent(const Machine *machine)
{
    AUTO_FREE char *log = xasprintf("%s/agent.log", machine->config->data_dir),
                   *program = realpath("/proc/self/exe", NULL);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_APPEND, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid;
    int failure =
        program ? posix_spawn(&pid, program, &actions, &attributes,
                              (char *[]){program, "agent", "-config", (char *)machine_config_dir(), NULL}, environ)
                : ENOENT;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure)
        return error_system(failure, "cannot start the agent");
    say("The agent runs as process %d, and logs to %s.", pid, log);
    say("There is no orch.service here, so after a reboot start it with: orch agent -config %s", machine_config_dir());
    return NULL;
}

void cli_pin(Cli *cli, const char *address)
{
    cli->is_pinned = true;
    string_map_free(&cli->settings);
    text_set(&cli->address, address);
    text_set(&cli->region, NULL);
    http_client_free(TAKE(cli->http));
}

Error *machine_start(Cli *cli, const Machine *machine, const char *token)
{
    AUTO_FREE char *address = xasprintf("https://127.0.0.1:%d", (int)machine->config->http.port);
    cli_pin(cli, address);
    string_map_set(&cli->settings, "ADDR", address);
    string_map_set(&cli->settings, "CACERT", machine->config->tls.ca_file);
    if (token)
        string_map_set(&cli->settings, "TOKEN", token);
    TRY(machine_settings_write(&cli->settings));
    TRY(write_config(machine));
    if (!has_service())
        return spawn_agent(machine);
    TRY(run_systemctl("enable"));
    return run_systemctl("restart");
}

Error *machine_await(Cli *cli, const Machine *machine)
{
    for (int64_t end_ns = clock_monotonic_ns() + LONGEST_START;; usleep(POLL_US)) {
        AUTO_JSON json_t *answer = NULL;
        AUTO_ERROR Error *error = remote_get(cli, &answer, "/v1/agent/health");
        if (!error)
            return NULL;
        bool has_ended = waitpid(-1, NULL, WNOHANG) > 0;
        if (has_ended || clock_monotonic_ns() > end_ns)
            return error_new(ERROR_FAILED, "this machine is set up, but its agent %s; see %s%s",
                             has_ended ? "has ended" : "is not yet in the cluster",
                             has_service() ? "journalctl -u orch" : machine->config->data_dir,
                             has_service() ? "" : "/agent.log");
    }
}
