/* The tables of what Nomad's command line has and orch's does not. docs/from-nomad.md lists the same. */
#include "cmd/orch/nomad_gaps.h"

static const char no_csi[] = "orch does not run CSI plugins";
static const char no_consul[] = "orch has its own registry of services, and uses no Consul agent";
static const char no_gossip[] = "orch's servers do not gossip; TLS protects what they say to each other";
static const char no_sentinel[] = "orch has no Sentinel; an admission plugin can refuse jobs";
static const char no_licence[] = "orch needs no licence, and reports to nobody";
static const char no_connect[] = "orch has no Consul Connect service mesh";
static const char no_zones[] = "orch has no redundancy zones or custom upgrades";
static const char by_join_token[] = "nodes are known by their certificates; see \"orch cluster token\"";
static const char one_region[] = "orch runs one region";

static const struct {
    const char *names, *reason;
} commands[] = {
    {"alloc pause", "orch does not pause tasks by the clock; use a periodic job"},
    {"check", "use \"orch operator api /v1/agent/health\", or \"orch operator autopilot health\""},
    {"deployment unblock", "orch runs one region, so no deployment waits for another"},
    {"license, operator utilization", no_licence},
    {"monitor export", "orch logs to standard error; use journalctl, or \"orch operator debug\" for the recent log"},
    {"node identity, node intro", by_join_token},
    {"operator client-state", "a client's store is orch's own; \"orch operator debug -node-id NODE\" tells its state"},
    {"operator gossip", no_gossip},
    {"operator raft info, operator raft logs, operator raft state",
     "the log is orch's own; see \"orch agent-info\" and \"orch operator snapshot state\""},
    {"plugin status", "orch does not run CSI plugins; \"orch plugin list\" shows those that it has"},
    {"recommendation", "orch does not resize tasks; \"orch history\" shows what they have used"},
    {"sentinel", no_sentinel},
    {"setup", "orch needs nothing in Consul, and docs/secrets.md has the few commands that set up Vault"},
    {"volume deregister, volume detach, volume snapshot", no_csi},
    {"windows", "orch runs on Linux"},
};

