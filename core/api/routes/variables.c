/* Routes for variables, and for their locks. */
#include "api/request/body.h"
#include "api/request/listing.h"
#include "server/server.h"

#define SHORTEST_LOCK (10 * SECOND)
#define LONGEST_LOCK (24 * HOUR)
#define DEFAULT_LOCK_TIME "15s"

typedef struct {
    Record record;
    Id id;
    char *ttl, *delay;
} LockBody;

typedef struct {
    Record record;
    StringMap items;
    LockBody *lock;
} VariableBody;

/* clang-format off */
static const Type lock_body_type = TYPE(LockBody,
    FIELD(LockBody, id, ID, 0, "ID"),
    FIELD(LockBody, ttl, STRING, 0, "TTL"),
    FIELD(LockBody, delay, STRING, 0, "LockDelay"));

static const Type variable_body_type = TYPE(VariableBody,
    FIELD(VariableBody, items, STRING_MAP, 0, "Items"),
    FIELD(VariableBody, lock, RECORD, 0, "Lock", .type = &lock_body_type, .flags = FIELD_OMIT_EMPTY),
    COMPUTED("Path", NULL),
    COMPUTED("CreateIndex", NULL),
    COMPUTED("ModifyIndex", NULL),
    COMPUTED("CreateTime", NULL),
    COMPUTED("ModifyTime", NULL));
/* clang-format on */

static Error *write_variable(Request *request, const Variable *variable, bool shows_lock_id)
{
    AUTO_RECORD VariableBody *body = record_new(&variable_body_type);
    const VariableLock *lock = variable->lock;
    if (lock)
        body->lock = record_clone(&(LockBody){RECORD_OF(lock_body_type), .id = shows_lock_id ? lock->id : (Id){{0}},
                                              .ttl = duration_format(lock->ttl_ns).text,
                                              .delay = duration_format(lock->delay_ns).text});
    /* A refused check-and-set answers with the variable, also to one who may only write it. */
    if (variable->sealed.size &&
        rights_allow(request->rights, REALM_VARIABLES, variable->namespace_name, variable->path, "read"))
        TRY(server_open_variable(request->server, variable, &body->items));
    json_begin_object(&request->json);
    record_write_members(&request->json, &variable_type, variable);
    record_write_members(&request->json, &variable_body_type, body);
    json_end_object(&request->json);
    return NULL;
}

static Error *list_variables(Request *request)
{
    return list_table(request, &(ListOptions){.table = TABLE_VARIABLES});
}

static Error *get_variable(Request *request)
{
    const Variable *variable = state_variable(request->state, request->namespace_name, request->argument);
    if (request_waits_for(request, variable ? variable->modify_index : request->state->table_index[TABLE_VARIABLES],
                          watched_name(WATCHED_VARIABLE, request->namespace_name, request->argument)))
        return NULL;
    if (!variable)
        return error_new(ERROR_NOT_FOUND, "variable not found: namespace \"%s\" has no variable %s",
                         request->namespace_name, request->argument);
    TRY(write_variable(request, variable, rights_are_total(request->rights)));
    return request_reply_json(request);
}

/* A failed check-and-set, or a write to what another has locked, answers with the variable as it is. */
static Error *reply_conflict(Request *request, const Variable *present)
{
    Variable none = {RECORD_OF(variable_type), (char *)request->namespace_name, .path = request->argument};
    TRY(write_variable(request, present ? present : &none, false));
    exchange_reply_buf(request_take(request), 409, "application/json", &request->body);
    return NULL;
}

static Error *reply_edited(Request *request, Outcome *outcome)
{
    if (outcome->refusal && outcome->refusal->code == ERROR_CONFLICT)
        return reply_conflict(request, outcome->row);
    TRY(TAKE(outcome->refusal));
    if (text_equal(request->route->method, "DELETE")) {
        exchange_reply(request_take(request), 204, "application/json", "", 0);
        return NULL;
    }
    TRY(write_variable(request, outcome->row, true));
    return request_reply_json(request);
}

