/* Logs what nodes report. The reports of many nodes go in one command, and only a few such are in the log at a time: a
 * fleet can send more in a second than the loop may apply in one turn. */
#include "base/loop/loop_latency.h"
#include "model/record/record_wire.h"
#include "server/parts.h"

enum {
    MOST_IN_FLIGHT = 2,
    MOST_WAITING_BYTES = 128 << 20,
    BACKLOG_BYTES = 1 << 20,
};

typedef struct {
    Link link;
    RpcRequest *request;
    const void *data; /* the request's */
    size_t size;
} ReportCall;

typedef struct {
    Reports *reports;
    VEC(RpcRequest *) requests;
} Batch;

struct Reports {
    Server *server;
    List waiting;
    size_t waiting_bytes, in_flight;
    Deferred *flush;
};

static void logged(void *context, Outcome *outcome)
{
    AUTO_FREE Batch *batch = context;
    VEC_EACH (request, &batch->requests) {
        if (outcome->refusal)
            rpc_reply_error(request, error_copy(outcome->refusal));
        else
            rpc_reply(request, "", 0);
    }
    vec_free(&batch->requests);
    batch->reports->in_flight--;
    if (batch->reports->waiting.first)
        deferred_schedule(batch->reports->flush);
}

static Error *add_to_command(const Server *server, const ReportCall *call, ReportAllocs *command)
{
    if (!server->leader)
        return error_not_leading();
    AUTO_RECORD ReportRequest *asked = NULL;
    TRY(record_unpack(&report_request_type, call->data, call->size, WIRE_MESSAGE, &asked));
    TRY(node_calls_identify(server->node_calls, asked->node_id, asked->secret));
    TRY(node_calls_check_holder(state_node(server->state, asked->node_id), asked->instance));
    if (asked->reports.count > MOST_REPORTS_PER_CALL)
        return error_new(ERROR_INVALID, "a call has %zu reports, and the limit is %d", asked->reports.count,
                         MOST_REPORTS_PER_CALL);
    VEC_EACH (report, &asked->reports) {
        NodeReport *each = records_add_new(&command->reports, &node_report_type);
        each->node_id = asked->node_id;
        each->report = record_ref(report);
    }
    return NULL;
}

static void log_batch(Reports *reports)
{
    AUTO_RECORD ReportAllocs *command = record_new(&report_allocs_type);
    Batch batch = {.reports = reports};
    while (reports->waiting.first && command->reports.count <= COMMAND_ROWS - MOST_REPORTS_PER_CALL) {
        AUTO_FREE ReportCall *call = CONTAINER_OF(reports->waiting.first, ReportCall, link);
        link_remove(&call->link);
        reports->waiting_bytes -= call->size;
        Error *error = add_to_command(reports->server, call, command);
        if (error)
            rpc_reply_error(call->request, error);
        else
            vec_push(&batch.requests, call->request);
    }
    if (!batch.requests.count)
        return;
    reports->in_flight++;
    server_submit(reports->server, command, logged, xmemdup(&batch, sizeof batch));
}

static void flush(void *context)
{
    LOOP_ACTIVITY("logging reports");
    Reports *reports = context;
    while (reports->waiting.first && (reports->in_flight < MOST_IN_FLIGHT || !reports->server->leader))
        log_batch(reports);
}

void reports_take(void *context, RpcRequest *request, const void *data, size_t size)
{
    Reports *reports = context;
    if (!reports->server->leader) {
        rpc_reply_error(request, error_not_leading());
    } else if (reports->waiting_bytes > MOST_WAITING_BYTES) {
        rpc_reply_error(request, error_new(ERROR_UNAVAILABLE, "the server has too many reports to log; try again"));
    } else {
        ReportCall *call = NEW(ReportCall);
        *call = (ReportCall){.request = request, data, size};
        list_append(&reports->waiting, &call->link);
        reports->waiting_bytes += size;
        deferred_schedule(reports->flush);
    }
}

bool reports_are_behind(const Reports *reports)
{
    return reports->waiting_bytes > BACKLOG_BYTES;
}

Reports *reports_start(Server *server)
{
    Reports *reports = NEW(Reports);
    reports->server = server;
    reports->flush = deferred_new(server->loop, flush, reports);
    return reports;
}

void reports_dismiss(Reports *reports)
{
    flush(reports);
}

void reports_stop(Reports *reports)
{
    deferred_free(reports->flush);
    free(reports);
}
