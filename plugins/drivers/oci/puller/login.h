/* Answers a registry's challenge: with a password, or with a token from the service that it names. */
#pragma once

#include "drivers/oci/puller/http.h"
#include "orch/util/json.h"

/* Reads a WWW-Authenticate header into `challenges`, which maps each scheme to a map of its parameters, all in small
 * letters. */
void challenges_parse(const char *header, json_t *challenges);
/* The value for the Authorization header. `credentials` may be NULL. */
char *login_authorize(OrchCall *call, const HttpSettings *settings, const json_t *challenges, const json_t *credentials,
                      const char *repository);
/* What a registry says in the body of a refusal, after its status. */
char *refusal_explain(HttpResponse *response, OrchCall *call);
