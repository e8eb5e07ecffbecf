/* The route that streams an agent's log. */
#include "api/request/route.h"
#include "base/os/log.h"

enum {
    LOOK_MS = 50,
    /* An empty frame now and then keeps a proxy from closing a quiet stream. */
    LOOKS_PER_HEARTBEAT = 200,
    BYTES_PER_LOOK = 64 << 10,
};

typedef struct {
    Exchange *exchange;
    LogReader reader;
    bool plain;
    Alarm *alarm;
    Pacer *pacer;
    PacedCall look;
    int quiet_looks;
} Monitor;

static void send_frame(Monitor *monitor, const Buf *lines)
{
    AUTO_BUF Buf frame = {0};
    JsonWriter json = {.out = &frame};
    json_begin_object(&json);
    if (lines->size) {
        json_write_key(&json, "Data");
        json_write_base64(&json, lines->data, lines->size);
    }
    json_end_object(&json);
    exchange_write(monitor->exchange, frame.data, frame.size);
    monitor->quiet_looks = 0;
}

static void look(void *context)
{
    Monitor *monitor = context;
    alarm_set(monitor->alarm, LOOK_MS);
    if (exchange_congested(monitor->exchange))
        return;
    AUTO_BUF Buf lines = {0};
    log_read(&monitor->reader, &lines, BYTES_PER_LOOK);
    if (lines.size >= BYTES_PER_LOOK)
        alarm_set(monitor->alarm, 1);
    if (monitor->plain && lines.size)
        exchange_write(monitor->exchange, lines.data, lines.size);
    else if (!monitor->plain && (lines.size || ++monitor->quiet_looks == LOOKS_PER_HEARTBEAT))
        send_frame(monitor, &lines);
}

static void look_in_turn(void *context)
{
    Monitor *monitor = context;
    pacer_call(monitor->pacer, &monitor->look);
}

static void reader_left(void *context)
{
    AUTO_FREE Monitor *monitor = context;
    log_unfollow(&monitor->reader);
    alarm_free(monitor->alarm);
    link_remove(&monitor->look.link);
    exchange_abort(monitor->exchange);
}

static Error *monitor_log(Request *request)
{
    static const ExchangeWatcher watcher = {.gone = reader_left};
    AUTO_FREE Monitor *monitor = NEW(Monitor);
    TRY_WRAP(log_level_parse(text_or(exchange_query(request->exchange, "log_level"), "info"), &monitor->reader.level),
             "log_level");
    TRY(request_bool(request, "log_json", &monitor->reader.as_json));
    TRY(request_bool(request, "plain", &monitor->plain));
    log_follow(&monitor->reader);
    monitor->pacer = request_pacer(request);
    monitor->look = (PacedCall){.run = look, .context = monitor};
    monitor->exchange = request_take(request);
    monitor->alarm = alarm_new(request->loop, look_in_turn, monitor);
    alarm_set(monitor->alarm, LOOK_MS);
    exchange_begin(monitor->exchange, 200, monitor->plain ? "text/plain; charset=utf-8" : "application/json");
    Monitor *begun = TAKE(monitor);
    exchange_watch(begun->exchange, &watcher, begun);
    return NULL;
}

const Route monitor_routes[] = {
    {"GET", "/v1/agent/monitor", ON_NAMED_AGENT, "agent:read", ABOUT_CLUSTER, monitor_log},
    {0},
};
