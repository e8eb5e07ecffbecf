/* What NVIDIA's management library says of its cards. */
#pragma once

#include "orch/host.h"
#include "spec.h"

bool unit_is_nvidias(const json_t *unit);
/* Gives each of NVIDIA's units the member "card": a map with "model" and "attributes" if those are known, and "problem"
 * if it is unhealthy. Without the library it gives none. `known` lasts from one probe to the next, so that a card that
 * has failed keeps its description. */
void nvidia_describe(const OrchHost *host, OrchCall *call, const json_t *units, json_t *known, OrchFacts *facts);
