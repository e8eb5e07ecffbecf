/* What a task's templates may read, and the answers to their queries. */
#pragma once

#include "model/cluster/query.h"
#include "server/server.h"

/* The answer is new, and has no positions. The allocation is the query's. */
Answer *reading_answer(Server *server, const Alloc *alloc, const Query *query);
/* One that says that the server cannot tell. */
Answer *reading_refusal(const char *reason);

/* Names what an answer depends on. With NULL for `name`, every variable or service of the namespace. */
char *reading_topic(bool is_service, const char *namespace_name, const char *name);
char *reading_topic_of(const Alloc *alloc, const Query *query);
