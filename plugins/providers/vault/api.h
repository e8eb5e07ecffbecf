/* Calls Vault's HTTP API. */
#pragma once

#include "orch/secrets.h"
#include "orch/util/json.h"

/* One call of the plugin, and the settings of the cluster that it is for. */
typedef struct {
    OrchCall *call;
    const OrchValue *cluster;
    const OrchSecretRequest *request;
} Session;

/* Once, before any other. */
bool api_load(OrchCall *call);
/* GETs the path, which is below /v1/ and may have a query, or with a body PUTs that. `*answer` is NULL for an answer
 * with no content. The status 404 gives ORCH_NOT_FOUND. `status` may be NULL. */
bool api_call(const Session *session, const char *path, const json_t *body, json_t **answer, long *status);
