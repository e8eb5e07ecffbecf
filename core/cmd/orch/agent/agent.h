/* An agent: a server, a client or both, behind one HTTP API. */
#pragma once

#include "lang/config/config.h"
#include "net/tls/tls.h"

/* Reads the configuration, up to config_finish: at the start, and on another thread at each SIGHUP. The caller frees
 * `*config`, even after an error. */
typedef struct {
    Error *(*read)(void *context, AgentConfig **config);
    void *context;
} ConfigSource;

/* Runs until SIGINT or SIGTERM, or until the agent cannot go on. */
MUST_USE Error *agent_run(ConfigSource source);
/* Reads the certificates that the configuration names, as tls_identity_load. */
MUST_USE Error *agent_load_identity(const AgentConfig *config, TlsIdentity **identity);
