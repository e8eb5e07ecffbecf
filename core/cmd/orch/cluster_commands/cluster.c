/* The commands that make a secured cluster, and add and remove its machines. */
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/net.h"
#include "cmd/orch/cli/find.h"
#include "cmd/orch/cli/machine_settings.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cluster_commands/join_token.h"
#include "cmd/orch/cluster_commands/machine.h"
#include "net/tls/certificate.h"
#include "server/enrolment.h"

#define JOIN_POLICY "join-client"
enum {
    AUTHORITY_DAYS = 3650,
    API_PORT = 4646,
    JOIN_TIMEOUT_MS = 30000,
};

static Error *print_join_command(Cli *cli, bool is_for_server, const char *ttl)
{
    AUTO_JSON json_t *authority = NULL, *made = NULL;
    TRY(remote_get(cli, &authority, "/v1/cluster/authority"));
    if (!is_for_server)
        TRY(remote_put(cli,
                       BODY("{ss ss ss}", "Name", JOIN_POLICY, "Description", "For join tokens", "Rules",
                            "operator { capabilities = [\"join-client\"] }"),
                       NULL, "/v1/acl/policy/" JOIN_POLICY));
    /* A server is trusted with everything, so its join token may as well be. */
    TRY(remote_put(cli,
                   BODY("{ss ss so ss}", "Name", is_for_server ? "join a server" : "join a client", "Type",
                        is_for_server ? "management" : "client", "Policies",
                        is_for_server ? json_array() : json_pack("[s]", JOIN_POLICY), "ExpirationTTL", ttl),
                   &made, "/v1/acl/token"));
    JoinToken token = {.is_for_server = is_for_server};
    join_token_pin(&token, get_text(authority, "Authority"));
    if (!id_parse(get_text(made, "SecretID"), &token.secret))
        return error_new(ERROR_FAILED, "the server gave no secret for the token");
    AUTO_FREE char *text = join_token_format(&token);
    say("orch cluster join %s %s", get_text(authority, "Address"), text);
    return NULL;
}

static Error *token(Cli *cli)
{
    bool is_for_server = cli_switch(cli, "server");
    return print_join_command(cli, is_for_server, text_or(cli_text(cli, "ttl"), is_for_server ? "1h" : "24h"));
}

static Error *make_authority(const TlsConfig *tls)
{
    AUTO_ORDER CertificateOrder order = {.lifetime_s = (int64_t)AUTHORITY_DAYS * DAY_S};
    AUTO_FREE char *name = xasprintf("orch cluster CA %.8s", ID_TEXT(id_new()));
    string_map_set(&order.subject, GNUTLS_OID_X520_COMMON_NAME, name);
    AUTO_PEM Pem certificate = {0}, key = {0};
    TRY(certificate_make(&order, &certificate, &key));
    TRY(file_replace(tls->ca_key_file, key.datum.data, key.datum.size, 0600, WRITE_DURABLE));
    return file_replace(tls->ca_file, certificate.datum.data, certificate.datum.size, 0644, WRITE_DURABLE);
}

static Error *init(Cli *cli)
{
    AUTO_MACHINE Machine machine = {0};
    TRY(machine_prepare(cli, true, &machine));
    if (!machine.host) {
        machine.host = xstrdup("{{ GetPrivateIP }}");
        TRY_WRAP(address_template_expand(&machine.host), "name this machine's address with -advertise");
    }
    AUTO_BUF Buf pem = {0};
    TRY(make_authority(&machine.config->tls));
    TRY(enrolment_issue(machine.config, (Id){0}, machine.host, &pem));
    TRY(machine_write_file(machine.config->tls.cert_file, buf_text(&pem), true));

    /* The secret is on disk before it is in force, and the first token is made as soon as the agent can. */
    IdText secret = id_format(id_new());
    TRY(machine_start(cli, &machine, secret.text));
    TRY(machine_await(cli, &machine));
    string_map_remove(&cli->settings, "TOKEN");
    TRY(remote_put(cli, BODY("{ss}", "BootstrapSecret", secret.text), NULL, "/v1/acl/bootstrap"));
    string_map_set(&cli->settings, "TOKEN", secret.text);
    say("This machine is the first server of a new cluster. Root's commands here need no further set-up.");
    say("To add a client within a day, run this on it. For a further server, see \"orch cluster token -server\".");
    return print_join_command(cli, false, "24h");
}

/* The address of this machine from which it reaches that one. No packet is sent. */
static Error *find_own_address(const char *address, char **own)
{
    AUTO_FREE char *host = NULL;
    int port;
    SocketAddress remote, local;
    TRY(address_split(address, &host, &port));
    TRY(address_resolve(host, port, &remote));
    AUTO_CLOSE int fd = socket(remote.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, &remote.any, sizeof remote) != 0 ||
        getsockname(fd, &local.any, &(socklen_t){sizeof local}) != 0)
        return error_new(ERROR_UNAVAILABLE, "this machine has no route to %s", address);
    *own = xstrdup(address_ip(&local).text);
    return NULL;
}

