/* Seeks to the rows that have a prefix, and knows when it is past them. */
#include "api/request/listing.h"

static bool is_by_id(Table table)
{
    return table == TABLE_NODES || table == TABLE_EVALS || table == TABLE_ALLOCS || table == TABLE_DEPLOYMENTS ||
           table == TABLE_VOLUMES || table == TABLE_VOLUME_CLAIMS;
}

const char *row_name(Table table, const void *row, IdText *room)
{
    if (table == TABLE_JOBS)
        return job_row_job(row)->id;
    if (table == TABLE_VARIABLES)
        return ((const Variable *)row)->path;
    const void *key = field_in(row, record_type(row)->fields);
    if (!is_by_id(table))
        return *(char *const *)key;
    *room = id_format(*(const Id *)key);
    return room->text;
}

const char *row_namespace(Table table, const void *row)
{
    switch (table) {
    case TABLE_JOBS:
        return job_row_job(row)->namespace_name;
    case TABLE_EVALS:
        return ((const Eval *)row)->namespace_name;
    case TABLE_ALLOCS:
        return ((const Alloc *)row)->job->namespace_name;
    case TABLE_DEPLOYMENTS:
        return ((const Deployment *)row)->namespace_name;
    case TABLE_VARIABLES:
        return ((const Variable *)row)->namespace_name;
    case TABLE_VOLUMES:
        return ((const Volume *)row)->namespace_name;
    case TABLE_VOLUME_CLAIMS:
        return ((const VolumeClaim *)row)->namespace_name;
    default:
        return NULL;
    }
}

bool row_search_matches(const RowSearch *search, const void *row)
{
    IdText room;
    const char *its_namespace = row_namespace(search->table, row);
    if (search->namespace_name && its_namespace && !text_equal(its_namespace, search->namespace_name))
        return false;
    return text_is_empty(search->prefix) || text_after(row_name(search->table, row, &room), search->prefix);
}

/* The matches lie side by side, except that ids are not ordered by namespace, and names only within one. */
static const void *unless_past(const RowSearch *search, const void *row)
{
    bool within_namespaces = search->table == TABLE_JOBS || search->table == TABLE_VARIABLES;
    if (!row || (within_namespaces && !search->namespace_name))
        return row;
    RowSearch range = {search->table, within_namespaces ? search->namespace_name : NULL, .prefix = search->prefix};
    return row_search_matches(&range, row) ? row : NULL;
}

const void *row_search_first(RowSearch *search, const Tree *rows)
{
    char *space = (char *)search->namespace_name, *prefix = (char *)text_or_empty(search->prefix);
    Id first;
    if (is_by_id(search->table) && !id_parse_prefix(prefix, &first))
        return NULL;
    Job job = {.namespace_name = space, .id = prefix};
    JobVersion version = {.job = &job}, *versions = &version;
    JobRow job_row = {.versions = {&versions, 1, 1}};
    Variable variable = {.namespace_name = space, .path = prefix};
    Namespace named = {RECORD_OF(namespace_type), .name = prefix};
    Eval identified = {RECORD_OF(eval_type), .id = is_by_id(search->table) ? first : (Id){{0}}};

    const void *probe = is_by_id(search->table) ? (const void *)&identified : &named;
    if (search->table == TABLE_JOBS || search->table == TABLE_VARIABLES)
        probe = !space ? NULL : search->table == TABLE_JOBS ? (const void *)&job_row : &variable;
    return unless_past(search, tree_seek(rows, probe, &search->cursor));
}

const void *row_search_next(RowSearch *search)
{
    return unless_past(search, tree_next(&search->cursor));
}
