/* The commands about the root keys. */
#pragma once

#include "model/cluster/auth_method.h"
#include "model/cluster/root_key.h"

/* Adds `key`, or with none removes a key. */
typedef struct {
    Record record;
    RootKey *key;
    Id removed;
    bool forced; /* even if identities that it signed may be in use */
} EditRootKey;

/* The same variables and client secrets under another key. One that has changed since its `modify_index` is passed
 * over. */
typedef struct {
    Record record;
    VEC(Variable *) variables;
    VEC(AuthMethod *) methods;
} ResealVariables;

extern const Type edit_root_key_type, reseal_variables_type;
