/* Who a node is: its id, and the secret that proves it to the servers. Both last as long as its state folder. */
#pragma once

#include "base/error.h"
#include "base/id.h"

typedef struct {
    Id id, secret;
} NodeIdentity;

/* Reads them, or makes and saves them. With `from_host`, a new id derives from the machine's own. Blocks. */
MUST_USE Error *identity_load(const char *state_dir, bool from_host, NodeIdentity *identity);
