/* The attributes plugins.cni.version.NAME. */
#pragma once

#include "orch/fingerprint.h"
#include "orch/util/json.h"

/* `known` is a map that lasts from one probe to the next, so that a program is asked only once. */
void versions_report(const OrchHost *host, OrchCall *call, json_t *known, OrchFacts *facts);
