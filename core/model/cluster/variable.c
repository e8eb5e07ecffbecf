/* A variable's field table and limits. */
#include "model/cluster/variable.h"

const char *const lock_operation_names[] = {"none", "acquire", "keep", "release", NULL};

/* clang-format off */
const Type variable_lock_type = TYPE(VariableLock,
    FIELD(VariableLock, id, ID, 1, NULL),
    FIELD(VariableLock, ttl_ns, DURATION, 2, NULL),
    FIELD(VariableLock, delay_ns, DURATION, 3, NULL));

const Type variable_type = TYPE(Variable,
    FIELD(Variable, namespace_name, STRING, 1, "Namespace"),
    FIELD(Variable, path, STRING, 2, "Path"),
    FIELD(Variable, key_id, ID, 3, NULL),
    FIELD(Variable, sealed, BYTES, 4, NULL),
    FIELD(Variable, create_time_ns, INT, 5, "CreateTime"),
    FIELD(Variable, modify_time_ns, INT, 6, "ModifyTime"),
    FIELD(Variable, create_index, INT, 7, "CreateIndex"),
    FIELD(Variable, modify_index, INT, 8, "ModifyIndex"),
    FIELD(Variable, lock, RECORD, 9, NULL, .type = &variable_lock_type, .since = 2));
/* clang-format on */

Error *variable_validate(const char *path, const StringMap *items)
{
    size_t length = strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_~/");
    if (!length || path[length] || length > VARIABLE_LONGEST_PATH)
        return error_new(ERROR_INVALID,
                         "\"%s\" is not a variable's path; use 1 to %d letters, digits and the signs - _ ~ /", path,
                         VARIABLE_LONGEST_PATH);
    if (!items)
        return NULL;
    if (!items->count)
        return error_new(ERROR_INVALID, "the variable %s has no items", path);
    size_t bytes = 0;
    VEC_EACH (item, items)
        bytes += strlen(item.key) + strlen(item.value);
    if (bytes > VARIABLE_MOST_BYTES)
        return error_new(ERROR_INVALID, "the items of %s take %zu bytes, and the limit is %d", path, bytes,
                         VARIABLE_MOST_BYTES);
    return NULL;
}

Error *variable_check_lock(const Variable *present, LockOperation operation, const VariableLock *lock)
{
    if (operation == LOCK_NONE || operation == LOCK_ACQUIRE)
        return present && present->lock ? error_new(ERROR_CONFLICT, "the variable %s is locked", present->path) : NULL;
    return lock && variable_is_held_by(present, lock->id)
               ? NULL
               : error_new(ERROR_CONFLICT, "Lock.ID: the variable has no lock with that id");
}
