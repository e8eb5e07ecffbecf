/* The commands about this program itself: agent and version. */
#include <unistd.h>

#include "cmd/orch/agent/agent.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cluster_commands/config.h"

static Error *apply_flags(const Cli *cli, AgentConfig *config)
{
    const struct {
        const char *flag;
        char **setting;
    } texts[] = {
        {"data-dir", &config->data_dir},
        {"plugin-dir", &config->plugin_dir},
        {"bind", &config->bind_addr},
        {"node", &config->name},
        {"dc", &config->datacenter},
        {"region", &config->region},
        {"log-level", &config->log_level},
        {"node-class", &config->client.node_class},
        {"node-pool", &config->client.node_pool},
        {"network-interface", &config->client.network_interface},
        {"alloc-dir", &config->client.alloc_dir},
        {"state-dir", &config->client.state_dir},
    };
    for (size_t at = 0; at < COUNT_OF(texts); at++) {
        const char *value = cli_text(cli, texts[at].flag);
        /* A folder in a file must be absolute, but here it is clear what a relative one means. */
        bool relative = text_ends_with(texts[at].flag, "-dir") && !text_is_empty(value) && value[0] != '/';
        AUTO_FREE char *here = relative ? get_current_dir_name() : NULL;
        AUTO_FREE char *absolute = here ? xasprintf("%s/%s", here, value) : NULL;
        if (value)
            text_set(texts[at].setting, absolute ? absolute : value);
    }
    if (cli_text(cli, "server"))
        config->server.enabled = cli_switch(cli, "server");
    if (cli_text(cli, "client"))
        config->client.enabled = cli_switch(cli, "client");
    if (cli_text(cli, "insecure"))
        config->insecure = cli_switch(cli, "insecure");
    if (cli_text(cli, "log-json"))
        config->log_json = cli_switch(cli, "log-json");
    config->server.bootstrap_expect = cli_number(cli, "bootstrap-expect", config->server.bootstrap_expect);
    if (cli_text(cli, "servers")) {
        strings_free(&config->client.servers);
        config->client.servers = strings_split(cli_text(cli, "servers"), ',');
    }
    VEC_EACH (flag, &cli->flags)
        if (text_equal(flag.key, "retry-join") || text_equal(flag.key, "join"))
            strings_add(&config->server.join.retry_join, flag.value);
    return cli_add_pairs(cli, "meta", &config->client.meta);
}

/* These flags are keys of the configuration, and are checked as such. */
static Error *apply_setting_flags(const Cli *cli, AgentConfig *config)
{
    static const struct {
        const char *flag, *block, *key;
    } settings[] = {
        {"acl-enabled", "acl", "enabled"},
        {"retry-interval", "server", "retry_interval"},
        {"retry-max", "server", "retry_max"},
        {"network-speed", "client", "network_speed"},
        {"preferred-address-family", "client", "preferred_address_family"},
        {"host-volumes-dir", "client", "host_volumes_dir"},
        {"vault-enabled", "vault", "enabled"},
        {"vault-address", "vault", "address"},
        {"vault-create-from-role", "vault", "create_from_role"},
        {"vault-ca-file", "vault", "ca_file"},
        {"vault-ca-path", "vault", "ca_path"},
        {"vault-cert-file", "vault", "cert_file"},
        {"vault-key-file", "vault", "key_file"},
        {"vault-tls-server-name", "vault", "tls_server_name"},
        {"vault-tls-skip-verify", "vault", "tls_skip_verify"},
    };
    for (size_t at = 0; at < COUNT_OF(settings); at++) {
        const char *value = cli_text(cli, settings[at].flag);
        if (!value)
            continue;
        AUTO_BUF Buf text = {0};
        buf_printf(&text, "{\"%s\": {\"%s\": ", settings[at].block, settings[at].key);
        json_write_string(&(JsonWriter){.out = &text}, value);
        buf_add_text(&text, "}}");
        AUTO_FREE char *name = xasprintf("-%s", settings[at].flag);
        TRY(config_read_text(config, name, text.data, text.size));
    }
    return NULL;
}

static Error *read_config(void *cli, AgentConfig **config)
{
    *config = config_new(cli_switch(cli, "dev"));
    AUTO_STRINGS Strings paths = cli_texts(cli, "config");
    VEC_EACH (path, &paths)
        TRY(config_read_path(*config, path));
    TRY(apply_setting_flags(cli, *config));
    return apply_flags(cli, *config);
}

