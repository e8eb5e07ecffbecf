/* What templates ask of the servers, and how a node keeps the answers fresh. */
#pragma once

#include "model/record/record.h"

/* Each says what its subject is, and what JSON answers it. */
typedef enum {
    QUERY_VARIABLE,  /* PATH or PATH@NAMESPACE: the variable with its Items, or null */
    QUERY_VARIABLES, /* a prefix, likewise: a list of those that the task may read, without their items */
    QUERY_KEY,       /* a key of Consul's kind: a string, or null */
    QUERY_KEYS,      /* a folder of such keys: an object of all below it, by their paths from there */
    QUERY_SERVICE,   /* a name: a list of its instances, healthy or not */
    QUERY_SERVICES,  /* nothing: an object that gives each service's tags */
    /* The node answers these itself, as orch/secrets.h says. The subject is a path, and then, if there are any
     * arguments, a line break and a JSON object of them. */
    QUERY_SECRET,
    QUERY_SECRETS,
    QUERY_CERTIFICATE,
} QueryKind;

typedef struct {
    Record record;
    Id alloc_id;
    char *task;
    uint8_t kind; /* QueryKind */
    char *subject;
    int64_t digest; /* of the answer that the node has, or 0 */
} Query;

typedef struct {
    Record record;
    char *json;     /* NULL if the server cannot tell, which is not to say that the thing is absent */
    char *reason;   /* for that, or for an absence; may be NULL */
    int64_t digest; /* of those two; never 0 */
    Ints queries;   /* the positions in the request of those that it answers */
} Answer;

/* All that a node's templates read. Answered once any digest is out of date, or after `wait_ns`. */
typedef struct {
    Record record;
    Id node_id, secret;
    VEC(Query *) queries;
    int64_t wait_ns;
} WatchRequest;

/* Only the answers that differ, and perhaps not all of them: the next request brings the rest. */
typedef struct {
    Record record;
    Id epoch;
    int64_t index;
    VEC(Answer *) answers;
} WatchReply;

enum {
    MOST_QUERIES_PER_TASK = 1000,
    LONGEST_QUERY_SUBJECT = 512,
    LONGEST_SECRET_SUBJECT = 16 << 10,
};

extern const Type query_type, answer_type, watch_request_type, watch_reply_type;

/* Folds bytes into a running digest, which starts as 0 and is never 0 afterwards. It is stored, so it never changes. */
int64_t digest_add(int64_t digest, const void *data, size_t size);
/* NULL reads as "". */
int64_t digest_add_text(int64_t digest, const char *text);
