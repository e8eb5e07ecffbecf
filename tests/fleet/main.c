/* orch-fleet: a fleet of simulated nodes, for tests and benchmarks. It runs until it is terminated. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/data/units.h"
#include "base/os/log.h"
#include "fleet/fleet.h"
#include "model/record/record.h"
#include "net/tls/tls.h"

#define USAGE                                                                                                          \
    "usage: orch-fleet --servers HOST[,HOST] --nodes N [--first N] [--cpu MHZ] [--memory MB] [--run [--run-ms MS]]\n"  \
    "                  [--unlike] [--ca FILE --cert FILE --key FILE]\n"                                                \
    "Prints \"ready\" once all have joined. With --run, they report their allocations running, and batch ones "        \
    "complete.\n"

/* Below the listen backlog of a server. */
enum {
    JOINING_AT_ONCE = 64
};

static Error *read_options(int argc, char **argv, Fleet *fleet, TlsSettings *tls)
{
    static const struct option known[] = {
        {"nodes", required_argument, NULL, 0},  {"cpu", required_argument, NULL, 0},
        {"memory", required_argument, NULL, 0}, {"run-ms", required_argument, NULL, 0},
        {"first", required_argument, NULL, 0},  {"servers", required_argument, NULL, 's'},
        {"ca", required_argument, NULL, 'a'},   {"cert", required_argument, NULL, 'c'},
        {"key", required_argument, NULL, 'k'},  {"run", no_argument, NULL, 'r'},
        {"unlike", no_argument, NULL, 'u'},     {0},
    };
    int64_t *const numbers[] = {&fleet->nodes, &fleet->cpu_mhz, &fleet->memory_mb, &fleet->run_ms, &fleet->first};
    for (int letter, which = 0; (letter = getopt_long_only(argc, argv, "", known, &which)) != -1;) {
        if (letter == '?')
            return error_new(ERROR_INVALID, "the options are wrong");
        if (letter == 0)
            TRY_WRAP(int_parse(optarg, numbers[which]), "--%s", known[which].name);
        if (letter == 's' && !fleet->servers.count)
            fleet->servers = strings_split(optarg, ',');
        if (letter == 'a' || letter == 'c' || letter == 'k')
            *(letter == 'a' ? &tls->ca_file : letter == 'c' ? &tls->certificate_file : &tls->key_file) = optarg;
        fleet->runs = fleet->runs || letter == 'r';
        fleet->unlike = fleet->unlike || letter == 'u';
    }
    if (optind < argc || !fleet->servers.count || fleet->nodes < 1 || fleet->cpu_mhz < 1 || fleet->memory_mb < 1)
        return error_new(ERROR_INVALID, "it needs --servers, and numbers of at least 1");
    tls->rpc = tls->ca_file || tls->certificate_file || tls->key_file;
    if (tls->rpc && !(tls->ca_file && tls->certificate_file && tls->key_file))
        return error_new(ERROR_INVALID, "--ca, --cert and --key go together");
    TlsIdentity *identity;
    TRY(tls_identity_load(tls, &identity));
    tls_adopt(identity);
    return NULL;
}

static Error *allow_connections(int64_t nodes)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) || files.rlim_max < (rlim_t)nodes + JOINING_AT_ONCE)
        return error_new(ERROR_INVALID, "the limit on open files, %llu, is too low for so many nodes",
                         (unsigned long long)files.rlim_max);
    return NULL;
}

int main(int argc, char **argv)
{
    static Fleet fleet = {.cpu_mhz = 32000, .memory_mb = 65536};
    AUTO_ERROR Error *error =
        read_options(argc, argv, &fleet, &(TlsSettings){.region = "global", .verify_roles = true});
    error = error ? error : allow_connections(fleet.nodes);
    if (error) {
        fprintf(stderr, "orch-fleet: %s\n" USAGE, error->message);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    log_configure(LEVEL_ERROR, false);
    records_keep_spares();
    fleet.loop = uv_default_loop();
    for (int count = 0; count < JOINING_AT_ONCE; count++)
        fleet_add_node(&fleet);
    return uv_run(fleet.loop, UV_RUN_DEFAULT);
}
