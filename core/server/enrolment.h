/* Issues agents' certificates, in a cluster whose servers have the authority's key. */
#pragma once

#include "base/data/buf.h"
#include "base/data/id.h"
#include "lang/config/config.h"

/* A joined client's node has this, which the servers set from its certificate. */
#define HOLDER_ATTRIBUTE "unique.orch.certificate"

/* Appends a new certificate and its key, in PEM form: a server's, or with a holder a client's. It is also for `host`,
 * which is an address, or for a server may be a name. Blocks for a few milliseconds; any thread. */
MUST_USE Error *enrolment_issue(const AgentConfig *config, Id holder, const char *host, Buf *pem);
