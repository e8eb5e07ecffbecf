/* The commands about the root keys. */
#pragma once

#include "model/cluster/root_key.h"
#include "model/cluster/variable.h"

/* Adds `key`, or with none removes a key. */
typedef struct {
    Record record;
    RootKey *key;
    Id removed;
    bool forced; /* even if identities that it signed may be in use */
} EditRootKey;

/* The same variables under another key. One that has changed since its `modify_index` is passed over. */
typedef struct {
    Record record;
    VEC(Variable *) variables;
} ResealVariables;

extern const Type edit_root_key_type, reseal_variables_type;
