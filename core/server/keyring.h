/* The keys that encrypt variables. They are in a file of their own, so the log and its snapshots give nothing away. */
#pragma once

#include "model/cluster/variable.h"

typedef struct Keyring Keyring;

/* Reads the file; without one, the keyring is empty. It is a record: record_pack encodes it, and record_unref frees it.
 */
MUST_USE Error *keyring_open(const char *path, Keyring **keyring);

int64_t keyring_count(const Keyring *keyring);
/* These two save the keyring before they change it. */
MUST_USE Error *keyring_add_new(const char *path, Keyring **keyring);
/* Adds the keys that it lacks, from an encoded keyring. */
MUST_USE Error *keyring_merge(const char *path, Keyring **keyring, const void *data, size_t size);

/* Binds the items to the variable's namespace and path, which must be set. */
MUST_USE Error *keyring_seal(const Keyring *keyring, Variable *variable, const StringMap *items);
MUST_USE Error *keyring_unseal(const Keyring *keyring, const Variable *variable, StringMap *items);
