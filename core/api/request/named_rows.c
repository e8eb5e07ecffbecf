/* Finds and reads the rows that have a name for their key. */
#include "api/request/named_rows.h"

#include "api/request/access.h"
#include "api/request/body.h"

Error *named_row_find(const Request *request, Table table, const char *kind, const void **row)
{
    *row =
        tree_find(&request->state->tables[table], &(Namespace){RECORD_OF(namespace_type), .name = request->argument});
    return *row ? NULL
                : error_new(ERROR_NOT_FOUND, "%s not found: there is no %s \"%s\"", kind, kind, request->argument);
}

Error *named_row_get(Request *request, Table table, const char *kind)
{
    const void *row;
    if (request_waits(request, request->state->table_index[table], TABLE_BIT(table)))
        return NULL;
    TRY(named_row_find(request, table, kind, &row));
    return request_reply_record(request, row);
}

Error *named_row_read(const Request *request, const Type *type, void *row)
{
    TRY(request_record(request, type, row));
    char **name = field_in(*(void **)row, type->fields);
    if (text_is_empty(*name))
        text_set(name, request->argument);
    request_note_name(request, *name);
    if (*request->argument && !text_equal(request->argument, *name))
        return error_new(ERROR_INVALID, "Name: the path has \"%s\", and the body \"%s\"", request->argument, *name);
    return NULL;
}
