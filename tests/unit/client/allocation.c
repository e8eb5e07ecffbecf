/* Allocations for the client's tests. */
#include "unit/client/allocation.h"

#include "model/record/record_json.h"
#include "support/loop.h"

Alloc *test_alloc(const char *group_members)
{
    AUTO_FREE char *text = xasprintf("{'ID': 'j', 'Type': 'batch', 'TaskGroups': [{'Name': 'g', %s}]}", group_members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    Alloc *alloc = record_new(&alloc_type);
    assert_succeeds(record_parse_json(&job_type, text, strlen(text), NULL, &alloc->job));
    job_canonicalize(alloc->job);
    alloc->id = id_new();
    alloc->node_id = id_new();
    return alloc;
}
