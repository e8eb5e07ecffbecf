/* Lists of rows, with `prefix`, `filter` and pages. A list is read from one pinned view, a slice at a time, so that
 * however long it is, the loop goes on. */
#pragma once

#include "api/request/route.h"

typedef struct {
    Table table;
    const void *rows;      /* a VEC of some of the table's rows; NULL for all of them */
    bool every_namespace;  /* whatever the request says */
    bool newest_first;     /* unless the request says otherwise */
    bool full;             /* not the short form */
    bool counts_allocs;    /* of nodes: the running ones that the caller may see */
    bool only_counts;      /* the answer is {"Count": N} */
    const Type *extras[2]; /* more members for each row; either may be NULL */
    /* A narrower choice than the table's, if set. `key` is copied. */
    bool (*wanted)(const void *row, const char *key);
    const char *key;
    /* The same, by the request's query. */
    bool (*is_asked_for)(const void *row, const Exchange *exchange);
} ListOptions;

/* Answers the request, or returns an error. The caller has dealt with request_waits. */
MUST_USE Error *listing_start(Request *request, const ListOptions *options);
/* The whole handler for a plain list of a table. */
MUST_USE Error *list_table(Request *request, const ListOptions *options);

/* Finds the rows of a table whose id or name has a prefix. */
typedef struct {
    Table table;
    const char *namespace_name; /* NULL for all */
    const char *prefix;
    TreeCursor cursor;
} RowSearch;

/* These give NULL at the end. They may give rows that do not match, so that a caller can bound its work. */
const void *row_search_first(RowSearch *search, const Tree *rows);
const void *row_search_next(RowSearch *search);
bool row_search_matches(const RowSearch *search, const void *row);
/* The row's id or name. */
const char *row_name(Table table, const void *row, IdText *room);
/* NULL for a table that has none. */
const char *row_namespace(Table table, const void *row);
