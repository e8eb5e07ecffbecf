/* The route by which a node hands an ended allocation's disk to the node of its replacement. Workers read, a piece at a
 * time, and the loop sends. */
#include "api/request/route.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/files/disk_stream.h"
#include "client/operations.h"

typedef struct {
    ClientStream stream;
    Client *client;
    Id alloc_id;
    Exchange *exchange; /* NULL once it has ended */
    bool reading, begun;

    /* The worker's while it is reading. */
    Work work;
    DiskReader *reader;
    Buf piece;
    bool ended;
} Departure;

static void read_next(void *context);

/* The exchange has been ended. */
static void departure_release(Departure *departure)
{
    departure->exchange = NULL;
    link_remove(&departure->stream.link);
    if (departure->reading)
        return;
    disk_reader_free(departure->reader);
    buf_free(&departure->piece);
    free(departure);
}

static void on_gone(void *context)
{
    Departure *departure = context;
    exchange_abort(departure->exchange);
    departure_release(departure);
}

static void on_abort(ClientStream *stream)
{
    on_gone(CONTAINER_OF(stream, Departure, stream));
}

static Error *run_read(Work *work)
{
    Departure *departure = CONTAINER_OF(work, Departure, work);
    return disk_reader_read(departure->reader, &departure->piece, &departure->ended);
}

static void on_read(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    Departure *departure = CONTAINER_OF(work, Departure, work);
    Exchange *exchange = departure->exchange;
    departure->reading = false;
    if (exchange && error && !departure->begun) {
        exchange_fail_with(exchange, TAKE(error));
    } else if (exchange && error) {
        log_warn("client", "cannot hand over a disk: %s", error->message);
        exchange_abort(exchange);
    } else if (exchange) {
        if (!departure->begun)
            exchange_begin(exchange, 200, "application/octet-stream");
        departure->begun = true;
        exchange_write(exchange, departure->piece.data, departure->piece.size);
        buf_resize(&departure->piece, 0);
        if (!departure->ended) {
            read_next(departure);
            return;
        }
        exchange_finish(exchange);
        AllocRunner *alloc = allocs_find(departure->client, departure->alloc_id);
        if (alloc)
            alloc->disk_sent_ns = clock_monotonic_ns();
    }
    departure_release(departure);
}

static void read_next(void *context)
{
    static const WorkKind kind = {"migration", WORK_SESSION, 0, run_read, on_read, NULL};
    Departure *departure = context;
    if (departure->reading || exchange_congested(departure->exchange))
        return;
    departure->reading = true;
    workers_submit(departure->client->workers, &departure->work, &kind, NULL);
}

static Error *send_disk(Request *request)
{
    static const ExchangeWatcher watcher = {.gone = on_gone, .writable = read_next};
    AllocRunner *alloc = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    const AllocProgress *progress = alloc->stored.progress;
    if (progress->status < CLIENT_COMPLETE)
        return progress->stop_ns ? error_new(ERROR_CONFLICT, "the allocation is still stopping")
                                 : error_new(ERROR_INVALID, "the allocation is still running");
    Departure *departure = NEW(Departure);
    *departure = (Departure){.stream.abort = on_abort,
                             .client = request->client,
                             .alloc_id = progress->id,
                             .exchange = request_take(request),
                             .reader = disk_reader_new(alloc->dir, alloc_group(alloc->stored.alloc))};
    list_append(&request->client->streams, &departure->stream.link);
    exchange_watch(departure->exchange, &watcher, departure);
    if (exchange_is_gone(departure->exchange))
        on_gone(departure);
    else
        read_next(departure);
    return NULL;
}

const Route client_disk_routes[] = {
    {"GET", "/v1/client/allocation/*/disk", ON_ALLOC_NODE, "read-fs", ABOUT_ALLOC, send_disk},
    {0},
};
