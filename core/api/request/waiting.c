/* Runs a request's handler, and again whenever what it waits for has changed. */
#include "api/request/access.h"
#include "api/request/internal.h"
#include "api/request/watchers.h"
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"

void request_run_handler(Request *request)
{
    LOOP_ACTIVITY(request->route->path);
    request->kept = false;
    Authorizer *authorizer =
        request->route->place == ON_SERVER && authorizer_applies(request) ? request->api->authorizer : NULL;
    Error *refusal = authorizer ? authorizer_record(authorizer, request, authorizer_admit(authorizer, request)) : NULL;
    request_settle(request, refusal ? refusal : (request->continuation ?: request->route->handler)(request));
}

void request_abandon(void *request)
{
    request_abort(request, error_new(ERROR_UNAVAILABLE, "the agent is stopping"));
}

static void keep(Request *request)
{
    static const ExchangeWatcher watcher = {.gone = request_abandon};
    request->kept = true;
    list_append(&request->api->waiting, &request->link);
    exchange_watch(request->exchange, &watcher, request);
}

static void take_turn(void *context)
{
    Request *request = context;
    request_unpark(request);
    request->on_turn(request);
}

Pacer *request_pacer(const Request *request)
{
    return text_equal(exchange_method(request->exchange), "GET") ? &request->api->reads : &request->api->writes;
}

void request_pace(Request *request, Callback *go_on)
{
    request_unpark(request);
    keep(request);
    request->on_turn = go_on;
    request->paced = (PacedCall){.run = take_turn, .context = request};
    if (pacer_call(request_pacer(request), &request->paced))
        exchange_set_queued(request->exchange, true);
}

static void alarm_rang(void *context)
{
    Request *request = context;
    request_pace(request, request->on_alarm);
}

void request_park(Request *request, Callback *ring, int64_t delay_ms)
{
    keep(request);
    if (!request->alarm) {
        request->on_alarm = ring;
        request->alarm = alarm_new(request->loop, alarm_rang, request);
        alarm_set(request->alarm, delay_ms);
    }
}

void request_unpark(Request *request)
{
    request->kept = false;
    link_remove(&request->link);
    link_remove(&request->paced.link);
    watchers_remove(request);
    exchange_watch(request->exchange, NULL, NULL);
    exchange_set_queued(request->exchange, false);
}

static void expire(void *context)
{
    Request *request = context;
    request->expired = true;
    request_run_handler(request);
}

bool request_waits_for(Request *request, int64_t index, Watched subject)
{
    /* A caller passes the index back to wait on it, and 0 would mean not to wait. */
    index = MAX(index, 1);
    if (index > request->seen_index || request->expired || exchange_is_gone(request->exchange)) {
        request_set_index(request, index);
        return false;
    }
    if (request->route->place == ON_SERVER)
        auth_park(request->auth);
    watchers_add(request->api->watchers, request, subject);
    request_park(request, expire, (int64_t)timer_ms(request->wait_ns));
    return true;
}

bool request_waits(Request *request, int64_t index, unsigned tables)
{
    return request_waits_for(request, index, watched_tables(tables));
}

bool request_waits_for_entry(Request *request, const JobEntry *entry, Table table)
{
    return entry ? request_waits_for(request, entry->index, watched_name(WATCHED_JOB, entry->namespace_name, entry->id))
                 : request_waits(request, request->state->table_index[table], TABLE_BIT(table));
}
