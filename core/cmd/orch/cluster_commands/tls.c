/* Makes and shows the certificates of a cluster. */
#include <unistd.h>

#include "base/data/id.h"
#include "base/os/file.h"
#include "cmd/orch/cli/get.h"
#include "cmd/orch/cli/print.h"
#include "net/tls/certificate.h"

enum {
    MOST_DAYS = 36500
};

static Error *read_days(const Cli *cli, int64_t otherwise, int64_t *lifetime_s)
{
    int64_t days = cli_number(cli, "days", otherwise);
    *lifetime_s = MIN(MAX(days, 0), MOST_DAYS) * DAY_S;
    return days >= 1 && days <= MOST_DAYS ? NULL : cli_misuse(cli, "-days must be from 1 to %d", MOST_DAYS);
}

/* A domain and a region become parts of a file's name. */
static Error *read_label(const Cli *cli, const char *flag, const char *otherwise, const char **label)
{
    *label = text_or(cli_text(cli, flag), otherwise);
    if ((*label)[strspn(*label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.")])
        return cli_misuse(cli, "-%s may have only letters, digits, dots, - and _", flag);
    return NULL;
}

static Error *make_files(const CertificateOrder *order, const char *stem)
{
    AUTO_FREE char *path = xasprintf("%s.pem", stem), *key_path = xasprintf("%s-key.pem", stem);
    const char *taken = !access(path, F_OK) ? path : !access(key_path, F_OK) ? key_path : NULL;
    if (taken)
        return error_new(ERROR_CONFLICT, "%s already exists; move it away first", taken);
    AUTO_PEM Pem certificate = {0}, key = {0};
    TRY(certificate_make(order, &certificate, &key));
    TRY(file_replace(key_path, key.datum.data, key.datum.size, 0600, WRITE_DURABLE));
    TRY(file_replace(path, certificate.datum.data, certificate.datum.size, 0644, WRITE_DURABLE));
    say("The certificate is in %s", path);
    say("Its key is in %s", key_path);
    return NULL;
}

static Error *ca_create(Cli *cli)
{
    static const StringPair parts[] = {
        {"country", GNUTLS_OID_X520_COUNTRY_NAME},
        {"province", GNUTLS_OID_X520_STATE_OR_PROVINCE_NAME},
        {"locality", GNUTLS_OID_X520_LOCALITY_NAME},
        {"street-address", "2.5.4.9"},
        {"postal-code", GNUTLS_OID_X520_POSTALCODE},
        {"organization", GNUTLS_OID_X520_ORGANIZATION_NAME},
        {"organizational-unit", GNUTLS_OID_X520_ORGANIZATIONAL_UNIT_NAME},
    };
    AUTO_ORDER CertificateOrder order = {.names = cli_texts(cli, "additional-domain")};
    const char *domain;
    TRY(read_label(cli, "domain", "nomad", &domain));
    TRY(read_days(cli, 1825, &order.lifetime_s));
    if (cli_switch(cli, "name-constraint")) {
        const char *const always[] = {domain, "nomad", "localhost"};
        for (size_t at = 0; at < COUNT_OF(always); at++)
            if (!strings_contain(&order.names, always[at]))
                strings_add(&order.names, always[at]);
    } else if (order.names.count) {
        return cli_misuse(cli, "-additional-domain needs -name-constraint");
    }
    for (size_t at = 0; at < COUNT_OF(parts); at++)
        if (!text_is_empty(cli_text(cli, parts[at].key)))
            string_map_set(&order.subject, parts[at].value, cli_text(cli, parts[at].key));
    /* With a name of its own, so that an old and a new authority can be trusted side by side. */
    AUTO_FREE char *name = xasprintf("orch agent CA %.8s", ID_TEXT(id_new()));
    string_map_set(&order.subject, GNUTLS_OID_X520_COMMON_NAME, text_or(cli_text(cli, "common-name"), name));
    AUTO_FREE char *stem = xasprintf("%s-agent-ca", domain);
    return make_files(&order, stem);
}

static Error *cert_create(Cli *cli)
{
    bool is_server = cli_switch(cli, "server"), is_client = cli_switch(cli, "client");
    if (is_server + is_client + cli_switch(cli, "cli") != 1)
        return cli_misuse(cli, "give exactly one of -server, -client and -cli");
    const char *role = is_server ? "server" : is_client ? "client" : "cli", *domain, *region;
    TRY(read_label(cli, "domain", "nomad", &domain));
    TRY(read_label(cli, "region", "global", &region));
    AUTO_FREE char *ca_file = xasprintf("%s-agent-ca.pem", domain);
    AUTO_FREE char *ca_key_file = xasprintf("%s-agent-ca-key.pem", domain);
    AUTO_ORDER
    CertificateOrder order = {.ca_file = text_or(cli_text(cli, "ca"), ca_file),
                              .ca_key_file = text_or(cli_text(cli, "key"), ca_key_file),
                              .names = cli_texts(cli, "additional-dnsname"),
                              .addresses = cli_texts(cli, "additional-ipaddress"),
                              .serves = is_server || is_client};
    TRY(read_days(cli, 365, &order.lifetime_s));
    vec_push(&order.names, xasprintf("%s.%s.%s", role, region, domain));
    string_map_set(&order.subject, GNUTLS_OID_X520_COMMON_NAME, vec_last(&order.names));
    /* Agents know each other's roles by this name, whatever the domain. */
    if (!text_equal(domain, "nomad"))
        vec_push(&order.names, xasprintf("%s.%s.nomad", role, region));
    strings_add(&order.names, "localhost");
    if (order.serves)
        strings_add(&order.addresses, "127.0.0.1");
    AUTO_FREE char *stem = xasprintf("%s-%s-%s", region, role, domain);
    TRY(make_files(&order, stem));
    if (is_server)
        say("Whoever has this key can join the cluster as a server, and read all that it holds.");
    return NULL;
}

static Error *show_certificate(Cli *cli)
{
    AUTO_STRINGS Strings lines = {0};
    TRY(certificate_describe(cli_argument(cli, 0), &lines));
    AUTO_JSON json_t *json = json_object();
    VEC_EACH (line, &lines) {
        size_t name_size = strcspn(line, "|");
        if (cli_switch(cli, "json"))
            json_object_setn_new(json, line, name_size, json_string(line + name_size + 1));
        else
            say("%-21.*s = %s", (int)name_size, line, line + name_size + 1);
    }
    return cli_switch(cli, "json") ? print_json(json) : NULL;
}

const Command tls_commands[] = {
    {.name = "tls", .summary = "Make certificates for mutual TLS"},
    {.name = "tls ca", .summary = "Make and look at a certificate authority"},
    {.name = "tls cert", .summary = "Make and look at the certificates of agents and operators"},
    {"tls ca create", "", "Make a certificate authority",
     "Writes DOMAIN-agent-ca.pem, which every machine needs, and DOMAIN-agent-ca-key.pem, which none does. Whoever has "
     "the key can let anyone into the cluster.",
     FLAGS(NUMBER("days", "COUNT", "How long it is valid; else 1825."),
           TEXT("domain", "NAME", "The cluster's domain; else nomad."),
           SWITCH("name-constraint", "Let it sign only for names under the domain, nomad and localhost."),
           TEXT("additional-domain", "NAME", "With -name-constraint, one more domain. It may be repeated."),
           TEXT("common-name", "TEXT", "The authority's name."),
           TEXT("country", "CODE", "Its country, in two letters."), TEXT("province", "TEXT", "Its province."),
           TEXT("locality", "TEXT", "Its town."), TEXT("street-address", "TEXT", "Its street."),
           TEXT("postal-code", "TEXT", "Its postal code."), TEXT("organization", "TEXT", "Its organization."),
           TEXT("organizational-unit", "TEXT", "Its unit.")),
     ca_create, .offline = true},
    {"tls ca info", "FILE", "Show an authority's certificate", NULL, FLAGS(JSON_FLAG), .run = show_certificate,
     .offline = true},
    {"tls cert create", "", "Make a certificate for a server, a client or the command line",
     "Writes REGION-ROLE-DOMAIN.pem and REGION-ROLE-DOMAIN-key.pem. The certificate has the names ROLE.REGION.nomad "
     "and localhost, and an agent's also has 127.0.0.1.",
     FLAGS(SWITCH("server", "For a server."), SWITCH("client", "For a client."), SWITCH("cli", "For the command line."),
           TEXT("region", "NAME", "The region; else global."), TEXT("domain", "NAME", "The domain; else nomad."),
           NUMBER("days", "COUNT", "How long it is valid; else 365."),
           TEXT("ca", "FILE", "The authority's certificate; else DOMAIN-agent-ca.pem."),
           TEXT("key", "FILE", "The authority's key; else DOMAIN-agent-ca-key.pem."),
           TEXT("additional-dnsname", "NAME", "One more name. It may be repeated."),
           TEXT("additional-ipaddress", "IP", "One more address. It may be repeated.")),
     cert_create, .offline = true},
    {"tls cert info", "FILE", "Show a certificate", NULL, FLAGS(JSON_FLAG), .run = show_certificate, .offline = true},
    {0},
};
