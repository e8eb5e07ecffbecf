/* Who a node is: its id, and the secret that proves it to the servers. Both last as long as its state folder. */
#pragma once

#include "base/data/error.h"
#include "base/data/id.h"

typedef struct {
    Id id, secret;
    Id instance; /* see model/cluster/instance.h */
    /* The folder was last used somewhere else. What it says of tasks may be about another agent's, which is alive. */
    bool is_copy;
} NodeIdentity;

/* Reads them, or makes and saves them. With `from_host`, a new id derives from the machine's own. Blocks. */
MUST_USE Error *identity_load(const char *state_dir, bool from_host, NodeIdentity *identity);
/* Saves a new id and secret. Blocks. */
MUST_USE Error *identity_renew(const char *state_dir);
/* Saves that the folder belongs where it is now. Blocks. */
MUST_USE Error *identity_claim_folder(const char *state_dir);
/* Whether an agent on this machine is running on the folder that this one was copied from. Blocks. */
bool identity_has_local_original(const char *state_dir);