static Error *agent(Cli *cli)
{
    if (!cli_switch(cli, "validate"))
        return agent_run((ConfigSource){read_config, cli});
    AUTO_CONFIG AgentConfig *config = NULL;
    TRY(read_config(cli, &config));
    if (config->dev && text_is_empty(config->data_dir))
        text_set(&config->data_dir, "/nonexistent"); /* A real start would make a temporary folder. */
    VEC_EACH (warning, &config->warnings)
        print_warning(warning);
    return config_check_whole(cli, config);
}

static Error *version(Cli *cli)
{
    if (cli_switch(cli, "json")) {
        AUTO_JSON json_t *json = json_pack("{ss}", "Version", ORCH_VERSION);
        return print_json(json);
    }
    say("orch v" ORCH_VERSION);
    return NULL;
}

const Command agent_commands[] = {
    {"agent", NULL, "Run a server, a client or both",
     "A server keeps the cluster's state and schedules its work, and a client runs tasks. Flags override the "
     "configuration files. The agent stops on SIGINT or SIGTERM; its tasks run on, and it takes them up again when it "
     "next starts. On SIGHUP it reads its configuration again, and reloads its plugins and certificates.",
     FLAGS(
         SWITCH("dev",
                "Be both, with raw_exec on, in a temporary folder. On stopping, end the tasks and remove the folder."),
         SWITCH("server", "Be a server."), SWITCH("client", "Be a client."),
         TEXT("config", "PATH",
              "Read a .conf, .hcl or .json file, or a folder of them. Later ones override earlier ones."),
         TEXT("data-dir", "FOLDER", "Where the agent keeps its state."),
         TEXT("plugin-dir", "FOLDER", "Where plugins that are not bundled are found."),
         TEXT("bind", "ADDRESS", "The address to listen on. The default is 127.0.0.1."), INSECURE_FLAG,
         SWITCH("validate", "Check the files and flags as \"config validate\" does, and start nothing."),
         TEXT("node", "NAME", "The agent's name. The default is the host's."),
         TEXT("dc", "NAME", "Its datacenter. The default is dc1."),
         TEXT("region", "NAME", "Its region. The default is global."),
         TEXT("log-level", "LEVEL", "trace, debug, info, warn, error or off."), SWITCH("log-json", "Log in JSON."),
         NUMBER("bootstrap-expect", "COUNT", "For a server: how many servers the cluster has."),
         TEXT("retry-join", "HOST[:PORT]", "For a server: another server, and its Raft port. It may be repeated."),
         TEXT("join", "HOST[:PORT]", "The same as -retry-join."),
         TEXT("retry-interval", "DURATION", "The pause between attempts to join."),
         NUMBER("retry-max", "COUNT", "How many attempts to make. With 0, the default, there is no limit."),
         SWITCH("acl-enabled", "Turn ACLs on."), TEXT("servers", "HOST[:PORT],...", "For a client: its servers."),
         TEXT("node-class", "NAME", "For a client: its class."), TEXT("node-pool", "NAME", "For a client: its pool."),
         TEXT("meta", "KEY=VALUE", "For a client: metadata. It may be repeated."),
         TEXT("network-interface", "NAME", "For a client: the interface whose address its tasks use."),
         TEXT("alloc-dir", "FOLDER", "For a client: where allocations' files go."),
         TEXT("state-dir", "FOLDER", "For a client: where its own state goes."),
         TEXT("host-volumes-dir", "FOLDER", "For a client: where the volumes that it creates go."),
         NUMBER("network-speed", "MBITS", "For a client: the speed of its network."),
         TEXT("preferred-address-family", "FAMILY", "For a client: ipv4 or ipv6."),
         SWITCH("vault-enabled", "Let tasks use Vault. This and the following set the keys of the vault block."),
         TEXT("vault-address", "URL", "Where Vault is."), TEXT("vault-create-from-role", "ROLE", "The default role."),
         TEXT("vault-ca-file", "FILE", "The authority of Vault's certificate."),
         TEXT("vault-ca-path", "FOLDER", "A folder of such authorities."),
         TEXT("vault-cert-file", "FILE", "The certificate to show to Vault."),
         TEXT("vault-key-file", "FILE", "Its key."),
         TEXT("vault-tls-server-name", "NAME", "The name that Vault's certificate must have."),
         SWITCH("vault-tls-skip-verify", "Trust any certificate of Vault's.")),
     .run = agent, .offline = true},
    {"version", NULL, "Print the version", NULL, FLAGS(JSON_FLAG), .run = version, .offline = true},
    {0},
};
