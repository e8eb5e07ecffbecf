/* Passes one query to other resolvers, each in turn until one answers. */
#pragma once

#include <uv.h>

#include "base/data/buf.h"
#include "base/data/vec.h"
#include "base/os/net.h"

typedef struct Recursion Recursion;
typedef VEC(SocketAddress) Recursors;

/* The reply has the query's id, and is NULL if none answered. It lasts until the recursion is freed. */
typedef void RecursionDone(void *context, Buf *reply);

/* The query is one that dns_query_read has taken whole, and the recursors are borrowed. `done` is called later, and
 * must free the recursion. */
Recursion *recursion_start(uv_loop_t *loop, const Recursors *recursors, const Buf *query, bool over_tcp,
                           RecursionDone *done, void *context);
/* Accepts NULL. */
void recursion_free(Recursion *recursion);
