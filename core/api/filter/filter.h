/* Filter expressions, as the lists of the API take them:
 *
 *     Status == "running" and not (Meta.team matches "^test" or "gpu" in Datacenters)
 *     any TaskGroups as group { group.Count != 0 }
 *
 * A selector names what a record's JSON has, computed fields included. */
#pragma once

#include "model/record/record.h"

typedef struct Filter Filter;

/* `view` is the table by which the records are to be read. An error says where the mistake is, be it of syntax or a
 * field that the table lacks. An empty text or NULL gives NULL, which matches everything. */
MUST_USE Error *filter_parse(const char *text, const Type *view, Filter **filter);
/* Fails only if the row costs more steps than one may, as with a pattern that backtracks without end. */
MUST_USE Error *filter_matches(const Filter *filter, const void *record, bool *matches);
/* Whether each selector stays within a member that one of these two tables has too. Accepts NULL. */
bool filter_keeps_to(const Filter *filter, const Type *brief, const Type *extra);
void filter_free(Filter *filter);

static inline void filter_free_pointee(Filter **variable)
{
    filter_free(*variable);
}
#define AUTO_FILTER CLEANUP(filter_free_pointee)
