/* Keeps the answers to all of a node's queries fresh, with one long poll. */
#pragma once

#include "client/secrets/reads.h"
#include "lang/template/template.h"

typedef struct {
    Query *query;
    Answer *answer; /* NULL until the first has come */
    /* Called when the answer is new, or when the first is late because no server can be reached. It must not
     * subscribe or unsubscribe. */
    Callback *changed;
    void *context;

    SecretRead *read; /* for a secret, which no server is asked for */
    Link link;
    size_t position; /* in the last request, if it was in that */
} Subscription;

Feed *feed_new(Client *client);
/* Call it before the uplink is freed. Accepts NULL. */
void feed_halt(Feed *feed);
/* Once no subscription is left. Accepts NULL. */
void feed_free(Feed *feed);

/* Takes the query. */
Subscription *feed_subscribe(Feed *feed, Query *query, Callback *changed, void *context);
/* The same for one of the kinds from QUERY_SECRET on. */
Subscription *subscribe_to_secret(TaskRunner *runner, QueryKind kind, const char *subject, Callback *changed,
                                  void *context);
void feed_unsubscribe(Feed *feed, Subscription *subscription);
/* Whether the last attempt to reach a server failed. */
bool feed_is_disconnected(const Feed *feed);

/* The passes that overlap share a cache, which goes with the last of them. */
AnswerCache *feed_borrow_cache(Feed *feed);
void feed_return_cache(Feed *feed, AnswerCache *cache);