static Error *read_lock(const LockBody *body, LockOperation operation, VariableLock **out)
{
    if (operation == LOCK_NONE)
        return NULL;
    VariableLock *lock = *out = record_new(&variable_lock_type);
    if (operation != LOCK_ACQUIRE) {
        lock->id = body ? body->id : (Id){0};
        return id_is_set(lock->id) ? NULL : error_new(ERROR_INVALID, "Lock.ID: give the id that lock-acquire gave");
    }
    lock->id = id_new();
    TRY_WRAP(duration_parse(text_or(body ? body->ttl : NULL, DEFAULT_LOCK_TIME), &lock->ttl_ns), "Lock.TTL");
    TRY_WRAP(duration_parse(text_or(body ? body->delay : NULL, DEFAULT_LOCK_TIME), &lock->delay_ns), "Lock.LockDelay");
    if (lock->ttl_ns < SHORTEST_LOCK || lock->ttl_ns > LONGEST_LOCK || lock->delay_ns < 0 ||
        lock->delay_ns > LONGEST_LOCK)
        return error_new(ERROR_INVALID, "Lock: its TTL may be from 10s to 24h, and its LockDelay from 0s to 24h");
    return NULL;
}

/* With NULL for the body, removes it. */
static Error *edit_variable(Request *request, const VariableBody *body, LockOperation operation)
{
    AUTO_RECORD Variable *variable =
        record_clone(&(Variable){RECORD_OF(variable_type), (char *)request->namespace_name, .path = request->argument});
    EditRow command = {RECORD_OF(edit_row_type), .variable = variable, .remove = !body, .index = -1,
                       .lock_operation = (uint8_t)operation};
    TRY(request_check_one_namespace(request));
    TRY(request_int(request, "cas", &command.index));
    command.check_index = command.index >= 0;
    TRY(read_lock(body ? body->lock : NULL, operation, &variable->lock));
    /* Those who wait for a lock ask again and again, which must not make the log grow. */
    const Variable *present = state_variable(request->state, request->namespace_name, request->argument);
    AUTO_ERROR Error *conflict = variable_check_lock(present, operation, variable->lock);
    if (conflict)
        return operation == LOCK_NONE || operation == LOCK_ACQUIRE ? reply_conflict(request, present) : TAKE(conflict);
    if (body && body->items.count && operation != LOCK_RELEASE)
        TRY(server_seal_variable(request->server, variable, &body->items));
    return request_submit(request, &command, reply_edited);
}

static Error *renew_lock(Request *request, const LockBody *body)
{
    AUTO_RECORD VariableLock *lock = NULL;
    const Variable *variable = state_variable(request->state, request->namespace_name, request->argument);
    TRY(read_lock(body, LOCK_KEEP, &lock));
    TRY(variable_check_lock(variable, LOCK_KEEP, lock));
    TRY(server_renew_lock(request->server, variable));
    request_set_index(request, variable->modify_index);
    TRY(write_variable(request, variable, true));
    return request_reply_json(request);
}

static Error *put_variable(Request *request)
{
    bool acquires = exchange_query(request->exchange, "lock-acquire"),
         renews = exchange_query(request->exchange, "lock-renew"),
         releases = exchange_query(request->exchange, "lock-release");
    if (acquires + renews + releases > 1)
        return error_new(ERROR_INVALID, "give only one of lock-acquire, lock-renew and lock-release");
    AUTO_RECORD VariableBody *body = NULL;
    TRY(request_record(request, &variable_body_type, &body));
    if (renews)
        return renew_lock(request, body->lock);
    bool holds = body->lock && id_is_set(body->lock->id);
    TRY(variable_validate(request->argument, (acquires || releases) && !body->items.count ? NULL : &body->items));
    return edit_variable(request, body,
                         acquires   ? LOCK_ACQUIRE
                         : releases ? LOCK_RELEASE
                         : holds    ? LOCK_KEEP
                                    : LOCK_NONE);
}

static Error *delete_variable(Request *request)
{
    return edit_variable(request, NULL, LOCK_NONE);
}

const Route variable_routes[] = {
    {"GET", "/v1/vars", ON_SERVER, "variables:list", ABOUT_NAMESPACE, list_variables},
    {"GET", "/v1/var/*", ON_SERVER, "variables:read", ABOUT_VARIABLE, get_variable},
    {"PUT", "/v1/var/*", ON_SERVER, "variables:write", ABOUT_VARIABLE, put_variable},
    {"DELETE", "/v1/var/*", ON_SERVER, "variables:destroy", ABOUT_VARIABLE, delete_variable},
    {0},
};
