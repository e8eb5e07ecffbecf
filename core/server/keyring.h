/* The keys that encrypt variables. They are in a file of their own, so the log and its snapshots give nothing away. */
#pragma once

#include "model/variable.h"

typedef struct Keyring Keyring;

/* Reads the file, or makes it with a new key. The keyring is a record: record_unref frees it. */
MUST_USE Error *keyring_open(const char *path, Keyring **keyring);

/* Binds the items to the variable's namespace and path, which must be set. */
MUST_USE Error *keyring_seal(const Keyring *keyring, Variable *variable, const StringMap *items);
MUST_USE Error *keyring_unseal(const Keyring *keyring, const Variable *variable, StringMap *items);
