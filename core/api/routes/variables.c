/* Routes for variables. */
#include "api/request/body.h"
#include "api/request/listing.h"
#include "server/server.h"

typedef struct {
    Record record;
    StringMap items;
} VariableBody;

/* clang-format off */
static const Type variable_body_type = TYPE(VariableBody,
    FIELD(VariableBody, items, STRING_MAP, 0, "Items"),
    COMPUTED("Path", NULL),
    COMPUTED("CreateIndex", NULL),
    COMPUTED("ModifyIndex", NULL),
    COMPUTED("CreateTime", NULL),
    COMPUTED("ModifyTime", NULL));
/* clang-format on */

static Error *write_variable(Request *request, const Variable *variable)
{
    AUTO_RECORD VariableBody *body = record_new(&variable_body_type);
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
    TRY(write_variable(request, variable));
    return request_reply_json(request);
}

/* A failed check-and-set answers with the variable as it is. */
static Error *reply_edited(Request *request, Outcome *outcome)
{
    bool conflict = outcome->refusal && outcome->refusal->code == ERROR_CONFLICT;
    if (!conflict)
        TRY(TAKE(outcome->refusal));
    if (!conflict && text_equal(request->route->method, "DELETE")) {
        exchange_reply(request_take(request), 204, "application/json", "", 0);
        return NULL;
    }
    Variable none = {RECORD_OF(variable_type), (char *)request->namespace_name, .path = request->argument};
    TRY(write_variable(request, outcome->row ? outcome->row : &none));
    exchange_reply_buf(request_take(request), conflict ? 409 : 200, "application/json", &request->body);
    return NULL;
}

/* With NULL for the items, removes it. */
static Error *edit_variable(Request *request, const StringMap *items)
{
    AUTO_RECORD Variable *variable =
        record_clone(&(Variable){RECORD_OF(variable_type), (char *)request->namespace_name, .path = request->argument});
    EditRow command = {RECORD_OF(edit_row_type), .variable = variable, .remove = !items, .index = -1};
    TRY(request_check_one_namespace(request));
    TRY(request_int(request, "cas", &command.index));
    command.check_index = command.index >= 0;
    if (items)
        TRY(server_seal_variable(request->server, variable, items));
    return request_submit(request, &command, reply_edited);
}

static Error *put_variable(Request *request)
{
    static const char *const lock_options[] = {"lock-acquire", "lock-renew", "lock-release"};
    for (size_t at = 0; at < COUNT_OF(lock_options); at++)
        if (exchange_query(request->exchange, lock_options[at]))
            return error_new(ERROR_UNSUPPORTED, "%s: orch's variables are not locks", lock_options[at]);
    AUTO_RECORD VariableBody *body = NULL;
    TRY(request_record(request, &variable_body_type, NULL, &body));
    TRY(variable_validate(request->argument, &body->items));
    return edit_variable(request, &body->items);
}

static Error *delete_variable(Request *request)
{
    return edit_variable(request, NULL);
}

const Route variable_routes[] = {
    {"GET", "/v1/vars", ON_SERVER, "variables:list", ABOUT_NAMESPACE, list_variables},
    {"GET", "/v1/var/*", ON_SERVER, "variables:read", ABOUT_VARIABLE, get_variable},
    {"PUT", "/v1/var/*", ON_SERVER, "variables:write", ABOUT_VARIABLE, put_variable},
    {"DELETE", "/v1/var/*", ON_SERVER, "variables:destroy", ABOUT_VARIABLE, delete_variable},
    {0},
};