/* No secret is sent until the other end has shown that it is a server of the pinned authority. */
static Error *trust_cluster(Cli *cli, const char *address, const JoinToken *token, Machine *machine)
{
    AUTO_FREE char *url = xasprintf("https://%s", address);
    AUTO_JSON json_t *said = NULL;
    cli->timeout_ms = JOIN_TIMEOUT_MS;
    cli_pin(cli, url);
    string_map_set(&cli->settings, "SKIP_VERIFY", "true");
    AUTO_ERROR Error *error = remote_get(cli, &said, "/v1/cluster/authority");
    if (error) /* The advice on its second line is about flags that have no effect here. */
        return error_new(error->code,
                         "%.*s\nGive the address that `orch cluster token` prints on a server, and let this machine "
                         "reach that port.",
                         (int)strcspn(error->message, "\n"), error->message);
    JoinToken found;
    join_token_pin(&found, get_text(said, "Authority"));
    if (!text_equal(found.digest, token->digest))
        return error_new(ERROR_DENIED, "what answers at %s is not the cluster that this token is for", address);
    TRY(machine_write_file(machine->config->tls.ca_file, get_text(said, "Authority"), false));
    const char *region = get_text(said, "Region");
    if (!*region || strpbrk(region, "/:@?#"))
        return error_new(ERROR_DENIED, "what answers at %s names no region", address);
    text_set(&machine->config->region, region);
    AUTO_FREE char *name = xasprintf("server.%s.nomad", region);
    /* Only the leader can see for itself which address a client's certificate is to be for. */
    AUTO_FREE char *leader_url = xasprintf("https://%s", get_text(said, "Address"));
    cli_pin(cli, token->is_for_server ? url : leader_url);
    string_map_set(&cli->settings, "CACERT", machine->config->tls.ca_file);
    string_map_set(&cli->settings, "TLS_SERVER_NAME", name);
    string_map_set(&cli->settings, "TOKEN", ID_TEXT(token->secret));
    return NULL;
}

static Error *join(Cli *cli)
{
    JoinToken token;
    AUTO_MACHINE Machine machine = {0};
    AUTO_JSON json_t *given = NULL, *for_root = NULL;
    AUTO_BUF Buf typed = {0};
    if (text_equal(cli_argument(cli, 1), "-"))
        TRY(cli_read_input("-", &typed));
    TRY(join_token_parse(typed.size ? buf_text(&typed) : cli_argument(cli, 1), &token));
    TRY(machine_prepare(cli, token.is_for_server, &machine));
    AUTO_FREE char *address =
        address_with_port(text_after(cli_argument(cli, 0), "https://") ?: cli_argument(cli, 0), API_PORT);
    if (!machine.host)
        TRY(find_own_address(address, &machine.host));
    TRY(trust_cluster(cli, address, &token, &machine));
    const char *role = token.is_for_server ? "server" : "client";
    TRY_WRAP(remote_put(cli, NULL, &given, "/v1/cluster/join/%s?host=%s", role, machine.host),
             "cannot join; `orch cluster token` on a server makes a new token");

    TlsConfig *tls = &machine.config->tls;
    tls->certificate_ttl_ns = get_int(given, "CertificateTTL");
    JSON_EACH (server, get(given, "Servers"))
        strings_add(&machine.servers, text_or_empty(json_string_value(server)));
    TRY(machine_write_file(tls->cert_file, get_text(given, "CertificateAndKey"), true));
    if (token.is_for_server) {
        AUTO_FREE char *name = xasprintf("root on %s", machine.host);
        TRY(machine_write_file(tls->ca_key_file, get_text(given, "AuthorityKey"), true));
        TRY(remote_put(cli, BODY("{ss ss}", "Name", name, "Type", "management"), &for_root, "/v1/acl/token"));
    }
    TRY(machine_start(cli, &machine, for_root ? get_text(for_root, "SecretID") : NULL));
    TRY(machine_await(cli, &machine));
    say("This machine has joined the cluster as a %s.", role);
    return NULL;
}

static Error *remove_node(Cli *cli)
{
    AUTO_JSON json_t *node = NULL;
    TRY(find_node(cli, cli_argument(cli, 0), &node));
    TRY(remote_put(cli, NULL, NULL, "/v1/node/%s/remove", get_text(node, "ID")));
    say("Node %s is removed, and the servers refuse its certificate. Stop its agent and its tasks.",
        get_text(node, "Name"));
    return NULL;
}

const Command cluster_commands[] = {
    {.name = "cluster", .summary = "Make a secured cluster, and add and remove its machines"},
    {"cluster init", "", "Make this machine the first server of a secured cluster",
     "It makes a certificate authority, turns on TLS and ACLs in /etc/orch.d or ORCH_CONFIG_DIR, starts the agent, and "
     "prints "
     "the command by which a client joins.",
     FLAGS(MACHINE_FLAGS), .run = init, .offline = true},
    {"cluster token", "", "Print the command by which a machine joins",
     "Any number of machines can use it until it expires. \"acl token delete\" ends it sooner.",
     FLAGS(SWITCH("server", "For a further server. Whoever has that token can do anything."),
           TEXT("ttl", "DURATION", "How long it lasts; else 24h, or for a server 1h.")),
     .run = token},
    {"cluster join", "ADDRESS TOKEN", "Make this machine a client or a further server",
     "ADDRESS is a server's. The token says which of the two this machine becomes; with - it is read from standard "
     "input.",
     FLAGS(MACHINE_FLAGS), .run = join, .offline = true},
    {"cluster remove", "NODE", "Remove a client, and shut it out",
     "Its allocations are replaced as lost ones are, so drain it first if it still works.", .run = remove_node},
    {0},
};
