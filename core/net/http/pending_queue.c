/* Exchanges that wait for a link. */
#include "net/http/pending_queue.h"

#include "base/data/text.h"

enum {
    IDLE_TIMEOUT_MS = 5000
};

typedef struct {
    Link link;
    char *key, *excuse;
    Exchange *exchange;
    Alarm *deadline;
} Guest;

static Exchange *guest_free(Guest *guest)
{
    Exchange *exchange = guest->exchange;
    link_remove(&guest->link);
    alarm_free(guest->deadline);
    free(guest->key);
    free(guest->excuse);
    free(guest);
    return exchange;
}

static void turn_away(void *context)
{
    Guest *guest = context;
    exchange_fail(guest->exchange, 502, "%s", guest->excuse);
    guest_free(guest);
}

void pending_queue_add(List *pending, uv_loop_t *loop, const char *key, const char *excuse, Exchange *exchange)
{
    static const ExchangeWatcher watcher = {.gone = turn_away};
    Guest *guest = NEW(Guest);
    *guest = (Guest){.key = xstrdup(key), .excuse = xstrdup(excuse), .exchange = exchange};
    guest->deadline = alarm_new(loop, turn_away, guest);
    alarm_set(guest->deadline, IDLE_TIMEOUT_MS);
    list_append(pending, &guest->link);
    exchange_watch(exchange, &watcher, guest);
}

void pending_queue_release(List *pending, const char *key, Mux *mux)
{
    for (Link *link = pending->first, *next; link; link = next) {
        next = link->next;
        Guest *guest = CONTAINER_OF(link, Guest, link);
        if (text_equal(guest->key, key))
            mux_send(mux, guest_free(guest));
    }
}

void pending_queue_clear(List *pending)
{
    while (pending->first)
        turn_away(CONTAINER_OF(pending->first, Guest, link));
}
