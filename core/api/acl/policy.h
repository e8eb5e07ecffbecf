/* Reads the rules of a policy, in HCL or JSON. */
#pragma once

#include "model/cluster/acl.h"

enum {
    POLICY_MAX_BYTES = 256 << 10
};

/* Appends to `rules`, also when it fails. The error has every problem, with its place. */
MUST_USE Error *policy_parse(const char *text, size_t size, AclRules *rules);
