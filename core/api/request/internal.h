/* What the router's files share. */
#pragma once

#include "api/request/route.h"
#include "base/loop/workers.h"

struct Api {
    uv_loop_t *loop;
    const AgentConfig *config;
    PluginRegistry *plugins;
    Server *server;
    Client *client;
    Events *events;
    Authorizer *authorizer;
    Workers *workers;                       /* Their work may outlast the API. */
    Workers *admission_workers;             /* apart, since a plugin may hang */
    struct Logins *logins;                  /* may be NULL */
    struct OneTimeTokens *one_time_tokens;  /* likewise */
    struct CatalogChanges *catalog_changes; /* likewise */

    Watchers *watchers;
    List waiting;        /* requests */
    Pacer reads, writes; /* apart, so that health checks and DNS do not wait behind the decoding of jobs */
    List long_replies;   /* those that are still being written */
    Random random;
    uint32_t dispatch_suffix; /* of the last dispatched job's id */
    bool stopping;
};

/* Sets the request's route and argument. An error says what else there is, and sets `status`. */
MUST_USE Error *route_find(Request *request, int *status);

/* Before a request is passed to the leader: an error if it has a job that the leader may be too old to understand.
 * Sets `must_wait` if this agent cannot tell yet. The body is read only if the leader may be older. */
MUST_USE Error *request_check_leader_version(Request *request, bool *must_wait);

/* For a handler of ON_SERVER that returns NULL and awaits something. Unless the request ends first, as it does when its
 * caller leaves, request_resume runs the handler again, on whichever server then leads. */
void request_suspend(Request *request, Callback *on_timeout, int64_t timeout_ns);
void request_resume(Request *request);
/* The same, but ahead of any requests that wait for their turn. */
void request_resume_at_once(Request *request);
/* Ends a request that is suspended, and takes the error. */
void request_abort(Request *request, Error *error);

/* Ends the request with the handler's error if it has one, and frees it unless it goes on. */
void request_settle(Request *request, Error *error);
void long_reply_abort(Link *link);

/* Judges the request, if it is for a server, and calls its handler. */
void request_run_handler(Request *request);
/* Calls `go_on` now, or in a later turn of the loop if other requests have used up this one. */
void request_pace(Request *request, Callback *go_on);
/* Keeps the request until `ring` is called after the delay, or its caller leaves. */
void request_park(Request *request, Callback *ring, int64_t delay_ms);
void request_unpark(Request *request);
/* Ends a request because its caller has left or the agent is stopping. */
void request_abandon(void *request);
