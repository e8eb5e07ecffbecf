/* A variable: secret items under a path. The state holds them only encrypted. */
#pragma once

#include "model/record/record.h"

enum {
    VARIABLE_LONGEST_PATH = 128,
    VARIABLE_MOST_BYTES = 64 << 10, /* of its items' names and values */
};

/* Whoever knows the id holds the lock. It is lost `ttl_ns` after its last renewal, and free `delay_ns` after that. */
typedef struct {
    Record record;
    Id id;
    int64_t ttl_ns, delay_ns;
} VariableLock;

/* What a write does to a variable's lock. The numbers are stored. */
typedef enum {
    LOCK_NONE, /* the variable must not be locked */
    LOCK_ACQUIRE,
    LOCK_KEEP, /* the holder writes the items */
    LOCK_RELEASE,
} LockOperation;
extern const char *const lock_operation_names[];

typedef struct {
    Record record;
    char *namespace_name, *path;
    Id key_id;
    Buf sealed; /* the nonce, the encrypted items and the tag; empty if it was made only to be locked */
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
    VariableLock *lock; /* may be NULL */
} Variable;

extern const Type variable_type, variable_lock_type;

/* Accepts NULL. */
static inline bool variable_is_held_by(const Variable *variable, Id lock_id)
{
    return variable && variable->lock && id_equal(variable->lock->id, lock_id);
}

/* A conflict unless the operation may be done to the variable, which may be NULL, with this lock. */
MUST_USE Error *variable_check_lock(const Variable *present, LockOperation operation, const VariableLock *lock);

/* 0 for NULL. */
static inline int64_t variable_bytes(const Variable *variable)
{
    return variable ? (int64_t)variable->sealed.size : 0;
}

/* With NULL for the items, checks only the path. */
MUST_USE Error *variable_validate(const char *path, const StringMap *items);