/* The first row that matches counts. */
static const FlagGap flags[] = {
    {"tls *, operator snapshot redact", "address, namespace, region, token, ca-cert, ca-path, client-cert, client-key",
     FLAG_TEXT, GAP_NEEDLESS, NULL},
    {"tls *, operator snapshot redact", "tls-server-name", FLAG_TEXT, GAP_NEEDLESS, NULL},
    {"tls *, operator snapshot redact", "tls-skip-verify, insecure", FLAG_SWITCH, GAP_NEEDLESS, NULL},
    {"*", "insecure", FLAG_SWITCH, GAP_REFUSED, "for an agent's certificate, write -tls-skip-verify"},
    {"server members", "detailed", FLAG_SWITCH, GAP_REFUSED, "write -verbose"},
    {"volume delete", "secret", FLAG_TEXT, GAP_REFUSED, no_csi},
    {"alloc fs, alloc logs, alloc restart, alloc signal, var put", "verbose", FLAG_SWITCH, GAP_NEEDLESS, NULL},
    {"eval list, server members, var get, var list, var put", "ui", FLAG_SWITCH, GAP_IGNORED, "use \"orch ui\""},
    {"deployment status", "wait", FLAG_TEXT, GAP_NEEDLESS, NULL},
    {"job plan, job run", "policy-override", FLAG_SWITCH, GAP_IGNORED, no_sentinel},
    {"job plan, job run, job validate", "vault-namespace", FLAG_TEXT, GAP_REFUSED, "set namespace in the vault block"},
    {"job run", "consul-namespace", FLAG_TEXT, GAP_IGNORED, no_consul},
    {"job init", "connect", FLAG_SWITCH, GAP_REFUSED, no_connect},
    {"server force-leave", "prune", FLAG_SWITCH, GAP_NEEDLESS, NULL},
    {"acl binding-rule update", "auth-method", FLAG_TEXT, GAP_REFUSED, "a rule keeps its method; create another"},
    {"agent, monitor, operator debug", "log-include-location", FLAG_SWITCH, GAP_IGNORED, "a line names its part only"},
    {"operator autopilot set-config", "last-contact-threshold", FLAG_TEXT, GAP_REFUSED,
     "a server is healthy while it answers and keeps up with the log"},
    {"operator autopilot set-config", "disable-upgrade-migration, redundancy-zone-tag, upgrade-version-tag", FLAG_TEXT,
     GAP_REFUSED, no_zones},
    {"operator autopilot set-config", "enable-custom-upgrades, enable-redundancy-zones", FLAG_SWITCH, GAP_REFUSED,
     no_zones},
    {"operator debug", "stale, verbose", FLAG_SWITCH, GAP_NEEDLESS, NULL},
    {"operator debug", "duration, interval, event-*, log-*, pprof-*", FLAG_TEXT, GAP_IGNORED,
     "the archive is of one moment, with the recent log down to debug level"},
    {"operator debug", "max-nodes, node-class, server-id", FLAG_TEXT, GAP_IGNORED,
     "the archive has every server, and the nodes in -node-id"},
    {"operator debug", "consul-*, vault-*", FLAG_TEXT, GAP_IGNORED, "the archive has only what orch's agents know"},
    {"agent", "consul-auto-advertise, consul-checks-use-advertise, consul-*-auto-join, consul-ssl, consul-verify-ssl",
     FLAG_SWITCH, GAP_IGNORED, no_consul},
    {"agent", "consul-*", FLAG_TEXT, GAP_IGNORED, no_consul},
    {"agent", "dev-consul", FLAG_SWITCH, GAP_REFUSED, "orch needs no Consul; use -dev"},
    {"agent", "dev-connect", FLAG_SWITCH, GAP_REFUSED, no_connect},
    {"agent", "dev-vault", FLAG_SWITCH, GAP_REFUSED, "use -dev with -vault-enabled and -vault-address"},
    {"agent", "vault-allow-unauthenticated", FLAG_SWITCH, GAP_IGNORED, "each task logs in with its own identity"},
    {"agent", "vault-token", FLAG_TEXT, GAP_IGNORED, "each task logs in with its own identity"},
    {"agent", "acl-replication-token", FLAG_TEXT, GAP_IGNORED, one_region},
    {"agent", "client-intro-token", FLAG_TEXT, GAP_IGNORED, by_join_token},
    {"agent", "encrypt", FLAG_TEXT, GAP_IGNORED, no_gossip},
    {"agent", "rejoin", FLAG_SWITCH, GAP_NEEDLESS, NULL},
    {"agent", "raft-protocol", FLAG_TEXT, GAP_IGNORED, "orch's Raft has one version"},
    {"agent", "host-volume-plugin-dir", FLAG_TEXT, GAP_IGNORED,
     "a volume plugin is orch's own, and goes in -plugin-dir"},
    {"agent", "eventlog*", FLAG_SWITCH, GAP_REFUSED, "orch logs to standard error"},
};

static bool is_among(const char *name, const char *list)
{
    AUTO_STRINGS Strings patterns = strings_split(list, ',');
    VEC_EACH (pattern, &patterns)
        if (text_matches_glob(name, pattern))
            return true;
    return false;
}

const char *gap_for_command(const char *name)
{
    for (size_t at = 0; at < COUNT_OF(commands); at++)
        if (is_among(name, commands[at].names))
            return commands[at].reason;
    return NULL;
}

const FlagGap *gap_for_flag(const char *command, const char *flag)
{
    for (size_t at = 0; at < COUNT_OF(flags); at++)
        if (is_among(command, flags[at].commands) && is_among(flag, flags[at].flags))
            return &flags[at];
    return NULL;
}
