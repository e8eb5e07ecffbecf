/* Compares each listener's address with what guards it. DNS is exempt: it shows only the service registry. */
#include "cmd/orch/agent/exposure.h"

#include <netdb.h>

#include "base/data/text.h"
#include "base/os/log.h"
#include "base/os/net.h"

/* A name may have several addresses, and the listeners' libraries do not all choose the same. */
static bool is_loopback(const char *host)
{
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
        return false;
    bool all = true;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        SocketAddress address = {0};
        memcpy(&address, each->ai_addr, MIN(each->ai_addrlen, sizeof address));
        all &= address_is_loopback(&address);
    }
    freeaddrinfo(found);
    return all;
}

static void add_if_exposed(Strings *exposed, const char *name, const ListenerConfig *listener, const char *lack)
{
    if (!is_loopback(listener->host))
        vec_push(exposed, xasprintf("%s listens on %s without %s", name, listener->host, lack));
}

static Strings list_exposed(const AgentConfig *config)
{
    Strings exposed = {0};
    if (!config->tls.http || !config->acl.enabled) {
        const char *lack = config->tls.http      ? "acl.enabled"
                           : config->acl.enabled ? "tls.http"
                                                 : "tls.http and acl.enabled";
        add_if_exposed(&exposed, "the API", &config->http, lack);
        if (config->consul.port)
            add_if_exposed(&exposed, "the Consul API", &config->consul, lack);
    }
    if (config->server.enabled && !config->tls.rpc) {
        add_if_exposed(&exposed, "RPC", &config->rpc, "tls.rpc");
        add_if_exposed(&exposed, "Raft", &config->raft, "tls.rpc");
    }
    return exposed;
}

Error *exposure_check(const AgentConfig *config)
{
    const char *variable = getenv("ORCH_INSECURE");
    bool is_allowed = false;
    if (!text_is_empty(variable) && !text_read_bool(variable, &is_allowed))
        return error_new(ERROR_INVALID, "ORCH_INSECURE must be 1 or 0, not \"%s\"", variable);
    if (is_allowed || config->insecure)
        return NULL;
    AUTO_STRINGS Strings exposed = list_exposed(config);
    if (!exposed.count)
        return NULL;
    AUTO_FREE char *list = strings_join(&exposed, "; ");
    return error_new(ERROR_INVALID,
                     "this configuration lets others on the network run commands on every node: %s.\n"
                     "Turn those on (see orch-security(7)), or listen on loopback. If everyone on the network is "
                     "trusted, set insecure = true, pass -insecure, or set ORCH_INSECURE=1",
                     list);
}

void exposure_warn(const AgentConfig *config)
{
    AUTO_STRINGS Strings exposed = list_exposed(config);
    VEC_EACH (each, &exposed)
        log_warn("agent", "INSECURE: %s", each);
}
