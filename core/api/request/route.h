/* What a handler sees: its route, its request, and the ways to answer. */
#pragma once

#include "api/acl/rights.h"
#include "api/acl/secrets.h"
#include "base/data/list.h"
#include "base/loop/pacer.h"
#include "lang/config/config.h"
#include "model/record/record_json.h"
#include "net/http/exchange.h"
#include "plugin/host/registry.h"
#include "state/command.h"

/* The one path whose request may be as large as the cluster's state. */
#define API_SNAPSHOT_PATH "/v1/operator/snapshot"
/* The one whose argument is not in the path: it is the allocation in ?allocID. */
#define API_ACTION_PATH "/v1/job/*/action"

typedef struct Api Api;
typedef struct Server Server;
typedef struct Client Client;
typedef struct Request Request;
typedef struct Events Events;
typedef struct Authorizer Authorizer;
typedef struct AuthContext AuthContext;
typedef struct Decoding Decoding;
typedef struct Review Review;
typedef struct Watchers Watchers;

/* A handler returns an error, which becomes the answer, or else has done one of these: answered (request_reply...),
 * waited (request_waits, request_large_record, request_awaits_review), submitted a command (request_submit), or taken
 * the exchange (request_take). */
typedef Error *Handler(Request *request);
/* Answers once a command is applied. It must deal with the outcome's refusal. */
typedef Error *AfterCommit(Request *request, Outcome *outcome);

typedef enum {
    ON_AGENT,       /* whichever agent was asked */
    ON_SERVER,      /* the leader, or any server for a read with ?stale */
    ON_ANY_SERVER,  /* the first server that it reaches, with a leader or without */
    ON_ALLOC_NODE,  /* the node of the allocation whose id is the path's argument */
    ON_NAMED_NODE,  /* the node in ?node_id, or in the body's NodeID, or else this agent's own */
    ON_NAMED_AGENT, /* the node in ?node_id, the server in ?server_id (a name, or "leader"), or else this agent */
} RoutePlace;

/* What a route's permission is judged on. */
typedef enum {
    ABOUT_CLUSTER,   /* no one namespace or pool: the permission holds for all, or the handler filters what it shows */
    ABOUT_NAMESPACE, /* the one in ?namespace, or else "default" */
    ABOUT_JOB_IN_BODY, /* the namespace in the query if there is one, and then that of the job or volume in the body */
    ABOUT_VARIABLE,    /* the one whose path is the argument, in the query's namespace */
    ABOUT_POOL,        /* the node pool that the argument names */
    ABOUT_ANY_POOL,    /* the handler judges each */
    ABOUT_ALLOC,       /* for these three, the namespace of the row whose id is the argument */
    ABOUT_EVAL,
    ABOUT_DEPLOYMENT,
} RouteSubject;

typedef struct {
    const char *method; /* "GET", "DELETE", or "PUT", which also takes POST */
    const char *path;   /* A `*` stands for any text, slashes too. A slash that is sent as %2F matches only that. */
    RoutePlace place;
    const char *permission; /* as for rights_permit, such as "read-job" or "node:write"; "" for none */
    RouteSubject subject;
    Handler *handler;
} Route;

struct Request {
    Api *api;
    uv_loop_t *loop;
    const AgentConfig *config;
    PluginRegistry *plugins;
    Server *server; /* these two are NULL on an agent that is no server, so never for ON_SERVER */
    State *state;
    Events *events;
    Client *client; /* NULL on an agent that is no client, so never for ON_..._NODE */

    Exchange *exchange;
    char *argument;             /* what the path has from its first `*` to its last, or "" */
    const char *namespace_name; /* from ?namespace, else "default" */
    const Rights *rights;       /* NULL without ACLs */
    char *new_secret;           /* of a token that is being made */
    JsonWriter json;            /* the answer, for request_reply_json */
    Strings warnings;           /* for request_put_warnings */

    /* The router's. */
    const Route *route;
    AuthContext *auth;
    Decoding *decoding; /* of a large body, or NULL */
    Review *review;     /* of its job by the admission plugins, or NULL */
    Buf body;
    Link link, watch_link;
    PacedCall paced;
    Alarm *alarm;
    Callback *on_alarm, *on_turn;
    int64_t seen_index, wait_ns, began_ns;
    VersionNeed need; /* of the job in the body, or zero until that is read */
    bool expired, kept;
    AfterCommit *after_commit;
    Handler *continuation; /* may be set by an AfterCommit that waits: it then runs in place of the route's handler */
};

/* Query parameters. An absent one leaves the value alone; a bare "?name" is true. */
MUST_USE Error *request_int(const Request *request, const char *name, int64_t *value);
MUST_USE Error *request_bool(const Request *request, const char *name, bool *value);
/* For a change to one thing, which `namespace=*` would silently fail to find. */
MUST_USE Error *request_check_one_namespace(const Request *request);

/* These answer 200 and return NULL, so that a handler can end with `return request_reply...`. */
Error *request_reply_json(Request *request);
Error *request_reply_record(Request *request, const void *record);
Error *request_reply_empty(Request *request);

/* For the later work of a stream, which then shares its turns with the requests of its kind. */
Pacer *request_pacer(const Request *request);
/* Hands the exchange to the caller, who must end it. The request lasts only until the handler returns. */
Exchange *request_take(Request *request);
/* Ends an exchange with the status that suits the error, which it frees. */
void exchange_fail_with(Exchange *exchange, Error *error);
/* The same, or with no error an empty answer. It fits where a callback with a context and an error is wanted. */
void exchange_conclude(void *exchange, Error *error);

typedef enum {
    WATCHED_TABLES,
    WATCHED_LIST,
    WATCHED_ID,
    WATCHED_JOB,     /* with all that belongs to it */
    WATCHED_SERVICE, /* with NULL for the namespace and the name, any */
    WATCHED_VARIABLE,
    WATCHED_CATALOG, /* a part of Consul's */
    WATCHED_KINDS,
} WatchedKind;

/* What the answer to a read comes from. */
typedef struct {
    WatchedKind kind;
    int64_t digest;
} Watched;

/* Any row of these TABLE_BITs. */
Watched watched_tables(unsigned tables);
/* One namespace's jobs, evaluations, allocations, deployments or variables. */
Watched watched_list(Table table, const char *namespace_name);
/* An evaluation, an allocation or a deployment; or a node with its allocations. */
Watched watched_id(Id id);
Watched watched_name(WatchedKind kind, const char *namespace_name, const char *name);

/* For a read that may block. `index` is when its answer last changed. If this is true, return NULL: the handler is
 * called again later. Otherwise the index headers are set. */
bool request_waits_for(Request *request, int64_t index, Watched subject);
/* The same for an answer that comes from any row of these TABLE_BITs. */
bool request_waits(Request *request, int64_t index, unsigned tables);
/* The same for one that comes from the entry of a job. If that is NULL, it waits for any change to the table. */
bool request_waits_for_entry(Request *request, const JobEntry *entry, Table table);

/* Logs an action (see command_pack) and returns NULL. `after` answers; NULL gives an empty answer, or the refusal. */
Error *request_submit(Request *request, const void *action, AfterCommit *after);
/* Adds the member "Warnings" to the answer. */
void request_put_warnings(Request *request);
void request_set_index(Request *request, int64_t index);
