/* The authorizer, through which every request passes when ACLs or the audit log are on, or its caller is restricted;
 * and what lists show. */
#pragma once

#include "api/request/route.h"

/* From a client that cannot judge a request: the id of the node that it is for, unless it names another. */
#define RETURN_HEADER "X-Orch-For-Node"
/* From the server that judged an exec: the token lacks alloc-node-exec, and only the node knows if that matters. */
#define ISOLATED_ONLY_HEADER "X-Orch-Isolated-Only"
/* From the agent that was asked by a name that it does not know: the token must be real, even for a public route. */
#define TOKEN_NEEDED_HEADER "X-Orch-Token-Needed"

/* It borrows its arguments; `state` may be NULL. */
Authorizer *authorizer_new(uv_loop_t *loop, const AgentConfig *config, Server *server);
/* Accepts NULL. */
void authorizer_free(Authorizer *authorizer);
/* False if the authorizer has nothing to judge or record, and so need not see the request. */
bool authorizer_applies(const Request *request);
/* What the authorizer will ask of the request: "" for nothing. */
const char *request_permission(const Request *request);
/* Judges the request by its route's permission, and sets its `rights`. Call it again whenever time has passed. From the
 * first call on, a streamed answer is broken off if the permission is lost. */
MUST_USE Error *authorizer_admit(Authorizer *authorizer, Request *request);
/* Writes the request to the audit log, unless it is there already or only reads. Takes and returns the verdict, to
 * which it may add a refusal of its own. */
MUST_USE Error *authorizer_record(Authorizer *authorizer, Request *request, Error *verdict);
/* After policies, roles or tokens have changed. Within a few turns, the rights of each open answer are found again, and
 * it is broken off if it has lost its permission. */
void authorizer_review(Authorizer *authorizer);
/* Does not wait for that to renew one request's rights. A stream of what is new calls it before it sends, so that
 * nothing gets out after a change. Accepts NULL. */
void auth_refresh(AuthContext *auth);
/* Spares a blocking query those reviews until its next authorizer_admit. Accepts NULL. */
void auth_park(AuthContext *auth);

/* Whether that is a management token's. */
bool exchange_is_managers(const Exchange *exchange, const AgentConfig *config, Server *server);
/* Who asks, for the history: the token, or without ACLs the user that the command line names, or else the caller's
 * address. The caller frees it. */
char *request_submitter(const Request *request);
/* Tells the audit log what the request is about, where its path does not. */
void request_note_name(const Request *request, const char *name);
/* For a job from a request's body, whose namespace the authorizer could not know, and the volumes that it asks for. */
MUST_USE Error *request_may_submit(const Request *request, const Job *job);
/* Whether a list or a search may show the row. */
bool rights_show_row(const Rights *rights, Table table, const void *row);

/* An error if a web page of another origin sent the request, or one whose host name was pointed at this agent. */
MUST_USE Error *origin_check(const AgentConfig *config, Exchange *exchange);
