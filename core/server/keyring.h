/* The keys that encrypt variables and signing keys. They are in a file of their own, so the log and its snapshots give
 * nothing away. */
#pragma once

#include "model/cluster/variable.h"

typedef struct Keyring Keyring;

/* Reads the file; without one, the keyring is empty. It is a record: record_pack encodes it, and record_unref frees it.
 */
MUST_USE Error *keyring_open(const char *path, Keyring **keyring);
/* An empty one. */
Keyring *keyring_new(void);

bool keyring_has(const Keyring *keyring, Id id);
int64_t keyring_count(const Keyring *keyring);
Ids keyring_ids(const Keyring *keyring);
/* The key that it has had longest, or no id. */
Id keyring_first_id(const Keyring *keyring);

/* These three save the keyring before they change it. */
MUST_USE Error *keyring_add_new(const char *path, Keyring **keyring, Id id);
MUST_USE Error *keyring_remove(const char *path, Keyring **keyring, const Ids *ids);
/* Adds the keys that it lacks, from an encoded keyring. */
MUST_USE Error *keyring_merge(const char *path, Keyring **keyring, const void *data, size_t size);

/* What is sealed for one `owner` opens for no other. Both append their result. */
MUST_USE Error *keyring_seal(const Keyring *keyring, Id key_id, const char *owner, const Buf *plain, Buf *sealed);
MUST_USE Error *keyring_unseal(const Keyring *keyring, Id key_id, const char *owner, const Buf *sealed, Buf *plain);
/* The owner is the variable's namespace and path, which must be set. */
MUST_USE Error *keyring_seal_variable(const Keyring *keyring, Id key_id, Variable *variable, const StringMap *items);
MUST_USE Error *keyring_unseal_variable(const Keyring *keyring, const Variable *variable, StringMap *items);
