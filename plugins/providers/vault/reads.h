/* Reads secrets in the forms that blocks and templates use. */
#pragma once

#include "api.h"

#define NS_PER_S INT64_C(1000000000)

bool read_secret(const Session *session, OrchSecretAnswer *answer);
/* A number of seconds in the JSON, as nanoseconds. */
int64_t seconds_at(const json_t *json, const char *path);
